//! One run of the target, from its start to its end.

use super::{
    Job, Policy, RecordSink,
    accounts::{Accounts, Window},
    ledger::CountAccumulator,
    setup::Setup,
};
use crate::{
    Result,
    analyse::{Analysis, Evaluation},
    measure::{Breakdown, Opener, PmuCounters, Scope, SliceTimer},
    record::Repeat,
    target::{Command, Control, Target, Wake, with_cpu_cost},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

/// Counters are read at least this often, even if nothing else asks for it.
const SLOW_READ: Duration = Duration::from_secs(1);
const FIRST_READ: Duration = Duration::from_millis(50);
/// Reviews come often while the first results take shape, and seldom later.
const FIRST_REVIEW: Duration = Duration::from_millis(60);
const REVIEW_EVERY: Duration = Duration::from_millis(400);
/// A shorter interval needs even turns, to see all of them.
const FAVOURING_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RESCAN: Duration = Duration::from_millis(2);
const RESCAN_EVERY: Duration = Duration::from_millis(10);
/// A chore is not done again until this many times its cost has passed.
const CHORE_BUDGET: u32 = 50;
/// The same after new threads were found: more of their pool are likely on the way.
const BURST_BUDGET: u32 = 5;

pub(super) struct Session<'a> {
    pub job: &'a Job<'a>,
    pub setup: &'a Setup,
    pub analysis: &'a Analysis<'a>,
    pub target: &'a mut Target,
    pub banks: &'a mut [PmuCounters],
    pub whole: &'a mut CountAccumulator,
    pub policy: &'a mut dyn Policy,
    pub sink: &'a mut dyn RecordSink,
}

/// The state of the loop.
struct Running<'a> {
    session: Session<'a>,
    interval: Option<CountAccumulator>,
    accounts: Accounts,
    window: Window,
    pace: SliceTimer,
    started: Instant,
    /// When the time was last booked, while counting is on.
    on_since: Option<Instant>,
    /// The threads that have lanes, in a breakdown by thread.
    attached: BTreeSet<u32>,
}

/// When each thing is next to be done.
struct Agenda {
    slice: Option<Instant>,
    slow_read: Option<Instant>,
    interval: Option<Instant>,
    enable: Option<Instant>,
    review: Option<Instant>,
    rescan: Option<Instant>,
}

impl Session<'_> {
    /// Gives the times of the part that was counted.
    pub fn run(self, control: Option<&mut Control>) -> Result<Repeat> {
        let (timing, needs_accounts) = (
            &self.job.timing,
            Accounts::are_needed(&self.setup.metric_set),
        );
        if needs_accounts || timing.may_be_gated {
            self.target.keep_accounts(Accounts::detail(
                &self.setup.metric_set,
                self.job.wanted.breakdown,
            ));
        }
        let is_on = timing.delay.is_none();
        self.banks
            .iter_mut()
            .filter(|_| is_on)
            .for_each(|bank| bank.switch(true));
        let by_thread = self.job.wanted.breakdown == Breakdown::Thread;
        let attached = self
            .banks
            .iter()
            .flat_map(PmuCounters::scopes)
            .filter(|_| by_thread)
            .map(|scope| scope.key[3])
            .collect();
        let pace = SliceTimer::new(
            self.banks
                .iter()
                .filter(|bank| self.is_watched(bank))
                .map(PmuCounters::places)
                .sum(),
        );
        let started = Instant::now();
        self.target.start()?;
        let mut running = Running {
            interval: timing.interval.map(|_| CountAccumulator::default()),
            accounts: Accounts::default(),
            window: Window::default(),
            pace,
            started,
            on_since: is_on.then_some(started),
            attached,
            session: self,
        };
        running.until_the_end(control)?;
        if running.on_since.is_some() {
            running.window.switch(false, running.session.target);
        }
        Ok(running.window.times())
    }

    fn is_watched(&self, bank: &PmuCounters) -> bool {
        bank.is_watched(!self.setup.metric_set.rows.is_empty())
    }
}

