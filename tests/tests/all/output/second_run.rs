//! A second run: the command that we print for it, and the note when it is unlike the first.

use super::{STORY, on_terminal};
use serde_json::{Value, json};
use tests::{Output, Shell, Values};

/// The story, with these fields in its `run` record.
fn story_with(fields: Value) -> String {
    let (tree, run) = STORY.trim_end().rsplit_once('\n').unwrap();
    let mut run: Value = serde_json::from_str(run).unwrap();
    for (name, value) in fields.as_object().unwrap() {
        run[name] = value.clone();
    }
    format!("{tree}\n{run}\n")
}

#[test]
fn the_next_commands_carry_the_settings() {
    let records = story_with(json!({"tool": "tdstat", "settings": {
        "command": ["./app", [99, 233]], "stdin": "my in", "timeout_ms": 400, "delay_ms": -1,
        "control": "fifo:c", "mode": "user", "software": true,
        "runtime": ["node"], "comm": ["my app"]}}));
    let arguments = "--user --stdin 'my in' --runtime=node --comm='my app' -D -1 \
                     --control fifo:c --timeout 400 -- ./app $'c\\xe9'";

    on_terminal(&records, &[]).prints(&format!(
        "  tddrill --software {arguments}\nOr, to only sample:\n  tdsample -e l3_miss:pp {arguments}\n"
    ));
}

#[test]
fn no_command_is_suggested_that_would_be_refused() {
    let note =
        json!({"type": "note", "v": 1, "code": "not-sampled", "message": "It is forbidden."});
    let output = on_terminal(&format!("{note}\n{STORY}"), &[]).ok();
    assert!(output.stdout.contains("It is forbidden."), "{output}");
    assert!(!output.stdout.contains("Next,"), "{output}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_run_records_its_settings_byte_for_byte() {
    let output = Shell::new().run(
        r"echo x >$'\xff'; mkfifo c
        tdstat --software --user --stdin $'\xff' -D 1 --control fifo:c --timeout 90000 -- true $'\xe9'",
    );
    assert_eq!(
        output.ok().first("run")["settings"],
        json!({"command": ["true", [233]], "stdin": [255], "had_input": true, "timeout_ms": 90000,
            "delay_ms": 1, "control": "fifo:c", "mode": "user", "software": true})
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_tools_that_sample_record_their_own_settings() {
    for tool in ["tddrill", "tdsample"] {
        let output = Shell::new().run(&format!("{tool} --runtime none --comm true,sh -- true"));
        let settings = &output.first("run")["settings"];
        assert_eq!(settings["runtime"], json!(["none"]), "{output}");
        assert_eq!(settings["comm"], json!(["true", "sh"]), "{output}");
    }
}

/// What `tdsample -- true` makes of a first run of `true` with these fields.
fn after_first_run(mut fields: Value) -> Output {
    fields["target_kind"] = json!("command");
    if fields["command"].is_null() {
        fields["command"] = json!(["true"]);
    }

    let shell = Shell::new();
    shell.write(
        "first",
        story_with(fields).replace("l3_miss:pp", "cpu-clock"),
    );
    shell.run("tdsample -- true <first").ok()
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_run_that_is_unlike_the_first_says_how() {
    for (fields, words) in [
        (json!({"command": ["false"]}), "another command"),
        (
            json!({"settings": {"had_input": true}}),
            "this one had none",
        ),
        (json!({"settings": {"delay_ms": 5}}), "window of time (-D)"),
        (json!({"settings": {"control": "fd:3"}}), "(--control)"),
        (
            json!({"timed_out": true, "settings": {"timeout_ms": 5}}),
            "(--timeout)",
        ),
        (
            json!({"repeats": [{"user_s": 9, "system_s": 1}]}),
            "against 10.000 s",
        ),
    ] {
        let output = after_first_run(fields);
        assert!(
            output.note("runs-differ").text("message").contains(words),
            "{output}"
        );
        assert!(!output.stdout.contains("for longer"), "{output}");
    }

    let output = after_first_run(json!({"settings": {"timeout_ms": 90000}}));
    assert!(!output.has_note("runs-differ"), "{output}");
}
