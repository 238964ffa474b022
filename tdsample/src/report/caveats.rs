//! What a reader should know about the samples and their names.

use super::{Report, Sampled};
use crate::{
    collect::Tree,
    decode::{Layout, field},
    symbols::{Code, Trouble},
};
use shared::record::Note;
use std::collections::BTreeMap;

/// A module with a smaller share of the samples, in percent, is not worth a note.
const WORTH_A_NOTE: f64 = 2.0;
const MOST_NAMED: usize = 3;
/// With fewer, the hottest function's share is uncertain by more than ten points.
const FEW_SAMPLES: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lack {
    File(Trouble),
    Symbols,
    KernelSymbols,
    JitMap,
    Lines,
}

impl Report<'_> {
    pub fn caveats(&self) -> Vec<Note> {
        let mut notes: Vec<_> = self.about_samples().into_iter().chain(self.about_stacks()).flatten().collect();
        notes.extend(self.lacks().into_iter().map(|(lack, modules)| explain(lack, &some_of(modules))));
        let stale = some_of(self.sources.stale.borrow().iter().map(ToString::to_string).collect());
        if !stale.is_empty() {
            let message = format!("The lines of {stale} are not shown: the source is newer than the binary.");
            notes.push(Note::new("source-changed", message).with_fix("Build again."));
        }
        notes
    }

    /// Whether the first event has enough samples.
    fn scarcity(&self) -> Option<Note> {
        let first = self.events.iter().find(|it| !it.is_helper()).or(self.events.first())?;
        let leading = self.leading();
        let is_silent = leading.first().is_none_or(|(_, it)| it.family() != first.family());
        let first = &first.source.name;
        let causes =
            "the run was too short, its threads were waiting, its program is set-uid, or the event did not occur";
        let (code, message) = match leading.iter().map(|(_, event)| event.samples.total.samples).sum() {
            0 => ("no-samples", format!("There are no samples: {causes}.")),
            _ if is_silent => ("no-samples", format!("{first} has no samples: {causes}.")),
            count @ 1..FEW_SAMPLES => {
                ("few-samples", format!("The shares of {first} are rough: they rest on few samples ({count})."))
            }
            _ => return None,
        };
        Some(Note::new(code, message).with_fix("Run it for longer, or sample more often with -F or -c."))
    }

    fn about_samples(&self) -> [Option<Note>; 5] {
        let total: u64 = self.events.iter().map(|event| event.samples.total.samples).sum();
        let (lost, damaged) = (self.lost().into_iter().fold(0, u64::saturating_add), self.samples.damaged);
        let throttled: u64 = self.events.iter().map(|event| event.samples.throttled).sum();
        let wants_data = |it: &Sampled| Layout::of(&it.source.attr).has(field::WEIGHT | field::WEIGHT_STRUCT);
        let has_data = self.events.iter().any(|event| !event.samples.accesses.by_site.is_empty());
        let no_data = "No sample tells of a load or a store, so there are no latencies or levels.";
        let too_fast = |code, message: String| Note::new(code, message).with_fix("Sample less often with -F or -c.");
        [
            self.scarcity(),
            (lost > 0).then(|| too_fast("samples-lost", format!("{lost} samples were lost, and {total} kept."))),
            (throttled > 0).then(|| too_fast("throttled", format!("The kernel paused sampling {throttled} times."))),
            (damaged > 0).then(|| Note::new("damaged-records", format!("{damaged} damaged records were left out."))),
            (self.events.iter().any(wants_data) && !has_data && total > 0)
                .then(|| Note::new("no-memory-data", no_data)),
        ]
    }

    fn about_stacks(&self) -> [Option<Note>; 2] {
        let (mut all, mut alone) = (0, 0);
        for (&stack, tally) in self.events.iter().flat_map(|event| &event.samples.by_stack) {
            all += tally.samples;
            alone += if self.samples.tree.nodes[stack as usize].0 == Tree::ROOT { tally.samples } else { 0 };
        }
        let has = |fields| self.events.iter().any(|event| Layout::of(&event.source.attr).has(fields));
        let cut = self.samples.cut_stacks;
        let shallow = match (has(field::CALLCHAIN), has(field::STACK_USER)) {
            (false, _) => Some(Note::new("no-stacks", "The recording has no call stacks.").with_fix("Record with -g.")),
            (true, false) => Some(
                Note::new(
                    "no-frame-pointers",
                    format!("{alone} of {all} stacks have no caller: the code has no frame pointers."),
                )
                .with_fix("Use --call-graph dwarf, or build with -fno-omit-frame-pointer."),
            ),
            (true, true) => None,
        };
        let deep =
            Note::new("stacks-cut", format!("{cut} of {all} stacks were too deep, and lack their first callers."));
        let deeper = match has(field::STACK_USER) {
            true => "Copy more, up to --call-graph dwarf,65528.",
            false => "Use --call-graph dwarf, or sudo sysctl kernel.perf_event_max_stack=1024.",
        };
        [shallow.filter(|_| 4 * alone > all), (20 * cut > all).then(|| deep.with_fix(deeper))]
    }

    /// The modules whose samples lack names or lines, by the reason.
    fn lacks(&self) -> BTreeMap<Lack, Vec<String>> {
        let mut shares = BTreeMap::<_, f64>::new();
        for event in &self.events {
            for (id, bucket) in self.names.by_function(event.samples) {
                let named = &self.names.modules[id.0 as usize];
                let function = self.names.function(id);
                let has_lines = || bucket.sites.iter().any(|&(site, _)| self.names.place(site).source().is_some());
                let lack = match (self.names.code(id), named.trouble, function.is_named) {
                    (_, Some(trouble), _) => Lack::File(trouble),
                    (Code::Kernel(_), _, false) => Lack::KernelSymbols,
                    (Code::Jit(_), _, false) => Lack::JitMap,
                    (Code::Binary(binary), ..)
                        if !binary.path.is_absolute() || function.name.ends_with("@plt") || has_lines() =>
                    {
                        continue;
                    }
                    (Code::Binary(_), _, false) => Lack::Symbols,
                    (Code::Binary(_), _, true) if self.names.were_lines_sought(id) => Lack::Lines,
                    _ => continue,
                };
                *shares.entry((lack, self.names.code(id).name())).or_default() +=
                    bucket.total.percent_of(event.samples.total);
            }
        }
        shares.retain(|(lack, _), share| *share >= WORTH_A_NOTE || *lack == Lack::File(Trouble::Changed));
        let mut lacks = BTreeMap::<_, Vec<String>>::new();
        for (lack, module) in shares.keys() {
            if *lack != Lack::Lines || !shares.contains_key(&(Lack::Symbols, module.clone())) {
                // Only where the file itself is the trouble does its folder matter.
                let name = module.rsplit('/').next().filter(|_| matches!(lack, Lack::Symbols | Lack::Lines));
                lacks.entry(*lack).or_default().push(name.unwrap_or(module).to_owned());
            }
        }
        lacks
    }
}

