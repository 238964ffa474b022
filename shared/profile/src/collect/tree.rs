//! Call stacks, with each common beginning kept once.

use rustc_hash::FxHashMap;

/// A stack, as the index of its innermost node in [`Tree::nodes`].
pub type NodeId = u32;

/// A set of call stacks. Each is a node, whose parent is that stack without its innermost frame.
///
/// A frame is a number whose meaning the owner of the tree chooses.
#[derive(Debug, Default)]
pub struct Tree {
    /// Each node's parent and its innermost frame. A node comes after its parent.
    pub nodes: Vec<(NodeId, u32)>,
    node_ids: FxHashMap<(NodeId, u32), NodeId>,
}

impl Tree {
    /// The empty stack, which is the parent of the outermost frames and has no node.
    pub const ROOT: NodeId = NodeId::MAX;

    /// Finds or adds the stack that has `frames`, the outermost first, on top of `base`.
    pub fn extend(&mut self, base: NodeId, frames: impl IntoIterator<Item = u32>) -> NodeId {
        let mut stack = base;
        for frame in frames {
            let node = (stack, frame);
            stack = *self.node_ids.entry(node).or_insert_with(|| {
                self.nodes.push(node);
                (self.nodes.len() - 1) as NodeId
            });
        }
        stack
    }

    /// The frames of a stack, the innermost first.
    pub fn frames(&self, mut stack: NodeId) -> impl Iterator<Item = u32> {
        std::iter::from_fn(move || {
            let &(parent, frame) = self.nodes.get(stack as usize)?;
            stack = parent;
            Some(frame)
        })
    }

    /// Whether any stack has more than one frame.
    pub fn has_callers(&self) -> bool {
        self.nodes.iter().any(|&(parent, _)| parent != Self::ROOT)
    }

    /// Frees the index that only [`extend`](Self::extend) needs, once all stacks have been added.
    pub fn seal(&mut self) {
        self.node_ids = FxHashMap::default();
    }
}
