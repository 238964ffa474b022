//! How often the intervals hold for the bursty events of real programs, on this machine's own kernel.
//!
//! Page faults stand in for every event that takes turns, and are also counted all the time, which gives the truth.
//! The reference group counts only time, so it sees nothing of the bursts.

use crate::{Cli, mean, median};
use std::fmt::Write;
use tests::{
    Shell, Values, material,
    stand_in::{Reference, sapphire_rapids_with},
};

pub fn print(cli: &Cli) {
    let shell = Shell::with_tools(&cli.tools);
    let mut host = sapphire_rapids_with(&shell, Reference::Time);
    let [few, many] = [150_000, 1_000_000].map(|lines| numbers(&shell, lines));
    let [long, short] = ["vpmu/shim.c", "silicon/guest/mix.c"].map(material);
    let (long, short) = (long.to_str().unwrap(), short.to_str().unwrap());
    let programs: [(_, &[&str]); 4] = [
        ("`xz` of 2 MB", &["xz", "-kf", &few]),
        (
            "`sort` of a million lines",
            &["sort", "-o", "/dev/null", &many],
        ),
        (
            "`cc -O2` of a long file",
            &["cc", "-O2", "-w", "-c", "-o", "/dev/null", long],
        ),
        (
            "`cc -O2` of a short file",
            &["cc", "-O2", "-w", "-c", "-o", "/dev/null", short],
        ),
    ];

    println!(
        "| Program | Mean error | Intervals that hold | Median half-width |\n|---|--:|--:|--:|"
    );
    for (name, command) in programs {
        let mut shares = Vec::new();
        for seed in 1..=cli.seeds {
            host.seed = seed.into();
            let arguments = [&["-l6", "-e", "page-faults", "--"], command].concat();
            let output = host.run(tdstat::run, &arguments).ok();

            let truth = output.count("page-faults").number("value");
            for count in output.all("count") {
                if let (Some(value), Some(error)) =
                    (count["value"].as_f64(), count["error"].as_f64())
                    && count["pmu"] == "cpu"
                {
                    shares.push(((value - truth).abs() / truth, error / truth));
                }
            }
        }

        let error = 100.0 * mean(shares.iter().map(|(error, _)| *error));
        let held = 100.0
            * mean(
                shares
                    .iter()
                    .map(|(error, width)| f64::from(error <= width)),
            );
        let width = 100.0 * median(shares.iter().map(|(_, width)| *width).collect());
        println!("| {name} | {error:.0}% | {held:.0}% | {width:.0}% |");
    }
}

/// Writes a file with a random number on each line, and gives its path.
fn numbers(shell: &Shell, lines: u64) -> String {
    let mut random = fastrand::Rng::with_seed(lines);
    let mut text = String::new();
    for _ in 0..lines {
        writeln!(text, "{}", random.u64(..1 << 40)).unwrap();
    }
    let path = shell.write(&format!("numbers{lines}"), text);
    path.display().to_string()
}
