//! Another place for a result that cannot be written where it belongs. A run may have taken a day.

use crate::Error;
use std::{
    env,
    ffi::OsStr,
    fs::File,
    io::{self, Seek},
    path::{Path, PathBuf},
};

/// The folders to try, in order. They are often on different file systems.
fn folders() -> [PathBuf; 3] {
    [env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()]
}

/// Makes a file without a name, in the first folder where `fill` can write it.
pub(super) fn spare_file(fill: impl Fn(&mut File) -> io::Result<()>) -> Option<File> {
    folders().iter().find_map(|folder| {
        let mut file = tempfile::tempfile_in(folder).ok()?;
        fill(&mut file).ok()?;
        Some(file)
    })
}

/// Writes all that `source` holds to `target`.
pub(super) fn copy_all(mut source: &File, target: &mut File) -> io::Result<()> {
    source.rewind()?;
    io::copy(&mut source, target).map(drop)
}

/// Saves `result` in a private file whose name ends with `name`, and adds the place to the `error`
/// that kept it from its own.
pub(super) fn keep(result: &File, name: &OsStr, error: Error) -> Error {
    for folder in folders() {
        match save_in(&folder, result, name) {
            Ok(path) => return error.with_fix(format!("The result is in {}", path.display())),
            Err(cause) => log::debug!("cannot keep the result in {}: {cause}", folder.display()),
        }
    }
    error
}

fn save_in(folder: &Path, result: &File, name: &OsStr) -> io::Result<PathBuf> {
    let mut suffix = OsStr::new("-").to_owned();
    suffix.push(name);

    let mut file = tempfile::Builder::new()
        .prefix("tdtools-")
        .suffix(&suffix)
        .tempfile_in(folder)?;
    copy_all(result, file.as_file_mut())?;
    Ok(file.into_temp_path().keep()?)
}
