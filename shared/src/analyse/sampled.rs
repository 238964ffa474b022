//! The tree of a part of a program, from the samples that fell in it.
//!
//! A *part* is anything that a sample can be charged to, such as a function or a region. The events
//! of levels 1 and 2 sample in turns, each at a fixed period and always beside cycles. A part's rate
//! of an event is its samples of that event over its samples of cycles **in the same turn**, so it
//! does not matter how much of the part each turn happened to see:
//!
//! ```text
//!                                 period    samples in the part    rate for each cycle
//! turn 1   cycles                 50,000    400
//!          empty slots           300,000     40                    40 x 6 / 400 = 0.6
//! turn 2   cycles                 50,000    100
//!          memory-bound slots    300,000     45                    45 x 6 / 100 = 2.7
//! ```
//!
//! The model's formulas are evaluated on those rates, and the path is searched as in any tree.
//!
//! For the errors, the run's time is dealt out to 16 *batches*, 8 ms at a time. Each batch is a
//! small experiment of its own, and its distance from the part's rate is one deviation. That covers
//! both the luck of sampling and a part whose behaviour varies. Each event gets one more deviation,
//! for what batches cannot show: a handful of samples, a part that few batches saw, events that
//! were counted and gave no sample, and samples that land in the wrong part.

use super::{Evaluation, Total, Totals, bottleneck_paths};
use crate::{
    plan::metric_set::{EventId, MetricSet},
    record::{SampledNode, SampledTree, Verdict},
};
use rustc_hash::FxHashMap;

const BATCHES: usize = 16;
const BATCH_STRETCH_NS: u64 = 8_000_000;
/// A part with fewer samples gets no verdict.
const LEAST_SAMPLES: u64 = 100;
/// The rates are turned into the counts of so many cycles. Any number that is enough for a verdict
/// would do, since nodes are ratios.
const CYCLES: f64 = 1e9;
/// A part that was seen in n batches may have a rate that is off by this over n squared.
const DOUBT_OF_ONE_BATCH: f64 = 0.2;
/// Skid charges a part with some events of the code that ran before it. Their standard error is
/// this share of the event's peak.
const BLUR: f64 = 0.001;
/// An event without samples counts as this many, so that a ratio of two such events has a value.
/// Its error then tells how little is known.
const TRACE: f64 = 1e-3;

/// An event of the recording and a batch, by which a part's samples are counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cell {
    source: u16,
    batch: u8,
}

impl Cell {
    /// The cell of a sample that the event with this [`Source::index`] took at this time.
    pub fn new(source: usize, time_ns: u64) -> Self {
        Self {
            source: source as u16,
            batch: (time_ns / BATCH_STRETCH_NS % BATCHES as u64) as u8,
        }
    }
}

/// The samples that fell in one part of the program.
#[derive(Debug, Clone, Default)]
pub struct PartSamples(FxHashMap<Cell, u32>);

impl PartSamples {
    /// Adds so many samples to a cell.
    pub fn add(&mut self, cell: Cell, samples: u32) {
        let sum = self.0.entry(cell).or_default();
        *sum = sum.saturating_add(samples);
    }

    fn samples(&self, source: &Source) -> f64 {
        self.by_batch(source).iter().sum()
    }

    fn by_batch(&self, source: &Source) -> [f64; BATCHES] {
        std::array::from_fn(|batch| {
            let cell = Cell {
                source: source.index as u16,
                batch: batch as u8,
            };
            self.0.get(&cell).copied().unwrap_or(0).into()
        })
    }
}

/// One event of one turn, and what it did in the whole run.
#[derive(Debug, Clone, Copy)]
pub struct Source {
    /// The event, in the metric set.
    pub event: EventId,
    /// The event's index in the recording.
    pub index: usize,
    /// The events from one sample to the next. An event that only counts has none, and has the same
    /// rate in every part.
    pub period: Option<u64>,
    /// About how often the event can occur in a cycle.
    pub peak: f64,
    /// How often the event occurred while its turn was on.
    pub count: u64,
    /// The number of its samples, in all parts.
    pub samples: u64,
}

