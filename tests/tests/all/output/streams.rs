//! A stdout that is slow, full, non-blocking or a file.

use super::{STORY, count, files::rescued};
use shared::{
    kernel::Linux,
    render::{Format, OutputArgs, Stream, View},
    target::TargetArgs,
    tool::Host,
};
use std::{
    io::{self, Read},
    sync::Arc,
    thread,
};
use tests::{InProcess, Output, Shell, Values};

/// Writes 80 intervals of 1 MiB before anything reads them, and then prints what a reader gets.
fn outrun_the_reader(_: super::Echo, host: &mut Host) -> shared::Result<u8> {
    let (mut reader, writer) = io::pipe().unwrap();
    let mut stdout = std::mem::replace(&mut host.console.stdout, Stream::new(writer));
    let mut output = host.output(Format::COUNTING, &OutputArgs::default(), View::default())?;
    host.console.stdout = stdout.clone();
    output.expect_run(&TargetArgs::default());

    let event = "e".repeat(1 << 19);
    for time_s in 1..=80 {
        for scope in ["cpu0", "cpu1"] {
            let record = count(Some(time_s.into()), scope, &event, 1.0);
            output.write(serde_json::from_value(record).unwrap())?;
        }
        output.flush()?;
    }

    let reading = thread::spawn(move || {
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        text
    });
    output.write(shared::record::Run::default().into())?;
    output.finish()?;

    let text = reading.join().unwrap().replace(&event, "e");
    io::Write::write_all(&mut stdout, text.as_bytes()).unwrap();
    Ok(0)
}

#[test]
fn a_reader_that_stands_still_costs_whole_intervals_past_the_limit() {
    let output = InProcess::new(Arc::new(Linux), "/")
        .run(outrun_the_reader, &[])
        .ok();

    assert_eq!(output.all("count").len(), 2 * 64);
    assert!(
        output
            .note("slow-reader")
            .text("message")
            .contains(" 16 intervals")
    );
    assert_eq!(output.records().last().unwrap()["type"], "run");
}

#[test]
fn a_non_blocking_pipe_gets_the_whole_result() {
    let shell = Shell::new();
    let (tree, run) = STORY.trim_end().rsplit_once('\n').unwrap();
    let note = format!(
        r#"{{"type":"note","v":1,"code":"x","message":"{}"}}"#,
        "m".repeat(1 << 20)
    );
    shell.write("story", [tree, &note, run, ""].join("\n"));

    let (mut reader, writer) = io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let tool = shell
        .command(&["tdstat", "--import", "story"])
        .stdout(writer)
        .spawn()
        .unwrap();

    // Small reads keep the pipe full.
    let mut text = Vec::new();
    while (&mut reader).take(16).read_to_end(&mut text).unwrap() > 0 {}
    Output::from(tool.wait_with_output().unwrap()).ok();
    assert!(text == shell.run("tdstat --import story").stdout.as_bytes());
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_file_on_stdout_is_said_not_to_get_the_commands_output() {
    let shell = Shell::new();
    for tool in ["tdstat", "tddrill", "tdsample"] {
        let output = shell.run(&format!("{tool} -- echo words >file")).ok();
        let lines: Vec<_> = output.stderr.lines().collect();
        assert!(
            matches!(lines[..], [line, "words"] if line.contains("stdout")),
            "{output}"
        );

        for quiet in [
            "-- true | cat",
            "-o result -- true >file",
            "-- true >file 2>&1",
        ] {
            assert_eq!(shell.run(&format!("{tool} {quiet}")).ok().stderr, "");
            assert!(!shell.read("file").contains("goes to stderr") || quiet.contains('|'));
        }
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_result_that_stdout_cannot_take_is_kept_elsewhere() {
    let shell = Shell::new().env("TMPDIR", ".");
    for command in ["tdstat -- true >/dev/full", "tdsample -o /dev/full -- true"] {
        let result = rescued(&shell, shell.run(command));
        assert!(
            result
                .lines()
                .last()
                .unwrap()
                .starts_with(r#"{"type":"run""#),
            "{result}"
        );
    }
}
