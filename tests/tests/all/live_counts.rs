//! `tdstat` on this machine's own kernel, with software events.

use tests::{Shell, Values};

/// Each of `threads` threads waits for the file `go`, then touches 5000 fresh pages. Half of them start only then.
const TOUCH: &str = r#"
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
static void *touch(void *unused) {
    while (access("go", F_OK)) usleep(1000);
    char *pages = mmap(0, 5000 << 12, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, 5000 << 12, MADV_NOHUGEPAGE);
    for (int i = 0; i < 5000; i++) pages[i << 12] = 1;
    return unused;
}
int main(void) {
    pthread_t early, late;
    pthread_create(&early, 0, touch, 0);
    close(creat("ready", 0600));
    touch(0);
    pthread_create(&late, 0, touch, 0);
    pthread_join(early, 0);
    pthread_join(late, 0);
    close(creat("done", 0600));
}
"#;

const ATTACH: &str = "rm -f go ready done; ./touch & until [ -e ready ]; do sleep 0.01; done;";
const RELEASE: &str = "sh -c 'touch go; until [ -e done ]; do sleep 0.01; done'";

fn toucher() -> Shell {
    let shell = Shell::new();
    shell.compile("touch", &format!("#include <fcntl.h>{TOUCH}"), &[]);
    shell
}

#[test]
#[ignore = "needs perf, and root for CPUs"]
fn software_counts_agree_with_perf() {
    let shell = toucher().peers();
    let cases = [
        ("touch go;", "-- ./touch".into(), 15_000.0, 0.02),
        (ATTACH, format!("-p $! -- {RELEASE}"), 15_000.0, 0.02),
        (ATTACH, format!("-t $! -- {RELEASE}"), 10_000.0, 0.02),
    ];
    for (before, target, faults, tolerance) in cases {
        let ours = shell
            .run(&format!("{before} tdstat -e page-faults {target}"))
            .ok()
            .count("page-faults")
            .number("value");
        let perf = shell.run(&format!(
            "{before} perf stat -x, -o perf.csv -e page-faults {target} && tdstat --import perf.csv"
        ));
        let perf = perf.ok().count("page-faults").number("value");
        assert!(
            (ours / perf - 1.0).abs() < tolerance && (ours / faults - 1.0).abs() < 0.05,
            "{target}: {ours}, {perf}"
        );
    }
    let clock = shell
        .run("tdstat -C 0 -e cpu-clock,duration_time -- sleep 0.5")
        .ok();
    let seconds = clock.count("duration_time").number("value") / 1e9;
    assert!((clock.count("cpu-clock").number("value") / 1e3 / seconds - 1.0).abs() < 0.2);
}

