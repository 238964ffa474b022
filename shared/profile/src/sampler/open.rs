//! Requests into open groups, stepping down where the kernel refuses.

use super::{
    SampleRequest, SamplerOptions, Stopwatch, branches::explain_no_records, clock_stands_in,
    options::plain_recording, rings::Rings,
};
use crate::decode::{SampledEvent, StandIn, branch_filter, field};
use shared::{
    Error, Result,
    catalog::SOFTWARE,
    event::Event,
    kernel::{Attr, Group, Options, PerfTarget, Period, Recording, Switch},
    machine::explain,
    open::{Breakdown, Opener, Placement, Refused, user_only_note},
    record::{Note, NoteCode},
    target::Subject,
};
use std::{mem, ops::Range, time::Instant};

/// The PMU that takes AMD's precise samples.
const IBS: &str = "ibs_op";
/// The bit of `rsp` in a mask of registers.
const X86_STACK_POINTER: u64 = 1 << 7;

/// One request, open at each of its places.
pub(super) struct OpenRequest {
    /// The events, as the kernel accepted them.
    pub events: Vec<Event>,
    /// The group at each place, with its CPU.
    pub groups: Vec<(Option<u32>, Box<dyn Group>)>,
    /// The index of the first of its events among those of the recording.
    pub first_event: usize,
    is_cycles: bool,
    pub stands_in: Option<StandIn>,
    pub is_for_trees: bool,
    /// Whether it should sample while the run is being observed.
    pub wanted: Switch,
    pub time_on: Stopwatch,
    /// The part of that time in which it had the PMU. It is measured at the end.
    pub running_share: f64,
    /// The command's exec starts it, so we must not.
    awaits_exec: bool,
    /// How it had to step down, if it was added during the run.
    pub notes: Vec<Note>,
}

impl OpenRequest {
    pub fn indexes(&self) -> Range<usize> {
        self.first_event..self.first_event + self.events.len()
    }

    pub fn needs_counter(&self) -> bool {
        needs_counter(&self.events)
    }

    pub fn has_side_band(&self) -> bool {
        self.events.contains(&dummy())
    }

    /// What a decoder must know of its events.
    pub fn sampled_events(&self) -> Vec<SampledEvent> {
        let mut sampled: Vec<_> = self
            .events
            .iter()
            .map(|event| SampledEvent {
                name: event.name.clone(),
                pmu: event.pmu.clone(),
                is_known_as_cycles: self.is_cycles,
                stands_in: self.stands_in,
                is_for_trees: self.is_for_trees,
                ..SampledEvent::default()
            })
            .collect();

        for (_, group) in &self.groups {
            for (event, member) in sampled.iter_mut().zip(group.members()) {
                event.ids.push(member.id);
                event.attr = member.attr;
            }
        }
        sampled
    }

    /// Samples from now on if it is wanted and the run is being observed, and else stops.
    pub fn switch(&mut self, observing: Switch, now: Instant) -> Result<()> {
        let switch = if self.wanted == Switch::On {
            observing
        } else {
            Switch::Off
        };
        if switch == self.time_on.state() {
            return Ok(());
        }
        self.time_on.switch(switch, now);
        if mem::take(&mut self.awaits_exec) {
            return Ok(());
        }

        for (_, group) in &mut self.groups {
            switch.apply(&mut **group).map_err(|error| {
                Error::unmeasurable(format!("cannot start or stop sampling: {error}"))
            })?;
        }
        Ok(())
    }

    /// Closes its groups. Gives the id of each event that lost records, with their number.
    pub fn close(&mut self) -> Vec<(u64, u64)> {
        let mut losses = Vec::new();
        for (_, mut group) in mem::take(&mut self.groups) {
            let lost = group.lost().unwrap_or_default();
            for (member, count) in group.members().iter().zip(lost) {
                if count > 0 {
                    losses.push((member.id, count));
                }
            }
        }
        losses
    }
}

fn needs_counter(events: &[Event]) -> bool {
    events.iter().any(|event| event.pmu != SOFTWARE)
}

/// The event that carries a side band.
fn dummy() -> Event {
    Event {
        name: "dummy:u".into(),
        pmu: SOFTWARE.into(),
        attr: Attr::DUMMY,
        ..Event::default()
    }
}

