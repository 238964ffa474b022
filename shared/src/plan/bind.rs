//! Binds the names in one PMU's formulas to events and numbers.
//!
//! A name is another metric, which is written out in place, a constant of the machine, or an event.
//! For an event that is not at hand, the model may have a substitute formula.

use super::metric_set::{Conditions, Supply};
use crate::{
    catalog::{Catalog, Metric, Model, Substitute, WITHHELD, constant, vendor::RETIRE_LATENCY},
    event::{Event, Purpose, Resolver},
    formula::{Expr, Op},
    machine::Machine,
    record::Mark,
};
use rustc_hash::FxHashMap;
use std::{cell::OnceCell, collections::BTreeSet, convert::Infallible, rc::Rc};

/// The vendors' metrics refer to one another about 8 deep.
const NESTING_LIMIT: usize = 32;

/// The most terms of a formula, with the metrics that it names written out. The vendors' largest
/// has a few thousand.
const TERM_LIMIT: usize = 100_000;

/// An event that occurs less often in a cycle is too rare to sample, and costs little: half a point
/// at a latency of 500 cycles.
const RARE: f64 = 1e-5;

/// The constants that grow with the machine.
const MACHINE_SIZES: [&str; 4] = [
    constant::SOCKETS,
    constant::DIES,
    constant::CORES,
    constant::CPUS,
];

/// A quantity that a formula reads, before its event has an id.
#[derive(Debug, Clone)]
pub(super) enum Input {
    Event(Rc<Event>),
    /// The number of boxes that an uncore event is summed over.
    Sources(Rc<Event>),
    /// The mean retire latency of an event.
    Latency(Rc<Event>),
    Duration,
}

/// A formula whose names are all bound.
#[derive(Debug, Clone)]
pub(super) struct Bound {
    pub formula: Expr<Input>,
    pub marks: BTreeSet<Mark>,
    /// The power by which the value depends on the size of the machine.
    pub size_degree: i32,
}

impl Bound {
    /// Wraps a formula that has no caveats, and holds for any part of the machine.
    fn plain(formula: Expr<Input>) -> Self {
        Self {
            formula,
            marks: BTreeSet::new(),
            size_degree: 0,
        }
    }
}

/// Whether a core runs two threads, which changes many formulas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Smt {
    Off,
    On,
}

impl Smt {
    pub fn of(machine: &Machine) -> Self {
        if machine.smt { Self::On } else { Self::Off }
    }

    pub fn opposite(self) -> Self {
        match self {
            Self::Off => Self::On,
            Self::On => Self::Off,
        }
    }
}

/// A formula, or the reason why it can have no value.
pub(super) type Binding = Result<Bound, String>;

/// Binds the formulas of one PMU's model, and each name only once.
pub(super) struct Binder<'a> {
    resolver: Resolver<'a>,
    pmu: &'a str,
    model: &'a Model,
    conditions: Conditions<'a>,
    smt: Smt,
    /// The events of the requests.
    requested: &'a [Event],
    metrics: FxHashMap<&'a str, &'a Metric>,
    /// The model that needs only the topdown events.
    plain_model: OnceCell<Model>,
    bindings: FxHashMap<String, Binding>,
    /// The names that are being bound, outermost first.
    in_progress: Vec<String>,
    /// The substitutes that stood in for missing events.
    pub used_substitutes: Vec<&'a Substitute>,
}

