//! The requests that a tool adds while the target runs, and what it can ask of them meanwhile.

use super::{
    MOST_LATE_OPENS, RequestId, SampleRequest, Sampler, fewer_threads, not_open,
    open::{self, EventOpener},
    opener,
    threads::ThreadTracker,
};
use shared::{
    Result,
    analyse::LatencySums,
    kernel::Switch,
    open::descriptors_left,
    record::Note,
    target::{Subject, Target, Thread},
};
use std::time::Duration;

impl Sampler<'_> {
    /// Opens another request while the target runs. It stays off until [`Self::want`] says otherwise.
    ///
    /// An event reaches only the threads that it is opened on, and those that they start later. So
    /// it is opened on each living thread, or on the busiest if they are too many.
    pub fn add(&mut self, request: &SampleRequest, target: &Target) -> Result<RequestId> {
        let cpus = self.environment.catalog.machine.online.len() as u64;
        let each = cpus * request.events.len() as u64;
        let most = descriptors_left()
            .min(MOST_LATE_OPENS)
            .checked_div(each)
            .unwrap_or(0)
            .max(1);
        let (threads, note) = self.busiest_threads(&request.name(), most as usize)?;
        self.notes.extend(note);
        self.add_on(request, &target.subject, &threads)
    }

    /// The `most` busiest of the living threads. The note tells that `what` misses the others.
    pub(super) fn busiest_threads(
        &mut self,
        what: &str,
        most: usize,
    ) -> Result<(Vec<Thread>, Option<Note>)> {
        self.drain()?;
        let mut threads = self
            .tracker()
            .map(ThreadTracker::busiest)
            .unwrap_or_default();
        let cpus = self.environment.catalog.machine.online.len() as u64;
        let note = (threads.len() > most).then(|| fewer_threads(what, most, threads.len(), cpus));
        threads.truncate(most);
        Ok((threads, note))
    }

    pub(super) fn tracker(&self) -> Option<&ThreadTracker> {
        self.live.as_ref()?.threads.as_ref()
    }

    /// Opens another request on these threads, or on the subject's CPUs.
    pub(super) fn add_on(
        &mut self,
        request: &SampleRequest,
        subject: &Subject,
        threads: &[Thread],
    ) -> Result<RequestId> {
        let Some(live) = &mut self.live else {
            return Err(not_open());
        };
        let mut opener = EventOpener {
            opener: opener(self.environment, subject, threads),
            options: &self.options,
            features: live.features,
            start_on_exec: false,
            late_cpus: live.rings.late_cpus(&self.environment.catalog.machine),
            notes: Vec::new(),
        };
        let mut opened = opener
            .request(request, Switch::Off)?
            .ok_or_else(open::nowhere)?;
        live.rings.connect(&mut opened)?;
        opened.notes = opener.notes;

        opened.first_event = live.header.sources.len();
        for event in opened.sampled_events() {
            if let Some(threads) = &mut live.threads {
                threads.add_event(&event);
            }
            live.header.sources.push(event.clone());
            live.worker.add_event(event)?;
        }
        live.requests.push(opened);
        Ok(RequestId(live.requests.len() - 1))
    }

    /// How many samples a request that was added has given, and for how long it has been on.
    pub fn yield_of(&self, id: RequestId) -> (u64, Duration) {
        let Some(live) = &self.live else {
            return (0, Duration::ZERO);
        };
        let request = &live.requests[id.0];
        let samples = live
            .threads
            .as_ref()
            .map_or(0, |threads| threads.samples(request.indexes()));
        (samples, request.time_on.read(self.environment.clock.now()))
    }

    /// The retire latencies that a request has given, if it has given any.
    pub fn latencies_of(&self, id: RequestId) -> Option<&LatencySums> {
        let event = self.live.as_ref()?.requests[id.0].first_event;
        self.tracker()?.latencies.get(&event)
    }

    /// The notes on how a request that was added had to step down.
    pub fn notes_of(&self, id: RequestId) -> Vec<Note> {
        self.live
            .as_ref()
            .map(|live| live.requests[id.0].notes.clone())
            .unwrap_or_default()
    }
}
