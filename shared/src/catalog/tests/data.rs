//! The format, and the checks that the embedded files get here and not each time that they are
//! read.

use super::*;
use crate::machine::Format;
use std::collections::BTreeSet;

const KEYWORDS: &str = "cpu core pmu let set event alias period unit scale format cap node metric same formula \
    over threshold sample aka rename substitute estimate fixed rule term-rule precise-rule \
    register twin precise-twin forward memory for occurs cause causes sampled peak groups";
const SETTINGS: &str = "smt listed-as per-task guessed estimated core-wide counters counters-without-smt \
    most-precise event-mask cycles whole-tree generic-counters instructions slots cycles-config \
    slots-config";

#[test]
fn a_later_line_replaces_or_withdraws_an_inherited_one_and_keeps_its_place() {
    let library =
        Library::new("[base]\nx a 1\nx b 2\nx c 3\n[child other]\nuse base\nx d 4\nx a 5\nx b -\n");
    let block = library.block("other");
    assert_eq!(block.all("x"), [("a", "5"), ("c", "3"), ("d", "4")]);
    assert_eq!(
        (block.get("x", "A"), block.get("x", "b")),
        (Some("5"), None)
    );
}

#[test]
fn a_block_that_is_used_twice_counts_once() {
    let library = Library::new("[a]\nx k a\n[b]\nuse a c\nx k b\n[c]\nuse b a\n");
    assert_eq!(library.block("c").get("x", "k"), Some("b"));
}

#[test]
fn definitions_bind_late_and_keep_their_meaning_in_a_formula() {
    let library =
        Library::new("[a]\nlet n 1\nlet sum x + $n\nlet loop $loop\n[b]\nuse a\nlet n 2\n");
    let block = library.block("b");
    assert_eq!(block.formula("3 * $sum / E:c$n"), "3 * (x + 2) / E:c2");
    assert_eq!(block.text("$sum, $loop, $none"), "x + 2, $loop, $none");
}

#[test]
fn every_line_is_understood_and_every_block_is_used() {
    let library = builtin::library();
    let names: Vec<_> = library
        .sources
        .iter()
        .flat_map(|source| source.names())
        .collect();
    assert_eq!(
        names.len(),
        names.iter().collect::<BTreeSet<_>>().len(),
        "a block's name is taken twice"
    );
    let mut used = BTreeSet::from(["advice", SOFTWARE, TOOL]);
    for line in builtin::EMBEDDED
        .lines()
        .filter(|line| !line.starts_with('['))
    {
        assert!(!line.contains(['[', ']']), "{line}");
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["use", ref blocks @ ..] | ["core" | "pmu", _, ref blocks @ ..] => used.extend(blocks),
            ["needs", _, ..] => {}
            ["set", name, _, ..] => {
                assert!(SETTINGS.split(' ').any(|known| known == name), "{line}")
            }
            ["format", _, bits] => assert!(bits == "-" || Format::parse(bits).is_some(), "{line}"),
            [keyword, _, _, ..] => {
                assert!(KEYWORDS.split(' ').any(|known| known == keyword), "{line}")
            }
            _ => panic!("{line}"),
        }
    }
    used.remove("-");
    let parts = library
        .sources
        .iter()
        .filter(|source| source.opening("cpu").is_none());
    assert_eq!(used, parts.map(|source| source.name()).collect());
}

#[test]
fn every_event_of_every_cpu_encodes() {
    for catalog in cpu_names().into_iter().map(named) {
        for family in &catalog.families {
            let (block, events) = (catalog.block(family), catalog.events(&family.name));
            let listed = block.all("event").len() + block.all("alias").len();
            assert_eq!(
                events.len(),
                listed,
                "{} {}",
                catalog.machine.cpu_name,
                family.name
            );
            for event in events
                .iter()
                .filter(|event| event.precision != Precision::Required)
            {
                assert!(
                    !event.description.is_empty() && !event.terms.contains('$'),
                    "{event:?}"
                );
                resolve(
                    &catalog,
                    &family.name,
                    &format!("{}/{}/", family.name, event.name),
                );
            }
        }
    }
}

const CONSTANTS: [&str; 8] = [
    constant::SMT_ON,
    constant::CORE_WIDE,
    constant::DURATION_S,
    constant::TSC_HZ,
    constant::SOCKETS,
    constant::DIES,
    constant::CORES,
    constant::CPUS,
];

/// Asserts that a name in the model of `pmu` is an event that serves this purpose.
fn assert_is_event(catalog: &Catalog, pmu: &str, name: &str, purpose: Purpose) {
    let resolver = Resolver {
        catalog,
        purpose,
        privilege: Privilege::default(),
    };
    let error = resolver.one(pmu, name, &mut Vec::new()).err();
    let cpu = &catalog.machine.cpu_name;
    assert!(error.is_none(), "{cpu} {pmu}: {name}: {error:?}");
}

