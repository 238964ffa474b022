//! Times commands in turns. It is a small process of its own: a child's peak memory starts at its parent's.

use serde::{Deserialize, Serialize};
use shared::kernel::{Attr, Kernel, Linux, Options, PerfTarget, pmu_type};
use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    process::{Child, Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

/// Unless their number is given, the rounds fill this time, within these bounds.
const BUDGET: Duration = Duration::from_secs(3);
const FEWEST_ROUNDS: u32 = 3;
const MOST_ROUNDS: u32 = 101;
const MESSAGES: &str = "stderr.txt";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Race {
    pub commands: Vec<String>,
    pub before_each: Option<String>,
    pub beside: Option<String>,
    pub workload: Option<(String, u32)>,
    pub warm_up: bool,
    pub own_clock: bool,
    pub runs: Option<u32>,
}

/// Of a command with its children.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timing {
    pub wall_s: f64,
    pub cpu_s: f64,
    pub peak_bytes: f64,
}

pub fn main(race: &str) -> ExitCode {
    let race: Race = serde_json::from_str(race).unwrap();
    // The first event after a second without any waits for the kernel to patch itself. Without this one, that would
    // fall on whichever command follows a slow starter.
    let dummy = Attr {
        type_id: pmu_type::SOFTWARE,
        config: [9, 0, 0, 0],
        ..Attr::default()
    };
    let _kept = race
        .warm_up
        .then(|| Linux.open(&[dummy], PerfTarget::THIS_THREAD, &Options::default()));
    let mut beside = race.beside.as_deref().map(start_beside);
    let medians = race.medians(beside.as_ref().map_or(0, Child::id));
    if let Some(child) = &mut beside {
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    match medians {
        Ok(medians) => println!("{}", serde_json::to_string(&medians).unwrap()),
        Err(error) => eprintln!("{error}"),
    }
    ExitCode::SUCCESS
}

fn start_beside(line: &str) -> Child {
    let mut child = command(line).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    child
}

impl Race {
    fn medians(&self, beside: u32) -> io::Result<Vec<Timing>> {
        let time_beside = |line: &str| {
            self.before_each.as_deref().map(time).transpose()?;
            time(&line.replace("{pid}", &beside.to_string()))
        };
        let round = || -> io::Result<Vec<Timing>> {
            let alone = self
                .workload
                .iter()
                .flat_map(|(line, times)| (0..*times).map(|_| time_beside(line)));
            let alone = alone.collect::<io::Result<Vec<_>>>()?;
            let run = |line: &String| {
                let mut timing = time_beside(line)?;
                if self.own_clock {
                    timing.wall_s = fs::read_to_string("elapsed.txt")?
                        .parse()
                        .map_err(io::Error::other)?;
                }
                timing.wall_s -= alone.iter().map(|alone| alone.wall_s).sum::<f64>();
                timing.cpu_s -= alone.iter().map(|alone| alone.cpu_s).sum::<f64>();
                Ok(timing)
            };
            self.commands.iter().map(run).collect()
        };
        self.warm_up.then(round).transpose()?;
        let began = Instant::now();
        let wanted =
            |done: &u32| self.runs.is_some() || *done < FEWEST_ROUNDS || began.elapsed() < BUDGET;
        let rounds = (0..self.runs.unwrap_or(MOST_ROUNDS))
            .take_while(wanted)
            .map(|_| round());
        let rounds = rounds.collect::<io::Result<Vec<_>>>()?;
        let median = |index: usize, figure: fn(&Timing) -> f64| {
            let mut values: Vec<_> = rounds.iter().map(|round| figure(&round[index])).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        let medians = (0..self.commands.len()).map(|index| Timing {
            wall_s: median(index, |timing| timing.wall_s),
            cpu_s: median(index, |timing| timing.cpu_s),
            peak_bytes: median(index, |timing| timing.peak_bytes),
        });
        Ok(medians.collect())
    }
}

fn command(line: &str) -> Command {
    let words = shlex::split(line).filter(|_| !line.contains(['|', '<', '>', '$', ';', '&']));
    let words = words.unwrap_or_else(|| vec!["sh".into(), "-c".into(), line.into()]);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    command
}

#[allow(unsafe_code)]
fn time(line: &str) -> io::Result<Timing> {
    let mut command = command(line);
    command
        .stdout(Stdio::null())
        .stderr(File::create(MESSAGES)?);
    let began = Instant::now();
    let pid = command.spawn()?.id();
    let mut status = -1;
    // SAFETY: zeroes are a valid `rusage`, and both pointers are to locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid as i32, &mut status, 0, &mut usage);
        usage
    };
    let wall_s = began.elapsed().as_secs_f64();
    if status != 0 {
        return Err(io::Error::other(format!(
            "{line:.200}\n{:.2000}",
            fs::read_to_string(MESSAGES)?
        )));
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_s = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Ok(Timing {
        wall_s,
        cpu_s,
        peak_bytes: usage.ru_maxrss as f64 * 1024.0,
    })
}
