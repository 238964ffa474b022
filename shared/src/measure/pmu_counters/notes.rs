//! Tells the user what went wrong while one PMU counted.

use super::{PmuCounters, ScopeCounters, TimeBase};
use crate::record::{Note, NoteCode};
use std::{collections::BTreeSet, io};

impl PmuCounters {
    /// The notes on what went wrong while counting.
    pub fn notes(&self) -> Vec<Note> {
        let pmu = &self.plan.pmu;
        let mut notes = Vec::new();

        let offline: BTreeSet<_> = self.scopes.iter().flat_map(|it| &it.offline_cpus).collect();
        for cpu in offline {
            let message = format!("CPU{cpu} is offline, and {pmu} was not counted there.");
            notes.push(Note::new(NoteCode::CpuOffline, message));
        }
        if self.has_lost_cpu {
            let message = format!("A CPU went offline, and its counts on {pmu} end there.");
            notes.push(Note::new(NoteCode::CpuOffline, message));
        }

        if self.has_starved {
            notes.push(self.rival_note());
        }
        if self.has_impossible_times {
            let message = format!(
                "The kernel's clock for a cgroup stood still or jumped, so the wall clock stands in \
                 for some of the times on {pmu}."
            );
            notes.push(Note::new(NoteCode::ImpossibleTimes, message));
        }

        if self.scopes.iter().any(ScopeCounters::is_behind) {
            let message =
                format!("The last counts on {pmu} were lost: its tasks were forking or exiting.");
            notes.push(Note::new(NoteCode::CountingFailed, message));
        }
        if let Some(error) = &self.reads.error {
            let cause = match error.kind() {
                // The kernel evicts a pinned group from a CPU that goes offline too.
                io::ErrorKind::UnexpectedEof if self.time_base == TimeBase::Cpus => {
                    "a CPU went offline, or another user of the PMU holds the counters".into()
                }
                io::ErrorKind::UnexpectedEof => "another user of the PMU holds the counters".into(),
                _ => error.to_string(),
            };
            let message = format!("Some counts on {pmu} were lost: {cause}.");
            notes.push(Note::new(NoteCode::CountingFailed, message));
        }
        notes
    }
}
