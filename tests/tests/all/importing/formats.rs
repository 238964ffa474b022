//! What perf's files mean, and the ways in which people save them.

use super::{TOPDOWN, csv, import, import_spr, listing};
use std::io::{BufRead, BufReader, Write};
use tests::{Shell, Values};

fn text() -> String {
    listing(
        &TOPDOWN
            .map(|(event, value)| format!("{value:>18}      {event}\n"))
            .concat(),
    )
}

fn json() -> String {
    let line = |(event, value)| {
        let times = r#""event-runtime" : 1000000000, "pcnt-running" : 100.00"#;
        format!(
            "{{\"counter-value\" : \"{value}.000000\", \"unit\" : \"\", \"event\" : \"{event}\", {times}, }}\n"
        )
    };
    TOPDOWN.map(line).concat()
}

#[test]
fn each_format_gives_the_tree_however_it_is_saved() {
    let chatter = "Results, 3 June\n2025-06-03 10:15:00 status ok lib-a:amd64 1.2-3 4\nC0,Backend_Bound,84.3,% Slots,,a.b,0.0,17.00\n";
    for clean in [text(), csv("", &TOPDOWN), json()] {
        let expected = import_spr(&clean).ok();
        assert_eq!(expected.node("Memory_Bound").number("value"), 60.0);
        assert_eq!(
            expected.first("finding").texts("path"),
            ["Backend_Bound", "Memory_Bound"]
        );
        let utf16 = format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let copies = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', "  \n\n"),
            clean.trim_end().into(),
            format!("\u{feff}{clean}"),
            format!("{chatter}{clean}Done in 3 s\n"),
            clean.lines().map(|line| format!("> {line}\n")).collect(),
            clean
                .lines()
                .map(|line| format!("\x1b[31m{line}\x1b[0m\n"))
                .collect(),
        ];
        for copy in copies.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(
                import_spr(&copy).ok().stdout,
                expected.stdout,
                "{}",
                String::from_utf8_lossy(&copy)
            );
        }
    }
}

#[test]
fn a_spreadsheets_csv_is_perfs() {
    let clean = csv("", &TOPDOWN);
    let quoted = clean
        .lines()
        .map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")))
        .collect();
    let titled = format!("value,unit,event,time,percent,,\n,,,,,,\n{clean}");
    for copy in [
        quoted,
        titled,
        clean.replace(',', ";").replace('.', ","),
        clean.replace("100.00", "100"),
    ] {
        assert_eq!(
            import_spr(&copy).ok().stdout,
            import_spr(&clean).stdout,
            "{copy}"
        );
    }
}

#[test]
fn events_are_matched_by_what_they_encode() {
    let raw = [
        ("cpu/event=0x0,umask=0x83/", 7_000_000_000),
        ("cpu/umask=0x80,event=0/", 1_500_000_000),
        ("r8100", 500_000_000),
        ("cpu/topdown-fe-bound/", 1_000_000_000),
        ("TOPDOWN.SLOTS", 10_000_000_000),
    ];
    let output = import_spr(csv("", &raw)).ok();
    assert_eq!(output.node("Backend_Bound").number("amount"), 7e9);
    assert_eq!(output.column("count", "event"), raw.map(|(event, _)| event));
}

#[test]
fn an_event_in_several_groups_is_weighed_and_not_added() {
    let output = import_spr(
        "1000,,cycles,1,60.00,,\n2000,,cycles,1,20.00,,\n<not counted>,,cycles,0,0.00,,\n",
    )
    .ok();
    assert_eq!(
        (
            output.count("cycles").number("value"),
            output.count("cycles").number("coverage")
        ),
        (1250.0, 0.8)
    );
}

#[test]
fn only_the_lines_of_one_cpu_are_uncore_boxes() {
    let twice = |prefix| {
        csv(
            prefix,
            &[("UNC_M_CAS_COUNT.RD", 100), ("UNC_M_CAS_COUNT.RD", 300)],
        )
    };
    let value = |file: String| import_spr(file).ok().first("count").number("value");
    assert_eq!((value(twice("CPU0,")), value(twice(""))), (400.0, 200.0));
}

