//! The cause behind the last node of AMD's and Arm's trees, on simulated machines.

use serde_json::json;
use tests::{Shell, Values};

/// Writes a workload with these shares of the slots and further traits, and gives its path.
fn workload(shell: &Shell, name: &str, frontend: f64, traits: &[(&str, f64)]) -> String {
    let mut all = json!({
        "frontend": frontend, "bad_speculation": 0.03, "retiring": 0.15,
        "ports_1": 0.1, "ports_2": 0.08, "ports_3m": 0.1,
    });
    for &(name, value) in traits {
        all[name] = value.into();
    }
    let workload = json!({ "phases": [{ "ms": 1000, "traits": { "all": all } }] });
    let path = shell.write(&format!("{name}.json"), workload.to_string());
    path.to_str().unwrap().into()
}

fn check_causes(machine: &str) {
    let files = Shell::new();
    let pages = [("stall_l1", 0.55), ("load_walk", 0.5)];
    let blocks = [("stall_l2", 0.55), ("l2_loads", 0.04)];
    let code_pages = [("itlb_stall", 0.4), ("latency_share", 0.85)];

    for (workload, cause) in [
        ("dram-latency".into(), "dram"),
        ("icache".into(), "instruction-cache"),
        ("fp-mul-lat".into(), "execution"),
        (workload(&files, "pages", 0.05, &pages), "data-tlb"),
        (workload(&files, "blocks", 0.05, &blocks), "cache"),
        (
            workload(&files, "code", 0.6, &code_pages),
            "instruction-tlb",
        ),
    ] {
        let shell = Shell::vpmu(machine, &workload)
            .options(&["--watchdog", "1"])
            .logged();
        let output = shell.run("tddrill --no-sample -- spin 0.5").ok();

        // A busy host may put a finding about the time first.
        let findings = output.all("finding");
        let finding = findings.iter().find(|it| it.text("pmu") != "software");
        assert_eq!(finding.unwrap()["cause"], cause, "{workload}{output}");
        let opens = shell.log("open");
        assert_eq!(opens.iter().find(|open| open["unknown"] == true), None);
    }
}

#[test]
#[ignore = "needs vpmu"]
fn zen_4_tells_each_cause() {
    check_causes("zen4");
}

#[test]
#[ignore = "needs vpmu"]
fn zen_5_tells_each_cause() {
    check_causes("zen5");
}

#[test]
#[ignore = "needs vpmu"]
fn neoverse_tells_each_cause() {
    check_causes("neoverse-v2");
}

#[test]
#[ignore = "needs vpmu"]
fn a_cause_is_located_by_the_event_that_costs_most() {
    let files = Shell::new();
    let traits = [("stall_l3", 0.6), ("l2_loads", 0.002), ("l3_loads", 0.012)];
    let shell = Shell::vpmu("zen4", &workload(&files, "l3", 0.05, &traits));
    let output = shell.run("tddrill --no-sample -- spin 0.5").ok();

    let findings = output.all("finding");
    let finding = findings.iter().find(|it| it["cause"] == "cache");
    let events = finding.expect("a cache").texts("sample_events");
    assert!(events[0].contains("local_ccx"), "{output}");
}

#[test]
#[ignore = "needs the vendors' files"]
fn code_that_hits_l2_is_not_located_by_misses_of_l2() {
    let script = "evgen --model spr --sample --nodes Code_L2_Hit --perf";
    let output = Shell::new().catalog().run(script).ok();
    let events = output.stdout.to_uppercase();
    assert!(
        events.contains("L1I_MISS") && !events.contains("L2_MISS"),
        "{output}"
    );
}
