//! The trial that finds a counter which stands still.

use super::{Trial, exercise};
use crate::{
    catalog::CounterHealth,
    event::Event,
    kernel::{Attr, Options, PerfTarget, Reading},
};

/// Events that any counter takes and any code causes. A later one serves if an earlier is filtered.
const STEADY_EVENTS: [&str; 3] = ["instructions", "cycles", "branch-instructions"];

/// A counter that counted less than this share of the largest count stands still.
const LEAST_SHARE: f64 = 0.01;

/// Counts one event on as many counters as can be had at once.
pub(super) fn try_all(trial: Trial) -> CounterHealth {
    let mut health = CounterHealth::Sound;
    for name in STEADY_EVENTS {
        let Some(event) = trial.resolve(name) else {
            continue;
        };
        let Some(counts) = count_on_all(trial, &event) else {
            return CounterHealth::Sound;
        };

        let most = counts.iter().copied().max().unwrap_or(0) as f64;
        if most == 0.0 {
            health = CounterHealth::AllDead;
        } else if counts.iter().any(|&it| (it as f64) < LEAST_SHARE * most) {
            return CounterHealth::SomeDead;
        } else {
            return CounterHealth::Sound;
        }
    }
    health
}

/// Returns the counts of the largest group of copies of `event` that runs.
fn count_on_all(trial: Trial, event: &Event) -> Option<Vec<u64>> {
    let counters = trial.catalog.counters(&trial.pmu.name);

    // The clocks join in, since a host backs a guest's fixed counters from the same supply.
    let mut attrs: Vec<Attr> = Vec::new();
    for name in ["cycles", "ref-cycles"] {
        if let Some(clock) = trial.resolve(name)
            && clock.attr != event.attr
            && counters.has_fixed_for(clock.attr.config[0])
            && !(name == "cycles" && trial.catalog.machine.nmi_watchdog)
        {
            attrs.push(clock.attr);
        }
    }
    let clocks = attrs.len();
    let fixed = usize::from(counters.has_fixed_for(event.attr.config[0]));
    let watchdog = trial.catalog.machine.nmi_watchdog && !counters.has_fixed_for(counters.cycles);
    let general = usize::from(counters.general).saturating_sub(watchdog.into());
    attrs.resize(clocks + fixed + general, event.attr);

    while attrs.len() > clocks {
        if let Some(mut counts) = count(trial, &attrs) {
            return Some(counts.split_off(clocks));
        }
        attrs.pop();
    }
    None
}

/// Counts a little work. Gives None if the group is too large to open, or finds no room.
fn count(trial: Trial, attrs: &[Attr]) -> Option<Vec<u64>> {
    let options = Options {
        pinned: true,
        ..Options::default()
    };
    let opened = trial.kernel.open(attrs, PerfTarget::THIS_THREAD, &options);
    let mut group = opened.ok()?;

    group.enable().ok()?;
    exercise::compute();
    let mut reading = Reading::default();
    group.read(&mut reading).ok()?;

    (reading.running_ns > 0 && reading.counts.len() == attrs.len()).then_some(reading.counts)
}
