//! The probe that finds what threads wait for, for how long, and where in the code.
//!
//! A blocked thread takes no samples, so we look at it from outside, about once a millisecond.
//! /proc gives its system call, with the arguments and the stack pointer, and its memory gives the
//! stack. That needs no perf event, no privilege and no ptrace stop, and costs the thread nothing.
//!
//! A look says *what* a thread waits for, but to count looks would be a poor measure of *how long*.
//! The scheduler's account is exact: between two looks, a thread was blocked for all the time in
//! which it neither ran nor waited for a CPU. That time is shared between the two waits:
//!
//! ```text
//! time     ran    ready   the look finds     blocked since the last wait   charged to
//! 1.0 ms   0.2    0.0     read, in load()
//! 2.1 ms   0.2    0.0     no change          1.1                           load 1.1
//! 3.0 ms                  running
//! 4.2 ms   1.5    0.2     fsync, in save()   2.1 - 1.3 - 0.2 = 0.6         load 0.3, save 0.3
//! ```
//!
//! So a thread's total is exact, and so is a long wait, to within a look at each end. Waits that are
//! shorter than the gap between looks get their shares by chance, in proportion to their lengths.

mod calls;
mod kinds;
mod look;
mod report;
mod stacks;
mod totals;

pub(crate) use report::EVENT;
pub use report::{RankedWait, Waits};

use look::{Account, Blocked, Look};
use rustc_hash::FxHashMap;
use shared::{
    Result,
    kernel::{Clock, Switch},
    probe::{
        Context, Environment, Flow, Opening, Probe, WakeCause,
        accounting::CpuRoom,
        regions::{NestId, Regions},
    },
    target::Thread,
};
use stacks::StackReader;
use std::{
    mem,
    num::NonZeroU64,
    time::{Duration, Instant},
};
use totals::{PlaceId, ThreadWaits, Totals, WaitPlace};

/// The mean gap between looks as a rule, and while the program only computes.
const BUSY_GAP: Duration = Duration::from_millis(1);
const QUIET_GAP: Duration = Duration::from_millis(5);
/// The program only computes if some thread has run, and no wait has begun, for this long.
const QUIET_AFTER: Duration = Duration::from_millis(100);
/// A gap lasts at least this many times the cost of the looks. They take up to 6% of one CPU from a
/// program that leaves its CPUs idle, and 2% from one that does not. They take 0.5% if it only
/// computes, or wants every CPU, so that all our time is taken from it, and 0.2% if it does both.
const IDLE_BUDGET: f64 = 16.0;
const BUSY_BUDGET: f64 = 50.0;
const QUIET_BUDGET: u32 = 200;
const QUIET_AND_CROWDED_BUDGET: u32 = 500;
/// New threads are sought a sixteenth of the time since the last one apart, within these bounds.
const SHORTEST_RESCAN: Duration = Duration::from_millis(2);
const LONGEST_RESCAN: Duration = Duration::from_millis(40);
/// That search takes up to 1% of one CPU, and less of one that the program wants.
const RESCAN_BUDGET: u32 = 100;
const CROWDED_RESCAN_BUDGET: u32 = 1000;
/// A running thread's account is read this often, since it leaves /proc with the thread.
const ACCOUNT_GAP: Duration = Duration::from_millis(10);
/// If a look comes this late, we were stopped together with the program, as by Ctrl-Z.
const STOPPED_FOR: Duration = Duration::from_millis(500);

/// Finds the waits of a command or of running tasks.
pub struct WaitProbe<'a> {
    clock: &'a dyn Clock,
    jitter: fastrand::Rng,
    threads: FxHashMap<Thread, Watched>,
    stacks: StackReader,
    totals: Totals,
    initial: Switch,
    /// The times of the last and the next look, while the run is being observed.
    looks: Option<(Instant, Instant)>,
    last_rescan: Instant,
    next_rescan: Instant,
    /// When a search last found a new thread.
    last_new_thread: Instant,
    rescan_cost: Duration,
    /// When a look last found that a wait had begun, or that no thread ran.
    last_wait: Instant,
    /// The recent mean of what a look at all threads costs us.
    cost: Duration,
    /// The recent share of the looks that found some thread running.
    running_share: f64,
    shows_progress: bool,
    /// Only the waits within regions are wanted.
    only_in_regions: bool,
}

