//! Reads the files of `perf stat`, toplev and our own tools, and gives their records.
//!
//! `input` tells a saved run, which `saved` reads, from perf's output, which `perf` reads. On their
//! way to the caller, the records then pass through up to three sinks:
//!
//! ```text
//! saved -> MetricFilter -+
//!                        +-> RunMerger -> GroupingCheck -> the caller's sink
//! perf ------------------+
//! ```

mod findings;
mod grouping_check;
mod input;
mod merged_notes;
mod metric_filter;
mod outliers;
mod perf;
mod run_merger;
mod saved;
pub mod syntax;

pub use merged_notes::is_judgement;

use grouping_check::GroupingCheck;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use input::Input;
use metric_filter::MetricFilter;
use run_merger::RunMerger;
use shared::{
    Result,
    catalog::{Catalog, Folders, MachineArgs},
    open::Breakdown,
    plan::metric_set::Selection,
    probe::RecordSink,
};
use std::{io::BufRead, path::PathBuf};

const DEEPEST_LEVEL: u8 = 6;

/// Files smaller than this are read before a progress bar could be seen.
const LEAST_BYTES_FOR_BAR: u64 = 20 << 20;

/// What an import is asked for, and the machine that it runs on.
#[derive(Debug, Clone, Default)]
pub struct Job {
    /// The CPU or machine that the files are from, if the user has named it.
    pub machine: MachineArgs,
    /// The nodes and metrics that the user has asked for.
    pub selection: Selection,
    /// The metrics that a gate or a comparison needs besides.
    pub needed: Vec<String>,
    /// The scopes that the results are to be grouped by.
    pub breakdown: Breakdown,
    /// The length that the files' intervals are to be joined to.
    pub interval_s: Option<f64>,
    /// The folder that holds this machine's `proc` and `sys`.
    pub root: PathBuf,
    /// The folders of the catalog and its cache.
    pub folders: Folders,
    /// Whether to show a bar on stderr while large files are read.
    pub progress: bool,
    /// Whether saved runs that follow each other are a history, of which the last one counts.
    /// The ranks of one job are merged all the same.
    pub last_run_counts: bool,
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

    /// Whether the user has given `--model` or `--machine`.
    fn names_cpu(&self) -> bool {
        self.machine.model.is_some() || self.machine.machine.is_some()
    }

    /// Opens the catalog of a machine.
    pub(crate) fn catalog(&self, machine: &MachineArgs) -> Result<Catalog> {
        Catalog::open(&self.root, &self.folders, machine)
    }

    /// Opens the catalog of a CPU, which is named as for `--model`.
    pub(crate) fn catalog_of_model(&self, model: &str) -> Result<Catalog> {
        self.catalog(&MachineArgs {
            model: Some(model.into()),
            machine: None,
        })
    }
}

/// Gives `sink` each interval's records, then the whole run's, and the `run` record last.
///
/// Several runs are merged into one, and the file `-` is `stdin`.
pub fn import(
    files: &[PathBuf],
    job: &Job,
    stdin: &mut dyn BufRead,
    sink: &mut dyn RecordSink,
) -> Result<()> {
    let progress = if job.progress {
        progress_bar(files)
    } else {
        ProgressBar::hidden()
    };
    let mut grouping_check = GroupingCheck::new(job, sink);
    let mut merger = RunMerger::new(job, files.len(), &mut grouping_check);
    let mut missing_by_file = Vec::new();

    for path in files {
        let input = Input::open(path, stdin, &progress)?;
        merger.start_file(&input);

        if !input.is_saved_run {
            perf::import(input, job, &mut merger)?;
        } else if job.selection.is_empty() {
            saved::import(input, &mut merger)?;
        } else {
            let name = input.name.clone();
            let mut filter = MetricFilter::new(job, &mut merger);
            saved::import(input, &mut filter)?;
            missing_by_file.push((name, filter.finish()?));
        }
    }
    progress.finish_and_clear();

    if missing_by_file.len() == files.len() {
        metric_filter::check_missing(&missing_by_file)?;
    }
    merger.finish()
}

fn progress_bar(files: &[PathBuf]) -> ProgressBar {
    let bytes = files
        .iter()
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
