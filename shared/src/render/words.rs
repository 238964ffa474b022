//! What every format calls things.

use crate::record::{Mark, Verdict};

impl Mark {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::OutOfRange => "out-of-range",
            Self::Impossible => "impossible",
            Self::SmtEstimate => "smt-estimate",
            Self::DefaultLatency => "default-latency",
            Self::Substituted => "substituted",
            Self::Split => "split",
        }
    }
}

impl Verdict {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Clear => "clear",
            Self::Tie => "tie",
            Self::TooLittleData => "too-little-data",
        }
    }
}
