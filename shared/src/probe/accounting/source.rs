//! Reads the kernel's accounts of one subject.

use super::{ResourceUsage, faults, system::System, tasks::TaskAccounting};
use crate::target::{Subject, child::Child, tasks::Task};
use std::{ops::Add, time::Duration};

/// The values of the `tool` PMU's events, in the order of their configs. NaN is what the kernel does not tell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage([f64; 9]);

impl Usage {
    fn new(usage: ResourceUsage, duration: Duration) -> Self {
        let ResourceUsage {
            user,
            system,
            runqueue,
            blocked,
            faults,
            voluntary,
            involuntary,
            ..
        } = usage;
        let (duration, in_faults) = (duration.as_nanos() as f64, faults::time(&usage));
        Self([
            duration,
            user,
            system,
            runqueue,
            blocked,
            in_faults,
            faults,
            voluntary,
            involuntary,
        ])
    }

    /// By the config of a `tool` event; None if the kernel does not tell. Times are in nanoseconds.
    pub fn get(&self, config: u64) -> Option<f64> {
        let index = usize::try_from(config.checked_sub(1)?).ok()?;
        // Where a revision has made user or system time negative, their sum still holds.
        let [_, user, system, ..] = self.0;
        let value = match index {
            1 => user + system.min(0.0),
            2 => system + user.min(0.0),
            _ => *self.0.get(index)?,
        };
        (!value.is_nan()).then(|| value.max(0.0).round())
    }

    /// A later reading may revise an estimate downwards. The change keeps its sign, so that changes add up.
    pub fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|index| {
            self.0[index] - earlier.0[index]
        }))
    }
}

/// Of one stretch of time and the next.
impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + other.0[index]))
    }
}

impl PartialEq for Usage {
    fn eq(&self, other: &Self) -> bool {
        self.0.map(f64::to_bits) == other.0.map(f64::to_bits)
    }
}

#[derive(Debug, Clone)]
pub enum Owner {
    All,
    Cpu(u32),
    Cgroup { nth: u32, name: String },
    Thread { tid: u32, name: String },
}

/// What is wanted beside the times. Each has more files read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Detail {
    pub faults: bool,
    pub switches: bool,
    pub by_thread: bool,
}

/// Reads the accounts of one subject.
pub enum Source {
    Tasks(Box<TaskAccounting>),
    System(System),
}

impl Source {
    pub fn new(subject: &Subject, tasks: &[Task]) -> Self {
        match subject {
            Subject::Command { .. } | Subject::Tasks => {
                Self::Tasks(Box::new(TaskAccounting::new(tasks)))
            }
            Subject::Cpus(_) | Subject::Cgroups { .. } => Self::System(System::default()),
        }
    }

    pub fn keep(&mut self, detail: Detail) {
        match self {
            Self::Tasks(tasks) => tasks.detail = Some(detail),
            Self::System(system) => system.in_full = true,
        }
    }

    pub fn open(&mut self, subject: &Subject, child: Option<&Child>) {
        match self {
            Self::Tasks(tasks) => tasks.open(child),
            Self::System(system) => system.open(subject),
        }
    }

    /// A held command waits for a CPU before its exec, which is no part of the run.
    pub fn forget_wait(&mut self, wait: Duration) {
        if let Self::Tasks(tasks) = self {
            tasks.threads.forget_wait(wait.as_nanos() as f64);
        }
    }

    /// How long after the start `poll` should next be called.
    pub fn due(&self) -> Option<Duration> {
        match self {
            Self::Tasks(tasks) => tasks.due,
            Self::System(_) => None,
        }
    }

    pub fn poll(&mut self, child: Option<&Child>, elapsed: Duration) {
        if let Self::Tasks(tasks) = self {
            tasks.poll(child, elapsed);
        }
    }

    /// Call it before a command is collected: the accounts of its last thread go with it.
    pub fn read_last_thread(&mut self, elapsed: Duration) {
        if let Self::Tasks(tasks) = self {
            tasks.read_last_thread(elapsed);
        }
    }

    pub fn report(
        &mut self,
        subject: &Subject,
        child: Option<&Child>,
        elapsed: Duration,
        split: bool,
    ) -> Vec<(Owner, Usage)> {
        let usages = match self {
            Self::Tasks(tasks) => {
                tasks.settle(child, elapsed);
                if split {
                    tasks.by_thread()
                } else {
                    vec![(Owner::All, tasks.total())]
                }
            }
            Self::System(system) if split => system.by_scope(subject, elapsed),
            Self::System(system) => {
                let known = system
                    .by_scope(subject, elapsed)
                    .into_iter()
                    .filter(|(_, usage)| !usage.user.is_nan());
                vec![(
                    Owner::All,
                    known
                        .map(|(_, usage)| usage)
                        .reduce(Add::add)
                        .unwrap_or(ResourceUsage::UNKNOWN),
                )]
            }
        };
        usages
            .into_iter()
            .map(|(scope, usage)| (scope, Usage::new(usage, elapsed)))
            .collect()
    }
}
