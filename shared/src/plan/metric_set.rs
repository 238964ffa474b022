//! The metrics that are wanted, with their formulas bound to events.

pub use super::select::Selection;

use super::{
    bind::{Binder, Binding, Input, Smt},
    causes::BoundCause,
    rows::RowBuilder,
};
use crate::{
    Error, Result,
    catalog::{Catalog, Model, SOFTWARE, WITHHELD},
    event::{Event, Identity, Privilege, Request},
    formula::{Expr, Op},
    kernel::Attr,
    record::{self, Mark, Note, NoteCode},
};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The most events that may be asked for: three times what the largest catalog has for one CPU.
const EVENT_LIMIT: usize = 20_000;

/// An index into [`MetricSet::events`].
pub type EventId = usize;

/// Which events the formulas may use.
#[derive(Clone, Copy)]
pub enum Supply<'a> {
    /// Formulas may use all that the machine has.
    Machine {
        /// The events that the kernel would not open, each with its reason.
        refused: &'a [(Identity, String)],
        /// Whether a sampler measures retire latencies in the same run.
        has_latencies: bool,
    },
    /// Formulas may use only the events of the requests. An empty selection then means every node
    /// that those allow.
    Asked {
        /// The events that the kernel would not open, each with its reason.
        refused: &'a [(Identity, String)],
    },
    /// Formulas may use only the events of an imported file, which also tell whether SMT was on. An
    /// empty selection means every node that they allow.
    Requests,
    /// Formulas may use all that the machine can sample.
    Samples,
}

/// The circumstances of a measurement that decide how formulas are bound.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    /// Which events the formulas may use.
    pub supply: Supply<'a>,
    /// The modes that the formulas' events count in.
    pub privilege: Privilege,
    /// Whether both threads of each core are counted and summed.
    pub core_wide: bool,
    /// Whether the software model is used, and not the core PMUs'.
    pub software: bool,
}

/// A quantity that a bound formula reads from the totals.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Term {
    /// An event's count.
    Event(EventId),
    /// The number of boxes that an event is summed over.
    Sources(EventId),
    /// The mean retire latency of an event, in cycles.
    Latency(EventId),
    /// The length of the run or interval, in seconds.
    Duration,
}

/// An event that the user asked for by name.
#[derive(Debug, Clone)]
pub struct Asked {
    /// The event's name, as the user wrote it.
    pub name: String,
    /// The event that is counted for it.
    pub id: EventId,
    /// The unit of its value; empty for a plain count.
    pub unit: String,
    /// Its value, from those of [`MetricSet::events`]. Another spelling of the same event can have
    /// another scale.
    pub formula: Expr<Term>,
}

/// A metric of one PMU, with its formula over the events of a [`MetricSet`].
#[derive(Debug, Clone)]
pub struct BoundMetric {
    /// The metric's name in its model.
    pub name: String,
    /// The PMU whose model has the metric.
    pub pmu: String,
    /// The names from level 1 down to this node; empty for a metric outside the tree.
    pub path: Vec<String>,
    /// The node's parent or a cause's node, as an earlier index into [`MetricSet::rows`].
    pub parent: Option<usize>,
    /// The unit of the value or, for a node, the quantity that it is a percentage of.
    pub unit: String,
    /// What the metric means.
    pub description: String,
    /// Whether the metric is reported. One that only a threshold needs is not.
    pub shown: bool,
    /// The events that its value needs, sorted.
    pub events: Vec<EventId>,
    /// Those of them whose retire latencies it takes where they are measured.
    pub latencies: BTreeSet<EventId>,
    /// The formula, or why there can be no value.
    pub formula: Result<Expr<Term>, String>,
    /// The condition under which a node matters, over indexes into [`MetricSet::rows`].
    pub threshold: Option<Expr<usize>>,
    /// The caveats that hold for every value of the metric.
    pub marks: BTreeSet<Mark>,
    /// Whether the formula divides or multiplies by the number of sockets or CPUs, so that it does
    /// not hold for a part of them.
    pub of_whole_machine: bool,
}

/// The absolute quantities of one PMU, which its nodes are shares of.
#[derive(Debug, Clone)]
pub struct Whole {
    /// The core PMU, or the software PMU.
    pub pmu: String,
    /// The formula for the slots, if their events are at hand.
    pub slots: Option<Expr<Term>>,
    /// The event that counts cycles, if it is at hand.
    pub cycles: Option<EventId>,
    /// The event that counts instructions, if it is at hand.
    pub instructions: Option<EventId>,
}