impl Source {
    /// The events that a sample stands for. That is more than the period where samples were lost,
    /// or where threads ended before their next.
    fn weight(&self) -> f64 {
        match self.samples {
            0 => self.period.unwrap_or(0) as f64,
            samples => self.count as f64 / samples as f64,
        }
    }

    /// The share of the count that gave no samples, from 0 to 1.
    fn unsampled(&self) -> f64 {
        let sampled = self.samples as f64 * self.period.unwrap_or(0) as f64;
        (1.0 - sampled / self.count.max(1) as f64).max(0.0)
    }
}

/// The events of one turn.
#[derive(Debug, Clone)]
pub struct TurnSources {
    /// The turn's own cycles.
    pub cycles: Source,
    /// Its other events.
    pub others: Vec<Source>,
}

/// Turns the samples of any part into its tree.
#[derive(Debug, Clone)]
pub struct TreeEstimator {
    /// The nodes, and their events.
    pub metric_set: MetricSet,
    /// The turns that were on at some time, of all PMUs.
    pub turns: Vec<TurnSources>,
}

impl TreeEstimator {
    /// The PMUs that have samples.
    pub fn pmus(&self) -> Vec<&str> {
        let sampled = self.turns.iter().filter(|turn| turn.cycles.samples > 0);
        let mut pmus: Vec<_> = sampled.map(|turn| self.pmu_of(turn)).collect();
        pmus.dedup();
        pmus
    }

    /// The cycles that a part spent on a PMU while a turn was on, which measure its size.
    pub fn cycles(&self, pmu: &str, part: &PartSamples) -> f64 {
        let cycles = self.turns_on(pmu).map(|turn| &turn.cycles);
        cycles.map(|it| it.weight() * part.samples(it)).sum()
    }

    /// Whether only user mode was sampled.
    pub fn leaves_out_kernel(&self) -> bool {
        let cycles = |turn: &TurnSources| &self.metric_set.events[turn.cycles.event];
        self.turns
            .iter()
            .all(|turn| cycles(turn).attr.exclude.kernel)
    }

    /// The share of a PMU's cycles that gave no samples, from 0 to 1.
    pub fn unsampled(&self, pmu: &str) -> f64 {
        let cycles = || self.turns_on(pmu).map(|turn| turn.cycles);
        let unsampled: f64 = cycles().map(|it| it.unsampled() * it.count as f64).sum();
        unsampled / cycles().map(|it| it.count).sum::<u64>().max(1) as f64
    }

    /// A part's nodes and bottleneck on a PMU.
    pub fn tree(&self, pmu: &str, part: &PartSamples) -> SampledTree {
        let totals = self.totals(pmu, part);
        let evaluation = Evaluation::new(&self.metric_set, &totals, 1);
        let sources = self
            .turns_on(pmu)
            .flat_map(|it| it.others.iter().chain([&it.cycles]));
        let mut tree = SampledTree {
            samples: sources.map(|it| part.samples(it)).sum::<f64>() as u64,
            path: Vec::new(),
            verdict: Verdict::TooLittleData,
            nodes: self.nodes(&evaluation, pmu),
        };

        if tree.samples >= LEAST_SAMPLES
            && let Some(leader) = bottleneck_paths(&evaluation, pmu).first()
        {
            tree.verdict = leader.verdict;
            if let Some(row) = leader.row {
                tree.path.clone_from(&self.metric_set.rows[row].path);
            }
        }
        tree
    }

    fn nodes(&self, evaluation: &Evaluation, pmu: &str) -> Vec<SampledNode> {
        let mut nodes = Vec::new();
        for (row, metric) in self.metric_set.rows.iter().enumerate() {
            if metric.pmu != pmu || !metric.shown {
                continue;
            }
            let estimate = evaluation.rows[row];
            let reason = match (&metric.formula, evaluation.uncounted(row)) {
                (Err(reason), _) => reason.clone(),
                (_, Some(id)) => {
                    format!("{} was not sampled here", self.metric_set.events[id].name)
                }
                (_, None) => "its formula divides by 0".into(),
            };
            nodes.push(SampledNode {
                name: metric.name.clone(),
                level: metric.path.len() as u8,
                // A remainder can pass either end by the luck of sampling, which its error covers.
                value: estimate.value.map(|percent| percent.clamp(0.0, 100.0)),
                error: estimate.error,
                reason: estimate.value.is_none().then_some(reason),
            });
        }
        nodes
    }

