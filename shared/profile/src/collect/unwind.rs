//! Finds a sample's callers in its copy of the user stack, by the unwinding tables of each binary.
//!
//! The crate framehop takes one step, from a frame to its caller. This module gives it the tables
//! of the frame's binary, and steps over the frames of signals.

use super::{AddressId, AddressSpaces, CodeAddress, ModuleId};
use crate::{
    decode::{Bytes, Registers, Sample},
    symbols::{Module, Segments, containing, function_ranges, section_data},
};
use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, Unwinder,
    aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64},
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::{array, ops::Range};

/// Unwinding stops at this depth, since damaged tables can lead in a circle.
const MAX_FRAMES: usize = 1024;
/// One of framehop's caches holds the rules of 509 addresses, and an interpreter has thousands.
const RULE_CACHES: usize = 16;
/// `mov $15, %rax; syscall`, to which a signal's handler returns on x86. On Arm, frame pointers
/// lead past the frame of a signal.
const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];

/// The `sample_regs_user` for samples that are to be unwound, if `arch` can be unwound.
///
/// These are all the general registers, as perf asks for them, so that it can unwind our files too.
pub fn registers_for_unwinding(arch: &str) -> Option<u64> {
    match arch {
        "x86_64" => Some(0xff_0fff),
        "aarch64" => Some((1 << 33) - 1),
        _ => None,
    }
}

/// Makes an unwinder for the samples of `arch`, if it can be unwound.
pub fn unwinder_for(arch: &str) -> Option<Box<dyn Unwind + Send>> {
    match arch {
        "x86_64" => Some(Box::new(TableUnwinder::<UnwinderX86_64<_>>::new(
            CacheX86_64::new,
        ))),
        "aarch64" => Some(Box::new(TableUnwinder::<UnwinderAarch64<_>>::new(
            CacheAarch64::new,
        ))),
        _ => None,
    }
}

/// An unwinder of any architecture.
pub trait Unwind {
    /// Adds the sample's frames of user mode to `frames`, the innermost first. Gives whether the
    /// copy of the stack ended before the stack did. `start` is the code that the sample's
    /// registers belong to, if that is not where they point.
    fn unwind(
        &mut self,
        sample: &Sample,
        start: Option<AddressId>,
        spaces: &mut AddressSpaces,
        frames: &mut Vec<AddressId>,
    ) -> bool;
}

/// The registers at a place where a thread was interrupted, by a sample or by a signal.
struct Context<R> {
    ip: u64,
    sp: u64,
    registers: R,
}

/// A sample's copy of the stack.
#[derive(Clone, Copy)]
struct StackCopy<'a> {
    bytes: &'a [u8],
    /// The address of the first byte, which is the sampled stack pointer.
    start: u64,
}

impl StackCopy<'_> {
    fn word_at(self, address: u64) -> Option<u64> {
        Bytes(self.bytes).u64_at(address.wrapping_sub(self.start))
    }
}

/// What each of framehop's unwinders needs to know of Linux on its architecture.
trait Architecture: Unwinder<Module = framehop::Module<Vec<u8>>> + Default {
    /// The context of a sample, if it has the registers that unwinding needs.
    fn sampled_context(registers: Registers) -> Option<Context<Self::UnwindRegs>>;

    /// The context that a signal interrupted, from the registers after its handler has returned.
    fn context_before_signal(
        registers: &Self::UnwindRegs,
        stack: StackCopy,
    ) -> Option<Context<Self::UnwindRegs>>;
}

impl Architecture for UnwinderX86_64<Vec<u8>> {
    fn sampled_context(registers: Registers) -> Option<Context<UnwindRegsX86_64>> {
        let bp = registers.get(6)?;
        let sp = registers.get(7)?;
        let ip = registers.get(8)?;
        Some(Context {
            ip,
            sp,
            registers: UnwindRegsX86_64::new(ip, sp, bp),
        })
    }

