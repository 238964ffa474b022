//! The view for a terminal.

use super::{SAMPLES, STORY, count, lines, on_terminal, orphan, small_tree, tree_and_profile};
use serde_json::json;

#[test]
fn a_terminal_gets_the_tree_the_verdict_and_the_next_command() {
    assert_eq!(
        on_terminal(STORY, &[]).ok().stdout,
        include_str!("story.txt")
    );
    on_terminal(STORY, &["-v"]).prints("   └─ ITLB_Misses");
}

#[test]
fn the_pipeline_tells_one_story() {
    let output = on_terminal(&[STORY, SAMPLES].concat(), &[]).ok();
    let places = [
        "./app",
        "Loads wait",
        "◀ bottleneck",
        "Hot functions and lines",
    ]
    .map(|text| output.stdout.find(text));
    assert!(places.is_sorted() && places[0].is_some(), "{output}");
    assert!(!output.stdout.contains("Next,"), "{output}");
}

#[test]
fn one_run_gives_the_answer_and_then_the_tree_and_the_lines() {
    let output = on_terminal(&tree_and_profile(), &[]).ok();
    let places = [
        "./app",
        "Where   walk_list, app.c:41, with ",
        "Loads wait",
        "Gain    At most about 6",
        "◀ bottleneck",
        "Hot functions and lines",
        "l3_miss:pp  for Memory_Bound · 1,000 samples · precise\n",
    ]
    .map(|text| output.stdout.find(text));

    assert!(places.is_sorted() && places[0].is_some(), "{output}");
    assert_eq!(output.stdout.matches("./app").count(), 1, "{output}");
    assert!(!output.stdout.contains("Next,"), "{output}");
}

