//! `-l`, `--nodes` and `-M` for saved runs, which can give only what they hold.

use super::{Job, findings::findings};
use rustc_hash::FxHashSet;
use shared::{
    Error, Result,
    catalog::{Metric, Model},
    error::nearest,
    plan::metric_set::Selection,
    record::{Finding, Origin, Record},
    run::RecordSink,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

/// Names, each with a hint at those that are like it.
pub type Lack = BTreeMap<String, String>;

/// Fails on a name that every file lacks. Runs of `tddrill` differ in their nodes.
pub fn check(lacks: &[(String, Lack)]) -> Result<()> {
    let Some((file, first)) = lacks.first() else {
        return Ok(());
    };
    let is_nowhere =
        |(name, _): &(&String, _)| lacks.iter().all(|(_, lack)| lack.contains_key(*name));
    let Some((name, near)) = first.iter().find(is_nowhere) else {
        return Ok(());
    };
    Err(Error::no_such_metric(file, name, near)
        .with_fix("a saved run holds only what was measured, and no groups: name what it has, or measure again"))
}

pub struct Narrowed<'a> {
    job: &'a Job,
    selection: Selection,
    sink: &'a mut dyn RecordSink,
    /// Of one scope in one interval, since a node that is named brings back its ancestors.
    batch: Vec<Record>,
    /// The latest metrics, and whether each is wanted. Most batches have the same.
    model: Model,
    wanted: Vec<bool>,
    left_out: FxHashSet<Vec<String>>,
    known: BTreeSet<String>,
    /// What the user has named, and no batch has had so far.
    unknown: Vec<&'a str>,
}

impl<'a> Narrowed<'a> {
    pub fn new(job: &'a Job, sink: &'a mut dyn RecordSink) -> Self {
        let (batch, model, wanted, left_out, known) = Default::default();
        let unknown = job.selection.unknown(&[]).collect();
        Self {
            job,
            selection: job.wanted(),
            sink,
            batch,
            model,
            wanted,
            left_out,
            known,
            unknown,
        }
    }

    /// Gives the names that the file lacks.
    pub fn finish(mut self) -> Result<Lack> {
        self.flush()?;
        let with_nearest = |name: &&str| {
            (
                name.to_string(),
                nearest(name, self.known.iter().map(String::as_str)),
            )
        };
        Ok(self.unknown.iter().map(with_nearest).collect())
    }

    fn learn(&mut self, batch: &[Record]) {
        let names = || batch.iter().filter_map(metric_name);
        if names().eq(self.model.metrics.iter().map(|metric| &metric.name)) {
            return;
        }
        let metric = |record: &Record| {
            let (level, parent) = (
                record.path().len() as u8,
                record.path().iter().nth_back(1).cloned(),
            );
            Some(Metric {
                name: metric_name(record)?.clone(),
                level,
                parent,
                ..Metric::default()
            })
        };
        self.model.metrics = batch.iter().filter_map(metric).collect();
        self.wanted = self.selection.wanted(&self.model);
        // `-l` and `--nodes` are about the tree alone.
        let keeps_values = self.job.selection.metrics.is_empty();
        self.wanted
            .iter_mut()
            .zip(&self.model.metrics)
            .for_each(|(it, metric)| *it |= keeps_values && metric.level == 0);
        self.known.extend(names().cloned());
        let unknown: Vec<_> = self.job.selection.unknown(&[&self.model]).collect();
        self.unknown.retain(|name| unknown.contains(name));
    }

    fn flush(&mut self) -> Result<()> {
        let mut batch = mem::take(&mut self.batch);
        self.learn(&batch);
        let mut wanted = self.wanted.iter();
        batch.retain(|record| {
            let is_wanted = metric_name(record).is_none() || wanted.next() == Some(&true);
            if !is_wanted && !record.path().is_empty() && !self.left_out.contains(record.path()) {
                self.left_out.insert(record.path().to_vec());
            }
            is_wanted
        });
        let is_stale = |record: &Record| matches!(record, Record::Finding(it) if self.left_out.contains(&it.path));
        if batch.iter().any(is_stale) {
            batch = self.with_new_findings(batch);
        }
        batch
            .into_iter()
            .try_for_each(|record| self.sink.record(record))
    }

    fn with_new_findings(&self, mut batch: Vec<Record>) -> Vec<Record> {
        let (mut nodes, mut counts, mut saved): (Vec<_>, Vec<_>, Vec<Finding>) = Default::default();
        for record in &batch {
            match record {
                Record::Node(node) => nodes.push(node.clone()),
                Record::Count(count) => counts.push(count.clone()),
                Record::Finding(finding) => saved.push(finding.clone()),
                _ => {}
            }
        }
        batch.retain(|record| !matches!(record, Record::Finding(_)));
        batch.extend(
            findings(&nodes, &counts, &saved, self.job)
                .into_iter()
                .map(Record::from),
        );
        batch
    }
}

impl RecordSink for Narrowed<'_> {
    fn record(&mut self, record: Record) -> Result<()> {
        if self
            .batch
            .first()
            .is_some_and(|first| place(first) != place(&record))
        {
            self.flush()?;
        }
        match &record {
            Record::Change(change) if self.left_out.contains(&change.path) => Ok(()),
            _ if place(&record).is_none() => self.sink.record(record),
            _ => {
                self.batch.push(record);
                Ok(())
            }
        }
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

/// The scope and interval of a result.
fn place(record: &Record) -> Option<(&str, Option<f64>)> {
    let Origin { scope, time_s, .. } = record
        .origin()
        .filter(|_| !matches!(record, Record::Change(_)))?;
    Some((scope, *time_s))
}
