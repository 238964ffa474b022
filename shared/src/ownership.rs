//! Whose a file is, which matters when root runs with a user's environment, as under `sudo -E`.
//!
//! Root must leave nothing in that user's home that the user cannot write, and must not trust what
//! the user could have written there.

use std::{
    env,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{self, Path},
};

const ROOT: u32 = 0;
const WRITABLE_BY_OTHERS: u32 = 0o022;

fn we_are_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether we are root, and `path` is in or under another user's folder. It need not exist.
pub fn is_foreign_to_root(path: &Path) -> bool {
    if !we_are_root() {
        return false;
    }
    let Ok(path) = path::absolute(path) else {
        return true;
    };

    // A symbolic link may lead into a user's folders, or out of them.
    let real_path = path.ancestors().find_map(|part| part.canonicalize().ok());
    is_under_users_folder(&path) || real_path.is_some_and(|path| is_under_users_folder(&path))
}

fn is_under_users_folder(path: &Path) -> bool {
    // In a user namespace, even `/` may belong to a user that has no id there.
    path.ancestors()
        .filter(|part| part.parent().is_some())
        .any(|part| fs::metadata(part).is_ok_and(|part| part.uid() != ROOT))
}

/// Whether we are root, and another user could have written this file.
pub fn root_must_distrust(file: &Metadata) -> bool {
    we_are_root() && (file.uid() != ROOT || file.mode() & WRITABLE_BY_OTHERS != 0)
}

/// The metadata of `folder`, if we are root and it belongs to the user for whom we run: the one who
/// called sudo, or whose `HOME` we have.
pub fn folder_of_sudo_user(folder: &Path) -> Option<Metadata> {
    if !we_are_root() {
        return None;
    }

    let folder = fs::metadata(folder).ok()?;
    let is_users = [sudo_user(), home_owner()].contains(&Some(folder.uid()));
    (is_users && folder.uid() != ROOT).then_some(folder)
}

fn sudo_user() -> Option<u32> {
    env::var("SUDO_UID").ok()?.parse().ok()
}

fn home_owner() -> Option<u32> {
    Some(fs::metadata(env::var_os("HOME")?).ok()?.uid())
}
