//! The bottlenecks of a tree that was merged or filtered, found from its records alone.

use super::Job;
use shared::{
    analyse::{BottleneckPath, Children, Suspect, search},
    catalog::MachineArgs,
    record::{Count, Finding, Mark, Node, Verdict},
};

/// The findings of one scope, the strongest first. The `saved` ones lend their advice and events.
pub fn findings(nodes: &[Node], counts: &[Count], saved: &[Finding], job: &Job) -> Vec<Finding> {
    let mut trees: Vec<_> = nodes
        .chunk_by(|a, b| a.origin.pmu == b.origin.pmu)
        .collect();
    trees.retain(|tree| tree.iter().any(|node| node.value.is_some()));
    trees.retain(|tree| !tree.iter().any(is_impossible_at_top));
    trees.sort_by(|a, b| total_amount(b).total_cmp(&total_amount(a)));

    let mut leading = Vec::new();
    let mut lesser = Vec::new();
    for tree in trees {
        for bottleneck in bottleneck_paths(tree, counts) {
            let finding = finding(tree, &bottleneck, saved, job);
            if bottleneck.leads {
                leading.push(finding);
            } else {
                lesser.push(finding);
            }
        }
    }

    leading.extend(lesser);
    leading
}

/// The finding for the node at `path` in the tree of `pmu`.
fn finding_at<'a>(findings: &'a [Finding], pmu: &str, path: &[String]) -> Option<&'a Finding> {
    findings
        .iter()
        .find(|finding| finding.origin.pmu == pmu && finding.path == path)
}

fn finding(tree: &[Node], bottleneck: &BottleneckPath, saved: &[Finding], job: &Job) -> Finding {
    let origin = &tree[0].origin;
    let node = bottleneck.row.map(|index| &tree[index]);
    let path = node.map(|node| node.path.clone()).unwrap_or_default();

    // Advice on too little data is about the measurement, and so fits no other verdict.
    let lacks_data = bottleneck.verdict == Verdict::TooLittleData;
    let same = finding_at(saved, &origin.pmu, &path)
        .filter(|finding| (finding.verdict == Verdict::TooLittleData) == lacks_data);

    let advice = match same.filter(|finding| !finding.advice.is_empty()) {
        Some(finding) => finding.advice.clone(),
        None => job
            .catalog(&MachineArgs::default())
            .map(|catalog| catalog.advice(&path))
            .unwrap_or_default(),
    };
    let sample_events = same
        .or_else(|| nearest_relative(saved, &origin.pmu, &path))
        .map(|finding| finding.sample_events.clone())
        .unwrap_or_default();
    let residency = saved
        .iter()
        .filter(|finding| finding.origin.pmu == origin.pmu)
        .find_map(|finding| finding.residency);

    Finding {
        origin: origin.clone(),
        verdict: bottleneck.verdict,
        value: node.and_then(|node| node.value),
        error: node.and_then(|node| node.error),
        cause: same.and_then(|finding| finding.cause.clone()),
        evidence: same.and_then(|finding| finding.evidence.clone()),
        advice,
        sample_events,
        residency,
        caller: None,
        needs_s: same.and_then(|finding| finding.needs_s),
        path,
    }
}

/// The saved finding at the nearest ancestor of a node, or else the first at or below the node.
fn nearest_relative<'a>(saved: &'a [Finding], pmu: &str, path: &[String]) -> Option<&'a Finding> {
    if path.is_empty() {
        return None;
    }

    let mut levels_above = (1..path.len()).rev();
    let ancestor = levels_above.find_map(|level| finding_at(saved, pmu, &path[..level]));
    ancestor.or_else(|| {
        saved
            .iter()
            .find(|finding| finding.origin.pmu == pmu && finding.path.starts_with(path))
    })
}

/// Whether a node of level 1 shows that the tree's counts do not fit together.
fn is_impossible_at_top(node: &Node) -> bool {
    node.level == 1 && node.unit == "slots" && node.marks.contains(&Mark::Impossible)
}

/// The slots, cycles or seconds that a tree divides up.
fn total_amount(tree: &[Node]) -> f64 {
    tree.iter()
        .filter(|node| node.level == 1)
        .filter_map(|node| node.amount)
        .sum()
}

fn bottleneck_paths(tree: &[Node], counts: &[Count]) -> Vec<BottleneckPath> {
    let cycle_counts = counts
        .iter()
        .filter(|count| count.origin.pmu == tree[0].origin.pmu && count.has_role("cycles"));
    let cycles = Count::principals(cycle_counts)
        .pop()
        .and_then(|count| count.unscaled().value);
    let seconds = (tree[0].unit == "seconds").then(|| total_amount(tree));

    search(cycles, seconds, &|parent| children(tree, parent))
}

/// The children of a node, or the nodes of level 1, that could be the bottleneck.
fn children(tree: &[Node], parent: Option<usize>) -> Children {
    let parent_path = parent.map_or(&[][..], |index| &tree[index].path);

    let mut suspects = Vec::new();
    for (index, node) in tree.iter().enumerate() {
        let is_child = node
            .path
            .split_last()
            .is_some_and(|(_, above)| above == parent_path);
        if is_child
            && node.over_threshold
            && !node.marks.contains(&Mark::Impossible)
            && let Some(value) = node.value
        {
            suspects.push(Suspect {
                row: index,
                value,
                error: node.error,
                coverage: node.coverage,
            });
        }
    }

    Children {
        suspects,
        has_gap: false,
    }
}
