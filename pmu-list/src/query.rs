//! Which names and descriptions the patterns of the command line select.

use shared::{
    Result,
    glob::{Glob, is_glob},
};

/// What can be searched for.
pub trait Item {
    /// Its own name first.
    fn names(&self) -> impl Iterator<Item = &str>;

    fn description(&self) -> &str;

    fn groups(&self) -> &[String] {
        &[]
    }

    fn is_named(&self, name: &str) -> bool {
        self.names().any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// `cycles` may be a word to search for; `cpu-cycles` is meant as a name.
pub fn looks_like_name(pattern: &str) -> bool {
    pattern.contains(['.', '_', '-'])
}

/// The items that have one of the names or match one of the globs, and that hold all of the words.
///
/// A plain word that is also an item's name counts as a name if `prefer_names`, or among nothing but other names.
pub fn select<T: Item>(
    mut items: Vec<T>,
    patterns: &[String],
    prefer_names: bool,
) -> Result<Vec<T>> {
    let is_name = |pattern: &String| items.iter().any(|item| item.is_named(pattern));
    let prefer_names = prefer_names || (patterns.len() > 1 && patterns.iter().all(is_name));
    let (mut globs, mut words) = (Vec::new(), Vec::new());
    for pattern in patterns {
        if is_glob(pattern) || ((prefer_names || looks_like_name(pattern)) && is_name(pattern)) {
            let glob = Glob::new(pattern)?;
            let in_names = items
                .iter()
                .any(|item| item.names().any(|name| glob.matches(name)));
            globs.push((glob, in_names));
        } else {
            words.push(pattern.to_ascii_lowercase());
        }
    }
    // Descriptions mention other events, so a glob searches them only when no name matches.
    let matches = |item: &T, (glob, in_names): &(Glob, bool)| {
        if *in_names {
            item.names().any(|name| glob.matches(name))
        } else {
            glob.matches(item.description())
        }
    };
    let holds = |item: &T, word: &String| {
        item.groups()
            .iter()
            .any(|group| group.eq_ignore_ascii_case(word))
            || item
                .names()
                .chain([item.description()])
                .any(|text| text.to_ascii_lowercase().contains(word))
    };
    items.retain(|item| {
        (globs.is_empty() || globs.iter().any(|glob| matches(item, glob)))
            && words.iter().all(|word| holds(item, word))
    });
    Ok(items)
}
