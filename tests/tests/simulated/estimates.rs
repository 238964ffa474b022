//! The estimator, on a workload whose phases each turn sees only a part of.

use serde_json::Value;
use tests::{
    Output, Values,
    sim::{Bottleneck, GUEST, Sim, Workload},
};

const SEEDS: u64 = 60;
const BOTTLENECKS: [Bottleneck; 3] = [Bottleneck::Memory, Bottleneck::Cache, Bottleneck::Branches];

/// The nodes that differ between phases, with their percent under each of `BOTTLENECKS`.
const NODES: [(&str, [f64; 3]); 7] = [
    ("Bad_Speculation", [10.0, 10.0, 60.0]),
    ("Branch_Mispredicts", [8.0, 8.0, 58.0]),
    ("Backend_Bound", [60.0, 60.0, 10.0]),
    ("Memory_Bound", [45.0, 45.0, 5.0]),
    ("L2_Bound", [3.0, 41.0, 1.0]),
    ("L3_Bound", [8.0, 8.0, 1.0]),
    ("L3_Miss_Bound", [40.0, 2.0, 2.0]),
];

/// About a second of phases that last from 5 to 60 ms.
fn changing(seed: u64) -> Workload {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut phases = Vec::new();
    for bottleneck in BOTTLENECKS.repeat(10) {
        phases.push((bottleneck, random.u64(5..60)));
    }
    random.shuffle(&mut phases);
    Workload::of(&phases)
}

struct Estimate {
    /// The distance from the true value, in points.
    deviation: f64,
    /// The half-width of the interval that came with the value.
    error: f64,
}

fn estimates(seed: u64, options: &[&str]) -> Vec<Estimate> {
    let workload = changing(seed);
    let shares = BOTTLENECKS.map(|bottleneck| workload.share_of(bottleneck));
    let sim = Sim::new(&GUEST).running(workload).seeded(seed);
    let output = sim.run(tddrill::run, options).ok();

    let mut estimates = Vec::new();
    for (name, values) in NODES {
        let right: f64 = values
            .iter()
            .zip(shares)
            .map(|(value, share)| value * share)
            .sum();
        let node = output.node(name);
        estimates.push(Estimate {
            deviation: (node.number("value") - right).abs(),
            error: node.number("error"),
        });
    }
    estimates
}

#[derive(Debug)]
struct Accuracy {
    mean_deviation: f64,
    mean_error: f64,
    /// The part of the intervals that hold the true value.
    held: f64,
}

fn accuracy(options: &[&str]) -> Accuracy {
    // The seeds run in turn. A thread of rayon's that waits for the tool's own pool would start
    // further seeds meanwhile, each on top of the last, until its stack overflows.
    let mut all = Vec::new();
    for seed in 0..SEEDS {
        all.extend(estimates(seed, options));
    }

    let count = all.len() as f64;
    Accuracy {
        mean_deviation: all.iter().map(|it| it.deviation).sum::<f64>() / count,
        mean_error: all.iter().map(|it| it.error).sum::<f64>() / count,
        held: all.iter().filter(|it| it.deviation <= it.error).count() as f64 / count,
    }
}

#[test]
fn intervals_hold_and_sampling_adds_at_most_a_quarter_to_the_errors() {
    let counting = accuracy(&["--no-sample"]);
    let sampling = accuracy(&[]);
    let both = format!("without sampling {counting:.3?}, with it {sampling:.3?}");
    println!("{both}");

    assert!(counting.held >= 0.9 && sampling.held >= 0.9, "{both}");
    assert!(counting.mean_deviation < 1.5, "{both}");
    assert!(
        sampling.mean_deviation <= 1.25 * counting.mean_deviation,
        "{both}"
    );
    assert!(sampling.mean_error <= 1.25 * counting.mean_error, "{both}");
}

/// The records that come from the counters. The kernel's accounts are the host's, and vary.
fn results(output: &Output) -> Vec<Value> {
    let kinds = ["count", "node", "finding", "profile", "hotspot"];
    let records = kinds.iter().flat_map(|kind| output.all(kind));
    records.filter(|record| record["pmu"] == "cpu").collect()
}

#[test]
fn the_seed_decides_the_whole_result() {
    let sim = Sim::new(&GUEST).running(changing(0));
    let [first, again, other] = [7, 7, 8].map(|seed| sim.seeded(seed).run(tddrill::run, &[]).ok());

    first.first("hotspot");
    assert_eq!(results(&first), results(&again));
    assert_ne!(first.all("node"), other.all("node"));
}
