//! Samples the CPU clock in bursts, for a program whose threads switch all the time.
//!
//! The clock is a timer, which the kernel starts and stops whenever a thread gets or leaves a CPU.
//! In a virtual machine that costs up to 12 µs each time, whatever the rate of sampling, and a
//! database that switches 50,000 times a second loses a third of its throughput. A clock that is
//! off costs nothing. So a faster clock takes over, and is on for a sixtieth of the time:
//!
//! ```text
//! steady   .    .    .    .
//! bursts                     ....              ....           ....
//! ```
//!
//! Its samples count for the steady clock, each with sixty times its own period. So the profile
//! weighs the time before and after the change alike.
//!
//! Between two threads whose events were inherited together, the kernel switches at no cost. To open
//! or close an event later ends that for good. So a command has its faster clock from the start.
//!
//! Other threads pay at each switch for every event that is on, and the side band alone takes 4% from
//! that database. But the kernel also reports to an enabled member of a group that is off, and does
//! not switch such a group. So their side band moves into the group of the faster clock.
//!
//! Either way costs a thread up to a microsecond at each switch, and takes an event for each thread
//! and CPU. So where whole processes are observed and the user may observe whole CPUs, the group
//! is opened on those. The threads then have no event, and a `process_filter` picks their records.

use super::{MOST_LATE_OPENS, RequestId, SampleRequest, Sampler, close_all};
use crate::decode::StandIn;
use shared::{
    Result,
    kernel::{Period, Switch},
    open::descriptors_left,
    probe::Context,
    target::{Subject, Target, Thread},
};
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

/// From this many switches in a second of CPU time, a steady clock may cost over 3%.
const MANY_SWITCHES: f64 = 3000.0;
/// Fewer switches than this may be those of start-up.
const LEAST_SWITCHES: u64 = 120;
const RATE_IN_BURSTS: Period = Period::Hertz(9600);
/// The time from one burst to the next, in lengths of a burst.
const SPACING: u32 = 60;
const SHORTEST_BURST: Duration = Duration::from_millis(1);
/// A burst lasts this many times what it takes to start, which then stays within 0.3% of a CPU.
const COST_BUDGET: u32 = 6;
/// How often the faster clock is opened, if a thread is born each time that it might miss.
const MOST_TRIES: u32 = 8;

/// The steady clock is the first request.
const STEADY: usize = 0;

/// How the CPU clock is sampled.
pub(super) enum Pace {
    /// All the time, until the program is seen to switch often.
    Steady {
        tries_left: u32,
    },
    /// The same, with the faster clock open already.
    Prepared(RequestId),
    Bursts(Bursts),
}

pub(super) struct Bursts {
    request: RequestId,
    /// When the present burst began.
    on_since: Option<Instant>,
    next_switch: Instant,
    jitter: fastrand::Rng,
}

impl Pace {
    /// A steady pace that may change, or one that may not.
    pub const ADAPTIVE: Self = Self::Steady {
        tries_left: MOST_TRIES,
    };
    pub const FIXED: Self = Self::Steady { tries_left: 0 };

    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Steady { .. } | Self::Prepared(_) => None,
            Self::Bursts(bursts) => Some(bursts.next_switch),
        }
    }
}

