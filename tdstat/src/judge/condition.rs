//! `--fail-if`: a comparison of nodes, metrics, counts and times, tried in each scope and on each PMU.

use super::{GateOutcome, Verdict, compared_run::ComparedRun, totals::total};
use crate::{import::Job, pool::Pool};
use rustc_hash::{FxHashMap, FxHashSet};
use shared::{
    Error, Result,
    catalog::is_same_name,
    formula::{Expr, Op, is_true},
    record::{ALL, Mark, Node, Origin, Record, Value},
};

/// The expression of one `--fail-if`.
pub struct Condition {
    text: String,
    formula: Expr,
}

/// The value of a node or a metric, in one scope on one PMU.
struct MetricValue<'a> {
    name: &'a str,
    origin: &'a Origin,
    /// The value, or why there is none to trust.
    value: Result<f64, &'a str>,
    /// Half the 95% interval of the value, or 0.
    error: f64,
    /// Whether its record has a value, even an impossible one.
    is_counted: bool,
}

impl Condition {
    /// Parses a condition, which must be made of comparisons.
    pub fn parse(text: &str) -> Result<Self> {
        let formula = parse_comparison(text).map_err(|error| {
            error.at(format_args!("--fail-if '{text:.200}'")).with_fix(
                "compare nodes in percent, metrics, counts or times: 'Memory_Bound > 30 | time > 2'",
            )
        })?;

        Ok(Self {
            text: text.into(),
            formula,
        })
    }

    /// The names in the condition, each once.
    pub fn names(&self) -> Vec<&String> {
        let mut names = Vec::new();
        self.formula.for_each_name(&mut |name| {
            if !names.contains(&name) {
                names.push(name);
            }
        });
        names
    }

    /// Decides the gate, which fails if the condition holds in any scope on any PMU.
    ///
    /// If it holds nowhere, it must be known not to hold wherever there was work. Anything less
    /// is an error, so that a gate never passes for lack of numbers.
    pub(super) fn decide(&self, run: &ComparedRun, job: &Job) -> Result<GateOutcome> {
        run.check_work("the run")?;

        let metrics: Vec<_> = run.records.iter().filter_map(MetricValue::of).collect();
        let is_hybrid = metrics
            .iter()
            .any(|metric| metric.origin.pmu != metrics[0].origin.pmu);
        let names = self.names();
        let spellings: Vec<_> = names
            .iter()
            .map(|name| spellings(name, &metrics, run, job))
            .collect();

        let pool = Pool::of(&run.records);
        let totals = names.iter().filter_map(|name| total(name, run, &pool));
        let totals: Vec<_> = totals.map(Record::from).collect();
        let totals: Vec<_> = totals.iter().filter_map(MetricValue::of).collect();
        let mut groups = busy_groups(&metrics, run);
        if totals.len() == names.len() {
            groups = vec![Vec::new()];
        }

        let mut passes = Vec::new();
        let mut first_undecided = None;
        for mut group in groups {
            group.extend(&totals);
            let Some(operands) = find_operands(&spellings, &group) else {
                continue;
            };

            let mut state = describe(&operands);
            if is_hybrid && let Some(metric) = operands.iter().find(|it| !it.origin.pmu.is_empty())
            {
                state += &format!(" on {}", metric.origin.pmu);
            }

            match self.holds(&names, &operands) {
                Some(true) => return Ok(self.failure(&state)),
                Some(false) => passes.push(state),
                None => _ = first_undecided.get_or_insert(self.undecided(&operands, &state)),
            }
        }

        match (first_undecided, passes.split_first()) {
            (Some(error), _) => Err(error),
            (None, Some((state, others))) => {
                // A command that crashed at once would be under any limit.
                if let Some(code @ 1..) = run.run.exit_code
                    && !run.run.timed_out
                    && !run.run.interrupted
                {
                    return Err(self.lacks_numbers(&format!("the run failed with status {code}")));
                }
                Ok(self.pass(state, others.len()))
            }
            (None, None) => {
                let names: Vec<_> = names.iter().map(|name| name.as_str()).collect();
                Err(self.lacks_numbers(&format!("this run has no {}", names.join(" with "))))
            }
        }
    }

