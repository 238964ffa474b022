//! The nodes that come from perf's own percentages, where the file lacks the counts for formulas.
//!
//! Each percentage has a place in the table, as an event has. Those of several intervals are
//! averaged by their cycles, or by their lengths in a file without cycles.

use super::{
    binding::Binding,
    event_name::EventName,
    imported_count::{Absence, ImportedCount},
};
use crate::import::{Job, findings::findings};
use shared::{
    analyse::Estimate,
    catalog::{Metric, Model},
    formula::{Expr, is_true},
    record::{Node, Note, NoteCode, Origin, Record},
};

/// The model that gives the percentages their places in the tree, and their thresholds.
pub struct PrintedTree<'a> {
    job: &'a Job,
    binding: &'a Binding,
    model: Model,
    /// Whether each of the model's metrics was asked for.
    is_wanted: Vec<bool>,
}

/// A node's percentage on one PMU.
struct Printed<'a> {
    name: &'a EventName,
    count: ImportedCount,
}

impl<'a> PrintedTree<'a> {
    /// Makes the tree, if any of `names` is a percentage.
    pub fn new(names: &[EventName], binding: &'a Binding, job: &'a Job) -> Option<Self> {
        if !names.iter().any(EventName::is_percentage) {
            return None;
        }

        let model = binding.catalog.plain_model();
        let is_wanted = match job.wanted() {
            selection if selection.is_empty() => vec![true; model.metrics.len()],
            selection => selection.wanted(&model),
        };
        Some(Self {
            job,
            binding,
            model,
            is_wanted,
        })
    }

    /// The note for a report that has such nodes.
    pub fn note() -> Note {
        let message = "The file lacks the counts for the nodes, so these are the percentages \
                       that perf printed, with Intel's thresholds and without errors";
        Note::new(NoteCode::PrintedPercentages, message)
            .with_fix("for a deeper tree, record its events: perf stat -e \"$(evgen -l3 --perf)\"")
    }

    /// Puts the percentages among `counts` into the `records` of one scope, for each PMU on which
    /// they tell more than the formulas did. Returns whether there was such a PMU.
    pub fn add_to(
        &self,
        records: &mut Vec<Record>,
        names: &[EventName],
        counts: &[Option<ImportedCount>],
        origin: &Origin,
    ) -> bool {
        let mut printed = Vec::new();
        for (name, count) in names.iter().zip(counts) {
            if let Some(count) = count.filter(|it| name.is_percentage() && it.value.is_some()) {
                printed.push(Printed { name, count });
            }
        }
        // The type of core on which the most time was spent comes first, or else the big one.
        printed.sort_by(|a, b| {
            let by_time = residency(b).total_cmp(&residency(a));
            let is_small = |it: &Printed| it.name.pmu.as_deref() != Some("cpu_core");
            let by_size = is_small(a).cmp(&is_small(b));
            by_time.then(by_size).then(a.name.pmu.cmp(&b.name.pmu))
        });

        let mut has_added = false;
        for printed in printed.chunk_by(|a, b| a.name.pmu == b.name.pmu) {
            let pmu = printed[0].name.pmu.as_deref();
            let is_rival = |record: &Record| match record {
                Record::Node(node) => pmu.is_none_or(|pmu| node.origin.pmu == pmu),
                Record::Finding(finding) => pmu.is_none_or(|pmu| finding.origin.pmu == pmu),
                _ => false,
            };

            let nodes = self.nodes(printed, origin);
            if tell_more(&nodes, records.iter().filter(|record| is_rival(record))) {
                records.retain(|record| !is_rival(record));
                self.insert(nodes, printed[0].count.residency, records);
                has_added = true;
            }
        }
        has_added
    }

    fn nodes(&self, printed: &[Printed], origin: &Origin) -> Vec<Node> {
        let count_of = |name: &str| {
            percentage_of(printed, name).or_else(|| self.sum_of_children(printed, name))
        };
        let percent_of = |name: &String| {
            let percent = count_of(name).and_then(|count| count.value);
            percent.unwrap_or(f64::NAN)
        };

        let mut nodes = Vec::new();
        for (metric, &is_wanted) in self.model.metrics.iter().zip(&self.is_wanted) {
            let Some(count) = count_of(&metric.name).filter(|_| is_wanted) else {
                continue;
            };
            let estimate = Estimate {
                value: count.value,
                error: None,
            };

            nodes.push(Node {
                name: metric.name.clone(),
                path: self.model.path(metric),
                level: metric.level,
                origin: Origin {
                    pmu: self.pmu_of(printed[0].name).into(),
                    ..origin.clone()
                },
                value: count.value,
                unit: metric.unit.clone(),
                coverage: (count.coverage / count.residency.unwrap_or(1.0)).min(1.0),
                over_threshold: is_over_threshold(metric, &percent_of),
                marks: Vec::from_iter(estimate.range_mark()),
                ..Node::default()
            });
        }
        nodes
    }

