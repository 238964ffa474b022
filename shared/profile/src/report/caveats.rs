//! What a reader should know about the samples and their stacks.

use super::{Report, Sampled};
use crate::{
    collect::Tree,
    decode::{Layout, field},
};
use shared::{
    kernel::pmu_type,
    record::{Note, NoteCode},
};

/// With fewer, the hottest function's share is uncertain by more than ten points.
const FEW_SAMPLES: u64 = 100;

impl Report<'_> {
    /// What a reader should know about the samples, their stacks and their names. Take the notes
    /// after the records, since one of them lists the edited source files that those met.
    pub fn notes(&self) -> Vec<Note> {
        let general = self
            .about_samples()
            .into_iter()
            .chain(self.about_stacks())
            .flatten();
        self.events
            .iter()
            .filter_map(never_fires)
            .chain(general)
            .chain(self.about_names())
            .collect()
    }

    /// Whether the first event that can fire has enough samples.
    fn scarcity(&self) -> Option<Note> {
        let mut possible = self.events.iter().filter(|it| never_fires(it).is_none());
        let has_impossible = possible.clone().count() < self.events.len();
        let first = possible
            .clone()
            .find(|it| !it.is_helper())
            .or(possible.next().filter(|_| !has_impossible))?;
        let leading = self.leading();
        let is_silent = leading
            .first()
            .is_none_or(|(_, it)| it.family() != first.family());
        let (layout, first) = (Layout::of(&first.source.attr), &first.source.name);
        let mode = match (layout.leaves_out_kernel, layout.leaves_out_user) {
            (true, _) => " in user mode, which alone was sampled",
            (_, true) => " in the kernel, which alone was sampled",
            _ => "",
        };
        let causes = format!(
            "the run was too short, its threads were waiting, its program is set-uid, or the event did not occur{mode}"
        );
        let (code, message) = match leading
            .iter()
            .map(|(_, event)| event.samples.total.samples)
            .sum()
        {
            0 => (
                NoteCode::NoSamples,
                format!("There are no samples: {causes}."),
            ),
            _ if is_silent => (
                NoteCode::NoSamples,
                format!("{first} has no samples: {causes}."),
            ),
            count @ 1..FEW_SAMPLES => (
                NoteCode::FewSamples,
                format!("The shares of {first} are rough: they rest on few samples ({count})."),
            ),
            _ => return None,
        };
        Some(
            Note::new(code, message)
                .with_fix("Run it for longer, or sample more often with -F or -c."),
        )
    }

    fn about_samples(&self) -> [Option<Note>; 5] {
        let total: u64 = self
            .events
            .iter()
            .map(|event| event.samples.total.samples)
            .sum();
        let (lost, damaged) = (
            self.lost().into_iter().fold(0, u64::saturating_add),
            self.samples.damaged,
        );
        let throttled: u64 = self
            .events
            .iter()
            .map(|event| event.samples.throttled)
            .sum();
        let wants_data =
            |it: &Sampled| Layout::of(&it.source.attr).has(field::WEIGHT | field::WEIGHT_STRUCT);
        let has_data = self
            .events
            .iter()
            .any(|event| !event.samples.accesses.by_site.is_empty());
        let no_data = "No sample tells of a load or a store, so there are no latencies or levels.";
        let too_fast = |code, message: String| {
            Note::new(code, message).with_fix("Sample less often with -F or -c.")
        };
        [
            self.scarcity(),
            (lost > 0).then(|| {
                too_fast(
                    NoteCode::SamplesLost,
                    format!("{lost} samples were lost, and {total} kept."),
                )
            }),
            (throttled > 0).then(|| {
                too_fast(
                    NoteCode::Throttled,
                    format!("The kernel paused sampling {throttled} times."),
                )
            }),
            (damaged > 0).then(|| {
                Note::new(
                    NoteCode::DamagedRecords,
                    format!("{damaged} damaged records were left out."),
                )
            }),
            (self.events.iter().any(wants_data) && !has_data && total > 0)
                .then(|| Note::new(NoteCode::NoMemoryData, no_data)),
        ]
    }

    fn about_stacks(&self) -> [Option<Note>; 2] {
        let (mut all, mut alone) = (0, 0);
        for (&stack, tally) in self.events.iter().flat_map(|event| &event.samples.by_stack) {
            all += tally.samples;
            alone += if self.samples.tree.nodes[stack as usize].0 == Tree::ROOT {
                tally.samples
            } else {
                0
            };
        }
        let has = |fields| {
            self.events
                .iter()
                .any(|event| Layout::of(&event.source.attr).has(fields))
        };
        let cut: u64 = self
            .events
            .iter()
            .map(|event| event.samples.cut_stacks)
            .sum();
        let shallow = match (has(field::CALLCHAIN), has(field::STACK_USER)) {
            (false, _) => Some(
                Note::new(NoteCode::NoStacks, "The recording has no call stacks.")
                    .with_fix("Record with -g."),
            ),
            (true, false) => Some(
                Note::new(
                    NoteCode::NoFramePointers,
                    format!(
                        "{alone} of {all} stacks have no caller: the code has no frame pointers."
                    ),
                )
                .with_fix("Use --call-graph dwarf, or build with -fno-omit-frame-pointer."),
            ),
            (true, true) => None,
        };
        let deep = Note::new(
            NoteCode::StacksCut,
            format!("{cut} of {all} stacks were too deep, and lack their first callers."),
        );
        let deeper = match has(field::STACK_USER) {
            true => "Copy more, up to --call-graph dwarf,65528.",
            false => "Use --call-graph dwarf, or sudo sysctl kernel.perf_event_max_stack=1024.",
        };
        [
            shallow.filter(|_| 4 * alone > all),
            (20 * cut > all).then(|| deep.with_fix(deeper)),
        ]
    }
}

/// For an event without samples that no longer run would give any.
fn never_fires(event: &Sampled) -> Option<Note> {
    let (layout, name) = (Layout::of(&event.source.attr), &event.source.name);
    // The tracepoints of system calls and of uprobes can fire in user mode, and only their names tell them.
    let is_tracepoint = layout.pmu_type() == pmu_type::TRACEPOINT
        && !["syscalls:", "probe_", "sdt_"]
            .iter()
            .any(|start| name.starts_with(start));
    let is_kernels = layout.happens_only_in_kernel() || is_tracepoint;
    (is_kernels && layout.leaves_out_kernel && event.samples.total.samples == 0).then(|| {
        Note::new(
            NoteCode::NoSamples,
            format!("{name} has no samples: it happens in the kernel, and only user mode was sampled."),
        )
        .with_fix("Sample the kernel too: without --user or :u, and as root or with kernel.perf_event_paranoid=1.")
    })
}
