//! The bottlenecks of a tree that was merged or cut, found from its records alone.

use super::Job;
use shared::{
    analyse::{BottleneckPath, Children, Suspect, search},
    catalog::{Catalog, MachineArgs},
    record::{Count, Finding, Mark, Node, Verdict},
};

/// Of one scope, the strongest first. The `saved` ones lend their advice and events.
pub fn findings(nodes: &[Node], counts: &[Count], saved: &[Finding], job: &Job) -> Vec<Finding> {
    let mut trees: Vec<_> = nodes
        .chunk_by(|a, b| a.origin.pmu == b.origin.pmu)
        .collect();
    trees.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let mut findings = Vec::new();
    for tree in trees
        .into_iter()
        .filter(|tree| tree.iter().any(|node| node.value.is_some()))
    {
        findings.extend(
            bottleneck_paths(tree, counts)
                .into_iter()
                .map(|trail| (!trail.leads, finding(tree, &trail, saved, job))),
        );
    }
    findings.sort_by_key(|(is_lesser, _)| *is_lesser);
    findings.into_iter().map(|(_, finding)| finding).collect()
}

pub fn saved_at<'a>(saved: &'a [Finding], pmu: &str, path: &[String]) -> Option<&'a Finding> {
    saved
        .iter()
        .find(|finding| finding.origin.pmu == pmu && finding.path == path)
}

fn finding(tree: &[Node], trail: &BottleneckPath, saved: &[Finding], job: &Job) -> Finding {
    let (origin, node) = (&tree[0].origin, trail.row.map(|row| &tree[row]));
    let path = node.map(|node| node.path.clone()).unwrap_or_default();
    let is_vague = |verdict| verdict == Verdict::TooLittleData;
    let same = saved_at(saved, &origin.pmu, &path)
        .filter(|finding| is_vague(finding.verdict) == is_vague(trail.verdict));
    let own_advice = || {
        Some(
            Catalog::open(&job.root, &job.folders, &MachineArgs::default())
                .ok()?
                .advice(&path),
        )
    };
    let above = || {
        (1..path.len())
            .rev()
            .find_map(|level| saved_at(saved, &origin.pmu, &path[..level]))
    };
    let of_pmu = || {
        saved
            .iter()
            .filter(|finding| finding.origin.pmu == origin.pmu)
    };
    let below = || of_pmu().find(|finding| !path.is_empty() && finding.path.starts_with(&path));
    Finding {
        origin: origin.clone(),
        verdict: trail.verdict,
        value: node.and_then(|node| node.value),
        error: node.and_then(|node| node.error),
        advice: same
            .map(|finding| finding.advice.clone())
            .or_else(own_advice)
            .unwrap_or_default(),
        sample_events: same
            .or_else(above)
            .or_else(below)
            .map(|finding| finding.sample_events.clone())
            .unwrap_or_default(),
        residency: of_pmu().find_map(|finding| finding.residency),
        needs_s: same.and_then(|finding| finding.needs_s),
        path,
    }
}

fn size(tree: &[Node]) -> f64 {
    tree.iter()
        .filter(|node| node.level == 1)
        .filter_map(|node| node.amount)
        .sum()
}

fn bottleneck_paths(tree: &[Node], counts: &[Count]) -> Vec<BottleneckPath> {
    let is_cycles =
        |count: &&Count| count.origin.pmu == tree[0].origin.pmu && count.has_role("cycles");
    let cycles = Count::principals(counts.iter().filter(is_cycles))
        .pop()
        .and_then(|count| count.unscaled().value);
    search(
        cycles,
        (tree[0].unit == "seconds").then(|| size(tree)),
        &|parent| {
            let path = parent.map_or(&[][..], |row| &tree[row].path);
            let suspect = |(row, node): (usize, &Node)| {
                let is_child = node
                    .path
                    .split_last()
                    .is_some_and(|(_, above)| above == path);
                let is_suspect =
                    is_child && node.over_threshold && !node.marks.contains(&Mark::Impossible);
                Some(Suspect {
                    row,
                    value: node.value.filter(|_| is_suspect)?,
                    error: node.error,
                    coverage: node.coverage,
                })
            };
            Children {
                suspects: tree.iter().enumerate().filter_map(suspect).collect(),
                has_gap: false,
            }
        },
    )
}
