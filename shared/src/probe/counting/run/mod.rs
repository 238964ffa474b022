//! The counters during one run: their steps, intervals and reviews.

mod pace;
mod review;
mod threads;

use super::{
    CountingOptions, Policy,
    accumulator::CountAccumulator,
    depth::{Depth, Loss},
    forks::{ForkWatch, Load},
    lending::Lending,
    setup::{Request, Setup},
    tool_events::{self, Accounts},
};
use crate::{
    Result,
    kernel::Switch,
    measure::{NextSlice, PlanOpener, PmuCounters, SliceTimer, StepCost},
    open::{Breakdown, ScopeId},
    probe::{COPIES_PER_SAMPLED_EVENT, Context, CounterUse, Environment, Flow, Notice, Opening},
    target::{Target, Thread},
};
use std::{
    collections::BTreeSet,
    mem,
    time::{Duration, Instant},
};

/// Counters are read at least this often, even if nothing else asks for it.
const SLOW_READ: Duration = Duration::from_secs(1);
/// Reviews come often while the first results take shape, and seldom later.
const FIRST_REVIEW: Duration = Duration::from_millis(60);
const FIRST_RESCAN: Duration = Duration::from_millis(2);
/// A review or a rescan is not done again until this many times its cost has passed.
const CHORE_BUDGET: u32 = 50;

/// A turn that has been enabled for this long without running is starved.
const PATIENCE: Duration = Duration::from_millis(4);
/// It may wait for longer while the kernel rotates it with our own sampler's events.
const PATIENCE_BESIDE_SAMPLER: Duration = Duration::from_millis(50);

/// The events that a sampler may have on each CPU, all of which a new task inherits.
const SAMPLER_EVENTS: usize = 16;

/// What all runs of a job share.
pub(super) struct Shared<'a> {
    pub environment: Environment<'a>,
    pub options: &'a CountingOptions,
    pub setup: &'a Setup,
    pub policy: &'a mut dyn Policy,
    /// The counts of the whole repeat.
    pub whole: &'a mut CountAccumulator,
}

impl<'a> Shared<'a> {
    /// What opens further groups on a target that runs.
    fn opener<'t>(&self, target: &'t Target, threads: &'t [Thread]) -> PlanOpener<'t>
    where
        'a: 't,
    {
        let request = Request {
            environment: self.environment,
            options: self.options,
            target,
            initial: Switch::Off,
        };
        self.setup.opener(&request, threads)
    }

    fn now(&self) -> Instant {
        self.environment.clock.now()
    }

    fn cpu_time(&self) -> Duration {
        self.environment.clock.cpu_time()
    }
}

/// When each thing is next to be done.
#[derive(Default)]
struct Deadlines {
    step: Option<Instant>,
    slow_read: Option<Instant>,
    review: Option<Instant>,
    rescan: Option<Instant>,
}

/// The PMUs that a step reads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pmus {
    /// Those whose error bars need frequent readings.
    Watched,
    All,
}

pub(super) struct CountingRun {
    pmus: Vec<PmuCounters>,
    opening: Opening,
    /// The counts of the present interval, with `-I`.
    interval: Option<CountAccumulator>,
    /// The kernel's accounts at the last reading.
    accounts: Accounts,
    timer: SliceTimer,
    lending: Lending,
    /// It is there if new tasks inherit events that could be closed.
    forks: Option<ForkWatch>,
    depth: Depth,
    deadlines: Deadlines,
    started: Instant,
    last_step: Instant,
    /// The turns are left to the kernel up to this time, since the target wanted every CPU.
    crowded_until: Instant,
    /// When the time was last booked, while counting is on.
    on_since: Option<Instant>,
    /// The threads that have counters, in a breakdown by thread.
    attached: BTreeSet<ScopeId>,
}

