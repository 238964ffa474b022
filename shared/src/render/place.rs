//! Which of a fleet's machines and ranks this is, for records and file names.

use crate::{Error, Result};
use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

/// An MPI launcher's come first, since one may run within a Slurm task.
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

pub fn rank() -> Option<u32> {
    RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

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
