//! Branch records, and groups that are read at each sample.

use super::{
    program::{PID, instructions, mapped},
    recording::{Recording, field, kind, misc, pair, words},
    with_hot,
};
use serde_json::Value;
use std::fs;
use tests::{Output, Shell, Values, material};

const PROGRAM: &str = "volatile int sink;
void steps(void) {
    sink = 1;
    sink = 2;
    sink = 3;
    sink = 4;
    sink = 5; /* <b> */
    sink = 6;
    sink = 7;
}
int main(void) {}";

const NESTED: &str = "volatile int sink, outer = 10, inner = 50;
__attribute__((noinline)) void rows(void) {
    for (int row = 0, rows = outer; row < rows; row++)
        for (int column = 0, columns = inner; column < columns; column++) sink = column;
}
int main(void) { for (int i = 0; i < 20000; i++) rows(); }";

const BRANCH_STACK: u64 = 1 << 11;
const ANY: u64 = 1 << 3;
const ANY_CALL: u64 = 1 << 4;
const MISPREDICTED: u64 = 1;
const PREDICTED: u64 = 2;

/// A taken branch, from and to the statement of `steps` with that number, and its flags.
type Taken = (usize, usize, u64);

/// The number of the return, which follows the seven statements.
const RETURN: usize = 7;

fn flags(prediction: u64, cycles: u64) -> u64 {
    prediction | cycles << 4
}

/// Writes `run.data` with samples of `steps`, each with these branches in the order of their times.
fn recorded(filter: u64, samples: &[Vec<Taken>]) -> Shell {
    let shell = Shell::new();
    shell.compile("app", PROGRAM, &["-no-pie", "-fcf-protection=none"]);
    let code = instructions(&shell, "app", "steps");

    let mut recording = Recording::of(&[]);
    let fields = field::IDENTIFIER | field::IP | field::TID | field::TIME | BRANCH_STACK;
    let attr_and_id = [pair(4, 80), 0xc4, 1, fields, 0, 1 << 18, 0, 0, 0, filter, 1];
    recording.add(kind::ATTR, 0, &words(&attr_and_id));
    recording.exec(PID);
    recording.map(PID, mapped(0), mapped(0), shell.path("app"));

    for branches in samples {
        // The hardware may leave entries empty, as the last one is here.
        let entries = branches.len() as u64 + 1;
        let mut body = vec![1, code[0], pair(PID, PID), recording.time, entries];
        for &(from, to, flags) in branches.iter().rev() {
            body.extend([code[from], code[to], flags]);
        }
        body.extend([0; 3]);
        recording.add(kind::SAMPLE, misc::USER, &words(&body));
    }
    shell.write("run.data", &recording.bytes);
    shell
}

fn import(shell: &Shell) -> Output {
    shell.run("tdsample -b --import run.data").ok()
}

/// A loop of statements 2 to 4, in which each of ten trips takes 7 cycles and the last mispredicts.
fn ten_trips() -> Vec<Taken> {
    let mut branches = vec![(RETURN, 0, flags(PREDICTED, 1))];
    branches.extend([(4, 2, flags(PREDICTED, 7)); 8]);
    branches.push((4, 2, flags(MISPREDICTED, 7)));
    branches.push((RETURN, 0, flags(PREDICTED, 30)));
    branches
}

fn loops(output: &Output) -> Vec<Value> {
    let mut branches = output.all("branch");
    branches.retain(|branch| !branch["loop"].is_null());
    branches
}

#[test]
fn a_branch_has_its_lines_its_sums_and_its_loop() {
    let shell = recorded(ANY, &vec![ten_trips(); 20]);
    let output = import(&shell);
    let branches = output.all("branch");
    let taken = branches.iter().map(|it| it.number("taken"));
    assert!(taken.eq([180.0, 40.0]), "{output}");
    assert!(!output.has_note("partial-branches"), "{output}");

    // The return goes backwards too, and closes no loop.
    let [branch] = &loops(&output)[..] else {
        panic!("{output}");
    };
    assert_eq!(
        (&branch["from"]["line"], &branch["to"]["line"]),
        (&7.into(), &5.into())
    );
    assert_eq!(branch["from"]["symbol"], "steps");
    assert_eq!(branch["mispredicted"], 20);
    assert_eq!(branch["cycles"], 180 * 7);
    assert_eq!(branch["loop"]["trips"], 10);
    assert_eq!(branch["loop"]["cycles_per_trip"], 7);

    let text = shell.run("tdsample -b --import run.data --format text");
    let text = text.ok().prints("220 taken branches").prints("Hot loops");
    let row = ["100.0%", "11.1%", "180", "steps", "app.c:7"];
    let mut lines = text.stdout.lines();
    assert!(
        lines.any(|line| line.split_whitespace().take(5).eq(row)),
        "{text}"
    );

    let html = shell.run("tdsample -b --import run.data --format html");
    html.ok().prints("11.1%").prints("/* &lt;b&gt; */");

    let saved = "tdsample -b --import run.data | tdsample --format text";
    shell.run(saved).ok().prints("11.1%").prints("Hot loops");
}

