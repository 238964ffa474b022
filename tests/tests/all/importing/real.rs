//! Files from real machines, and those that perf, toplev and our tools write under vpmu.

use serde_json::Value;
use std::fs;
use tests::{Output, Scene, Shell, Values, material, plain_name};

/// The files whose CPU the index does not know, and whose events do not tell.
const MODELS: [(&str, &str); 1] = [("zen5-pipelinel1.txt", "zen5")];
/// perf printed level 1 without the counts behind it.
const WITHOUT_EVENTS: &str = "default-metrics-without-counts.txt";
const LEVEL_1: [&str; 5] = [
    "frontend_bound",
    "bad_speculation",
    "backend_bound",
    "retiring",
    "smt_contention",
];

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn check_recording(entry: &Value, output: &Output) {
    let (file, expect) = (entry.text("file"), &entry["expect"]);
    let whole_run = |kind| {
        output
            .all(kind)
            .into_iter()
            .filter(|record| record["time_s"].is_null())
            .collect::<Vec<_>>()
    };
    let (counts, nodes) = (whole_run("count"), whole_run("node"));
    let scopes = members(&expect["counts_by"]).map(|(scope, counts)| (Some(scope), counts));
    for (scope, expected) in scopes.chain([(None, &expect["counts"])]) {
        for (event, value) in members(expected) {
            let is_it = |count: &&Value| {
                count["event"] == *event && scope.is_none_or(|scope| count["scope"] == *scope)
            };
            let sum = counts
                .iter()
                .filter(is_it)
                .filter_map(|count| count["value"].as_f64())
                .reduce(|a, b| a + b);
            let is_right = sum.is_some_and(|sum| (sum - value.as_f64().unwrap()).abs() < 0.005);
            assert!(
                is_right,
                "{file}: {event} in {scope:?} is {sum:?}, not {value}"
            );
        }
    }
    for (label, value) in members(&expect["nodes"]).filter(|_| file != WITHOUT_EVENTS) {
        let (pmu, name) = label.split_once('/').unwrap_or(("", label));
        let is_it = |node: &&Value| {
            plain_name(node.text("name")) == plain_name(name) && node.text("pmu").starts_with(pmu)
        };
        match nodes.iter().find(is_it) {
            // One file lacks the events of a correction of half a point.
            Some(node) => assert!(
                (node.number("value") - value.as_f64().unwrap()).abs() < 0.55,
                "{file}: {node}"
            ),
            None => assert!(
                !LEVEL_1.contains(&&*plain_name(name)),
                "{file} lacks {label}"
            ),
        }
    }
}

#[test]
#[ignore = "needs the recordings and the vendors' files"]
fn every_recording_gives_its_counts_and_nodes() {
    let index: Vec<Value> =
        serde_json::from_slice(&fs::read(material("recordings/index.json")).unwrap()).unwrap();
    let listings: Vec<_> = index
        .iter()
        .filter(|entry| !entry.text("file").ends_with("perf.data"))
        .collect();
    assert!(listings.len() > 20);
    for shell in [Shell::new(), Shell::new().catalog()] {
        for entry in &listings {
            let model = MODELS
                .iter()
                .find(|(file, _)| entry["file"] == *file)
                .map(|(_, model)| *model);
            let model = model
                .or(entry["cpu"]["cpuid"].as_str())
                .map(|model| format!("--model {model}"))
                .unwrap_or_default();
            let text = fs::read_to_string(material("recordings").join(entry.text("file"))).unwrap();
            for copy in [
                format!("My run of 3 June\n\n{text}").replace('\n', "\r\n\r\n"),
                text,
            ] {
                shell.write("file", copy);
                check_recording(
                    entry,
                    &shell.run(&format!("tdstat --import file {model}")).ok(),
                );
            }
        }
    }
}

#[test]
#[ignore = "needs the recordings and the vendors' files"]
fn mixing_vectors_is_no_bottleneck_of_a_multiply_chain() {
    let shell = Shell::new()
        .catalog()
        .env("FILE", material("recordings/icx-fp-mul-lat-raw.txt"));
    let output = shell.run("tdstat --import $FILE --model icx").ok();
    assert_eq!(output.node("Mixing_Vectors").number("value"), 0.0);
    assert_eq!(
        output.first("finding").texts("path")[..2],
        ["Backend_Bound", "Core_Bound"]
    );
    assert!(
        !output
            .first("finding")
            .texts("path")
            .contains(&"Mixing_Vectors")
    );
}

