//! Sets the switches of a command's runtimes, and removes the files that this causes.

use super::{
    RUNTIMES, Runtime,
    detect::{Detection, find_program},
    known::Log,
};
use crate::{
    collect::Samples,
    files::{map_whole, open_regular},
    symbols::{MAP_FOLDER, map_path},
};
use memchr::memmem;
use object::{Object, ObjectSection};
use rustix::{
    fs::{Access, access},
    process::geteuid,
};
use shared::{
    kernel::{Attr, Kernel, Options, PerfTarget},
    record::{Note, NoteCode, Run},
    render::run_arguments,
    target::{TargetArgs, procfs::process_path},
};
use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fs,
    io::{BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process,
    time::{Duration, SystemTime},
};

/// A file's time comes from a coarse clock, which may lag by this much.
const FILE_TIME_LAG: Duration = Duration::from_millis(20);
/// The command and its first children are expected among this many pids after ours.
const NEXT_PIDS: u32 = 64;
const LOG_BYTES_READ: u64 = 64 << 10;

/// The option that chooses the runtimes.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct RuntimeArgs {
    /// Have these runtimes name their functions [default: those that the command is seen to start]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = ["auto", "none", "node", "java", "python"])]
    pub runtime: Vec<String>,
}

impl RuntimeArgs {
    fn has(&self, name: &str) -> bool {
        self.runtime.iter().any(|it| it.eq_ignore_ascii_case(name))
    }
}

/// What a run is for, which decides how much a switch may cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Its time is measured too, so no switch may slow it.
    Measurement,
    /// It gives a profile of functions.
    Functions,
    /// It gives a profile with call stacks.
    Stacks,
}

/// The switches of one run.
pub struct Switches {
    /// The notes on what was set and what was not.
    pub notes: Vec<Note>,
    /// The runtimes whose switch we have set.
    set: Vec<&'static Runtime>,
    /// Whether a runtime is expected to have names that only DWARF stacks show.
    needs_stacks: bool,
    /// Whether a switch was left off because it would have slowed this run.
    has_too_slow: bool,
    began: SystemTime,
}

impl Switches {
    /// The switches of a run that sets none.
    pub fn none() -> Self {
        Self {
            notes: Vec::new(),
            set: Vec::new(),
            needs_stacks: false,
            has_too_slow: false,
            began: SystemTime::now() - FILE_TIME_LAG,
        }
    }

    /// Adds the switches to the variables of the target's command, if it is what is observed.
    pub fn set(args: &RuntimeArgs, purpose: Purpose, target: &mut TargetArgs) -> Self {
        let mut switches = Self::none();
        if args.has("none") || target.is_by_cpu() {
            return switches;
        }
        if !target.pid.is_empty() || !target.tid.is_empty() {
            switches.needs_stacks = target.pid.iter().any(|&pid| has_names_on_callers(pid));
            return switches;
        }

        let words = target.command.iter().map(|it| it.to_string_lossy().into());
        let words: Vec<String> = words.collect();
        let detection = Detection::of(&Vec::from_iter(words.iter().map(String::as_str)));
        let is_automatic = args.runtime.is_empty() || args.has("auto");

        for runtime in &RUNTIMES {
            let is_forced = args.has(runtime.name);
            let programs = detection.runtimes.iter().filter(|(it, _)| *it == runtime);
            let programs: Vec<_> = programs.map(|(_, word)| find_program(word)).collect();
            let is_found = is_automatic && !programs.iter().all(|it| is_too_old(runtime, it));
            if !is_forced && !is_found {
                continue;
            }

            if has_own_switch(runtime, &detection.text) {
                log::debug!("{}'s switch is left as the user has it", runtime.name);
            } else if !is_forced && runtime.slows && purpose == Purpose::Measurement {
                switches.has_too_slow = true;
            } else if !is_forced && let Some(risk) = risk(runtime, &programs) {
                switches.notes.push(withheld_note(runtime, &risk));
            } else {
                switches.turn_on(runtime, purpose, target);
            }
            switches.needs_stacks |= runtime.caller_prefix.is_some();
        }
        switches
    }

    /// Takes the switches back if the kernel forbids sampling. A tool that then goes on without
    /// samples would get no names for them, and could not tell which maps to remove.
    pub fn withdraw_if_forbidden(&mut self, kernel: &dyn Kernel, target: &mut TargetArgs) {
        let trial = || kernel.open(&[Attr::DUMMY], PerfTarget::THIS_THREAD, &Options::default());
        if self.notes.is_empty() || trial().is_ok() {
            return;
        }

        for runtime in self.set.drain(..) {
            target
                .variables
                .retain(|(name, _)| name != runtime.variable);
        }
        self.notes.clear();
    }

