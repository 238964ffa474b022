//! Precise events, hybrid CPUs and memory sampling, on simulated machines.

use serde_json::Value;
use std::collections::BTreeSet;
use tests::{MACHINES, Shell, Values};

fn on(machine: &str) -> Shell {
    Shell::vpmu(machine, "mispredict")
        .options(&["--watchdog", "1"])
        .logged()
}

#[track_caller]
fn assert_all_opened(shell: &Shell) {
    let faulty: Vec<_> = shell
        .log("open")
        .into_iter()
        .filter(|it| it["errno"] != 0 || it["unknown"] == true)
        .collect();
    assert!(faulty.is_empty(), "{}", Value::from(faulty));
}

#[test]
#[ignore = "needs vpmu"]
fn the_pipeline_ends_in_hotspots_that_are_precise_or_say_why_not() {
    for machine in MACHINES {
        let shell = on(machine);
        let output = shell.run("tddrill -- spin 0.3 | tdsample -- spin 0.2").ok();
        let (profile, hottest) = (output.first("profile"), output.first("hotspot"));
        assert_eq!(hottest.text("symbol"), "hot_sixty", "{machine}");
        assert!(
            hottest.number("cycles_share") > 40.0,
            "{machine}: {hottest}"
        );
        if ["icx", "skx", "spr", "adl"].contains(&machine) {
            assert_eq!(
                output.first("finding").texts("path"),
                ["Bad_Speculation", "Branch_Mispredicts"]
            );
            assert_eq!(profile["precise_ip"], 2);
            assert!(
                shell
                    .log("open")
                    .iter()
                    .any(|it| it["precise_ip"] == 2 && it.text("config").ends_with("c5"))
            );
        } else {
            assert!(
                output
                    .note("not-precise")
                    .text("message")
                    .contains(profile.text("event")),
                "{output}"
            );
        }
    }
}

#[test]
#[ignore = "needs vpmu and the vendors' files"]
fn the_events_of_every_node_open() {
    for machine in MACHINES {
        let shell = on(machine).catalog();
        let metrics = shell.run("pmu-list --metrics").ok().all("metric");
        let nodes = BTreeSet::from_iter(
            metrics
                .iter()
                .filter(|it| it["level"].as_u64() > Some(0))
                .map(|it| it.text("name")),
        );
        let output = shell
            .run(&format!(
                "tdsample --nodes {} -- true",
                Vec::from_iter(nodes).join(",")
            ))
            .ok();
        assert_all_opened(&shell);
        assert!(!output.has_note("event-skipped"), "{machine}{output}");
        let notes = output.column("note", "message").concat();
        for profile in output
            .all("profile")
            .iter()
            .filter(|it| it["precise_ip"] == 0 && it["pmu"] != "software")
        {
            assert!(
                notes.contains(profile.text("event")),
                "{machine}: {profile}"
            );
        }
    }
}

#[test]
#[ignore = "needs vpmu"]
fn memory_accesses_are_sampled_on_each_pmu() {
    const DATA_SOURCE: u64 = 1 << 15;
    let pmus = [
        ("adl", &["cpu_core", "cpu_atom"][..]),
        ("spr", &["cpu"]),
        ("icx", &["cpu"]),
        ("zen5", &["ibs_op"]),
    ];
    for (machine, pmus) in pmus {
        for script in [
            "tdsample --mem loads",
            "tdsample --mem stores",
            "evgen --json --mem loads | tdsample",
        ] {
            let shell = on(machine);
            assert_eq!(
                shell
                    .run(&format!("{script} -- spin 0.05"))
                    .ok()
                    .column("profile", "pmu"),
                pmus
            );
            assert_all_opened(&shell);
            let has_source = |it: &Value| {
                u64::from_str_radix(&it.text("sample_type")[2..], 16).unwrap() & DATA_SOURCE != 0
            };
            assert!(
                shell.log("open").last().is_some_and(has_source),
                "{machine}: {script}"
            );
        }
    }
    on("spr-guest")
        .run("tdsample --mem loads -- true")
        .exits(125)
        .says("virtual machine");
    on("neoverse-v2")
        .run("tdsample --mem loads -- true")
        .exits(125)
        .says("trace");
}

#[test]
#[ignore = "needs vpmu"]
fn an_unprivileged_user_gets_user_mode_or_the_setting_to_change() {
    for machine in ["spr", "zen5"] {
        let at = |level| Shell::vpmu(machine, "mispredict").options(&["--paranoid", level]);
        let output = at("2").run("tdsample -g -- spin 0.1").ok();
        output.note("user-only");
        assert_eq!(
            (
                output.first("profile").number("precise_ip"),
                output.first("hotspot").text("symbol")
            ),
            (2.0, "hot_sixty")
        );
        at("1")
            .run("tdsample -a -- true")
            .exits(125)
            .says("perf_event_paranoid");
        at("4")
            .run("tdsample -- true")
            .exits(125)
            .says("perf_event_paranoid");
    }
}
