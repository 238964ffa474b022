//! One row of the table: our command, the peers' commands, and where they run.

use crate::stopwatch::{Race, Timing};
use std::{env, path::Path};
use tests::{Shell, Values};

type Setup = Box<dyn Fn(&Shell)>;

/// Commands run in a scratch folder, with their output discarded. Only one with `|<>$;&` goes through a shell.
#[derive(Default)]
pub struct Job {
    pub name: String,
    /// How many times faster than the fastest peer we must be.
    pub target: Option<f64>,
    /// For a job whose wall time is set by its workload.
    pub by_cpu_time: bool,
    /// Ours comes first.
    race: Race,
    machine: Option<String>,
    catalog: bool,
    hides_debug_files: bool,
    setup: Option<Setup>,
}

pub struct Measured {
    pub program: String,
    pub timing: Timing,
    /// Opens, reads and ioctls on perf events; known only under vpmu.
    pub calls: Option<[f64; 3]>,
}

impl Job {
    pub fn new(name: impl Into<String>, ours: impl Into<String>) -> Self {
        let race = Race {
            commands: vec![ours.into()],
            ..Race::default()
        };
        Self {
            name: name.into(),
            target: Some(2.0),
            race,
            ..Self::default()
        }
    }

    pub fn peer(mut self, command: impl Into<String>) -> Self {
        self.race.commands.push(command.into());
        self
    }

    pub fn target(self, target: f64) -> Self {
        Self {
            target: Some(target),
            ..self
        }
    }

    /// Most of its time is work that no tool can avoid. A twin job shows how much.
    pub fn gross(self) -> Self {
        Self {
            target: None,
            ..self
        }
    }

    pub fn by_cpu_time(self) -> Self {
        Self {
            by_cpu_time: true,
            ..self
        }
    }

    /// Compares the seconds that the workload itself writes into `elapsed.txt`.
    pub fn by_own_clock(mut self) -> Self {
        self.race.own_clock = true;
        self
    }

    /// Takes off the time of work that every command must do so many times, such as running the workload.
    pub fn less(mut self, workload: &str, times: u32) -> Self {
        self.race.workload = Some((workload.into(), times));
        self
    }

    /// Under vpmu.
    pub fn on(self, machine: &str) -> Self {
        Self {
            machine: Some(machine.into()),
            ..self
        }
    }

    /// With the vendors' files.
    pub fn catalog(self) -> Self {
        Self {
            catalog: true,
            ..self
        }
    }

    /// As on a system that has no debug packages.
    pub fn without_debug_files(self) -> Self {
        Self {
            hides_debug_files: true,
            ..self
        }
    }

    /// Runs once, first, to make the job's input.
    pub fn setup(self, setup: impl Fn(&Shell) + 'static) -> Self {
        Self {
            setup: Some(Box::new(setup)),
            ..self
        }
    }

    /// Runs, untimed, before each run.
    pub fn before_each(mut self, command: &str) -> Self {
        self.race.before_each = Some(command.into());
        self
    }

    /// Runs throughout, and prints a line when it is ready. `{pid}` in the commands stands for it.
    pub fn beside(mut self, command: &str) -> Self {
        self.race.beside = Some(command.into());
        self
    }

    pub fn run(&self, tools: &Path, runs: Option<u32>) -> Result<Vec<Measured>, String> {
        let mut shell = Shell::with_tools(tools).peers();
        if let Some(machine) = &self.machine {
            shell = shell.on(machine, "dram-latency");
        }
        if self.catalog {
            shell = shell.catalog();
        }
        if self.hides_debug_files {
            shell = shell.without_debug_files();
        }
        self.setup.iter().for_each(|setup| setup(&shell));
        let timings = race(
            &shell,
            &Race {
                runs,
                warm_up: true,
                ..self.race.clone()
            },
        )?;
        // Logging takes time, so the calls are counted in runs of their own.
        let logged = self.machine.as_ref().map(|_| shell.logged());
        let measured = self
            .race
            .commands
            .iter()
            .zip(timings)
            .map(|(command, timing)| {
                let calls = logged
                    .as_ref()
                    .map(|shell| self.count_calls(shell, command))
                    .transpose()?;
                Ok(Measured {
                    program: command.split(' ').next().unwrap_or_default().into(),
                    timing,
                    calls,
                })
            });
        measured.collect()
    }

    fn count_calls(&self, shell: &Shell, command: &str) -> Result<[f64; 3], String> {
        race(
            shell,
            &Race {
                commands: vec![command.into()],
                runs: Some(1),
                workload: None,
                ..self.race.clone()
            },
        )?;
        let totals = shell.log("totals");
        Ok(["open", "read", "ioctl"].map(|call| {
            totals
                .iter()
                .fold(0.0, |sum, process| sum + process.number(call))
        }))
    }
}

fn race(shell: &Shell, race: &Race) -> Result<Vec<Timing>, String> {
    let race = serde_json::to_string(race).unwrap();
    let output = shell.exec(&[
        env::current_exe().unwrap().into_os_string(),
        "--race".into(),
        race.into(),
    ]);
    serde_json::from_str(&output.stdout).map_err(|_| output.stderr)
}
