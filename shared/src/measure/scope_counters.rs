//! A PMU's groups, open on all the threads or CPUs of one scope.

use super::{Gap, GroupDelta};
use crate::{
    kernel::{Group, Reading, Switch},
    open::Scope,
    plan::metric_set::EventId,
};
use std::{collections::BTreeSet, io, mem};

/// A read fails with ECHILD for the moment in which a new thread has only a part of its group.
const READ_TRIES: usize = 4;
/// A group's time may exceed its slice's by this much, since we can be preempted within a step.
const TIME_SLACK_NS: f64 = 20e6;
/// The reference group lags if it lacks this share of the time of the other groups.
const LAG_SHARE: f64 = 0.2;
/// CPUs are quiet if they do fewer cycles or slots than this in a nanosecond.
const QUIET_WORK: f64 = 1.0;

pub(super) struct ScopeCounters {
    /// A number that stays the same when a command is run again, and when other scopes close.
    pub id: usize,
    pub scope: Scope,
    /// The PMU's groups by index. One that is left to another run, or had no place, is None.
    pub groups: Vec<Option<GroupCounters>>,
    /// The CPUs that were offline when the groups were opened.
    pub offline_cpus: BTreeSet<u32>,
    /// In the last slice, the reference group's time fell behind that of the other groups.
    reference_lagged: bool,
    /// The gap at the start of the present slice.
    pub gap: Gap,
}

/// A group at one thread or CPU.
struct Place {
    handle: Box<dyn Group>,
    last: Reading,
    /// For how long the group has been enabled here since it last ran.
    waiting_ns: f64,
}

/// One group, open at each of a scope's threads or CPUs.
pub(super) struct GroupCounters {
    places: Vec<Place>,
    /// What all places counted between the last two reads.
    delta: GroupDelta,
    /// The last read failed in a way that the next makes up for, if there is one.
    is_behind: bool,
    /// At one of the places, the enabled time stood still between the last two reads.
    has_stalled: bool,
    /// At one of the places, the last read gave counts without time, or more time than had passed.
    has_impossible_time: bool,
    /// At one of the places, the last read found the group pinned and off its counters.
    is_evicted: bool,
    /// An eviction is no failure, but tells that the group needs too many counters.
    expects_eviction: bool,
}

/// What all reads and switches of a PMU share.
#[derive(Default)]
pub(super) struct ReadState {
    /// Room for a reading, so that a step allocates nothing for it.
    buffer: Reading,
    /// The length of the slice that is being read, by the wall clock.
    pub elapsed_ns: f64,
    /// A group that has waited for counters for longer than this is starved.
    pub longest_wait_ns: f64,
    /// The last failure while counting. Only the counts concerned are lost.
    pub error: Option<io::Error>,
}

impl ReadState {
    fn fail(&mut self, error: io::Error) {
        if self.error.is_none() {
            log::debug!("a counter failed during the run: {error}");
        }
        self.error = Some(error);
    }
}

impl ScopeCounters {
    pub fn new(scope: Scope) -> Self {
        Self {
            id: 0,
            scope,
            groups: Vec::new(),
            offline_cpus: BTreeSet::new(),
            reference_lagged: false,
            gap: Gap::default(),
        }
    }

    pub fn switch(&mut self, groups: &[usize], switch: Switch, state: &mut ReadState) {
        for &index in groups {
            let Some(group) = &mut self.groups[index] else {
                continue;
            };
            for place in &mut group.places {
                if let Err(error) = switch.apply(&mut *place.handle) {
                    state.fail(error);
                }
            }
        }
    }

    pub fn read(&mut self, groups: &[usize], state: &mut ReadState) {
        for &index in groups {
            if let Some(group) = &mut self.groups[index] {
                group.read(state);
            }
        }
    }