#[test]
fn every_name_in_every_model_is_known() {
    for catalog in cpu_names().into_iter().map(named) {
        for pmu in catalog
            .machine
            .cores()
            .iter()
            .map(|pmu| pmu.name.as_str())
            .chain([SOFTWARE])
        {
            let model = catalog.model(pmu).unwrap();
            let wholes = [&model.cycles, &model.instructions, &model.slots]
                .into_iter()
                .filter(|text| !text.is_empty());
            let nodes = model
                .metrics
                .iter()
                .flat_map(|node| [&node.formula, &node.threshold])
                .filter(|text| !text.is_empty());
            let substitutes = model
                .substitutes
                .iter()
                .filter(|one| catalog.event(pmu, &one.event).is_some());
            for formula in wholes
                .chain(nodes)
                .chain(model.causes.iter().map(|cause| &cause.formula))
                .chain(substitutes.map(|one| &one.formula))
            {
                let formula: Expr = formula.parse().unwrap();
                formula.for_each_name(&mut |name| {
                    let is_metric = model.metrics.iter().any(|metric| metric.name == *name);
                    if !is_metric && !CONSTANTS.contains(&name.as_str()) {
                        assert_is_event(&catalog, pmu, name, Purpose::Count);
                    }
                });
            }
            for cause in &model.causes {
                for event in &cause.sample_events {
                    assert_is_event(&catalog, pmu, event, Purpose::Sample(None));
                }
                let advice = catalog.advice(std::slice::from_ref(&cause.name));
                assert!(model.metric(&cause.node).is_some(), "{cause:?}");
                assert!(cause.least_share > 0.0 && !advice.is_empty(), "{cause:?}");
            }
            for node in &model.metrics {
                for event in &node.sample_events {
                    assert_is_event(&catalog, pmu, event, Purpose::Sample(None));
                }
                assert!(
                    node.level != 1 || !node.sample_events.is_empty(),
                    "{node:?}"
                );
                assert!(
                    node.level == 0 || !catalog.advice(std::slice::from_ref(&node.name)).is_empty(),
                    "{node:?}"
                );
            }
        }
    }
}

#[test]
fn a_new_cpu_takes_data_alone() {
    let manual = include_str!("../../../../docs/cpus.md");
    let file = manual
        .split("```text\n")
        .nth(1)
        .and_then(|rest| rest.split("```").next())
        .unwrap();
    let library = Library::new([builtin::EMBEDDED, file].concat().leak());
    let args = MachineArgs {
        model: Some("GenuineIntel-19-7-2".into()),
        machine: None,
    };
    let catalog =
        Catalog::with_library(library, Path::new("/"), &Folders::default(), &args).unwrap();
    assert_eq!(catalog.model("cpu").unwrap().about.name, "ftl");
    assert_eq!(
        node_names(&catalog, "cpu"),
        node_names(&named("lnl"), "cpu_core")
    );
    assert_eq!(
        catalog.event("cpu", "memory_stalls.mem").unwrap().terms,
        "event=0x46,umask=0x10"
    );
    assert_eq!(
        resolve(&catalog, "cpu", "memory_stalls.mem").attr.config[0],
        0x1046
    );
    assert_eq!(catalog.counters("cpu").general, 12);
}

/// A thread that runs for 1000 cycles and retires 2000 operations, alone on its core for a part of
/// the time.
#[test]
fn a_skylake_thread_gets_the_slots_that_its_sibling_leaves() {
    let catalog = named("skx");
    let model = catalog.model("cpu").unwrap();
    for (alone, retiring, bad_speculation) in [(1.0, 50.0, 5.0), (0.25, 80.0, 8.0)] {
        let count = |name: &str| match name {
            "#smt_on" | "CPU_CLK_UNHALTED.REF_XCLK" => 1.0,
            "CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE" => alone,
            "CPU_CLK_UNHALTED.THREAD" => 1000.0,
            "UOPS_RETIRED.RETIRE_SLOTS" | "UOPS_ISSUED.ANY" => 2000.0,
            "INT_MISC.RECOVERY_CYCLES" => 50.0,
            _ => f64::NAN,
        };
        let estimated = |name: &str| match model
            .substitutes
            .iter()
            .find(|one| one.per_thread && one.event == name)
        {
            Some(one) => evaluate(model, &one.formula, &count),
            None => count(name),
        };
        assert_eq!(evaluate(model, "Retiring", &estimated), retiring);
        assert_eq!(
            evaluate(model, "Bad_Speculation", &estimated),
            bad_speculation
        );
    }
}
