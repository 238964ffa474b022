//! A PMU's groups, open on all the threads or CPUs of one scope.

use super::GroupDelta;
use crate::{
    kernel::{Group, Reading, Switch},
    open::Scope,
    plan::metric_set::EventId,
};
use std::{collections::BTreeSet, io, mem};

/// A read fails with ECHILD for the moment in which a new thread has only a part of its group.
const READ_TRIES: usize = 4;

pub(super) struct ScopeCounters {
    /// A number that stays the same when a command is run again, and when other scopes close.
    pub id: usize,
    pub scope: Scope,
    /// The PMU's groups by index. One that is left to another run, or had no place, is None.
    pub groups: Vec<Option<GroupCounters>>,
    /// The CPUs that were offline when the groups were opened.
    pub offline_cpus: BTreeSet<u32>,
}

/// One group, open at each of a scope's threads or CPUs.
pub(super) struct GroupCounters {
    /// The group at each place, with its last reading there.
    handles: Vec<(Box<dyn Group>, Reading)>,
    /// What all places counted between the last two reads.
    delta: GroupDelta,
    /// The last read failed in a way that the next makes up for, if there is one.
    is_behind: bool,
    /// At one of the places, the enabled time stood still between the last two reads.
    has_stalled: bool,
}

/// What all reads and switches of a PMU share.
#[derive(Default)]
pub(super) struct ReadState {
    /// Room for a reading, so that a step allocates nothing for it.
    buffer: Reading,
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
        }
    }

    pub fn switch(&mut self, groups: &[usize], switch: Switch, state: &mut ReadState) {
        for &index in groups {
            let Some(group) = &mut self.groups[index] else {
                continue;
            };
            for (handle, _) in &mut group.handles {
                if let Err(error) = switch.apply(&mut **handle) {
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

    /// What these groups counted between their last two reads.
    pub fn deltas<'a>(&'a self, groups: &'a [usize]) -> impl Iterator<Item = &'a GroupDelta> {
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
        self.groups
            .iter()
            .flatten()
            .next()
            .map_or(0, |group| group.handles.len())
    }

    fn chosen<'a>(&'a self, groups: &'a [usize]) -> impl Iterator<Item = &'a GroupCounters> {
        groups
            .iter()
            .filter_map(|&index| self.groups[index].as_ref())
    }
}

impl GroupCounters {
    /// Gives None for a group that is open nowhere.
    pub fn new(index: usize, events: &[EventId], handles: Vec<Box<dyn Group>>) -> Option<Self> {
        if handles.is_empty() {
            return None;
        }
        Some(Self {
            handles: handles
                .into_iter()
                .map(|handle| (handle, Reading::default()))
                .collect(),
            delta: GroupDelta {
                group: index,
                events: events.into(),
                counts: vec![0.0; events.len()],
                ..GroupDelta::default()
            },
            is_behind: false,
            has_stalled: false,
        })
    }

    /// Sets `delta` to what all places have counted since the last read.
    fn read(&mut self, state: &mut ReadState) {
        let delta = &mut self.delta;
        delta.enabled_ns = 0.0;
        delta.running_ns = 0.0;
        delta.counts.fill(0.0);
        self.is_behind = false;
        self.has_stalled = false;

        for (handle, last) in &mut self.handles {
            if let Err(error) = read_with_retries(&mut **handle, &mut state.buffer) {
                if is_passing(&error) {
                    self.is_behind = true;
                } else {
                    state.fail(error);
                }
                continue;
            }

            let now = &mut state.buffer;
            self.has_stalled |= now.enabled_ns == last.enabled_ns;
            delta.enabled_ns += now.enabled_ns.saturating_sub(last.enabled_ns) as f64;
            delta.running_ns += now.running_ns.saturating_sub(last.running_ns) as f64;
            last.counts.resize(now.counts.len(), 0);
            for ((sum, now), last) in delta.counts.iter_mut().zip(&now.counts).zip(&last.counts) {
                // A level, such as a temperature, can fall.
                *sum += now.wrapping_sub(*last) as i64 as f64;
            }
            mem::swap(last, now);
        }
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
