//! The thread that acts on our signals. It has nothing else to do, so a write that blocks or a
//! long computation delays no signal.

use super::{
    ACTIVITY, Activity, COMMAND, END_EVENT, END_REQUEST, RECEIVED, RunningCommand,
    UPSTREAM_MEASURES, WITNESS, die_of,
    job_control::{self, JobControl},
    lock, os, tell,
};
use crate::target::sys;
use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG,
    SIGWINCH, SIGXCPU, c_int,
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    pipe::{PipeFlags, pipe_with},
    process::{self, Pid},
    stdio::stderr,
    termios::{LocalModes, tcgetattr},
};
use std::{
    collections::VecDeque,
    io,
    os::fd::OwnedFd,
    sync::{OnceLock, atomic::Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

/// How long a signal waits for the witness to get it too. A service manager signals its processes
/// one after the other.
const HOLD_BACK: Duration = Duration::from_millis(25);
/// How long the command may outlive a request to end before the user is told the way out.
const HINT_AFTER: Duration = Duration::from_secs(2);
/// How long our own work may go on after a request to end, so that a result is not lost.
const FINISH_WITHIN: Duration = Duration::from_secs(2);
/// How long stdin is read after a request to end, if no measuring tool is known to write to it.
const READ_FOR: Duration = Duration::from_secs(1);

const STOP_SIGNALS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
const HARMLESS_SIGNALS: [c_int; 3] = [SIGCONT, SIGWINCH, SIGURG];
/// The signals by which a person or a service manager asks a program to end.
const END_SIGNALS: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

/// The pipe through which the handler tells the thread of each signal.
static ARRIVALS: OnceLock<OwnedFd> = OnceLock::new();

/// Starts the thread, and catches every signal.
///
/// That includes those that we were started to ignore, since the command may set a handler.
pub fn start() -> io::Result<()> {
    let (pipe, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    ARRIVALS.get_or_init(|| writer);
    for signal in os::catchable() {
        os::catch(signal, on_signal)?;
    }
    job_control::allow_background_writes();

    thread::Builder::new().spawn(move || Relay::default().run(&pipe))?;
    Ok(())
}

/// The handler of all signals.
fn on_signal(signal: c_int, code: c_int, sender: i32) {
    let is_of_interest = match signal {
        SIGCHLD => code == libc::CLD_STOPPED,
        // The limit is on our own CPU time.
        SIGXCPU if code == libc::SI_KERNEL => false,
        // A failed write gives SIGPIPE or SIGXFSZ as if we had sent it.
        _ => sender != process::getpid().as_raw_pid(),
    };
    if !is_of_interest {
        return;
    }

    RECEIVED.fetch_or(os::bit(signal), SeqCst);
    let [a, b, c, d] = sender.to_ne_bytes();
    let is_from_kernel = u8::from(code == libc::SI_KERNEL);
    let message = [
        signal as u8,
        ACTIVITY.load(SeqCst),
        is_from_kernel,
        a,
        b,
        c,
        d,
    ];
    if let Some(pipe) = ARRIVALS.get() {
        let _ = rustix::io::write(pipe, &message);
    }
}

/// A signal that has reached us.
#[derive(Debug, Clone, Copy)]
struct Arrival {
    signal: c_int,
    /// What the tool was doing at the time.
    activity: Activity,
    /// Whether the kernel sent it, as it does for a terminal.
    is_from_kernel: bool,
    sender: Option<Pid>,
}

impl Arrival {
    /// Takes the next message of `on_signal`, if there is one.
    fn read(pipe: &OwnedFd) -> Option<Self> {
        let mut message = [0; 7];
        rustix::io::read(pipe, &mut message).ok()?;
        let [signal, activity, is_from_kernel, sender @ ..] = message;
        Some(Self {
            signal: signal.into(),
            activity: activity_of(activity),
            is_from_kernel: is_from_kernel == 1,
            sender: Pid::from_raw(i32::from_ne_bytes(sender).max(0)),
        })
    }
}

fn activity_of(number: u8) -> Activity {
    [Activity::Command, Activity::Observing, Activity::Reading]
        .into_iter()
        .find(|&activity| activity as u8 == number)
        .unwrap_or(Activity::OwnWork)
}

/// Whom a signal was sent to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Addressee {
    /// Our process group, or every process of a service.
    Group,
    /// Our pid alone.
    Tool,
}

/// Something that is to be done about a signal at a later time.
#[derive(Clone, Copy)]
struct Timer {
    due: Instant,
    arrival: Arrival,
}

impl Timer {
    fn after(delay: Duration, arrival: Arrival) -> Self {
        Self {
            due: Instant::now() + delay,
            arrival,
        }
    }

    fn is_due(&self) -> bool {
        self.due <= Instant::now()
    }
}

#[derive(Default)]
struct Relay {
    /// The signals that have been read from the pipe, and not yet looked at.
    incoming: VecDeque<Arrival>,
    /// The signals that the witness has not had so far.
    held_back: VecDeque<Timer>,
    /// When the group last had each signal, by its number.
    group_times: rustc_hash::FxHashMap<c_int, Instant>,
    job: JobControl,
    command_may_have_stopped: bool,
    /// When to tell the way out of a run that goes on.
    hint: Option<Timer>,
    has_hinted: bool,
    /// When to die of a signal that came while no run was going on.
    death: Option<Timer>,
}

impl Relay {
    fn run(mut self, pipe: &OwnedFd) {
        os::unblock_all();
        loop {
            self.sleep(pipe);
            self.read_arrivals(pipe);
            while let Some(arrival) = self.incoming.pop_front() {
                self.receive(arrival, pipe);
            }
            while let Some(timer) = self.held_back.pop_front_if(|timer| timer.is_due()) {
                self.release(timer.arrival);
            }

            self.follow_stop();
            self.hint_if_due();
            self.die_if_due();
        }
    }

    fn sleep(&self, pipe: &OwnedFd) {
        let timers = [self.held_back.front().copied(), self.hint, self.death];
        let due = timers.into_iter().flatten().map(|timer| timer.due).min();
        let timeout = due
            .map(|due| due.saturating_duration_since(Instant::now()))
            .and_then(|left| Timespec::try_from(left).ok());
        let _ = poll(&mut [PollFd::new(pipe, PollFlags::IN)], timeout.as_ref());
    }

    fn read_arrivals(&mut self, pipe: &OwnedFd) {
        while let Some(arrival) = Arrival::read(pipe) {
            self.incoming.push_back(arrival);
        }
    }

    /// Acts on a signal that the group had, and holds back any other.
    fn receive(&mut self, arrival: Arrival, pipe: &OwnedFd) {
        if arrival.signal == SIGCHLD {
            self.command_may_have_stopped = true;
            return;
        }
        self.held_back
            .retain(|timer| !cancels(arrival.signal, timer.arrival.signal));

        if group_received(arrival) {
            self.read_arrivals(pipe);
            self.drop_merged(arrival.signal);
            self.act(arrival, Addressee::Group);
        } else if arrival.sender.is_none() || arrival.sender != self.job.waker {
            self.held_back.push_back(Timer::after(HOLD_BACK, arrival));
        }
    }

    /// Drops the waiting repetitions of a signal that the group had. The kernel merges them for
    /// the witness, which would make them look like signals to us alone.
    fn drop_merged(&mut self, signal: c_int) {
        if signal >= libc::SIGRTMIN() {
            return;
        }
        for &arrival in &self.incoming {
            if arrival.signal == signal {
                group_received(arrival);
            }
        }
        self.incoming.retain(|arrival| arrival.signal != signal);
    }

    /// Acts on a signal that has been held back for long enough.
    fn release(&mut self, arrival: Arrival) {
        // timeout(1) leads the group. It signals its child and then the group, so quickly that a
        // program sees one signal.
        let group_time = self.group_times.get(&arrival.signal);
        let is_doubled = arrival.sender.is_some_and(sys::leads_our_group)
            && group_time.is_some_and(|time| time.elapsed() < 4 * HOLD_BACK);

        if group_received(arrival) {
            self.act(arrival, Addressee::Group);
        } else if !is_doubled {
            self.act(arrival, Addressee::Tool);
        }
    }

    fn act(&mut self, arrival: Arrival, addressee: Addressee) {
        let signal = arrival.signal;
        log::debug!("{arrival:?} was sent to the {addressee:?}");
        if addressee == Addressee::Group {
            self.group_times.insert(signal, Instant::now());
        }
        if signal == SIGCONT {
            self.job.was_asked_to_stop = false;
        }

        let command = *lock(&COMMAND);
        if let Some(command) = command
            && arrival.activity == Activity::Command
        {
            self.act_for_command(arrival, addressee, command);
        } else if !is_ignored(arrival) && !HARMLESS_SIGNALS.contains(&signal) {
            self.act_for_ourselves(arrival, addressee);
        }
    }

    fn act_for_command(&mut self, arrival: Arrival, addressee: Addressee, command: RunningCommand) {
        let signal = arrival.signal;
        let pid = command.pid.as_raw_pid();
        if addressee == Addressee::Tool {
            os::send(pid, signal);
        } else if job_control::has_split_our_group(command.pid) {
            os::send(-pid, signal);
        }

        if STOP_SIGNALS.contains(&signal) {
            self.job.was_asked_to_stop = true;
            self.command_may_have_stopped = true;
        }
        if matches!(signal, SIGINT | SIGTERM) && !os::was_ignored(signal) && !self.has_hinted {
            self.hint.get_or_insert(Timer::after(HINT_AFTER, arrival));
        }
    }

    fn act_for_ourselves(&mut self, arrival: Arrival, addressee: Addressee) {
        let signal = arrival.signal;
        if STOP_SIGNALS.contains(&signal) {
            os::take_default_action(signal);
            return;
        }

        let delay = match (arrival.activity, addressee) {
            (Activity::Observing, _) => return end_observing(signal),
            (Activity::Command, _) => return,
            (Activity::OwnWork, _) => FINISH_WITHIN,
            (Activity::Reading, Addressee::Group) => READ_FOR,
            (Activity::Reading, Addressee::Tool) => {
                // The tool before us has not been asked to end, so no result is on its way.
                UPSTREAM_MEASURES.store(false, SeqCst);
                Duration::ZERO
            }
        };
        if END_SIGNALS.contains(&signal) {
            self.death.get_or_insert(Timer::after(delay, arrival));
        }
    }

    fn follow_stop(&mut self) {
        let is_continuing = self
            .held_back
            .iter()
            .any(|timer| timer.arrival.signal == SIGCONT);
        if !self.command_may_have_stopped || is_continuing {
            return;
        }
        self.command_may_have_stopped = false;

        let command = *lock(&COMMAND);
        if let Some(command) = command {
            self.job.follow_stop(command);
        }
    }

    fn hint_if_due(&mut self) {
        if self.hint.take_if(|timer| timer.is_due()).is_none() || is_terminal_taken() {
            return;
        }
        let Some(command) = *lock(&COMMAND) else {
            return;
        };
        self.has_hinted = true;
        tell(
            "the command has had the signal, and the run lasts until it ends",
            &format!(
                "To end it now and get the result so far: kill -KILL {}",
                command.pid.as_raw_pid()
            ),
        );
    }

    fn die_if_due(&mut self) {
        let Some(Timer { arrival, .. }) = self.death.take_if(|timer| timer.is_due()) else {
            return;
        };
        let awaits_result = arrival.activity == Activity::Reading && UPSTREAM_MEASURES.load(SeqCst);
        if !awaits_result && activity_of(ACTIVITY.load(SeqCst)) == arrival.activity {
            die_of(arrival.signal);
            std::process::exit(128 + arrival.signal);
        }
    }
}

/// Whether a signal was sent to more than us. Without a witness, only a terminal's is known to be.
fn group_received(arrival: Arrival) -> bool {
    let mut witness = lock(&WITNESS);
    if let Some(answer) = witness.as_mut().map(|it| it.also_received(arrival.signal)) {
        match answer {
            Ok(answer) => return answer,
            Err(error) => log::debug!("the witness of the group's signals has gone: {error}"),
        }
        *witness = None;
    }
    // A terminal that hangs up tells only the leader of its session.
    arrival.is_from_kernel && arrival.signal != SIGHUP
}

/// Whether the kernel discards an `earlier` signal that is still pending when a `later` one comes.
fn cancels(later: c_int, earlier: c_int) -> bool {
    (later == SIGCONT && STOP_SIGNALS.contains(&earlier))
        || (earlier == SIGCONT && STOP_SIGNALS.contains(&later))
}

/// Whether we were started to ignore a signal.
///
/// A script's background job ignores SIGINT, so that Ctrl-C spares it. But `kill -INT $!` is how
/// scripts end an observation, so that counts.
fn is_ignored(arrival: Arrival) -> bool {
    let ends_observation = arrival.signal == SIGINT
        && arrival.activity == Activity::Observing
        && !arrival.is_from_kernel;
    os::was_ignored(arrival.signal) && !ends_observation
}

fn end_observing(signal: c_int) {
    END_REQUEST.store(signal, SeqCst);
    if let Some(event) = END_EVENT.get() {
        let _ = rustix::io::write(event, &1u64.to_ne_bytes());
    }
}

/// Whether stderr is a terminal that another job has, or that a line editor or a full-screen
/// program has made raw. Ctrl-C is ordinary input to those.
fn is_terminal_taken() -> bool {
    tcgetattr(stderr()).is_ok_and(|modes| {
        !modes.local_modes.contains(LocalModes::ICANON) || !sys::is_in_foreground(stderr())
    })
}
