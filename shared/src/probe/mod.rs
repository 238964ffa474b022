//! The things that observe a target during a run.
//!
//! The loop in [`run`](crate::run) owns the target and the clock. A [`Probe`] tells it when to wake
//! up, and is called back. `tdstat` runs the [`counting`] probe, `tdsample` a sampler, and
//! `tddrill` both. The kernel's own [`accounting`] is part of every run, since the `run` record
//! needs its times, so each probe finds it in its [`Context`]. So it does the [`regions`] that a
//! command marks.
//!
//! Probes do not know each other. One that has news for the others announces a [`Notice`].

pub mod accounting;
pub mod counting;
pub mod regions;

use crate::{
    Result,
    analyse::RetireLatency,
    catalog::Catalog,
    event::Event,
    kernel::{Clock, Kernel, Switch},
    plan::metric_set::EventId,
    record::{Finding, Note, Record, Repeat, Run, Start},
    target::Target,
};
use accounting::Accounting;
use regions::{Regions, Transition};
use std::{
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

/// A sampled event costs a short task as much as this many counted ones, since the kernel visits it
/// for each of the task's mappings too.
pub const COPIES_PER_SAMPLED_EVENT: usize = 3;

/// What a run and its probes work with. Tests put a simulated kernel and clock here.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// Opens events.
    pub kernel: &'a dyn Kernel,
    /// Tells the time, and waits.
    pub clock: &'a dyn Clock,
    /// The machine, its events and its models.
    pub catalog: &'a Catalog,
    /// The source of all that is left to chance, such as the order of the turns.
    pub seed: u64,
}

/// Something that observes the target during a run.
///
/// For each run of the command, the loop calls `open`, then `start`, then the other methods as
/// things happen, and last `end`. The probe keeps its results, for its tool to collect afterwards.
pub trait Probe {
    /// Opens what it needs on a target that has not started.
    fn open(&mut self, context: &mut Context, opening: Opening) -> Result<()>;

    /// The target is about to start. The probe observes from now on, or from the command's exec,
    /// unless it was opened as `Switch::Off`.
    fn start(&mut self, context: &mut Context) -> Result<()>;

    /// Pauses or resumes the observing, for `-D` and `--control`.
    fn switch(&mut self, context: &mut Context, switch: Switch) -> Result<()>;

    /// The time by which it wants `poll` to be called.
    fn deadline(&self) -> Option<Instant>;

    /// The descriptors that should wake the loop when they become readable.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    /// Does the work that is due. The loop also calls it when it woke up for someone else.
    fn poll(&mut self, context: &mut Context, cause: WakeCause) -> Result<Flow>;

    /// Takes in what another probe has announced.
    fn hear(&mut self, _notice: &Notice, _target: &Target) {}

    /// An interval of `-I` ends.
    fn end_interval(&mut self, _context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// The run is over.
    fn end(&mut self, context: &mut Context) -> Result<()>;

    /// Whether it cannot tell threads and moments apart, so that `--region` has to switch it.
    fn needs_gate(&self) -> bool {
        false
    }

    /// Whether one result may take several runs of the command.
    fn may_rerun(&self) -> bool {
        false
    }

    /// How many runs of the command it takes for one whole result. It is asked after the first
    /// `open`.
    fn runs_per_repeat(&self) -> usize {
        1
    }

    /// The runs that had these times make one repeat of the result. A repeat that was cut short
    /// after whole ones is not reported, and the probe leaves it out.
    fn end_repeat(&mut self, _runs: &[Repeat]) {}

    /// The repeats so far were a warm-up, and are no part of the result.
    fn forget_repeats(&mut self) {}

    /// Adds to the `run` record what only this probe knows.
    fn describe(&self, _run: &mut Run) {}
}

/// What a probe is told when it opens.
#[derive(Debug, Clone, Copy)]
pub struct Opening {
    /// Whether observing is on from the start.
    pub initial: Switch,
    /// The number of this run within its repeat, from 0.
    pub run: usize,
    /// The length of the intervals that are reported, if any are.
    pub interval: Option<Duration>,
}

/// Why the loop woke up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WakeCause {
    /// Time has passed.
    Time,
    /// Some probe's descriptor is readable.
    Descriptor,
}

/// Whether the run goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// It goes on.
    Continue,
    /// It has seen enough, or was told to stop.
    Stop,
}

/// News from one probe for the others.
#[derive(Debug, Clone, Copy)]
pub enum Notice<'a> {
    /// The hardware counters have changed hands.
    Counters(CounterUse),
    /// These events keep their counters even while the others are lent.
    Held(&'a [Event]),
    /// The counters are about to be lent, until this time.
    LoanUntil(Instant),
    /// The bottlenecks so far, the strongest first.
    Suspects(&'a [Finding]),
    /// The suspect branch needs the retire latencies of these events.
    WantedLatencies(&'a [(EventId, &'a Event)]),
    /// These retire latencies have been measured so far.
    Latencies(&'a [(EventId, RetireLatency)]),
    /// The target's new threads and processes can afford to inherit so many counted events, or
    /// their worth in sampled ones, from each probe.
    Affordable(usize),
    /// Threads have entered or left regions.
    Regions(&'a [Transition]),
}

/// Who may use the hardware counters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CounterUse {
    /// Anyone, at any time. The kernel shares them out if they are too few.
    #[default]
    Shared,
    /// The counting probe has them all.
    Counting,
    /// The counting probe has paused its turns, and a sampler may use them.
    Sampling,
}

/// What a probe can reach while the loop calls it.
pub struct Context<'a> {
    /// Whom the run observes.
    pub target: &'a Target,
    /// The kernel's accounts of the target.
    pub accounting: &'a mut Accounting,
    /// The regions that the target's threads are in.
    pub regions: &'a Regions,
    /// Where intervals and progress go.
    pub sink: &'a mut dyn RecordSink,
    /// The notes that the loop will write.
    pub notes: &'a mut Vec<Note>,
    /// The clock's CPU time when the loop last went to sleep, from which a wake-up's cost counts.
    pub cpu_time_before_sleep: Duration,
    /// Has every other probe hear a notice, before it returns.
    pub announce: &'a mut dyn FnMut(&Notice),
}

/// Where the results go.
pub trait RecordSink {
    /// A live run has begun. It comes before any record.
    fn announce(&mut self, _start: Start) {}

    /// Takes one record.
    fn record(&mut self, record: Record) -> Result<()>;

    /// The records of an interval are complete, and should be shown now.
    fn end_interval(&mut self) -> Result<()>;

    /// Whether it would show the results so far.
    fn wants_progress(&self) -> bool {
        false
    }

    /// Shows the results so far, which later ones replace.
    fn progress(&mut self, _elapsed: Duration, _records: &[Record]) {}
}
/// Keeps the records, for a tool that has more to do with them.
impl RecordSink for Vec<Record> {
    fn record(&mut self, record: Record) -> Result<()> {
        self.push(record);
        Ok(())
    }

    fn end_interval(&mut self) -> Result<()> {
        Ok(())
    }
}
