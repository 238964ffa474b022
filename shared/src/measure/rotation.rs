//! What the kernel's own rotation of the turns would cost the workload.
//!
//! At every tick the kernel takes one turn off the counters and puts on the next, on each CPU that
//! the subject runs on. On bare metal that takes a few microseconds. In a guest, each access to a
//! counter traps to the hypervisor, and a rotation can take a tenth of the tick. Our own steps pay
//! the same traps, but as seldom as we choose.

use super::PlanOpener;
use crate::{
    kernel::{Clock, Group, Options, PerfTarget},
    open::Opener,
    plan::pack::PmuPlan,
};
use std::time::Duration;

/// The part of each CPU's time that the rotation may take.
const BUDGET: f64 = 0.01;
const TRIES: usize = 5;

/// Whether it is cheap to switch the plan's largest group at every tick. That is tried on our own
/// thread, and taken to be so where that fails.
pub(super) fn is_cheap(plan: &PmuPlan, opener: &PlanOpener, clock: &dyn Clock) -> bool {
    let Opener {
        kernel, machine, ..
    } = opener.opener;
    let groups = plan.turns.iter().flatten();
    let largest = groups.max_by_key(|group| group.events.len());
    let (Some(largest), Some(pmu)) = (largest, machine.pmu(&plan.pmu)) else {
        return true;
    };
    let attrs = opener.attrs(&largest.events, Some(pmu));
    let Ok(mut group) = kernel.open(&attrs, PerfTarget::THIS_THREAD, &Options::default()) else {
        return true;
    };

    // To disable a group that is off costs just the system call, which the kernel is spared.
    let calls = least_cost(clock, &mut *group, |group| group.disable());
    let switch = least_cost(clock, &mut *group, |group| group.enable());
    let cost = switch.saturating_sub(calls);
    let tick = pmu.rotation_tick();
    log::debug!("the kernel's rotation would cost {cost:?} in every {tick:?}");
    cost <= tick.mul_f64(BUDGET)
}

/// The least CPU time that it takes to make a call on the group, and then to disable it.
fn least_cost(
    clock: &dyn Clock,
    group: &mut dyn Group,
    call: impl Fn(&mut dyn Group) -> std::io::Result<()>,
) -> Duration {
    let mut least = Duration::MAX;
    for _ in 0..TRIES {
        let before = clock.cpu_time();
        let _ = call(group).and_then(|()| group.disable());
        least = least.min(clock.cpu_time().saturating_sub(before));
    }
    least
}