/// Opens a sampler's events.
pub(super) struct EventOpener<'a> {
    pub opener: Opener<'a>,
    pub options: &'a SamplerOptions,
    /// The optional parts of a recording that this kernel has not refused.
    pub features: Recording,
    /// The events that are wanted from the start are started by the command's exec.
    pub start_on_exec: bool,
    /// The offline CPUs on which threads get events too, in case they come online.
    pub late_cpus: Vec<u32>,
    pub notes: Vec<Note>,
}

impl<'a> EventOpener<'a> {
    /// The most descriptors that the requests, the side band and the rings take.
    pub fn descriptors(&self) -> u64 {
        let mut events = self.side_band_targets().len();
        for request in &self.options.requests {
            events += request.events.len() * self.targets(&request.events[0].pmu).len();
        }
        let cpus = self.opener.machine.online.len() + self.late_cpus.len();
        events as u64 + Rings::descriptors_for(cpus as u64)
    }

    /// Opens the event that reports mappings, names, forks and exits. It also learns which features
    /// this kernel has.
    pub fn side_band(&mut self) -> Result<OpenRequest> {
        let targets = self.side_band_targets();
        let with_memory_data = self.options.requests.iter().any(|it| it.with_memory_data);

        loop {
            let mut recording = self.options.recording(with_memory_data, self.features)?;
            recording.side_band = true;
            let refused = match self.try_open(vec![dummy()], &targets, recording, Switch::On) {
                Ok(opened) => return Ok(opened),
                Err(refused) => refused,
            };

            // The newest feature goes first.
            let is_invalid = refused.error.raw_os_error() == Some(libc::EINVAL);
            if is_invalid && self.features.count_lost {
                self.features.count_lost = false;
            } else if is_invalid && self.features.build_ids {
                self.features.build_ids = false;
            } else {
                return Err(explain(
                    &refused.error,
                    &Attr::DUMMY,
                    refused.target,
                    self.opener.machine,
                ));
            }
        }
    }

    /// Opens the options' requests, or else their fallback. It fails only if nothing opens.
    pub fn all_requests(&mut self) -> Result<Vec<OpenRequest>> {
        let mut opened = Vec::new();
        let mut errors = Vec::new();
        for request in &self.options.requests {
            match self.request_from_start(request) {
                Ok(request) => opened.extend(request),
                Err(error) => errors.push(error),
            }
        }

        if opened.is_empty() {
            let Some(fallback) = &self.options.fallback else {
                return Err(errors.into_iter().next().unwrap_or_else(nowhere));
            };
            // Cycles come last, and it is their place that the fallback takes.
            let cause = errors.pop().unwrap_or_else(nowhere);
            log::debug!("stepping down to {}: {cause}", fallback.name());
            self.notes.push(clock_stands_in(&cause.message));
            opened.push(self.request_from_start(fallback)?.ok_or_else(nowhere)?);
        }

        for error in errors {
            self.notes
                .push(Note::from_error(NoteCode::EventSkipped, error));
        }
        Ok(opened)
    }

    fn request_from_start(&mut self, request: &SampleRequest) -> Result<Option<OpenRequest>> {
        let waits_for_counters = needs_counter(&request.events);
        let wanted = if waits_for_counters {
            self.options.counters_wanted
        } else {
            Switch::On
        };
        self.request(request, wanted)
    }

