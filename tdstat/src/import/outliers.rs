//! Finds the runs that are unlike the rest, in memory that does not grow with their number.

use crate::pool::Pool;
use shared::record::{ALL, Note, NoteCode, Run};

/// The median and the spread come from a random sample of this many runs.
const SAMPLE_SIZE: usize = 1024;
/// The most runs that are named at each end of a distribution.
const MOST_NAMED: usize = 5;
/// The distance of an outlier from the median, in median absolute deviations. It is 3.5 standard
/// deviations where the values are normal.
const OUTLIER_DEVIATIONS: f64 = 3.5 * 1.4826;
/// The least distance of an outlier, as a share of the median. Runs that agree closely would
/// otherwise make an outlier of any difference.
const LEAST_RATIO: f64 = 0.1;
/// The least distance of an outlier among percentages, in points.
const LEAST_POINTS: f64 = 5.0;

/// The distributions of the runs' time, cycles and shares of level 1.
#[derive(Default)]
pub struct Outliers {
    distributions: Vec<Distribution>,
}

/// One measure over all runs.
struct Distribution {
    name: String,
    unit: &'static str,
    runs: usize,
    /// A uniform sample of the values, which is kept by reservoir sampling.
    sample: Vec<f64>,
    /// The lowest and the highest values, in order, each with the label of its run.
    extremes: Vec<(f64, String)>,
    random: fastrand::Rng,
}

impl Outliers {
    /// Adds a run, whose results are in `pool`.
    pub fn add(&mut self, run: &Run, file: &str, pool: &Pool) {
        let label = match (run.rank, &*run.host) {
            (None, "") => file.into(),
            (None, host) => format!("{file} on {host}"),
            (Some(rank), host) => format!("rank {rank} on {host} ({file})"),
        };

        if let Some(elapsed_s) = run.elapsed_s {
            self.distribution("time", " s").add(elapsed_s, &label);
        }
        if let Some(cycles) = pool.role("cycles").and_then(|cycles| cycles.value) {
            self.distribution("cycles", " G").add(cycles / 1e9, &label);
        }

        let nodes = pool.nodes(ALL);
        let is_hybrid = nodes
            .iter()
            .any(|node| node.origin.pmu != nodes[0].origin.pmu);
        for node in nodes.iter().filter(|node| node.level == 1) {
            let Some(share) = node.value else { continue };
            let name = if is_hybrid {
                format!("{} on {}", node.name, node.origin.pmu)
            } else {
                node.name.clone()
            };
            self.distribution(&name, "%").add(share, &label);
        }
    }

    /// The distribution with this name, which is added if it is new.
    fn distribution(&mut self, name: &str, unit: &'static str) -> &mut Distribution {
        let known = self
            .distributions
            .iter()
            .position(|known| known.name == name);
        let index = known.unwrap_or(self.distributions.len());
        if known.is_none() {
            self.distributions.push(Distribution::new(name, unit));
        }
        &mut self.distributions[index]
    }

    /// A note for each run that stands out.
    pub fn notes(&self) -> Vec<Note> {
        let mut reasons_by_run: Vec<(&str, Vec<String>)> = Vec::new();
        for (label, reason) in self.distributions.iter().flat_map(Distribution::outliers) {
            match reasons_by_run.iter_mut().find(|(other, _)| *other == label) {
                Some((_, reasons)) => reasons.push(reason),
                None => reasons_by_run.push((label, vec![reason])),
            }
        }

        reasons_by_run
            .into_iter()
            .map(|(label, reasons)| format!("{label} stands out: {}", reasons.join("; ")))
            .map(|message| Note::new(NoteCode::Outlier, message))
            .collect()
    }
}

impl Distribution {
    fn new(name: &str, unit: &'static str) -> Self {
        Self {
            name: name.into(),
            unit,
            runs: 0,
            sample: Vec::new(),
            extremes: Vec::new(),
            // The same files must give the same notes.
            random: fastrand::Rng::with_seed(0),
        }
    }

    fn add(&mut self, value: f64, label: &str) {
        self.runs += 1;
        if self.sample.len() < SAMPLE_SIZE {
            self.sample.push(value);
        } else if let Some(slot) = self.sample.get_mut(self.random.usize(..self.runs)) {
            *slot = value;
        }

        let index = self.extremes.partition_point(|(other, _)| *other < value);
        self.extremes.insert(index, (value, label.into()));
        if self.extremes.len() > 2 * MOST_NAMED {
            self.extremes.remove(MOST_NAMED);
        }
    }

    /// The label of each run that is far from the median, with words that say how far.
    fn outliers(&self) -> Vec<(&str, String)> {
        // Of two runs, neither is the odd one.
        if self.runs <= 2 {
            return Vec::new();
        }

        let Self { name, unit, .. } = self;
        let middle = median(self.sample.clone());
        let deviations = self
            .sample
            .iter()
            .map(|value| (value - middle).abs())
            .collect();
        let least_distance = if *unit == "%" {
            LEAST_POINTS
        } else {
            LEAST_RATIO * middle
        };
        let limit = (OUTLIER_DEVIATIONS * median(deviations)).max(least_distance);

        let digits = if *unit == "%" { 1 } else { 3 };
        let mut outliers = Vec::new();
        for (value, label) in self.extremes.iter().rev() {
            if (value - middle).abs() > limit {
                let reason = format!(
                    "{name} {value:.digits$}{unit} against a median of {middle:.digits$}{unit}"
                );
                outliers.push((label.as_str(), reason));
            }
        }
        outliers
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}
