//! Files of `perf stat`, toplev and our own tools, into records.

use shared::{
    Result,
    catalog::{Folders, MachineArgs},
    plan::sheet::Selection,
    record::Record,
};
use std::{io::BufRead, path::PathBuf};

/// What an import is asked for, and the machine that it runs on.
#[derive(Debug, Clone, Default)]
pub struct Job {
    pub machine: MachineArgs,
    pub selection: Selection,
    pub root: PathBuf,
    pub folders: Folders,
    /// Show a bar on stderr while large files are read.
    pub progress: bool,
}

/// Emits each interval's records, then the whole run's, and the `run` record last. `-` is stdin.
pub fn import(
    _files: &[PathBuf],
    _job: &Job,
    _stdin: &mut dyn BufRead,
    _emit: &mut dyn FnMut(Record) -> Result<()>,
) -> Result<()> {
    todo!()
}
