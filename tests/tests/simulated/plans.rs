//! Every plan passes the simulated kernel.

use crate::cases;
use proptest::{prelude::*, sample::select};
use shared::{
    catalog::{Catalog, Folders},
    event::{Privilege, Purpose, Resolver},
    kernel::{Kernel, Options, PerfTarget, Reading},
    plan::{
        metric_set::{Conditions, MetricSet, Selection, Supply},
        pack::{Group, PmuPlan, Style, pack},
    },
    record::Mark,
};
use std::collections::BTreeSet;
use tests::{
    material,
    sim::{ALDER_LAKE, CHIPS, Chip, GUEST, SAPPHIRE_RAPIDS, SKYLAKE, Settings, Sim},
};

/// Events that compete for counters and registers. A machine takes those that it has.
const PICKY: &str = "cycles instructions ref-cycles slots topdown-retiring topdown-mem-bound topdown.slots task-clock \
    mem-loads r8a4 r4a4 r2cd r1c0 r103 r203 r403 cpu/event=0x3c,in_tx=1,in_tx_cp=1/ L1-dcache-loads cas_count_read";

fn any_event() -> impl Strategy<Value = String> {
    let with_register = select(
        &[
            (0x2a, "offcore_rsp"),
            (0xb7, "offcore_rsp"),
            (0xcd, "ldlat"),
            (0xc6, "frontend"),
        ][..],
    );
    prop_oneof![
        select(Vec::from_iter(PICKY.split_whitespace())).prop_map(String::from),
        (1..=0xffu8, 0..4u8).prop_map(|(code, umask)| format!("r{umask:x}{code:02x}")),
        (with_register, 4..8)
            .prop_map(|((code, term), value)| format!("cpu/event={code},umask=1,{term}={value}/")),
    ]
}

fn any_item() -> impl Strategy<Value = String> {
    let group = prop::collection::vec(any_event(), 2..4)
        .prop_map(|events| format!("{{{}}}", events.join(",")));
    prop_oneof![12 => any_event(), 1 => any_event().prop_map(|event| format!("{event}:u")), 1 => group]
}

fn metric_set(catalog: &Catalog, items: &[String], selection: &Selection) -> MetricSet {
    let privilege = Privilege::default();
    let resolver = Resolver {
        catalog,
        purpose: Purpose::Count,
        privilege,
    };
    let requests = Vec::from_iter(
        items
            .iter()
            .filter_map(|item| resolver.list(item, &mut Vec::new()).ok())
            .flatten(),
    );
    let conditions = Conditions {
        supply: Supply::Machine {
            refused: &[],
            has_latencies: false,
        },
        privilege,
        core_wide: false,
        software: false,
    };
    MetricSet::build(catalog, &requests, selection, conditions).unwrap()
}

/// Pinned, groups that do not all fit at once fail to be read.
fn runs_at_once<'a>(
    sim: &Sim,
    metric_set: &MetricSet,
    groups: impl Iterator<Item = &'a Group>,
) -> Result<(), String> {
    let options = Options {
        pinned: true,
        start_on_exec: true,
        recording: None,
    };
    let mut opened = Vec::new();
    for group in groups {
        let attrs = Vec::from_iter(group.events.iter().map(|&id| metric_set.events[id].attr));
        let place = PerfTarget::Cpu(if group.pmu == "cpu_atom" { 2 } else { 0 });
        opened.push(
            sim.open(&attrs, place, &options)
                .map_err(|_| format!("{attrs:x?}: {:?}", sim.refusals()))?,
        );
    }
    opened
        .iter_mut()
        .try_for_each(|group| group.read(&mut Reading::default()))
        .map_err(|_| "it never runs".into())
}

fn check(sim: &Sim, metric_set: &MetricSet, plans: &[PmuPlan], style: Style) {
    for plan in plans {
        for turn in &plan.turns {
            assert_eq!(
                runs_at_once(sim, metric_set, plan.reference.iter().chain(turn)),
                Ok(()),
                "{turn:?} of {plan:?}"
            );
        }
    }
    let groups = Vec::from_iter(
        plans
            .iter()
            .flat_map(|plan| plan.reference.iter().chain(plan.turns.iter().flatten())),
    );
    let planned = BTreeSet::from_iter(groups.iter().flat_map(|group| &group.events));
    let lost = metric_set
        .events
        .iter()
        .enumerate()
        .find(|(id, event)| !planned.contains(id) && event.pmu != "tool");
    assert_eq!(lost, None);
    if style == Style::Standalone {
        for own in &metric_set.groups {
            assert!(
                groups
                    .iter()
                    .any(|group| own.iter().all(|id| group.events.contains(id))),
                "{own:?} is split"
            );
        }
        // perf merges the groups that have `slots`.
        for (id, _) in metric_set
            .events
            .iter()
            .enumerate()
            .filter(|(_, event)| event.name == "slots")
        {
            let copies = groups
                .iter()
                .filter(|group| group.events.contains(&id))
                .count();
            assert!(
                copies == 1 || copies <= metric_set.groups.len(),
                "{plans:?}"
            );
        }
    }
}

