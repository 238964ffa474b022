//! Counts, live or imported, into nodes, error bars and a verdict.

use crate::{catalog::Catalog, plan::sheet::Sheet, record::Record};

/// What is known of one event in one scope.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Total {
    /// In the event's unit, scaled to the whole time on its PMU; None if it was not counted.
    pub value: Option<f64>,
    pub coverage: f64,
    /// Independent errors whose squares sum to the variance; empty where that is unknown.
    pub deviations: Vec<f64>,
}

/// One scope over one stretch of time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Totals {
    pub scope: String,
    pub time_s: Option<f64>,
    pub duration_s: Option<f64>,
    /// By `EventId`. None for an event that has no place in this scope.
    pub events: Vec<Option<Total>>,
}

pub struct Analysis<'a> {
    pub catalog: &'a Catalog,
    pub sheet: &'a Sheet,
}

impl<'a> Analysis<'a> {
    pub fn new(catalog: &'a Catalog, sheet: &'a Sheet) -> Self {
        Self { catalog, sheet }
    }

    /// The `count` records.
    pub fn counts(&self, _totals: &Totals, _out: &mut Vec<Record>) {
        todo!()
    }

    /// The `node`, `value` and `finding` records.
    pub fn metrics(&self, _totals: &Totals, _out: &mut Vec<Record>) {
        todo!()
    }
}
