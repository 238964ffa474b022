//! One recording through each view and format.

use super::{
    hotspot,
    program::{PID, instructions, mapped, recording_of},
    recording::Sample,
    with_hot,
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use tests::{Output, Shell, Values};

/// A shell with a recording of `hot`: three samples at each instruction of `heavy` and one at each
/// of `light`, all called from `both`, which is called from `main`.
struct Recorded {
    shell: Shell,
    samples: f64,
}

impl Recorded {
    fn new() -> Self {
        let shell = with_hot(Shell::new());
        let callers = ["both", "main"].map(|it| mapped(instructions(&shell, "hot", it)[1]));

        let mut recording = recording_of(&shell, "hot");
        let mut samples = 0.0;
        for symbol in ["heavy", "heavy", "heavy", "light"] {
            for address in instructions(&shell, "hot", symbol) {
                recording.sample(Sample {
                    callers: callers.into(),
                    ..Sample::at(PID, mapped(address))
                });
                samples += 1.0;
            }
        }

        shell.write("run.data", &recording.bytes);
        Self { shell, samples }
    }

    fn import(&self, options: &str) -> Output {
        let script = format!("tdsample --import run.data {options}");
        self.shell.run(&script)
    }
}

fn sum(records: &[Value], key: &str) -> f64 {
    records.iter().map(|record| record.number(key)).sum()
}

#[test]
fn hotspots_and_stacks_hold_all_samples() {
    let recorded = Recorded::new();
    let output = recorded.import("-g").ok();

    assert_eq!(output.first("profile").number("samples"), recorded.samples);
    for kind in ["hotspot", "stack"] {
        assert_eq!(sum(&output.all(kind), "samples"), recorded.samples);
        assert!((sum(&output.all(kind), "share") - 100.0).abs() < 0.1);
    }
}

#[test]
fn folded_stacks_are_those_of_the_records() {
    let recorded = Recorded::new();
    let mut expected = String::new();
    for stack in recorded.import("-g").ok().all("stack") {
        expected += &format!("{} {}\n", stack.texts("frames").join(";"), stack["samples"]);
    }

    let folded = recorded.import("--format folded").ok();
    assert_eq!(folded.stdout, expected);
    folded.prints("main;both;heavy;churn ");
}

/// Follows the tables of a Firefox profile's thread from each sample to its names.
fn folded_from_firefox(thread: &Value) -> BTreeSet<String> {
    let cell = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
    let mut counts = BTreeMap::<_, u32>::new();
    for sample in 0..thread["samples"]["length"].as_u64().unwrap() {
        let mut names = Vec::new();
        let mut next = cell("samples", "stack", sample);
        while let Some(stack) = next {
            let frame = cell("stackTable", "frame", stack).unwrap();
            let function = cell("frameTable", "func", frame).unwrap();
            let name = cell("funcTable", "name", function).unwrap();
            names.insert(0, thread["stringArray"][name as usize].as_str().unwrap());
            next = cell("stackTable", "prefix", stack);
        }
        *counts.entry(names.join(";")).or_default() += 1;
    }
    counts
        .iter()
        .map(|(names, count)| format!("{names} {count}"))
        .collect()
}

#[test]
fn the_formats_of_other_viewers_hold_the_samples() {
    let recorded = Recorded::new();

    let firefox = recorded.import("--format firefox").ok().stdout;
    let firefox: Value = serde_json::from_str(&firefox).unwrap();
    let thread = &firefox["threads"][0];
    assert_eq!(thread["samples"].number("length"), recorded.samples);
    assert_eq!(thread.text("name"), "next");
    let folded = recorded.import("--format folded").ok().stdout;
    assert_eq!(
        folded_from_firefox(thread),
        folded.lines().map(String::from).collect()
    );

    recorded.import("-o flame.svg").ok();
    assert!(recorded.shell.read("flame.svg").contains("<title>heavy ("));

    recorded
        .import("--format pprof | gzip -d | grep -ac churn")
        .ok();
}

#[test]
fn an_annotation_has_each_instruction_of_the_function() {
    let recorded = Recorded::new();
    let output = recorded.import("--annotate light").ok();
    assert_eq!(output.column("annotation", "symbol"), ["light"]);

    let annotation = output.first("annotation");
    let listed = annotation["instructions"].as_array().unwrap();
    let expected = instructions(&recorded.shell, "hot", "light");
    assert_eq!(listed.len(), expected.len());
    for (instruction, address) in listed.iter().zip(expected) {
        assert_eq!(instruction.text("address"), format!("{address:#x}"));
        assert_eq!(instruction["samples"], 1);
    }
}

#[test]
fn a_function_that_cannot_be_annotated_fails_and_leaves_the_hotspots() {
    let output = Recorded::new().import("--annotate absent");
    hotspot(&output.exits(1).says("absent"), "heavy");
}

#[test]
fn the_text_fits_80_columns_and_shows_lines_stacks_and_instructions() {
    let output = Recorded::new()
        .import("-g --annotate --format text")
        .ok()
        .prints("hot.c:24")
        .prints("churn ← heavy ← both ← main")
        .prints("    0x");

    for line in output.stdout.lines() {
        assert!(line.chars().count() <= 80, "{output}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_recording_has_attrs_no_longer_than_an_old_perf_knows() {
    let shell = Shell::new();
    shell
        .run("tdsample -g -e cpu-clock -o run.data -- true")
        .ok();
    let bytes = std::fs::read(shell.path("run.data")).unwrap();
    let word = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap());

    // The header gives the size of an attr with its 16 bytes on ids, and the attr gives its own.
    let first_attr = word(24) as usize;
    assert_eq!(word(16) - 16, 112);
    assert_eq!(word(first_attr) >> 32, 112);
}
