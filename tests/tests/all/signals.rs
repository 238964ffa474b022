//! Signals do to a workload what they would do without the tool.
//!
//! The tool passes signals on in their order. So a test sends the highest signal last, and when a
//! workload has had that, it has had all the others.

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};
use tests::{Output, Shell};

const STAT: &str = "tdstat -e duration_time";
const REAL_TIME: i32 = 36;
const LAST_SIGNAL: i32 = 64;
const SIGNALS: [i32; 6] = [
    libc::SIGINT,
    libc::SIGTERM,
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGUSR1,
    REAL_TIME,
];

/// A script, and the names of its processes, of which `main` is the script's own.
struct Workload {
    script: &'static str,
    processes: &'static [&'static str],
}

const WORKLOADS: [Workload; 5] = [
    Workload {
        script: "$SIGNALLED job counts &
            for n in 1 2 3 10 15 36; do trap \"echo shell had $n >>log\" $n; done
            trap 'exit 3' 64; echo $$ >main.pid; while :; do wait; done",
        processes: &["main", "job"],
    },
    Workload {
        script: "exec $SIGNALLED main saves 50",
        processes: &["main"],
    },
    Workload {
        script: "exec $SIGNALLED main daemon",
        processes: &["main", "daemon"],
    },
    Workload {
        script: "exec $SIGNALLED main screen",
        processes: &["main"],
    },
    Workload {
        script: "$SIGNALLED left counts | $SIGNALLED right counts & exec $SIGNALLED main counts",
        processes: &["main", "left", "right"],
    },
];

#[derive(Debug, Clone, Copy)]
enum Addressee {
    Group,
    Pid,
}

/// What can be seen of a workload after it has ended.
#[derive(Debug, PartialEq)]
struct Ending {
    exit_code: Option<i32>,
    fatal_signal: Option<i32>,
    log: Vec<String>,
}

/// The compiled workload, which lasts as long as its folder.
struct Program {
    path: PathBuf,
    _folder: Shell,
}

impl Program {
    fn compile() -> Self {
        let folder = Shell::new();
        Self {
            path: folder.compile("signalled", include_str!("../../fixtures/signalled.c"), &[]),
            _folder: folder,
        }
    }

    /// Starts a line of bash as a process group, and waits until these processes are ready.
    fn start(&self, line: &str, processes: &[&str]) -> Job {
        let shell = Shell::new().env("SIGNALLED", &self.path);
        let words = ["bash", "-c", line];
        let leader = shell.command(&words).process_group(0).spawn().unwrap();

        let job = Job { shell, leader };
        for name in processes {
            job.pid_of(name);
        }
        job
    }
}

struct Job {
    shell: Shell,
    leader: Child,
}

impl Job {
    fn pid_of(&self, name: &str) -> u32 {
        let path = self.shell.path(&format!("{name}.pid"));
        let read = || fs::read_to_string(&path).ok()?.trim().parse().ok();
        eventually(&format!("{name} is ready"), || read().is_some());
        read().unwrap()
    }

    fn send(&self, signal: i32, addressee: Addressee) {
        let pid = self.leader.id();
        match addressee {
            Addressee::Group => self.shell.run(&format!("kill -{signal} -- -{pid}")),
            Addressee::Pid => self.shell.run(&format!("kill -{signal} {pid}")),
        };
    }

    fn send_to(&self, name: &str, signal: i32) {
        let pid = self.pid_of(name);
        self.shell.run(&format!("kill -{signal} {pid}")).ok();
    }

    /// Waits until the leader has stopped or exited, and gives the signal that stopped it.
    fn await_change(&self) -> Option<i32> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.leader)), options);
        status.unwrap().unwrap().stopping_signal()
    }

    /// Waits for the leader, and then ends the named processes, which must have outlived it.
    fn finish(mut self, survivors: &[&str]) -> (Ending, Output) {
        let status = self.leader.wait().unwrap();
        for name in survivors {
            self.send_to(name, LAST_SIGNAL);
        }
        let output = self.leader.wait_with_output().unwrap().into();

        let log = fs::read_to_string(self.shell.path("log")).unwrap_or_default();
        let mut log: Vec<_> = log.lines().map(String::from).collect();
        log.sort();
        let ending = Ending {
            exit_code: status.code(),
            fatal_signal: status.signal(),
            log,
        };
        (ending, output)
    }
}

#[track_caller]
pub fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed().as_secs() < 30, "never so: {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

fn signal_workload(
    program: &Program,
    prefix: &str,
    workload: &Workload,
    signal: i32,
    addressee: Addressee,
) -> (Ending, Output) {
    let script = shlex::try_quote(workload.script).unwrap();
    let job = program.start(&format!("exec {prefix} sh -c {script}"), workload.processes);
    job.send(signal, addressee);
    job.send(LAST_SIGNAL, Addressee::Pid);
    job.finish(&workload.processes[1..])
}

