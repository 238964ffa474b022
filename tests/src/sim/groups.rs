//! The open groups, and the time that each gets on the counters.
//!
//! The kernel's rotation has no tick here: each order of the groups gets an equal part of any stretch of time, so that
//! a result does not depend on how busy the host is.

use super::{
    Settings,
    chips::GENERAL,
    rules::{Event, fit},
    samples::{self, Records, SimRing},
};
use shared::kernel::{Group, Member, Options, PerfTarget, Reading, Ring};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::fd::AsRawFd,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

/// A group is measured once so many reads have found that it ran.
const ENOUGH_READS: usize = 8;

/// A system call that fails.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    /// How many go before it.
    pub after: usize,
    pub errno: i32,
    /// All later ones fail too.
    pub lasts: bool,
}

struct Open {
    events: Vec<Event>,
    /// The task and the CPU. Only groups with the same compete for counters.
    context: (Option<u32>, Option<u32>),
    options: Options,
    is_on: bool,
    /// It is pinned, and has lost its counters.
    is_evicted: bool,
    enabled_ns: f64,
    running_ns: f64,
    /// Its running time at each read that found it changed.
    progress: BTreeSet<u64>,
}

impl Open {
    fn hardware(&self) -> Option<&Event> {
        self.events.iter().find(|event| event.pmu.is_some())
    }
}

pub struct State {
    settings: Settings,
    fault: Option<Fault>,
    /// The file that tells the workload to end.
    measured: PathBuf,
    groups: BTreeMap<usize, Open>,
    /// By their descriptors.
    rings: BTreeMap<i32, Records>,
    clock: Instant,
    pub calls: usize,
    pub refusals: Vec<&'static str>,
    pub opened: Vec<shared::kernel::Attr>,
}

impl State {
    pub fn new(settings: Settings, fault: Option<Fault>, measured: PathBuf) -> Self {
        let (groups, rings, refusals, opened) = Default::default();
        Self {
            settings,
            fault,
            measured,
            groups,
            rings,
            clock: Instant::now(),
            calls: 0,
            refusals,
            opened,
        }
    }

    pub fn open_groups(&self) -> usize {
        self.groups.len()
    }

    /// What each system call begins with: time passes, and it may fail.
    pub fn call(&mut self) -> io::Result<()> {
        self.advance();
        self.calls += 1;
        let strikes = |fault: &Fault| {
            self.calls == fault.after + 1 || (fault.lasts && self.calls > fault.after)
        };
        self.fault.filter(strikes).map_or(Ok(()), |fault| {
            Err(io::Error::from_raw_os_error(fault.errno))
        })
    }

    /// Gives the group's id. A task is taken to be running, and to have called exec.
    pub fn add(&mut self, events: Vec<Event>, place: PerfTarget, options: Options) -> usize {
        let context = match place {
            PerfTarget::Task { tid, cpu, .. } => (Some(tid), cpu),
            PerfTarget::Cpu(cpu) | PerfTarget::Cgroup { cpu, .. } => (None, Some(cpu)),
        };
        let (is_on, is_evicted, progress) = (options.start_on_exec, false, BTreeSet::new());
        let group = Open {
            events,
            context,
            options,
            is_on,
            is_evicted,
            enabled_ns: 0.0,
            running_ns: 0.0,
            progress,
        };
        self.groups.insert(self.calls, group);
        self.calls
    }

    fn advance(&mut self) {
        let before = std::mem::replace(&mut self.clock, Instant::now());
        // A stall of the host must not pass for a long time between two calls.
        let ns = (self.clock - before).as_nanos().clamp(1000, 2_000_000) as f64;
        let mut rivals = BTreeMap::<_, Vec<&mut Open>>::new();
        for group in self
            .groups
            .values_mut()
            .filter(|group| group.is_on && !group.is_evicted)
        {
            rivals
                .entry((group.context, group.hardware().and_then(|event| event.pmu)))
                .or_default()
                .push(group);
        }
        rivals
            .into_values()
            .for_each(|groups| share_out(groups, ns, self.settings));
    }
}

