//! Samples the events that give each function a tree.
//!
//! The events take turns, in short *bursts* at a high rate. For the same number of interrupts,
//! bursts tell more than a steady trickle: once samples come about as often as the program changes
//! functions, each stay in a function gets its due number of them, and not a random one.
//!
//! ```text
//! bursts    ...[1][2]..........[1][3].............[1][2]....
//! ```
//!
//! `tddrill` offers a burst whenever it has counters to spare. Elsewhere the bursts pace themselves.
//!
//! | Module | Decides |
//! |---|---|
//! | `periods` | how often each event samples, from what a sample costs |
//! | `bursts` | when a burst is on, and when its turns change |
//! | `copies` | whether new threads can afford their copies of the events |
//! | `probe` | nothing: it joins the trees to a sampler that runs alone |

mod bursts;
mod copies;
mod periods;
mod probe;

pub use probe::SamplerWithTrees;

use super::{Recorded, RequestId, SampleRequest, Sampler, options::NEVER};
use bursts::Bursts;
use copies::CopyBudget;
use shared::{
    Error, Result,
    analyse::sampled::{Source, TreeEstimator, TurnSources},
    catalog::Catalog,
    kernel::{Period, Reading, Switch},
    open::descriptors_left,
    plan::{
        doubt,
        metric_set::{EventId, MetricSet},
        sampled::{Demand, SampledPlan},
    },
    probe::{Context, Environment},
    record::{Note, NoteCode},
    target::Subject,
};
use std::{
    ops::Range,
    time::{Duration, Instant},
};

/// A shorter run has too few samples for a tree, and is spared the opening of the events.
const LEAST_RUN: Duration = Duration::from_millis(20);
/// The most events of all turns together. Each turn's are opened while the loop stands still.
const MOST_EVENTS: u64 = 8192;
/// Bursts are left out while they have given more samples than this for each second of the run,
/// which is what one thread can add up. Only a program on many CPUs gets there.
const MOST_SAMPLES_PER_S: f64 = 200e3;
/// An event whose turn has counted this many cycles, and which is still 0, may be withheld.
const SUSPECT_ZERO_AFTER: u64 = 1_000_000;

/// The turns of the functions' trees during one run.
pub struct TreeSampler<'a> {
    environment: Environment<'a>,
    metric_set: MetricSet,
    turns: Vec<Turn>,
    bursts: Bursts,
    copies: CopyBudget,
    /// How many threads get the events. It is known once the first turn opens.
    most_threads: Option<usize>,
    /// The turns are closed, because the run is over or could not afford them.
    has_ended: bool,
    /// Why the sampling ended early.
    failure: Option<Error>,
    fewer_threads: Option<Note>,
}

struct Turn {
    pmu: String,
    ids: Vec<EventId>,
    request: SampleRequest,
    weight: u32,
    /// How often it has come.
    visits: u32,
    /// It is opened when it first comes.
    open: Option<RequestId>,
    /// Each event's count, once the turn is closed.
    counts: Vec<u64>,
}

impl<'a> TreeSampler<'a> {
    /// Plans the turns and their periods, before the target starts. The note tells why functions can
    /// have no trees here.
    pub fn plan(environment: Environment<'a>, demand: Demand) -> Result<Self, Note> {
        let plan = SampledPlan::new(environment.kernel, environment.catalog, demand);
        let plan = plan.map_err(no_trees)?;
        let requests = periods::requests(environment, &plan);

        let turns = plan.turns.into_iter().zip(requests);
        let turns = turns.map(|(turn, request)| Turn {
            pmu: turn.group.pmu,
            ids: turn.group.events,
            request,
            weight: turn.weight,
            visits: 0,
            open: None,
            counts: Vec::new(),
        });
        let turns: Vec<_> = turns.collect();

        let machine = &environment.catalog.machine;
        let mut events_per_thread = 0;
        for turn in &turns {
            let is_served = |&&cpu: &&u32| machine.pmu(&turn.pmu).is_some_and(|it| it.serves(cpu));
            events_per_thread += turn.ids.len() * machine.online.iter().filter(is_served).count();
        }

        Ok(Self {
            environment,
            metric_set: plan.metric_set,
            turns,
            bursts: Bursts::new(environment.seed),
            copies: CopyBudget::new(events_per_thread as u64),
            most_threads: None,
            has_ended: false,
            failure: None,
            fewer_threads: None,
        })
    }

    /// Offers the counters for one burst, or withdraws the offer.
    pub fn offer(&mut self, burst: Option<Range<Instant>>) {
        self.bursts.offer(burst);
    }

    /// Has the bursts pace themselves from now on.
    pub fn pace_itself(&mut self) {
        self.bursts.pace_itself(self.environment.clock.now());
    }

    /// Whether a burst should be on at this time.
    pub fn wants_counters(&self, now: Instant) -> bool {
        !self.has_ended && self.bursts.is_due(now)
    }