/// What is known of a living thread.
struct Watched {
    /// The time from which it has been charged.
    since: Instant,
    /// The time up to which its blocked time has been charged, and its account then.
    charged_until: Instant,
    account: Option<Account>,
    /// When its account was last read while it ran, and that account.
    running_read_at: Instant,
    running_account: Option<Account>,
    /// The wait that it was last seen in.
    place: Option<PlaceId>,
    /// The latest look found it in that wait.
    is_blocked: bool,
    waits: ThreadWaits,
}

impl<'a> WaitProbe<'a> {
    /// Makes a probe for a run in which another probe shows the progress.
    pub fn new(environment: Environment<'a>) -> Self {
        let now = environment.clock.now();
        Self {
            clock: environment.clock,
            jitter: fastrand::Rng::with_seed(environment.seed),
            threads: FxHashMap::default(),
            stacks: StackReader::new(),
            totals: Totals::default(),
            initial: Switch::Off,
            looks: None,
            last_rescan: now,
            next_rescan: now,
            last_new_thread: now,
            rescan_cost: Duration::ZERO,
            last_wait: now,
            cost: Duration::ZERO,
            running_share: 0.0,
            shows_progress: false,
            only_in_regions: false,
        }
    }

    /// Has it show the time that has passed.
    pub fn showing_progress(self) -> Self {
        Self {
            shows_progress: true,
            ..self
        }
    }

    /// Gives the waits of the run.
    pub fn finish(mut self) -> Waits {
        if self.only_in_regions {
            self.totals
                .places
                .retain(|(place, _)| place.nest != NestId::OUTSIDE);
        }
        Waits::new(self.totals, self.stacks.finish())
    }

    fn begin(&mut self, context: &Context) {
        if context.target.subject.is_tasks() {
            let now = self.clock.now();
            self.looks = Some((now, now + BUSY_GAP));
            self.last_rescan = now;
            self.next_rescan = now;
            self.last_wait = now;
        }
    }

    fn pause(&mut self) {
        let Some((last_look, _)) = self.looks.take() else {
            return;
        };
        let now = self.clock.now();
        for (thread, watched) in self.threads.drain() {
            watched.close(thread, last_look, now, &mut self.totals);
        }
    }

    fn find_new_threads(&mut self, context: &Context) {
        let before = self.clock.cpu_time();
        for thread in context.target.threads() {
            self.threads.entry(thread).or_insert_with(|| {
                self.last_new_thread = self.clock.now();
                Watched::new(thread, self.last_new_thread, self.last_rescan)
            });
        }
        self.last_rescan = self.clock.now();

        // A single dear search, as the first may be, is no reason to miss the threads of a whole run.
        let cost = self.clock.cpu_time().saturating_sub(before);
        let usual_cost = cost.min(mem::replace(&mut self.rescan_cost, cost));
        let elapsed = context.target.elapsed(self.clock);
        let steady_for = self.last_rescan - self.last_new_thread;
        let mut pause = (steady_for / 16).clamp(SHORTEST_RESCAN, LONGEST_RESCAN);
        if context.accounting.room() == CpuRoom::Crowded {
            pause = pause.max((usual_cost * CROWDED_RESCAN_BUDGET).min(elapsed / 8));
        }
        self.next_rescan = self.last_rescan + pause.max(usual_cost * RESCAN_BUDGET);
    }

    /// Looks at every thread, and closes the accounts of those that have gone.
    fn look_at_all(&mut self, last_look: Instant, regions: &Regions) {
        let mut gone = Vec::new();
        let mut running = 0;
        for (&thread, watched) in &mut self.threads {
            let now = self.clock.now();
            let last_account = watched.account.filter(|_| watched.is_blocked);
            let nest = regions.nest_of(thread.tid);
            match look::look(thread, last_account) {
                Look::Gone => gone.push(thread),
                Look::Running => {
                    running += 1;
                    watched.saw_running(thread, now);
                }
                // The mark before a wait may have been read only after the look that found it.
                Look::StillBlocked => {
                    let place = watched.place.map(|place| self.totals.within(place, nest));
                    watched.charge(now, last_account, place);
                }
                Look::Blocked(blocked) => {
                    let (place, account) = identify(
                        thread,
                        nest,
                        &blocked,
                        &mut self.stacks,
                        &mut self.totals,
                        now,
                    );
                    watched.waits.learn_name(thread, place);
                    watched.charge(now, account, Some(place));
                    self.last_wait = now;
                }
            }
        }

        let now = self.clock.now();
        self.running_share += (f64::from(running > 0) - self.running_share) / 32.0;
        if running == 0 {
            self.last_wait = now;
        }

        for thread in gone {
            if let Some(watched) = self.threads.remove(&thread) {
                watched.close(thread, last_look, now, &mut self.totals);
            }
            if thread.pid == thread.tid {
                self.stacks.forget(thread.pid);
            }
        }
    }

