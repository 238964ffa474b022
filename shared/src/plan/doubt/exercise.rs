//! Code that makes common events happen: mispredicted branches, divisions, and misses of every
//! cache and TLB.

use std::hint::black_box;

const PAGE_WORDS: usize = 4096 / size_of::<u64>();

/// The memory in use grows by this much in each round, so that a short trial stays cheap.
const PAGES_PER_ROUND: usize = 4;

/// This much is more than a core's own caches and TLBs hold.
const MOST_PAGES: usize = 4096;

const STEPS: usize = 128;

/// The state of the exercise between its rounds.
pub(super) struct Exercise {
    memory: Vec<u64>,
    random: fastrand::Rng,
}

impl Default for Exercise {
    fn default() -> Self {
        Self {
            memory: Vec::new(),
            random: fastrand::Rng::with_seed(1),
        }
    }
}

impl Exercise {
    /// Does some tens of microseconds of work of every kind.
    pub fn round(&mut self) {
        self.grow();
        self.chase();
        self.scatter();
        compute();

        // Formatting runs through much code, and so misses the caches of the front end.
        black_box(format!("{:e} {:?}", self.random.f64(), self.random));
    }

    /// Writes to fresh pages, which fault, and whose lines come from memory.
    fn grow(&mut self) {
        if self.memory.len() == MOST_PAGES * PAGE_WORDS {
            self.memory = Vec::new();
        }
        // One reservation keeps the memory from being copied as it grows.
        self.memory
            .reserve_exact(MOST_PAGES * PAGE_WORDS - self.memory.len());
        self.memory
            .extend_from_slice(&[0; PAGES_PER_ROUND * PAGE_WORDS]);
    }

    /// Loads from addresses that each depend on the load before, so that every miss is a stall.
    fn chase(&mut self) {
        let mut loaded = 0;
        for _ in 0..STEPS {
            let index = self.random.usize(..self.memory.len()) ^ (loaded as usize & 1);
            loaded = black_box(&self.memory)[index];
        }
        black_box(loaded);
    }

    /// Stores to many lines at once, which fills the store buffer and the fill buffers.
    fn scatter(&mut self) {
        for _ in 0..STEPS {
            let index = self.random.usize(..self.memory.len());
            self.memory[index] = index as u64;
        }
    }
}

/// Does about a microsecond of arithmetic, with branches that cannot be predicted.
pub(super) fn compute() {
    let mut random = fastrand::Rng::new();
    for _ in 0..STEPS {
        let number = random.u64(1..);
        if number.is_multiple_of(2) {
            black_box(u64::MAX / black_box(number));
        } else {
            black_box(1.0 / black_box(number as f64));
        }
    }
}
