//! A simulated kernel on a made-up machine, so that hardware behaviour is tested on any host.
//!
//! It knows nothing of the product's models. It has a clock of its own, so a run gives the same
//! result however busy the host is, and takes only the time that the product needs to compute.
//!
//! | Module | Has |
//! |---|---|
//! | `chips`, `sysfs` | the hardware, the rates of its events, and the machine's files |
//! | `workload`, `program` | the phases of the program, and the binary that has its functions |
//! | `rules`, `schedule` | what the kernel refuses, and how groups share the counters |
//! | `groups`, `samples` | the system calls on a group, and its records |
//! | `forks` | the short tasks that the command starts |
//! | `marks` | the regions that it marks |
//! | `state`, `clock` | virtual time, and the end of the command |
//!
//! ```
//! use tests::{Values, sim::{Bottleneck, Sim, Workload, ZEN}};
//!
//! let sim = Sim::new(&ZEN).running(Workload::steady(Bottleneck::Branches, 300));
//! let output = sim.run(tddrill::run, &[]).ok();
//! let finding = output.find("finding", &[("pmu", "cpu")]);
//! assert_eq!(finding.texts("path")[0], "Bad_Speculation");
//! assert_eq!(output.first("hotspot").text("symbol"), "guess_branches");
//! ```
//!
//! Every observed task and CPU runs the workload all the time. The kernel's accounts in /proc are
//! not simulated: they are the host's, and show the command's stand-in waiting for a pipe.

mod chips;
mod clock;
mod forks;
mod groups;
mod marks;
mod program;
mod rules;
mod samples;
mod schedule;
mod state;
mod sysfs;
mod workload;

pub use chips::{
    ALDER_LAKE, CHIPS, Chip, Core, GUEST, METEOR_LAKE, METEOR_LAKE_WITHOUT_LATENCIES, NEOVERSE,
    SAPPHIRE_RAPIDS, SKYLAKE, ZEN, ZEN_3,
};
pub use forks::Storm;
pub use program::line_of;
pub use state::Fault;
pub use workload::{BUSIEST, Bottleneck, CULPRIT_CYCLES, CULPRIT_EVENTS, Workload};

use crate::{InProcess, Output};
use clock::SimClock;
use groups::Handle;
use program::Program;
use rustix::event::{EventfdFlags, eventfd};
use shared::{
    catalog::{Catalog, Folders, MachineArgs},
    kernel::{Attr, Forks, Group, Kernel, Options, PerfTarget, Refusal},
    tool::Host,
};
use state::State;
use std::{
    fs, io,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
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
    /// Another user, who counts on all CPUs.
    pub rival: Option<Rival>,
    /// Without it, a security policy lets events count, and refuses any that would write records.
    pub may_sample: bool,
    /// The time that each system call takes.
    pub call_cost: Duration,
    /// The further time that it takes to put a group on the counters or to take it off, as in a guest.
    pub trap_cost: Duration,
    /// The short tasks that the command starts.
    pub storm: Option<Storm>,
    /// The command marks each phase as a region, under the name of its culprit.
    pub marks_phases: bool,
    /// The phase that runs in kernel mode. Without one, an event counts the same in any mode.
    pub kernel_phase: Option<Bottleneck>,
    /// The clock of cgroups stands still from so many milliseconds after the workload's start.
    pub cgroup_clock_stops_ms: Option<u64>,
}

/// Another user of the PMU. Its events go before a task's of the same kind, pinned or flexible.
#[derive(Debug, Clone, Copy)]
pub struct Rival {
    /// How many general counters it takes.
    pub counters: usize,
    /// It also takes the counter of `slots`.
    pub slots: bool,
    pub pinned: bool,
    /// It is there from and until so many milliseconds after the workload's start. From 0, it is
    /// there before the start too.
    pub stay_ms: (u64, u64),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            watchdog: true,
            paranoid: -1,
            taken: 0,
            rival: None,
            may_sample: true,
            call_cost: Duration::from_micros(2),
            trap_cost: Duration::ZERO,
            storm: None,
            marks_phases: false,
            kernel_phase: None,
            cgroup_clock_stops_ms: None,
        }
    }
}

#[derive(Clone)]
pub struct Sim {
    chip: &'static Chip,
    settings: Settings,
    root: Arc<TempDir>,
    state: Arc<Mutex<State>>,
    seed: u64,
    stdin: Option<String>,
    folders: Folders,
    /// The commands for `--control`, each with its milliseconds since the start.
    control: Vec<(u64, &'static str)>,
}

impl Sim {
    pub fn new(chip: &'static Chip) -> Self {
        Self::with(chip, Settings::default())
    }

    pub fn with(chip: &'static Chip, settings: Settings) -> Self {
        let root = Arc::new(tempfile::tempdir().unwrap());
        sysfs::write(root.path(), chip, settings);
        fs::write(root.path().join("app"), &Program::get().bytes).unwrap();
        let state = State::new(chip, settings, root.path().join("app"));
        Self {
            chip,
            settings,
            root,
            state: Arc::new(Mutex::new(state)),
            seed: 1,
            stdin: None,
            folders: Folders::default(),
            control: Vec::new(),
        }
    }

