//! The errors and intervals at levels 3 and 4 under silicon, for a program that changes between four functions at
//! random times.

use crate::{
    Cli,
    peers::{COLUMNS, PEERS, Score, is_comparable},
};
use std::process::Command;
use tests::{Output, Shell, TrueNode, material};

/// The mean time in one function, from far below a slice to a whole round of the turns.
const MICROSECONDS: [u32; 5] = [20, 1000, 5000, 20_000, 50_000];

pub fn print(cli: &Cli) {
    println!(
        "| Machine | {} | {COLUMNS}\n|---|--:|--:|--:|--:|--:|",
        cli.command
    );
    for machine in cli.machines(&["spr", "icx", "skx"]) {
        let shell = Shell::with_tools(&cli.tools).on_silicon(machine);
        let shell = shell.options(&["--cpus", "2", "--timeout", "3000"]);
        let shell = shell.options(&["--watchdog", &cli.watchdog]);
        println!(
            "| {machine} | {} |",
            score(cli, machine, &shell.peers().catalog()).cells()
        );
    }
}

/// `mix` takes its seed from its process id, so the runs of one boot all differ.
fn score(cli: &Cli, machine: &str, shell: &Shell) -> Score {
    let mut runs = Vec::new();
    let mut script = String::new();
    for seed in 1..=cli.seeds {
        let peers = PEERS.into_iter().filter(|_| seed <= cli.peer_seeds);
        for peer in peers.map(Some).chain([None]) {
            for microseconds in MICROSECONDS {
                let file = format!("run{}", runs.len());
                let workload = format!("mix -r -a {microseconds}");
                let command = match peer {
                    Some(peer) => peer.command(machine, &file, &workload),
                    None => format!("{} --json -o {file} -- {workload}", cli.command),
                };
                script += &format!("tally {file}.tally {command} || exit\n");
                runs.push((peer, file));
            }
        }
    }
    shell.run(&script).ok();

    let mut score = Score::default();
    for (peer, file) in runs {
        let truth = judged(machine, shell, &file);
        let text = shell.read(&file);
        match peer {
            Some(peer) => score.add_peer(peer, &text, &truth),
            None => {
                let records = text.lines().map(|line| serde_json::from_str(line).unwrap());
                let nodes = records.filter(|record: &serde_json::Value| record["type"] == "node");
                score.add_ours(&Vec::from_iter(nodes), &truth);
            }
        }
    }
    score
}

fn judged(machine: &str, shell: &Shell, file: &str) -> Vec<TrueNode> {
    let mut truth = Command::new(material("silicon/truth"));
    truth.arg(shell.path(&format!("{file}.tally")));
    let output = Output::from(truth.output().expect("truth runs")).ok();
    let trees: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();

    let mut nodes = TrueNode::all_of(&trees["mix"]);
    nodes.retain(|node| {
        matches!(node.level, 3 | 4) && node.value >= 3.0 && is_comparable(machine, node)
    });
    nodes
}
