//! The probe that finds a bottleneck in the code, in the run that finds the bottleneck.
//!
//! Cycles are sampled from the start. The event that locates the bottleneck is not known then, and
//! to open every candidate would make each new thread copy a hundred events for each CPU. So the
//! counting probe announces its suspects a few times a second, and their events are added then.
//!
//! ```text
//! 0 ms    cycles
//! 60 ms   cycles + L3 misses                     Memory_Bound leads
//! 900 ms  cycles + L3 misses or mispredictions   Bad_Speculation has become a lesser suspect
//! end     the final finding picks the event that is reported
//! ```
//!
//! Each time that the counters are lent to us, the profile has them for the first third of the loan:
//! cycles and one suspect's event. Lesser suspects get a part of the loans, so one that takes the
//! lead late already has samples. The rest of each loan goes to the functions' trees:
//!
//! ```text
//! counting   ----------      ------------      ------
//! profile              --                --
//! trees                  ----              ----
//! ```
//!
//! Where the suspect branch needs retire latencies, they take the trees' part of some loans.

mod latencies;
mod suspects;

use latencies::Latencies;
use profile::{
    collect::{Wanted, registers_for_unwinding},
    sampler::{
        CallGraph, Recorded, RequestId, Role, SampleRequest, Sampler, SamplerOptions, TreeSampler,
    },
};
use shared::{
    Error, Result,
    analyse::sampled::TreeEstimator,
    event::{Event, Privilege, Purpose, Resolver},
    kernel::{Period, Switch},
    open::step_down_to_user_mode,
    plan::sampled::Demand,
    probe::{
        COPIES_PER_SAMPLED_EVENT, Context, CounterUse, Environment, Flow, Notice, Opening, Probe,
        WakeCause,
    },
    record::{Finding, Note, NoteCode},
    target::Target,
};
use std::{env::consts::ARCH, os::fd::BorrowedFd, time::Instant};
use suspects::{Suspects, leading};

/// Samples a second, for an event that is on all the time and for one that is on in the loans.
/// An interrupt costs up to 20 µs in a virtual machine, so this stays within 2% of the time.
const STEADY_RATE: Period = Period::Hertz(600);
const RATE_IN_LOANS: Period = Period::Hertz(12_800);
/// The part of each loan that the profile has.
const PROFILE_SHARE: f64 = 1.0 / 3.0;

pub struct Locator<'a> {
    environment: Environment<'a>,
    privilege: Privilege,
    /// The names of the only processes and threads whose samples are kept, if there are any.
    comms: Vec<String>,
    /// It is None before the run, and where the kernel refuses to sample.
    sampler: Option<Sampler<'a>>,
    cycles: Vec<RequestId>,
    suspects: Suspects<'a>,
    latencies: Latencies,
    /// The deepest level of the functions' trees.
    level: u8,
    /// The counting probe's events that never leave their counters.
    held: Vec<Event>,
    /// It is None where functions can have no trees.
    trees: Option<TreeSampler<'a>>,
    counter_use: CounterUse,
    loans: usize,
    /// When the profile's part of the present loan ends, until it has.
    profile_until: Option<Instant>,
    /// What ended the sampling during the run.
    failure: Option<Error>,
}

/// The samples that a run's findings are located by.
pub struct Located {
    pub recorded: Recorded,
    pub trees: Option<TreeEstimator>,
    pub notes: Vec<Note>,
}

impl Located {
    /// The note that `--comm` left out samples, which the other results still include.
    pub fn comm_note(&self) -> Option<Note> {
        let mut events = self.recorded.samples.events.iter();
        if events.all(|event| event.unselected == 0) {
            return None;
        }

        let message = "--comm selects the functions and lines. All else is of the whole target.";
        let fix = "To observe some processes alone, give their ids to -p.";
        Some(Note::new(NoteCode::CommSamplesOnly, message).with_fix(fix))
    }
}

impl<'a> Locator<'a> {
    pub fn new(environment: Environment<'a>, cli: &crate::Cli) -> Self {
        Self {
            environment,
            privilege: cli.privilege,
            comms: cli.comm.clone(),
            sampler: None,
            cycles: Vec::new(),
            suspects: Suspects::new(Resolver {
                catalog: environment.catalog,
                purpose: Purpose::Sample(Some(STEADY_RATE)),
                privilege: cli.privilege,
            }),
            latencies: Latencies::default(),
            level: cli.level,
            held: Vec::new(),
            trees: None,
            counter_use: CounterUse::Shared,
            loans: 0,
            profile_until: None,
            failure: None,
        }
    }

