//! Who else uses the PMU.

use shared::{
    error::list_some,
    machine::Machine,
    record::{Note, NoteCode},
};
use std::{fs, path::Path, process};

/// The most processes that the note names.
const MOST_NAMED: usize = 8;

/// Returns the note on the watchdog, and on the processes that have perf events open.
pub fn note(machine: &Machine) -> Note {
    let processes = machine.root().map(processes).unwrap_or_default();
    let mut message = if processes.is_empty() {
        "No other process that this user may look at has perf events open.".to_owned()
    } else {
        let names = list_some(processes, MOST_NAMED);
        format!("These processes have perf events open: {names}.")
    };
    if machine.nmi_watchdog {
        message += " The NMI watchdog holds one counter.";
    }
    Note::new(NoteCode::PmuUsers, message)
}

/// Returns each other process that has a perf event open, as `perf (1234)`.
fn processes(root: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root.join("proc"))
        .into_iter()
        .flatten()
        .flatten()
    {
        let Ok(pid) = entry.file_name().to_string_lossy().parse::<u32>() else {
            continue;
        };
        if pid != process::id() && has_perf_event(&entry.path()) {
            let name = fs::read(entry.path().join("comm")).unwrap_or_default();
            found.push(format!("{} ({pid})", String::from_utf8_lossy(&name).trim()));
        }
    }
    found
}

fn has_perf_event(process: &Path) -> bool {
    let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten();
    descriptors
        .flatten()
        .filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
        .any(|file| file == Path::new("anon_inode:[perf_event]"))
}
