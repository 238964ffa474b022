//! Finds out which counters and events of a core PMU really count.
//!
//! The kernel of a guest cannot tell. An event that the hypervisor filters opens, runs and counts
//! 0, and so does any event that lands on a counter which the host has kept for itself. A formula
//! then gives a wrong answer that looks sure:
//!
//! ```text
//!                 STALLS_L2_MISS   STALLS_L3_MISS   L3_Bound   L3_Miss_Bound
//! bare metal      73% of cycles    69%              4%         69%
//! filtered        73%              0                73%        0
//! ```
//!
//! But a program may really have no L3 misses, so a 0 alone proves nothing. Two trials on our own
//! thread decide, and what they show is kept in the catalog's [`Faults`]:
//!
//! - `counters` counts one event on all counters at once. If one of them stands still, each event
//!   is opened twice from then on, since the kernel does not let us choose counters.
//! - `events` runs code that provokes the events of a model's `occurs` lines. One that stays at 0
//!   is *silent*: formulas do without it, and nothing suggests sampling it.
//!
//! Trials take time, so they need a reason. A guest is one. On other machines the reason is a 0,
//! either in the trial of the fullest turn, or in the run itself.
//!
//! [`Faults`]: crate::catalog::Faults

mod counters;
mod events;
mod exercise;

use super::{
    metric_set::{EventId, MetricSet},
    trial::on_cpus_of,
};
use crate::{
    catalog::{Catalog, CounterHealth, Occurs},
    error::list_some,
    event::{Event, Privilege, Purpose, Resolver},
    kernel::{Attr, Exclude, Kernel},
    machine::Pmu,
    record::{Note, NoteCode},
};

/// The most silent events that a note names.
const MOST_NAMED: usize = 6;

/// Whether the trials found a fault that was not known before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Discovery {
    /// They found none, or there was no reason for a trial.
    Nothing,
    /// They found one, so the plan no longer holds.
    NewFault,
}

/// Tries what there is reason to doubt before a run: all of a guest, and any other PMU on which
/// something counted nothing in the trial of the fullest turn.
pub fn before_run(kernel: &dyn Kernel, catalog: &Catalog, metric_set: &MetricSet) -> Discovery {
    let mut discovery = Discovery::Nothing;
    for trial in Trial::all(kernel, catalog, metric_set) {
        let zeros = trial.own(&metric_set.zeros_in_trial);
        if zeros.is_empty() && !trial.is_distrusted() {
            continue;
        }

        let before = trial.fault_count();
        on_cpus_of(trial.pmu, catalog, || trial.try_zeros(&zeros));
        if trial.fault_count() > before {
            discovery = Discovery::NewFault;
        }
    }
    discovery
}

/// Tries the PMUs of events that have counted nothing in a run, and those events.
pub fn during_run(
    kernel: &dyn Kernel,
    catalog: &Catalog,
    metric_set: &MetricSet,
    zeros: &[EventId],
) {
    for trial in Trial::all(kernel, catalog, metric_set) {
        let zeros = trial.own(zeros);
        if zeros.is_empty() {
            continue;
        }

        on_cpus_of(trial.pmu, catalog, || {
            // A PMU that was distrusted from the start has had these trials.
            if !trial.is_distrusted() {
                trial.try_zeros(&zeros);
            }
            if !catalog.faults(&trial.pmu.name).silent.is_empty() {
                events::try_named(trial, &zeros, &[Occurs::Often]);
            }
        });
    }
}

/// Returns the notes on the faults that trials have found. An event is named in only one call.
pub fn take_notes(catalog: &Catalog) -> Vec<Note> {
    let mut notes = Vec::new();
    for pmu in catalog.machine.cores() {
        let pmu = &pmu.name;
        let mut faults = catalog.faults(pmu);
        if faults.has_dead_counter() {
            let message = format!(
                "A counter of {pmu} stands still, as one does in a virtual machine whose host \
                 uses it. Each event takes two counters, so the errors are larger."
            );
            let fix = "on the host, `sysctl kernel.nmi_watchdog=0` usually frees it";
            notes.push(Note::new(NoteCode::DeadCounter, message).with_fix(fix));
        }

        let silent = if faults.counters == Some(CounterHealth::AllDead) {
            format!("every event of {pmu}")
        } else if faults.untold.is_empty() {
            continue;
        } else {
            let names = list_some(std::mem::take(&mut faults.untold), MOST_NAMED);
            format!("{names} on {pmu}")
        };
        let message = if faults.has_dead_counter() {
            format!("The dead counter or a hypervisor withholds {silent}.")
        } else {
            format!("A hypervisor withholds {silent}.")
        };
        let message = message + " What depends on such an event has no value.";
        let fix = "a larger or a bare-metal instance may offer more events";
        notes.push(Note::new(NoteCode::Withheld, message).with_fix(fix));
    }
    notes
}

