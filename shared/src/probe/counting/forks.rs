//! Finds out how many events the target's new threads and processes can afford to inherit.
//!
//! The kernel copies each open event into each new task, also one that is switched off, and the
//! task pays for that. The 170 events of six levels make a thread ten times as dear to start.
//!
//! No file tells how many tasks a program has started. But the kernel gives out ids in order, so
//! the newest id tells how many the whole machine has started. Each *look* also asks whose the
//! newest task is, and later looks see whether that *witness* has gone:
//!
//! ```text
//! look at   newest id   it is          witnesses that have gone
//!   0 ms         5000
//!   2 ms         5010   the target's
//!   4 ms         5020   another's      5010
//!   6 ms         5030   the target's
//!   8 ms         5040   gone already   5030
//! ```
//!
//! Two of three witnesses were short tasks of the target's, and so were about 27 of the 40. If the
//! target ran for 8 ms, then 3% of that time pays for 6 events in each.
//!
//! Tasks that stay, as those of a pool do, are paid for only once. They limit nothing.

use crate::{
    kernel::{Forks, Kernel},
    probe::accounting::CpuRoom,
    record::{Note, NoteCode},
    target::{Target, sys},
};
use std::{
    collections::VecDeque,
    mem,
    time::{Duration, Instant},
};

/// What it costs a task to inherit one event, and to free it at its exit.
const COPY_NS: f64 = 1500.0;
/// The part of the target's CPU time that one probe's copies may take.
const BUDGET: f64 = 0.03;
/// The limit changes only by more than this factor, since closing and opening have their costs.
const MARGIN: f64 = 1.5;
/// So many short tasks are borne whatever they cost, as those of a script that starts a program.
const FREE_TASKS: f64 = 24.0;
/// Tasks that can afford fewer events than this run for less than 2 ms.
const FEW_EVENTS: f64 = 40.0;
/// It takes this many witnesses that have gone to lower the limit.
const LEAST_GONE: u32 = 2;
const MOST_WITNESSES: usize = 8;
/// Looks are close together at the start, and for a few times in each window while forks may be
/// dear.
const CLOSE_GAP: Duration = Duration::from_millis(1);
const CLOSE_LOOKS: u32 = 12;
const USUAL_GAP: Duration = Duration::from_millis(10);
/// Looks are further apart while nobody forks and the target wants every CPU.
const CROWDED_GAP: Duration = Duration::from_millis(50);
/// The limit rises after a calm window. Each fall after a rise makes the windows twice as long,
/// since a program that forks in bursts only seems to stop.
const FIRST_WINDOW: Duration = Duration::from_millis(40);
const LONGEST_WINDOW: Duration = Duration::from_secs(5);
/// Copies get a note from this share of the CPU time on, and from this time.
const NOTEWORTHY_SHARE: f64 = 0.1;
const NOTEWORTHY_NS: f64 = 20e6;

/// What the looks of one stretch of time have seen.
#[derive(Default)]
struct Window {
    length: Duration,
    cpu_ns: f64,
    /// The tasks that the whole machine has started.
    started: f64,
    /// The looks that sought a witness, those that found one, and those that found the target's.
    looks: u32,
    witnesses: u32,
    own: u32,
    /// The target's witnesses that have gone, also those of earlier windows.
    gone: u32,
}

impl Window {
    /// The part of the machine's new tasks that so many of the witnesses stand for.
    fn tasks(&self, witnesses: u32) -> f64 {
        self.started * (f64::from(witnesses) / f64::from(self.witnesses.max(1))).min(1.0)
    }

    /// How many events each of so many tasks can afford.
    fn affordable(&self, tasks: f64) -> f64 {
        if tasks > 0.0 {
            BUDGET * self.cpu_ns / (tasks * COPY_NS)
        } else {
            f64::INFINITY
        }
    }
}

/// What the target does and inherits at the time of a look.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub cpus_busy: f64,
    pub room: CpuRoom,
    /// The counting events that are open on it.
    pub open_events: usize,
}

pub(super) struct ForkWatch {
    /// The most events that any probe would have a task inherit.
    most_events: f64,
    /// How many it may have it inherit now.
    limit: f64,
    /// The last change of the limit was a rise.
    has_risen: bool,
    last_look: Instant,
    last_forks: Forks,
    next_look: Instant,
    /// The next look is worth a wake-up of its own.
    is_urgent: bool,
    window: Window,
    window_length: Duration,
    /// The target's latest witnesses that still lived at the last look.
    witnesses: VecDeque<u32>,
    /// The short tasks of the windows since the last calm one.
    short_tasks: f64,
    /// The target's CPU time in all closed windows, and the part of it that copies took.
    cpu_ns: f64,
    copying_ns: f64,
}

impl ForkWatch {
    /// Starts to watch, unless the kernel does not tell of forks.
    pub fn start(kernel: &dyn Kernel, most_events: usize, now: Instant) -> Option<Self> {
        Some(Self {
            most_events: most_events as f64,
            limit: f64::INFINITY,
            has_risen: false,
            last_look: now,
            last_forks: kernel.forks()?,
            next_look: now + CLOSE_GAP,
            is_urgent: false,
            window: Window::default(),
            window_length: FIRST_WINDOW,
            witnesses: VecDeque::new(),
            short_tasks: 0.0,
            cpu_ns: 0.0,
            copying_ns: 0.0,
        })
    }

