//! Compares a run with a baseline, and decides its gates: `--fail-if-slower` and `--fail-if`.

mod compare;
mod compared_run;
mod condition;
mod explain;
mod next_step;
mod paired;
mod sequential;
mod slowdown;
mod slower;
mod times;
mod totals;

pub use paired::{MOST_REPEATS, PairedTest};
pub use totals::Needs;

use crate::import::{Job, is_judgement};
use compared_run::ComparedRun;
use condition::Condition;
use shared::{
    Error, Result,
    error::Kind,
    record::{Note, NoteCode, Record},
    run::Pairs,
};
use std::{ffi::OsString, path::PathBuf, time::Duration};

/// The exit status after a gate that failed.
const FAILED: u8 = 1;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct JudgeArgs {
    /// Compare with this command, by running the two in turns until the answer is decided
    #[arg(long, value_name = "COMMAND", group = "old", requires = "command")]
    #[arg(conflicts_with_all = ["pid", "tid", "all_cpus", "cpu", "cgroup"])]
    #[arg(conflicts_with_all = ["per_thread", "interval_print", "listen"])]
    pub against: Option<OsString>,
    /// Start no pair after this time [default: 120 for a gate, else 10, but 12 pairs at least]
    #[arg(long, value_name = "SECONDS", requires = "against", value_parser = seconds)]
    #[arg(conflicts_with_all = ["repeat", "baseline"])]
    pub budget: Option<Duration>,
    /// Compare with a saved run, or any file that --import takes
    #[arg(long, value_name = "FILE", group = "old")]
    pub baseline: Option<PathBuf>,
    /// Exit 1 if surely slower than the old command or the baseline, by more than PCT percent
    #[arg(long, value_name = "PCT", requires = "old", value_parser = percent)]
    pub fail_if_slower: Option<f64>,
    /// Exit 1 if this holds, such as 'Memory_Bound>30', 'instructions>1e9' or 'time>2'; may be repeated
    #[arg(long, value_name = "EXPR")]
    pub fail_if: Vec<String>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("expected a percentage, such as 3 or 2.5")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim_end_matches('s').parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a number of seconds, such as 30")
}

/// What a gate says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Passed,
    Failed,
    Undecided,
}

/// What a gate decided, and why.
struct GateOutcome {
    verdict: Verdict,
    message: String,
    /// What to do next.
    fix: Option<String>,
}

impl GateOutcome {
    fn new(verdict: Verdict, message: String) -> Self {
        Self {
            verdict,
            message,
            fix: None,
        }
    }

    fn into_note(self) -> Note {
        let word = match self.verdict {
            Verdict::Passed => "passed",
            Verdict::Failed => "failed",
            Verdict::Undecided => "undecided",
        };
        Note {
            fix: self.fix,
            ..Note::new(NoteCode::Gate, format!("Gate {word}: {}", self.message))
        }
    }
}

/// The command of `--against`, once it has run in turns with the new one.
pub struct OldSide {
    /// Its results.
    pub records: Vec<Record>,
    /// The times of both sides.
    pub pairs: Pairs,
    /// The test that ended the pairs.
    pub test: PairedTest,
}

/// What the judge makes of a run.
pub struct Conclusion {
    /// The `change` records, and the notes on them.
    pub comparison: Vec<Record>,
    /// The note of each gate.
    pub gates: Vec<Note>,
    /// Whether every gate passed. One that is undecided did not, even where the status is 0.
    pub passed: bool,
    /// The exit status that the gates ask for.
    pub status: u8,
}

/// Keeps what it needs of a run's records, and judges the run at its end.
pub struct Judge {
    job: Job,
    /// The saved baseline, or the old side once it has run.
    baseline: Option<ComparedRun>,
    /// The file of `--baseline`.
    baseline_path: Option<PathBuf>,
    /// Whether there is a comparison or a gate at all.
    has_work: bool,
    paired: Option<(PairedTest, Pairs)>,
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
            has_work: baseline.is_some() || args.against.is_some() || !args.fail_if.is_empty(),
            baseline_path: args.baseline.clone(),
            paired: None,
            baseline,
            slowdown_limit: args.fail_if_slower,
            conditions,
            current: ComparedRun::default(),
        })
    }

    /// The names in the conditions.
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
        if !self.has_work {
            return true;
        }

        self.current.observe(record);
        match record {
            Record::Change(_) => false,
            Record::Note(note) => !is_judgement(note),
            _ => true,
        }
    }

    /// Makes the old side of `--against` the baseline.
    pub fn compare_with(&mut self, old: OldSide) {
        let mut baseline = ComparedRun::default();
        for record in &old.records {
            baseline.observe(record);
        }
        self.baseline = Some(baseline);
        self.paired = Some((old.test, old.pairs));
    }

    /// Compares the run, and decides the gates. A gate that failed comes before one without numbers.
    pub fn conclude(self) -> Conclusion {
        let mut conclusion = Conclusion {
            comparison: self.comparison(),
            gates: Vec::new(),
            passed: true,
            status: 0,
        };

        for outcome in self.decide_gates() {
            let outcome = outcome.unwrap_or_else(|error| {
                if conclusion.status != FAILED {
                    conclusion.status = error.status();
                }
                GateOutcome {
                    fix: error.fix,
                    ..GateOutcome::new(Verdict::Undecided, error.message)
                }
            });
            if outcome.verdict == Verdict::Failed {
                conclusion.status = FAILED;
            }
            conclusion.passed &= outcome.verdict == Verdict::Passed;
            conclusion.gates.push(outcome.into_note());
        }
        conclusion
    }

    fn comparison(&self) -> Vec<Record> {
        let Some(baseline) = &self.baseline else {
            return Vec::new();
        };
        let Some((test, pairs)) = &self.paired else {
            return compare::compare(baseline, &self.current, None);
        };
        if pairs.timed.is_empty() {
            return Vec::new();
        }

        match test.change(pairs) {
            Ok(change) => compare::compare(baseline, &self.current, Some(change)),
            Err(error) => {
                let mut records = compare::compare(baseline, &self.current, None);
                records.push(Note::from_error(NoteCode::RunsDiffer, error).into());
                records
            }
        }
    }

    fn decide_gates(&self) -> Vec<Result<GateOutcome>> {
        let mut outcomes = Vec::new();
        if let Some(baseline) = &self.baseline
            && let Some(limit) = self.slowdown_limit
        {
            outcomes.push(self.decide_slowdown(baseline, limit));
        }
        for condition in &self.conditions {
            outcomes.push(condition.decide(&self.current, &self.job));
        }
        outcomes
    }

    fn decide_slowdown(&self, baseline: &ComparedRun, limit: f64) -> Result<GateOutcome> {
        let mut outcome = match &self.paired {
            Some((test, pairs)) => {
                self.current.check_complete("the new command")?;
                baseline.check_complete("the old command")?;
                test.decide(pairs, limit)?
            }
            None => slower::decide(baseline, &self.current, limit)?,
        };

        if outcome.verdict == Verdict::Failed {
            let saved = self.baseline_path.as_deref();
            outcome.fix = Some(next_step::after_slowdown(baseline, &self.current, saved));
        }
        Ok(outcome)
    }
}