    /// Whether the condition holds with one of the `operands` for each of its `names`.
    fn holds(&self, names: &[&String], operands: &[&MetricValue]) -> Option<bool> {
        evaluate(&self.formula, &|name| {
            let index = names.iter().position(|known| *known == name);
            index.map_or((f64::NAN, 0.0), |index| {
                let operand = operands[index];
                (operand.value.unwrap_or(f64::NAN), operand.error)
            })
        })
    }

    fn failure(&self, state: &str) -> GateOutcome {
        GateOutcome::new(Verdict::Failed, format!("'{}' holds: {state}", self.text))
    }

    fn pass(&self, state: &str, others: usize) -> GateOutcome {
        let mut message = format!("'{}' does not hold: {state}", self.text);
        if others > 0 {
            message += &format!(", and nor in {others} other scopes or PMUs");
        }
        GateOutcome::new(Verdict::Passed, message)
    }

    fn undecided(&self, operands: &[&MetricValue], state: &str) -> Error {
        if operands.iter().any(|it| it.value.is_err()) || operands.iter().all(|it| it.error == 0.0)
        {
            return self.lacks_numbers(state);
        }
        Error::unmeasurable(format!("'{}' may or may not hold: {state}", self.text))
            .with_fix("narrow the interval with more repeats (-r) or a longer run")
    }

    fn lacks_numbers(&self, reason: &str) -> Error {
        Error::unmeasurable(format!("'{}' lacks its numbers: {reason}", self.text))
    }
}

impl<'a> MetricValue<'a> {
    fn of(record: &'a Record) -> Option<Self> {
        let (Record::Node(Node {
            name,
            origin,
            value,
            error,
            reason,
            marks,
            ..
        })
        | Record::Value(Value {
            name,
            origin,
            value,
            error,
            reason,
            marks,
            ..
        })) = record
        else {
            return None;
        };

        let trusted = if marks.contains(&Mark::Impossible) {
            Err("its value is impossible")
        } else {
            value.ok_or(reason.as_deref().unwrap_or("it was not measured"))
        };
        Some(Self {
            name,
            origin,
            value: trusted,
            error: error.filter(|error| error.is_finite()).unwrap_or(0.0),
            is_counted: value.is_some(),
        })
    }
}

fn parse_comparison(text: &str) -> Result<Expr> {
    let formula = quote_events(text.trim_end().trim_end_matches('%')).parse()?;
    if !is_comparison(&formula) {
        return Err(Error::usage(
            "it does not compare a node or metric with anything",
        ));
    }
    Ok(formula)
}

/// Puts backquotes round words such as `page-faults` and `LLC-loads`, whose hyphens are no minus.
fn quote_events(text: &str) -> String {
    if text.contains(['`', '\\']) {
        return text.into();
    }
    let is_outside_word = |c: char| !c.is_ascii_alphanumeric() && !"_-.:".contains(c);
    let is_event = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && !word.contains('_')
            && (word.rsplit_once('-')).is_some_and(|(_, end)| end.starts_with(char::is_lowercase))
    };

    let mut quoted = String::new();
    for piece in text.split_inclusive(is_outside_word) {
        let word = piece.trim_end_matches(is_outside_word);
        if is_event(word) {
            quoted += &format!("`{word}`{}", &piece[word.len()..]);
        } else {
            quoted += piece;
        }
    }
    quoted
}

/// The name, and those that the run's models have for the same metric.
fn spellings(name: &str, metrics: &[MetricValue], run: &ComparedRun, job: &Job) -> Vec<String> {
    let mut spellings = vec![name.to_owned()];
    // A saved run needs no catalog for its own names.
    if metrics.iter().any(|metric| is_same_name(metric.name, name)) {
        return spellings;
    }

    let catalogs = [
        job.catalog(&job.machine),
        job.catalog_of_model(&run.run.cpuid),
    ];
    for catalog in catalogs.iter().flatten() {
        for core in catalog.machine.cores() {
            if let Some(model) = catalog.model(&core.name)
                && let Some(metric) = model.metric(name)
            {
                spellings.extend_from_slice(&metric.aliases);
                spellings.push(metric.name.clone());
            }
        }
    }
    spellings
}

