//! The mean error over the nodes of levels 1 to 4 that are at least 3%, and how often the intervals hold the truth.

use crate::{Cli, mean};
use std::collections::HashMap;
use tests::{HARD, Scene, Shell, TrueNode, Values, plain_name};

/// The nodes for which the peers have other formulas or constants.
const OTHER_FORMULAS: [(&str, &str); 3] = [
    (
        "spr",
        "mem_bandwidth mem_latency lock_latency l2_hit_latency l3_hit_latency contested_accesses data_sharing",
    ),
    ("icx", "ports_utilized_0 ports_utilization data_sharing"),
    ("", "false_sharing"),
];

type Percents = HashMap<String, f64>;

pub fn print(cli: &Cli) {
    println!(
        "| Machine | Workload | {} | toplev | perf | Intervals that hold | Mean half-width |\n|---|---|--:|--:|--:|--:|--:|",
        cli.command
    );
    for machine in cli.machines(&["spr", "icx", "skx"]) {
        for workload in ["bursty", "phased"].iter().chain(&HARD) {
            println!(
                "| {machine} | {workload} | {} |",
                row(cli, machine, workload)
            );
        }
    }
}

fn row(cli: &Cli, machine: &str, workload: &str) -> String {
    let scene = Scene::new(machine, workload, 2.0);
    let (mut ours, mut toplevs, mut perfs) = (Vec::new(), Vec::new(), Vec::new());
    for seed in 1..=cli.seeds {
        let shell = cli.shell(&scene, seed).logged();
        let records = shell
            .run(&format!("{} -- spin 2", cli.command))
            .ok()
            .all("node");
        for node in judged(machine, workload, &scene, &shell) {
            let record = node.among(&records).expect("every node has a record");
            ours.push((
                (record.number("value") - node.value).abs(),
                record.number("error"),
            ));
        }
        if seed <= cli.peer_seeds {
            // A node that a peer leaves out does not count against it.
            let errors = |values: Percents| {
                let error = |node: TrueNode| Some((values.get(&node.name)? - node.value).abs());
                Vec::from_iter(judged(machine, workload, &scene, &shell).filter_map(error))
            };
            toplevs.extend(errors(toplev(&shell)));
            perfs.extend(errors(perf(&shell, machine)));
        }
    }
    let cell = |errors: Vec<f64>| {
        if errors.is_empty() {
            "–".into()
        } else {
            format!("{:.2}", mean(errors))
        }
    };
    let held = 100.0 * mean(ours.iter().map(|(error, width)| f64::from(error <= width)));
    let (error, width) = (
        mean(ours.iter().map(|pair| pair.0)),
        mean(ours.iter().map(|pair| pair.1)),
    );
    format!(
        "{error:.2} | {} | {} | {held:.0}% | {width:.2}",
        cell(toplevs),
        cell(perfs)
    )
}

/// The truth of the last run. Time that a hypervisor steals makes a run longer, and so changes its mix of phases.
fn judged(
    machine: &str,
    workload: &str,
    usual: &Scene,
    shell: &Shell,
) -> impl Iterator<Item = TrueNode> {
    let seconds = shell
        .log("group")
        .iter()
        .map(|group| group.number("enabled") / 1e9)
        .fold(2.0, f64::max);
    let others = OTHER_FORMULAS
        .iter()
        .filter(|(family, _)| machine.starts_with(family));
    let others = Vec::from_iter(others.flat_map(|(_, names)| names.split(' ')));
    let nodes = if seconds < 2.004 {
        usual.nodes()
    } else {
        Scene::new(machine, workload, seconds).nodes()
    };
    nodes
        .into_iter()
        .filter(move |node| node.level <= 4 && node.value >= 3.0 && !others.contains(&&*node.name))
}

fn toplev(shell: &Shell) -> Percents {
    let output = shell.run(
        "toplev -l6 -S --no-uncore -v --no-desc -x, -o toplev.csv spin 2 >&2 && cat toplev.csv",
    );
    let value = |line: &str| {
        let mut cells = line.split(',');
        Some((
            plain_name(cells.next()?.rsplit('.').next()?),
            cells.next()?.parse().ok()?,
        ))
    };
    output.stdout.lines().filter_map(value).collect()
}

fn perf(shell: &Shell, machine: &str) -> Percents {
    let groups = if machine.starts_with("zen") {
        "PipelineL1,PipelineL2"
    } else {
        "TopdownL1,TopdownL2,TopdownL3,TopdownL4,TopdownL5,TopdownL6"
    };
    let output = shell.run(&format!(
        "perf stat -j -D 1 -M {groups} -o perf.json spin 2 >&2 && cat perf.json"
    ));
    let value = |line: &str| {
        let record: serde_json::Value = serde_json::from_str(line).ok()?;
        Some((
            plain_name(record["metric-unit"].as_str()?.rsplit(' ').next()?),
            record["metric-value"].as_str()?.parse().ok()?,
        ))
    };
    output.stdout.lines().filter_map(value).collect()
}
