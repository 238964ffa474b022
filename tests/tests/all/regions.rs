//! The regions that a command marks.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};
use shared::probe::regions::Tracker;
use std::{collections::BTreeMap, env, path::Path, process::Command};
use tests::{Output, Shell, Values, parsers};

const APPEND: &str = r#"sh -c 'cat marks >>"$TDTOOLS_MARKS"'"#;

/// Runs a tool on a command that writes these marks, with times in nanoseconds.
fn marked(tool: &str, marks: &str) -> Output {
    let shell = Shell::new();
    shell.write("marks", marks);
    shell.run(&format!("{tool} -- {APPEND}")).ok()
}

fn region(output: &Output, name: &str) -> Value {
    output.find("region", &[("name", name)])
}

/// A region's calls, and its time in nanoseconds.
fn sums(output: &Output, name: &str) -> (u64, u64) {
    let region = region(output, name);
    (
        region.number("calls") as u64,
        (1e9 * region.number("seconds")).round() as u64,
    )
}

/// A shell in whose folder the snippets are.
fn with_snippets() -> Shell {
    let shell = Shell::new();
    tests::copy_region_snippets(&shell);
    shell
}

const NESTED: &str = "100 7 +load all\n110 8 +parse\n120 7 +parse\n130 7 +parse\n140 7 -\n150 7 -\n200 7 -\n310 8 -\n";

#[test]
fn regions_nest_in_each_thread() {
    for tool in ["tdstat", "tdstat -r2", "tddrill", "tdsample --waits"] {
        let output = marked(tool, NESTED);
        assert_eq!(
            output.column("region", "name"),
            ["parse", "load all"],
            "{output}"
        );
        assert_eq!(sums(&output, "load all"), (1, 100));
        assert_eq!(region(&output, "load all")["own_seconds"], 70e-9);

        // The call within itself adds no time.
        assert_eq!(sums(&output, "parse"), (3, 230));
        let parse = region(&output, "parse");
        assert_eq!(
            parse["within"],
            json!([{"name": "load all", "calls": 1, "seconds": 30e-9}])
        );
        assert_eq!(
            parse["threads"][1],
            json!({"tid": 7, "calls": 2, "seconds": 30e-9})
        );
        assert!(!output.stdout.contains("-marks"), "{output}");
    }
}

#[test]
fn a_bad_mark_costs_only_itself_and_a_note() {
    let too_deep = "20 1 +deep\n".repeat(70) + &"30 1 -\n".repeat(70);
    let too_long = format!("20 1 +{}\n30 1 -\n", "x".repeat(100_000));
    let too_many: String = (0..5000).map(|n| format!("20 1 +{n}\n30 1 -\n")).collect();
    let cases = [
        (
            "nonsense\n\n-5 1 +a\n20 1 a\n20 99999999999 -\n",
            "malformed-marks",
        ),
        ("20 1 +\n30 1 -\n", "malformed-marks"),
        ("30 1 +back\n20 1 -\n", "malformed-marks"),
        ("20 2 -\n", "unbalanced-marks"),
        ("20 2 +open\n", "unbalanced-marks"),
        (&too_deep, "marks-over-limit"),
        (&too_long, "marks-over-limit"),
        (&too_many, "marks-over-limit"),
    ];

    for (bad, code) in cases {
        let output = marked(
            "tdstat",
            &format!("10 1 +good\n{bad}50 1 -\n60 1 +good\n70 1 -\n"),
        );
        assert_eq!(sums(&output, "good"), (2, 50), "{bad:.80}");
        assert!(output.note(code).text("message").len() < 200, "{bad:.80}");
    }
}

#[test]
fn a_call_with_the_times_of_two_clocks_is_left_out() {
    let shell = with_snippets();
    let source = r#"#include "region.h"
        int main(void) { dprintf(region_file, "0 %d +mixed\n", getpid()); region_leave(); }"#;
    shell.compile("mixed", source, &[]);

    let output = shell.run("tdstat -- ./mixed").ok();
    assert!(output.has_note("malformed-marks"), "{output}");
    assert!(output.all("region").is_empty(), "{output}");
}

