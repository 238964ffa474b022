//! Where sampling is refused or has too little room, the tree still comes, with one note.

use crate::{path_of, true_nodes};
use std::{
    env,
    io::{BufRead, BufReader},
    process::Command,
    thread,
};
use tests::{
    Output, Shell, Values,
    sim::{Bottleneck, Fault, SAPPHIRE_RAPIDS, Settings, Sim},
};

/// The outputs of `tddrill -- app` and of `tddrill -- app | tdsample -- app`.
fn both_forms(sim: &Sim) -> [Output; 2] {
    let drill = sim.run(tddrill::run, &[]).ok();
    let pipeline = sim.with_stdin(&drill.stdout).run(tdsample::run, &[]).ok();
    [drill, pipeline]
}

#[track_caller]
fn assert_told_once(output: &Output, cause: &str) {
    let mut notes = output.all("note");
    notes.retain(|note| note["code"] == "not-sampled");
    assert_eq!(notes.len(), 1, "{output}");
    assert!(notes[0].to_string().contains(cause), "{output}");
    assert!(output.all("profile").is_empty(), "{output}");
}

#[test]
fn a_kernel_that_only_counts_gives_the_hardwares_tree() {
    let settings = Settings {
        may_sample: false,
        ..Settings::default()
    };
    for output in both_forms(&Sim::with(&SAPPHIRE_RAPIDS, settings)) {
        let nodes = SAPPHIRE_RAPIDS.cores[0].tree.len();
        assert_eq!(true_nodes(&SAPPHIRE_RAPIDS, &output), nodes, "{output}");
        assert_told_once(&output, "seccomp");
    }
}

#[test]
fn a_kernel_that_opens_nothing_gives_the_software_tree() {
    let paranoid = Sim::with(
        &SAPPHIRE_RAPIDS,
        Settings {
            paranoid: 3,
            ..Settings::default()
        },
    );
    let filtered = Sim::new(&SAPPHIRE_RAPIDS).failing(Fault {
        after: 0,
        errno: libc::EPERM,
        lasts: true,
    });

    for (sim, cause) in [(paranoid, "perf_event_paranoid"), (filtered, "seccomp")] {
        for output in both_forms(&sim) {
            assert_eq!(output.node("User_Code")["pmu"], "software");
            assert_told_once(&output, cause);
        }
    }
}

/// Runs the calling test's body in a process of its own, since a hard limit cannot be raised again.
fn with_descriptor_limit(limit: u32, body: fn()) {
    const IS_LIMITED: &str = "TDTOOLS_TEST_IS_LIMITED";
    if env::var_os(IS_LIMITED).is_some() {
        return body();
    }

    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            &format!(r#"ulimit -n {limit} && exec "$0" --exact "$1""#),
        ])
        .arg(env::current_exe().unwrap())
        .arg(thread::current().name().unwrap())
        .env(IS_LIMITED, "1");
    Output::from(command.output().unwrap())
        .ok()
        .prints(" 1 passed");
}

#[test]
fn too_few_descriptors_for_all_threads_leave_the_busiest_sampled() {
    with_descriptor_limit(1000, || {
        let shell = Shell::with_tools("/nowhere".as_ref());
        let sleepers = shell.compile("sleepers", include_str!("../../fixtures/sleepers.c"), &[]);
        let mut process = shell.command(&[sleepers]).arg("30").spawn().unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        stdout.read_line(&mut String::new()).unwrap();

        let arguments = ["-p", &process.id().to_string(), "--timeout", "600"];
        let output = Sim::new(&SAPPHIRE_RAPIDS)
            .host()
            .run(tddrill::run, &arguments);
        process.kill().unwrap();
        process.wait().unwrap();

        let output = output.ok();
        assert!(
            output
                .note("fewer-threads")
                .text("message")
                .contains("of 30 threads"),
            "{output}"
        );
        assert!(
            path_of(&output, "cpu").starts_with("Backend_Bound Memory_Bound"),
            "{output}"
        );
        assert_eq!(
            output.first("hotspot")["symbol"],
            Bottleneck::Memory.culprit(),
            "{output}"
        );
    });
}
