//! `-D`, `--control` and `--timeout`: every tool observes the chosen part of a run, and no other.

use crate::{assert_near, path_of, true_nodes};
use tests::{
    Output, Values,
    sim::{
        BUSIEST,
        Bottleneck::{Branches, Memory},
        SAPPHIRE_RAPIDS, SKYLAKE, Sim, Workload,
    },
};

/// A program that waits for memory for half a second, between two phases of mispredictions.
fn program() -> Sim {
    let workload = Workload::of(&[(Branches, 700), (Memory, 500), (Branches, 700)]);
    Sim::new(&SKYLAKE).running(workload)
}

/// The ways to observe only the middle phase, each as the machine and the options.
fn windows() -> [(Sim, &'static [&'static str]); 3] {
    let brackets = [
        (700, "enable"),
        (900, "disable"),
        (1000, "enable"),
        (1199, "disable"),
    ];
    [
        (program(), &["-D", "700", "--timeout", "1199"]),
        (
            program().controlled(&[(700, "enable"), (1199, "stop")]),
            &["-D", "-1"],
        ),
        (program().controlled(&brackets), &["-D", "-1"]),
    ]
}

const WINDOW_SECONDS: [f64; 3] = [0.499, 0.499, 0.399];

#[track_caller]
fn assert_functions(output: &Output, expected: [&str; 2]) {
    let event = output.first("profile");
    let mut hotspots = output.all("hotspot");
    hotspots.retain(|hotspot| hotspot["event"] == event["event"]);
    let symbols: Vec<_> = hotspots.iter().map(|it| it.text("symbol")).collect();
    assert_eq!(symbols, expected, "{output}");
}

#[test]
fn tdstat_counts_only_the_window() {
    for ((sim, window), seconds) in windows().into_iter().zip(WINDOW_SECONDS) {
        let output = sim
            .run(
                tdstat::run,
                &[window, &["-l1", "-e", "task-clock"]].concat(),
            )
            .ok();
        assert_eq!(true_nodes(&SKYLAKE, &output), 4, "{output}");
        assert_near(
            output.count("task-clock").number("value"),
            seconds * 1e3,
            0.2,
            &output,
        );
        assert_near(
            output.first("run").number("elapsed_s"),
            seconds,
            2e-4,
            &output,
        );
    }
}

#[test]
fn tddrill_counts_and_samples_only_the_window() {
    for (sim, window) in windows() {
        let output = sim.run(tddrill::run, window).ok();
        assert_eq!(
            path_of(&output, "cpu"),
            "Backend_Bound Memory_Bound DRAM_Bound",
            "{output}"
        );
        assert_eq!(true_nodes(&SKYLAKE, &output), 4, "{output}");
        assert_functions(&output, [Memory.culprit(), BUSIEST]);
    }
}

#[test]
fn tdsample_samples_only_the_window() {
    for ((sim, window), seconds) in windows().into_iter().zip(WINDOW_SECONDS) {
        let output = sim
            .run(tdsample::run, &[window, &["-F", "1000"]].concat())
            .ok();
        assert_functions(&output, [BUSIEST, Memory.culprit()]);
        // Each of the four CPUs may be short of a sample.
        assert_near(
            output.first("profile").number("samples"),
            seconds * 1e3,
            4.0,
            &output,
        );
    }
}

#[test]
fn every_tool_describes_a_run_that_timed_out_alike() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS);
    for (timeout, timed_out, seconds) in [("200", true, 0.2), ("900", false, 0.5)] {
        let options = ["--timeout", timeout];
        let outputs = [
            sim.run(tdstat::run, &options).ok(),
            sim.run(tddrill::run, &options).ok(),
            sim.run(tdsample::run, &options).ok(),
        ];
        for output in &outputs {
            let run = output.first("run");
            assert_eq!(run["timed_out"] == true, timed_out, "{output}");
            assert_eq!(run.text("target_kind"), "command");
            assert_eq!(run.text("mode"), outputs[0].first("run").text("mode"));
            assert_near(run.number("elapsed_s"), seconds, 1e-3, output);
        }
    }
}
