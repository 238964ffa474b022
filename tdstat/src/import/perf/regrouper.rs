//! Puts a file's CPUs into cores or sockets, whose counts are added before any formula sees them.

use super::{event_name::EventName, table::Table};
use crate::import::Job;
use shared::{
    Result,
    machine::Machine,
    open::Breakdown,
    record::{Note, NoteCode, ScopeKind},
};
use std::collections::BTreeSet;

/// Finds the core or socket that each of a file's scopes belongs to.
#[derive(Default)]
pub struct Regrouper {
    /// The number of the table's scopes that have been looked at.
    seen_scopes: usize,
    /// The machine that the file's CPUs are of, if that is known.
    machine: Option<Machine>,
}

impl Regrouper {
    /// Groups the table's new scopes.
    ///
    /// Call it at the end of an interval, so that all its CPUs can be held against the machine's.
    pub fn group(&mut self, table: &mut Table, job: &Job) -> Result<()> {
        if !matches!(job.breakdown, Breakdown::Core | Breakdown::Socket) {
            return Ok(());
        }

        let new_scopes = self.seen_scopes..table.scopes.len();
        let cpus: BTreeSet<_> = table.scopes[new_scopes.clone()]
            .iter()
            .filter_map(|scope| cpu_number(split_cgroup(&scope.label).1))
            .collect();
        if self.machine.is_none()
            && !cpus.is_empty()
            && !table.names.iter().any(EventName::is_per_core)
        {
            self.machine = machine_with(&cpus, job)?;
        }

        for scope in new_scopes {
            let (cgroup, label) = split_cgroup(&table.scopes[scope].label);
            if let Some(parent) = self.parent_label(label, job.breakdown) {
                table.set_parent(scope, &[cgroup, &parent].concat());
            }
        }
        self.seen_scopes = table.scopes.len();
        Ok(())
    }

    /// The label of the core or socket that holds the scope with this `label`.
    fn parent_label(&self, label: &str, breakdown: Breakdown) -> Option<String> {
        if let Some(cpu) = cpu_number(label) {
            let machine = self.machine.as_ref()?;
            return has_cpu(machine, cpu).then(|| breakdown.scope_of(machine, cpu).label);
        }

        let (socket, _) = label.split_once('-')?;
        (breakdown == Breakdown::Socket && ScopeKind::of(label).is_aggregate())
            .then(|| socket.into())
    }

    /// The note that is due if the CPUs were grouped as on this machine, and not by a snapshot.
    pub fn assumption(&self) -> Option<Note> {
        let is_this_machine = self.machine.as_ref()?.root().is_some();
        let message = "The file does not say which core and socket each CPU is in, \
                       so they are grouped as on this machine";
        let fix = "if it is from another, give that one's snapshot: --machine FILE";

        is_this_machine.then(|| Note::new(NoteCode::AssumedTopology, message).with_fix(fix))
    }
}

/// The job's machine, if a file with these CPUs is likely to be from it.
fn machine_with(cpus: &BTreeSet<u32>, job: &Job) -> Result<Option<Machine>> {
    let machine = job.catalog(&job.machine)?.machine;

    // A file with only some of this machine's CPUs may as well be from a smaller one.
    let is_likely = job.machine.machine.is_some() || machine.online.iter().eq(cpus);
    let has_all = cpus.iter().all(|&cpu| has_cpu(&machine, cpu));
    Ok((!machine.typical && is_likely && has_all).then_some(machine))
}

/// Splits a scope's label into any cgroup with its blank, and the rest.
fn split_cgroup(label: &str) -> (&str, &str) {
    label.split_at(label.rfind(' ').map_or(0, |blank| blank + 1))
}

fn cpu_number(label: &str) -> Option<u32> {
    label.strip_prefix("CPU")?.parse().ok()
}

fn has_cpu(machine: &Machine, cpu: u32) -> bool {
    machine
        .topology()
        .binary_search_by_key(&cpu, |entry| entry.cpu)
        .is_ok()
}
