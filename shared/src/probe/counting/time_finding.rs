//! The finding that outranks a hardware tree, which describes only the time on a CPU.

use crate::{
    catalog::{Catalog, SOFTWARE},
    event::Privilege,
    record::{ALL, Finding, Origin, Time},
};

/// The kernel accounts time in ticks of up to 10 ms, so a shorter run tells nothing.
const LEAST_SECONDS: f64 = 0.05;
/// The counters must agree that the program was on a CPU for less than this share of the time.
const MOST_COUNTED: f64 = 0.6;

/// Gives the software model's finding, if the program mostly waits or is mostly in the kernel.
/// `counted_s` is the time that the counters saw, and `asked` has the modes that the user chose.
pub(super) fn of(
    time: &Time,
    counted_s: Option<f64>,
    asked: Privilege,
    catalog: &Catalog,
) -> Option<Finding> {
    let kernel_s = time.kernel_s?;
    let cpu_s = time.cpu_s()?;
    let (whole_s, blocked_s) = match time.whole_s().zip(time.blocked_s) {
        Some(known) => known,
        // Very many threads are not followed, but a target that keeps a CPU busy does not wait.
        None if cpu_s > time.elapsed_s / 2.0 => (cpu_s.max(time.elapsed_s), 0.0),
        None => return None,
    };
    let is_counted_throughout =
        counted_s.is_some_and(|seconds| seconds > MOST_COUNTED * time.elapsed_s);

    // Neighbours that keep the program from a CPU do not change what it is itself.
    let own_s = cpu_s + blocked_s;
    let (path, seconds, event): (&[&str], _, _) = if own_s < LEAST_SECONDS {
        return None;
    } else if blocked_s > own_s / 2.0 && !is_counted_throughout {
        (&["Blocked"], blocked_s, "cpu-clock")
    } else if kernel_s <= own_s / 2.0 || asked.user || asked.kernel {
        return None;
    } else {
        match time.page_faults_s {
            None => (&["Kernel_Code"], kernel_s, "cpu-clock"),
            Some(faults_s) if faults_s > kernel_s / 2.0 => {
                (&["Kernel_Code", "Page_Faults"], faults_s, "page-faults")
            }
            Some(faults_s) => (
                &["Kernel_Code", "System_Calls"],
                kernel_s - faults_s,
                "cpu-clock",
            ),
        }
    };

    let path: Vec<_> = path.iter().map(|&name| name.to_owned()).collect();
    Some(Finding {
        origin: Origin {
            pmu: SOFTWARE.into(),
            scope: ALL.into(),
            time_s: None,
        },
        value: Some(100.0 * seconds / whole_s),
        advice: catalog.advice(&path),
        sample_events: vec![event.into()],
        path,
        ..Finding::default()
    })
}