#[test]
fn trips_hold_for_loops_that_are_long_or_entered_at_their_end_and_cold_code_is_no_loop() {
    let taken = |from, to| (from, to, flags(PREDICTED, 1));
    let trips = |samples: &[Vec<Taken>]| {
        let found = loops(&import(&recorded(ANY, samples)));
        Vec::from_iter(found.iter().map(|it| it["loop"]["trips"].to_string()))
    };

    // One sample in ten sees an entry, and each sees ten runs.
    let inside = vec![taken(4, 2); 11];
    let entering = [&[taken(RETURN, 0)], &inside[1..]].concat();
    let long = [vec![inside.clone(); 45], vec![entering; 5]].concat();
    assert_eq!(trips(&long), ["100"]);
    assert_eq!(trips(&vec![inside; 5]), ["null"]);

    let tested_first = [&[taken(0, 4)], &[taken(4, 2); 6][..], &[taken(RETURN, 0)]].concat();
    assert_eq!(trips(&vec![tested_first; 10]), ["6"]);

    let cold = vec![taken(1, 5), taken(6, 2), taken(3, RETURN)];
    assert_eq!(trips(&vec![cold; 50]), [""; 0]);
}

#[test]
fn an_arm_that_lies_before_the_head_does_not_enter_the_loop_again() {
    let taken = |from, to| (from, to, flags(PREDICTED, 1));
    let arms = [taken(3, 1), taken(5, 2)].repeat(5);
    let call = [&[taken(RETURN, 0)], &arms[..], &[taken(RETURN, 0)]].concat();

    let found = loops(&import(&recorded(ANY, &vec![call; 10])));
    assert_eq!(found.len(), 1, "{found:?}");
    assert_eq!(found[0]["loop"]["trips"], 11);
}

#[test]
fn what_the_records_do_not_tell_is_not_made_up() {
    let output = import(&recorded(ANY, &vec![vec![(4, 2, 0); 16]; 5]));
    let branch = output.first("branch");
    assert_eq!(branch["taken"], 80);
    assert!(branch["mispredicted"].is_null() && branch["cycles"].is_null());
    output.note("partial-branches");

    let filtered = import(&recorded(ANY_CALL, &vec![ten_trips(); 20]));
    assert_eq!(
        (filtered.all("branch").len(), loops(&filtered).len()),
        (2, 0)
    );
}

#[test]
fn branches_come_only_when_asked_for_and_of_the_chosen_processes() {
    let shell = recorded(ANY, &[ten_trips()]);
    for (options, count) in [("", 0), ("-b --comm next", 2), ("-b --comm other", 0)] {
        let output = shell.run(&format!("tdsample {options} --import run.data"));
        assert_eq!(output.ok().all("branch").len(), count, "{options}");
    }
}

#[test]
fn a_recording_without_branch_records_is_an_error() {
    let shell = Shell::new();
    shell.write("run.data", Recording::of(&["cycles"]).bytes);
    shell
        .run("tdsample --branches --import run.data")
        .exits(2)
        .says("run.data: the recording has no branch records");
}

#[test]
fn evgen_keeps_a_group_that_is_read_at_each_sample() {
    let group = "'{slots,cycles,topdown-retiring}:S'";
    let script = format!("evgen --model spr --sample --perf {group}");
    let output = Shell::new().run(&script).ok();
    assert!(output.stdout.trim().ends_with("}:S"), "{output}");

    let members = output.stdout.split("/,");
    let samplers: Vec<_> = members
        .map(|it| it.contains("period=") || it.contains("freq="))
        .collect();
    assert_eq!(samplers.iter().filter(|&&it| it).count(), 1, "{output}");
}

