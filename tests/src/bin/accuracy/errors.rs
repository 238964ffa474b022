//! The mean error over the nodes of levels 1 to 4 that are at least 3%, and how often the intervals hold the truth.

use crate::{
    Cli,
    peers::{COLUMNS, PEERS, Score, is_comparable},
};
use tests::{HARD, Scene, Shell, TrueNode, Values};

pub fn print(cli: &Cli) {
    println!(
        "| Machine | Workload | {} | {COLUMNS}\n|---|---|--:|--:|--:|--:|--:|",
        cli.command
    );
    for machine in cli.machines(&["spr", "icx", "skx"]) {
        for workload in ["bursty", "phased"].iter().chain(&HARD) {
            let cells = score(cli, machine, workload).cells();
            println!("| {machine} | {workload} | {cells} |");
        }
    }
}

fn score(cli: &Cli, machine: &str, workload: &str) -> Score {
    let scene = Scene::new(machine, workload, 2.0);
    let mut score = Score::default();
    for seed in 1..=cli.seeds {
        let shell = cli.shell(&scene, seed).logged();
        let truth = || judged(machine, workload, &scene, &shell);

        let output = shell.run(&format!("{} -- spin 2", cli.command)).ok();
        score.add_ours(&output.all("node"), &truth());
        for peer in PEERS.into_iter().filter(|_| seed <= cli.peer_seeds) {
            let command = peer.command(machine, "tree", "spin 2");
            let output = shell.run(&format!("{command} >&2 && cat tree"));
            score.add_peer(peer, &output.stdout, &truth());
        }
    }
    score
}

/// The truth of the last run. Time that a hypervisor steals makes a run longer, and so changes its mix of phases.
fn judged(machine: &str, workload: &str, usual: &Scene, shell: &Shell) -> Vec<TrueNode> {
    let seconds = shell
        .log("group")
        .iter()
        .map(|group| group.number("enabled") / 1e9)
        .fold(2.0, f64::max);
    let mut nodes = if seconds < 2.004 {
        usual.nodes()
    } else {
        Scene::new(machine, workload, seconds).nodes()
    };
    nodes.retain(|node| node.level <= 4 && node.value >= 3.0 && is_comparable(machine, node));
    nodes
}
