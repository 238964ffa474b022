//! Turns the user's events and selection into a metric set, from the hardware's model or the software's.

use super::{Request, Setup};
use crate::{
    Error, Result,
    catalog::Catalog,
    event::{self, Privilege, Purpose, Resolver},
    kernel::happens_only_in_kernel,
    plan::metric_set::{Conditions, MetricSet, Selection, Supply},
    probe::counting::facts,
    record::{Note, NoteCode},
};

impl Setup {
    pub(super) fn build_metric_set(&mut self, request: &Request) -> Result<MetricSet> {
        let catalog = request.environment.catalog;
        let options = request.options;
        let mut notes = Vec::new();
        let asked = self.resolve_asked_events(request, &mut notes)?;

        let refused = &self.refused;
        let conditions = Conditions {
            supply: if options.selection.is_empty() {
                Supply::Asked { refused }
            } else {
                Supply::Machine {
                    refused,
                    has_latencies: options.beside_sampler,
                }
            },
            privilege: self.privilege,
            core_wide: options
                .breakdown
                .sums_siblings(&catalog.machine, &request.target.subject),
            software: self.software,
        };
        let has_stepped_down = self.software && !options.software;
        let mut selection = self.selection.clone();
        if self.software && selection.depth() > 0 {
            notes.extend(leave_out_other_mode(&mut selection, options.privilege));
        }
        let mut metric_set = match MetricSet::build(catalog, &asked, &selection, conditions) {
            Err(error) if has_stepped_down => {
                let cause = self.why_software(catalog);
                return Err(Error::unmeasurable(format!("{error}: {cause}")));
            }
            built => built?,
        };
        let subject = &request.target.subject;
        facts::fill_in(
            &mut metric_set,
            &catalog.machine,
            subject,
            options.breakdown,
        );

        if has_stepped_down {
            notes.push(self.software_model_note(catalog));
        } else {
            notes.extend(metric_set.lacks_depth(catalog, &options.selection));
        }
        metric_set.notes.extend(notes);
        Ok(metric_set)
    }

    /// The events that the user named. Those that are known not to count here are refused at once.
    fn resolve_asked_events(
        &mut self,
        request: &Request,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<event::Request>> {
        let resolver = Resolver {
            catalog: request.environment.catalog,
            purpose: Purpose::Count,
            privilege: self.privilege,
        };
        let mut asked = Vec::new();
        for list in &request.options.events {
            asked.extend(resolver.list_with_absent(list, notes)?);
        }
        if !request.options.records.is_empty() {
            asked.extend(resolver.records(&request.options.records, notes)?);
        }

        for event in asked.iter().flat_map(|request| &request.events) {
            let name = &event.name;
            let attr = &event.attr;
            if let Some(cause) = &event.absent {
                let message = format!("{name} could not be counted: {cause}");
                notes.push(Note::new(NoteCode::Refused, message));
                self.refuse(event.identity(), format!("{name}: {cause}"));
            } else if let Some(reason) = resolver.catalog.why_silent(event) {
                self.refuse(event.identity(), reason);
            } else if attr.exclude.kernel && happens_only_in_kernel(attr.type_id, attr.config[0]) {
                let reason = format!("{name} happen in the kernel, and only user mode was counted");
                self.refuse(event.identity(), reason);
            }
        }
        Ok(asked)
    }

    fn software_model_note(&self, catalog: &Catalog) -> Note {
        let cause = self.why_software(catalog);
        let message = format!("The tree shows where the time went, because {cause}.");
        let fix = match &self.cause {
            Some(refusal) => refusal.fix.clone(),
            None if catalog.machine.cores().is_empty() || has_faults(catalog) => None,
            None => catalog.fetch_hint(),
        };
        Note {
            fix,
            ..Note::new(NoteCode::NoPmu, message)
        }
    }

    fn why_software(&self, catalog: &Catalog) -> String {
        match &self.cause {
            _ if catalog.machine.cores().is_empty() => "this machine has no counters".into(),
            Some(cause) => format!("the hardware counters cannot be used: {cause}"),
            None if has_faults(catalog) => "the events of the hardware's tree do not count".into(),
            None => "this CPU has no top-down events that we know".into(),
        }
    }
}

/// Applies `--user` or `--kernel` to the software model, whose accounts always have both modes.
fn leave_out_other_mode(selection: &mut Selection, asked: Privilege) -> Option<Note> {
    let (option, node) = match (asked.user, asked.kernel) {
        (true, false) => ("--user", "Kernel_Code"),
        (false, true) => ("--kernel", "User_Code"),
        _ => return None,
    };
    selection.nodes.push(format!("-{node}"));
    let message = format!("{option} leaves out {node}. The shares are still of all the time.");
    Some(Note::new(NoteCode::OneMode, message))
}

fn has_faults(catalog: &Catalog) -> bool {
    let cores = catalog.machine.cores();
    cores.iter().any(|pmu| catalog.faults(&pmu.name).any())
}
