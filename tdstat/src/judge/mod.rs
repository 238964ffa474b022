//! A run against a baseline and against limits.

mod compare;
mod condition;
mod explain;
mod side;
mod slower;

use crate::import::{Job, is_judgement};
use condition::Condition;
use shared::{
    Error, Result,
    error::Kind,
    record::{Note, NoteCode, Record},
};
use side::Side;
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
struct Ruling {
    passed: bool,
    message: String,
}

pub struct Judge {
    job: Job,
    baseline: Option<Side>,
    limit: Option<f64>,
    conditions: Vec<Condition>,
    current: Side,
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
            .map(|path| Side::read(path, job))
            .transpose()?;
        if let Some(baseline) = baseline.as_ref().filter(|_| args.fail_if_slower.is_some()) {
            baseline.check_complete("the baseline")?;
        }
        Ok(Self {
            job: job.clone(),
            baseline,
            limit: args.fail_if_slower,
            conditions,
            current: Side::default(),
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

    /// A name that this CPU does not have is a gate's lack of numbers, if it is a gate that needs it.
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

    /// False for a saved run's old judgement, which the new one replaces.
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

    /// The `change` and `note` records, and whether the gates passed. A gate that failed outweighs one without numbers.
    pub fn conclude(self) -> (Vec<Record>, Result<bool>) {
        let mut records = self
            .baseline
            .as_ref()
            .map(|baseline| compare::compare(baseline, &self.current))
            .unwrap_or_default();
        let slower = self
            .baseline
            .as_ref()
            .zip(self.limit)
            .map(|(baseline, limit)| slower::rule(baseline, &self.current, limit));
        let conditions = self
            .conditions
            .iter()
            .map(|condition| condition.rule(&self.current, &self.job));
        let (mut passed, mut lack): (bool, Option<Error>) = (true, None);
        for ruling in slower.into_iter().chain(conditions) {
            let message = match ruling {
                Ok(ruling) => {
                    passed &= ruling.passed;
                    format!(
                        "{}: {}",
                        if ruling.passed {
                            "Gate passed"
                        } else {
                            "Gate failed"
                        },
                        ruling.message
                    )
                }
                Err(error) => format!("Gate undecided: {}", lack.insert(error).message),
            };
            records.push(Note::new(NoteCode::Gate, message).into());
        }
        (records, lack.filter(|_| passed).map_or(Ok(passed), Err))
    }
}