    /// Measures what the reference group has counted since it was read, if its CPUs are quiet. Call
    /// it once the next turn is on. The turn then sees as much of our own work as the rest of the
    /// slice has: this read, where that has the disabling of the turn.
    pub fn measure_gap(&mut self, reference: &[usize], state: &mut ReadState) {
        let Some(Some(group)) = reference.first().map(|&index| &mut self.groups[index]) else {
            return;
        };
        let work_of = |reading: &Reading| reading.counts.first().copied().unwrap_or(0);
        let last_work = group.delta.counts.first().copied().unwrap_or(0.0);
        if last_work >= QUIET_WORK * group.delta.running_ns {
            return;
        }

        for Place { handle, last, .. } in &mut group.places {
            let now = &mut state.buffer;
            if handle.read(now).is_ok() {
                self.gap.present_ns += now.running_ns.saturating_sub(last.running_ns) as f64;
                self.gap.work += work_of(now).saturating_sub(work_of(last)) as f64;
            }
        }
    }

    /// What these groups counted between their last two reads.
    pub fn deltas<'a>(&'a self, groups: &[usize]) -> impl Iterator<Item = &'a GroupDelta> {
        self.chosen(groups).map(|group| &group.delta)
    }

    /// Puts groups that were all enabled on one time base. They are read one after another, so
    /// their times differ a little, and only the share of its own time that each ran means anything.
    pub fn align(&mut self, groups: &[usize], enabled_ns: f64, present_ns: f64) {
        for &index in groups {
            let Some(GroupCounters { delta, .. }) = &mut self.groups[index] else {
                continue;
            };
            let share = if delta.enabled_ns > 0.0 {
                delta.running_ns / delta.enabled_ns
            } else {
                1.0
            };
            delta.running_ns = (share * enabled_ns).min(present_ns);
        }
    }

    /// Puts groups at these indexes, from `first` on.
    pub fn insert(&mut self, first: usize, groups: Vec<Option<GroupCounters>>) {
        self.groups.resize_with(first, || None);
        self.groups.extend(groups);
    }

    /// The longest time for which one of these groups was enabled.
    pub fn enabled_ns(&self, groups: &[usize]) -> f64 {
        let times = self.deltas(groups).map(|delta| delta.enabled_ns);
        times.fold(0.0, f64::max)
    }

    /// The longest time for which one of these groups ran.
    pub fn running_ns(&self, groups: &[usize]) -> f64 {
        let times = self.deltas(groups).map(|delta| delta.running_ns);
        times.fold(0.0, f64::max)
    }

    /// Gives the time that the reference group missed while the `others` were enabled, and enables
    /// it again: the kernel stops a pinned group for good once it finds no counters. A read tells of
    /// that only for the task that it was opened on, so its time is also held against the others'.
    pub fn revive_reference(
        &mut self,
        reference: &[usize],
        others: &[usize],
        state: &mut ReadState,
    ) -> f64 {
        let due_ns = self.enabled_ns(others);
        let lost_ns = due_ns - self.enabled_ns(reference);
        let is_evicted = self.chosen(reference).any(|group| group.is_evicted);
        let lags = lost_ns > LAG_SHARE * due_ns;
        let lagged = mem::replace(&mut self.reference_lagged, lags);
        if is_evicted || lags {
            self.switch(reference, Switch::On, state);
        }

        // The groups are read one after another, which can make one slice lag, but not two.
        if is_evicted || (lags && lagged) {
            state.fail(io::ErrorKind::UnexpectedEof.into());
            return lost_ns.max(0.0);
        }
        0.0
    }

    /// Marks those of these groups that did not run at all as starved. An evicted group cannot tell
    /// that by itself, since its time stands still.
    pub fn mark_starved(&mut self, groups: &[usize]) {
        for &index in groups {
            if let Some(GroupCounters { delta, .. }) = &mut self.groups[index]
                && delta.running_ns == 0.0
            {
                delta.starved_share = 1.0;
            }
        }
    }

    /// Whether the kernel gave one of these groups a time that cannot be true.
    pub fn has_impossible_time(&self, groups: &[usize]) -> bool {
        self.chosen(groups).any(|group| group.has_impossible_time)
    }

    /// Replaces the times of these groups: each was enabled for `enabled_ns`, and ran for so much.
    pub fn set_times(&mut self, groups: &[usize], enabled_ns: f64, running_ns: f64) {
        for &index in groups {
            if let Some(GroupCounters { delta, .. }) = &mut self.groups[index] {
                let had_no_counters = delta.enabled_ns > 0.0
                    && delta.running_ns == 0.0
                    && delta.counts.iter().all(|&count| count == 0.0);
                delta.enabled_ns = enabled_ns;
                delta.running_ns = if had_no_counters { 0.0 } else { running_ns };
            }
        }
    }

    /// Whether the enabled time of one of these groups stood still somewhere.
    pub fn has_stalled(&self, groups: &[usize]) -> bool {
        self.chosen(groups).any(|group| group.has_stalled)
    }

    /// Whether some group's latest counts could not be read.
    pub fn is_behind(&self) -> bool {
        self.groups.iter().flatten().any(|group| group.is_behind)
    }

    /// The number of threads or CPUs that the groups are open on.
    pub fn target_count(&self) -> usize {
        let groups = self.groups.iter().flatten();
        groups.map(|group| group.places.len()).max().unwrap_or(0)
    }

    fn chosen<'a>(&'a self, groups: &[usize]) -> impl Iterator<Item = &'a GroupCounters> {
        groups
            .iter()
            .filter_map(|&index| self.groups[index].as_ref())
    }
}

