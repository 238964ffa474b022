//! Makes the notes that tell why some samples have no name, no line or no source text.

use super::{Report, groups::AddressGroup, symbolized::FunctionId};
use crate::{
    collect::ModuleId,
    symbols::{FileProblem, Module},
};
use rustc_hash::FxHashMap;
use shared::record::{Note, NoteCode};
use std::collections::BTreeMap;

/// A module with a smaller share of the samples, in percent, is not worth a note.
const MIN_SHARE: f64 = 2.0;
/// A note names this many modules or files, and counts the rest.
const MAX_LISTED: usize = 3;
/// The hottest functions are checked for lines one by one, since only a part of a module may have
/// been built with `-g`. The others are taken to have lines if their module has DWARF.
const FUNCTIONS_CHECKED_FOR_LINES: usize = 5;

const GET_DEBUG_INFO: &str = "Build with -g and do not strip, or name the folder of the debug \
                              files with --debug-dir.";
const GET_DEBUG_PACKAGE: &str = "Install the debug package (-dbgsym or -debuginfo), or name the \
                                 folder of the debug files with --debug-dir.";
/// The folders of programs that come from packages, which their user does not build.
const PACKAGED: [&str; 5] = ["/usr/", "/bin/", "/sbin/", "/lib/", "/opt/"];

/// What is missing for a function to have its name and its lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Missing {
    File(FileProblem),
    Symbols,
    KernelSymbols,
    Lines,
}

impl Report<'_> {
    pub(super) fn symbol_notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for (missing, paths) in self.affected_modules() {
            notes.push(missing.note(&paths));
        }

        let edited = self.sources.edited_files();
        if !edited.is_empty() {
            let files = short_list(&edited);
            let message =
                format!("The lines of {files} are not shown: the source is newer than the binary.");
            notes.push(Note::new(NoteCode::SourceChanged, message).with_fix("Build again."));
        }
        notes
    }

    /// The paths of the modules that are worth a note, by what they miss.
    fn affected_modules(&self) -> BTreeMap<Missing, Vec<String>> {
        let mut shares = self.affected_shares();
        shares.retain(|&(missing, _), &mut share| {
            share >= MIN_SHARE || missing == Missing::File(FileProblem::Changed)
        });

        let mut modules = BTreeMap::<_, Vec<String>>::new();
        for (missing, path) in shares.keys() {
            // The note on a module's symbols has the same fix as that on its lines.
            if *missing == Missing::Lines && shares.contains_key(&(Missing::Symbols, path.clone()))
            {
                continue;
            }
            modules.entry(*missing).or_default().push(path.clone());
        }
        modules
    }

    /// The share of samples that miss something, by what they miss and by their module's name.
    fn affected_shares(&self) -> BTreeMap<(Missing, String), f64> {
        let mut diagnosis = Diagnosis {
            report: self,
            hottest: self.hottest_functions(FUNCTIONS_CHECKED_FOR_LINES),
            has_debug_info: FxHashMap::default(),
        };

        let mut shares = BTreeMap::new();
        for profile in &self.profiles {
            for (id, group) in self.symbols.by_function(profile.samples) {
                if let Some(missing) = diagnosis.missing(id, &group) {
                    let module = self.symbols.module(id.module).name().into_owned();
                    let share = group.total.percent_of(profile.samples.total);
                    *shares.entry((missing, module)).or_default() += share;
                }
            }
        }
        shares
    }
}

/// Finds out what sampled functions miss.
struct Diagnosis<'a> {
    report: &'a Report<'a>,
    /// The functions that are checked for lines one by one.
    hottest: Vec<FunctionId>,
    /// The answers so far, each of which takes a search for debug files.
    has_debug_info: FxHashMap<ModuleId, bool>,
}

impl Diagnosis<'_> {
    fn missing(&mut self, id: FunctionId, group: &AddressGroup) -> Option<Missing> {
        let symbols = &self.report.symbols;
        if let Some(problem) = symbols.module_symbols(id.module).problem {
            return Some(Missing::File(problem));
        }

        let function = symbols.function(id);
        match symbols.module(id.module) {
            Module::Kernel(_) if !function.is_named => Some(Missing::KernelSymbols),
            Module::Binary(binary) => {
                // No build gives lines to the vDSO or to the stubs of the PLT.
                let has_no_source = !binary.path.is_absolute() || function.name.ends_with("@plt");
                if has_no_source || self.has_lines(id, group) {
                    None
                } else if function.is_named {
                    Some(Missing::Lines)
                } else {
                    Some(Missing::Symbols)
                }
            }
            _ => None,
        }
    }

    fn has_lines(&mut self, id: FunctionId, group: &AddressGroup) -> bool {
        let symbols = &self.report.symbols;

        // An output that shows no lines is not kept waiting for DWARF only to be told of them.
        if self.hottest.contains(&id) && group.addresses().all(|it| symbols.has_read_frames(it)) {
            return group.addresses().any(|it| symbols.source(it).is_some());
        }

        *self
            .has_debug_info
            .entry(id.module)
            .or_insert_with(|| symbols.module(id.module).has_debug_info(symbols.paths()))
    }
}

impl Missing {
    fn note(self, paths: &[String]) -> Note {
        // The folder matters only where the file itself is the problem.
        let names = paths
            .iter()
            .map(|path| path.rsplit('/').next().unwrap_or(path).into());
        let modules = short_list(&names.collect::<Vec<String>>());
        let is_packaged = |path: &String| PACKAGED.iter().any(|folder| path.starts_with(folder));
        let fix = if paths.iter().all(is_packaged) {
            GET_DEBUG_PACKAGE
        } else {
            GET_DEBUG_INFO
        };

        match self {
            Self::File(problem) => file_note(problem, &short_list(paths)),
            Self::Symbols => Note::new(
                NoteCode::NoSymbols,
                format!("Functions of {modules} are given by address: their names were stripped."),
            )
            .with_fix(fix),
            Self::Lines => Note::new(
                NoteCode::NoLines,
                format!(
                    "Functions of {modules} have no source lines, for lack of debug information."
                ),
            )
            .with_fix(fix),
            Self::KernelSymbols => Note::new(
                NoteCode::NoKernelSymbols,
                "The kernel's functions have no names: it hides their addresses, or another \
                 kernel was sampled.",
            )
            .with_fix(
                "Run as root on the machine that was sampled, or lower kernel.kptr_restrict.",
            ),
        }
    }
}

fn file_note(problem: FileProblem, modules: &str) -> Note {
    let (code, cause, fix) = match problem {
        FileProblem::Missing => (
            NoteCode::BinaryMissing,
            "the file is not here",
            "Keep it in place until the report is made, and import on the machine that recorded.",
        ),
        FileProblem::Damaged => (
            NoteCode::BinaryDamaged,
            "it is not a whole ELF file",
            "Put the binary back.",
        ),
        FileProblem::Changed => (
            NoteCode::BinaryChanged,
            "the file is not the one that was sampled",
            "Sample again, or put that build back.",
        ),
    };
    Note::new(code, format!("There are no names for {modules}: {cause}.")).with_fix(fix)
}

/// The names as `a, b, c and 2 more`.
pub(super) fn short_list(names: &[String]) -> String {
    if names.len() <= MAX_LISTED {
        return names.join(", ");
    }

    let listed = names[..MAX_LISTED].join(", ");
    format!("{listed} and {} more", names.len() - MAX_LISTED)
}