    /// Gives the samples of the event of each leading finding, and of cycles. It gives None where
    /// nothing was sampled, of which a note has told.
    pub fn finish(mut self, findings: &[Finding]) -> Result<Option<Located>> {
        let Some(sampler) = self.sampler.take() else {
            return Ok(None);
        };
        let mut notes_by_request = Vec::new();
        for (id, _) in sampler.requests() {
            notes_by_request.push((id, sampler.notes_of(id)));
        }
        let mut recorded = sampler.finish()?;
        let trees = self.trees.map(|trees| trees.finish(&recorded));

        let mut kept = Vec::new();
        let mut notes = Vec::new();
        for finding in leading(findings) {
            let (request, note) = self.suspects.request_for(finding, &recorded);
            kept.extend(request.filter(|id| !kept.contains(id)));
            notes.extend(note);
        }
        for (id, own) in notes_by_request {
            if kept.contains(&id) {
                notes.extend(own);
            }
        }

        // A type of core that the program never ran on needs no profile.
        let mut cycles = self.cycles.clone();
        cycles.retain(|&id| recorded.sample_count(id) > 0);
        kept.extend(if cycles.is_empty() {
            &self.cycles[..1]
        } else {
            &cycles
        });

        recorded.keep(&kept);
        Ok(Some(Located {
            recorded,
            trees,
            notes,
        }))
    }

