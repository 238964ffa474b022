//! A tree for each function, from `tddrill` and from `tdsample --topdown`.

use crate::assert_near;
use serde_json::Value;
use tests::{
    Output, Values,
    sim::{
        BUSIEST,
        Bottleneck::{self, Branches, Memory},
        CHIPS, CULPRIT_CYCLES, Chip, SAPPHIRE_RAPIDS, SKYLAKE, Settings, Sim, Storm, Workload, ZEN,
    },
};

/// Two phases of 200 ms that alternate for 1.6 s. Each culprit runs in only one of them.
fn alternating(chip: &'static Chip) -> Sim {
    Sim::new(chip).running(Workload::of(&[(Memory, 200), (Branches, 200)].repeat(4)))
}

fn function(output: &Output, pmu: &str, symbol: &str) -> Value {
    output.find("function", &[("pmu", pmu), ("symbol", symbol)])
}

fn nodes(function: &Value) -> &[Value] {
    function["nodes"].as_array().unwrap()
}

/// Asserts that a culprit has the tree that counting gives a program of its phase alone.
#[track_caller]
fn assert_has_tree_of_phase(output: &Output, chip: &'static Chip, bottleneck: Bottleneck) {
    let sim = Sim::new(chip).running(Workload::steady(bottleneck, 300));
    let counted = sim.run(tdstat::run, &["-l2"]).ok();

    // On the small cores, the simulation gives the culprit most of one event of level 1.
    let pmu = chip.cores[0].name;
    let culprit = function(output, pmu, bottleneck.culprit());
    let finding = counted.find("finding", &[("pmu", pmu)]);
    assert_eq!(culprit["verdict"], "clear", "{}{output}", chip.name);
    assert_near(culprit.number("share"), CULPRIT_CYCLES / 2.0, 3.0, output);

    // Skylake needs eight turns, and a guest's samples are dear, so they need a longer run.
    let (levels, tolerance) = if ["Skylake", "guest"].contains(&chip.name) {
        (1, 10.0)
    } else {
        (2, 5.0)
    };
    let start =
        |it: &Value| Vec::from_iter(it["path"].as_array().unwrap().iter().take(levels).cloned());
    assert_eq!(start(&culprit), start(&finding), "{}{output}", chip.name);

    let top = Vec::from_iter(nodes(&culprit).iter().filter(|node| node["level"] == 1));
    assert!(top.len() >= 4, "{culprit}");
    for node in top {
        let right = counted.find("node", &[("pmu", pmu), ("name", node.text("name"))]);
        let distance = (node.number("value") - right.number("value")).abs();
        let allowed = (node.number("error") + 0.5).min(tolerance);
        assert!(distance <= allowed, "{}: {node} is not {right}", chip.name);
    }
}

#[test]
fn each_function_gets_its_own_tree_on_every_chip() {
    for chip in CHIPS {
        let drilled = alternating(chip).run(tddrill::run, &[]).ok();
        let sampled = alternating(chip).run(tdsample::run, &["--topdown"]).ok();
        for output in [drilled, sampled] {
            assert_has_tree_of_phase(&output, chip, Memory);
            assert_has_tree_of_phase(&output, chip, Branches);

            for core in chip.cores {
                let mut own = output.all("function");
                own.retain(|function| function["pmu"] == core.name);
                assert_eq!(own[0]["symbol"], BUSIEST, "{output}");

                let rest = output.find("unattributed", &[("pmu", core.name)]);
                let listed: f64 = own.iter().map(|function| function.number("share")).sum();
                assert_near(listed + rest.number("share"), 100.0, 0.01, &output);
            }
        }
    }
}

#[test]
fn the_small_cores_have_their_own_bottlenecks() {
    let output = alternating(&tests::sim::ALDER_LAKE)
        .run(tddrill::run, &[])
        .ok();
    let paths = [
        (Memory, ["Frontend_Bound", "ifetch_latency"]),
        (Branches, ["Bad_Speculation", "branch_mispredicts"]),
    ];
    for (bottleneck, path) in paths {
        let culprit = function(&output, "cpu_atom", bottleneck.culprit());
        assert_eq!(culprit.texts("path")[0], path[0], "{output}");
        assert!(nodes(&culprit).iter().any(|node| node["name"] == path[1]));
    }
}

