//! The counts and metrics that were asked for, in perf's order of columns.

use super::{
    legend::{Legend, about},
    page::{DIM, PLAIN, Page, paint},
};
use crate::{
    record::Count,
    render::{
        number::{grouped, relative_error},
        report::{Scope, on_several_pmus},
    },
};
use rustc_hash::FxHashSet;

const LAYOUT: &str = "  > < <  <  <  <  <";

pub fn show(page: &mut Page, scope: &Scope, legend: &mut Legend) {
    let ambiguous = on_several_pmus(scope.names());

    let mut rows = Vec::new();
    for count in scope.asked_counts() {
        // Without the event's name, events that lack a count for one reason share a footnote.
        let own_name = format!("{}: ", count.event);
        let reason = count.reason.as_ref();
        let reason = reason.map(|text| text.strip_prefix(&own_name).unwrap_or(text).into());
        let remarks = legend.remarks(&[], &reason);
        rows.push(vec![
            count.value.map_or("not counted".into(), grouped),
            paint(PLAIN, &count.unit),
            format!("{} {remarks}", paint(PLAIN, &count.event)),
            pmu_cell(&count.event, &count.origin.pmu, &ambiguous),
            paint(DIM, relative_error(count.value, count.error)),
            coverage_cell(count),
            ipc_cell(count, scope),
        ]);
    }
    page.table(LAYOUT, &rows);
    page.gap();

    let mut rows = Vec::new();
    for metric in &scope.values {
        let remarks = legend.remarks(&metric.marks, &metric.reason);
        rows.push(vec![
            about(&metric.marks, metric.value.map_or("-".into(), grouped)),
            paint(PLAIN, &metric.unit),
            format!("{} {remarks}", paint(PLAIN, &metric.name)),
            pmu_cell(&metric.name, &metric.origin.pmu, &ambiguous),
            paint(DIM, relative_error(metric.value, metric.error)),
        ]);
    }
    page.table(LAYOUT, &rows);
}

/// The PMU is shown only where another PMU has a result of the same name.
fn pmu_cell(name: &str, pmu: &str, ambiguous: &FxHashSet<(&str, &str)>) -> String {
    if ambiguous.contains(&(name, pmu)) {
        paint(DIM, pmu)
    } else {
        String::new()
    }
}

fn coverage_cell(count: &Count) -> String {
    if count.value.is_some() && count.coverage < 0.9995 {
        paint(DIM, format!("({:.1}% counted)", count.coverage * 100.0))
    } else {
        String::new()
    }
}

/// The IPC stands beside the count of instructions.
fn ipc_cell(count: &Count, scope: &Scope) -> String {
    if count.value.is_some()
        && count.has_role("instructions")
        && let Some(ipc) = scope.ipc(&count.origin.pmu, Some(count.mode))
    {
        format!("IPC {ipc:.2}")
    } else {
        String::new()
    }
}
