//! Findings about waits: what a blocked program waits for, and waits that the tree cannot see.
//!
//! The tree's `Blocked` is the time in which no thread ran, and here it gets its kind and its line.
//! But two threads that take turns at one mutex are never both blocked, so the tree calls that
//! `User_Code`. Such a wait is held against the CPU time instead: 0.9 s at a lock beside 1.0 s of
//! work is 47% of the threads' time.

use profile::waits::RankedWait;
use shared::{
    catalog::{Catalog, SOFTWARE},
    record::{ALL, Finding, Origin, Time, Verdict, Wait, WaitKind},
};

/// The tree's node for the time in which no thread ran.
pub const BLOCKED: &str = "Blocked";
/// A kind of wait that takes less of the run, in percent, is not a finding of its own.
const LEAST_PERCENT: f64 = 10.0;
/// A program that keeps this part of its CPUs busy would gain little from fewer waits.
const SATURATED: f64 = 0.85;
/// Threads that wait this many times as long for a CPU as for a lock need CPUs first.
const STARVED: f64 = 3.0;

/// For each kind, the percent of the threads' time from which it is a finding while others run, and
/// whether it may lead. A wait on a socket or a pipe may as well be one for work, so it never does.
const WHILE_OTHERS_RUN: [(WaitKind, f64, Rank); 5] = [
    (WaitKind::Lock, 15.0, Rank::Leading),
    (WaitKind::Disk, 35.0, Rank::Leading),
    (WaitKind::Network, 50.0, Rank::Lesser),
    (WaitKind::Pipe, 50.0, Rank::Lesser),
    (WaitKind::Sleep, 50.0, Rank::Lesser),
];

/// Where a new finding goes among the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rank {
    Leading,
    Lesser,
}

/// A run's waits, with what is needed to judge them.
pub struct Waiting<'a> {
    pub catalog: &'a Catalog,
    pub time: &'a Time,
    pub waits: &'a [RankedWait],
}

/// All waits of one kind.
struct KindTotal {
    kind: WaitKind,
    seconds: f64,
    weighted_s: f64,
}

impl Waiting<'_> {
    /// The findings that take the place of the tree's `Blocked`, the strongest first.
    pub fn explain_blocked(&self, blocked: &Finding) -> Vec<Finding> {
        let blocked_percent = blocked.value.unwrap_or(0.0);
        let percent = |seconds: f64| (100.0 * seconds / self.observed_s()).min(blocked_percent);

        let mut findings = Vec::new();
        for total in self.causes_of_blocking() {
            let is_first = findings.is_empty();
            let (Some(name), Some(place)) =
                (total.kind.finding_name(), self.main_place(total.kind))
            else {
                continue;
            };
            if !is_first && percent(total.weighted_s) < LEAST_PERCENT {
                break;
            }

            let path = vec![BLOCKED.into(), name.into()];
            let lead = format!(
                "{:.0}% of the time it {}",
                percent(place.seconds),
                describe(&place)
            );
            findings.push(Finding {
                value: Some(percent(total.seconds)),
                verdict: if is_first {
                    blocked.verdict
                } else {
                    Verdict::Clear
                },
                advice: format!("{lead} {}", self.catalog.advice(&path)),
                sample_events: blocked.sample_events.clone(),
                caller: place.caller,
                ..software_finding(path)
            });
        }

        if findings.is_empty() {
            findings.push(self.with_longest_wait(blocked));
        }
        findings
    }

    /// The findings about waits that went on while some other thread ran.
    pub fn while_others_run(&self) -> Vec<(Rank, Finding)> {
        let Some(cpu_s) = self.time.cpu_s() else {
            return Vec::new();
        };

        let mut findings = Vec::new();
        for (kind, least_percent, rank) in WHILE_OTHERS_RUN {
            let total = self.total_of(kind);
            let is_notable = 100.0 * total.weighted_s / (total.weighted_s + cpu_s) >= least_percent
                && 100.0 * total.seconds / self.observed_s() >= LEAST_PERCENT;
            let (true, Some(name), Some(place)) =
                (is_notable, kind.finding_name(), self.main_place(kind))
            else {
                continue;
            };

            let path = vec![name.into()];
            let percent = |seconds: f64| 100.0 * seconds / (total.seconds + cpu_s);
            let whole = if percent(self.time.cpu_wait_s.unwrap_or(0.0)) < LEAST_PERCENT {
                "its threads' time"
            } else {
                "its threads' time, apart from waits for a CPU"
            };
            let lead = format!(
                "{:.0}% of {whole}, it {}",
                percent(place.seconds),
                describe(&place)
            );
            let finding = Finding {
                value: Some(percent(total.seconds)),
                advice: format!("{lead} {}", self.catalog.advice(&path)),
                caller: place.caller,
                ..software_finding(path)
            };
            let may_lead = !lacks_cpus(self.time, &total);
            findings.push((if may_lead { rank } else { Rank::Lesser }, finding));
        }
        findings
    }

    /// The kinds that explain the time in which no thread ran, the weightiest first.
    fn causes_of_blocking(&self) -> Vec<KindTotal> {
        let blocked_s = self.time.blocked_s.unwrap_or(0.0);
        let mut causes: Vec<_> = WaitKind::ALL
            .into_iter()
            .map(|kind| self.total_of(kind))
            .collect();
        causes.retain(|total| total.kind != WaitKind::Idle && total.seconds >= blocked_s / 10.0);

        // What a child that we observe waits for says more than that its parent waits for it.
        let of_others = causes.iter().filter(|total| total.kind != WaitKind::Child);
        if of_others.map(|total| total.seconds).sum::<f64>() >= blocked_s / 2.0 {
            causes.retain(|total| total.kind != WaitKind::Child);
        }
        causes.sort_by(|a, b| b.weighted_s.total_cmp(&a.weighted_s));

        // The time is not theirs if most of it went to waits that have no finding.
        let explained_s: f64 = causes.iter().map(|total| total.seconds).sum();
        let is_unnamed = causes
            .first()
            .is_some_and(|total| total.kind.finding_name().is_none());
        if explained_s < blocked_s / 2.0 || is_unnamed {
            causes.clear();
        }
        causes
    }

    /// The tree's finding as it is, with the place of the longest wait.
    fn with_longest_wait(&self, blocked: &Finding) -> Finding {
        let weightiest = self
            .waits
            .iter()
            .max_by(|a, b| a.weighted_s.total_cmp(&b.weighted_s));
        let Some(place) = weightiest.and_then(|ranked| self.main_place(ranked.wait.kind)) else {
            return blocked.clone();
        };
        Finding {
            advice: format!("Mostly it {} {}", describe(&place), blocked.advice),
            caller: place.caller,
            ..blocked.clone()
        }
    }

    fn total_of(&self, kind: WaitKind) -> KindTotal {
        KindTotal {
            kind,
            seconds: self.of_kind(kind).map(|ranked| ranked.wait.seconds).sum(),
            weighted_s: self.of_kind(kind).map(|ranked| ranked.weighted_s).sum(),
        }
    }

    /// The waits of this kind at the caller where they weigh most, added up.
    fn main_place(&self, kind: WaitKind) -> Option<Wait> {
        let weighted: Vec<_> = self
            .of_kind(kind)
            .map(|ranked| Wait {
                seconds: ranked.weighted_s,
                ..ranked.wait.clone()
            })
            .collect();
        let caller = Wait::by_caller(&weighted).into_iter().next()?.caller;

        let there = self
            .of_kind(kind)
            .map(|ranked| &ranked.wait)
            .filter(|wait| wait.caller == caller);
        let mut calls = Wait::by_caller(there).into_iter();
        let mut sum = calls.next()?;
        for other in calls {
            sum.absorb(&other);
        }
        Some(sum)
    }

    fn of_kind(&self, kind: WaitKind) -> impl Iterator<Item = &RankedWait> {
        self.waits
            .iter()
            .filter(move |ranked| ranked.wait.kind == kind)
    }

    fn observed_s(&self) -> f64 {
        self.time.elapsed_s - self.time.stopped_s.unwrap_or(0.0)
    }
}

