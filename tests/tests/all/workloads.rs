//! How a workload is started, fed and ended. `duration_time` needs no counter, so most of these
//! run on any machine.

use crate::signals::eventually;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::{
    fs,
    io::Write,
    os::unix::process::CommandExt,
    process::{Child, Stdio},
    thread,
    time::Duration,
};
use tests::{Output, Shell, Values};

const STAT: &str = "tdstat -e duration_time";
const MEASURING: [&str; 3] = ["tdstat", "tddrill", "tdsample"];

fn stat(shell: &Shell, arguments: &str) -> Output {
    shell.run(&format!("{STAT} {arguments}"))
}

/// The processes that work in the shell's folder, which no other test shares.
fn survivors(shell: &Shell) -> Vec<Pid> {
    let folder = shell.path("").canonicalize().unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let here = processes
        .filter(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == folder));
    here.filter_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?))
        .collect()
}

/// Starts a tool as a process group, and returns once the script has made the file `ready`.
fn start_tool(shell: &Shell, line: &str, script: &str) -> Child {
    let words: Vec<_> = line
        .split_whitespace()
        .chain(["--", "sh", "-c", script])
        .collect();
    let tool = shell.command(&words).process_group(0).spawn().unwrap();
    eventually("the workload is ready", || shell.path("ready").exists());
    tool
}

fn signal(tool: Child, signal: Signal) -> Output {
    kill_process_group(Pid::from_child(&tool), signal).unwrap();
    tool.wait_with_output().unwrap().into()
}

#[test]
fn the_status_is_the_workloads() {
    let shell = Shell::new();
    assert_eq!(
        stat(&shell, "-- sh -c 'exit 7'").exits(7).first("run")["exit_code"],
        7
    );
    stat(&shell, "-- sh -c 'kill -USR1 $$'").exits(138);
    shell
        .run(&format!("trap '' CHLD; exec {STAT} -- sh -c 'exit 7'"))
        .exits(7);
}

#[test]
fn a_command_that_cannot_run_is_127_or_126() {
    let shell = Shell::new();
    shell.write("plain", "true\n");
    shell
        .run("printf '#!/no/such/interpreter\n' >local-script; chmod +x local-script")
        .ok();
    stat(&shell, "-- no-such-program")
        .exits(127)
        .says("no-such-program: command not found");
    stat(&shell, "-- local-script")
        .exits(127)
        .says("./local-script");
    stat(&shell, "-- ./local-script")
        .exits(127)
        .says("interpreter");
    stat(&shell, "-- ./plain")
        .exits(126)
        .says("Permission denied");
    stat(&shell, "-- ./home").exits(126);
}

#[test]
fn a_target_that_is_not_there_is_bad_usage() {
    let shell = Shell::new();
    for (arguments, message) in [
        ("", "nothing to observe"),
        ("-p 4194305", "no such process: 4194305"),
        ("-t 4294967295", "no such thread"),
        ("-p 1 -a", "cannot be combined"),
        ("-C '' -- touch ran", "empty"),
        ("-C 60000 -- touch ran", "CPU 60000 is offline"),
        ("--stdin missing -- touch ran", "missing: No such file"),
        ("--stdin home -- touch ran", "directory"),
    ] {
        stat(&shell, arguments).exits(2).says(message);
    }
    assert!(!shell.path("ran").exists());
}

#[test]
fn one_missing_target_among_several_is_a_note() {
    let shell = Shell::new();
    stat(&shell, "-p $$,4194305 -- true")
        .ok()
        .note("no-such-task");
    stat(&shell, "-C 0,60000 -- true").ok().note("cpu-offline");
}

#[test]
fn observing_tasks_ends_when_they_do() {
    for option in ["-p", "-t"] {
        let script =
            format!("mkfifo go; cat go & {STAT} {option} $! -I 10 | {{ read -r; : >go; cat; }}");
        Shell::new().run(&script).ok().count("duration_time");
    }
}

