//! Sampling on this machine's own kernel.

use super::{HOT, assert_heavy_leads, hotspot, with_hot};
use tests::{Output, Shell, Values};

#[test]
#[ignore = "needs perf_event_open"]
fn the_pipeline_ends_in_lines_for_any_user() {
    for shell in [Shell::new(), Shell::new().unprivileged()] {
        let output = with_hot(shell)
            .run("tddrill -- ./hot plain 0.2 | tdsample -- ./hot plain 0.3")
            .ok();
        assert_eq!(output.column("run", "tool"), ["tddrill", "tdsample"]);
        assert!(output.first("finding")["path"].is_array());
        assert_heavy_leads(&output);
        let line = &hotspot(&output, "heavy")["lines"][0];
        assert!(line.text("text").ends_with("// the hot line"), "{line}");
        assert_eq!(
            HOT.lines()
                .nth(line.number("line") as usize - 1)
                .unwrap()
                .trim(),
            line.text("text")
        );
        assert_eq!(line.text("inlined"), "churn");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn threads_children_and_exec_are_followed() {
    let shell = with_hot(Shell::new());
    for kind in ["threads", "fork"] {
        assert_heavy_leads(&shell.run(&format!("tdsample -- ./hot {kind} 0.2")).ok());
    }
    shell.compile("next", HOT, &["-no-pie", "-Dheavy=later", "-ldl"]);
    let output = shell.run("tdsample -- ./hot exec 0.1 ./next").ok();
    assert!(
        hotspot(&output, "light").text("module").ends_with("/hot"),
        "{output}"
    );
    assert!(
        hotspot(&output, "later").text("module").ends_with("/next"),
        "{output}"
    );
}

/// Runs a tool on `workers`, whose pid follows these words, for as long as that works.
fn attached_to_workers(tool: &str) -> Output {
    let shell = Shell::new();
    shell.compile("workers", include_str!("../../../fixtures/workers.c"), &[]);
    let script = format!(
        "mkfifo go done; coproc ./workers; pid=$COPROC_PID; trap 'kill $pid' EXIT
         read -u ${{COPROC[0]}}; {tool} $pid -- sh -c 'echo >go; read -r _ <done'"
    );
    shell.run(&script).ok()
}

/// The samples of `worker` and of `bystander`.
fn samples_of_workers(output: &Output) -> [f64; 2] {
    let hotspots = output.all("hotspot");
    ["worker", "bystander"].map(|symbol| {
        let found = hotspots.iter().find(|hotspot| hotspot["symbol"] == symbol);
        found.map_or(0.0, |hotspot| hotspot.number("samples"))
    })
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_running_process_is_sampled_in_all_threads() {
    let output = attached_to_workers("tdsample -e page-faults -c 1 -p");
    assert_eq!(samples_of_workers(&output), [3000.0, 1000.0], "{output}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_thread_is_followed_into_its_workers_and_no_further() {
    let output = attached_to_workers("tdsample -e page-faults -c 1 -t");
    assert_eq!(samples_of_workers(&output), [3000.0, 0.0], "{output}");

    let output = attached_to_workers("tddrill -t");
    let [worker, bystander] = samples_of_workers(&output);
    assert!(worker > 0.0 && bystander == 0.0, "{output}");
}

#[test]
#[ignore = "needs root"]
fn all_cpus_and_the_kernel_are_sampled() {
    let shell = with_hot(Shell::new());
    let output = shell.run("tdsample -a -- ./hot plain 0.2").ok();
    assert!(hotspot(&output, "heavy").number("samples") > 100.0);
    let output = shell
        .run("tdsample -C 0 -- taskset -c 0 ./hot plain 0.2")
        .ok();
    assert!(hotspot(&output, "heavy").number("samples") > 100.0);
    shell
        .run("tdsample --kernel -o run.data -- dd if=/dev/urandom of=/dev/null bs=1M count=30")
        .ok();
    let import = |before: &str| {
        shell
            .run(&format!("{before} tdsample --import run.data"))
            .ok()
            .all("hotspot")
    };
    let hotspots = import("HOME=/dev/null");
    assert_eq!(hotspots[0].text("module"), "[kernel.kallsyms]");
    assert!(
        std::fs::read_to_string("/proc/kallsyms")
            .unwrap()
            .contains(&format!(" {}\n", hotspots[0].text("symbol")))
    );
    // The copy of the symbols, whole or damaged, changes nothing.
    assert_eq!(
        import("test $(stat -c %a home/.cache/tdtools/kallsyms) = 600 &&"),
        hotspots
    );
    assert_eq!(
        import("truncate -s 9999 home/.cache/tdtools/kallsyms &&"),
        hotspots
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn stacks_reach_main_with_and_without_frame_pointers() {
    let shell = with_hot(Shell::new());
    shell.compile("bare", HOT, &["-fomit-frame-pointer", "-ldl"]);
    let output = shell.run("tdsample -g -- ./hot plain 0.2").ok();
    assert!(
        output
            .first("stack")
            .texts("frames")
            .ends_with(&["main", "both", "heavy", "churn"]),
        "{output}"
    );
    let output = shell
        .run("tdsample --call-graph dwarf -- ./bare buffer 0.2")
        .ok();
    let frames = ["main", "under_buffer", "both", "heavy", "churn"];
    assert!(
        output.first("stack").texts("frames").ends_with(&frames),
        "{output}"
    );
    let cut = shell
        .run("tdsample --call-graph dwarf,512 -- ./bare buffer 0.1")
        .ok()
        .note("stacks-cut");
    assert!(cut.text("fix").contains("dwarf,65528"));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs perf_event_open"]
fn stacks_reach_main_from_a_signal_handler_with_either_kind_of_table() {
    let source = r#"#include <signal.h>
        __attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 200000000; i++) {} }
        void handler(int signal) { spin(); asm(""); }
        __attribute__((noinline)) void sender(void) { raise(SIGUSR1); asm(""); }
        int main(void) { signal(SIGUSR1, handler); sender(); return 0; }"#;
    let shell = Shell::new();
    for tables in [
        "-fasynchronous-unwind-tables",
        "-fno-asynchronous-unwind-tables",
    ] {
        shell.compile("app", source, &["-fomit-frame-pointer", tables]);
        let stack = shell
            .run("tdsample -e cpu-clock:u --call-graph dwarf -- ./app")
            .ok()
            .first("stack");
        let frames = stack.texts("frames").join(";");
        assert!(
            frames.contains(";main;sender;") && frames.ends_with(";handler;spin"),
            "{frames}"
        );
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_flame_graph_gets_its_stacks_by_the_method_that_suits_the_program() {
    let shell = with_hot(Shell::new());
    shell.compile("bare", HOT, &["-fomit-frame-pointer", "-ldl"]);
    let frame_pointers = shell
        .run("tdsample --format folded -- ./hot plain 0.1")
        .ok()
        .prints("main;both;heavy;churn ");
    // DWARF stacks are taken at a quarter of the rate.
    let weights = frame_pointers
        .stdout
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
    assert!(weights.sum::<u64>() > 200, "{frame_pointers}");
    if cfg!(target_arch = "x86_64") {
        shell
            .run("tdsample --format folded -- ./bare plain 0.1")
            .ok()
            .prints("main;both;heavy;churn ");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_program_that_may_not_be_observed_does_not_make_us_spin() {
    // The kernel treats a program that cannot be read like a set-uid one.
    let script = "cp /bin/sleep . && chmod 111 sleep; TIMEFORMAT='%U %S'; { time tdsample -- ./sleep 2 &>out; } 2>&1";
    let output = Shell::new().unprivileged().run(script).ok();
    let cpu_seconds: f64 = output
        .stdout
        .split_whitespace()
        .map(|time| time.parse::<f64>().unwrap())
        .sum();
    assert!(cpu_seconds < 0.7, "{output}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn soft_limits_are_raised_for_us_and_not_for_the_workload() {
    let workload = r#"sh -c 'ulimit -l; awk "/locked/ { print \$4 == \$5 }" /proc/$PPID/limits'"#;
    Shell::new()
        .run(&format!("ulimit -Sl 4; tdsample -- {workload}"))
        .ok()
        .says("4\n1\n");
}

#[test]
#[ignore = "needs root"]
fn a_library_that_was_deleted_is_named_through_its_process() {
    let shell = Shell::new();
    shell.compile("libhot.so", HOT, &["-shared", "-fPIC", "-ldl"]);
    shell.compile("app", "", &["./libhot.so"]);
    let script =
        "coproc ./app threads 60; pid=$COPROC_PID; trap 'kill $pid' EXIT; read -u ${COPROC[0]}
                  rm libhot.so; tdsample -e cpu-clock -p $pid --timeout 500";
    assert!(
        hotspot(&shell.run(script).ok(), "heavy")
            .text("module")
            .contains("libhot.so")
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn code_without_lines_is_told_also_beside_code_that_has_them() {
    let shell = Shell::new();
    shell.compile("hot.o", HOT, &["-c", "-g0"]);
    shell.compile(
        "mixed",
        "int described(void) { return 1; }",
        &["hot.o", "-ldl"],
    );
    assert!(
        shell
            .run("tdsample -- ./mixed plain 0.1")
            .ok()
            .note("no-lines")
            .text("message")
            .contains("mixed")
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_period_gives_the_number_of_samples() {
    let shell = with_hot(Shell::new());
    let profile = shell
        .run("tdsample -e page-faults -c 1 -- ./hot plain 0")
        .ok()
        .first("profile");
    assert!(
        profile.number("samples") > 10.0 && profile["samples"] == profile["period"],
        "{profile}"
    );
    let profile = shell
        .run("evgen --sample cpu-clock | tdsample -F 100 -- ./hot plain 0.1")
        .ok()
        .first("profile");
    assert_eq!(profile.number("period") / profile.number("samples"), 1e7);
}

#[test]
#[ignore = "needs perf_event_open"]
fn limits_of_rate_and_locked_memory_are_met_by_stepping_down() {
    let shell = with_hot(Shell::new().unprivileged());
    shell
        .run("tdsample -e cpu-clock -F 100000000 -- ./hot plain 0")
        .ok()
        .note("rate-limited");
    let output = shell
        .run("ulimit -l $((300 * $(getconf _NPROCESSORS_ONLN))); tdsample --call-graph dwarf -- ./hot plain 0.1")
        .ok();
    output.note("small-ring");
    hotspot(&output, "heavy");
}

#[test]
#[ignore = "needs perf_event_open"]
fn no_samples_is_said_plainly() {
    let output = Shell::new()
        .run("tdsample -e page-faults -c 100000000 -- true")
        .ok();
    assert!(
        output
            .note("no-samples")
            .text("message")
            .contains("did not occur")
    );
    assert!(output.all("hotspot").is_empty());
}

#[test]
#[ignore = "needs perf_event_open"]
fn an_event_of_the_kernel_is_said_not_to_fire_in_user_mode() {
    let shell = with_hot(Shell::new());
    for options in [
        "-e context-switches:u",
        "--user -e cpu-clock,cpu-migrations",
    ] {
        let output = shell
            .run(&format!("tdsample {options} -- ./hot plain 0.1"))
            .ok();
        assert!(
            output
                .note("no-samples")
                .text("message")
                .contains("happens in the kernel"),
            "{output}"
        );
        assert!(!output.stdout.contains("for longer"), "{output}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_workload_waits_for_a_measurement_before_it_and_for_no_other_writer() {
    let shell = Shell::new();
    shell.run("ln -s $(command -v tddrill) other-name").ok();
    let first = "sh -c 'sleep 0.3; touch ended'";
    for upstream in [
        format!("tddrill -- {first}"),
        format!("tddrill -- {first} | tee saved"),
        format!("tddrill {first}"),
        format!("tddrill --format json -- {first}"),
        format!("./other-name -- {first}"),
    ] {
        let second = "tdsample -e cpu-clock -- sh -c 'rm ended && cat >given'";
        let output = shell.run(&format!("{upstream} | {second}")).ok();
        assert_eq!(output.column("run", "tool"), ["tddrill", "tdsample"]);
        assert_eq!(shell.read("given"), "");
    }

    shell.run("mkfifo back").ok();
    for writer in [
        "cat back",
        "grep -v tdstat back",
        "tdstat -o run.jsonl -- cat back",
    ] {
        let output = shell
            .run(&format!(
                "{writer} | tdsample -e cpu-clock -- sh -c 'echo hello >back; cat'"
            ))
            .ok();
        assert_eq!(output.says("hello").column("run", "tool"), ["tdsample"]);
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_workload_is_not_started_after_a_failure_or_without_a_selection() {
    let shell = Shell::new();
    shell
        .run("tddrill -- sh -c 'exit 3' >run; tdsample -- touch started <run")
        .exits(3)
        .note("not-sampled");
    shell
        .run("echo | tdsample -- touch started")
        .exits(2)
        .says("-e cycles");
    shell
        .run("printf '\\n{\"type\":' | tdsample -- touch started")
        .exits(2)
        .says("line 2");
    shell
        .run("tdsample -e cpu-clok -- touch started")
        .exits(2)
        .says("cpu-clock");
    shell
        .run("tdsample -o missing/out.svg -- touch started")
        .says("missing/out.svg");
    assert!(!shell.path("started").exists());
    shell.run("tdsample -- ./absent").exits(127);
    shell
        .run("tdsample -- sh -c 'exit 7'")
        .exits(7)
        .first("profile");
    shell
        .run("echo given | tdsample -e cpu-clock -- cat")
        .ok()
        .says("given");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_signal_or_a_timeout_gives_the_result_so_far() {
    let shell = with_hot(Shell::new());
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        let workload = format!("sh -c './hot plain 0.2; kill -{signal} $PPID $$; exec sleep 60'");
        assert_heavy_leads(&shell.run(&format!("tdsample -- {workload}")).exits(status));
    }
    shell
        .run("tdsample --timeout 100 -- ./hot plain 600")
        .ok()
        .first("profile");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let shell = with_hot(Shell::new());
    assert_eq!(
        shell
            .run("tdsample -e page-faults -- ./hot plain 0.1 | true")
            .ok()
            .stderr,
        ""
    );
    for format in ["json", "folded", "svg", "perf"] {
        let output = shell.run(&format!(
            "TMPDIR=. tdsample --format {format} -- ./hot plain 0.05 >/dev/full"
        ));
        assert_ne!(output.says("No space left").status, 0);
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_storm_of_forks_and_a_daemon_neither_lose_samples_nor_hold_us() {
    let workload = "(setsid sleep 20 >/dev/null 2>&1 & echo $! >daemon); for i in $(seq 100); do ./hot plain 0.004 & done; wait";
    let shell = with_hot(Shell::new());
    // The daemon can be killed only if it was not waited for.
    let output = shell
        .run(&format!(
            "tdsample -- sh -c '{workload}' && kill $(cat daemon)"
        ))
        .ok();
    assert!(
        hotspot(&output, "heavy").number("samples") > 500.0,
        "{output}"
    );
    // All records together fit one ring, so none is lost however late we come to read it.
    assert_eq!(output.first("profile")["lost"], 0);
}

#[test]
#[ignore = "needs perf_event_open"]
fn samples_that_are_lost_while_we_are_stopped_are_told_also_of_a_file() {
    let workload = "sh -c 'kill -STOP $PPID; ./hot buffer 0.5; kill -CONT $PPID; ./hot plain 0.2'";
    let shell = with_hot(Shell::new());
    shell
        .run(&format!(
            "tdsample --call-graph dwarf,65528 -o run.data -- {workload}"
        ))
        .ok()
        .says("samples were lost");
    assert!(
        shell
            .run("tdsample --import run.data")
            .ok()
            .first("profile")
            .number("lost")
            > 100.0
    );
}

#[test]
fn an_empty_pipe_points_at_the_tool_before() {
    Shell::new()
        .run("tddrill -- ./missing | tdsample -- true || exit 2")
        .exits(2)
        .says("a tool that failed")
        .says("-e cycles");
}
