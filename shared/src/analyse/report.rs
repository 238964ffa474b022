//! Totals into records.

use super::{BottleneckPath, Estimate, Evaluation, Totals, bottleneck_paths, evaluate::value_of};
use crate::{
    catalog::Catalog,
    event::{Identity, Privilege, Purpose, Resolver},
    formula::{Expr, Op},
    plan::metric_set::{BoundMetric, EventId, MetricSet, Term},
    record::{Count, Finding, Mode, Node, Origin, Record, Span, Value, Verdict},
};
use std::cell::OnceCell;

/// A target that would have to run this many times longer was idle, and no length of run would do.
const IDLE: f64 = 1e5;

pub struct Analysis<'a> {
    catalog: &'a Catalog,
    metric_set: &'a MetricSet,
    /// What the events to sample are limited to.
    pub privilege: Privilege,
    /// The events that the kernel would not open, each with its reason.
    pub refused: &'a [(Identity, String)],
    /// By row; found once, as there can be a finding for each of many CPUs.
    locators: Vec<OnceCell<Vec<String>>>,
}

impl<'a> Analysis<'a> {
    pub fn new(catalog: &'a Catalog, metric_set: &'a MetricSet) -> Self {
        let locators = vec![OnceCell::new(); metric_set.rows.len()];
        Self {
            catalog,
            metric_set,
            privilege: Privilege::default(),
            refused: &[],
            locators,
        }
    }

    /// The `node`, `value` and `finding` records.
    pub fn metrics(&self, totals: &Totals, out: &mut Vec<Record>) {
        self.derive(&Evaluation::new(self.metric_set, totals, 1), &[], out);
    }

    /// All the records of one scope, from its totals in each repeat.
    pub fn report(&self, runs: &[Totals], out: &mut Vec<Record>) {
        let (mean, repeats) = match runs {
            [only] => (only, &[][..]),
            _ => (&Totals::mean(runs), runs),
        };
        let evaluation = Evaluation::new(self.metric_set, mean, runs.len());
        let repeats: Vec<_> = repeats
            .iter()
            .map(|run| Evaluation::new(self.metric_set, run, 1))
            .collect();
        self.counts(&evaluation, &repeats, out);
        self.derive(&evaluation, &repeats, out);
    }

    fn counts(&self, evaluation: &Evaluation, repeats: &[Evaluation], out: &mut Vec<Record>) {
        let (metric_set, totals) = (self.metric_set, evaluation.totals);
        let count =
            |name: &str, unit: &str, formula: &Expr<Term>, id: EventId, supporting: bool| {
                let total = totals.event(id)?;
                let Estimate { value, error } = evaluation.estimate(formula, &[id]);
                let round = |value: f64| {
                    if unit.is_empty() {
                        value.round()
                    } else {
                        value
                    }
                };
                let (role, exclude) = (self.role(id), metric_set.events[id].attr.exclude);
                Some(Count {
                    event: name.into(),
                    origin: origin(&metric_set.events[id].pmu, totals),
                    value: value.map(round),
                    unit: unit.into(),
                    coverage: total.coverage,
                    // One run's count that was never off a counter is exact.
                    error: error
                        .filter(|_| total.coverage < 1.0 || !repeats.is_empty())
                        .map(round),
                    reason: value.is_none().then(|| self.why_uncounted(totals, id)),
                    supporting,
                    role: role.map(Into::into),
                    mode: role.map_or(Mode::All, |_| Mode::of(!exclude.user, !exclude.kernel)),
                    residency: None,
                    repeats: repeats
                        .iter()
                        .filter_map(|run| value_of(formula, run.totals))
                        .map(round)
                        .collect(),
                })
            };
        let mut is_told = vec![false; metric_set.events.len()];
        for (at, asked) in metric_set.asked.iter().enumerate() {
            is_told[asked.id] = true;
            if !metric_set.asked[..at]
                .iter()
                .any(|other| other.id == asked.id && other.name == asked.name)
            {
                out.extend(
                    count(&asked.name, &asked.unit, &asked.formula, asked.id, false)
                        .map(Record::from),
                );
            }
        }
        // An interval keeps only the absolute quantities; the other events behind its nodes would triple its size.
        let is_kept = |id: EventId| totals.time_s.is_none() || self.role(id).is_some();
        for (id, event) in metric_set
            .events
            .iter()
            .enumerate()
            .filter(|&(id, _)| !is_told[id] && is_kept(id))
        {
            if self.was_used(&event.pmu, totals) {
                out.extend(
                    count(
                        &event.name,
                        &event.unit,
                        &Expr::Name(Term::Event(id)),
                        id,
                        true,
                    )
                    .map(Record::from),
                );
            }
        }
        // Most CPUs have no event for slots, and their models compute them.
        for whole in metric_set
            .wholes
            .iter()
            .filter(|whole| self.was_used(&whole.pmu, totals))
        {
            if let (Some(slots @ Expr::Binary(..)), Some(cycles)) = (&whole.slots, whole.cycles)
                && !(0..metric_set.events.len()).any(|id| {
                    metric_set.events[id].pmu == whole.pmu && self.role(id) == Some("slots")
                })
            {
                let slots = count("slots", "", slots, cycles, true);
                out.extend(slots.map(|slots| {
                    Count {
                        role: Some("slots".into()),
                        ..slots
                    }
                    .into()
                }));
            }
        }
    }

