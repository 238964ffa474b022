//! A plan and a target, into a stream of slices: the scheduler of the counters.
//!
//! A core has four to eight general counters, and a deep tree takes about 150 events. The plan
//! packs them into *turns* that each fit beside a small *reference group*. This module keeps the
//! reference group on, and switches from one turn to the next every few milliseconds. The stretch
//! between two switches is a *slice*, and the switch itself is a *step*.
//!
//! With a reference group R and three turns, A, B and C, a run might go like this:
//!
//! ```text
//! time (ms)   0     2.9   5.2   8.3   10.7  13.8  16.0  19.1
//! reference   R-----R-----R-----R-----R-----R-----R-----R
//! turn        A     B     C     C     lent  A     B
//!             '-- round 1 ----' '-- round 2 --------'
//! ```
//!
//! The step at 2.9 ms disables A, reads R, enables B, and then reads A. It gives the `Slice` "in
//! 2.9 ms, R counted 52 million slots and A's events counted so much". The estimator turns such
//! slices into totals, by scaling each event's rate with the work that R saw in the whole run.
//!
//! Three things keep that estimate honest:
//!
//! - `TurnScheduler` shuffles each round, and `SliceTimer` varies each slice's length, so no period
//!   of the workload can lock onto the schedule.
//! - A turn whose events matter more to the result is in more rounds. Each slice carries the
//!   inverse of its turn's share as a weight, so a change of shares adds no bias.
//! - A slice lasts many times what a step is measured to cost. Where steps are dear, as with a
//!   thousand threads or while the target wants every CPU, all turns are enabled at once and the
//!   kernel rotates them, unless that is dearer still, as in a guest.
//!
//! A slice can also be *lent*: no turn is on, and a sampler has the counters. The reference group
//! still counts its work, so the totals cover it.
//!
//! A *rival* is another user of the PMU. A turn *starves* if it is enabled and a rival keeps it off
//! the counters. The turns of a [`Fallback`](crate::plan::fallback::Fallback) are then opened beside
//! the planned ones, and used until a retry shows that the rival has left. Time in which a group
//! starved, or the reference group was off its counters, widens the errors.
//!
//! The groups of deep levels are *closed* while the target forks too often to copy them.
//!
//! `PmuCounters` holds all of this for one PMU. It has a `ScopeCounters` for each scope, which
//! holds the groups that are open on that scope's threads or CPUs.

mod phase_visits;
mod plan_opener;
mod pmu_counters;
mod rotation;
mod scheduler;
mod scope_counters;
mod signature;
mod slice;
mod slice_timer;
mod starvation;

pub use plan_opener::{Failure, PlanOpener, Start};
pub use pmu_counters::{NextSlice, PmuCounters, Reopened};
pub(crate) use signature::Signature;
pub use slice::{Gap, GroupDelta, Slice};
pub use slice_timer::{SliceTimer, StepCost, StepKind};
