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
//! Each time that the counters are lent to us, cycles and one suspect's event use them. Lesser
//! suspects get a part of those loans, so one that takes the lead late already has samples.

use profile::{
    collect::{Wanted, registers_for_unwinding},
    sampler::{CallGraph, Recorded, RequestId, Role, SampleRequest, Sampler, SamplerOptions},
};
use shared::{
    Error, Result,
    event::{Privilege, Purpose, Resolver},
    kernel::{Period, Switch},
    open::step_down_to_user_mode,
    probe::{Context, CounterUse, Environment, Flow, Notice, Opening, Probe, WakeCause},
    record::{Finding, Note, NoteCode, Verdict},
    target::Target,
};
use std::{
    env::consts::ARCH,
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

/// Samples a second, for an event that is on all the time and for one that is on an eighth of it.
/// An interrupt costs up to 10 µs in a virtual machine, so this stays within 2% of the time.
const STEADY_RATE: Period = Period::Hertz(800);
const RATE_IN_LOANS: Period = Period::Hertz(6400);
/// The suspects of each PMU whose events are sampled.
const MOST_SUSPECTS: usize = 3;
/// The leading suspect gets this many loans for each that goes to a lesser one.
const LEADER_LOANS: usize = 2;
/// Every new thread copies each event that was ever added, so their number is limited.
const MOST_EVENTS_PER_PMU: usize = 8;
/// An event that has no sample after this long does not occur, and the finding's next is tried.
const SILENT_AFTER: Duration = Duration::from_millis(40);

/// An event string of a finding, and what became of it.
struct Candidate {
    text: String,
    pmu: String,
    state: CandidateState,
    /// The paths of the findings that it was sampled for.
    paths: Vec<Vec<String>>,
}

enum CandidateState {
    /// The finding's own event is cycles.
    IsCycles,
    Open(RequestId),
    Refused(Error),
    /// The program forks too often to inherit it. It has a request if it was open before.
    TooDear(Option<RequestId>),
}

/// The events of one PMU's present suspects, the strongest first.
struct Suspects {
    pmu: String,
    requests: Vec<RequestId>,
}

pub struct Locator<'a> {
    environment: Environment<'a>,
    privilege: Privilege,
    /// The names of the only processes and threads whose samples are kept, if there are any.
    comms: Vec<String>,
    /// It is None before the run, and where the kernel refuses to sample.
    sampler: Option<Sampler<'a>>,
    cycles: Vec<RequestId>,
    candidates: Vec<Candidate>,
    suspects: Vec<Suspects>,
    counter_use: CounterUse,
    loans: usize,
    /// How many of our events the program's new threads and processes can afford to inherit.
    affordable: usize,
    /// What ended the sampling during the run.
    failure: Option<Error>,
}

