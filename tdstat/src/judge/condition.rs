//! `--fail-if`: a comparison of nodes and metrics, tried in each scope and on each PMU.

use super::{Ruling, side::Side};
use crate::import::Job;
use rustc_hash::{FxHashMap, FxHashSet};
use shared::{
    Error, Result,
    catalog::{Catalog, MachineArgs, is_same_name},
    formula::{Expr, Op, is_true},
    record::{ALL, Mark, Origin, Record},
};

pub struct Condition {
    text: String,
    formula: Expr,
}

/// A node or a metric.
struct Metric<'a> {
    name: &'a str,
    origin: &'a Origin,
    /// Or why there is none to trust.
    value: Result<f64, &'a str>,
    is_counted: bool,
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self> {
        let example =
            "compare nodes, in percent, or metrics: --fail-if 'Memory_Bound > 30 | IPC < 1'";
        let refuse = |error: Error| {
            error
                .at(format_args!("--fail-if '{text:.200}'"))
                .with_fix(example)
        };
        let condition = Self {
            text: text.into(),
            formula: text
                .trim_end()
                .trim_end_matches('%')
                .parse()
                .map_err(refuse)?,
        };
        if !is_comparison(&condition.formula) {
            return Err(refuse(Error::usage(
                "it does not compare a node or metric with anything",
            )));
        }
        Ok(condition)
    }

    pub fn names(&self) -> Vec<&String> {
        let mut names = Vec::new();
        self.formula
            .for_each_name(&mut |name| names.extend((!names.contains(&name)).then_some(name)));
        names
    }

    pub(super) fn rule(&self, side: &Side, job: &Job) -> Result<Ruling> {
        let metrics: Vec<_> = side.records.iter().filter_map(Metric::of).collect();
        let names = self.names();
        let spellings: Vec<_> = names
            .iter()
            .map(|name| spellings(name, &metrics, side, job))
            .collect();
        let mut places: FxHashMap<_, Vec<&Metric>> = FxHashMap::default();
        metrics.iter().for_each(|metric| {
            places
                .entry((&metric.origin.scope, &metric.origin.pmu))
                .or_default()
                .push(metric)
        });
        let is_hybrid = metrics
            .iter()
            .any(|metric| metric.origin.pmu != metrics[0].origin.pmu);

        let (mut passes, mut lack) = (Vec::new(), None);
        // In the order of the records, and without the threads and CPUs that did nothing.
        let places = metrics
            .iter()
            .filter_map(|metric| places.remove(&(&metric.origin.scope, &metric.origin.pmu)));
        let busy = FxHashSet::from_iter(side.records.iter().filter_map(|record| match record {
            Record::Count(count) if count.value > Some(0.0) => {
                Some((&count.origin.scope, &count.origin.pmu))
            }
            _ => None,
        }));
        let is_idle = |place: &[&Metric]| {
            !place.iter().any(|metric| {
                metric.is_counted || busy.contains(&(&metric.origin.scope, &metric.origin.pmu))
            })
        };
        let has_work = metrics.iter().any(|metric| metric.is_counted);
        for place in places.filter(|place| !(has_work && is_idle(place))) {
            let find = |known: &Vec<String>| {
                place
                    .iter()
                    .copied()
                    .find(|metric| known.iter().any(|name| is_same_name(name, metric.name)))
            };
            let Some(found) = spellings.iter().map(find).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let value_of = |name: &String| {
                names
                    .iter()
                    .zip(&found)
                    .find(|(known, _)| **known == name)
                    .and_then(|(_, metric)| metric.value.ok())
            };
            let state = state(&found, is_hybrid);
            match decide(&self.formula, &|name| value_of(name).unwrap_or(f64::NAN)) {
                Some(true) => {
                    return Ok(Ruling {
                        passed: false,
                        message: format!("'{}' holds: {state}", self.text),
                    });
                }
                Some(false) => passes.push(state),
                None => lack = lack.or(Some(state)),
            }
        }
        let message = match (lack, &passes[..]) {
            (None, [state]) => state.clone(),
            (None, [state, rest @ ..]) => {
                format!("{state}, and nor in {} other scopes or PMUs", rest.len())
            }
            (lack, _) => {
                let missing = || {
                    format!(
                        "this run has no {}",
                        names
                            .iter()
                            .map(|name| name.as_str())
                            .collect::<Vec<_>>()
                            .join(" with ")
                    )
                };
                return Err(Error::unmeasurable(format!(
                    "'{}' lacks its numbers: {}",
                    self.text,
                    lack.unwrap_or_else(missing)
                )));
            }
        };
        Ok(Ruling {
            passed: true,
            message: format!("'{}' does not hold: {message}", self.text),
        })
    }
}

