//! Prometheus's text format: the latest interval, or the whole run.

use super::Renderer;
use crate::machine::fleet::rank;
use crate::record::{Count, Finding, Mark, Node, Origin, Record, Value, write_number};
use std::{
    collections::BTreeMap,
    fmt::Write as _,
    io::{self, Write},
    mem,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Family {
    name: &'static str,
    help: &'static str,
}

const fn family(name: &'static str, help: &'static str) -> Family {
    Family { name, help }
}

const NODE: Family = family("node_percent", "A top-down node's share of its unit.");
const NODE_ERROR: Family = family(
    "node_error_percent",
    "Half the 95% interval of a node, in points.",
);
const NODE_AMOUNT: Family = family(
    "node_amount",
    "A node in absolute slots, cycles, uops or seconds.",
);
const BOTTLENECK: Family = family(
    "bottleneck_percent",
    "The share of a node that limits the workload.",
);
const EVENT: Family = family(
    "event_value",
    "An event's count in the latest interval, or in the whole run.",
);
const EVENT_TOTAL: Family = family(
    "event_total",
    "An event's count since the measurement began.",
);
const COVERAGE: Family = family(
    "event_coverage_ratio",
    "The share of the time for which an event was on a counter.",
);
const METRIC: Family = family("metric_value", "A metric outside the top-down tree.");
const PERIOD: Family = family(
    "period_seconds",
    "The length of the interval or run that the values cover.",
);

/// The series to expose. Each interval replaces the one before, so a task that has gone leaves nothing behind.
#[derive(Debug, Default)]
pub struct Exposition {
    /// Values by their labels.
    series: BTreeMap<Family, BTreeMap<String, f64>>,
    /// `EVENT_TOTAL` as the interval before left it.
    totals: BTreeMap<String, f64>,
    /// The end of the interval that `series` holds.
    time: Option<f64>,
    rank: Option<String>,
}

impl Exposition {
    pub fn new() -> Self {
        Self {
            rank: rank().map(|rank| rank.to_string()),
            ..Self::default()
        }
    }

    pub fn observe(&mut self, record: &Record) {
        if let Some(origin) = record.origin().filter(|origin| origin.time_s != self.time) {
            self.begin(origin.time_s);
        }
        match record {
            Record::Count(count) => self.count(count),
            Record::Node(node) if !node.marks.contains(&Mark::Impossible) => self.node(node),
            Record::Value(value) if !value.marks.contains(&Mark::Impossible) => self.value(value),
            Record::Finding(finding) => self.finding(finding),
            Record::Run(run) if self.time.is_none() => {
                self.set(PERIOD, self.labels(None, &[]), run.elapsed_s)
            }
            _ => {}
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for (Family { name, help }, series) in &self.series {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            writeln!(
                out,
                "# HELP tdtools_{name} {help}\n# TYPE tdtools_{name} {kind}"
            )?;
            for (labels, &value) in series {
                write!(out, "tdtools_{name}{labels} ")?;
                write_number(out, value)?;
                writeln!(out)?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, time: Option<f64>) {
        let totals = mem::take(&mut self.series).remove(&EVENT_TOTAL);
        self.totals = totals.filter(|_| time.is_some()).unwrap_or_default();
        let start = mem::replace(&mut self.time, time).unwrap_or(0.0);
        self.set(
            PERIOD,
            self.labels(None, &[]),
            time.map(|end| ((end - start) * 1e9).round() / 1e9),
        );
    }

    fn count(&mut self, count: &Count) {
        let labels = self.labels(
            Some(&count.origin),
            &[("event", &count.event), ("unit", &count.unit)],
        );
        let total = self
            .totals
            .get(&labels)
            .copied()
            .into_iter()
            .chain(count.value)
            .reduce(|sum, more| sum + more);
        self.set(EVENT_TOTAL, labels.clone(), total);
        self.set(COVERAGE, labels.clone(), Some(count.coverage));
        self.set(EVENT, labels, count.value);
    }

    fn node(&mut self, node: &Node) {
        let parent = node.path.iter().nth_back(1).map_or("", String::as_str);
        let own = [
            ("node", node.name.as_str()),
            ("parent", parent),
            ("level", &node.level.to_string()),
            ("unit", &node.unit),
        ];
        let labels = self.labels(Some(&node.origin), &own);
        self.set(NODE_ERROR, labels.clone(), node.error);
        self.set(NODE_AMOUNT, labels.clone(), node.amount);
        self.set(NODE, labels, node.value);
    }

    fn value(&mut self, value: &Value) {
        self.set(
            METRIC,
            self.labels(
                Some(&value.origin),
                &[("metric", &value.name), ("unit", &value.unit)],
            ),
            value.value,
        );
    }

    fn finding(&mut self, finding: &Finding) {
        if let Some(node) = finding.path.last() {
            let labels = self.labels(
                Some(&finding.origin),
                &[("node", node), ("verdict", finding.verdict.name())],
            );
            self.set(BOTTLENECK, labels, finding.value);
        }
    }

    /// What was not counted has no series.
    fn set(&mut self, family: Family, labels: String, value: Option<f64>) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            self.series.entry(family).or_default().insert(labels, value);
        }
    }

    fn labels(&self, origin: Option<&Origin>, own: &[(&str, &str)]) -> String {
        let origin = origin
            .into_iter()
            .flat_map(|origin| [("pmu", origin.pmu.as_str()), ("scope", &origin.scope)]);
        let all = own
            .iter()
            .copied()
            .chain(origin)
            .chain(self.rank.as_deref().map(|rank| ("rank", rank)));
        let mut labels = String::new();
        for (name, value) in all.filter(|(_, value)| !value.is_empty()) {
            let value = value
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            let _ = write!(
                labels,
                "{}{name}=\"{value}\"",
                if labels.is_empty() { '{' } else { ',' }
            );
        }
        if labels.is_empty() {
            labels
        } else {
            labels + "}"
        }
    }
}

impl Renderer for Exposition {
    fn record(&mut self, record: &Record, _: &mut Vec<u8>) -> io::Result<()> {
        self.observe(record);
        Ok(())
    }

    fn snapshot(&self, out: &mut Vec<u8>) -> io::Result<()> {
        self.write(out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.write(out)
    }
}
