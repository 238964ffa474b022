//! Turns collected samples into records: profiles, hotspots, stacks, cache lines and notes.
//!
//! Samples arrive added up by address. A [`Report`] finds the function of each address once. It
//! then groups an event's addresses by function, and a function's addresses by source line:
//!
//! ```text
//! address  samples      hotspot  share      line       share
//! 0x11a4   450     \                    /   app.c:24   70%
//! 0x11a8   250      >   heavy    75%   <
//! 0x11b0    50     /                    \   app.c:25    5%
//! 0x11e4   250     -    light    25%   -    app.c:24   25%
//! ```
//!
//! Shares are in percent of the event, and weigh each sample by its period. A module's debug
//! information is read when one of its lines is first needed, and gives the same answer to all.
//!
//! ```no_run
//! # use profile::{collect::Samples, decode::SampledEvent, report::{Report, SearchPaths}};
//! # fn print(events: &[SampledEvent], samples: &Samples) -> shared::Result<()> {
//! let report = Report::new(events, samples, SearchPaths::default())?;
//! for record in report.records() {
//!     println!("{record:?}");
//! }
//! for note in report.notes() {
//!     println!("{}", note.message);
//! }
//! # Ok(())
//! # }
//! ```

mod annotate;
mod branches;
mod call_sites;
mod callers;
mod functions;
mod groups;
mod hotspots;
mod kernel_entries;
mod loops;
mod memory;
mod ownership;
mod peers;
mod profiles;
mod regions;
mod runtime_notes;
mod sample_notes;
mod shares;
mod sources;
mod stacks;
mod symbol_notes;
mod symbolized;
mod syscalls;
mod totals;

pub use crate::symbols::SearchPaths;
pub use ownership::Owner;
pub(crate) use profiles::EventProfile;
pub(crate) use stacks::NamedStacks;
pub(crate) use symbolized::Symbolized;

use crate::{collect::Samples, decode::SampledEvent};
use shared::{
    Result,
    record::{Note, Record, Run},
};
use sources::SourceFiles;
use std::{cell::OnceCell, iter, rc::Rc};

/// The samples of a run or a recording, with the names of their addresses.
pub struct Report<'a> {
    /// One for each event, in the order of `Samples::events`.
    pub(crate) profiles: Vec<EventProfile<'a>>,
    pub(crate) samples: &'a Samples,
    pub(crate) symbols: Symbolized<'a>,
    sources: SourceFiles,
    /// The callers of the stacks, which are found when first needed.
    callers: OnceCell<callers::Callers>,
    kernel_entries: OnceCell<kernel_entries::KernelEntries>,
    /// The CPU time of the tasks that were sampled, where it is known.
    cpu_time: Option<syscalls::CpuTime>,
}

impl<'a> Report<'a> {
    /// Names the samples. `events` are in the order of [`Samples::events`].
    ///
    /// It fails only if no thread can be started. A file that cannot be read gives a note.
    pub fn new(
        events: &'a [SampledEvent],
        samples: &'a Samples,
        paths: SearchPaths,
    ) -> Result<Self> {
        let profiles = iter::zip(events, &samples.events)
            .map(|(event, samples)| EventProfile::new(event, samples))
            .collect();

        Ok(Self {
            profiles,
            samples,
            symbols: Symbolized::new(&samples.spaces, paths)?,
            sources: SourceFiles::default(),
            callers: OnceCell::new(),
            kernel_entries: OnceCell::new(),
            cpu_time: None,
        })
    }

    /// Takes the CPU time of the run that was sampled, which gives system calls their seconds.
    pub fn with_times_of(mut self, run: &Run) -> Self {
        // The run's time includes that of the tasks whose samples were left out.
        if self
            .profiles
            .iter()
            .all(|it| it.samples.unselected + it.samples.outside_region == 0)
        {
            self.cpu_time = syscalls::CpuTime::of(run);
        }
        self
    }

    /// Each event's `profile`, followed by its `share`, `hotspot`, `callsite`, `stack` and `branch`
    /// records, the hottest first. The `syscall` and `cacheline` records come last.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.records_with_lines_for(usize::MAX)
    }

    /// Like [`Self::records`], but only the first `functions` hotspots of each event have their
    /// lines. A view that shows no others is spared the debug information of all the others.
    pub fn records_with_lines_for(&self, functions: usize) -> impl Iterator<Item = Record> {
        let stacks = Rc::new(NamedStacks::new(self.samples, &self.symbols));
        let hottest = self.hottest_functions(functions);
        self.symbols.prefetch_function_frames(&hottest);

        // A reader of an imported file's records may expect every event of that file.
        let is_imported = !self.samples.spaces.modules.is_live();
        iter::zip(&self.profiles, self.lost_samples())
            .filter(move |(profile, _)| is_imported || !profile.is_helper())
            .flat_map(move |(profile, lost)| {
                iter::once(self.profile_record(profile, lost).into())
                    .chain(self.shares(profile).into_iter().map(Record::from))
                    .chain(self.hotspots(profile, functions).map(Record::from))
                    .chain(self.call_sites(profile).into_iter().map(Record::from))
                    .chain(stacks.clone().records(self, profile).map(Record::from))
                    .chain(self.branches(profile, functions).map(Record::from))
            })
            .chain(self.syscalls().into_iter().map(Record::from))
            .chain(self.cachelines().map(Record::from))
    }

    /// What a reader should know about the samples, their stacks and their names. Take the notes
    /// after the records, since some tell of the source lines that were looked up for those.
    pub fn notes(&self) -> Vec<Note> {
        [
            self.sample_notes(),
            self.stack_notes(),
            self.runtime_notes(),
            self.symbol_notes(),
            Vec::from_iter(self.syscall_note()),
            Vec::from_iter(self.branch_note()),
        ]
        .concat()
    }
}
