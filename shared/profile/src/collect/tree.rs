//! Call stacks, with each common beginning kept once.

use rustc_hash::FxHashMap;

/// A stack: an index into `Tree::nodes`. A node comes after its parent.
pub type NodeId = u32;

#[derive(Debug, Default)]
pub struct Tree {
    /// Each node's parent and its innermost frame.
    pub nodes: Vec<(NodeId, u32)>,
    ids: FxHashMap<(NodeId, u32), NodeId>,
}

impl Tree {
    /// The empty stack.
    pub const ROOT: NodeId = NodeId::MAX;

    /// The stack that has `frames`, the outermost first, on top of `base`.
    pub fn extend(&mut self, base: NodeId, frames: impl IntoIterator<Item = u32>) -> NodeId {
        frames.into_iter().fold(base, |parent, frame| {
            *self.ids.entry((parent, frame)).or_insert_with(|| {
                self.nodes.push((parent, frame));
                (self.nodes.len() - 1) as NodeId
            })
        })
    }

    /// The innermost first.
    pub fn frames(&self, stack: NodeId) -> impl Iterator<Item = u32> {
        let node = |id: NodeId| self.nodes.get(id as usize);
        std::iter::successors(node(stack), move |(parent, _)| node(*parent))
            .map(|&(_, frame)| frame)
    }

    pub fn has_callers(&self) -> bool {
        self.nodes.iter().any(|&(parent, _)| parent != Self::ROOT)
    }

    /// Frees what only `extend` needs.
    pub fn seal(&mut self) {
        self.ids = FxHashMap::default();
    }
}
