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
