//! How right the regions' trees are under silicon, and their calls and times on this machine.

use crate::{Cli, functions::Score};
use tests::{Shell, Values};

const MACHINES: [&str; 4] = ["spr", "skx", "zen4", "zen5"];
/// The mean lengths of a call, in microseconds.
const CALLS_US: [u32; 2] = [200, 20_000];

/// Spins in each call for the microseconds of its argument, and saves its own calls and seconds.
const SELF_TIMED: &str = r#"
#include "region.h"
static long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
int main(int argc, char **argv) {
    long calls = 0, inside = 0, start, end;
    for (; inside < 1000000000; calls++, inside += end - start) {
        region_enter("step");
        start = now();
        while ((end = now()) < start + 1000 * atol(argv[1])) {}
        region_leave();
    }
    fprintf(fopen("own", "w"), "%ld %f", calls, inside / 1e9);
}"#;

pub fn print(cli: &Cli) {
    print_trees(cli);
    println!();
    print_times(cli);
}

fn print_trees(cli: &Cli) {
    println!(
        "| Machine | Call | Within 3 points | Largest error | True paths | Intervals that hold |\n\
         |---|--:|--:|--:|--:|--:|"
    );
    for machine in cli.machines(&MACHINES) {
        let shell = Shell::with_tools(&cli.tools).on_silicon(machine);
        tests::compile_two_regions(&shell);

        for call_us in CALLS_US {
            let mut score = Score::default();
            for _ in 0..cli.seeds {
                let script = format!("tally run.json tddrill -- ./two_regions 2 {call_us}");
                let output = shell.run(&script).ok();
                let truth = crate::functions::truth(&shell);
                for region in output.all("region") {
                    score.add_function(&region, &truth[region.text("name")]);
                }
            }
            println!("| {machine} | {call_us} µs | {} |", score.accuracy());
        }
    }
}

fn print_times(cli: &Cli) {
    println!("| Call | The program's calls | `calls` | Excess of `seconds` |\n|--:|--:|--:|--:|");
    let shell = Shell::with_tools(&cli.tools);
    tests::copy_region_snippets(&shell);
    shell.compile("timed", SELF_TIMED, &[]);

    for call_us in [10, 100, 1000, 10_000] {
        let output = shell.run(&format!("tddrill -- ./timed {call_us}")).ok();
        let region = output.first("region");

        let own = shell.read("own");
        let (calls, seconds) = own.split_once(' ').unwrap();
        let excess = 100.0 * (region.number("seconds") / seconds.parse::<f64>().unwrap() - 1.0);
        println!(
            "| {call_us} µs | {calls} | {} | {excess:.2}% |",
            region["calls"]
        );
    }
}