    fn context_before_signal(
        registers: &UnwindRegsX86_64,
        stack: StackCopy,
    ) -> Option<Context<UnwindRegsX86_64>> {
        // The kernel left a `ucontext_t` on the stack, whose `gregs` are at this offset.
        const GREGS_OFFSET: u64 = 40;
        let saved =
            |index: u64| stack.word_at(registers.sp().wrapping_add(GREGS_OFFSET + 8 * index));

        let bp = saved(10)?;
        let sp = saved(15)?;
        let ip = saved(16)?;
        Some(Context {
            ip,
            sp,
            registers: UnwindRegsX86_64::new(ip, sp, bp),
        })
    }
}

impl Architecture for UnwinderAarch64<Vec<u8>> {
    fn sampled_context(registers: Registers) -> Option<Context<UnwindRegsAarch64>> {
        let fp = registers.get(29)?;
        let lr = registers.get(30)?;
        let sp = registers.get(31)?;
        let ip = registers.get(32)?;

        // Return addresses may be signed in the bits above a 48-bit address.
        let mask = PtrAuthMask::from_max_known_address(u64::MAX >> 16);
        let registers = UnwindRegsAarch64::new_with_ptr_auth_mask(mask, lr, sp, fp);
        Some(Context { ip, sp, registers })
    }

    fn context_before_signal(
        _: &UnwindRegsAarch64,
        _: StackCopy,
    ) -> Option<Context<UnwindRegsAarch64>> {
        None
    }
}

/// The unwinder of one architecture, with the tables of the modules that it has met.
struct TableUnwinder<U: Architecture> {
    tables: Vec<UnwindTables<U>>,
    /// The index into `tables` of each module.
    tables_by_module: FxHashMap<ModuleId, usize>,
    /// The addresses that stacks have passed through, by `AddressId`.
    sites: Vec<Option<Site>>,
    caches: [U::Cache; RULE_CACHES],
}

/// What a step from an address needs to know of it.
#[derive(Clone, Copy)]
struct Site {
    /// The index of its module's tables.
    tables: usize,
    /// The address as those tables count it.
    address: u64,
    /// As a caller it would be no real one, but the code that a signal's handler returns to.
    is_sigreturn: bool,
}

impl<U: Architecture> TableUnwinder<U> {
    fn new(new_cache: fn() -> U::Cache) -> Self {
        Self {
            tables: Vec::new(),
            tables_by_module: FxHashMap::default(),
            sites: Vec::new(),
            caches: array::from_fn(|_| new_cache()),
        }
    }

    fn site(&mut self, id: AddressId, spaces: &AddressSpaces) -> Site {
        if let Some(&Some(known)) = self.sites.get(id as usize) {
            return known;
        }

        let code = spaces.sites[id as usize];
        let tables = *self.tables_by_module.entry(code.module).or_insert_with(|| {
            let module = &spaces.modules.all[code.module as usize];
            self.tables.push(UnwindTables::of(module));
            self.tables.len() - 1
        });
        let address = self.tables[tables].segments.address_of(code.offset);
        let site = Site {
            tables,
            address: address.unwrap_or(code.offset),
            is_sigreturn: code_after(code, spaces).is_some_and(|it| it.starts_with(SIGRETURN)),
        };

        self.sites.resize(spaces.sites.len(), None);
        self.sites[id as usize] = Some(site);
        site
    }
}

/// The machine code at a caller's return address, which is one byte after the caller's own.
fn code_after(caller: CodeAddress, spaces: &AddressSpaces) -> Option<&[u8]> {
    let image = spaces.modules.all[caller.module as usize]
        .binary()?
        .image()
        .ok()?;
    image.get(usize::try_from(caller.offset).ok()?.checked_add(1)?..)
}