    fn role(&self, id: EventId) -> Option<&'static str> {
        let event = &self.metric_set.events[id];
        let whole = self
            .metric_set
            .wholes
            .iter()
            .find(|whole| whole.pmu == event.pmu);
        let is = |role: &str, id_there: Option<EventId>| match event.name.strip_prefix(role) {
            Some(":u" | ":k") => true,
            rest => id_there.map_or(rest == Some(""), |there| there == id),
        };
        let slots = whole.and_then(|whole| match whole.slots {
            Some(Expr::Name(Term::Event(id))) => Some(id),
            _ => None,
        });
        let (cycles, instructions) =
            whole.map_or((None, None), |whole| (whole.cycles, whole.instructions));
        let roles = [
            ("cycles", cycles),
            ("instructions", instructions),
            ("slots", slots),
        ];
        roles
            .into_iter()
            .find(|&(role, id)| is(role, id))
            .map(|(role, _)| role)
    }

    /// False for the type of core that a program never ran on.
    fn was_used(&self, pmu: &str, totals: &Totals) -> bool {
        !self.catalog.machine.is_hybrid() || totals.present_s(self.metric_set, pmu) != Some(0.0)
    }

    fn why_uncounted(&self, totals: &Totals, id: EventId) -> String {
        let event = &self.metric_set.events[id];
        let identity = event.identity();
        if let Some((_, reason)) = self
            .refused
            .iter()
            .find(|(refused, _)| *refused == identity)
        {
            return reason.clone();
        }
        match totals.event(id) {
            None => format!("{} has no value for {} alone", event.name, totals.scope),
            Some(_) if totals.present_s(self.metric_set, &event.pmu) == Some(0.0) => {
                format!("nothing ran on {}", event.pmu)
            }
            Some(_) => format!("{} was not counted", event.name),
        }
    }

    fn derive(&self, evaluation: &Evaluation, repeats: &[Evaluation], out: &mut Vec<Record>) {
        let (rows, totals) = (&self.metric_set.rows, evaluation.totals);
        let mut pmus: Vec<_> = rows
            .chunk_by(|a, b| a.pmu == b.pmu)
            .map(|rows| &*rows[0].pmu)
            .collect();
        let has_place = |row: &BoundMetric| row.events.iter().any(|&id| totals.event(id).is_some());
        // `-C` may name no CPU of one type of core.
        let omits_absent = self.catalog.machine.is_hybrid()
            && self.refused.is_empty()
            && rows.iter().any(has_place);
        let shows_absent = totals.scope == crate::record::ALL && !omits_absent;
        pmus.retain(|pmu| {
            self.was_used(pmu, totals)
                && rows
                    .iter()
                    .any(|row| row.pmu == *pmu && (has_place(row) || shows_absent))
        });
        for (at, _) in rows
            .iter()
            .enumerate()
            .filter(|(_, row)| row.shown && pmus.contains(&&*row.pmu))
        {
            out.push(self.row(evaluation, repeats, at));
        }
        if totals.time_s.is_some() {
            return;
        }
        let time_on = |pmu: &str| {
            totals
                .present_s(self.metric_set, pmu)
                .or_else(|| evaluation.whole(pmu, "cycles"))
                .unwrap_or(0.0)
        };
        let time: f64 = pmus.iter().map(|pmu| time_on(pmu)).sum();
        pmus.sort_by(|a, b| time_on(b).total_cmp(&time_on(a)));
        let mut findings = Vec::new();
        for pmu in pmus {
            let residency =
                (self.catalog.machine.is_hybrid() && time > 0.0).then(|| time_on(pmu) / time);
            let finding = |trail: BottleneckPath| {
                (
                    !trail.leads,
                    Finding {
                        residency,
                        ..self.finding(evaluation, pmu, &trail)
                    },
                )
            };
            findings.extend(bottleneck_paths(evaluation, pmu).into_iter().map(finding));
        }
        findings.sort_by_key(|(is_lesser, _)| *is_lesser);
        out.extend(findings.into_iter().map(|(_, finding)| finding.into()));
    }

    fn row(&self, evaluation: &Evaluation, repeats: &[Evaluation], at: usize) -> Record {
        let (row, totals) = (&self.metric_set.rows[at], evaluation.totals);
        let mismatch = self.misfit(row, &totals.scope);
        let estimate = if mismatch.is_some() {
            Estimate::default()
        } else {
            evaluation.rows[at]
        };
        let Estimate { value, error } = estimate;
        let reason =
            value.is_none().then(
                || match (&row.formula, mismatch, evaluation.uncounted(at)) {
                    (Err(reason), ..) => reason.clone(),
                    (_, Some(reason), _) => reason.into(),
                    (.., Some(id)) => self.why_uncounted(totals, id),
                    _ => "its formula divides by a quantity that is 0 or unknown".into(),
                },
            );
        let (name, unit, origin) = (row.name.clone(), row.unit.clone(), origin(&row.pmu, totals));
        let mut marks: Vec<_> = row.marks.iter().copied().collect();
        if row.path.is_empty() {
            return Value {
                name,
                origin,
                value,
                unit,
                error,
                reason,
                marks,
            }
            .into();
        }
        marks.extend(estimate.range_mark());
        let amount =
            |run: &Evaluation| Some(run.rows[at].value? / 100.0 * run.whole(&row.pmu, &row.unit)?);
        Record::Node(Node {
            name,
            path: row.path.clone(),
            level: row.path.len() as u8,
            origin,
            value,
            unit,
            error,
            coverage: evaluation.coverage(at),
            over_threshold: value.is_some() && evaluation.is_over_threshold(at),
            threshold: row
                .threshold
                .as_ref()
                .filter(|_| totals.time_s.is_none())
                .and_then(|all| limit_on(at, all)),
            amount: value.and(amount(evaluation)),
            reason,
            marks,
            repeats: repeats.iter().filter_map(amount).collect(),
        })
    }

    /// Why a row has no meaning in a scope.
    fn misfit(&self, row: &BoundMetric, scope: &str) -> Option<&'static str> {
        let machine = &self.catalog.machine;
        let is_uncore = |id: &EventId| {
            machine
                .boxes(&self.metric_set.events[*id].pmu)
                .iter()
                .any(|pmu| pmu.is_uncore())
        };
        let on_core = |id: &EventId| self.metric_set.events[*id].pmu == row.pmu;
        let in_socket = || matches!(Span::of_part(scope), Span::Cpu | Span::Core | Span::Cores);
        let is_one_of_several = || match Span::of_part(scope) {
            Span::Socket => machine.topology().iter().any(|cpu| cpu.socket > 0),
            Span::Die => machine
                .topology()
                .iter()
                .any(|cpu| cpu.socket > 0 || cpu.die > 0),
            _ => in_socket(),
        };
        // An uncore count is labelled with the CPU that read it, but is not that CPU's.
        if row.events.iter().filter(|id| !on_core(id)).any(is_uncore)
            && row.events.iter().any(on_core)
            && in_socket()
        {
            Some("it compares core events with those of a whole socket")
        } else if row.of_whole_machine && is_one_of_several() {
            Some("its formula holds only for the whole machine")
        } else {
            None
        }
    }

    fn finding(&self, evaluation: &Evaluation, pmu: &str, trail: &BottleneckPath) -> Finding {
        let totals = evaluation.totals;
        let path = trail
            .row
            .map(|row| self.metric_set.rows[row].path.clone())
            .unwrap_or_default();
        let estimate = trail
            .row
            .map(|row| evaluation.rows[row])
            .unwrap_or_default();
        let needs_s = trail
            .shortfall
            .filter(|&times| times < IDLE)
            .zip(totals.duration_s);
        let needs_s = needs_s.map(|(times, seconds)| round_up((times * seconds).max(0.1)));
        let advice = match (trail.verdict, needs_s) {
            _ if !path.is_empty() => self.catalog.advice(&path),
            (Verdict::TooLittleData, Some(seconds)) => {
                format!("Give the program about {seconds} s of work, or more.")
            }
            (Verdict::TooLittleData, None) => "Next to no work was counted.".into(),
            _ => "No one cause stands out. Look at where the cycles go, and at doing less work."
                .into(),
        };
        let resolver = Resolver {
            catalog: self.catalog,
            purpose: Purpose::Sample(None),
            privilege: self.privilege,
        };
        let locate = |row: usize| {
            self.locators[row]
                .get_or_init(|| resolver.locators(pmu, &self.metric_set.rows[row].name))
        };
        Finding {
            path,
            origin: origin(pmu, totals),
            value: estimate.value,
            error: estimate.error,
            verdict: trail.verdict,
            advice,
            sample_events: trail.row.map(locate).cloned().unwrap_or_default(),
            residency: None,
            needs_s,
        }
    }
}

/// The number that a threshold compares a row itself with.
fn limit_on(row: usize, threshold: &Expr<usize>) -> Option<f64> {
    let Expr::Binary(op, sides) = threshold else {
        return None;
    };
    match (op, &**sides) {
        (Op::Greater, [Expr::Name(name), Expr::Number(limit)]) if *name == row => Some(*limit),
        _ => sides.iter().find_map(|side| limit_on(row, side)),
    }
}

fn origin(pmu: &str, totals: &Totals) -> Origin {
    Origin {
        pmu: pmu.into(),
        scope: totals.scope.clone(),
        time_s: totals.time_s,
    }
}

/// To one significant digit.
fn round_up(seconds: f64) -> f64 {
    if seconds < 1.0 {
        return (seconds * 10.0).ceil() / 10.0;
    }
    let step = 10f64.powf(seconds.log10().floor());
    (seconds / step).ceil() * step
}
