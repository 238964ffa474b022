//! An open group, and the system calls on it.

use super::{
    Bottleneck,
    rules::Event,
    samples::{self, Overflow, RecordWriter, SimRing},
    state::State,
};
use shared::kernel::{Group, Member, Options, PerfTarget, Reading, Ring};
use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

/// The process that CPU-wide events see. No real one has so large an id.
const WORKLOAD_PID: u32 = 5_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Off,
    AwaitsExec,
    On,
    /// It is pinned, and has lost its counters.
    Evicted,
}

/// A time in which the program does one thing.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub bottleneck: Bottleneck,
    pub length: Duration,
    pub end: Duration,
    /// Whether it runs in kernel mode, where modes are simulated.
    pub in_kernel: Option<bool>,
    /// The clock of cgroups runs.
    pub has_cgroup_clock: bool,
}

pub struct OpenGroup {
    pub events: Vec<Event>,
    /// The task that it observes, unless it observes all.
    pub tid: Option<u32>,
    cpu: Option<u32>,
    is_on_cgroup: bool,
    /// New tasks get a copy of it.
    pub is_inherited: bool,
    pub options: Options,
    pub status: Status,
    /// The id of the leader's records. Those of the other events count up from it.
    pub first_id: u64,
    /// Where its records go, once they are redirected.
    pub writer: Option<RecordWriter>,
    /// Whether it has yet to report the program's mapping.
    pub owes_mapping: bool,
    enabled_ns: f64,
    running_ns: f64,
    counts: Vec<f64>,
    overflows: Vec<Overflow>,
}

impl OpenGroup {
    pub fn new(events: Vec<Event>, target: PerfTarget, options: Options, first_id: u64) -> Self {
        let tid = match target {
            PerfTarget::Task { tid, .. } => Some(tid),
            PerfTarget::Cpu(_) | PerfTarget::Cgroup { .. } => None,
        };
        Self {
            tid,
            cpu: target.cpu(),
            is_on_cgroup: matches!(target, PerfTarget::Cgroup { .. }),
            is_inherited: matches!(target, PerfTarget::Task { inherit: true, .. }),
            options,
            status: if options.start_on_exec {
                Status::AwaitsExec
            } else {
                Status::Off
            },
            first_id,
            writer: None,
            owes_mapping: options.recording.is_some_and(|it| it.side_band),
            enabled_ns: 0.0,
            running_ns: 0.0,
            counts: vec![0.0; events.len()],
            overflows: vec![Overflow::on(target.cpu()); events.len()],
            events,
        }
    }

    /// Its first event that needs a counter.
    pub fn hardware(&self) -> Option<&Event> {
        self.events.iter().find(|event| event.pmu.is_some())
    }

    pub fn can_run_on(&self, cpu: u32) -> bool {
        let core = self.hardware().and_then(|event| event.core);
        self.cpu.is_none_or(|own| own == cpu) && core.is_none_or(|core| core.cpus.contains(&cpu))
    }

    /// Books a stretch of time, for `share` of which the group had counters.
    pub fn run(&mut self, stretch: Stretch, share: f64) {
        let Stretch {
            bottleneck,
            length,
            end,
            ..
        } = stretch;
        let running_ns = length.as_nanos() as f64 * share;
        if stretch.has_cgroup_clock || !self.is_on_cgroup {
            self.enabled_ns += length.as_nanos() as f64;
            self.running_ns += running_ns;
        }

        // The end itself belongs to the next stretch.
        let last_ns = end.as_nanos() as u64 - 1;
        for (index, event) in self.events.iter().enumerate() {
            let exclude = event.attr.exclude;
            // The tool's own thread runs in both modes.
            match stretch.in_kernel.filter(|_| self.tid != Some(0)) {
                Some(true) if exclude.kernel => continue,
                Some(false) if exclude.user => continue,
                _ => {}
            }
            self.counts[index] += event.per_ns(bottleneck) * running_ns;
            let Some(writer) = &self.writer else {
                continue;
            };
            for sample in self.overflows[index].run(event, bottleneck, running_ns) {
                writer.write_sample(self.first_id + index as u64, last_ns, &sample);
            }
        }
    }
}

/// What the product holds of a group.
pub struct Handle {
    pub id: usize,
    pub state: Arc<Mutex<State>>,
    /// A real descriptor for each event, so that the limit on them holds.
    pub _descriptors: Vec<OwnedFd>,
}

impl Handle {
    fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock().unwrap();
        state.call()?;
        Ok(state)
    }

    fn switch(&self, state: &mut State, status: Status) {
        if state.group(self.id).status != status {
            state.spend(state.settings.trap_cost);
            state.group(self.id).status = status;
        }
    }
}

impl Group for Handle {
    fn enable(&mut self) -> io::Result<()> {
        let mut state = self.call()?;
        self.switch(&mut state, Status::On);
        Ok(())
    }

    fn disable(&mut self) -> io::Result<()> {
        let mut state = self.call()?;
        if state.group(self.id).status != Status::AwaitsExec {
            self.switch(&mut state, Status::Off);
        }
        Ok(())
    }

    fn read(&mut self, into: &mut Reading) -> io::Result<()> {
        let mut state = self.call()?;
        let group = state.group(self.id);
        if group.status == Status::Evicted {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        *into = Reading {
            enabled_ns: group.enabled_ns.round() as u64,
            running_ns: group.running_ns.round() as u64,
            counts: group.counts.iter().map(|it| it.round() as u64).collect(),
        };
        Ok(())
    }

    fn members(&self) -> Vec<Member> {
        let mut state = self.state.lock().unwrap();
        let group = state.group(self.id);
        let Some(recording) = group.options.recording else {
            return Vec::new();
        };
        let events = group.events.iter().zip(group.first_id..);
        events
            .map(|(event, id)| Member {
                id,
                attr: samples::attr_bytes(&event.attr, recording),
            })
            .collect()
    }

    fn map(&mut self, _bytes: usize) -> io::Result<Box<dyn Ring>> {
        let ring = SimRing::new(self.state.clone())?;
        self.call()?
            .rings
            .insert(ring.fd().as_raw_fd(), ring.records.clone());
        Ok(Box::new(ring))
    }

    fn redirect(&mut self, ring: &dyn Ring) -> io::Result<()> {
        let mut state = self.call()?;
        let ring = state.rings[&ring.fd().as_raw_fd()].clone();
        let group = state.group(self.id);
        group.writer = Some(RecordWriter {
            ring,
            recording: group.options.recording.ok_or(io::ErrorKind::InvalidInput)?,
            pid: group.tid.unwrap_or(WORKLOAD_PID),
            cpu: group.cpu.ok_or(io::ErrorKind::InvalidInput)?,
        });
        Ok(())
    }

    fn lost(&mut self) -> io::Result<Vec<u64>> {
        Ok(vec![0; self.call()?.group(self.id).events.len()])
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // After a failed assertion, the lock may be poisoned.
        if let Ok(mut state) = self.state.lock() {
            state.groups.remove(&self.id);
        }
    }
}
