//! Turns what the probe has counted into records, once all runs are over.

use super::{CountingProbe, caveats, depth::Loss, setup::Setup, time_finding, tool_events};
use crate::{
    Error, Result,
    analyse::Totals,
    catalog::{SOFTWARE, TOOL},
    open::Breakdown,
    plan::doubt,
    probe::RecordSink,
    record::{Finding, Note, NoteCode, Origin, Record, Value},
    run::Measured,
};
use std::cmp::Reverse;

impl CountingProbe<'_> {
    /// Writes the counts, nodes and findings of each scope, over all repeats. Adds what they leave
    /// out to the notes, and gives the findings.
    pub fn report(
        self,
        measured: &mut Measured,
        sink: &mut dyn RecordSink,
    ) -> Result<Vec<Finding>> {
        if let Some(reason) = &measured.marked.why_uncounted {
            measured.notes.push(self.report_nothing(reason, sink)?);
            return Ok(Vec::new());
        }
        let Measured {
            run, notes, time, ..
        } = measured;
        let (Some(setup), Some(first)) = (&self.setup, self.repeats.first()) else {
            return Ok(Vec::new());
        };
        let catalog = self.environment.catalog;
        let result = caveats::FirstRepeat {
            machine: &catalog.machine,
            setup,
            breakdown: self.options.breakdown,
            run,
            scopes: first,
        };

        for note in doubt::take_notes(catalog) {
            if !self.faults_told.contains(&note) {
                notes.push(note);
            }
        }
        notes.extend(self.notes);
        notes.extend(result.old_kernel());
        notes.extend(result.mostly_waiting());
        if !self.was_paused {
            notes.extend(result.missed_time());
        }
        let never_on = result.never_on();
        let closed_share = self.loss.as_ref().map_or(0.0, |loss| loss.share);
        let missed = result.crowded_out(closed_share);
        notes.extend(self.loss.as_ref().map(Loss::note));
        let has_values = never_on.is_some() || self.repeats.iter().flatten().any(is_accounted_for);

        let mut findings = Vec::new();
        if result.has_one_hardware_tree() {
            let asked = self.options.privilege;
            findings.extend(time_finding::of(time, result.counted_s(), asked, catalog));
        }
        for finding in &findings {
            sink.record(finding.clone().into())?;
        }

        let is_by_thread = self.options.breakdown == Breakdown::Thread;
        let mut scopes = by_scope(self.repeats);
        if is_by_thread {
            scopes.sort_by_cached_key(|scope| Reverse((cpu_s(setup, scope) * 1e9) as u64));
        }

        let analysis = setup.analysis(catalog);
        let mut strongest = Vec::new();
        for scope in scopes {
            let mut records = Vec::new();
            analysis.report(&scope, &mut records);
            if is_by_thread && setup.metric_set.has_tree() {
                records.push(cpu_time_record(setup, &scope).into());
            }

            for phase in &self.phases {
                if phase.origin.scope == scope[0].scope {
                    records.push(phase.clone().into());
                }
            }

            let own = findings_among(&records);
            strongest.extend(own.first().cloned());
            findings.extend(own);
            for record in records {
                sink.record(record)?;
            }
        }

        if let Some(note) = missed {
            notes.push(note);
        } else if has_values && closed_share <= caveats::CROWDED_OUT {
            notes.extend(never_on.or_else(|| caveats::short_run(&strongest)));
        }
        notes.dedup();
        if !has_values && run.exit_code.unwrap_or(0) == 0 {
            return Err(never_counted(notes));
        }
        Ok(findings)
    }

    /// Writes the counts and nodes without values, since they are not those of the region that was
    /// asked for. Gives the note that says so.
    fn report_nothing(self, reason: &str, sink: &mut dyn RecordSink) -> Result<Note> {
        if let Some(mut setup) = self.setup {
            setup.give_up_all(reason);
            let mut records = Vec::new();
            for mut scope in by_scope(self.repeats) {
                for totals in &mut scope {
                    setup.hide_silent(totals);
                }
                setup
                    .analysis(self.environment.catalog)
                    .report(&scope, &mut records);
            }
            for record in records.into_iter().filter(Record::is_measurement) {
                sink.record(record)?;
            }
        }

        let note = Note::new(
            NoteCode::RegionNotCounted,
            format!("Nothing was counted, since {reason}."),
        );
        Ok(if self.options.beside_sampler {
            note
        } else {
            note.with_fix("tddrill samples, which tells threads and short calls apart")
        })
    }
}

/// Turns the scopes of each repeat into the repeats of each scope.
fn by_scope(repeats: Vec<Vec<Totals>>) -> Vec<Vec<Totals>> {
    let mut scopes: Vec<Vec<Totals>> = Vec::new();
    for repeat in repeats {
        scopes.resize_with(scopes.len().max(repeat.len()), Vec::new);
        for (scope, totals) in scopes.iter_mut().zip(repeat) {
            scope.push(totals);
        }
    }
    scopes
}

/// A thread's mean CPU time over its repeats: by its account, or else by its time on the counters.
fn cpu_s(setup: &Setup, repeats: &[Totals]) -> f64 {
    let metric_set = &setup.metric_set;
    let sum_s = tool_events::cpu_s(metric_set, repeats).unwrap_or_else(|| {
        // The times on a hybrid CPU's core types add up, and the software PMU sees all of it again.
        let mut on_cores = 0.0;
        let mut on_software = 0.0;
        for plan in &setup.plans {
            let times = repeats
                .iter()
                .filter_map(|totals| totals.present_s(metric_set, &plan.pmu));
            if plan.pmu == SOFTWARE {
                on_software += times.sum::<f64>();
            } else {
                on_cores += times.sum::<f64>();
            }
        }
        if on_software > 0.0 {
            on_software
        } else {
            on_cores
        }
    });
    sum_s / repeats.len() as f64
}

/// The CPU time of a thread, without which its shares could not be weighed against the others'.
fn cpu_time_record(setup: &Setup, repeats: &[Totals]) -> Value {
    Value {
        name: "CPU".into(),
        origin: Origin {
            pmu: TOOL.into(),
            scope: repeats
                .first()
                .map(|totals| totals.scope.clone())
                .unwrap_or_default(),
            time_s: None,
        },
        value: Some(1e3 * cpu_s(setup, repeats)),
        unit: "ms".into(),
        ..Value::default()
    }
}

pub(super) fn findings_among(records: &[Record]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for record in records {
        if let Record::Finding(finding) = record {
            findings.push(finding.clone());
        }
    }
    findings
}

/// Whether anything has a value, or nothing ran that could have given one.
fn is_accounted_for(totals: &Totals) -> bool {
    let mut events = totals.events.iter().flatten();
    events.any(|total| total.value.is_some() || total.present_s == Some(0.0))
}

fn never_counted(notes: &[Note]) -> Error {
    let mut message = "the counters opened, but never counted.".to_owned();
    for note in notes {
        message += " ";
        message += &note.message;
    }
    Error::unmeasurable(message)
        .with_fix("another profiler may hold the PMU; --software needs no counters")
}
