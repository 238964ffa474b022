//! Records from another tool into requests.

use super::{Purpose, Request, Resolver, suggest, syntax};
use crate::{
    Error, Result,
    record::{self, Note, NoteCode, Record},
};
use rustc_hash::FxHashSet;

/// The metrics that the records name. To count them is the work of a plan, not of `Resolver::records`.
pub fn metric_names(records: &[Record]) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let names = records.iter().filter_map(|record| match record {
        Record::Metric(metric) => Some(&metric.name),
        _ => None,
    });
    names.filter(|name| seen.insert(*name)).cloned().collect()
}

impl Resolver<'_> {
    /// The events of `event`, `group` and `finding` records and, for sampling, those that locate a `metric`.
    ///
    /// A record that this machine cannot honour costs a note, and is an error only if all of them are such.
    pub fn records(&self, records: &[Record], notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let (mut requests, mut errors, mut seen) = (Vec::new(), Vec::new(), FxHashSet::default());
        for record in records {
            let mut texts = match record {
                Record::Group(group) => vec![group.perf.clone()],
                Record::Finding(finding) => finding.sample_events.clone(),
                Record::Metric(metric) if self.purpose != Purpose::Count => {
                    self.locators(&metric.pmu, &metric.name)
                }
                _ => Vec::new(),
            };
            texts.retain(|text| seen.insert(text.clone()));
            let listed = match record {
                Record::Event(event) if seen.insert(format!("{}/{}/", event.pmu, event.name)) => {
                    Some(self.listed(event, notes))
                }
                _ => None,
            };
            for result in listed
                .into_iter()
                .chain(texts.iter().map(|text| self.suggested(text, notes)))
            {
                match result {
                    Ok(found) => requests.extend(found),
                    Err(error) => errors.push(error),
                }
            }
        }
        if requests.is_empty() && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        notes.extend(
            errors
                .into_iter()
                .map(|error| Note::from_error(NoteCode::EventSkipped, error)),
        );
        Ok(requests)
    }

    /// A listed name is taken whole, whatever it holds.
    fn listed(&self, event: &record::Event, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let prefix = self.scope().family(&event.pmu);
        let spec = syntax::Spec {
            text: &event.name,
            prefix,
            words: vec![&event.name],
            ..Default::default()
        };
        let bases = match prefix {
            Some(family) => Vec::from_iter(self.scope().on(family, &event.name)),
            None => self.scope().bases(&spec)?,
        };
        if bases.is_empty() {
            return Err(self
                .absence(&spec)
                .unwrap_or_else(|| suggest::unknown(&spec)));
        }
        let request = |base| self.alone(self.event(&spec, base, notes)?, notes);
        bases.into_iter().map(request).collect()
    }

    /// Another tool's string. Its precise level is a wish, not a demand: the conditions here may differ.
    fn suggested(&self, text: &str, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for mut item in syntax::parse(text).map_err(|error: Error| error.at("a record"))? {
            for spec in &mut item.events {
                spec.modifiers.best_effort = true;
            }
            requests.extend(self.item(&item, notes)?);
        }
        Ok(requests)
    }
}
