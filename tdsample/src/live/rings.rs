//! One ring for each CPU, shared by all events on it.

use super::open::{DUMMY, Opened};
use profile::decode::Raw;
use shared::{
    Error, Result,
    kernel::{Group, Kernel, Options, PerfTarget, Recording, Ring},
    machine::{Machine, explain},
    record::{Note, NoteCode},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::fd::BorrowedFd,
};

/// What the kernel lets each user lock for each CPU, unless that was changed.
pub const USUAL_BYTES: usize = 512 << 10;
const LEAST_BYTES: usize = 4 << 10;
const MORE_MEMORY: &str =
    "Raise `ulimit -Hl` or kernel.perf_event_mlock_kb, or stop other profilers of this user.";

pub struct Rings {
    rings: BTreeMap<u32, Box<dyn Ring>>,
    /// Of each ring.
    bytes: usize,
    /// The CPUs whose last records filled their ring.
    full: BTreeSet<u32>,
    /// Events of our own. That of a task that has exited, or has run a set-uid program, is always readable.
    _owners: Vec<Box<dyn Group>>,
}

impl Rings {
    /// The size is halved until the limit on locked memory allows it.
    pub fn open(
        kernel: &dyn Kernel,
        machine: &Machine,
        wanted: usize,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let options = Options {
            recording: Some(Recording::default()),
            ..Options::default()
        };
        let open = |&cpu: &u32| {
            let place = PerfTarget::Task {
                tid: 0,
                cpu: Some(cpu),
                inherit: false,
            };
            kernel
                .open(&[DUMMY], place, &options)
                .map_err(|it| explain(&it.error, &DUMMY, place, machine))
        };
        let (mut owners, mut bytes) = (
            machine
                .online
                .iter()
                .map(open)
                .collect::<Result<Vec<_>>>()?,
            wanted,
        );
        let rings = loop {
            let mapped = machine
                .online
                .iter()
                .zip(&mut owners)
                .map(|(&cpu, group)| Ok((cpu, group.map(bytes)?)));
            match mapped.collect::<io::Result<_>>() {
                Ok(rings) => break rings,
                Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                    return Err(failed(error));
                }
                Err(_) if bytes > LEAST_BYTES => bytes /= 2,
                Err(_) => {
                    let message = "the limit on locked memory leaves no room for samples";
                    return Err(Error::unmeasurable(message).with_fix(MORE_MEMORY));
                }
            }
        };
        let message = format!(
            "The limit on locked memory allows only {} KiB of samples for each CPU, so some may be lost.",
            bytes >> 10
        );
        notes.extend(
            (bytes < wanted).then(|| Note::new(NoteCode::SmallRing, message).with_fix(MORE_MEMORY)),
        );
        Ok(Self {
            rings,
            bytes,
            full: BTreeSet::new(),
            _owners: owners,
        })
    }

    pub fn total_bytes(&self) -> usize {
        self.bytes * self.rings.len()
    }

    /// The kernel tells of a loss only with the next record that fits, and none has come.
    pub fn may_hide_losses(&self) -> bool {
        !self.full.is_empty()
    }

    pub fn connect(&self, opened: &mut Opened) -> Result<()> {
        let ring = |cpu| self.rings.get(&cpu).ok_or(io::ErrorKind::NotFound);
        opened
            .groups
            .iter_mut()
            .try_for_each(|(cpu, group)| group.redirect(&**ring(*cpu)?))
            .map_err(failed)
    }

    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.rings.values().map(|ring| ring.fd()).collect()
    }

    /// One round: all that the rings hold now.
    pub fn drain(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        for (&cpu, ring) in &mut self.rings {
            let start = records.len();
            ring.drain(&mut records);
            let room = self.bytes.saturating_sub(records.len() - start);
            match Raw::all(&records[start..]).map(|raw| raw.whole.len()).max() {
                Some(largest) if room <= largest => _ = self.full.insert(cpu),
                Some(_) => _ = self.full.remove(&cpu),
                None => {}
            }
        }
        records
    }
}

fn failed(error: io::Error) -> Error {
    Error::unmeasurable(format!("cannot set up the buffer for samples: {error}"))
}