#[test]
fn the_workload_inherits_what_the_tool_was_given() {
    // Unlike /proc, env leaves out the two signals that libc keeps for its threads.
    let show = "sh -c 'env --list-signal-handling grep Cpus_allowed: /proc/self/status 2>&1
        ulimit -Sn; ls /proc/self/fd'";
    for (given, shown) in [
        (":", "Cpus_allowed"),
        ("trap '' INT HUP PIPE; ulimit -Sn 40", "IGNORE"),
    ] {
        let output = Shell::new()
            .run(&format!(
                "{given}; {show}; tdstat -o run.jsonl -- {show} >seen; cat seen"
            ))
            .ok();
        let (direct, observed) = output.stdout.split_at(output.stdout.len() / 2);
        assert!(direct.contains(shown) && direct == observed, "{output}");
    }
}

#[test]
fn the_workloads_output_stays_out_of_the_records() {
    stat(&Shell::new(), "-- echo hello")
        .ok()
        .says("hello")
        .count("duration_time");
}

#[test]
fn stdin_is_the_workloads_unless_records_came_from_it() {
    let shell = Shell::new();
    shell.write("input", "line\n");
    stat(&shell, "-- sh -c 'cat >piped' <input").ok();
    stat(&shell, "-r3 --stdin input -- sh -c 'cat >>repeated'").ok();
    shell
        .run(&format!(
            "echo a | {STAT} -r3 --stdin /dev/stdin -- sh -c 'cat >>spooled'"
        ))
        .ok();
    assert_eq!(shell.read("spooled"), "a\na\na\n");
    shell
        .run("pmu-list duration_time | tdstat -e - -- sh -c 'readlink /proc/self/fd/0 >taken'")
        .ok();
    assert_eq!(
        ["piped", "repeated", "taken"].map(|name| shell.read(name)),
        ["line\n", "line\nline\nline\n", "/dev/null\n"]
    );
}

#[test]
fn ctrl_c_ends_a_whole_pipeline_before_its_second_run() {
    let shell = Shell::new();
    shell.write(
        "pipeline",
        "trap : INT; tddrill -- sleep 600 | tdsample -- touch sampled",
    );
    // A test that was started in the background has inherited an ignored SIGINT.
    let mut pipeline = shell.command(&["env", "--default-signal=INT", "bash", "pipeline"]);
    let pipeline = pipeline.process_group(0).spawn().unwrap();
    let is_running = format!("pgrep -g {} -x sleep", pipeline.id());
    eventually("the workload runs", || shell.run(&is_running).status == 0);
    kill_process_group(Pid::from_child(&pipeline), Signal::INT).unwrap();
    Output::from(pipeline.wait_with_output().unwrap()).first("run");
    assert_eq!(
        (survivors(&shell), shell.path("sampled").exists()),
        (vec![], false)
    );
}

#[test]
fn a_signal_ends_the_wait_for_input_that_never_comes() {
    let shell = Shell::new();
    let mut tool = shell
        .command(&["tdsample", "--", "touch", "sampled"])
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap();
    let mut input = tool.stdin.take().unwrap();
    // More than a pipe holds, so the tool is reading once this returns.
    input.write_all(&[b'\n'; 1 << 17]).unwrap();
    signal(tool, Signal::TERM).exits(143);
    assert!(!shell.path("sampled").exists());
}

#[test]
fn a_killed_tool_leaves_the_old_file_and_nothing_beside_it() {
    let shell = Shell::new();
    shell.write("out/run.jsonl", "old");
    signal(
        start_tool(
            &shell,
            &format!("{STAT} -I 1 -o out/run.jsonl"),
            "touch ready; exec sleep 600 >&- 2>&-",
        ),
        Signal::KILL,
    )
    .exits(137);
    assert_eq!(shell.run("ls -A out; cat out/*").stdout, "run.jsonl\nold");
}

