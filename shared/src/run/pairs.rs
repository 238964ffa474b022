//! Two jobs in turns, so that whatever else happens on the machine happens to both.
//!
//! Each job first has one run that does not count. A coin then decides which goes first in each
//! pair, so that neither a rhythm of the machine nor what one run leaves to the next favours a side.
//!
//! ```text
//! warm-up    pair 1     pair 2     pair 3
//! new old    old new    old new    new old   ...
//! ```

use super::{
    Job, Measured, record,
    repeats::{Runner, SHARED_INPUT_FIX, spool_input},
};
use crate::{
    Error, Result,
    probe::{Flow, Probe, RecordSink},
    record::Repeat,
    target::{InputLeft, Outcome, Spool, catch_signals_for, stop_request},
};
use std::time::Duration;

/// One of the two jobs, with what observes it. Its `repeats` must be over 1.
pub struct Side<'a> {
    /// The job.
    pub job: &'a Job<'a>,
    /// The probe of all its runs.
    pub probe: &'a mut dyn Probe,
    /// Where its `start` record and its first notes go.
    pub sink: &'a mut dyn RecordSink,
}

/// The times of two runs that followed each other.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pair {
    /// The old side's times.
    pub old: Repeat,
    /// The new side's times.
    pub new: Repeat,
}

/// The pairs so far.
#[derive(Debug, Clone, Default)]
pub struct Pairs {
    /// The pair that does not count.
    pub warm_up: Pair,
    /// The pairs that count, in their order.
    pub timed: Vec<Pair>,
    /// The time that all of them took, with the warm-up and `--pre`.
    pub elapsed: Duration,
    /// Whether `--timeout` has ended a run.
    pub timed_out: bool,
}

/// The result of two jobs that ran in turns.
pub struct Paired {
    /// What is known of the old side.
    pub old: Measured,
    /// What is known of the new side. Its status is the tool's.
    pub new: Measured,
    /// The whole pairs.
    pub pairs: Pairs,
}

/// Runs pairs until `review` has seen enough, a run fails, or a signal asks to stop.
pub fn measure_pairs(
    old: Side,
    new: Side,
    mut review: impl FnMut(&Pairs) -> Flow,
) -> Result<Paired> {
    let environment = new.job.environment;
    let spool = spool_input(new.job)?;
    catch_signals_for(&new.job.target.command)?;

    let mut old = Contestant::new(old, spool.as_ref());
    let mut new = Contestant::new(new, spool.as_ref());
    let mut random = fastrand::Rng::with_seed(environment.seed);
    let began = environment.clock.now();

    let mut pairs = Pairs::default();
    if let Some(warm_up) = run_pair(&mut old, &mut new, First::New)? {
        pairs.warm_up = warm_up;
        loop {
            let first = if random.bool() {
                First::Old
            } else {
                First::New
            };
            let Some(pair) = run_pair(&mut old, &mut new, first)? else {
                break;
            };

            pairs.timed.push(pair);
            pairs.elapsed = environment.clock.now() - began;
            pairs.timed_out = old.runner.run.timed_out || new.runner.run.timed_out;
            if review(&pairs) == Flow::Stop {
                break;
            }
        }
    }

    check_ending(&old.runner, &mut new.runner)?;
    Ok(Paired {
        old: old.finish(),
        new: new.finish(),
        pairs,
    })
}

/// Fails if the old side or the input has ended the pairs. A signal that ended the old side is made
/// the end of the new one.
fn check_ending(old: &Runner, new: &mut Runner) -> Result<()> {
    if let Some(code @ 1..) = old.run.exit_code {
        let Some(signal) = stop_request() else {
            let message = format!("the old command failed with status {code}");
            return Err(Error::unmeasurable(message));
        };
        record::set_ending(&mut new.run, &Outcome::not_run(signal));
    }

    if [old.input, new.input].contains(&InputLeft::Nothing) {
        let message = "a run has emptied the pipe that is its input, so the next would have none";
        return Err(Error::unmeasurable(message).with_fix(SHARED_INPUT_FIX));
    }
    Ok(())
}

/// The side that begins a pair.
enum First {
    Old,
    New,
}

/// Runs both sides, unless the first leaves no reason to go on.
fn run_pair(old: &mut Contestant, new: &mut Contestant, first: First) -> Result<Option<Pair>> {
    let is_whole = match first {
        First::Old => old.run()? && new.run()?,
        First::New => new.run()? && old.run()?,
    };
    let times = old.latest().zip(new.latest()).filter(|_| is_whole);
    Ok(times.map(|(old, new)| Pair { old, new }))
}

/// A side, and its runs so far.
struct Contestant<'a> {
    runner: Runner<'a>,
    probe: &'a mut dyn Probe,
    sink: &'a mut dyn RecordSink,
    repeats_begun: u32,
}

impl<'a> Contestant<'a> {
    fn new(side: Side<'a>, spool: Option<&Spool>) -> Self {
        Self {
            runner: Runner::new(side.job, spool),
            probe: side.probe,
            sink: side.sink,
            repeats_begun: 0,
        }
    }

    /// Adds a repeat, and tells whether another may follow. The warm-up stays until there is a
    /// repeat to take its place, so that an early end still leaves a result.
    fn run(&mut self) -> Result<bool> {
        let probes: &mut [&mut dyn Probe] = &mut [self.probe];
        if self.repeats_begun == 1 {
            self.runner.forget_repeats(probes);
        }
        self.repeats_begun += 1;

        let outcome = self.runner.add_repeat(probes, self.sink)?;
        Ok(self.runner.may_run_again(&outcome))
    }

    fn latest(&self) -> Option<Repeat> {
        self.runner.run.repeats.last().copied()
    }

    fn finish(self) -> Measured {
        self.runner.finish(&mut [self.probe])
    }
}
