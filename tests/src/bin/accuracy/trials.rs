//! What the trials on this machine's own kernel share: their neighbours, and their tally.

use crate::Cli;
use serde_json::Value;
use std::{
    fs::{self, File},
    hint::black_box,
    io::Write,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

/// Runs `trials` beside threads that are busy and asleep by turns, for 50 to 500 ms each.
pub fn beside_neighbours(cli: &Cli, trials: impl FnOnce() + Send) {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..cli.neighbours {
            scope.spawn(|| come_and_go(&is_over));
        }
        let ending = scope.spawn(trials).join();
        is_over.store(true, Ordering::Relaxed);
        ending.unwrap();
    });
}

/// A busy neighbour writes all over 32 MiB, so that it takes the caches too.
fn come_and_go(is_over: &AtomicBool) {
    let mut memory = vec![0u8; 32 << 20];
    let spell = || Duration::from_millis(fastrand::u64(50..500));

    while !is_over.load(Ordering::Relaxed) {
        let until = Instant::now() + spell();
        while Instant::now() < until {
            for _ in 0..1000 {
                let index = fastrand::usize(..memory.len());
                memory[index] = black_box(memory[index]).wrapping_add(1);
            }
        }
        thread::sleep(spell());
    }
}

/// The trials of one part. With `--tally`, those of earlier calls count too.
pub struct Tally {
    part: &'static str,
    neighbours: u32,
    file: Option<File>,
    pub trials: Vec<Value>,
}

impl Tally {
    pub fn open(cli: &Cli, part: &'static str) -> Self {
        let mut tally = Self {
            part,
            neighbours: cli.neighbours,
            file: None,
            trials: Vec::new(),
        };
        if let Some(path) = &cli.tally {
            tally.file = Some(
                File::options()
                    .create(true)
                    .append(true)
                    .open(path)
                    .unwrap(),
            );
            for line in fs::read_to_string(path).unwrap().lines() {
                let trial: Value = serde_json::from_str(line).unwrap();
                if trial["part"] == part && trial["neighbours"] == cli.neighbours {
                    tally.trials.push(trial);
                }
            }
        }
        tally
    }

    pub fn add(&mut self, mut trial: Value) {
        trial["part"] = self.part.into();
        trial["neighbours"] = self.neighbours.into();
        if let Some(file) = &mut self.file {
            writeln!(file, "{trial}").unwrap();
        }
        self.trials.push(trial);
    }
}

/// Words such as `19 of 20`: how many of the trials have `true` in a field.
pub fn rate(trials: &[&Value], field: &str) -> String {
    let hits = trials.iter().filter(|trial| trial[field] == true);
    format!("{} of {}", hits.count(), trials.len())
}
