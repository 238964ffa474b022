//! Which part of the time each enabled group has counters.
//!
//! A task spends a fixed part of its time on each CPU. There its groups for any CPU compete with
//! those that are bound to that one, as a sampler's are. The kernel's rotation has no tick here:
//! each order of the groups gets an equal part of any stretch of time.

use super::{
    Chip, Settings,
    chips::{CPUS, GENERAL},
    groups::OpenGroup,
    rules::{Event, SLOTS_COUNTER, fit},
};
use std::collections::BTreeMap;

/// The part of the time for which each of these groups runs, from 0 to 1.
pub fn running_shares(chip: &Chip, settings: Settings, groups: &[&OpenGroup]) -> Vec<f64> {
    // Only the groups of one task, or else the CPU-wide ones, compete for the counters of a PMU.
    let mut contexts = BTreeMap::<_, Vec<usize>>::new();
    for (index, group) in groups.iter().enumerate() {
        let pmu = group.hardware().and_then(|event| event.pmu);
        for cpu in (0..CPUS).filter(|&cpu| group.can_run_on(cpu)) {
            contexts
                .entry((group.tid, cpu, pmu))
                .or_default()
                .push(index);
        }
    }

    let mut shares = vec![0.0; groups.len()];
    for ((tid, cpu, _), indexes) in contexts {
        let presence = if tid.is_some() {
            time_on(chip, cpu)
        } else {
            1.0
        };
        let groups_here: Vec<_> = indexes.iter().map(|&index| groups[index]).collect();
        for (index, share) in indexes
            .into_iter()
            .zip(share_counters(&groups_here, settings))
        {
            shares[index] += presence * share;
        }
    }
    shares
}

/// The part of its time that a task spends on a CPU.
fn time_on(chip: &Chip, cpu: u32) -> f64 {
    let core = chip.cores.iter().find(|core| core.cpus.contains(&cpu));
    core.map_or(0.0, |core| core.share / core.cpus.len() as f64)
}

/// Pinned groups go first. The others follow, up to the first that does not fit.
fn share_counters(groups_here: &[&OpenGroup], settings: Settings) -> Vec<f64> {
    let mut held = Vec::new();
    let mut flexible_rival = Vec::new();
    if let Some(core) = groups_here[0].hardware().and_then(|event| event.core) {
        if settings.watchdog {
            held.push(Event::holding(core, (core.counters)(core.cycles)));
        }
        held.extend(vec![Event::holding(core, GENERAL); settings.taken]);

        if let Some(rival) = settings.rival {
            let events = if rival.pinned {
                &mut held
            } else {
                &mut flexible_rival
            };
            events.extend(vec![Event::holding(core, GENERAL); rival.counters]);
            if rival.slots {
                events.push(Event::holding(core, SLOTS_COUNTER));
            }
        }
    }

    let mut shares = vec![0.0; groups_here.len()];
    let mut flexible = Vec::new();
    for (index, group) in groups_here.iter().enumerate() {
        if !group.options.pinned {
            flexible.push(index);
        } else if fit(held.iter().chain(&group.events)) {
            held.extend(&group.events);
            shares[index] = 1.0;
        }
    }

    for event in flexible_rival {
        if fit(held.iter().chain([&event])) {
            held.push(event);
        }
    }

    let orders = flexible.len();
    let mut times_placed = vec![0; groups_here.len()];
    for _ in 0..orders {
        let mut placed = held.clone();
        for &index in &flexible {
            placed.extend(&groups_here[index].events);
            if !fit(placed.iter()) {
                break;
            }
            times_placed[index] += 1;
        }
        flexible.rotate_left(1);
    }
    for index in flexible {
        shares[index] = f64::from(times_placed[index]) / orders as f64;
    }
    shares
}
