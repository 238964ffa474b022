//! How right the functions' trees are under silicon, and how much their sampling slows the program.

use crate::{Cli, mean};
use serde_json::Value;
use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
};
use tests::{Shell, Values, material, plain_name};

const MACHINES: [&str; 6] = ["spr", "icx", "skx", "adl", "zen4", "zen5"];
const SECONDS: f64 = 2.0;
/// A function is judged if it has this percent of the run, less what chance may take from it.
const LEAST_SHARE: f64 = 9.0;

/// The options of this part.
#[derive(clap::Args)]
pub struct Options {
    /// The mean times that `mix` stays in a function, in microseconds
    #[arg(long, value_delimiter = ',', default_values_t = [20, 200, 1000, 5000])]
    stays: Vec<u32>,
    /// The threads of `mix`
    #[arg(long, default_value_t = 1)]
    threads: u32,
    /// Run `mix` and the tool as nobody
    #[arg(long)]
    nobody: bool,
    /// The command whose trees by function are measured
    #[arg(long, default_value = "tddrill")]
    trees_of: String,
}

/// What some runs got right and wrong.
#[derive(Default)]
pub struct Score {
    /// The largest error at level 1 of each function, in points.
    errors: Vec<f64>,
    /// Whether each function's path is the true one.
    paths: Vec<bool>,
    /// Whether each interval holds the truth.
    intervals: Vec<bool>,
    seconds: Vec<f64>,
}

pub fn print(cli: &Cli) {
    println!(
        "| Machine | Stay | Within 3 points | Largest error | True paths | Intervals that hold | Slowdown |\n\
         |---|--:|--:|--:|--:|--:|--:|"
    );
    for machine in cli.machines(&MACHINES) {
        let mut shell = Shell::with_tools(&cli.tools).on_silicon(machine);
        if cli.functions.nobody {
            fs::set_permissions(shell.path(""), Permissions::from_mode(0o777)).unwrap();
            shell = shell.options(&["--user"]);
        }
        for &stay in &cli.functions.stays {
            let mix = format!("mix -s {SECONDS} -r -a {stay} -t {}", cli.functions.threads);
            let alone = shell.run(&format!("tdstat -e duration_time -- {mix}")).ok();
            let alone_s = alone.first("run").number("elapsed_s");

            let mut score = Score::default();
            for _ in 0..cli.seeds {
                score.add_run(&shell, &cli.functions.trees_of, &mix);
            }
            println!("| {machine} | {stay} µs | {} |", score.cells(alone_s));
        }
    }
}

/// The true tree of each function, in the run that `tally` has saved as `run.json`.
pub fn truth(shell: &Shell) -> Value {
    let mut truth = Command::new(material("silicon/truth"));
    let truth = truth.arg(shell.path("run.json")).output().unwrap();
    serde_json::from_slice(&truth.stdout).unwrap()
}

impl Score {
    fn add_run(&mut self, shell: &Shell, tool: &str, mix: &str) {
        let script = format!("tally run.json {tool} -- {mix}");
        let output = shell.run(&script).ok();
        self.seconds.push(output.first("run").number("elapsed_s"));

        let truth = truth(shell);
        for function in output.all("function") {
            let true_tree = &truth[function.text("symbol")];
            if function.number("share") >= LEAST_SHARE && !true_tree.is_null() {
                self.add_function(&function, true_tree);
            }
        }
    }

    pub fn add_function(&mut self, function: &Value, truth: &Value) {
        let pmu = function.text("pmu");
        let true_nodes = truth[pmu].as_object().unwrap();
        let mut largest: f64 = 0.0;
        for node in function["nodes"].as_array().unwrap() {
            let name = plain_name(node.text("name"));
            let true_node = true_nodes.iter().find(|it| plain_name(it.0) == name);
            let Some(true_value) = true_node.and_then(|it| it.1["value"].as_f64()) else {
                continue;
            };

            // A node without a value is as wrong as can be, and has no interval.
            let error = node["value"]
                .as_f64()
                .map_or(100.0, |it| (it - true_value).abs());
            if node["level"] == 1 {
                largest = largest.max(error);
            }
            self.intervals
                .extend(node["error"].as_f64().map(|width| error <= width));
        }
        self.errors.push(largest);

        let names = |path: Vec<&str>| Vec::from_iter(path.into_iter().take(2).map(plain_name));
        let true_path = names(truth["bottleneck"].texts(pmu));
        self.paths.push(names(function.texts("path")) == true_path);
    }

    fn cells(&self, alone_s: f64) -> String {
        let slowdown = 100.0 * (mean(self.seconds.iter().copied()) / alone_s - 1.0);
        format!("{} | {slowdown:.1}%", self.accuracy())
    }

    pub fn accuracy(&self) -> String {
        let functions = self.errors.len();
        let close = self.errors.iter().filter(|&&error| error <= 3.0).count();
        let largest = self.errors.iter().copied().fold(0.0, f64::max);
        let true_paths = self.paths.iter().filter(|&&is_true| is_true).count();
        let held = 100.0 * mean(self.intervals.iter().map(|&holds| f64::from(holds)));
        format!("{close} of {functions} | {largest:.1} | {true_paths} of {functions} | {held:.0}%")
    }
}