#[test]
#[ignore = "needs vpmu, the vendors' files and perf"]
fn evgens_events_through_perf_agree_with_a_live_run() {
    for machine in ["skx", "spr", "adl", "zen5", "neoverse-v2"] {
        let shell = Shell::vpmu(machine, "dram-latency").catalog().peers();
        let imported =
            shell.run(r#"perf stat -x, -o run.csv -e "$(evgen -l3 --perf)" spin 1 && tdstat --import run.csv"#).ok();
        let live = shell.run("tdstat -l3 -- spin 0.5").ok();
        for node in live
            .all("node")
            .iter()
            .filter(|node| node["value"].is_number())
        {
            let other = imported.find(
                "node",
                &[("name", node.text("name")), ("pmu", node.text("pmu"))],
            );
            let allowed = (0.03 * node.number("value")).max(0.5);
            assert!(
                (other.number("value") - node.number("value")).abs() < allowed,
                "{machine}: {other} and {node}"
            );
        }
    }
}

#[test]
#[ignore = "needs vpmu, perf and root"]
fn each_of_perfs_breakdowns_reads_alike_in_all_formats() {
    let shell = Shell::vpmu("spr", "dram-latency").peers();
    let modes = [
        "-A -I 20",
        "--per-core -r2",
        "--per-socket -I 20 --summary",
        "--per-die",
        "--per-node",
        "--for-each-cgroup /",
    ];
    // The kernel may not start the clock of a cgroup's events until the CPU switches between
    // cgroups, and perf then writes `<not counted>`. So the workload moves into one on CPU 0.
    shell.write(
        "work",
        "echo $$ >$1/cgroup.procs; exec env -u LD_PRELOAD taskset -c 0 sleep 0.05",
    );
    let cgroup = "folder=$(findmnt -nfo TARGET -t cgroup2)/tdtools-import-$$
                  mkdir $folder; trap 'rmdir $folder' EXIT";
    for mode in modes {
        let scopes = ["", "-x,", "'-x;'", "-j"].map(|format| {
            let record = format!(
                r#"{cgroup}
                perf stat -C 0,1 {mode} {format} -o file -e "$(evgen -l1 --perf)" sh work $folder"#
            );
            let output = shell.run(&format!("{record} && tdstat --import file")).ok();
            assert!(
                output.node("Backend_Bound").number("value") > 80.0 && !output.has_note("cut-off"),
                "{output}"
            );
            output
                .column("count", "scope")
                .into_iter()
                .collect::<std::collections::BTreeSet<_>>()
        });
        assert!(
            scopes.iter().all(|others| *others == scopes[0]),
            "{mode}: {scopes:?}"
        );
    }
}

#[test]
#[ignore = "needs vpmu, the vendors' files and toplev"]
fn toplevs_saved_output_gives_the_true_bottleneck() {
    for machine in ["skx", "spr"] {
        let scene = Scene::new(machine, "mispredict", 0.5);
        let shell = scene.on(Shell::new().catalog().peers());
        let output = shell
            .run("toplev -l2 -o /dev/null --perf-output file spin 0.5 >&2 && tdstat --import file")
            .ok();
        assert_eq!(
            output.first("finding").texts("path")[..2],
            ["Bad_Speculation", "Branch_Mispredicts"]
        );
    }
}

#[test]
#[ignore = "needs vpmu and the vendors' files"]
fn a_saved_run_gives_the_same_elsewhere_without_a_catalog() {
    let runs = [
        ("adl", "tddrill -- spin 0.5"),
        ("spr", "tdstat -l6 -M IPC -r2 -- spin 0.2"),
        ("zen4", "tdstat -C 0,1 -A -I 50 -- sleep 0.2"),
        ("spr", "tddrill -- spin 0.3 | tdsample -- spin 0.1"),
    ];
    for (machine, command) in runs {
        let saved = Shell::vpmu(machine, "icache").catalog().run(command).ok();
        assert_eq!(
            super::import("", &saved.stdout).ok().records(),
            saved.records(),
            "{command}"
        );
    }
}
