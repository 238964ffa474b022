//! Units, codes and coverages as the releases of perf print them.

use super::{csv, import, import_spr, listing};
use tests::{Shell, Values};

#[test]
fn a_clock_is_in_milliseconds_however_it_was_printed() {
    for file in [
        listing("  1,500,000,000      task-clock      #  1.5 CPUs utilized"),
        listing("  1500.000001      task-clock      #  1.5 CPUs utilized"),
        listing("  1,500.00 msec task-clock      #  1.5 CPUs utilized"),
        "1500000000,,task-clock,1500000000,100.00,,\n".into(),
        "1500,,task-clock,1500000000,100.00,,\n".into(),
        "1500000000,ns,task-clock,1500000000,100.00,,\n".into(),
    ] {
        let clock = import("", &file).ok().count("task-clock");
        assert_eq!(clock.number("value").round(), 1500.0, "{file}");
        assert_eq!(clock.text("unit"), "msec");
    }
}

#[test]
fn counts_in_different_units_are_never_added() {
    let shell = Shell::new();
    shell.write("a", "7.00,MiB,reads,1000000000,100.00,,\n");
    shell.write("b", "9000,,reads,1000000000,100.00,,\n");

    let merged = shell.run("tdstat --import a b").ok();
    assert_eq!(merged.all("count").len(), 2, "{merged}");
    shell
        .run("cat a b | tdstat --import -")
        .exits(2)
        .says("line 2: the unit of reads");
}

#[test]
fn a_coverage_on_a_line_of_its_own_is_that_of_the_count_above() {
    let file = listing(
        "  3,000      cycles      #  3.0\n GHz  (25.00%)\n  500      branches\n  (50.00%)\n  9      faults",
    );
    let output = import("", file).ok();
    let coverages = ["cycles", "branches", "faults"].map(|it| output.count(it).number("coverage"));
    assert_eq!(coverages, [0.25, 0.5, 1.0]);
}

#[test]
fn the_control_bits_of_a_raw_code_are_no_part_of_the_event() {
    let file = csv("", &[("r53003c", 1000), ("r5302c2", 1000)]);
    let output = import("--model skl", file).ok();
    assert_eq!(output.node("Retiring").number("value"), 25.0);
}

#[test]
fn the_kernels_five_events_before_ice_lake_give_level_1() {
    let file = csv(
        "",
        &[
            ("topdown-total-slots", 4000),
            ("topdown-slots-issued", 1200),
            ("topdown-slots-retired", 1000),
            ("topdown-fetch-bubbles", 600),
            ("topdown-recovery-bubbles", 200),
            ("cycles", 1700),
        ],
    );
    for options in ["--model skl", "--model hsw", ""] {
        let output = import(options, &file).ok();
        let values = [
            "Frontend_Bound",
            "Bad_Speculation",
            "Backend_Bound",
            "Retiring",
        ]
        .map(|name| output.node(name).number("value").round());
        assert_eq!(values, [15.0, 10.0, 50.0, 25.0], "{options}");
    }
}

#[test]
fn an_impossible_level_1_has_no_verdict() {
    let file = csv(
        "",
        &[
            ("cycles", 1_000_000_000),
            ("idq_uops_not_delivered.core", 1_000_000_000),
            ("uops_issued.any", 50_000_000_000),
            ("uops_retired.retire_slots", 1_000_000_000),
            ("int_misc.recovery_cycles", 0),
        ],
    );
    let output = import("--model skl", file).ok().prints("impossible");
    assert!(output.all("finding").is_empty(), "{output}");
}

#[test]
fn a_file_with_cycles_is_not_taken_for_one_from_a_machine_without_counters() {
    let file = csv("", &[("cycles", 1000), ("instructions", 900)]);
    for output in [import("", &file), import_spr(&file)] {
        let note = output.ok().note("counts-only");
        assert!(note.text("fix").contains("evgen"), "{note}");
    }
}
