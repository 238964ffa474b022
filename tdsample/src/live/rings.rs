//! One ring for each CPU, shared by all events on it.

use super::open::{DUMMY, Opened};
use shared::{
    Error, Result,
    kernel::{Group, Kernel, Options, Place, Recording, Ring, explain},
    machine::Machine,
    record::Note,
};
use std::{collections::BTreeMap, io, os::fd::BorrowedFd};

/// What the kernel lets each user lock for each CPU, unless that was changed.
pub const USUAL_BYTES: usize = 512 << 10;
const LEAST_BYTES: usize = 4 << 10;

pub struct Rings {
    rings: BTreeMap<u32, Box<dyn Ring>>,
    pub notes: Vec<Note>,
}

impl Rings {
    /// The rings of running threads belong to events of our own: that of a thread that has exited is always readable.
    pub fn owners(kernel: &dyn Kernel, machine: &Machine) -> Result<Vec<(u32, Box<dyn Group>)>> {
        let options = Options { recording: Some(Recording::default()), ..Options::default() };
        let open = |&cpu: &u32| {
            let place = Place::Task { tid: 0, cpu: Some(cpu), inherit: false };
            let group = kernel.open(&[DUMMY], place, &options);
            Ok((cpu, group.map_err(|refusal| explain(&refusal.error, &DUMMY, place, machine.paranoid))?))
        };
        machine.online.iter().map(open).collect()
    }

    /// `owners` has a group for each CPU. The size is halved until the limit on locked memory allows it.
    pub fn map(owners: &mut [(u32, Box<dyn Group>)], wanted: usize) -> Result<Self> {
        const FIX: &str = "Raise `ulimit -l` or kernel.perf_event_mlock_kb, or stop other profilers of this user.";
        let mut bytes = wanted;
        let rings = loop {
            match owners.iter_mut().map(|(cpu, group)| Ok((*cpu, group.map(bytes)?))).collect::<io::Result<_>>() {
                Ok(rings) => break rings,
                Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                    return Err(failed(error));
                }
                Err(_) if bytes > LEAST_BYTES => bytes /= 2,
                Err(_) => {
                    return Err(
                        Error::unmeasurable("the limit on locked memory leaves no room for samples").with_fix(FIX)
                    );
                }
            }
        };
        let message = format!(
            "The limit on locked memory allows only {} KiB of samples for each CPU, so some may be lost.",
            bytes >> 10
        );
        Ok(Self {
            rings,
            notes: Vec::from_iter((bytes < wanted).then(|| Note::new("small-ring", message).with_fix(FIX))),
        })
    }

    pub fn connect(&self, opened: &mut Opened) -> Result<()> {
        let ring = |cpu| self.rings.get(&cpu).ok_or(io::ErrorKind::NotFound);
        opened.groups.iter_mut().try_for_each(|(cpu, group)| group.redirect(&**ring(*cpu)?)).map_err(failed)
    }

    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.rings.values().map(|ring| ring.fd()).collect()
    }

    /// One round: all that the rings hold now.
    pub fn drain(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        self.rings.values_mut().for_each(|ring| ring.drain(&mut records));
        records
    }
}

fn failed(error: io::Error) -> Error {
    Error::unmeasurable(format!("cannot set up the buffer for samples: {error}"))
}