impl CountingRun {
    pub fn new(
        pmus: Vec<PmuCounters>,
        request: &Request,
        setup: &Setup,
        opening: Opening,
        random: &mut fastrand::Rng,
        context: &mut Context,
    ) -> Self {
        let clock = request.environment.clock;
        let watched = pmus.iter().filter(|pmu| is_watched(pmu, setup));
        let targets = watched.map(PmuCounters::target_count).sum();
        let turns = pmus.iter().filter_map(PmuCounters::own_turns).max();

        let lends = request.options.beside_sampler && pmus.iter().any(PmuCounters::can_lend);
        let user = if lends {
            CounterUse::Counting
        } else {
            CounterUse::Shared
        };
        (context.announce)(&Notice::Counters(user));
        if request.options.beside_sampler {
            (context.announce)(&Notice::Held(&setup.held_events()));
        }

        let mut attached = BTreeSet::new();
        if request.options.breakdown == Breakdown::Thread {
            attached.extend(
                pmus.iter()
                    .flat_map(PmuCounters::scopes)
                    .map(|scope| scope.id),
            );
            attached.retain(|id| matches!(id, ScopeId::Thread(_)));
        }

        Self {
            pmus,
            opening,
            interval: opening
                .interval
                .map(|_| CountAccumulator::new(random.fork())),
            accounts: Accounts::default(),
            timer: SliceTimer::new(targets, turns.unwrap_or(0), random.fork()),
            lending: Lending::new(user, clock.now(), random.fork()),
            forks: None,
            depth: Depth::new(setup),
            deadlines: Deadlines::default(),
            started: clock.now(),
            last_step: clock.now(),
            crowded_until: clock.now(),
            on_since: None,
            attached,
        }
    }

    pub fn start(&mut self, shared: &Shared, context: &Context) {
        if self.opening.initial == Switch::On {
            for pmu in &mut self.pmus {
                pmu.switch(Switch::On);
            }
        }

        let now = shared.now();
        self.started = now;
        self.on_since = (self.opening.initial == Switch::On).then_some(now);
        self.lending.skip_to(now);

        self.plan_next_step(shared, context);
        self.deadlines.slow_read = Some(now + SLOW_READ);
        self.deadlines.review = Some(now + FIRST_REVIEW);
        if shared.options.breakdown == Breakdown::Thread {
            self.deadlines.rescan = Some(now + FIRST_RESCAN);
        } else if context.target.subject.is_tasks() {
            self.forks = self.watch_forks(shared, context);
        }
    }

    pub fn switch(&mut self, shared: &mut Shared, context: &mut Context, switch: Switch) {
        for pmu in &mut self.pmus {
            pmu.switch(switch);
        }
        self.step(shared, NextSlice::Same, Pmus::All);
        self.book_time(shared, context);

        let now = shared.now();
        self.on_since = (switch == Switch::On).then_some(now);
        self.lending.skip_to(now);
    }

    pub fn deadline(&self) -> Option<Instant> {
        let Deadlines {
            step,
            slow_read,
            review,
            rescan,
        } = self.deadlines;
        let forks = self.forks.as_ref().and_then(ForkWatch::deadline);
        [step, slow_read, review, rescan, forks]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn poll(&mut self, shared: &mut Shared, context: &mut Context) -> Flow {
        let now = shared.now();
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|time| time <= now);

        if is_due(self.deadlines.slow_read) {
            self.read_everything(shared, context);
        } else if is_due(self.deadlines.step) {
            let kind = self.step_kind();
            let before = shared.cpu_time();
            self.advance(shared, context, Pmus::Watched);
            let after = shared.cpu_time();
            self.timer.record_step(
                kind,
                StepCost {
                    calls: after.saturating_sub(before),
                    whole: after.saturating_sub(context.cpu_time_before_sleep),
                },
            );
            self.plan_next_step(shared, context);
        }

        self.fall_back_if_starved(shared, context);
        self.keep_forks_cheap(shared, context);

        if is_due(self.deadlines.rescan) {
            self.rescan(shared, context);
        }

        if is_due(self.deadlines.review) && self.rest_of_loan(now).is_some() {
            // A review would stretch the loan, whose one phase would then outweigh the others.
            self.deadlines.review = self.deadlines.step;
        } else if is_due(self.deadlines.review) {
            let before = shared.cpu_time();
            if self.review(shared, context) == Flow::Stop {
                return Flow::Stop;
            }
            let cost = shared.cpu_time().saturating_sub(before);
            self.plan_next_review(shared, context.accounting.room(), cost);
        }
        Flow::Continue
    }

    pub fn end_interval(&mut self, shared: &mut Shared, context: &mut Context) -> Result<()> {
        self.read_everything(shared, context);
        self.report_interval(shared, context)
    }

