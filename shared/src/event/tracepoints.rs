//! The tracepoints of the running kernel, which tracefs lists.

use super::syntax::Spec;
use crate::{
    glob::{Glob, is_glob},
    machine::Machine,
};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// One of the tracepoints that a glob stands for.
pub(super) struct GlobMatch {
    name: String,
    /// The name with the modifiers and terms of the glob, as reports show it.
    text: String,
}

impl GlobMatch {
    /// Returns the tracepoints of a spec such as `sched:*`. Any other spec has none.
    pub fn all(spec: &Spec, machine: &Machine) -> Vec<Self> {
        let pattern = spec.prefix.or(spec.words.first().copied());
        let pattern = pattern.unwrap_or_default();
        let with_text = |name: String| Self {
            text: spec.text.replacen(pattern, &name, 1),
            name,
        };
        matching(machine, pattern)
            .into_iter()
            .map(with_text)
            .collect()
    }

    /// Returns the spec of the glob, for this tracepoint alone.
    pub fn in_place_of<'a>(&'a self, glob: &Spec<'a>) -> Spec<'a> {
        let mut spec = glob.clone();
        spec.text = &self.text;
        match &mut spec.prefix {
            Some(prefix) => *prefix = &self.name,
            None => spec.words = vec![&self.name],
        }
        spec
    }
}

/// Returns the config of the tracepoint `SYSTEM:EVENT`.
pub(super) fn id(machine: &Machine, name: &str) -> Option<u64> {
    let (system, event) = name.split_once(':')?;
    if !is_word(system) || !is_word(event) {
        return None;
    }

    let id = folders(machine)
        .find_map(|folder| fs::read_to_string(folder.join(system).join(event).join("id")).ok())?;
    id.trim().parse().ok()
}

/// Returns the sorted names of the tracepoints that match, if `pattern` is a glob such as
/// `sched:*`.
fn matching(machine: &Machine, pattern: &str) -> Vec<String> {
    let Some((systems, events)) = pattern.split_once(':').filter(|_| is_glob(pattern)) else {
        return Vec::new();
    };
    let Some(folder) = folders(machine).find(|folder| folder.is_dir()) else {
        return Vec::new();
    };

    let mut names = Vec::new();
    for system in entries(&folder, systems) {
        for event in entries(&folder.join(&system), events) {
            // A system's folder also has files, such as `enable`.
            if folder.join(&system).join(&event).join("id").exists() {
                names.push(format!("{system}:{event}"));
            }
        }
    }
    names.sort();
    names
}

/// Returns the folders of events, for each place at which tracefs may be mounted.
fn folders(machine: &Machine) -> impl Iterator<Item = PathBuf> {
    ["tracing", "debug/tracing"]
        .into_iter()
        .filter_map(|mount| Some(machine.root()?.join(format!("sys/kernel/{mount}/events"))))
}

/// Returns the names in a folder that match a glob.
fn entries(folder: &Path, pattern: &str) -> Vec<String> {
    let (Ok(glob), Ok(entries)) = (Glob::new(pattern), fs::read_dir(folder)) else {
        return Vec::new();
    };
    entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| glob.matches(name))
        .collect()
}

/// Tells whether a part of a tracepoint's name is safe to put into a path.
fn is_word(word: &str) -> bool {
    word.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