fn compare_workload(program: &Program, workload: &Workload, tools: &[&str]) {
    for signal in SIGNALS {
        for addressee in [Addressee::Group, Addressee::Pid] {
            let (expected, _) = signal_workload(program, "", workload, signal, addressee);
            assert!(!expected.log.is_empty());

            for tool in tools {
                let (ending, output) = signal_workload(program, tool, workload, signal, addressee);
                let row = format!("{tool} {}, {signal} to {addressee:?}", workload.script);
                assert_eq!(ending, expected, "{row}{output}");

                let run = output.first("run");
                let was_interrupted = run["interrupted"] == true;
                assert_eq!(
                    was_interrupted,
                    ending.fatal_signal.is_some(),
                    "{row}{output}"
                );
            }
        }
    }
}

fn compare_all_workloads(tools: &[&str]) {
    let program = Program::compile();
    thread::scope(|scope| {
        for workload in &WORKLOADS {
            scope.spawn(|| compare_workload(&program, workload, tools));
        }
    });
}

#[test]
fn each_signal_has_the_same_outcome_with_and_without_counting() {
    compare_all_workloads(&["tdstat --", "tddrill --"]);
}

#[test]
#[ignore = "needs perf_event_open"]
fn each_signal_has_the_same_outcome_with_and_without_sampling() {
    compare_all_workloads(&["tdsample --"]);
}

#[test]
fn a_command_that_only_sets_the_duration_gets_its_signals_too() {
    let tool = format!("{STAT} -p {} --", std::process::id());
    compare_workload(&Program::compile(), &WORKLOADS[3], &[&tool]);
}

#[test]
fn queued_signals_arrive_exactly_as_often_as_they_were_sent() {
    let program = Program::compile();
    let job = program.start(&format!("exec {STAT} $SIGNALLED main counts"), &["main"]);
    let pid = job.leader.id();
    let both = format!("kill -{REAL_TIME} -- {pid} -{pid}");
    job.shell
        .run(&format!("for i in {{1..20}}; do {both}; done"))
        .ok();
    job.send(LAST_SIGNAL, Addressee::Pid);
    assert_eq!(job.finish(&[]).0.log, ["main had 40 of signal 36"]);
}

#[test]
fn a_signal_that_we_ignore_or_that_is_harmless_reaches_a_handler() {
    let program = Program::compile();
    for signal in [libc::SIGHUP, libc::SIGWINCH] {
        let line = format!("trap '' HUP; exec {STAT} $SIGNALLED main saves 0");
        let job = program.start(&line, &["main"]);
        job.send(signal, Addressee::Pid);
        let (ending, _) = job.finish(&[]);
        assert_eq!(ending.log[0], format!("main had 1 of signal {signal}"));
    }
}

#[test]
fn a_command_that_makes_its_own_group_still_gets_the_jobs_signals() {
    let line = format!("exec {STAT} timeout 600 $SIGNALLED main saves 0");
    let program = Program::compile();
    let job = program.start(&line, &["main"]);
    job.send(libc::SIGINT, Addressee::Group);
    assert_eq!(job.finish(&[]).0.log[1], "main saved");
}

#[test]
fn a_server_that_was_asked_to_end_is_not_started_again() {
    let line = format!("exec {STAT} -r3 $SIGNALLED main saves 0");
    let program = Program::compile();
    let job = program.start(&line, &["main"]);
    job.send(libc::SIGTERM, Addressee::Pid);

    let (ending, output) = job.finish(&[]);
    assert_eq!(ending.log, ["main had 1 of signal 15", "main saved"]);
    assert_eq!(output.exits(143).first("run")["runs"], 1);
}

#[test]
fn repeats_go_on_after_a_signal_that_asks_for_no_end() {
    let script = "trap \"echo had >>log\" USR1; kill -USR1 0";
    let program = Program::compile();
    let job = program.start(&format!("exec {STAT} -r3 sh -c '{script}'"), &[]);
    let (ending, output) = job.finish(&[]);
    assert_eq!(ending.log, ["had"; 3]);
    assert_eq!(output.ok().first("run")["runs"], 3);
}

#[test]
fn ctrl_c_ends_a_shells_loop() {
    let line = format!("for i in 1 2; do {STAT} $SIGNALLED main screen; echo next >>log; done");
    let program = Program::compile();
    let job = program.start(&line, &["main"]);
    job.send(libc::SIGINT, Addressee::Group);
    assert_eq!(job.finish(&[]).0.log, ["main had 1 of signal 2"]);
}

#[test]
fn a_pipeline_shows_the_result_however_long_the_workload_takes_after_ctrl_c() {
    let line = "tddrill -- $SIGNALLED main saves 1500 | tdsample -- sh -c 'echo again >>log'";
    let program = Program::compile();
    let job = program.start(line, &["main"]);
    let catches_sigint =
        "grep -q '^SigCgt:.*[2367abef]$' /proc/$(pgrep -g $GROUP -x tdsample)/status";
    let check = format!("GROUP={}; {catches_sigint}", job.leader.id());
    eventually("tdsample reads", || job.shell.run(&check).status == 0);
    job.send(libc::SIGINT, Addressee::Group);

    let (ending, output) = job.finish(&[]);
    assert_eq!(ending.log, ["main had 1 of signal 2", "main saved"]);
    assert_eq!(output.ok().first("run")["tool"], "tddrill");
}