/// Whether a lack of CPUs holds the program up more than these waits do.
fn lacks_cpus(time: &Time, waits: &KindTotal) -> bool {
    let cpus = time.cpus_allowed.map_or(f64::INFINITY, f64::from);
    let is_saturated = time.cpus_busy.is_some_and(|busy| busy >= SATURATED * cpus);

    // A lock is held for as long as its holder waits for a CPU, so more CPUs would help.
    let is_starved =
        waits.kind == WaitKind::Lock && time.cpu_wait_s.unwrap_or(0.0) > STARVED * waits.seconds;
    is_saturated || is_starved
}

/// A finding about the whole target that comes from no hardware counter.
pub fn software_finding(path: Vec<String>) -> Finding {
    Finding {
        path,
        origin: Origin {
            pmu: SOFTWARE.into(),
            scope: ALL.into(),
            time_s: None,
        },
        ..Finding::default()
    }
}

/// The end of a sentence about a wait: `waits on a socket, in slow_query, waits.c:5.`
fn describe(wait: &Wait) -> String {
    // The caller of this wait is a line of the interpreter, and says nothing to its user.
    if wait
        .frames
        .iter()
        .any(|frame| frame.starts_with("take_gil"))
    {
        return "waits for Python's GIL, which only several processes avoid.".into();
    }

    let what = match wait.kind {
        WaitKind::Lock => "waits for a lock".into(),
        WaitKind::Disk => format!("waits for the disk ({})", wait.call),
        WaitKind::Pipe => "waits on a pipe".into(),
        WaitKind::Network => "waits on a socket".into(),
        WaitKind::Sleep => format!("sleeps ({})", wait.call),
        WaitKind::Child => "waits for a child or thread to end".into(),
        WaitKind::Idle => "waits for work, a condition or a signal".into(),
        WaitKind::Other => format!("is blocked in {}", wait.call),
    };
    match &wait.caller {
        Some(caller) => format!("{what}, in {caller}."),
        None => format!("{what}."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_does_not_lead_where_threads_wait_far_longer_for_a_cpu() {
        let lock = KindTotal {
            kind: WaitKind::Lock,
            seconds: 1.0,
            weighted_s: 1.0,
        };
        let with_cpu_wait = |seconds| Time {
            cpu_wait_s: Some(seconds),
            cpus_busy: Some(0.6),
            cpus_allowed: Some(2),
            ..Time::default()
        };
        assert!(lacks_cpus(&with_cpu_wait(3.5), &lock));
        assert!(!lacks_cpus(&with_cpu_wait(1.5), &lock));
    }
}
