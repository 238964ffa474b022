//! `--fetch`: downloads the pinned files that a CPU needs, and installs them all at once or not at all.

mod install;
mod origin;
mod pins;

use indicatif::{ProgressBar, ProgressStyle};
use install::Staging;
use origin::Origin;
use pins::Pin;
use rayon::prelude::*;
use shared::{
    Error, Result,
    catalog::vendor::{self, INTEL, MAPFILES},
    error::Kind,
    machine::Machine,
    record::{Note, NoteCode},
    tool::Host,
};

const CONNECTIONS: usize = 6;

/// With no machine, for every CPU. Gives what to tell the user.
pub fn fetch(machine: Option<&Machine>, from: Option<&str>, host: &Host) -> Result<Vec<Note>> {
    let no_home = || {
        Error::usage("there is no folder to install the catalog in")
            .with_fix("set HOME or XDG_DATA_HOME")
    };
    let (origin, pins) = (Origin::new(from)?, pins::all());
    let staging = Staging::new(host.folders.data.as_deref().ok_or_else(no_home)?)?;
    let (mapfiles, mut files): (Vec<_>, Vec<_>) = pins
        .iter()
        .partition(|pin| MAPFILES.contains(&pin.path.as_str()));
    download(&mapfiles, &origin, &staging, false)?;
    if let Some(machine) = machine {
        let needs = vendor::needs(machine, staging.root());
        if needs.is_empty() {
            let error = Error::new(
                Kind::NoMatch,
                format!(
                    "the vendors' catalog has no files for this CPU ({})",
                    machine.cpuid
                ),
            );
            return Err(
                error.with_fix("fetch for another with --model, or for every CPU with --all")
            );
        }
        let has_intel = needs.iter().any(|path| path.starts_with(INTEL));
        files.retain(|pin| {
            needs.iter().any(|path| pin.is_in(path))
                || (has_intel && pin.path.ends_with("/LICENSE"))
        });
    }
    download(&files, &origin, &staging, host.stderr_is_terminal)?;
    let folder = staging.install(&pins)?;
    let megabytes = files.iter().map(|pin| pin.size).sum::<u64>() as f64 / 1e6;
    let (count, cpu) = (
        files.len() + mapfiles.len(),
        machine.map_or("every CPU", |machine| &machine.cpuid),
    );
    let message = format!(
        "installed {count} files ({megabytes:.1} MB) for {cpu} in {}",
        folder.display()
    );
    let overridden = Note::new(
        NoteCode::CatalogOverridden,
        "TDTOOLS_CATALOG is set, and is used instead",
    )
    .with_fix("unset TDTOOLS_CATALOG");
    Ok([Note::new(NoteCode::CatalogInstalled, message)]
        .into_iter()
        .chain(host.folders.catalog.as_ref().map(|_| overridden))
        .collect())
}

fn download(pins: &[&Pin], origin: &Origin, staging: &Staging, show_progress: bool) -> Result<()> {
    let bar = if show_progress {
        ProgressBar::new(pins.iter().map(|pin| pin.size).sum())
    } else {
        ProgressBar::hidden()
    };
    if let Ok(style) =
        ProgressStyle::with_template("fetching {wide_bar} {bytes}/{total_bytes}, {eta} left")
    {
        bar.set_style(style);
    }
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(CONNECTIONS)
        .build();
    let pool =
        pool.map_err(|error| Error::new(Kind::Io, format!("cannot start the download: {error}")))?;
    let result = pool.install(|| {
        pins.par_iter()
            .try_for_each(|pin| staging.add(&pin.path, &origin.get(pin, &bar)?))
    });
    bar.finish_and_clear();
    result
}
