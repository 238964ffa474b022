//! Sums the changes up in a sentence that says which node accounts for them.

use super::paired::PAIRED_TIME;
use shared::record::Change;

/// A node that moved against the main one is named if it moved by this much of it.
const NOTABLE: f64 = 0.2;
/// Shares that moved by fewer points than this are the same.
const SAME_SHARES: f64 = 1.0;
/// A change in work accounts for one in time if neither is more than this many times the other.
const ROUGHLY: f64 = 2.0;

/// A sentence on how the time changed, and why.
pub fn explain(changes: &[Change]) -> String {
    let time = leading_time(changes);
    let opening = match time {
        Some(time) => format!(
            "The {} {}",
            time.name.replace("cpu", "CPU").replace('_', " "),
            movement(time)
        ),
        None => "The runs have no time in common".into(),
    };

    let top_nodes: Vec<_> = changes
        .iter()
        .filter(|change| change.path.len() == 1)
        .collect();
    let cpu_time = outside_tree(changes, "cpu_time");
    let other_cause = time.and_then(|time| other_cause(time, cpu_time, &top_nodes));

    match (TreeMovement::of(&top_nodes), other_cause) {
        (Some(tree), None) => format!("{opening}: {}.", tree.describe(changes)),
        (Some(tree), Some(cause)) if tree.is_exchange() => {
            format!(
                "{opening}, but {cause}. Besides, {}.",
                tree.describe(changes)
            )
        }
        (_, Some(cause)) => format!("{opening}, but {cause}."),
        (None, None) if top_nodes.is_empty() => {
            format!("{opening}; the runs have no node in common.")
        }
        (None, None) => format!("{opening}; no node moved beyond its noise."),
    }
}

fn outside_tree<'a>(changes: &'a [Change], name: &str) -> Option<&'a Change> {
    changes
        .iter()
        .find(|change| change.name == name && change.path.is_empty())
}

/// The best measure of time that changed significantly, or else the best that both runs have.
fn leading_time(changes: &[Change]) -> Option<&Change> {
    if let Some(paired) = outside_tree(changes, PAIRED_TIME) {
        return Some(paired);
    }

    let times: Vec<_> = ["time", "cpu_time", "cycles"]
        .into_iter()
        .filter_map(|name| outside_tree(changes, name))
        .collect();
    let significant = times.iter().find(|change| change.significant);
    significant.or(times.first()).copied()
}

/// How the nodes of level 1 moved.
struct TreeMovement<'a> {
    /// The node that moved furthest the way of the total, or that rose most if the total stayed.
    main: &'a Change,
    /// The node that moved furthest the other way, if it moved notably.
    opposite: Option<&'a Change>,
    /// The sum of all the nodes' differences.
    total: f64,
    /// Whether the total moved notably, so that work was added or saved.
    has_net_change: bool,
    has_same_shares: bool,
}

impl<'a> TreeMovement<'a> {
    /// The movement, if any node moved beyond its noise.
    fn of(top_nodes: &[&'a Change]) -> Option<Self> {
        let moved: Vec<_> = top_nodes
            .iter()
            .copied()
            .filter(|node| node.significant)
            .collect();
        let largest = *moved
            .iter()
            .max_by(|a, b| difference(a).abs().total_cmp(&difference(b).abs()))?;
        let notable = NOTABLE * difference(largest).abs();

        let total: f64 = top_nodes.iter().map(|node| difference(node)).sum();
        let has_net_change = total.abs() > notable && largest.amount_before.is_some();
        let direction = if has_net_change { total.signum() } else { 1.0 };
        let main = furthest(&moved, direction, notable).unwrap_or(largest);

        Some(Self {
            main,
            opposite: furthest(&moved, -difference(main).signum(), notable),
            total,
            has_net_change,
            has_same_shares: top_nodes
                .iter()
                .all(|node| share_difference(node).abs() < SAME_SHARES),
        })
    }

    /// Whether one node gained what another lost.
    fn is_exchange(&self) -> bool {
        !self.has_net_change && self.opposite.is_some()
    }

    fn describe(&self, all: &[Change]) -> String {
        let main = describe_node(deepest(self.main, all), all);
        let opposite = self
            .opposite
            .map(|node| describe_node(deepest(node, all), all));

        let mut words = match opposite {
            Some(opposite) if self.is_exchange() => {
                format!("the {} moved from {opposite} to {main}", self.main.unit)
            }
            Some(opposite) => format!("{main} accounts for the difference, against {opposite}"),
            None if self.main.amount_before.is_none() => format!("the share of {main} moved most"),
            None if self.has_net_change && difference(self.main).abs() < self.total.abs() / 2.0 => {
                format!("{main} accounts for the largest part of the difference")
            }
            None => format!("{main} accounts for most of the difference"),
        };

        if self.has_net_change && self.has_same_shares {
            let amount = if self.total < 0.0 { "less" } else { "more" };
            words += &format!("; the shares are the same, so this is {amount} of the same work");
        }
        words
    }
}

/// The node that moved furthest in a `direction` of 1 or -1, if it moved by more than `least`.
fn furthest<'a>(nodes: &[&'a Change], direction: f64, least: f64) -> Option<&'a Change> {
    let distance = |node: &Change| direction * difference(node);
    let furthest = *nodes
        .iter()
        .max_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    (distance(furthest) > least).then_some(furthest)
}

