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
    let mut path = Vec::new();
    let mut bytes = pattern.as_os_str().as_bytes().iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match bytes.next_if(|next| byte == b'%' && b"hr%".contains(next)) {
            Some(b'h') => path.extend(hostname().bytes()),
            Some(b'r') => path.extend(required_rank(pattern)?.to_string().bytes()),
            _ => path.push(byte),
        }
    }
    Ok(OsString::from_vec(path).into())
}

fn required_rank(pattern: &Path) -> Result<u32> {
    rank().ok_or_else(|| {
        let pattern = pattern.display();
        let variables = RANK_VARIABLES.join(", ");
        Error::usage(format!(
            "{pattern}: %r needs a rank, but none of {variables} is set"
        ))
        .with_fix("start the tool with mpirun or srun, or write %% for a percent sign")
    })
}
