//! Samples a target: opens the events, and empties their rings until it ends.

mod made_up;
mod open;
mod places;
mod rings;

pub use open::{may_sample_kernel, user_only};

use crate::{cli::CallGraph, select::Selection};
use made_up::SynthesizedRecords;
use open::{Opened, Opener};
use places::Places;
use profile::{collect::registers_for_unwinding, decode::field, perfdata::Header};
use rings::Rings;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shared::{
    Error, Result,
    event::{Event, Resolver},
    kernel::{Kernel, Period, Recording},
    record::{Note, NoteCode},
    render::Progress,
    target::{Subject, Target, TargetArgs, Thread, Wake, raise_descriptor_limit},
};
use std::{
    collections::BTreeSet,
    env::consts::ARCH,
    time::{Duration, Instant},
};

/// Files are opened when their first sample is read, which should be while their process lives.
const DRAIN_EVERY: Duration = Duration::from_millis(25);
/// For all CPUs together.
const MOST_RING_BYTES: usize = 256 << 20;

pub struct Job<'a> {
    pub kernel: &'a dyn Kernel,
    pub resolver: &'a Resolver<'a>,
    pub selection: &'a Selection,
    pub args: &'a TargetArgs,
    pub call_graph: Option<CallGraph>,
}

impl Job<'_> {
    fn recording(&self) -> Result<Recording> {
        let basics = field::IDENTIFIER | field::IP | field::TID | field::TIME | field::PERIOD;
        let memory = if self.selection.memory {
            field::ADDR | field::WEIGHT | field::DATA_SRC
        } else {
            0
        };
        let mut recording = Recording {
            sample_type: basics | memory,
            build_ids: true,
            count_lost: true,
            ..Recording::default()
        };
        recording.sample_type |= self.call_graph.map_or(0, |_| field::CALLCHAIN);
        if let Some(CallGraph::Dwarf { bytes }) = self.call_graph {
            let unknown = || {
                Error::usage(format!("--call-graph dwarf does not know {ARCH}")).with_fix("use -g")
            };
            recording.sample_type |= field::REGS_USER | field::STACK_USER;
            (recording.user_registers, recording.user_stack_bytes) = (
                registers_for_unwinding(ARCH).ok_or_else(unknown)?,
                bytes.unwrap_or_else(|| self.stack_bytes()),
            );
        }
        Ok(recording)
    }

    /// The highest rate of any event; one with a period may have any.
    fn hertz(&self) -> u64 {
        let events = self
            .selection
            .requests
            .iter()
            .flat_map(|request| &request.events);
        let hertz = |event: &Event| {
            if let Some(Period::Hertz(hertz)) = event.attr.period {
                hertz
            } else {
                u64::MAX
            }
        };
        events.map(hertz).max().unwrap_or(1)
    }

    /// One buffer on the stack often hides `main` from a small copy, so we take as much as the rate allows.
    fn stack_bytes(&self) -> u32 {
        if self.hertz() <= 1000 {
            32 << 10
        } else {
            8 << 10
        }
    }

    /// Enough for the time in which a busy machine may not schedule us.
    fn ring_bytes(&self) -> usize {
        let wanted = match self.call_graph {
            Some(CallGraph::Dwarf { .. }) => 16 * rings::USUAL_BYTES,
            Some(CallGraph::FramePointers) if self.hertz() >= 10_000 => 4 * rings::USUAL_BYTES,
            _ => rings::USUAL_BYTES,
        };
        let cpus = self
            .resolver
            .catalog
            .machine
            .online
            .len()
            .next_power_of_two();
        wanted.min(MOST_RING_BYTES / cpus).max(rings::USUAL_BYTES)
    }
}

/// The events of a job, open on a target that has not started.
pub struct Sampler {
    pub header: Header,
    pub notes: Vec<Note>,
    rings: Rings,
    opened: Vec<Opened>,
    side_band: Opened,
    /// The kernel can be asked how many records were lost.
    counts_lost: bool,
}

