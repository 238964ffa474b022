//! The tree and the finding of `--region` where counters could not follow the region.
//!
//! Samples are sorted into regions exactly, so the region's sampled tree takes the counts' place.

use shared::{
    catalog::Catalog,
    event::{Privilege, Purpose, Resolver},
    record::{ALL, Finding, Mode, Node, NoteCode, Origin, Record, RegionTree, SampledTree},
    run::Measured,
};

/// Gives the nodes among `records` the values of the region's samples, and returns its bottleneck.
pub fn answer_from_samples(
    records: &mut [Record],
    measured: &mut Measured,
    catalog: &Catalog,
) -> Option<Finding> {
    let name = measured.run.settings.region.as_ref()?;
    let region = measured.regions.iter().find(|it| it.name == *name)?;
    let main_tree = region.tree.as_ref()?;

    for RegionTree { pmu, tree } in region.other_trees.iter().chain([main_tree]) {
        for record in records.iter_mut() {
            if let Record::Node(node) = record
                && node.origin.pmu == *pmu
                && node.origin.scope == ALL
            {
                fill_in(node, tree);
            }
        }
    }
    for note in &mut measured.notes {
        if note.code == NoteCode::RegionNotCounted {
            note.message += " The tree is estimated from the region's samples.";
        }
    }

    finding(main_tree, measured.run.mode, catalog)
}

fn fill_in(node: &mut Node, tree: &SampledTree) {
    if let Some(sampled) = tree.nodes.iter().find(|it| it.name == node.name) {
        node.value = sampled.value;
        node.error = sampled.error;
        node.reason.clone_from(&sampled.reason);
        node.over_threshold = tree.path.contains(&node.name);
    }
}

fn finding(
    RegionTree { pmu, tree }: &RegionTree,
    mode: Option<Mode>,
    catalog: &Catalog,
) -> Option<Finding> {
    let node = tree.bottleneck()?;
    let resolver = Resolver {
        catalog,
        purpose: Purpose::Sample(None),
        privilege: Privilege {
            user: mode == Some(Mode::User),
            kernel: mode == Some(Mode::Kernel),
        },
    };

    Some(Finding {
        path: tree.path.clone(),
        origin: Origin {
            pmu: pmu.clone(),
            scope: ALL.into(),
            time_s: None,
        },
        value: node.value,
        error: node.error,
        verdict: tree.verdict,
        advice: catalog.advice(&tree.path),
        sample_events: resolver.locators(pmu, &node.name),
        ..Finding::default()
    })
}
