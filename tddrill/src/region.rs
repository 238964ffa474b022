//! The tree and the finding of `--region` where counters could not follow the region.
//!
//! Samples and waits are sorted into regions exactly, so they take the counts' place.

use crate::waiting::{BLOCKED, Waiting, software_finding};
use profile::waits::RankedWait;
use shared::{
    catalog::Catalog,
    event::{Privilege, Purpose, Resolver},
    record::{
        ALL, Finding, Mode, Node, NoteCode, Origin, Record, Region, RegionTree, SampledTree, Time,
    },
    run::Measured,
};

/// The findings of a region that is blocked for most of its time.
pub fn answer_from_waits(
    waits: &[RankedWait],
    measured: &Measured,
    catalog: &Catalog,
) -> Vec<Finding> {
    let Some(region) = selected(measured) else {
        return Vec::new();
    };
    let waited_s: f64 = waits.iter().map(|ranked| ranked.wait.seconds).sum();
    let blocked_s = waited_s.min(region.seconds);
    if blocked_s <= region.seconds / 2.0 {
        return Vec::new();
    }

    let time = Time {
        elapsed_s: region.seconds,
        blocked_s: Some(blocked_s),
        ..Time::default()
    };
    let path = vec![BLOCKED.into()];
    let blocked = Finding {
        value: Some(100.0 * blocked_s / region.seconds),
        advice: catalog.advice(&path),
        ..software_finding(path)
    };
    let waiting = Waiting {
        catalog,
        time: &time,
        waits,
    };
    waiting.explain_blocked(&blocked)
}

fn selected(measured: &Measured) -> Option<&Region> {
    let name = measured.run.settings.region.as_ref()?;
    measured.regions.iter().find(|it| it.name == *name)
}

/// Gives the nodes among `records` the values of the region's samples, and returns its bottleneck.
pub fn answer_from_samples(
    records: &mut [Record],
    measured: &mut Measured,
    catalog: &Catalog,
) -> Option<Finding> {
    let region = selected(measured)?.clone();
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