#[test]
fn the_tool_stops_and_goes_on_with_the_workload() {
    let program = Program::compile();
    let line = format!("exec {STAT} sh -c 'echo $$ >main.pid; exec sleep 600'");
    for addressee in [Addressee::Group, Addressee::Pid] {
        let job = program.start(&line, &["main"]);
        job.send(libc::SIGTSTP, addressee);
        assert_eq!(job.await_change(), Some(libc::SIGTSTP));

        // Only a process that runs dies of SIGTERM.
        job.send(libc::SIGCONT, addressee);
        job.send(libc::SIGTERM, addressee);
        job.finish(&[]).1.exits(143).first("run");
    }
}

#[test]
fn a_workload_that_stops_itself_stops_the_job_until_it_is_continued() {
    let line = format!("exec {STAT} sh -c 'echo $$ >main.pid; kill -STOP $$; exit 7'");
    let program = Program::compile();
    let job = program.start(&line, &["main"]);
    assert_eq!(job.await_change(), Some(libc::SIGSTOP));
    job.send_to("main", libc::SIGCONT);
    job.finish(&[]).1.exits(7).first("run");
}

#[test]
fn the_way_out_of_a_stuck_run_is_told_and_gives_the_result() {
    let line = format!("exec {STAT} $SIGNALLED main counts");
    let program = Program::compile();
    let mut job = program.start(&line, &["main"]);
    job.send(libc::SIGINT, Addressee::Group);

    let mut lines = BufReader::new(job.leader.stderr.as_mut().unwrap()).lines();
    let advice = lines.nth(1).unwrap().unwrap();
    let (_, command) = advice.split_once(": ").unwrap();
    job.shell.run(command).ok();
    job.finish(&[]).1.exits(137).count("duration_time");
}

#[test]
fn sigkill_to_the_tool_reaches_the_command_and_not_its_children() {
    let program = Program::compile();
    let end_under = |tool| {
        let script = "$SIGNALLED job counts & exec $SIGNALLED main counts";
        let job = program.start(&format!("exec {tool} sh -c '{script}'"), &["main", "job"]);
        job.send(libc::SIGKILL, Addressee::Pid);
        job.finish(&["job"]).0
    };

    let expected = end_under("");
    assert_eq!(expected.log, ["job had 0 of signal 0"]);
    assert_eq!(end_under(STAT), expected);
}

#[test]
fn a_stop_lets_a_slow_handler_finish_and_spares_a_daemon() {
    let line = format!(
        "mkfifo control; exec {STAT} --control fifo:control \
            sh -c '$SIGNALLED starter daemon & $SIGNALLED main saves 1500; true'"
    );
    let program = Program::compile();
    let job = program.start(&line, &["main", "daemon"]);
    job.shell.run("echo stop >control").ok();

    let (ending, output) = job.finish(&["daemon"]);
    let log = [
        "daemon had 0 of signal 0",
        "main had 1 of signal 15",
        "main saved",
    ];
    assert_eq!(ending.log, log);
    output.ok();
}

#[test]
#[ignore = "needs root"]
fn a_timeout_ends_the_command_where_the_session_and_the_group_have_no_number() {
    let script = format!("{STAT} --timeout 50 sh -c \"sleep 600; true\"; ! pgrep sleep");
    let output = Shell::new().run(&format!("unshare -pf --mount-proc sh -c '{script}'"));
    assert_eq!(output.ok().first("run")["timed_out"], true);
}

#[test]
fn any_fatal_signal_ends_a_run_without_a_command() {
    let line = format!("exec {STAT} -p {}", std::process::id());
    let program = Program::compile();
    for signal in SIGNALS {
        let mut job = program.start(&line, &[]);
        let mut start = String::new();
        let mut stdout = BufReader::new(job.leader.stdout.as_mut().unwrap());
        stdout.read_line(&mut start).unwrap();

        job.send(signal, Addressee::Pid);
        job.finish(&[]).1.ok().count("duration_time");
    }
}

#[test]
fn a_wait_for_an_idle_stdin_is_told_and_ctrl_c_ends_it() {
    let shell = Shell::new();
    let tools = ["tdsample -- true", "tdstat -e - -- true", "evgen"].map(|line| {
        let words: Vec<_> = line.split(' ').collect();
        shell
            .command(&words)
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap()
    });
    for mut tool in tools {
        let _stays_open = tool.stdin.take();
        let mut lines = BufReader::new(tool.stderr.as_mut().unwrap()).lines();
        assert!(lines.next().unwrap().unwrap().contains("waiting for stdin"));
        assert!(lines.next().unwrap().unwrap().contains("</dev/null"));

        shell.run(&format!("kill -INT -- -{}", tool.id())).ok();
        assert_eq!(tool.wait().unwrap().signal(), Some(libc::SIGINT));
    }
}
