//! How much a recording may say about itself. A record's own size has 16 bits.

use shared::{Error, Result};

pub struct Limit {
    pub most: u64,
    what: &'static str,
}

pub const EVENTS: Limit = Limit {
    most: 4096,
    what: "4096 events",
};
/// An event has one for each CPU and thread that it was opened on.
pub const IDS: Limit = Limit {
    most: 4_000_000,
    what: "4000000 event ids",
};
pub const PMUS: Limit = Limit {
    most: 4096,
    what: "4096 PMUs",
};
pub const BUILD_IDS: Limit = Limit {
    most: 1_000_000,
    what: "1000000 build ids",
};
/// For all that describes a recording, together.
pub const HEADER_BYTES: Limit = Limit {
    most: 256 << 20,
    what: "256 MiB of headers",
};

impl Limit {
    pub fn check(&self, count: u64) -> Result<()> {
        match count <= self.most {
            true => Ok(()),
            false => Err(Error::usage(format!(
                "the recording is damaged, or is past the limit of {}",
                self.what
            ))),
        }
    }
}
