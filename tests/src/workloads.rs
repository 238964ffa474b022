//! Workloads for vpmu that are hard on a scheduler. The first three look the same at level 1 throughout, so only the
//! order of the slices can keep their deeper nodes right.

use serde_json::{Value, json};

pub const HARD: [&str; 3] = ["look-alike", "drifting", "periodic"];

/// The description of one of the `HARD` workloads or of `slow-start`; None for any other name.
pub fn workload(name: &str) -> Option<Value> {
    let mut random = fastrand::Rng::with_seed(5);
    let phases: Vec<_> = match name {
        "look-alike" => (0..24)
            .map(|nth| memory_bound(random.f64() * 150.0 + 10.0, f64::from(nth % 2)))
            .collect(),
        "drifting" => (0..50)
            .map(|nth| memory_bound(40.0, f64::from(nth) / 49.0))
            .collect(),
        // The kernel's tick, and two of our usual slices.
        "periodic" => vec![memory_bound(2.0, 0.0), memory_bound(2.0, 1.0)],
        "slow-start" => vec![
            phase(
                400.0,
                json!({"frontend": 0.6, "bad_speculation": 0.06, "retiring": 0.2, "icache_stall": 0.35}),
            ),
            memory_bound(60_000.0, 1.0),
        ],
        _ => return None,
    };
    Some(described(name, phases))
}

/// The front end and the back end share 76% of the slots.
pub fn rivals(frontend: f64) -> Value {
    described(
        "rivals",
        vec![phase(
            1000.0,
            json!({"frontend": frontend, "bad_speculation": 0.04, "retiring": 0.2}),
        )],
    )
}

fn described(name: &str, phases: Vec<Value>) -> Value {
    json!({"description": name, "expected": {}, "phases": phases})
}

/// The loads wait for L2 at a `depth` of 0, and for memory at 1.
fn memory_bound(ms: f64, depth: f64) -> Value {
    let traits = json!({
        "frontend": 0.08, "bad_speculation": 0.04, "retiring": 0.12,
        "stall_l2": 0.02 + 0.5 * (1.0 - depth), "l2_loads": 0.001 + 0.02 * (1.0 - depth),
        "stall_dram": 0.02 + 0.5 * depth, "dram_loads": 0.0001 + 0.002 * depth, "read_outstanding": 0.1 + 0.6 * depth,
        "load_walk": 0.01 + 0.08 * depth,
    });
    phase(ms, traits)
}

fn phase(ms: f64, traits: Value) -> Value {
    let ports = json!({"ports_1": 0.1, "ports_2": 0.08, "ports_3m": 0.12});
    let all: serde_json::Map<_, _> = [ports, traits]
        .iter()
        .flat_map(|part| part.as_object().unwrap().clone())
        .collect();
    json!({"ms": ms, "share": {"cpu_core": 0.7, "cpu_atom": 0.3}, "traits": {"all": all}})
}
