//! The accounts of CPUs and of cgroups.

use super::{Owner, ResourceUsage, at_least_zero, faults};
use crate::target::{Cgroup, Subject, procfs};
use std::{collections::BTreeMap, time::Duration};

#[derive(Default)]
pub struct System {
    pub in_full: bool,
    first: Reading,
    /// A cgroup that is removed keeps what it had.
    latest: Reading,
}

#[derive(Default, Clone)]
struct Reading {
    /// By CPU number, or by a cgroup's place in the list.
    scopes: BTreeMap<u32, ResourceUsage>,
    /// What the kernel tells only of all CPUs together.
    machine: ResourceUsage,
}

impl System {
    pub fn open(&mut self, subject: &Subject) {
        self.first = self.read(subject);
        self.latest = self.first.clone();
    }

    pub fn by_scope(
        &mut self,
        subject: &Subject,
        elapsed: Duration,
    ) -> Vec<(Owner, ResourceUsage)> {
        let Reading { scopes, machine } = self.read(subject);
        self.latest.scopes.extend(scopes);
        let since_first = |(key, usage): (&u32, &ResourceUsage)| {
            Some((*key, *usage - *self.first.scopes.get(key)?))
        };
        let mut spent: BTreeMap<_, _> = self.latest.scopes.iter().filter_map(since_first).collect();
        let wall = elapsed.as_nanos() as f64;
        let of = |spent: &BTreeMap<u32, ResourceUsage>, key| {
            spent.get(&key).copied().unwrap_or(ResourceUsage::UNKNOWN)
        };
        match subject {
            Subject::Cpus(cpus) => {
                share_out(machine - self.first.machine, &mut spent, wall);
                cpus.iter()
                    .map(|&cpu| (Owner::Cpu(cpu), of(&spent, cpu)))
                    .collect()
            }
            Subject::Cgroups { cgroups, .. } => {
                let complete = |usage: ResourceUsage| {
                    let runqueue = waiting(usage.runqueue, usage.cpu(), wall);
                    ResourceUsage {
                        runqueue,
                        blocked: at_least_zero(wall - usage.cpu() - runqueue.max(0.0)),
                        ..usage
                    }
                };
                (0..)
                    .zip(cgroups)
                    .map(|(nth, cgroup)| {
                        (
                            Owner::Cgroup {
                                nth,
                                name: cgroup.name.clone(),
                            },
                            complete(of(&spent, nth)),
                        )
                    })
                    .collect()
            }
            Subject::Command { .. } | Subject::Tasks => Vec::new(),
        }
    }

    fn read(&self, subject: &Subject) -> Reading {
        if let Subject::Cgroups { cgroups, .. } = subject {
            let scopes = (0..)
                .zip(cgroups)
                .filter_map(|(key, cgroup)| Some((key, self.read_cgroup(cgroup)?)));
            return Reading {
                scopes: scopes.collect(),
                machine: ResourceUsage::UNKNOWN,
            };
        }
        let delays = self
            .if_in_full(|| procfs::read("/proc/schedstat"))
            .map(|text| cpu_rows(&text))
            .unwrap_or_default();
        let usage = |(cpu, ticks): (u32, Vec<f64>)| {
            let sum = |columns: &[usize]| {
                procfs::ticks_to_ns(columns.iter().filter_map(|&at| ticks.get(at)).sum())
            };
            // The columns are user, nice, system, idle, iowait, irq and softirq.
            let (user, system, blocked) = (sum(&[0, 1]), sum(&[2, 5, 6]), sum(&[3, 4]));
            let runqueue = delays
                .get(&cpu)
                .and_then(|row| row.get(7))
                .copied()
                .unwrap_or(f64::NAN);
            (
                cpu,
                ResourceUsage {
                    user,
                    system,
                    blocked,
                    runqueue,
                    ..ResourceUsage::UNKNOWN
                },
            )
        };
        let scopes = cpu_rows(&procfs::read("/proc/stat").unwrap_or_default())
            .into_iter()
            .map(usage)
            .collect();
        let machine = self.if_in_full(|| {
            let (faults, huge_faults) = faults::machine_wide();
            let runqueue = pressure(procfs::read("/proc/pressure/cpu"));
            Some(ResourceUsage {
                faults,
                huge_faults,
                runqueue,
                ..ResourceUsage::UNKNOWN
            })
        });
        Reading {
            scopes,
            machine: machine.unwrap_or(ResourceUsage::UNKNOWN),
        }
    }

    /// None on version 1, whose perf_event hierarchy keeps no accounts.
    fn read_cgroup(&self, cgroup: &Cgroup) -> Option<ResourceUsage> {
        let cpu = cgroup.read("cpu.stat")?;
        let memory = self
            .if_in_full(|| cgroup.read("memory.stat"))
            .unwrap_or_default();
        Some(ResourceUsage {
            user: procfs::value(&cpu, "user_usec")? * 1e3,
            system: procfs::value(&cpu, "system_usec")? * 1e3,
            runqueue: pressure(self.if_in_full(|| cgroup.read("cpu.pressure"))),
            faults: procfs::value(&memory, "pgfault").unwrap_or(f64::NAN),
            huge_faults: procfs::value(&memory, "thp_fault_alloc").unwrap_or(0.0),
            ..ResourceUsage::UNKNOWN
        })
    }

    fn if_in_full<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        self.in_full.then(read).flatten()
    }
}

/// Gives each CPU a part of the machine's faults by its system time, and of its waiting by its busy time.
fn share_out(machine: ResourceUsage, cpus: &mut BTreeMap<u32, ResourceUsage>, wall: f64) {
    // A nanosecond more keeps the shares defined on an idle machine.
    let (system, busy) = (
        |cpu: &ResourceUsage| cpu.system + 1.0,
        |cpu: &ResourceUsage| cpu.cpu() + 1.0,
    );
    let (all_system, all_busy): (f64, f64) = (
        cpus.values().map(system).sum(),
        cpus.values().map(busy).sum(),
    );
    for cpu in cpus.values_mut() {
        cpu.faults = machine.faults * system(cpu) / all_system;
        cpu.huge_faults = machine.huge_faults * system(cpu) / all_system;
        if cpu.runqueue.is_nan() {
            cpu.runqueue = waiting(machine.runqueue, all_busy, wall) * busy(cpu) / all_busy;
        }
    }
}

/// Pressure is a mean over the CPUs in use; this is their sum.
fn waiting(pressure: f64, cpu_time: f64, wall: f64) -> f64 {
    pressure * (cpu_time / wall).max(1.0)
}

/// The time in which some task waited for a CPU, or for its quota.
fn pressure(text: Option<String>) -> f64 {
    let total = text.and_then(|text| {
        text.lines()
            .next()?
            .split_once("total=")?
            .1
            .parse::<f64>()
            .ok()
    });
    total.map_or(f64::NAN, |microseconds| microseconds * 1e3)
}

/// The numbers on each line that starts with `cpuN`.
fn cpu_rows(text: &str) -> BTreeMap<u32, Vec<f64>> {
    let row = |line: &str| {
        let (cpu, numbers) = line.strip_prefix("cpu")?.split_once(' ')?;
        Some((
            cpu.parse().ok()?,
            numbers
                .split(' ')
                .filter_map(|word| word.parse().ok())
                .collect(),
        ))
    };
    text.lines().filter_map(row).collect()
}