impl Running<'_> {
    fn until_the_end(&mut self, mut control: Option<&mut Control>) -> Result<()> {
        let (job, started) = (self.session.job, self.started);
        let mut agenda = Agenda {
            slice: self.next_slice(),
            slow_read: Some(started + SLOW_READ),
            interval: job
                .timing
                .interval
                .and_then(|length| started.checked_add(length)),
            enable: job
                .timing
                .delay
                .and_then(|delay| started.checked_add(delay)),
            review: Some(started + FIRST_REVIEW),
            rescan: (job.wanted.breakdown == Breakdown::Thread).then_some(started + FIRST_RESCAN),
        };
        loop {
            let Agenda {
                slice,
                slow_read,
                interval,
                enable,
                review,
                rescan,
            } = agenda;
            let deadline = [slice, slow_read, interval, enable, review, rescan]
                .into_iter()
                .flatten()
                .min();
            let commands: Vec<_> = control.iter().map(|control| control.fd()).collect();
            let goes_on = match self.session.target.wait(deadline, &commands)? {
                Wake::Deadline => self.attend_to(&mut agenda)?,
                Wake::Ready => control
                    .as_deref_mut()
                    .is_none_or(|control| self.obey(control)),
                Wake::Ended => false,
            };
            if !goes_on {
                self.settle(false);
                return self.end_interval();
            }
        }
    }

    /// Does what is due. False if the policy has seen enough.
    fn attend_to(&mut self, agenda: &mut Agenda) -> Result<bool> {
        let now = Instant::now();
        let is_due = |time: &mut Option<Instant>| time.take_if(|time| *time <= now);
        if is_due(&mut agenda.enable).is_some() {
            self.switch(true);
        }
        let interval = is_due(&mut agenda.interval).zip(self.session.job.timing.interval);
        if interval.is_some() || is_due(&mut agenda.slow_read).is_some() {
            self.settle(true);
            (agenda.slice, agenda.slow_read) = (self.next_slice(), Some(now + SLOW_READ));
        } else if is_due(&mut agenda.slice).is_some() {
            self.step(true, false);
            self.pace.step();
            agenda.slice = self.next_slice();
        }
        if let Some((due, length)) = interval {
            self.end_interval()?;
            // After a stall, such as a full pipe, there is no catching up.
            agenda.interval = Some(if due + length > Instant::now() {
                due + length
            } else {
                Instant::now() + length
            });
        }
        if is_due(&mut agenda.rescan).is_some() {
            let (found_new, cost) = with_cpu_cost(|| self.follow_threads());
            let budget = if found_new {
                BURST_BUDGET
            } else {
                CHORE_BUDGET
            };
            agenda.rescan = Some(Instant::now() + RESCAN_EVERY.max(cost * budget));
        }
        if is_due(&mut agenda.review).is_some() {
            let (has_seen_enough, cost) = with_cpu_cost(|| self.review());
            if has_seen_enough {
                return Ok(false);
            }
            let pause = (self.started.elapsed() / 2)
                .max(cost * CHORE_BUDGET)
                .min(REVIEW_EVERY.max(cost * 10));
            agenda.review = Some(Instant::now() + pause);
        }
        Ok(true)
    }

    /// Also hands a bank over to the kernel's rotation, once that does better.
    fn next_slice(&mut self) -> Option<Instant> {
        let session = &mut self.session;
        for bank in session.banks.iter_mut() {
            if bank.own_turns().is_some_and(|turns| {
                self.pace
                    .kernel_does_better(turns, session.job.timing.interval)
            }) {
                bank.rotate();
            }
        }
        let is_switching = session.banks.iter().any(|bank| bank.own_turns().is_some());
        let is_watching = session.banks.iter().any(|bank| session.is_watched(bank));
        // However dear a read is, a short run needs a few for its error bars. Intervals bring their own.
        let early = if self.interval.is_none() {
            self.started.elapsed().max(FIRST_READ)
        } else {
            Duration::MAX
        };
        is_watching.then(|| Instant::now() + self.pace.next_slice(is_switching).min(early))
    }

    fn step(&mut self, advance: bool, all_banks: bool) {
        let Session {
            banks,
            whole,
            setup,
            ..
        } = &mut self.session;
        let has_formulas = !setup.metric_set.rows.is_empty();
        for (at, bank) in banks
            .iter_mut()
            .enumerate()
            .filter(|(_, bank)| all_banks || bank.is_watched(has_formulas))
        {
            bank.step(advance, &mut |lane, scope, slice| {
                [&mut **whole]
                    .into_iter()
                    .chain(&mut self.interval)
                    .for_each(|ledger| ledger.observe((at, lane), scope, slice));
            });
        }
    }

    /// Brings the ledgers up to now.
    fn settle(&mut self, advance: bool) {
        let now = Instant::now();
        self.step(advance, true);
        let Session {
            job,
            setup,
            target,
            whole,
            ..
        } = &mut self.session;
        let before = std::mem::take(&mut self.accounts);
        if Accounts::are_needed(&setup.metric_set) {
            self.accounts = Accounts::read(target, &job.catalog.machine, job.wanted.breakdown);
        }
        let Some(since) = &mut self.on_since else {
            return;
        };
        let seconds = (now - std::mem::replace(since, now)).as_secs_f64();
        for ledger in [&mut **whole].into_iter().chain(&mut self.interval) {
            ledger.duration_s += seconds;
            ledger.accounts.add_change(&before, &self.accounts);
        }
    }

    fn switch(&mut self, on: bool) {
        if on != self.on_since.is_some() {
            self.session
                .banks
                .iter_mut()
                .for_each(|bank| bank.switch(on));
            self.settle(false);
            self.window.switch(on, self.session.target);
            self.on_since = on.then(Instant::now);
        }
    }

    /// False once told to stop.
    fn obey(&mut self, control: &mut Control) -> bool {
        while let Some(command) = control.next() {
            match command {
                Command::Enable => self.switch(true),
                Command::Disable => self.switch(false),
                Command::Stop | Command::Ping => {}
            }
            control.acknowledge();
            if command == Command::Stop {
                return false;
            }
        }
        true
    }

    fn end_interval(&mut self) -> Result<()> {
        let Session {
            setup,
            analysis,
            sink,
            whole,
            ..
        } = &mut self.session;
        let Some(ledger) = self
            .interval
            .as_mut()
            .map(std::mem::take)
            .filter(|ledger| ledger.duration_s > 0.0)
        else {
            return Ok(());
        };
        let (metric_set, time_s) = (
            &setup.metric_set,
            Some(self.started.elapsed().as_secs_f64()),
        );
        let has_levels = metric_set.events.iter().any(|event| event.snapshot);
        let so_far = if has_levels {
            whole.totals(metric_set, &setup.plans, false)
        } else {
            Vec::new()
        };
        let mut records = Vec::new();
        for mut totals in ledger.totals(metric_set, &setup.plans, false) {
            totals.time_s = time_s;
            // A level is the sum of all its changes.
            for so_far in so_far.iter().filter(|so_far| so_far.scope == totals.scope) {
                let levels =
                    (0..metric_set.events.len()).filter(|&id| metric_set.events[id].snapshot);
                levels.for_each(|id| totals.events[id].clone_from(&so_far.events[id]));
            }
            analysis.report(&[totals], &mut records);
            records
                .drain(..)
                .try_for_each(|record| sink.record(record))?;
        }
        sink.end_interval()
    }

    /// Shows the results so far to the policy and the sink. True if the policy has seen enough.
    fn review(&mut self) -> bool {
        let Session {
            job,
            setup,
            banks,
            policy,
            sink,
            ..
        } = &self.session;
        let may_stop = policy.stops_by_itself() && job.target.command.is_empty();
        let is_switching = banks.iter().any(|bank| bank.own_turns().is_some());
        let wants_progress = job.timing.interval.is_none() && sink.wants_progress();
        let may_favour = is_switching
            && job
                .timing
                .interval
                .is_none_or(|length| length >= FAVOURING_INTERVAL);
        if !(may_stop || may_favour || wants_progress) {
            return false;
        }
        if Accounts::are_needed(&setup.metric_set) || !is_switching {
            self.settle(true);
        }
        let Session {
            setup,
            analysis,
            banks,
            whole,
            policy,
            sink,
            ..
        } = &mut self.session;
        let (metric_set, elapsed) = (&setup.metric_set, self.started.elapsed());
        let Some(mut totals) = whole.totals(metric_set, &setup.plans, true).pop() else {
            return false;
        };
        let counted_s = whole.duration_s
            + self
                .on_since
                .map_or(0.0, |since| since.elapsed().as_secs_f64());
        totals.duration_s = Some(counted_s);
        let evaluation = Evaluation::new(metric_set, &totals, 1);
        if may_favour {
            let influence = evaluation.influence(&policy.interest(&evaluation));
            banks.iter_mut().for_each(|bank| bank.favour(&influence));
        }
        if wants_progress {
            let mut records = Vec::new();
            analysis.metrics(&totals, &mut records);
            sink.progress(elapsed, &records);
        }
        may_stop && policy.has_seen_enough(&evaluation, Duration::from_secs_f64(counted_s))
    }

    /// Gives each new thread a lane of its own, and closes those of the threads that have gone. True if any is new.
    fn follow_threads(&mut self) -> bool {
        let threads = self.session.target.threads();
        let scopes: BTreeMap<_, _> = threads
            .iter()
            .filter_map(Scope::of_living)
            .map(|it| (it.key, it.label))
            .collect();
        let alive: BTreeSet<_> = scopes.keys().map(|[.., tid]| *tid).collect();
        if !self.attached.is_subset(&alive) {
            self.step(false, true);
        }
        let Session {
            job,
            setup,
            target,
            banks,
            ..
        } = &mut self.session;
        let new: Vec<_> = threads
            .iter()
            .filter(|thread| !self.attached.contains(&thread.tid))
            .copied()
            .collect();
        let opener = Opener {
            on_exec: false,
            ..setup.opener(job, &target.subject, &new)
        };
        banks
            .iter_mut()
            .for_each(|bank| bank.follow(&opener, &scopes));
        let found_new = !alive.is_subset(&self.attached);
        self.attached = alive;
        found_new
    }
}