    pub fn end(&mut self, shared: &mut Shared, context: &mut Context) -> Result<()> {
        self.step(shared, NextSlice::Same, Pmus::All);
        self.book_time(shared, context);
        context
            .notes
            .extend(self.pmus.iter().flat_map(PmuCounters::notes));
        if let Some(forks) = self.forks.take() {
            context
                .notes
                .extend(forks.finish(self.load(shared, context)));
        }
        self.report_interval(shared, context)
    }

    /// What the run has given up to keep the target's forks cheap.
    pub fn loss(&self) -> Option<Loss> {
        self.depth.loss(&self.pmus)
    }

    fn watch_forks(&self, shared: &Shared, context: &Context) -> Option<ForkWatch> {
        let Environment {
            kernel, catalog, ..
        } = shared.environment;
        let mut most_events = self.load(shared, context).open_events;
        if shared.options.beside_sampler {
            let sampled = SAMPLER_EVENTS * catalog.machine.online.len();
            most_events = most_events.max(COPIES_PER_SAMPLED_EVENT * sampled);
        } else if !self.pmus.iter().any(PmuCounters::is_multiplexed) {
            return None;
        }
        ForkWatch::start(kernel, most_events, shared.now())
    }

    /// How many CPUs the target kept busy in the last slice. It is taken to be one where no counter
    /// tells.
    fn cpus_busy(&self, shared: &Shared) -> f64 {
        let cores = self
            .pmus
            .iter()
            .filter(|pmu| pmu.is_core() && is_watched(pmu, shared.setup));
        cores
            .filter_map(PmuCounters::cpus_busy)
            .reduce(|a, b| a + b)
            .unwrap_or(1.0)
    }

    fn load(&self, shared: &Shared, context: &Context) -> Load {
        Load {
            cpus_busy: self.cpus_busy(shared),
            room: context.accounting.room(),
            open_events: self.pmus.iter().map(PmuCounters::inherited_events).sum(),
        }
    }

    /// Has every probe close the events that the target's new tasks cannot afford, or open those
    /// that they can afford again.
    fn keep_forks_cheap(&mut self, shared: &mut Shared, context: &mut Context) {
        let now = shared.now();
        if !self.forks.as_ref().is_some_and(|forks| forks.is_due(now)) {
            return;
        }
        let load = self.load(shared, context);
        let kernel = shared.environment.kernel;
        let look = |forks: &mut ForkWatch| forks.look(kernel, context.target, load, now);
        let Some(limit) = self.forks.as_mut().and_then(look) else {
            return;
        };

        self.step(shared, NextSlice::Same, Pmus::Watched);
        let opener = shared.opener(context.target, &[]);
        self.depth
            .fit(limit, &mut self.pmus, &opener, context.target);
        (context.announce)(&Notice::Affordable(limit));
        self.advance(shared, context, Pmus::Watched);
        self.plan_next_step(shared, context);
    }

    /// Brings the accumulators up to now, and begins the next slice.
    fn read_everything(&mut self, shared: &mut Shared, context: &mut Context) {
        self.advance(shared, context, Pmus::All);
        self.book_time(shared, context);
        self.plan_next_step(shared, context);
        self.deadlines.slow_read = Some(shared.now() + SLOW_READ);
    }

    /// Gives other turns to each PMU on which a rival keeps one from running.
    fn fall_back_if_starved(&mut self, shared: &mut Shared, context: &mut Context) {
        let is_shared = shared.options.beside_sampler && self.lending.user == CounterUse::Shared;
        let patience = if is_shared {
            PATIENCE_BESIDE_SAMPLER
        } else {
            PATIENCE
        };
        if !self.pmus.iter().any(|pmu| pmu.has_starved_for(patience)) {
            return;
        }

        let threads = context.target.threads();
        let opener = shared.opener(context.target, &threads);
        for pmu in &mut self.pmus {
            if pmu.has_starved_for(patience) {
                pmu.fall_back(&opener, shared.environment.catalog, shared.now());
            }
        }
        self.step(shared, NextSlice::Same, Pmus::Watched);
        self.plan_next_step(shared, context);
    }

