//! The names in one PMU's formulas, into events and numbers.

use super::metric_set::{Conditions, Supply};
use crate::{
    catalog::{Catalog, Metric, Model, Substitute, constant},
    event::{Event, Purpose, Resolver},
    formula::{Expr, Op},
    record::Mark,
};
use rustc_hash::FxHashMap;
use std::{cell::OnceCell, collections::BTreeSet, rc::Rc};

/// The vendors' metrics refer to one another about 8 deep.
const NESTING_LIMIT: usize = 32;

/// Of a formula with the metrics that it names written out. The vendors' largest has a few thousand.
const TERM_LIMIT: usize = 100_000;

const EXTENTS: [&str; 4] = [
    constant::SOCKETS,
    constant::DIES,
    constant::CORES,
    constant::CPUS,
];

#[derive(Debug, Clone)]
pub(super) enum Input {
    Event(Rc<Event>),
    /// The number of boxes that an uncore event is summed over.
    Sources(Rc<Event>),
    Duration,
}

#[derive(Debug, Clone)]
pub(super) struct Bound {
    pub formula: Expr<Input>,
    pub marks: BTreeSet<Mark>,
    /// The power by which its value depends on the size of the machine.
    pub extent: i32,
}

/// A formula, or the reason why it can have no value.
pub(super) type Binding = Result<Bound, String>;

pub(super) struct Binder<'a> {
    resolver: Resolver<'a>,
    pmu: &'a str,
    model: &'a Model,
    conditions: Conditions<'a>,
    smt: bool,
    /// The events of the requests.
    given: &'a [Event],
    metrics: FxHashMap<&'a str, &'a Metric>,
    plain: OnceCell<Model>,
    bound: FxHashMap<String, Binding>,
    /// The names that are being bound, outermost first.
    open: Vec<String>,
    /// The substitutes that stood in for missing events.
    pub stand_ins: Vec<&'a Substitute>,
}

impl<'a> Binder<'a> {
    pub fn new(
        catalog: &'a Catalog,
        (pmu, model): (&'a str, &'a Model),
        conditions: Conditions<'a>,
        smt: bool,
        given: &'a [Event],
    ) -> Self {
        Self {
            resolver: Resolver {
                catalog,
                purpose: Purpose::Count,
                privilege: conditions.privilege,
            },
            pmu,
            model,
            conditions,
            smt,
            given,
            metrics: model
                .metrics
                .iter()
                .map(|metric| (metric.name.as_str(), metric))
                .collect(),
            plain: OnceCell::new(),
            bound: FxHashMap::default(),
            open: Vec::new(),
            stand_ins: Vec::new(),
        }
    }

    pub fn formula(&mut self, text: &str) -> Binding {
        let (mut marks, mut terms, mut has_extent) = (BTreeSet::new(), 0, false);
        let parsed = text.parse::<Expr>().map_err(|error| error.message)?;
        let formula = parsed.substitute(&mut |name| {
            let bound = self.name(name)?;
            marks.extend(bound.marks);
            has_extent |= bound.extent != 0;
            bound.formula.for_each_name(&mut |_| terms += 1);
            if terms > TERM_LIMIT {
                Err(format!("it has more than {TERM_LIMIT} terms"))
            } else {
                Ok(bound.formula)
            }
        })?;
        let extent_of = |name: &String| {
            self.bound
                .get(name)
                .and_then(|it| it.as_ref().ok())
                .map_or(0, |it| it.extent)
        };
        let extent = if has_extent {
            parsed.degree(&extent_of).unwrap_or(1)
        } else {
            0
        };
        Ok(Bound {
            formula,
            marks,
            extent,
        })
    }

    pub fn name(&mut self, name: &str) -> Binding {
        if let Some(binding) = self.bound.get(name) {
            return binding.clone();
        }
        if self.open.iter().any(|open| open == name) || self.open.len() == NESTING_LIMIT {
            // A substitute may use the event that it stands in for.
            return self.event(name).map(plain);
        }
        self.open.push(name.into());
        let binding = match self.metrics.get(name) {
            Some(metric) => self.metric(metric),
            None if name.starts_with('#') || name.ends_with(')') => {
                self.constant(name).map(|value| Bound {
                    extent: EXTENTS.contains(&name).into(),
                    ..plain(value)
                })
            }
            None => self.event_or_substitute(name),
        };
        self.open.pop();
        self.bound.insert(name.into(), binding.clone());
        binding
    }

    fn metric(&mut self, metric: &Metric) -> Binding {
        let mut bound = self
            .formula(&metric.formula)
            .or_else(|reason| self.uncorrected(metric).ok_or(reason))?;
        bound
            .marks
            .extend((metric.core_wide && self.is_one_sibling()).then_some(Mark::SmtEstimate));
        bound
            .marks
            .extend(metric.default_latency.then_some(Mark::DefaultLatency));
        Ok(bound)
    }