/// All that a run is to count and compute.
#[derive(Debug, Clone, Default)]
pub struct MetricSet {
    /// The events to count, with each [`Identity`] once.
    pub events: Vec<Event>,
    /// The events of the requests, in their order.
    pub asked: Vec<Asked>,
    /// The user's own groups, which stay whole.
    pub groups: Vec<Vec<EventId>>,
    /// The metrics, with those of one PMU together. A *row* is an index into this list.
    pub rows: Vec<BoundMetric>,
    /// The causes that may lie behind the last nodes, where the vendor's tree ends early.
    pub causes: Vec<BoundCause>,
    /// The absolute quantities of each PMU whose tree is wanted.
    pub wholes: Vec<Whole>,
    /// Where the formulas came from.
    pub model: record::Model,
    /// What the user should know of how the metrics were bound and packed.
    pub notes: Vec<Note>,
    /// The events that are opened twice, because a counter of their PMU stands still.
    pub doubled: Vec<Attr>,
    /// The events that counted nothing in the trial of the fullest turn.
    pub zeros_in_trial: Vec<EventId>,
    /// The PMUs on which another user holds the one counter of `slots`.
    pub slots_held: Vec<String>,
    /// The other events whose one counter another user holds. No plan has them.
    pub shut_out: Vec<EventId>,
    ids: FxHashMap<Identity, EventId>,
}

impl BoundMetric {
    /// Tells whether the metric has no formula because the machine withholds one of its events.
    pub fn is_withheld(&self) -> bool {
        matches!(&self.formula, Err(reason) if reason.ends_with(WITHHELD))
    }
}

impl Whole {
    /// Returns the event that counts the slots, unless the model computes them from others.
    pub(crate) fn slots_event(&self) -> Option<EventId> {
        match self.slots {
            Some(Expr::Name(Term::Event(id))) => Some(id),
            _ => None,
        }
    }
}

impl MetricSet {
    /// Gathers the events of `requests`, and the metrics of `selection` with the events that they
    /// need. Fails on a name that no model has, or on too many events.
    pub fn build(
        catalog: &Catalog,
        requests: &[Request],
        selection: &Selection,
        conditions: Conditions,
    ) -> Result<Self> {
        let mut requested = Self::default();
        for request in requests {
            requested.add_request(request);
        }
        let count = requested.events.len();
        if count > EVENT_LIMIT {
            let message = format!("{count} events are more than the limit of {EVENT_LIMIT}");
            return Err(Error::usage(message));
        }

        let may_imply_nodes = !matches!(conditions.supply, Supply::Machine { .. })
            && requested.has_two_events_on_a_core(catalog);
        if selection.is_empty() && !may_imply_nodes {
            return Ok(requested);
        }

        let models = models_for(catalog, conditions);
        selection.check(
            catalog,
            &Vec::from_iter(models.iter().map(|(_, model)| *model)),
        )?;

        let smt = Smt::of(&catalog.machine);
        let metric_set = requested.with_metrics(catalog, &models, selection, conditions, smt);
        if matches!(conditions.supply, Supply::Requests) {
            // A file does not say whether SMT was on. The setting that uses more of it wins.
            let other =
                requested.with_metrics(catalog, &models, selection, conditions, smt.opposite());
            if other.events_in_use() > metric_set.events_in_use() {
                return Ok(other);
            }
        }
        Ok(metric_set)
    }

    /// Returns the id of an event, which is added if it is new.
    pub fn add(&mut self, event: Event) -> EventId {
        *self.ids.entry(event.identity()).or_insert_with(|| {
            self.events.push(event);
            self.events.len() - 1
        })
    }

    /// Tells whether any node can have a value.
    pub fn has_tree(&self) -> bool {
        self.rows
            .iter()
            .any(|row| !row.path.is_empty() && row.formula.is_ok())
    }

    /// Tells whether the machine withholds all of level 1, without which no deeper node can be
    /// ranked.
    pub fn is_top_withheld(&self) -> bool {
        let top = || self.rows.iter().filter(|row| row.path.len() == 1);
        top().any(BoundMetric::is_withheld) && top().all(|row| row.formula.is_err())
    }

    /// Takes the formula from each metric that needs an event, for this reason.
    pub fn give_up(&mut self, id: EventId, reason: &str) {
        for row in &mut self.rows {
            if row.events.contains(&id) {
                row.formula = Err(reason.into());
                row.events.clear();
                row.latencies.clear();
            }
        }
    }

    /// Returns a note on how to get the levels that were asked for, if the built-in model does not
    /// have them.
    pub fn lacks_depth(&self, catalog: &Catalog, selection: &Selection) -> Option<Note> {
        if self.model.source != "built-in" {
            return None;
        }
        let ends_early = catalog.machine.cores().iter().any(|core| {
            let model = catalog.model(&core.name);
            model.is_some_and(|model| model.ends_above(selection.depth()))
        });
        if !ends_early {
            return None;
        }

        let message = "The built-in model has only the top of the tree.";
        Some(Note::new(NoteCode::NoCatalog, message).with_fix(catalog.fetch_hint()?))
    }

    /// Returns the absolute quantities of a PMU, if its tree is wanted.
    pub(crate) fn whole(&self, pmu: &str) -> Option<&Whole> {
        self.wholes.iter().find(|whole| whole.pmu == pmu)
    }