    /// The time by which `poll` should be called.
    pub fn deadline(&self) -> Option<Instant> {
        self.bursts.deadline().filter(|_| !self.has_ended)
    }

    /// Begins or ends a burst, or changes its turn, if that is due at `now`. A failure ends the
    /// trees' sampling, and nothing else.
    pub fn poll(&mut self, sampler: &mut Sampler, context: &mut Context, now: Instant) {
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        if let Err(error) = self.step(sampler, context, now) {
            self.give_up(error, sampler);
        }
    }

    /// Takes in how many of the sampler's events the program's new threads can afford to inherit.
    pub fn keep_within(&mut self, affordable: usize, sampler: &mut Sampler) {
        self.copies.affordable = affordable;
        let is_open = self.turns.iter().any(|turn| turn.open.is_some());
        if is_open && !self.has_ended && sampler.inherited_events() > affordable {
            self.give_up(copies::too_many(), sampler);
        }
    }

    fn give_up(&mut self, error: Error, sampler: &mut Sampler) {
        log::debug!("no more samples for the functions' trees: {error}");
        self.failure = Some(error);
        self.close(sampler);
    }

    fn step(&mut self, sampler: &mut Sampler, context: &mut Context, now: Instant) -> Result<()> {
        if !self.bursts.is_due(now) || !self.can_afford_turn(sampler, context)? {
            self.bursts.end(now);
            return self.pause(sampler);
        }

        let chosen = self.choose_turns();
        for &index in &chosen {
            if self.turns[index].open.is_none() {
                self.open(index, sampler, context)?;
            }
        }

        let clock = self.environment.clock;
        let before = clock.cpu_time();
        self.switch_to(&chosen, sampler)?;
        let cost = clock.cpu_time().saturating_sub(before);
        self.bursts
            .begin_turn(clock.now(), cost, context.accounting.room());
        Ok(())
    }

    /// Lets go of the counters at once.
    pub fn pause(&mut self, sampler: &mut Sampler) -> Result<()> {
        self.switch_to(&[], sampler)
    }

    /// Whether a turn may begin. It fails once the events cost the program's new threads too much.
    fn can_afford_turn(&mut self, sampler: &Sampler, context: &mut Context) -> Result<bool> {
        let clock = self.environment.clock;
        let elapsed = context.target.elapsed(clock);
        if elapsed < LEAST_RUN {
            return Ok(false);
        }

        let open = self.turns.iter().filter_map(|turn| turn.open);
        let samples: u64 = open.map(|id| sampler.yield_of(id).0).sum();
        if samples as f64 > MOST_SAMPLES_PER_S * elapsed.as_secs_f64() {
            return Ok(false);
        }
        self.copies.allows_events(sampler, context, clock)
    }

    /// Picks the turn of each PMU that is furthest behind its weight.
    fn choose_turns(&mut self) -> Vec<usize> {
        let lead = |turn: &Turn| f64::from(turn.visits) / f64::from(turn.weight);
        let mut chosen: Vec<usize> = Vec::new();
        for (index, turn) in self.turns.iter().enumerate() {
            match chosen
                .iter_mut()
                .find(|it| self.turns[**it].pmu == turn.pmu)
            {
                Some(best) if lead(turn) < lead(&self.turns[*best]) => *best = index,
                Some(_) => {}
                None => chosen.push(index),
            }
        }

        for &index in &chosen {
            self.turns[index].visits += 1;
        }
        chosen
    }

    fn open(&mut self, index: usize, sampler: &mut Sampler, context: &Context) -> Result<()> {
        let subject = &context.target.subject;
        let turn = &mut self.turns[index];
        if !sampler.observes(&turn.pmu, subject) {
            return Ok(());
        }

        // The profile's later events need descriptors too.
        let each = self.copies.events_per_thread.max(1);
        let room = || ((descriptors_left() / 2).min(MOST_EVENTS) / each) as usize;
        let most = *self.most_threads.get_or_insert_with(room);
        if most == 0 {
            let message = format!("their events need {each} more file descriptors");
            return Err(Error::unmeasurable(message).with_fix("Raise `ulimit -Hn`."));
        }

        let (threads, note) = sampler.busiest_threads("Each function's tree", most)?;
        if subject.is_tasks() && self.fewer_threads.is_none() {
            self.fewer_threads = note;
        }
        turn.open = Some(sampler.add_on(&turn.request, subject, &threads)?);
        Ok(())
    }

    /// Has these turns on, and all others off. Those go first, to make room on the counters.
    fn switch_to(&self, chosen: &[usize], sampler: &mut Sampler) -> Result<()> {
        for switch in [Switch::Off, Switch::On] {
            for (index, turn) in self.turns.iter().enumerate() {
                if let Some(id) = turn.open
                    && chosen.contains(&index) == (switch == Switch::On)
                {
                    sampler.want(id, switch)?;
                }
            }
        }
        Ok(())
    }

