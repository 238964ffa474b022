//! Makes the notes that tell why the functions of a runtime have no names, and how to get them.

use super::{Report, symbol_notes::short_list};
use crate::{
    decode::field,
    runtimes::Runtime,
    symbols::{JitCode, Module, Rejection},
};
use shared::record::{Note, NoteCode};
use std::{collections::BTreeMap, path::Path};

/// Generated code without names is worth a note from this share of the samples, in percent.
const MIN_UNNAMED_SHARE: f64 = 2.0;
/// Where a map was read, the rest is mostly the runtime's stubs, which no step would name.
const MIN_SHARE_BESIDE_MAP: f64 = 10.0;
/// An interpreter is worth a note from this share. Some of its work is for no function.
const MIN_INTERPRETER_SHARE: f64 = 25.0;

/// Why samples lack the name of a function of the user's language.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// The process has no map.
    NoMap(Option<&'static Runtime>),
    /// Its map lacks the addresses.
    NotInMap(Option<&'static Runtime>),
    Rejected(Rejection),
    Interpreter(&'static Runtime),
    /// The interpreter has this version, which has no switch.
    OldInterpreter(&'static Runtime, String),
}

/// The samples that have one cause.
#[derive(Default)]
struct Affected {
    share: f64,
    files: Vec<String>,
    pids: Vec<u32>,
}

impl Report<'_> {
    pub(super) fn runtime_notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for (cause, mut affected) in self.affected_by_cause() {
            if affected.share >= cause.min_share() {
                affected.files.sort();
                affected.files.dedup();
                notes.push(self.runtime_note(&cause, &affected));
            }
        }
        notes
    }

    fn affected_by_cause(&self) -> BTreeMap<Cause, Affected> {
        let mut by_cause = BTreeMap::<_, Affected>::new();
        let modules = &self.samples.spaces.modules;
        let has_generated_code = modules.all.iter().any(|it| matches!(it, Module::Jit(_)));
        if !has_generated_code && modules.runtime_processes().is_empty() {
            return by_cause;
        }

        let sampled = self.profiles.iter().filter(|it| it.has_samples());
        let events = sampled.clone().count() as f64;
        for profile in sampled {
            for (id, group) in self.symbols.by_function(profile.samples) {
                let affected = match self.symbols.module(id.module) {
                    Module::Jit(jit) if !self.symbols.function(id).is_named => {
                        let affected = by_cause.entry(self.cause_in(jit)).or_default();
                        let file = jit.rejected.as_ref().map_or(jit.path(), |it| it.0.clone());
                        affected.files.push(file.display().to_string());
                        affected.pids.push(jit.process.pid);
                        affected
                    }
                    Module::Binary(binary) => match interpreter_cause(&binary.path) {
                        Some(cause) => by_cause.entry(cause).or_default(),
                        None => continue,
                    },
                    _ => continue,
                };
                affected.share += group.total.percent_of(profile.samples.total) / events;
            }
        }
        by_cause
    }

    fn cause_in(&self, jit: &JitCode) -> Cause {
        let processes = self.samples.spaces.modules.runtime_processes();
        let runtime = processes.get(&jit.process.pid).map(|it| it.runtime);
        match jit.rejected {
            _ if jit.has_file => Cause::NotInMap(runtime),
            Some((_, rejection)) => Cause::Rejected(rejection),
            None => Cause::NoMap(runtime),
        }
    }

    fn runtime_note(&self, cause: &Cause, affected: &Affected) -> Note {
        let files = short_list(&affected.files);
        match *cause {
            Cause::NoMap(runtime) => {
                let message =
                    format!("Code that was made at run time has no names: there is no {files}.");
                let fix = match runtime {
                    Some(runtime) => self.fix_for(runtime, affected.pids.iter().copied()),
                    None => "Have the runtime write that map, or a jitdump.".into(),
                };
                Note::new(NoteCode::NoJitMap, message).with_fix(fix)
            }
            Cause::NotInMap(runtime) => {
                let message = format!(
                    "Some code that was made at run time is not in {files}: it is a stub of the \
                     runtime, or was not there when that was written."
                );
                // Only a map that is written on request can be brought up to date.
                let fix = runtime
                    .filter(|runtime| runtime.fix_if_running.contains("PID"))
                    .zip(self.first_running(affected.pids.iter().copied()))
                    .map(|(runtime, pid)| self.fix_for(runtime, [pid].into_iter()));
                Note {
                    fix,
                    ..Note::new(NoteCode::NoJitMap, message)
                }
            }
            Cause::Rejected(rejection) => rejection_note(rejection, &files),
            Cause::Interpreter(runtime) => {
                let name = runtime.name;
                let message =
                    format!("The functions shown are the {name} interpreter's, not the program's.");
                let processes = self.samples.spaces.modules.runtime_processes().iter();
                let pids = processes.filter(|(_, it)| it.runtime == runtime);
                let fix = if self.has_unread_stacks() {
                    "The recording has stacks, which may name the program's: add -g.".into()
                } else {
                    self.fix_for(runtime, pids.map(|(&pid, _)| pid))
                };
                Note::new(NoteCode::InterpreterOnly, message).with_fix(fix)
            }
            Cause::OldInterpreter(runtime, ref version) => old_interpreter_note(runtime, version),
        }
    }

    fn has_unread_stacks(&self) -> bool {
        let mut layouts = self.profiles.iter().map(|it| it.layout());
        self.samples.tree.nodes.is_empty() && layouts.any(|it| it.has(field::CALLCHAIN))
    }

    /// The step that gets names from one of these processes, or from its next run.
    fn fix_for(&self, runtime: &Runtime, pids: impl Iterator<Item = u32>) -> String {
        match self.first_running(pids) {
            Some(pid) => runtime.fix_if_running.replace("PID", &pid.to_string()),
            None => runtime.fix.into(),
        }
    }

    fn first_running(&self, pids: impl Iterator<Item = u32>) -> Option<u32> {
        if !self.samples.spaces.modules.is_live() {
            return None;
        }
        pids.filter(|pid| shared::target::procfs::process_stat(*pid).is_some())
            .min()
    }
}

impl Cause {
    fn min_share(&self) -> f64 {
        match self {
            Self::NoMap(_) | Self::Rejected(_) => MIN_UNNAMED_SHARE,
            Self::NotInMap(_) => MIN_SHARE_BESIDE_MAP,
            Self::Interpreter(_) | Self::OldInterpreter(..) => MIN_INTERPRETER_SHARE,
        }
    }
}

/// The cause for samples in this binary, if it is an interpreter.
fn interpreter_cause(path: &Path) -> Option<Cause> {
    let runtime = Runtime::of_module(path).filter(|it| it.caller_prefix.is_some())?;
    Some(match runtime.too_old(path) {
        Some(version) => Cause::OldInterpreter(runtime, version),
        None => Cause::Interpreter(runtime),
    })
}

fn old_interpreter_note(runtime: &Runtime, version: &str) -> Note {
    let name = runtime.name;
    let [major, minor] = runtime.since.unwrap_or_default();
    let message = format!(
        "The functions shown are the interpreter's: {name} {version} cannot name the program's."
    );
    Note::new(NoteCode::OldInterpreter, message).with_fix(format!(
        "Run it with {name} {major}.{minor} or later, under tdsample."
    ))
}

fn rejection_note(rejection: Rejection, files: &str) -> Note {
    let fix = match rejection {
        Rejection::OtherMachine => "Import on the machine that recorded.",
        Rejection::Unreadable | Rejection::UnknownUser => "Run this as the file's owner.",
        Rejection::OtherUser => "If the process did write it, give it to that user with chown.",
        Rejection::Newer => "If it is a copy of the process's own, copy it with its time: cp -p.",
        Rejection::Link | Rejection::NotRegular | Rejection::Older => {
            "Remove it, and have the runtime write its own."
        }
    };
    let message = format!("No names are taken from {files}: {rejection}.");
    Note::new(NoteCode::JitMapRejected, message).with_fix(fix)
}
