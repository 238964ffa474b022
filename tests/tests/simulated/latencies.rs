//! The retire latencies that `tddrill` measures for the suspect branch.
//!
//! The simulated Meteor Lake loses 40% of its cycles to taken branches, 12% to those that are not
//! taken, which are twice as many, and 6% to indirect jumps. It has next to no indirect calls.

use serde_json::{Value, json};
use std::fs;
use tempfile::TempDir;
use tests::{
    Output, Values, material,
    sim::{
        Bottleneck::{Branches, Memory},
        Chip, METEOR_LAKE, METEOR_LAKE_WITHOUT_LATENCIES, Settings, Sim, Workload,
    },
};

const TAKEN: &str = "TOY.TAKEN";

/// A node whose formula calls its events `a`, `b` and so on.
fn node(name: &str, level: u8, formula: &str, events: &[&str]) -> Value {
    let aliased = events.iter().zip('a'..);
    let events = aliased.map(|(name, alias)| json!({"Name": name, "Alias": alias}));
    json!({
        "MetricName": name, "Level": level, "Category": "TMA", "Formula": formula,
        "CountDomain": if level == 1 { "Slots" } else { "Clocks" }, "Events": Vec::from_iter(events),
        "LocateWith": if name == "Taken" { TAKEN } else { "" },
    })
}

/// A node that costs its event's retire latency `b` for each of the `a` events, in `c` cycles.
fn cost(name: &str, formula: &str, event: &str) -> Value {
    let latency = format!("{event}:retire_latency");
    let events = [event, &latency, "CPU_CLK_UNHALTED.THREAD"];
    node(name, 2, &format!("100 * ({formula}) / c"), &events)
}