    /// What a part would count in [`CYCLES`] cycles.
    fn totals(&self, pmu: &str, part: &PartSamples) -> Totals {
        let mut events = vec![None; self.metric_set.events.len()];

        // Each source has a deviation of its own, after those of the batches.
        let mut next_own = BATCHES;
        for turn in self.turns_on(pmu) {
            events[turn.cycles.event] = Some(exactly(CYCLES));
            let cycles = Seen::new(&turn.cycles, part, next_own);
            for (own, source) in (next_own + 1..).zip(&turn.others) {
                events[source.event] = match source.period {
                    Some(_) => Seen::new(source, part, own).total_beside(&cycles),
                    None => Some(exactly(
                        CYCLES * source.count as f64 / turn.cycles.count as f64,
                    )),
                };
            }
            next_own += 1 + turn.others.len();
        }

        Totals {
            events,
            ..Totals::default()
        }
    }

    fn turns_on(&self, pmu: &str) -> impl Iterator<Item = &TurnSources> {
        self.turns.iter().filter(move |it| self.pmu_of(it) == pmu)
    }

    fn pmu_of(&self, turn: &TurnSources) -> &str {
        &self.metric_set.events[turn.cycles.event].pmu
    }
}

fn exactly(value: f64) -> Total {
    Total {
        value: Some(value),
        coverage: 1.0,
        deviations: vec![0.0; BATCHES],
        ..Total::default()
    }
}

/// What one source saw of one part.
struct Seen<'a> {
    source: &'a Source,
    by_batch: [f64; BATCHES],
    samples: f64,
    /// The index of the deviation that is this source's alone.
    own: usize,
}

impl<'a> Seen<'a> {
    fn new(source: &'a Source, part: &PartSamples, own: usize) -> Self {
        let by_batch = part.by_batch(source);
        Self {
            source,
            by_batch,
            samples: by_batch.iter().sum(),
            own,
        }
    }

    /// The event's total, from its ratio to the cycles of its turn, if those saw the part.
    fn total_beside(&self, cycles: &Seen) -> Option<Total> {
        if cycles.samples == 0.0 {
            return None;
        }
        let ratio = self.samples.max(TRACE) / cycles.samples;
        let batches = cycles.by_batch.iter().filter(|&&it| it > 0.0).count() as f64;

        // The ratio is fitted to the batches, which takes one degree of freedom from them.
        let widening = (batches / (batches - 1.0).max(1.0)).sqrt();
        let mut deviations = vec![0.0; self.own + 1];
        for (batch, deviation) in deviations[..BATCHES].iter_mut().enumerate() {
            *deviation = widening * (self.by_batch[batch] - ratio * cycles.by_batch[batch]);
        }
        let unseen = self.samples * DOUBT_OF_ONE_BATCH / (batches * batches);
        let at_peak = self.source.peak * cycles.samples * cycles.source.weight();
        let blur = BLUR * at_peak / self.source.weight();
        deviations[self.own] = self.doubt().hypot(unseen).hypot(blur);
        deviations[cycles.own] = -ratio * cycles.doubt();

        let mut total = Total {
            deviations,
            ..exactly(ratio * cycles.samples)
        };
        total.scale(CYCLES * self.source.weight() / (cycles.samples * cycles.source.weight()));
        Some(total)
    }

    /// The standard error of the samples that the batches do not show. Even a part that runs
    /// without a break gets its last sample by luck, and an event without any may have been due one.
    fn doubt(&self) -> f64 {
        let rounding = (1.0 / 6.0 + 1.0 / (1.0 + self.samples)).sqrt();
        rounding.hypot(self.samples * self.source.unsampled() / 2.0)
    }
}
