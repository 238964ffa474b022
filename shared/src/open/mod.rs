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
    kernel::{Attr, Group, Kernel, Options, PerfTarget},
    machine::Machine,
    target::{Subject, Thread},
};
use std::io;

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
            let refusal = match self.kernel.open(attrs, target, options) {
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
}
