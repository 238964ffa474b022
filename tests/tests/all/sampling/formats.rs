//! One recording through each view and format.

use super::{hotspot, with_hot};
use serde_json::Value;
use tests::{Shell, Values};

fn recorded() -> Shell {
    let shell = with_hot(Shell::new());
    shell
        .run("tdsample -g -e cpu-clock -o run.data -- ./hot plain 0.2")
        .ok();
    shell
}

#[test]
fn every_format_holds_all_samples() {
    let shell = recorded();
    let import = |options: &str| {
        shell
            .run(&format!("tdsample --import run.data {options}"))
            .ok()
    };
    let records = import("-g");
    let samples = records.first("profile").number("samples");
    for kind in ["hotspot", "stack"] {
        assert_eq!(
            records
                .all(kind)
                .iter()
                .map(|it| it.number("samples"))
                .sum::<f64>(),
            samples
        );
        assert!(
            (records
                .all(kind)
                .iter()
                .map(|it| it.number("share"))
                .sum::<f64>()
                - 100.0)
                .abs()
                < 0.1
        );
    }
    let folded = import("--format folded").stdout;
    let weights = folded
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap());
    assert_eq!(weights.sum::<f64>(), samples);
    assert!(folded.starts_with(&records.first("stack").texts("frames").join(";")));

    let firefox: Value = serde_json::from_str(&import("--format firefox").stdout).unwrap();
    assert_eq!(firefox["threads"][0]["samples"].number("length"), samples);
    assert_eq!(firefox["threads"][0].text("name"), "hot");

    import("-o flame.svg");
    assert!(shell.read("flame.svg").contains("<title>heavy ("));
    import("--format pprof | gzip -d | grep -ac 'churn'");
}

#[test]
fn an_annotation_has_each_instruction_of_the_function() {
    let shell = recorded();
    let output = shell
        .run("tdsample --import run.data --annotate light")
        .ok();
    assert_eq!(output.column("annotation", "symbol"), ["light"]);
    let listing =
        shell.run("objdump --no-show-raw-insn --disassemble=light hot | sed -n 's/^ *\\([0-9a-f]*\\):.*/0x\\1/p'");
    let instructions = output.first("annotation")["instructions"]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(
        Vec::from_iter(instructions.iter().map(|it| it.text("address"))),
        Vec::from_iter(listing.stdout.lines())
    );
    let samples: f64 = instructions.iter().map(|it| it.number("samples")).sum();
    assert_eq!(samples, hotspot(&output, "light").number("samples"));
    shell
        .run("tdsample --import run.data --annotate absent")
        .exits(1)
        .says("absent")
        .first("hotspot");
}

#[test]
fn the_text_fits_80_columns_and_shows_lines_stacks_and_instructions() {
    let output = recorded()
        .run("tdsample --import run.data -g --annotate --format text")
        .ok();
    let output = output
        .prints("hot.c:24")
        .prints("churn ← heavy ← both ← main")
        .prints("    0x");
    assert!(
        output.stdout.lines().all(|line| line.chars().count() <= 80),
        "{output}"
    );
}

#[test]
fn a_recording_has_attrs_no_longer_than_an_old_perf_knows() {
    let bytes = std::fs::read(recorded().path("run.data")).unwrap();
    let word = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap());
    assert_eq!((word(16) - 16, word(word(24) as usize) >> 32), (112, 112));
}
