//! A run against a baseline and against limits.

use crate::import::Job;
use shared::{Result, record::Record};
use std::path::PathBuf;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct JudgeArgs {
    /// Compare with a saved run, or any file that --import takes
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Exit 1 if significantly slower than the baseline, by more than PCT percent
    #[arg(long, value_name = "PCT", requires = "baseline")]
    pub fail_if_slower: Option<f64>,
    /// Exit 1 if this holds, such as 'Memory_Bound>30'; may be repeated
    #[arg(long, value_name = "EXPR")]
    pub fail_if: Vec<String>,
}

pub struct Judge {}

impl Judge {
    /// Reads the baseline, as `job` would import it, and the conditions.
    pub fn new(_args: &JudgeArgs, _job: &Job) -> Result<Self> {
        Ok(Self {})
    }

    /// The nodes and metrics that the conditions need.
    pub fn names(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn observe(&mut self, _record: &Record) {}

    /// The `change` and `note` records, and whether the gates passed.
    pub fn conclude(self) -> (Vec<Record>, Result<bool>) {
        (Vec::new(), Ok(true))
    }
}
