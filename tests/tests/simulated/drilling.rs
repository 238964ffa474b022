//! `tddrill`, from the bottleneck to its function and line in one run.

use crate::{assert_near, path_of, true_nodes};
use std::time::Duration;
use tests::{
    Output, Values,
    sim::{
        ALDER_LAKE, BUSIEST,
        Bottleneck::{self, Branches, Cache, Memory},
        CHIPS, CULPRIT_CYCLES, CULPRIT_EVENTS, GUEST, NEOVERSE, SAPPHIRE_RAPIDS, SKYLAKE, Settings,
        Sim, Workload, ZEN, line_of,
    },
};

const L3_MISSES: &str = "Backend_Bound Memory_Bound L3_Miss_Bound";
const DRAM: &str = "Backend_Bound Memory_Bound DRAM_Bound";
const MISPREDICTS: &str = "Bad_Speculation Branch_Mispredicts";

/// Asserts that a PMU's hotspots begin with the culprit, though cycles would point elsewhere.
#[track_caller]
fn assert_located(output: &Output, pmu: &str, bottleneck: Bottleneck) {
    let hottest = output.find("hotspot", &[("pmu", pmu)]);
    assert_eq!(hottest.text("symbol"), bottleneck.culprit(), "{output}");
    assert_near(hottest.number("share"), CULPRIT_EVENTS, 5.0, output);
    assert_near(hottest.number("cycles_share"), CULPRIT_CYCLES, 5.0, output);
    assert_eq!(
        hottest["lines"][0]["line"],
        line_of(bottleneck.culprit()),
        "{output}"
    );

    let busiest = output.find("hotspot", &[("pmu", pmu), ("symbol", BUSIEST)]);
    assert_near(
        busiest.number("cycles_share"),
        100.0 - CULPRIT_CYCLES,
        5.0,
        output,
    );
}

#[test]
fn each_chips_bottleneck_leads_to_the_function_that_causes_it() {
    let cases = [
        (&SKYLAKE, Memory, &[DRAM][..]),
        (&SKYLAKE, Branches, &[MISPREDICTS]),
        (&SAPPHIRE_RAPIDS, Memory, &[L3_MISSES]),
        (
            &SAPPHIRE_RAPIDS,
            Cache,
            &["Backend_Bound Memory_Bound L2_Bound"],
        ),
        (&SAPPHIRE_RAPIDS, Branches, &[MISPREDICTS]),
        (&GUEST, Memory, &[L3_MISSES]),
        (&GUEST, Branches, &[MISPREDICTS]),
        (
            &ALDER_LAKE,
            Memory,
            &[DRAM, "Frontend_Bound ifetch_latency"],
        ),
        (
            &ALDER_LAKE,
            Branches,
            &[MISPREDICTS, "Bad_Speculation branch_mispredicts"],
        ),
        (&ZEN, Memory, &["Backend_Bound backend_bound_memory"]),
        (
            &ZEN,
            Branches,
            &["Bad_Speculation bad_speculation_mispredicts"],
        ),
        (&NEOVERSE, Memory, &["Backend_Bound"]),
        (&NEOVERSE, Branches, &["Bad_Speculation"]),
    ];
    for (chip, bottleneck, paths) in cases {
        let sim = Sim::new(chip).running(Workload::steady(bottleneck, 800));
        let output = sim.run(tddrill::run, &[]).ok();

        for (core, path) in chip.cores.iter().zip(paths) {
            assert_eq!(path_of(&output, core.name), *path, "{}{output}", chip.name);
            assert_located(&output, core.name, bottleneck);
        }
        assert_eq!(output.first("run")["runs"], 1);
        assert_eq!(sim.open_groups(), 0);
    }
}

#[test]
fn sampling_changes_no_node() {
    for chip in CHIPS {
        let output = Sim::new(chip).run(tddrill::run, &["-l3"]).ok();
        let nodes: usize = chip.cores.iter().map(|core| core.tree.len()).sum();
        assert_eq!(true_nodes(chip, &output), nodes, "{}{output}", chip.name);
    }
}

