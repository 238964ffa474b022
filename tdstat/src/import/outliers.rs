//! The runs that are unlike the rest, found in memory that does not grow with their number.

use crate::pool::Pool;
use shared::record::{ALL, Note, NoteCode, Run};

/// The median and the spread come from a random sample of this many runs.
const SAMPLE_SIZE: usize = 1024;
/// The most runs that are named at each end of a measure.
const MOST_NAMED: usize = 5;
/// In median absolute deviations: 3.5 standard deviations, where the values are normal.
const FAR: f64 = 3.5 * 1.4826;
/// Runs that agree closely would make an outlier of any difference; less than these is none.
const LEAST_RATIO: f64 = 0.1;
const LEAST_POINTS: f64 = 5.0;

#[derive(Default)]
pub struct Outliers(Vec<Measure>);

struct Measure {
    name: String,
    unit: &'static str,
    runs: usize,
    sample: Vec<f64>,
    /// The lowest and the highest values with their runs, in order.
    ends: Vec<(f64, String)>,
    random: fastrand::Rng,
}

impl Outliers {
    pub fn add(&mut self, run: &Run, file: &str, pool: &Pool) {
        let label = match (run.rank, &*run.host) {
            (None, "") => file.into(),
            (None, host) => format!("{file} on {host}"),
            (Some(rank), host) => format!("rank {rank} on {host} ({file})"),
        };
        let nodes = pool.nodes(ALL);
        let is_hybrid = nodes
            .iter()
            .any(|node| node.origin.pmu != nodes[0].origin.pmu);
        let shares = nodes.iter().filter(|node| node.level == 1).map(|node| {
            let name = if is_hybrid {
                format!("{} on {}", node.name, node.origin.pmu)
            } else {
                node.name.clone()
            };
            (name, "%", node.value)
        });
        let cycles = pool.role("cycles").and_then(|cycles| cycles.value);
        let absolutes = [
            ("time".into(), " s", run.elapsed_s),
            ("cycles".into(), " G", cycles.map(|cycles| cycles / 1e9)),
        ];
        for (name, unit, value) in absolutes.into_iter().chain(shares) {
            let Some(value) = value else { continue };
            let at = self
                .0
                .iter()
                .position(|measure| measure.name == name)
                .unwrap_or_else(|| {
                    let random = fastrand::Rng::with_seed(0);
                    self.0.push(Measure {
                        name,
                        unit,
                        runs: 0,
                        sample: Vec::new(),
                        ends: Vec::new(),
                        random,
                    });
                    self.0.len() - 1
                });
            self.0[at].add(value, &label);
        }
    }

    /// One for each run that stands out.
    pub fn notes(&self) -> Vec<Note> {
        let mut runs: Vec<(&str, Vec<String>)> = Vec::new();
        for (label, how) in self.0.iter().flat_map(Measure::outliers) {
            match runs.iter_mut().find(|(other, _)| *other == label) {
                Some((_, ways)) => ways.push(how),
                None => runs.push((label, vec![how])),
            }
        }
        runs.into_iter()
            .map(|(label, ways)| {
                Note::new(
                    NoteCode::Outlier,
                    format!("{label} stands out: {}", ways.join("; ")),
                )
            })
            .collect()
    }
}

impl Measure {
    fn add(&mut self, value: f64, label: &str) {
        self.runs += 1;
        if self.sample.len() < SAMPLE_SIZE {
            self.sample.push(value);
        } else if let Some(slot) = self.sample.get_mut(self.random.usize(..self.runs)) {
            *slot = value;
        }
        self.ends.insert(
            self.ends.partition_point(|(other, _)| *other < value),
            (value, label.into()),
        );
        if self.ends.len() > 2 * MOST_NAMED {
            self.ends.remove(MOST_NAMED);
        }
    }

    fn outliers(&self) -> impl Iterator<Item = (&str, String)> {
        let middle = median(self.sample.clone());
        let least = if self.unit == "%" {
            LEAST_POINTS
        } else {
            LEAST_RATIO * middle
        };
        let limit = (FAR
            * median(
                self.sample
                    .iter()
                    .map(|value| (value - middle).abs())
                    .collect(),
            ))
        .max(least);
        let Self { name, unit, .. } = self;
        let digits = if *unit == "%" { 1 } else { 3 };
        // Of two runs, neither is the odd one.
        let far = self
            .ends
            .iter()
            .rev()
            .filter(move |(value, _)| self.runs > 2 && (value - middle).abs() > limit);
        far.map(move |(value, label)| {
            (
                &**label,
                format!(
                    "{name} {value:.digits$}{unit} against a median of {middle:.digits$}{unit}"
                ),
            )
        })
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}
