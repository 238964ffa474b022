//! `-A`, `--per-…` and `-I`, on files that were recorded with others.

use super::{TOPDOWN, csv, import, import_spr};
use serde_json::json;
use tests::{Output, Shell, Values};

/// Each place counts `TOPDOWN` so many times, and `extra` more slots that retire.
fn topdown(places: &[(&str, u64, u64)]) -> String {
    let lines = |&(prefix, times, extra): &(&str, u64, u64)| {
        let more = |event| {
            if ["slots", "topdown-retiring"].contains(&event) {
                extra
            } else {
                0
            }
        };
        csv(
            prefix,
            &TOPDOWN.map(|(event, value)| (event, value * times + more(event))),
        )
    };
    places.iter().map(lines).collect()
}

#[track_caller]
fn assert_alike(regrouped: Output, recorded: Output) {
    assert!(
        !regrouped.has_note("not-regrouped") && !regrouped.all("node").is_empty(),
        "{regrouped}"
    );
    for kind in ["count", "node", "finding"] {
        assert_eq!(regrouped.all(kind), recorded.all(kind));
    }
}

const EXTRA: u64 = 30_000_000_000;

#[test]
fn cores_add_up_to_their_sockets() {
    let cores = topdown(&[
        ("S0-D0-C0,2,", 1, 0),
        ("S0-D1-C1,2,", 2, EXTRA),
        ("S1-D0-C0,2,", 1, 0),
    ]);
    let sockets = topdown(&[("S0,4,", 3, EXTRA), ("S1,2,", 1, 0)]);
    assert_alike(
        import("--model spr --per-socket", cores).ok(),
        import_spr(sockets),
    );
}

#[test]
fn cpus_are_grouped_by_the_machine_that_is_named() {
    let places = [(0, 0), (1, 1), (2, 0)]
        .map(|(cpu, at)| json!({"cpu": cpu, "socket": at, "die": 0, "core": 5}));
    let machine = json!({"type": "machine", "cpuid": "X", "cpu": "", "cpus": "0-2", "smt": true, "guest": false,
        "nmi_watchdog": false, "paranoid": 2, "topology": places});
    let shell = Shell::new();
    shell.write(
        "machine",
        format!(
            "{machine}\n{}\n",
            json!({"type": "pmu", "name": "software", "type_id": 1, "cpus": ""})
        ),
    );
    let line = |(cpu, value)| {
        format!(
            "CPU{cpu},{value},,cs,/a b,1,100.00,,\nCPU{cpu},9,ns,duration_time,/a b,1,100.00,,\n"
        )
    };
    shell.write("file", [(0, 1), (1, 20), (2, 300)].map(line).concat());
    for (option, scopes) in [
        ("--per-core", ["S0-D0-C5", "S1-D0-C5"]),
        ("--per-socket", ["S0", "S1"]),
    ] {
        let output = shell
            .run(&format!("tdstat --import file --machine machine {option}"))
            .ok();
        let value = |event, at| {
            output
                .find(
                    "count",
                    &[("event", event), ("scope", &format!("/a b {at}"))],
                )
                .number("value")
        };
        assert_eq!(
            scopes.map(|at| (value("cs", at), value("duration_time", at))),
            [(301.0, 9.0), (20.0, 9.0)]
        );
        assert!(
            output.all("count").len() == 4 && !output.has_note("not-regrouped"),
            "{output}"
        );
    }
    shell.write(
        "file",
        shell
            .read("file")
            .replace(",cs,", ",cpu/event=0x3c,percore=1/,"),
    );
    assert!(
        shell
            .run("tdstat --import file --machine machine --per-core")
            .ok()
            .has_note("not-regrouped")
    );
}

