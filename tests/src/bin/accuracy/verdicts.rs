//! How often tddrill's first finding is the true bottleneck, and how often equal siblings are called a tie.

use crate::Cli;
use tests::{MACHINES, STEADY, Scene};

pub fn print(cli: &Cli) {
    println!("| Machine | Right paths | Ties called |\n|---|--:|--:|");
    for machine in cli.machines(&MACHINES) {
        let (mut right, mut runs) = (0, 0);
        for workload in STEADY.iter().chain(&["bursty", "phased", "slow-start"]) {
            let scene = Scene::new(machine, workload, 2.0);
            for seed in 1..=cli.seeds {
                let wrong =
                    scene.wrong_findings(&cli.shell(&scene, seed).run("tddrill -- spin 1 2").ok());
                wrong.iter().for_each(|wrong| eprintln!("{wrong}"));
                (right, runs) = (right + u32::from(wrong.is_empty()), runs + 1);
            }
        }
        let scene = Scene::tied(machine);
        let is_tie = |seed: &u32| {
            cli.shell(&scene, *seed)
                .run("tddrill -- spin 1")
                .ok()
                .first("finding")["verdict"]
                == "tie"
        };
        let seeds = 3 * cli.seeds;
        println!(
            "| {machine} | {right} of {runs} | {} of {seeds} |",
            (1..=seeds).filter(is_tie).count()
        );
    }
}
