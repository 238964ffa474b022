//! Several runs into one tree.

use super::{TOPDOWN, csv, import};
use tests::{Output, Shell, Values};

/// Level 1 in percent, in the order of `TOPDOWN`, of so many billion slots.
fn saved(model: &str, billions: u64, shares: [u64; 4]) -> String {
    let shares = [100].into_iter().chain(shares);
    let counts: Vec<_> = TOPDOWN
        .iter()
        .zip(shares)
        .map(|((event, _), share)| (*event, billions * share * 10_000_000))
        .collect();
    import(&format!("--model {model}"), csv("", &counts))
        .ok()
        .stdout
}

fn merge(runs: &[String]) -> Output {
    let shell = Shell::new();
    runs.iter()
        .enumerate()
        .for_each(|(rank, run)| _ = shell.write(&format!("r{rank}.jsonl"), run));
    shell.run("tdstat --import r*.jsonl")
}

#[test]
fn runs_are_weighed_by_their_slots() {
    let runs = [
        saved("spr", 30, [10, 0, 10, 80]),
        saved("spr", 10, [10, 0, 90, 0]),
    ];
    let output = merge(&runs).ok();
    let node = output.node("Backend_Bound");
    assert_eq!((node.number("value"), node.number("amount")), (60.0, 24e9));
    assert_eq!(
        (
            output.count("slots").number("value"),
            output.first("run").number("runs")
        ),
        (40e9, 2.0)
    );
    assert_eq!(output.first("finding").texts("path"), ["Backend_Bound"]);
    assert_eq!(
        import("", runs.concat()).ok().stdout,
        output.stdout,
        "one file may hold them all"
    );
    assert_eq!(import("", &output.stdout).ok().stdout, output.stdout);
}

#[test]
fn a_node_that_is_large_in_few_runs_can_be_the_bottleneck() {
    let runs =
        [[10, 80, 5, 5], [10, 5, 80, 5], [5, 2, 3, 90]].map(|shares| saved("spr", 10, shares));
    assert_eq!(
        merge(&runs).ok().first("finding").texts("path"),
        ["Backend_Bound"]
    );
}

#[test]
fn a_node_that_some_runs_lack_needs_most_of_its_parent() {
    let deep = import("--model spr", csv("", &TOPDOWN)).ok().stdout;
    let memory_bound = |shares| {
        merge(&[deep.clone(), saved("spr", 10, shares)])
            .ok()
            .node("Memory_Bound")
    };
    let beside_a_small_parent = memory_bound([93, 0, 0, 7]);
    assert_eq!(
        (
            beside_a_small_parent.number("value"),
            beside_a_small_parent.number("coverage")
        ),
        (33.0, 0.5)
    );
    assert!(memory_bound([10, 0, 0, 90])["value"].is_null());
}

#[test]
fn only_the_odd_run_is_an_outlier() {
    let mut runs = vec![saved("spr", 10, [20, 5, 5, 70]); 4];
    assert!(!merge(&runs).ok().has_note("outlier"));
    runs[2] = saved("spr", 10, [20, 5, 45, 30]);
    let notes = merge(&runs).ok().all("note");
    let outliers: Vec<_> = notes
        .iter()
        .filter(|note| note["code"] == "outlier")
        .collect();
    assert!(
        outliers.len() == 1
            && outliers[0]
                .text("message")
                .starts_with("r2.jsonl stands out"),
        "{notes:?}"
    );
}

#[test]
fn different_cpus_keep_their_own_trees() {
    let output = merge(&[
        saved("spr", 10, [20, 5, 5, 70]),
        saved("icx", 10, [20, 5, 45, 30]),
    ])
    .ok();
    assert_eq!(
        output
            .find("node", &[("name", "Backend_Bound"), ("scope", "icx")])
            .number("value"),
        30.0
    );
    assert!(output.has_note("several-cpus"));
}

#[test]
fn notes_that_differ_only_in_their_numbers_are_told_once() {
    let run = saved("spr", 10, [20, 5, 5, 70]);
    let cut = run[..run.len() - 20].to_owned();
    let output = merge(&[run, cut.clone(), cut]).ok();
    assert_eq!(output.count("slots").number("value"), 30e9);
    let message = output.note("cut-off")["message"].to_string();
    assert!(
        message.contains("r1.jsonl") && message.contains("1 more like it"),
        "{message}"
    );
}

#[test]
fn the_vendors_threshold_decides_where_the_runs_disagree() {
    let is_over = |high: u64| {
        let runs = [
            saved("spr", 10, [90, 0, 0, 10]),
            saved("spr", 10, [100 - high, 0, 0, high]),
        ];
        merge(&runs).ok().node("Backend_Bound")["over_threshold"] == true
    };
    assert!(!is_over(26) && is_over(34), "its threshold is 20%");
}

#[test]
fn runs_that_are_too_short_together_give_no_verdict() {
    let counts: Vec<_> = TOPDOWN
        .iter()
        .map(|&(event, value)| (event, value / 1000))
        .collect();
    let run = import(
        "--model spr",
        csv("", &counts) + &csv("", &[("cycles", 1_666_666)]),
    )
    .ok()
    .stdout;
    assert_eq!(
        merge(&vec![run.clone(); 2]).ok().first("finding")["verdict"],
        "too-little-data"
    );
    assert_eq!(
        merge(&vec![run; 20]).ok().first("finding")["verdict"],
        "clear"
    );
}

#[test]
fn different_modes_keep_their_own_trees() {
    let user = import(
        "--model spr",
        csv("", &TOPDOWN).replace(",1000000000,100", ":u,1000000000,100"),
    )
    .ok()
    .stdout;
    let output = merge(&[saved("spr", 10, [20, 5, 45, 30]), user]).ok();
    let backend = |scope| {
        output
            .find("node", &[("name", "Backend_Bound"), ("scope", scope)])
            .number("value")
    };
    assert_eq!(
        (backend("spr, all modes"), backend("spr, user mode")),
        (30.0, 70.0)
    );
    assert!(output.has_note("several-views") && !output.has_note("several-cpus"));
}

#[test]
fn a_count_that_some_runs_lack_gives_no_ipc() {
    let shell = Shell::new();
    shell.write("both", csv("", &[("cycles", 100), ("instructions", 200)]));
    shell.write(
        "one",
        csv("", &[("cycles", 100)]) + "<not counted>,,instructions,0,0.00,,\n",
    );
    let text = |files| {
        shell
            .run(&format!(
                "tdstat --model spr --format text --import {files}"
            ))
            .ok()
    };
    assert!(
        !text("both both")
            .prints("IPC 2.00")
            .stdout
            .contains("only some")
    );
    assert!(
        !text("both one")
            .prints("such as instructions")
            .stdout
            .contains("IPC")
    );
    shell.write("other", csv("", &[("instructions", 500)]));
    assert!(!text("one other").prints("only some").stdout.contains("IPC"));
}
