//! Makes the notes about the samples and their stacks: too few, lost, throttled or cut short.

use super::{EventProfile, Report};
use crate::{
    collect::{EventSamples, Tree},
    decode::field,
};
use shared::{
    kernel::pmu_type,
    record::{Note, NoteCode},
};

/// With fewer samples, the hottest function's share is uncertain by more than ten points.
const FEW_SAMPLES: u64 = 100;
/// Stacks without a caller get a note if they are more than one in this many.
const CALLERLESS_ONE_IN: u64 = 4;
/// Stacks that were cut short get a note if they are more than one in this many.
const CUT_ONE_IN: u64 = 20;
/// The tracepoints of system calls and of uprobes fire in user mode, and only their names tell it.
const USER_TRACEPOINT_PREFIXES: [&str; 3] = ["syscalls:", "probe_", "sdt_"];

const SAMPLE_MORE: &str = "Run it for longer, or sample more often with -F or -c.";
const SAMPLE_LESS: &str = "Sample less often with -F or -c.";

impl Report<'_> {
    pub(super) fn sample_notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for profile in self.profiles.iter().filter(|it| cannot_fire(it)) {
            notes.push(kernel_only_note(&profile.event.name));
        }
        notes.extend(
            self.none_selected_note()
                .or_else(|| self.too_few_samples_note()),
        );

        let kept = self.sum_over_events(|samples| samples.total.samples);
        let lost = self.lost_samples().into_iter().fold(0, u64::saturating_add);
        if lost > 0 {
            let message = format!("{lost} samples were lost, and {kept} kept.");
            notes.push(Note::new(NoteCode::SamplesLost, message).with_fix(SAMPLE_LESS));
        }

        let throttled = self.sum_over_events(|samples| samples.throttled);
        if throttled > 0 {
            let message = format!("The kernel paused sampling {throttled} times.");
            notes.push(Note::new(NoteCode::Throttled, message).with_fix(SAMPLE_LESS));
        }

        let damaged = self.samples.damaged;
        if damaged > 0 {
            let message = format!("{damaged} damaged records were left out.");
            notes.push(Note::new(NoteCode::DamagedRecords, message));
        }

        if kept > 0 && self.lacks_memory_data() {
            let message =
                "No sample tells of a load or a store, so there are no latencies or levels.";
            notes.push(Note::new(NoteCode::NoMemoryData, message));
        }
        notes
    }

    /// Whether every event was sampled in user mode only.
    pub fn leaves_out_kernel(&self) -> bool {
        let mut profiles = self.profiles.iter();
        profiles.all(|profile| profile.layout().leaves_out_kernel)
    }

    /// The note for a report whose samples were all left out, as idle or by their names.
    fn none_selected_note(&self) -> Option<Note> {
        if self.profiles.iter().any(EventProfile::has_samples) {
            return None;
        }

        let unselected = self.sum_over_events(|samples| samples.unselected);
        if unselected > 0 {
            let message = format!("None of the {unselected} samples has a name that --comm gives.");
            let fix = "Without --comm, the report lists the names of processes and threads.";
            return Some(Note::new(NoteCode::NoSuchComm, message).with_fix(fix));
        }

        let is_idle = self.sum_over_events(|samples| samples.idle.samples) > 0;
        is_idle.then(|| Note::new(NoteCode::NoSamples, "The CPUs were idle in every sample."))
    }

    fn too_few_samples_note(&self) -> Option<Note> {
        let expected = self.first_expected_profile()?;
        let name = &expected.event.name;
        let main = self.main_profiles();
        let count: u64 = main.iter().map(|it| it.samples.total.samples).sum();

        let note = match main.first() {
            None => {
                let causes = causes_of_no_samples(expected);
                let message = format!("There are no samples: {causes}.");
                Note::new(NoteCode::NoSamples, message)
            }
            Some(first) if first.name_without_pmu() != expected.name_without_pmu() => {
                let causes = causes_of_no_samples(expected);
                let message = format!("{name} has no samples: {causes}.");
                Note::new(NoteCode::NoSamples, message)
            }
            Some(_) if count < FEW_SAMPLES => {
                let message =
                    format!("The shares of {name} are rough: they rest on few samples ({count}).");
                Note::new(NoteCode::FewSamples, message)
            }
            Some(_) => return None,
        };
        Some(note.with_fix(SAMPLE_MORE))
    }

    /// The first event that should have samples. Those that cannot fire have a note of their own.
    fn first_expected_profile(&self) -> Option<&EventProfile<'_>> {
        let mut profiles = self.profiles.iter();
        let expected = profiles.find(|profile| !profile.is_helper() && !cannot_fire(profile));
        if expected.is_some() || self.profiles.iter().any(cannot_fire) {
            return expected;
        }

        // A recording of helpers alone still needs to be told that it is empty.
        self.profiles.first()
    }

    /// Whether the latencies of accesses were asked for, and none came.
    fn lacks_memory_data(&self) -> bool {
        let mut profiles = self.profiles.iter();
        self.any_event_has(field::WEIGHT | field::WEIGHT_STRUCT)
            && profiles.all(|profile| profile.samples.accesses.by_site.is_empty())
    }

    pub(super) fn stack_notes(&self) -> Vec<Note> {
        let mut all = 0;
        let mut callerless = 0;
        for (&stack, weight) in self.profiles.iter().flat_map(|it| &it.samples.by_stack) {
            let (parent, _) = self.samples.tree.nodes[stack as usize];
            all += weight.samples;
            if parent == Tree::ROOT {
                callerless += weight.samples;
            }
        }

        let mut notes = Vec::new();
        if CALLERLESS_ONE_IN * callerless > all {
            notes.extend(self.callerless_stacks_note(callerless, all));
        }

        let cut = self.sum_over_events(|samples| samples.cut_stacks);
        if CUT_ONE_IN * cut > all {
            notes.push(self.cut_stacks_note(cut, all));
        }
        notes
    }

    fn callerless_stacks_note(&self, callerless: u64, all: u64) -> Option<Note> {
        if !self.any_event_has(field::CALLCHAIN) {
            let note = Note::new(NoteCode::NoStacks, "The recording has no call stacks.");
            return Some(note.with_fix("Record with -g."));
        }
        if self.any_event_has(field::STACK_USER) {
            return None;
        }

        let message =
            format!("{callerless} of {all} stacks have no caller: the code has no frame pointers.");
        let fix = "Use --call-graph dwarf, or build all code with -fno-omit-frame-pointer \
                   -mno-omit-leaf-frame-pointer.";
        Some(Note::new(NoteCode::NoFramePointers, message).with_fix(fix))
    }

    fn cut_stacks_note(&self, cut: u64, all: u64) -> Note {
        let message = format!("{cut} of {all} stacks were too deep, and lack their first callers.");
        let fix = if self.any_event_has(field::STACK_USER) {
            "Copy more, up to --call-graph dwarf,65528."
        } else {
            "Use --call-graph dwarf, or sudo sysctl kernel.perf_event_max_stack=1024."
        };
        Note::new(NoteCode::StacksCut, message).with_fix(fix)
    }

    /// Whether the samples of any event have one of these fields.
    fn any_event_has(&self, fields: u64) -> bool {
        self.profiles.iter().any(|it| it.layout().has(fields))
    }

    fn sum_over_events(&self, figure: impl Fn(&EventSamples) -> u64) -> u64 {
        self.profiles.iter().map(|it| figure(it.samples)).sum()
    }
}

