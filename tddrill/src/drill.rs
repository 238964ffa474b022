//! The policy that gives counter time to the suspect branch, and never takes all of it from the rest.

use shared::{
    analyse::{BottleneckPath, Estimate, Evaluation, bottleneck_paths},
    probe::counting::Policy,
    record::Verdict,
};
use std::{iter, time::Duration};

/// The interest of the children of the nodes on a leading path, of those on a lesser one, and of
/// all the rest. The scheduler leaves every turn some time, so a branch that takes the lead later
/// is known from the start.
const LEADING: f64 = 1.0;
const LESSER: f64 = 0.2;
const REST: f64 = 0.0;

/// A live target is watched for at least this long.
const SHORTEST: Duration = Duration::from_secs(2);
/// Without `--timeout`, it is watched for at most this long.
pub const LONGEST: Duration = Duration::from_secs(15);
/// An answer has settled when it has stood for the last third of the time, moving by no more than
/// this many points.
const SETTLED: f64 = 2.0;
/// A core type with a smaller share of the cycles may never get a verdict, and is not waited for.
const LEAST_CYCLES_SHARE: f64 = 0.05;

pub struct Drill {
    /// The time after which it stops even without a settled answer.
    longest: Option<Duration>,
    /// The last node and its value, for each leading path.
    answer: Vec<(Option<usize>, f64)>,
    answer_since: Duration,
}

impl Drill {
    pub fn new(longest: Option<Duration>) -> Self {
        Self {
            longest,
            answer: Vec::new(),
            answer_since: Duration::ZERO,
        }
    }

    fn has_answer(&self, answer: &[(Option<usize>, f64)]) -> bool {
        let mut pairs = answer.iter().zip(&self.answer);
        answer.len() == self.answer.len()
            && pairs.all(|(new, old)| new.0 == old.0 && (new.1 - old.1).abs() <= SETTLED)
    }
}

impl Policy for Drill {
    fn interest(&self, evaluation: &Evaluation) -> Vec<f64> {
        let metrics = &evaluation.metric_set.rows;
        let mut interest: Vec<_> = metrics
            .iter()
            .map(|metric| {
                if metric.parent.is_none() {
                    LEADING
                } else {
                    REST
                }
            })
            .collect();

        // Each core type has paths of its own.
        for whole in &evaluation.metric_set.wholes {
            for path in bottleneck_paths(evaluation, &whole.pmu) {
                let nodes: Vec<_> =
                    iter::successors(path.row, |&node| metrics[node].parent).collect();
                let weight = if path.leads { LEADING } else { LESSER };
                for (metric, interest) in metrics.iter().zip(&mut interest) {
                    if metric.parent.is_some_and(|parent| nodes.contains(&parent)) {
                        *interest = interest.max(weight);
                    }
                }
            }
        }
        interest
    }

    fn stops_by_itself(&self) -> bool {
        true
    }

    fn has_seen_enough(&mut self, evaluation: &Evaluation, elapsed: Duration) -> bool {
        let leading = leading_paths(evaluation);
        let mut answer = Vec::new();
        for path in &leading {
            answer.push((path.row, estimate_of(path, evaluation).value.unwrap_or(0.0)));
        }
        answer.sort_by_key(|(node, _)| *node);

        if !self.has_answer(&answer) {
            self.answer = answer;
            self.answer_since = elapsed;
        }

        let has_settled = elapsed >= SHORTEST && self.answer_since * 3 <= elapsed * 2;
        let is_sure = leading.iter().all(|path| is_sure(path, evaluation));
        (has_settled && is_sure) || self.longest.is_some_and(|longest| elapsed >= longest)
    }
}

/// The leading paths of the core types that did a real part of the work.
fn leading_paths(evaluation: &Evaluation) -> Vec<BottleneckPath> {
    let wholes = &evaluation.metric_set.wholes;
    let cycles = |pmu: &str| evaluation.whole(pmu, "cycles").unwrap_or(0.0);
    let all_cycles: f64 = wholes.iter().map(|whole| cycles(&whole.pmu)).sum();

    let mut leading = Vec::new();
    for whole in wholes {
        if cycles(&whole.pmu) >= all_cycles * LEAST_CYCLES_SHARE {
            leading.extend(bottleneck_paths(evaluation, &whole.pmu));
        }
    }
    leading.retain(|path| path.leads);
    leading
}

fn estimate_of(path: &BottleneckPath, evaluation: &Evaluation) -> Estimate {
    path.row
        .map(|node| evaluation.rows[node])
        .unwrap_or_default()
}

/// Whether more time would not change the path: it is clear, or a tie between well-known values.
fn is_sure(path: &BottleneckPath, evaluation: &Evaluation) -> bool {
    let is_well_known = estimate_of(path, evaluation).error < Some(SETTLED / 2.0);
    path.shortfall.is_none() && (path.verdict == Verdict::Clear || is_well_known)
}