    /// Whether the names will be found only by DWARF stacks.
    pub fn needs_stacks(&self) -> bool {
        self.needs_stacks
    }

    /// Has the note on an interpreter's missing names give the command that finds them.
    pub fn name_slower_command(&self, run: &Run, notes: &mut [Note]) {
        if !self.has_too_slow {
            return;
        }

        let arguments = run_arguments(run);
        for note in notes {
            if note.code == NoteCode::InterpreterOnly {
                note.fix = Some(format!(
                    "For its functions, at the cost of slower calls: tdsample {arguments}"
                ));
            }
        }
    }

    /// Removes the maps and the logs that the switches have caused. The samples have their names.
    pub fn remove_files(&self, samples: &Samples) {
        self.remove(self.maps(samples));
        self.remove(self.logs(samples));
    }

    /// Removes only the logs, since a recording needs the maps. The note says where those are.
    pub fn keep_maps(&self, samples: &Samples) -> Option<Note> {
        self.remove(self.logs(samples));

        let maps = self.maps(samples);
        let kept = match &maps[..] {
            [] => return None,
            [only] => only.display().to_string(),
            [first, others @ ..] => format!("{} and {} more", first.display(), others.len()),
        };
        let message = format!("The recording takes its names from {kept}, which is left in place.");
        Some(Note::new(NoteCode::JitMapKept, message))
    }

    fn turn_on(&mut self, runtime: &'static Runtime, purpose: Purpose, target: &mut TargetArgs) {
        let mut switch = runtime.switch.to_string();
        if purpose == Purpose::Stacks
            && let Some(more) = runtime.switch_for_stacks
        {
            switch = format!("{switch} {more}");
        }

        // The last of two options holds, so the user's come last.
        let mut value = OsString::from(&switch);
        if let Some(users) = users_value(runtime) {
            value.push(" ");
            value.push(users);
        }
        log::debug!("setting {}={}", runtime.variable, value.display());
        target.variables.push((runtime.variable.into(), value));

        self.set.push(runtime);
        self.notes.push(set_note(runtime, &switch));
    }

    /// The maps that the switches have caused.
    fn maps(&self, samples: &Samples) -> Vec<PathBuf> {
        let mut maps = Vec::new();
        for (&pid, process) in samples.spaces.modules.runtime_processes() {
            if self.set.contains(&process.runtime) && self.is_new(&map_path(pid)) {
                maps.push(map_path(pid));
            }
        }
        maps.sort();
        maps
    }

    /// The logs that the switches have caused.
    fn logs(&self, samples: &Samples) -> Vec<PathBuf> {
        let processes = samples.spaces.modules.runtime_processes();
        let mut logs = Vec::new();
        for &runtime in &self.set {
            let Some(log) = &runtime.log else { continue };
            let ours = processes.values().filter(|it| it.runtime == runtime);
            let mut folders: BTreeSet<_> =
                ours.filter_map(|it| it.working_folder.clone()).collect();
            folders.extend(env::current_dir());

            for entry in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
                let pid = log.pid_in(&entry.file_name().to_string_lossy());
                if pid.is_some_and(|pid| processes.contains_key(&pid))
                    && self.is_new(&entry.path())
                    && !is_wanted(log, &entry.path())
                {
                    logs.push(entry.path());
                }
            }
        }
        logs
    }

    /// Whether a path is a regular file that was written during the run.
    fn is_new(&self, path: &Path) -> bool {
        fs::symlink_metadata(path).is_ok_and(|file| {
            file.is_file() && file.modified().is_ok_and(|time| time >= self.began)
        })
    }

    fn remove(&self, paths: Vec<PathBuf>) {
        for path in paths {
            match fs::remove_file(&path) {
                Ok(()) => log::debug!("removed {}", path.display()),
                Err(error) => log::debug!("cannot remove {}: {error}", path.display()),
            }
        }
    }
}

fn users_value(runtime: &Runtime) -> Option<OsString> {
    env::var_os(runtime.variable).filter(|value| !value.is_empty())
}