    /// Opens a request, with less precision or without the kernel if need be. Gives None if its PMU
    /// has no place in the subject.
    pub fn request(
        &mut self,
        request: &SampleRequest,
        wanted: Switch,
    ) -> Result<Option<OpenRequest>> {
        let machine = self.opener.machine;
        let mut targets = self.targets(&request.events[0].pmu);
        let mut recording = if request.is_for_trees {
            plain_recording(self.features)
        } else {
            self.options
                .recording(request.with_memory_data, self.features)?
        };
        if self.options.wanted.branches && !request.is_for_trees {
            recording.sample_type |= field::BRANCH_STACK;
            recording.branch_filter = branch_filter::ANY;
        }
        if request.with_retire_latency {
            recording.sample_type |= field::WEIGHT_STRUCT;
        }
        // Only precise samples tell of their data and latencies.
        let least_precision = u8::from(request.with_memory_data || request.with_retire_latency);

        let mut events = request.events.clone();
        let mut notes = request.notes.clone();
        for event in &mut events {
            notes.extend(self.limit_rate(event));
        }
        if request.with_side_band {
            recording.side_band = true;
            events.push(dummy());
        }
        if events.iter().any(|event| event.reads_group) {
            recording.sample_type |= field::READ;
            notes.extend(self.limit_inheritance(&mut targets));
        }

        let mut first_error = None;
        loop {
            let refused = match self.try_open(events.clone(), &targets, recording, wanted) {
                Ok(opened) if opened.groups.is_empty() => return Ok(None),
                Ok(opened) => {
                    self.notes.extend(notes);
                    for (asked, got) in request.events.iter().zip(&events) {
                        self.note_steps_down(asked, got);
                    }
                    return Ok(Some(OpenRequest {
                        is_cycles: request.is_cycles,
                        stands_in: request.stands_in,
                        is_for_trees: request.is_for_trees,
                        ..opened
                    }));
                }
                Err(refused) => refused,
            };

            let Event {
                name, pmu, attr, ..
            } = &mut events[refused.member];
            let error = explain(&refused.error, attr, refused.target, machine).at(&name);
            match refused.error.raw_os_error() {
                Some(libc::EACCES) if !attr.exclude.kernel && !attr.exclude.user => {
                    log::debug!("{name}: stepping down to user mode");
                    attr.exclude.kernel = true;
                    attr.exclude.hypervisor = true;
                }
                Some(libc::EOPNOTSUPP | libc::EINVAL | libc::ENOENT | libc::ENXIO)
                    if attr.precise_ip > least_precision =>
                {
                    attr.precise_ip -= 1;
                    log::debug!("{name}: stepping down to precise level {}", attr.precise_ip);
                    first_error.get_or_insert(error);
                }
                Some(libc::EOPNOTSUPP) if self.options.wanted.branches => {
                    return Err(explain_no_records(machine, pmu).at(&name));
                }
                // Where precision is a must, its refusal is the cause.
                _ if least_precision > 0 => return Err(first_error.unwrap_or(error)),
                _ => return Err(error),
            }
        }
    }

    /// The places for an event of this PMU: each thread or cgroup, on each CPU.
    fn targets(&self, pmu: &str) -> Vec<PerfTarget<'a>> {
        let core = self.opener.machine.pmu(pmu).filter(|pmu| pmu.core);
        let scopes = self
            .opener
            .targets(core, Breakdown::None, Placement::EachCpu);
        let mut targets: Vec<_> = scopes.into_iter().flat_map(|scope| scope.targets).collect();