    /// Reads the turns' counts, and closes them.
    fn close(&mut self, sampler: &mut Sampler) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        // A turn that cannot be stopped is closed all the same.
        let _ = self.pause(sampler);
        for turn in &mut self.turns {
            if let Some(id) = turn.open {
                turn.counts = sampler.close_and_count(id);
                log::debug!(
                    "{}: a functions' turn came {} times, and counted {:?}",
                    turn.pmu,
                    turn.visits,
                    turn.counts
                );
            }
        }
    }

    /// Ends the sampling, before the sampler's own end, and tells what was given up.
    pub fn end(&mut self, sampler: &mut Sampler, context: &mut Context) {
        self.close(sampler);
        self.give_up_withheld_events();

        let has_samples = self.turns.iter().any(|turn| !turn.counts.is_empty());
        let failure = self.failure.take().or_else(|| self.copies.refusal());
        context.notes.extend(self.fewer_threads.take());
        context.notes.extend(failure.map(|error| {
            if has_samples {
                cut_short(error)
            } else {
                no_trees(error)
            }
        }));
    }

    /// Has the events tried that counted nothing, and takes their nodes' formulas if the 0 is the
    /// PMU's fault.
    fn give_up_withheld_events(&mut self) {
        let Environment {
            kernel, catalog, ..
        } = self.environment;
        let mut zeros = Vec::new();
        for turn in &self.turns {
            if turn.counts.iter().any(|&count| count >= SUSPECT_ZERO_AFTER) {
                let counted = turn.ids.iter().zip(&turn.counts);
                zeros.extend(counted.filter(|it| *it.1 == 0).map(|it| *it.0));
            }
        }

        doubt::during_run(kernel, catalog, &self.metric_set, &zeros);
        for id in zeros {
            let event = &self.metric_set.events[id];
            let reason = if catalog.faults(&event.pmu).has_dead_counter() {
                Some(format!(
                    "{} may have had the counter that stands still",
                    event.name
                ))
            } else {
                catalog.why_silent(event)
            };
            if let Some(reason) = reason {
                self.metric_set.give_up(id, &reason);
            }
        }
    }

    /// Gives what turns the recording's cells into trees. Call it before [`Recorded::keep`].
    pub fn finish(self, recorded: &Recorded) -> TreeEstimator {
        let turns = self
            .turns
            .iter()
            .filter_map(|turn| turn.sources(recorded, self.environment.catalog));
        TreeEstimator {
            turns: turns.collect(),
            metric_set: self.metric_set,
        }
    }
}

impl Turn {
    /// What the turn's events did, unless the turn never ran.
    fn sources(&self, recorded: &Recorded, catalog: &Catalog) -> Option<TurnSources> {
        let indexes = &recorded.events_by_request[self.open?.0];
        let mut sources = Vec::new();
        for (member, (&index, &count)) in indexes.iter().zip(&self.counts).enumerate() {
            let event = &self.request.events[member];
            sources.push(Source {
                event: self.ids[member],
                index,
                period: match event.attr.period {
                    Some(period @ Period::Events(events)) if period != NEVER => Some(events),
                    _ => None,
                },
                peak: catalog.peak(&event.pmu, &event.name),
                count,
                samples: recorded.samples.events[index].total.samples,
            });
        }

        let (&cycles, others) = sources.split_first()?;
        (cycles.count > 0).then(|| TurnSources {
            cycles,
            others: others.to_vec(),
        })
    }
}

impl Sampler<'_> {
    /// Whether the subject can run on a PMU's type of core. `-C` may name none of its CPUs.
    fn observes(&self, pmu: &str, subject: &Subject) -> bool {
        let (Subject::Cpus(cpus) | Subject::Cgroups { cpus, .. }) = subject else {
            return true;
        };
        let pmu = self.environment.catalog.machine.pmu(pmu);
        pmu.is_some_and(|pmu| cpus.iter().any(|&cpu| pmu.serves(cpu)))
    }

    /// Closes a request, and gives the count of each of its events, or nothing if a read fails.
    fn close_and_count(&mut self, id: RequestId) -> Vec<u64> {
        let Some(live) = &mut self.live else {
            return Vec::new();
        };
        let request = &mut live.requests[id.0];
        let mut counts = vec![0; request.events.len()];
        let mut reading = Reading::default();
        for (_, mut group) in std::mem::take(&mut request.groups) {
            if group.read(&mut reading).is_err() {
                return Vec::new();
            }
            for (sum, count) in counts.iter_mut().zip(&reading.counts) {
                *sum += count;
            }
        }
        counts
    }
}

fn no_trees(cause: Error) -> Note {
    note(
        format!("Functions have no trees of their own, since {cause}."),
        cause,
    )
}

fn cut_short(cause: Error) -> Note {
    let message = format!("The functions' trees are of the first part of the run, since {cause}.");
    note(message, cause)
}

fn note(message: String, cause: Error) -> Note {
    Note {
        fix: cause.fix,
        ..Note::new(NoteCode::NoFunctionTrees, message)
    }
}
