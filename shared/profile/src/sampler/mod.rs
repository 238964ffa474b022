//! The probe that samples a live target.
//!
//! A sampled event interrupts the program after every so many occurrences, and the kernel writes
//! the address into a ring. Each CPU has one ring, which all events share. One more event, the
//! *side band*, samples nothing and reports mappings, names, forks and exits. For a command on two
//! CPUs, with cycles and cache misses:
//!
//! ```text
//! CPU 0   side band --+                 CPU 1   side band --+
//!         cycles -----+--> ring 0               cycles -----+--> ring 1
//!         misses -----+                         misses -----+
//! ```
//!
//! Every 25 ms, or when a ring is half full, the loop calls `poll`. That copies all rings into one
//! *round* and hands it to the `worker` thread, which orders and adds up the records. So the loop
//! is always ready to empty the rings, however long a binary's unwinding tables take to load.
//!
//! A tool can also add events while the target runs, and switch each on and off, as `tddrill` does
//! once it suspects a bottleneck. The `trees` of functions are made of such events.

mod attach;
mod branches;
mod bursts;
mod late_cpus;
mod later;
mod open;
mod options;
mod process_filter;
mod rings;
mod synthesize;
mod threads;
mod trees;
mod turns;
mod worker;

pub use options::{CallGraph, Role, SampleRequest, SamplerOptions, clock_stands_in, not_sampled};
pub(crate) use synthesize::SynthesizedRecords;
pub use trees::{SamplerWithTrees, TreeSampler};

use crate::{collect::Samples, perfdata::Header};
use attach::Attached;
use bursts::Pace;
use open::OpenRequest;
use rings::Rings;
use shared::{
    Error, Result,
    kernel::{Recording, Switch},
    open::Opener,
    probe::{
        Context, Environment, Flow, Notice, Opening, Probe, WakeCause,
        accounting::{CpuRoom, Detail, Following},
        regions::Transition,
    },
    record::{Mode, Note, NoteCode, Run},
    target::{Subject, Target, Thread},
};
use std::{
    collections::BTreeSet,
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};
use threads::ThreadTracker;
use worker::Worker;

/// A binary is opened when its first sample is read, which should be while its process lives.
const DRAIN_EVERY: Duration = Duration::from_millis(25);
/// Each drain wakes three threads, so a companion drains less often while the target wants every CPU.
const CROWDED_DRAIN_EVERY: Duration = Duration::from_millis(100);
/// From this many exits in a round on, rings that have room are drained by the clock alone.
const MANY_EXITS: usize = 5;
/// The most events that are opened at once while the target runs. The loop stands still for that.
const MOST_LATE_OPENS: u64 = 4096;

/// A round ends early after so many transitions between regions, which wait in memory until then.
const MOST_WAITING_TRANSITIONS: usize = 1 << 15;

/// The place of a request among those that a sampler has opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestId(usize);

/// Samples one run of a target.
pub struct Sampler<'a> {
    environment: Environment<'a>,
    options: SamplerOptions,
    /// All that is open, once `open` has succeeded.
    live: Option<Live>,
    /// The notes that `open` did not hand to the loop.
    notes: Vec<Note>,
    was_refused: bool,
    pace: Pace,
    /// Events may be added while the target runs.
    adds_later: bool,
}

/// What a sampler has recorded.
pub struct Recorded {
    /// The machine, and the events in the order of their samples.
    pub header: Header,
    /// The samples, added up by address.
    pub samples: Samples,
    /// For each request that opened, the indexes of its events.
    events_by_request: Vec<Vec<usize>>,
}

struct Live {
    header: Header,
    /// What this kernel can record, as the side band has found out.
    features: Recording,
    requests: Vec<OpenRequest>,
    side_band: OpenRequest,
    rings: Rings,
    worker: Worker,
    /// It is kept only where events may be added later.
    threads: Option<ThreadTracker>,
    /// Whether the run is being observed, which `-D` and `--control` decide.
    observing: Stopwatch,
    next_drain: Instant,
    /// The transitions between regions that have come since the last round.
    waiting_transitions: usize,
}