    /// The time of a look that should not wait until the loop wakes for something else.
    pub fn deadline(&self) -> Option<Instant> {
        self.is_urgent.then_some(self.next_look)
    }

    /// Whether the target does little but start tasks, which leaves it only the top of the tree.
    pub fn forks_constantly(&self) -> bool {
        self.limit < FEW_EVENTS
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.next_look <= now
    }

    /// Takes a look. Gives the number of events that a new task can afford, if that has changed.
    pub fn look(
        &mut self,
        kernel: &dyn Kernel,
        target: &Target,
        load: Load,
        now: Instant,
    ) -> Option<usize> {
        let forks = kernel.forks().unwrap_or(self.last_forks);
        // The ids wrap around, which hides the forks of one gap.
        let started = forks.total.saturating_sub(self.last_forks.total);
        let gap = now - mem::replace(&mut self.last_look, now);
        self.last_forks = forks;
        self.window.length += gap;
        self.window.cpu_ns += load.cpus_busy * gap.as_nanos() as f64;
        self.window.started += started as f64;

        let affordable_by_all = self.window.affordable(self.window.started);
        if affordable_by_all < self.most_events {
            self.seek_witness(target, (started > 0).then_some(forks.newest));
        }
        let may_be_ours = self.window.witnesses <= 2 * self.window.own + 1;
        self.is_urgent =
            self.is_too_few(affordable_by_all) && may_be_ours && self.window.looks < CLOSE_LOOKS;
        let is_close = self.is_urgent || now - target.started() < USUAL_GAP;
        let gap = if is_close {
            CLOSE_GAP
        } else if load.room == CpuRoom::Crowded && started == 0 {
            CROWDED_GAP
        } else {
            USUAL_GAP
        };
        self.next_look = now + gap;

        let before = self.limit;
        self.judge(load);
        (self.limit != before).then_some(self.limit as usize)
    }

    fn seek_witness(&mut self, target: &Target, newest: Option<u32>) {
        let known = self.witnesses.len();
        self.witnesses.retain(|&tid| sys::task_exists(tid));
        self.window.gone += (known - self.witnesses.len()) as u32;
        self.window.looks += 1;

        let Some(newest) = newest else { return };
        let Some(is_own) = target.has_task(newest) else {
            return;
        };
        self.window.witnesses += 1;
        if is_own {
            self.window.own += 1;
            self.witnesses.truncate(MOST_WITNESSES - 1);
            self.witnesses.push_front(newest);
        }
    }

    /// Lowers the limit as soon as the window shows the need, and raises it at the window's end.
    fn judge(&mut self, load: Load) {
        let window = &self.window;
        let short_tasks = window.tasks(window.gone);
        let affordable = window.affordable(short_tasks);
        let is_dear = self.is_too_few(affordable);

        if is_dear && window.gone >= LEAST_GONE && self.short_tasks + short_tasks >= FREE_TASKS {
            self.limit = affordable.floor();
            if mem::take(&mut self.has_risen) {
                self.window_length = (2 * self.window_length).min(LONGEST_WINDOW);
            }
        } else if window.length < self.window_length {
            return;
        } else if is_dear {
            self.short_tasks += short_tasks;
        } else {
            self.short_tasks = 0.0;
            self.raise_limit();
        }
        self.close_window(load);
    }

    fn raise_limit(&mut self) {
        // Tasks that no look has met alive are short, and may well be the target's.
        let window = &self.window;
        let tasks = match window.witnesses {
            0 => window.started,
            _ => window.tasks(window.gone),
        };
        let affordable = window.affordable(tasks) / MARGIN;
        let limit = if affordable >= self.most_events {
            f64::INFINITY
        } else {
            affordable.floor()
        };

        if limit > MARGIN * (self.limit + 1.0) {
            self.limit = limit;
            self.has_risen = true;
        }
    }

    fn is_too_few(&self, affordable: f64) -> bool {
        MARGIN * (affordable + 1.0) < self.limit.min(self.most_events)
    }

    fn close_window(&mut self, load: Load) {
        let window = mem::take(&mut self.window);
        self.cpu_ns += window.cpu_ns;
        self.copying_ns += window.tasks(window.own) * load.open_events as f64 * COPY_NS;
    }

    /// Tells of copies that took much of the run's CPU time all the same.
    pub fn finish(mut self, load: Load) -> Option<Note> {
        self.close_window(load);
        if self.copying_ns < NOTEWORTHY_NS.max(NOTEWORTHY_SHARE * self.cpu_ns) {
            return None;
        }
        let message = format!(
            "The kernel took about {:.0} ms to copy the counters into new threads and processes. \
             That counts as the program's own time in the kernel.",
            self.copying_ns / 1e6
        );
        let fix = "count fewer levels, or leave out the kernel with --user";
        Some(Note::new(NoteCode::DearForks, message).with_fix(fix))
    }
}
