//! The search for the bottleneck, from the top of one PMU's tree.
//!
//! At each level, the children that are over their thresholds are *suspects*. The largest leads,
//! and so does any whose interval overlaps its own, as a tie. Every suspect is followed down, and
//! a path ends where there are no suspects, or where the data is too vague to rank them. It also
//! ends above a node that the machine withholds, unless that cannot be the largest.

use super::Evaluation;
use crate::record::{Mark, Verdict};

/// Less than about 10 ms of work is start-up and little else.
const LEAST_CYCLES: f64 = 3e7;

/// The kernel accounts time in ticks of up to 10 ms.
const LEAST_SECONDS: f64 = 0.03;

/// Siblings closer than this, in points, are not told apart: the hardware rounds level 1 to 0.4.
const RESOLUTION: f64 = 0.5;

/// The relative error that is assumed of a multiplexed value that came without one.
const UNKNOWN_ERROR: f64 = 0.05;

/// Overlapping intervals that are wider than this, in points, show a lack of data and not a tie.
const WIDEST_TIE: f64 = 10.0;

/// How many paths are kept beside those that lead.
const MOST_LESSER_PATHS: usize = 3;

/// A way down the tree, through nodes that are over their thresholds.
#[derive(Debug, Clone, PartialEq)]
pub struct BottleneckPath {
    /// The path's last node. There is none if no node is over its threshold, or if there is too
    /// little data to name one.
    pub row: Option<usize>,
    /// How sure the path is.
    pub verdict: Verdict,
    /// Whether the path takes the largest suspect at each level, or one that is tied with it.
    pub leads: bool,
    /// How many times longer a run would have to be, if a lack of data ended the path.
    pub shortfall: Option<f64>,
    /// The least value on the way.
    strength: f64,
}

/// What is right below a node, or at the top of the tree.
pub struct Children {
    /// The children that are over their thresholds, and whose values are not impossible.
    pub suspects: Vec<Suspect>,
    /// Whether a child was never counted, and so might be the largest.
    pub has_gap: bool,
}

/// A node that may be on the way to the bottleneck.
pub struct Suspect {
    /// The node's index among those of its tree.
    pub row: usize,
    /// The node's value, in percent.
    pub value: f64,
    /// Half the width of the value's 95% interval, where that is known.
    pub error: Option<f64>,
    /// The least coverage among the node's events.
    pub coverage: f64,
}

impl Suspect {
    fn error_or_assumed(&self) -> f64 {
        match self.error {
            Some(error) => error,
            None if self.coverage < 0.99 => UNKNOWN_ERROR * self.value,
            None => 0.0,
        }
    }

    fn is_tied_with(&self, largest: &Self) -> bool {
        let errors = largest.error_or_assumed() + self.error_or_assumed();
        largest.value - self.value <= errors.max(RESOLUTION)
    }
}

/// Returns the bottleneck paths of one PMU's tree, the strongest first. There are none if too
/// little of level 1 was asked for, or if a part of it is impossible.
pub fn bottleneck_paths(evaluation: &Evaluation, pmu: &str) -> Vec<BottleneckPath> {
    let top: Vec<_> = child_rows(evaluation, pmu, None).collect();
    if top.is_empty()
        || may_lack_largest(evaluation, &top)
        || top.iter().any(|&row| is_impossible_share(evaluation, row))
        || withheld_may_lead(evaluation, pmu, None)
    {
        return Vec::new();
    }

    let metrics = &evaluation.metric_set.rows;
    let seconds = if top.iter().any(|&row| metrics[row].unit == "seconds") {
        evaluation.whole(pmu, "seconds")
    } else {
        None
    };
    search(evaluation.whole(pmu, "cycles"), seconds, &|parent| {
        children(evaluation, pmu, parent)
    })
}

/// Returns the bottleneck paths of any tree that covers so many `cycles`, or else `seconds`, the
/// strongest first. `below` gives the children of a node, or with `None` those of level 1.
pub fn search(
    cycles: Option<f64>,
    seconds: Option<f64>,
    below: &dyn Fn(Option<usize>) -> Children,
) -> Vec<BottleneckPath> {
    let root = BottleneckPath {
        row: None,
        verdict: Verdict::Clear,
        leads: true,
        shortfall: shortfall_of_work(cycles, seconds),
        strength: f64::INFINITY,
    };
    let mut paths = Vec::new();
    if root.shortfall.is_some() {
        paths.push(root);
    } else {
        follow(below, root, &mut paths);
    }

    let (mut paths, mut lesser): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.leads);
    lesser.sort_by(|a, b| b.strength.total_cmp(&a.strength));
    paths.extend(lesser.into_iter().take(MOST_LESSER_PATHS));

    for path in &mut paths {
        if path.row.is_none() && path.shortfall.is_some() {
            path.verdict = Verdict::TooLittleData;
        }
    }
    paths
}

/// Returns how many times more work a verdict needs, if there was too little.
fn shortfall_of_work(cycles: Option<f64>, seconds: Option<f64>) -> Option<f64> {
    let shortfall = match cycles {
        Some(cycles) => LEAST_CYCLES / cycles.max(1.0),
        None => LEAST_SECONDS / seconds?.max(1e-9),
    };
    (shortfall > 1.0).then_some(shortfall)
}

/// Tells whether a node is an impossible share of the slots. Its siblings divide by the same slots.
fn is_impossible_share(evaluation: &Evaluation, row: usize) -> bool {
    evaluation.metric_set.rows[row].unit == "slots"
        && evaluation.rows[row].range_mark() == Some(Mark::Impossible)
}

