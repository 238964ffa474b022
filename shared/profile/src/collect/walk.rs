//! A sample into its site and its stack.

use super::{
    AddressId, AddressSpaces, NodeId, Samples, Tree,
    unwind::{Unwind, unwinder_for},
};
use crate::decode::{Sample, misc};

/// In a call chain, a value from here up says whose addresses follow.
const FIRST_CONTEXT: u64 = -4095i64 as u64;
const KERNEL_CONTEXT: u64 = -128i64 as u64;
const USER_CONTEXT: u64 = -512i64 as u64;

pub struct Walk {
    unwinder: Option<Box<dyn Unwind + Send>>,
    /// The innermost first.
    frames: Vec<AddressId>,
    /// The nodes of the last stack, the outermost first, which the next mostly shares.
    last: Vec<NodeId>,
}

#[derive(Clone, Copy)]
pub struct Walked {
    pub stack: NodeId,
    /// It lacks its first callers.
    pub is_cut: bool,
}

impl Walk {
    /// A file that was cut off does not name its architecture.
    pub fn new(arch: &str) -> Self {
        let arch = if arch.is_empty() {
            std::env::consts::ARCH
        } else {
            arch
        };
        Self {
            unwinder: unwinder_for(arch),
            frames: Vec::new(),
            last: Vec::new(),
        }
    }

    pub fn leaf(sample: &Sample, spaces: &mut AddressSpaces) -> AddressId {
        match sample.mode {
            misc::KERNEL => spaces.in_kernel(sample.ip),
            misc::USER | 0 => spaces.in_process(sample.pid, sample.ip),
            _ => spaces.nowhere(sample.ip),
        }
    }

    pub fn stack(&mut self, sample: &Sample, leaf: AddressId, samples: &mut Samples) -> Walked {
        let spaces = &mut samples.spaces;
        self.frames.clear();
        self.frames.push(leaf);
        let mut is_cut = self.follow_chain(sample, spaces);
        let calls = sample.calls.iter().step_by(3);
        self.frames
            .extend(calls.map(|call| spaces.in_process(sample.pid, call)));
        if let Some(unwinder) = self.unwinder.as_mut().filter(|_| !sample.stack.is_empty()) {
            let known = self.frames.len();
            is_cut = unwinder.unwind(sample, spaces, &mut self.frames);
            if sample.mode == misc::USER && self.frames.len() > known {
                self.frames.remove(known);
            }
        }
        Walked {
            stack: self.intern(&mut samples.tree),
            is_cut,
        }
    }

    /// The first address of a context is where it was interrupted. In the sample's own context, the leaf is that.
    /// Gives whether the chain ended at the kernel's limit.
    fn follow_chain(&mut self, sample: &Sample, spaces: &mut AddressSpaces) -> bool {
        let own = if sample.mode == misc::KERNEL {
            KERNEL_CONTEXT
        } else {
            USER_CONTEXT
        };
        let (mut context, mut first) = (own, true);
        let mut depth = 0;
        let user_part_is_better_known = !sample.stack.is_empty() || sample.calls.get(0).is_some();
        for entry in sample.chain.iter() {
            if entry >= FIRST_CONTEXT {
                (context, first) = (entry, true);
                continue;
            }
            depth += 1;
            let interrupted = std::mem::take(&mut first);
            // A return address belongs to the line after the call, or even to the next function.
            let address = if interrupted {
                entry
            } else {
                entry.wrapping_sub(1)
            };
            let site = match context {
                _ if interrupted && context == own => continue,
                KERNEL_CONTEXT if own == KERNEL_CONTEXT => Some(spaces.in_kernel(address)),
                USER_CONTEXT if user_part_is_better_known => continue,
                USER_CONTEXT if interrupted => Some(spaces.in_process(sample.pid, address)),
                USER_CONTEXT => spaces.mapped(sample.pid, address),
                _ => continue,
            };
            // Code without frame pointers leads the kernel's walk into data.
            let Some(site) = site else { return false };
            self.frames.push(site);
        }
        depth == sample.chain_limit
    }

    fn intern(&mut self, tree: &mut Tree) -> NodeId {
        let outermost_first = self.frames.iter().rev();
        let is_same = |&(&node, &site): &(&NodeId, &AddressId)| tree.nodes[node as usize].1 == site;
        let shared = self
            .last
            .iter()
            .zip(outermost_first.clone())
            .take_while(is_same)
            .count();
        self.last.truncate(shared);
        let mut node = self.last.last().copied().unwrap_or(Tree::ROOT);
        for &site in outermost_first.skip(shared) {
            node = tree.extend(node, [site]);
            self.last.push(node);
        }
        node
    }
}
