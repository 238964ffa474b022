//! `branch` records gathered for a person: the lines that mispredict, and the hot loops.

use super::number::{grouped, human, percent};
use crate::record::{Branch, BranchEnd, Loop};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A loop with too few entries for its trips had fewer than this many, with 95% confidence.
const MOST_UNSEEN_ENTRIES: u64 = 10;

/// The branches of one event.
pub(super) struct BranchSummary<'a> {
    /// The event, with its PMU if there are several.
    event: String,
    /// The lines that mispredict, the worst first. If none does, all lines, the most taken first.
    pub lines: Vec<BranchLine<'a>>,
    /// The branches that close a loop, each with that loop, the hottest first.
    pub loops: Vec<(&'a Branch, &'a Loop)>,
    taken: u64,
    mispredicted: Option<u64>,
}

/// The branches of one source line, or those of one instruction that has no line.
pub(super) struct BranchLine<'a> {
    /// The most taken of them.
    pub branch: &'a Branch,
    taken: u64,
    mispredicted: u64,
}

impl<'a> BranchSummary<'a> {
    /// Makes a summary for each event.
    pub fn by_event(branches: &'a [Branch]) -> impl Iterator<Item = Self> {
        let has_several_pmus = branches.iter().any(|it| it.pmu != branches[0].pmu);
        let by_event = branches.chunk_by(|a, b| a.event == b.event && a.pmu == b.pmu);
        by_event.map(move |own| {
            let mut event = own[0].event.clone();
            if has_several_pmus {
                event += &format!(" on {}", own[0].pmu);
            }
            Self::new(event, own)
        })
    }

    fn new(event: String, all: &'a [Branch]) -> Self {
        let mut lines = by_line(all);
        let taken = sum(lines.iter().map(|line| line.taken));
        let mispredicted = sum(lines.iter().map(|line| line.mispredicted));
        lines.retain(|line| line.mispredicted > 0 || mispredicted == 0);
        lines.sort_by_key(|line| Reverse((line.mispredicted, line.taken)));

        let mut loops: Vec<_> = all
            .iter()
            .filter_map(|branch| Some((branch, branch.closes.as_ref()?)))
            .collect();
        let heat = |it: &Loop| it.iterations as f64 * it.cycles_per_trip.unwrap_or(1.0);
        loops.sort_by(|(_, a), (_, b)| heat(b).total_cmp(&heat(a)));

        Self {
            event,
            lines,
            loops,
            taken,
            mispredicted: all[0].mispredicted.and(Some(mispredicted)),
        }
    }

    pub fn title(&self) -> &'static str {
        if self.mispredicted > Some(0) {
            "Mispredicted branches"
        } else {
            "Taken branches"
        }
    }

    /// The event and the totals.
    pub fn facts(&self) -> String {
        let mut facts = format!(
            "{} · {} taken branches recorded",
            self.event,
            grouped(self.taken as f64)
        );
        if let Some(mispredicted) = self.mispredicted {
            facts += &format!(" · {} mispredicted", percent_of(mispredicted, self.taken));
        }
        facts
    }

    /// The figures of a line, under [`LINE_HEADINGS`]. Its share is of what [`Self::title`] names.
    pub fn figures(&self, line: &BranchLine) -> [String; 3] {
        let share = match self.mispredicted {
            Some(all @ 1..) => percent_of(line.mispredicted, all),
            _ => percent_of(line.taken, self.taken),
        };
        let rate = match self.mispredicted {
            Some(_) => percent_of(line.mispredicted, line.taken),
            None => percent(None),
        };
        [share, rate, grouped(line.taken as f64)]
    }
}

pub(super) const LINE_HEADINGS: [&str; 3] = ["share", "rate", "taken"];
pub(super) const LOOP_HEADINGS: [&str; 3] = ["iterations", "trips", "cycles/trip"];

impl Loop {
    /// The figures under [`LOOP_HEADINGS`].
    pub(super) fn figures(&self) -> [String; 3] {
        let trips = match self.trips {
            Some(trips) => format!("{trips:.1}"),
            None => format!(
                "> {}",
                human((self.iterations / MOST_UNSEEN_ENTRIES) as f64)
            ),
        };
        let cycles = self.cycles_per_trip.map(|cycles| format!("{cycles:.1}"));
        [
            grouped(self.iterations as f64),
            trips,
            cycles.unwrap_or_else(|| percent(None)),
        ]
    }
}

impl BranchEnd {
    /// The file and line, or else the address.
    pub(super) fn position(&self) -> String {
        let address = self.file_address.as_ref().unwrap_or(&self.address);
        self.place.short_source().unwrap_or_else(|| address.clone())
    }
}

fn by_line(branches: &[Branch]) -> Vec<BranchLine<'_>> {
    let mut lines = Vec::new();
    let mut indexes = FxHashMap::default();
    for branch in branches {
        let BranchEnd { place, address, .. } = &branch.from;
        let key = (place, place.line.is_none().then_some(address));
        let index = *indexes.entry(key).or_insert_with(|| {
            lines.push(BranchLine {
                branch,
                taken: 0,
                mispredicted: 0,
            });
            lines.len() - 1
        });

        let line = &mut lines[index];
        line.taken = line.taken.saturating_add(branch.taken);
        line.mispredicted = line
            .mispredicted
            .saturating_add(branch.mispredicted.unwrap_or(0));
    }
    lines
}

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

fn percent_of(part: u64, whole: u64) -> String {
    percent(Some(100.0 * part as f64 / whole.max(1) as f64))
}
