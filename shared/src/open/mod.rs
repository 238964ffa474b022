//! The one way in which events are opened on a target, for counting and for sampling alike.
//!
//! `targets` says where: on which threads, CPUs or cgroups, and for which `Scope` each counts.
//! `Opener::open` opens one group at each of those places. `privilege` steps down to user mode
//! where the kernel allows no more, and `descriptors` makes room for it all.

mod descriptors;
mod privilege;
mod scope;
mod targets;

pub use descriptors::{descriptors_left, grow_descriptor_table, raise_descriptor_limit};
pub use privilege::{step_down_to_user_mode, user_only_note};
pub use scope::{Breakdown, CpuGroup, Scope, ScopeId};
pub use targets::{Placement, ScopeTargets};

use crate::{
    kernel::{Attr, Group, Kernel, Options, PerfTarget, Refusal},
    machine::Machine,
    target::{Subject, Thread},
};
use std::io;

/// How often a group is tried on a running task. One that forks all the time spoils a few tries
/// in a hundred.
const OPEN_TRIES: usize = 8;

/// Opens groups of events on a subject.
#[derive(Clone, Copy)]
pub struct Opener<'a> {
    /// The kernel that is asked.
    pub kernel: &'a dyn Kernel,
    /// The machine's CPUs and PMUs.
    pub machine: &'a Machine,
    /// Whom to observe.
    pub subject: &'a Subject,
    /// The threads to attach to, where the subject is a command or running tasks.
    pub threads: &'a [Thread],
}

/// One group of events, open at each place that still exists.
#[derive(Default)]
pub struct OpenGroups {
    /// Each group, with the CPU that it is bound to, if any.
    pub groups: Vec<(Option<u32>, Box<dyn Group>)>,
    /// The CPUs that were left out because they are offline.
    pub offline_cpus: Vec<u32>,
}

/// The kernel would not open a member of a group at one place.
pub struct Refused<'a> {
    /// The index of the member.
    pub member: usize,
    /// The place.
    pub target: PerfTarget<'a>,
    /// What the kernel answered.
    pub error: io::Error,
}

impl Opener<'_> {
    /// Opens `attrs` as a group at each of `targets`. A thread that has exited or a CPU that has
    /// gone offline is left out; any other refusal closes what was opened.
    pub fn open<'t>(
        &self,
        attrs: &[Attr],
        targets: &[PerfTarget<'t>],
        options: &Options,
    ) -> Result<OpenGroups, Refused<'t>> {
        if let [first, ..] = targets {
            log::debug!(
                "opening on {first:?} and {} more, {options:?}",
                targets.len() - 1
            );
            for attr in attrs {
                log::debug!("  {attr}");
            }
        }

        let mut opened = OpenGroups::default();
        for &target in targets {
            let refusal = match self.open_group(attrs, target, options) {
                Ok(group) => {
                    opened.groups.push((target.cpu(), group));
                    continue;
                }
                Err(refusal) => refusal,
            };

            match (target, refusal.error.raw_os_error()) {
                (PerfTarget::Task { .. }, Some(libc::ESRCH)) if !options.start_on_exec => {}
                (PerfTarget::Cpu(cpu) | PerfTarget::Cgroup { cpu, .. }, Some(libc::ENODEV)) => {
                    opened.offline_cpus.push(cpu);
                }
                // Some kernels and PMUs take no task's event for a CPU that is not online yet.
                (PerfTarget::Task { cpu: Some(cpu), .. }, _)
                    if !self.machine.online.contains(&cpu) => {}
                _ => {
                    return Err(Refused {
                        member: refusal.member,
                        target,
                        error: refusal.error,
                    });
                }
            }
        }
        Ok(opened)
    }

    /// Opens one group, and again if a running task may have spoiled it. At a switch to its new
    /// child, the kernel may swap the two tasks' events, and a member then misses its leader.
    fn open_group(
        &self,
        attrs: &[Attr],
        target: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        let tries = match self.subject {
            Subject::Tasks => OPEN_TRIES,
            _ => 1,
        };
        for _ in 1..tries {
            match self.kernel.open(attrs, target, options) {
                Err(refusal) if may_have_missed_leader(&refusal) => {
                    log::debug!("opening the group on {target:?} again");
                }
                result => return result,
            }
        }
        self.kernel.open(attrs, target, options)
    }
}

fn may_have_missed_leader(refusal: &Refusal) -> bool {
    let errno = refusal.error.raw_os_error();
    refusal.member > 0 && matches!(errno, Some(libc::ENODEV | libc::EINVAL))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::Reading;
    use std::{
        path::Path,
        sync::atomic::{AtomicUsize, Ordering},
    };

    /// A kernel that refuses the second member of its first few groups.
    struct Swapping {
        spoiled: usize,
        tries: AtomicUsize,
    }

    struct Idle;

    impl Group for Idle {
        fn enable(&mut self) -> io::Result<()> {
            Ok(())
        }

        fn disable(&mut self) -> io::Result<()> {
            Ok(())
        }

        fn read(&mut self, _: &mut Reading) -> io::Result<()> {
            Ok(())
        }
    }

    impl Kernel for Swapping {
        fn open(&self, _: &[Attr], _: PerfTarget, _: &Options) -> Result<Box<dyn Group>, Refusal> {
            let tries = self.tries.fetch_add(1, Ordering::Relaxed);
            if tries >= self.spoiled {
                return Ok(Box::new(Idle));
            }
            let error = io::Error::from_raw_os_error([libc::ENODEV, libc::EINVAL][tries % 2]);
            Err(Refusal { member: 1, error })
        }
    }

    fn groups_opened(spoiled: usize) -> Option<usize> {
        let tries = AtomicUsize::new(0);
        let opener = Opener {
            kernel: &Swapping { spoiled, tries },
            machine: &Machine::read(Path::new("/nonexistent")),
            subject: &Subject::Tasks,
            threads: &[],
        };
        let targets = [PerfTarget::THIS_THREAD];
        let opened = opener.open(&[Attr::DUMMY; 2], &targets, &Options::default());
        opened.ok().map(|opened| opened.groups.len())
    }

    #[test]
    fn a_group_that_a_fork_spoiled_is_opened_again() {
        assert_eq!(groups_opened(3), Some(1));
        assert_eq!(groups_opened(usize::MAX), None);
    }
}