impl<U: Architecture> Unwind for TableUnwinder<U> {
    fn unwind(
        &mut self,
        sample: &Sample,
        start: Option<AddressId>,
        spaces: &mut AddressSpaces,
        frames: &mut Vec<AddressId>,
    ) -> bool {
        let Some(context) = U::sampled_context(sample.registers) else {
            return false;
        };
        let stack = StackCopy {
            bytes: sample.stack,
            start: context.sp,
        };
        let mut registers = context.registers;
        let mut frame = start.unwrap_or_else(|| spaces.in_process(sample.pid, context.ip));
        let mut is_caller = false;

        for _ in 0..MAX_FRAMES {
            let mut site = self.site(frame, spaces);
            if is_caller && site.is_sigreturn {
                let Some(context) = U::context_before_signal(&registers, stack) else {
                    return sample.stack_is_cut;
                };
                registers = context.registers;
                frame = spaces.in_process(sample.pid, context.ip);
                site = self.site(frame, spaces);
                is_caller = false;
            }
            frames.push(frame);

            let address = site.address;
            let frame_address = match FrameAddress::from_return_address(address.wrapping_add(1)) {
                Some(return_address) if is_caller => return_address,
                _ => FrameAddress::from_instruction_pointer(address),
            };

            let step = self.tables[site.tables].unwinder_at(address).unwind_frame(
                frame_address,
                &mut registers,
                &mut self.caches[frame as usize % RULE_CACHES],
                &mut |address| stack.word_at(address).ok_or(()),
            );
            let return_address = match step {
                Ok(Some(return_address @ 1..)) => return_address,
                Err(framehop::Error::CouldNotReadStack(_)) => return sample.stack_is_cut,
                _ => break,
            };

            // A return address belongs to the line after the call, or even to the next function.
            let Some(caller) = spaces.in_mapping(sample.pid, return_address - 1) else {
                break;
            };
            frame = caller;
            is_caller = true;
        }
        false
    }
}

/// The unwinding tables of one module, in the addresses of its file, so that all processes share
/// them. An unwinder that has no tables follows frame pointers.
#[derive(Default)]
struct UnwindTables<U> {
    segments: Segments,
    eh_frame: U,
    debug_frame: Option<DebugFrame<U>>,
}

/// The table in `.debug_frame`, which serves the functions that `.eh_frame` does not have.
struct DebugFrame<U> {
    unwinder: U,
    eh_frame_functions: Vec<Range<u64>>,
}

impl<U: Architecture> UnwindTables<U> {
    fn of(module: &Module) -> Self {
        let Some(elf) = module.elf() else {
            return Self::default();
        };
        let data = |name| section_data(&elf, name).map(|bytes| (*bytes).as_ref().to_vec());
        let code_sections = || ExplicitModuleSectionInfo {
            text_svma: section_range(&elf, ".text"),
            got_svma: section_range(&elf, ".got"),
            ..Default::default()
        };

        let eh_frame = unwinder_of(ExplicitModuleSectionInfo {
            eh_frame_svma: section_range(&elf, ".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: section_range(&elf, ".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..code_sections()
        });
        let debug_frame = data(".debug_frame").map(|bytes| DebugFrame {
            unwinder: unwinder_of(ExplicitModuleSectionInfo {
                debug_frame: Some(bytes),
                ..code_sections()
            }),
            eh_frame_functions: function_ranges(&elf),
        });

        Self {
            segments: Segments::of(&elf),
            eh_frame,
            debug_frame,
        }
    }

    fn unwinder_at(&self, address: u64) -> &U {
        if let Some(debug_frame) = &self.debug_frame
            && containing(&debug_frame.eh_frame_functions, address, |range| range).is_none()
        {
            return &debug_frame.unwinder;
        }
        &self.eh_frame
    }
}

/// The addresses of a section in its file.
fn section_range<'data>(elf: &impl Object<'data>, name: &str) -> Option<Range<u64>> {
    let section = elf.section_by_name(name)?;
    Some(section.address()..section.address().saturating_add(section.size()))
}

/// Makes an unwinder that knows one module, at the addresses of its file.
fn unwinder_of<U: Architecture>(sections: ExplicitModuleSectionInfo<Vec<u8>>) -> U {
    let addresses = 0..u32::MAX.into();
    let mut unwinder = U::default();
    unwinder.add_module(framehop::Module::new(String::new(), addresses, 0, sections));
    unwinder
}
