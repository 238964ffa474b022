//! One run of the target, from its start to its end.

use super::{Begin, Job, migration::Migration};
use crate::{
    Result,
    kernel::{Clock, Switch},
    probe::{
        Context, Flow, Notice, Opening, Probe, RecordSink, WakeCause,
        accounting::Accounting,
        regions::{MarkFile, Marked, Regions, Transition},
    },
    record::{Note, Repeat, Task, Time},
    target::{Command, Control, Target, Wake},
};
use std::time::{Duration, Instant};

pub(super) struct EventLoop<'a, 'p> {
    job: &'a Job<'a>,
    clock: &'a dyn Clock,
    target: &'a mut Target,
    accounting: Accounting,
    regions: Regions,
    /// The monotonic clock at the end of the run.
    ended_ns: u64,
    pub probes: &'a mut [&'p mut dyn Probe],
    pub sink: &'a mut dyn RecordSink,
    /// The probes' notes that have not been taken yet.
    pub notes: Vec<Note>,
    /// Whether the probes are observing.
    state: Switch,
    /// When `-D` ends, and when the present interval does.
    delay_ends: Option<Instant>,
    interval_ends: Option<Instant>,
    cpu_time_before_sleep: Duration,
    migration: Migration,
}

impl<'a, 'p> EventLoop<'a, 'p> {
    /// Opens every probe on a target that has not started.
    pub fn open(
        job: &'a Job<'a>,
        target: &'a mut Target,
        probes: &'a mut [&'p mut dyn Probe],
        sink: &'a mut dyn RecordSink,
        number_in_repeat: usize,
        marks: Option<MarkFile>,
    ) -> Result<Self> {
        let clock = job.environment.clock;
        let mut regions = Regions::new(marks, job.timing.region.clone(), clock);
        let is_gated = probes.iter().any(|probe| probe.needs_gate()) && regions.add_gate(clock);

        let opening = Opening {
            initial: if is_gated {
                Switch::Off
            } else {
                job.timing.begin.initial()
            },
            run: number_in_repeat,
            interval: job.timing.interval,
        };
        let mut event_loop = Self {
            job,
            clock,
            regions,
            ended_ns: 0,
            accounting: Accounting::new(target, opening.initial),
            target,
            probes,
            sink,
            notes: Vec::new(),
            state: opening.initial,
            delay_ends: None,
            interval_ends: None,
            cpu_time_before_sleep: Duration::ZERO,
            migration: Migration::default(),
        };
        event_loop.call_probes(|probe, context| probe.open(context, opening))?;
        Ok(event_loop)
    }

    /// The `time` and `task` records of a run that has ended, and its regions.
    pub fn results(self) -> (Time, Vec<Task>, Marked) {
        let mut time = self.accounting.time(self.target);
        let marked = self.regions.finish(self.ended_ns, &mut time);
        let tasks = match marked.why_uncounted {
            None => self.accounting.tasks(),
            Some(_) => Vec::new(),
        };
        (time, tasks, marked)
    }

    /// Starts the probes, and then the target.
    pub fn start(&mut self) -> Result<()> {
        self.call_probes(|probe, context| probe.start(context))?;
        self.accounting.start(self.target);
        let wait_before_exec = self.target.start(self.clock)?;
        self.accounting.forget_wait(self.target, wait_before_exec);

        let started = self.target.started();
        let timing = &self.job.timing;
        self.interval_ends = timing
            .interval
            .and_then(|length| started.checked_add(length));
        if let Begin::After(delay) = timing.begin {
            self.delay_ends = started.checked_add(delay);
        }
        Ok(())
    }

    /// Follows the target until the run ends. Gives the times of the part that was observed.
    pub fn follow(&mut self, mut control: Option<&mut Control>) -> Result<Repeat> {
        loop {
            let cause = match self.wait(control.as_deref())? {
                Wake::Deadline => WakeCause::Time,
                Wake::Ready => WakeCause::Descriptor,
                Wake::Ended => break,
            };
            if let (WakeCause::Descriptor, Some(control)) = (cause, control.as_deref_mut())
                && self.obey(control)? == Flow::Stop
            {
                break;
            }
            if self.do_what_is_due(cause)? == Flow::Stop {
                break;
            }
            self.target.collect();
        }

        // The accounts of a command's last thread go when it is collected.
        self.target.stop_clock(self.clock);
        self.ended_ns = self.clock.monotonic_ns();
        self.accounting.take_last_look(self.target, self.clock);
        self.target.collect();

        self.regions
            .read_rest(self.clock, tell_of_transitions(self.probes, self.target));
        self.call_probes(|probe, context| probe.end(context))?;
        self.accounting.switch(Switch::Off, self.target, self.clock);
        self.notes.extend(self.accounting.notes());
        self.notes.extend(self.accounting.unsampled_note());
        Ok(self.accounting.times())
    }

    fn wait(&mut self, control: Option<&Control>) -> Result<Wake> {
        self.cpu_time_before_sleep = self.clock.cpu_time();
        self.migration
            .poll(self.accounting.room(), self.cpu_time_before_sleep);

        let own = [
            self.delay_ends,
            self.interval_ends,
            self.accounting.deadline(self.target),
            self.regions.deadline(),
        ];
        let of_probes = self.probes.iter().map(|probe| probe.deadline());
        let deadline = own.into_iter().chain(of_probes).flatten().min();

        let mut descriptors = Vec::from_iter(control.map(Control::fd));
        for probe in self.probes.iter() {
            descriptors.extend(probe.descriptors());
        }
        self.target.wait(self.clock, deadline, &descriptors)
    }

    fn do_what_is_due(&mut self, cause: WakeCause) -> Result<Flow> {
        let now = self.clock.now();
        self.regions
            .read(self.clock, tell_of_transitions(self.probes, self.target));
        if let Some(switch) = self.regions.gate_state(self.clock) {
            self.switch(switch)?;
        }
        self.accounting.poll(self.target, self.clock);

        if self.delay_ends.take_if(|time| *time <= now).is_some() {
            self.switch(Switch::On)?;
        }

        if let Some(due) = self.interval_ends.take_if(|time| *time <= now)
            && let Some(length) = self.job.timing.interval
        {
            self.call_probes(|probe, context| probe.end_interval(context))?;

            // After a stall there is no catching up.
            let now = self.clock.now();
            self.interval_ends = Some(if due + length > now {
                due + length
            } else {
                now + length
            });
        }

        let mut flow = Flow::Continue;
        self.call_probes(|probe, context| {
            if probe.poll(context, cause)? == Flow::Stop {
                flow = Flow::Stop;
            }
            Ok(())
        })?;
        Ok(flow)
    }

    /// Carries out the commands that have arrived on the control channel.
    fn obey(&mut self, control: &mut Control) -> Result<Flow> {
        while let Some(command) = control.next() {
            log::debug!("control: {command:?}");
            match command {
                Command::Enable => self.switch(Switch::On)?,
                Command::Disable => self.switch(Switch::Off)?,
                Command::Stop | Command::Ping => {}
            }
            control.acknowledge();
            if command == Command::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Continue)
    }

    fn switch(&mut self, switch: Switch) -> Result<()> {
        if switch != self.state {
            self.state = switch;
            self.call_probes(|probe, context| probe.switch(context, switch))?;
            self.accounting.switch(switch, self.target, self.clock);
        }
        Ok(())
    }

    /// Calls each probe in turn, with a context through which it reaches the others.
    fn call_probes(
        &mut self,
        mut call: impl FnMut(&mut dyn Probe, &mut Context) -> Result<()>,
    ) -> Result<()> {
        let target = &*self.target;
        for index in 0..self.probes.len() {
            let (before, rest) = self.probes.split_at_mut(index);
            let Some((probe, after)) = rest.split_first_mut() else {
                break;
            };

            let mut announce = |notice: &Notice| {
                for other in before.iter_mut().chain(after.iter_mut()) {
                    other.hear(notice, target);
                }
            };
            let mut context = Context {
                target,
                accounting: &mut self.accounting,
                regions: &self.regions,
                sink: self.sink,
                notes: &mut self.notes,
                cpu_time_before_sleep: self.cpu_time_before_sleep,
                announce: &mut announce,
            };
            call(*probe, &mut context)?;
        }
        Ok(())
    }
}

/// What has every probe hear of threads that enter and leave regions.
fn tell_of_transitions(
    probes: &mut [&mut dyn Probe],
    target: &Target,
) -> impl FnMut(&[Transition]) {
    move |transitions| {
        for probe in probes.iter_mut() {
            probe.hear(&Notice::Regions(transitions), target);
        }
    }
}
