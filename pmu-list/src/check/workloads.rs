//! Small workloads whose bottleneck is the same on every CPU.

use std::hint::black_box;

/// A workload, and the finding that it must give.
pub struct Workload {
    /// What it is, for a person.
    pub name: &'static str,
    /// Makes its data, and gives the function that does about a millisecond of its work.
    pub prepare: fn() -> Box<dyn FnMut() + Send>,
    /// For each of the first levels, the names that the vendors have for the node on its path.
    pub path: &'static [&'static [&'static str]],
    /// How the finding must rank among the others.
    pub rank: Rank,
}

/// How a finding ranks among those of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rank {
    /// It is the strongest.
    First,
    /// It is one of them, and its node of level 1 is well over any threshold.
    Large,
}

/// All workloads. Intel's small cores book waits for both loads and results as Resource_Bound.
pub const WORKLOADS: [Workload; 3] = [
    Workload {
        name: "Pointer chasing",
        prepare: chase_pointers,
        path: &[
            &["Backend_Bound"],
            &[
                "Memory_Bound",
                "backend_bound_memory",
                "backend_bound_by_memory",
                "Resource_Bound",
            ],
        ],
        rank: Rank::First,
    },
    Workload {
        name: "Branching at random",
        prepare: guess_branches,
        path: &[&["Bad_Speculation"]],
        // Some CPUs book more of a flush to the front end, which has to start again.
        rank: Rank::Large,
    },
    Workload {
        name: "A chain of multiplications",
        prepare: multiply,
        path: &[
            &["Backend_Bound"],
            &[
                "Core_Bound",
                "backend_bound_cpu",
                "backend_bound_by_cpu",
                "Resource_Bound",
            ],
        ],
        rank: Rank::First,
    },
];

/// Follows a list through 64 MiB, in an order that no prefetcher guesses.
fn chase_pointers() -> Box<dyn FnMut() + Send> {
    const LINES: u32 = 1 << 20;

    // These factors make one cycle through all lines, as they do in a congruential generator.
    let successor = |line: u32| line.wrapping_mul(1_664_525).wrapping_add(1_013_904_223) % LINES;
    let lines: Vec<[u32; 16]> = (0..LINES).map(|line| [successor(line); 16]).collect();

    let mut at = 0;
    Box::new(move || {
        for _ in 0..10_000 {
            at = lines[at as usize][0];
        }
        black_box(at);
    })
}

fn guess_branches() -> Box<dyn FnMut() + Send> {
    let mut random = fastrand::Rng::with_seed(1);
    Box::new(move || {
        for _ in 0..100_000 {
            let bits = random.u64(..);
            // The compiler must keep the call, and so cannot do without the branch.
            if bits.is_multiple_of(2) {
                black_box(bits);
            }
        }
    })
}

/// Multiplies numbers of which each is the result of the multiplication before.
fn multiply() -> Box<dyn FnMut() + Send> {
    Box::new(|| {
        let factor = black_box(1.000_000_1_f64);
        let mut product = 1.0;
        for _ in 0..500_000 {
            product *= factor;
        }
        black_box(product);
    })
}
