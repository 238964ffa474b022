//! Reads and writes perf.data, the file format of Linux perf.
//!
//! A recording has one of two forms, which the size of its header tells apart:
//!
//! ```text
//! file form                                   pipe form (perf record -o -)
//!
//! header    "PERFILE2", 104, the places of    header    "PERFILE2", 16
//!           attrs and data, feature bits      records   ATTR          an attr and its ids
//! ids       of each event                               FEATURE       host, event names, ...
//! attrs     each with the place of its ids              MMAP2, SAMPLE, ...
//! data      MMAP2, SAMPLE, ...                          FINISHED_ROUND
//!           FINISHED_ROUND                              SAMPLE, ...
//!           SAMPLE, ...
//! features  a table of places, then host,
//!           event names, build ids, ...
//! ```
//!
//! What describes the recording goes into a [`Header`]. The kernel's records go to a
//! [`Collector`](crate::collect::Collector), and each `FINISHED_ROUND` ends one of its rounds.
//! After `perf record -z`, the records are inside one zstd stream, which is cut into `COMPRESSED`
//! records. The input passes through a window of fixed size, however large it is.
//!
//! A recorder writes the size of the data and the features last. If it is killed after 1,000
//! samples, the header says that the data has 0 bytes, and the events have no names. [`import`]
//! then reads records up to the end of the file, names each event from its attr (`cycles:u`, or
//! `cpu/config=0xc5/`), and gives the 1,000 samples with a note that the recording is cut off.
//! No size or count in a file is trusted: each is checked against the file's length and a limit.
//!
//! The crate linux-perf-data (0.13) is not used, because it gives no samples of a file that is cut
//! off, allocates whatever size a file declares, and holds a whole round in memory however large.

mod header;
mod limits;
mod read;
mod sections;
mod stream;
mod write;

pub use header::Header;
pub use read::{Imported, import, import_stream};
pub use write::Writer;

const MAGIC: &[u8; 8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8; 8] = b"2ELIFREP";
const FILE_HEADER_BYTES: u64 = 104;
const PIPE_HEADER_BYTES: u64 = 16;

/// Whether a file that begins with these bytes is a perf.data.
pub fn is_recording(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(BIG_ENDIAN_MAGIC)
}

/// The kinds of the records that perf itself writes. All kinds below `ATTR` are the kernel's.
mod kind {
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const STAT_CONFIG: u32 = 75;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// The numbers of the features, which are the sections that describe a recording.
mod feature {
    pub const BUILD_ID: u64 = 2;
    pub const HOSTNAME: u64 = 3;
    pub const OS_RELEASE: u64 = 4;
    pub const ARCH: u64 = 6;
    pub const CPU_COUNT: u64 = 7;
    pub const CPU_NAME: u64 = 8;
    pub const EVENT_NAMES: u64 = 12;
    pub const NUMA_NODES: u64 = 14;
    pub const BRANCH_STACK: u64 = 15;
    pub const PMU_NAMES: u64 = 16;
    pub const DIRECTORY: u64 = 24;
}
