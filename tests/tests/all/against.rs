//! `--against` and `--pre`, on this machine. Limits and changes are so far apart that no load matters.

use tests::{Output, Shell, Values};

/// A command that adds its name to the file `log`, and then does something else.
fn logging(name: &str, rest: &str) -> String {
    format!("sh -c \"echo {name} >>log; {rest}\"")
}

fn against(shell: &Shell, old: &str, options: &str, new: &str) -> Output {
    shell.run(&format!(
        "tdstat --software --against '{old}' {options} -- {new}"
    ))
}

#[test]
fn the_sides_run_in_shuffled_pairs_after_a_warm_up() {
    let shell = Shell::new();
    let (old, new) = (logging("old", ""), logging("new", ""));
    let output = against(&shell, &old, "-r 40 --pre 'echo pre >>log'", &new).ok();

    let log = shell.read("log");
    let lines: Vec<_> = log.lines().collect();
    let orders = [["pre", "old", "pre", "new"], ["pre", "new", "pre", "old"]];
    let counts = orders.map(|order| lines[4..].chunks(4).filter(|it| *it == order).count());
    assert!(counts[0] + counts[1] == 40 && !counts.contains(&0), "{log}");

    let run = output.first("run");
    assert_eq!(run["repeats"].as_array().unwrap().len(), 40);
    assert_eq!(
        run["settings"].texts("against"),
        ["sh", "-c", "echo old >>log; "]
    );
    assert_eq!(output.first("change")["name"], "paired_time");
}

#[test]
fn pairs_are_repeated_until_the_gate_is_decided() {
    let shell = Shell::new();
    let gate = |old, new| against(&shell, old, "--fail-if-slower 3", new);
    gate("true", "sleep 0.1")
        .exits(1)
        .says("Gate failed: ")
        .says("--waits -o old.profile.jsonl -- true && tdsample --waits --baseline old.profile.jsonl -- sleep 0.1");
    let passed = gate("sleep 0.1", "true").ok().says("Gate passed: ");
    assert!(passed.first("run").number("runs") >= 7.0, "{passed}");
}

#[test]
fn a_spent_budget_is_125_and_says_what_it_would_take() {
    against(
        &Shell::new(),
        "true",
        "--fail-if-slower 3 --budget 1e-6",
        "true",
    )
    .exits(125)
    .says("Gate undecided: ")
    .says("in 1 pair (")
    .says("it would take about 12 pairs");
}

#[test]
fn a_side_that_fails_ends_the_pairs() {
    let shell = Shell::new();
    let gate =
        |old, options, new| against(&shell, old, &format!("--fail-if-slower 3 {options}"), new);
    gate("true", "", "sh -c 'exit 3'")
        .exits(3)
        .says("the new command failed with status 3");
    gate("false", "", "true")
        .exits(125)
        .says("the old command failed with status 1");
    gate("./missing", "", "true").exits(127).says("./missing");
    gate("sleep 100", "--timeout 300", "true")
        .exits(125)
        .says("before it had finished");
    gate("true", "--pre 'exit 4'", "touch started")
        .exits(125)
        .says("--pre failed with status 4");
    assert!(!shell.path("started").exists());
}

#[test]
fn a_command_that_cannot_be_split_is_refused() {
    let shell = Shell::new();
    for (old, cause) in [
        ("", "empty"),
        ("cat \"a", "quote"),
        ("cat a | wc", "needs a shell"),
        ("~/old", "write the whole path"),
        ("THREADS=1 ./old", "put `env` before"),
    ] {
        against(&shell, old, "", "touch started")
            .exits(2)
            .says(cause);
    }
    assert!(!shell.path("started").exists());
    against(&shell, "test \"|\" = \\|", "-r1", "true").ok();
}

#[test]
fn each_run_gets_all_of_the_input_and_the_script_gets_none() {
    let shell = Shell::new();
    shell.write("in", "x\n");
    let tool = "tdstat --software -r2 --pre 'cat >>stolen' --against 'sh -c \"cat >>log\"'";
    let new = "-- sh -c 'cat >>log'";

    shell.run(&format!("{tool} {new} <in")).ok();
    shell
        .run(&format!("cat in | {tool} --stdin /dev/stdin {new}"))
        .ok();
    assert_eq!(shell.read("log"), "x\n".repeat(12));
    assert_eq!(shell.read("stolen"), "");

    // The pipe's writer is gone before the tool starts.
    shell
        .run(&format!("exec 3< <(cat in); wait $!; {tool} {new} <&3"))
        .exits(125)
        .says("--stdin /dev/stdin");
}

#[test]
fn a_warm_up_that_leaves_nothing_to_do_decides_nothing() {
    let shell = Shell::new();
    let source = "#include <time.h>\n#include <unistd.h>\n\
        int main(void) { if (unlink(\"work\") == 0) while (clock() < CLOCKS_PER_SEC) {} }";
    shell.compile("once", source, &[]);
    shell.write("work", "");
    against(&shell, "true", "-r5 --fail-if-slower 1e9", "./once")
        .exits(125)
        .says("did unlike work");
}

#[test]
fn a_signal_ends_the_pairs_whichever_command_is_running() {
    // The tool is the parent of each, and relays the signal to the one that sent it.
    let signalling = "kill -TERM \\$PPID; exec sleep 100";
    let (quiet, loud) = (logging("quiet", ""), logging("loud", signalling));
    let pre = format!("--pre \"echo pre >>log; {signalling}\"");

    for (old, options, new, log) in [
        (&quiet, "", &loud, "loud\n"),
        (&loud, "", &quiet, "quiet\nloud\n"),
        (&quiet, &pre, &quiet, "pre\n"),
    ] {
        let shell = Shell::new();
        shell.write("kept.jsonl", "kept");
        against(&shell, old, &format!("{options} -o kept.jsonl"), new).exits(128 + 15);
        assert_eq!([shell.read("log"), shell.read("kept.jsonl")], [log, "kept"]);
    }
}

#[test]
fn a_file_that_the_old_command_or_the_script_names_is_not_replaced() {
    let shell = Shell::new();
    shell.write("data", "kept");
    for (old, options) in [("cat data", ""), ("true", "--pre 'cat <data'")] {
        against(&shell, old, &format!("{options} -o data"), "true")
            .exits(2)
            .says("would overwrite");
    }
    assert_eq!(shell.read("data"), "kept");
}

#[test]
fn the_secrets_of_both_sides_and_of_the_script_are_masked() {
    for format in ["json", "markdown", "csv", "html"] {
        let options =
            format!("--pre 'TOKEN=hunter2 true' --fail-if-slower 3 -r1 --format {format}");
        let new = "sh -c 'sleep 0.3' --token hunter2";
        let output = against(&Shell::new(), "true --password hunter2", &options, new);
        assert!(output.stderr.contains("Gate "), "{output}");
        assert!(!output.to_string().contains("hunter2"), "{output}");
    }
}

#[test]
fn the_script_runs_before_each_repeat_of_one_command() {
    let shell = Shell::new();
    let command = logging("run", "");
    shell
        .run(&format!(
            "tdstat --software -r2 --pre 'echo pre >>log' -- {command}"
        ))
        .ok();
    assert_eq!(shell.read("log"), "pre\nrun\npre\nrun\n");
}
