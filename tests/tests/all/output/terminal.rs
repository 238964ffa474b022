//! The progress display, on a terminal that `script` provides.

use tests::Shell;

/// All that the terminal gets while `command` runs on it.
fn sent_to_terminal(command: &str) -> String {
    let shell = Shell::new().env("TERM", "xterm").env("SHELL", "/bin/sh");
    let command = format!("stty rows 24 cols 80; {command}");
    shell
        .exec(&["script", "-qec", &command, "/dev/null"])
        .ok()
        .stdout
}

#[test]
#[ignore = "needs perf_event_open and script"]
fn nothing_is_drawn_while_a_command_has_the_terminal() {
    for tool in ["tdstat", "tddrill", "tdsample"] {
        let sent = sent_to_terminal(&format!(
            "{tool} -- sh -c 'printf BEGIN; sleep 1.2; printf END'"
        ));
        assert!(sent.contains("BEGINEND"), "{tool}: {sent:?}");
    }
}

#[test]
#[ignore = "needs perf_event_open and script"]
fn the_tree_so_far_shows_only_where_nobody_else_writes() {
    let watch = "tdstat --software -p $!";
    let elsewhere = "sleep 3 >/dev/null 2>&1";

    let sent = sent_to_terminal(&format!("{elsewhere} & {watch}"));
    assert!(sent.contains("measuring"), "{sent:?}");
    assert!(!sent.contains("\x1b[?"), "a mode was set: {sent:?}");

    for command in [
        format!("sleep 1.5 & {watch}"),
        format!("{elsewhere} & {watch} | cat"),
    ] {
        let sent = sent_to_terminal(&command);
        assert!(!sent.contains("measuring"), "{command}: {sent:?}");
    }
}