    /// The sum of a node's two parts, if both were printed. `--td-level 2` leaves out level 1.
    fn sum_of_children(&self, printed: &[Printed], name: &str) -> Option<ImportedCount> {
        let metrics = self.model.metrics.iter();
        let mut children = metrics.filter(|metric| metric.parent.as_deref() == Some(name));
        let first = percentage_of(printed, &children.next()?.name)?;
        let second = percentage_of(printed, &children.next()?.name)?;

        Some(ImportedCount {
            value: Some(first.value? + second.value?),
            coverage: first.coverage.min(second.coverage),
            ..first
        })
    }

    /// The PMU that the file gives a percentage, or else the one that counted its cycles.
    fn pmu_of<'b>(&'b self, name: &'b EventName) -> &'b str {
        let mut events = self.binding.events.iter();
        match events.find(|event| event.role.is_some()) {
            Some(event) if name.pmu.is_none() => &event.pmu,
            _ => name.likely_pmu(),
        }
    }

    /// Adds the nodes of one PMU before all findings, and for a whole run their findings.
    fn insert(&self, nodes: Vec<Node>, residency: Option<f64>, records: &mut Vec<Record>) {
        let mut counts = Vec::new();
        for record in &*records {
            if let Record::Count(count) = record {
                counts.push(count.clone());
            }
        }

        let mut found = Vec::new();
        if nodes[0].origin.time_s.is_none() && has_largest_of_level_1(&nodes) {
            found = findings(&nodes, &counts, &[], self.job);
        }

        let end = records
            .iter()
            .position(|record| matches!(record, Record::Finding(_)))
            .unwrap_or(records.len());
        records.splice(end..end, nodes.into_iter().map(Record::from));
        for mut finding in found {
            finding.residency = residency;
            records.push(finding.into());
        }
    }
}

/// Gives each percentage of an interval its weight in the mean of the run.
pub fn weigh_percentages(
    names: &[EventName],
    counts: &mut [Option<ImportedCount>],
    duration_s: f64,
) {
    for (index, name) in names.iter().enumerate().take(counts.len()) {
        if !name.is_percentage() {
            continue;
        }

        let cycles = names.iter().zip(&*counts).find_map(|(other, count)| {
            let is_on_pmu = name.pmu.is_none() || other.pmu == name.pmu;
            count.filter(|it| {
                is_on_pmu && other.role() == Some("cycles") && it.absence != Absence::Unsupported
            })
        });
        if let Some(count) = &mut counts[index] {
            count.weight = Some(cycles.map_or(duration_s, |it| it.estimate.unwrap_or(0.0)));
        }
    }
}

fn percentage_of(printed: &[Printed], node: &str) -> Option<ImportedCount> {
    let mut all = printed.iter();
    Some(
        all.find(|it| it.name.bare.eq_ignore_ascii_case(node))?
            .count,
    )
}

fn residency(printed: &Printed) -> f64 {
    printed.count.residency.unwrap_or(1.0)
}

fn is_over_threshold(metric: &Metric, percent_of: &impl Fn(&String) -> f64) -> bool {
    let threshold = metric.threshold.parse::<Expr>();
    threshold.is_ok_and(|threshold| is_true(threshold.evaluate(percent_of)))
}

/// Whether `nodes` have more of level 1 than the formulas' records, or those have no value at all.
fn tell_more<'a>(nodes: &[Node], computed: impl Iterator<Item = &'a Record>) -> bool {
    let mut computed_levels = Vec::new();
    for record in computed {
        if let Record::Node(node) = record
            && node.value.is_some()
        {
            computed_levels.push(node.level);
        }
    }

    let computed_at_top = computed_levels.iter().filter(|&&level| level == 1).count();
    let printed_at_top = nodes.iter().filter(|node| node.level == 1).count();
    printed_at_top > computed_at_top || (computed_levels.is_empty() && !nodes.is_empty())
}

/// Whether no node of level 1 that is missing could be the largest.
fn has_largest_of_level_1(nodes: &[Node]) -> bool {
    let top = nodes.iter().filter(|node| node.level == 1);
    let shares: Vec<_> = top.filter_map(|node| node.value).collect();
    let rest = 100.0 - shares.iter().sum::<f64>();
    shares.len() == 4 || shares.iter().any(|&share| share >= rest)
}
