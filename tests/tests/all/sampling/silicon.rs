//! Precise samples, under the kernel's own drivers.

use super::hotspot;
use tests::{Shell, Values};

const SHORT_CALLS: &str = include_str!("../../../fixtures/short_calls.c");

fn silicon(machine: &str) -> Shell {
    Shell::silicon(machine).options(&["--cpus", "2", "--smt", "0"])
}

/// The part of the leaves' samples in folded stacks that is under their true callers.
fn share_under_true_callers(folded: &str) -> f64 {
    let mut right = 0.0;
    let mut all = 0.0;
    for (stack, weight) in folded.lines().filter_map(|line| line.split_once("_leaf ")) {
        let weight: f64 = weight.parse().unwrap();
        all += weight;
        if stack.ends_with(";left;left") || stack.ends_with(";right;right") {
            right += weight;
        }
    }
    right / all
}

#[test]
#[ignore = "needs silicon"]
fn short_functions_keep_their_callers_under_pebs_and_ibs() {
    for machine in ["spr", "zen4"] {
        let shell = silicon(machine);
        shell.compile("framed", SHORT_CALLS, &["-fno-omit-frame-pointer"]);
        shell.compile("plain", SHORT_CALLS, &[]);
        let script = "sample='tdsample -e cycles:pp -F 10000 --format folded'
            $sample -g -- ./framed >fp && $sample --call-graph dwarf,2048 -- ./plain >dwarf";
        shell.run(script).ok();

        for file in ["fp", "dwarf"] {
            let folded = shell.read(file);
            let share = share_under_true_callers(&folded);
            println!("{machine} {file}: {share}");
            assert!(share > 0.9, "{machine} {file}:\n{folded}");
        }
    }
}

#[test]
#[ignore = "needs silicon"]
fn events_that_share_a_register_tell_their_coverage_on_a_cpu_that_came_online() {
    let script = "cpu=/sys/devices/system/cpu/cpu1/online; echo 0 >$cpu
        tdsample -e cpu/event=0xc6,umask=1,frontend=0x11/pp \
                 -e cpu/event=0xc6,umask=1,frontend=0x12/pp \
            -- sh -c \"echo 1 >$cpu; taskset -c 1 mix -s 0.2 big_code\"";
    let output = silicon("spr").run(script).ok();

    let coverage = output.first("profile").number("coverage");
    assert!((0.4..0.6).contains(&coverage), "{output}");
    assert!(output.has_note("sampled-in-turns"), "{output}");
    assert!(hotspot(&output, "big_code").number("samples") > 100.0);
}
