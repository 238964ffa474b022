//! CPUs into cores and sockets, and short intervals into long ones. Counts are added before any formula sees them.

use super::{
    name::Name,
    table::Table,
    tally::{ImportedCount, Sum},
};
use crate::import::Job;
use shared::{
    Result,
    catalog::Catalog,
    machine::Machine,
    measure::Breakdown,
    record::{Note, NoteCode, Span},
};
use std::collections::{BTreeMap, BTreeSet};

/// Which core or socket each of a file's scopes belongs to.
#[derive(Default)]
pub struct Layout {
    /// The number of the table's scopes that have been seen.
    seen: usize,
    /// The one that the file's CPUs are of, if that is known.
    machine: Option<Machine>,
}

impl Layout {
    /// Call it when an interval is whole, so that its CPUs can be held against the machine's.
    pub fn group(&mut self, table: &mut Table, job: &Job) -> Result<()> {
        if !matches!(job.breakdown, Breakdown::Core | Breakdown::Socket) {
            return Ok(());
        }
        let new = self.seen..table.scopes.len();
        let cpus = BTreeSet::from_iter(
            table.scopes[new.clone()]
                .iter()
                .filter_map(|it| cpu_of(split(&it.label).1)),
        );
        if self.machine.is_none() && !cpus.is_empty() && !table.names.iter().any(Name::is_per_core)
        {
            let machine = Catalog::open(&job.root, &job.folders, &job.machine)?.machine;
            // A file with only some of this machine's CPUs may as well be from a smaller one.
            let is_likely = job.machine.machine.is_some() || machine.online.iter().eq(&cpus);
            let has_all = cpus.iter().all(|&cpu| is_placed(&machine, cpu));
            self.machine = (!machine.typical && is_likely && has_all).then_some(machine);
        }
        for at in new {
            let (cgroup, place) = split(&table.scopes[at].label);
            if let Some(wider) = self.wider(place, job.breakdown) {
                table.put_within(at, &[cgroup, &wider].concat());
            }
        }
        self.seen = table.scopes.len();
        Ok(())
    }

    fn wider(&self, place: &str, breakdown: Breakdown) -> Option<String> {
        if let Some(cpu) = cpu_of(place) {
            let machine = self
                .machine
                .as_ref()
                .filter(|machine| is_placed(machine, cpu))?;
            return Some(breakdown.scope_of(machine, cpu).label);
        }
        let (socket, _) = place.split_once('-')?;
        (breakdown == Breakdown::Socket && Span::of(place).is_aggregate()).then(|| socket.into())
    }

    pub fn assumption(&self) -> Option<Note> {
        let message = "The file does not say which core and socket each CPU is in, so they are grouped as on this machine";
        let fix = "if it is from another, give that one's snapshot: --machine FILE";
        self.machine
            .as_ref()?
            .root()
            .map(|_| Note::new(NoteCode::AssumedTopology, message).with_fix(fix))
    }
}

/// Into any cgroup with its blank, and the rest.
fn split(label: &str) -> (&str, &str) {
    label.split_at(label.rfind(' ').map_or(0, |blank| blank + 1))
}

fn cpu_of(place: &str) -> Option<u32> {
    place.strip_prefix("CPU")?.parse().ok()
}

fn is_placed(machine: &Machine, cpu: u32) -> bool {
    machine
        .topology()
        .binary_search_by_key(&cpu, |place| place.cpu)
        .is_ok()
}

/// The file's intervals since the last one that was shown.
#[derive(Default)]
pub struct Window {
    pub duration_s: f64,
    /// By scope, and then by name.
    sums: BTreeMap<usize, Vec<Sum>>,
}

impl Window {
    /// Whether an interval of the file reaches a multiple of `length_s`.
    pub fn is_due(start_s: f64, end_s: f64, length_s: f64) -> bool {
        let count = |time_s: f64| ((time_s + 1e-9) / length_s).floor();
        count(end_s) > count(start_s)
    }

    pub fn sums(&mut self, scope: usize, names: usize) -> &mut [Sum] {
        let sums = self.sums.entry(scope).or_default();
        sums.resize(sums.len().max(names), Sum::default());
        sums
    }

    pub fn tallies(&self) -> impl Iterator<Item = (usize, Vec<Option<ImportedCount>>)> {
        self.sums
            .iter()
            .map(|(&scope, sums)| (scope, sums.iter().map(Sum::tally).collect()))
    }
}
