//! The lists of ids that `pidof` and `pgrep` print.

use super::takes_options;
use std::ffi::OsString;

/// Rewrites such lists, quoted or not, as `-p 12,34`.
///
/// clap cannot take them itself: an option with any number of values would also take the `sleep 1`
/// of `-p 12 sleep 1`.
pub fn join_id_lists(words: Vec<OsString>, tool: &clap::Command) -> Vec<OsString> {
    let mut joined = Vec::new();
    let mut words = words.into_iter().peekable();
    while let Some(word) = words.next() {
        let Some((option, mut ids)) = split_id_option(&word) else {
            joined.push(word);
            continue;
        };

        let mut original = vec![word];
        while let Some(more) = words.peek().and_then(|next| ids_in(next.to_str()?)) {
            ids.extend(more);
            original.extend(words.next());
        }
        let list = ids.join(",");
        let is_plain = ids.is_empty() || original[1..] == [OsString::from(&list)];
        if is_plain || !takes_options(&joined, tool) {
            joined.extend(original);
        } else {
            joined.extend([option.into(), list.into()]);
        }
    }
    joined
}

/// Splits a word such as `-p` or `--pid=12` into the option and the ids that it holds.
fn split_id_option(word: &OsString) -> Option<(&'static str, Vec<String>)> {
    for option in ["-p", "--pid", "-t", "--tid"] {
        match word.to_str()?.strip_prefix(option) {
            Some("") => return Some((option, Vec::new())),
            Some(rest) => return Some((option, ids_in(rest.trim_start_matches('='))?)),
            None => {}
        }
    }
    None
}

/// The numbers of a word that holds nothing else but commas and white space.
fn ids_in(word: &str) -> Option<Vec<String>> {
    let parts = word.split(|c: char| c == ',' || c.is_whitespace());
    let ids: Vec<_> = parts
        .filter(|id| !id.is_empty())
        .map(String::from)
        .collect();
    (!ids.is_empty() && ids.iter().all(|id| id.parse::<u32>().is_ok())).then_some(ids)
}
