//! How often each event of the functions' trees samples.
//!
//! The periods are fixed, since the kernel's own adjustment would lag behind each change of
//! function, and since a new period does not reach the threads that have inherited an event. That
//! of cycles follows from what a sample costs. Any other event's is that times the event's peak, so
//! no event can sample much faster than cycles do, whatever the program turns to:
//!
//! ```text
//! cycles                    1 a cycle       period  50,021
//! slots of a six-wide core  6 a cycle       period 300,137
//! mispredicted branches     0.05 a cycle    period   2,503
//! ```

use crate::sampler::{SampleRequest, options::NEVER};
use shared::{
    kernel::Period,
    machine::max_sample_rate,
    plan::{
        interrupts::InterruptCost,
        sampled::{SampledPlan, SampledTurn},
    },
    probe::Environment,
};

/// Interrupts take about this part of the time while a burst is on.
const BURST_LOAD: f64 = 0.145;
/// An event usually runs at about this part of its peak, and those of a turn at most at that.
const USUAL_RATE: f64 = 0.3;
const MOST_RATE: f64 = 1.2;
/// Cycles that level 1 does not need sample this many times less often.
const SPARE_CYCLES: f64 = 3.0;
/// Cycles stay this many times under the rate at which the kernel would throttle them, since a core
/// may run faster than it did in the trial.
const THROTTLE_MARGIN: f64 = 1.3;

/// The request for each of a plan's turns.
pub(super) fn requests(environment: Environment, plan: &SampledPlan) -> Vec<SampleRequest> {
    let catalog = environment.catalog;
    let all = &plan.metric_set.events;
    let Some(first) = plan.turns.first() else {
        return Vec::new();
    };

    let cost = InterruptCost::measure(environment, &all[first.group.events[0]]);
    let allowed_ns = catalog
        .machine
        .root()
        .and_then(max_sample_rate)
        .map_or(0.0, |most| THROTTLE_MARGIN * 1e9 / most.max(1) as f64);

    let mut requests = Vec::new();
    for turn in &plan.turns {
        let affordable_ns = samples_per_period(plan, &turn.group.pmu) * cost.ns / BURST_LOAD;
        let cycles = cost.ghz * affordable_ns.max(allowed_ns);

        let mut events: Vec<_> = turn
            .group
            .events
            .iter()
            .map(|&id| all[id].clone())
            .collect();
        for (member, event) in events.iter_mut().enumerate() {
            let peak = match member {
                0 => stretch_of_cycles(turn),
                _ => catalog.peak(&event.pmu, &event.name),
            };
            event.attr.period = Some(if peak > 0.0 {
                Period::Events(next_prime((cycles * peak) as u64))
            } else {
                NEVER
            });
        }
        requests.push(SampleRequest {
            events,
            is_for_trees: true,
            ..SampleRequest::default()
        });
    }
    requests
}

fn stretch_of_cycles(turn: &SampledTurn) -> f64 {
    if turn.stands_alone { SPARE_CYCLES } else { 1.0 }
}

/// The samples that a PMU's turns give on average, in the usual period of cycles.
fn samples_per_period(plan: &SampledPlan, pmu: &str) -> f64 {
    let mut samples = 0.0;
    let mut weights = 0.0;
    for turn in plan.turns.iter().filter(|turn| turn.group.pmu == pmu) {
        let others = (turn.group.events.len() - 1) as f64;
        let own = 1.0 / stretch_of_cycles(turn) + (others * USUAL_RATE).min(MOST_RATE);
        samples += f64::from(turn.weight) * own;
        weights += f64::from(turn.weight);
    }
    samples / weights
}

/// The least prime from `least` on. A prime period keeps step with no loop of the program.
fn next_prime(least: u64) -> u64 {
    let is_prime = |n: &u64| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    (least.max(2)..).find(is_prime).unwrap_or(least)
}
