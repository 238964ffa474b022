//! Samples the retire latencies that the suspect branch needs, one event at a time.
//!
//! These events cannot be on beside a suspect's, since all of the front end's need the same
//! register. So every third loan gives one of them the part that the functions' trees would have.

use profile::sampler::{RequestId, SampleRequest, Sampler};
use shared::{
    Error, Result,
    analyse::RetireLatency,
    event::Event,
    kernel::{Period, Switch},
    plan::metric_set::EventId,
    probe::CounterUse,
    record::{Note, NoteCode},
    target::Target,
};

/// One loan of so many goes to a latency.
const LOAN_CYCLE: usize = 3;
/// The samples have no stack, so they are cheaper than the profile's.
const RATE_IN_LOANS: Period = Period::Hertz(32_000);
/// Every new thread copies each event that was ever added, so their number is limited.
const MOST_EVENTS: usize = 12;

/// An event whose latency was asked for.
struct Candidate {
    id: EventId,
    name: String,
    /// It is None if the event never opened.
    request: Option<RequestId>,
    /// Why it is not sampled, or no longer.
    failure: Option<Error>,
}

/// The events whose latencies a run has asked for.
#[derive(Default)]
pub struct Latencies {
    candidates: Vec<Candidate>,
    /// The requests of the present suspect branch.
    present: Vec<RequestId>,
    /// The request that has its turn in the present loan.
    in_loan: Option<RequestId>,
    /// How many of the sampler's events new threads can afford, once that is known.
    affordable: Option<usize>,
}

impl Latencies {
    /// Takes these events as the wanted ones from now on, and opens those that are new.
    pub fn follow(
        &mut self,
        wanted: &[(EventId, &Event)],
        user: CounterUse,
        sampler: &mut Sampler,
        target: &Target,
    ) {
        for &(id, event) in wanted {
            if self.candidates.iter().all(|it| it.id != id) {
                let opened = self.open(event, user, sampler, target);
                self.candidates.push(Candidate {
                    id,
                    name: event.name.clone(),
                    request: opened.as_ref().ok().copied(),
                    failure: opened.err(),
                });
            }
        }

        self.present.clear();
        for candidate in &self.candidates {
            if candidate.failure.is_none() && wanted.iter().any(|it| it.0 == candidate.id) {
                self.present.extend(candidate.request);
            }
        }
    }

    fn open(
        &self,
        event: &Event,
        user: CounterUse,
        sampler: &mut Sampler,
        target: &Target,
    ) -> Result<RequestId> {
        if self.candidates.len() >= MOST_EVENTS {
            return Err(Error::unmeasurable("the bottleneck changed too often"));
        }
        if self.is_over_budget(sampler) {
            return Err(too_dear());
        }

        log::debug!("sampling the retire latency of {} from now on", event.name);
        let rate = match user {
            CounterUse::Shared => super::STEADY_RATE,
            CounterUse::Counting | CounterUse::Sampling => RATE_IN_LOANS,
        };
        sampler.add(&SampleRequest::retire_latency(event, rate), target)
    }

    fn is_over_budget(&self, sampler: &Sampler) -> bool {
        self.affordable
            .is_some_and(|most| sampler.inherited_events() > most)
    }

    /// Closes events, the latest first, until the sampler has no more than new threads can afford.
    pub fn keep_within(&mut self, affordable: usize, sampler: &mut Sampler) -> Result<()> {
        self.affordable = Some(affordable);
        for candidate in self.candidates.iter_mut().rev() {
            if let (Some(request), None) = (candidate.request, &candidate.failure)
                && sampler.inherited_events() > affordable
            {
                candidate.failure = Some(too_dear());
                self.present.retain(|&other| other != request);
                self.in_loan = None;
                sampler.close(request)?;
            }
        }
        Ok(())
    }

    /// Tells whether a latency takes the second part of the loan of this number.
    pub fn claim_loan(&mut self, loan: usize) -> bool {
        let is_ours = loan.is_multiple_of(LOAN_CYCLE) && !self.present.is_empty();
        self.in_loan = is_ours.then(|| self.present[loan / LOAN_CYCLE % self.present.len()]);
        is_ours
    }

    /// Has on the events whose turn it is, if the profile leaves them the counters, and all others
    /// off. Where the kernel shares the counters out, it is the turn of them all.
    pub fn switch(&self, user: CounterUse, room: Switch, sampler: &mut Sampler) -> Result<()> {
        for request in self.candidates.iter().filter_map(|it| it.request) {
            let has_turn = match user {
                CounterUse::Shared => self.present.contains(&request),
                CounterUse::Sampling => self.in_loan == Some(request),
                CounterUse::Counting => false,
            };
            sampler.want(request, if has_turn { room } else { Switch::Off })?;
        }
        Ok(())
    }

    /// The latencies that have enough samples so far.
    pub fn measured(&self, sampler: &Sampler) -> Vec<(EventId, RetireLatency)> {
        let latency_of = |it: &Candidate| sampler.latencies_of(it.request?)?.latency();
        let candidates = self.candidates.iter();
        candidates
            .filter_map(|it| Some((it.id, latency_of(it)?)))
            .collect()
    }

    /// The note on the first latency that no longer run would have given.
    pub fn note(&self, sampler: &Sampler) -> Option<Note> {
        for candidate in &self.candidates {
            let sums = candidate.request.and_then(|it| sampler.latencies_of(it));
            let cause = match (&candidate.failure, sums) {
                (_, Some(sums)) if sums.latency().is_some() => continue,
                (_, Some(sums)) if sums.is_blank() => {
                    "its samples all say 0, as where the kernel or a hypervisor hides it".into()
                }
                (Some(error), _) => error.to_string(),
                (None, _) => continue,
            };
            let name = &candidate.name;
            let message = format!("The retire latency of {name} was not measured: {cause}.");
            return Some(Note::new(NoteCode::EventSkipped, message));
        }
        None
    }
}

fn too_dear() -> Error {
    Error::unmeasurable("its event would have slowed the program's forks")
}
