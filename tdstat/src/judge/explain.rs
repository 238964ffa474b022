//! The changes, into a sentence that says which node accounts for them.

use shared::record::Change;

/// A node that moved against the main one is named if it moved by this much of it.
const NOTABLE: f64 = 0.2;
/// Shares that moved by fewer points than this are the same.
const SAME_SHARES: f64 = 1.0;
/// A change in work accounts for one in time if neither is more than this many times the other.
const ROUGHLY: f64 = 2.0;

pub fn explain(changes: &[Change]) -> String {
    let whole = |name: &str| {
        changes
            .iter()
            .find(|change| change.name == name && change.path.is_empty())
    };
    let times: Vec<_> = ["time", "cpu_time", "cycles"]
        .into_iter()
        .filter_map(whole)
        .collect();
    let lead = times
        .iter()
        .find(|change| change.significant)
        .or(times.first());
    let opening = match lead {
        Some(change) => format!(
            "The {} {}",
            change.name.replace("cpu_", "CPU "),
            movement(change)
        ),
        None => "The runs have no time in common".into(),
    };
    let tops: Vec<_> = changes
        .iter()
        .filter(|change| change.path.len() == 1)
        .collect();
    let moved = || tops.iter().copied().filter(|change| change.significant);
    let total: f64 = tops.iter().map(|change| difference(change)).sum();
    let aside = lead.and_then(|time| other_cause(time, whole("cpu_time"), &tops));
    let Some(largest) = moved().max_by(|a, b| difference(a).abs().total_cmp(&difference(b).abs()))
    else {
        let why = if tops.is_empty() {
            "the runs have no node in common"
        } else {
            "no node moved beyond its noise"
        };
        return aside.map_or(format!("{opening}; {why}."), |aside| {
            format!("{opening}, but {aside}.")
        });
    };
    let is_net =
        total.abs() > NOTABLE * difference(largest).abs() && largest.amount_before.is_some();
    let sign = if is_net { total.signum() } else { 1.0 };
    let furthest = |sign: f64| {
        let found =
            moved().max_by(|a, b| (sign * difference(a)).total_cmp(&(sign * difference(b))));
        found.filter(|change| sign * difference(change) > NOTABLE * difference(largest).abs())
    };
    let main = furthest(sign).unwrap_or(largest);
    let name = |change| describe(deepest(change, changes), changes);
    let against = furthest(-difference(main).signum());
    let mut story = match against {
        Some(against) if !is_net => format!(
            "the {} moved from {} to {}",
            main.unit,
            name(against),
            name(main)
        ),
        None if main.amount_before.is_none() => format!("the share of {} moved most", name(main)),
        Some(against) => format!(
            "{} accounts for the difference, against {}",
            name(main),
            name(against)
        ),
        None if is_net && difference(main).abs() < total.abs() / 2.0 => {
            format!(
                "{} accounts for the largest part of the difference",
                name(main)
            )
        }
        None => format!("{} accounts for most of the difference", name(main)),
    };
    if is_net && tops.iter().all(|change| shift(change).abs() < SAME_SHARES) {
        story += &format!(
            "; the shares are the same, so this is {} of the same work",
            if total < 0.0 { "less" } else { "more" }
        );
    }
    match aside {
        None => format!("{opening}: {story}."),
        Some(aside) if is_net || against.is_none() => format!("{opening}, but {aside}."),
        Some(aside) => format!("{opening}, but {aside}. Besides, {story}."),
    }
}

/// Where a change in time came from, if the work of the trees does not match it in sign and rough size.
fn other_cause(time: &Change, cpu_time: Option<&Change>, tops: &[&Change]) -> Option<String> {
    // The software model's nodes are the time itself, sleep included.
    let unit = &tops
        .first()
        .filter(|top| top.unit != "seconds" && time.unit == "seconds" && time.significant)?
        .unit;
    let total = |amount: fn(&Change) -> Option<f64>| tops.iter().copied().map(amount).sum();
    let work = Change {
        before: total(|top| top.amount_before),
        after: total(|top| top.amount_after),
        ..Change::default()
    };
    let (work, change) = (work.percent()?, time.percent()?);
    // The work of a program that mostly sleeps is only a part of its time.
    let busy = cpu_time
        .and_then(|cpu_time| Some(cpu_time.before? / time.before?))
        .map_or(1.0, |busy| busy.min(1.0));
    let fits =
        |percent: f64| percent / change >= 1.0 / ROUGHLY && busy * percent / change <= ROUGHLY;
    let cause = if cpu_time.and_then(Change::percent).is_some_and(fits) {
        "the CPU time moved without them, as with another clock speed or with time in a mode that is not counted"
    } else if change > work {
        "the time went off the CPU or into lost parallelism"
    } else {
        "less time was spent off the CPU, or the work was more parallel"
    };
    (!fits(work)).then(|| format!("the {unit} changed by {work:+.1}%: {cause}"))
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

/// Of the share, in points.
fn shift(change: &Change) -> f64 {
    change.after.unwrap_or(0.0) - change.before.unwrap_or(0.0)
}

/// Of the amount, or else of the share.
fn difference(change: &Change) -> f64 {
    change
        .amount_after
        .zip(change.amount_before)
        .map_or(shift(change), |(after, before)| after - before)
}

/// The difference as a share of the baseline's whole, so that a node in cycles compares with its parent in slots.
fn weight(change: &Change, all: &[Change]) -> f64 {
    let mut alike = all
        .iter()
        .filter(|other| other.origin == change.origin && other.unit == change.unit);
    let whole = alike
        .find_map(|other| Some(other.amount_before? / other.before.filter(|&share| share > 0.0)?));
    difference(change) / whole.unwrap_or(1.0)
}

/// Goes down as long as one child has most of its parent's difference.
fn deepest<'a>(change: &'a Change, all: &'a [Change]) -> &'a Change {
    let is_child = |other: &&Change| {
        other.origin == change.origin
            && other
                .path
                .split_last()
                .is_some_and(|(_, parent)| parent == change.path)
    };
    let part = |child: &Change| weight(child, all) / weight(change, all);
    let main = all
        .iter()
        .filter(is_child)
        .filter(|child| child.significant)
        .max_by(|a, b| part(a).total_cmp(&part(b)));
    main.filter(|child| part(child) > 0.5)
        .map_or(change, |child| deepest(child, all))
}

fn describe(change: &Change, all: &[Change]) -> String {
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
    let (before, after) = (change.before.unwrap_or(0.0), change.after.unwrap_or(0.0));
    format!(
        "{}{pmu} ({amount}share {before:.1}% to {after:.1}%)",
        change.path.join(" > ")
    )
}
