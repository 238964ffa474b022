//! The blocked time of all threads, by the place of the wait.

use super::{
    calls,
    look::{Account, Call},
};
use crate::collect::NodeId;
use rustc_hash::FxHashMap;
use shared::{probe::regions::NestId, record::WaitKind, target::Thread};
use std::{
    borrow::Cow,
    cmp::Reverse,
    ops::Range,
    time::{Duration, Instant},
};

/// The most threads that a place names as its waiters, and as the holders of its lock.
pub(super) const MOST_NAMED: usize = 4;
/// The most entries in each table of what looks have found, which are only there to save work.
const MOST_REMEMBERED: usize = 4096;

/// From this many threads in succession, the threads of a place come and go with the work.
const LEAST_IN_SUCCESSION: f64 = 3.0;

/// The index of a [`WaitPlace`] in [`Totals::places`].
pub(super) type PlaceId = usize;

/// A place in the code at which threads wait, and what for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct WaitPlace {
    pub call: Cow<'static, str>,
    pub kind: WaitKind,
    /// There is no stack of a thread that we may not trace.
    pub stack: Option<NodeId>,
    /// The regions that the threads were in.
    pub nest: NestId,
}

/// The waits at one place.
#[derive(Debug, Clone, Default)]
pub(super) struct PlaceTotal {
    pub blocked_ns: i64,
    /// The blocked time, with that of each thread weighed by how much that thread ran. A thread
    /// that does the program's work holds it up by waiting, and one that only stands by does not.
    weight: f64,
    pub thread_count: u32,
    /// The time for which those threads were watched, added up.
    watched: Duration,
    /// The time from the first of them to the end of the last.
    span: Option<Range<Instant>>,
    /// The threads that waited longest, each with its time.
    pub waiters: Vec<(i64, String)>,
    /// The threads that were seen to hold the lock, each with the number of looks.
    pub holders: Vec<(u64, Thread, String)>,
}

#[derive(Default)]
pub(super) struct Totals {
    pub places: Vec<(WaitPlace, PlaceTotal)>,
    /// The weight of a nanosecond of the thread that ran most.
    most_effort: f64,
    ids: FxHashMap<WaitPlace, PlaceId>,
    /// The place of each call that was classified, by its number, its stack and its arguments.
    by_arguments: FxHashMap<(i64, NodeId, [u64; 3]), PlaceId>,
    /// The latest place of each call, by its number and its registers.
    by_registers: FxHashMap<(i64, u64, u64), PlaceId>,
}

/// The waits of one living thread.
pub(super) struct ThreadWaits {
    blocked_ns: FxHashMap<PlaceId, i64>,
    name: String,
    /// Its CPU time when we began to watch it.
    ran_before_ns: i64,
}

impl Totals {
    pub fn place(&self, id: PlaceId) -> &WaitPlace {
        &self.places[id].0
    }

    pub fn add_place(&mut self, place: WaitPlace) -> PlaceId {
        *self.ids.entry(place).or_insert_with_key(|place| {
            self.places.push((place.clone(), PlaceTotal::default()));
            self.places.len() - 1
        })
    }

    /// The same place in the code, within these regions.
    pub fn within(&mut self, id: PlaceId, nest: NestId) -> PlaceId {
        if self.place(id).nest == nest {
            return id;
        }
        self.add_place(WaitPlace {
            nest,
            ..self.place(id).clone()
        })
    }

    /// The place of a call with this stack. `kind` reads several files, and is asked only once for
    /// the same arguments.
    pub fn place_of(
        &mut self,
        call: &Call,
        stack: NodeId,
        kind: impl FnOnce() -> WaitKind,
    ) -> PlaceId {
        if self.by_arguments.len().max(self.by_registers.len()) > MOST_REMEMBERED {
            self.by_arguments.clear();
            self.by_registers.clear();
        }

        let [first, second, third, ..] = call.arguments;
        let key = (call.number, stack, [first, second, third]);
        let id = match self.by_arguments.get(&key) {
            Some(&id) => id,
            None => {
                let name = calls::describe(call.number).0;
                self.add_place(WaitPlace {
                    call: name,
                    kind: kind(),
                    stack: Some(stack),
                    nest: NestId::OUTSIDE,
                })
            }
        };
        self.by_arguments.insert(key, id);
        self.by_registers
            .insert((call.number, call.sp, call.pc), id);
        id
    }

