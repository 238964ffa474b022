//! Counts, live or imported, into nodes, error bars and a verdict.

mod estimate;
mod evaluate;
mod phases;
mod report;
mod statistics;
mod totals;
mod verdict;

pub use estimate::{DEVIATIONS, Estimator};
pub use evaluate::{Estimate, Evaluation};
pub use report::Analysis;
pub use statistics::student_t95;
pub use totals::{Total, Totals};
pub use verdict::{BottleneckPath, Children, Suspect, bottleneck_paths, search};
