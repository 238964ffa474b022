//! The `tool` PMU's events, which come from the kernel's accounting.

use crate::{
    analyse::{DEVIATIONS, Total, Totals},
    catalog::TOOL,
    machine::Machine,
    measure::{Breakdown, Scope},
    plan::metric_set::{EventId, MetricSet},
    record::Repeat,
    target::{Detail, Subject, Target, Usage, Whose, tick},
};
use std::collections::BTreeMap;

const DURATION: u64 = 1;
const USER_TIME: u64 = 2;
const SYSTEM_TIME: u64 = 3;
const BLOCKED_TIME: u64 = 5;
const FAULT_TIME: u64 = 6;
const SWITCHES: [u64; 2] = [8, 9];

/// What has been used in each scope.
#[derive(Clone, Default)]
pub(super) struct Accounts(pub BTreeMap<[u32; 4], (String, Usage)>);

impl Accounts {
    pub fn are_needed(metric_set: &MetricSet) -> bool {
        configs(metric_set).any(|(_, config)| config != DURATION)
    }

    pub fn detail(metric_set: &MetricSet, breakdown: Breakdown) -> Detail {
        Detail {
            faults: configs(metric_set).any(|(_, config)| config == FAULT_TIME),
            switches: configs(metric_set).any(|(_, config)| SWITCHES.contains(&config)),
            by_thread: breakdown == Breakdown::Thread,
        }
    }

    pub fn read(target: &mut Target, machine: &Machine, breakdown: Breakdown) -> Self {
        let is_split =
            breakdown != Breakdown::None || matches!(target.subject, Subject::Cgroups { .. });
        let mut accounts = Self::default();
        for (whose, usage) in target.usage(is_split) {
            let scope = match whose {
                Whose::All => Scope::all(),
                Whose::Cpu(cpu) => breakdown.scope_of(machine, cpu),
                Whose::Cgroup { nth, name } => Scope::cgroup(nth, &name, &Scope::all()),
                Whose::Thread { tid, name } => Scope::thread(tid, &name),
            };
            accounts.add(scope.key, scope.label, usage);
        }
        accounts
    }

    /// Adds what was used between two readings.
    pub fn add_change(&mut self, before: &Self, after: &Self) {
        for (key, (label, usage)) in &after.0 {
            self.add(
                *key,
                label.clone(),
                before
                    .0
                    .get(key)
                    .map_or(*usage, |(_, before)| usage.since(before)),
            );
        }
    }

    pub fn merged(&self) -> Self {
        let (mut merged, all) = (Self::default(), Scope::all());
        self.0
            .values()
            .for_each(|(_, usage)| merged.add(all.key, all.label.clone(), *usage));
        merged
    }

    fn add(&mut self, key: [u32; 4], label: String, usage: Usage) {
        let sum = self.0.get(&key).map_or(usage, |(_, own)| *own + usage);
        self.0.insert(key, (label, sum));
    }
}

/// The whole target's accounts, over the time in which counting is on.
#[derive(Default)]
pub(super) struct Window {
    opened_at: Usage,
    sum: Usage,
}

impl Window {
    pub fn switch(&mut self, on: bool, target: &mut Target) {
        let now = target
            .usage(false)
            .pop()
            .map(|(_, usage)| usage)
            .unwrap_or_default();
        if on {
            self.opened_at = now;
        } else {
            self.sum = self.sum + now.since(&self.opened_at);
        }
    }

    pub fn times(&self) -> Repeat {
        let seconds = |config| Some(self.sum.get(config)? / 1e9);
        Repeat {
            elapsed_s: seconds(DURATION).unwrap_or(0.0),
            user_s: seconds(USER_TIME),
            system_s: seconds(SYSTEM_TIME),
            blocked_s: seconds(BLOCKED_TIME),
        }
    }
}

/// The CPU time in these scopes' accounts, if the metric set has both of its parts.
pub(super) fn cpu_s(metric_set: &MetricSet, scopes: &[Totals]) -> Option<f64> {
    let sum = |time: u64| {
        let (id, _) = configs(metric_set).find(|(_, config)| *config == time)?;
        Some(
            scopes
                .iter()
                .filter_map(|scope| scope.event(id)?.value)
                .sum::<f64>()
                / 1e9,
        )
    };
    Some(sum(USER_TIME)? + sum(SYSTEM_TIME)?)
}

fn configs(metric_set: &MetricSet) -> impl Iterator<Item = (EventId, u64)> {
    let tools = metric_set
        .events
        .iter()
        .enumerate()
        .filter(|(_, event)| event.pmu == TOOL);
    tools.map(|(id, event)| (id, event.attr.config[0]))
}

/// The total of each `tool` event that has a place in a scope.
pub(super) fn totals(
    metric_set: &MetricSet,
    usage: Option<&Usage>,
    duration_s: f64,
) -> impl Iterator<Item = (EventId, Total)> {
    configs(metric_set).filter_map(move |(id, config)| {
        let value = if config == DURATION {
            Some(duration_s * 1e9)
        } else {
            usage?.get(config)
        };
        let sign = [(USER_TIME, 1.0), (SYSTEM_TIME, -1.0)]
            .iter()
            .find(|(time, _)| *time == config)
            .map(|(_, sign)| sign);
        let deviations = sign
            .zip(usage.and_then(split_error))
            .map(|(sign, error)| sign * error / (DEVIATIONS as f64).sqrt());
        let deviations = deviations
            .map(|deviation| vec![deviation; DEVIATIONS])
            .unwrap_or_default();
        Some((
            id,
            Total {
                value,
                coverage: value.map_or(0.0, |_| 1.0),
                deviations,
                ..Total::default()
            },
        ))
    })
}

/// The kernel splits CPU time into user and system by where its ticks fall.
fn split_error(usage: &Usage) -> Option<f64> {
    let tick_ns = tick().as_nanos() as f64;
    let (user, system) = (usage.get(USER_TIME)?, usage.get(SYSTEM_TIME)?);
    // Half a tick on each side keeps the error of a run with no ticks on one side above 0.
    let (user, system) = (user + tick_ns / 2.0, system + tick_ns / 2.0);
    Some((user * system / (user + system) * tick_ns).sqrt())
}