#[test]
fn only_the_bottlenecks_own_event_is_headed_with_its_name() {
    for (event, locates) in [
        ("l3_miss", true),
        ("l3_miss:pu", true),
        ("cycles:pp", false),
    ] {
        let field = format!(r#""event":"{event}""#);
        let records = tree_and_profile().replace(r#""event":"l3_miss:pp""#, &field);
        let output = on_terminal(&records, &[]).ok();
        assert_eq!(
            output.stdout.contains("for Memory_Bound"),
            locates,
            "{output}"
        );
    }
}

#[test]
fn the_next_command_observes_the_same_target() {
    use shared::record::{RunTarget, TaskId::*};

    let tasks = RunTarget::Tasks(vec![Process(12), Process(13), Thread(40)]);
    let cgroups = RunTarget::Cgroups(vec!["/a b".into(), "/c".into()]);
    let cases = [
        (
            tasks,
            "tasks",
            "process 12, process 13, thread 40",
            "-p 12,13 -t 40",
        ),
        (RunTarget::AllCpus, "cpus", "all CPUs", "-a"),
        (
            RunTarget::Cpus("0-3,8".into()),
            "cpus",
            "CPU 0-3,8",
            "-C 0-3,8",
        ),
        (cgroups, "cgroups", "cgroup /a b, cgroup /c", "-G '/a b,/c'"),
    ];

    for (target, kind, label, options) in cases {
        assert_eq!(target.to_string(), label);

        let command = r#"["./app","two words"]"#;
        let fields = format!(r#""target":"{label}","target_kind":"{kind}""#);
        on_terminal(&STORY.replace(command, &format!("[],{fields}")), &[])
            .prints(&format!("l3_miss:pp {options} --timeout 5000\n"));
        on_terminal(
            &STORY.replace(command, &format!(r#"["./app"],{fields}"#)),
            &[],
        )
        .prints(&format!("l3_miss:pp {options} -- ./app\n"));
    }
}

#[test]
fn the_next_command_gives_a_shell_the_same_words() {
    let words = ["it's $(a) `b` *", "line\nbreak \x1b[2J 'é' \\n", ""];
    let records = STORY.replace(r#"["./app","two words"]"#, &json!(words).to_string());
    let output = on_terminal(&records, &[]).ok();
    let (_, command) = output.stdout.rsplit_once(" -- ").unwrap();
    assert_eq!(
        tests::Shell::new()
            .run(&format!("printf '%s|' {command}"))
            .stdout,
        words.join("|") + "|"
    );
}

#[test]
fn doubt_is_said_plainly() {
    on_terminal(&STORY.replace("clear", "tie"), &[]).prints("Tied bottleneck: Backend_Bound");
    let short = STORY.replace(
        r#""clear","advice""#,
        r#""too-little-data","needs_s":2,"unused""#,
    );
    let output = on_terminal(&short, &[])
        .prints("Too little data")
        .prints("about 2.00 s");
    assert!(
        !output.stdout.contains('◀') && !output.stdout.contains("Next,"),
        "{output}"
    );
}

#[test]
fn intervals_and_scopes_are_rows_under_one_heading() {
    let slices = [
        (0.1, "CPU0", 10.0),
        (0.1, "CPU1", 20.0),
        (0.2, "CPU0", 30.0),
    ];
    let records = lines(
        slices
            .into_iter()
            .flat_map(|(time, scope, retiring)| small_tree(Some(time), scope, retiring)),
    );
    let expected = "   time scope    Back  Retire
  0.100 CPU0    90.0%   10.0%
  0.100 CPU1    80.0%   20.0%
  0.200 CPU0    70.0%   30.0%
";
    assert_eq!(on_terminal(&records, &[]).ok().stdout, expected);
}

#[test]
fn the_busiest_cpu_of_a_hybrid_machine_is_the_one_that_did_most() {
    let cpus = [("CPU0", 10), ("CPU1", 900), ("CPU2", 20)].into_iter().flat_map(|(scope, amount)| {
        let [mut node, _] = small_tree(None, scope, 0.0);
        node["amount"] = amount.into();
        let finding = json!({"type": "finding", "path": ["Backend_Bound"], "pmu": "cpu", "scope": scope,
            "verdict": "clear", "residency": 1});
        [node, finding]
    });
    on_terminal(&lines(cpus), &[])
        .ok()
        .prints("The busiest is CPU1 · cpu; ");
}

#[test]
fn a_thread_that_sleeps_longest_is_not_the_busiest() {
    let threads = [("a-1", 9, 1e6), ("b-2", 2, 2e9), ("c-3", 3, 1e9)]
        .into_iter()
        .flat_map(|(scope, seconds, cpu)| {
            let [mut node, _] = small_tree(None, scope, 0.0);
            (node["amount"], node["unit"]) = (seconds.into(), "seconds".into());
            let finding =
                json!({"type": "finding", "path": node["path"], "pmu": "cpu", "scope": scope});
            [count(None, scope, "user_time", cpu), node, finding]
        });
    on_terminal(&lines(threads), &[])
        .ok()
        .prints("The busiest is b-2; ");
}

#[test]
fn a_node_without_its_parent_stands_apart_from_level_1() {
    let records = lines(
        [orphan(Some(1.0))]
            .into_iter()
            .chain(small_tree(Some(1.0), "all", 40.0)),
    );
    on_terminal(&records, &[])
        .prints("Back  Retire  LSD (level 3)\n")
        .prints("60.0%   40.0%           7.0%\n");
}

#[test]
fn the_totals_are_what_the_best_counted_spelling_saw_on_its_own_type_of_core() {
    let cycles = |event, value, coverage| {
        json!({"type": "count", "event": event, "pmu": "cpu", "scope": "all", "value": value, "coverage": coverage,
            "role": "cycles", "residency": 0.5})
    };
    let counts = [cycles("r3c", 900, 0.01), cycles("cycles", 600, 0.5)];
    on_terminal(
        &lines(counts.into_iter().chain(small_tree(None, "all", 40.0))),
        &[],
    )
    .prints("\n300 cycles\n");
}

#[test]
fn many_counts_are_split_into_tables_that_fit() {
    let records =
        lines((0..20).map(|event| count(Some(1.0), "all", &format!("event_{event}."), 1234.0)));
    let output = on_terminal(&records, &[])
        .prints("event_0.")
        .prints("event_19.");
    assert_eq!(output.stdout.matches("1,234").count(), 20);
    assert!(
        output.stdout.lines().all(|line| line.chars().count() <= 80),
        "{output}"
    );
}

#[test]
fn a_comparison_shows_what_moved_though_its_share_did_not() {
    let change = json!({"type": "change", "name": "Retiring", "path": ["Retiring"], "before": 50, "after": 50,
        "unit": "slots", "amount_before": 2e9, "amount_after": 1e9, "error": 2e7, "significant": true});
    let note = json!({"type": "note", "code": "gate", "message": "The gate passed."});
    let output = on_terminal(&lines([note, change]), &[])
        .prints("50.0% 50.0%  2.00 G 1.00 G  -50.0% ±1.0 ▼");
    assert!(output.stdout.ends_with("▶ The gate passed.\n"), "{output}");
}

/// The records of a run of `tddrill` whose software findings have these paths, and then `more`.
fn software_run(paths: &[&[&str]], more: &[serde_json::Value]) -> String {
    let mut records = vec![
        json!({"type": "node", "name": "User_Code", "path": ["User_Code"], "level": 1,
            "pmu": "software", "scope": "all", "value": 30, "unit": "time"}),
    ];
    for path in paths {
        records.push(
            json!({"type": "finding", "path": path, "pmu": "software", "scope": "all",
            "value": 50, "verdict": "clear", "advice": "", "sample_events": ["cpu-clock"]}),
        );
    }
    records.extend_from_slice(more);

    let run = STORY.trim_end().rsplit_once('\n').unwrap().1;
    format!("{}{}\n", lines(records), run.replace("tdstat", "tddrill"))
}

#[test]
fn samples_are_headed_with_a_finding_about_time_on_a_cpu() {
    let profile = SAMPLES.lines().find(|line| line.contains(r#""profile""#));
    let profile = profile.unwrap().replace("l3_miss:pp", "cpu-clock");
    let profile = serde_json::from_str(&profile).unwrap();

    let records = software_run(&[&["CPU_Wait"], &["User_Code"]], &[profile]);
    on_terminal(&records, &[]).ok().prints("for User_Code");
}

#[test]
fn user_code_and_kernel_code_are_each_placed_in_their_own_mode() {
    let mut samples = [
        json!({"type": "profile", "precise_ip": 0, "samples": 100, "lost": 0}),
        json!({"type": "hotspot", "symbol": "unlock", "module": "[kernel.kallsyms]",
            "samples": 20, "share": 20}),
        json!({"type": "hotspot", "symbol": "parse", "module": "app", "samples": 10, "share": 10}),
    ];
    for record in &mut samples {
        record["event"] = "cpu-clock".into();
        record["pmu"] = "software".into();
    }

    let records = software_run(&[&["User_Code"]], &samples);
    on_terminal(&records, &[]).ok().prints("Where   parse");

    samples[2]["samples"] = 30.into();
    samples[2]["share"] = 30.into();
    samples.swap(1, 2);
    let records = software_run(&[&["Kernel_Code"]], &samples);
    on_terminal(&records, &[]).ok().prints("Where   unlock");

    let records = records.replace("[kernel.kallsyms]", "[xfs]");
    on_terminal(&records, &[]).ok().prints("Where   unlock");
}

#[test]
fn a_blocked_program_is_not_sent_to_the_cpu_clock() {
    let output = on_terminal(&software_run(&[&["Blocked"]], &[]), &[]).ok();
    assert!(!output.stdout.contains("cpu-clock"), "{output}");
    output.prints("tdsample --waits");
}

#[test]
fn the_bottlenecks_waits_are_listed_before_longer_ones() {
    let waits = [("pipe", "epoll_wait", 9.0), ("lock", "futex", 1.0)].map(|(kind, call, seconds)| {
        json!({"type": "wait", "kind": kind, "call": call, "seconds": seconds, "frames": []})
    });
    let output = on_terminal(&software_run(&[&["Lock"]], &waits), &[]).ok();

    let places = ["futex", "epoll_wait"].map(|call| output.stdout.find(call));
    assert!(places.is_sorted() && places[0].is_some(), "{output}");
}

#[test]
fn the_gain_is_bounded_by_level_3_and_for_a_lock_by_the_idle_cpus() {
    let path = ["Backend_Bound", "Memory_Bound", "DRAM_Bound", "MEM_Latency"];
    let mut records = Vec::new();
    for (level, value) in (1..).zip([84, 74, 69, 40]) {
        records.push(json!({"type": "node", "v": 1, "name": path[level - 1], "path": path[..level],
            "level": level, "pmu": "cpu", "scope": "all", "value": value, "error": 1, "unit": "slots",
            "coverage": 1, "over_threshold": true}));
    }
    records.push(
        json!({"type": "finding", "v": 1, "path": path, "pmu": "cpu", "scope": "all",
        "value": 40, "verdict": "clear", "advice": "", "sample_events": [], "residency": 0.5}),
    );
    on_terminal(&lines(records.clone()), &[])
        .ok()
        .prints("At most about 35% of the CPU time");

    records.push(
        json!({"type": "time", "v": 1, "elapsed_s": 1, "cpus_busy": 1, "cpus_allowed": 8,
        "threads": 4}),
    );
    records.push(
        json!({"type": "finding", "v": 1, "path": ["Lock"], "pmu": "software",
        "scope": "all", "value": 33, "verdict": "clear", "advice": "", "sample_events": []}),
    );
    on_terminal(&lines(records), &[])
        .ok()
        .prints("At most about 75% of the time, with 4 CPUs busy");
}

#[test]
fn the_gain_is_that_of_the_line_which_the_finding_names() {
    let caller = json!({"symbol": "parse", "module": "app", "file": "app.c", "line": 7});
    let records = vec![
        json!({"type": "finding", "v": 1, "path": ["User_Code"], "pmu": "software",
        "scope": "all", "value": 99, "verdict": "clear", "advice": "", "sample_events": [],
        "caller": caller}),
        json!({"type": "callsite", "v": 1, "event": "cpu-clock", "pmu": "software",
        "caller": caller, "samples": 550, "share": 55, "callees": []}),
    ];
    on_terminal(&lines(records), &[])
        .ok()
        .prints("At most 55% of the CPU time in those calls");
}

#[test]
fn a_node_that_cycles_locate_is_placed_by_the_functions_own_trees() {
    let path = ["Backend_Bound", "Core_Bound", "Ports_Utilization"];
    let mut records = vec![
        json!({"type": "finding", "v": 1, "path": path, "pmu": "cpu", "scope": "all",
        "value": 28, "verdict": "clear", "advice": "", "sample_events": ["cycles"]}),
        json!({"type": "profile", "v": 1, "event": "cycles", "pmu": "cpu", "samples": 1000,
        "precise_ip": 0, "lost": 0, "throttled": 0}),
    ];
    for (symbol, share, core_bound) in [("chase", 60, 10), ("multiply", 40, 85)] {
        records.push(
            json!({"type": "hotspot", "v": 1, "event": "cycles", "pmu": "cpu",
            "symbol": symbol, "module": "app", "samples": 10 * share, "share": share}),
        );
        records.push(
            json!({"type": "function", "v": 1, "pmu": "cpu", "symbol": symbol,
            "module": "app", "share": share, "nodes": [
                {"name": "Backend_Bound", "level": 1, "value": 90},
                {"name": "Core_Bound", "level": 2, "value": core_bound}]}),
        );
    }

    let place = "multiply, with 85% of Core_Bound";
    on_terminal(&lines(records.clone()), &[]).ok().prints(place);
    on_terminal(&lines(records), &["--format", "markdown"])
        .ok()
        .prints(place);
}