#[test]
#[ignore = "needs perf_event_open"]
fn each_thread_has_its_own_count() {
    let output = toucher()
        .run(&format!(
            "{ATTACH} tdstat --per-thread -e page-faults -p $! -- {RELEASE}"
        ))
        .ok();
    let counts: Vec<_> = output
        .all("count")
        .into_iter()
        .filter(|count| count["value"].as_f64() >= Some(5000.0))
        .collect();
    assert!(
        counts.len() >= 2
            && counts
                .iter()
                .all(|count| count.text("scope").starts_with("touch-")),
        "{output}"
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_note_tells_of_the_work_of_threads_that_were_never_found() {
    let output = Shell::new()
        .run("tdstat --per-thread -e page-faults -- sh -c 'seq 300 | xargs -n1 /bin/true'")
        .ok();
    assert!(
        output
            .note("missed-threads")
            .text("message")
            .contains("% of the CPU time")
    );
}

#[test]
#[ignore = "needs perf_event_open, and root to become another user"]
fn a_note_tells_when_the_kernel_takes_the_counters_off_a_program() {
    let shell = Shell::new().unprivileged();
    shell.compile("work", include_str!("../../fixtures/work.c"), &[]);
    // A program that its user may not read is guarded like a set-user-ID one.
    let output = shell
        .run("cp work guarded; chmod 111 guarded; tdstat -e task-clock -- ./guarded busy 0.1")
        .ok();
    assert!(
        output
            .note("missed-time")
            .text("message")
            .contains("not counted")
    );
    let output = shell.run("tdstat -e task-clock -- ./work busy 0.1").ok();
    assert!(
        output
            .all("note")
            .iter()
            .all(|note| note["code"] != "missed-time"),
        "{output}"
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn intervals_add_up_to_the_whole() {
    let output = toucher()
        .run("tdstat -I 20 -e page-faults -- sh -c 'sleep 0.1; touch go; ./touch'")
        .ok();
    let intervals: Vec<_> = output
        .all("count")
        .into_iter()
        .filter(|count| !count["time_s"].is_null())
        .collect();
    let sum: f64 = intervals
        .iter()
        .filter_map(|count| count["value"].as_f64())
        .sum();
    assert!(
        intervals.len() > 1 && sum == output.count("page-faults").number("value"),
        "{output}"
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_control_channel_brackets_a_region() {
    let shell = toucher();
    let region = "./touch; echo enable >ctl; read -r _ <ack; ./touch; echo disable >ctl; read -r _ <ack; ./touch";
    let script = format!(
        "touch go; mkfifo ctl ack; tdstat -D -1 --control fifo:ctl,ack -e page-faults -- sh -c '{region}'"
    );
    let faults = shell.run(&script).ok().count("page-faults").number("value");
    assert!((15_000.0..16_000.0).contains(&faults), "{faults}");
}

#[test]
fn the_times_of_a_run_are_those_of_the_part_that_was_counted() {
    let shell = Shell::new();
    shell.compile("work", include_str!("../../fixtures/work.c"), &[]);
    let region = "./work busy 0.3; echo enable >ctl; read -r _ <ack; ./work busy 0.05; echo stop >ctl; sleep 600";
    let script = format!(
        "mkfifo ctl ack; tdstat -D -1 --control fifo:ctl,ack -e duration_time -- sh -c '{region}'"
    );
    let output = shell.run(&script).ok();
    let run = output.first("run");
    let times = &run["repeats"][0];

    // The work is set in CPU seconds, so load cannot take the second part to the size of the first.
    let cpu_s = times.number("user_s") + times.number("system_s");
    assert!((0.03..0.3).contains(&cpu_s), "{output}");
    assert_ne!(run["timed_out"], true, "{output}");
}

#[test]
fn each_run_reads_a_file_on_stdin_anew_and_a_pipe_is_read_once() {
    let shell = Shell::new();
    let repeat = "tdstat -r3 -e duration_time -- sh -c 'cat >>seen'";
    shell
        .run(&format!(
            "printf 'a\\nb\\n' >input; {{ read -r _; {repeat}; }} <input; tr -d '\\n' <seen >&2"
        ))
        .ok()
        .says("bbb");
    let piped = shell
        .run(&format!(
            "{{ echo a; touch full; }} | {{ until [ -e full ]; do sleep 0.01; done; {repeat}; }}"
        ))
        .ok();
    piped.note("stdin-used-up");
    assert_eq!(piped.first("run").number("runs"), 1.0);
}

#[test]
fn a_pipe_ends_the_repeats_only_if_the_command_emptied_it() {
    let runs = |feed: &str, command: &str| {
        let feed = format!("until [ -e started ]; do sleep 0.01; done; {feed}");
        let repeat = format!("tdstat -r3 -e duration_time -- sh -c 'touch started; {command}'");
        let output = Shell::new().run(&format!("{{ {feed}; }} | {repeat}")).ok();
        let notes = ["stdin-used-up", "stdin-shared"].map(|code| output.stdout.contains(code));
        (output.first("run").number("runs"), notes)
    };
    assert_eq!(runs("echo late", "cat"), (1.0, [true, false]));
    assert_eq!(runs("true", "cat"), (3.0, [false, false]));
    assert_eq!(runs("seq 9", "read -r _"), (3.0, [false, true]));
    assert_eq!(runs("seq 9 || true", "true"), (3.0, [false, false]));
}

#[test]
fn a_run_that_ends_within_the_delay_says_so() {
    let output = Shell::new().run("tdstat -D 60000 -- true").ok();
    assert!(
        output
            .note("short-run")
            .text("message")
            .contains("before counting began")
    );
}

#[test]
fn repeats_give_their_mean_and_spread() {
    let output = Shell::new()
        .run("tdstat -r3 -e duration_time -- sh -c 'echo >>n; sleep 0.0$(wc -l <n)'")
        .ok();
    let (run, count) = (output.first("run"), output.count("duration_time"));
    let repeats: Vec<_> = count["repeats"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|value| value.as_f64())
        .collect();
    assert_eq!((run.number("runs"), repeats.len()), (3.0, 3));
    assert!((repeats.iter().sum::<f64>() / 3.0 / count.number("value") - 1.0).abs() < 1e-4);
    assert!(count.number("error") > 0.0);
}

#[test]
fn a_failed_repeat_ends_the_series_and_stays_out_of_the_mean() {
    let run = Shell::new()
        .run("tdstat -r5 --software -- sh -c 'echo >>n; [ $(wc -l <n) -lt 3 ]'")
        .exits(1)
        .first("run");
    assert_eq!(run["repeats"].as_array().unwrap().len(), 2);
}

#[test]
fn a_node_is_described_under_any_of_its_names() {
    let shell = Shell::new();
    assert_eq!(
        shell
            .run("tdstat --model spr --describe tma_dram_bound")
            .ok()
            .first("metric")["name"],
        "L3_Miss_Bound"
    );
    shell
        .run("tdstat --model spr --describe Memory_Bound --format text")
        .ok()
        .prints("Advice");
    shell
        .run("tdstat --model spr --describe Memory_Bund")
        .exits(1)
        .says("Memory_Bound");
}
