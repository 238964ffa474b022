//! One ring for each CPU, shared by all events on it.

use super::{SamplerOptions, open::OpenRequest};
use crate::decode::Raw;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shared::{
    Error, Result,
    kernel::{Attr, Group, Options, PerfTarget, Recording, Ring},
    machine::{Machine, explain},
    open::Opener,
    record::{Note, NoteCode},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::fd::BorrowedFd,
};

/// What the kernel lets each user lock for each CPU, unless that was changed.
pub(super) const USUAL_RING_BYTES: usize = 512 << 10;
const LEAST_RING_BYTES: usize = 4 << 10;
const MORE_MEMORY: &str =
    "Raise `ulimit -Hl` or kernel.perf_event_mlock_kb, or stop other profilers of this user.";

type RingsByCpu = BTreeMap<u32, Box<dyn Ring>>;

pub(super) struct Rings {
    by_cpu: RingsByCpu,
    bytes_each: usize,
    /// The CPUs whose last records filled their ring.
    full: BTreeSet<u32>,
    /// No ring was more than a quarter full at the last drain.
    pub had_room: bool,
    /// The events that the rings belong to. They are on our own thread, since the ring of a task
    /// that has exited, or has run a set-uid program, is always readable.
    _owners: Vec<(Option<u32>, Box<dyn Group>)>,
}

impl Rings {
    /// How many descriptors the rings of so many CPUs take.
    pub fn descriptors_for(cpus: u64) -> u64 {
        2 * cpus
    }

    /// Maps a ring for each CPU. Their size is halved until the limit on locked memory allows it.
    pub fn open(
        opener: &Opener,
        cpus: &[u32],
        sampler: &SamplerOptions,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        // A held command keeps its own limit.
        let maximum = getrlimit(Resource::Memlock).maximum;
        let _ = setrlimit(
            Resource::Memlock,
            Rlimit {
                current: maximum,
                maximum,
            },
        );

        let on_cpu = |&cpu| PerfTarget::Task {
            tid: 0,
            cpu: Some(cpu),
            inherit: false,
        };
        let targets: Vec<_> = cpus.iter().map(on_cpu).collect();
        let options = Options {
            recording: Some(Recording::default()),
            ..Options::default()
        };
        let mut owners = opener
            .open(&[Attr::DUMMY], &targets, &options)
            .map_err(|it| explain(&it.error, &Attr::DUMMY, it.target, opener.machine))?
            .groups;

        let mut bytes_each = sampler.ring_bytes(targets.len());
        let by_cpu = loop {
            match map_all(&mut owners, bytes_each) {
                Ok(rings) => break rings,
                Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                    return Err(cannot_set_up(error));
                }
                Err(_) if bytes_each > LEAST_RING_BYTES => bytes_each /= 2,
                Err(_) => {
                    let message = "the limit on locked memory leaves no room for samples";
                    return Err(Error::unmeasurable(message).with_fix(MORE_MEMORY));
                }
            }
        };

        let kib = bytes_each >> 10;
        log::debug!("mapped {} rings of {kib} KiB", by_cpu.len());
        if bytes_each < sampler.sufficient_ring_bytes(targets.len()) {
            let message = format!(
                "The limit on locked memory allows only {kib} KiB of samples for each CPU, so some \
                 may be lost."
            );
            notes.push(Note::new(NoteCode::SmallRing, message).with_fix(MORE_MEMORY));
        }
        Ok(Self {
            by_cpu,
            bytes_each,
            full: BTreeSet::new(),
            had_room: false,
            _owners: owners,
        })
    }

    /// The CPUs that have a ring although they were offline at the start.
    pub fn late_cpus(&self, machine: &Machine) -> Vec<u32> {
        let cpus = self.by_cpu.keys().copied();
        cpus.filter(|cpu| !machine.online.contains(cpu)).collect()
    }

    pub fn total_bytes(&self) -> usize {
        self.bytes_each * self.by_cpu.len()
    }

    /// Whether a ring was full at the last drain. The kernel tells of a loss only with the next
    /// record that fits.
    pub fn may_hide_losses(&self) -> bool {
        !self.full.is_empty()
    }

    /// Sends a request's records to the rings of their CPUs.
    pub fn connect(&self, request: &mut OpenRequest) -> Result<()> {
        for (cpu, group) in &mut request.groups {
            let Some(ring) = cpu.and_then(|cpu| self.by_cpu.get(&cpu)) else {
                return Err(cannot_set_up(io::ErrorKind::NotFound.into()));
            };
            group.redirect(&**ring).map_err(cannot_set_up)?;
        }
        Ok(())
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.by_cpu.values().map(|ring| ring.fd()).collect()
    }

    /// Takes one round: all the records that the rings hold now.
    pub fn drain(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        self.had_room = true;
        for (&cpu, ring) in &mut self.by_cpu {
            let start = records.len();
            ring.drain(&mut records);

            let own = &records[start..];
            self.had_room &= own.len() <= self.bytes_each / 4;
            let Some(largest) = Raw::all(own).map(|raw| raw.whole.len()).max() else {
                continue;
            };
            if self.bytes_each.saturating_sub(own.len()) <= largest {
                self.full.insert(cpu);
            } else {
                self.full.remove(&cpu);
            }
        }
        records
    }
}

fn map_all(owners: &mut [(Option<u32>, Box<dyn Group>)], bytes: usize) -> io::Result<RingsByCpu> {
    let mut rings = BTreeMap::new();
    for (cpu, group) in owners {
        if let Some(cpu) = *cpu {
            rings.insert(cpu, group.map(bytes)?);
        }
    }
    Ok(rings)
}

fn cannot_set_up(error: io::Error) -> Error {
    Error::unmeasurable(format!("cannot set up the buffer for samples: {error}"))
}
