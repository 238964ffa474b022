//! Opens all that a sampler has from the start: the side band, the rings and the first requests.

use super::{
    Role, Sampler, SynthesizedRecords, fewer_threads, late_cpus,
    open::{EventOpener, OpenRequest},
    opener,
    rings::Rings,
};
use shared::{
    Result,
    kernel::{Recording, Switch},
    open::{descriptors_left, raise_descriptor_limit},
    probe::Opening,
    record::Note,
    target::{Subject, Target, Thread},
};
use std::collections::BTreeSet;

/// Events that are added to a run are expected to take this many times the descriptors of cycles.
const LATER_REQUESTS: u64 = 3;

/// What one try to attach has opened.
pub(super) struct Attached {
    pub threads: Vec<Thread>,
    pub side_band: OpenRequest,
    pub rings: Rings,
    pub requests: Vec<OpenRequest>,
    pub features: Recording,
    pub notes: Vec<Note>,
}

impl Sampler<'_> {
    /// Opens the side band, the rings and the requests, on these threads or on the subject's CPUs.
    pub(super) fn open_on(
        &self,
        target: &Target,
        threads: &[Thread],
        opening: Opening,
    ) -> Result<Attached> {
        let machine = &self.environment.catalog.machine;
        let mut notes = Vec::new();
        let mut threads = threads.to_vec();
        if self.options.role == Role::Companion {
            notes.extend(keep_busiest(&mut threads, machine.online.len() as u64));
        }

        let is_command = matches!(target.subject, Subject::Command { .. });
        let mut opener = EventOpener {
            opener: opener(self.environment, &target.subject, &threads),
            options: &self.options,
            features: Recording {
                build_ids: true,
                count_lost: true,
                ..Recording::default()
            },
            start_on_exec: is_command,
            late_cpus: late_cpus::expected(machine, &target.subject),
            notes,
        };
        raise_descriptor_limit(opener.descriptors())?;

        let mut side_band = opener.side_band()?;
        let cpus = [&machine.online[..], &opener.late_cpus].concat();
        let rings = Rings::open(&opener.opener, &cpus, &self.options, &mut opener.notes)?;
        rings.connect(&mut side_band)?;

        opener.start_on_exec = is_command && opening.initial == Switch::On;
        let mut requests = opener.all_requests()?;
        for request in &mut requests {
            rings.connect(request)?;
        }

        let EventOpener {
            features, notes, ..
        } = opener;
        Ok(Attached {
            threads,
            side_band,
            rings,
            requests,
            features,
            notes,
        })
    }

    /// The records for all that was there before the side band started.
    pub(super) fn describe_the_present(&self, subject: &Subject, threads: &[Thread]) -> Vec<u8> {
        let mut records = SynthesizedRecords::default();
        if self.options.perf_data.is_some() {
            records.add_kernel();
        }
        match subject {
            Subject::Command { .. } => {}
            Subject::Tasks => {
                for pid in BTreeSet::from_iter(threads.iter().map(|thread| thread.pid)) {
                    records.add_process(pid);
                }
            }
            Subject::Cpus(_) | Subject::Cgroups { .. } => records.add_all_processes(),
        }
        records.into_bytes()
    }
}

/// Leaves out the threads that have run least, if the descriptors do not suffice for all. Each takes
/// some on every CPU: for the side band, for cycles, and for the events that will be added.
fn keep_busiest(threads: &mut Vec<Thread>, cpus: u64) -> Option<Note> {
    let left = descriptors_left().saturating_sub(Rings::descriptors_for(cpus));
    let most = (left / (cpus.max(1) * (2 + LATER_REQUESTS))).max(1) as usize;
    if threads.len() <= most {
        return None;
    }

    let note = fewer_threads("The program", most, threads.len(), cpus);
    threads.sort_by_cached_key(|thread| std::cmp::Reverse(thread.cpu_time()));
    threads.truncate(most);
    Some(note)
}
