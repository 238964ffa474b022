//! How much a recording may say about itself. A record needs no limit, since its size has 16 bits.

use shared::{Error, Result};

pub const EVENTS: Limit = Limit::count(4096, "events");
/// An event has an id for each CPU and thread that it was opened on.
pub const IDS: Limit = Limit::count(4_000_000, "event ids");
pub const PMUS: Limit = Limit::count(4096, "PMUs");
pub const BUILD_IDS: Limit = Limit::count(1_000_000, "build ids");
/// This limits all that describes a recording, together.
pub const HEADER_BYTES: Limit = Limit::mebibytes(256, "MiB of headers");

/// The most that a recording may have of something.
pub struct Limit {
    pub max: u64,
    /// An error states the limit as a number of these units.
    unit: u64,
    unit_name: &'static str,
}

impl Limit {
    const fn count(max: u64, unit_name: &'static str) -> Self {
        Self {
            max,
            unit: 1,
            unit_name,
        }
    }

    const fn mebibytes(max: u64, unit_name: &'static str) -> Self {
        let unit = 1 << 20;
        Self {
            max: max * unit,
            unit,
            unit_name,
        }
    }

    pub fn allows(&self, amount: u64) -> bool {
        amount <= self.max
    }

    pub fn check(&self, amount: u64) -> Result<()> {
        if self.allows(amount) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "the recording is damaged, or is past the limit of {} {}",
            self.max / self.unit,
            self.unit_name
        )))
    }
}
