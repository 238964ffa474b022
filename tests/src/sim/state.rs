//! The kernel's state, and what the passing of time does to it.

use super::{
    Chip, Settings, Workload,
    forks::ShortTasks,
    groups::{OpenGroup, Status, Stretch},
    rules::Event,
    samples::Records,
    schedule::running_shares,
};
use shared::kernel::{Attr, Options, PerfTarget};
use std::{collections::BTreeMap, io, path::PathBuf, time::Duration};

/// A system call that fails.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    /// How many go before it.
    pub after: usize,
    pub errno: i32,
    /// All later ones fail too.
    pub lasts: bool,
}

pub struct State {
    chip: &'static Chip,
    pub settings: Settings,
    pub workload: Workload,
    pub fault: Option<Fault>,
    /// The program's file.
    program: PathBuf,
    /// The time since the kernel was made.
    pub now: Duration,
    /// The time up to which counts and samples are made. They are made only when someone looks, so
    /// that a tool which wakes more often does not get other rounding.
    booked: Duration,
    /// The part of the time that went into system calls.
    pub cpu_time: Duration,
    /// When the workload started. Until then it stays in its first phase.
    started: Option<Duration>,
    pub groups: BTreeMap<usize, OpenGroup>,
    /// The rings' contents, by their descriptors.
    pub rings: BTreeMap<i32, Records>,
    /// The running shares for each set of enabled groups, with and without the rival, since turns
    /// bring the same sets again.
    schedules: BTreeMap<(Vec<usize>, bool), Vec<f64>>,
    pub calls: usize,
    pub refusals: Vec<&'static str>,
    pub opened: Vec<Attr>,
    pub most_enabled: usize,
    pub tasks: ShortTasks,
}

impl State {
    pub fn new(chip: &'static Chip, settings: Settings, program: PathBuf) -> Self {
        Self {
            chip,
            settings,
            workload: Workload::default(),
            fault: None,
            program,
            now: Duration::ZERO,
            booked: Duration::ZERO,
            cpu_time: Duration::ZERO,
            started: None,
            groups: BTreeMap::new(),
            rings: BTreeMap::new(),
            schedules: BTreeMap::new(),
            calls: 0,
            refusals: Vec::new(),
            opened: Vec::new(),
            most_enabled: 0,
            tasks: ShortTasks::default(),
        }
    }

    /// What each system call begins with: time passes, and it may fail.
    pub fn call(&mut self) -> io::Result<()> {
        self.spend(self.settings.call_cost);

        let earlier = self.calls;
        self.calls += 1;
        match self.fault {
            Some(fault) if earlier == fault.after || (fault.lasts && earlier > fault.after) => {
                Err(io::Error::from_raw_os_error(fault.errno))
            }
            _ => Ok(()),
        }
    }

    /// Lets time pass in a system call.
    pub fn spend(&mut self, cost: Duration) {
        self.now += cost;
        self.cpu_time += cost;
        self.catch_up();
    }

    /// Opens a group, and gives its id.
    pub fn add(&mut self, events: Vec<Event>, target: PerfTarget, options: Options) -> usize {
        let id = self.calls;
        let group = OpenGroup::new(events, target, options, id as u64 * 1000);
        self.groups.insert(id, group);
        id
    }

    pub fn group(&mut self, id: usize) -> &mut OpenGroup {
        self.groups.get_mut(&id).expect("the group is open")
    }

    /// Starts the workload unless it runs, which enables the groups that wait for its exec. Gives
    /// the time of its start.
    pub fn start_workload(&mut self) -> Duration {
        if let Some(started) = self.started {
            return started;
        }

        self.catch_up();
        for group in self.groups.values_mut() {
            if group.status == Status::AwaitsExec {
                group.status = Status::On;
            }
        }
        *self.started.insert(self.now)
    }

    /// Has the next wait start the workload anew.
    pub fn stop_workload(&mut self) {
        self.catch_up();
        self.started = None;
    }

    /// Lets the workload run, phase by phase, until now.
    pub fn catch_up(&mut self) {
        while self.booked < self.now {
            let elapsed = self
                .started
                .map_or(Duration::ZERO, |start| self.booked - start);
            let (bottleneck, phase_left) = self.workload.phase_at(elapsed);
            let length = phase_left.min(self.now - self.booked);

            self.report_mappings();
            self.booked += length;
            let stretch = Stretch {
                bottleneck,
                length,
                end: self.booked,
                in_kernel: self
                    .started
                    .and(self.settings.kernel_phase)
                    .map(|phase| phase == bottleneck),
                has_cgroup_clock: (self.settings.cgroup_clock_stops_ms)
                    .is_none_or(|ms| elapsed < Duration::from_millis(ms)),
            };
            if let (Some(storm), Some(_)) = (self.settings.storm, self.started) {
                self.tasks.run(storm, elapsed, length, self.groups.values());
            }
            for (id, share) in self.schedule(elapsed) {
                let group = self.group(id);
                if group.options.pinned && share == 0.0 {
                    group.status = Status::Evicted;
                } else {
                    group.run(stretch, share);
                }
            }
        }
    }

    /// Each enabled group, with the part of the time for which it has counters.
    fn schedule(&mut self, elapsed: Duration) -> Vec<(usize, f64)> {
        let mut settings = self.settings;
        let ms = elapsed.as_millis() as u64;
        settings
            .rival
            .take_if(|rival| !(rival.stay_ms.0..rival.stay_ms.1).contains(&ms));

        let enabled = self.groups.iter().filter(|it| it.1.status == Status::On);
        let (ids, groups): (Vec<usize>, Vec<&OpenGroup>) = enabled.unzip();
        self.most_enabled = self.most_enabled.max(ids.len());
        let shares = self
            .schedules
            .entry((ids.clone(), settings.rival.is_some()))
            .or_insert_with(|| running_shares(self.chip, settings, &groups));
        ids.into_iter().zip(shares.iter().copied()).collect()
    }

    /// Has each side band that has just started tell where the program is.
    fn report_mappings(&mut self) {
        for group in self.groups.values_mut() {
            if group.owes_mapping
                && group.status == Status::On
                && let Some(writer) = &group.writer
            {
                writer.write_mapping(group.first_id, self.booked.as_nanos() as u64, &self.program);
                group.owes_mapping = false;
            }
        }
    }
}