#[test]
fn a_signal_at_any_stage_leaves_nothing_behind() {
    let shell = Shell::new();
    for stage in 0..40 {
        let tool = shell
            .command(&["tdstat", "-r1000", "--", "sleep", "0.002"])
            .process_group(0)
            .spawn()
            .unwrap();
        thread::sleep(Duration::from_micros(20 * stage * stage));
        let sent = [Signal::TERM, Signal::KILL][stage as usize % 2];
        signal(tool, sent).exits(128 + sent.as_raw());
        eventually("the workload is gone", || survivors(&shell).is_empty());
    }
}

#[test]
fn a_timeout_is_no_failure_even_if_the_workload_resists() {
    for script in [
        "sleep 600 & sleep 600",
        "trap \"\" TERM; for i in 1 2; do (while :; do (sleep 0.1 &); sleep 0.01; done) & done; wait",
        "kill -STOP $$",
    ] {
        let shell = Shell::new();
        let run = stat(&shell, &format!("--timeout 100 -- sh -c '{script}'"))
            .ok()
            .first("run");
        assert!(
            run["exit_code"] == 0 && run.number("elapsed_s") >= 0.1,
            "{run}"
        );
        assert_eq!(survivors(&shell), []);
    }
}

#[test]
fn a_daemon_is_neither_awaited_nor_ended() {
    let shell = Shell::new();
    stat(&shell, "-r2 -- sh -c 'sleep 600 >&- 2>&- &'").ok();
    let daemons = survivors(&shell);
    daemons
        .iter()
        .for_each(|&daemon| kill_process(daemon, Signal::KILL).unwrap());
    assert_eq!(daemons.len(), 2);
}

#[test]
fn an_orphan_that_exits_does_not_linger() {
    let script = "(sleep 0.01 & echo $! >orphan); while kill -0 $(cat orphan); do sleep 0.01; done; touch gone";
    let shell = Shell::new();
    stat(&shell, &format!("--timeout 30000 -- sh -c '{script}'")).ok();
    assert!(shell.path("gone").exists());
}

#[test]
fn a_closed_pipe_is_quiet_and_leaves_the_workload_its_end_and_its_status() {
    let shell = Shell::new();
    let workload = "sh -c 'until [ -e closed ]; do sleep 0.01; done; sleep 0.2; exit 7'";
    let reader = "{ read -r; exec <&-; touch closed; }";
    let output = stat(&shell, &format!("-I 10 -- {workload} | {reader}")).exits(7);
    assert_eq!((output.stderr.as_str(), survivors(&shell)), ("", vec![]));

    stat(&shell, "-I 10 --timeout 200 -- sleep 600 | true").ok();
    assert_eq!(survivors(&shell), []);
}

#[test]
fn a_full_disk_is_an_error_but_the_workload_runs_to_its_end() {
    let shell = Shell::new().env("TMPDIR", ".");
    for arguments in [
        "-- true >/dev/full",
        "-o /dev/full -- true",
        "-I 10 -- sh -c 'sleep 0.3; echo whole >ended' >/dev/full",
    ] {
        stat(&shell, arguments).exits(125).says("No space left");
    }
    assert_eq!(shell.read("ended"), "whole\n");
}

#[test]
fn the_home_folder_is_not_needed() {
    let shell = Shell::new().unprivileged();
    for setting in ["unset HOME", "HOME=/no/such/folder", "chmod a-w home"] {
        shell
            .run(&format!("{setting}; tdstat -- true"))
            .ok()
            .first("run");
    }
}

#[test]
fn another_program_controls_the_counting() {
    let talk = "for word in ping enable disable stop; do echo $word >ctl; head -c5 ack >>heard; done; sleep 600";
    let shell = Shell::new();
    shell.run("mkfifo ctl ack").ok();
    for channel in ["fifo:ctl,ack", "fd:5,6 5<>ctl 6<>ack"] {
        stat(
            &shell,
            &format!("-D -1 --control {channel} -- sh -c ': >heard; {talk}'"),
        )
        .ok()
        .count("duration_time");
        assert!(shell.read("heard").starts_with(&"ack\n\0".repeat(3)));
    }
    stat(&shell, "--control fd:99 -- true")
        .exits(2)
        .says("Bad file descriptor");
    stat(&shell, "--control fifo:heard -- true")
        .exits(2)
        .says("not a FIFO");
}

