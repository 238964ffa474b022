//! Turns counts, live or imported, into metrics, error bars and a verdict.
//!
//! 1. An [`Estimator`] turns the slices of a live run into a [`Total`] for each event. An import
//!    makes its totals directly. Those of one scope make up its [`Totals`].
//! 2. An [`Evaluation`] applies the formulas to the totals, which gives each metric an
//!    [`Estimate`].
//! 3. [`bottleneck_paths`] follows the largest nodes down the tree.
//! 4. An [`Analysis`] does steps 2 and 3, and writes the results as records. It does so for each of
//!    the estimator's phases too, to tell whether the bottleneck changes during the run.
//!
//! [`sampled`] takes the same steps for a part of a program, such as a function, from its samples.

mod causes;
mod counts;
mod estimate;
mod evaluate;
mod findings;
mod latency;
mod metrics;
mod phases;
mod report;
mod rounding;
pub mod sampled;
mod statistics;
mod totals;
mod verdict;

pub use estimate::{DEVIATIONS, Estimates, Estimator, RawCount};
pub use evaluate::{Estimate, Evaluation};
pub use latency::{LatencySums, RetireLatency};
pub use phases::PhasedRun;
pub use report::Analysis;
pub use statistics::{median, student_t95};
pub use totals::{Total, Totals};
pub use verdict::{BottleneckPath, Children, Suspect, bottleneck_paths, search};