impl<'a> Metric<'a> {
    fn of(record: &'a Record) -> Option<Self> {
        let (name, origin, value, reason, marks) = match record {
            Record::Node(node) => (
                &node.name,
                &node.origin,
                node.value,
                &node.reason,
                &node.marks,
            ),
            Record::Value(value) => (
                &value.name,
                &value.origin,
                value.value,
                &value.reason,
                &value.marks,
            ),
            _ => return None,
        };
        let value = value.ok_or(reason.as_deref().unwrap_or("it was not measured"));
        Some(Self {
            name,
            origin,
            is_counted: value.is_ok(),
            value: if marks.contains(&Mark::Impossible) {
                Err("its value is impossible")
            } else {
                value
            },
        })
    }
}

/// The name, and those that the run's models have for the same metric. A saved run needs no catalog for its own names.
fn spellings(name: &str, metrics: &[Metric], side: &Side, job: &Job) -> Vec<String> {
    let mut known = vec![name.to_owned()];
    if !metrics.iter().any(|metric| is_same_name(metric.name, name)) {
        let of_run = MachineArgs {
            model: Some(side.run.cpuid.clone()),
            machine: None,
        };
        for catalog in [&job.machine, &of_run]
            .into_iter()
            .filter_map(|args| Catalog::open(&job.root, &job.folders, args).ok())
        {
            let found = catalog
                .machine
                .cores()
                .into_iter()
                .filter_map(|core| catalog.model(&core.name)?.metric(name));
            known.extend(
                found
                    .flat_map(|metric| metric.aliases.iter().chain([&metric.name]))
                    .cloned(),
            );
        }
    }
    known
}

fn state(metrics: &[&Metric], is_hybrid: bool) -> String {
    let each = metrics.iter().map(|metric| match metric.value {
        Ok(value) => format!("{} is {value:.2}", metric.name),
        Err(reason) => format!("{} is unknown ({reason})", metric.name),
    });
    let mut state = each.collect::<Vec<_>>().join(", ");
    if let Some(Metric { origin, .. }) = metrics.first() {
        state.extend((origin.scope != ALL).then(|| format!(" in {}", origin.scope)));
        state.extend(is_hybrid.then(|| format!(" on {}", origin.pmu)));
    }
    state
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

/// None where the answer depends on an unknown value, which a formula alone would take to be false.
fn decide(formula: &Expr, value_of: &impl Fn(&String) -> f64) -> Option<bool> {
    let Expr::Binary(op, parts) = formula else {
        return None;
    };
    if matches!(op, Op::Or | Op::Xor | Op::And) {
        return match (op, decide(&parts[0], value_of), decide(&parts[1], value_of)) {
            (Op::Or, Some(true), _) | (Op::Or, _, Some(true)) => Some(true),
            (_, a, b) => Some(is_true(op.apply(a?.into(), b?.into()))),
        };
    }
    let [a, b] = parts.each_ref().map(|part| part.evaluate(value_of));
    (!a.is_nan() && !b.is_nan()).then(|| is_true(op.apply(a, b)))
}
