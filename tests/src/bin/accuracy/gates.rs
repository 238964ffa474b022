//! How often a 3% gate over five repeats passes an unchanged program, and fails one that is 10% slower.

use crate::Cli;
use std::fs;
use tests::{Shell, material};

pub fn print(cli: &Cli) {
    let trials = 10 * cli.seeds;
    println!("| Kernel | `spin 0.2` passes | `spin 0.22` fails |\n|---|--:|--:|");
    let simulated = |seed: u32| {
        let shell = Shell::with_tools(&cli.tools).on("spr", "dram-latency");
        shell.options(&["--noise", "0.05", "--seed", &seed.to_string()])
    };
    row("vpmu, noise 0.05", trials, "spin", simulated);
    row("This machine's", trials, "./spin", |_| {
        let shell = Shell::with_tools(&cli.tools);
        shell.compile(
            "spin",
            &fs::read_to_string(material("vpmu/spin.c")).unwrap(),
            &[],
        );
        shell
    });
}

/// Each trial's unchanged run is the baseline of the next, so that no one baseline decides the rates.
fn row(name: &str, trials: u32, spin: &str, shell: impl Fn(u32) -> Shell) {
    let mut baseline = shell(0)
        .run(&format!("tdstat -r5 -- {spin} 0.2"))
        .ok()
        .stdout;
    let (mut passes, mut failures) = (0, 0);
    for seed in 1..=trials {
        let shell = shell(seed);
        shell.write("main.jsonl", &baseline);
        let gate = |seconds| {
            shell.run(&format!(
                "tdstat -r5 --baseline main.jsonl --fail-if-slower 3 -- {spin} {seconds}"
            ))
        };
        let (same, slower) = (gate(0.2), gate(0.22));
        for wrong in [(&same, 0), (&slower, 1)]
            .into_iter()
            .filter(|(output, status)| output.status != *status)
        {
            eprintln!("{}", wrong.0.note("gate")["message"]);
        }
        passes += u32::from(same.status == 0);
        failures += u32::from(slower.status == 1);
        baseline = same.stdout;
    }
    println!("| {name} | {passes} of {trials} | {failures} of {trials} |");
}
