//! The accounts of CPUs and of cgroups, which the kernel keeps as running totals.

use super::{Following, Owner, ResourceUsage, at_least_zero, faults};
use crate::target::{Cgroup, Subject, procfs};
use ::procfs::{CpuTime, FromReadSI, KernelStats};
use std::{collections::BTreeMap, ops::Add, time::Duration};

/// The place of the wait for a CPU among the numbers of a CPU's line in /proc/schedstat.
const RUN_DELAY_COLUMN: usize = 7;

/// The accounts of some CPUs or cgroups. Times are in nanoseconds.
#[derive(Default)]
pub struct SystemAccounting {
    /// Whether the waits and the faults are read too.
    is_detailed: bool,
    first: Reading,
    /// A cgroup that is removed keeps what it had.
    latest: BTreeMap<u32, ResourceUsage>,
}

#[derive(Default)]
struct Reading {
    /// The totals by CPU number, or by a cgroup's place in the list.
    owners: BTreeMap<u32, ResourceUsage>,
    /// What the kernel tells only of all CPUs together.
    machine: ResourceUsage,
}

impl SystemAccounting {
    /// Takes the reading that all later ones are measured from.
    pub fn start(&mut self, subject: &Subject, following: Following) {
        self.is_detailed = following == Following::Threads;
        self.first = self.read(subject);
        self.latest = self.first.owners.clone();
    }

    /// What all the CPUs or cgroups that have accounts have used since the start.
    pub fn total(&mut self, subject: &Subject, elapsed: Duration) -> ResourceUsage {
        let parts = self.by_owner(subject, elapsed).into_iter();
        let known = parts
            .map(|(_, used)| used)
            .filter(|used| !used.user.is_nan());
        known.reduce(Add::add).unwrap_or(ResourceUsage::UNKNOWN)
    }

    /// What each CPU or cgroup has used since the start.
    pub fn by_owner(
        &mut self,
        subject: &Subject,
        elapsed: Duration,
    ) -> Vec<(Owner, ResourceUsage)> {
        let Reading { owners, machine } = self.read(subject);
        self.latest.extend(owners);

        let mut used = BTreeMap::new();
        for (&key, &latest) in &self.latest {
            if let Some(&first) = self.first.owners.get(&key) {
                used.insert(key, latest - first);
            }
        }

        let wall = elapsed.as_nanos() as f64;
        let mut parts = Vec::new();
        match subject {
            Subject::Cpus(cpus) => {
                share_out(machine - self.first.machine, &mut used, wall);
                for &cpu in cpus {
                    let own = used.remove(&cpu).unwrap_or(ResourceUsage::UNKNOWN);
                    parts.push((Owner::Cpu(cpu), own));
                }
            }
            Subject::Cgroups { cgroups, .. } => {
                for (index, cgroup) in (0..).zip(cgroups) {
                    let mut own = used.remove(&index).unwrap_or(ResourceUsage::UNKNOWN);
                    own.runqueue = waiting(own.runqueue, own.cpu(), wall);
                    own.blocked = at_least_zero(wall - own.cpu() - own.runqueue.max(0.0));
                    let name = cgroup.name.clone();
                    parts.push((Owner::Cgroup { index, name }, own));
                }
            }
            Subject::Command { .. } | Subject::Tasks => {}
        }
        parts
    }

    fn read(&self, subject: &Subject) -> Reading {
        let Subject::Cgroups { cgroups, .. } = subject else {
            return self.read_cpus();
        };
        let owners = (0..)
            .zip(cgroups)
            .filter_map(|(index, cgroup)| Some((index, self.read_cgroup(cgroup)?)));
        Reading {
            owners: owners.collect(),
            machine: ResourceUsage::UNKNOWN,
        }
    }