/// The trials of one core PMU.
#[derive(Clone, Copy)]
struct Trial<'a> {
    kernel: &'a dyn Kernel,
    catalog: &'a Catalog,
    metric_set: &'a MetricSet,
    pmu: &'a Pmu,
}

impl<'a> Trial<'a> {
    /// Returns a trial for each core PMU that has events to count.
    fn all(kernel: &'a dyn Kernel, catalog: &'a Catalog, metric_set: &'a MetricSet) -> Vec<Self> {
        let mut trials = Vec::new();
        for pmu in catalog.machine.cores() {
            if metric_set.events.iter().any(|event| event.pmu == pmu.name) {
                trials.push(Self {
                    kernel,
                    catalog,
                    metric_set,
                    pmu,
                });
            }
        }
        trials
    }

    /// Returns the names of those events that are on this PMU.
    fn own(self, ids: &[EventId]) -> Vec<&'a str> {
        let events = ids.iter().map(|&id| &self.metric_set.events[id]);
        let own = events.filter(|event| event.pmu == self.pmu.name);
        own.map(|event| event.name.as_str()).collect()
    }

    /// Tries the counters, and those of the `zeros` that any code causes. If that or a hypervisor
    /// gives reason to, it goes on to all events in use.
    fn try_zeros(self, zeros: &[&str]) {
        let pmu = &self.pmu.name;
        if self.catalog.faults(pmu).counters.is_none() {
            let health = counters::try_all(self);
            log::debug!("trial of the counters of {pmu}: {health:?}");
            self.catalog.faults(pmu).counters = Some(health);
        }

        if !self.is_distrusted() {
            events::try_named(self, zeros, &[Occurs::Always]);
        }
        if self.is_distrusted() {
            let kinds = [Occurs::Always, Occurs::Provoked];
            events::try_named(self, &self.names_in_use(), &kinds);
        }
    }

    /// Tells whether any event of the PMU may be filtered.
    fn is_distrusted(self) -> bool {
        self.catalog.machine.guest || self.catalog.faults(&self.pmu.name).any()
    }

    fn fault_count(self) -> usize {
        let faults = self.catalog.faults(&self.pmu.name);
        faults.silent.len() + usize::from(faults.any())
    }

    /// Returns the events that are to be counted, and those that a finding may suggest sampling.
    fn names_in_use(self) -> Vec<&'a str> {
        let metric_set = self.metric_set;
        let pmu = &self.pmu.name;
        let events = metric_set.events.iter().filter(|event| event.pmu == *pmu);
        let mut names: Vec<_> = events.map(|event| event.name.as_str()).collect();

        let model = self.catalog.model(pmu).filter(|_| metric_set.has_tree());
        for metric in model.map_or(&[][..], |model| &model.metrics) {
            let mut rows = metric_set.rows.iter();
            if !metric.sample_events.is_empty() && rows.any(|row| row.name == metric.name) {
                names.extend(metric.sample_events.iter().map(String::as_str));
            }
        }
        // Cycles are sampled where a node has no event of its own.
        names.push("cycles");
        names
    }

    fn occurs(self, name: &str) -> Option<Occurs> {
        let expectation = self.catalog.expectation(&self.pmu.name, base_name(name))?;
        Some(expectation.occurs)
    }

    /// Resolves an event of this PMU for user mode, which needs the least permission.
    fn resolve(self, name: &str) -> Option<Event> {
        let resolver = Resolver {
            catalog: self.catalog,
            purpose: Purpose::Count,
            privilege: Privilege::default(),
        };
        let mut event = resolver.one(&self.pmu.name, name, &mut Vec::new()).ok()?;
        event.attr = in_user_mode(event.attr);
        (event.pmu == self.pmu.name && !event.is_generic()).then_some(event)
    }
}

/// Returns an attr that counts in user mode only, which needs the least permission.
pub(super) fn in_user_mode(attr: Attr) -> Attr {
    let exclude = Exclude {
        kernel: true,
        hypervisor: true,
        ..Exclude::default()
    };
    Attr { exclude, ..attr }
}

/// Returns an event's name without its modifiers.
fn base_name(name: &str) -> &str {
    name.split_once(':').map_or(name, |(base, _)| base)
}