    fn resolver(&self, rate: Period) -> Resolver<'a> {
        Resolver {
            catalog: self.environment.catalog,
            purpose: Purpose::Sample(Some(rate)),
            privilege: self.privilege,
        }
    }

    /// The rate for events of the hardware.
    fn rate(&self) -> Period {
        match self.counter_use {
            CounterUse::Shared => STEADY_RATE,
            CounterUse::Counting | CounterUse::Sampling => RATE_IN_LOANS,
        }
    }

    fn open_sampler(&mut self, context: &mut Context, opening: Opening) -> Result<()> {
        let Environment {
            kernel, catalog, ..
        } = self.environment;
        let user_only = step_down_to_user_mode(kernel, &catalog.machine, &mut self.privilege);

        let clock = SampleRequest::cpu_clock(&self.resolver(STEADY_RATE))?;
        let (requests, fallback) = if self.may_lose_cycles() {
            (vec![clock], None)
        } else {
            let cycles = SampleRequest::cycles(&self.resolver(self.rate()))?;
            (cycles, Some(clock))
        };

        let options = SamplerOptions {
            requests,
            fallback,
            counters_wanted: self.counters_wanted(self.environment.clock.now()),
            call_graph: call_graph(catalog.machine.online.len()),
            wanted: Wanted {
                stacks: true,
                merges_rare_stacks: true,
                comms: self.comms.clone(),
                ..Wanted::default()
            },
            perf_data: None,
            role: Role::Companion,
        };
        let mut sampler = Sampler::new(self.environment, options);
        sampler.open(context, opening)?;

        context.notes.extend(user_only);
        self.cycles = sampler.requests().map(|(id, _)| id).collect();
        self.sampler = Some(sampler);
        Ok(())
    }

    /// Plans the functions' trees, if the whole tree comes from the hardware.
    fn plan_trees(&mut self, context: &mut Context) {
        let machine = &self.environment.catalog.machine;
        let is_on_core = |event: &Event| machine.pmu(&event.pmu).is_some_and(|pmu| pmu.core);
        if self.sampler.is_none() || !self.held.iter().any(is_on_core) {
            return;
        }

        let demand = Demand {
            privilege: self.privilege,
            level: self.level,
            held: &self.held,
        };
        match TreeSampler::plan(self.environment, demand) {
            Ok(trees) => self.trees = Some(trees),
            Err(note) => context.notes.push(note),
        }
    }

    /// Whether cycles might give no samples, because they are withheld or a counter stands still.
    fn may_lose_cycles(&self) -> bool {
        let catalog = self.environment.catalog;
        catalog.machine.cores().iter().any(|pmu| {
            let cycles = self
                .resolver(STEADY_RATE)
                .one(&pmu.name, "cycles", &mut Vec::new());
            cycles.is_ok_and(|cycles| catalog.why_silent(&cycles).is_some())
                || catalog.faults(&pmu.name).has_dead_counter()
        })
    }

    /// Whether the profile's events may use the hardware counters at this time.
    fn counters_wanted(&self, now: Instant) -> Switch {
        let is_wanted = match self.counter_use {
            CounterUse::Counting => false,
            CounterUse::Sampling => self.profile_until.is_some(),
            CounterUse::Shared => !self.trees.as_ref().is_some_and(|it| it.wants_counters(now)),
        };
        if is_wanted { Switch::On } else { Switch::Off }
    }

    /// Switches each event of the profile as the suspects and the use of the counters demand.
    fn switch_events(&mut self, now: Instant) {
        let mut chosen = self.cycles.clone();
        match self.counter_use {
            CounterUse::Shared => chosen.extend(self.suspects.all()),
            CounterUse::Counting | CounterUse::Sampling => {
                chosen.extend(self.suspects.in_loan(self.loans));
            }
        }

        // In a loan the latencies have what the profile leaves, and whoever has it lets go first.
        let counters_wanted = self.counters_wanted(now);
        let for_latencies = match (self.counter_use, counters_wanted) {
            (CounterUse::Sampling, Switch::On) => Switch::Off,
            (CounterUse::Sampling, Switch::Off) => Switch::On,
            _ => counters_wanted,
        };
        if for_latencies == Switch::Off {
            self.switch_latencies(Switch::Off);
        }
        self.with_sampler(|sampler| {
            for (id, needs_counter) in Vec::from_iter(sampler.requests()) {
                let wanted = match (chosen.contains(&id), needs_counter) {
                    (false, _) => Switch::Off,
                    (true, false) => Switch::On,
                    (true, true) => counters_wanted,
                };
                sampler.want(id, wanted)?;
            }
            Ok(())
        });
        if for_latencies == Switch::On {
            self.switch_latencies(Switch::On);
        }
    }

    fn switch_latencies(&mut self, room: Switch) {
        if let Some(sampler) = &mut self.sampler
            && let Err(error) = self.latencies.switch(self.counter_use, room, sampler)
        {
            self.give_up(error);
        }
    }

    /// Tells the counting probe of the retire latencies so far, if there are any.
    fn announce_latencies(&self, context: &mut Context) {
        let Some(sampler) = &self.sampler else {
            return;
        };
        let measured = self.latencies.measured(sampler);
        if !measured.is_empty() {
            (context.announce)(&Notice::Latencies(&measured));
        }
    }

    /// Divides the loan that begins now between the profile and the trees or a latency.
    fn divide_loan(&mut self, now: Instant, end: Instant) {
        let middle = now + end.saturating_duration_since(now).mul_f64(PROFILE_SHARE);
        self.loans += 1;
        self.profile_until = Some(middle);
        let is_for_latency = self.latencies.claim_loan(self.loans);
        if let Some(trees) = &mut self.trees {
            trees.offer((!is_for_latency).then_some(middle..end));
        }
    }

    /// Takes in who has the counters from now on.
    fn change_use(&mut self, user: CounterUse) {
        self.counter_use = user;
        if user == CounterUse::Sampling {
            return;
        }

        self.profile_until = None;
        let (Some(trees), Some(sampler)) = (&mut self.trees, &mut self.sampler) else {
            return;
        };
        if user == CounterUse::Shared {
            trees.pace_itself();
        } else {
            trees.offer(None);
        }
        if let Err(error) = trees.pause(sampler) {
            self.give_up(error);
        }
    }

    /// Passes the counters between the profile and the trees. Whoever has them lets go first.
    fn share_counters(&mut self, context: &mut Context) {
        let now = self.environment.clock.now();
        self.profile_until.take_if(|end| *end <= now);

        if self.counters_wanted(now) == Switch::Off {
            self.switch_events(now);
        }
        if let (Some(trees), Some(sampler)) = (&mut self.trees, &mut self.sampler) {
            trees.poll(sampler, context, now);
        }
        if self.counters_wanted(now) == Switch::On {
            self.switch_events(now);
        }
    }

    /// Closes the events that new threads cannot afford: the trees' first, and the suspects' last.
    fn keep_within(&mut self, affordable: usize) {
        let Some(sampler) = &mut self.sampler else {
            return;
        };
        if let Some(trees) = &mut self.trees {
            trees.keep_within(affordable, sampler);
        }
        let closed = sampler
            .keep_within(affordable)
            .and_then(|()| self.latencies.keep_within(affordable, sampler))
            .and_then(|()| self.suspects.keep_within(affordable, sampler));
        if let Err(error) = closed {
            self.give_up(error);
        }
    }

    /// Calls the sampler. Its failure ends the sampling, and the counting goes on.
    fn with_sampler<T>(&mut self, call: impl FnOnce(&mut Sampler) -> Result<T>) {
        if let Some(Err(error)) = self.sampler.as_mut().map(call) {
            self.give_up(error);
        }
    }

    fn give_up(&mut self, error: Error) {
        log::debug!("going on without samples: {error}");
        self.sampler = None;
        self.failure = Some(error);
    }

    fn tell_of_failure(&mut self, context: &mut Context) {
        if let Some(error) = self.failure.take() {
            context.notes.push(profile::sampler::not_sampled(error));
        }
    }
}