    /// Ends a slice, and gives the counters to the next turn or to the sampler. Whoever has them
    /// lets go first, since the kernel would leave the other waiting until its next tick.
    fn advance(&mut self, shared: &mut Shared, context: &mut Context, pmus: Pmus) {
        let user = if self.on_since.is_none() {
            self.lending.user
        } else if self.pmus.iter().any(PmuCounters::can_lend) {
            self.lending
                .next_user(shared.now(), context.accounting.room())
        } else {
            CounterUse::Shared
        };

        if user == CounterUse::Sampling {
            self.step(shared, NextSlice::Lent, pmus);
            self.hand_counters_to(user, shared, context);
        } else {
            self.hand_counters_to(user, shared, context);
            self.step(shared, NextSlice::NextTurn, pmus);
        }
    }

    fn hand_counters_to(&mut self, user: CounterUse, shared: &Shared, context: &mut Context) {
        if mem::replace(&mut self.lending.user, user) == user {
            return;
        }
        if user == CounterUse::Shared {
            log::debug!("the kernel shares the counters between counting and sampling from now on");
        }
        if let Some(end) = self.lending.loan_end() {
            (context.announce)(&Notice::LoanUntil(end));
        }
        let before = shared.cpu_time();
        (context.announce)(&Notice::Counters(user));
        self.lending
            .add_cost(shared.cpu_time().saturating_sub(before));
    }

    fn step(&mut self, shared: &mut Shared, next: NextSlice, pmus: Pmus) {
        let now = shared.now();
        for (index, pmu) in self.pmus.iter_mut().enumerate() {
            if pmus == Pmus::Watched && !is_watched(pmu, shared.setup) {
                continue;
            }
            pmu.step(next, now, |number, scope, slice| {
                shared.whole.observe((index, number), scope, slice);
                if let Some(interval) = &mut self.interval {
                    interval.observe((index, number), scope, slice);
                }
            });
        }
        self.last_step = now;
    }

    /// Adds the time up to the step that was just taken, and the kernel's accounts of it.
    fn book_time(&mut self, shared: &mut Shared, context: &mut Context) {
        let Environment { clock, catalog, .. } = shared.environment;
        let before = mem::take(&mut self.accounts);
        if tool_events::need_accounts(&shared.setup.metric_set) {
            let breakdown = shared.options.breakdown;
            let scopes =
                context
                    .accounting
                    .by_scope(context.target, clock, &catalog.machine, breakdown);
            self.accounts = Accounts::of(scopes);
        }

        let Some(since) = &mut self.on_since else {
            return;
        };
        let seconds = (self.last_step - mem::replace(since, self.last_step)).as_secs_f64();
        shared.whole.add_time(seconds, &before, &self.accounts);
        if let Some(interval) = &mut self.interval {
            interval.add_time(seconds, &before, &self.accounts);
        }
    }

    fn report_interval(&mut self, shared: &Shared, context: &mut Context) -> Result<()> {
        let Some(interval) = self.interval.as_mut().map(CountAccumulator::take) else {
            return Ok(());
        };
        if interval.duration_s <= 0.0 {
            return Ok(());
        }

        // A level, such as a temperature, is the sum of all its changes since the start.
        let events = &shared.setup.metric_set.events;
        let levels: Vec<_> = (0..events.len())
            .filter(|&id| events[id].snapshot)
            .collect();
        let so_far = if levels.is_empty() {
            Vec::new()
        } else {
            shared.whole.totals(shared.setup)
        };

        let analysis = shared.setup.analysis(shared.environment.catalog);
        let time_s = (shared.now() - self.started).as_secs_f64();
        for mut totals in interval.totals(shared.setup) {
            totals.time_s = Some(time_s);
            if let Some(so_far) = so_far.iter().find(|so_far| so_far.scope == totals.scope) {
                for &id in &levels {
                    totals.events[id].clone_from(&so_far.events[id]);
                }
            }

            let mut records = Vec::new();
            analysis.report(&[totals], &mut records);
            for record in records {
                context.sink.record(record)?;
            }
        }
        context.sink.end_interval()
    }
}

/// Whether error bars need a PMU read often: it is multiplexed or contended, or it feeds formulas.
fn is_watched(pmu: &PmuCounters, setup: &Setup) -> bool {
    pmu.is_multiplexed()
        || pmu.is_contended()
        || (pmu.is_core() && !setup.metric_set.rows.is_empty())
}