    /// Replaces the default workload, which waits for memory for half a second.
    pub fn running(self, workload: Workload) -> Self {
        self.state().workload = workload;
        self
    }

    /// Gives the tools the vendors' files in this folder.
    pub fn with_catalog(mut self, folder: &Path) -> Self {
        self.folders.catalog = Some(folder.into());
        self
    }

    /// Has [`Self::run`] give the tool this input.
    pub fn with_stdin(&self, text: &str) -> Self {
        Self {
            stdin: Some(text.into()),
            ..self.clone()
        }
    }

    /// Has [`Self::run`] add `--control`, and send each command after so many milliseconds.
    pub fn controlled(&self, commands: &[(u64, &'static str)]) -> Self {
        Self {
            control: commands.to_vec(),
            ..self.clone()
        }
    }

    /// The same machine and workload with a new kernel, whose tools get this random seed.
    pub fn seeded(&self, seed: u64) -> Self {
        let mut state = State::new(self.chip, self.settings, self.root.path().join("app"));
        state.workload = self.state().workload.clone();
        Self {
            state: Arc::new(Mutex::new(state)),
            seed,
            ..self.clone()
        }
    }

    /// The same machine and workload with a new kernel, which has this fault.
    pub fn failing(&self, fault: Fault) -> Self {
        let sim = self.seeded(self.seed);
        sim.state().fault = Some(fault);
        sim
    }

    /// Runs a tool with these options, and with the workload for its command.
    pub fn run<Cli: clap::Parser>(
        &self,
        tool: fn(Cli, &mut Host) -> shared::Result<u8>,
        options: &[&str],
    ) -> Output {
        let fifos = tempfile::tempdir().unwrap();
        let mut clock = SimClock::new(self.state.clone());
        let mut arguments = options.to_vec();

        let control = fifos.path().join("control");
        let control_option = format!("--control=fifo:{}", control.display());
        if !self.control.is_empty() {
            clock.control_through(&control, &self.control);
            arguments.push(&control_option);
        }

        let end = fifos.path().join("end");
        clock.end_command_through(&end);
        arguments.extend([
            "--",
            "sh",
            "-c",
            r#"read -r _ <"$0""#,
            end.to_str().unwrap(),
        ]);

        let mut host = self.host();
        host.clock = Arc::new(clock);
        host.run(tool, &arguments)
    }

    /// The machine, for a tool that starts no command. The workload then never ends.
    pub fn host(&self) -> InProcess {
        self.host_with(self.clone())
    }

    /// This machine's files and clock, with another kernel.
    pub fn host_with(&self, kernel: impl Kernel + 'static) -> InProcess {
        self.state().stop_workload();
        InProcess {
            clock: Arc::new(SimClock::new(self.state.clone())),
            seed: self.seed,
            stdin: self.stdin.clone(),
            folders: self.folders.clone(),
            ..InProcess::new(Arc::new(kernel), self.root.path())
        }
    }

    pub fn catalog(&self, folders: &Folders) -> Catalog {
        Catalog::open(self.root.path(), folders, &MachineArgs::default()).unwrap()
    }

    /// How many system calls it has had.
    pub fn calls(&self) -> usize {
        self.state().calls
    }

    /// Why it refused each attr that it did.
    pub fn refusals(&self) -> Vec<&'static str> {
        self.state().refusals.clone()
    }

    /// Every attr that it opened.
    pub fn opened(&self) -> Vec<Attr> {
        self.state().opened.clone()
    }

    /// How many groups are open now.
    pub fn open_groups(&self) -> usize {
        self.state().groups.len()
    }

    /// The most groups that have been enabled at once.
    pub fn most_enabled(&self) -> usize {
        self.state().most_enabled
    }

    /// How many events the short tasks have inherited, on average.
    pub fn events_inherited(&self) -> f64 {
        self.state().tasks.mean_inherited()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Kernel for Sim {
    fn open(
        &self,
        attrs: &[Attr],
        target: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        let mut state = self.state();
        let mut events = Vec::new();
        let mut descriptors = Vec::new();
        for (member, attr) in attrs.iter().enumerate() {
            let refusal = |error| Refusal { member, error };
            state.call().map_err(refusal)?;
            let descriptor = eventfd(0, EventfdFlags::CLOEXEC).map_err(io::Error::from);
            descriptors.push(descriptor.map_err(refusal)?);

            match rules::admit(self.chip, self.settings, &events, attr, target, options) {
                Ok(event) => events.push(event),
                Err((errno, reason)) => {
                    state.refusals.push(reason);
                    return Err(refusal(io::Error::from_raw_os_error(errno)));
                }
            }
        }

        state.opened.extend(attrs);
        Ok(Box::new(Handle {
            id: state.add(events, target, *options),
            state: self.state.clone(),
            _descriptors: descriptors,
        }))
    }

    fn forks(&self) -> Option<Forks> {
        self.settings.storm?;
        let mut state = self.state();
        state.catch_up();
        Some(state.tasks.look())
    }
}
