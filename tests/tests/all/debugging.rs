//! `--debug`: what a bug report needs goes to stderr, and the results stay as they are.

use tests::{Output, Shell, TOOLS};

/// A command of each of `TOOLS` whose output is the same each time.
const STEADY_COMMANDS: [&str; 5] = [
    "--model spr --metrics",
    "--model skx -l3",
    "--import saved.jsonl",
    "--software -o out.jsonl -- echo hello",
    "--import saved.data",
];

/// A shell with `./sandbox`, under which every kernel refuses in the same way.
fn sandboxed() -> Shell {
    let shell = Shell::new();
    shell.compile("sandbox", include_str!("../../fixtures/sandbox.c"), &[]);
    shell
}

/// The messages of a tool's log.
fn log_of(tool: &str, output: &Output) -> Vec<String> {
    let prefix = format!("{tool}: debug ");
    let lines = output
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix(&prefix));
    lines
        .map(|line| line.split_once(" ms: ").unwrap().1.into())
        .collect()
}

#[track_caller]
fn assert_logged(tool: &str, output: &Output, parts: &[&str]) {
    let log = log_of(tool, output);
    let has_all = |line: &String| parts.iter().all(|part| line.contains(part));
    assert!(log.iter().any(has_all), "no line has {parts:?}{output}");
}

#[test]
fn every_tool_logs_only_when_asked_and_leaves_stdout_alone() {
    let shell = Shell::new();
    shell.write(
        "saved.jsonl",
        include_str!("../../fixtures/c4ba90a/drill.jsonl"),
    );
    shell.write(
        "saved.data",
        include_bytes!("../../fixtures/c4ba90a/app.perf.data"),
    );

    for (tool, arguments) in TOOLS.into_iter().zip(STEADY_COMMANDS) {
        let plain = shell.run(&format!("{tool} {arguments}")).ok();
        let logged = shell.run(&format!("{tool} --debug {arguments}")).ok();
        assert!(
            !plain.stdout.is_empty() && logged.stdout == plain.stdout,
            "{plain}{logged}"
        );
        assert_eq!(log_of(tool, &plain), [""; 0]);
        assert_logged(tool, &logged, &["version", env!("CARGO_PKG_VERSION")]);
    }
}

#[test]
fn a_refusal_is_logged_with_its_config_in_hex_and_its_errno() {
    let shell = sandboxed();
    let cases = [
        ("tdstat", "-e major-faults", "type=1 config=0x6"),
        ("tddrill", "", "type=1 config=0x9"),
        ("tdsample", "-e major-faults", "type=1 config=0x9"),
    ];
    for (tool, options, attr) in cases {
        let output = shell.run(&format!("./sandbox {tool} --debug {options} -- true"));
        assert_logged(
            tool,
            &output,
            &["refused", attr, "Operation not permitted (os error 1)"],
        );
    }
}

#[test]
fn each_turn_of_a_plan_is_logged() {
    let output = Shell::new().run("evgen --debug --model skx -l3").ok();
    let mut turns = log_of("evgen", &output);
    turns.retain(|line| line.starts_with("plan for cpu: turn "));
    let last = format!("turn {0} of {0}: {{", turns.len());
    assert!(
        turns.len() > 1 && turns[turns.len() - 1].contains(&last),
        "{output}"
    );

    let output = sandboxed().run("./sandbox tdstat --debug -e major-faults -- true");
    assert_logged(
        "tdstat",
        &output,
        &["plan for software: turn 1 of 1: {major-faults}"],
    );
}