    fn read_cpus(&self) -> Reading {
        // The crate gives the CPUs' times without their numbers, which skip those that are offline.
        let text = procfs::read("/proc/stat").unwrap_or_default();
        let stats = KernelStats::from_read(text.as_bytes(), ::procfs::current_system_info());
        let times = stats.map(|stats| stats.cpu_time).unwrap_or_default();
        let numbers = cpu_lines(&text).map(|(cpu, _)| cpu);
        let mut reading = Reading {
            owners: numbers.zip(times.iter().map(cpu_usage)).collect(),
            machine: ResourceUsage::UNKNOWN,
        };
        if !self.is_detailed {
            return reading;
        }

        for (cpu, columns) in cpu_lines(&procfs::read("/proc/schedstat").unwrap_or_default()) {
            let delay = columns.split(' ').nth(RUN_DELAY_COLUMN);
            if let (Some(usage), Some(Ok(delay))) =
                (reading.owners.get_mut(&cpu), delay.map(str::parse))
            {
                usage.runqueue = delay;
            }
        }
        reading.machine = faults::machine_wide();
        reading.machine.runqueue = pressure(procfs::read("/proc/pressure/cpu"));
        reading
    }

    /// Reads a cgroup of version 2. The perf_event hierarchy of version 1 keeps no accounts.
    fn read_cgroup(&self, cgroup: &Cgroup) -> Option<ResourceUsage> {
        let cpu = cgroup.read("cpu.stat")?;
        let mut usage = ResourceUsage {
            user: procfs::value(&cpu, "user_usec")? * 1e3,
            system: procfs::value(&cpu, "system_usec")? * 1e3,
            ..ResourceUsage::UNKNOWN
        };

        if self.is_detailed {
            let memory = cgroup.read("memory.stat").unwrap_or_default();
            usage.faults = procfs::value(&memory, "pgfault").unwrap_or(f64::NAN);
            usage.huge_faults = procfs::value(&memory, "thp_fault_alloc").unwrap_or(0.0);
            usage.runqueue = pressure(cgroup.read("cpu.pressure"));
        }
        Some(usage)
    }
}

/// The times of a line of /proc/stat. A CPU counts as blocked while it is idle.
pub fn cpu_usage(ticks: &CpuTime) -> ResourceUsage {
    let interrupts = ticks.irq.unwrap_or(0) + ticks.softirq.unwrap_or(0);
    ResourceUsage {
        user: procfs::ticks_to_ns((ticks.user + ticks.nice) as f64),
        system: procfs::ticks_to_ns((ticks.system + interrupts) as f64),
        blocked: procfs::ticks_to_ns((ticks.idle + ticks.iowait.unwrap_or(0)) as f64),
        ..ResourceUsage::UNKNOWN
    }
}

/// Gives each CPU a part of the machine's faults by its system time, and of its waiting by its
/// busy time.
fn share_out(machine: ResourceUsage, cpus: &mut BTreeMap<u32, ResourceUsage>, wall: f64) {
    // A nanosecond more keeps the shares defined on an idle machine.
    let all_system: f64 = cpus.values().map(|cpu| cpu.system + 1.0).sum();
    let all_busy: f64 = cpus.values().map(|cpu| cpu.cpu() + 1.0).sum();

    for cpu in cpus.values_mut() {
        cpu.faults = machine.faults * (cpu.system + 1.0) / all_system;
        cpu.huge_faults = machine.huge_faults * (cpu.system + 1.0) / all_system;
        if cpu.runqueue.is_nan() {
            cpu.runqueue = waiting(machine.runqueue, all_busy, wall) * (cpu.cpu() + 1.0) / all_busy;
        }
    }
}

/// Turns pressure, which is a mean over the CPUs in use, into their sum.
fn waiting(pressure: f64, cpu_time: f64, wall: f64) -> f64 {
    pressure * (cpu_time / wall).max(1.0)
}

/// The time in which some task waited for a CPU or for its quota, from a pressure file.
fn pressure(text: Option<String>) -> f64 {
    // Before Linux 5.13 the file has only the line `some`, and the crate's `CpuPressure` needs two.
    let record = text.and_then(|text| ::procfs::parse_pressure_record(text.lines().next()?).ok());
    record.map_or(f64::NAN, |some| some.total as f64 * 1e3)
}

/// The number and the rest of each line that starts with `cpuN`.
fn cpu_lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
    text.lines().filter_map(|line| {
        let (cpu, rest) = line.strip_prefix("cpu")?.split_once(' ')?;
        Some((cpu.parse().ok()?, rest))
    })
}