    /// The gap varies, so that the looks keep step with nothing. It follows the program only slowly,
    /// since a gap that depended on the wait just seen would favour some waits.
    fn next_gap(&mut self, cost: Duration, room: CpuRoom, now: Instant) -> Duration {
        // One dear look, such as the first at a large binary, must not silence us for long.
        self.cost = (self.cost * 7 + cost.min(self.cost * 4 + BUSY_GAP / 10)) / 8;

        let is_quiet = now - self.last_wait >= QUIET_AFTER;
        let mean = match room {
            CpuRoom::Spare if is_quiet => QUIET_GAP.max(self.cost * QUIET_BUDGET),
            CpuRoom::Spare => {
                let budget = IDLE_BUDGET + (BUSY_BUDGET - IDLE_BUDGET) * self.running_share;
                BUSY_GAP.max(self.cost.mul_f64(budget))
            }
            CpuRoom::Crowded if is_quiet => QUIET_GAP.max(self.cost * QUIET_AND_CROWDED_BUDGET),
            CpuRoom::Crowded => BUSY_GAP.max(self.cost * QUIET_BUDGET),
        };
        mean.mul_f64(0.5 + self.jitter.f64())
    }
}

/// Finds the place of a wait that a look has met, and reads the thread's account after it.
fn identify(
    thread: Thread,
    nest: NestId,
    blocked: &Blocked,
    stacks: &mut StackReader,
    totals: &mut Totals,
    now: Instant,
) -> (PlaceId, Option<Account>) {
    let Some(call) = &blocked.call else {
        let place = WaitPlace {
            call: "unknown".into(),
            kind: kinds::of_hidden_call(thread),
            stack: None,
            nest,
        };
        return (totals.add_place(place), blocked.account);
    };

    stacks.copy(thread, call.sp);
    let account = Account::read(thread);
    // A thread that has run meanwhile may have changed its stack. To leave the look out would
    // undercount short waits, so it stands for the last wait that had the same registers.
    if account != blocked.account
        && let Some(place) = totals.last_place_of(call)
    {
        return (totals.within(place, nest), account);
    }

    let stack = stacks.unwind(thread, call, now);
    let place = totals.place_of(call, stack, || kinds::of_call(thread, call, stacks));
    let place = totals.within(place, nest);
    if let Some(holder) = kinds::lock_holder(thread, call, totals.place(place).kind, stacks) {
        totals.add_holder(place, holder);
    }
    (place, account)
}

impl Watched {
    /// A thread that began after the last search is charged from its start: it was blocked for all
    /// of its life that its account does not explain.
    fn new(thread: Thread, now: Instant, last_rescan: Instant) -> Self {
        let account = Account::read(thread);
        let mut charged_until = now;
        let mut account_at_start = account;
        if let Some(account) = account
            && let Some(age) = look::least_age(thread).filter(|&age| age <= now - last_rescan)
        {
            charged_until -= age.saturating_sub(Duration::from_nanos(account.busy_ns() as u64));
            account_at_start = None;
        }

        Self {
            since: charged_until,
            charged_until,
            account,
            running_read_at: now,
            running_account: None,
            place: None,
            is_blocked: false,
            waits: ThreadWaits::new(account_at_start),
        }
    }

    fn saw_running(&mut self, thread: Thread, now: Instant) {
        self.is_blocked = false;
        if now - self.running_read_at >= ACCOUNT_GAP {
            self.running_read_at = now;
            self.running_account = Account::read(thread).or(self.running_account);
        }

        // Without the scheduler's account, only the looks tell that it ran.
        if self.account.is_none() {
            self.charged_until = now;
        }
    }