        for &cpu in &self.late_cpus {
            if core.is_none_or(|pmu| pmu.serves(cpu)) {
                targets.extend(self.opener.threads.iter().map(|thread| PerfTarget::Task {
                    tid: thread.tid,
                    cpu: Some(cpu),
                    inherit: true,
                }));
            }
        }
        targets
    }

    /// A process may map its code on another CPU than those observed, or before it joins the cgroup.
    fn side_band_targets(&self) -> Vec<PerfTarget<'a>> {
        match self.opener.subject {
            Subject::Command { .. } | Subject::Tasks => self.targets(SOFTWARE),
            Subject::Cpus(_) | Subject::Cgroups { .. } => self
                .opener
                .machine
                .online
                .iter()
                .map(|&cpu| PerfTarget::Cpu(cpu))
                .collect(),
        }
    }

    /// Lowers an event's frequency to the kernel's maximum.
    fn limit_rate(&self, event: &mut Event) -> Option<Note> {
        let Some(Period::Hertz(asked)) = event.attr.period else {
            return None;
        };
        let most = shared::machine::max_sample_rate(self.opener.machine.root()?)?;
        if asked <= most {
            return None;
        }

        event.attr.period = Some(Period::Hertz(most));
        let message = format!(
            "{} is sampled at {most} Hz, not {asked}: that is kernel.perf_event_max_sample_rate.",
            event.name
        );
        let fix = format!("sudo sysctl kernel.perf_event_max_sample_rate={asked}");
        Some(Note::new(NoteCode::RateLimited, message).with_fix(fix))
    }

    /// Keeps a group that is read at each sample to the present threads, as Linux before 6.12
    /// demands.
    fn limit_inheritance(&self, targets: &mut [PerfTarget]) -> Option<Note> {
        let recording = Recording {
            sample_type: field::TID | field::READ,
            ..Recording::default()
        };
        let options = Options {
            recording: Some(recording),
            ..Options::default()
        };
        let ourselves = PerfTarget::Task {
            tid: 0,
            cpu: None,
            inherit: true,
        };
        let trial = self.opener.kernel.open(&[Attr::DUMMY], ourselves, &options);
        let is_refused = trial.is_err_and(|it| it.error.raw_os_error() == Some(libc::EINVAL));
        if !is_refused || !self.opener.subject.is_tasks() {
            return None;
        }

        for target in targets {
            if let PerfTarget::Task { inherit, .. } = target {
                *inherit = false;
            }
        }
        let message = "Before Linux 6.12, a group with `:S` does not follow new threads and \
                       processes, so those were not sampled.";
        let fix = "Leave out `:S`, or observe the CPUs or the cgroup with -a or -G.";
        Some(Note::new(NoteCode::NotInherited, message).with_fix(fix))
    }

    /// Tells what was given up for an event to open.
    fn note_steps_down(&mut self, asked: &Event, got: &Event) {
        let name = &got.name;
        let level = got.attr.precise_ip;
        if level == 0 && asked.attr.precise_ip > 0 {
            let message = format!(
                "Samples of {name} may land past the instruction at fault: the kernel refused to \
                 sample it precisely."
            );
            self.notes.push(Note::new(NoteCode::NotPrecise, message));
        } else if level < asked.attr.precise_ip {
            let message = format!("The kernel samples {name} only at precise level {level}.");
            self.notes.push(Note::new(NoteCode::LessPrecise, message));
        }

        if got.attr.exclude != asked.attr.exclude {
            self.notes.push(user_only_note(self.opener.machine));
        }
    }

    /// Unwinding needs registers and an address of the same moment. Left alone, the kernel gives a
    /// precise sample the address of the event and the registers of the interrupt.
    fn match_registers_to_code(&self, events: &[Event], recording: &mut Recording) {
        let is_precise = |event: &Event| event.attr.precise_ip > 0 || event.pmu == IBS;
        if !cfg!(target_arch = "x86_64") || !events.iter().any(is_precise) {
            return;
        }

        if self.opener.machine.pmu(IBS).is_some() {
            // IBS has no registers, and only the chain has the interrupt's address. In a saved
            // recording, perf would show the chain's frames as well as those that it unwinds.
            recording.user_chain = self.options.perf_data.is_none();
        } else {
            // Asked for any register of the event, PEBS gives its own for user mode too.
            recording.sample_type |= field::REGS_INTR;
            recording.event_registers = X86_STACK_POINTER;
        }
    }

    fn try_open<'t>(
        &mut self,
        events: Vec<Event>,
        targets: &[PerfTarget<'t>],
        mut recording: Recording,
        wanted: Switch,
    ) -> Result<OpenRequest, Refused<'t>> {
        let attrs: Vec<_> = events.iter().map(|event| event.attr).collect();
        // Asked for the period, the kernel samples every software event, whatever the period is.
        if !attrs
            .iter()
            .any(|attr| matches!(attr.period, Some(Period::Hertz(_))))
        {
            recording.sample_type &= !field::PERIOD;
        }

        if recording.user_stack_bytes > 0 {
            self.match_registers_to_code(&events, &mut recording);
        }

        let options = Options {
            start_on_exec: self.start_on_exec && wanted == Switch::On,
            pinned: events[0].pinned,
            recording: Some(recording),
        };
        let opened = self.opener.open(&attrs, targets, &options)?;
        for cpu in opened.offline_cpus {
            let message = format!("CPU{cpu} is offline, and was not sampled.");
            self.notes.push(Note::new(NoteCode::CpuOffline, message));
        }
        Ok(OpenRequest {
            groups: opened.groups,
            events,
            first_event: 0,
            is_cycles: false,
            stands_in: None,
            is_for_trees: false,
            wanted,
            time_on: Stopwatch::default(),
            running_share: 1.0,
            awaits_exec: options.start_on_exec,
            notes: Vec::new(),
        })
    }
}

/// The error for events that have no place to be opened.
pub(super) fn nowhere() -> Error {
    Error::unmeasurable(
        "the events' PMU has none of the CPUs or tasks to observe, or they are offline or gone",
    )
}
