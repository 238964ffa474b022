//! The `tool` PMU's events, which come from the kernel's accounting.

use crate::{
    analyse::{DEVIATIONS, Total},
    catalog::TOOL,
    machine::Machine,
    measure::{Breakdown, Scope},
    plan::sheet::{EventId, Sheet},
    target::{Detail, Subject, Target, Usage, Whose, tick},
};
use std::collections::BTreeMap;

const DURATION: u64 = 1;
pub(super) const USER_TIME: u64 = 2;
pub(super) const SYSTEM_TIME: u64 = 3;
pub(super) const BLOCKED_TIME: u64 = 5;
const FAULT_TIME: u64 = 6;
const SWITCHES: [u64; 2] = [8, 9];

/// What has been used in each scope.
#[derive(Clone, Default)]
pub(super) struct Accounts(pub BTreeMap<[u32; 4], (String, Usage)>);

impl Accounts {
    pub fn are_needed(sheet: &Sheet) -> bool {
        configs(sheet).any(|(_, config)| config != DURATION)
    }

    pub fn detail(sheet: &Sheet, breakdown: Breakdown) -> Detail {
        Detail {
            faults: configs(sheet).any(|(_, config)| config == FAULT_TIME),
            switches: configs(sheet).any(|(_, config)| SWITCHES.contains(&config)),
            by_thread: breakdown == Breakdown::Thread,
        }
    }

    pub fn read(target: &mut Target, machine: &Machine, breakdown: Breakdown) -> Self {
        let is_split = breakdown != Breakdown::None || matches!(target.subject, Subject::Cgroups { .. });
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
            self.add(*key, label.clone(), before.0.get(key).map_or(*usage, |(_, before)| usage.since(before)));
        }
    }

    pub fn merged(&self) -> Self {
        let (mut merged, all) = (Self::default(), Scope::all());
        self.0.values().for_each(|(_, usage)| merged.add(all.key, all.label.clone(), *usage));
        merged
    }

    fn add(&mut self, key: [u32; 4], label: String, usage: Usage) {
        let sum = self.0.get(&key).map_or(usage, |(_, own)| *own + usage);
        self.0.insert(key, (label, sum));
    }
}

fn configs(sheet: &Sheet) -> impl Iterator<Item = (EventId, u64)> {
    let tools = sheet.events.iter().enumerate().filter(|(_, event)| event.pmu == TOOL);
    tools.map(|(id, event)| (id, event.attr.config[0]))
}

/// The total of each `tool` event that has a place in a scope.
pub(super) fn totals(sheet: &Sheet, usage: Option<&Usage>, duration_s: f64) -> impl Iterator<Item = (EventId, Total)> {
    configs(sheet).filter_map(move |(id, config)| {
        let value = if config == DURATION { Some(duration_s * 1e9) } else { usage?.get(config) };
        let sign =
            [(USER_TIME, 1.0), (SYSTEM_TIME, -1.0)].iter().find(|(time, _)| *time == config).map(|(_, sign)| sign);
        let deviations =
            sign.zip(usage.and_then(split_error)).map(|(sign, error)| sign * error / (DEVIATIONS as f64).sqrt());
        let deviations = deviations.map(|deviation| vec![deviation; DEVIATIONS]).unwrap_or_default();
        Some((id, Total { value, coverage: value.map_or(0.0, |_| 1.0), deviations, ..Total::default() }))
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
