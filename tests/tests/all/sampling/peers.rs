//! Against perf, and against recordings of real machines.

use super::with_hot;
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs};
use tests::{Output, Shell, Values, material};

const PYTHON: &str = r#"python3 -c 'import json, time
while time.process_time() < 0.5: json.loads(json.dumps([{str(i): [i] * 9} for i in range(999)]))'"#;

fn shares_by(output: &Output, key: impl Fn(&Value) -> String) -> BTreeMap<String, f64> {
    let mut shares = BTreeMap::new();
    output
        .all("hotspot")
        .iter()
        .for_each(|it| *shares.entry(key(it)).or_default() += it.number("share"));
    shares
}

/// perf's rows of `PERCENT% … KEY`.
fn report(shell: &Shell, sort: &str) -> Vec<(String, f64)> {
    let output = shell
        .run(&format!(
            "perf report -i run.data --stdio --no-children -g none -q -t '|' --sort {sort}"
        ))
        .ok();
    assert!(!output.stderr.contains("WARNING"), "{output}");
    let row = |line: &str| {
        let mut cells = line.split('|').map(str::trim);
        let share = cells.next()?.strip_suffix('%')?.parse().ok()?;
        Some((
            cells
                .next()?
                .trim_start_matches("[.] ")
                .trim_start_matches("[k] ")
                .to_owned(),
            share,
        ))
    };
    output.stdout.lines().filter_map(row).collect()
}

/// perf lists each address of a stripped function by itself, so those are compared by module.
fn assert_same_shares(shell: &Shell) {
    let output = shell.run("tdsample --import run.data").ok();
    let by_symbol = shares_by(&output, |it| it.text("symbol").into());
    let by_module = shares_by(&output, |it| {
        it.text("module").rsplit('/').next().unwrap().into()
    });
    for (sort, ours) in [("symbol", by_symbol), ("dso", by_module)] {
        let rows = report(shell, sort);
        assert!(!rows.is_empty());
        for (name, share) in rows
            .iter()
            .filter(|(name, share)| *share > 1.0 && !name.starts_with("0x"))
        {
            assert!(
                (ours.get(name).unwrap_or(&0.0) - share).abs() <= 0.2,
                "perf gives {name} {share}%{output}"
            );
        }
    }
}

#[test]
#[ignore = "needs perf, python3 and gzip"]
fn perf_and_we_read_each_others_files_alike() {
    let shell = with_hot(Shell::new().peers());
    shell.run("seq 1000000 >numbers").ok();
    let recordings = [
        format!("perf record -g -e cpu-clock -o run.data {PYTHON}"),
        format!("tdsample -g -e cpu-clock -o run.data -- {PYTHON}"),
        "perf record -z -e cpu-clock -o run.data gzip -kf numbers".into(),
        "perf record -e cpu-clock -o - ./hot threads 0.1 >run.data".into(),
    ];
    for recording in recordings {
        shell.run(&recording).ok();
        assert_same_shares(&shell);
    }
}

#[test]
#[ignore = "needs perf"]
fn instructions_agree_with_perf() {
    let shell = with_hot(Shell::new().peers());
    for recorder in ["perf record", "tdsample"] {
        shell
            .run(&format!(
                "{recorder} -e cpu-clock -o run.data -- ./hot plain 0.2"
            ))
            .ok();
        let output = shell
            .run("tdsample --import run.data --annotate heavy")
            .ok();
        let ours = output.first("annotation")["instructions"]
            .as_array()
            .unwrap()
            .clone();
        let ours = ours
            .iter()
            .map(|it| format!("{} {}\n", it["samples"], it.text("address")));
        let rows = r"sed -n 's/^ *\([0-9]\+\) *: *\([0-9a-f]\+\):.*/\1 0x\2/p'";
        let theirs = shell
            .run(&format!(
                "perf annotate -i run.data --stdio -n -s heavy | {rows}"
            ))
            .ok();
        assert_eq!(String::from_iter(ours), theirs.stdout);
    }
}

#[test]
#[ignore = "needs perf"]
fn stack_copies_and_leader_sampling_are_read() {
    let shell = with_hot(Shell::new().peers());
    shell
        .run("perf record -e cpu-clock --call-graph dwarf -F 1000 -o run.data ./hot plain 0.1")
        .ok();
    shell
        .run("tdsample --import run.data --format folded")
        .ok()
        .prints(";main;both;heavy;churn ");
    assert_same_shares(&shell);
    shell
        .run("tdsample -e cpu-clock --call-graph dwarf -o run.data -- ./hot plain 0.1")
        .ok();
    shell.run("perf script -i run.data").ok().prints(" main+");
    shell
        .run("perf record -e '{cpu-clock,task-clock}:S' -o run.data ./hot plain 0.1")
        .ok();
    shell
        .run("tdsample --import run.data")
        .ok()
        .find("hotspot", &[("event", "task-clock"), ("symbol", "heavy")]);
}

#[test]
#[ignore = "needs the recordings"]
fn real_recordings_give_their_events_and_their_memory_data() {
    let index: Value =
        serde_json::from_slice(&fs::read(material("recordings/index.json")).unwrap()).unwrap();
    let entries: Vec<_> = index
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it.text("format").starts_with("perf.data"))
        .collect();
    assert!(
        entries
            .iter()
            .any(|entry| entry["expect"]["weights"].is_array())
    );
    for entry in entries {
        let (path, expected) = (
            material("recordings").join(entry.text("file")),
            &entry["expect"],
        );
        let output = Shell::new()
            .exec(&["tdsample", "--import", path.to_str().unwrap()])
            .ok();
        let facts = |it: &Value, name| json!([it[name], it["samples"], it["precise_ip"]]);
        let events = expected["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| facts(it, "name"));
        assert_eq!(
            Vec::from_iter(output.all("profile").iter().map(|it| facts(it, "event"))),
            Vec::from_iter(events)
        );
        let Some(weights) = expected["weights"].as_array() else {
            continue;
        };
        let profile = output.first("profile");
        let levels = profile["memory"]["levels"].as_array().unwrap().iter();
        assert_eq!(
            Value::from_iter(levels.map(|it| (it.text("level"), it["samples"].clone()))),
            expected["mem_levels"]
        );
        let mut weights: Vec<_> = weights.iter().filter_map(Value::as_f64).collect();
        weights.sort_by(f64::total_cmp);
        let latencies = profile["latencies"].as_array().unwrap().iter();
        assert_eq!(
            Vec::from_iter(
                latencies.flat_map(|it| vec![it.number("cycles"); it.number("samples") as usize])
            ),
            weights
        );
    }
}

#[test]
#[ignore = "needs perf"]
fn a_file_of_counts_is_not_taken_for_a_run_without_samples() {
    let shell = Shell::new().peers();
    let output =
        shell.run("perf stat record -e task-clock -o counts.data true 2>/dev/null; tdsample --import counts.data");
    output.exits(2).says("perf stat record");
}
