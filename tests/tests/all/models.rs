//! The built-in models on simulated machines, with no vendor files.

use serde_json::Value;
use tests::{Shell, Values, material, truth};

fn check_against_truth(machine: &str, nodes: usize) {
    for workload in ["dram-latency", "fp-mul-lat", "icache", "mispredict"] {
        let shell = Shell::vpmu(machine, workload)
            .options(&["--watchdog", "1"])
            .logged();
        let (measured, truth) = (
            shell.run("tdstat -l3 -- spin 0.25").ok().all("node"),
            truth(machine, workload, &[]),
        );
        assert_eq!(measured.len(), nodes);
        for node in &measured {
            let same_name = |name: &str| {
                name.trim_start_matches("tma_")
                    .eq_ignore_ascii_case(node.text("name"))
            };
            let (_, right) = truth[node.text("pmu")]
                .as_object()
                .unwrap()
                .iter()
                .find(|(name, _)| same_name(name))
                .unwrap();
            assert!(
                (node.number("value") - right.number("value")).abs() < 0.5,
                "{workload}: {node} is not {right}"
            );
            assert_eq!(
                node["over_threshold"], right["over_threshold"],
                "{workload}: {node}"
            );
        }
        assert_eq!(
            shell
                .log("open")
                .iter()
                .find(|open| open["unknown"] == true),
            None
        );
    }
}

macro_rules! machines {
    ($($test:ident: $machine:literal has $nodes:literal,)*) => {$(
        #[test]
        #[ignore = "needs vpmu"]
        fn $test() {
            check_against_truth($machine, $nodes);
        }
    )*};
}

machines! {
    skylake_is_true: "skx" has 17,
    ice_lake_is_true: "icx" has 17,
    golden_cove_is_true: "spr" has 17,
    a_guest_is_true: "spr-guest" has 17,
    a_hybrid_is_true: "adl" has 27,
    zen_4_is_true: "zen4" has 13,
    zen_5_is_true: "zen5" has 13,
    neoverse_is_true: "neoverse-v2" has 4,
}

#[test]
#[ignore = "needs vpmu"]
fn an_unknown_cpu_gets_a_true_first_level_from_sysfs() {
    for (machine, own, other) in [
        ("skx", "model\\t\\t: 85", "model\\t\\t: 254"),
        ("adl", "model\\t\\t: 151", "model\\t\\t: 254"),
        ("neoverse-v2", "410fd4f0\\n", "410fdfe0\\n"),
    ] {
        let text =
            std::fs::read_to_string(material(&format!("vpmu/machines/{machine}.json"))).unwrap();
        let shell = Shell::new();
        let file = shell.write("machine.json", text.replace(own, other));
        let output = shell
            .on(file.to_str().unwrap(), "dram-latency")
            .run("tdstat -l1 -- spin 0.2")
            .ok();
        output.note("unknown-cpu");
        let truth = truth(machine, "dram-latency", &[]);
        let retiring: Vec<Value> = output
            .all("node")
            .into_iter()
            .filter(|node| node["name"] == "Retiring")
            .collect();
        assert_eq!(
            retiring.len(),
            truth["bottleneck"].as_object().unwrap().len()
        );
        for node in retiring {
            let tree = &truth[node.text("pmu")];
            let right = ["Retiring", "tma_retiring", "retiring"]
                .iter()
                .find_map(|name| tree.get(name))
                .unwrap();
            assert!(
                (node.number("value") - right.number("value")).abs() < 0.5,
                "{node} is not {right}"
            );
        }
    }
}

#[test]
fn generic_events_are_listed_once_for_each_core_pmu() {
    for name in ["cycles", "instructions", "LLC-load-misses"] {
        let output = Shell::new()
            .run(&format!("pmu-list --model adl '{name}*'"))
            .ok();
        let own: Vec<_> = output
            .all("event")
            .into_iter()
            .filter(|event| event["name"] == name)
            .collect();
        assert_eq!(own.len(), 2, "{name}");
    }
}
