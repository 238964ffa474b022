//! The `tool` PMU's events that count nothing, and tell a fact such as `num_cpus`.
//!
//! A fact is the same in each scope, interval and run, and must not be added up. So it takes the
//! place of its event's formula, and no total holds it.

use crate::{
    catalog::TOOL, formula::Expr, machine::Machine, open::Breakdown, plan::metric_set::MetricSet,
    target::Subject,
};

/// The configs of the facts, as in `models/software.txt`.
const NUM_CPUS: u64 = 16;
const NUM_CPUS_ONLINE: u64 = 17;
const NUM_CORES: u64 = 18;
const NUM_DIES: u64 = 19;
const NUM_PACKAGES: u64 = 20;
const SMT_ON: u64 = 21;
const SYSTEM_TSC_FREQ: u64 = 22;
const HAS_PMEM: u64 = 23;
const CORE_WIDE: u64 = 24;
const TARGET_CPU: u64 = 25;

/// Whether the `tool` event with this config is a fact.
pub(super) fn is_fact(config: u64) -> bool {
    config >= NUM_CPUS
}

/// Gives each fact that was asked for its value.
pub(super) fn fill_in(
    metric_set: &mut MetricSet,
    machine: &Machine,
    subject: &Subject,
    breakdown: Breakdown,
) {
    for asked in &mut metric_set.asked {
        let event = &metric_set.events[asked.id];
        if event.pmu != TOOL {
            continue;
        }

        let online = machine.online.len();
        let value = match event.attr.config[0] {
            NUM_CPUS => (online + machine.offline().len()) as f64,
            NUM_CPUS_ONLINE => online as f64,
            NUM_CORES => machine.core_count() as f64,
            NUM_DIES => machine.die_count() as f64,
            NUM_PACKAGES => machine.socket_count() as f64,
            SMT_ON => machine.smt.into(),
            SYSTEM_TSC_FREQ => machine.tsc_hz.unwrap_or(f64::NAN),
            HAS_PMEM => machine.has_persistent_memory().into(),
            CORE_WIDE => (!machine.smt || breakdown.sums_siblings(machine, subject)).into(),
            TARGET_CPU => (!subject.is_tasks()).into(),
            _ => continue,
        };
        asked.formula = Expr::Number(value);
    }
}
