//! The counts and metrics that were asked for, in perf's order of columns.

use super::{
    page::{DIM, PLAIN, Page, paint},
    tree::Legend,
};
use crate::render::{
    number::{grouped, spread},
    report::{Scope, on_several_pmus},
};

const LAYOUT: &str = "  > < <  <  <  <  <";

pub fn show(page: &mut Page, scope: &Scope, legend: &mut Legend) {
    let (mut rows, shared) = (Vec::new(), on_several_pmus(scope.names()));
    for count in scope.asked_counts() {
        let pmu = &count.origin.pmu;
        let ambiguous = shared.contains(&(&*count.event, &**pmu));
        let ipc = count
            .value
            .filter(|_| count.has_role("instructions"))
            .and_then(|_| scope.ipc(pmu, Some(count.mode)));
        let coverage = count
            .value
            .and(Some(count.coverage))
            .filter(|share| *share < 0.9995);
        rows.push(vec![
            count.value.map_or("not counted".into(), grouped),
            paint(PLAIN, &count.unit),
            format!(
                "{} {}",
                paint(PLAIN, &count.event),
                legend.signs(&[], &count.reason)
            ),
            paint(DIM, if ambiguous { pmu } else { "" }),
            paint(DIM, spread(count.value, count.error)),
            paint(
                DIM,
                coverage
                    .map(|share| format!("({:.1}% counted)", share * 100.0))
                    .unwrap_or_default(),
            ),
            ipc.map(|ipc| format!("IPC {ipc:.2}")).unwrap_or_default(),
        ]);
    }
    page.table(LAYOUT, &rows);
    page.gap();

    rows.clear();
    for value in &scope.values {
        let pmu = &value.origin.pmu;
        let ambiguous = shared.contains(&(&*value.name, &**pmu));
        rows.push(vec![
            value.value.map_or("-".into(), grouped),
            paint(PLAIN, &value.unit),
            format!(
                "{} {}",
                paint(PLAIN, &value.name),
                legend.signs(&value.marks, &value.reason)
            ),
            paint(DIM, if ambiguous { pmu } else { "" }),
            paint(DIM, spread(value.value, value.error)),
        ]);
    }
    page.table(LAYOUT, &rows);
}