impl Sampler<'_> {
    /// Opens the faster clock on a command that has not started. If that fails, it is tried again
    /// when it is needed.
    pub(super) fn prepare_bursts(&mut self, target: &Target) {
        if matches!(target.subject, Subject::Command { .. })
            && matches!(self.pace, Pace::Steady { tries_left: 1.. })
            && let Some(request) = self.faster_clock()
            && let Ok(id) = self.add(&request, target)
        {
            self.pace = Pace::Prepared(id);
        }
    }

    /// Closes a faster clock that is not in use, if new threads cannot afford their copies of it.
    pub fn keep_within(&mut self, affordable: usize) -> Result<()> {
        if let Pace::Prepared(id) = self.pace
            && self.inherited_events() > affordable
        {
            self.pace = Pace::ADAPTIVE;
            self.close(id)?;
        }
        Ok(())
    }

    /// Changes to bursts if that has become worth it, and begins or ends one if that is due.
    pub(super) fn keep_pace(&mut self, context: &Context) -> Result<()> {
        let (switches, cpu_s) = context.accounting.switches_and_cpu_s();
        let switches_often = switches >= LEAST_SWITCHES && switches as f64 > MANY_SWITCHES * cpu_s;

        match &mut self.pace {
            Pace::Steady { tries_left } if *tries_left > 0 && switches_often => {
                *tries_left -= 1;
                self.replace_steady_clock(context)
            }
            &mut Pace::Prepared(id) if switches_often => match self.open_on_cpus(context.target) {
                Some(on_cpus) => self.close(id).and_then(|()| self.hand_over(on_cpus)),
                None => self.begin_bursts(id),
            },
            Pace::Steady { .. } | Pace::Prepared(_) => Ok(()),
            Pace::Bursts(_) => self.switch_burst(),
        }
    }

    /// Opens the faster clock, and closes the steady one if no thread is left without a clock.
    fn replace_steady_clock(&mut self, context: &Context) -> Result<()> {
        if let Some(id) = self.open_on_cpus(context.target) {
            return self.hand_over(id);
        }

        let threads = self.living_threads()?;
        let opens = (threads.len() * self.environment.catalog.machine.online.len()) as u64;
        let most_opens = descriptors_left().min(MOST_LATE_OPENS);
        let Some(mut request) = self.faster_clock().filter(|_| opens <= most_opens) else {
            self.pace = Pace::FIXED;
            return Ok(());
        };
        request.with_side_band = 2 * opens <= most_opens;

        let Ok(id) = self.add(&request, context.target) else {
            return Ok(());
        };
        if !self.living_threads()?.is_subset(&threads) {
            return self.close(id);
        }

        self.hand_over(id)
    }

    /// Opens the faster clock and a side band on all CPUs, if that suits the target and is allowed.
    fn open_on_cpus(&mut self, target: &Target) -> Option<RequestId> {
        // Whoever runs on an isolated CPU must not get our interrupts.
        let machine = &self.environment.catalog.machine;
        if !target.is_whole_processes() || machine.has_isolated_cpus() {
            return None;
        }

        let mut request = self.faster_clock()?;
        request.with_side_band = true;
        request.events[0].attr.exclude.idle = true;
        let cpus = Subject::Cpus(machine.online.clone());
        let id = self.add_on(&request, &cpus, &[]).ok()?;

        log::debug!("the faster clock is on whole CPUs");
        self.live
            .as_mut()?
            .threads
            .as_mut()?
            .expect_other_processes();
        Some(id)
    }

    /// Begins the bursts, and closes the events whose work their group takes over.
    fn hand_over(&mut self, id: RequestId) -> Result<()> {
        self.begin_bursts(id)?;
        if let Some(live) = &mut self.live
            && live.requests[id.0].has_side_band()
        {
            live.worker.add_round(close_all([&mut live.side_band]))?;
        }
        self.close(RequestId(STEADY))
    }

    fn begin_bursts(&mut self, request: RequestId) -> Result<()> {
        log::debug!("the threads switch often, so the CPU clock is sampled in bursts");
        self.pace = Pace::Bursts(Bursts {
            request,
            on_since: None,
            next_switch: self.environment.clock.now(),
            jitter: fastrand::Rng::with_seed(self.environment.seed),
        });
        self.want(RequestId(STEADY), Switch::Off)
    }

    /// The request for the clock of the bursts, if it is the CPU clock that is being sampled.
    fn faster_clock(&self) -> Option<SampleRequest> {
        let steady = self.live.as_ref()?.requests.get(STEADY)?;
        let [clock] = &steady.events[..] else {
            return None;
        };
        if steady.needs_counter() {
            return None;
        }

        let mut clock = clock.clone();
        clock.attr.period = Some(RATE_IN_BURSTS);
        Some(SampleRequest {
            events: vec![clock],
            is_cycles: true,
            stands_in: Some(StandIn {
                event: steady.first_event,
                weight: SPACING.into(),
            }),
            ..SampleRequest::default()
        })
    }

    fn living_threads(&mut self) -> Result<BTreeSet<Thread>> {
        self.drain()?;
        let tracker = self.live.iter().flat_map(|live| &live.threads);
        Ok(tracker.flat_map(|threads| threads.busiest()).collect())
    }

    /// The pause follows the length that the burst really had, and varies so as to keep step with
    /// no loop of the program.
    fn switch_burst(&mut self) -> Result<()> {
        let clock = self.environment.clock;
        let now = clock.now();
        let Pace::Bursts(bursts) = &self.pace else {
            return Ok(());
        };
        if now < bursts.next_switch {
            return Ok(());
        }

        let (request, on_since) = (bursts.request, bursts.on_since);
        let before = clock.cpu_time();
        self.want(request, on_since.map_or(Switch::On, |_| Switch::Off))?;
        let cost = clock.cpu_time().saturating_sub(before);

        if let Pace::Bursts(bursts) = &mut self.pace {
            let length = match on_since {
                Some(since) => ((now - since) * (SPACING - 1)).mul_f64(0.5 + bursts.jitter.f64()),
                None => SHORTEST_BURST.max(cost * COST_BUDGET),
            };
            bursts.on_since = on_since.xor(Some(now));
            bursts.next_switch = now + length;
        }
        Ok(())
    }
}