impl Sampler {
    pub fn open(job: &Job, target: &Target) -> Result<Self> {
        // The rings are locked memory. The held command keeps its own limit.
        let maximum = getrlimit(Resource::Memlock).maximum;
        let _ = setrlimit(
            Resource::Memlock,
            Rlimit {
                current: maximum,
                maximum,
            },
        );
        let (mut sampler, note) =
            target.attach(|threads| Self::open_on(job, &target.subject, threads))?;
        sampler.notes.extend(note);
        Ok(sampler)
    }

    fn open_on(job: &Job, subject: &Subject, threads: &[Thread]) -> Result<Self> {
        let machine = &job.resolver.catalog.machine;
        let places = Places {
            subject,
            threads,
            args: job.args,
            machine,
        };
        raise_descriptor_limit(places.descriptors(&job.selection.requests) as u64)?;
        let mut opener = Opener {
            kernel: job.kernel,
            places,
            recording: job.recording()?,
            notes: Vec::new(),
        };
        let mut side_band = opener.side_band()?;
        let rings = Rings::open(job.kernel, machine, job.ring_bytes(), &mut opener.notes)?;
        let mut opened = opener.all(job.selection, job.resolver)?;
        opened
            .iter_mut()
            .chain([&mut side_band])
            .try_for_each(|opened| rings.connect(opened))?;
        let sources = opened
            .iter()
            .chain([&side_band])
            .flat_map(|it| it.sources(&job.selection.cycles))
            .collect();
        let (header, counts_lost) = (Header::here(sources, machine), opener.recording.count_lost);
        Ok(Self {
            header,
            notes: opener.notes,
            rings,
            opened,
            side_band,
            counts_lost,
        })
    }

    /// In the order of the header's sources, of which the last is not among them.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.opened.iter().flat_map(|opened| &opened.events)
    }

    pub fn largest_round(&self) -> usize {
        self.rings.total_bytes()
    }

    /// Hands `sink` each round of records until the target ends. With `for_perf`, the kernel is described too.
    pub fn run(
        &mut self,
        target: &mut Target,
        for_perf: bool,
        progress: &mut Progress,
        mut sink: impl FnMut(Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut present = SynthesizedRecords::default();
        if for_perf {
            present.kernel();
        }
        if !matches!(target.subject, Subject::Command { .. }) {
            switch([&mut self.side_band], true)?;
            match target.subject {
                Subject::Tasks => BTreeSet::from_iter(target.threads().iter().map(|it| it.pid))
                    .into_iter()
                    .for_each(|pid| present.process(pid)),
                _ => present.all_processes(),
            }
            switch(&mut self.opened, true)?;
        }
        sink(present.0)?;
        target.start()?;
        let started = Instant::now();
        while target.wait(Some(Instant::now() + DRAIN_EVERY), &self.rings.fds())? != Wake::Ended {
            sink(self.rings.drain())?;
            progress.show(started.elapsed(), &[]);
        }
        switch(&mut self.opened, false)?;
        sink(self.rings.drain())?;
        if !self.counts_lost && self.rings.may_hide_losses() {
            let message = "A buffer was full at the end, so samples were lost. Linux before 6.0 does not tell how many.";
            self.notes.push(
                Note::new(NoteCode::SamplesLost, message)
                    .with_fix("Sample less often with -F or -c."),
            );
        }
        sink(self.losses().0)
    }

    fn losses(&mut self) -> SynthesizedRecords {
        let mut records = SynthesizedRecords::default();
        for (_, group) in self
            .opened
            .iter_mut()
            .chain([&mut self.side_band])
            .flat_map(|opened| &mut opened.groups)
        {
            let lost = group.lost().unwrap_or_default();
            group
                .members()
                .iter()
                .zip(lost)
                .filter(|&(_, count)| count > 0)
                .for_each(|(it, count)| records.lost(it.id, count));
        }
        records
    }
}

fn switch<'a>(opened: impl IntoIterator<Item = &'a mut Opened>, on: bool) -> Result<()> {
    let mut groups = opened.into_iter().flat_map(|opened| &mut opened.groups);
    (groups.try_for_each(|(_, group)| if on { group.enable() } else { group.disable() }))
        .map_err(|error| Error::unmeasurable(format!("cannot start or stop sampling: {error}")))
}
