//! The accounts of single threads, which leave /proc when the thread does.

use super::{Ledger, at_least_zero};
use crate::target::procfs::{self, Stat};
use std::collections::BTreeMap;

/// How many dead threads keep an entry of their own.
const DEAD_LIMIT: usize = 65_536;

#[derive(Default)]
pub struct Threads {
    live: BTreeMap<u32, Entry>,
    dead: Vec<(String, Ledger)>,
    all_dead: Ledger,
}

#[derive(Default)]
struct Entry {
    comm: String,
    /// What it had used before the run.
    before: Ledger,
    latest: Ledger,
    /// Times in the run. It is not known how long before the first a thread was born.
    first_seen: f64,
    last_seen: f64,
}

impl Entry {
    fn spent(&self) -> Ledger {
        let spent = self.latest - self.before;
        let blocked = at_least_zero(self.last_seen - self.first_seen - spent.cpu() - spent.runqueue);
        Ledger { blocked, ..spent }
    }

    /// None if the thread has gone. The switches cost as much to read as all the rest.
    fn update(&mut self, tid: u32, now: f64, with_switches: bool) -> Option<Stat> {
        let (stat, mut ledger) = read(tid)?;
        if let Some(status) = with_switches.then(|| procfs::thread_file(tid, "status")).flatten() {
            ledger.voluntary = procfs::value(&status, "voluntary_ctxt_switches:").unwrap_or(0.0);
            ledger.involuntary = procfs::value(&status, "nonvoluntary_ctxt_switches:").unwrap_or(0.0);
        }
        self.latest = ledger.at_least(self.latest);
        self.comm.clone_from(&stat.comm);
        if !stat.has_exited() {
            self.last_seen = now;
        }
        Some(stat)
    }
}

impl Threads {
    /// Reads these threads and those that are known already. Gives how many of them run or want to.
    pub fn update(&mut self, tids: impl IntoIterator<Item = u32>, now: f64, with_switches: bool) -> usize {
        for tid in tids {
            self.live.entry(tid).or_insert_with(|| Entry { first_seen: now, ..Entry::default() });
        }
        let mut runnable = 0;
        self.live.retain(|&tid, entry| {
            let stat = entry.update(tid, now, with_switches);
            runnable += usize::from(stat.as_ref().is_some_and(Stat::is_runnable));
            if stat.is_none() && !entry.comm.is_empty() {
                self.all_dead = self.all_dead + entry.spent();
                if self.dead.len() < DEAD_LIMIT {
                    // The polls do not read the switches.
                    let spent = Ledger { voluntary: f64::NAN, involuntary: f64::NAN, ..entry.spent() };
                    self.dead.push((format!("{}-{tid}", entry.comm), spent));
                }
            }
            stat.is_some()
        });
        runnable
    }

    /// Counts from the last `update` on.
    pub fn restart(&mut self) {
        self.live.values_mut().for_each(|entry| entry.before = entry.latest);
    }

    pub fn sum(&self) -> Ledger {
        self.live.values().fold(self.all_dead, |sum, entry| sum + entry.spent())
    }

    pub fn each(&self) -> Vec<(String, Ledger)> {
        let live = self.live.iter().map(|(tid, entry)| (format!("{}-{tid}", entry.comm), entry.spent()));
        self.dead.iter().cloned().chain(live).collect()
    }
}

/// All but the switches.
pub fn read(tid: u32) -> Option<(Stat, Ledger)> {
    let stat = Stat::of_thread(tid)?;
    let ticks = Ledger::from(&stat.own);
    Some((stat, schedstat(tid).map_or(ticks, |(ran, runqueue)| Ledger { runqueue, ..ticks.with_cpu(ran) })))
}

pub fn waits_are_kept() -> bool {
    schedstat(std::process::id()).is_some()
}

/// How long a thread has run, and waited to. A kernel that keeps no such accounts gives zeroes, or no file.
fn schedstat(tid: u32) -> Option<(f64, f64)> {
    let text = procfs::thread_file(tid, "schedstat")?;
    let mut times = text.split(' ').map_while(|word| word.parse().ok());
    times.next().zip(times.next()).filter(|&(ran, _)| ran > 0.0)
}