#[test]
fn no_sample_opens_no_sampling_event() {
    let sim = Sim::new(&SAPPHIRE_RAPIDS);
    let output = sim.run(tddrill::run, &["--no-sample"]).ok();
    assert_eq!(path_of(&output, "cpu"), L3_MISSES);
    assert!(output.all("profile").is_empty(), "{output}");
    assert!(sim.opened().iter().all(|attr| attr.period.is_none()));
}

#[test]
fn the_event_is_precise_where_the_chip_can_do_that() {
    let output = Sim::new(&SAPPHIRE_RAPIDS).run(tddrill::run, &[]).ok();
    assert_eq!(output.first("profile")["precise_ip"], 2, "{output}");
    assert!(!output.has_note("not-precise"), "{output}");

    let output = Sim::new(&GUEST).run(tddrill::run, &[]).ok();
    assert_eq!(output.first("profile")["precise_ip"], 0, "{output}");
    output.note("not-precise");
}

#[test]
fn a_live_target_is_located_and_left_once_the_answer_has_settled() {
    let output = Sim::new(&SAPPHIRE_RAPIDS)
        .host()
        .run(tddrill::run, &["-a"])
        .ok();
    assert_eq!(path_of(&output, "cpu"), L3_MISSES);
    assert_located(&output, "cpu", Memory);
    assert_near(output.first("run").number("elapsed_s"), 2.25, 0.25, &output);
}

#[test]
fn a_bottleneck_that_takes_over_in_mid_run_is_the_one_that_is_located() {
    for (early, late, path) in [
        (Memory, Branches, MISPREDICTS),
        (Branches, Memory, L3_MISSES),
    ] {
        let workload = Workload::of(&[(early, 500), (late, 1200)]);
        let output = Sim::new(&GUEST)
            .running(workload)
            .run(tddrill::run, &[])
            .ok();

        assert_eq!(path_of(&output, "cpu"), path, "{output}");
        assert_eq!(
            output.first("hotspot")["symbol"],
            late.culprit(),
            "{output}"
        );
        assert!(!output.has_note("event-skipped"), "{output}");
    }
}

#[test]
fn a_bottleneck_that_has_ended_is_still_located() {
    let workload = Workload::of(&[(Memory, 1200), (Branches, 500)]);
    let output = Sim::new(&GUEST)
        .running(workload)
        .run(tddrill::run, &[])
        .ok();
    assert_eq!(path_of(&output, "cpu"), L3_MISSES, "{output}");
    assert_eq!(
        output.first("hotspot")["symbol"],
        Memory.culprit(),
        "{output}"
    );
}

#[test]
fn dear_system_calls_change_neither_the_finding_nor_its_function() {
    for microseconds in [50, 500] {
        let settings = Settings {
            call_cost: Duration::from_micros(microseconds),
            ..Settings::default()
        };
        let sim = Sim::with(&SKYLAKE, settings).running(Workload::steady(Memory, 3000));
        let output = sim.run(tddrill::run, &[]).ok();
        assert_eq!(path_of(&output, "cpu"), DRAM, "{output}");
        assert_located(&output, "cpu", Memory);
    }
}

#[test]
fn a_second_run_samples_the_findings_event_throughout() {
    let sim = Sim::new(&ALDER_LAKE);
    let drill = sim.run(tddrill::run, &["--no-sample"]).ok();
    let output = sim
        .with_stdin(&drill.stdout)
        .run(tdsample::run, &["-F", "1000"])
        .ok();

    // The program spends 70% of its half second on the large cores.
    let profile = output.find("profile", &[("pmu", "cpu_core")]);
    assert_near(profile.number("samples"), 350.0, 2.0, &output);
    assert_eq!(profile["precise_ip"], 2);
    assert_located(&output, "cpu_core", Memory);
    assert_located(&output, "cpu_atom", Memory);
    assert_eq!(sim.refusals(), [""; 0]);
}
