//! Compares a run with a baseline, and decides its gates: `--fail-if-slower` and `--fail-if`.

mod compare;
mod compared_run;
mod condition;
mod explain;
mod slower;

use crate::import::{Job, is_judgement};
use compared_run::ComparedRun;
use condition::Condition;
use shared::{
    Error, Result,
    error::Kind,
    record::{Note, NoteCode, Record},
};
use std::path::PathBuf;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct JudgeArgs {
    /// Compare with a saved run, or any file that --import takes
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Exit 1 if significantly slower than the baseline, by more than PCT percent
    #[arg(long, value_name = "PCT", requires = "baseline", value_parser = percent)]
    pub fail_if_slower: Option<f64>,
    /// Exit 1 if this holds, such as 'Memory_Bound>30'; may be repeated
    #[arg(long, value_name = "EXPR")]
    pub fail_if: Vec<String>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("expected a percentage, such as 3 or 2.5")
}

/// What a gate decided, and why.
struct GateOutcome {
    passed: bool,
    message: String,
}

/// Keeps what it needs of a run's records, and judges the run at its end.
pub struct Judge {
    job: Job,
    baseline: Option<ComparedRun>,
    /// The percentage of `--fail-if-slower`.
    slowdown_limit: Option<f64>,
    conditions: Vec<Condition>,
    current: ComparedRun,
}

impl Judge {
    /// Reads the baseline, as `job` would import it, and the conditions.
    pub fn new(args: &JudgeArgs, job: &Job) -> Result<Self> {
        let conditions = args
            .fail_if
            .iter()
            .map(|text| Condition::parse(text))
            .collect::<Result<_>>()?;
        let baseline = args
            .baseline
            .as_deref()
            .map(|path| ComparedRun::read(path, job))
            .transpose()?;

        if let Some(baseline) = &baseline
            && args.fail_if_slower.is_some()
        {
            baseline.check_complete("the baseline")?;
        }

        Ok(Self {
            job: job.clone(),
            baseline,
            slowdown_limit: args.fail_if_slower,
            conditions,
            current: ComparedRun::default(),
        })
    }

    /// The nodes and metrics that the conditions need.
    pub fn names(&self) -> Vec<String> {
        self.conditions
            .iter()
            .flat_map(Condition::names)
            .cloned()
            .collect()
    }

    /// Turns an error about a name that this CPU does not have into a gate's lack of numbers, if
    /// it is a gate that needs the name.
    pub fn blame(&self, error: Error) -> Error {
        let is_gated = error
            .missing
            .as_ref()
            .is_some_and(|name| self.names().contains(name));
        if is_gated {
            Error {
                kind: Kind::Unmeasurable,
                ..error.at("--fail-if")
            }
        } else {
            error
        }
    }

    /// Takes a record, and returns whether it is to be written. A saved run's old judgement is
    /// not, since the new one replaces it.
    pub fn observe(&mut self, record: &Record) -> bool {
        if self.baseline.is_none() && self.conditions.is_empty() {
            return true;
        }

        self.current.observe(record);
        match record {
            Record::Change(_) => false,
            Record::Note(note) => !is_judgement(note),
            _ => true,
        }
    }

    /// Returns the `change` and `note` records, and whether the gates passed.
    ///
    /// A gate without numbers is an error, unless another gate has failed.
    pub fn conclude(self) -> (Vec<Record>, Result<bool>) {
        let mut records = match &self.baseline {
            Some(baseline) => compare::compare(baseline, &self.current),
            None => Vec::new(),
        };

        let mut passed = true;
        let mut undecided = None;
        for outcome in self.decide_gates() {
            let message = match outcome {
                Ok(outcome) if outcome.passed => format!("Gate passed: {}", outcome.message),
                Ok(outcome) => {
                    passed = false;
                    format!("Gate failed: {}", outcome.message)
                }
                Err(error) => {
                    let message = format!("Gate undecided: {}", error.message);
                    undecided = Some(error);
                    message
                }
            };
            records.push(Note::new(NoteCode::Gate, message).into());
        }

        match undecided {
            Some(error) if passed => (records, Err(error)),
            _ => (records, Ok(passed)),
        }
    }

    fn decide_gates(&self) -> Vec<Result<GateOutcome>> {
        let mut outcomes = Vec::new();
        if let Some(baseline) = &self.baseline
            && let Some(limit) = self.slowdown_limit
        {
            outcomes.push(slower::decide(baseline, &self.current, limit));
        }
        for condition in &self.conditions {
            outcomes.push(condition.decide(&self.current, &self.job));
        }
        outcomes
    }
}
