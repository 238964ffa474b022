//! What trials have shown to be wrong with a core PMU, and what its model expects of its events.

use crate::{glob::Glob, kernel::Attr};
use std::collections::BTreeSet;

/// The bits of a config that hold the event code and its umask, on x86 and on Arm.
const CODE_MASK: u64 = 0xf_0000_ffff;

/// An event code with its umask. A hypervisor filters by these, and ignores modes and modifiers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventCode(u64);

impl EventCode {
    /// Returns the code of an event of a core PMU.
    pub fn of(attr: &Attr) -> Self {
        Self(attr.config[0] & CODE_MASK)
    }
}

/// What trials have shown of one core PMU. It stays empty until there is a reason for doubt.
#[derive(Debug, Default)]
pub struct Faults {
    /// Whether some general counters stand still, if they have been tried.
    pub counters: Option<CounterHealth>,
    /// The events that have been tried, whatever the outcome.
    pub tried: BTreeSet<EventCode>,
    /// The events that open and run, and never count.
    pub silent: BTreeSet<EventCode>,
    /// The names of the silent events of which no note has told yet.
    pub untold: Vec<String>,
}

/// The outcome of counting one event on every counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CounterHealth {
    /// No counter was seen to stand still.
    Sound,
    /// Some counter stood still while the others counted.
    SomeDead,
    /// No counter counted.
    AllDead,
}

impl Faults {
    /// Tells whether one counter stands still among others that count.
    pub fn has_dead_counter(&self) -> bool {
        self.counters == Some(CounterHealth::SomeDead)
    }

    /// Tells whether any counter or event has been seen not to count.
    pub fn any(&self) -> bool {
        !self.silent.is_empty() || !matches!(self.counters, None | Some(CounterHealth::Sound))
    }

    /// Tells whether an event is known to count nothing, whatever the program does.
    pub fn is_silent(&self, attr: &Attr) -> bool {
        self.counters == Some(CounterHealth::AllDead) || self.silent.contains(&EventCode::of(attr))
    }
}

/// A model's word that some events must count in a trial, from an `occurs` line.
pub struct Expectation {
    /// The patterns for the events' names.
    pub names: Vec<Glob>,
    /// What code makes them count.
    pub occurs: Occurs,
    /// A condition on other events' rates, under which the trial has failed to provoke these.
    pub unless: Option<String>,
}

/// What code makes an event count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occurs {
    /// Any program does, so a 0 is in doubt on any machine.
    Always,
    /// The trial's code does, but a program may not. A 0 is in doubt where a hypervisor may filter.
    Provoked,
    /// Neither the trial nor a program need. A 0 in both is in doubt where other events are known
    /// to be filtered.
    Often,
}
