//! The event that branch records are sampled by, and why a machine may have none.

use super::SampleRequest;
use shared::{
    Error, Result,
    event::{Purpose, Resolver},
    kernel::Period,
    machine::Machine,
};

/// With a fixed period, every taken branch is as likely to be recorded, however slow its code is.
/// This prime gives a busy core a few thousand samples a second.
const USUAL_PERIOD: Period = Period::Events(200_003);

impl SampleRequest {
    /// The requests for taken branches, one for each type of core. They have the resolver's period,
    /// if it has one.
    pub fn taken_branches(resolver: &Resolver) -> Result<Vec<Self>> {
        let catalog = resolver.catalog;
        let mut resolver = *resolver;
        if resolver.purpose == Purpose::Sample(None) {
            resolver.purpose = Purpose::Sample(Some(USUAL_PERIOD));
        }

        let mut requests = Vec::new();
        for core in catalog.machine.cores() {
            let names = catalog.branch_events(&core.name);
            let resolve = |name: &String| resolver.one(&core.name, name, &mut Vec::new()).ok();
            if let Some(mut event) = names.iter().find_map(resolve) {
                // The records have no skid, and not every CPU joins them to a precise sample.
                event.attr.precise_ip = 0;
                requests.push(Self {
                    events: vec![event],
                    ..Self::default()
                });
            }
        }

        if requests.is_empty() {
            return Err(explain_no_records(&catalog.machine, ""));
        }
        Ok(requests)
    }
}

/// The error for an event of this PMU to which the kernel gives no branch records.
pub(super) fn explain_no_records(machine: &Machine, pmu: &str) -> Error {
    let cause = if machine.cores().is_empty() {
        "it offers no hardware counters"
    } else if !machine.pmu(pmu).is_some_and(|pmu| pmu.core) {
        return Error::unmeasurable("only the events of a core's counters have branch records")
            .with_fix("Leave out -e to sample taken branches.");
    } else if machine.guest {
        "the hypervisor does not pass them on"
    } else {
        "the CPU or the kernel lacks them"
    };

    let fix = "They take Intel's LBR, AMD's Zen 4 or later, or Arm's BRBE, and mostly bare metal. \
               With counters, `tdsample -e branch-misses` finds the lines that mispredict.";
    Error::unmeasurable(format!("this machine has no branch records: {cause}")).with_fix(fix)
}
