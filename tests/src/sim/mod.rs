//! A simulated kernel on a made-up machine, so that hardware behaviour is tested on any host.
//!
//! It knows nothing of the product's models: `chips` has the hardware and a steady workload, `rules` what the kernel
//! refuses, `groups` how they share the counters, `samples` their records, and `sysfs` the machine's files.

mod chips;
mod groups;
mod rules;
mod samples;
mod sysfs;

pub use chips::{ALDER_LAKE, CHIPS, Chip, Core, GUEST, NEOVERSE, SAPPHIRE_RAPIDS, SKYLAKE, ZEN};
pub use groups::Fault;
pub use samples::SAMPLES_PER_CPU;

use crate::InProcess;
use groups::{Handle, State};
use shared::{
    catalog::{Catalog, Folders, MachineArgs},
    kernel::{Attr, Group, Kernel, Options, PerfTarget, Refusal},
};
use std::{
    io,
    sync::{Arc, Mutex},
};
use tempfile::TempDir;

/// What differs between two machines with the same chip.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub watchdog: bool,
    /// The user has no capabilities.
    pub paranoid: i32,
    /// General counters that someone else holds, of which no file tells.
    pub taken: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            watchdog: true,
            paranoid: -1,
            taken: 0,
        }
    }
}

#[derive(Clone)]
pub struct Sim {
    chip: &'static Chip,
    settings: Settings,
    root: Arc<TempDir>,
    state: Arc<Mutex<State>>,
}

impl Sim {
    pub fn new(chip: &'static Chip) -> Self {
        Self::with(chip, Settings::default())
    }

    pub fn with(chip: &'static Chip, settings: Settings) -> Self {
        let root = Arc::new(tempfile::tempdir().unwrap());
        sysfs::write(root.path(), chip, settings);
        let state = State::new(settings, None, root.path().join("measured"));
        Self {
            chip,
            settings,
            root,
            state: Arc::new(Mutex::new(state)),
        }
    }

    /// The same machine with a new kernel, which has this fault.
    pub fn failing(&self, fault: Fault) -> Self {
        let state = State::new(
            self.settings,
            Some(fault),
            self.root.path().join("measured"),
        );
        Self {
            state: Arc::new(Mutex::new(state)),
            ..self.clone()
        }
    }

    pub fn host(&self) -> InProcess {
        self.host_with(self.clone())
    }

    /// This machine's files, with another kernel.
    pub fn host_with(&self, kernel: impl Kernel + 'static) -> InProcess {
        InProcess::new(Arc::new(kernel), self.root.path())
    }

    pub fn catalog(&self, folders: &Folders) -> Catalog {
        Catalog::open(self.root.path(), folders, &MachineArgs::default()).unwrap()
    }

    /// A shell command that ends once each group has been read often while running, however busy the host is.
    pub fn until_measured(&self) -> String {
        let file = self.root.path().join("measured");
        format!(
            "for i in $(seq 1000); do [ -e '{}' ] && break; sleep 0.02; done",
            file.display()
        )
    }

    /// How many system calls it has had.
    pub fn calls(&self) -> usize {
        self.state.lock().unwrap().calls
    }

    /// Why it refused each attr that it did.
    pub fn refusals(&self) -> Vec<&'static str> {
        self.state.lock().unwrap().refusals.clone()
    }

    /// Every attr that it opened.
    pub fn opened(&self) -> Vec<Attr> {
        self.state.lock().unwrap().opened.clone()
    }

    /// How many groups are open now.
    pub fn open_groups(&self) -> usize {
        self.state.lock().unwrap().open_groups()
    }
}

impl Kernel for Sim {
    fn open(
        &self,
        attrs: &[Attr],
        place: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        let mut state = self.state.lock().unwrap();
        let mut events = Vec::new();
        for (member, attr) in attrs.iter().enumerate() {
            state.call().map_err(|error| Refusal { member, error })?;
            match rules::admit(
                self.chip,
                self.settings.paranoid,
                &events,
                attr,
                place,
                options,
            ) {
                Ok(event) => events.push(event),
                Err((errno, reason)) => {
                    state.refusals.push(reason);
                    return Err(Refusal {
                        member,
                        error: io::Error::from_raw_os_error(errno),
                    });
                }
            }
        }
        state.opened.extend(attrs);
        Ok(Box::new(Handle {
            id: state.add(events, place, *options),
            state: self.state.clone(),
        }))
    }
}
