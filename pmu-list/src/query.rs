//! Which names and descriptions the patterns of the command line select.

use shared::{
    Result,
    glob::{Glob, is_glob},
};

/// An event, a metric or a PMU, as a search sees it.
pub trait Item {
    /// The item's own name, and then its aliases.
    fn names(&self) -> impl Iterator<Item = &str>;

    fn description(&self) -> &str;

    fn groups(&self) -> &[String] {
        &[]
    }

    fn is_named(&self, name: &str) -> bool {
        self.names().any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// Whether a pattern is meant as a name, as `cpu-cycles` is. `cycles` may be a word to search for.
pub fn looks_like_name(pattern: &str) -> bool {
    pattern.contains(['.', '_', '-'])
}

/// How to take a plain word that is also the name of an item.
#[derive(Clone, Copy, PartialEq)]
pub enum PlainWord {
    /// It selects the item of that name.
    Name,
    /// It is searched for in names and descriptions, unless it stands among nothing but names.
    Search,
}

/// The items that have one of the names or match one of the globs, and that hold all of the words.
pub fn select<T: Item>(
    mut items: Vec<T>,
    patterns: &[String],
    plain_word: PlainWord,
) -> Result<Vec<T>> {
    let is_name = |pattern: &String| items.iter().any(|item| item.is_named(pattern));
    let prefer_names =
        plain_word == PlainWord::Name || (patterns.len() > 1 && patterns.iter().all(is_name));

    let mut globs = Vec::new();
    let mut words = Vec::new();
    for pattern in patterns {
        if is_glob(pattern) || ((prefer_names || looks_like_name(pattern)) && is_name(pattern)) {
            globs.push(GlobSearch::new(pattern, &items)?);
        } else {
            words.push(pattern.to_ascii_lowercase());
        }
    }

    items.retain(|item| {
        (globs.is_empty() || globs.iter().any(|glob| glob.matches(item)))
            && words.iter().all(|word| has_word(item, word))
    });
    Ok(items)
}

/// Descriptions mention other events, so a glob searches them only when no name matches it.
enum GlobSearch {
    Names(Glob),
    Descriptions(Glob),
}

impl GlobSearch {
    fn new(pattern: &str, items: &[impl Item]) -> Result<Self> {
        let glob = Glob::new(pattern)?;
        if items
            .iter()
            .flat_map(Item::names)
            .any(|name| glob.matches(name))
        {
            Ok(Self::Names(glob))
        } else {
            Ok(Self::Descriptions(glob))
        }
    }

    fn matches(&self, item: &impl Item) -> bool {
        match self {
            Self::Names(glob) => item.names().any(|name| glob.matches(name)),
            Self::Descriptions(glob) => glob.matches(item.description()),
        }
    }
}

/// Whether a word in lower case is one of the item's groups, or a part of a name or description.
fn has_word(item: &impl Item, word: &str) -> bool {
    let mut texts = item.names().chain([item.description()]);
    item.groups()
        .iter()
        .any(|group| group.eq_ignore_ascii_case(word))
        || texts.any(|text| text.to_ascii_lowercase().contains(word))
}
