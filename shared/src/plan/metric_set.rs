//! The metrics that are wanted, with their formulas bound to events.

pub use super::select::Selection;

use super::{
    bind::{Binder, Binding, Input},
    select::{parent_of, position},
};
use crate::{
    Error, Result,
    catalog::{Catalog, Model, SOFTWARE},
    event::{Event, Identity, Privilege, Request},
    formula::{Expr, Op},
    machine::Pmu,
    record::{self, Mark, Note, NoteCode},
};
use rustc_hash::FxHashMap;
use std::{collections::BTreeSet, convert::Infallible};

/// Three times what the largest catalog has for one CPU.
const EVENT_LIMIT: usize = 20_000;

/// An index into `MetricSet::events`.
pub type EventId = usize;

/// Which events the formulas may use. `refused` are those that the kernel would not open, each with its reason.
#[derive(Clone, Copy)]
pub enum Supply<'a> {
    /// All that the machine has.
    Machine { refused: &'a [(Identity, String)] },
    /// Only those of the requests. An empty selection then means every node that they allow.
    Asked { refused: &'a [(Identity, String)] },
    /// The same for an imported file, whose events also tell whether SMT was on.
    Requests,
}

#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub supply: Supply<'a>,
    pub privilege: Privilege,
    /// Both threads of each core are counted and summed.
    pub core_wide: bool,
    /// Use the software model, not the core PMUs'.
    pub software: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Term {
    Event(EventId),
    /// The number of boxes that the event is summed over.
    Sources(EventId),
    Duration,
}

/// An event that the user asked for by name.
#[derive(Debug, Clone)]
pub struct Asked {
    pub name: String,
    pub id: EventId,
    pub unit: String,
    /// Its value, from those of `MetricSet::events`: another spelling of an event can have another scale.
    pub formula: Expr<Term>,
}

#[derive(Debug, Clone)]
pub struct BoundMetric {
    pub name: String,
    pub pmu: String,
    /// From level 1 down to this node; empty outside the tree.
    pub path: Vec<String>,
    /// An earlier row.
    pub parent: Option<usize>,
    pub unit: String,
    /// False for a row that only a threshold needs.
    pub shown: bool,
    /// The events that its value needs, sorted.
    pub events: Vec<EventId>,
    /// The formula, or why there can be no value.
    pub formula: Result<Expr<Term>, String>,
    /// Over the values of rows.
    pub threshold: Option<Expr<usize>>,
    pub marks: BTreeSet<Mark>,
    /// Its formula divides or multiplies by the number of sockets or CPUs, so it does not hold for a part of them.
    pub of_whole_machine: bool,
}

/// The absolute quantities of one PMU, which its nodes are shares of.
#[derive(Debug, Clone)]
pub struct Whole {
    pub pmu: String,
    pub slots: Option<Expr<Term>>,
    pub cycles: Option<EventId>,
    pub instructions: Option<EventId>,
}

#[derive(Debug, Clone, Default)]
pub struct MetricSet {
    /// Each identity once.
    pub events: Vec<Event>,
    /// One for each event of the requests, in their order.
    pub asked: Vec<Asked>,
    /// The user's own groups, which stay whole.
    pub groups: Vec<Vec<EventId>>,
    pub rows: Vec<BoundMetric>,
    pub wholes: Vec<Whole>,
    pub model: record::Model,
    pub notes: Vec<Note>,
    ids: FxHashMap<Identity, EventId>,
}

impl MetricSet {
    pub fn build(
        catalog: &Catalog,
        requests: &[Request],
        selection: &Selection,
        conditions: Conditions,
    ) -> Result<Self> {
        let mut metric_set = Self::default();
        requests.iter().for_each(|request| metric_set.ask(request));
        if metric_set.events.len() > EVENT_LIMIT {
            return Err(Error::usage(format!(
                "{} events are more than the limit of {EVENT_LIMIT}",
                metric_set.events.len()
            )));
        }
        let cores = catalog.machine.cores();
        let has_ratio = |core: &&Pmu| {
            metric_set
                .events
                .iter()
                .filter(|event| event.pmu == core.name)
                .count()
                > 1
        };
        if selection.is_empty()
            && (!cores.iter().any(has_ratio) || matches!(conditions.supply, Supply::Machine { .. }))
        {
            return Ok(metric_set);
        }
        let pmus = if conditions.software {
            vec![SOFTWARE]
        } else {
            cores.iter().map(|core| &*core.name).collect()
        };
        let models: Vec<_> = pmus
            .into_iter()
            .filter_map(|pmu| Some((pmu, catalog.model(pmu)?)))
            .collect();
        selection.check(
            catalog,
            &models.iter().map(|(_, model)| *model).collect::<Vec<_>>(),
        )?;

        let fill = |smt| {
            let mut filled = metric_set.clone();
            for &model in &models {
                filled.fill(
                    model,
                    selection,
                    Binder::new(catalog, model, conditions, smt, &metric_set.events),
                );
            }
            filled
        };
        let as_machine = fill(catalog.machine.smt);
        let otherwise =
            matches!(conditions.supply, Supply::Requests).then(|| fill(!catalog.machine.smt));
        Ok(otherwise
            .filter(|other| other.events_in_use() > as_machine.events_in_use())
            .unwrap_or(as_machine))
    }

    /// The id of an event, which is added if it is new.
    pub fn add(&mut self, event: Event) -> EventId {
        *self.ids.entry(event.identity()).or_insert_with(|| {
            self.events.push(event);
            self.events.len() - 1
        })
    }

    /// Whether any node can have a value.
    pub fn has_tree(&self) -> bool {
        self.rows
            .iter()
            .any(|row| !row.path.is_empty() && row.formula.is_ok())
    }

    /// How to get the levels that were asked for and that the built-in model does not have.
    pub fn lacks_depth(&self, catalog: &Catalog, selection: &Selection) -> Option<Note> {
        let ends_early = |core: &&Pmu| {
            catalog
                .model(&core.name)
                .is_some_and(|model| model.ends_above(selection.depth()))
        };
        let is_cut =
            self.model.source == "built-in" && catalog.machine.cores().iter().any(ends_early);
        let fix = is_cut.then(|| catalog.fetch_hint())??;
        Some(
            Note::new(
                NoteCode::NoCatalog,
                "The built-in model has only the top of the tree.",
            )
            .with_fix(fix),
        )
    }

    fn events_in_use(&self) -> usize {
        self.rows
            .iter()
            .flat_map(|row| &row.events)
            .collect::<BTreeSet<_>>()
            .len()
    }

    fn ask(&mut self, request: &Request) {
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
            group.extend((!group.contains(&id)).then_some(id));
        }
        self.groups.extend(request.grouped.then_some(group));
    }

    /// Adds the rows of one PMU.
    fn fill(&mut self, (pmu, model): (&str, &Model), selection: &Selection, mut binder: Binder) {
        let wanted = if selection.is_empty() {
            model
                .metrics
                .iter()
                .map(|metric| metric.level > 0 && binder.name(&metric.name).is_ok())
                .collect()
        } else {
            selection.wanted(model)
        };
        let mut rows = Rows {
            pmu,
            model,
            index: vec![None; wanted.len()],
        };
        let shown: Vec<_> = (0..wanted.len()).filter(|&at| wanted[at]).collect();
        let Some(&first) = shown.first() else { return };
        for &at in &shown {
            let row = self.row(&mut rows, at, &mut binder);
            self.rows[row].shown = true;
        }
        for &at in shown.iter().filter(|&&at| model.metrics[at].level > 0) {
            let row = self.row(&mut rows, at, &mut binder);
            self.rows[row].threshold = self.threshold(&mut rows, at, &mut binder);
        }
        if model.metrics[first].level > 0 {
            self.add_whole(pmu, model, &mut binder);
            self.notes.extend(model.notes.iter().cloned());
        }
        if self.model.source.is_empty() {
            self.model = model.about.clone();
        }
        self.notes.extend(stand_in_note(pmu, &binder));
    }

    fn row(&mut self, rows: &mut Rows, at: usize, binder: &mut Binder) -> usize {
        if let Some(row) = rows.index[at] {
            return row;
        }
        let (model, metric) = (rows.model, &rows.model.metrics[at]);
        let binding = binder.name(&metric.name);
        let marks = binding
            .as_ref()
            .map(|bound| bound.marks.clone())
            .unwrap_or_default();
        let of_whole_machine = binding.as_ref().is_ok_and(|bound| bound.extent != 0);
        let formula = self.adopt(binding);
        let mut events = BTreeSet::new();
        if let Ok(formula) = &formula {
            formula.for_each_name(&mut |term| {
                if let Term::Event(id) | Term::Sources(id) = term {
                    events.insert(*id);
                }
            });
        }
        self.rows.push(BoundMetric {
            name: metric.name.clone(),
            pmu: rows.pmu.into(),
            path: model.path(metric),
            parent: parent_of(model, at).and_then(|parent| rows.index[parent]),
            unit: metric.unit.clone(),
            shown: false,
            events: events.into_iter().collect(),
            formula,
            threshold: None,
            marks,
            of_whole_machine,
        });
        *rows.index[at].insert(self.rows.len() - 1)
    }

    /// Adds the rows that a threshold needs, but for deeper nodes: those would cost a shallow run its counters.
    fn threshold(
        &mut self,
        rows: &mut Rows,
        at: usize,
        binder: &mut Binder,
    ) -> Option<Expr<usize>> {
        let (model, metric) = (rows.model, &rows.model.metrics[at]);
        let threshold = metric.threshold.parse::<Expr>().ok()?;
        let Ok(threshold) = threshold.substitute(&mut |name| {
            let other = position(model, name);
            let other = other.filter(|&other| {
                rows.index[other].is_some() || model.metrics[other].level <= metric.level
            });
            Ok::<_, Infallible>(other.map_or(Expr::Number(f64::NAN), |other| {
                Expr::Name(self.row(rows, other, binder))
            }))
        });
        Some(threshold)
    }

    fn add_whole(&mut self, pmu: &str, model: &Model, binder: &mut Binder) {
        let slots = self.adopt(binder.formula(&model.slots)).ok();
        let [cycles, instructions] =
            [&model.cycles, &model.instructions].map(|name| match self.adopt(binder.name(name)) {
                Ok(Expr::Name(Term::Event(id))) => Some(id),
                _ => None,
            });
        self.wholes.push(Whole {
            pmu: pmu.into(),
            slots,
            cycles,
            instructions,
        });
    }

    /// Takes a formula's events onto the metric set.
    fn adopt(&mut self, binding: Binding) -> Result<Expr<Term>, String> {
        let formula = binding?.formula;
        // The time cancels out of a frequency, and an imported file may not tell it.
        let is_timeless =
            formula.degree(&|input| matches!(input, Input::Duration).into()) == Some(0);
        formula.substitute(&mut |input| {
            Ok(match input {
                Input::Event(event) => self.count_of(event),
                Input::Sources(event) => Expr::Name(Term::Sources(self.add(Event::clone(event)))),
                Input::Duration if is_timeless => Expr::Number(1.0),
                Input::Duration => Expr::Name(Term::Duration),
            })
        })
    }

    fn count_of(&mut self, event: &Event) -> Expr<Term> {
        let id = self
            .ids
            .get(&event.identity())
            .copied()
            .unwrap_or_else(|| self.add(event.clone()));
        let factor = event.scale.unwrap_or(1.0) / self.events[id].scale.unwrap_or(1.0);
        let count = Expr::Name(Term::Event(id));
        if factor == 1.0 {
            count
        } else {
            Expr::binary(Op::Multiply, count, Expr::Number(factor))
        }
    }
}

/// Where each metric of a model is on the metric set.
struct Rows<'a> {
    pmu: &'a str,
    model: &'a Model,
    index: Vec<Option<usize>>,
}

fn stand_in_note(pmu: &str, binder: &Binder) -> Option<Note> {
    let reason = &binder.stand_ins.first()?.reason;
    let events: BTreeSet<_> = binder
        .stand_ins
        .iter()
        .map(|substitute| &*substitute.event)
        .collect();
    let events = events.into_iter().collect::<Vec<_>>().join(", ");
    Some(Note::new(
        NoteCode::Substituted,
        format!("On {pmu}, other events stand in for {events}: {reason}"),
    ))
}
