//! Finds the folders of the catalog and its cache, from the environment.

use crate::ownership;
use std::{env, path::PathBuf};

/// Where the vendors' files and their compiled form are kept.
#[derive(Debug, Clone, Default)]
pub struct Folders {
    /// `TDTOOLS_CATALOG`: a catalog that is used in place.
    pub catalog: Option<PathBuf>,
    /// The folder that `pmu-list --fetch` installs into.
    pub data: Option<PathBuf>,
    /// Where the release archive has Intel's files.
    pub bundled: Option<PathBuf>,
    /// The folder of the files that can be made again.
    pub cache: Option<PathBuf>,
}

impl Folders {
    /// The folders that `TDTOOLS_CATALOG`, the XDG variables, `HOME` and the tool's own path give.
    pub fn from_env() -> Self {
        Self {
            catalog: path_from_env("TDTOOLS_CATALOG"),
            data: xdg_folder("XDG_DATA_HOME", ".local/share"),
            bundled: bundled_folder(),
            cache: cache_folder(),
        }
    }
}

/// The archive's catalog, in the prefix whose `bin` holds this tool.
fn bundled_folder() -> Option<PathBuf> {
    let tool = env::current_exe().ok()?;
    Some(tool.ancestors().nth(2)?.join("share/tdtools/bundled"))
}

/// The user's cache folder. Root keeps to its own, also when it has a user's variables.
fn cache_folder() -> Option<PathBuf> {
    const OF_ROOT: &str = "/root/.cache/tdtools";

    [xdg_folder("XDG_CACHE_HOME", ".cache")?, OF_ROOT.into()]
        .into_iter()
        .find(|folder| !ownership::is_foreign_to_root(folder))
}

fn path_from_env(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn xdg_folder(variable: &str, default_in_home: &str) -> Option<PathBuf> {
    let base = match path_from_env(variable) {
        Some(base) => base,
        None => path_from_env("HOME")?.join(default_in_home),
    };
    Some(base.join("tdtools"))
}
