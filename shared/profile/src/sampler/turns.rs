//! Finds out for how much of its time each sampled event really had the PMU.
//!
//! The kernel rotates events that need the same register, or more counters than there are. It
//! tells how long each was enabled and how long it ran. But a thread's event on one CPU also
//! counts as enabled while the thread is on another. The side band never waits for a counter, so
//! its times tell how much of the enabled time was spent on each CPU.

use super::open::OpenRequest;
use shared::{
    kernel::Reading,
    record::{Note, NoteCode},
    target::Subject,
};
use std::collections::BTreeMap;

/// Above this share, the difference may come from the moments at which the events were switched.
const NEARLY_ALL: f64 = 0.95;

/// The enabled and the running time of a request on one CPU, summed over its threads.
#[derive(Debug, Clone, Copy, Default)]
struct Times {
    enabled_ns: f64,
    running_ns: f64,
}

type TimesByCpu = BTreeMap<Option<u32>, Times>;

/// Sets the `running_share` of each request that takes a counter.
pub(super) fn measure(
    requests: &mut [OpenRequest],
    side_band: &mut OpenRequest,
    subject: &Subject,
) {
    let mut presence = None;
    for request in requests
        .iter_mut()
        .filter(|it| it.needs_counter() && !it.is_for_trees)
    {
        let presence = presence.get_or_insert_with(|| read_times(side_band));
        if matches!(subject, Subject::Command { .. } | Subject::Tasks) && is_impossible(presence) {
            log::debug!("by the side band's times, threads ran on several CPUs at once");
            return;
        }
        request.running_share = running_share(&read_times(request), presence);
    }
}

/// The note on the requests that took turns, if any did.
pub(super) fn note(requests: &[OpenRequest]) -> Option<Note> {
    let shares: Vec<_> = requests
        .iter()
        .filter(|request| request.running_share < 1.0)
        .filter_map(|request| {
            let percent = 100.0 * request.running_share;
            Some(format!("{} {percent:.0}%", request.events.last()?.name))
        })
        .collect();
    if shares.is_empty() {
        return None;
    }

    let message = format!(
        "Events took turns on the PMU, so their samples and periods are of a part of the run: {}.",
        shares.join(", ")
    );
    let fix = "Sample fewer events at once, or stop the other user of the PMU.";
    Some(Note::new(NoteCode::SampledInTurns, message).with_fix(fix))
}

fn read_times(request: &mut OpenRequest) -> TimesByCpu {
    let mut by_cpu = TimesByCpu::new();
    let mut reading = Reading::default();
    for (cpu, group) in &mut request.groups {
        if group.read(&mut reading).is_ok() {
            let times = by_cpu.entry(*cpu).or_default();
            times.enabled_ns += reading.enabled_ns as f64;
            times.running_ns += reading.running_ns as f64;
        }
    }
    by_cpu
}

/// Whether the threads' shares of their time on each CPU add up to far more than the whole.
fn is_impossible(side_band: &TimesByCpu) -> bool {
    let cpus = side_band.values().filter(|times| times.enabled_ns > 0.0);
    let whole: f64 = cpus.map(|times| times.running_ns / times.enabled_ns).sum();
    whole > 1.5
}

fn running_share(request: &TimesByCpu, side_band: &TimesByCpu) -> f64 {
    let mut running_ns = 0.0;
    let mut present_ns = 0.0;
    for (cpu, times) in request {
        if let Some(all) = side_band.get(cpu).filter(|all| all.enabled_ns > 0.0) {
            running_ns += times.running_ns;
            present_ns += times.enabled_ns * all.running_ns / all.enabled_ns;
        }
    }

    if running_ns < NEARLY_ALL * present_ns {
        running_ns / present_ns
    } else {
        1.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of a thread that ran for 100 ns, from the running time on each CPU.
    fn times(running: &[f64]) -> TimesByCpu {
        let of = |&running_ns| Times {
            enabled_ns: 100.0,
            running_ns,
        };
        (0..).map(Some).zip(running.iter().map(of)).collect()
    }

    #[test]
    fn time_on_other_cpus_is_no_turn_that_was_missed() {
        let side_band = times(&[60.0, 40.0]);
        assert_eq!(running_share(&times(&[60.0, 40.0]), &side_band), 1.0);
        assert_eq!(running_share(&times(&[15.0, 10.0]), &side_band), 0.25);

        // The PMU of a hybrid CPU has only some of the CPUs.
        assert_eq!(running_share(&times(&[60.0]), &side_band), 1.0);
        assert_eq!(running_share(&times(&[30.0]), &side_band), 0.5);
    }
}
