//! `tdsample --baseline`.

use serde_json::{Value, json};
use tests::{Output, Shell, Values};

/// A saved profile of the CPU clock at 1,000 Hz, from stacks such as `main;f` and their samples.
fn saved(module: &str, stacks: &[(String, u64)]) -> String {
    let total: u64 = stacks.iter().map(|(_, samples)| samples).sum();
    let mut records = vec![json!({"type": "profile", "precise_ip": 0, "lost": 0,
        "samples": total, "period": total * 1_000_000})];
    for (stack, samples) in stacks {
        let frames: Vec<_> = stack.split(';').collect();
        let share = 100.0 * *samples as f64 / total as f64;
        records.push(
            json!({"type": "hotspot", "symbol": frames.last(), "module": module,
            "samples": samples, "share": share}),
        );
        records
            .push(json!({"type": "stack", "frames": frames, "samples": samples, "share": share}));
    }
    for record in &mut records {
        record["event"] = "cpu-clock".into();
        record["pmu"] = "software".into();
    }
    with_run(records)
}

fn with_run(mut records: Vec<Value>) -> String {
    records.push(json!({"type": "run", "tool": "tdsample", "exit_code": 0}));
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// Ten functions beneath two callers, each with so many samples.
fn ten(samples: impl Fn(usize) -> u64) -> Vec<(String, u64)> {
    let stack = |n: usize| format!("main;{};f{n}", if n == 3 { "load" } else { "work" });
    (0..10).map(|n| (stack(n), samples(n))).collect()
}

fn compare(before: &str, after: &str, options: &str) -> Output {
    let shell = Shell::new();
    shell.write("before", before);
    shell.write("after", after);
    shell.run(&format!("tdsample --baseline before {options} <after"))
}

/// The names of the significant changes of one kind, in their order.
fn named(output: &Output, kind: &str) -> Vec<String> {
    let mut changes = output.all("change");
    changes.retain(|change| change["kind"] == kind && change["significant"] == true);
    changes.iter().map(|it| it.text("name").into()).collect()
}

#[test]
fn the_function_that_gained_time_is_named_with_its_caller() {
    let before = saved("/a/old", &ten(|_| 1000));
    let after = saved("/b/new", &ten(|n| if n == 3 { 1300 } else { 1000 }));
    let output = compare(&before, &after, "").ok();

    let first = output.first("change");
    assert_eq!(
        ["symbol", "module", "unit"].map(|it| first.text(it)),
        ["f3", "/b/new", "seconds"]
    );
    assert_eq!(["before", "after"].map(|it| first.number(it)), [1.0, 1.3]);
    assert!((0.1..0.2).contains(&first.number("error")), "{output}");
    assert_eq!(
        [named(&output, "function"), named(&output, "caller")],
        [["f3"], ["load"]]
    );

    for format in ["text", "markdown", "html"] {
        compare(&before, &after, &format!("--format {format}"))
            .prints("Slower: f3 (1.00 s to 1.30 s, +30.0%).")
            .prints("Callers");
    }
    compare(&after, &before, "").prints("Faster: f3 ");
}

#[test]
fn functions_that_hardly_scatter_need_few_samples() {
    let after = saved("app", &ten(|n| if n == 3 { 78 } else { 60 }));
    let output = compare(&saved("app", &ten(|_| 60)), &after, "");
    assert_eq!(named(&output, "function"), ["f3"]);
}

#[test]
fn drift_and_chance_name_nothing_and_more_work_everywhere_does() {
    let before = saved("app", &ten(|_| 1000));
    let drifted = saved("app", &ten(|n| 1100 + 10 * n as u64));
    compare(&before, &drifted, "").prints("Nothing changed beyond its noise. Most functions");

    let few = [10, 18].map(|samples| saved("app", &ten(|n| if n == 0 { samples } else { 10 })));
    compare(&few[0], &few[1], "").prints("Nothing changed");

    let doubled = compare(&before, &saved("app", &ten(|_| 2000)), "");
    assert_eq!(named(&doubled, "function").len(), 10);
}

#[test]
fn functions_are_matched_across_a_rebuild() {
    let profile = |module, names: [&str; 5]| saved(module, &names.map(|it| (it.into(), 500)));
    let before = profile(
        "v1",
        ["sort.isra.0", "v1+0x4a30", "JS:~run", "a.colder", "gone"],
    );
    let after = profile(
        "v2",
        ["sort.part.2", "v2+0x5b00", "JS:*run", "a.colder", "fresh"],
    );

    let output = compare(&before, &after, "").ok();
    assert_eq!(named(&output, "function"), ["fresh", "gone"]);
    assert_eq!(
        output.column("change", "name")[2..],
        ["JS:run", "[unnamed]", "a.colder", "sort"]
    );
}

#[test]
fn a_profile_of_a_part_of_the_run_is_scaled_to_the_whole() {
    let part = saved("app", &ten(|_| 250)).replace("\"lost\"", "\"coverage\":0.25,\"lost\"");
    compare(&part, &saved("app", &ten(|_| 1000)), "").prints("Nothing changed");
}

#[test]
fn a_build_without_frame_pointers_takes_no_time_from_the_callers() {
    let mut flat: Vec<_> = (0..10).map(|n| (format!("f{n}"), 1000)).collect();
    flat.push(("f0;interrupt".into(), 1));
    let output = compare(&saved("app", &ten(|_| 1000)), &saved("app", &flat), "");
    assert!(named(&output, "caller").is_empty(), "{output}");
}

#[test]
fn a_side_that_may_lack_work_is_told() {
    let whole = saved("app", &ten(|_| 100));
    let with = |fields: &str| whole.replace(r#""exit_code":0"#, fields);
    let failed = with(r#""exit_code":3"#);
    compare(&failed, &whole, "").prints("The baseline's run failed");
    compare(&whole, &failed, "").prints("This run failed");

    let window = |seconds| with(&format!(r#""target_kind":"tasks","elapsed_s":{seconds}"#));
    compare(&window(10), &window(5), "").prints("observed for 10.00 s and this run for 5.00 s");
    assert!(
        !compare(&window(5), &window(5), "")
            .stdout
            .contains("runs-differ")
    );
}

#[test]
fn a_baseline_may_be_compressed() {
    let shell = Shell::new();
    shell.write("old.jsonl", saved("app", &[("main;f".into(), 100)]));
    shell.write("new.jsonl", saved("app", &[("main;f".into(), 300)]));

    let script = "gzip old.jsonl && tdsample --baseline old.jsonl.gz --format folded <new.jsonl";
    assert_eq!(shell.run(script).ok().stdout, "main;f 100000 300000\n");
}

#[test]
fn the_flame_graph_has_both_sides() {
    let before = saved("app", &[("main;<a>".into(), 100), ("main;b".into(), 100)]);
    let after = saved("app", &[("main;<a>".into(), 300), ("main;b".into(), 50)]);

    let folded = compare(&before, &after, "--format folded").ok().stdout;
    assert_eq!(folded, "main;<a> 100000 300000\nmain;b 100000 50000\n");
    compare(&before, &after, "--format svg")
        .ok()
        .prints("<title>&lt;a&gt; (300,000 µs, 85.71%; +57.14%)</title>");
    compare(&before, &after, "--format pprof").exits(2);
}

#[test]
fn waits_are_compared_by_kind_call_and_caller() {
    let waits = |seconds: f64| {
        let wait = |symbol, seconds| {
            json!({"type": "wait", "kind": "sleep", "call": "poll", "seconds": seconds,
                "caller": {"symbol": symbol, "module": "app"}})
        };
        with_run(vec![wait("nap", 1.0), wait("query", seconds)])
    };
    let output = compare(&waits(0.2), &waits(0.3), "").ok();
    assert_eq!(named(&output, "wait"), ["sleep (poll) in query"]);
    assert_eq!(output.first("change")["symbol"], "query");
}

#[test]
fn a_wait_that_changed_most_comes_before_the_functions() {
    let drilled = |seconds: f64| {
        let wait = json!({"type": "wait", "kind": "lock", "call": "futex", "seconds": seconds});
        format!("{wait}\n") + &saved("app", &ten(|_| 100))
    };
    let first = |seconds| compare(&drilled(1.0), &drilled(seconds), "").first("change");
    assert_eq!(first(2.0)["kind"], "wait");
    assert_eq!(first(1.0)["kind"], "function");
}

#[test]
fn a_bad_baseline_is_an_error_before_the_workload_starts() {
    let (shell, good) = (Shell::new(), saved("app", &ten(|_| 100)));
    let without_run = &good[..good.trim_end().rfind('\n').unwrap()];
    for (content, options, cause) in [
        (without_run, "", "cut off"),
        (&with_run(Vec::new()), "", "no samples"),
        (&good, "--waits", "no waits"),
        (&good, "-o file", "would overwrite"),
        ("PERFILE2", "", "cut off"),
        ("12.5,msec,task-clock\n", "", "file: it holds no records"),
    ] {
        shell.write("file", content);
        let script = format!("tdsample --baseline file {options} -- touch started");
        shell.run(&script).exits(2).says(cause);
    }
    assert!(!shell.path("started").exists());
}

#[test]
fn another_event_and_several_runs_are_told() {
    let profile = saved("app", &ten(|_| 100));
    compare(&profile.replace("cpu-clock", "cycles:P"), &profile, "")
        .ok()
        .prints("Sample with -e cycles.");

    let appended = saved("app", &ten(|_| 900)) + &profile;
    let output = compare(&appended, &profile, "").prints("Nothing changed");
    output.note("baseline-runs");
}

/// `steady` burns 0.05 s, and `grown` burns and then sleeps for the seconds of the argument.
const GROWING: &str = r#"
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#define BURN(seconds) for (clock_t end = clock() + (seconds) * CLOCKS_PER_SEC; clock() < end;) \
    for (volatile int i = 0; i < 200000; i++) {}
__attribute__((noinline)) void steady(void) { BURN(0.05) }
__attribute__((noinline)) void grown(double seconds) { BURN(seconds) usleep(seconds * 1e6); }
int main(int argc, char **argv) { steady(); grown(atof(argv[1])); }"#;

#[test]
#[ignore = "needs perf events"]
fn a_live_run_and_a_recording_are_compared_with_either() {
    let shell = Shell::new();
    shell.compile("old", GROWING, &[]);
    shell.compile("new", GROWING, &["-fno-omit-frame-pointer"]);
    let sample = "tdsample -e cpu-clock:u";
    shell
        .run(&format!("{sample} -g -o old.jsonl -- ./old 0.02"))
        .ok();
    shell
        .run(&format!("{sample} -o old.data -- ./old 0.02"))
        .ok();
    shell
        .run(&format!("{sample} -o new.data -- ./new 0.4"))
        .ok();

    for script in [
        &format!("{sample} --baseline old.jsonl -- ./new 0.4"),
        "tdsample --baseline old.data --import new.data",
        "tdsample --baseline <(cat old.data) --import new.data",
    ] {
        let output = shell.run(script).ok();
        assert_eq!(named(&output, "function")[0], "grown", "{output}");
    }
}

#[test]
#[ignore = "needs perf events"]
fn the_baselines_event_is_sampled_unless_another_is_named() {
    let shell = Shell::new();
    shell
        .run("tdsample -e page-faults -c1 -o old.jsonl -- true")
        .ok();
    let output = shell.run("tdsample --baseline old.jsonl -c1 -- true").ok();
    assert_eq!(output.first("change")["unit"], "page-faults", "{output}");
}

#[test]
#[ignore = "needs a kernel that shows a blocked thread's system call and stack"]
fn a_baseline_of_waits_has_the_waits_measured() {
    let shell = Shell::new();
    shell.compile("app", GROWING, &[]);
    shell.run("tdsample --waits -o old.jsonl -- ./app 0").ok();
    let output = shell.run("tdsample --baseline old.jsonl -- ./app 0.6").ok();
    assert_eq!(output.first("change")["symbol"], "grown", "{output}");
}