#[test]
fn what_was_not_counted_is_null_with_a_reason() {
    let file = csv("", &TOPDOWN[..8])
        + "<not counted>,,topdown-mem-bound,0,0.00,,\n<not supported>,,cycles,0,100.00,,\n";
    let output = import_spr(file).ok();
    assert_eq!(output.count("cycles").text("reason"), "not supported");
    assert!(output.node("Memory_Bound")["value"].is_null());
    assert!(
        output
            .node("Memory_Bound")
            .text("reason")
            .contains("not counted")
    );
}

#[test]
fn a_part_of_level_1_names_no_bottleneck_that_the_rest_could_exceed() {
    let cycles = ("ls_not_halted_cyc", 1_000_000_000);
    let findings = |slots| {
        let file = csv(
            "",
            &[
                cycles,
                ("de_no_dispatch_per_slot.no_ops_from_frontend", slots),
            ],
        );
        import("--model zen4", file).ok().all("finding").len()
    };
    assert_eq!((findings(1_200_000_000), findings(4_000_000_000)), (0, 1));
}

#[test]
fn arms_level_1_does_without_its_correction() {
    let counts = [
        ("cpu_cycles", 1_000_000_000),
        ("stall_slot_backend", 6_000_000_000),
    ];
    let node = import("--model neoverse-v2", csv("", &counts))
        .ok()
        .node("Backend_Bound");
    assert_eq!(
        (node.number("value"), node.texts("marks")),
        (75.0, vec!["substituted"])
    );
}

#[test]
fn intervals_add_up_and_perfs_own_summary_is_not_counted_again() {
    let file = ["1.000000001,", "2.000000002,", "summary,"]
        .map(|time| csv(time, &TOPDOWN))
        .concat();
    let output = import_spr(file).ok();
    assert_eq!(output.count("slots").number("value"), 2e10);
    assert_eq!(
        output
            .all("node")
            .iter()
            .filter(|node| node["time_s"] == 2.000000002)
            .count(),
        12
    );
}

#[test]
fn appended_runs_are_repeats_and_other_workloads_are_scopes() {
    let run = |cycles: u32| listing(&format!("  {cycles}      cycles\n"));
    let repeated = import_spr(run(100) + &run(300)).ok();
    assert_eq!(
        (
            repeated.count("cycles").number("value"),
            repeated.first("run").number("runs")
        ),
        (200.0, 2.0)
    );
    let two = import_spr(run(100) + &run(300).replace("app", "other")).ok();
    assert_eq!(two.column("count", "scope"), ["./app", "./other"]);
}

#[test]
fn a_cpus_run_time_stands_for_the_missing_elapsed_time() {
    assert_eq!(
        import_spr(csv("CPU0,", &TOPDOWN))
            .ok()
            .first("run")
            .number("elapsed_s"),
        1.0
    );
}

#[test]
fn a_hybrid_tasks_amounts_are_those_of_its_time_on_each_core_type() {
    let big = TOPDOWN
        .map(|(event, value)| format!("{value},,cpu_core/{event}/,750,75.00,,\n"))
        .concat();
    let output = import("--model adl", big + "900,,cpu_atom/cycles/,250,25.00,,\n").ok();
    assert_eq!(output.count("cpu_core/slots/").number("value"), 1e10);
    assert_eq!(output.node("Backend_Bound").number("amount"), 0.75 * 7e9);
}

