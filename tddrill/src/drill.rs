//! The policy that gives counter time to the suspect branch, and never takes all of it from the rest.

use shared::{
    analyse::{BottleneckPath, Evaluation, bottleneck_paths},
    record::Verdict,
    run::Policy,
};
use std::time::Duration;

/// The interest of the children of the nodes on a leading trail, of those on a lesser one, and of all the rest.
/// The deck leaves every turn some time, so a branch that takes the lead later is known from the start.
const LEADING: f64 = 1.0;
const LESSER: f64 = 0.2;
const REST: f64 = 0.0;

/// A live target is watched for at least this long, and without `--timeout` for at most this long.
const SHORTEST: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(15);
/// An answer has settled when it has stood for the last third of the time, moving by no more than this many points.
const SETTLED: f64 = 2.0;

pub struct Drill {
    has_timeout: bool,
    /// The leading bottleneck paths' last rows and values, and since when they have stood.
    answer: (Vec<(Option<usize>, f64)>, Duration),
}

impl Drill {
    pub fn new(has_timeout: bool) -> Self {
        Self {
            has_timeout,
            answer: Default::default(),
        }
    }
}

/// Each core type has bottleneck paths of its own.
fn all_trails<'a>(evaluation: &'a Evaluation) -> impl Iterator<Item = (&'a str, BottleneckPath)> {
    let pmus = evaluation
        .metric_set
        .wholes
        .iter()
        .map(|whole| whole.pmu.as_str());
    pmus.flat_map(|pmu| {
        bottleneck_paths(evaluation, pmu)
            .into_iter()
            .map(move |trail| (pmu, trail))
    })
}

impl Policy for Drill {
    fn interest(&self, evaluation: &Evaluation) -> Vec<f64> {
        let rows = &evaluation.metric_set.rows;
        let mut interest: Vec<_> = rows
            .iter()
            .map(|row| if row.parent.is_none() { LEADING } else { REST })
            .collect();
        for (_, trail) in all_trails(evaluation) {
            let path: Vec<_> = std::iter::successors(trail.row, |&row| rows[row].parent).collect();
            for (row, interest) in rows.iter().zip(&mut interest) {
                if row.parent.is_some_and(|parent| path.contains(&parent)) {
                    *interest = interest.max(if trail.leads { LEADING } else { LESSER });
                }
            }
        }
        interest
    }

    fn stops_by_itself(&self) -> bool {
        true
    }

    fn has_seen_enough(&mut self, evaluation: &Evaluation, elapsed: Duration) -> bool {
        // A core type that is hardly used never gets a verdict, and is not waited for.
        let cycles = |pmu: &str| evaluation.whole(pmu, "cycles").unwrap_or(0.0);
        let all_cycles: f64 = evaluation
            .metric_set
            .wholes
            .iter()
            .map(|whole| cycles(&whole.pmu))
            .sum();
        let leading = all_trails(evaluation)
            .filter(|(pmu, trail)| trail.leads && cycles(pmu) >= all_cycles / 20.0);
        let leading: Vec<_> = leading.map(|(_, trail)| trail).collect();
        let estimate = |trail: &BottleneckPath| {
            trail
                .row
                .map(|row| evaluation.rows[row])
                .unwrap_or_default()
        };
        let mut answer: Vec<_> = leading
            .iter()
            .map(|trail| (trail.row, estimate(trail).value.unwrap_or(0.0)))
            .collect();
        answer.sort_by_key(|(row, _)| *row);

        let is_same = |a: &(_, f64), b: &(_, f64)| a.0 == b.0 && (a.1 - b.1).abs() <= SETTLED;
        if answer.len() != self.answer.0.len()
            || !answer
                .iter()
                .zip(&self.answer.0)
                .all(|(a, b)| is_same(a, b))
        {
            self.answer = (answer, elapsed);
        }
        let is_sure = |trail: &BottleneckPath| {
            trail.shortfall.is_none()
                && (trail.verdict == Verdict::Clear || estimate(trail).error < Some(SETTLED / 2.0))
        };
        let has_settled = elapsed >= SHORTEST && self.answer.1 * 3 <= elapsed * 2;
        (has_settled && leading.iter().all(is_sure)) || (!self.has_timeout && elapsed >= LONGEST)
    }
}
