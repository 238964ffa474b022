//! How often each turn has met each phase of the program.
//!
//! A phase of 100 ms has about 40 slices. Dealt out to 40 turns by chance, those leave a third of the
//! turns without any. So while a phase lasts, the scheduler prefers the turns that still lack it.

use super::Signature;

/// Beyond this many phases, the smallest is forgotten.
const MOST_PHASES: usize = 12;
/// Turns that have met a phase this often are all as good, which leaves their order to chance.
const ENOUGH: u8 = 2;

#[derive(Default)]
pub(super) struct PhaseVisits {
    /// The phase of the latest slice comes first.
    phases: Vec<Phase>,
    latest: Signature,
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
        let mut phase = match self.phases.iter().position(is_like) {
            Some(index) => self.phases.remove(index),
            None => self.new_phase(),
        };

        phase.signature.merge(&self.latest);
        if phase.visits.len() <= turn {
            phase.visits.resize(turn + 1, 0);
        }
        phase.visits[turn] = ENOUGH.min(phase.visits[turn] + 1);
        self.phases.insert(0, phase);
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
