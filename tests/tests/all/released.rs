//! The files that a release has saved open whole: every record and field comes back.

use serde_json::Value;
use std::fs;
use tests::{Output, Shell, Values, checkout};

const RUNS: [&str; 7] = [
    "repeats.jsonl",
    "compared.jsonl",
    "drill.jsonl",
    "intervals.jsonl",
    "software.jsonl",
    "failed.jsonl",
    "pipeline.jsonl",
];

/// Copies the files of c4ba90a into a shell's folder.
fn with_saved_files(shell: Shell) -> Shell {
    for entry in fs::read_dir(checkout().join("tests/fixtures/c4ba90a")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        shell.write(name, fs::read(&path).unwrap());
    }
    shell
}

fn saved_records(shell: &Shell, file: &str) -> Vec<Value> {
    let text = shell.read(file);
    let records: Vec<_> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(!records.is_empty(), "{file} is empty");
    records
}

/// Whether `new` has all that `old` has. A later version may add fields, but may change none.
fn includes(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| includes(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| includes(new, old))
        }
        _ => new == old,
    }
}

/// Asserts that the output has all the saved records, in their order.
#[track_caller]
fn assert_has_records(output: &Output, saved: &[Value]) {
    let mut records = output.records().into_iter();
    for old in saved {
        assert!(
            records.any(|new| includes(&new, old)),
            "{old} did not come back{output}"
        );
    }
}

#[test]
fn an_import_gives_back_each_saved_run() {
    let shell = with_saved_files(Shell::new());
    for file in RUNS {
        let saved = saved_records(&shell, file);
        let output = shell.run(&format!("tdstat --json --import {file}")).ok();

        assert_has_records(&output, &saved);
        assert_eq!(output.records().len(), saved.len(), "{file}{output}");
    }
}

#[test]
fn a_saved_run_is_shown_with_its_nodes_and_its_profile() {
    let shell = with_saved_files(Shell::new());
    shell
        .run("tdstat --format text --import drill.jsonl")
        .ok()
        .prints("L3_Miss_Bound")
        .prints("Loads miss every cache");
    shell
        .run("tdstat --format text --import pipeline.jsonl")
        .ok()
        .prints("CPU_Wait")
        .prints("app.c:3");
}

#[test]
fn a_saved_baseline_gives_the_changes_that_the_release_found() {
    let shell = with_saved_files(Shell::new());
    let output = shell
        .run("tdstat --json --import compared.jsonl --baseline repeats.jsonl")
        .ok();

    let mut saved = saved_records(&shell, "compared.jsonl");
    saved.retain(|record| record["type"] == "change");
    let changes = output.all("change");
    assert_eq!((changes.len(), saved.len()), (11, 11), "{output}");

    // The release compared before it rounded its numbers for the file.
    for (new, old) in changes.iter().zip(&saved) {
        assert_eq!(new["name"], old["name"]);
        assert_eq!(new["significant"], old["significant"], "{old}");
        for field in ["before", "after"] {
            let ratio = new.number(field) / old.number(field);
            assert!((ratio - 1.0).abs() < 1e-3, "{new} is unlike {old}");
        }
    }
}

#[test]
fn each_whole_saved_run_passes_a_wide_gate_against_itself() {
    let shell = with_saved_files(Shell::new());
    for file in RUNS.into_iter().filter(|&file| file != "failed.jsonl") {
        let command =
            format!("tdstat --json --import {file} --baseline {file} --fail-if-slower 500");
        let output = shell.run(&command).ok();

        assert!(
            output
                .note("gate")
                .text("message")
                .starts_with("Gate passed")
        );
        let changes = output.all("change");
        assert!(
            changes.iter().any(|change| change["path"].is_array()),
            "{output}"
        );
        for change in changes {
            assert_eq!(change["before"], change["after"], "{file}: {change}");
        }
    }
}

#[test]
fn a_saved_machine_comes_back_and_names_its_events() {
    let shell = with_saved_files(Shell::new());
    let output = shell
        .run("pmu-list --json --pmus --machine machine.jsonl")
        .ok();
    assert_has_records(&output, &saved_records(&shell, "machine.jsonl"));

    shell
        .run("evgen --machine machine.jsonl -l1 --perf")
        .ok()
        .prints("armv8_pmuv3_0/event=0x3d,name='stall_slot_backend'/");
}

#[test]
fn a_saved_recording_has_all_its_samples() {
    let output = with_saved_files(Shell::new())
        .run("tdsample --json --import app.perf.data")
        .ok();

    let profile = output.find("profile", &[("event", "cpu-clock")]);
    assert_eq!(profile["samples"], 16);
    assert_eq!(profile["period"], 16_000_000);
    assert_eq!(profile["lost"], 0);

    // The program is not there, so its addresses have no names.
    let hotspots = output.all("hotspot");
    let samples: Vec<_> = hotspots
        .iter()
        .map(|hotspot| hotspot.number("samples"))
        .collect();
    assert_eq!(samples, [7.0, 3.0, 3.0, 2.0, 1.0], "{output}");
    assert_eq!(hotspots[0]["symbol"], "app+0x1152");
    assert_eq!(output.column("hotspot", "module"), ["/tmp/app"; 5]);

    let run = output.first("run");
    assert_eq!((run.text("host"), run.text("cpu")), ("h1", "AMD EPYC"));
    assert!(!output.has_note("cut-off"), "{output}");
}

#[test]
fn a_saved_run_that_failed_passes_through_tdsample() {
    let shell = with_saved_files(Shell::new());
    let output = shell
        .run("cat failed.jsonl | tdsample --json -- touch started")
        .exits(1);

    assert_has_records(&output, &saved_records(&shell, "failed.jsonl"));
    assert!(!shell.path("started").exists());
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_saved_pipeline_passes_through_tdsample() {
    let shell = with_saved_files(Shell::new());
    let output = shell
        .run("cat pipeline.jsonl | tdsample --json -- true")
        .ok();

    assert_has_records(&output, &saved_records(&shell, "pipeline.jsonl"));
    assert_eq!(
        output.column("run", "tool"),
        ["tddrill", "tdsample", "tdsample"]
    );
}

#[test]
#[ignore = "needs vpmu"]
fn tdsample_samples_the_event_of_a_saved_finding() {
    let shell = with_saved_files(Shell::vpmu("spr", "dram-latency"));
    let output = shell
        .run("cat drill.jsonl | tdsample --json -- spin 0.1")
        .ok();

    assert_has_records(&output, &saved_records(&shell, "drill.jsonl"));
    assert!(
        output
            .first("profile")
            .text("event")
            .starts_with("MEM_LOAD_RETIRED.L3_MISS"),
        "{output}"
    );
}
