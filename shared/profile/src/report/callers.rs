//! Finds the caller of each stack: its innermost frame in the program's own code.
//!
//! ```text
//! frame, the innermost first       owner
//! _int_malloc                      runtime
//! operator new                     runtime
//! std::vector::push_back, inlined  runtime
//! parse_row, app.cpp:31            program   <- the caller
//! main, app.cpp:40                 program
//! ```
//!
//! A stack without a frame of the program has the innermost frame of a library for its caller.

use super::{EventProfile, Report, Symbolized, ownership::Owner};
use crate::{
    collect::{AddressId, ModuleId, NodeId, Tree},
    symbols::{Module, SourceLocation},
};
use rustc_hash::FxHashSet;
use shared::record::Place;

/// One frame of an address, which has several where functions are inlined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId {
    pub address: AddressId,
    /// An index into the address's frames, of which the innermost is 0.
    pub depth: u32,
}

/// A frame and whose code it is.
#[derive(Debug, Clone, Copy)]
pub struct OwnedFrame {
    pub frame: FrameId,
    pub owner: Owner,
}

/// The frame that is nearest to the program's own code, for each address and each stack.
pub struct Callers {
    /// By `AddressId`.
    by_address: Vec<OwnedFrame>,
    /// By `NodeId`.
    by_stack: Vec<StackCaller>,
}

/// The best frame of a stack, and the address beneath it if the stack goes on.
#[derive(Clone, Copy)]
struct StackCaller {
    best: OwnedFrame,
    called: Option<AddressId>,
}

impl Callers {
    fn new(tree: &Tree, symbols: &Symbolized) -> Self {
        let rules = FrameRules::new(symbols);
        let by_address: Vec<_> = symbols.addresses().map(|it| rules.best_frame(it)).collect();

        // A node comes after its parent, so the parent's caller is already known.
        let mut by_stack: Vec<StackCaller> = Vec::with_capacity(tree.nodes.len());
        for &(parent, address) in &tree.nodes {
            let inner = by_address[address as usize];
            by_stack.push(match by_stack.get(parent as usize) {
                Some(outer) if outer.best.owner > inner.owner => StackCaller {
                    best: outer.best,
                    called: outer.called.or(Some(address)),
                },
                _ => StackCaller {
                    best: inner,
                    called: None,
                },
            });
        }

        Self {
            by_address,
            by_stack,
        }
    }

    /// The innermost frame of an address among those with the best owner.
    pub fn of_address(&self, address: AddressId) -> OwnedFrame {
        self.by_address[address as usize]
    }

    /// The caller of a stack, unless the whole stack is the runtime's.
    pub fn of_stack(&self, stack: NodeId) -> Option<FrameId> {
        let best = self.by_stack.get(stack as usize)?.best;
        (best.owner > Owner::Runtime).then_some(best.frame)
    }

    /// An address in the function that a stack's caller calls, unless the caller was sampled.
    pub fn called_by_caller(&self, stack: NodeId) -> Option<AddressId> {
        self.by_stack.get(stack as usize)?.called
    }
}

/// Applies the rules of ownership to the frames of addresses.
struct FrameRules<'a> {
    symbols: &'a Symbolized<'a>,
    /// The modules, outside the runtime, in which some address has a source line.
    modules_with_lines: FxHashSet<ModuleId>,
}

impl<'a> FrameRules<'a> {
    fn new(symbols: &'a Symbolized<'a>) -> Self {
        let module_of = |address| symbols.function_id(address).module;
        let mut modules: FxHashSet<_> = symbols.addresses().map(module_of).collect();
        modules.retain(|&module| Owner::of_module(symbols.module(module)) > Owner::Runtime);
        symbols.prefetch_frames(modules.iter().copied());

        let modules_with_lines = symbols
            .addresses()
            .filter(|&it| modules.contains(&module_of(it)) && symbols.source(it).is_some())
            .map(module_of)
            .collect();
        Self {
            symbols,
            modules_with_lines,
        }
    }

