//! What the catalog answers for named, unknown and changed machines.

use super::*;
use crate::record::NoteCode;
use proptest::prelude::*;

const LEVEL_1: [&str; 4] = [
    "Frontend_Bound",
    "Bad_Speculation",
    "Backend_Bound",
    "Retiring",
];

fn core(pmus: &mut [record::Pmu]) -> &mut record::Pmu {
    pmus.iter_mut().find(|pmu| pmu.core).unwrap()
}

fn unknown(model: &str, cpuid: &str) -> Catalog {
    altered(model, |machine, _| machine.cpuid = cpuid.into())
}

#[test]
fn a_model_is_named_in_many_ways() {
    for (given, name) in [
        ("SPR", "spr"),
        ("Sapphire Rapids", "spr"),
        ("genuineintel-6-8f", "spr"),
        ("GenuineIntel-6-55-7", "clx"),
        ("AuthenticAMD-25-21-0", "zen3"),
        ("AuthenticAMD-25-A0-2", "zen4"),
        ("arm/neoverse-n2-v2", "v2"),
        ("0x00000000410fd490", "n2"),
        ("0x411fd490", "n2-r0p3"),
    ] {
        let catalog = named(given);
        assert_eq!(
            catalog
                .model(&catalog.machine.cores()[0].name)
                .unwrap()
                .about
                .name,
            name,
            "{given}"
        );
        assert_eq!(catalog.notes, []);
    }
    for name in cpu_names() {
        let catalog = named(name);
        assert_eq!(
            catalog
                .model(&catalog.machine.cores()[0].name)
                .unwrap()
                .about
                .name,
            name
        );
    }
}

#[test]
fn a_missing_stepping_takes_the_first_match_with_a_note() {
    let catalog = named("GenuineIntel-6-55");
    assert_eq!(catalog.machine.cpuid, "GenuineIntel-6-55-4");
    assert_eq!(catalog.notes[0].code, NoteCode::AssumedStepping);
}

#[test]
fn an_unknown_model_offers_the_nearest() {
    let error = open("saphirerapids", &Folders::default()).err().unwrap();
    assert_eq!(error.status(), 2);
    assert!(error.message.contains("the nearest: sapphirerapids"));
    assert!(open("GenuineIntel-6-FF", &Folders::default()).is_err());
}

#[test]
fn a_snapshot_needs_its_machine_record() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let args = MachineArgs {
        model: None,
        machine: Some(file.path().into()),
    };
    let error = Catalog::open(Path::new("/"), &Folders::default(), &args)
        .err()
        .unwrap();
    assert!(
        error.message.contains("0 `machine` records")
            && error.fix.unwrap().contains("pmu-list --pmus")
    );
}

#[test]
fn an_unknown_cpu_gets_the_tree_that_sysfs_allows() {
    for (model, cpuid, pmu, nodes) in [
        ("spr", "GenuineIntel-6-FE-0", "cpu", 12),
        ("icx", "GenuineIntel-6-FE-0", "cpu", 4),
        ("adl", "GenuineIntel-20-1-0", "cpu_atom", 4),
        ("v2", "0x00000000410fdfe0", "armv8_pmuv3_0", 4),
    ] {
        let catalog = altered(model, |machine, pmus| {
            machine.cpuid = cpuid.into();
            let events = named(model)
                .events(pmu)
                .into_iter()
                .filter(|event| !event.name.contains('.'));
            pmus.iter_mut()
                .find(|own| own.name == pmu)
                .unwrap()
                .events
                .extend(events.map(|e| (e.name, e.terms)));
        });
        let (names, model) = (node_names(&catalog, pmu), catalog.model(pmu).unwrap());
        assert!(
            names.len() == nodes && LEVEL_1.iter().all(|name| model.metric(name).is_some()),
            "{names:?}"
        );
        assert_eq!(model.notes[0].code, NoteCode::UnknownCpu);
    }
}

#[test]
fn a_core_with_no_tree_still_names_cycles_and_instructions() {
    for catalog in [
        named("zen1"),
        unknown("zen3", "GenuineIntel-6-FE-0"),
        unknown("zen4", ""),
    ] {
        let model = catalog.model("cpu").unwrap();
        assert!(!model.has_tree());
        assert_eq!(
            resolve(&catalog, "cpu", &model.instructions).attr.config[0],
            0xc0
        );
        assert_eq!(
            resolve(&catalog, "cpu", &model.cycles).identity(),
            resolve(&catalog, "cpu", "cycles").identity()
        );
    }
}

#[test]
fn sysfs_gives_the_width_of_an_arm_core() {
    for (slots, formula) in [
        ("0x00000006", "(6 * cpu_cycles)"),
        ("0x00000000", "(8 * cpu_cycles)"),
    ] {
        let catalog = altered("v2", |_, pmus| {
            core(pmus).caps = [("slots".into(), slots.into())].into()
        });
        assert_eq!(catalog.model("armv8_pmuv3_0").unwrap().slots, formula);
    }
}

#[test]
fn a_hybrid_cpu_with_a_plain_pmu_has_its_big_cores_tree() {
    let catalog = unknown("spr", "GenuineIntel-6-97-5");
    assert_eq!(
        node_names(&catalog, "cpu"),
        node_names(&named("adl"), "cpu_core")
    );
}

#[test]
fn a_node_is_found_by_any_of_its_names() {
    for (cpu, pmu, given, own) in [
        ("spr", "cpu", "TMA_dram_bound", "L3_Miss_Bound"),
        ("adl", "cpu_core", "l3_miss_bound", "DRAM_Bound"),
        (
            "zen5",
            "cpu",
            "backend_bound_memory",
            "backend_bound_by_memory",
        ),
        (
            "zen4",
            "cpu",
            "backend_bound_by_memory",
            "backend_bound_memory",
        ),
    ] {
        assert_eq!(
            named(cpu).model(pmu).unwrap().metric(given).unwrap().name,
            own
        );
    }
}

