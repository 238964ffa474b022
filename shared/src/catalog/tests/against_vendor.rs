//! The built-in models against the vendors' files.

use super::*;
use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

fn vendor_folder() -> PathBuf {
    Path::new(
        &std::env::var_os("TDTOOLS_MATERIAL").expect("TDTOOLS_MATERIAL must name the material"),
    )
    .join("vendor")
}

/// Each CPU that has a built-in tree, without the vendors' files, and with them.
static CPUS: LazyLock<Vec<(Catalog, Catalog)>> = LazyLock::new(|| {
    let folders = Folders {
        catalog: Some(vendor_folder()),
        ..Folders::default()
    };
    let has_tree = |own: &Catalog| {
        own.machine
            .cores()
            .iter()
            .all(|pmu| !node_names(own, &pmu.name).is_empty())
    };
    let both = cpu_names()
        .into_iter()
        .map(|name| (named(name), open(name, &folders).unwrap()));
    both.filter(|(own, _)| has_tree(own)).collect()
});

/// Gathers what `check` finds wrong with each core PMU.
fn check_cores(check: impl Fn(&Catalog, &Catalog, &str) -> Vec<String>) {
    let mut faults = Vec::new();
    for (own, full) in CPUS.iter() {
        for pmu in own.machine.cores() {
            let place = |fault| format!("{} {}: {fault}", own.machine.cpu_name, pmu.name);
            faults.extend(check(own, full, &pmu.name).into_iter().map(place));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs the vendors' files"]
fn events_have_the_vendors_codes_precision_and_periods() {
    check_cores(|own, full, pmu| {
        let fault = |ours: EventDef| {
            let Some(theirs) = full.vendor()?.event(pmu, pmu, &ours.name) else {
                return Some(format!("no event {}", ours.name));
            };
            let code =
                |def: &EventDef| resolve(own, pmu, &format!("{pmu}/{}/", def.terms)).identity();
            let forwarded = own.counters(pmu).forwarded.contains(&code(&ours).config[0]);
            let same =
                code(&ours) == code(&theirs) && (ours.precision == theirs.precision || forwarded);
            let is_sampled = own
                .model(pmu)?
                .metrics
                .iter()
                .any(|node| node.sample_events.contains(&ours.name));
            let same = same && (ours.period == theirs.period || !is_sampled);
            let show = |def: &EventDef| format!("{} {:?} {}", def.terms, def.precision, def.period);
            (!same).then(|| format!("{} is {}, not {}", ours.name, show(&theirs), show(&ours)))
        };
        own.events(pmu)
            .into_iter()
            .filter(|event| event.source == "built-in")
            .filter_map(fault)
            .collect()
    });
}

#[test]
#[ignore = "needs the vendors' files"]
fn nodes_have_the_vendors_places_values_and_thresholds() {
    check_cores(|own, full, pmu| {
        let (ours, theirs) = (own.model(pmu).unwrap(), full.model(pmu).unwrap());
        let fault = |node: &Metric| {
            let Some(other) = theirs.metrics.iter().find(|other| other.name == node.name) else {
                return Some(format!("no node {}", node.name));
            };
            if (node.level, &node.parent, &node.unit) != (other.level, &other.parent, &other.unit) {
                return Some(format!(
                    "{} is at {} under {:?} in {}",
                    node.name, other.level, other.parent, other.unit
                ));
            }
            (0..12).find_map(|seed| {
                let value = |catalog, model, formula| {
                    evaluate(model, formula, &|name| count(catalog, pmu, name, seed))
                };
                let (a, b) = (
                    value(own, ours, &node.formula),
                    value(full, theirs, &other.formula),
                );
                let over =
                    value(own, ours, &node.threshold) == value(full, theirs, &other.threshold);
                // Older trees have other children under Retiring, on which its threshold depends.
                let same = (a - b).abs() < 1e-6 && (over || node_names(own, pmu).len() == 4);
                (!same).then(|| {
                    format!(
                        "{} is {b} if {}, not {a} if {}",
                        node.name, other.threshold, node.threshold
                    )
                })
            })
        };
        ours.metrics
            .iter()
            .filter(|node| node.level > 0)
            .filter_map(fault)
            .collect()
    });
}

#[test]
#[ignore = "needs the vendors' files"]
fn fetching_is_advised_just_where_it_deepens_the_tree() {
    for (own, full) in CPUS.iter() {
        let cores = own.machine.cores();
        let advised = cores
            .iter()
            .any(|pmu| own.model(&pmu.name).unwrap().ends_above(6));
        let deeper = cores
            .iter()
            .any(|pmu| node_names(full, &pmu.name).len() > node_names(own, &pmu.name).len());
        assert_eq!(advised, deeper, "{}", own.machine.cpu_name);
    }
}

/// A random count that follows from what an event counts, however it is named.
fn count(catalog: &Catalog, pmu: &str, name: &str, seed: u64) -> f64 {
    if name == constant::SMT_ON || name == constant::CORE_WIDE {
        return if name == constant::SMT_ON {
            (seed % 2) as f64
        } else {
            1.0
        };
    }
    let mut hasher = DefaultHasher::new();
    (seed, resolve(catalog, pmu, name).identity()).hash(&mut hasher);
    1.0 + 1e6 * fastrand::Rng::with_seed(hasher.finish()).f64().powi(2)
}

#[test]
#[ignore = "needs the vendors' files"]
fn every_node_of_intels_and_amds_trees_has_advice_of_its_own() {
    check_cores(|own, full, pmu| {
        let nodes = full
            .model(pmu)
            .unwrap()
            .metrics
            .iter()
            .filter(|node| node.level > 0);
        let bare = nodes.filter(|node| own.advice(std::slice::from_ref(&node.name)).is_empty());
        bare.filter(|_| pmu.starts_with("cpu"))
            .map(|node| node.name.clone())
            .collect()
    });
}

#[test]
#[ignore = "needs the vendors' files"]
fn every_folder_and_cpuid_of_the_mapfiles_names_a_model() {
    let mut names = Vec::new();
    for mapfile in vendor::MAPFILES {
        let text = fs::read_to_string(vendor_folder().join(mapfile)).unwrap();
        for row in text.lines().filter(|row| row.starts_with(['G', 'A', '0'])) {
            let fields: Vec<_> = row.split(',').collect();
            names.extend((!fields[0].contains(['(', '['])).then(|| fields[0].to_owned()));
            names.extend(
                mapfile
                    .starts_with(vendor::LINUX)
                    .then(|| fields[2].to_owned()),
            );
        }
    }
    assert!(names.len() > 100);
    names.retain(|name| open(name, &Folders::default()).is_err());
    assert!(names.is_empty(), "{names:?}");
}
