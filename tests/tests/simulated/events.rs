//! Event strings into attrs, and back.

use crate::cases;
use proptest::{prelude::*, sample::select};
use shared::{
    catalog::Folders,
    event::{Privilege, Purpose, Resolver},
    machine::Format,
};
use tests::{
    Values,
    sim::{ALDER_LAKE, CHIPS, GUEST, SAPPHIRE_RAPIDS, Sim},
};

fn any_string() -> impl Strategy<Value = String> {
    let names = "cycles instructions ref-cycles branch-misses br_misp_retired.all_branches mem-loads slots task-clock \
        L1-dcache-loads ex_ret_ops op_spec cas_count_read frontend_retired.latency_ge_4";
    let name = select(Vec::from_iter(names.split_whitespace()));
    let term = select(
        &[
            "umask",
            "cmask",
            "edge",
            "inv",
            "ldlat",
            "offcore_rsp",
            "frontend",
            "period",
            "config1",
        ][..],
    );
    let terms = prop::collection::vec((term, prop_oneof![0..2u64, 0..256u64, any::<u64>()]), 0..3)
        .prop_map(|terms| {
            String::from_iter(
                terms
                    .iter()
                    .map(|(term, value)| format!(",{term}={value:#x}")),
            )
        });
    let pmu = select(
        &[
            "cpu",
            "cpu",
            "cpu_core",
            "cpu_atom",
            "uncore_imc",
            "uncore_imc_1",
        ][..],
    );
    let base = prop_oneof![
        (0..0x200u32).prop_map(|code| format!("event={code}")),
        name.clone().prop_map(String::from)
    ];
    prop_oneof![
        (name, "(:c[0-9]|:[ei]1|:u0x[1-9]0){0,2}(:[ukhGHIpD]{1,3})?")
            .prop_map(|(name, tail)| format!("{name}{tail}")),
        (pmu, base, terms, "(,name=[a-z][a-z.]{0,4})?/[ukp]{0,2}")
            .prop_map(|(pmu, base, terms, tail)| format!("{pmu}/{base}{terms}{tail}")),
        "r[0-9a-f]{1,4}(:[uk])?",
    ]
}

#[test]
fn a_string_gives_an_attr_whose_string_gives_the_same() {
    let sims = CHIPS.map(Sim::new);
    let catalogs = sims.each_ref().map(|sim| sim.catalog(&Folders::default()));
    let purpose = select(&[Purpose::Count, Purpose::Sample(None)][..]);
    let config = ProptestConfig {
        max_global_rejects: 20_000,
        ..cases(1500)
    };
    proptest!(config, |(at in 0..catalogs.len(), text in any_string(), purpose in purpose)| {
        let catalog = &catalogs[at];
        let resolver = Resolver { catalog, purpose, privilege: Privilege::default() };
        let events = |text: &str| Ok(resolver.list(text, &mut Vec::new())?.into_iter().flat_map(|request| request.events));
        let first: shared::Result<_> = events(&text);
        prop_assume!(first.is_ok());
        for event in first.unwrap() {
            let written = event.perf(catalog);
            // In braces, it gets no leader.
            let again = Vec::from_iter(events(&format!("{{{written}}}")).unwrap().map(|it| (it.attr, it.pmu, it.pinned)));
            prop_assert_eq!(again, [(event.attr, event.pmu, event.pinned)], "{}", written);
        }
    });
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn a_format_spreads_a_value_over_its_ranges(ends in prop::collection::btree_set(0..64u32, 2..8), value: u64, old: u64) {
        let ends = Vec::from_iter(ends);
        let ranges = Vec::from_iter(ends.chunks_exact(2).map(|range| format!("{}-{}", range[0], range[1])));
        let bits = Vec::from_iter(ends.chunks_exact(2).flat_map(|range| range[0]..=range[1]));
        let format = Format::parse(&format!("config2:{}\n", ranges.join(","))).unwrap();
        let (mut config, narrow) = ([old; 4], value >> (64 - bits.len()));
        prop_assert!(value == narrow || value >> bits.len() == 0 || format.set(&mut config, value).is_none());
        format.set(&mut config, narrow).unwrap();
        for bit in 0..64 {
            let right = bits.iter().position(|own| *own == bit).map_or(old >> bit, |at| narrow >> at);
            prop_assert_eq!(config[2] >> bit & 1, right & 1);
        }
        prop_assert_eq!((format.get(&config), [config[0], config[1], config[3]]), (narrow, [old; 3]));
    }
}

