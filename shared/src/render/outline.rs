//! Nodes or changes, nested by their paths.

use rustc_hash::FxHashMap;

/// An item and all that is below it.
pub(super) struct Subtree<'a, T> {
    pub item: &'a T,
    pub children: Vec<Self>,
}

/// Items of one parent, each with its path.
type Siblings<'a, T> = Vec<(&'a [String], &'a T)>;

/// Nests items by their paths. One whose parent is missing, as after `--nodes` or jq, is a root.
pub(super) fn outline<'a, T>(
    items: impl IntoIterator<Item = &'a T>,
    path: impl Fn(&'a T) -> &'a [String],
) -> Vec<Subtree<'a, T>> {
    let items: Vec<_> = items.into_iter().collect();
    let mut children: FxHashMap<_, Vec<_>> =
        items.iter().map(|item| (path(item), Vec::new())).collect();

    let mut roots = Vec::new();
    for item in items {
        let siblings = path(item)
            .split_last()
            .and_then(|(_, parent)| children.get_mut(parent));
        siblings.unwrap_or(&mut roots).push((path(item), item));
    }
    nest(roots, &mut children)
}

fn nest<'a, T>(
    siblings: Siblings<'a, T>,
    children: &mut FxHashMap<&'a [String], Siblings<'a, T>>,
) -> Vec<Subtree<'a, T>> {
    let mut subtrees = Vec::new();
    for (path, item) in siblings {
        let own = children.remove(path).unwrap_or_default();
        subtrees.push(Subtree {
            item,
            children: nest(own, children),
        });
    }
    subtrees
}