    fn best_frame(&self, address: AddressId) -> OwnedFrame {
        let at = |depth, owner| OwnedFrame {
            frame: FrameId { address, depth },
            owner,
        };

        let limit = self.owner_of_function(address);
        if limit == Owner::Runtime {
            return at(0, limit);
        }

        let function = &self.symbols.function_at(address).name;
        let frames = self.symbols.frames(address);
        let mut best: Option<OwnedFrame> = None;
        for (depth, frame) in (0..).zip(frames) {
            // Code that the compiler gave no line counts as its caller's.
            let Some(source) = &frame.source else {
                continue;
            };
            let name = frame.inlined.as_deref().unwrap_or(function);
            let owner = Owner::of_source(name, &source.file).min(limit);
            if best.is_none_or(|best| owner > best.owner) {
                best = Some(at(depth, owner));
            }
        }

        best.unwrap_or_else(|| {
            let outermost = frames.len().saturating_sub(1) as u32;
            at(outermost, self.owner_without_lines(address).min(limit))
        })
    }

    /// The best owner that a frame of this address can have, by its module and its symbol.
    fn owner_of_function(&self, address: AddressId) -> Owner {
        let id = self.symbols.function_id(address);
        let name = &self.symbols.function(id).name;
        match self.symbols.module(id.module) {
            Module::Jit(_) => Owner::of_generated(name),
            module => Owner::of_module(module).min(Owner::of_symbol(name)),
        }
    }

    /// Code without lines, in a file that has lines elsewhere, was linked in from a library.
    fn owner_without_lines(&self, address: AddressId) -> Owner {
        let id = self.symbols.function_id(address);
        let owner = Owner::of_name(&self.symbols.function(id).name);
        if self.modules_with_lines.contains(&id.module) {
            owner.min(Owner::Library)
        } else {
            owner
        }
    }
}

/// A [`Place`] that borrows its names. Frames on one line of one function are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSite<'a> {
    pub module: ModuleId,
    pub symbol: &'a str,
    pub source: Option<&'a SourceLocation>,
}

impl Report<'_> {
    /// The innermost frame of a stack in the program's own code, inlined frames included.
    ///
    /// `stack` is a node of `Samples::tree`. A stack that lies wholly in the kernel, libc and the
    /// language's runtime has no caller.
    pub fn caller(&self, stack: NodeId) -> Option<Place> {
        self.call_site(stack).map(|site| self.place(site))
    }

    /// The names of the frames of a node of `Samples::tree`, the outermost first. An inlined
    /// function is a frame of its own.
    pub fn frame_names(&self, stack: NodeId) -> Vec<String> {
        let mut names = Vec::new();
        for address in self.samples.tree.frames(stack) {
            let frames = self.symbols.frames(address).iter();
            names.extend(frames.filter_map(|frame| frame.inlined.as_deref().map(String::from)));
            names.push(self.symbols.function_at(address).name.clone());
        }
        names.reverse();
        names
    }

    /// Whether an event's samples have stacks of more than the sampled function.
    pub(super) fn has_stacks(&self, profile: &EventProfile) -> bool {
        let mut stacks = profile.samples.by_stack.keys();
        stacks.any(|&stack| self.samples.tree.frames(stack).nth(1).is_some())
    }

    pub(super) fn callers(&self) -> &Callers {
        self.callers
            .get_or_init(|| Callers::new(&self.samples.tree, &self.symbols))
    }

    /// The caller of a stack, in a form that is cheap to group by.
    pub(super) fn call_site(&self, stack: NodeId) -> Option<CallSite<'_>> {
        Some(self.site_of(self.callers().of_stack(stack)?))
    }

    pub(super) fn site_of(&self, FrameId { address, depth }: FrameId) -> CallSite<'_> {
        let function = self.symbols.function_id(address);
        let frame = self.symbols.frames(address).get(depth as usize);
        let inlined = frame.and_then(|frame| frame.inlined.as_deref());
        CallSite {
            module: function.module,
            symbol: inlined.unwrap_or(&self.symbols.function(function).name),
            source: frame.and_then(|frame| frame.source.as_ref()),
        }
    }

    pub(super) fn place(&self, site: CallSite) -> Place {
        Place {
            symbol: site.symbol.into(),
            module: self.symbols.module(site.module).name().into(),
            file: site.source.map(|source| source.file.to_string()),
            line: site.source.map(|source| source.line),
        }
    }
}