#[test]
fn counters_follow_smt_and_sysfs() {
    let general = |smt, guest| {
        altered("skx", |m, _| (m.smt, m.guest) = (smt, guest))
            .counters("cpu")
            .general
    };
    assert_eq!(
        [
            general(true, false),
            general(false, false),
            general(false, true)
        ],
        [4, 8, 4]
    );
    let host = named("icx").counters("cpu").clone();
    assert_eq!(
        (host.slots, host.slot_metrics),
        (Some(0x400), vec![0x8000, 0x8100, 0x8200, 0x8300])
    );
    let guest = altered("spr", |_, pmus| core(pmus).events.clear())
        .counters("cpu")
        .clone();
    assert_eq!((guest.slots, guest.slot_metrics.len()), (None, 0));
    assert!(guest.rules.iter().all(|rule| rule.first != 0x400));
    let zen = named("zen4");
    assert_eq!(
        ["amd_l3", "amd_df", "ibs_op", "power", "msr"].map(|pmu| zen.counters(pmu).general),
        [6, 16, 1, 0, 0]
    );
}

#[test]
fn load_latency_has_the_counters_that_the_kernel_allows() {
    for (cpu, mask) in [("hsw", 0b1000), ("skx", 0b1111)] {
        let counters = named(cpu).counters("cpu").clone();
        for rules in [counters.rules, counters.precise_rules] {
            let rule = rules
                .iter()
                .find(|rule| (rule.first..=rule.last).contains(&(0x1cd & rule.mask)));
            assert_eq!(rule.unwrap().counters, mask, "{cpu}");
        }
    }
}

#[test]
fn memory_recipes_follow_sysfs() {
    let leader = |cpu, pmu| named(cpu).memory_recipe(pmu).unwrap().leader;
    assert_eq!(leader("adl", "cpu_core").as_deref(), Some("mem-loads-aux"));
    assert_eq!(
        (leader("adl", "cpu_atom"), leader("gnr", "cpu")),
        (None, None)
    );
    assert_eq!(
        altered("spr", |_, pmus| core(pmus).events.clear()).memory_recipe("cpu"),
        None
    );
}

#[test]
fn the_kernels_names_need_neither_sysfs_nor_the_vendors_files() {
    let hidden = Catalog::open(
        Path::new("/nonexistent"),
        &Folders::default(),
        &MachineArgs::default(),
    )
    .unwrap();
    assert_eq!(hidden.find("CS")[0].terms, "config=3");
    assert!(hidden.model(SOFTWARE).unwrap().metric("Blocked").is_some());
    let catalog = named("spr");
    let reads = &catalog.find("CAS_COUNT_READ")[0];
    assert_eq!(
        (reads.pmu.as_str(), reads.unit.as_str(), reads.scale),
        ("uncore_imc", "MiB", Some(1.0 / 16384.0))
    );
    assert_eq!(
        catalog.event("cpu", "mem-loads").unwrap().precision,
        Precision::Required
    );
    assert_eq!(
        (
            catalog.event("cpu", "user_time"),
            catalog.find("user_time").len()
        ),
        (None, 1)
    );
    assert!(catalog.vendor.get().is_none());
    assert_eq!(catalog.find("cas_count_read.scale"), []);
}

#[test]
fn advice_comes_from_the_nearest_node_that_has_any() {
    let catalog = named("spr");
    let advice =
        |path: &str| catalog.advice(&path.split('/').map(String::from).collect::<Vec<_>>());
    assert_eq!(
        advice("Backend_Bound/Core_Bound/Novel"),
        advice("Core_Bound")
    );
    assert_ne!(advice("Core_Bound"), advice("Backend_Bound"));
    assert_ne!(
        advice("Kernel_Code/Page_Faults"),
        advice("Assists/Page_Faults")
    );
    assert_eq!(catalog.advice(&[]), "");
}

#[test]
fn our_events_to_sample_go_before_a_vendors_imprecise_ones() {
    let own = named("spr").model("cpu").unwrap().clone();
    let node = |name: &str, event: &str| Metric {
        name: name.into(),
        level: 1,
        sample_events: vec![event.into()],
        ..Metric::default()
    };
    let vendor = vec![
        node("Branch_Mispredicts", "VAGUE"),
        node("L3_Miss_Bound", "EXACT"),
    ];
    let model = merge::model(own.clone(), record::Model::default(), vendor, |event| {
        event == "EXACT"
    });
    assert_eq!(
        model.metrics[0].sample_events,
        ["BR_MISP_RETIRED.ALL_BRANCHES", "VAGUE"]
    );
    assert_eq!(model.metric("DRAM_Bound").unwrap().sample_events, ["EXACT"]);
    assert_eq!(
        (model.metrics[2].name.as_str(), &model.substitutes),
        ("IPC", &own.substitutes)
    );
    let others = vec![Metric {
        name: "other".into(),
        ..Metric::default()
    }];
    assert_eq!(
        merge::model(own.clone(), own.about.clone(), others, |_| true)
            .metrics
            .len(),
        own.metrics.len() + 1
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_model_name_opens_or_is_bad_usage(name in "(GenuineIntel-6|Arm-41|0x|.{0,4})[-0-9a-fA-F]{0,24}") {
        match open(&name, &Folders::default()) {
            Ok(catalog) => prop_assert!(!catalog.machine.cores().is_empty()),
            Err(error) => prop_assert_eq!(error.status(), 2),
        }
    }
}