/// Files of our own in Intel's format, with these default latencies.
fn catalog(defaults: Value) -> TempDir {
    let share = |name, event| {
        let events = [event, "TOPDOWN.SLOTS:perf_metrics"];
        node(name, 1, "100 * a / b", &events)
    };
    let metrics = [
        share("Bad_Speculation", "PERF_METRICS.BAD_SPECULATION"),
        cost("Taken", "a * b", TAKEN),
        cost("Not_Taken", "a * b", "TOY.NOT_TAKEN"),
        cost("Indirect", "a * b if b > = 0 else a * 9", "TOY.INDIRECT"),
        cost("Calls", "a * b", "TOY.CALLS"),
        share("Backend_Bound", "PERF_METRICS.BACKEND_BOUND"),
        cost("Locks", "a * b", "TOY.LOCKS"),
    ];
    let events = [
        (TAKEN, "0xc5", "0x41"),
        ("TOY.NOT_TAKEN", "0xc5", "0x50"),
        ("TOY.INDIRECT", "0xc5", "0xc0"),
        ("TOY.CALLS", "0xc5", "0x42"),
        ("TOY.LOCKS", "0xd0", "0x21"),
    ];
    let events = events.map(|(name, code, umask)| {
        json!({"EventName": name, "EventCode": code, "UMask": umask, "Precise": "1"})
    });

    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("intel-perfmon");
    fs::create_dir_all(root.join("X")).unwrap();
    fs::write(root.join("X/atom.json"), r#"{"Events": []}"#).unwrap();
    let mut mapfile =
        "GenuineIntel-6-AA,V1,/X/atom.json,hybridcore,0x20,0x000002,Atom\n".to_owned();
    for (name, kind, content) in [
        ("events", "hybridcore", json!({"Events": events})),
        ("metrics", "metrics", json!({"Metrics": metrics})),
        ("latencies", "retire latency", json!({"Data": defaults})),
    ] {
        fs::write(root.join(format!("X/{name}.json")), content.to_string()).unwrap();
        mapfile += &format!("GenuineIntel-6-AA,V1,/X/{name}.json,{kind},0x40,0x000002,Core\n");
    }
    fs::write(root.join("mapfile.csv"), mapfile).unwrap();
    folder
}

fn mispredicting(chip: &'static Chip, catalog: &TempDir) -> Sim {
    let sim = Sim::new(chip).with_catalog(catalog.path());
    sim.running(Workload::steady(Branches, 2000))
}

fn path(output: &Output) -> String {
    let finding = output.find("finding", &[("pmu", "cpu_core")]);
    finding.texts("path").join(" ")
}

/// Asserts that a record's interval is of use, and is not far from the truth.
#[track_caller]
fn assert_measured(record: &Value, truth: f64) {
    let error = record.number("error");
    assert!(error > 0.0 && error < 0.4 * truth, "{record}");
    assert!(
        (record.number("value") - truth).abs() < 2.0 * error,
        "{record}"
    );
    assert!(!record["marks"].to_string().contains("default"), "{record}");
}

#[test]
fn the_suspect_branch_gets_its_latencies_in_the_same_run() {
    let catalog = catalog(json!({}));
    let output = mispredicting(&METEOR_LAKE, &catalog)
        .run(tddrill::run, &[])
        .ok();

    assert_eq!(path(&output), "Bad_Speculation Taken", "{output}");
    for (name, truth) in [("Taken", 40.0), ("Not_Taken", 12.0), ("Indirect", 6.0)] {
        assert_measured(&output.node(name), truth);
    }
    let latency = output.find("value", &[("name", "TOY.TAKEN:retire_latency")]);
    assert_measured(&latency, 40.0);
    assert_eq!(output.node("Calls")["value"], 0.0);

    // The leaf's own event locates it, and the functions still have their trees.
    assert_eq!(output.first("hotspot").text("symbol"), "guess_branches");
    assert!(
        output.first("profile").text("event").contains(TAKEN),
        "{output}"
    );
    assert_eq!(
        output.find("function", &[("pmu", "cpu_core")])["verdict"],
        "clear"
    );
    assert!(!output.has_note("event-skipped"), "{output}");

    let elsewhere = output.node("Locks");
    assert!(elsewhere["value"].is_null());
    assert!(
        elsewhere
            .text("reason")
            .contains("retire latency of TOY.LOCKS")
    );
}

#[test]
fn a_branch_that_takes_the_lead_late_gets_its_latencies_too() {
    let catalog = catalog(json!({}));
    let workload = Workload::of(&[(Memory, 500), (Branches, 2500)]);
    let sim = mispredicting(&METEOR_LAKE, &catalog).running(workload);
    let output = sim.run(tddrill::run, &[]).ok();
    assert_eq!(path(&output), "Bad_Speculation Taken", "{output}");
}

#[test]
fn a_measured_latency_replaces_the_default() {
    let catalog = catalog(json!({TAKEN: {"MEAN": 2}, "TOY.LOCKS": {"MEAN": 5}}));
    let sim = || mispredicting(&METEOR_LAKE, &catalog);

    let counted = sim().run(tdstat::run, &["-l2"]).ok();
    assert!((counted.node("Taken").number("value") - 2.0).abs() < 0.1);
    assert_eq!(counted.node("Taken").texts("marks"), ["default-latency"]);
    assert!(counted.node("Not_Taken").text("reason").contains("tddrill"));

    let drilled = sim().run(tddrill::run, &[]).ok();
    assert_measured(&drilled.node("Taken"), 40.0);
    assert!(drilled.node("Locks").number("value") > 0.0);
    assert_eq!(drilled.node("Locks").texts("marks"), ["default-latency"]);
}

#[test]
fn without_latencies_the_path_ends_above_them_and_fixed_costs_stand() {
    let catalog = catalog(json!({}));
    let blank = mispredicting(&METEOR_LAKE_WITHOUT_LATENCIES, &catalog);
    let blank = blank.run(tddrill::run, &[]).ok();
    let note = blank.note("event-skipped");
    assert!(note.text("message").contains("all say 0"), "{note}");

    let settings = Settings {
        may_sample: false,
        ..Settings::default()
    };
    let forbidden = Sim::with(&METEOR_LAKE, settings).with_catalog(catalog.path());
    let forbidden = forbidden.running(Workload::steady(Branches, 500));
    let forbidden = forbidden.run(tddrill::run, &[]).ok();

    for output in [blank, forbidden] {
        assert_eq!(path(&output), "Bad_Speculation", "{output}");
        assert!(output.node("Taken")["value"].is_null());
        assert!((output.node("Indirect").number("value") - 3.6).abs() < 0.1);
    }
}

#[test]
#[ignore = "needs the vendors' files"]
fn intels_own_tree_goes_down_to_the_kind_of_branch() {
    let sim = Sim::new(&METEOR_LAKE).with_catalog(&material("vendor"));
    let sim = sim.running(Workload::steady(Branches, 3000));
    let output = sim.run(tddrill::run, &[]).ok();

    let leaf = "Bad_Speculation Branch_Mispredicts Cond_TK_Mispredicts";
    assert_eq!(path(&output), leaf, "{output}");
    assert_measured(&output.node("Cond_TK_Mispredicts"), 40.0);
    assert_measured(&output.node("Cond_NT_Mispredicts"), 12.0);
    assert_measured(&output.node("Ind_Jump_Mispredicts"), 6.0);
    assert_eq!(output.node("Ret_Mispredicts")["value"], 0.0);
}