fn causes_of_no_samples(profile: &EventProfile) -> String {
    let layout = profile.layout();
    let mode = if layout.leaves_out_kernel {
        " in user mode, which alone was sampled"
    } else if layout.leaves_out_user {
        " in the kernel, which alone was sampled"
    } else {
        ""
    };

    format!(
        "the run was too short, its threads were waiting, its program is set-uid, or the event \
         did not occur{mode}"
    )
}

/// Whether an event has no samples because it happens in the kernel, which was left out.
fn cannot_fire(profile: &EventProfile) -> bool {
    let layout = profile.layout();
    let is_kernel_tracepoint = layout.pmu_type() == pmu_type::TRACEPOINT
        && !USER_TRACEPOINT_PREFIXES
            .iter()
            .any(|prefix| profile.event.name.starts_with(prefix));
    let is_kernel_only = layout.happens_only_in_kernel() || is_kernel_tracepoint;

    is_kernel_only && layout.leaves_out_kernel && !profile.has_samples()
}

fn kernel_only_note(event: &str) -> Note {
    let message = format!(
        "{event} has no samples: it happens in the kernel, and only user mode was sampled."
    );
    let fix = "Sample the kernel too: without --user or :u, and as root or with \
               kernel.perf_event_paranoid=1.";
    Note::new(NoteCode::NoSamples, message).with_fix(fix)
}
