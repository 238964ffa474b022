//! Finds out what a sample costs on this machine.
//!
//! An interrupt takes about a microsecond on bare metal, and ten or more in some virtual machines,
//! so no one sampling rate suits both. The trial samples our own thread for half a millisecond while
//! that reads the clock again and again. Each interrupt shows as a gap between two readings:
//!
//! ```text
//! nanoseconds between readings   24 25 24 24 1310 25 24 ... 24 1275 24 25
//! ```

use super::{doubt::in_user_mode, trial::on_cpus_of};
use crate::{
    event::Event,
    kernel::{Attr, Options, PerfTarget, Period, Reading, Recording},
    probe::Environment,
};
use std::{cmp::Reverse, time::Duration};

const TRIAL_PERIOD: u64 = 160_001;
const TRIAL_LENGTH: Duration = Duration::from_micros(500);
const MOST_READINGS: usize = 30_000;
/// A clock that has not moved after so many readings is too coarse to show an interrupt.
const LEAST_READINGS: usize = 100;
const LEAST_INTERRUPTS: usize = 3;
/// A shorter gap is no interrupt.
const LEAST_COST_NS: f64 = 300.0;

/// What sampling costs, and how fast the core runs.
#[derive(Debug, Clone, Copy)]
pub struct InterruptCost {
    /// The time that one sample takes from the program, in nanoseconds.
    pub ns: f64,
    /// The core's cycles in a nanosecond.
    pub ghz: f64,
}

impl InterruptCost {
    /// Measures the cost with a PMU's `cycles`. Where the trial shows nothing, it is a guess.
    pub fn measure(environment: Environment, cycles: &Event) -> Self {
        let catalog = environment.catalog;
        let pmu = catalog.machine.pmu(&cycles.pmu);
        let measured = pmu.and_then(|pmu| on_cpus_of(pmu, catalog, || trial(environment, cycles))?);
        log::debug!("trial of a sample's cost: {measured:?}");

        let ns = if catalog.machine.guest {
            8000.0
        } else {
            2000.0
        };
        measured.unwrap_or(Self { ns, ghz: 3.0 })
    }
}

fn trial(environment: Environment, cycles: &Event) -> Option<InterruptCost> {
    let Environment { kernel, clock, .. } = environment;
    let attr = Attr {
        period: Some(Period::Events(TRIAL_PERIOD)),
        ..in_user_mode(cycles.attr)
    };
    let options = Options {
        recording: Some(Recording::default()),
        ..Options::default()
    };
    let mut group = kernel
        .open(&[attr], PerfTarget::THIS_THREAD, &options)
        .ok()?;

    // The memory is written first, since a page fault would be a gap too.
    let mut gaps = vec![u32::MAX; MOST_READINGS];
    gaps.clear();
    group.enable().ok()?;
    let start = clock.now();
    let mut last = start;
    while gaps.len() < MOST_READINGS && last - start < TRIAL_LENGTH {
        let now = clock.now();
        gaps.push((now - last).as_nanos() as u32);
        last = now;
        if gaps.len() == LEAST_READINGS && last == start {
            return None;
        }
    }
    group.disable().ok()?;

    let mut reading = Reading::default();
    group.read(&mut reading).ok()?;
    let counted = *reading.counts.first()?;
    let interrupts = (counted / TRIAL_PERIOD) as usize;
    if interrupts < LEAST_INTERRUPTS || interrupts >= gaps.len() {
        return None;
    }

    let (_, &mut median, _) = gaps.select_nth_unstable_by_key(interrupts / 2, |&gap| Reverse(gap));
    let cost = InterruptCost {
        ns: median.into(),
        ghz: (counted as f64 / reading.running_ns.max(1) as f64).clamp(2.0, 6.0),
    };
    (cost.ns >= LEAST_COST_NS).then_some(cost)
}