impl GroupCounters {
    /// Gives None for a group that is open nowhere.
    pub fn new(
        index: usize,
        events: &[EventId],
        handles: Vec<(Option<u32>, Box<dyn Group>)>,
    ) -> Option<Self> {
        if handles.is_empty() {
            return None;
        }
        Some(Self {
            places: handles
                .into_iter()
                .map(|(_, handle)| Place {
                    handle,
                    last: Reading::default(),
                    waiting_ns: 0.0,
                })
                .collect(),
            delta: GroupDelta {
                group: index,
                events: events.into(),
                counts: vec![0.0; events.len()],
                ..GroupDelta::default()
            },
            is_behind: false,
            has_stalled: false,
            has_impossible_time: false,
            is_evicted: false,
            expects_eviction: false,
        })
    }

    pub fn expecting_eviction(self) -> Self {
        Self {
            expects_eviction: true,
            ..self
        }
    }

    /// Sets `delta` to what all places have counted since the last read.
    fn read(&mut self, state: &mut ReadState) {
        let delta = &mut self.delta;
        delta.enabled_ns = 0.0;
        delta.running_ns = 0.0;
        delta.counts.fill(0.0);
        self.is_behind = false;
        self.has_stalled = false;
        self.has_impossible_time = false;
        self.is_evicted = false;

        let mut starved_ns = 0.0;
        for place in &mut self.places {
            if let Err(error) = read_with_retries(&mut *place.handle, &mut state.buffer) {
                let is_evicted = error.kind() == io::ErrorKind::UnexpectedEof;
                self.is_evicted |= is_evicted;
                if is_passing(&error) {
                    self.is_behind = true;
                } else if !(is_evicted && self.expects_eviction) {
                    state.fail(error);
                }
                continue;
            }

            let now = &mut state.buffer;
            let last = &mut place.last;
            last.counts.resize(now.counts.len(), 0);
            let enabled_ns = now.enabled_ns.saturating_sub(last.enabled_ns) as f64;
            let running_ns = now.running_ns.saturating_sub(last.running_ns) as f64;
            let has_counted = now.counts != last.counts;
            self.has_stalled |= now.enabled_ns == last.enabled_ns;
            self.has_impossible_time |= (has_counted && running_ns == 0.0)
                || enabled_ns.max(running_ns) > state.elapsed_ns + TIME_SLACK_NS;

            place.waiting_ns += enabled_ns.min(state.elapsed_ns);
            if running_ns > 0.0 || has_counted {
                place.waiting_ns = 0.0;
            } else if place.waiting_ns > state.longest_wait_ns {
                starved_ns += enabled_ns;
            }

            delta.enabled_ns += enabled_ns;
            delta.running_ns += running_ns;
            for ((sum, now), last) in delta.counts.iter_mut().zip(&now.counts).zip(&last.counts) {
                // A level, such as a temperature, can fall.
                *sum += now.wrapping_sub(*last) as i64 as f64;
            }
            mem::swap(last, now);
        }
        delta.starved_share = starved_ns / delta.enabled_ns.max(1.0);
    }
}

fn read_with_retries(handle: &mut dyn Group, into: &mut Reading) -> io::Result<()> {
    for _ in 1..READ_TRIES {
        match handle.read(into) {
            Err(error) if is_passing(&error) => {}
            result => return result,
        }
    }
    handle.read(into)
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ECHILD | libc::EINTR))
}
