//! Gathers the lines of percentages that belong together, since only some of them tell the
//! coverage or the type of core.

use super::event_name::PERCENTAGE_UNIT;
use crate::import::syntax::{Metrics, Number, Percentage, Reading, Value};
use std::mem;

/// The PMUs of a hybrid CPU, in the order in which perf prints their metrics.
const CORE_TYPES: [&str; 3] = ["cpu_core", "cpu_atom", "cpu_lowpower"];

/// The percentages of one PMU in one scope and interval, so far.
#[derive(Default)]
pub struct PercentageBlock {
    percentages: Vec<Percentage>,
    time_s: Option<f64>,
    scope: String,
    /// The cgroup of the last count. Lines of metrics do not repeat it.
    cgroup: String,
    /// The least coverage on any of the lines.
    coverage: Option<f64>,
    /// The position in `CORE_TYPES` of the PMU, if the lines show one.
    core_type: Option<usize>,
    /// Whether the lines are the metrics of a count.
    is_of_count: bool,
    /// Whether any line of the file has named a type of core.
    is_hybrid: bool,
    /// The percentages of the blocks that have ended, as readings of events named for their nodes.
    pub ended: Vec<Reading<'static>>,
}

impl PercentageBlock {
    /// Begins the block of a count's metrics.
    pub fn begin_with_count(&mut self, count: &Reading) {
        self.begin(count, &count.event);
        self.is_of_count = true;
        self.cgroup.clear();
        self.cgroup.push_str(&count.cgroup);
    }

    /// Takes a line that has metrics and no count. `count_is_open` tells whether it can go on with
    /// the metrics of the count above.
    pub fn add_line(&mut self, metrics: &Metrics, text: &str, count_is_open: bool) {
        let reading = &metrics.reading;
        let has_moved = reading.time_s != self.time_s || reading.scope != self.scope;
        if metrics.stands_alone {
            self.begin(reading, text);
        } else if has_moved || (self.is_of_count && !count_is_open) {
            self.begin(reading, "");
        }
        self.add(metrics);
    }

    /// Adds the metrics of a line to the block.
    pub fn add(&mut self, metrics: &Metrics) {
        for &(node, percent) in &metrics.percentages {
            // A node comes again only for the next type of core.
            if self.percentages.iter().any(|(other, _)| *other == node) {
                let core_type = *self.core_type.get_or_insert(0);
                self.end();
                self.core_type = Some(core_type + 1);
            }
            self.percentages.push((node, percent));
        }

        if let Some(coverage) = metrics.reading.coverage {
            self.cover(coverage);
        }
    }

    /// Takes a coverage that one of the block's lines has.
    pub fn cover(&mut self, coverage: f64) {
        self.coverage = Some(coverage.min(self.coverage.unwrap_or(1.0)));
    }

    /// Ends the block, and moves its percentages to `ended`.
    pub fn end(&mut self) {
        let coverage = self.coverage.take();
        let core_type = self.core_type.take().or(self.is_hybrid.then_some(0));

        for (node, percent) in mem::take(&mut self.percentages) {
            let event = match core_type.map(|index| CORE_TYPES.get(index)) {
                Some(Some(pmu)) => format!("{pmu}/{node}/"),
                Some(None) => continue,
                None => node.into(),
            };
            let number = percent.map(|value| Number {
                value,
                ..Number::default()
            });

            self.ended.push(Reading {
                time_s: self.time_s,
                scope: self.scope.clone().into(),
                cgroup: self.cgroup.clone().into(),
                value: number.map_or(Value::NotCounted, |number| Value::Counted(number, "")),
                unit: PERCENTAGE_UNIT,
                event: event.into(),
                coverage,
                ..Reading::default()
            });
        }
    }

    /// Begins a block at the time and scope of `reading`, for the type of core that `title` names.
    fn begin(&mut self, reading: &Reading, title: &str) {
        self.end();

        self.time_s = reading.time_s;
        self.scope.clear();
        self.scope.push_str(&reading.scope);
        self.coverage = reading.coverage;
        self.is_of_count = false;

        if title.contains("cpu_") {
            self.core_type = CORE_TYPES.iter().position(|pmu| title.contains(pmu));
            self.is_hybrid |= self.core_type.is_some();
        }
    }
}