/// Adds up the time for which something is on.
#[derive(Default)]
struct Stopwatch {
    on_since: Option<Instant>,
    total: Duration,
}

impl Stopwatch {
    fn switch(&mut self, switch: Switch, now: Instant) {
        self.total = self.read(now);
        self.on_since = (switch == Switch::On).then_some(now);
    }

    fn state(&self) -> Switch {
        if self.on_since.is_some() {
            Switch::On
        } else {
            Switch::Off
        }
    }

    fn read(&self, now: Instant) -> Duration {
        self.total + self.on_since.map_or(Duration::ZERO, |since| now - since)
    }
}

impl<'a> Sampler<'a> {
    /// Makes a probe that opens nothing until the loop asks it to.
    pub fn new(environment: Environment<'a>, options: SamplerOptions) -> Self {
        Self {
            environment,
            pace: match options.role {
                Role::Main => Pace::FIXED,
                Role::Companion => Pace::ADAPTIVE,
            },
            adds_later: options.role == Role::Companion,
            options,
            live: None,
            notes: Vec::new(),
            was_refused: false,
        }
    }

    /// Whether the run failed because this probe could not open.
    pub fn was_refused(&self) -> bool {
        self.was_refused
    }

    /// The requests that are open for a profile, each with whether it takes a hardware counter.
    pub fn requests(&self) -> impl Iterator<Item = (RequestId, bool)> {
        let requests = self
            .live
            .iter()
            .flat_map(|live| live.requests.iter().enumerate());
        requests
            .filter(|(_, request)| request.stands_in.is_none() && !request.is_for_trees)
            .map(|(index, request)| (RequestId(index), request.needs_counter()))
    }

    /// Has a request sample, or not, whenever the run is being observed.
    pub fn want(&mut self, id: RequestId, wanted: Switch) -> Result<()> {
        let now = self.environment.clock.now();
        let Some(live) = &mut self.live else {
            return Ok(());
        };
        let request = &mut live.requests[id.0];
        request.wanted = wanted;
        request.switch(live.observing.state(), now)
    }

    /// Closes a request for good, so that new threads no longer inherit it. Its samples stay.
    pub fn close(&mut self, id: RequestId) -> Result<()> {
        self.want(id, Switch::Off)?;
        let Some(live) = &mut self.live else {
            return Ok(());
        };
        live.worker.add_round(close_all([&mut live.requests[id.0]]))
    }

    /// How many events a new thread inherits from this sampler: each of the open ones, on each CPU.
    pub fn inherited_events(&self) -> usize {
        let Some(live) = &self.live else { return 0 };
        let mut events = 0;
        for request in live.requests.iter().chain([&live.side_band]) {
            let cpus = BTreeSet::from_iter(request.groups.iter().map(|(cpu, _)| cpu));
            events += request.events.len() * cpus.len();
        }
        events
    }

    /// Waits for the last records to be added up, and gives the result.
    pub fn finish(self) -> Result<Recorded> {
        let Live {
            mut header,
            requests,
            worker,
            observing,
            ..
        } = self.live.ok_or_else(not_open)?;
        // Where a faster clock has taken over, the two cover the whole run together.
        let replaced = usize::from(matches!(self.pace, Pace::Bursts(_)));
        for request in requests.iter().skip(replaced) {
            let wanted = request.time_on.total.div_duration_f64(observing.total);
            let coverage = wanted * request.running_share;
            for index in request.indexes() {
                header.sources[index].coverage = (coverage < 0.99).then_some(coverage);
            }
        }

        Ok(Recorded {
            header,
            samples: worker.finish()?,
            events_by_request: requests.iter().map(|it| it.indexes().collect()).collect(),
        })
    }

    fn drain(&mut self) -> Result<()> {
        let Some(live) = &mut self.live else {
            return Ok(());
        };
        let mut round = live.rings.drain();
        if let Some(threads) = &mut live.threads {
            threads.drop_other_processes(&mut round);
            threads.observe(&round);
        }
        live.next_drain = self.environment.clock.now() + DRAIN_EVERY;
        live.waiting_transitions = 0;
        live.worker.add_round(round)
    }