/// Whether the user has turned the switch on or off, in a variable or in the command's text.
fn has_own_switch(runtime: &Runtime, command: &str) -> bool {
    let value = users_value(runtime);
    if value.is_some() && !runtime.takes_options {
        return true;
    }

    let value = value.unwrap_or_default();
    runtime.own_switches.iter().any(|switch| {
        command.contains(switch)
            || value.to_string_lossy().contains(switch)
            || env::var_os(switch).is_some_and(|value| !value.is_empty())
    })
}

fn is_too_old(runtime: &Runtime, program: &Option<PathBuf>) -> bool {
    program
        .as_ref()
        .is_some_and(|it| runtime.too_old(it).is_some())
}

/// Whether a running process has a map whose names are only callers of its interpreter.
fn has_names_on_callers(pid: u32) -> bool {
    let link = process_path(pid, "exe").unwrap_or_default();
    let program = fs::read_link(link).unwrap_or_default();
    Runtime::of_module(&program).is_some_and(|runtime| runtime.caller_prefix.is_some())
        && map_path(pid).exists()
}

/// The harm that the switch might do to these programs, if there is any.
fn risk(runtime: &Runtime, programs: &[Option<PathBuf>]) -> Option<String> {
    if !runtime.is_strict {
        return None;
    }

    for program in BTreeSet::from_iter(programs) {
        let Some(program) = program else {
            return Some("its program was not found, and an old one would abort".into());
        };
        if let Some(risk) = risk_of_version(runtime, program) {
            return Some(risk);
        }
    }

    if !is_writable(MAP_FOLDER) {
        return Some(format!(
            "it would abort, as it cannot write to {MAP_FOLDER}"
        ));
    }
    let mut next_maps = (1..=NEXT_PIDS).map(|step| map_path(process::id() + step));
    let map = next_maps.find(|map| is_foreign(map))?;
    Some(format!(
        "it would abort if it met another user's {}",
        map.display()
    ))
}

fn risk_of_version(runtime: &Runtime, program: &Path) -> Option<String> {
    // Only versions with the switch have the runtime in a library.
    let library = format!("{}.so", runtime.library);
    if !has_any_text(program, &[&library, runtime.switch]) {
        let program = program.display();
        return Some(format!(
            "{program} may not know the switch, and would then abort"
        ));
    }

    let log = runtime.log.as_ref()?;
    if is_writable(".") || has_any_text(program, log.silent_versions) {
        return None;
    }
    Some("it would print a log on stdout, as it cannot write to this folder".into())
}

fn is_writable(folder: &str) -> bool {
    access(folder, Access::WRITE_OK).is_ok()
}

/// Whether something is at this path that is not a regular file of ours.
fn is_foreign(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|it| !it.is_file() || it.uid() != geteuid().as_raw())
}

/// Whether an ELF file has one of these among the names that it imports or among its constants.
fn has_any_text(program: &Path, texts: &[&str]) -> bool {
    let Some(image) = map_whole(program) else {
        return false;
    };
    let Ok(elf) = object::File::parse(&*image) else {
        return false;
    };

    let sections = [".dynstr", ".rodata"].map(|name| elf.section_by_name(name)?.data().ok());
    sections.into_iter().flatten().any(|data| {
        let mut texts = texts.iter();
        texts.any(|text| memmem::find(data, text.as_bytes()).is_some())
    })
}

/// Whether a log's first lines show that the user asked for it.
fn is_wanted(log: &Log, path: &Path) -> bool {
    let Ok((file, _)) = open_regular(path) else {
        return true;
    };

    let lines = BufReader::new(file.take(LOG_BYTES_READ)).lines();
    lines
        .map_while(Result::ok)
        .any(|line| log.wanted_lines.iter().any(|it| line.starts_with(it)))
}

fn set_note(runtime: &Runtime, switch: &str) -> Note {
    let Runtime { name, variable, .. } = runtime;
    let change = if runtime.takes_options {
        format!("{switch} was added to {variable}")
    } else {
        format!("{variable}={switch} was set")
    };

    let mut message = format!("To have {name} name its functions, {change}.");
    if let Some(side_effect) = runtime.side_effect {
        message = format!("{message} {side_effect}");
    }
    Note::new(
        NoteCode::RuntimeSwitch,
        format!("{message} --runtime none forbids this."),
    )
}

fn withheld_note(runtime: &Runtime, risk: &str) -> Note {
    let name = runtime.name;
    let message = format!("{name} was not told to name its functions: {risk}.");
    let fix = format!("To tell it anyway, add --runtime {}.", name.to_lowercase());
    Note::new(NoteCode::RuntimeSwitchWithheld, message).with_fix(fix)
}
