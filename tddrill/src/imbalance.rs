//! The finding that one thread has more than its share of a job, while CPUs stand idle.
//!
//! Four workers that use 600, 30, 30 and 30 ms on two CPUs take 600 ms. Shared evenly, the same work
//! would take 690 / 2 = 345 ms, so 255 ms of the run are lost.

use crate::waiting::software_finding;
use profile::report::Report;
use shared::{
    catalog::Catalog,
    record::{Finding, Task, Time},
};

/// The part of the run that an even share must save, in percent.
const LEAST_GAIN: f64 = 15.0;
/// A thread that did less than this part of the busiest one's work took no part in the job.
const LEAST_PART: f64 = 0.005;

pub fn find(catalog: &Catalog, time: &Time, tasks: &[Task], report: &Report) -> Option<Finding> {
    let threads = tasks
        .iter()
        .filter_map(|task| Some((task.tid.filter(|&tid| tid != 0)?, task)));
    let (busiest_tid, busiest) = threads
        .clone()
        .max_by(|a, b| a.1.cpu_s.total_cmp(&b.1.cpu_s))?;

    let mut peers_cpu_s = Vec::new();
    for (tid, thread) in threads {
        let works = thread.pid == busiest.pid && thread.cpu_s >= LEAST_PART * busiest.cpu_s;
        if tid != busiest_tid && works && report.are_peers(busiest_tid, tid) {
            peers_cpu_s.push(thread.cpu_s);
        }
    }

    let workers = peers_cpu_s.len() + 1;
    let others_s: f64 = peers_cpu_s.iter().sum();
    let cpus = time
        .cpus_allowed
        .map_or(workers, |cpus| workers.min(cpus as usize));
    let even_s = (busiest.cpu_s + others_s) / cpus.max(1) as f64;

    // The time for which a neighbour kept the thread from its CPU is no part of the program's.
    let run_s = (time.elapsed_s - busiest.cpu_wait_s).max(busiest.cpu_s);
    let gain = 100.0 * (busiest.cpu_s - even_s) / run_s;
    if gain.is_nan() || gain < LEAST_GAIN {
        return None;
    }

    let path = vec!["Imbalance".to_owned()];
    let caller = report.typical_caller(busiest_tid);
    let place = caller.as_ref().map(|it| format!(", in {it}"));
    let lead = format!(
        "Of {workers} threads on one job, the others run for {:.2} s on average, and \
         {}-{busiest_tid} for {:.2} s{}. Even shares would save {gain:.0}% of the time.",
        others_s / peers_cpu_s.len() as f64,
        busiest.comm,
        busiest.cpu_s,
        place.unwrap_or_default(),
    );
    Some(Finding {
        value: Some(gain),
        advice: format!("{lead} {}", catalog.advice(&path)),
        caller,
        ..software_finding(path)
    })
}
