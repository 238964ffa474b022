//! A target into the places where events are opened: one for each CPU, and for each thread or cgroup.

use shared::{
    event::Request,
    kernel::PerfTarget,
    machine::Machine,
    target::{Subject, TargetArgs, Thread},
};

pub struct Places<'a> {
    pub subject: &'a Subject,
    pub threads: &'a [Thread],
    pub args: &'a TargetArgs,
    pub machine: &'a Machine,
}

impl<'a> Places<'a> {
    /// On a hybrid CPU, an event goes only to the CPUs of its own PMU.
    pub fn of(&self, pmu: &str) -> Vec<(u32, PerfTarget<'a>)> {
        let pmu = self.machine.pmu(pmu).filter(|pmu| pmu.core);
        let cpus = match self.subject {
            Subject::Cpus(cpus) | Subject::Cgroups { cpus, .. } => cpus,
            Subject::Command { .. } | Subject::Tasks => &self.machine.online,
        };
        let cpus = cpus
            .iter()
            .filter(|&&cpu| pmu.is_none_or(|pmu| pmu.serves(cpu)));
        cpus.flat_map(|&cpu| self.on(cpu).into_iter().map(move |place| (cpu, place)))
            .collect()
    }

    /// A process may map its code on another CPU, or before it joins the cgroup.
    pub fn of_side_band(&self) -> Vec<(u32, PerfTarget<'a>)> {
        match self.subject {
            Subject::Cpus(_) | Subject::Cgroups { .. } => self
                .machine
                .online
                .iter()
                .map(|&cpu| (cpu, PerfTarget::Cpu(cpu)))
                .collect(),
            Subject::Command { .. } | Subject::Tasks => self.of(""),
        }
    }

    /// The most that the events, the side band and the rings take.
    pub fn descriptors(&self, requests: &[Request]) -> usize {
        let own = |request: &Request| request.events.len() * self.of(&request.events[0].pmu).len();
        requests.iter().map(own).sum::<usize>()
            + self.of_side_band().len()
            + 2 * self.machine.online.len()
    }

    fn on(&self, cpu: u32) -> Vec<PerfTarget<'a>> {
        let task = |tid| PerfTarget::Task {
            tid,
            cpu: Some(cpu),
            inherit: !self.args.tid.contains(&tid),
        };
        match self.subject {
            Subject::Command { pid } => vec![task(*pid)],
            Subject::Tasks => self.threads.iter().map(|thread| task(thread.tid)).collect(),
            Subject::Cpus(_) => vec![PerfTarget::Cpu(cpu)],
            Subject::Cgroups { cgroups, .. } => cgroups
                .iter()
                .map(|it| PerfTarget::Cgroup {
                    folder: &it.folder,
                    cpu,
                })
                .collect(),
        }
    }
}
