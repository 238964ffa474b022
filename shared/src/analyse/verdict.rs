//! The search for the bottleneck, from the top of one PMU's tree.

use super::Evaluation;
use crate::record::{Mark, Verdict};

/// Less than about 10 ms of work is start-up and little else.
const LEAST_CYCLES: f64 = 3e7;
/// The kernel accounts time in ticks of up to 10 ms.
const LEAST_SECONDS: f64 = 0.03;
/// Siblings that are closer than this, in points, are not told apart: the hardware rounds level 1 to 0.4.
const RESOLUTION: f64 = 0.5;
/// The relative error that is assumed of a multiplexed value that came without one.
const UNKNOWN_ERROR: f64 = 0.05;
/// Overlapping intervals that are wider than this, in points, show a lack of data and not a tie.
const WIDEST_TIE: f64 = 10.0;
const MOST_LESSER: usize = 3;

/// A way down the tree, through nodes that are over their thresholds.
#[derive(Debug, Clone, PartialEq)]
pub struct BottleneckPath {
    /// Its last node. None if no node is over its threshold, or there is too little data to name one.
    pub row: Option<usize>,
    pub verdict: Verdict,
    /// It is the strongest, or tied with it.
    pub leads: bool,
    /// How many times longer a run would have to be, to go further.
    pub shortfall: Option<f64>,
    /// The least value on the way.
    strength: f64,
}

/// What is right below a node, or at the top.
pub struct Children {
    /// Those over their thresholds, and not impossible.
    pub suspects: Vec<Suspect>,
    /// One was never counted, and might be the largest.
    pub has_gap: bool,
}

pub struct Suspect {
    pub row: usize,
    pub value: f64,
    pub error: Option<f64>,
    pub coverage: f64,
}

/// The strongest first.
pub fn bottleneck_paths(evaluation: &Evaluation, pmu: &str) -> Vec<BottleneckPath> {
    if children(evaluation, pmu, None).next().is_none() || may_lack_largest(evaluation, pmu) {
        return Vec::new();
    }
    let is_timed = children(evaluation, pmu, None)
        .any(|row| evaluation.metric_set.rows[row].unit == "seconds");
    let suspect = |row: usize| {
        let estimate = evaluation.rows[row];
        let is_suspect =
            evaluation.is_over_threshold(row) && estimate.range_mark() != Some(Mark::Impossible);
        let value = estimate.value.filter(|_| is_suspect)?;
        Some(Suspect {
            row,
            value,
            error: estimate.error,
            coverage: evaluation.coverage(row),
        })
    };
    search(
        evaluation.whole(pmu, "cycles"),
        evaluation.whole(pmu, "seconds").filter(|_| is_timed),
        &|parent| Children {
            suspects: children(evaluation, pmu, parent)
                .filter_map(suspect)
                .collect(),
            has_gap: children(evaluation, pmu, parent)
                .any(|row| evaluation.uncounted(row).is_some()),
        },
    )
}

/// The bottleneck paths of any tree of so many `cycles`, or else `seconds`.
pub fn search(
    cycles: Option<f64>,
    seconds: Option<f64>,
    below: &dyn Fn(Option<usize>) -> Children,
) -> Vec<BottleneckPath> {
    let start = BottleneckPath {
        row: None,
        verdict: Verdict::Clear,
        leads: true,
        shortfall: None,
        strength: f64::INFINITY,
    };
    let cycles = cycles.map(|cycles| LEAST_CYCLES / cycles.max(1.0));
    let seconds = seconds.map(|seconds| LEAST_SECONDS / seconds.max(1e-9));
    let mut bottleneck_paths = Vec::new();
    match cycles.or(seconds).filter(|&shortfall| shortfall > 1.0) {
        Some(shortfall) => bottleneck_paths.push(BottleneckPath {
            shortfall: Some(shortfall),
            ..start
        }),
        None => follow(below, start, &mut bottleneck_paths),
    }
    let leaders = bottleneck_paths.iter().filter(|trail| trail.leads).count();
    bottleneck_paths.sort_by(|a, b| {
        b.leads.cmp(&a.leads).then(if a.leads {
            std::cmp::Ordering::Equal
        } else {
            b.strength.total_cmp(&a.strength)
        })
    });
    bottleneck_paths.truncate(leaders + MOST_LESSER);
    for trail in &mut bottleneck_paths {
        if trail.row.is_none() && trail.shortfall.is_some() {
            trail.verdict = Verdict::TooLittleData;
        }
    }
    bottleneck_paths
}

/// With the events of only some level 1 nodes, the slots that they leave may be more than any of them has.
fn may_lack_largest(evaluation: &Evaluation, pmu: &str) -> bool {
    let share = |row: usize| {
        evaluation.rows[row]
            .value
            .filter(|_| evaluation.metric_set.rows[row].unit == "slots")
    };
    let shares: Option<Vec<_>> = children(evaluation, pmu, None).map(share).collect();
    shares.is_some_and(|shares| {
        shares.len() < 4
            && shares
                .iter()
                .all(|share| *share < 100.0 - shares.iter().sum::<f64>())
    })
}

fn children<'a>(
    evaluation: &'a Evaluation,
    pmu: &'a str,
    parent: Option<usize>,
) -> impl Iterator<Item = usize> {
    let rows = &evaluation.metric_set.rows;
    let level = parent.map_or(0, |parent| rows[parent].path.len()) + 1;
    (0..rows.len()).filter(move |&at| {
        let row = &rows[at];
        row.shown
            && row.parent == parent
            && row.path.len() == level
            && row.pmu == pmu
            && row.formula.is_ok()
    })
}

fn follow(
    below: &dyn Fn(Option<usize>) -> Children,
    trail: BottleneckPath,
    bottleneck_paths: &mut Vec<BottleneckPath>,
) {
    let Children {
        mut suspects,
        has_gap,
    } = below(trail.row);
    suspects.sort_by(|a, b| b.value.total_cmp(&a.value));
    let error = |one: &Suspect| {
        one.error.unwrap_or(if one.coverage < 0.99 {
            UNKNOWN_ERROR * one.value
        } else {
            0.0
        })
    };
    let is_level_with = |first: &Suspect, other: &Suspect| {
        first.value - other.value <= (error(first) + error(other)).max(RESOLUTION)
    };
    let level = suspects
        .iter()
        .take_while(|suspect| is_level_with(&suspects[0], suspect))
        .count();

    let widest = suspects[..level].iter().map(error).fold(0.0, f64::max);
    let is_vague = widest > WIDEST_TIE && (level > 1 || widest > suspects[0].value / 2.0);
    let shortfall = (has_gap || is_vague).then(|| (2.0 * widest / WIDEST_TIE).powi(2).max(4.0));
    if shortfall.is_some() || suspects.is_empty() {
        return bottleneck_paths.push(BottleneckPath { shortfall, ..trail });
    }
    for (rank, &Suspect { row, value, .. }) in suspects.iter().enumerate() {
        let leads = trail.leads && rank < level;
        let is_tie = leads && (level > 1 || trail.verdict == Verdict::Tie);
        let verdict = if is_tie { Verdict::Tie } else { Verdict::Clear };
        let strength = trail.strength.min(value);
        follow(
            below,
            BottleneckPath {
                row: Some(row),
                verdict,
                leads,
                shortfall: None,
                strength,
            },
            bottleneck_paths,
        );
    }
}