/// Tells whether only some of the four nodes of level 1 are in `top`, and the slots that they
/// leave are more than any of them has.
fn may_lack_largest(evaluation: &Evaluation, top: &[usize]) -> bool {
    let mut shares = Vec::new();
    for &row in top {
        match evaluation.rows[row].value {
            Some(share) if evaluation.metric_set.rows[row].unit == "slots" => shares.push(share),
            _ => return false,
        }
    }

    let rest = 100.0 - shares.iter().sum::<f64>();
    shares.len() < 4 && shares.iter().all(|&share| share < rest)
}

/// Returns the row of the largest suspect right below `parent`, whatever its error.
pub(super) fn largest_suspect(
    evaluation: &Evaluation,
    pmu: &str,
    parent: Option<usize>,
) -> Option<usize> {
    let suspects = children(evaluation, pmu, parent).suspects.into_iter();
    Some(suspects.max_by(|a, b| a.value.total_cmp(&b.value))?.row)
}

fn children(evaluation: &Evaluation, pmu: &str, parent: Option<usize>) -> Children {
    let mut suspects = Vec::new();
    let rows: Vec<_> = child_rows(evaluation, pmu, parent).collect();
    let mut has_gap = evaluation.has_only_some_latencies(&rows);
    for row in rows {
        // Kernel time that cannot be split is no lack of data: a longer run would not split it.
        let is_part_of_time = parent.is_some() && evaluation.metric_set.rows[row].unit == "seconds";
        has_gap |= evaluation.uncounted(row).is_some() && !is_part_of_time;

        let estimate = evaluation.rows[row];
        if let Some(value) = estimate.value
            && evaluation.is_over_threshold(row)
            && estimate.range_mark() != Some(Mark::Impossible)
        {
            suspects.push(Suspect {
                row,
                value,
                error: estimate.error,
                coverage: evaluation.coverage(row),
            });
        }
    }

    if withheld_may_lead(evaluation, pmu, parent) {
        suspects.clear();
    }
    Children { suspects, has_gap }
}

/// Tells whether a child of `parent` that the machine withholds might be the largest. Only shares
/// of slots rule that out, since they add up to their parent, while shares of cycles overlap.
fn withheld_may_lead(evaluation: &Evaluation, pmu: &str, parent: Option<usize>) -> bool {
    let metrics = &evaluation.metric_set.rows;
    let all: Vec<_> = shown_children(evaluation, pmu, parent).collect();
    if !all.iter().any(|&row| metrics[row].is_withheld()) {
        return false;
    }
    if all.iter().any(|&row| metrics[row].unit != "slots") {
        return true;
    }

    let whole = parent.map_or(Some(100.0), |parent| evaluation.rows[parent].value);
    let shares = || all.iter().filter_map(|&row| evaluation.rows[row].value);
    let rest = whole.unwrap_or(f64::INFINITY) - shares().sum::<f64>();
    shares().all(|share| share < rest)
}

/// Returns the nodes right below `parent` that are shown and can have a value.
fn child_rows<'a>(
    evaluation: &'a Evaluation,
    pmu: &'a str,
    parent: Option<usize>,
) -> impl Iterator<Item = usize> {
    let metrics = &evaluation.metric_set.rows;
    shown_children(evaluation, pmu, parent).filter(|&row| metrics[row].formula.is_ok())
}

/// Returns the nodes right below `parent` that are shown.
fn shown_children<'a>(
    evaluation: &'a Evaluation,
    pmu: &'a str,
    parent: Option<usize>,
) -> impl Iterator<Item = usize> {
    let metrics = &evaluation.metric_set.rows;
    let level = parent.map_or(0, |parent| metrics[parent].path.len()) + 1;
    (0..metrics.len()).filter(move |&row| {
        let metric = &metrics[row];
        metric.shown && metric.parent == parent && metric.path.len() == level && metric.pmu == pmu
    })
}

/// Extends `path` through each suspect below it, and adds the paths that end to `ended`.
fn follow(
    below: &dyn Fn(Option<usize>) -> Children,
    path: BottleneckPath,
    ended: &mut Vec<BottleneckPath>,
) {
    let Children {
        mut suspects,
        has_gap,
    } = below(path.row);
    suspects.sort_by(|a, b| b.value.total_cmp(&a.value));
    let leaders = suspects
        .iter()
        .take_while(|suspect| suspect.is_tied_with(&suspects[0]))
        .count();

    let widest_error = suspects[..leaders]
        .iter()
        .map(Suspect::error_or_assumed)
        .fold(0.0, f64::max);
    let is_vague =
        widest_error > WIDEST_TIE && (leaders > 1 || widest_error > suspects[0].value / 2.0);
    if has_gap || is_vague {
        // An error falls with the square root of the time, and the aim is half the widest tie.
        let shortfall = Some((2.0 * widest_error / WIDEST_TIE).powi(2).max(4.0));
        ended.push(BottleneckPath { shortfall, ..path });
        return;
    }
    if suspects.is_empty() {
        ended.push(path);
        return;
    }

    for (rank, suspect) in suspects.iter().enumerate() {
        let leads = path.leads && rank < leaders;
        let is_tie = leads && (leaders > 1 || path.verdict == Verdict::Tie);
        let longer = BottleneckPath {
            row: Some(suspect.row),
            verdict: if is_tie { Verdict::Tie } else { Verdict::Clear },
            leads,
            shortfall: None,
            strength: path.strength.min(suspect.value),
        };
        follow(below, longer, ended);
    }
}
