//! Why each term and modifier of an event is there.

use crate::choose::Groups;
use shared::{
    catalog::Catalog,
    event::Event,
    record::{Note, NoteCode},
};

const TERMS: [(&str, &str); 9] = [
    (
        "cmask",
        "it counts the cycles that have at least so many events, not the events",
    ),
    (
        "thresh",
        "it counts the cycles that have at least so many events, not the events",
    ),
    (
        "inv",
        "the comparison is turned round, to the cycles that have fewer",
    ),
    ("eq", "the comparison is for exactly so many"),
    (
        "edge",
        "it counts the times that the condition begins, not its cycles",
    ),
    (
        "any",
        "it counts for both threads of the core, which needs perf_event_paranoid 0 or less",
    ),
    (
        "offcore_rsp",
        "an extra register selects the requests and responses; a group holds few different values",
    ),
    (
        "frontend",
        "an extra register selects the front end's condition; a group holds one value",
    ),
    ("cnt_ctl", "the period is in operations, not cycles"),
];

pub fn explain(catalog: &Catalog, groups: &Groups) -> Vec<Note> {
    let notes = groups
        .iter()
        .flat_map(|group| group.iter().map(move |event| (group, event)))
        .flat_map(|(group, event)| {
            let reasons = reasons(catalog, group, event).into_iter();
            reasons.map(|reason| {
                Note::new(
                    NoteCode::Explain,
                    format!("{} on {}: {reason}", event.name, event.pmu),
                )
            })
        });
    notes.collect()
}

fn reasons(catalog: &Catalog, group: &[Event], event: &Event) -> Vec<String> {
    let (exclude, counters) = (event.attr.exclude, catalog.counters(&event.pmu));
    let boxes = catalog.machine.boxes(&event.pmu);
    let is_core = boxes.first().is_some_and(|pmu| pmu.core);
    let terms = boxes
        .first()
        .filter(|_| !event.is_generic())
        .map(|pmu| event.terms(pmu))
        .unwrap_or_default();
    let of_term = |term: &String| {
        let (_, reason) = TERMS
            .iter()
            .find(|(name, _)| term.split('=').next() == Some(name))?;
        Some(format!("`{term}`: {reason}"))
    };
    let is_read_by_slots = |event: &Event| counters.slot_metrics.contains(&event.attr.config[0]);
    let facts = [
        (
            exclude.kernel && !exclude.user,
            "`u`: user mode only, which also needs the least permission",
        ),
        (exclude.user && !exclude.kernel, "`k`: the kernel only"),
        (exclude.host, "`G`: only while a guest runs"),
        (exclude.guest, "`H`: only while no guest runs"),
        (exclude.idle, "`I`: not while the CPU is idle"),
        (
            event.pinned,
            "`D`: it keeps its counter, and takes no turns",
        ),
        (
            counters.slots == Some(event.attr.config[0]) && group.iter().any(is_read_by_slots),
            "it leads, since the kernel reads the topdown events only in a group led by slots",
        ),
        (
            is_core && catalog.machine.is_hybrid(),
            "the PMU is named, since each kind of core has its own codes",
        ),
        (
            boxes.len() > 1,
            "the PMU is named without a number, so that every box is counted",
        ),
        (
            boxes.iter().any(|pmu| pmu.is_uncore()) && event.attr.period.is_none(),
            "it counts for all tasks and all modes",
        ),
        (
            is_core && event.attr.period.is_none(),
            "no `p` and no period, since the kernel takes those only for sampling",
        ),
    ];
    let facts = facts
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, reason)| reason.to_owned());
    terms
        .iter()
        .filter_map(of_term)
        .chain(event.reasons.iter().cloned())
        .chain(facts)
        .collect()
}
