//! The `finding` records of an analysis.

use super::{
    Analysis, BottleneckPath, Evaluation, bottleneck_paths,
    causes::{cause_of, events_to_sample},
    report::origin,
};
use crate::{
    event::{Purpose, Resolver},
    record::{Finding, Verdict},
};

/// A target that would have to run this many times longer was idle, and no length of run would do.
const IDLE_SHORTFALL: f64 = 1e5;

impl Analysis<'_> {
    /// Returns the leading findings of these PMUs, and then the lesser ones. Within each, the PMU
    /// on which the most time was spent comes first.
    pub(super) fn findings(&self, evaluation: &Evaluation, pmus: &[&str]) -> Vec<Finding> {
        let mut times: Vec<_> = pmus
            .iter()
            .map(|&pmu| (pmu, self.time_on(evaluation, pmu)))
            .collect();
        let total_time: f64 = times.iter().map(|(_, time)| time).sum();
        times.sort_by(|a, b| b.1.total_cmp(&a.1));
        let has_residency = self.catalog.machine.is_hybrid() && total_time > 0.0;

        let mut leading = Vec::new();
        let mut lesser = Vec::new();
        for (pmu, time) in times {
            for path in bottleneck_paths(evaluation, pmu) {
                let mut finding = self.finding(evaluation, pmu, &path);
                if has_residency {
                    finding.residency = Some(time / total_time);
                }
                if path.leads {
                    leading.push(finding);
                } else {
                    lesser.push(finding);
                }
            }
        }

        leading.append(&mut lesser);
        leading
    }

    /// Returns the time on a PMU, in seconds where those are known and else in cycles.
    fn time_on(&self, evaluation: &Evaluation, pmu: &str) -> f64 {
        let seconds = evaluation.totals.present_s(self.metric_set, pmu);
        seconds
            .or_else(|| evaluation.whole(pmu, "cycles"))
            .unwrap_or(0.0)
    }

    fn finding(&self, evaluation: &Evaluation, pmu: &str, path: &BottleneckPath) -> Finding {
        let needs_s = needed_seconds(path, evaluation.totals.duration_s);
        let mut finding = Finding {
            path: Vec::new(),
            origin: origin(pmu, evaluation.totals),
            value: None,
            error: None,
            verdict: path.verdict,
            cause: None,
            evidence: None,
            advice: String::new(),
            sample_events: Vec::new(),
            residency: None,
            caller: None,
            needs_s,
        };

        if let Some(row) = path.row {
            finding.path = self.metric_set.rows[row].path.clone();
            finding.value = evaluation.rows[row].value;
            finding.error = evaluation.rows[row].error;
            finding.advice = self.catalog.advice(&finding.path);
            finding.sample_events = self.locators_of(pmu, row).to_vec();
            self.add_cause(evaluation, row, &mut finding);
        } else {
            finding.advice = advice_without_node(path.verdict, needs_s);
        }
        finding
    }

    /// Gives a finding the cause behind its node, if one stands out, with its advice and events.
    fn add_cause(&self, evaluation: &Evaluation, node: usize, finding: &mut Finding) {
        let Some((cause, evidence)) = cause_of(evaluation, node) else {
            return;
        };
        let rule = &cause.rule;
        finding.cause = Some(rule.name.clone());
        finding.evidence = Some(evidence);
        finding.advice = self.catalog.advice(std::slice::from_ref(&rule.name));

        let names = events_to_sample(evaluation, cause);
        let events = self.resolver().locators_among(&finding.origin.pmu, &names);
        if !events.is_empty() {
            finding.sample_events = events;
        }
    }

    /// Returns the events whose samples show where in the code a node's cause is.
    fn locators_of(&self, pmu: &str, row: usize) -> &[String] {
        let name = &self.metric_set.rows[row].name;
        self.locators[row].get_or_init(|| self.resolver().locators(pmu, name))
    }

    fn resolver(&self) -> Resolver<'_> {
        Resolver {
            catalog: self.catalog,
            purpose: Purpose::Sample(None),
            privilege: self.privilege,
        }
    }
}

/// Returns how long a run would have to be, for a path that a lack of data ended.
fn needed_seconds(path: &BottleneckPath, duration_s: Option<f64>) -> Option<f64> {
    let shortfall = path.shortfall.filter(|&times| times < IDLE_SHORTFALL)?;
    Some(round_up((shortfall * duration_s?).max(0.1)))
}

fn advice_without_node(verdict: Verdict, needs_s: Option<f64>) -> String {
    match (verdict, needs_s) {
        (Verdict::TooLittleData, Some(seconds)) => {
            format!("Give the program about {seconds} s of work, or more.")
        }
        (Verdict::TooLittleData, None) => "Next to no work was counted.".into(),
        _ => "No one cause stands out. Look at where the cycles go, and at doing less work.".into(),
    }
}

/// Rounds up to one significant digit, or below a second to a tenth.
fn round_up(seconds: f64) -> f64 {
    if seconds < 1.0 {
        return (seconds * 10.0).ceil() / 10.0;
    }
    let step = 10f64.powf(seconds.log10().floor());
    (seconds / step).ceil() * step
}