#[test]
fn an_interval_from_a_pipe_is_shown_while_the_pipe_is_open() {
    let shell = Shell::new();
    // If the interval is held back, the timeout ends the wait for it.
    let mut command =
        shell.command(&["timeout", "60", "tdstat", "--model", "spr", "--import", "-"]);
    let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let (mut stdin, mut stdout) = (
        child.stdin.take().unwrap(),
        BufReader::new(child.stdout.take().unwrap()),
    );
    stdin
        .write_all((csv("1.000000000,", &TOPDOWN) + &csv("2.000000000,", &TOPDOWN)).as_bytes())
        .unwrap();
    let mut first = String::new();
    stdout.read_line(&mut first).unwrap();
    assert!(first.contains(r#""time_s":1,"#), "{first}");
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_saved_run_imports_to_itself_however_it_is_saved() {
    let saved = import_spr(text()).ok();
    let pretty = serde_json::to_string_pretty(&saved.records()).unwrap();
    let mixed = format!(
        "A title\n{{\"level\":\"info\"}}\n{}```\n",
        saved.stdout.replace('\n', "\nworking...\n")
    );
    for copy in [
        saved.stdout.clone(),
        saved.stdout.replace('\n', "\r"),
        saved.stdout.replace('\n', "\r\n\r\n"),
        pretty,
        mixed,
    ] {
        assert_eq!(import("", &copy).ok().stdout, saved.stdout, "{copy}");
    }
    assert_eq!(import("-l1", &saved.stdout).ok().all("node").len(), 4);
}

#[test]
fn perfs_spellings_choose_our_csv_and_json() {
    let file = "7,,cpu/event=0x3c,umask=0/,1000,100.00,,\n";
    let table = import("--model spr -x';'", file).ok().stdout;
    assert!(
        table.starts_with("type;time_s;") && table.contains(";cpu/event=0x3c,umask=0/;;;7;"),
        "{table}"
    );
    assert_eq!(
        import("--model spr -x,", file).ok().stdout,
        import("--model spr --format csv", file).ok().stdout
    );
    assert_eq!(
        import("--model spr -j", file)
            .ok()
            .first("count")
            .number("value"),
        7.0
    );
    import("", table).exits(2);
    import("-x.", file).exits(2).says("one character");
}

#[test]
fn copies_from_a_web_page_a_log_or_jq_give_the_same_tree() {
    let logged: String = text()
        .lines()
        .map(|line| format!("2025-01-02T03:04:05.6789012Z {line}\n"))
        .collect();
    let objects =
        TOPDOWN.map(|(event, value)| format!(r#"{{"counter-value":"{value}","event":"{event}"}}"#));
    for file in [
        text().replace(' ', "\u{a0}"),
        logged,
        format!("[{}]\n", objects.join(",")),
    ] {
        assert_eq!(
            import_spr(&file).ok().node("Memory_Bound").number("value"),
            60.0,
            "{file}"
        );
    }
}

#[test]
fn the_coverage_after_a_counts_last_metric_is_that_counts() {
    for labels in ["", "CPU3", "1.000000000", "1.000000000 S0 4", "a b-12"] {
        let lines = [
            "500      instructions  # 0.5 insn per cycle",
            "   # 0.2 more",
            "   # 0.1 stalled cycles per insn  (50.00%)",
            "70      branch-misses [cpu]  # 7.7% of all branches",
            "900      branches  # 1.0 M/sec",
            "   TopdownL1  # 30.0 % tma_retiring",
            "   # 70.0 % tma_backend_bound  (20.00%)",
        ];
        let lines = lines.map(|line| format!("{labels}  {line}\n")).concat();
        for file in [listing(&lines), lines] {
            let output = import_spr(file).ok();
            assert_eq!(
                ["instructions", "branches"].map(|event| output.count(event).number("coverage")),
                [0.5, 1.0],
                "{labels}"
            );
        }
    }
}

#[test]
fn the_name_of_a_file_is_not_taken_for_a_live_target() {
    let of_process = text().replace("'./app'", "process id '12'");
    let files = [
        ("process data.csv", csv("", &TOPDOWN)),
        ("process 12", csv("", &TOPDOWN)),
        ("all CPUs", csv("", &TOPDOWN)),
        ("perf.txt", of_process),
    ];

    let shell = Shell::new();
    for (name, content) in files {
        shell.write(name, content);
        shell
            .run(&format!(
                "tdstat --model spr --format text --import '{name}'"
            ))
            .ok()
            .prints("  tddrill -- COMMAND\n");
    }
}
