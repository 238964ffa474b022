//! `evgen`'s strings given to the real perf, on simulated machines.

use serde_json::Value;
use std::collections::BTreeSet;
use tests::{MACHINES, Shell, Values};

const INTEL: [&str; 5] = ["skx", "icx", "spr", "spr-guest", "adl"];

fn machine(name: &str) -> Shell {
    Shell::vpmu(name, "dram-latency")
        .options(&["--watchdog", "1"])
        .catalog()
        .peers()
        .logged()
}

/// What an attr of ours and an `open` of the log have in common.
fn encoding(attr: &Value) -> String {
    let field = |name| {
        attr[name]
            .as_bool()
            .map_or_else(|| attr[name].to_string(), |flag| u8::from(flag).to_string())
    };
    [
        "type",
        "config",
        "config1",
        "config2",
        "precise_ip",
        "exclude_user",
        "exclude_kernel",
    ]
    .map(field)
    .join(" ")
}

fn events_in(shell: &Shell, file: &str) -> Vec<Value> {
    let records = Vec::from_iter(
        shell
            .read(file)
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    records
        .iter()
        .filter_map(|record| record["events"].as_array())
        .flatten()
        .cloned()
        .collect()
}

/// Runs `prepare`, which leaves `groups.jsonl`, and then `open`, which must open each of its attrs as a known event.
fn check_opens(name: &str, prepare: &str, open: &str) -> usize {
    let shell = machine(name);
    shell.run(prepare).ok();
    let output = shell.run(open).ok();
    let opens = shell.log("open");
    let good = opens.iter().filter(|open| {
        open["errno"] == 0 && open["unknown"] == false && open["ignored_bits"] == "0x0"
    });
    let good = BTreeSet::from_iter(good.map(encoding));
    let events = events_in(&shell, "groups.jsonl");
    let bad = Vec::from_iter(
        events
            .iter()
            .filter(|event| !good.contains(&encoding(&event["attr"])))
            .map(|it| it.text("perf")),
    );
    assert!(
        bad.is_empty() && !output.stderr.contains("<not supported>"),
        "{name}: {bad:#?}{output}"
    );
    events.len()
}

#[test]
#[ignore = "needs vpmu, perf and the vendors' files"]
fn perf_opens_each_core_event_as_printed() {
    // In parts, since all of Skylake's are too many for one argument.
    let prepare = "pmu-list --pmu cpu | split -l 700 - part. && for part in part.*; do
        evgen <$part >>groups.jsonl && evgen --perf <$part >$part.string || exit; done";
    let open = r#"ulimit -n 4096; for file in *.string; do perf stat -x, -e "$(<$file)" true || exit; done"#;
    for name in &MACHINES[..7] {
        assert!(check_opens(name, prepare, open) > 300);
    }
}

#[test]
#[ignore = "needs vpmu and the vendors' files"]
fn arm_and_uncore_attrs_open_as_printed() {
    // The kernel takes Ice Lake's free-running `read`. vpmu has no rate for it, and so refuses it.
    let prepare = r#"pmu-list | grep -E '"pmu":"(uncore|amd|armv8)' | grep -v '"read"' | sed -n 1~7p | evgen >groups.jsonl"#;
    for name in ["skx", "icx", "spr", "zen4", "zen5", "neoverse-v2"] {
        assert!(check_opens(name, prepare, "tdstat -C 0 -e - -- true <groups.jsonl") > 20);
    }
}

#[test]
#[ignore = "needs vpmu, perf and the vendors' files"]
fn perf_samples_as_printed() {
    let intel = ["skx", "icx", "spr", "adl"].into_iter().flat_map(|name| {
        [
            "--mem loads",
            "--mem stores",
            "--sample -l3",
            "--sample cycles:ppp",
        ]
        .map(|options| (name, options))
    });
    let others = [
        ("spr-guest", "--sample -l2"),
        ("zen5", "--mem loads --ldlat 256"),
        ("zen4", "--sample cycles,cycles:u"),
    ];
    for (name, options) in intel.chain(others) {
        let prepare = format!("evgen {options} >groups.jsonl && evgen {options} --perf >string");
        check_opens(
            name,
            &prepare,
            r#"perf record -q -d -N -B --no-bpf-event --synth=no -e "$(<string)" true"#,
        );
    }
}

#[test]
#[ignore = "needs vpmu and the vendors' files"]
fn precision_follows_the_machine() {
    let sample = |name| {
        machine(name)
            .run("evgen --sample --user --perf br_misp_retired.all_branches")
            .ok()
    };
    sample("icx").prints("/ppu\n");
    sample("spr-guest").prints("/u\n").says("not-precise");
    let loads = machine("adl")
        .run("evgen --mem loads --perf")
        .ok()
        .prints("},cpu_atom/");
    assert!(
        loads.stdout.starts_with("{cpu_core/event=0x3,umask=0x82,")
            && !loads.stdout.contains("cpu/"),
        "{loads}"
    );
}

#[test]
#[ignore = "needs vpmu, perf and the vendors' files"]
fn any_listing_gives_a_string_for_perf_or_a_refusal() {
    let stat = |records| {
        format!(r#"ulimit -n 20000; perf stat -a -x, -e "$({records} | evgen --perf)" true"#)
    };
    let shell = machine("adl");
    for records in [
        "pmu-list",
        "pmu-list --metrics",
        "pmu-list 'topdown*' slots",
        "{ pmu-list --metrics ipc; pmu-list cache; }",
    ] {
        let output = shell.run(&stat(records)).ok();
        assert!(
            !output.stderr.contains("<not supported>") && !output.stderr.contains("WARNING"),
            "{records}{output}"
        );
    }
    machine("spr")
        .run("pmu-list | evgen --perf")
        .exits(2)
        .says("128 KiB");
}

#[test]
#[ignore = "needs the vendors' files"]
fn a_named_model_has_all_its_events_and_nodes() {
    let shell = Shell::new().catalog();
    for (model, records) in [("nvl", "--pmu cpu"), ("spr", "--metrics L3_Hit_Latency")] {
        let output = shell
            .run(&format!(
                "pmu-list --model {model} {records} | evgen --model {model}"
            ))
            .ok();
        assert!(
            !output.has_note("event-skipped") && !output.has_note("metric-skipped"),
            "{:?}",
            output.all("note")
        );
    }
}

#[test]
fn a_cpu_with_no_tree_says_so() {
    Shell::new()
        .run("evgen --model zen1 -l1")
        .exits(125)
        .says("no top-down events");
}

#[test]
#[ignore = "needs vpmu, perf, toplev and the vendors' files"]
fn perf_runs_each_group_of_six_levels_and_they_are_fewer_than_toplevs() {
    for name in INTEL {
        let shell = machine(name);
        let core_groups = || {
            let leads = |open: &&Value| {
                open["leader"].is_null() && open["errno"] == 0 && open["target_pid"] != 0
            };
            shell
                .log("open")
                .iter()
                .filter(leads)
                .filter(|open| open.text("pmu").starts_with("cpu"))
                .count()
        };
        shell.run("evgen -l6 --perf >string").ok();
        let output = shell
            .run(r#"perf stat -x, -o run.csv -e "$(<string)" spin 0.8 && cat run.csv >&2"#)
            .ok();
        assert!(
            !output.stderr.contains("<not ") && !output.stderr.contains("WARNING"),
            "{name}{output}"
        );
        let ours = core_groups();
        let nodes = shell.run("tdstat -l6 --import run.csv").ok().all("node");
        assert_eq!(
            nodes.iter().find(|node| node["value"].is_null()),
            None,
            "{name}"
        );
        shell.run("toplev -l6 -S --no-uncore true").ok();
        assert!(
            ours > 0 && ours * 4 <= core_groups() * 3,
            "{name}: {ours} against {}",
            core_groups()
        );
    }
}
