//! Callers, totals, and shares by process, from recordings whose samples are known.

use super::{
    hotspot,
    program::{PID, instructions, mapped, recording_of},
    recording::{Recording, Sample, c_string, kind, misc, pair, words},
};
use tests::{Shell, Values};

/// `_int_malloc` stands for a libc that is linked statically.
const PROGRAM: &str = "\
__attribute__((noipa)) int _int_malloc(int n) { return n + 1; }
__attribute__((noipa)) int parse(int n) { return _int_malloc(n) + 1; }
int main(int n) { return parse(n) + 1; }
";

#[test]
fn a_librarys_time_is_charged_to_the_line_that_calls_it() {
    let shell = Shell::new();
    shell.compile("app", PROGRAM, &[]);
    let at = |symbol| mapped(instructions(&shell, "app", symbol)[0]);
    let (malloc, parse, main) = (at("_int_malloc"), at("parse"), at("main"));

    let mut recording = recording_of(&shell, "app");
    for (ip, period, callers) in [
        (malloc, 3, vec![parse + 1, parse + 1, main + 1]),
        (main, 1, vec![]),
    ] {
        recording.sample(Sample {
            period,
            callers,
            ..Sample::at(PID, ip)
        });
    }
    shell.write("run.data", &recording.bytes);
    let output = shell.run("tdsample -g --import run.data").ok();

    assert_eq!(hotspot(&output, "_int_malloc")["caller"]["symbol"], "parse");
    assert_eq!(hotspot(&output, "parse").number("share"), 0.0);
    assert_eq!(hotspot(&output, "parse").number("total_share"), 75.0);
    assert_eq!(hotspot(&output, "main").number("total_share"), 100.0);

    let site = output.first("callsite");
    assert_eq!(site["caller"]["line"], 2);
    assert_eq!(site.number("share"), 75.0);
    assert_eq!(site["callees"][0]["name"], "_int_malloc");

    let text = shell
        .run("tdsample -g --import run.data --format text")
        .ok();
    let stack = "75.0% _int_malloc ← parse app.c:2 ×2 ← main";
    assert!(text.stdout.contains(stack), "{text}");
}

#[test]
fn shares_go_by_process_name_and_leave_out_idle_time() {
    let mut recording = Recording::of(&["cycles"]);
    for (pid, name, period) in [(1, "cc1", 1), (2, "cc1", 2), (3, "as", 1)] {
        let body = [words(&[pair(pid, pid)]), c_string(name.as_bytes())].concat();
        recording.add_with_trailer(kind::COMM, misc::COMM_EXEC, &body);
        recording.sample(Sample {
            period,
            ..Sample::at(pid, 0x1000)
        });
    }
    let idle = words(&[1, 0x2000, pair(0, 0), recording.time, 0, 4, 0, 0, 0]);
    recording.add(kind::SAMPLE, misc::KERNEL, &idle);

    let shell = Shell::new();
    shell.write("run.data", &recording.bytes);
    let output = shell.run("tdsample --import run.data").ok();
    let compiler = output.find("share", &[("by", "process"), ("name", "cc1")]);
    assert_eq!(compiler.number("share"), 75.0);
    assert_eq!(output.first("profile").number("idle_share"), 50.0);

    let output = shell.run("tdsample --import run.data --comm as").ok();
    assert_eq!(output.first("profile").number("samples"), 1.0);

    let output = shell.run("tdsample --import run.data --comm ld").ok();
    assert!(
        output
            .note("no-such-comm")
            .text("message")
            .contains("3 samples")
    );
}
