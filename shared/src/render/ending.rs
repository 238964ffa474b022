//! How a result ended, which decides whether it may take the place of an older one.

use crate::record::{NoteCode, Reader, Record, Run};
use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::Path,
};

/// The end of a file that is searched for its `run` record. One of 10,000 repeats fits.
const TAIL_BYTES: u64 = 2 << 20;

/// How a result ended, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    /// The run came to its end. For a live target, `--timeout` or Ctrl-C is that end.
    Whole,
    /// The user asked for a part of a run: by a `--timeout` that ended the command, or by importing
    /// a run that had failed.
    Partial,
    /// An imported file broke off.
    CutOff,
    /// The workload failed or was interrupted, or a gate failed.
    Failed,
}

impl Ending {
    /// What one record tells of the end of its run.
    pub fn of(record: &Record) -> Self {
        match record {
            Record::Note(note) if note.code == NoteCode::CutOff => Self::CutOff,
            Record::Run(run) if has_failed(run) => Self::Failed,
            Record::Run(run) if run.timed_out && is_of_command(run) => Self::Partial,
            _ => Self::Whole,
        }
    }

    /// Why a result that ended so must leave the file at `path` alone, if it must.
    pub fn reason_to_spare(self, path: &Path) -> Option<&'static str> {
        match self {
            Self::Failed => Some("The run did not succeed"),
            Self::CutOff if has_content(path) => Some("The input is cut off"),
            Self::Partial if holds_whole_run(path) => Some("The run was cut short"),
            _ => None,
        }
    }
}

/// Whether the workload failed, or was interrupted before the end that was set for it. With no end
/// set, an interrupt is the usual one.
fn has_failed(run: &Run) -> bool {
    let has_set_end = !run.command.is_empty() || run.settings.timeout_ms.is_some();
    run.exit_code.is_some_and(|code| code != 0) || (run.interrupted && has_set_end)
}

/// Whether the command was observed. Beside a live target, it only sets the duration.
fn is_of_command(run: &Run) -> bool {
    !run.command.is_empty() && run.target.is_none()
}

fn has_content(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.len() > 0)
}

fn holds_whole_run(path: &Path) -> bool {
    last_record(path)
        .is_some_and(|last| matches!(last, Record::Run(_)) && Ending::of(&last) == Ending::Whole)
}

fn last_record(path: &Path) -> Option<Record> {
    let mut file = File::open(path).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start)).ok()?;

    let mut tail = Vec::new();
    file.read_to_end(&mut tail).ok()?;
    let line = tail.trim_ascii_end().rsplit(|&byte| byte == b'\n').next()?;
    Some(Reader::new(line, "the old result").next()?.ok()?.record)
}
