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
    /// Its `schedstat`, if it was asleep at the last look. While that stays the same, it has not run.
    asleep_at: Option<Schedstat>,
    has_switches: bool,
}

/// How long a thread has run and waited to, and how often it has got a CPU.
type Schedstat = [f64; 3];

impl Entry {
    fn spent(&self) -> Ledger {
        let spent = self.latest - self.before;
        let blocked = at_least_zero(self.last_seen - self.first_seen - spent.cpu() - spent.runqueue);
        Ledger { blocked, ..spent }
    }

    /// Whether it is runnable; None if it has gone. The switches cost as much to read as all the rest.
    fn update(&mut self, tid: u32, now: f64, with_switches: bool) -> Option<bool> {
        let schedstat = schedstat(tid);
        if schedstat.is_some() && schedstat == self.asleep_at && (self.has_switches || !with_switches) {
            self.last_seen = now;
            return Some(false);
        }
        let (stat, mut ledger) = read(tid, schedstat)?;
        self.asleep_at = schedstat.filter(|_| !stat.is_runnable() && !stat.has_exited());
        self.has_switches = with_switches;
        if let Some(status) = with_switches.then(|| procfs::thread_file(tid, "status")).flatten() {
            ledger.voluntary = procfs::value(&status, "voluntary_ctxt_switches:").unwrap_or(0.0);
            ledger.involuntary = procfs::value(&status, "nonvoluntary_ctxt_switches:").unwrap_or(0.0);
        }
        self.latest = ledger.at_least(self.latest);
        self.comm.clone_from(&stat.comm);
        if !stat.has_exited() {
            self.last_seen = now;
        }
        Some(stat.is_runnable())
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
            let is_runnable = entry.update(tid, now, with_switches);
            runnable += usize::from(is_runnable == Some(true));
            if is_runnable.is_none() && !entry.comm.is_empty() {
                self.all_dead = self.all_dead + entry.spent();
                if self.dead.len() < DEAD_LIMIT {
                    // The polls do not read the switches.
                    let spent = Ledger { voluntary: f64::NAN, involuntary: f64::NAN, ..entry.spent() };
                    self.dead.push((format!("{}-{tid}", entry.comm), spent));
                }
            }
            is_runnable.is_some()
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
pub fn read(tid: u32, schedstat: Option<Schedstat>) -> Option<(Stat, Ledger)> {
    let stat = Stat::of_thread(tid)?;
    let ticks = Ledger::from(&stat.own);
    Some((stat, schedstat.map_or(ticks, |[ran, runqueue, _]| Ledger { runqueue, ..ticks.with_cpu(ran) })))
}

pub fn waits_are_kept() -> bool {
    schedstat(std::process::id()).is_some()
}

/// A kernel that keeps no such accounts gives zeroes, or no file.
pub fn schedstat(tid: u32) -> Option<Schedstat> {
    let text = procfs::thread_file(tid, "schedstat")?;
    let mut numbers = text.split_ascii_whitespace().map_while(|word| word.parse().ok());
    Some([numbers.next().filter(|&ran| ran > 0.0)?, numbers.next()?, numbers.next()?])
}