#[test]
fn each_spelling_has_its_attr() {
    let host = Sim::new(&SAPPHIRE_RAPIDS).host();
    for (text, config, config1) in [
        ("cycles", "0x3c", "0x0"),
        ("r1a8", "0x1a8", "0x0"),
        ("cpu/event=0xa8,umask=1,inv,cmask=2/", "0x28001a8", "0x0"),
        ("uops_retired.slots:c1:e1", "0x10402c2", "0x0"),
        ("EXE_ACTIVITY.BOUND_ON_LOADS:u0x80:c0", "0x80a6", "0x0"),
        ("cpu/mem-loads,ldlat=50/", "0x1cd", "0x32"),
        ("cpu/event=0,umask=1/", "0xc0", "0x0"),
        ("imc/cas_count_read/", "0xcf05", "0x0"),
    ] {
        let attr = &host.run(evgen::run, &[text]).ok().first("group")["events"][0]["attr"];
        assert_eq!(
            (attr.text("config"), attr.text("config1")),
            (config, config1),
            "{text}"
        );
    }
}

#[test]
fn what_cannot_be_is_refused_with_the_reason() {
    let host = Sim::new(&SAPPHIRE_RAPIDS).host();
    for (text, reason) in [
        (
            "br_misp_retired.all_branchs",
            "the nearest: BR_MISP_RETIRED.ALL_BRANCHES",
        ),
        ("Memory_Bound", "-M Memory_Bound"),
        ("cpu/event=0x1ff/", "too wide for `event`"),
        ("cycles:c300", "too wide for `cmask`"),
        ("cpu/event=0x3c,any=1/", "has no term `any`"),
        ("r100000000003c", "config bits 0x1000000000000"),
        ("cycles:pppp", "highest precise level"),
        ("cycles:z", "`z` is not a modifier"),
        ("cpu/cycles,name=a b/", "`name=`"),
        ("topdown-retiring:c1", "takes no counter mask"),
        ("cas_count_read:u", "counts in all modes"),
        ("{cycles,cas_count_read}", "cannot span PMUs"),
        ("{r1d1,r2d1,r4d1,r8d1,r10d1}", "only some counters take"),
        (
            "{cycles,r1c4,r2c4,r3c4,r4c4,r5c4,r6c4,r7c4,r8c4}",
            "NMI watchdog",
        ),
        (
            "{cpu/mem-loads,ldlat=4/,cpu/mem-loads,ldlat=5/}",
            "extra register",
        ),
        ("topdown-retiring:u,topdown-retiring:k", "perf merges"),
        ("{cycles,{instructions}}", "cannot be nested"),
        ("cpu/event=1", "is not closed"),
    ] {
        host.run(evgen::run, &["--perf", text])
            .exits(2)
            .says(reason);
    }
    Sim::new(&ALDER_LAKE)
        .host()
        .run(evgen::run, &["cpu/event=0x3c/"])
        .exits(2)
        .says("cpu_core/.../ or cpu_atom/.../");
}

#[test]
fn nothing_is_dropped_without_a_note() {
    let host = Sim::new(&SAPPHIRE_RAPIDS).host();
    for (arguments, code) in [
        (&["cycles:pp"][..], "sampling-ignored"),
        (&["--user", "cas_count_read"], "all-modes"),
        (&["slots,topdown.slots"], "same-event"),
        (&["--explain", "cycles:c2"], "explain"),
    ] {
        host.run(evgen::run, arguments).ok().note(code);
    }
    host.run(evgen::run, &["--perf", "cycles,cas_count_read"])
        .ok()
        .says("perf needs `-a` to count cas_count_read");
}

#[test]
fn a_guest_counts_slots_on_a_general_counter() {
    Sim::new(&GUEST)
        .host()
        .run(evgen::run, &["--perf", "topdown.slots"])
        .ok()
        .prints("event=0xa4,umask=0x1,");
}

#[test]
fn a_generic_event_stands_alone() {
    let output = Sim::new(&SAPPHIRE_RAPIDS)
        .host()
        .run(evgen::run, &["cycles,LLC-loads,instructions"])
        .ok();
    assert!(
        output.column("group", "perf").contains(&"LLC-loads".into()),
        "{output}"
    );
}

#[test]
fn records_pass_from_tool_to_tool() {
    let host = Sim::new(&ALDER_LAKE).host();
    let listed = host.run(pmu_list::run, &["topdown-*"]).ok();
    let groups = host.with_stdin(&listed.stdout).run(evgen::run, &[]).ok();
    let counted = host
        .with_stdin(&groups.stdout)
        .run(tdstat::run, &["-e", "-", "--", "true"])
        .ok();
    // The kernel needs `slots` to lead them.
    assert_eq!(
        counted.all("count").len(),
        listed.all("event").len() + 1,
        "{counted}"
    );
    assert!(
        counted
            .all("count")
            .iter()
            .all(|count| count.number("value") > 0.0)
    );
}
