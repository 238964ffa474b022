//! `tdstat --import`: perf's three formats, toplev's, saved runs, merging and comparing.

use crate::job::Job;
use std::{
    fs::File,
    io::{BufWriter, Write},
};
use tests::Shell;

const TOPLEV: &str = "toplev -l3 -a -A -I 100 -x, -o /dev/null";
const OURS: &str = "tdstat -l3 -A --import";
/// toplev's file has 0.2 MB for each interval.
const USUAL_INTERVALS: usize = 15;

pub fn jobs() -> Vec<Job> {
    let jobs = [beside_toplev(), perf_formats(), saved_runs()]
        .into_iter()
        .flatten();
    jobs.map(|job| job.on("spr").catalog()).collect()
}

/// Writes `big`: what is above the intervals of `file`, and then its first interval so many times.
fn stretch(shell: &Shell, file: &str, intervals: usize) {
    let text = shell.read(file);
    let is_time = |word: &&str| {
        word.split_once('.')
            .is_some_and(|(_, nanoseconds)| nanoseconds.len() == 9)
    };
    let time = text
        .split(|sign: char| !sign.is_ascii_digit() && sign != '.')
        .find(is_time)
        .unwrap();
    let head: String = text
        .split_inclusive('\n')
        .take_while(|line| !line.contains(time))
        .collect();
    let interval: String = text
        .split_inclusive('\n')
        .filter(|line| line.contains(time))
        .collect();
    let mut big = BufWriter::new(File::create(shell.path("big")).unwrap());
    big.write_all(head.as_bytes()).unwrap();
    for nth in 1..=intervals {
        big.write_all(
            interval
                .replace(time, &format!("{:.9}", 0.1 * nth as f64))
                .as_bytes(),
        )
        .unwrap();
    }
    big.flush().unwrap();
}

fn toplevs_file(intervals: usize) -> impl Fn(&Shell) {
    move |shell| {
        shell
            .run(&format!("{TOPLEV} --perf-output small sleep 0.3"))
            .ok();
        stretch(shell, "small", intervals);
    }
}

fn beside_toplev() -> Vec<Job> {
    let alone = |name: &str, intervals, format: &str| {
        Job::new(
            format!("import {name}"),
            format!("{OURS} big --format {format}"),
        )
        .setup(toplevs_file(intervals))
    };
    let raced = |name: &str, intervals, format| {
        alone(name, intervals, format).peer(format!("{TOPLEV} --import big"))
    };
    let mut jobs = vec![
        raced("one interval, to CSV", 1, "csv"),
        raced("3 MB of per-CPU intervals, to CSV", USUAL_INTERVALS, "csv").target(30.0),
        raced("30 MB, to CSV", 10 * USUAL_INTERVALS, "csv").target(30.0),
        alone("1 GB, to CSV", 5000, "csv"),
    ];
    let formats = ["json", "text", "html", "prometheus"];
    jobs.extend(
        formats.map(|format| raced(&format!("3 MB, to {format}"), USUAL_INTERVALS, format)),
    );
    jobs
}

/// toplev reads only its own files, and perf none.
fn perf_formats() -> Vec<Job> {
    let job = |name: &str, options: &str, intervals| {
        let record =
            format!("perf stat {options} -I 100 -o small -e \"$(evgen -l3 --perf)\" sleep 0.3");
        Job::new(format!("import {name}"), format!("{OURS} big --format csv")).setup(move |shell| {
            shell.run(&record).ok();
            stretch(shell, "small", intervals);
        })
    };
    vec![
        job("perf's text, 100 per-CPU intervals", "-a -A", 100),
        job("perf's CSV, 100 per-CPU intervals", "-a -A -x,", 100),
        job("perf's JSON, 100 per-CPU intervals", "-a -A -j", 100),
        job("perf's CSV, a day of seconds", "-a -x,", 86_400),
    ]
}

fn saved_runs() -> Vec<Job> {
    let save = |shell: &Shell| shell.run("tdstat -l3 -r3 -- spin 0.1").ok().stdout;
    let merge = |runs: usize| {
        let names: Vec<_> = (0..runs).map(|rank| format!("r{rank}.jsonl")).collect();
        Job::new(
            format!("merge {runs} saved runs"),
            format!("tdstat --import {}", names.join(" ")),
        )
        .setup(move |shell| {
            let run = save(shell);
            names.iter().for_each(|name| _ = shell.write(name, &run));
        })
    };
    let compare = "tdstat --import run.jsonl --baseline run.jsonl --fail-if-slower 3";
    let intervals = |shell: &Shell| {
        toplevs_file(USUAL_INTERVALS)(shell);
        shell.run(&format!("{OURS} big -o run.jsonl")).ok();
    };
    vec![
        Job::new(
            "import a saved run of 15 per-CPU intervals",
            "tdstat --import run.jsonl --format csv",
        )
        .setup(intervals),
        Job::new("compare two saved runs", compare)
            .setup(move |shell| _ = shell.write("run.jsonl", save(shell))),
        merge(100),
        merge(1000),
    ]
}