    fn add_transitions(&mut self, transitions: &[Transition]) -> Result<()> {
        let Some(live) = &mut self.live else {
            return Ok(());
        };
        live.worker.add_transitions(transitions)?;
        live.waiting_transitions += transitions.len();
        if live.waiting_transitions > MOST_WAITING_TRANSITIONS {
            self.drain()?;
        }
        Ok(())
    }

    fn switch_all(&mut self, switch: Switch) -> Result<()> {
        let now = self.environment.clock.now();
        let Some(live) = &mut self.live else {
            return Ok(());
        };
        live.observing.switch(switch, now);
        for request in &mut live.requests {
            request.switch(switch, now)?;
        }
        Ok(())
    }
}

impl Probe for Sampler<'_> {
    fn open(&mut self, context: &mut Context, opening: Opening) -> Result<()> {
        self.options.wanted.only_in_regions = context.regions.is_selective();
        let target = context.target;
        let attempt = target.attach(|threads| self.open_on(target, threads, opening));
        self.was_refused = attempt.is_err();
        let (attached, missed) = attempt?;
        if target.subject.is_tasks() {
            context.accounting.keep(Detail {
                following: Following::Processes,
                unsampled: true,
                ..Detail::default()
            });
        }
        let Attached {
            threads,
            mut side_band,
            rings,
            mut requests,
            features,
            notes,
        } = attached;

        let mut events = Vec::new();
        for request in requests.iter_mut().chain([&mut side_band]) {
            request.first_event = events.len();
            events.extend(request.sampled_events());
        }
        let machine = &self.environment.catalog.machine;
        let mut header = Header::here(events, machine);
        if self.options.perf_data.is_some() {
            header.numa_nodes = machine.numa_nodes();
        }
        let mut worker = Worker::start(&header, &self.options, rings.total_bytes())?;

        // The side band starts first, so that nothing falls between it and the description.
        let now = self.environment.clock.now();
        side_band.switch(Switch::On, now)?;
        worker.add_round(self.describe_the_present(&target.subject, &threads))?;

        let mut observing = Stopwatch::default();
        observing.switch(opening.initial, now);
        self.live = Some(Live {
            threads: self
                .adds_later
                .then(|| ThreadTracker::new(&threads, &header.sources)),
            header,
            features,
            requests,
            side_band,
            rings,
            worker,
            observing,
            next_drain: now + DRAIN_EVERY,
            waiting_transitions: 0,
        });
        context.notes.extend(notes.into_iter().chain(missed));
        self.prepare_bursts(target);
        Ok(())
    }

    fn start(&mut self, _context: &mut Context) -> Result<()> {
        let Some(live) = &mut self.live else {
            return Ok(());
        };
        let initial = std::mem::take(&mut live.observing).state();
        self.switch_all(initial)
    }

    fn switch(&mut self, _context: &mut Context, switch: Switch) -> Result<()> {
        self.switch_all(switch)
    }

    fn deadline(&self) -> Option<Instant> {
        let next_drain = self.live.as_ref()?.next_drain;
        Some(
            self.pace
                .deadline()
                .map_or(next_drain, |due| due.min(next_drain)),
        )
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let Some(live) = &self.live else {
            return Vec::new();
        };

        // A task that exits wakes whoever waits for the rings, once for each of its events, and
        // pays for that itself.
        let many_exits = live
            .threads
            .as_ref()
            .is_some_and(|it| it.latest_exits >= MANY_EXITS);
        if many_exits && live.rings.had_room {
            return Vec::new();
        }
        live.rings.descriptors()
    }

    fn poll(&mut self, context: &mut Context, cause: WakeCause) -> Result<Flow> {
        let clock = self.environment.clock;
        self.keep_pace(context)?;

        let next_drain = self.live.as_ref().map(|live| live.next_drain);
        if cause == WakeCause::Descriptor || next_drain.is_some_and(|due| due <= clock.now()) {
            self.drain()?;
            if let Some(threads) = self.live.as_mut().and_then(|live| live.threads.as_mut()) {
                threads.recover(|| context.target.threads());
            }
            if self.options.role == Role::Main {
                context.sink.progress(context.target.elapsed(clock), &[]);
            } else if let (CpuRoom::Crowded, Some(live)) =
                (context.accounting.room(), &mut self.live)
            {
                live.next_drain = clock.now() + CROWDED_DRAIN_EVERY;
            }
        }
        Ok(Flow::Continue)
    }

    fn hear(&mut self, notice: &Notice, _target: &Target) {
        // A worker that has stopped fails the next round too.
        if let Notice::Regions(transitions) = notice
            && let Err(error) = self.add_transitions(transitions)
        {
            log::debug!("the marks did not reach the samples: {error}");
        }
    }

    fn end(&mut self, context: &mut Context) -> Result<()> {
        self.switch_all(Switch::Off)?;
        self.drain()?;
        context.notes.append(&mut self.notes);
        let Some(live) = &mut self.live else {
            return Ok(());
        };

        if !live.features.count_lost && live.rings.may_hide_losses() {
            let message = "A buffer was full at the end, so samples were lost. Linux before 6.0 \
                           does not tell how many.";
            let fix = "Sample less often with -F or -c.";
            context
                .notes
                .push(Note::new(NoteCode::SamplesLost, message).with_fix(fix));
        }

        let machine = &self.environment.catalog.machine;
        let subject = &context.target.subject;
        context
            .notes
            .extend(late_cpus::missed(machine, subject, &live.requests));

        // A tool that switches the requests itself expects each to have only a part of the run.
        turns::measure(&mut live.requests, &mut live.side_band, subject);
        if self.options.role == Role::Main {
            context.notes.extend(turns::note(&live.requests));
        }

        let losses = close_all(live.requests.iter_mut().chain([&mut live.side_band]));
        live.worker.add_round(losses)
    }

    fn describe(&self, run: &mut Run) {
        let requests = self.live.iter().flat_map(|live| &live.requests);
        let excludes: Vec<_> = requests
            .flat_map(|it| &it.events)
            .map(|it| it.attr.exclude)
            .collect();
        let sees_user = excludes.iter().any(|exclude| !exclude.user);
        let sees_kernel = excludes.iter().any(|exclude| !exclude.kernel);
        run.mode = Some(Mode::of(sees_user, sees_kernel));
    }
}

