//! Why some samples have no name, no line or no source text.

use super::Report;
use crate::symbols::{Module, Trouble};
use shared::{
    error::list_some,
    record::{Note, NoteCode},
};
use std::collections::BTreeMap;

/// A module with a smaller share of the samples, in percent, is not worth a note.
const WORTH_A_NOTE: f64 = 2.0;
const MOST_NAMED: usize = 3;
/// The hottest functions are checked for lines one by one, since only a part of a module may have
/// been built with `-g`. The others are taken to have lines if their module has DWARF.
const FUNCTIONS_CHECKED_FOR_LINES: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lack {
    File(Trouble),
    Symbols,
    KernelSymbols,
    JitMap,
    Lines,
}

impl Report<'_> {
    pub(super) fn about_names(&self) -> Vec<Note> {
        let mut notes = Vec::from_iter(
            self.lacks()
                .into_iter()
                .map(|(lack, modules)| explain(lack, &list_some(modules, MOST_NAMED))),
        );
        let stale = list_some(self.sources.stale.borrow().iter(), MOST_NAMED);
        if !stale.is_empty() {
            let message =
                format!("The lines of {stale} are not shown: the source is newer than the binary.");
            notes.push(Note::new(NoteCode::SourceChanged, message).with_fix("Build again."));
        }
        notes
    }

    /// The modules whose samples lack names or lines, by the reason.
    fn lacks(&self) -> BTreeMap<Lack, Vec<String>> {
        let hottest = self.hottest_functions(FUNCTIONS_CHECKED_FOR_LINES);
        let mut has_debug_info = BTreeMap::new();
        let mut shares = BTreeMap::<_, f64>::new();
        for event in &self.events {
            for (id, bucket) in self.names.by_function(event.samples) {
                let named = &self.names.modules[id.0 as usize];
                let function = self.names.function(id);
                let mut has_lines = || {
                    if hottest.contains(&id) {
                        return bucket
                            .sites
                            .iter()
                            .any(|&(site, _)| self.names.source(site).is_some());
                    }
                    *has_debug_info
                        .entry(id.0)
                        .or_insert_with(|| self.names.has_debug_info(id))
                };
                let lack = match (self.names.code(id), named.trouble, function.is_named) {
                    (_, Some(trouble), _) => Lack::File(trouble),
                    (Module::Kernel(_), _, false) => Lack::KernelSymbols,
                    (Module::Jit(_), _, false) => Lack::JitMap,
                    (Module::Binary(binary), ..)
                        if !binary.path.is_absolute()
                            || function.name.ends_with("@plt")
                            || has_lines() =>
                    {
                        continue;
                    }
                    (Module::Binary(_), _, false) => Lack::Symbols,
                    (Module::Binary(_), _, true) => Lack::Lines,
                    _ => continue,
                };
                *shares
                    .entry((lack, self.names.code(id).name()))
                    .or_default() += bucket.total.percent_of(event.samples.total);
            }
        }
        shares.retain(|(lack, _), share| {
            *share >= WORTH_A_NOTE || *lack == Lack::File(Trouble::Changed)
        });
        let mut lacks = BTreeMap::<_, Vec<String>>::new();
        for (lack, module) in shares.keys() {
            if *lack != Lack::Lines || !shares.contains_key(&(Lack::Symbols, module.clone())) {
                // Only where the file itself is the trouble does its folder matter.
                let name = module
                    .rsplit('/')
                    .next()
                    .filter(|_| matches!(lack, Lack::Symbols | Lack::Lines));
                lacks
                    .entry(*lack)
                    .or_default()
                    .push(name.unwrap_or(module).to_owned());
            }
        }
        lacks
    }
}

fn explain(lack: Lack, modules: &str) -> Note {
    let debug_files = "Build with -g and do not strip, install the debug package, or name its folder with --debug-dir.";
    let (code, message, fix) = match lack {
        Lack::File(Trouble::Missing) => (
            NoteCode::BinaryMissing,
            format!("There are no names for {modules}: the file is not here."),
            "Keep it in place until the report is made, and import on the machine that recorded.",
        ),
        Lack::File(Trouble::Damaged) => (
            NoteCode::BinaryDamaged,
            format!("There are no names for {modules}: it is not a whole ELF file."),
            "Put the binary back.",
        ),
        Lack::File(Trouble::Changed) => (
            NoteCode::BinaryChanged,
            format!("There are no names for {modules}: the file is not the one that was sampled."),
            "Sample again, or put that build back.",
        ),
        Lack::Symbols => (
            NoteCode::NoSymbols,
            format!("Functions of {modules} are given by address: their names were stripped."),
            debug_files,
        ),
        Lack::Lines => (
            NoteCode::NoLines,
            format!("Functions of {modules} have no source lines, for lack of debug information."),
            debug_files,
        ),
        Lack::KernelSymbols => (
            NoteCode::NoKernelSymbols,
            "The kernel's functions have no names: it hides their addresses, or another kernel was sampled.".into(),
            "Run as root on the machine that was sampled, or lower kernel.kptr_restrict.",
        ),
        Lack::JitMap => (
            NoteCode::NoJitMap,
            format!("Code that was made at run time has no names in {modules}."),
            "Have the runtime write it: node --perf-basic-prof, python -X perf, java -XX:+DumpPerfMapAtExit.",
        ),
    };
    Note::new(code, message).with_fix(fix)
}
