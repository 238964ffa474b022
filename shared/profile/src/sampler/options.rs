//! What to sample, and what each sample holds.

use super::rings::USUAL_RING_BYTES;
use crate::{
    collect::{Wanted, registers_for_unwinding},
    decode::{StandIn, field, is_helper},
};
use shared::{
    Error, Result,
    event::{Event, Resolver},
    kernel::{Period, Recording, Switch},
    record::{Note, NoteCode},
};
use std::{env::consts::ARCH, fs::File, sync::Arc};

/// The most memory for the rings of all CPUs together.
const MOST_RING_BYTES: usize = 256 << 20;
/// A companion samples slowly, and its rings together take about this much on a larger machine.
const MOST_COMPANION_BYTES: usize = 32 << 20;
/// The period of an event that has to be open, but whose samples mean nothing.
pub(super) const NEVER: Period = Period::Events(1 << 46);

/// How call stacks are taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallGraph {
    /// The kernel follows the frame pointers.
    FramePointers,
    /// Each sample has a copy of the stack, which we unwind by the binaries' tables.
    Dwarf {
        /// The size of that copy. By default it is as much as the sampling rate allows.
        bytes: Option<u32>,
    },
}

/// The part that a sampler plays in its run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is what the run is for. It samples every thread or fails, and shows the progress.
    Main,
    /// It runs beside the counters, and events are added to it during the run. It makes do with the
    /// busiest threads if the file descriptors are too few for all, and with smaller rings.
    Companion,
}

/// An event to sample, or a group of them.
#[derive(Debug, Clone, Default)]
pub struct SampleRequest {
    /// The events, the leader first.
    pub events: Vec<Event>,
    /// It counts cycles or time, so other events are compared with it.
    pub is_cycles: bool,
    /// It serves a tree and makes no profile, so its many samples hold little but an address.
    pub is_for_trees: bool,
    /// Its samples also hold their instruction's retire latency.
    pub with_retire_latency: bool,
    /// Its samples also hold the address, latency and source of a load or store.
    pub with_memory_data: bool,
    /// A side band joins its group, and reports from the moment that it opens.
    pub with_side_band: bool,
    /// What there is to say of it, if it opens.
    pub notes: Vec<Note>,
    /// The event whose place it takes, if it has no profile of its own.
    pub stands_in: Option<StandIn>,
}

/// What a sampler does.
#[derive(Debug, Clone)]
pub struct SamplerOptions {
    /// The events to open before the target starts, the most telling first.
    pub requests: Vec<SampleRequest>,
    /// What to sample if none of those opens. Without it, the sampler then fails.
    pub fallback: Option<SampleRequest>,
    /// Whether events that take a hardware counter sample from the start, or wait to be wanted.
    pub counters_wanted: Switch,
    /// How call stacks are taken, if they are.
    pub call_graph: Option<CallGraph>,
    /// What to keep of the samples beyond their addresses.
    pub wanted: Wanted,
    /// An empty file that gets all records, as a perf.data.
    pub perf_data: Option<Arc<File>>,
    /// The part that it plays in its run.
    pub role: Role,
}

impl SampleRequest {
    /// Makes a request of each that a resolver gave. Those of its `notes` that concern precision
    /// move into the requests, since an event that does not open needs no word on that.
    pub fn all(
        requests: Vec<shared::event::Request>,
        resolver: &Resolver,
        notes: &mut Vec<Note>,
    ) -> Vec<Self> {
        let own: Vec<_> = notes
            .extract_if(.., |note| note.code == NoteCode::NotPrecise)
            .collect();

        let mut all = Vec::new();
        for request in requests {
            let mut events = request.events;
            for event in events.iter_mut().filter(|event| is_helper(&event.name)) {
                event.attr.period = Some(NEVER);
            }
            if !events.is_empty() {
                all.push(Self {
                    with_memory_data: events.iter().any(|event| samples_accesses(event, resolver)),
                    events,
                    notes: own.clone(),
                    ..Self::default()
                });
            }
        }
        all
    }

    /// The requests for cycles: one for each type of core, or the CPU clock where there is no PMU.
    pub fn cycles(resolver: &Resolver) -> Result<Vec<Self>> {
        if resolver.catalog.machine.cores().is_empty() {
            return Ok(vec![Self::cpu_clock(resolver)?]);
        }
        Self::of_time("cycles", resolver)
    }

    /// The request for the CPU clock, which needs no PMU.
    pub fn cpu_clock(resolver: &Resolver) -> Result<Self> {
        let request = Self::of_time("cpu-clock", resolver)?.pop();
        request.ok_or_else(|| Error::unmeasurable("this kernel has no CPU clock to sample"))
    }

    /// The request for the retire latency of an event that is being counted.
    pub fn retire_latency(counted: &Event, rate: Period) -> Self {
        let mut event = counted.clone();
        event.attr.period = Some(rate);
        // Any precise level has the latency, and the highest would leave only one counter.
        event.attr.precise_ip = 1;
        Self {
            events: vec![event],
            is_for_trees: true,
            with_retire_latency: true,
            ..Self::default()
        }
    }