#[test]
fn a_core_that_never_got_a_counter_leaves_its_socket_unknown() {
    let sum = |coverage| {
        let file =
            format!("S0-C0,1,5,,cycles,1,100.00,,\nS0-C1,1,<not counted>,,cycles,0,{coverage},,\n");
        import("--per-socket", file).ok().count("cycles")["value"].as_f64()
    };
    assert_eq!((sum("0.00"), sum("100.00")), (None, Some(5.0)));
}

#[test]
fn a_busy_core_that_lacks_one_event_leaves_its_sum_unknown() {
    let whole = topdown(&[("S0-D0-C0,2,", 1, 0), ("S0-D0-C1,2,", 1, 0)]);
    let (cut, last) = whole.trim_end().rsplit_once('\n').unwrap();
    let event = last.split(',').nth(4).unwrap();
    for rest in [
        String::new(),
        format!("S0-D0-C1,2,<not supported>,,{event},0,100.00,,\n"),
    ] {
        let output = import("--model spr --per-socket", format!("{cut}\n{rest}")).ok();
        assert!(
            output.count(event)["value"].is_null() && output.count("slots")["value"].is_number(),
            "{output}"
        );
    }
}

#[test]
fn short_intervals_add_up_to_long_ones() {
    let short = [
        ("0.100100000,", 1, 0),
        ("0.200200000,", 2, EXTRA),
        ("0.300300000,", 1, 0),
        ("0.350000000,", 4, 0),
    ];
    let long = [("0.200200000,", 3, EXTRA), ("0.350000000,", 5, 0)];
    assert_alike(
        import("--model spr -I 200", topdown(&short)).ok(),
        import_spr(topdown(&long)),
    );
    assert_alike(
        import("--model spr -I 100", topdown(&short)).ok(),
        import_spr(topdown(&short)),
    );
}

#[test]
fn an_option_that_the_file_cannot_meet_is_named_and_changes_nothing() {
    let cpus: String = (1..9)
        .map(|second| csv(&format!("{second}.000000000,CPU7777,"), &TOPDOWN))
        .collect();
    let (saved, plain) = (import_spr(&cpus).ok().stdout, csv("", &TOPDOWN));
    let unmet = [
        (&plain, "-A"),
        (&plain, "-I 100"),
        (&cpus, "--per-thread"),
        (&cpus, "--per-core"),
        (&cpus, "-I 100"),
    ];
    for (file, option) in unmet
        .into_iter()
        .chain([(&saved, "--per-socket"), (&saved, "-I 4000")])
    {
        let output = import(option, file).ok();
        let name = option.split(' ').next().unwrap();
        assert!(
            output
                .note("not-regrouped")
                .text("message")
                .starts_with(name),
            "{output}"
        );
        assert_eq!(output.all("node"), import("", file).all("node"));
        assert_eq!(output.records().last().unwrap()["type"], "run");
    }
    assert!(
        [cpus, saved]
            .iter()
            .all(|file| !import("-A -I 1000", file).ok().has_note("not-regrouped"))
    );
}

#[test]
#[ignore = "needs vpmu and perf"]
fn perfs_cpus_give_the_cores_that_this_machine_has() {
    let shell = Shell::vpmu("skx", "dram-latency").peers();
    let scopes =
        |output: &Output| std::collections::BTreeSet::from_iter(output.column("node", "scope"));
    shell
        .run(r#"perf stat -a -A -x, -o file -e "$(evgen -l1 --perf)" sleep 0.1"#)
        .ok();
    let imported = shell.run("tdstat --import file --per-core").ok();
    let live = shell.run("tdstat -l1 -a --per-core -- sleep 0.1").ok();
    assert_eq!(scopes(&imported), scopes(&live));
    assert!(
        imported.has_note("assumed-topology")
            && (live.node("Retiring").number("value") - imported.node("Retiring").number("value"))
                .abs()
                < 1.0,
        "{imported}"
    );
    assert!(
        shell
            .run("grep -v CPU1, file | tdstat --import - --per-core")
            .ok()
            .has_note("not-regrouped")
    );
}
