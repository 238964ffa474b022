//! Nodes or changes, nested by their paths.

use rustc_hash::FxHashMap;

pub(super) struct Branch<'a, T> {
    pub item: &'a T,
    pub children: Vec<Self>,
}

/// Nests items by their paths. One whose parent is missing, as after `--nodes` or jq, is a root.
pub(super) fn outline<'a, T>(
    items: impl IntoIterator<Item = &'a T>,
    path: impl Fn(&'a T) -> &'a [String],
) -> Vec<Branch<'a, T>> {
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

type Placed<'a, T> = Vec<(&'a [String], &'a T)>;

fn nest<'a, T>(
    level: Placed<'a, T>,
    children: &mut FxHashMap<&'a [String], Placed<'a, T>>,
) -> Vec<Branch<'a, T>> {
    let branch = |(path, item)| Branch {
        item,
        children: nest(children.remove(path).unwrap_or_default(), children),
    };
    level.into_iter().map(branch).collect()
}
