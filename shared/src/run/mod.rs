//! The one loop: it owns the target and the clock, drives the probes, and makes the `run` record.
//!
//! `repeats` starts the target as often as the job and the probes ask, and `event_loop` follows
//! one run from its start to its end. `pairs` runs two jobs in turns.

mod event_loop;
mod migration;
mod pairs;
mod record;
mod repeats;

pub use pairs::{Pair, Paired, Pairs, Side, measure_pairs};
pub use record::describe;
pub use repeats::{Measured, measure};

use crate::{
    kernel::Switch,
    probe::Environment,
    target::{ChildStdio, Control, TargetArgs},
};
use std::{ffi::OsString, time::Duration};

/// Whom to observe, and when.
pub struct Job<'a> {
    /// The tool's name, for the records.
    pub tool: &'a str,
    /// The kernel, the clock and the machine.
    pub environment: Environment<'a>,
    /// The target.
    pub target: &'a TargetArgs,
    /// The streams that a command gets.
    pub stdio: ChildStdio,
    /// When to observe.
    pub timing: Timing,
}

/// The parts of a run's time that are observed and reported.
#[derive(Debug, Clone, Default)]
pub struct Timing {
    /// The length of the intervals that get results of their own.
    pub interval: Option<Duration>,
    /// When observing begins.
    pub begin: Begin,
    /// The channel by which another program starts and stops the observing.
    pub control: Option<Control>,
    /// The only region of the command that is observed.
    pub region: Option<String>,
    /// How often the command is run. 0 means once too.
    pub repeats: u32,
    /// A shell script that is run before each run, and not observed.
    pub pre: Option<OsString>,
}

/// When observing begins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Begin {
    /// With the run.
    #[default]
    AtOnce,
    /// So long after the start of the run.
    After(Duration),
    /// When the control channel says `enable`.
    OnEnable,
}

impl Begin {
    fn initial(self) -> Switch {
        match self {
            Self::AtOnce => Switch::On,
            Self::After(_) | Self::OnEnable => Switch::Off,
        }
    }
}

/// The options that choose the part of a run that is observed.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct WindowArgs {
    /// Start observing after MS milliseconds; -1 waits for `enable` on --control
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true)]
    #[arg(requires_if("-1", "control"), value_parser = clap::value_parser!(i64).range(-1..))]
    pub delay: Option<i64>,
    /// Take `enable`, `disable` and `stop` from `fd:CTL[,ACK]` or `fifo:CTL[,ACK]`, as perf does
    #[arg(long, value_name = "CHANNEL")]
    pub control: Option<Control>,
    /// Observe only what happens inside the region that the command marks with this name
    #[arg(long, value_name = "NAME", requires = "command", conflicts_with_all = ["delay", "control"])]
    pub region: Option<String>,
}

impl WindowArgs {
    /// The timing of one run without intervals.
    pub fn timing(&self) -> Timing {
        let begin = match self.delay.map(u64::try_from) {
            None | Some(Ok(0)) => Begin::AtOnce,
            Some(Ok(ms)) => Begin::After(Duration::from_millis(ms)),
            Some(Err(_)) => Begin::OnEnable,
        };
        Timing {
            begin,
            control: self.control.clone(),
            region: self.region.clone(),
            ..Timing::default()
        }
    }
}
