//! Prometheus's text format: the latest interval, or the whole run.

use super::Renderer;
use crate::machine::fleet::rank;
use crate::record::{Count, Finding, Mark, Node, Origin, Record, Value, write_number};
use std::{
    collections::BTreeMap,
    io::{self, Write},
    mem,
};

/// A metric family: the series that share a name.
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

/// The series to expose. Each interval replaces the one before, so a task that has gone leaves
/// nothing behind.
#[derive(Debug, Default)]
pub struct Exposition {
    /// The values of each family, by their labels.
    series: BTreeMap<Family, BTreeMap<String, f64>>,
    /// The series of `EVENT_TOTAL` as the interval before left them.
    totals: BTreeMap<String, f64>,
    /// The end of the interval that `series` holds.
    time: Option<f64>,
    rank: Option<String>,
}

impl Exposition {
    /// Makes an empty exposition, whose series will bear this process's MPI or Slurm rank.
    pub fn new() -> Self {
        Self {
            rank: rank().map(|rank| rank.to_string()),
            ..Self::default()
        }
    }

    /// Takes in a record. The first record of an interval drops the series of the one before.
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

    /// Writes the series in Prometheus's text format.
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

    /// Starts the series of the interval that ends at `time`, or those of the whole run.
    fn begin(&mut self, time: Option<f64>) {
        let mut previous = mem::take(&mut self.series);
        let start = self.time.unwrap_or(0.0);
        self.time = time;

        // The whole run's counts already hold those of its intervals.
        self.totals.clear();
        if let Some(end) = time {
            self.totals = previous.remove(&EVENT_TOTAL).unwrap_or_default();
            let length = ((end - start) * 1e9).round() / 1e9;
            self.set(PERIOD, self.labels(None, &[]), Some(length));
        }
    }

    fn count(&mut self, count: &Count) {
        let labels = self.labels(
            Some(&count.origin),
            &[("event", &count.event), ("unit", &count.unit)],
        );
        let total = match (self.totals.get(&labels), count.value) {
            (Some(earlier), Some(value)) => Some(earlier + value),
            (earlier, value) => earlier.copied().or(value),
        };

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

    fn value(&mut self, metric: &Value) {
        let own = [("metric", metric.name.as_str()), ("unit", &metric.unit)];
        let labels = self.labels(Some(&metric.origin), &own);
        self.set(METRIC, labels, metric.value);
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

    /// Sets a series. What was not counted has none.
    fn set(&mut self, family: Family, labels: String, value: Option<f64>) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            self.series.entry(family).or_default().insert(labels, value);
        }
    }

    /// Spells the labels of a series, `{name="value",...}`, without those that are empty.
    fn labels(&self, origin: Option<&Origin>, own: &[(&str, &str)]) -> String {
        let mut labels = own.to_vec();
        if let Some(origin) = origin {
            labels.extend([("pmu", origin.pmu.as_str()), ("scope", &origin.scope)]);
        }
        if let Some(rank) = &self.rank {
            labels.push(("rank", rank));
        }

        let mut text = String::new();
        for (name, value) in labels {
            if !value.is_empty() {
                let separator = if text.is_empty() { "{" } else { "," };
                text.extend([separator, name, "=\"", &escaped(value), "\""]);
            }
        }
        if !text.is_empty() {
            text.push('}');
        }
        text
    }
}

impl Renderer for Exposition {
    fn record(&mut self, record: Record, _: &mut Vec<u8>) -> io::Result<()> {
        self.observe(&record);
        Ok(())
    }

    fn snapshot(&self, out: &mut Vec<u8>) -> io::Result<()> {
        self.write(out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.write(out)
    }
}

fn escaped(label_value: &str) -> String {
    label_value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}
