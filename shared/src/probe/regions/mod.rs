//! The named regions that a command marks in its own code.
//!
//! The command appends a line to a private `file` when a thread enters or leaves a region. The loop
//! reads the new `marks` whenever it wakes, and the `tracker` turns them into [`Transition`]s, which
//! it announces to the probes. It keeps only sums, in `tally`, so memory does not grow with the
//! run. With `--region`, the `gate` also tells when counters should be on.

mod faults;
mod file;
mod gate;
mod marks;
mod tally;
mod tracker;

pub use file::MarkFile;
pub use tally::{NestId, RegionTotals};
pub use tracker::{Tracker, Transition};

use crate::{
    kernel::{Clock, Switch},
    record::{Note, NoteCode, Time},
    target::{Thread, procfs, sys},
};
use gate::Gate;
use std::time::{Duration, Instant};

/// The variable that names the file of the marks.
pub const MARKS_VARIABLE: &str = "TDTOOLS_MARKS";

/// The file is read in pieces of this size. At most so many are read at once, since the loop has
/// other work.
const PIECE_BYTES: usize = 32 << 10;
const MOST_PIECES: usize = 64;
/// The marks are read at least this often: while they come, and while counters have to follow them.
const READ_EVERY: Duration = Duration::from_millis(10);
const GATE_EVERY: Duration = Duration::from_micros(500);
/// The gate learns this often whether a thread in its region is asleep.
const GATE_LOOK_EVERY: Duration = Duration::from_millis(1);
/// Threads within regions are looked for this often.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Follows the marks of one run.
pub struct Regions {
    /// A run without a command has none.
    file: Option<MarkFile>,
    /// The name that `--region` gives.
    selected: Option<String>,
    tracker: Tracker,
    gate: Option<Gate>,
    /// Room for a piece of the file, once there has been one, and for its transitions.
    piece: Vec<u8>,
    transitions: Vec<Transition>,
    began_ns: u64,
    next_read: Option<Instant>,
    next_look: Instant,
    next_gate_look: Instant,
}

/// What the marks of a run have told.
#[derive(Default)]
pub struct Marked {
    /// The regions.
    pub totals: RegionTotals,
    /// Why the counts are not those of the region of `--region`, if they are not.
    pub why_uncounted: Option<String>,
}

impl Regions {
    /// Prepares to follow all regions, or only the `selected` one and those within it.
    pub fn new(file: Option<MarkFile>, selected: Option<String>, clock: &dyn Clock) -> Self {
        Self {
            file,
            tracker: Tracker::new(selected.clone()),
            selected,
            gate: None,
            piece: Vec::new(),
            transitions: Vec::new(),
            began_ns: clock.monotonic_ns(),
            next_read: None,
            next_look: clock.now(),
            next_gate_look: clock.now(),
        }
    }

    /// Whether only what happens within regions is wanted.
    pub fn is_selective(&self) -> bool {
        self.selected.is_some()
    }

    /// Has [`Self::gate_state`] follow the selected region, for a probe that cannot sort by thread
    /// and time. Tells whether there is such a region.
    pub fn add_gate(&mut self, clock: &dyn Clock) -> bool {
        self.gate = self.selected.clone().map(Gate::new);
        self.next_read = self.gate.as_ref().map(|_| clock.now());
        self.gate.is_some()
    }

    /// The nest that a thread was in when the marks were last read.
    pub fn nest_of(&self, tid: u32) -> NestId {
        self.tracker.nest_of(tid)
    }

    /// The time by which `read` should be called. A program without marks needs no wake-up.
    pub fn deadline(&self) -> Option<Instant> {
        self.next_read
    }

