//! Gives up the deepest levels of the tree while the target's forks cannot afford their events.

use super::setup::Setup;
use crate::{
    Error, Result,
    measure::{PlanOpener, PmuCounters},
    open::descriptors_left,
    plan::metric_set::{EventId, MetricSet},
    record::{Note, NoteCode},
    target::Target,
};
use std::collections::BTreeSet;

/// The most events that are opened again at once, over all threads. The loop stands still for that.
const MOST_LATE_OPENS: u64 = 20_000;
/// An event that was closed for more than this share of the CPU time has no value.
const MOSTLY_CLOSED: f64 = 0.5;
/// Why such an event's nodes have none.
pub(super) const TOO_DEAR: &str = "its events would have slowed the program's forks";

/// The levels that one run counts.
pub(super) struct Depth {
    /// The deepest level that was planned, and the deepest that is open.
    planned: usize,
    open: usize,
    /// The least that `open` has been.
    shallowest: usize,
}

impl Depth {
    pub fn new(setup: &Setup) -> Self {
        let planned = setup.dispensable_depth().max(1);
        Self {
            planned,
            open: planned,
            shallowest: planned,
        }
    }

    /// Closes or opens groups, so that a new task inherits at most `limit` events. Level 1 and what
    /// the user named always stay.
    pub fn fit(
        &mut self,
        limit: usize,
        pmus: &mut [PmuCounters],
        opener: &PlanOpener,
        target: &Target,
    ) {
        let events_of = |level| {
            let needed = self.needed_down_to(level, opener.metric_set);
            pmus.iter()
                .map(|pmu| pmu.events_for(&needed))
                .sum::<usize>()
        };
        let mut levels = (2..=self.planned).rev();
        let level = levels.find(|&level| events_of(level) <= limit).unwrap_or(1);
        if level == self.open {
            return;
        }
        let events = events_of(level);
        log::debug!("a new task can afford {limit} events, and {level} levels take {events}");

        let needed = self.needed_down_to(level, opener.metric_set);
        if level < self.open {
            for pmu in pmus {
                pmu.keep_only(&needed);
            }
        } else if let Err(error) = reopen(pmus, &needed, events, opener, target) {
            log::debug!("the deeper levels stay closed: {error}");
            return;
        }
        self.open = level;
        self.shallowest = self.shallowest.min(level);
    }

    /// The events of the nodes down to `level`, of the metrics outside the tree, and of `-e`.
    fn needed_down_to(&self, level: usize, metric_set: &MetricSet) -> BTreeSet<EventId> {
        if level == self.planned {
            return (0..metric_set.events.len()).collect();
        }

        let mut needed = BTreeSet::from_iter(metric_set.asked.iter().map(|asked| asked.id));
        for whole in &metric_set.wholes {
            needed.extend(whole.cycles);
        }
        for row in &metric_set.rows {
            if row.shown && row.path.len() <= level {
                needed.extend(&row.events);
            }
        }
        needed
    }

    /// What the run has given up, if anything.
    pub fn loss(&self, pmus: &[PmuCounters]) -> Option<Loss> {
        let mut loss = Loss {
            level: self.shallowest,
            share: 0.0,
            mostly_closed: Vec::new(),
        };
        for (id, share) in pmus.iter().flat_map(PmuCounters::closed_shares) {
            loss.share = loss.share.max(share);
            if share > MOSTLY_CLOSED {
                loss.mostly_closed.push(id);
            }
        }
        (loss.share > 0.0).then_some(loss)
    }
}

/// The part of a run that the deeper levels have missed.
pub(super) struct Loss {
    /// The deepest level that missed nothing.
    level: usize,
    /// The largest share of the CPU time that an event missed.
    pub share: f64,
    /// The events that saw too little to have a value.
    pub mostly_closed: Vec<EventId>,
}

impl Loss {
    pub fn note(&self) -> Note {
        let level = self.level;
        let outcome = if self.mostly_closed.is_empty() {
            "The errors allow for that."
        } else {
            "Their nodes have no value."
        };
        let message = format!(
            "The program starts many short threads or processes, and each would have to copy every \
             counter. So most events below level {level} were left out for {:.0}% of the CPU time. \
             {outcome}",
            (100.0 * self.share).ceil().min(100.0)
        );
        let fix = "-a and -G count by CPU, which costs a fork nothing";
        Note::new(NoteCode::Shallower, message).with_fix(fix)
    }
}

/// Opens the closed groups that have `needed` events on each thread that lives now. Its later
/// children inherit them.
fn reopen(
    pmus: &mut [PmuCounters],
    needed: &BTreeSet<EventId>,
    events: usize,
    opener: &PlanOpener,
    target: &Target,
) -> Result<()> {
    let (opened, missed) = target.attach(|threads| {
        if (threads.len() * events) as u64 > descriptors_left().min(MOST_LATE_OPENS) {
            return Err(Error::unmeasurable("there are too many threads"));
        }
        let mut opener = *opener;
        opener.opener.threads = threads;
        let groups = pmus.iter().map(|pmu| pmu.open_closed(&opener, needed));
        groups.collect::<Result<Vec<_>>>()
    })?;

    // A task that has inherited only a part of a group would spoil each read of it.
    if let Some(note) = missed {
        return Err(Error::unmeasurable(note.message));
    }
    for (pmu, groups) in pmus.iter_mut().zip(opened) {
        pmu.restore(groups);
    }
    Ok(())
}
