//! Resolves the records of another tool into requests.

use super::{Purpose, Request, Resolver, suggest, syntax};
use crate::{
    Error, Result,
    record::{self, Note, NoteCode, Record},
};
use rustc_hash::FxHashSet;

/// Returns the metrics that the records name, each once. To count them is the work of a plan, not
/// of [`Resolver::records`].
pub fn metric_names(records: &[Record]) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let mut names = Vec::new();
    for record in records {
        if let Record::Metric(metric) = record
            && seen.insert(&metric.name)
        {
            names.push(metric.name.clone());
        }
    }
    names
}

impl Resolver<'_> {
    /// Resolves the events of `event`, `group` and `finding` records and, for sampling, those that
    /// locate a `metric`.
    ///
    /// A record that this machine cannot honour costs a note. It is an error only if no record can
    /// be honoured.
    pub fn records(&self, records: &[Record], notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let mut seen = FxHashSet::default();
        let mut results = Vec::new();
        for record in records {
            if let Record::Event(event) = record
                && seen.insert(format!("{}/{}/", event.pmu, event.name))
            {
                results.push(self.listed(event, notes));
            }
            for text in self.event_strings(record) {
                if seen.insert(text.clone()) {
                    results.push(self.suggested(&text, notes));
                }
            }
        }

        let mut requests = Vec::new();
        let mut errors = Vec::new();
        for result in results {
            match result {
                Ok(found) => requests.extend(found),
                Err(error) => errors.push(error),
            }
        }

        if requests.is_empty() && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        for error in errors {
            notes.push(Note::from_error(NoteCode::EventSkipped, error));
        }
        Ok(requests)
    }

    /// Returns the event strings that a record holds or stands for.
    fn event_strings(&self, record: &Record) -> Vec<String> {
        match record {
            Record::Group(group) => vec![group.perf.clone()],
            Record::Finding(finding) => finding.sample_events.clone(),
            Record::Metric(metric) if self.purpose != Purpose::Count => {
                self.locators(&metric.pmu, &metric.name)
            }
            _ => Vec::new(),
        }
    }

    /// Resolves an `event` record. Its name is taken whole, whatever characters it holds.
    fn listed(&self, event: &record::Event, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let prefix = self.lookup().family(&event.pmu);
        let spec = syntax::Spec {
            text: &event.name,
            prefix,
            words: vec![&event.name],
            ..Default::default()
        };

        let bases = match prefix {
            Some(family) => Vec::from_iter(self.lookup().on(family, &event.name)),
            None => self.lookup().bases(&spec)?,
        };
        if bases.is_empty() {
            return Err(self
                .absence_error(&spec)
                .unwrap_or_else(|| suggest::unknown(&spec)));
        }

        let mut requests = Vec::new();
        for base in bases {
            let event = self.event(&spec, base, notes)?;
            requests.push(self.ungrouped_request(event, notes)?);
        }
        Ok(requests)
    }

    /// Resolves another tool's string. Its precise level is a wish and not a demand, since the
    /// conditions here may differ.
    fn suggested(&self, text: &str, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for mut item in syntax::parse(text).map_err(|error: Error| error.at("a record"))? {
            for spec in &mut item.events {
                spec.modifiers.best_effort = true;
            }
            requests.extend(self.requests_for(&item, notes)?);
        }
        Ok(requests)
    }
}
