//! A plan and a target, into a stream of slices.
//!
//! Each PMU has a bank of lanes. A lane is the PMU's groups, opened for all the threads or CPUs of one scope.

mod bank;
mod deck;
mod lane;
mod opener;
mod pace;
mod site;
mod slice;

pub use bank::PmuCounters;
pub use opener::{Failure, Opener};
pub use pace::SliceTimer;
pub use site::{Breakdown, Scope};
pub use slice::{GroupDelta, Slice};
