//! This machine's own kernel, with software events in place of a hardware PMU's.

use crate::{InProcess, Output, Shell, material};
use shared::kernel::{Attr, Forks, Group, Kernel, Linux, Options, PerfTarget, Refusal, pmu_type};
use std::{fs, process::Command, sync::Arc};

/// The configs of the software events that stand in.
const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const PAGE_FAULTS: u64 = 2;

/// What the events of the reference group count.
#[derive(Clone, Copy, PartialEq)]
pub enum Reference {
    PageFaults,
    Time,
}

struct StandIn(Reference);

impl Kernel for StandIn {
    fn open(
        &self,
        attrs: &[Attr],
        place: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        // A timer stands in for an event that samples, and page faults for one that counts.
        let counted = if options.pinned && self.0 == Reference::Time {
            TASK_CLOCK
        } else {
            PAGE_FAULTS
        };
        let stand_in = |attr: &Attr| match (attr.type_id, attr.period) {
            (pmu_type::SOFTWARE, _) => *attr,
            (_, period) => Attr {
                type_id: pmu_type::SOFTWARE,
                config: [if period.is_some() { CPU_CLOCK } else { counted }, 0, 0, 0],
                precise_ip: 0,
                ..*attr
            },
        };
        Linux.open(
            &attrs.iter().map(stand_in).collect::<Vec<_>>(),
            place,
            options,
        )
    }

    fn forks(&self) -> Option<Forks> {
        Linux.forks()
    }
}

/// A host that has the events of a Sapphire Rapids, on the CPUs of this machine. It lasts as long as the shell.
pub fn sapphire_rapids(shell: &Shell) -> InProcess {
    sapphire_rapids_with(shell, Reference::PageFaults)
}

/// The same host, with a choice of what its reference group counts.
pub fn sapphire_rapids_with(shell: &Shell, reference: Reference) -> InProcess {
    let mut dump = Command::new(material("vpmu/vpmu"));
    dump.args(["--machine", "spr", "--dump-tree"])
        .arg(shell.path("spr"));
    Output::from(dump.output().expect("vpmu runs")).ok();

    // A sampler opens its events on each CPU, and the kernel refuses those that it does not have.
    for list in ["online", "present", "possible"] {
        let path = format!("sys/devices/system/cpu/{list}");
        shell.write(
            &format!("spr/{path}"),
            fs::read(format!("/{path}")).unwrap(),
        );
    }

    let mut host = InProcess::new(Arc::new(StandIn(reference)), shell.path("spr"));
    host.folders.catalog = Some(material("vendor"));
    host
}