    /// perf's own listings have the topdown events, but not those that correct them by a fraction of a point.
    fn uncorrected(&mut self, metric: &Metric) -> Option<Bound> {
        if !(1..=2).contains(&metric.level) || self.available("topdown-retiring").is_err() {
            return None;
        }
        let plain = self
            .plain
            .get_or_init(|| self.resolver.catalog.plain_model())
            .metric(&metric.name)?;
        let mut bound = self.formula(&plain.formula.clone()).ok()?;
        bound.marks.insert(Mark::Substituted);
        Some(bound)
    }

    fn is_one_sibling(&self) -> bool {
        self.smt && !self.conditions.core_wide
    }

    fn constant(&mut self, name: &str) -> Result<Expr<Input>, String> {
        let machine = &self.resolver.catalog.machine;
        let distinct = |key: fn(&crate::record::CpuPlace) -> [u32; 3]| {
            let count = machine
                .topology()
                .iter()
                .map(key)
                .collect::<BTreeSet<_>>()
                .len();
            (count > 0).then_some(count as f64)
        };
        let argument = |function| {
            name.strip_prefix(function)?
                .strip_prefix('(')?
                .strip_suffix(')')
        };
        if let Some(event) = argument("source_count") {
            return self
                .available(event)
                .map(|event| Expr::Name(Input::Sources(event.into())));
        }
        let number = match name {
            constant::DURATION_S => return Ok(Expr::Name(Input::Duration)),
            constant::SMT_ON => Some(self.smt.into()),
            constant::CORE_WIDE => Some(self.conditions.core_wide.into()),
            // A plan for another machine needs the events, and not the value.
            constant::TSC_HZ
                if machine.root().is_none()
                    && matches!(self.conditions.supply, Supply::Machine { .. }) =>
            {
                machine.tsc_hz.or(Some(f64::NAN))
            }
            constant::TSC_HZ => machine.tsc_hz,
            constant::SOCKETS => distinct(|cpu| [cpu.socket, 0, 0]),
            constant::DIES => distinct(|cpu| [cpu.socket, cpu.die, 0]),
            constant::CORES => distinct(|cpu| [cpu.socket, cpu.die, cpu.core]),
            constant::CPUS => Some(machine.online.len() as f64),
            _ => argument("has_event").map(|event| self.available(event).is_ok().into()),
        };
        number
            .map(Expr::Number)
            .ok_or_else(|| format!("`{name}` is not known for this machine"))
    }

    fn event_or_substitute(&mut self, name: &str) -> Binding {
        let (model, one_sibling) = (self.model, self.is_one_sibling());
        let substitutes = || {
            model
                .substitutes
                .iter()
                .filter(|substitute| substitute.event.eq_ignore_ascii_case(name))
        };
        let event = self.event(name);
        // A file that holds a core-wide event was measured for whole cores.
        let is_estimated = |substitute: &Substitute| {
            substitute.per_thread
                && one_sibling
                && (event.is_err() || !matches!(self.conditions.supply, Supply::Requests))
        };
        let usable: Vec<_> = substitutes()
            .filter(|substitute| event.is_err() || is_estimated(substitute))
            .collect();
        for substitute in usable {
            if let Ok(mut bound) = self.formula(&substitute.formula) {
                if substitute.per_thread {
                    bound.marks.insert(Mark::SmtEstimate);
                } else {
                    bound.marks.insert(Mark::Substituted);
                    self.stand_ins.push(substitute);
                }
                return Ok(bound);
            }
        }
        event
            .map(plain)
            .map_err(|reason| self.resolver.why_absent(name).unwrap_or(reason))
    }

    fn event(&self, name: &str) -> Result<Expr<Input>, String> {
        if let Some(event) = name.strip_suffix(":retire_latency") {
            return Err(format!(
                "it needs the retire latency of {event}, for which the vendor gives no default"
            ));
        }
        let event = Rc::new(self.available(name)?);
        let count = Expr::Name(Input::Event(event.clone()));
        Ok(if event.box_mean {
            Expr::binary(Op::Divide, count, Expr::Name(Input::Sources(event)))
        } else {
            count
        })
    }

    fn available(&self, name: &str) -> Result<Event, String> {
        let event = self
            .resolver
            .one(self.pmu, name, &mut Vec::new())
            .map_err(|error| error.message)?;
        let identity = event.identity();
        if let Supply::Machine { refused } | Supply::Asked { refused } = self.conditions.supply
            && let Some((_, reason)) = refused.iter().find(|(other, _)| *other == identity)
        {
            return Err(reason.clone());
        }
        let is_there = matches!(self.conditions.supply, Supply::Machine { .. })
            || self.given.iter().any(|given| given.identity() == identity);
        if is_there {
            Ok(event)
        } else {
            Err(format!("{name} was not counted"))
        }
    }
}

fn plain(formula: Expr<Input>) -> Bound {
    Bound {
        formula,
        marks: BTreeSet::new(),
        extent: 0,
    }
}
