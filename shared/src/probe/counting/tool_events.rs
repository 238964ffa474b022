//! The `tool` PMU's events, such as `user_time`, which come from the kernel's accounts.

use super::{CountingOptions, facts::is_fact};
use crate::{
    analyse::{DEVIATIONS, Total, Totals},
    catalog::TOOL,
    open::{Breakdown, Scope, ScopeId},
    plan::metric_set::{EventId, MetricSet},
    probe::accounting::{
        Detail, Following, Usage,
        tool_event::{
            DURATION, FAULT_TIME, INVOLUNTARY_SWITCHES, SYSTEM_TIME, USER_TIME, VOLUNTARY_SWITCHES,
        },
    },
    target::sys::tick,
};
use std::collections::BTreeMap;

/// What has been used in each scope.
#[derive(Clone, Default)]
pub(super) struct Accounts(BTreeMap<ScopeId, (Scope, Usage)>);

impl Accounts {
    /// Adds up the entries of each scope.
    pub fn of(entries: Vec<(Scope, Usage)>) -> Self {
        let mut accounts = Self::default();
        for (scope, usage) in entries {
            accounts.add(scope, usage);
        }
        accounts
    }

    /// The scopes that have an account.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.0.values().map(|(scope, _)| scope)
    }

    /// The account of one scope.
    pub fn of_scope(&self, id: ScopeId) -> Option<&Usage> {
        self.0.get(&id).map(|(_, usage)| usage)
    }

    /// Adds what was used between two readings.
    pub fn add_change(&mut self, before: &Self, after: &Self) {
        for (scope, usage) in after.0.values() {
            let change = before
                .of_scope(scope.id)
                .map_or(*usage, |before| usage.since(before));
            self.add(scope.clone(), change);
        }
    }

    /// The sum of all scopes, as the one scope `all`.
    pub fn merged(&self) -> Self {
        Self::of(
            self.0
                .values()
                .map(|(_, usage)| (Scope::all(), *usage))
                .collect(),
        )
    }

    fn add(&mut self, scope: Scope, usage: Usage) {
        let sum = self
            .of_scope(scope.id)
            .map_or(usage, |earlier| *earlier + usage);
        self.0.insert(scope.id, (scope, sum));
    }
}

/// Whether some event needs more than the clock.
pub(super) fn need_accounts(metric_set: &MetricSet) -> bool {
    configs(metric_set).any(|(_, config)| config != DURATION && !is_fact(config))
}

/// What the accounts must hold for these events, and for the line of times above a tree.
pub(super) fn detail(metric_set: &MetricSet, options: &CountingOptions) -> Detail {
    let by_thread = options.breakdown == Breakdown::Thread;
    let following = if need_accounts(metric_set) || options.may_be_gated || options.lists_tasks {
        Following::Threads
    } else if metric_set.has_tree() && !by_thread {
        Following::FewThreads
    } else {
        Following::Totals
    };
    Detail {
        faults: configs(metric_set).any(|(_, config)| config == FAULT_TIME),
        switches: configs(metric_set)
            .any(|(_, config)| matches!(config, VOLUNTARY_SWITCHES | INVOLUNTARY_SWITCHES)),
        following,
        by_thread,
        exact_end: options.may_be_gated,
        tasks: options.lists_tasks || (by_thread && following == Following::Threads),
        ..Detail::default()
    }
}

/// The CPU time in these scopes' accounts, if both of its parts are among the events.
pub(super) fn cpu_s(metric_set: &MetricSet, scopes: &[Totals]) -> Option<f64> {
    let mut sum_ns = 0.0;
    for part in [USER_TIME, SYSTEM_TIME] {
        let (id, _) = configs(metric_set).find(|(_, config)| *config == part)?;
        sum_ns += scopes
            .iter()
            .filter_map(|scope| scope.event(id)?.value)
            .sum::<f64>();
    }
    Some(sum_ns / 1e9)
}

/// Sets the total of each `tool` event that has a place in a scope. Only the duration and the facts
/// have one in a scope without accounts.
pub(super) fn fill_in(
    totals: &mut Totals,
    metric_set: &MetricSet,
    usage: Option<&Usage>,
    duration_s: f64,
) {
    for (id, config) in configs(metric_set) {
        let value = match usage {
            _ if config == DURATION => Some(duration_s * 1e9),
            _ if is_fact(config) => Some(0.0),
            Some(usage) => usage.get(config),
            None => continue,
        };

        // What the user time has too much, the system time has too little.
        let error = match config {
            USER_TIME => usage.and_then(split_error),
            SYSTEM_TIME => usage.and_then(split_error).map(|error| -error),
            _ => None,
        };
        let deviations = match error {
            Some(error) => vec![error / (DEVIATIONS as f64).sqrt(); DEVIATIONS],
            None => Vec::new(),
        };

        let coverage = if value.is_some() { 1.0 } else { 0.0 };
        totals.events[id] = Some(Total {
            value,
            coverage,
            deviations,
            ..Total::default()
        });
    }
}

/// The id and the config of each `tool` event.
fn configs(metric_set: &MetricSet) -> impl Iterator<Item = (EventId, u64)> {
    let events = metric_set.events.iter().enumerate();
    events
        .filter(|(_, event)| event.pmu == TOOL)
        .map(|(id, event)| (id, event.attr.config[0]))
}

/// The standard error of the user time. The kernel splits CPU time into user and system by where
/// its ticks fall, so the split is a binomial sample. Short processes add a doubt of their own.
fn split_error(usage: &Usage) -> Option<f64> {
    // Half a tick on each side keeps the error of a run with no ticks on one side above 0.
    let tick_ns = tick().as_nanos() as f64;
    let user = usage.get(USER_TIME)? + tick_ns / 2.0;
    let system = usage.get(SYSTEM_TIME)? + tick_ns / 2.0;
    let of_ticks = (user * system / (user + system) * tick_ns).sqrt();
    Some(of_ticks.hypot(usage.split_doubt() / 2.0))
}
