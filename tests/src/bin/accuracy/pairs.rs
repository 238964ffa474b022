//! How often `--against` with a limit of 3% passes an unchanged program and fails one with 6% more
//! work, beside hyperfine's means from as much time.

use crate::{
    Cli, median,
    trials::{Tally, beside_neighbours, rate},
};
use serde_json::{Value, json};
use std::time::Instant;
use tests::{Shell, Values};

const LIMIT: f64 = 0.03;
const MORE_WORK: f64 = 0.06;

const THREADS: &str = r#"
#include <pthread.h>
#include <stdlib.h>
static void *work(void *steps) {
    volatile unsigned long x = 1;
    for (long i = 0; i < (long)steps; i++) x = x * 6364136223846793005UL + 1;
    return 0;
}
int main(int argc, char **argv) {
    pthread_t other;
    void *steps = (void *)atol(argv[1]);
    pthread_create(&other, 0, work, steps);
    work(steps);
    pthread_join(other, 0);
}"#;

/// A program whose work is fixed. Its usual amount takes about 10 ms.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Program {
    Gzip,
    Python3,
    Threads,
}

impl Program {
    const ALL: [Self; 3] = [Self::Gzip, Self::Python3, Self::Threads];

    /// The command that does this multiple of the usual work.
    fn command(self, shell: &Shell, work: f64) -> String {
        let amount = |usual: f64| (usual * work) as usize;
        match self {
            Self::Gzip => {
                let mut random = fastrand::Rng::with_seed(1);
                let text: Vec<_> = (0..amount(300e3)).map(|_| random.u8(b'a'..=b'p')).collect();
                let file = format!("text{}", text.len());
                shell.write(&file, text);
                format!("gzip -c {file}")
            }
            // One on `PATH` may be a version manager's script.
            Self::Python3 => format!(
                "/usr/bin/python3 -S -c 'for i in range({}): i * i'",
                amount(250e3)
            ),
            Self::Threads => format!("./threads {}", amount(10e6)),
        }
    }

    /// The command that has `MORE_WORK` in all, though its start-up stays the same.
    fn slower_command(self, shell: &Shell) -> String {
        let [start_up, whole] = [0.0, 1.0].map(|work| {
            let command = self.command(shell, work);
            let script = format!("tdstat -r9 -o run.jsonl -- {command} >/dev/null; cat run.jsonl");
            let run = shell.run(&script).ok().first("run");
            let repeats = run["repeats"].as_array().unwrap().iter();
            let times = repeats.map(|it| it.number("user_s") + it.number("system_s"));
            times.fold(f64::INFINITY, f64::min)
        });
        self.command(shell, 1.0 + MORE_WORK * whole / (whole - start_up))
    }
}

pub fn print(cli: &Cli) {
    let mut tally = Tally::open(cli, "pairs");
    let shell = Shell::with_tools(&cli.tools);
    shell.compile("threads", THREADS, &[]);

    for program in Program::ALL {
        if !cli.programs.is_empty() && !cli.programs.contains(&program) {
            continue;
        }
        let old = program.command(&shell, 1.0);
        let slower = program.slower_command(&shell);
        beside_neighbours(cli, || {
            for _ in 0..cli.trials.unwrap_or(100) {
                for new in [&old, &slower] {
                    tally.add(trial(&shell, program, &old, new));
                }
            }
        });
    }

    println!(
        "| Program | Unchanged passes | Slower fails | Undecided | hyperfine: unchanged passes \
         | slower fails | Median time | Median pairs |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for program in Program::ALL {
        let name = format!("{program:?}");
        let trials = tally.trials.iter().filter(|it| it["program"] == name);
        print_row(&name, &Vec::from_iter(trials));
    }
    print_row("All", &Vec::from_iter(&tally.trials));
}

fn trial(shell: &Shell, program: Program, old: &str, new: &str) -> Value {
    let is_slower = old != new;
    let [old_word, new_word] = [old, new].map(|command| shlex::try_quote(command).unwrap());

    let began = Instant::now();
    let gate = shell.run(&format!(
        "tdstat --against {old_word} --fail-if-slower {} -o run.jsonl -- {new} >/dev/null",
        100.0 * LIMIT
    ));
    let seconds = began.elapsed().as_secs_f64();
    let is_right = gate.status == i32::from(is_slower);
    if !is_right {
        eprint!("{new}: {}", gate.stderr);
    }

    // hyperfine has no limit on its time, so it gets as many runs as fit into ours.
    let result = shell.run("cat run.jsonl");
    let time = result.find("change", &[("name", "time")]);
    let paired = result.find("change", &[("name", "paired_time")]);
    let runs = (seconds / (time.number("before") + time.number("after"))).round() - 1.0;
    let began = Instant::now();
    let script =
        format!("hyperfine -N -w1 -r{runs} --export-json means.json {old_word} {new_word}");
    shell.run(&script).ok();
    let means: Value = serde_json::from_str(&shell.read("means.json")).unwrap();
    let [before, after] = [0, 1].map(|side| means["results"][side].number("mean"));

    json!({
        "program": format!("{program:?}"),
        "slower": is_slower,
        "right": is_right,
        "undecided": gate.status == 125,
        "seconds": seconds,
        "ratio": paired.number("after") / paired.number("before"),
        "pairs": result.first("run")["runs"],
        "hyperfine_right": (after / before > 1.0 + LIMIT) == is_slower,
        "hyperfine_seconds": began.elapsed().as_secs_f64(),
    })
}

fn print_row(name: &str, trials: &[&Value]) {
    if trials.is_empty() {
        return;
    }
    let (slower, same): (Vec<_>, Vec<_>) = trials.iter().partition(|it| it["slower"] == true);
    let middle = |field| median(trials.iter().map(|it| it.number(field)).collect());
    println!(
        "| {name} | {} | {} | {} | {} | {} | {:.1} s | {} |",
        rate(&same, "right"),
        rate(&slower, "right"),
        rate(trials, "undecided"),
        rate(&same, "hyperfine_right"),
        rate(&slower, "hyperfine_right"),
        middle("seconds"),
        middle("pairs"),
    );
}
