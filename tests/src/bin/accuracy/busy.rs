//! How much longer a program takes under six levels while it keeps every CPU busy, under silicon.

use crate::Cli;
use tests::Shell;

const PERF: &str =
    "perf stat -o /dev/null -M TopdownL1,TopdownL2,TopdownL3,TopdownL4,TopdownL5,TopdownL6";
/// `mix` does a fixed amount of work. Its own shell takes the time, which leaves out the tool's start.
const WORKLOAD: &str = "bash -c 'TIMEFORMAT=%R; { time mix -s 2 -t 2; } 2>>times'";

pub fn print(cli: &Cli) {
    println!("| Machine | `tdstat -l6` | `perf stat` |\n|---|--:|--:|");
    for machine in cli.machines(&["spr", "icx", "skx", "spr-guest", "zen4"]) {
        let shell = Shell::with_tools(&cli.tools).on_silicon(machine);
        let shell = shell.options(&["--cpus", "2"]).peers().catalog();
        let ours = format!("{} -o run.jsonl -- {WORKLOAD}", cli.command);
        // The tree of AMD has two levels.
        let perf = match machine {
            "zen4" | "zen5" => "perf stat -o /dev/null -M PipelineL1,PipelineL2",
            _ => PERF,
        };
        shell
            .run(&format!(
                "{WORKLOAD} && {ours} && {{ {perf} {WORKLOAD} || true; }}"
            ))
            .ok();

        let times = shell.read("times");
        let times = Vec::from_iter(times.lines().map(|line| line.parse::<f64>().unwrap()));
        let [ours, perf] = [1, 2].map(|run| match times.get(run) {
            Some(time) => format!("{:.2}%", 100.0 * (time / times[0] - 1.0)),
            None => "refuses".into(),
        });
        println!("| {machine} | {ours} | {perf} |");
    }
}
