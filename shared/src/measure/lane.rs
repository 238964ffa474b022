//! A PMU's groups, opened for all the threads or CPUs of one scope.

use super::{GroupDelta, Scope};
use crate::kernel::{Group, Reading};
use std::io;

/// A read fails with ECHILD for the moment in which a new thread has only a part of its group.
const READ_TRIES: usize = 4;

pub(super) struct ScopeCounters {
    /// Stays the same when a command is run again, and when other lanes close.
    pub id: usize,
    pub scope: Scope,
    /// In the order of the bank's groups; None for one that is left to another run.
    pub groups: Vec<Option<Counted>>,
}

/// One group at each of a lane's places.
pub(super) struct Counted {
    pub opened: Vec<(Box<dyn Group>, Reading)>,
    pub part: GroupDelta,
    /// Its last read failed in a way that the next makes up for, if there is one.
    pub is_behind: bool,
    /// At one of its places, the enabled time stood still since the read before.
    pub has_stalled: bool,
}

/// What went wrong while counting. Only the counts concerned are lost.
pub(super) type Trouble = Option<io::Error>;

impl ScopeCounters {
    pub fn switch(&mut self, groups: &[usize], on: bool, trouble: &mut Trouble) {
        for &at in groups {
            for (group, _) in self.groups[at]
                .iter_mut()
                .flat_map(|counted| &mut counted.opened)
            {
                if let Err(error) = if on { group.enable() } else { group.disable() } {
                    *trouble = Some(error);
                }
            }
        }
    }

    pub fn read(&mut self, groups: &[usize], scratch: &mut Reading, trouble: &mut Trouble) {
        for &at in groups {
            self.groups[at]
                .iter_mut()
                .for_each(|counted| counted.read(scratch, trouble));
        }
    }

    /// Groups that were all enabled are read one after another, so their times differ a little. Only the share of its
    /// own time that each one ran means anything. Gives the time on this PMU.
    pub fn align(&mut self, groups: &[usize], is_part_time: bool) -> f64 {
        let share = |part: &GroupDelta| {
            if part.enabled_ns > 0.0 {
                part.running_ns / part.enabled_ns
            } else {
                1.0
            }
        };
        let most = |of: fn(&GroupDelta) -> f64| self.parts(groups).map(of).fold(0.0, f64::max);
        let enabled_ns = most(|part| part.enabled_ns);
        let present_ns = if is_part_time {
            most(|part| part.running_ns)
        } else {
            enabled_ns
        };
        for &at in groups {
            if let Some(Counted { part, .. }) = &mut self.groups[at] {
                part.running_ns = (share(part) * enabled_ns).min(present_ns);
            }
        }
        present_ns
    }

    pub fn has_stalled(&self, groups: &[usize]) -> bool {
        groups
            .iter()
            .filter_map(|&at| self.groups[at].as_ref())
            .any(|counted| counted.has_stalled)
    }

    pub fn parts<'a>(&'a self, groups: &'a [usize]) -> impl Iterator<Item = &'a GroupDelta> {
        groups
            .iter()
            .filter_map(|&at| Some(&self.groups[at].as_ref()?.part))
    }
}

impl Counted {
    /// Sets `part` to what all places have counted since the last read.
    fn read(&mut self, now: &mut Reading, trouble: &mut Trouble) {
        let part = &mut self.part;
        (part.enabled_ns, part.running_ns) = (0.0, 0.0);
        part.counts.fill(0.0);
        (self.is_behind, self.has_stalled) = (false, false);
        for (group, last) in &mut self.opened {
            let is_passing = |error: &io::Error| {
                matches!(error.raw_os_error(), Some(libc::ECHILD | libc::EINTR))
            };
            let mut tries = (0..READ_TRIES).map(|_| group.read(now));
            match tries.find(|result| !result.as_ref().is_err_and(is_passing)) {
                Some(Ok(())) => {}
                Some(Err(error)) => {
                    *trouble = Some(error);
                    continue;
                }
                None => {
                    self.is_behind = true;
                    continue;
                }
            }
            self.has_stalled |= now.enabled_ns == last.enabled_ns;
            part.enabled_ns += now.enabled_ns.saturating_sub(last.enabled_ns) as f64;
            part.running_ns += now.running_ns.saturating_sub(last.running_ns) as f64;
            last.counts.resize(now.counts.len(), 0);
            for ((sum, now), last) in part.counts.iter_mut().zip(&now.counts).zip(&last.counts) {
                // A level, such as a temperature, can fall.
                *sum += now.wrapping_sub(*last) as i64 as f64;
            }
            std::mem::swap(last, now);
        }
    }
}
