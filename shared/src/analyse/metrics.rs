//! The `node` and `value` records of an analysis.

use super::{Analysis, Estimate, Evaluation, report::origin};
use crate::{
    formula::{Expr, Op},
    plan::metric_set::BoundMetric,
    record::{Mark, Node, Record, ScopeKind, Value},
};

impl Analysis<'_> {
    /// Makes a metric's record: a `node` if it is in the tree, and else a `value`.
    pub(super) fn metric_record(
        &self,
        evaluation: &Evaluation,
        repeats: &[Evaluation],
        row: usize,
    ) -> Record {
        let metric = &self.metric_set.rows[row];
        let totals = evaluation.totals;

        let estimate = match self.why_meaningless(metric, totals.scope_kind) {
            Some(_) => Estimate::default(),
            None => evaluation.rows[row],
        };
        let Estimate { value, error } = estimate;
        let reason = value.is_none().then(|| self.why_no_value(evaluation, row));
        let mut marks: Vec<_> = metric.marks.iter().copied().collect();
        if !metric.latencies.is_empty() && evaluation.unmeasured_latency(row).is_none() {
            marks.retain(|&mark| mark != Mark::DefaultLatency);
        }

        if metric.path.is_empty() {
            return Record::from(Value {
                name: metric.name.clone(),
                origin: origin(&metric.pmu, totals),
                value,
                unit: metric.unit.clone(),
                error,
                reason,
                marks,
            });
        }

        marks.extend(estimate.range_mark());
        let threshold = match &metric.threshold {
            Some(threshold) if totals.time_s.is_none() => limit_on(row, threshold),
            _ => None,
        };
        Record::Node(Node {
            name: metric.name.clone(),
            path: metric.path.clone(),
            level: metric.path.len() as u8,
            origin: origin(&metric.pmu, totals),
            value,
            unit: metric.unit.clone(),
            error,
            coverage: evaluation.coverage(row),
            over_threshold: value.is_some() && evaluation.is_over_threshold(row),
            threshold,
            amount: value.and(amount(evaluation, row)),
            reason,
            marks,
            repeats: repeats.iter().filter_map(|run| amount(run, row)).collect(),
            description: match totals.time_s {
                None => metric.description.clone(),
                Some(_) => String::new(),
            },
        })
    }

    fn why_no_value(&self, evaluation: &Evaluation, row: usize) -> String {
        let metric = &self.metric_set.rows[row];
        if let Err(reason) = &metric.formula {
            reason.clone()
        } else if let Some(reason) = self.why_meaningless(metric, evaluation.totals.scope_kind) {
            reason.into()
        } else if let Some(id) = evaluation.uncounted(row) {
            self.why_uncounted(evaluation.totals, id)
        } else if let Some(id) = evaluation.unmeasured_latency(row) {
            let event = &self.metric_set.events[id].name;
            format!(
                "it needs the retire latency of {event}, which takes samples while the node's \
                 parent is on the way to the bottleneck"
            )
        } else {
            "its formula divides by a quantity that is 0 or unknown".into()
        }
    }

    /// Tells why a metric has no meaning in a scope, if it has none.
    fn why_meaningless(&self, metric: &BoundMetric, scope: ScopeKind) -> Option<&'static str> {
        // An uncore count is labelled with the CPU that read it, but is not that CPU's.
        if self.mixes_core_and_uncore(metric) && is_within_socket(scope) {
            Some("it compares core events with those of a whole socket")
        } else if metric.of_whole_machine && self.is_part_of_machine(scope) {
            Some("its formula holds only for the whole machine")
        } else {
            None
        }
    }

    fn mixes_core_and_uncore(&self, metric: &BoundMetric) -> bool {
        let mut has_core = false;
        let mut has_uncore = false;
        for &id in &metric.events {
            let pmu = &self.metric_set.events[id].pmu;
            if *pmu == metric.pmu {
                has_core = true;
            } else {
                let boxes = self.catalog.machine.boxes(pmu);
                has_uncore |= boxes.iter().any(|pmu| pmu.is_uncore());
            }
        }
        has_core && has_uncore
    }

    /// Tells whether a scope has only some of the CPUs. A machine's only socket or die has all.
    fn is_part_of_machine(&self, scope: ScopeKind) -> bool {
        let machine = &self.catalog.machine;
        match scope {
            ScopeKind::Socket => machine.topology().iter().any(|cpu| cpu.socket > 0),
            ScopeKind::Die => machine
                .topology()
                .iter()
                .any(|cpu| cpu.socket > 0 || cpu.die > 0),
            _ => is_within_socket(scope),
        }
    }
}

fn is_within_socket(scope: ScopeKind) -> bool {
    matches!(scope, ScopeKind::Cpu | ScopeKind::Core | ScopeKind::Cores)
}

/// Returns a node's value in its unit, such as slots, and not in percent.
fn amount(evaluation: &Evaluation, row: usize) -> Option<f64> {
    let metric = &evaluation.metric_set.rows[row];
    Some(evaluation.rows[row].value? / 100.0 * evaluation.whole(&metric.pmu, &metric.unit)?)
}

/// Returns the number that a threshold compares the metric `row` itself with.
fn limit_on(row: usize, threshold: &Expr<usize>) -> Option<f64> {
    let Expr::Binary(op, sides) = threshold else {
        return None;
    };
    match (op, &**sides) {
        (Op::Greater, [Expr::Name(name), Expr::Number(limit)]) if *name == row => Some(*limit),
        _ => sides.iter().find_map(|side| limit_on(row, side)),
    }
}