impl<'a> Binder<'a> {
    pub fn new(
        catalog: &'a Catalog,
        pmu: &'a str,
        model: &'a Model,
        conditions: Conditions<'a>,
        smt: Smt,
        requested: &'a [Event],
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
            requested,
            metrics: model
                .metrics
                .iter()
                .map(|metric| (metric.name.as_str(), metric))
                .collect(),
            plain_model: OnceCell::new(),
            bindings: FxHashMap::default(),
            in_progress: Vec::new(),
            used_substitutes: Vec::new(),
        }
    }

    /// Parses a formula, and binds each name in it.
    pub fn bind_formula(&mut self, text: &str) -> Binding {
        let parsed = text.parse::<Expr>().map_err(|error| error.message)?;

        let mut marks = BTreeSet::new();
        let mut terms = 0;
        let mut uses_size = false;
        let formula = parsed.substitute(&mut |name| {
            let bound = self.bind_name(name)?;
            marks.extend(bound.marks);
            uses_size |= bound.size_degree != 0;
            bound.formula.for_each_name(&mut |_| terms += 1);
            if terms > TERM_LIMIT {
                return Err(format!("it has more than {TERM_LIMIT} terms"));
            }
            Ok(bound.formula)
        })?;

        // The size may cancel out, as in a ratio of two rates for each socket.
        let size_degree = if uses_size {
            parsed
                .degree(&|name| self.size_degree_of(name))
                .unwrap_or(1)
        } else {
            0
        };
        Ok(Bound {
            formula,
            marks,
            size_degree,
        })
    }

    /// Binds the name of a metric, a constant or an event.
    pub fn bind_name(&mut self, name: &str) -> Binding {
        if let Some(binding) = self.bindings.get(name) {
            return binding.clone();
        }
        let is_recursive = self.in_progress.iter().any(|outer| outer == name);
        if is_recursive || self.in_progress.len() == NESTING_LIMIT {
            // A substitute may use the event that it stands in for.
            return self.event(name).map(Bound::plain);
        }

        self.in_progress.push(name.into());
        let binding = if let Some(metric) = self.metrics.get(name) {
            self.metric(metric)
        } else if name.starts_with('#') || name.ends_with(')') {
            self.constant(name).map(|value| Bound {
                size_degree: MACHINE_SIZES.contains(&name).into(),
                ..Bound::plain(value)
            })
        } else {
            self.event_or_substitute(name)
        };
        self.in_progress.pop();

        self.bindings.insert(name.into(), binding.clone());
        binding
    }

    fn size_degree_of(&self, name: &str) -> i32 {
        match self.bindings.get(name) {
            Some(Ok(bound)) => bound.size_degree,
            _ => 0,
        }
    }

    fn metric(&mut self, metric: &Metric) -> Binding {
        let mut bound = match self.with_latencies(metric) {
            Some(bound) => bound,
            None => self
                .bind_formula(&metric.formula)
                .or_else(|reason| self.uncorrected(metric).ok_or(reason))?,
        };

        if metric.core_wide && self.counts_one_sibling() {
            bound.marks.insert(Mark::SmtEstimate);
        }
        if metric.default_latency {
            bound.marks.insert(Mark::DefaultLatency);
        }
        Ok(bound)
    }

    /// Binds a node to the retire latencies that the run may measure. Where the vendor has nothing
    /// to take their place, a rare event without a latency costs nothing.
    fn with_latencies(&mut self, metric: &Metric) -> Option<Bound> {
        let mut bound = self.bind_formula(metric.latency_formula.as_ref()?).ok()?;
        if !metric.formula.contains(RETIRE_LATENCY) {
            return Some(bound);
        }

        let cycles = self.bind_name(&self.model.cycles).ok()?.formula;
        let few = Expr::binary(Op::Multiply, cycles, Expr::Number(RARE));
        let Ok(formula) = bound.formula.substitute(&mut |input| {
            let name = Expr::Name(input.clone());
            let Input::Latency(event) = input else {
                return Ok::<_, Infallible>(name);
            };
            let count = Expr::Name(Input::Event(event.clone()));
            let is_rare = Expr::binary(Op::Less, count, few.clone());
            let stand_in = Expr::choice(is_rare, Expr::Number(0.0), Expr::Number(f64::NAN));
            Ok(name.or_else(stand_in))
        });
        bound.formula = formula;
        Some(bound)
    }

    /// Binds a node of level 1 or 2 to the topdown events alone. perf's own listings have those,
    /// but not the events that correct them by a fraction of a point.
    fn uncorrected(&mut self, metric: &Metric) -> Option<Bound> {
        if !(1..=2).contains(&metric.level) || self.available("topdown-retiring").is_err() {
            return None;
        }
        let model = self
            .plain_model
            .get_or_init(|| self.resolver.catalog.plain_model());
        let formula = model.metric(&metric.name)?.formula.clone();

        let mut bound = self.bind_formula(&formula).ok()?;
        bound.marks.insert(Mark::Substituted);
        Some(bound)
    }

    /// Tells whether the counts are those of one thread of a core that has two.
    fn counts_one_sibling(&self) -> bool {
        self.smt == Smt::On && !self.conditions.core_wide
    }

    /// Binds a `#` constant, or a call of `source_count` or `has_event`.
    fn constant(&self, name: &str) -> Result<Expr<Input>, String> {
        if let Some(event) = argument_of("source_count", name) {
            return Ok(Expr::Name(Input::Sources(self.available(event)?.into())));
        }
        if let Some(event) = argument_of("has_event", name) {
            return Ok(Expr::Number(self.available(event).is_ok().into()));
        }

        let machine = &self.resolver.catalog.machine;
        let if_known = |count: usize| (count > 0).then_some(count as f64);
        let number = match name {
            constant::DURATION_S => return Ok(Expr::Name(Input::Duration)),
            constant::SMT_ON => Some((self.smt == Smt::On).into()),
            constant::CORE_WIDE => Some(self.conditions.core_wide.into()),
            // A plan for another machine needs the events, and not the value.
            constant::TSC_HZ
                if machine.root().is_none()
                    && matches!(self.conditions.supply, Supply::Machine { .. }) =>
            {
                machine.tsc_hz.or(Some(f64::NAN))
            }
            constant::TSC_HZ => machine.tsc_hz,
            constant::SOCKETS => if_known(machine.socket_count()),
            constant::DIES => if_known(machine.die_count()),
            constant::CORES => if_known(machine.core_count()),
            constant::CPUS => Some(machine.online.len() as f64),
            _ => None,
        };
        number
            .map(Expr::Number)
            .ok_or_else(|| format!("`{name}` is not known for this machine"))
    }

    fn event_or_substitute(&mut self, name: &str) -> Binding {
        if matches!(self.conditions.supply, Supply::Samples)
            && let Some(formula) = self.resolver.catalog.sampled_form(self.pmu, name)
            && let Ok(bound) = self.bind_formula(&formula)
        {
            return Ok(bound);
        }

        let event = self.event(name);
        // One thread's share of a core-wide event is estimated. But a file that holds such an
        // event was measured for whole cores.
        let prefers_per_thread =
            self.counts_one_sibling() && !matches!(self.conditions.supply, Supply::Requests);

        let mut withheld = None;
        for substitute in &self.model.substitutes {
            let applies = substitute.event.eq_ignore_ascii_case(name)
                && (event.is_err() || (substitute.per_thread && prefers_per_thread));
            if !applies {
                continue;
            }
            match self.bind_formula(&substitute.formula) {
                Ok(mut bound) if substitute.per_thread => {
                    bound.marks.insert(Mark::SmtEstimate);
                    return Ok(bound);
                }
                Ok(mut bound) => {
                    bound.marks.insert(Mark::Substituted);
                    self.used_substitutes.push(substitute);
                    return Ok(bound);
                }
                Err(reason) if reason.ends_with(WITHHELD) => withheld = Some(reason),
                Err(_) => {}
            }
        }

        event.map(Bound::plain).map_err(|reason| {
            withheld
                .or_else(|| self.resolver.why_absent(name))
                .unwrap_or(reason)
        })
    }

    fn event(&self, name: &str) -> Result<Expr<Input>, String> {
        if let Some(event) = name.strip_suffix(RETIRE_LATENCY) {
            return self.latency(event);
        }

        let event = Rc::new(self.available(name)?);
        let count = Expr::Name(Input::Event(event.clone()));
        Ok(if event.box_mean {
            Expr::binary(Op::Divide, count, Expr::Name(Input::Sources(event)))
        } else {
            count
        })
    }

    /// Binds the retire latency of an event, which only its precise samples tell.
    fn latency(&self, event: &str) -> Result<Expr<Input>, String> {
        let pmu = self.resolver.catalog.machine.pmu(self.pmu);
        let is_precise = pmu.and_then(|pmu| pmu.cap("max_precise")).unwrap_or(0) > 0;
        let lack = match self.conditions.supply {
            _ if !is_precise => "which takes precise samples, and this machine has none",
            Supply::Machine {
                has_latencies: true,
                ..
            } => return Ok(Expr::Name(Input::Latency(self.available(event)?.into()))),
            _ => "which tddrill measures when it samples",
        };
        Err(format!("it needs the retire latency of {event}, {lack}"))
    }

    /// Resolves an event that the formulas may use, or tells why they may not.
    fn available(&self, name: &str) -> Result<Event, String> {
        let event = self
            .resolver
            .one(self.pmu, name, &mut Vec::new())
            .map_err(|error| error.message)?;
        if let Some(reason) = self.resolver.catalog.why_silent(&event) {
            return Err(reason);
        }
        let identity = event.identity();

        if let Supply::Machine { refused, .. } | Supply::Asked { refused } = self.conditions.supply
            && let Some((_, reason)) = refused.iter().find(|(other, _)| *other == identity)
        {
            return Err(reason.clone());
        }

        if matches!(self.conditions.supply, Supply::Samples) {
            let counters = self.resolver.catalog.counters(self.pmu);
            let config = event.attr.config[0];
            if counters.slots == Some(config) || counters.slot_metrics.contains(&config) {
                return Err(format!("{name} cannot be sampled"));
            }
            return Ok(event);
        }

        let is_supplied = matches!(self.conditions.supply, Supply::Machine { .. })
            || self
                .requested
                .iter()
                .any(|other| other.identity() == identity);
        if !is_supplied {
            return Err(format!("{name} was not counted"));
        }
        Ok(event)
    }
}

/// Returns the argument, if `call` is `function(argument)`.
fn argument_of<'a>(function: &str, call: &'a str) -> Option<&'a str> {
    call.strip_prefix(function)?
        .strip_prefix('(')?
        .strip_suffix(')')
}
