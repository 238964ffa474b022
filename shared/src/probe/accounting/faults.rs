//! The time that page faults take. The kernel only counts them, so we time some of our own.

use super::ResourceUsage;
use crate::target::{procfs, sys};
use memmap2::{Advice, MmapMut};
use std::{hint::black_box, sync::LazyLock};

/// Up to this many faults take too little time to be worth the timing, and get the usual cost.
const FEW: f64 = 2000.0;
const FEW_HUGE: f64 = 4.0;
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

/// Estimates the time that these faults took, in nanoseconds.
pub fn time(usage: &ResourceUsage) -> f64 {
    let page_ns = if usage.faults > FEW {
        *PAGE_NS
    } else {
        USUAL_NS
    };
    let mut sum = usage.faults * page_ns;
    if usage.huge_faults >= FEW_HUGE {
        sum += usage.huge_faults * *HUGE_PAGE_NS;
    }
    COLDER * sum
}

/// The faults of the whole machine since it started.
pub fn machine_wide() -> ResourceUsage {
    // Two of its 200 lines are wanted, which is not worth the crate's map of them all.
    let vmstat = procfs::read("/proc/vmstat").unwrap_or_default();
    ResourceUsage {
        faults: procfs::value(&vmstat, "pgfault").unwrap_or(f64::NAN),
        huge_faults: procfs::value(&vmstat, "thp_fault_alloc").unwrap_or(0.0),
        ..ResourceUsage::UNKNOWN
    }
}

/// Measures how long it takes to touch fresh memory and give it back.
fn ns_per_byte(size: usize, advice: Advice) -> Option<f64> {
    let mut memory = MmapMut::map_anon(size).ok()?;
    // A kernel without huge pages refuses either advice.
    let _ = memory.advise(advice);
    let ((), cost) = sys::with_cpu_cost(|| {
        for byte in memory.iter_mut().step_by(rustix::param::page_size()) {
            *byte = 1;
        }
        drop(black_box(memory));
    });
    Some(cost.as_nanos() as f64 / size as f64)
}
