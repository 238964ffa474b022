//! The events of the suspects: which are opened, which is on, and which locates the final finding.

use profile::sampler::{Recorded, RequestId, SampleRequest, Sampler};
use shared::{
    Error, Result,
    event::Resolver,
    record::{Finding, Note, NoteCode, Verdict},
    target::Target,
};
use std::time::Duration;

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
struct PmuSuspects {
    pmu: String,
    requests: Vec<RequestId>,
}

/// The events that have been sampled for a run's suspects.
pub struct Suspects<'a> {
    /// It resolves an event for sampling, at the rate of the events that are opened from now on.
    pub resolver: Resolver<'a>,
    candidates: Vec<Candidate>,
    present: Vec<PmuSuspects>,
    /// How many of the sampler's events the program's new threads and processes can afford.
    affordable: usize,
}

impl<'a> Suspects<'a> {
    pub fn new(resolver: Resolver<'a>) -> Self {
        Self {
            resolver,
            candidates: Vec::new(),
            present: Vec::new(),
            affordable: usize::MAX,
        }
    }

    /// The events of all present suspects.
    pub fn all(&self) -> impl Iterator<Item = RequestId> {
        self.present.iter().flat_map(|it| &it.requests).copied()
    }

    /// The one event of each PMU that is on in the loan of this number.
    pub fn in_loan(&self, loan: usize) -> impl Iterator<Item = RequestId> {
        let present = self.present.iter();
        present.map(move |it| it.requests[suspect_in_loan(loan, it.requests.len())])
    }

    /// Takes the strongest findings of each PMU as the suspects from now on.
    pub fn follow(&mut self, findings: &[Finding], sampler: &mut Sampler, target: &Target) {
        let mut all: Vec<PmuSuspects> = Vec::new();
        let mut taken: Vec<&str> = Vec::new();
        for finding in findings.iter().filter(|finding| names_a_node(finding)) {
            let pmu = finding.origin.pmu.as_str();
            if taken.iter().filter(|other| **other == pmu).count() == MOST_SUSPECTS {
                continue;
            }
            taken.push(pmu);
            log::debug!("{pmu}: suspecting {}", finding.path.join(" > "));

            let own = self.best_event(finding, sampler, target);
            let Some(request) = own.or_else(|| self.event_below(finding)) else {
                continue;
            };
            match all.iter_mut().find(|suspects| suspects.pmu == pmu) {
                Some(suspects) if suspects.requests.contains(&request) => {}
                Some(suspects) => suspects.requests.push(request),
                None => all.push(PmuSuspects {
                    pmu: pmu.into(),
                    requests: vec![request],
                }),
            }
        }
        self.present = all;
    }

    /// The first of a finding's events that opens and occurs, unless that is cycles.
    fn best_event(
        &mut self,
        finding: &Finding,
        sampler: &mut Sampler,
        target: &Target,
    ) -> Option<RequestId> {
        let mut first_silent = None;
        for text in &finding.sample_events {
            let index = match self.candidates.iter().position(|it| it.text == *text) {
                Some(index) => index,
                None => self.add_candidate(text, &finding.origin.pmu, sampler, target),
            };
            if matches!(self.candidates[index].state, CandidateState::TooDear(_))
                && self.can_afford_more(sampler)
            {
                self.candidates[index].state =
                    self.open_candidate(text, &finding.origin.pmu, sampler, target);
            }
            let candidate = &mut self.candidates[index];
            if !candidate.paths.contains(&finding.path) {
                candidate.paths.push(finding.path.clone());
            }

            match candidate.state {
                CandidateState::IsCycles | CandidateState::TooDear(_) => return None,
                CandidateState::Refused(_) => {}
                CandidateState::Open(id) => {
                    let (samples, time_on) = sampler.yield_of(id);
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
    fn add_candidate(
        &mut self,
        text: &str,
        pmu: &str,
        sampler: &mut Sampler,
        target: &Target,
    ) -> usize {
        let state = self.open_candidate(text, pmu, sampler, target);
        self.candidates.push(Candidate {
            text: text.into(),
            pmu: pmu.into(),
            state,
            paths: Vec::new(),
        });
        self.candidates.len() - 1
    }

    fn open_candidate(
        &self,
        text: &str,
        pmu: &str,
        sampler: &mut Sampler,
        target: &Target,
    ) -> CandidateState {
        let open = self.candidates.iter().filter(|candidate| {
            candidate.pmu == pmu && matches!(candidate.state, CandidateState::Open(_))
        });
        if self.is_cycles(text) {
            CandidateState::IsCycles
        } else if open.count() == MOST_EVENTS_PER_PMU {
            CandidateState::Refused(Error::unmeasurable("the bottleneck changed too often"))
        } else if !self.can_afford_more(sampler) {
            CandidateState::TooDear(None)
        } else {
            log::debug!("{pmu}: sampling {text} from now on");
            let request = self.resolve(text);
            match request.and_then(|request| sampler.add(&request, target)) {
                Ok(id) => CandidateState::Open(id),
                Err(error) => CandidateState::Refused(error),
            }
        }
    }

    /// Whether new threads can afford one more event on each CPU.
    fn can_afford_more(&self, sampler: &Sampler) -> bool {
        let cpus = self.resolver.catalog.machine.online.len();
        sampler.inherited_events() + cpus <= self.affordable
    }

    /// Closes events, the latest first, until the sampler has no more than new threads can afford.
    pub fn keep_within(&mut self, affordable: usize, sampler: &mut Sampler) -> Result<()> {
        self.affordable = affordable;
        for candidate in self.candidates.iter_mut().rev() {
            if let CandidateState::Open(id) = candidate.state
                && sampler.inherited_events() > affordable
            {
                log::debug!("{} is too dear for the program's forks", candidate.text);
                candidate.state = CandidateState::TooDear(Some(id));
                sampler.close(id)?;
                self.present.clear();
            }
        }
        Ok(())
    }

    fn resolve(&self, text: &str) -> Result<SampleRequest> {
        let resolver = self.resolver;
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
        let resolver = self.resolver;
        let mut known = SampleRequest::cycles(&resolver).unwrap_or_default();
        known.extend(SampleRequest::cpu_clock(&resolver));
        self.resolve(text)
            .is_ok_and(|request| known.iter().any(|cycles| cycles.is_same(&request)))
    }

    /// The request that locates a final finding, if another than cycles does. The note tells why it
    /// is not the finding's own event.
    pub fn request_for(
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
}

fn names_a_node(finding: &Finding) -> bool {
    finding.verdict != Verdict::TooLittleData && !finding.path.is_empty()
}

/// The strongest finding of each PMU and scope, and those that tie with it. A wait for a CPU has
/// no place in the code, so the finding after it is located too.
pub fn leading(findings: &[Finding]) -> Vec<&Finding> {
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
