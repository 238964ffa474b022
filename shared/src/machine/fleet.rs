//! Which of a fleet's machines and ranks this is.

/// The variables in which launchers give a process its rank. An MPI launcher's come first, since
/// one may run within a Slurm task.
pub const RANK_VARIABLES: [&str; 4] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];

/// This process's rank in a parallel job, if a launcher gave it one.
pub fn rank() -> Option<u32> {
    RANK_VARIABLES
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// This machine's name, as `uname -n` prints it.
pub fn hostname() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}