#[test]
fn a_function_with_few_samples_gets_no_verdict() {
    let workload = Workload::of(&[(Memory, 200), (Branches, 15)]);
    let output = Sim::new(&SAPPHIRE_RAPIDS)
        .running(workload)
        .run(tddrill::run, &[])
        .ok();

    let rare = function(&output, "cpu", Branches.culprit());
    assert_eq!(rare["verdict"], "too-little-data", "{output}");
    assert!(rare.texts("path").is_empty());
    assert_eq!(function(&output, "cpu", BUSIEST)["verdict"], "clear");
}

#[test]
fn a_remainder_of_noisy_rates_is_no_negative_share() {
    for seed in 0..4 {
        let workload = Workload::of(&[(Memory, 3), (Branches, 2)].repeat(40));
        let sim = Sim::new(&SKYLAKE).running(workload).seeded(seed);
        let output = sim.run(tddrill::run, &[]).ok();

        for symbol in [Memory.culprit(), Branches.culprit()] {
            for node in nodes(&function(&output, "cpu", symbol)) {
                let value = node["value"].as_f64().unwrap_or(0.0);
                assert!((0.0..=100.0).contains(&value), "{node}");
            }
        }
    }
}

#[test]
fn the_level_and_the_kind_of_run_decide_what_functions_get() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS);
    let output = sim.run(tddrill::run, &["-l1"]).ok();
    assert_eq!(output.first("function").texts("path"), ["Backend_Bound"]);

    for option in ["--no-sample", "--software"] {
        let output = sim.seeded(1).run(tddrill::run, &[option]).ok();
        assert!(output.all("function").is_empty(), "{output}");
        assert!(!output.has_note("no-function-trees"), "{output}");
    }
}

#[test]
fn a_second_run_replaces_the_trees_only_if_it_makes_its_own() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS);
    let drill = sim.run(tddrill::run, &[]).ok();
    let second = |options| {
        let sim = sim.seeded(2).with_stdin(&drill.stdout);
        sim.run(tdsample::run, options).ok().all("function")
    };

    assert_eq!(second(&[]), drill.all("function"));
    let own = second(&["--topdown"]);
    assert_eq!(own.len(), 2);
    assert_ne!(own, drill.all("function"));
}

#[test]
fn too_few_counters_or_too_many_forks_leave_the_profile_and_a_note() {
    let storm = Storm {
        per_ms: 2.0,
        stay_ms: (0, u64::MAX),
        is_own: true,
    };
    let forking = Settings {
        storm: Some(storm),
        ..Settings::default()
    };
    let crowded = Settings {
        taken: 3,
        ..Settings::default()
    };

    let outputs = [
        (Sim::with(&ZEN, forking).run(tddrill::run, &[]), "threads"),
        (
            Sim::with(&ZEN, crowded).run(tdsample::run, &["--topdown"]),
            "counters",
        ),
    ];
    for (output, cause) in outputs {
        let note = output.note("no-function-trees");
        assert!(note.text("message").contains(cause), "{output}");
        assert!(output.all("function").is_empty(), "{output}");
        assert_eq!(output.first("hotspot")["symbol"], BUSIEST);
    }
}

#[test]
fn text_and_html_show_a_bar_and_a_bottleneck_for_each_function() {
    let show = |format| {
        let options = ["--topdown", "--format", format];
        alternating(&SAPPHIRE_RAPIDS)
            .run(tdsample::run, &options)
            .ok()
    };

    let text = show("text")
        .prints("Trees by function")
        .prints("not attributed");
    let mut lines = text.stdout.lines();
    let row = lines.find(|line| line.contains("guess_branches")).unwrap();
    assert!(
        row.contains("▓▓▓▓▓▓▓▓") && row.contains("Branch_Mispredicts"),
        "{text}"
    );

    show("html")
        .prints("id=\"functions\"")
        .prints("title=\"Bad_Speculation ");
    show("csv").prints("Branch_Mispredicts");

    let options = ["--topdown", "--format", "folded"];
    Sim::new(&ZEN)
        .run(tdsample::run, &options)
        .exits(2)
        .says("--topdown");
}