fn check_levels(chip: &'static Chip, folders: &Folders) {
    for watchdog in [true, false] {
        let sim = Sim::with(
            chip,
            Settings {
                watchdog,
                ..Settings::default()
            },
        );
        let catalog = sim.catalog(folders);
        for (level, style) in
            (1..=6).flat_map(|level| [(level, Style::Standalone), (level, Style::Referenced)])
        {
            let mut metric_set = metric_set(
                &catalog,
                &[],
                &Selection {
                    level: Some(level),
                    ..Selection::default()
                },
            );
            let plans = pack(&catalog, &mut metric_set, style, &|_| 0).unwrap();
            check(&sim, &metric_set, &plans, style);
        }
    }
}

#[test]
fn any_events_and_groups_are_planned_or_rightly_refused() {
    let machines = CHIPS.map(|chip| {
        [true, false].map(|watchdog| {
            Sim::with(
                chip,
                Settings {
                    watchdog,
                    ..Settings::default()
                },
            )
        })
    });
    let machines = Vec::from_iter(
        machines
            .iter()
            .flatten()
            .map(|sim| (sim, sim.catalog(&Folders::default()))),
    );
    let items = prop::collection::vec(any_item(), 1..30);
    let style = select(&[Style::Standalone, Style::Referenced][..]);
    proptest!(cases(600), |(at in 0..machines.len(), items in items, level in prop::option::of(1..=3u8), style in style)| {
        let (sim, catalog) = &machines[at];
        let mut metric_set = metric_set(catalog, &items, &Selection { level, ..Selection::default() });
        match pack(catalog, &mut metric_set, style, &|_| 0) {
            Ok(plans) => check(sim, &metric_set, &plans, style),
            Err(error) => {
                prop_assert!(error.message.contains("cannot fit") && !metric_set.groups.is_empty(), "{}", error.message)
            }
        }
    });
}

#[test]
fn every_level_of_the_built_in_trees_is_planned() {
    CHIPS
        .into_iter()
        .for_each(|chip| check_levels(chip, &Folders::default()));
}

#[test]
#[ignore = "needs the vendors' files"]
fn every_level_of_the_vendors_trees_is_planned() {
    let cache = tempfile::tempdir().unwrap();
    let folders = Folders {
        catalog: Some(material("vendor")),
        cache: Some(cache.path().into()),
        ..Folders::default()
    };
    [&SKYLAKE, &SAPPHIRE_RAPIDS, &GUEST, &ALDER_LAKE]
        .into_iter()
        .for_each(|chip| check_levels(chip, &folders));
}

#[test]
fn thousands_of_events_are_packed_tightly_and_too_many_are_refused() {
    let list = |count: u32| {
        Vec::from_iter((0..count).map(|nth| format!("r{:x}c4", (nth / 256) << 16 | (nth % 256))))
            .join(",")
    };
    let host = Sim::with(
        &SAPPHIRE_RAPIDS,
        Settings {
            watchdog: false,
            ..Settings::default()
        },
    )
    .host();
    assert_eq!(
        host.run(evgen::run, &[&list(1200)]).ok().all("group").len(),
        1200 / 8
    );
    host.run(evgen::run, &[&list(20_001)])
        .exits(2)
        .says("limit of 20000");
}

#[test]
fn a_formula_stays_together_where_it_fits_and_is_marked_where_not() {
    let split = |chip| {
        let sim = Sim::new(chip);
        let catalog = sim.catalog(&Folders::default());
        let mut metric_set = metric_set(
            &catalog,
            &[],
            &Selection {
                level: Some(1),
                ..Selection::default()
            },
        );
        pack(&catalog, &mut metric_set, Style::Standalone, &|_| 0).unwrap();
        Vec::from_iter(
            metric_set
                .rows
                .into_iter()
                .filter(|row| row.marks.contains(&Mark::Split))
                .map(|row| row.name),
        )
    };
    assert_eq!(split(&SAPPHIRE_RAPIDS), [""; 0]);
    assert_eq!(split(&SKYLAKE), ["Bad_Speculation", "Backend_Bound"]);
}
