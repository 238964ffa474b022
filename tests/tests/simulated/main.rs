//! The tools on the simulated kernel, in this process.
//!
//! These have a binary of their own because a tool that runs a command takes over signals and adopts orphans.

mod causes;
mod doubt;
mod drilling;
mod estimates;
mod events;
mod faults;
mod forks;
mod functions;
mod kernel;
mod latencies;
mod machines;
mod phases;
mod plans;
mod refusals;
mod regions;
mod rivals;
mod time_bases;
mod tools;
mod windows;

use proptest::test_runner::{Config, RngSeed};
use tests::{Output, Values, sim::Chip};

fn cases(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The path of a PMU's strongest finding, with spaces between its nodes.
#[track_caller]
fn path_of(output: &Output, pmu: &str) -> String {
    output
        .find("finding", &[("pmu", pmu)])
        .texts("path")
        .join(" ")
}

#[track_caller]
fn assert_near(value: f64, right: f64, tolerance: f64, output: &Output) {
    assert!(
        (value - right).abs() <= tolerance,
        "{value} is not {right}{output}"
    );
}

/// Asserts that each node which has a value has the chip's, and gives how many have one.
#[track_caller]
fn true_nodes(chip: &Chip, output: &Output) -> usize {
    let mut checked = 0;
    for node in output
        .all("node")
        .iter()
        .filter(|node| !node["value"].is_null())
    {
        let name = node.text("name").replace("L3_Miss_Bound", "DRAM_Bound");
        let tree = chip
            .cores
            .iter()
            .filter(|core| node["pmu"] == core.name)
            .flat_map(|core| core.tree);
        for (_, right) in tree.filter(|(own, _)| *own == name) {
            assert!(
                (node.number("value") - right).abs() < 0.5,
                "{}: {name} is not {right}{output}",
                chip.name
            );
            checked += 1;
        }
    }
    checked
}
