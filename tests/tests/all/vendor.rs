//! The vendors' catalog through `pmu-list`, on small files of our own in their formats.

use proptest::prelude::*;
use serde_json::{Value, json};
use std::fs;
use tests::{Output, Shell, Values, truth};

const CORE: &str = "catalog/intel-perfmon/X/events/x_core.json";
const METRICS: &str = "catalog/intel-perfmon/X/metrics/x_metrics.json";

fn snapshot(shell: &Shell, cpuid: &str, core: &str, caps: Value) {
    let formats = json!({"event": "config:0-7", "umask": "config:8-15"});
    let records = [
        json!({"type": "machine", "v": 1, "cpuid": cpuid, "cpus": "0-3"}),
        json!({"type": "pmu", "v": 1, "name": core, "type_id": 4, "core": true, "cpus": "0-3", "caps": caps, "formats": formats}),
        json!({"type": "pmu", "v": 1, "name": "uncore_cha_0", "type_id": 20, "cpus": "0", "formats": formats}),
        json!({"type": "pmu", "v": 1, "name": "uncore_cha_1", "type_id": 21, "cpus": "0", "formats": formats}),
    ];
    shell.write(
        "machine.jsonl",
        records.map(|record| format!("{record}\n")).concat(),
    );
}

fn core_events() -> Value {
    json!({"Events": [
        {"EventName": "INST_RETIRED.ANY", "EventCode": "0x00", "UMask": "0x01", "Counter": "Fixed counter 0"},
        {"EventName": "TOY.STALLS", "EventCode": "0x47", "UMask": "0x05", "CounterMask": "5", "Counter": "0,1,2,3",
         "BriefDescription": "Cycles spent waiting for a Widget", "Precise": "0", "CollectPEBSRecord": "2"},
        {"EventName": "TOY.MISSES", "EventCode": "0xd1", "UMask": "0x20", "UMaskExt": "0x01", "Precise": "1"},
        {"EventName": "TOY.REMOTE", "EventCode": "0x2A, 0x2B", "UMask": "0x01", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
    ]})
}

fn node(name: &str, level: u8, formula: &str, events: &[&str], threshold: Value) -> Value {
    let events: Vec<_> = events
        .iter()
        .zip('a'..)
        .map(|(name, alias)| json!({"Name": name, "Alias": alias}))
        .collect();
    json!({
        "MetricName": name, "LegacyName": format!("metric_TMA_{name}(%)"), "Level": level, "Category": "TMA",
        "CountDomain": if level == 1 { "Slots" } else { "Clocks" }, "ParentCategory": "Wrong", "Formula": formula,
        "Events": events, "Constants": [{"Name": "SYSTEM_TSC_FREQ", "Alias": "tsc"}], "Threshold": threshold,
        "LocateWith": " TOY.MISSES_PS ; #NA ",
    })
}

fn metrics() -> Value {
    let aliased = json!({"Formula": "a > 20", "ThresholdMetrics": [{"Alias": "a", "Value": "metric_TMA_Backend_Bound(%)"}]});
    let inline =
        json!({"Formula": "metric_TMA_DRAM_Bound(%) >0.15 && metric_TMA_Backend_Bound(%) >0.20"});
    json!({"Metrics": [
        node("Backend_Bound", 1, "100 * a / b", &["PERF_METRICS.BACKEND_BOUND", "TOPDOWN.SLOTS:perf_metrics"], aliased),
        node("DRAM_Bound", 2, "100 * a / tsc", &["TOY.STALLS:c1"], inline),
        node("Toy_Latency", 2, "a * b if b > = 0 else a * 9", &["TOY.MISSES", "TOY.MISSES:retire_latency"], Value::Null),
        node("Info_Thread_Toys", 1, "a / DURATIONTIMEINSECONDS", &["TOY.MISSES"], Value::Null),
    ]})
}

/// An Intel CPU that only this catalog knows.
fn intel() -> Shell {
    let shell = Shell::new().env("TDTOOLS_CATALOG", "catalog");
    snapshot(
        &shell,
        "GenuineIntel-6-F3-2",
        "cpu",
        json!({"max_precise": "3"}),
    );
    let rows = [
        ("events/x_core", "core"),
        ("events/x_uncore", "uncore"),
        ("metrics/x_metrics", "metrics"),
    ];
    let rows =
        rows.map(|(file, kind)| format!("GenuineIntel-6-F3-[012],V9,/X/{file}.json,{kind},,,\n"));
    shell.write("catalog/intel-perfmon/mapfile.csv", rows.concat());
    shell.write(CORE, core_events().to_string());
    shell.write(METRICS, metrics().to_string());
    let uncore = json!({"Events": [
        {"Unit": "CHA", "EventName": "UNC_TOY.READS", "EventCode": "0x35", "UMask": "0x21", "Filter": "Filter1", "FILTER_VALUE": "0x433"},
        {"Unit": "iMC", "EventName": "UNC_TOY.NO_SUCH_BOX", "EventCode": "0x1"},
    ]});
    shell.write(
        "catalog/intel-perfmon/X/events/x_uncore.json",
        uncore.to_string(),
    );
    shell
}

fn list(shell: &Shell, arguments: &str) -> Output {
    shell.run(&format!("pmu-list --machine machine.jsonl {arguments}"))
}

fn names(shell: &Shell, arguments: &str) -> Vec<String> {
    list(shell, arguments).ok().column("event", "name")
}

#[test]
fn events_are_in_the_terms_of_sysfs() {
    let output = list(&intel(), "").ok();
    for (name, pmu, encoding) in [
        ("INST_RETIRED.ANY", "cpu", "event=0xc0"),
        ("TOY.STALLS", "cpu", "event=0x47,umask=0x5,cmask=0x5"),
        ("TOY.MISSES", "cpu", "event=0xd1,umask=0x120"),
        (
            "TOY.REMOTE",
            "cpu",
            "event=0x2a,umask=0x1,offcore_rsp=0x10001",
        ),
        (
            "UNC_TOY.READS",
            "uncore_cha",
            "event=0x35,umask=0x21,config1=0x43300000000",
        ),
    ] {
        output.find(
            "event",
            &[("name", name), ("pmu", pmu), ("encoding", encoding)],
        );
    }
}

#[test]
fn patterns_select_by_name_glob_and_word() {
    let shell = intel();
    assert_eq!(
        names(&shell, "'toy.*'"),
        ["TOY.MISSES", "TOY.REMOTE", "TOY.STALLS"]
    );
    assert_eq!(
        names(&shell, "Toy.Remote toy.misses"),
        ["TOY.MISSES", "TOY.REMOTE"]
    );
    assert_eq!(names(&shell, "wIDGET toy"), ["TOY.STALLS"]);
    assert_eq!(names(&shell, "'*widget'"), ["TOY.STALLS"]);
    assert_eq!(names(&shell, "--precise toy"), ["TOY.MISSES"]);
    assert_eq!(names(&shell, "unc_toy"), ["UNC_TOY.READS"]);
    assert_eq!(names(&shell, "--pmu cha_1 toy"), ["UNC_TOY.READS"]);
    list(&shell, "toy.mises").exits(1).says("TOY.MISSES");
    list(&shell, "--pmu nothing").exits(1).says("uncore_cha");
    list(&shell, "'toy.[a'").exits(2).says("not a glob");
}

#[test]
fn the_long_form_has_the_encoding_or_the_formula() {
    let shell = intel();
    list(&shell, "--format text toy.stalls")
        .ok()
        .prints("event=0x47,umask=0x5,cmask=0x5")
        .prints("Counters      0-3");
    list(&shell, "--format text tma_dram_bound")
        .ok()
        .prints("2, under Backend_Bound")
        .prints("Sample        TOY.MISSES");
}

#[test]
fn intels_metrics_come_in_the_one_form() {
    let output = list(&intel(), "--metrics").ok();
    let metric = |name| output.find("metric", &[("name", name)]);
    assert_eq!(
        metric("Backend_Bound")["formula"],
        "100 * `topdown-be-bound` / slots"
    );
    assert_eq!(metric("Backend_Bound")["threshold"], "Backend_Bound > 20");
    assert_eq!(
        metric("DRAM_Bound")["formula"],
        "100 * TOY.STALLS:c1 / (#tsc_hz * #duration_s)"
    );
    assert_eq!(
        metric("DRAM_Bound")["threshold"],
        "DRAM_Bound > 15 & Backend_Bound > 20"
    );
    assert_eq!(
        (
            metric("DRAM_Bound").text("parent"),
            metric("DRAM_Bound").text("unit")
        ),
        ("Backend_Bound", "cycles")
    );
    assert_eq!(metric("Toy_Latency")["formula"], "TOY.MISSES * 9");
    assert_eq!(
        metric("Toy_Latency")["threshold"],
        "Toy_Latency > 10 & (Backend_Bound > 20)"
    );
    assert_eq!(
        (
            &metric("Info_Thread_Toys")["level"],
            &metric("Info_Thread_Toys")["aliases"]
        ),
        (&Value::Null, &json!(["Toys"]))
    );
}

#[test]
fn arms_entries_inherit_and_follow_the_revision() {
    let shell = Shell::new().env("TDTOOLS_CATALOG", "catalog");
    let write = |path: &str, content: Value| {
        shell.write(
            &format!("catalog/linux-pmu-events/arm64/{path}"),
            content.to_string(),
        )
    };
    shell.write(
        "catalog/linux-pmu-events/arm64/mapfile.csv",
        "# A comment\n0x00000000410ffff0,v1,toy,core\n",
    );
    write(
        "common-and-microarch.json",
        json!([{"EventName": "CPU_CYCLES", "EventCode": "0x11"}]),
    );
    write(
        "recommended.json",
        json!([{"EventName": "TOY_OPS", "EventCode": "0x3a"}]),
    );
    write(
        "sbsa.json",
        json!([{"MetricName": "retiring", "MetricGroup": "TopdownL1", "ScaleUnit": "100%"}]),
    );
    let erratum = "toy_ops / (#slots * cpu_cycles) if strcmp_cpuid_str(0x410ffff3) else armv8_pmuv3_0@event\\=0x70@";
    let child = json!({"MetricName": "fast", "MetricGroup": "TopdownL2;retiring_group", "ScaleUnit": "100%",
        "MetricExpr": "retiring - cpu@TOY_OPS\\,cmask\\=2@k", "MetricThreshold": "fast > 0.07"});
    write(
        "toy/all.json",
        json!([{"ArchStdEvent": "TOY_OPS"}, {"ArchStdEvent": "retiring", "MetricExpr": erratum}, child]),
    );
    for (midr, formula) in [
        ("0x00000000411ffff0", "100 * (TOY_OPS / (5 * CPU_CYCLES))"),
        ("0x00000000410ffff2", "100 * r70"),
    ] {
        snapshot(&shell, midr, "armv9_toy", json!({"slots": "0x05"}));
        let output = list(&shell, "--metrics").ok();
        output.find(
            "metric",
            &[
                ("name", "Retiring"),
                ("formula", formula),
                ("threshold", "Retiring > 70"),
            ],
        );
        output.find(
            "metric",
            &[
                ("parent", "Retiring"),
                ("formula", "100 * (Retiring / 100 - TOY_OPS:c2:k)"),
                ("threshold", "fast > 7"),
            ],
        );
    }
    list(&shell, "toy_ops")
        .ok()
        .find("event", &[("pmu", "armv9_toy"), ("encoding", "event=0x3a")]);
}

#[test]
fn an_event_of_one_box_is_not_counted_on_the_others() {
    let shell = intel();
    shell.write(
        "catalog/linux-pmu-events/x86/mapfile.csv",
        "GenuineIntel-6-(F3|8F),v1,toy,core\n",
    );
    let event = json!({"Unit": "cha_1", "EventName": "UNC_TOY.SECOND", "EventCode": "0xff", "UMask": "0x20"});
    shell.write(
        "catalog/linux-pmu-events/x86/toy/uncore.json",
        json!([event]).to_string(),
    );
    let evgen = |name: &str| shell.run(&format!("evgen --machine machine.jsonl --perf {name}"));
    for name in [
        "unc_toy.second",
        "uncore_cha/unc_toy.second/",
        "uncore_cha_1/unc_toy.second/",
    ] {
        evgen(name)
            .ok()
            .prints("uncore_cha_1/event=0xff,umask=0x20");
    }
    evgen("uncore_cha_0/unc_toy.second/")
        .exits(2)
        .says("unknown event");
    shell
        .run("evgen --model spr --perf unc_toy.second")
        .ok()
        .prints("uncore_cha_1/event=0xff,umask=0x20");
}

#[test]
fn a_unit_is_found_under_the_kernels_name_for_it() {
    let shell = Shell::new().env("TDTOOLS_CATALOG", "catalog");
    shell.write(
        "catalog/intel-perfmon/mapfile.csv",
        "GenuineIntel-6-AD,V1,/uncore.json,uncore,,,\n",
    );
    let event = json!({"Unit": "MDF", "EventName": "UNC_TOY.TICKS", "EventCode": "0x1"});
    shell.write(
        "catalog/intel-perfmon/uncore.json",
        json!([event]).to_string(),
    );
    shell
        .run("evgen --model gnr --perf unc_toy.ticks")
        .ok()
        .prints("uncore_mdf_sbo/event=0x1,");
}

#[test]
fn a_bad_entry_or_file_costs_only_itself() {
    let shell = intel();
    let (mut events, mut metrics) = (core_events(), metrics());
    (events["Events"][0], events["Events"][1]["UMask"]) = (json!(7), json!("0xZZ"));
    metrics["Metrics"][1]["Formula"] = json!("100 * ( a");
    shell.write(CORE, events.to_string());
    shell.write(METRICS, metrics.to_string());
    assert_eq!(names(&shell, "'toy.*'"), ["TOY.MISSES", "TOY.REMOTE"]);
    let output = list(&shell, "--metrics")
        .ok()
        .prints("`TOY.STALLS` is left out: UMask")
        .prints("`DRAM_Bound` is left out");
    output.find(
        "metric",
        &[("name", "Toy_Latency"), ("parent", "Backend_Bound")],
    );

    shell.write(METRICS, &metrics.to_string()[..200]);
    list(&shell, "toy.misses")
        .ok()
        .prints("x_metrics.json: EOF")
        .first("event");
}

#[test]
fn files_saved_on_windows_load_alike() {
    let shell = intel();
    let clean = list(&shell, "").ok().stdout;
    for path in [CORE, "catalog/intel-perfmon/mapfile.csv"] {
        shell.write(
            path,
            format!("\u{feff}{}", shell.read(path).replace('\n', "\r\n")),
        );
    }
    assert_eq!(list(&shell, "").ok().stdout, clean);
}

#[test]
fn a_snapshot_is_read_as_people_save_it() {
    let shell = intel();
    let (clean, saved) = (list(&shell, "").ok().stdout, shell.read("machine.jsonl"));
    let records = Vec::from_iter(
        saved
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    for text in [
        format!("\u{feff}{}", saved.replace('\n', "\r\n\r\n")),
        format!("Welcome to server\n$ pmu-list --pmus\n```\n{saved}```\n"),
        serde_json::to_string_pretty(&records).unwrap(),
        String::from_iter(records.iter().rev().map(|record| format!("{record:#}\n"))),
    ] {
        shell.write("machine.jsonl", text);
        assert_eq!(list(&shell, "").ok().stdout, clean);
    }
    shell.write("machine.jsonl", &saved[..saved.len() - 20]);
    list(&shell, "").exits(2).says("machine.jsonl, line 4");
    shell.write("machine.jsonl", saved.repeat(2));
    list(&shell, "").exits(2).says("2 `machine` records");
}

#[test]
fn a_field_of_any_type_or_size_crashes_nothing() {
    let shell = intel().env("XDG_CACHE_HOME", "/dev/null");
    let huge = [
        "9".repeat(40),
        "(".repeat(9000),
        "a + ".repeat(9000) + "a",
        "\u{e9}:=,/`#".into(),
        String::new(),
    ];
    let odd = Vec::from_iter(
        [json!(null), json!(-1), json!(255), json!([[]]), json!({})]
            .into_iter()
            .chain(huge.map(Value::from)),
    );
    for (path, whole, list) in [
        (CORE, core_events(), "Events"),
        (METRICS, metrics(), "Metrics"),
    ] {
        for (at, entry) in whole[list]
            .as_array()
            .unwrap()
            .iter()
            .enumerate()
            .skip(1)
            .take(2)
        {
            for field in entry.as_object().unwrap().keys() {
                // All at once, in copies of the entry.
                let mut damaged = whole.clone();
                for value in &odd {
                    let mut copy = entry.clone();
                    copy[field] = value.clone();
                    damaged[list].as_array_mut().unwrap().insert(at, copy);
                }
                shell.write(path, damaged.to_string());
                let listed = shell
                    .run("pmu-list --machine machine.jsonl --metrics >metrics.jsonl")
                    .ok();
                let planned = shell.run("evgen --machine machine.jsonl <metrics.jsonl");
                assert!([0, 2].contains(&planned.status), "{field}{listed}{planned}");
            }
        }
        shell.write(path, whole.to_string());
    }
}

#[test]
fn metrics_that_double_at_each_step_are_refused() {
    let shell = Shell::new().env("TDTOOLS_CATALOG", "catalog");
    snapshot(&shell, "AuthenticAMD-99-1-0", "cpu", json!({}));
    shell.write(
        "catalog/linux-pmu-events/x86/mapfile.csv",
        "AuthenticAMD-99-1,v1,toy,core\n",
    );
    let metric =
        |at| json!({"MetricName": format!("m{at}"), "MetricExpr": format!("m{0} + m{0}", at + 1)});
    let last = [
        json!({"MetricName": "m30", "MetricExpr": "toy"}),
        json!({"EventName": "toy", "EventCode": "1"}),
    ];
    shell.write(
        "catalog/linux-pmu-events/x86/toy/all.json",
        Value::from_iter((0..30).map(metric).chain(last)).to_string(),
    );
    shell
        .run("evgen --machine machine.jsonl -M m0")
        .exits(125)
        .says("more than 100000 terms");
}

#[test]
fn the_home_folder_may_be_missing_or_read_only() {
    let shell = intel().unprivileged();
    let names = "pmu-list --machine machine.jsonl toy.remote";
    for setting in [
        "chmod a-w home;",
        "HOME=/no/such/folder",
        "HOME=",
        "env -u HOME",
        "HOME=machine.jsonl",
    ] {
        let output = shell.run(&format!("{setting} {names}")).ok();
        assert!(
            output.column("event", "name") == ["TOY.REMOTE"] && output.stderr.is_empty(),
            "{setting}{output}"
        );
    }
}

#[test]
fn a_folder_that_is_no_catalog_is_named() {
    let shell = intel().env("TDTOOLS_CATALOG", "nowhere");
    assert!(
        list(&shell, "")
            .ok()
            .note("bad-catalog")
            .text("message")
            .contains("nowhere")
    );
}

#[test]
fn without_a_catalog_a_note_gives_the_command() {
    let output = Shell::new().run("pmu-list --model spr").ok();
    assert!(
        output
            .note("no-catalog")
            .text("fix")
            .contains("pmu-list --fetch")
    );
}

#[test]
fn the_cache_follows_the_files_and_may_be_unwritable() {
    let shell = intel();
    shell
        .run("for i in 1 2 3 4; do pmu-list --machine machine.jsonl >$i & done; wait; cmp 1 2 && cmp 1 3 && cmp 1 4")
        .ok();
    assert_eq!(
        fs::read_dir(shell.path("home/.cache/tdtools"))
            .unwrap()
            .count(),
        1
    );
    shell.write(
        CORE,
        core_events()
            .to_string()
            .replace("TOY.REMOTE", "TOY.DISTANT"),
    );
    assert_eq!(names(&shell, "'toy.d*'"), ["TOY.DISTANT"]);
    assert_eq!(
        names(&shell.env("XDG_CACHE_HOME", "/dev/null"), "'toy.d*'"),
        ["TOY.DISTANT"]
    );
}

#[test]
fn a_damaged_cache_changes_no_answer() {
    let shell = intel();
    let answer = || {
        shell
            .run("pmu-list --machine machine.jsonl && pmu-list --machine machine.jsonl --metrics")
            .ok()
            .stdout
    };
    let right = answer();
    let path = fs::read_dir(shell.path("home/.cache/tdtools"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let whole = fs::read(&path).unwrap();
    let config = ProptestConfig {
        cases: 40,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    proptest!(config, |(at in 0..whole.len(), bit in 0..8u8, cut in prop::bool::weighted(0.2))| {
        let mut damaged = whole.clone();
        damaged[at] ^= 1u8 << bit;
        fs::write(&path, if cut { &damaged[..at] } else { &damaged }).unwrap();
        prop_assert_eq!(&answer(), &right);
    });
}

#[test]
#[ignore = "needs vpmu and the vendors' files"]
fn a_hybrid_cpu_lists_each_pmus_events() {
    for shell in [
        Shell::vpmu("adl", "mispredict"),
        Shell::vpmu("adl", "mispredict").catalog(),
    ] {
        let pmus = shell
            .run("pmu-list 'topdown-*'")
            .ok()
            .column("event", "pmu");
        assert_eq!(pmus, [&["cpu_core"; 8][..], &["cpu_atom"; 4]].concat());
        let live = shell.run("pmu-list --pmus >adl.jsonl && pmu-list").ok();
        // Only the running kernel knows which generic cache events it has a code for.
        let coded = |output: &Output| {
            Vec::from_iter(
                output
                    .all("event")
                    .into_iter()
                    .filter(|it| it["source"] != "kernel"),
            )
        };
        assert!(coded(&live) == coded(&shell.run("pmu-list --machine adl.jsonl").ok()));
    }
}

#[test]
#[ignore = "needs vpmu and the vendors' files"]
fn every_node_agrees_with_truth() {
    for machine in ["skx", "icx", "spr", "adl", "zen4", "zen5", "neoverse-v2"] {
        let output = Shell::vpmu(machine, "dram-latency")
            .catalog()
            .run("tdstat -l6 -- spin 1")
            .ok();
        let (truth, nodes) = (truth(machine, "dram-latency", &[]), output.all("node"));
        for (pmu, tree) in truth
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| *key != "bottleneck")
        {
            for (name, right) in tree.as_object().unwrap() {
                let is_it = |node: &&Value| {
                    node["pmu"] == **pmu
                        && node
                            .text("name")
                            .eq_ignore_ascii_case(name.trim_start_matches("tma_"))
                };
                let node = nodes
                    .iter()
                    .find(is_it)
                    .unwrap_or_else(|| panic!("{machine} lacks {name}"));
                let Some(right) = right["value"].as_f64() else {
                    continue;
                };
                assert!(
                    (node.number("value") - right).abs() < 0.5 + right.abs() / 50.0,
                    "{machine}: {right} but {node}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs vpmu and the vendors' files"]
fn rates_and_latencies_do_not_depend_on_the_length_of_the_run() {
    let names = [
        "Info_System_MEM_DRAM_Read_Latency",
        "Info_System_UPI_Data_Transmit_BW",
        "memory_bandwidth_read",
    ];
    let output = Shell::vpmu("spr", "dram-latency")
        .catalog()
        .run(&format!("tdstat -M {} -- spin 0.3", names.join(",")))
        .ok();
    let truth = truth("spr", "dram-latency", &["--metrics", "--seconds", "1"]);
    for name in names {
        let ratio = output.find("value", &[("name", name)]).number("value")
            / truth["metrics"]["cpu"].number(name);
        assert!((0.7..1.4).contains(&ratio), "{name}{output}");
    }
}
