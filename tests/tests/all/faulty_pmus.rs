//! Filtered events and dead counters, under the kernel's own drivers.

use tests::{Output, Shell, Values};

fn drill(machine: &str, options: &[&str]) -> Output {
    let shell = Shell::silicon(machine).options(&["--cpus", "2"]);
    let script = "tddrill --no-sample -- mix -s 0.3 chase_pointers";
    shell.options(options).run(script).ok()
}

#[test]
#[ignore = "needs silicon"]
fn a_clouds_filter_ends_the_finding_above_the_withheld_events() {
    let output = drill("spr-guest", &["--filter", "aws-m7i-2xlarge"]);
    assert_eq!(
        output.first("finding").texts("path"),
        ["Backend_Bound", "Memory_Bound"]
    );
    assert!(output.node("L3_Bound")["value"].is_null(), "{output}");
    assert!(output.has_note("withheld"), "{output}");
}

#[test]
#[ignore = "needs silicon"]
fn the_leaf_is_found_beside_a_dead_counter() {
    for (machine, counter, leaf) in [
        ("spr-guest", "2", "L3_Miss_Bound"),
        ("zen4", "5", "backend_bound_memory"),
    ] {
        let output = drill(machine, &["--dead-counter", counter]);
        let finding = output.first("finding");
        assert!(finding.texts("path").ends_with(&[leaf]), "{output}");
        assert!(output.has_note("dead-counter"), "{output}");
    }
}

/// Runs a script that ends with `tdstat`, and asserts that it found what `chase_pointers` does.
fn assert_waits_for_memory(script: &str) -> Output {
    let output = Shell::silicon("spr")
        .options(&["--cpus", "2"])
        .run(script)
        .ok();
    let node = output.node("Backend_Bound");
    assert!(node.number("value") > 80.0, "{output}");
    assert!(node.number("error") < 5.0, "{output}");
    output
}

#[test]
#[ignore = "needs silicon"]
fn level_1_is_right_beside_our_own_system_wide_run() {
    let output = assert_waits_for_memory(
        "tdstat -a -l3 -o /dev/null --timeout 9000 >/dev/null 2>&1 & sleep 0.5
         tdstat -l1 -- mix -s 0.3 chase_pointers; kill $!",
    );
    assert!(output.has_note("counters-in-use"), "{output}");
}

#[test]
#[ignore = "needs silicon and the vendors' files"]
fn level_1_is_right_beside_our_own_run_that_holds_the_reference_clock() {
    for machine in ["skx", "icx"] {
        let shell = Shell::silicon(machine).options(&["--cpus", "2"]).catalog();
        let script = "tdstat -a -l6 -o /dev/null --timeout 9000 >/dev/null 2>&1 & sleep 0.5
                      tdstat -l1 -- mix -s 0.3 chase_pointers; kill $!";
        let output = shell.run(script).ok();

        let node = output.node("Backend_Bound");
        assert!((node.number("value") - 84.0).abs() < 4.0, "{output}");
    }
}

#[test]
#[ignore = "needs silicon and the vendors' files"]
fn the_kernel_has_the_turns_only_while_the_program_wants_every_cpu() {
    let shell = Shell::silicon("spr").options(&["--cpus", "2"]).catalog();
    let program = "mix -t 2 -s 0.3 chase_pointers; mix -s 1 chase_pointers";
    let output = shell
        .run(&format!("tdstat --debug -l4 -- sh -c '{program}'"))
        .ok();

    let (_, later) = output.stderr.split_once("the kernel rotates").unwrap();
    assert!(later.contains("we switch the turns again"), "{output}");
    assert!(
        output.node("L3_Miss_Bound").number("value") > 50.0,
        "{output}"
    );
}

#[test]
#[ignore = "needs silicon and the vendors' files"]
fn turns_that_starve_in_the_kernels_rotation_are_made_smaller() {
    let shell = Shell::silicon("spr").options(&["--cpus", "2"]).catalog();
    let script = "tdstat -l4 -o /dev/null -- true
                  (sleep 0.3; tdstat -a -e branches:D,branch-misses:D,cache-misses:D -o /dev/null -- sleep 3) &
                  tdstat -l4 -- mix -t 2 -s 2.5 chase_pointers; wait";
    let output = shell.run(script).ok();

    assert!(output.has_note("counters-in-use"), "{output}");
    let node = output.node("L3_Miss_Bound");
    assert!(
        node.number("value") > 60.0 && node.number("error") < 25.0,
        "{output}"
    );
}