#[test]
fn marks_stay_out_of_a_daemons_files_and_do_not_pass_a_limit_on_their_size() {
    let shell = with_snippets();
    let source = r#"#include "region.h"
        int main(int argc, char **argv) {
            for (int descriptor = 3; argc > 1 && descriptor < 1024; descriptor++) close(descriptor);
            int data = open("data", O_WRONLY | O_CREAT | O_TRUNC, 0600);
            for (int copy = 3; argc > 1 && copy < 1024; copy++) dup2(data, copy);
            for (int i = 0; i < 10000; i++) { region_enter("save"); region_leave(); }
            return write(data, "payload", 7) != 7;
        }"#;
    shell.compile("daemon", source, &[]);

    shell.run("tdstat -- ./daemon close").ok();
    assert_eq!(shell.read("data"), "payload");
    let limited = shell.run("ulimit -f 100; tdstat -- ./daemon").ok();
    assert!(limited.has_note("no-marks"), "{limited}");
}

#[test]
fn a_region_that_sleeps_does_not_get_the_counts_of_a_busy_thread() {
    let shell = with_snippets();
    let source = r#"#include "region.h"
        #include <pthread.h>
        static void *spin(void *unused) { for (volatile long i = 0;; i++) {} return unused; }
        int main(int argc, char **argv) {
            pthread_t thread;
            if (argc > 1) pthread_create(&thread, NULL, spin, NULL);
            for (int i = 0; i < 4; i++) { region_enter("nap"); usleep(150000); region_leave(); }
        }"#;
    shell.compile("nap", source, &["-pthread"]);

    let beside = shell
        .run("tddrill --software --region nap -- ./nap busy")
        .ok();
    assert!(beside.has_note("region-not-counted"), "{beside}");
    assert_eq!(beside.first("finding").texts("path"), ["Blocked", "Sleep"]);

    let alone = shell.run("tddrill --software --region nap -- ./nap").ok();
    assert!(!alone.has_note("region-not-counted"), "{alone}");
}

#[test]
fn a_region_of_short_sleeps_is_blocked() {
    let shell = with_snippets();
    let source = r#"#include "region.h"
        int main(void) {
            for (int i = 0; i < 500; i++) {
                region_enter("nap"); usleep(1000); region_leave();
                usleep(100);
            }
        }"#;
    shell.compile("naps", source, &[]);

    let output = shell.run("tddrill --software --region nap -- ./naps").ok();
    assert_eq!(output.first("finding").texts("path"), ["Blocked", "Sleep"]);
}

#[test]
fn a_region_that_is_never_left_ends_with_the_run() {
    let shell = with_snippets();
    let source = "#include \"region.h\"\nint main(void) { region_enter(\"open\"); usleep(20000); }";
    shell.compile("open", source, &[]);
    let output = shell.run("tdstat -- ./open").ok();

    let open = region(&output, "open");
    assert_eq!(
        (&open["calls"], &open["unfinished"]),
        (&json!(1), &json!(1))
    );
    assert!(open.number("seconds") >= 0.02, "{output}");
    assert!(output.has_note("unbalanced-marks"), "{output}");
}