fn explain(lack: Lack, modules: &str) -> Note {
    let debug_files = "Build with -g and do not strip, install the debug package, or name its folder with --debug-dir.";
    let (code, message, fix) = match lack {
        Lack::File(Trouble::Missing) => (
            "binary-missing",
            format!("There are no names for {modules}: the file is not here."),
            "Keep it in place until the report is made, and import on the machine that recorded.",
        ),
        Lack::File(Trouble::Damaged) => (
            "binary-damaged",
            format!("There are no names for {modules}: it is not a whole ELF file."),
            "Put the binary back.",
        ),
        Lack::File(Trouble::Changed) => (
            "binary-changed",
            format!("There are no names for {modules}: the file is not the one that was sampled."),
            "Sample again, or put that build back.",
        ),
        Lack::Symbols => (
            "no-symbols",
            format!("Functions of {modules} are given by address: their names were stripped."),
            debug_files,
        ),
        Lack::Lines => (
            "no-lines",
            format!("Functions of {modules} have no source lines, for lack of debug information."),
            debug_files,
        ),
        Lack::KernelSymbols => (
            "no-kernel-symbols",
            "The kernel's functions have no names: it hides their addresses, or another kernel was sampled.".into(),
            "Run as root on the machine that was sampled, or lower kernel.kptr_restrict.",
        ),
        Lack::JitMap => (
            "no-jit-map",
            format!("Code that was made at run time has no names in {modules}."),
            "Have the runtime write it: node --perf-basic-prof, python -X perf, java -XX:+DumpPerfMapAtExit.",
        ),
    };
    Note::new(code, message).with_fix(fix)
}

fn some_of(mut names: Vec<String>) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    names.truncate(MOST_NAMED);
    names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}