impl Recorded {
    /// How many samples a request has.
    pub fn sample_count(&self, id: RequestId) -> u64 {
        let events = self.events_by_request[id.0].iter();
        events
            .map(|&index| self.samples.events[index].total.samples)
            .sum()
    }

    /// Keeps the events of these requests, in this order, and drops all others.
    pub fn keep(&mut self, requests: &[RequestId]) {
        let mut events = Vec::new();
        let mut samples = Vec::new();
        for id in requests {
            for index in std::mem::take(&mut self.events_by_request[id.0]) {
                events.push(std::mem::take(&mut self.header.sources[index]));
                samples.push(std::mem::take(&mut self.samples.events[index]));
            }
        }
        self.header.sources = events;
        self.samples.events = samples;
        self.samples.timeline.threads.clear();
        self.events_by_request.fill(Vec::new());
    }
}

/// Closes requests, and gives the records that tell what they lost.
fn close_all<'a>(requests: impl IntoIterator<Item = &'a mut OpenRequest>) -> Vec<u8> {
    let mut losses = SynthesizedRecords::default();
    for request in requests {
        for (id, count) in request.close() {
            losses.add_loss(id, count);
        }
    }
    losses.into_bytes()
}

fn opener<'a>(
    environment: Environment<'a>,
    subject: &'a Subject,
    threads: &'a [Thread],
) -> Opener<'a> {
    Opener {
        kernel: environment.kernel,
        machine: &environment.catalog.machine,
        subject,
        threads,
    }
}

fn fewer_threads(what: &str, kept: usize, all: usize, cpus: u64) -> Note {
    let message = format!(
        "{what} was sampled only in the busiest {kept} of {all} threads, since each takes file \
         descriptors for all {cpus} CPUs."
    );
    log::debug!("stepping down: {message}");
    Note::new(NoteCode::FewerThreads, message)
        .with_fix("Observe the CPUs or the cgroup with -a or -G, or chosen threads with -t.")
}

fn not_open() -> Error {
    Error::unmeasurable("sampling has not begun")
}
