//! Holds a run's findings against the one that its workload must give.

use super::workloads::{Rank, Workload};
use shared::{
    catalog::is_same_name,
    record::{Finding, Node, Note, NoteCode},
};

/// The least percent of level 1 for a finding of [`Rank::Large`].
const LARGE: f64 = 20.0;

/// Returns the note that says whether a workload gave its finding. Only the PMU on which it ran
/// longest is judged, which is that of the first finding.
pub fn judge(workload: &Workload, nodes: &[Node], findings: &[Finding]) -> Note {
    let name = workload.name;
    let expected = workload.path[0][0];
    let Some(first) = findings.first() else {
        let message = format!("{name} gives no finding, since a part of level 1 has no value.");
        return Note::new(NoteCode::CheckSkipped, message);
    };

    let pmu = &first.origin.pmu;
    let is_top = |node: &&Node| node.origin.pmu == *pmu && is_same_name(&node.name, expected);
    let Some(share) = nodes.iter().find(is_top).and_then(|node| node.value) else {
        let message = format!("{name} cannot be judged, since {expected} has no value on {pmu}.");
        return Note::new(NoteCode::CheckSkipped, message);
    };

    let candidates = match workload.rank {
        Rank::First => &findings[..1],
        Rank::Large if share >= LARGE => findings,
        Rank::Large => &[],
    };
    let mut own = candidates.iter().filter(|it| it.origin.pmu == *pmu);
    if let Some(finding) = own.find(|finding| is_expected(workload, finding)) {
        let message = format!("{name} gives {}, as expected.", describe(finding));
        return Note::new(NoteCode::CheckPassed, message);
    }

    let path: Vec<_> = workload.path.iter().map(|names| names[0]).collect();
    let message = format!(
        "{name} gives {}, and should give {}.",
        describe(first),
        path.join(" > ")
    );
    Note::new(NoteCode::CheckFailed, message).with_fix(
        "check again on an idle machine; if it stays so, report it with the output of \
         `pmu-list --check --debug`",
    )
}

/// Tells whether a finding follows the workload's path, as far as both go.
fn is_expected(workload: &Workload, finding: &Finding) -> bool {
    let mut levels = finding.path.iter().zip(workload.path);
    !finding.path.is_empty()
        && levels.all(|(node, names)| names.iter().any(|name| is_same_name(node, name)))
}

fn describe(finding: &Finding) -> String {
    let pmu = &finding.origin.pmu;
    match finding.value {
        Some(value) => format!("{} ({value:.0}%) on {pmu}", finding.path.join(" > ")),
        None => format!("no bottleneck on {pmu}"),
    }
}
