//! Waits, locks and imbalance, on this machine's own kernel.

use serde_json::Value;
use tests::{Output, Shell, Values};

const SIX_WAITS: &str = include_str!("../../fixtures/six_waits.c");
const BOTTLENECKS: &str = include_str!("../../fixtures/bottlenecks.c");
const MIXED_FRAMES: &str = include_str!("../../fixtures/mixed_frames.c");

fn with_bottlenecks(shell: Shell, flags: &[&str]) -> Shell {
    shell.compile("slow", BOTTLENECKS, flags);
    shell
}

/// The number of the first line of a source that holds `text`.
fn line_of(source: &str, text: &str) -> usize {
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

fn waits_of<'a>(output: &'a Output, waits: &'a [Value], caller: &str) -> Vec<&'a Value> {
    let own: Vec<_> = waits
        .iter()
        .filter(|wait| wait["caller"]["symbol"] == caller)
        .collect();
    assert!(!own.is_empty(), "no wait in {caller}: {output}");
    own
}

fn last_name(finding: &Value) -> &str {
    finding["path"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .as_str()
        .unwrap()
}

#[test]
#[ignore = "needs the scheduler's accounts in /proc, and five seconds"]
fn each_callers_share_is_what_the_program_measured() {
    let shell = Shell::new().unprivileged();
    shell.compile("six", SIX_WAITS, &["-O2", "-fomit-frame-pointer"]);
    let output = shell
        .run("tdsample --waits -- sh -c './six phases >truth'")
        .ok();
    let waits = output.all("wait");

    let mut times = Vec::new();
    for line in shell.read("truth").lines() {
        let (caller, true_s) = line.split_once(' ').unwrap();
        let found_s: f64 = waits
            .iter()
            .filter(|wait| wait["caller"]["symbol"] == caller)
            .map(|wait| wait.number("seconds"))
            .sum();
        times.push((caller.to_owned(), true_s.parse::<f64>().unwrap(), found_s));
    }
    let all_true: f64 = times.iter().map(|time| time.1).sum();
    let all_found: f64 = times.iter().map(|time| time.2).sum();
    assert_eq!(times.len(), 6);

    // Looks are spaced by what they cost. In a debug build that is so much that the end of one
    // wait's phase can be found 0.15 s off.
    let tolerance = if cfg!(debug_assertions) { 0.07 } else { 0.02 };
    for (caller, true_s, found_s) in &times {
        assert!(
            (true_s / all_true - found_s / all_found).abs() < tolerance,
            "{caller}: {times:?}"
        );
    }

    let kinds = [
        ("long_sleep", "sleep"),
        ("read_pipe", "pipe"),
        ("ask_socket", "network"),
        ("take_lock", "lock"),
    ];
    for (caller, kind) in kinds {
        assert_eq!(waits_of(&output, &waits, caller)[0]["kind"], kind);
    }
    let holders = waits_of(&output, &waits, "take_lock")[0]["holders"].to_string();
    assert!(holders.contains("holder-"), "{holders}");
}

#[test]
fn a_blocked_program_is_told_what_it_waits_for_and_where() {
    // With frame pointers, the stack of a blocked thread lacks a register that it needs.
    for flags in [
        ["-O2", "-fomit-frame-pointer"],
        ["-O0", "-fno-omit-frame-pointer"],
    ] {
        let shell = with_bottlenecks(Shell::new().unprivileged(), &flags);
        let output = shell.run("tddrill -- ./slow client").ok();

        let findings = output.all("finding");
        let finding = findings
            .iter()
            .find(|finding| finding["path"][0] == "Blocked")
            .unwrap();
        assert_eq!(last_name(finding), "Network", "{output}");
        assert_eq!(
            finding["caller"]["line"],
            line_of(BOTTLENECKS, "read(socket, &byte")
        );
        assert!(
            finding
                .text("advice")
                .contains("waits on a socket, in ask_server, slow.c:")
        );

        let waits = output.all("wait");
        let wait = waits_of(&output, &waits, "ask_server")[0];
        assert_eq!(wait["call"], "read");
        assert!(
            wait["frames"].as_array().unwrap().contains(&"main".into()),
            "{wait}"
        );
    }
}

#[test]
fn callers_without_frame_pointers_are_found_above_a_library_that_has_them() {
    let shell = Shell::new();
    shell.compile("mixed", MIXED_FRAMES, &["-O2"]);
    let folded = shell.run("tdsample --waits --format folded -- ./mixed");
    folded.ok().prints(";main;run;serve;fetch;library_wait;");
}

#[test]
fn a_lock_is_found_although_some_thread_always_runs() {
    let shell = with_bottlenecks(Shell::new().unprivileged(), &[]);
    let output = shell.run("tddrill -- ./slow lock").ok();

    let findings = output.all("finding");
    let lock = findings
        .iter()
        .find(|finding| last_name(finding) == "Lock")
        .expect("a lock");
    assert_eq!(lock["caller"]["symbol"], "update_table");
    assert!(
        findings
            .iter()
            .all(|finding| last_name(finding) != "Imbalance"),
        "{output}"
    );

    // The last of the three waits for the other two.
    let waits = output.all("wait");
    let wait = waits_of(&output, &waits, "update_table")[0];
    assert!(
        wait.number("seconds") > 0.3 && wait["thread_count"] == 2,
        "{wait}"
    );
}

#[test]
fn workers_that_wait_for_work_are_no_bottleneck() {
    let shell = with_bottlenecks(Shell::new(), &[]);
    let output = shell.run("tddrill --software -- ./slow idle-pool").ok();

    for finding in output.all("finding") {
        assert!(
            ["User_Code", "CPU_Wait"].contains(&last_name(&finding)),
            "{output}"
        );
    }
    let waits = output.all("wait");
    assert_eq!(waits_of(&output, &waits, "await_work")[0]["kind"], "idle");
}

#[test]
fn an_event_loop_with_a_pipe_beside_its_eventfd_is_idle() {
    let shell = Shell::new();
    let source = "#include <poll.h>\n#include <sys/eventfd.h>\n#include <unistd.h>
        int main(void) {
            int ends[2];
            if (pipe(ends)) return 1;
            return poll((struct pollfd[]){{ends[0], POLLIN}, {eventfd(0, 0), POLLIN}}, 2, 300);
        }";
    shell.compile("loop", source, &[]);

    let output = shell.run("tdsample --waits -- ./loop").ok();
    assert_eq!(output.first("wait")["kind"], "idle", "{output}");
}

#[test]
#[ignore = "needs perf_event_open, and two CPUs"]
fn a_thread_with_most_of_a_job_is_imbalance() {
    let shell = with_bottlenecks(Shell::new().unprivileged(), &[]);
    let finding = shell
        .run("tddrill -- ./slow imbalance")
        .ok()
        .first("finding");
    assert_eq!(last_name(&finding), "Imbalance");
    assert_eq!(finding["caller"]["symbol"], "compute");
    assert!(finding.text("advice").contains("in compute, "), "{finding}");

    let on_one_cpu = shell.run("taskset -c 0 tddrill -- ./slow imbalance").ok();
    assert!(
        on_one_cpu
            .all("finding")
            .iter()
            .all(|finding| last_name(finding) != "Imbalance")
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn time_in_the_kernel_or_a_library_is_charged_to_the_programs_line() {
    let cases = [
        ("writes", "System_Calls", "write(file"),
        ("faults", "Page_Faults", "pages[at] = 1"),
        ("churn", "User_Code", "calloc(1"),
    ];
    for shell in [Shell::new(), Shell::new().unprivileged()] {
        let shell = with_bottlenecks(shell, &["-O2"]);
        for (mode, name, line) in cases {
            let output = shell.run(&format!("tddrill --software ./slow {mode}")).ok();

            // A busy machine may put `CPU_Wait` first.
            let findings = output.all("finding");
            let finding = findings.iter().find(|it| last_name(it) == name);
            let finding = finding.unwrap_or_else(|| panic!("no {name}: {output}"));
            assert_eq!(finding["caller"]["line"], line_of(BOTTLENECKS, line));
        }
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_profile_that_misses_short_processes_says_so_and_blames_no_line() {
    let line = "tddrill --software -- sh -c 'for i in $(seq 3000); do (:); done'";
    let output = Shell::new().run(line).ok().prints("gets no sample");
    for finding in output.all("finding") {
        let is_of_cpu_time = finding["path"][0] == "Kernel_Code";
        assert!(!is_of_cpu_time || finding["caller"].is_null(), "{finding}");
    }
}

fn with_ping_pong_and_work(shell: Shell) -> Shell {
    shell.compile("ping-pong", include_str!("../../fixtures/ping_pong.c"), &[]);
    shell.compile("work", include_str!("../../fixtures/work.c"), &[]);
    shell
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_clock_that_is_sampled_in_bursts_still_stands_for_all_the_time() {
    let shell = with_ping_pong_and_work(Shell::new());
    let line = "tddrill --software --debug -- sh -c './ping-pong 1 rate; ./work busy 1'";
    let output = shell.run(line).ok().says("in bursts");

    let [profile] = &output.all("profile")[..] else {
        panic!("{output}");
    };
    let time = output.first("time");
    let cpu_s = time.number("user_s") + time.number("kernel_s");
    let sampled_s = profile.number("period") / 1e9;
    assert!((0.3..3.0).contains(&(sampled_s / cpu_s)), "{output}");
    assert!(profile["coverage"].is_null(), "{profile}");
    output.find("hotspot", &[("symbol", "busy")]);
}

#[test]
#[ignore = "needs perf_event_open, and root"]
fn a_program_that_starts_between_bursts_has_its_names() {
    // Root has the clock on whole CPUs, where a stranger runs too.
    let program = "sh -c './ping-pong 1 rate; ./work busy 1'";
    let attached = format!("{program} & tddrill --software --debug -p $! -- sleep 2");
    let started = format!("tddrill --software --debug -- {program}");

    for (shell, is_root, line) in [
        (Shell::new(), true, &attached),
        (Shell::new(), true, &started),
        (Shell::new().unprivileged(), false, &attached),
    ] {
        let output = with_ping_pong_and_work(shell)
            .run(&format!(
                "cp work stranger; ./stranger busy 2 & {line}; wait"
            ))
            .ok()
            .says("in bursts");
        assert_eq!(output.stderr.contains("on whole CPUs"), is_root, "{output}");

        output.find("hotspot", &[("symbol", "busy")]);
        let modules = output.column("hotspot", "module");
        assert!(
            !modules.iter().any(|it| it.ends_with("stranger")),
            "{output}"
        );
    }
}

#[test]
fn waits_are_drawn_as_a_flame_graph_and_shown_in_each_format() {
    let shell = with_bottlenecks(Shell::new(), &[]);
    shell
        .run("tdsample --waits -o waits.jsonl -- ./slow client")
        .ok();
    for format in ["text", "html"] {
        shell
            .run(&format!("tdsample --format {format} <waits.jsonl"))
            .ok()
            .prints("ask_server");
    }

    let folded = shell
        .run("tdsample --waits --format folded -- ./slow client")
        .ok()
        .stdout;
    let stack = folded
        .lines()
        .find(|line| line.contains(";ask_server;"))
        .expect(&folded);
    let microseconds: f64 = stack.rsplit(' ').next().unwrap().parse().unwrap();
    assert!(microseconds > 500_000.0, "{folded}");

    // A lone wait is a time too, and no count of samples.
    shell
        .run("tdsample --waits --format svg -- sleep 0.5")
        .ok()
        .prints(" µs, 100");

    shell
        .run("tdsample --waits -o waits.data -- touch ran")
        .exits(2)
        .says("--format svg");
    assert!(!shell.path("ran").exists());
}

#[test]
#[ignore = "needs vpmu and root"]
fn with_counters_waiting_or_the_kernel_takes_the_headline() {
    let shell = with_bottlenecks(Shell::vpmu("spr", "dram-latency"), &["-O2"]);
    for (mode, headline) in [("client", "Network"), ("writes", "System_Calls")] {
        let output = shell.run(&format!("tddrill -- ./slow {mode}")).ok();
        let findings = output.all("finding");
        assert_eq!(findings[0]["pmu"], "software", "{output}");
        assert_eq!(last_name(&findings[0]), headline, "{output}");
        assert!(findings.iter().any(|it| it["pmu"] == "cpu"), "{output}");

        shell.write("saved.jsonl", &output.stdout);
        for format in ["text", "html"] {
            let page = shell.run(&format!("tdsample --format {format} <saved.jsonl"));
            let page = page.ok().stdout;
            let line = page.find("% · kernel ").expect(&page);
            let tree = page.rfind("Frontend_Bound").expect(&page);
            assert!(line < tree && page.contains(headline), "{page}");
        }
    }
}

#[test]
#[ignore = "needs vpmu and root"]
fn the_kernel_takes_the_headline_of_a_process_with_very_many_threads() {
    let source = "#include <fcntl.h>\n#include <pthread.h>\n#include <unistd.h>\n\
        char buffer[1 << 20];\n\
        void *rest(void *none) { pause(); return none; }\n\
        int main(void) {\n\
            pthread_t thread;\n\
            for (int i = 0; i < 300; i++) pthread_create(&thread, 0, rest, 0);\n\
            close(creat(\"ready\", 0600));\n\
            for (int zero = open(\"/dev/zero\", 0); read(zero, buffer, sizeof buffer) > 0;) {}\n\
        }";
    let shell = Shell::vpmu("spr", "dram-latency");
    shell.compile("many", source, &["-pthread"]);
    let script = "nice -n -19 ./many & until [ -e ready ]; do sleep 0.01; done; \
                  tdstat -p $! --timeout 500; kill $!";
    let output = shell.run(script).ok();

    // On a busy machine the process has too little of a CPU to be judged.
    let is_busy = output.first("time").number("cpus_busy") > 0.5;
    let leads = output.first("finding")["path"][0] == "Kernel_Code";
    assert_eq!(leads, is_busy, "{output}");
}

#[test]
#[ignore = "needs perf_event_open, and kernel.perf_event_paranoid=2"]
fn a_user_is_told_why_long_system_calls_have_no_line() {
    let shell = Shell::new().unprivileged();
    let copy = "dd if=/dev/urandom of=/dev/null bs=64M count=6 status=none";
    let output = shell.run(&format!("tddrill --software -- {copy}")).ok();
    output.prints("calls that are few and long");
}

#[test]
#[ignore = "needs the scheduler's accounts in /proc, and two seconds"]
fn threads_that_come_and_go_keep_their_waits() {
    let shell = Shell::new();
    let source = include_str!("../../fixtures/short_threads.c");
    shell.compile("short", source, &["-O2", "-pthread"]);
    let output = shell.run("tddrill -- sh -c './short >truth'").ok();
    assert_eq!(output.first("finding")["caller"]["symbol"], "request");

    let waits = output.all("wait");
    let seconds = |caller| -> f64 {
        let own = waits_of(&output, &waits, caller);
        own.iter().map(|wait| wait.number("seconds")).sum()
    };
    let share = 100.0 * seconds("request") / (seconds("request") + seconds("pause_main"));
    let truth: f64 = shell.read("truth").trim().parse().unwrap();
    assert!((share - truth).abs() < 7.0, "{share} for {truth}: {output}");
}
