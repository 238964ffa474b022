//! How often each turn has met each phase of the program.
//!
//! A phase of 100 ms has about 40 slices. Dealt out to 40 turns by chance, those leave a third of the
//! turns without any. So while a phase lasts, the scheduler prefers the turns that still lack it.

use super::Signature;

/// Beyond this many phases, the smallest is forgotten.
const MOST_PHASES: usize = 12;
/// Turns that have met a phase this often are all as good, which leaves their order to chance.
const ENOUGH: u8 = 2;
/// After this many slices in a row in one phase, the next is likely in it too.
const LASTING_STAY: u32 = 3;

#[derive(Default)]
pub(super) struct PhaseVisits {
    /// The phase of the latest slice comes first.
    phases: Vec<Phase>,
    latest: Signature,
    /// For how many slices in a row the program has been in the first phase.
    stay: u32,
}

struct Phase {
    signature: Signature,
    /// The visits of each turn, as far as the last turn that has had one.
    visits: Vec<u8>,
}

impl PhaseVisits {
    /// Takes in what the reference group counted while a turn was on.
    pub fn add(&mut self, turn: usize, work: f64, phase_counts: &[f64]) {
        self.latest.set(work, phase_counts);
        let is_like = |phase: &Phase| phase.signature.is_like(&self.latest);
        let index = self.phases.iter().position(is_like);
        self.stay = if index == Some(0) {
            self.stay.saturating_add(1)
        } else {
            1
        };
        let mut phase = match index {
            Some(index) => self.phases.remove(index),
            None => self.new_phase(),
        };

        phase.signature.merge(&self.latest);
        self.phases.insert(0, phase);
        self.count_visit(turn);
    }

    /// Counts a visit to the latest phase. A turn that is closed has one in place of each slice.
    pub fn count_visit(&mut self, turn: usize) {
        let Some(Phase { visits, .. }) = self.phases.first_mut() else {
            return;
        };
        if visits.len() <= turn {
            visits.resize(turn + 1, 0);
        }
        visits[turn] = ENOUGH.min(visits[turn] + 1);
    }

    /// Whether the program has stayed in its phase for so long that the next slice is likely in it.
    pub fn is_lasting(&self) -> bool {
        self.stay >= LASTING_STAY
    }

    /// How often a turn has met the phase that the program was last seen in.
    pub fn in_latest_phase(&self, turn: usize) -> u8 {
        let visits = self.phases.first().and_then(|phase| phase.visits.get(turn));
        visits.copied().unwrap_or(0)
    }

    fn new_phase(&mut self) -> Phase {
        self.phases
            .sort_by(|a, b| b.signature.work.total_cmp(&a.signature.work));
        self.phases.truncate(MOST_PHASES - 1);
        Phase {
            signature: Signature::default(),
            visits: Vec::new(),
        }
    }
}