/// Where a change in time came from, if the trees' work does not match it in sign and rough size.
fn other_cause(time: &Change, cpu_time: Option<&Change>, top_nodes: &[&Change]) -> Option<String> {
    // The software model's nodes are the time itself, sleep included.
    let unit = &top_nodes.first()?.unit;
    if unit == "seconds" || time.unit != "seconds" || !time.significant {
        return None;
    }

    let work = Change {
        before: top_nodes.iter().map(|node| node.amount_before).sum(),
        after: top_nodes.iter().map(|node| node.amount_after).sum(),
        ..Change::default()
    };
    let work_percent = work.percent()?;
    let time_percent = time.percent()?;

    // The work of a program that mostly sleeps is only a part of its time.
    let busy_share = cpu_time
        .and_then(|cpu_time| Some(cpu_time.before? / time.before?))
        .map_or(1.0, |share| share.min(1.0));
    let explains_time = |percent: f64| {
        percent / time_percent >= 1.0 / ROUGHLY && busy_share * percent / time_percent <= ROUGHLY
    };
    if explains_time(work_percent) {
        return None;
    }

    let cause = if cpu_time
        .and_then(Change::percent)
        .is_some_and(explains_time)
    {
        "the CPU time moved without them, \
         as with another clock speed or with time in a mode that is not counted"
    } else if time_percent > work_percent {
        "the time went off the CPU or into lost parallelism"
    } else {
        "less time was spent off the CPU, or the work was more parallel"
    };
    Some(format!(
        "the {unit} changed by {work_percent:+.1}%: {cause}"
    ))
}

fn movement(change: &Change) -> String {
    match change.percent() {
        Some(percent) if change.significant => {
            format!(
                "{} by {:.1}%",
                if percent > 0.0 { "rose" } else { "fell" },
                percent.abs()
            )
        }
        Some(percent) => format!("did not change significantly ({percent:+.1}%)"),
        None => "cannot be compared".into(),
    }
}

/// The difference of a node's share, in points.
fn share_difference(change: &Change) -> f64 {
    change.after.unwrap_or(0.0) - change.before.unwrap_or(0.0)
}

/// The difference of a node's amount, or else of its share.
fn difference(change: &Change) -> f64 {
    change
        .amount_after
        .zip(change.amount_before)
        .map_or(share_difference(change), |(after, before)| after - before)
}

/// The difference as a share of the baseline's whole, so that a node in cycles compares with its
/// parent in slots.
fn relative_difference(change: &Change, all: &[Change]) -> f64 {
    let mut alike = all
        .iter()
        .filter(|other| other.origin == change.origin && other.unit == change.unit);
    let whole = alike
        .find_map(|other| Some(other.amount_before? / other.before.filter(|&share| share > 0.0)?));
    difference(change) / whole.unwrap_or(1.0)
}

/// The node that is reached by going down as long as one child has most of its parent's difference.
fn deepest<'a>(node: &'a Change, all: &'a [Change]) -> &'a Change {
    let share_of_parent =
        |child: &Change| relative_difference(child, all) / relative_difference(node, all);
    let main_child = all
        .iter()
        .filter(|other| other.significant && is_child(other, node))
        .max_by(|a, b| share_of_parent(a).total_cmp(&share_of_parent(b)));

    match main_child {
        Some(child) if share_of_parent(child) > 0.5 => deepest(child, all),
        _ => node,
    }
}

fn is_child(node: &Change, parent: &Change) -> bool {
    node.origin == parent.origin
        && node
            .path
            .split_last()
            .is_some_and(|(_, above)| above == parent.path)
}

fn describe_node(change: &Change, all: &[Change]) -> String {
    let is_hybrid = all
        .iter()
        .any(|other| !other.path.is_empty() && other.origin.pmu != change.origin.pmu);
    let pmu = if is_hybrid {
        format!(" on {}", change.origin.pmu)
    } else {
        String::new()
    };

    let amount = match (change.factor(), change.percent()) {
        (Some(factor), _) => format!("{factor:.0} times the {}, ", change.unit),
        (_, Some(percent)) => format!("{percent:+.0}% {}, ", change.unit),
        _ => String::new(),
    };
    let before = change.before.unwrap_or(0.0);
    let after = change.after.unwrap_or(0.0);

    format!(
        "{}{pmu} ({amount}share {before:.1}% to {after:.1}%)",
        change.path.join(" > ")
    )
}