#[test]
#[ignore = "needs the recordings"]
fn real_recordings_give_perfs_entries_mispredictions_and_top_pairs() {
    let index = fs::read_to_string(material("recordings/branches/index.json")).unwrap();
    let index: Vec<Value> = serde_json::from_str(&index).unwrap();
    assert!(!index.is_empty());

    for entry in index {
        let file = material(&format!("recordings/branches/{}", entry.text("file")));
        let script = format!("tdsample -b --import {}", file.display());
        let branches = Shell::new().run(&script).ok().all("branch");

        let right = &entry["expect"]["branches"];
        let sum =
            |field: &str| -> u64 { branches.iter().filter_map(|it| it[field].as_u64()).sum() };
        assert_eq!(right["entries"], sum("taken"), "{script}");
        assert_eq!(right["mispredicted"], sum("mispredicted"), "{script}");
        assert_eq!(right["cycles"], sum("cycles"), "{script}");

        for (rank, top) in right["top"].as_array().unwrap().iter().enumerate() {
            let is_it = |it: &&Value| {
                it["from"]["address"] == top["from"] && it["to"]["address"] == top["to"]
            };
            let found = branches.iter().find(is_it).map(|it| &it["taken"]);
            assert_eq!(found, Some(&top["count"]), "{script}: {top}");
            assert_eq!(branches[rank]["taken"], top["count"], "{script}");
        }
    }
}

#[test]
#[ignore = "needs vpmu"]
fn a_machine_without_branch_records_says_so_and_starts_nothing() {
    for (machine, options, cause) in [
        ("spr-guest", "", "this machine has no branch records"),
        (
            "neoverse-v2",
            "-e cycles",
            "this machine has no branch records",
        ),
        (
            "spr",
            "-e cpu-clock",
            "only the events of a core's counters",
        ),
    ] {
        let shell = Shell::vpmu(machine, "mispredict");
        let output = shell.run(&format!("tdsample -b {options} -- touch ran </dev/null"));
        output.exits(125).says(cause);
        assert!(!shell.path("ran").exists());
    }
}

#[test]
#[ignore = "needs silicon and perf"]
fn live_records_find_the_mispredictions_and_the_trips_and_perf_reads_them() {
    let shell = Shell::silicon("spr").options(&["--cpus", "2"]).peers();
    shell.compile("nested", NESTED, &[]);
    let script = "tdsample -b -c 20011 -o mix.data -- mix -s 0.2 -a 500 &&
        tdsample -b -c 10007 --user -- ./nested";
    let nested = shell.run(script).ok();
    let inner = &loops(&nested)[0];
    assert_eq!(inner["from"]["symbol"], "rows", "{nested}");
    assert!(
        (35.0..70.0).contains(&inner["loop"].number("trips")),
        "{inner}"
    );

    let file = shell.path("mix.data");
    let host = Shell::new().peers();
    let script = format!("tdsample -b --import {}", file.display());
    let branches = host.run(&script).ok().all("branch");
    let sum = |field: &str, symbol: &str| -> f64 {
        let own = branches
            .iter()
            .filter(|it| it["from"].text("symbol").contains(symbol));
        own.map(|it| it.number(field)).sum()
    };
    assert!(sum("mispredicted", "guess_branches") > sum("mispredicted", "") / 2.0);

    let script = format!("perf script -F brstack -i {}", file.display());
    let listing = host.run(&script).ok().stdout;
    let entries = listing.split_whitespace();
    let taken = entries.filter(|it| it.contains('/') && !it.starts_with("0x0/0x0/"));
    assert_eq!(taken.count() as f64, sum("taken", ""));
}

#[test]
#[ignore = "needs perf events"]
fn the_leader_of_a_group_with_s_samples_for_its_members() {
    // By its own period, the member would have no sample at all.
    let group = "{cpu-clock/period=1000000/,task-clock/period=100000000000/}:Su";
    let script = format!("tdsample -e '{group}' -- ./hot plain 0.2");
    let output = with_hot(Shell::new()).run(&script).ok();

    let hotspots = output.all("hotspot");
    let mut of_member = hotspots
        .iter()
        .filter(|it| it.text("event").starts_with("task-clock"));
    assert!(of_member.any(|it| it["symbol"] == "heavy"), "{output}");
}
