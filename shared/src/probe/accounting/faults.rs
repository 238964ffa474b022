//! The time that page faults take. The kernel only counts them, so we time some of our own.

use super::ResourceUsage;
use crate::target::{procfs, sys};
use memmap2::{Advice, MmapMut};
use std::{hint::black_box, sync::LazyLock};

/// Up to this many faults take too little time to be worth the timing, and get the usual cost.
const FEW: f64 = 2000.0;
const USUAL_NS: f64 = 1000.0;
/// A program's faults find colder caches and more contended locks than those of our tight loop.
const COLDER: f64 = 1.5;

static PAGE_NS: LazyLock<f64> = LazyLock::new(|| {
    let page = rustix::param::page_size();
    ns_per_byte(256 * page, Advice::NoHugePage).map_or(USUAL_NS, |ns| ns * page as f64)
});

static HUGE_PAGE_NS: LazyLock<f64> = LazyLock::new(|| {
    let size = procfs::read("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size");
    let size = size
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(f64::from(2 << 20));
    ns_per_byte(8 << 20, Advice::HugePage).map_or(0.0, |ns| ns * size)
});

/// The part of the system time that the faults explain.
pub fn time(usage: &ResourceUsage) -> f64 {
    if usage.faults.is_nan() {
        return f64::NAN;
    }
    let small = usage.faults
        * if usage.faults > FEW {
            *PAGE_NS
        } else {
            USUAL_NS
        };
    let huge = if usage.huge_faults >= 4.0 {
        usage.huge_faults * *HUGE_PAGE_NS
    } else {
        0.0
    };
    (COLDER * (small + huge)).min(usage.system)
}

/// Of the whole machine since it started: all faults, and those that filled a huge page.
pub fn machine_wide() -> (f64, f64) {
    let vmstat = procfs::read("/proc/vmstat").unwrap_or_default();
    (
        procfs::value(&vmstat, "pgfault").unwrap_or(f64::NAN),
        procfs::value(&vmstat, "thp_fault_alloc").unwrap_or(0.0),
    )
}

/// To touch fresh memory and give it back.
fn ns_per_byte(size: usize, advice: Advice) -> Option<f64> {
    let mut memory = MmapMut::map_anon(size).ok()?;
    // A kernel without huge pages refuses either advice.
    let _ = memory.advise(advice);
    let ((), cost) = sys::with_cpu_cost(|| {
        memory
            .iter_mut()
            .step_by(rustix::param::page_size())
            .for_each(|byte| *byte = 1);
        drop(black_box(memory));
    });
    Some(cost.as_nanos() as f64 / size as f64)
}