impl Probe for Locator<'_> {
    fn open(&mut self, context: &mut Context, opening: Opening) -> Result<()> {
        let earlier = context.notes.len();
        let tree_has_no_pmu = context
            .notes
            .iter()
            .any(|note| note.code == NoteCode::NoPmu);
        if let Err(error) = self.open_sampler(context, opening) {
            self.give_up(error);
        }

        // The tree's note has already said why there are no counters.
        let mut own = context.notes.split_off(earlier);
        own.retain(|note| !(tree_has_no_pmu && note.code == NoteCode::NoPmu));
        context.notes.extend(own);
        self.tell_of_failure(context);
        self.plan_trees(context);
        Ok(())
    }

    fn start(&mut self, context: &mut Context) -> Result<()> {
        self.with_sampler(|sampler| sampler.start(context));
        self.change_use(self.counter_use);
        Ok(())
    }

    fn switch(&mut self, context: &mut Context, switch: Switch) -> Result<()> {
        self.with_sampler(|sampler| sampler.switch(context, switch));
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        let of_sampler = self.sampler.as_ref()?.deadline();
        let of_trees = self.trees.as_ref().and_then(TreeSampler::deadline);
        [of_sampler, of_trees, self.profile_until]
            .into_iter()
            .flatten()
            .min()
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.sampler
            .as_ref()
            .map(Sampler::descriptors)
            .unwrap_or_default()
    }

    fn poll(&mut self, context: &mut Context, cause: WakeCause) -> Result<Flow> {
        self.share_counters(context);
        self.with_sampler(|sampler| sampler.poll(context, cause));
        self.announce_latencies(context);
        Ok(Flow::Continue)
    }

    fn hear(&mut self, notice: &Notice, target: &Target) {
        let now = self.environment.clock.now();
        match *notice {
            Notice::Regions(_) => {
                if let Some(sampler) = &mut self.sampler {
                    sampler.hear(notice, target);
                }
                return;
            }
            Notice::Latencies(_) => return,
            Notice::WantedLatencies(wanted) => {
                if let Some(sampler) = &mut self.sampler {
                    self.latencies
                        .follow(wanted, self.counter_use, sampler, target);
                }
            }
            Notice::Held(events) => self.held = events.to_vec(),
            Notice::LoanUntil(end) => self.divide_loan(now, end),
            Notice::Counters(user) => self.change_use(user),
            Notice::Affordable(events) => self.keep_within(events / COPIES_PER_SAMPLED_EVENT),
            Notice::Suspects(findings) => {
                self.suspects.resolver = self.resolver(self.rate());
                if let Some(sampler) = &mut self.sampler {
                    self.suspects.follow(findings, sampler, target);
                }
            }
        }
        self.switch_events(now);
    }

    fn end(&mut self, context: &mut Context) -> Result<()> {
        if let (Some(trees), Some(sampler)) = (&mut self.trees, &mut self.sampler) {
            trees.end(sampler, context);
        }
        self.with_sampler(|sampler| sampler.end(context));
        self.announce_latencies(context);
        if let Some(sampler) = &self.sampler {
            context.notes.extend(self.latencies.note(sampler));
        }
        self.tell_of_failure(context);
        Ok(())
    }
}

/// How stacks are taken. A finding in the kernel or in a library is of use only with the program's
/// own line that leads there, and few programs have frame pointers. The more CPUs can sample at
/// once, the less of the stack each sample copies.
fn call_graph(cpus: usize) -> Option<CallGraph> {
    registers_for_unwinding(ARCH)?;
    let bytes = match cpus {
        ..=16 => 16 << 10,
        17..=64 => 8 << 10,
        _ => 4 << 10,
    };
    Some(CallGraph::Dwarf { bytes: Some(bytes) })
}