#[test]
fn a_controller_that_has_gone_causes_no_busy_loop() {
    // The workload shows how much the tool has read.
    let output = stat(
        &Shell::new(),
        "--control fd:5 5</dev/null -- sh -c 'sleep 0.3; grep syscr /proc/$PPID/io'",
    )
    .ok();
    let reads = output
        .stderr
        .split_whitespace()
        .last()
        .and_then(|count| count.parse::<u32>().ok());
    assert!(reads.is_some_and(|reads| reads < 5000), "{output}");
}

#[test]
#[ignore = "needs vpmu"]
fn the_descriptor_limit_is_raised_for_the_counters_alone() {
    let shell = Shell::vpmu("icx", "dram-latency");
    let run = "tdstat -a -e cycles,instructions -- sh -c 'echo limit $(ulimit -Sn)'";
    assert!(
        shell
            .run(&format!("ulimit -Sn 64; {run}"))
            .ok()
            .says("limit 64")
            .count("cycles")
            .number("value")
            > 0.0
    );
    shell
        .run(&format!("ulimit -n 64; {run}"))
        .exits(125)
        .says("the hard limit is 64");
}

#[test]
#[ignore = "needs root, for perf events"]
fn each_tool_survives_signals_a_closed_pipe_and_a_full_disk() {
    for tool in MEASURING {
        for (sent, status, files) in [
            (Signal::HUP, 129, "a.html\na.html.failed\n"),
            (Signal::KILL, 137, "a.html\n"),
        ] {
            let shell = Shell::new();
            shell.write("out/a.html", "old");
            let running = start_tool(
                &shell,
                &format!("{tool} -o out/a.html"),
                "touch ready; exec sleep 600 >&- 2>&-",
            );
            signal(running, sent).exits(status);
            eventually("the workload is gone", || survivors(&shell).is_empty());
            assert_eq!(
                shell.run("ls -A out; cat out/a.html").stdout,
                format!("{files}old")
            );
        }
        let shell = Shell::new();
        assert_eq!(
            shell
                .run(&format!("{tool} -- sleep 0.05 | true"))
                .ok()
                .stderr,
            ""
        );
        shell.write("full", format!("export TMPDIR=$PWD; mkdir out; mount -t tmpfs -o size=1 none out; cd out; echo old >a.html; {tool} -o a.html -- true; echo $? $(ls -A; cat *)"));
        shell
            .run("unshare --mount sh full")
            .says("cannot write a.html: No space left")
            .prints("125 a.html old");
    }
}

#[test]
#[ignore = "needs root, to make a cgroup"]
fn observing_a_cgroup_ends_when_it_is_removed() {
    let script = r#"
        folder=$(findmnt -nfo TARGET -t cgroup2)/tdtools-test-$$; mkdir $folder
        timeout 60 tdstat -G $folder -I 10 | { read -r; rmdir $folder; cat; }"#;
    Shell::new().run(script).ok().note("cgroup-removed");
    let sampling =
        script.lines().take(2).collect::<String>() + "; tdsample -G $folder -- rmdir $folder";
    Shell::new().run(&sampling).ok().note("cgroup-removed");
}

#[test]
#[ignore = "needs vpmu"]
fn each_paranoid_level_gives_a_result_or_names_the_setting() {
    for level in -1..=4 {
        let shell = Shell::vpmu("icx", "mispredict").options(&["--paranoid", &level.to_string()]);
        for tool in MEASURING {
            let output = shell.run(&format!("{tool} -- spin 0.02"));
            match (level, tool) {
                (..=2, _) => assert_eq!(
                    output.ok().has_note("user-only"),
                    level == 2,
                    "{tool} at {level}"
                ),
                (_, "tdsample") => {
                    _ = output
                        .exits(125)
                        .says(&format!("perf_event_paranoid is {level}"))
                }
                _ => assert!(
                    output
                        .ok()
                        .note("no-pmu")
                        .to_string()
                        .contains("perf_event_paranoid")
                ),
            }
        }
    }
}