/// Pinned groups go first; the others follow, up to the first that does not fit.
fn share_out(mut groups: Vec<&mut Open>, ns: f64, settings: Settings) {
    groups.iter_mut().for_each(|group| group.enabled_ns += ns);
    let core = groups[0].hardware().and_then(|event| event.core);
    // A task's groups stay enabled while it runs on another kind of core.
    let ns = ns
        * core
            .filter(|_| groups[0].context.0.is_some())
            .map_or(1.0, |core| core.share);
    let mut held = Vec::new();
    if let Some(core) = core {
        held.extend(
            settings
                .watchdog
                .then(|| Event::holding(core, (core.counters)(core.cycles))),
        );
        held.extend(vec![Event::holding(core, GENERAL); settings.taken]);
    }
    let (pinned, mut flexible): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|group| group.options.pinned);
    for group in pinned {
        group.is_evicted = !fit(held.iter().chain(&group.events));
        if !group.is_evicted {
            held.extend(&group.events);
            group.running_ns += ns;
        }
    }
    let orders = flexible.len();
    for _ in 0..orders {
        let mut placed = held.clone();
        for group in &mut flexible {
            placed.extend(&group.events);
            if !fit(placed.iter()) {
                break;
            }
            group.running_ns += ns / orders as f64;
        }
        flexible.rotate_left(1);
    }
}

pub struct Handle {
    pub id: usize,
    pub state: Arc<Mutex<State>>,
}

impl Handle {
    fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock().unwrap();
        state.call().map(|()| state)
    }

    fn switch(&self, on: bool) -> io::Result<()> {
        let mut state = self.call()?;
        let group = state.groups.get_mut(&self.id).unwrap();
        (group.is_on, group.is_evicted) = (on, false);
        Ok(())
    }

    /// Each event, with the id of its records.
    fn events(&self, group: &Open) -> Vec<(u64, Event)> {
        (self.id as u64 * 1000..)
            .zip(group.events.iter().copied())
            .collect()
    }
}

impl Group for Handle {
    fn enable(&mut self) -> io::Result<()> {
        self.switch(true)
    }

    fn disable(&mut self) -> io::Result<()> {
        self.switch(false)
    }

    fn read(&mut self, into: &mut Reading) -> io::Result<()> {
        let mut state = self.call()?;
        let group = state.groups.get_mut(&self.id).unwrap();
        if group.is_evicted {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let counts = group
            .events
            .iter()
            .map(|event| (event.per_ns * group.running_ns) as u64)
            .collect();
        *into = Reading {
            enabled_ns: group.enabled_ns as u64,
            running_ns: group.running_ns as u64,
            counts,
        };
        group.progress.insert(into.running_ns);
        if state
            .groups
            .values()
            .all(|group| group.hardware().is_none() || group.progress.len() > ENOUGH_READS)
        {
            fs::write(&state.measured, "")?;
        }
        Ok(())
    }

    fn members(&self) -> Vec<Member> {
        let group = &self.state.lock().unwrap().groups[&self.id];
        let Some(recording) = group.options.recording else {
            return Vec::new();
        };
        let member = |(id, event): (u64, Event)| Member {
            id,
            attr: samples::attr_bytes(&event.attr, recording),
        };
        self.events(group).into_iter().map(member).collect()
    }

    fn map(&mut self, _bytes: usize) -> io::Result<Box<dyn Ring>> {
        let ring = SimRing::new()?;
        self.call()?
            .rings
            .insert(ring.fd().as_raw_fd(), ring.records.clone());
        Ok(Box::new(ring))
    }

    fn redirect(&mut self, ring: &dyn Ring) -> io::Result<()> {
        let state = self.call()?;
        let group = &state.groups[&self.id];
        let recording = group.options.recording.ok_or(io::ErrorKind::InvalidInput)?;
        let mut records = state.rings[&ring.fd().as_raw_fd()].lock().unwrap();
        for (id, _) in self.events(group) {
            records.extend(samples::records(
                id,
                group.context.0.unwrap_or(1),
                recording,
            ));
        }
        Ok(())
    }

    fn lost(&mut self) -> io::Result<Vec<u64>> {
        Ok(vec![0; self.call()?.groups[&self.id].events.len()])
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // After a failed assertion, the lock may be poisoned.
        if let Ok(mut state) = self.state.lock() {
            state.advance();
            state.groups.remove(&self.id);
        }
    }
}
