//! Programs that start many short tasks, each of which inherits all open events.

use crate::{path_of, true_nodes};
use tests::{
    Output, Values,
    sim::{Bottleneck, Rival, SAPPHIRE_RAPIDS, SKYLAKE, Settings, Sim, Storm, Workload, ZEN},
};

const ALWAYS: (u64, u64) = (0, u64::MAX);

fn storm(per_ms: f64, stay_ms: (u64, u64)) -> Settings {
    let storm = Storm {
        per_ms,
        stay_ms,
        is_own: true,
    };
    Settings {
        storm: Some(storm),
        ..Settings::default()
    }
}

fn as_anothers(mut settings: Settings) -> Settings {
    settings.storm.as_mut().unwrap().is_own = false;
    settings
}

#[track_caller]
fn assert_told_of_forks_alone(output: &Output) {
    let note = output.note("shallower");
    assert!(note.text("message").contains("short threads"), "{output}");
    assert!(!output.has_note("short-run"), "{output}");
    assert!(!output.stdout.contains("kept some events"), "{output}");
}

#[test]
fn deep_levels_are_given_up_and_level_1_stays_right() {
    // With fewer counters, the events of Sapphire Rapids take turns too.
    for (chip, taken) in [(&SKYLAKE, 0), (&SAPPHIRE_RAPIDS, 4)] {
        let sim = Sim::with(
            chip,
            Settings {
                taken,
                ..storm(20.0, ALWAYS)
            },
        );
        let output = sim.run(tdstat::run, &["-l3"]).ok();

        assert_told_of_forks_alone(&output);
        assert!(true_nodes(chip, &output) >= 4, "{output}");
        assert!(!output.node("Backend_Bound")["value"].is_null(), "{output}");
        let nodes = output.all("node");
        let given_up = Vec::from_iter(nodes.iter().filter(|node| node["value"].is_null()));
        assert!(!given_up.is_empty(), "{output}");
        assert!(
            given_up
                .iter()
                .all(|node| node.text("reason").contains("forks")),
            "{output}"
        );
    }
}

#[test]
fn forks_that_are_rare_or_another_programs_cost_no_depth() {
    let foreign = as_anothers(storm(20.0, ALWAYS));
    for settings in [storm(0.1, ALWAYS), storm(5.0, (0, 3)), foreign] {
        let output = Sim::with(&SKYLAKE, settings)
            .run(tdstat::run, &["-l3"])
            .ok();
        assert!(!output.has_note("shallower"), "{settings:?}{output}");
        assert!(output.node("L3_Bound").number("error") < 2.0, "{output}");
    }
}

#[test]
fn the_depth_returns_after_a_storm_and_the_errors_allow_for_the_gap() {
    let phases = [(Bottleneck::Cache, 100), (Bottleneck::Memory, 1400)];
    let run = |settings| {
        let sim = Sim::with(&SKYLAKE, settings).running(Workload::of(&phases));
        sim.run(tdstat::run, &["-l3"]).ok()
    };
    let (calm, output) = (run(Settings::default()), run(storm(20.0, (0, 100))));

    assert_told_of_forks_alone(&output);
    assert_eq!(path_of(&output, "cpu"), path_of(&calm, "cpu"), "{output}");
    let (right, node) = (calm.node("L2_Bound"), output.node("L2_Bound"));
    let distance = (node.number("value") - right.number("value")).abs();
    assert!(
        (distance..20.0).contains(&node.number("error")),
        "{node} is not {right}"
    );
}

#[test]
fn events_and_nodes_that_the_user_named_are_kept() {
    let sim = Sim::with(&SKYLAKE, storm(20.0, ALWAYS));
    let output = sim.run(tdstat::run, &["-l3", "-e", "cycles:u"]).ok();
    assert!(output.has_note("shallower"), "{output}");
    assert!(output.count("cycles:u").number("value") > 0.0, "{output}");

    let output = sim
        .seeded(1)
        .run(tdstat::run, &["--nodes", "L3_Bound"])
        .ok();
    assert!(!output.node("L3_Bound")["value"].is_null(), "{output}");
}

#[test]
fn new_tasks_inherit_far_fewer_events_also_beside_a_rival() {
    let rival = Rival {
        counters: 1,
        slots: false,
        pinned: false,
        stay_ms: (100, u64::MAX),
    };
    for rival in [None, Some(rival)] {
        let settings = Settings {
            rival,
            ..storm(20.0, ALWAYS)
        };
        let [own, all] = [settings, as_anothers(settings)].map(|settings| {
            let sim = Sim::with(&SKYLAKE, settings);
            let output = sim.run(tdstat::run, &["-l3"]).ok();
            assert!(true_nodes(&SKYLAKE, &output) >= 4, "{output}");
            sim.events_inherited()
        });
        assert!(own < 0.6 * all, "{rival:?}: {own} of {all}");
    }
}

#[test]
fn a_drill_adds_no_event_that_forks_cannot_afford() {
    let sim = Sim::with(&ZEN, storm(2.0, ALWAYS));
    let output = sim
        .running(Workload::steady(Bottleneck::Branches, 500))
        .run(tddrill::run, &[])
        .ok();

    assert!(
        path_of(&output, "cpu").starts_with("Bad_Speculation"),
        "{output}"
    );
    assert!(
        output
            .note("event-skipped")
            .text("message")
            .contains("forks"),
        "{output}"
    );
    assert_eq!(output.first("hotspot").text("symbol"), tests::sim::BUSIEST);
}
