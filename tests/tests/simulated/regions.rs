//! Regions that behave differently. The program marks each phase under the name of its culprit.

use crate::{assert_near, path_of};
use tests::{
    Output, Values,
    sim::{
        BUSIEST,
        Bottleneck::{self, Branches, Memory},
        Chip, SAPPHIRE_RAPIDS, SKYLAKE, Settings, Sim, Workload, ZEN,
    },
};

/// Two regions of `ms` each, which alternate for 1.2 s.
fn alternating(chip: &'static Chip, ms: u64) -> Sim {
    let settings = Settings {
        marks_phases: true,
        ..Settings::default()
    };
    let phases = [(Memory, ms), (Branches, ms)].repeat(600 / ms as usize);
    Sim::with(chip, settings).running(Workload::of(&phases))
}

/// What counting tells of a program that has only this phase.
fn alone(chip: &'static Chip, bottleneck: Bottleneck, level: &str) -> Output {
    let sim = Sim::new(chip).running(Workload::steady(bottleneck, 300));
    sim.run(tdstat::run, &[level]).ok()
}

#[test]
fn each_region_gets_its_own_bottleneck_and_functions() {
    for chip in [&SAPPHIRE_RAPIDS, &ZEN] {
        let drilled = alternating(chip, 20).run(tddrill::run, &[]).ok();
        let sampled = alternating(chip, 20)
            .run(tdsample::run, &["--topdown"])
            .ok();

        for bottleneck in [Memory, Branches] {
            let right = alone(chip, bottleneck, "-l2");
            for output in [&drilled, &sampled] {
                let region = output.find("region", &[("name", bottleneck.culprit())]);
                assert_eq!(
                    (region.number("calls"), region.number("seconds")),
                    (30.0, 0.6)
                );
                assert_eq!(
                    region.texts("path").join(" "),
                    path_of(&right, "cpu"),
                    "{region}"
                );
                assert_eq!(region["pmu"], "cpu");

                let nodes = region["nodes"].as_array().unwrap();
                for node in nodes.iter().filter(|node| node["level"] == 1) {
                    let value = right.node(node.text("name")).number("value");
                    assert_near(node.number("value"), value, 3.0, output);
                }
                assert_eq!(region["hotspots"][0]["symbol"], BUSIEST, "{region}");
                assert_eq!(
                    region["hotspots"][1]["symbol"],
                    bottleneck.culprit(),
                    "{region}"
                );
            }
        }
    }
}

#[test]
fn counters_follow_a_region_with_long_calls() {
    for bottleneck in [Memory, Branches] {
        let options = ["-l3", "--region", bottleneck.culprit()];
        let output = alternating(&SKYLAKE, 100).run(tdstat::run, &options).ok();
        let right = alone(&SKYLAKE, bottleneck, "-l3");

        assert_eq!(path_of(&output, "cpu"), path_of(&right, "cpu"), "{output}");
        for name in ["Backend_Bound", "Bad_Speculation"] {
            let value = right.node(name).number("value");
            assert_near(output.node(name).number("value"), value, 1.0, &output);
        }
        assert_eq!(output.column("region", "name"), [bottleneck.culprit()]);
    }
}

#[test]
fn calls_that_are_too_short_for_counters_are_left_to_the_samples() {
    let options = ["--region", Branches.culprit()];
    let counted = alternating(&SAPPHIRE_RAPIDS, 1)
        .run(tdstat::run, &options)
        .ok();
    let drilled = alternating(&SAPPHIRE_RAPIDS, 1)
        .run(tddrill::run, &options)
        .ok();

    for output in [&counted, &drilled] {
        assert!(output.has_note("region-not-counted"), "{output}");
        assert_eq!(output.first("region")["calls"], 600);
    }
    let node = counted.node("Backend_Bound");
    assert!(
        node["value"].is_null() && node.text("reason").contains("too short"),
        "{node}"
    );
    assert!(counted.all("finding").is_empty(), "{counted}");
    assert!(
        path_of(&drilled, "cpu").starts_with("Bad_Speculation"),
        "{drilled}"
    );

    let right = alone(&SAPPHIRE_RAPIDS, Branches, "-l1");
    let [sampled, right] = [&drilled, &right].map(|it| it.node("Bad_Speculation").number("value"));
    assert_near(sampled, right, 5.0, &drilled);
    // The process that stands in for the program really is blocked, which has a finding too.
    let finding = drilled.find("finding", &[("pmu", "cpu")]);
    assert!(!finding.texts("sample_events").is_empty(), "{drilled}");
}

#[test]
fn csv_has_the_bottleneck_of_a_region_and_the_cause_of_a_finding() {
    let output = alternating(&ZEN, 20).run(tddrill::run, &["--format", "csv"]);
    let output = output.ok().prints("cause,,all,cpu,dram,");

    let start = format!("region,,,cpu,{},", Memory.culprit());
    let mut rows = output.stdout.lines();
    let row = rows.find(|row| row.starts_with(&start));
    assert!(
        row.is_some_and(|row| row.contains("backend_bound")),
        "{output}"
    );
}

#[test]
fn a_profile_of_a_region_has_only_its_samples() {
    let output = alternating(&ZEN, 20)
        .run(tdsample::run, &["--region", Memory.culprit()])
        .ok();

    let share = |symbol| {
        let hotspots = output.all("hotspot");
        let own = hotspots.iter().filter(|it| it["symbol"] == symbol);
        own.map(|it| it.number("share")).sum::<f64>()
    };
    assert_near(
        share(Memory.culprit()),
        tests::sim::CULPRIT_CYCLES,
        2.0,
        &output,
    );
    assert_near(share(Branches.culprit()), 0.0, 0.0, &output);
}