    /// Reads the marks that have come, and gives `announce` their transitions.
    pub fn read(&mut self, clock: &dyn Clock, announce: impl FnMut(&[Transition])) {
        let pieces = self.read_pieces(MOST_PIECES, clock, announce);

        let now = clock.now();
        let pause = match pieces {
            MOST_PIECES => Some(Duration::ZERO),
            _ if self.gate.as_ref().is_some_and(Gate::is_following) => Some(GATE_EVERY),
            0 => None,
            _ => Some(READ_EVERY),
        };
        self.next_read = pause.map(|pause| now + pause);

        if let Some(gate) = self.gate.as_mut().filter(|gate| gate.is_following())
            && self.next_gate_look <= now
        {
            gate.look(is_asleep);
            self.next_gate_look = now + GATE_LOOK_EVERY;
        }
        if self.next_look <= now {
            self.tracker
                .look_at_threads(clock.monotonic_ns(), sys::task_exists);
            self.next_look = now + LOOK_EVERY;
        }
    }

    /// Reads all the marks that are left, at the end of the run.
    pub fn read_rest(&mut self, clock: &dyn Clock, announce: impl FnMut(&[Transition])) {
        let bytes = self.file.as_ref().map_or(0, MarkFile::close);
        if bytes > 0 {
            self.read_pieces((bytes as usize).div_ceil(PIECE_BYTES) + 1, clock, announce);
        }
    }

    /// Reads up to `most` pieces, and gives their number.
    fn read_pieces(
        &mut self,
        most: usize,
        clock: &dyn Clock,
        mut announce: impl FnMut(&[Transition]),
    ) -> usize {
        let Some(file) = &mut self.file else { return 0 };
        for pieces in 0..most {
            // One byte will do to find out whether the program makes marks at all.
            let mut first = [0];
            let buffer = if self.piece.is_empty() {
                &mut first
            } else {
                &mut self.piece[..]
            };
            let length = file.read(buffer);
            if length == 0 {
                return pieces;
            }
            let now_ns = clock.monotonic_ns();
            self.tracker.run = Some(self.began_ns..=now_ns);
            self.transitions.clear();
            self.tracker.read(&buffer[..length], &mut self.transitions);
            self.piece.resize(PIECE_BYTES, 0);

            // A time in the future would upset the order of the samples.
            for transition in &mut self.transitions {
                transition.time_ns = transition
                    .time_ns
                    .clamp(self.began_ns, now_ns.max(self.began_ns));
                if let Some(gate) = &mut self.gate {
                    gate.follow(*transition);
                }
            }
            announce(&self.transitions);
        }
        most
    }

    /// Whether the probes should observe from now on, if there is a gate.
    pub fn gate_state(&mut self, clock: &dyn Clock) -> Option<Switch> {
        Some(self.gate.as_mut()?.state_from(clock.monotonic_ns()))
    }

    /// Gives the results of a run that ended at `ended_ns`. Its `time` loses what is not the selected
    /// region's.
    pub fn finish(mut self, ended_ns: u64, time: &mut Time) -> Marked {
        let mut totals = self.tracker.finish(self.began_ns..=ended_ns);
        if let Some(name) = &self.selected
            && totals.records().is_empty()
        {
            let message = format!("The program marked no region called `{name}`.");
            let fix = "Without --region, the output lists the regions that it marks.";
            totals
                .notes
                .push(Note::new(NoteCode::NoSuchRegion, message).with_fix(fix));
        }

        let mut why_uncounted = None;
        if let Some(gate) = &mut self.gate {
            gate.state_from(ended_ns);
            match gate.judge(totals.seconds(), time.cpu_s().unwrap_or(0.0)) {
                Ok(note) => totals.notes.extend(note),
                Err(reason) => {
                    *time = Time {
                        elapsed_s: gate.inside_s(),
                        ..Time::default()
                    };
                    why_uncounted = Some(reason);
                }
            }
        }
        Marked {
            totals,
            why_uncounted,
        }
    }
}

/// Whether a thread is known to be blocked. /proc finds any thread by its own id alone.
fn is_asleep(tid: u32) -> bool {
    let stat = procfs::thread_stat(Thread { pid: tid, tid });
    stat.is_some_and(|stat| matches!(stat.state, 'S' | 'D'))
}
