//! Applies `-l`, `--nodes` and `-M` to saved runs, which can give only what they hold.

use super::{Job, findings::findings};
use rustc_hash::FxHashSet;
use shared::{
    Error, Result,
    catalog::{Metric, Model},
    error::nearest,
    plan::metric_set::Selection,
    probe::RecordSink,
    record::Record,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

/// The names that were asked for and that a file lacks, each with a hint at those that are like it.
pub type MissingNames = BTreeMap<String, String>;

/// Fails on a name that every file lacks. Some may lack it, as runs of `tddrill` differ in their
/// nodes.
pub fn check_missing(missing_by_file: &[(String, MissingNames)]) -> Result<()> {
    let Some(((file, first), others)) = missing_by_file.split_first() else {
        return Ok(());
    };

    for (name, hint) in first {
        if others.iter().all(|(_, missing)| missing.contains_key(name)) {
            let fix = "a saved run holds only what was measured, and no groups: \
                       name what it has, or measure again";
            return Err(Error::no_such_metric(file, name, hint).with_fix(fix));
        }
    }
    Ok(())
}

/// A sink that passes on only the selected nodes and metrics, with findings that fit them.
pub struct MetricFilter<'a> {
    job: &'a Job,
    selection: Selection,
    sink: &'a mut dyn RecordSink,
    /// The results of one scope in one interval. They are filtered together, since a node that is
    /// named brings back its ancestors.
    batch: Vec<Record>,
    /// The metrics of the latest batch, which most batches share.
    model: Model,
    /// Whether each metric of the model is passed on.
    is_wanted: Vec<bool>,
    dropped_paths: FxHashSet<Vec<String>>,
    seen_names: BTreeSet<String>,
    /// What the user has named, and no batch has had so far.
    missing_names: Vec<&'a str>,
}

impl<'a> MetricFilter<'a> {
    pub fn new(job: &'a Job, sink: &'a mut dyn RecordSink) -> Self {
        Self {
            job,
            selection: job.wanted(),
            sink,
            batch: Vec::new(),
            model: Model::default(),
            is_wanted: Vec::new(),
            dropped_paths: FxHashSet::default(),
            seen_names: BTreeSet::new(),
            missing_names: job.selection.unknown(&[]).collect(),
        }
    }

    /// Passes on the last batch, and returns the names that the file lacks.
    pub fn finish(mut self) -> Result<MissingNames> {
        self.flush()?;

        let mut missing = MissingNames::new();
        for name in self.missing_names {
            let hint = nearest(name, self.seen_names.iter().map(String::as_str));
            missing.insert(name.into(), hint);
        }
        Ok(missing)
    }

    /// Applies the selection to the metrics of a batch, unless the batch before had the same.
    fn update_model(&mut self, batch: &[Record]) {
        let names = batch.iter().filter_map(metric_name);
        if names
            .clone()
            .eq(self.model.metrics.iter().map(|metric| &metric.name))
        {
            return;
        }

        self.model.metrics = batch.iter().filter_map(to_metric).collect();
        self.is_wanted = self.selection.wanted(&self.model);
        // `-l` and `--nodes` are about the tree alone, so without `-M` all other metrics stay.
        if self.job.selection.metrics.is_empty() {
            for (is_wanted, metric) in self.is_wanted.iter_mut().zip(&self.model.metrics) {
                *is_wanted |= metric.level == 0;
            }
        }

        self.seen_names.extend(names.cloned());
        let missing_here: Vec<_> = self.job.selection.unknown(&[&self.model]).collect();
        self.missing_names
            .retain(|name| missing_here.contains(name));
    }

    fn flush(&mut self) -> Result<()> {
        let mut batch = mem::take(&mut self.batch);
        self.update_model(&batch);
        self.drop_unwanted(&mut batch);

        if batch.iter().any(|record| self.is_stale_finding(record)) {
            self.replace_findings(&mut batch);
        }
        // The saved nodes are too few to find the phases anew.
        if batch.iter().any(|record| self.is_stale_phase(record)) {
            batch.retain(|record| !matches!(record, Record::Phase(_)));
        }

        for record in batch {
            self.sink.record(record)?;
        }
        Ok(())
    }

    fn drop_unwanted(&mut self, batch: &mut Vec<Record>) {
        let mut is_wanted = self.is_wanted.iter();
        batch.retain(|record| {
            if metric_name(record).is_none() || is_wanted.next() == Some(&true) {
                return true;
            }

            let path = record.path();
            if !path.is_empty() && !self.dropped_paths.contains(path) {
                self.dropped_paths.insert(path.to_vec());
            }
            false
        });
    }

    fn is_stale_finding(&self, record: &Record) -> bool {
        matches!(record, Record::Finding(finding) if self.dropped_paths.contains(&finding.path))
    }

    fn is_stale_phase(&self, record: &Record) -> bool {
        matches!(record, Record::Phase(phase) if self.dropped_paths.contains(&phase.path))
    }

    /// Finds the bottlenecks anew, among the nodes that are left.
    fn replace_findings(&self, batch: &mut Vec<Record>) {
        let mut nodes = Vec::new();
        let mut counts = Vec::new();
        let mut saved = Vec::new();
        for record in &*batch {
            match record {
                Record::Node(node) => nodes.push(node.clone()),
                Record::Count(count) => counts.push(count.clone()),
                Record::Finding(finding) => saved.push(finding.clone()),
                _ => {}
            }
        }

        let findings = findings(&nodes, &counts, &saved, self.job);
        batch.retain(|record| !matches!(record, Record::Finding(_)));
        batch.extend(findings.into_iter().map(Record::from));
    }
}

impl RecordSink for MetricFilter<'_> {
    fn record(&mut self, record: Record) -> Result<()> {
        if let Some(first) = self.batch.first()
            && batch_key(first) != batch_key(&record)
        {
            self.flush()?;
        }

        match &record {
            Record::Change(change) if self.dropped_paths.contains(&change.path) => {}
            _ if batch_key(&record).is_none() => self.sink.record(record)?,
            _ => self.batch.push(record),
        }
        Ok(())
    }

    fn end_interval(&mut self) -> Result<()> {
        self.flush()?;
        self.sink.end_interval()
    }
}

fn metric_name(record: &Record) -> Option<&String> {
    match record {
        Record::Node(node) => Some(&node.name),
        Record::Value(value) => Some(&value.name),
        _ => None,
    }
}

/// As much of a metric's definition as its record shows, which is enough to select it.
fn to_metric(record: &Record) -> Option<Metric> {
    Some(Metric {
        name: metric_name(record)?.clone(),
        level: record.path().len() as u8,
        parent: record.path().iter().nth_back(1).cloned(),
        ..Metric::default()
    })
}

/// The scope and interval of a result. Other records belong to no batch.
fn batch_key(record: &Record) -> Option<(&str, Option<f64>)> {
    if matches!(record, Record::Change(_)) {
        return None;
    }
    let origin = record.origin()?;
    Some((&origin.scope, origin.time_s))
}
