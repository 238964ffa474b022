//! Finds the code address and the call stack of a sample.
//!
//! Callers come from the kernel's call chain, from a branch stack that records calls, or from
//! unwinding a copy of the user stack. With either of the last two, the chain gives only the
//! frames in the kernel.

use super::{
    AddressId, AddressSpaces, NodeId, Tree,
    skid::SkidRepair,
    unwind::{Unwind, unwinder_for},
};
use crate::decode::{Sample, misc};

/// In a call chain, a value from here up is no address, but says whose addresses follow.
const CONTEXT_MAX: u64 = -4095i64 as u64;
const CONTEXT_KERNEL: u64 = -128i64 as u64;
pub(super) const CONTEXT_USER: u64 = -512i64 as u64;

/// The address of the instruction that was sampled.
pub fn sampled_address(sample: &Sample, spaces: &mut AddressSpaces) -> AddressId {
    match sample.mode {
        misc::KERNEL => spaces.in_kernel(sample.ip),
        misc::USER | misc::CPUMODE_UNKNOWN => spaces.in_process(sample.pid, sample.ip),
        _ => spaces.unknown(sample.ip),
    }
}

/// The address at which user mode was interrupted, if the kernel's call chain has it.
fn interrupted_address(sample: &Sample, spaces: &mut AddressSpaces) -> Option<AddressId> {
    let entries = sample.chain.iter();
    let address = entries.skip_while(|&it| it != CONTEXT_USER).nth(1)?;
    spaces.in_mapping(sample.pid, address)
}

/// The call stack of one sample.
#[derive(Clone, Copy)]
pub struct Stack {
    pub node: NodeId,
    /// Whether the stack lacks its outermost callers.
    pub is_cut: bool,
}

/// Finds the stacks of samples, and adds them to a tree.
pub struct StackWalker {
    unwinder: Option<Box<dyn Unwind + Send>>,
    skid: SkidRepair,
    /// The frames of the current sample, the innermost first.
    frames: Vec<AddressId>,
    /// The nodes of the last stack, the outermost first. The next stack shares most of them.
    last_nodes: Vec<NodeId>,
}

impl StackWalker {
    /// An empty `arch`, as a file has that was cut off, is taken for this machine's.
    pub fn new(arch: &str) -> Self {
        let arch = if arch.is_empty() {
            std::env::consts::ARCH
        } else {
            arch
        };
        Self {
            unwinder: unwinder_for(arch),
            skid: SkidRepair::default(),
            frames: Vec::new(),
            last_nodes: Vec::new(),
        }
    }

    /// Finds the stack of a sample, whose innermost frame is `leaf`.
    pub fn walk(
        &mut self,
        sample: &Sample,
        leaf: AddressId,
        spaces: &mut AddressSpaces,
        tree: &mut Tree,
    ) -> Stack {
        self.frames.clear();
        self.frames.push(leaf);

        let mut is_cut = self.follow_chain(sample, spaces);
        for call in sample.call_addresses() {
            self.frames.push(spaces.in_process(sample.pid, call));
        }

        // A branch stack stops at the event, so it has no skid.
        let has_skid = sample.is_exact && sample.mode == misc::USER && sample.calls.is_empty();
        let interrupted = if has_skid {
            interrupted_address(sample, spaces)
        } else {
            None
        };

        if let Some(unwinder) = &mut self.unwinder
            && !sample.stack.is_empty()
        {
            let first_unwound = self.frames.len();
            is_cut = unwinder.unwind(sample, interrupted, spaces, &mut self.frames);
            // Unwinding starts where user mode was interrupted, and the leaf stands for that frame.
            if sample.mode == misc::USER && self.frames.len() > first_unwound {
                self.frames.remove(first_unwound);
            }
        }

        if let Some(interrupted) = interrupted {
            self.skid
                .after_interrupt(&mut self.frames, interrupted, spaces);
        } else if has_skid {
            self.skid.after_late_copy(&mut self.frames, spaces);
        }

        Stack {
            node: self.add_to_tree(tree),
            is_cut,
        }
    }

    /// Takes in that the stacks go into a new tree from now on.
    pub fn forget_tree(&mut self) {
        self.last_nodes.clear();
    }

    /// The number of frames that a sample's copy of the stack unwinds to. They go into no tree.
    pub fn count_unwound_frames(&mut self, sample: &Sample, spaces: &mut AddressSpaces) -> usize {
        self.frames.clear();
        if let Some(unwinder) = &mut self.unwinder {
            unwinder.unwind(sample, None, spaces, &mut self.frames);
        }
        self.frames.len()
    }

    /// Adds the frames of the kernel's call chain. Gives whether it ended at the kernel's limit.
    fn follow_chain(&mut self, sample: &Sample, spaces: &mut AddressSpaces) -> bool {
        let sampled_context = if sample.mode == misc::KERNEL {
            CONTEXT_KERNEL
        } else {
            CONTEXT_USER
        };
        let has_better_user_frames = !sample.stack.is_empty() || !sample.calls.is_empty();

        let mut context = sampled_context;
        let mut is_context_new = true;
        let mut depth = 0;
        for entry in sample.chain.iter() {
            if entry >= CONTEXT_MAX {
                context = entry;
                is_context_new = true;
                continue;
            }
            depth += 1;

            // The first address of a context is where it was interrupted. The others are return
            // addresses, which belong to the line after the call, or even to the next function.
            let is_interrupted = is_context_new;
            is_context_new = false;
            let address = if is_interrupted {
                entry
            } else {
                entry.wrapping_sub(1)
            };

            let frame = match context {
                // The leaf stands for this frame.
                _ if is_interrupted && context == sampled_context => continue,
                CONTEXT_KERNEL if sampled_context == CONTEXT_KERNEL => spaces.in_kernel(address),
                CONTEXT_USER if has_better_user_frames => continue,
                CONTEXT_USER if is_interrupted => spaces.in_process(sample.pid, address),
                CONTEXT_USER => match spaces.in_mapping(sample.pid, address) {
                    Some(frame) => frame,
                    // Code without frame pointers has led the kernel's walk into data.
                    None => return false,
                },
                _ => continue,
            };
            self.frames.push(frame);
        }
        depth == sample.max_stack
    }

    /// Adds the current frames to the tree. Those that the last stack had too need no hashing.
    fn add_to_tree(&mut self, tree: &mut Tree) -> NodeId {
        let outermost_first = self.frames.iter().rev();
        let shared_depth = self
            .last_nodes
            .iter()
            .zip(outermost_first.clone())
            .take_while(|&(&node, &frame)| tree.nodes[node as usize].1 == frame)
            .count();
        self.last_nodes.truncate(shared_depth);

        let mut node = self.last_nodes.last().copied().unwrap_or(Tree::ROOT);
        for &frame in outermost_first.skip(shared_depth) {
            node = tree.extend(node, [frame]);
            self.last_nodes.push(node);
        }
        node
    }
}
