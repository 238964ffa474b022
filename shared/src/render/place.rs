//! File names that tell a fleet's machines and ranks apart.

use crate::{
    Error, Result,
    machine::fleet::{RANK_VARIABLES, hostname, rank},
};
use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

/// Replaces `%h`, `%r` and `%%`. Any other `%` stands for itself.
pub(super) fn expand(pattern: &Path) -> Result<PathBuf> {
    let no_rank = || {
        Error::usage(format!(
            "{}: %r needs a rank, but none of {} is set",
            pattern.display(),
            RANK_VARIABLES.join(", ")
        ))
        .with_fix("start the tool with mpirun or srun, or write %% for a percent sign")
    };
    let mut path = Vec::new();
    let mut bytes = pattern.as_os_str().as_bytes().iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match bytes.next_if(|next| byte == b'%' && b"hr%".contains(next)) {
            Some(b'h') => path.extend(hostname().bytes()),
            Some(b'r') => path.extend(rank().ok_or_else(no_rank)?.to_string().bytes()),
            _ => path.push(byte),
        }
    }
    Ok(OsString::from_vec(path).into())
}
