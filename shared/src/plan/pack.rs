//! Events into the fewest groups that fit the counters.

use super::sheet::{EventId, Sheet};
use crate::{Result, catalog::Catalog};

/// Events of one PMU that are counted together, the leader first.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Group {
    pub pmu: String,
    pub events: Vec<EventId>,
}

/// The groups of one PMU.
#[derive(Debug, Clone, Default)]
pub struct PmuPlan {
    pub pmu: String,
    /// Stays on all the time, beside any one of the turns.
    pub reference: Option<Group>,
    /// The groups of a turn fit the counters together. With one turn, nothing is multiplexed.
    pub turns: Vec<Vec<Group>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Each group stands alone, for perf or for the kernel's rotation.
    Standalone,
    /// For our scheduler: where a core PMU needs several turns, a cheap reference group stays on beside them.
    Referenced,
}

/// Packs the sheet's events, adds the leaders that they need, and marks the rows that had to be split.
/// `lost` gives, for a PMU, how many general counters others hold, beside the watchdog's.
pub fn pack(_catalog: &Catalog, _sheet: &mut Sheet, _style: Style, _lost: &dyn Fn(&str) -> u8) -> Result<Vec<PmuPlan>> {
    todo!()
}
