//! The metrics that are wanted, with their formulas bound to events.

use crate::{
    Result,
    catalog::Catalog,
    event::{Event, Identity, Privilege, Request},
    formula::Expr,
    record::{Mark, Note},
};
use std::collections::BTreeSet;

/// An index into `Sheet::events`.
pub type EventId = usize;

/// Which metrics are wanted.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Selection {
    /// The top-down tree, down to this level
    #[arg(short = 'l', long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=6))]
    pub level: Option<u8>,
    /// Add these nodes, or leave out those after a `-`; `NAME*` takes what is below it too
    #[arg(long, value_name = "NAMES", value_delimiter = ',', allow_hyphen_values = true)]
    pub nodes: Vec<String>,
    /// These metrics or groups of metrics
    #[arg(short = 'M', long, value_name = "NAMES", value_delimiter = ',')]
    pub metrics: Vec<String>,
}

/// Which events the formulas may use.
#[derive(Clone, Copy)]
pub enum Supply<'a> {
    /// All that the machine has, but for those that the kernel refused, each with its reason.
    Machine { refused: &'a [(Identity, String)] },
    /// Only those of the requests, as in an imported file. An empty selection then means all nodes that they allow.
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
    /// An earlier row.
    Row(usize),
    Duration,
}

/// An event that the user asked for by name.
#[derive(Debug, Clone)]
pub struct Asked {
    pub name: String,
    pub id: EventId,
}

#[derive(Debug, Clone)]
pub struct Row {
    pub name: String,
    /// The events that its value needs, sorted.
    pub events: Vec<EventId>,
    /// The formula, or why there can be no value.
    pub formula: Result<Expr<Term>, String>,
    pub marks: BTreeSet<Mark>,
}

#[derive(Debug, Clone, Default)]
pub struct Sheet {
    /// Each identity once.
    pub events: Vec<Event>,
    /// One for each event of the requests, in their order.
    pub asked: Vec<Asked>,
    /// The user's own groups, which stay whole.
    pub groups: Vec<Vec<EventId>>,
    pub rows: Vec<Row>,
    pub notes: Vec<Note>,
}

impl Sheet {
    pub fn build(
        _catalog: &Catalog,
        _requests: &[Request],
        _selection: &Selection,
        _conditions: Conditions,
    ) -> Result<Self> {
        todo!()
    }

    /// The id of an event, which is added if it is new.
    pub fn add(&mut self, _event: Event) -> EventId {
        todo!()
    }
}