    /// Tells whether any node could be computed, since each is a ratio of events.
    fn has_two_events_on_a_core(&self, catalog: &Catalog) -> bool {
        catalog.machine.cores().iter().any(|core| {
            self.events
                .iter()
                .filter(|event| event.pmu == core.name)
                .count()
                > 1
        })
    }

    fn events_in_use(&self) -> usize {
        self.rows
            .iter()
            .flat_map(|row| &row.events)
            .collect::<BTreeSet<_>>()
            .len()
    }

    fn add_request(&mut self, request: &Request) {
        let mut group = Vec::new();
        for event in &request.events {
            let id = self.add(event.clone());
            let mut formula = self.count_of(event);
            if event.box_mean {
                formula = Expr::binary(Op::Divide, formula, Expr::Name(Term::Sources(id)));
            }
            self.asked.push(Asked {
                name: event.name.clone(),
                id,
                unit: event.unit.clone(),
                formula,
            });
            if !group.contains(&id) {
                group.push(id);
            }
        }

        if request.grouped {
            self.groups.push(group);
        }
    }

    /// Returns a copy of this set with the selected metrics of each PMU's model.
    fn with_metrics(
        &self,
        catalog: &Catalog,
        models: &[(&str, &Model)],
        selection: &Selection,
        conditions: Conditions,
        smt: Smt,
    ) -> Self {
        let mut metric_set = self.clone();
        for &(pmu, model) in models {
            let binder = Binder::new(catalog, pmu, model, conditions, smt, &self.events);
            RowBuilder::new(&mut metric_set, binder, pmu, model).add_selected(selection);
        }
        metric_set
    }

    /// Adds the events of a bound formula, and returns it as a metric outside the tree that is not
    /// shown.
    pub(super) fn bound_metric(&mut self, name: &str, pmu: &str, binding: Binding) -> BoundMetric {
        let marks = binding
            .as_ref()
            .map(|bound| bound.marks.clone())
            .unwrap_or_default();
        let of_whole_machine = binding.as_ref().is_ok_and(|bound| bound.size_degree != 0);
        let formula = self.add_formula(binding);

        BoundMetric {
            name: name.into(),
            pmu: pmu.into(),
            path: Vec::new(),
            parent: None,
            unit: String::new(),
            description: String::new(),
            shown: false,
            events: formula.as_ref().map(sorted_events).unwrap_or_default(),
            latencies: formula.as_ref().map(latencies_in).unwrap_or_default(),
            formula,
            threshold: None,
            marks,
            of_whole_machine,
        }
    }

    /// Adds the events of a bound formula, and returns the formula over their ids.
    pub(super) fn add_formula(&mut self, binding: Binding) -> Result<Expr<Term>, String> {
        let formula = binding?.formula;
        // The time cancels out of a frequency, and an imported file may not tell it.
        let is_timeless =
            formula.degree(&|input| matches!(input, Input::Duration).into()) == Some(0);

        formula.substitute(&mut |input| {
            Ok(match input {
                Input::Event(event) => self.count_of(event),
                Input::Sources(event) => Expr::Name(Term::Sources(self.add(Event::clone(event)))),
                Input::Latency(event) => Expr::Name(Term::Latency(self.add(Event::clone(event)))),
                Input::Duration if is_timeless => Expr::Number(1.0),
                Input::Duration => Expr::Name(Term::Duration),
            })
        })
    }

    /// Returns the formula for an event's count, and adds the event if it is new. Its scale may
    /// differ from that of the spelling that was added first.
    fn count_of(&mut self, event: &Event) -> Expr<Term> {
        let id = match self.ids.get(&event.identity()) {
            Some(&id) => id,
            None => self.add(event.clone()),
        };

        let count = Expr::Name(Term::Event(id));
        let factor = event.scale.unwrap_or(1.0) / self.events[id].scale.unwrap_or(1.0);
        if factor == 1.0 {
            count
        } else {
            Expr::binary(Op::Multiply, count, Expr::Number(factor))
        }
    }
}

/// Returns each PMU that has a model to use, with that model.
fn models_for<'a>(catalog: &'a Catalog, conditions: Conditions) -> Vec<(&'a str, &'a Model)> {
    let pmus = if conditions.software {
        vec![SOFTWARE]
    } else {
        let cores = catalog.machine.cores();
        cores.into_iter().map(|core| core.name.as_str()).collect()
    };
    pmus.into_iter()
        .filter_map(|pmu| Some((pmu, catalog.model(pmu)?)))
        .collect()
}

fn sorted_events(formula: &Expr<Term>) -> Vec<EventId> {
    let mut events = BTreeSet::new();
    formula.for_each_name(&mut |term| {
        if let Term::Event(id) | Term::Sources(id) | Term::Latency(id) = term {
            events.insert(*id);
        }
    });
    events.into_iter().collect()
}

fn latencies_in(formula: &Expr<Term>) -> BTreeSet<EventId> {
    let mut events = BTreeSet::new();
    formula.for_each_name(&mut |term| {
        if let Term::Latency(id) = term {
            events.insert(*id);
        }
    });
    events
}
