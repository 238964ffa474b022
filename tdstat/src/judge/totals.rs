//! The times and counts that `--fail-if` can name. Each is of the whole target.

use super::compared_run::ComparedRun;
use crate::pool::Pool;
use shared::{
    catalog::{Catalog, SOFTWARE},
    event::{Privilege, Purpose, Resolver},
    record::{ALL, Count, Origin, Value},
};

/// The names of the elapsed time and of the CPU time, in seconds, as `change` records have them.
const TIME: &str = "time";
const CPU_TIME: &str = "cpu_time";

/// What a run must measure for its gates.
#[derive(Debug, Default)]
pub struct Needs {
    /// The nodes and metrics, and any name that is not known.
    pub metrics: Vec<String>,
    /// The events.
    pub events: Vec<String>,
}

impl Needs {
    /// Sorts names by what they mean on a machine. The times are always measured.
    pub fn of(names: &[String], catalog: &Catalog) -> Self {
        let mut needs = Self::default();
        for name in names {
            if is_event(name, catalog) {
                needs.events.push(name.clone());
            } else if name != TIME && name != CPU_TIME {
                needs.metrics.push(name.clone());
            }
        }
        needs
    }
}

fn is_event(name: &str, catalog: &Catalog) -> bool {
    let cores = catalog.machine.cores();
    let pmus = cores.iter().map(|core| &*core.name).chain([SOFTWARE]);
    let mut models = pmus.filter_map(|pmu| catalog.model(pmu));
    let resolver = Resolver {
        catalog,
        purpose: Purpose::Count,
        privilege: Privilege::default(),
    };

    !models.any(|model| model.metric(name).is_some())
        && resolver.list_with_absent(name, &mut Vec::new()).is_ok()
}

/// The time or the count of this name as if it were a metric, if the run has it.
pub fn total(name: &str, run: &ComparedRun, pool: &Pool) -> Option<Value> {
    let mut total = Value {
        name: name.into(),
        origin: Origin {
            scope: ALL.into(),
            ..Origin::default()
        },
        ..Value::default()
    };

    let time = match name {
        TIME => run.elapsed_time(),
        CPU_TIME => run.cpu_time(pool),
        _ => None,
    };
    if let Some(time) = time {
        total.value = Some(time.mean);
        total.error = time.error();
        return Some(total);
    }

    let mut counts = Vec::from_iter(pool.role(name));
    if counts.is_empty() {
        counts = counts_named(name, pool);
    }
    total.reason = counts.first()?.reason.clone();
    total.value = counts.iter().filter_map(|it| it.value).reduce(|a, b| a + b);
    total.error = counts.iter().filter_map(|it| it.error).reduce(f64::hypot);
    Some(total)
}

/// An event's count on each PMU. If only user mode could be counted, that stands for it.
fn counts_named(name: &str, pool: &Pool) -> Vec<Count> {
    for spelling in [name.to_owned(), format!("{name}:u")] {
        let mut counts = pool.counts(ALL);
        counts.retain(|count| {
            let on_pmu = format!("{}/{spelling}/", count.origin.pmu);
            count.event.eq_ignore_ascii_case(&spelling) || count.event.eq_ignore_ascii_case(&on_pmu)
        });
        if !counts.is_empty() {
            return counts;
        }
    }
    Vec::new()
}