    /// Charges the blocked time since the last wait that was seen, half to that and half to this.
    fn charge(&mut self, now: Instant, account: Option<Account>, place: Option<PlaceId>) {
        let elapsed_ns = (now - self.charged_until).as_nanos() as i64;
        let busy_ns = account
            .zip(self.account)
            .map_or(0, |(now, before)| now.busy_ns() - before.busy_ns());
        let blocked_ns = elapsed_ns - busy_ns;

        // A thread that was woken looks unchanged until it gets a CPU. Its wait was then charged
        // too much, and gives that back.
        let to_earlier = match self.place {
            Some(_) if blocked_ns < 0 => blocked_ns,
            Some(_) => blocked_ns / 2,
            None => 0,
        };
        self.waits.add(self.place, to_earlier);
        self.waits.add(place, (blocked_ns - to_earlier).max(0));

        self.charged_until = now;
        self.account = account.or(self.account);
        self.place = place;
        self.is_blocked = true;
    }

    /// Adds its waits to the totals. One that was still going on lasted for half of the time since
    /// the last look, on average.
    fn close(mut self, thread: Thread, last_look: Instant, now: Instant, totals: &mut Totals) {
        if self.is_blocked {
            let unseen = now - last_look;
            self.waits.add(self.place, unseen.as_nanos() as i64 / 2);
        }

        // The work that it did after its last wait counts too, when that wait is weighed.
        let accounts = [Account::read(thread), self.account, self.running_account];
        let latest = accounts.into_iter().flatten().max_by_key(|it| it.ran_ns);
        totals.add_thread(self.waits, latest, self.since..now);
    }
}

impl Probe for WaitProbe<'_> {
    fn open(&mut self, context: &mut Context, opening: Opening) -> Result<()> {
        // With slack, the kernel would wake us together with the program's own timers, and so just
        // as its short sleeps end. The command has been forked already, and keeps its own.
        let _ = rustix::thread::set_current_timer_slack(NonZeroU64::new(1));
        self.only_in_regions = context.regions.is_selective();
        self.initial = opening.initial;
        Ok(())
    }

    fn start(&mut self, context: &mut Context) -> Result<()> {
        if self.initial == Switch::On || self.only_in_regions {
            self.begin(context);
        }
        Ok(())
    }

    fn switch(&mut self, context: &mut Context, switch: Switch) -> Result<()> {
        // The switches follow a region late, and would cut the start off each of its waits.
        if self.only_in_regions {
            return Ok(());
        }
        match switch {
            Switch::On => self.begin(context),
            Switch::Off => self.pause(),
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.looks.map(|(_, next)| next)
    }

    fn poll(&mut self, context: &mut Context, _cause: WakeCause) -> Result<Flow> {
        let now = self.clock.now();
        let Some((last_look, due)) = self.looks.filter(|&(_, due)| due <= now) else {
            return Ok(Flow::Continue);
        };
        let mut cost = self
            .clock
            .cpu_time()
            .saturating_sub(context.cpu_time_before_sleep);

        if now - due > STOPPED_FOR {
            self.last_rescan = now;
            for watched in self.threads.values_mut() {
                watched.charged_until += now - due;
            }
        }
        if self.next_rescan <= now {
            self.find_new_threads(context);
        }

        let before = self.clock.cpu_time();
        self.look_at_all(
            last_look.max(now.checked_sub(STOPPED_FOR).unwrap_or(last_look)),
            context.regions,
        );
        cost += self.clock.cpu_time().saturating_sub(before);

        let now = self.clock.now();
        let gap = self.next_gap(cost, context.accounting.room(), now);
        self.looks = Some((now, now + gap));
        if self.shows_progress {
            context
                .sink
                .progress(context.target.elapsed(self.clock), &[]);
        }
        Ok(Flow::Continue)
    }

    fn end(&mut self, context: &mut Context) -> Result<()> {
        if let Some((last_look, _)) = self.looks {
            self.look_at_all(last_look, context.regions);
            self.looks = Some((self.clock.now(), self.clock.now()));
            log::debug!("a look at the threads cost {:?}", self.cost);
        }
        self.pause();
        Ok(())
    }
}