/// Groups the metrics by scope and PMU, in the order of the records. The threads and CPUs that did
/// nothing are left out, unless all did nothing.
fn busy_groups<'a>(
    metrics: &'a [MetricValue<'a>],
    run: &ComparedRun,
) -> Vec<Vec<&'a MetricValue<'a>>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    let mut indexes = FxHashMap::default();
    for metric in metrics {
        let index = *indexes
            .entry(group_key(metric.origin))
            .or_insert(groups.len());
        match groups.get_mut(index) {
            Some(group) => group.push(metric),
            None => groups.push(vec![metric]),
        }
    }

    let mut busy = FxHashSet::default();
    for record in &run.records {
        if let Record::Count(count) = record
            && count.value > Some(0.0)
        {
            busy.insert(group_key(&count.origin));
        }
    }

    if metrics.iter().any(|metric| metric.is_counted) {
        groups.retain(|group| {
            group
                .iter()
                .any(|metric| metric.is_counted || busy.contains(&group_key(metric.origin)))
        });
    }
    groups
}

fn group_key(origin: &Origin) -> (&str, &str) {
    (&origin.scope, &origin.pmu)
}

/// The metric of a group for each name, under any of its `spellings`, unless the group lacks one.
fn find_operands<'a>(
    spellings: &[Vec<String>],
    group: &[&'a MetricValue<'a>],
) -> Option<Vec<&'a MetricValue<'a>>> {
    let mut operands = Vec::new();
    for names in spellings {
        let operand = group
            .iter()
            .find(|metric| names.iter().any(|name| is_same_name(name, metric.name)))?;
        operands.push(*operand);
    }
    Some(operands)
}

/// Words such as `IPC is 0.52 in CPU3`.
fn describe(operands: &[&MetricValue]) -> String {
    let values: Vec<_> = operands
        .iter()
        .map(|metric| match metric.value {
            Ok(value) => format!("{} is {}", metric.name, figure(value, metric.error)),
            Err(reason) => format!("{} is unknown ({reason})", metric.name),
        })
        .collect();

    let mut state = values.join(", ");
    if let Some(metric) = operands.iter().find(|it| it.origin.scope != ALL) {
        state += &format!(" in {}", metric.origin.scope);
    }
    state
}

/// A value with its error, if that shows in the digits that the value gets.
fn figure(value: f64, error: f64) -> String {
    let decimals = match value.abs() {
        1000.0.. => 0,
        0.1.. | 0.0 => 2,
        _ => 5,
    };
    let mut figure = format!("{value:.decimals$}");
    if error >= 0.1f64.powi(decimals as i32) {
        figure += &format!(" ± {error:.decimals$}");
    }
    figure
}

fn is_comparison(formula: &Expr) -> bool {
    match formula {
        Expr::Binary(Op::Or | Op::Xor | Op::And, parts) => parts.iter().all(is_comparison),
        Expr::Binary(Op::Less | Op::Greater | Op::AtMost | Op::AtLeast, parts) => {
            !parts.iter().any(is_comparison)
        }
        _ => false,
    }
}

/// The truth of a comparison, or `None` if it depends on an unknown value, which a formula alone
/// would take to be false, or on where in its interval a value is. `value_of` gives a name's value
/// and its error.
fn evaluate(formula: &Expr, value_of: &impl Fn(&String) -> (f64, f64)) -> Option<bool> {
    let Expr::Binary(op, parts) = formula else {
        return None;
    };

    if matches!(op, Op::Or | Op::Xor | Op::And) {
        return match (
            op,
            evaluate(&parts[0], value_of),
            evaluate(&parts[1], value_of),
        ) {
            (Op::Or, Some(true), _) | (Op::Or, _, Some(true)) => Some(true),
            (Op::And, Some(false), _) | (Op::And, _, Some(false)) => Some(false),
            (_, a, b) => Some(is_true(op.apply(a?.into(), b?.into()))),
        };
    }

    // The gap between the two sides, with one of the names at the end of its interval.
    let gap_with = |moved: Option<&String>| {
        let [a, b] = parts.each_ref().map(|part| {
            part.evaluate(&|name| match value_of(name) {
                (value, error) if Some(name) == moved => value + error,
                (value, _) => value,
            })
        });
        a - b
    };
    let gap = gap_with(None);

    let mut names = FxHashSet::default();
    formula.for_each_name(&mut |name| _ = names.insert(name));
    let errors = names.into_iter().map(|name| gap_with(Some(name)) - gap);
    let error = errors.fold(0.0, f64::hypot);

    (gap.abs() >= error).then(|| is_true(op.apply(gap, 0.0)))
}
