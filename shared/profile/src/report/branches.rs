//! Makes the `branch` records: each pair of a source and a target in an event's branch records.

use super::{EventProfile, Report};
use crate::{
    collect::{AddressId, BranchSums, Branches},
    symbols::{Module, SourceLocation},
};
use rustc_hash::FxHashMap;
use shared::record::{Branch, BranchEnd, Note, NoteCode, Place};
use std::cmp::Reverse;

/// A view that shows the lines of some functions shows those of about this many branches for each.
const BRANCHES_PER_FUNCTION: usize = 8;

/// A branch's source and target.
pub(super) type Pair = (AddressId, AddressId);

impl Report<'_> {
    /// The branches of an event, the most taken first. Unless all `functions` have their lines,
    /// only the hot loops and the branches that mispredict most have theirs.
    pub(super) fn branches<'a>(
        &'a self,
        profile: &'a EventProfile,
        functions: usize,
    ) -> impl Iterator<Item = Branch> {
        let branches = &profile.samples.branches;
        let pairs = ranked_pairs(branches);
        let mut loops = self.hot_loops(profile, &pairs);

        let mut notable: Vec<_> = pairs.iter().collect();
        notable.sort_by_key(|(_, sums)| Reverse(sums.mispredicted));
        notable.truncate(functions.saturating_mul(BRANCHES_PER_FUNCTION));
        let notable = notable.into_iter().map(|(pair, _)| pair);
        self.read_lines_of(notable.chain(loops.keys()));

        pairs.into_iter().map(move |((from, to), sums)| {
            let module = self.symbols.module(self.symbols.function_id(from).module);
            let source = self.source_if_read(from);
            Branch {
                event: profile.event.name.clone(),
                pmu: profile.event.pmu.clone(),
                from: self.branch_end(branches, from),
                to: self.branch_end(branches, to),
                taken: sums.taken,
                mispredicted: branches.has_predictions.then_some(sums.mispredicted),
                cycles: branches.has_cycles.then_some(sums.cycles_before),
                text: source.and_then(|source| self.sources.text(source, module)),
                closes: loops.remove(&(from, to)),
            }
        })
    }

    /// The note on what the CPU's branch records do not tell, if there are any.
    pub(super) fn branch_note(&self) -> Option<Note> {
        let all = self.profiles.iter().map(|it| &it.samples.branches);
        let mut recorded = all.filter(|it| !it.by_passage.is_empty());
        let lacking = recorded.find_map(|it| match (it.has_predictions, it.has_cycles) {
            (true, true) => None,
            (true, false) => Some("cycles"),
            (false, true) => Some("mispredictions"),
            (false, false) => Some("mispredictions or cycles"),
        })?;

        let message = format!("The branch records have no {lacking}, which not every CPU gives.");
        Some(Note::new(NoteCode::PartialBranches, message))
    }

    fn read_lines_of<'a>(&self, pairs: impl Iterator<Item = &'a Pair>) {
        let ends = pairs.flat_map(|&(from, to)| [from, to]);
        let functions: Vec<_> = ends.map(|end| self.symbols.function_id(end)).collect();
        if !functions.is_empty() {
            self.symbols.prefetch_function_frames(&functions);
        }
    }

    fn source_if_read(&self, address: AddressId) -> Option<&SourceLocation> {
        if !self.symbols.has_read_frames(address) {
            return None;
        }
        self.symbols.source(address)
    }

    fn branch_end(&self, branches: &Branches, address: AddressId) -> BranchEnd {
        let function = self.symbols.function_id(address);
        let module = self.symbols.module(function.module);
        let source = self.source_if_read(address);

        // A resolved address does not tell where the running kernel is.
        let resolved = self.symbols.resolved(address).address;
        let shown = match module {
            Module::Kernel(_) => resolved,
            _ => branches.process_addresses[&address],
        };
        let has_file = module.binary().is_some_and(|it| it.image().is_ok());

        BranchEnd {
            place: Place {
                symbol: self.symbols.function(function).name.clone(),
                module: self.symbols.module_name(function).into(),
                file: source.map(|source| source.file.to_string()),
                line: source.map(|source| source.line),
            },
            address: format!("{shown:#x}"),
            file_address: has_file.then(|| format!("{resolved:#x}")),
        }
    }
}

/// The sums of each pair, the most taken first.
fn ranked_pairs(branches: &Branches) -> Vec<(Pair, BranchSums)> {
    let mut by_pair = FxHashMap::<Pair, BranchSums>::default();
    for (passage, &sums) in &branches.by_passage {
        let pair = (passage.from, passage.to);
        by_pair.entry(pair).or_default().add(sums);
    }

    let mut pairs = Vec::from_iter(by_pair);
    pairs.sort_unstable_by_key(|&(pair, sums)| (Reverse(sums.taken), pair));
    pairs
}