    /// The place at which a call with the same registers was last seen.
    pub fn last_place_of(&self, call: &Call) -> Option<PlaceId> {
        self.by_registers
            .get(&(call.number, call.sp, call.pc))
            .copied()
    }

    pub fn add_holder(&mut self, id: PlaceId, holder: Thread) {
        let holders = &mut self.places[id].1.holders;
        if let Some((looks, ..)) = holders.iter_mut().find(|(_, thread, _)| *thread == holder) {
            *looks += 1;
            return;
        }

        // A newcomer takes the place of the rarest, so that a later main holder is still found.
        holders.sort_by_key(|(looks, ..)| Reverse(*looks));
        holders.truncate(2 * MOST_NAMED);
        holders.push((1, holder, label(holder)));
    }

    /// Adds the waits of a thread that is no longer watched. `account` is its last.
    pub fn add_thread(
        &mut self,
        waits: ThreadWaits,
        account: Option<Account>,
        watched: Range<Instant>,
    ) {
        // The square root keeps a thread's start-up from outweighing the work of lighter ones.
        let ran_ns = account.map_or(0, |account| account.ran_ns - waits.ran_before_ns);
        let effort = (ran_ns.max(1) as f64).sqrt();
        self.most_effort = self.most_effort.max(effort);

        for (id, blocked_ns) in waits.blocked_ns {
            if blocked_ns <= 0 {
                continue;
            }
            let total = &mut self.places[id].1;
            total.blocked_ns += blocked_ns;
            total.weight += blocked_ns as f64 * effort;
            total.thread_count += 1;
            total.watched += watched.end - watched.start;
            let span = total.span.get_or_insert(watched.clone());
            *span = span.start.min(watched.start)..watched.end;
            total.waiters.push((blocked_ns, waits.name.clone()));
            total
                .waiters
                .sort_by_key(|(blocked_ns, _)| Reverse(*blocked_ns));
            total.waiters.truncate(MOST_NAMED);
        }
    }

    /// The blocked seconds at a place, of which a thread's count less the less that thread ran.
    /// Threads that come and go, as one for each request does, never stand by, and count in full.
    pub fn weighted_s(&self, total: &PlaceTotal) -> f64 {
        if total.threads_in_succession() >= LEAST_IN_SUCCESSION {
            total.blocked_ns as f64 / 1e9
        } else {
            total.weight / self.most_effort / 1e9
        }
    }
}

impl PlaceTotal {
    /// How many of its threads followed one another. Those of a pool, which live together, are one.
    fn threads_in_succession(&self) -> f64 {
        let Some(span) = &self.span else { return 0.0 };
        let at_once = self.watched.div_duration_f64(span.end - span.start);
        f64::from(self.thread_count) / at_once.max(1.0)
    }
}

impl ThreadWaits {
    pub fn new(account: Option<Account>) -> Self {
        Self {
            blocked_ns: FxHashMap::default(),
            name: String::new(),
            ran_before_ns: account.map_or(0, |account| account.ran_ns),
        }
    }

    pub fn add(&mut self, place: Option<PlaceId>, blocked_ns: i64) {
        if let Some(place) = place {
            *self.blocked_ns.entry(place).or_default() += blocked_ns;
        }
    }

    /// Reads the thread's name if it is new at this place, since it may have renamed itself.
    pub fn learn_name(&mut self, thread: Thread, place: PlaceId) {
        if !self.blocked_ns.contains_key(&place) {
            self.name = label(thread);
        }
    }
}

/// A thread's name and id, as a scope spells them.
fn label(thread: Thread) -> String {
    format!("{}-{}", thread.name().unwrap_or_default(), thread.tid)
}