    fn of_time(name: &str, resolver: &Resolver) -> Result<Vec<Self>> {
        let mut notes = Vec::new();
        let mut requests = Self::all(resolver.list(name, &mut notes)?, resolver, &mut notes);
        for request in &mut requests {
            request.is_cycles = true;
            request.notes.extend(notes.clone());
        }
        Ok(requests)
    }

    /// The name of the event that it samples. Any before that only lead its group.
    pub fn name(&self) -> String {
        self.events
            .last()
            .map(|event| event.name.clone())
            .unwrap_or_default()
    }

    /// Whether both sample the same, however they were spelled.
    pub fn is_same(&self, other: &Self) -> bool {
        self.events
            .iter()
            .map(Event::identity)
            .eq(other.events.iter().map(Event::identity))
    }
}

/// Whether an event is one of those of `--mem`, however it was spelled.
fn samples_accesses(event: &Event, resolver: &Resolver) -> bool {
    event.attr.precise_ip > 0 && !event.name.starts_with("cycles") && resolver.is_of_accesses(event)
}

/// The note on a result that has no profile, because the kernel refused to sample.
pub fn not_sampled(refusal: Error) -> Note {
    let message = format!("There are no functions or lines, since sampling failed: {refusal}");
    Note {
        fix: refusal.fix,
        ..Note::new(NoteCode::NotSampled, message)
    }
}

/// The note on a profile of the CPU clock, where cycles were wanted.
pub fn clock_stands_in(cause: &str) -> Note {
    Note::new(
        NoteCode::NoPmu,
        format!("The CPU clock is sampled in place of cycles: {cause}."),
    )
}

/// The fields that every sample has, with those of the kernel's `features` that exist.
pub(super) fn plain_recording(features: Recording) -> Recording {
    Recording {
        sample_type: field::IDENTIFIER | field::IP | field::TID | field::TIME | field::PERIOD,
        ..features
    }
}

impl SamplerOptions {
    /// The fields of a request's samples, with those of the kernel's `features` that exist.
    pub(super) fn recording(
        &self,
        with_memory_data: bool,
        features: Recording,
    ) -> Result<Recording> {
        let mut recording = plain_recording(features);
        if with_memory_data {
            recording.sample_type |= field::ADDR | field::WEIGHT | field::DATA_SRC;
        }
        // `perf c2c` needs each sample's CPU, and perf wants the same trailer on all records.
        if self.perf_data.is_some() && self.requests.iter().any(|it| it.with_memory_data) {
            recording.sample_type |= field::CPU;
        }
        if self.call_graph.is_some() {
            recording.sample_type |= field::CALLCHAIN;
        }

        if let Some(CallGraph::Dwarf { bytes }) = self.call_graph {
            let Some(registers) = registers_for_unwinding(ARCH) else {
                let message = format!("--call-graph dwarf does not know {ARCH}");
                return Err(Error::usage(message).with_fix("use -g"));
            };
            // One buffer on the stack often hides `main` from a small copy, so we take as much as
            // the rate allows.
            let usual_bytes = if self.hertz() <= 1000 {
                32 << 10
            } else {
                8 << 10
            };
            recording.sample_type |= field::REGS_USER | field::STACK_USER;
            recording.user_registers = registers;
            recording.user_stack_bytes = bytes.unwrap_or(usual_bytes);
        }
        Ok(recording)
    }

    /// The size of each CPU's ring: enough for the time in which a busy machine may not schedule us.
    pub(super) fn ring_bytes(&self, cpus: usize) -> usize {
        let wanted = match self.call_graph {
            _ if self.role == Role::Companion => {
                MOST_COMPANION_BYTES / cpus.next_power_of_two().max(16)
            }
            Some(CallGraph::Dwarf { .. }) => 16 * USUAL_RING_BYTES,
            _ if self.wanted.branches => 4 * USUAL_RING_BYTES,
            Some(CallGraph::FramePointers) if self.hertz() >= 10_000 => 4 * USUAL_RING_BYTES,
            _ => USUAL_RING_BYTES,
        };
        wanted
            .min(MOST_RING_BYTES / cpus.next_power_of_two())
            .max(USUAL_RING_BYTES)
    }

    /// The size below which a ring is worth a note.
    pub(super) fn sufficient_ring_bytes(&self, cpus: usize) -> usize {
        match self.role {
            Role::Main => self.ring_bytes(cpus),
            Role::Companion => USUAL_RING_BYTES,
        }
    }

    /// The highest rate of any event. One that has a period may have any rate.
    fn hertz(&self) -> u64 {
        let events = self.requests.iter().flat_map(|request| &request.events);
        let rates = events.map(|event| match event.attr.period {
            Some(Period::Hertz(hertz)) => hertz,
            Some(Period::Events(_)) => u64::MAX,
            None => 1,
        });
        rates.max().unwrap_or(1)
    }
}
