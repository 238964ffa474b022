//! Joins a file's short intervals into the longer ones that our own `-I` asks for.

use super::imported_count::{ImportedCount, Sum};
use std::collections::BTreeMap;

/// The file's intervals since the last one that was written.
#[derive(Default)]
pub struct Window {
    pub duration_s: f64,
    /// The sums by scope, and then by event.
    sums: BTreeMap<usize, Vec<Sum>>,
}

impl Window {
    /// Whether an interval of the file reaches a multiple of `length_s`.
    pub fn is_due(start_s: f64, end_s: f64, length_s: f64) -> bool {
        let windows_before = |time_s: f64| ((time_s + 1e-9) / length_s).floor();
        windows_before(end_s) > windows_before(start_s)
    }

    /// The sums of a scope, with room for so many `events`.
    pub fn sums(&mut self, scope: usize, events: usize) -> &mut [Sum] {
        let sums = self.sums.entry(scope).or_default();
        sums.resize(sums.len().max(events), Sum::default());
        sums
    }

    /// Each scope with its counts over the whole window, by event.
    pub fn counts(&self) -> impl Iterator<Item = (usize, Vec<Option<ImportedCount>>)> {
        self.sums
            .iter()
            .map(|(&scope, sums)| (scope, sums.iter().map(Sum::count).collect()))
    }
}
