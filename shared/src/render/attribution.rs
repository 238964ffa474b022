//! Chooses the shares and the call sites that are worth showing, for the text and for HTML.

use super::{number::percent, words::file_name};
use crate::record::{Callsite, Grouping, Hotspot, Share};

pub(super) const CALL_SITES_HEADING: &str = "Lines that call into libraries and the kernel";

/// A process, thread, module or call site with less than this percent is left out.
const LEAST_SHARE: f64 = 1.0;
/// Modules and call sites are shown if at least this percent of the event lies elsewhere than in
/// the largest module, or outside the program's own code.
const NOTABLE_SHARE: f64 = 10.0;
const MAX_CALLEES: usize = 4;

/// A label and up to `most` parts, such as `cc1 20.0%`, for each grouping that tells something.
pub(super) fn share_lines(shares: &[Share], most: usize) -> Vec<(&'static str, Vec<String>)> {
    let mut lines = Vec::new();
    for (by, label) in [
        (Grouping::Process, "processes"),
        (Grouping::Thread, "threads"),
        (Grouping::Module, "modules"),
    ] {
        let large: Vec<_> = shares
            .iter()
            .filter(|part| part.by == by && part.share >= LEAST_SHARE)
            .take(most)
            .collect();
        if tells_something(by, &large) {
            lines.push((label, large.into_iter().map(share_in_words).collect()));
        }
    }
    lines
}

fn tells_something(by: Grouping, parts: &[&Share]) -> bool {
    let [largest, _, ..] = parts else {
        return false;
    };
    match by {
        Grouping::Process => true,
        // Processes of one thread each are told by their names.
        Grouping::Thread => parts.iter().any(|thread| thread.pid != thread.tid),
        Grouping::Module => largest.share <= 100.0 - NOTABLE_SHARE,
    }
}

fn share_in_words(part: &Share) -> String {
    let share = percent(Some(part.share));
    match (part.by, part.tid) {
        (Grouping::Module, _) => format!("{} {share}", file_name(&part.name)),
        (_, Some(tid)) => format!("{}-{tid} {share}", part.name),
        (_, None) => format!("{} {share}", part.name),
    }
}

/// Up to `most` of the largest call sites, or none if they would add little to the functions.
pub(super) fn notable_call_sites(sites: &[Callsite], most: usize) -> &[Callsite] {
    let large = sites.iter().take(most);
    let count = large.take_while(|site| site.share >= LEAST_SHARE).count();
    if share_of(&sites[..count]) < NOTABLE_SHARE {
        return &[];
    }
    &sites[..count]
}

/// The percent of the event that these call sites have together.
pub(super) fn share_of(sites: &[Callsite]) -> f64 {
    sites.iter().map(|site| site.share).sum()
}

/// A call site's largest callees: `in operator new 40.0%, memset 5.0%`.
pub(super) fn callees_in_words(site: &Callsite, shorten: impl Fn(&str) -> String) -> String {
    let mut parts = Vec::new();
    for callee in site.callees.iter().take(MAX_CALLEES) {
        if parts.is_empty() || callee.share >= LEAST_SHARE {
            let share = percent(Some(callee.share));
            parts.push(format!("{} {share}", shorten(&callee.name)));
        }
    }
    format!("in {}", parts.join(", "))
}

impl Hotspot {
    /// Whether the stacks show that the function is another module's, which the program calls.
    pub(super) fn is_called_library(&self) -> bool {
        let caller = self.caller.as_ref();
        caller.is_some_and(|caller| caller.module != self.module)
    }
}
