//! Files of `perf stat`, toplev and our own tools, into records.

mod findings;
mod grouping;
mod input;
mod merge;
mod narrow;
mod notes;
mod outliers;
mod perf;
mod saved;
pub mod syntax;

pub use notes::is_judgement;

use grouping::Checked;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use input::Input;
use merge::Runs;
use narrow::Narrowed;
use shared::{
    Result,
    catalog::{Folders, MachineArgs},
    measure::Breakdown,
    plan::metric_set::Selection,
    run::RecordSink,
};
use std::{io::BufRead, path::PathBuf};

const DEEPEST_LEVEL: u8 = 6;

/// Less is read before a bar could be seen.
const LEAST_BYTES_FOR_BAR: u64 = 20 << 20;

/// What an import is asked for, and the machine that it runs on.
#[derive(Debug, Clone, Default)]
pub struct Job {
    pub machine: MachineArgs,
    pub selection: Selection,
    /// The metrics that a gate or a comparison needs besides.
    pub needed: Vec<String>,
    pub breakdown: Breakdown,
    pub interval_s: Option<f64>,
    pub root: PathBuf,
    pub folders: Folders,
    /// Show a bar on stderr while large files are read.
    pub progress: bool,
}

impl Job {
    /// What is selected or needed. Without `-l` and `-M`, that is the whole tree.
    fn wanted(&self) -> Selection {
        let mut selection = self.selection.clone();
        if selection.metrics.is_empty() && !(selection.is_empty() && self.needed.is_empty()) {
            selection.level.get_or_insert(DEEPEST_LEVEL);
        }
        selection.metrics.extend_from_slice(&self.needed);
        selection
    }
}

/// Gives each interval's records, then the whole run's, and the `run` record last. Several runs are merged, and `-` is stdin.
pub fn import(
    files: &[PathBuf],
    job: &Job,
    stdin: &mut dyn BufRead,
    sink: &mut dyn RecordSink,
) -> Result<()> {
    let progress = progress_bar(files, job.progress);
    let mut checked = Checked::new(job, sink);
    let mut runs = Runs::new(job, files.len() > 1, &mut checked);
    let mut lacks = Vec::new();
    for path in files {
        let input = Input::open(path, stdin, &progress)?;
        runs.start(&input);
        if !input.is_saved_run {
            perf::import(input, job, &mut runs)?;
        } else if job.selection.is_empty() {
            saved::import(input, &mut runs)?;
        } else {
            let (name, mut narrowed) = (input.name.clone(), Narrowed::new(job, &mut runs));
            saved::import(input, &mut narrowed)?;
            lacks.push((name, narrowed.finish()?));
        }
    }
    progress.finish_and_clear();
    if lacks.len() == files.len() {
        narrow::check(&lacks)?;
    }
    runs.finish()
}

fn progress_bar(files: &[PathBuf], wanted: bool) -> ProgressBar {
    let bytes = files
        .iter()
        .filter(|_| wanted)
        .filter_map(|path| path.metadata().ok())
        .map(|file| file.len())
        .sum();
    match ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}") {
        Ok(style) if bytes >= LEAST_BYTES_FOR_BAR => ProgressBar::new(bytes)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear),
        _ => ProgressBar::hidden(),
    }
}