/// The samples that a run's findings are located by.
pub struct Located {
    pub recorded: Recorded,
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
    pub fn new(environment: Environment<'a>, privilege: Privilege, comms: Vec<String>) -> Self {
        Self {
            environment,
            privilege,
            comms,
            sampler: None,
            cycles: Vec::new(),
            candidates: Vec::new(),
            suspects: Vec::new(),
            counter_use: CounterUse::Shared,
            loans: 0,
            affordable: usize::MAX,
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

        let mut kept = Vec::new();
        let mut notes = Vec::new();
        for finding in leading(findings) {
            let (request, note) = self.request_for(finding, &recorded);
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
        Ok(Some(Located { recorded, notes }))
    }

    /// The request that locates a final finding, if another than cycles does. The note tells why it
    /// is not the finding's own event.
    fn request_for(
        &self,
        finding: &Finding,
        recorded: &Recorded,
    ) -> (Option<RequestId>, Option<Note>) {
        let has_samples = |candidate: &Candidate| match candidate.state {
            CandidateState::Open(id) | CandidateState::TooDear(Some(id))
                if recorded.sample_count(id) > 0 =>
            {
                Some(id)
            }
            _ => None,
        };

        let own: Vec<_> = finding
            .sample_events
            .iter()
            .filter_map(|text| self.candidate(text))
            .collect();
        for candidate in &own {
            if matches!(candidate.state, CandidateState::IsCycles) {
                return (None, None);
            }
            if let Some(id) = has_samples(candidate) {
                return (Some(id), None);
            }
        }
        let Some(first) = finding.sample_events.first() else {
            return (None, None);
        };
        if self.is_cycles(first) {
            return (None, None);
        }

        // The drill may have reached the leaf only at the end, and then an ancestor's event serves.
        let mut nearest = None;
        for candidate in self
            .candidates
            .iter()
            .filter(|it| it.pmu == finding.origin.pmu)
        {
            let ancestors = candidate
                .paths
                .iter()
                .filter(|path| finding.path.starts_with(path));
            if let (Some(depth), Some(id)) = (ancestors.map(Vec::len).max(), has_samples(candidate))
                && nearest.is_none_or(|(deepest, _, _)| depth > deepest)
            {
                nearest = Some((depth, id, candidate.text.as_str()));
            }
        }

        let cause = match own.first().map(|candidate| &candidate.state) {
            Some(CandidateState::Refused(error)) => format!("could not be sampled: {error}"),
            Some(CandidateState::TooDear(_)) => "would have slowed the program's forks".into(),
            Some(_) => "gave no samples".into(),
            None => "was not sampled: the run ended before it was suspected".into(),
        };
        let instead = nearest.map_or("the CPU time", |(_, _, text)| text);
        let message = format!("The functions are ranked by {instead}, since {first} {cause}.");
        let note = Note::new(NoteCode::EventSkipped, message)
            .with_fix("For a second run that samples it throughout, pipe this one into tdsample.");
        (nearest.map(|(_, id, _)| id), Some(note))
    }

    fn candidate(&self, text: &str) -> Option<&Candidate> {
        self.candidates
            .iter()
            .find(|candidate| candidate.text == text)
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
            counters_wanted: self.counters_wanted(),
            call_graph: call_graph(catalog.machine.online.len()),
            wanted: Wanted {
                stacks: true,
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

    fn counters_wanted(&self) -> Switch {
        match self.counter_use {
            CounterUse::Counting => Switch::Off,
            CounterUse::Shared | CounterUse::Sampling => Switch::On,
        }
    }

    /// Takes the strongest findings of each PMU as the suspects from now on.
    fn follow(&mut self, findings: &[Finding], target: &Target) {
        let mut all: Vec<Suspects> = Vec::new();
        let mut taken: Vec<&str> = Vec::new();
        for finding in findings.iter().filter(|finding| names_a_node(finding)) {
            let pmu = finding.origin.pmu.as_str();
            if taken.iter().filter(|other| **other == pmu).count() == MOST_SUSPECTS {
                continue;
            }
            taken.push(pmu);
            log::debug!("{pmu}: suspecting {}", finding.path.join(" > "));

            let own = self.best_event(finding, target);
            let Some(request) = own.or_else(|| self.event_below(finding)) else {
                continue;
            };
            match all.iter_mut().find(|suspects| suspects.pmu == pmu) {
                Some(suspects) if suspects.requests.contains(&request) => {}
                Some(suspects) => suspects.requests.push(request),
                None => all.push(Suspects {
                    pmu: pmu.into(),
                    requests: vec![request],
                }),
            }
        }
        self.suspects = all;
    }

    /// The first of a finding's events that opens and occurs, unless that is cycles.
    fn best_event(&mut self, finding: &Finding, target: &Target) -> Option<RequestId> {
        let mut first_silent = None;
        for text in &finding.sample_events {
            let index = match self.candidates.iter().position(|it| it.text == *text) {
                Some(index) => index,
                None => self.add_candidate(text, &finding.origin.pmu, target)?,
            };
            if matches!(self.candidates[index].state, CandidateState::TooDear(_))
                && self.can_afford_more()
            {
                self.candidates[index].state =
                    self.open_candidate(text, &finding.origin.pmu, target)?;
            }
            let candidate = &mut self.candidates[index];
            if !candidate.paths.contains(&finding.path) {
                candidate.paths.push(finding.path.clone());
            }

            match candidate.state {
                CandidateState::IsCycles | CandidateState::TooDear(_) => return None,
                CandidateState::Refused(_) => {}
                CandidateState::Open(id) => {
                    let (samples, time_on) = self.sampler.as_ref()?.yield_of(id);
                    if samples > 0 || time_on < SILENT_AFTER {
                        return Some(id);
                    }
                    first_silent.get_or_insert(id);
                }
            }
        }
        first_silent
    }

    /// The latest event that was sampled for a node under a finding. Early estimates waver, so a
    /// path that has become shorter is likely to lead there again.
    fn event_below(&self, finding: &Finding) -> Option<RequestId> {
        for candidate in self.candidates.iter().rev() {
            let is_below = |path: &Vec<String>| {
                path.len() > finding.path.len() && path.starts_with(&finding.path)
            };
            if let CandidateState::Open(id) = candidate.state
                && candidate.pmu == finding.origin.pmu
                && candidate.paths.iter().any(is_below)
            {
                return Some(id);
            }
        }
        None
    }

    /// Opens an event string, and gives its index among the candidates.
    fn add_candidate(&mut self, text: &str, pmu: &str, target: &Target) -> Option<usize> {
        let state = self.open_candidate(text, pmu, target)?;
        self.candidates.push(Candidate {
            text: text.into(),
            pmu: pmu.into(),
            state,
            paths: Vec::new(),
        });
        Some(self.candidates.len() - 1)
    }

    fn open_candidate(&mut self, text: &str, pmu: &str, target: &Target) -> Option<CandidateState> {
        let open = self.candidates.iter().filter(|candidate| {
            candidate.pmu == pmu && matches!(candidate.state, CandidateState::Open(_))
        });
        let state = if self.is_cycles(text) {
            CandidateState::IsCycles
        } else if open.count() == MOST_EVENTS_PER_PMU {
            CandidateState::Refused(Error::unmeasurable("the bottleneck changed too often"))
        } else if !self.can_afford_more() {
            CandidateState::TooDear(None)
        } else {
            log::debug!("{pmu}: sampling {text} from now on");
            let request = self.resolve(text);
            let sampler = self.sampler.as_mut()?;
            match request.and_then(|request| sampler.add(&request, target)) {
                Ok(id) => CandidateState::Open(id),
                Err(error) => CandidateState::Refused(error),
            }
        };
        Some(state)
    }

    /// Whether new threads can afford one more event on each CPU.
    fn can_afford_more(&self) -> bool {
        let cpus = self.environment.catalog.machine.online.len();
        let inherited = self.sampler.as_ref().map_or(0, Sampler::inherited_events);
        inherited + cpus <= self.affordable
    }

    /// Closes the events of suspects, the latest first, until new threads can afford the rest.
    fn close_dear_events(&mut self) -> Result<()> {
        let Some(sampler) = &mut self.sampler else {
            return Ok(());
        };
        for candidate in self.candidates.iter_mut().rev() {
            if let CandidateState::Open(id) = candidate.state
                && sampler.inherited_events() > self.affordable
            {
                log::debug!("{} is too dear for the program's forks", candidate.text);
                candidate.state = CandidateState::TooDear(Some(id));
                sampler.close(id)?;
                self.suspects.clear();
            }
        }
        Ok(())
    }

    fn resolve(&self, text: &str) -> Result<SampleRequest> {
        let resolver = self.resolver(self.rate());
        let finding = Finding {
            sample_events: vec![text.into()],
            ..Finding::default()
        };
        let mut notes = Vec::new();
        let requests = resolver.records(&[finding.into()], &mut notes)?;

        let request = SampleRequest::all(requests, &resolver, &mut notes)
            .into_iter()
            .next();
        request.ok_or_else(|| Error::unmeasurable("this machine does not have it"))
    }

    /// Whether an event string means what is sampled anyway: cycles, or the clock in their place.
    fn is_cycles(&self, text: &str) -> bool {
        let resolver = self.resolver(self.rate());
        let mut known = SampleRequest::cycles(&resolver).unwrap_or_default();
        known.extend(SampleRequest::cpu_clock(&resolver));
        self.resolve(text)
            .is_ok_and(|request| known.iter().any(|cycles| cycles.is_same(&request)))
    }

    /// Switches each event as the suspects and the use of the counters demand.
    fn switch_events(&mut self) -> Result<()> {
        let mut chosen = self.cycles.clone();
        for Suspects { requests, .. } in &self.suspects {
            match self.counter_use {
                CounterUse::Shared => chosen.extend(requests),
                CounterUse::Counting | CounterUse::Sampling => {
                    chosen.push(requests[suspect_in_loan(self.loans, requests.len())]);
                }
            }
        }

        let counters_wanted = self.counters_wanted();
        let Some(sampler) = &mut self.sampler else {
            return Ok(());
        };
        for (id, needs_counter) in Vec::from_iter(sampler.requests()) {
            let wanted = match (chosen.contains(&id), needs_counter) {
                (false, _) => Switch::Off,
                (true, false) => Switch::On,
                (true, true) => counters_wanted,
            };
            sampler.want(id, wanted)?;
        }
        Ok(())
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
        Ok(())
    }

    fn start(&mut self, context: &mut Context) -> Result<()> {
        self.with_sampler(|sampler| sampler.start(context));
        Ok(())
    }

    fn switch(&mut self, context: &mut Context, switch: Switch) -> Result<()> {
        self.with_sampler(|sampler| sampler.switch(context, switch));
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.sampler.as_ref()?.deadline()
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.sampler
            .as_ref()
            .map(Sampler::descriptors)
            .unwrap_or_default()
    }

    fn poll(&mut self, context: &mut Context, cause: WakeCause) -> Result<Flow> {
        self.with_sampler(|sampler| sampler.poll(context, cause));
        Ok(Flow::Continue)
    }

    fn hear(&mut self, notice: &Notice, target: &Target) {
        match *notice {
            Notice::Suspects(findings) => self.follow(findings, target),
            Notice::Counters(user) => {
                self.loans += usize::from(user == CounterUse::Sampling);
                self.counter_use = user;
            }
            Notice::Affordable(events) => {
                self.affordable = events;
                if let Err(error) = self.close_dear_events() {
                    self.give_up(error);
                }
            }
        }
        if let Err(error) = self.switch_events() {
            self.give_up(error);
        }
    }

    fn end(&mut self, context: &mut Context) -> Result<()> {
        self.with_sampler(|sampler| sampler.end(context));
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

fn names_a_node(finding: &Finding) -> bool {
    finding.verdict != Verdict::TooLittleData && !finding.path.is_empty()
}

/// The strongest finding of each PMU and scope, and those that tie with it. A wait for a CPU has
/// no place in the code, so the finding after it is located too.
fn leading(findings: &[Finding]) -> Vec<&Finding> {
    let mut leading = Vec::new();
    for finding in findings {
        let strongest = findings
            .iter()
            .find(|other| other.origin == finding.origin && other.path != ["CPU_Wait"]);
        let leads = finding.verdict == Verdict::Tie || strongest == Some(finding);
        if leads && names_a_node(finding) {
            leading.push(finding);
        }
    }
    leading
}

/// The rank of the suspect whose event is on in a loan. With three, they come as 0 0 1 0 0 2.
fn suspect_in_loan(loan: usize, suspects: usize) -> usize {
    let cycle = LEADER_LOANS + 1;
    if suspects == 1 || loan % cycle < LEADER_LOANS {
        0
    } else {
        1 + loan / cycle % (suspects - 1)
    }
}
