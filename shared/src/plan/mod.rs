//! The planner: from the wanted metrics and events to groups that this machine can really run.
//!
//! Six levels of the tree take about 150 events, and a core has four to eight general counters.
//! The kernel counts a group wholly or not at all, and gives no error for one that never finds
//! room. So the planner must know what fits. It works in three steps:
//!
//! 1. [`metric_set`] selects the metrics and binds the names in their formulas to events. Each
//!    event is listed once, however it was spelled, and is known by its index in that list.
//! 2. [`pack`] packs each PMU's events into few groups. If one group cannot hold them all, a small
//!    *reference group* stays on all the time, and the rest are packed into *turns* that each fit
//!    beside it. The events of one formula share a turn where they can, so that they see the same
//!    part of the workload. A formula that no turn holds whole is marked `split`.
//! 3. [`trial`] opens the fullest turn on the live kernel, and has the events packed again with a
//!    counter less if it does not run. [`doubt`] finds the counters and events that run and never
//!    count, after which all is planned again.
//!
//! Take a core with four general counters, and fixed ones for cycles and instructions. The NMI
//! watchdog is off, and these metrics are wanted:
//!
//! ```text
//! M1 = (a + b + c) / cycles     M2 = (c + d) / cycles     M3 = (e + f + g) / instructions
//!
//! reference   cycles instructions   fixed counters, so all four general ones are left
//! turn 1      a b c d               M2 adds only d, since it shares c with M1
//! turn 2      e f g                 M3 stays whole
//! ```
//!
//! With the watchdog on, cycles are counted twice, and one of the two takes a general counter.
//! Three are left, and `c` is counted in two turns so that both its formulas stay whole:
//!
//! ```text
//! reference   cycles instructions
//! turn 1      a b c
//! turn 2      c d
//! turn 3      e f g
//! ```
//!
//! If another user of the PMU keeps a turn from running, [`fallback`] plans the turns again.
//!
//! Behind `pack`, `fit` says whether events fit together, `reference` chooses the reference group,
//! and `bins` packs the turns. `evgen` has no reference group, since perf would not keep it on.
//!
//! [`sampled`] plans the events that give each function a tree, and [`interrupts`] finds out what
//! their samples cost.

mod bind;
mod bins;
pub mod causes;
pub mod doubt;
pub mod fallback;
mod fit;
pub mod interrupts;
pub mod metric_set;
pub mod pack;
mod packer;
mod reference;
mod rows;
pub mod sampled;
mod select;
pub mod trial;
