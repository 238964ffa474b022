//! The `task` records: what each process and thread used while observing was on.
//!
//! Memory is bounded. The living have a record each, and so have the largest of the dead. The rest
//! are added up by name.

use crate::{kernel::Switch, record::Task};
use std::collections::BTreeMap;

/// How many processes get a record of their own, and how many threads.
const MOST_LISTED: usize = 256;
/// How many names the rest are added up under. Further names share [`OTHERS`].
const MOST_NAMES: usize = 128;
const OTHERS: &str = "(others)";

/// The running totals of a living task, in nanoseconds from the start of the run.
pub struct Reading<'a> {
    pub pid: u32,
    pub tid: Option<u32>,
    pub comm: &'a str,
    pub cpu: f64,
    pub cpu_wait: f64,
    pub lifetime: f64,
    /// Whether the task deserves a record. The only thread of a process does not.
    pub is_listed: bool,
}

/// The records of either processes or threads.
#[derive(Default)]
pub struct TaskList {
    living: BTreeMap<(u32, Option<u32>), Living>,
    dead: Ranking,
}

#[derive(Default)]
struct Living {
    record: Task,
    cpu: f64,
    cpu_wait: f64,
    lifetime: f64,
    is_listed: bool,
}

impl TaskList {
    /// Takes the readings of all living tasks. `since_last` tells whether the time since the last
    /// readings was observed.
    pub fn update<'a>(&mut self, readings: impl Iterator<Item = Reading<'a>>, since_last: Switch) {
        let mut earlier = std::mem::take(&mut self.living);
        for reading in readings {
            let key = (reading.pid, reading.tid);
            let mut task = earlier.remove(&key).unwrap_or_default();
            task.advance(&reading, since_last);
            self.living.insert(key, task);
        }

        for task in earlier.into_values().filter(Living::has_record) {
            self.dead.add(task.record);
        }
    }

    /// The records of the living and the dead, in no order.
    pub fn records(&self) -> Vec<Task> {
        let mut all = self.dead.clone();
        for task in self.living.values().filter(|task| task.has_record()) {
            all.add(task.record.clone());
        }
        all.fold_smallest();
        all.largest.extend(all.by_name.into_values());
        all.largest
    }
}

impl Living {
    fn advance(&mut self, reading: &Reading, since_last: Switch) {
        let record = &mut self.record;
        record.pid = reading.pid;
        record.tid = reading.tid;
        if record.comm != reading.comm {
            record.comm = reading.comm.into();
        }

        if since_last == Switch::On {
            record.cpu_s += (reading.cpu - self.cpu).max(0.0) / 1e9;
            record.cpu_wait_s += (reading.cpu_wait - self.cpu_wait).max(0.0) / 1e9;
            record.lifetime_s += (reading.lifetime - self.lifetime).max(0.0) / 1e9;
            record.blocked_s = (record.lifetime_s - record.cpu_s - record.cpu_wait_s).max(0.0);
        }

        self.cpu = self.cpu.max(reading.cpu);
        self.cpu_wait = self.cpu_wait.max(reading.cpu_wait);
        self.lifetime = self.lifetime.max(reading.lifetime);
        self.is_listed |= reading.is_listed;
    }

    fn has_record(&self) -> bool {
        self.is_listed && self.record.lifetime_s + self.record.cpu_s > 0.0
    }
}

/// The tasks with the most CPU time, and the sums of the rest.
#[derive(Default, Clone)]
struct Ranking {
    largest: Vec<Task>,
    by_name: BTreeMap<String, Task>,
}

impl Ranking {
    fn add(&mut self, task: Task) {
        self.largest.push(task);
        if self.largest.len() >= 2 * MOST_LISTED {
            self.fold_smallest();
        }
    }

    fn fold_smallest(&mut self) {
        sort(&mut self.largest);
        for mut task in self.largest.split_off(MOST_LISTED.min(self.largest.len())) {
            if self.by_name.len() >= MOST_NAMES && !self.by_name.contains_key(&task.comm) {
                task.comm = OTHERS.into();
            }
            let sum = self.by_name.entry(task.comm.clone()).or_default();
            sum.comm = task.comm;
            sum.tid = task.tid.map(|_| 0);
            sum.cpu_s += task.cpu_s;
            sum.cpu_wait_s += task.cpu_wait_s;
            sum.blocked_s += task.blocked_s;
            sum.lifetime_s += task.lifetime_s;
            *sum.folded.get_or_insert(0) += 1;
        }
    }
}

/// Puts the largest CPU time first.
pub fn sort(tasks: &mut [Task]) {
    tasks.sort_by(|a, b| b.cpu_s.total_cmp(&a.cpu_s));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(pid: u32, comm: &str, seconds: f64) -> Reading<'_> {
        Reading {
            pid,
            tid: None,
            comm,
            cpu: seconds * 1e9,
            cpu_wait: 0.0,
            lifetime: 2.0 * seconds * 1e9,
            is_listed: true,
        }
    }

    #[test]
    fn only_the_observed_stretches_count() {
        let mut list = TaskList::default();
        for (seconds, switch) in [(1.0, Switch::Off), (3.0, Switch::On), (7.0, Switch::Off)] {
            list.update([reading(5, "app", seconds)].into_iter(), switch);
        }
        let task = &list.records()[0];
        assert_eq!(
            (task.cpu_s, task.blocked_s, task.lifetime_s),
            (2.0, 2.0, 4.0)
        );
    }

    #[test]
    fn a_flood_of_processes_is_folded_and_keeps_its_sum() {
        let mut list = TaskList::default();
        for pid in 1..=100_000 {
            let comm = format!("cc{}", pid % 1000);
            let seconds = if pid == 77 { 9.0 } else { 1.0 };
            list.update([reading(pid, &comm, seconds)].into_iter(), Switch::On);
        }
        let records = list.records();
        assert_eq!(records.len(), MOST_LISTED + MOST_NAMES + 1);
        assert_eq!(records[0].pid, 77);
        assert_eq!(
            records.iter().map(|task| task.cpu_s).sum::<f64>(),
            100_008.0
        );
    }
}
