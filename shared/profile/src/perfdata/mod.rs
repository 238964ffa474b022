//! perf's own file format, read and written.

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
const FILE_HEADER_BYTES: u64 = 104;
const PIPE_HEADER_BYTES: u64 = 16;

/// The records that perf itself writes.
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

/// The sections that describe a recording.
mod feature {
    pub const BUILD_ID: u64 = 2;
    pub const HOSTNAME: u64 = 3;
    pub const OS_RELEASE: u64 = 4;
    pub const ARCH: u64 = 6;
    pub const CPU_COUNT: u64 = 7;
    pub const CPU_NAME: u64 = 8;
    pub const EVENT_NAMES: u64 = 12;
    pub const PMU_NAMES: u64 = 16;
    pub const DIRECTORY: u64 = 24;
}
