//! What a run would have taken with the machine to itself, and whether runs did the same work.
//!
//! Other programs make a run wait for a CPU. They change neither its CPU time, nor its sleep, nor
//! how many threads it has ready to run, and those three give its undisturbed time:
//!
//! ```text
//!                           elapsed   blocked   CPU time   parallelism   undisturbed
//! two threads, alone           60        10        100          2        10 + 100 / 2 = 60
//! beside two neighbours       110        10        100          2        60
//! with a lock round it all    110        10        100          1        110
//! ```

use shared::{Error, Result, analyse::median, record::Repeat};

/// The name of the undisturbed time, for a message.
pub const UNDISTURBED: &str = "elapsed time less waits for a CPU";

/// Up to this parallelism, a program is taken to do one thing at a time.
const SERIAL: f64 = 1.02;
/// A run did other work if it used less than this share of the mean CPU time.
const LEAST_SHARE_OF_WORK: f64 = 1.0 / 3.0;
/// CPU times that differ by less than this are alike, whatever their ratio.
const LEAST_UNLIKE_S: f64 = 0.02;

/// The undisturbed time of a run, with the parallelism that it was seen to have.
pub fn undisturbed_s(repeat: &Repeat) -> Option<f64> {
    undisturbed_s_at(repeat, parallelism(repeat)?)
}

/// The undisturbed time of a run, if it had this parallelism.
pub fn undisturbed_s_at(repeat: &Repeat, parallelism: f64) -> Option<f64> {
    Some(repeat.blocked_s? + repeat.cpu_s()? / parallelism)
}

/// By how much the undisturbed time may be too long. A neighbour that delays only one thread makes
/// the others end first, and so hides parallelism. At worst, all the waiting was that thread's.
pub fn hidden_s(repeat: &Repeat) -> Option<f64> {
    let active_s = repeat.elapsed_s - repeat.blocked_s?;
    let waiting_s = parallelism(repeat)? * active_s - repeat.cpu_s()?;
    let shortest_s = repeat.elapsed_s - waiting_s.min(active_s);
    Some((undisturbed_s(repeat)? - shortest_s).max(0.0))
}

/// The run's parallelism. A file of an older release has only the CPUs that it kept busy.
pub fn parallelism(repeat: &Repeat) -> Option<f64> {
    let active_s = repeat.elapsed_s - repeat.blocked_s?;
    let busy = repeat.cpu_s()? / active_s;
    let busy = if busy.is_finite() { busy } else { 1.0 };
    Some(repeat.parallelism.unwrap_or(busy).max(1.0))
}

/// The usual parallelism of the side that has more, unless both are serial.
pub fn common_parallelism(sides: [&[Repeat]; 2]) -> Option<f64> {
    let [old, new] = sides.map(|runs| median(runs.iter().filter_map(parallelism)));
    Some(old?.max(new?)).filter(|&parallelism| parallelism > SERIAL)
}

/// Fails unless each of the runs of `name` was observed, and all did about the same work.
pub fn check_alike(name: &str, runs: &[Repeat]) -> Result<()> {
    if runs.iter().any(|run| run.elapsed_s <= 0.0) {
        let error = Error::unmeasurable(format!("{name} ended before counting began"));
        return Err(error.with_fix("shorten -D, or have the program write `enable` to --control"));
    }

    let times: Vec<_> = runs.iter().filter_map(Repeat::cpu_s).collect();
    let least = times.iter().copied().fold(f64::INFINITY, f64::min);
    let most = times.iter().copied().fold(0.0, f64::max);
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    if least < LEAST_SHARE_OF_WORK * mean && most - least > LEAST_UNLIKE_S {
        let message = format!(
            "the repeats of {name} did unlike work, from {least:.4} s to {most:.4} s of CPU time"
        );
        let fix = "give each run its input with --stdin FILE, or restore its state with --pre";
        return Err(Error::unmeasurable(message).with_fix(fix));
    }
    Ok(())
}