#[test]
fn the_c_snippet_is_strict_c_and_opens_the_file_once_for_all_source_files() {
    let shell = with_snippets();
    shell.write(
        "other.c",
        "#include \"region.h\"\nint other(void) { region_leave(); return region_file; }",
    );
    let source = "#include \"region.h\"\nint other(void);
        int main(void) { region_enter(\"both\"); return other() != region_file; }";
    let flags = ["other.c", "-std=c99", "-pedantic", "-Wall", "-Werror"];
    shell.compile("both", source, &flags);

    let output = shell.run("tdstat -- ./both").ok();
    assert_eq!(sums(&output, "both").0, 1);
}

#[test]
fn only_the_chosen_region_and_those_within_it_are_kept() {
    let output = marked("tdsample --waits --region 'load all'", NESTED);
    assert_eq!(output.column("region", "name"), ["load all", "parse"]);
    assert_eq!(sums(&output, "parse"), (2, 30));

    let output = marked("tdstat --region absent", NESTED);
    assert!(output.has_note("no-such-region"), "{output}");
    assert!(
        output.all("node").iter().all(|it| it["value"].is_null()),
        "{output}"
    );
    assert_eq!(output.first("run")["settings"]["region"], "absent");

    Shell::new().run("tdstat --region a -p $$").exits(2);
    Shell::new().run("tdstat --region a -D 5 -- true").exits(2);
}

#[test]
fn names_stay_text_in_each_format() {
    let marks = "0 1 +<b>&\x1b[31m\n5000000 1 +inner\n6000000 1 -\n9000000 1 -\n";
    let text = marked("tdstat --format text", marks)
        .prints("Regions")
        .prints("1 call");
    assert!(
        !text.stdout.contains('\x1b') && text.stdout.contains("   inner"),
        "{text}"
    );

    let page = marked("tdstat --format html", marks).prints("&lt;b&gt;&amp;");
    assert!(page.stdout.contains(r#"id="regions""#), "{page}");
    marked("tdstat --format csv", marks).prints("region,");
}

#[test]
fn the_file_is_private_and_goes_even_with_a_tool_that_is_killed() {
    let shell = Shell::new().env("TMPDIR", ".");
    let show = r#"echo "$TDTOOLS_MARKS" >path; stat -L -c "%a %F" "$TDTOOLS_MARKS" >mode"#;
    shell
        .run(&format!("tdstat -- sh -c '{show}; kill -KILL $PPID'"))
        .exits(137);

    assert_eq!(shell.read("mode"), "600 regular empty file\n");
    assert!(!Path::new(shell.read("path").trim()).exists());
    assert_eq!(shell.run("ls -A").ok().stdout, "home\nmode\npath\n");
}

/// Times its regions from inside and from outside, which brackets the times of the marks.
const TIMED: &str = r#"
#include "region.h"
#include <pthread.h>
static long inside, outside;
static long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
static void *work(void *unused) {
    for (int i = 0; i < 500; i++) {
        long before = now();
        region_enter("step");
        long start = now(), end;
        while ((end = now()) < start + 20000) {}
        region_leave();
        __atomic_add_fetch(&outside, now() - before, __ATOMIC_RELAXED);
        __atomic_add_fetch(&inside, end - start, __ATOMIC_RELAXED);
    }
    return unused;
}
int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    fprintf(fopen("times", "w"), "%ld %ld", inside, outside);
}"#;

#[test]
fn calls_are_exact_and_the_time_is_the_programs_own() {
    let shell = with_snippets();
    shell.compile("timed", TIMED, &[]);
    shell.run("./timed").ok();
    let output = shell.run("tddrill -- ./timed").ok();

    let (calls, ns) = sums(&output, "step");
    assert_eq!(calls, 2000);
    assert_eq!(
        region(&output, "step")["threads"].as_array().unwrap().len(),
        4
    );

    // Records round to seven digits.
    let times = shell.read("times");
    let (inside, outside) = times.split_once(' ').unwrap();
    let bounds = 0.9999 * inside.parse::<f64>().unwrap()..1.0001 * outside.parse::<f64>().unwrap();
    assert!(bounds.contains(&(ns as f64)), "{ns} is not in {bounds:?}");
}

/// Makes 100,000 marks and then 900,000. After each part it waits until the file's memory has been
/// given back, and notes the tool's own memory.
const FLOOD: &str = r#"
#include "region.h"
#include <sys/stat.h>
static void mark(int calls) {
    while (calls--) { region_enter("tiny"); region_leave(); }
    struct stat about;
    for (int i = 0; i < 12000 && !fstat(region_file, &about) && about.st_blocks > 8192; i++) usleep(10000);
    char command[99];
    sprintf(command, "grep RssAnon /proc/%d/status | tr -dc '0-9\\n' >>sizes", getppid());
    if (about.st_blocks > 8192 || system(command)) exit(1);
}
int main(void) { mark(50000); mark(450000); }"#;

#[test]
fn a_million_marks_take_flat_memory() {
    let shell = with_snippets();
    shell.compile("flood", FLOOD, &[]);
    let output = shell.run("tdstat -- ./flood").ok();
    assert_eq!(sums(&output, "tiny").0, 500_000);

    // Four bytes for each mark would take more.
    let sizes = shell.read("sizes");
    let kib = Vec::from_iter(sizes.lines().map(|line| line.parse::<i64>().unwrap()));
    assert!(kib[1] - kib[0] < 3000, "{kib:?}");
}

#[test]
#[ignore = "needs g++, rustc and python3"]
fn the_snippets_of_each_language_mark_regions() {
    let shell = with_snippets();
    shell.write(
        "app.cpp",
        "#include \"region.hpp\"\nint main() { Region a(\"outer\"); for (int i = 0; i < 3; i++) Region b(\"inner\"); }",
    );
    shell.write(
        "app.rs",
        r#"mod region; use region::Region;
        fn main() { let _a = Region::enter("outer"); for _ in 0..3 { Region::enter("inner"); } }"#,
    );
    shell.write(
        "app.py",
        "from region import region\nwith region('outer'):\n for _ in range(3):\n  with region('inner'): pass",
    );
    shell.run("g++ -Wall -Werror -o app-cpp app.cpp").ok();

    // The shell's empty home would hide the toolchain.
    let beside_cargo = Path::new(env!("CARGO")).with_file_name("rustc");
    let mut rustc = Command::new(if beside_cargo.exists() {
        beside_cargo
    } else {
        "rustc".into()
    });
    rustc
        .args(["--edition=2021", "-o"])
        .arg(shell.path("app-rs"))
        .arg(shell.path("app.rs"));
    Output::from(rustc.output().expect("rustc runs")).ok();

    for command in ["./app-cpp", "./app-rs", "python3 -B app.py"] {
        shell.run(command).ok();
        let output = shell.run(&format!("tdstat -- {command}")).ok();
        assert_eq!(sums(&output, "outer").0, 1, "{command}");
        assert_eq!(
            region(&output, "inner")["within"][0]["calls"],
            3,
            "{command}"
        );
        let elapsed_s = output.first("time").number("elapsed_s");
        assert!(
            region(&output, "outer").number("seconds") < elapsed_s + 1.0,
            "{output}"
        );
    }
}

#[test]
#[ignore = "needs perf events"]
fn a_region_has_its_own_functions_and_waits() {
    let shell = with_snippets();
    shell.run("cc -O1 -g -o requests requests.c").ok();
    let output = shell.run("tddrill --software -- ./requests").ok();

    for name in ["request", "compute"] {
        assert_eq!(
            region(&output, name)["hotspots"][0]["symbol"],
            "add_up",
            "{output}"
        );
    }
    for name in ["request", "reply"] {
        assert_eq!(
            region(&output, name)["waits"][0]["kind"],
            "sleep",
            "{output}"
        );
    }

    let output = shell.run("tdsample --region compute -- ./requests").ok();
    assert_eq!(output.first("hotspot")["symbol"], "add_up");
    let output = shell.run("tdsample --region reply -- ./requests").ok();
    assert!(
        !output
            .column("hotspot", "symbol")
            .contains(&"add_up".into()),
        "{output}"
    );
}

#[test]
#[ignore = "needs silicon"]
fn under_the_kernels_own_drivers_each_region_has_its_bottleneck_and_its_branches() {
    let shell = Shell::silicon("spr").options(&["--cpus", "2"]);
    tests::compile_two_regions(&shell);
    let script = "tddrill -- ./two_regions 0.5 1000 &&
        tdsample -b -c 20011 --region guess_branches -- ./two_regions 0.1 1000";
    let output = shell.run(script).ok();

    let level_1 = |name| region(&output, name)["path"][0].clone();
    assert_eq!(level_1("chase_pointers"), "Backend_Bound", "{output}");
    assert_eq!(level_1("guess_branches"), "Bad_Speculation", "{output}");

    // The records of a region's first samples reach back before it.
    let taken = |symbol: &str| -> f64 {
        let branches = output.all("branch");
        let own = branches.iter().filter(|it| it["from"]["symbol"] == symbol);
        own.map(|it| it.number("taken")).sum()
    };
    assert!(
        taken("guess_branches") > 10.0 * taken("chase_pointers"),
        "{output}"
    );
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_upsets_the_parser(text in "([0-9]{0,21} [0-3] (\\+[ab]{0,2}|-|.{0,3})\n?){0,40}") {
        parsers::marks(text.as_bytes());
    }

    /// Each step has a thread, and a name to enter or else leaves. Nonsense comes between the steps.
    #[test]
    fn the_sums_are_those_of_a_plain_model(
        steps in prop::collection::vec((0..3_usize, prop::option::of(0..4_u8), "[a-z +-]{0,9}"), 0..60),
        piece in 1..50_usize,
    ) {
        let mut text = String::new();
        let mut stacks = [const { Vec::new() }; 3];
        let mut right = BTreeMap::<String, (u64, u64)>::new();
        let endings = (0..180).map(|step| (step % 3, None, String::new()));
        for (time, (tid, name, nonsense)) in (0_u64..).zip(steps.into_iter().chain(endings)) {
            text += &format!("{nonsense}\n");
            if let Some(name) = name {
                text += &format!("{time} {tid} +{name}\n");
                stacks[tid].push((name, time));
            } else if let Some((name, entered)) = stacks[tid].pop() {
                text += &format!("{time} {tid} -\n");
                let (calls, ns) = right.entry(name.to_string()).or_default();
                *calls += 1;
                if stacks[tid].iter().all(|outer| outer.0 != name) {
                    *ns += time - entered;
                }
            }
        }

        let mut tracker = Tracker::new(None);
        for piece in text.as_bytes().chunks(piece) {
            tracker.read(piece, &mut Vec::new());
        }
        let records = tracker.finish(0..=1000).records().into_iter();
        let sums = records.map(|it| (it.name, (it.calls, (it.seconds * 1e9).round() as u64)));
        prop_assert_eq!(BTreeMap::from_iter(sums), right);
    }
}
