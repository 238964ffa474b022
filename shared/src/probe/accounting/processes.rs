//! The accounts of whole processes, which keep those of their dead threads and collected children.

use super::{ResourceUsage, threads};
use crate::target::{
    Thread,
    procfs::{self, Stat},
    sys,
    tasks::Task,
};

/// A running process or thread. As the counters do, we follow the children that a process starts from now on.
pub struct Attached {
    task: Task,
    preexisting: Option<PreexistingChildren>,
    latest: ResourceUsage,
}

/// The children that a process had already. The kernel adds their whole lives to its account when it collects them.
struct PreexistingChildren {
    living: Vec<(u32, ResourceUsage)>,
    collected: ResourceUsage,
}

impl Attached {
    pub fn new(task: Task) -> Self {
        Self {
            task,
            preexisting: None,
            latest: ResourceUsage::default(),
        }
    }

    /// It keeps its last totals once it has gone. `in_full` takes in its children, and adds the threads to `found`.
    pub fn read(&mut self, found: &mut Vec<Thread>, in_full: bool) -> ResourceUsage {
        let Task { pid, tid } = self.task;
        let now = match tid.map(|tid| Thread { pid, tid }) {
            Some(thread) => threads::read(thread, threads::schedstat(thread))
                .inspect(|_| found.push(thread))
                .map(|(_, usage)| usage),
            None if in_full => self.with_children(found),
            None => process(pid).map(|(own, _)| own),
        };
        self.latest = now.unwrap_or_default().at_least(self.latest);
        self.latest
    }

    fn with_children(&mut self, found: &mut Vec<Thread>) -> Option<ResourceUsage> {
        let ((own, collected), threads) = (process(self.task.pid)?, self.task.threads());
        let mut children = procfs::children_of_process(&threads);
        let preexisting = self.preexisting.get_or_insert_with(|| PreexistingChildren {
            living: children
                .iter()
                .map(|&pid| (pid, ResourceUsage::default()))
                .collect(),
            collected,
        });
        children.retain(|child| {
            preexisting
                .living
                .binary_search_by_key(child, |(pid, _)| *pid)
                .is_err()
        });
        preexisting.update();
        found.extend(threads);
        Some(own + (collected - preexisting.collected) + sum_of(procfs::descend(children), found))
    }
}

impl PreexistingChildren {
    fn update(&mut self) {
        self.living.retain_mut(|(pid, latest)| {
            let now = process(*pid).map(|(own, collected)| own + collected);
            match now {
                Some(now) => *latest = now,
                None => self.collected = self.collected + *latest,
            }
            now.is_some()
        });
    }
}

/// Parents come first, so a child that is collected meanwhile is missed this once, and never counted twice.
pub fn sum_of(
    processes: impl IntoIterator<Item = (u32, Vec<Thread>)>,
    found: &mut Vec<Thread>,
) -> ResourceUsage {
    processes
        .into_iter()
        .fold(ResourceUsage::default(), |sum, (pid, threads)| {
            found.extend(threads);
            process(pid).map_or(sum, |(own, children)| sum + own + children)
        })
}

/// What a process has used, and what its collected children have.
fn process(pid: u32) -> Option<(ResourceUsage, ResourceUsage)> {
    let stat = Stat::of_process(pid)?;
    let own = ResourceUsage::from(&stat.own);
    Some((
        sys::cpu_time(pid).map_or(own, |cpu| own.with_cpu(cpu)),
        ResourceUsage::from(&stat.children),
    ))
}
