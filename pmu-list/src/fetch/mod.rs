//! `--fetch`: downloads the pinned files that a CPU needs, and installs all of them or none.

mod install;
mod origin;
mod pins;
mod resume;
mod source;

use indicatif::{ProgressBar, ProgressStyle};
use install::Staging;
use origin::Origin;
use pins::Pin;
use rayon::prelude::*;
use resume::Downloaded;
use shared::{
    Error, Result,
    catalog::vendor::{self, INTEL, MAPFILES},
    error::Kind,
    machine::Machine,
    record::{Note, NoteCode},
    tool::Host,
};

const CONNECTIONS: usize = 6;

/// Installs the files of a machine's CPU, or with no machine those of every CPU. The notes tell
/// what was done.
pub fn fetch(machine: Option<&Machine>, from: &[String], host: &Host) -> Result<Vec<Note>> {
    let origin = Origin::new(from)?;
    let Some(data_folder) = &host.folders.data else {
        let error = Error::usage("there is no folder to install the catalog in");
        return Err(error.with_fix("set HOME or XDG_DATA_HOME"));
    };
    let staging = Staging::new(data_folder)?;
    let downloaded = if origin.is_remote() {
        Downloaded::new(&host.folders)
    } else {
        Downloaded::default()
    };
    let download = Download {
        origin: &origin,
        downloaded: &downloaded,
        staging: &staging,
    };

    // The mapfiles come first, since they tell which of the other files a CPU needs.
    let pins = pins::all();
    let (mapfiles, mut files): (Vec<_>, Vec<_>) = pins
        .iter()
        .partition(|pin| MAPFILES.contains(&pin.path.as_str()));
    download.all(&mapfiles, &ProgressBar::hidden())?;
    if let Some(machine) = machine {
        retain_needed(&mut files, machine, &staging)?;
    }

    let bytes = files.iter().map(|pin| pin.size).sum();
    download.all(&files, &progress_bar(bytes, host))?;
    let folder = staging.install(&pins)?;
    downloaded.clear();

    let message = format!(
        "installed {} files ({:.1} MB) for {} in {}",
        files.len() + mapfiles.len(),
        bytes as f64 / 1e6,
        machine.map_or("every CPU", |machine| &machine.cpuid),
        folder.display()
    );
    let mut notes = vec![Note::new(NoteCode::CatalogInstalled, message)];
    if host.folders.catalog.is_some() {
        let message = "TDTOOLS_CATALOG is set, and is used instead";
        let note = Note::new(NoteCode::CatalogOverridden, message);
        notes.push(note.with_fix("unset TDTOOLS_CATALOG"));
    }
    Ok(notes)
}

/// Keeps the files that the staged mapfiles name for a machine, and the licence of Intel's.
fn retain_needed(files: &mut Vec<&Pin>, machine: &Machine, staging: &Staging) -> Result<()> {
    let needed = vendor::needs(machine, staging.root());
    if needed.is_empty() {
        let cpuid = &machine.cpuid;
        let message = format!("the vendors' catalog has no files for this CPU ({cpuid})");
        return Err(Error::new(Kind::NoMatch, message)
            .with_fix("fetch for another with --model, or for every CPU with --all"));
    }

    let has_intel = needed.iter().any(|path| path.starts_with(INTEL));
    files.retain(|pin| {
        needed.iter().any(|path| pin.is_in(path)) || (has_intel && pin.path.ends_with("/LICENSE"))
    });
    Ok(())
}

fn progress_bar(bytes: u64, host: &Host) -> ProgressBar {
    const TEMPLATE: &str = "fetching {wide_bar} {bytes}/{total_bytes}, {eta} left";

    if !host.stderr_is_terminal {
        return ProgressBar::hidden();
    }
    let bar = ProgressBar::new(bytes);
    if let Ok(style) = ProgressStyle::with_template(TEMPLATE) {
        bar.set_style(style);
    }
    bar
}

/// Brings files into the staging folder.
struct Download<'a> {
    origin: &'a Origin,
    downloaded: &'a Downloaded,
    staging: &'a Staging,
}

impl Download<'_> {
    /// Gets the files, several at a time.
    fn all(&self, pins: &[&Pin], bar: &ProgressBar) -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(CONNECTIONS)
            .build()
            .map_err(|error| Error::new(Kind::Io, format!("cannot start the download: {error}")))?;

        let result = pool.install(|| pins.par_iter().try_for_each(|pin| self.one(pin, bar)));
        bar.finish_and_clear();
        result
    }

    fn one(&self, pin: &Pin, bar: &ProgressBar) -> Result<()> {
        let bytes = match self.downloaded.get(pin) {
            Some(bytes) => bytes,
            None => {
                let bytes = self.origin.get(pin)?;
                self.downloaded.keep(pin, &bytes);
                bytes
            }
        };
        bar.inc(pin.size);
        self.staging.add(&pin.path, &bytes)
    }
}
