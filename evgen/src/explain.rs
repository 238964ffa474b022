//! Why each term and modifier of an event is there.

use crate::choose::Groups;
use shared::{
    catalog::Catalog,
    event::Event,
    record::{Note, NoteCode},
};

/// The format terms that need explaining, each with what it does.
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
        "an extra register selects the requests and responses; a group holds few different \
         values",
    ),
    (
        "frontend",
        "an extra register selects the front end's condition; a group holds one value",
    ),
    ("cnt_ctl", "the period is in operations, not cycles"),
];

/// Makes a note for each reason of each event.
pub fn explain(catalog: &Catalog, groups: &Groups) -> Vec<Note> {
    let mut notes = Vec::new();
    for group in groups {
        for event in group {
            let mut reasons = term_reasons(catalog, event);
            reasons.extend(event.reasons.iter().cloned());
            reasons.extend(general_reasons(catalog, group, event));

            for reason in reasons {
                let message = format!("{} on {}: {reason}", event.name, event.pmu);
                notes.push(Note::new(NoteCode::Explain, message));
            }
        }
    }
    notes
}

/// Explains the event's format terms.
fn term_reasons(catalog: &Catalog, event: &Event) -> Vec<String> {
    let terms = match catalog.machine.boxes(&event.pmu).first() {
        Some(pmu) if !event.is_generic() => event.terms(pmu),
        _ => Vec::new(),
    };

    let mut reasons = Vec::new();
    for term in terms {
        let key = term.split('=').next();
        if let Some((_, reason)) = TERMS.iter().find(|(name, _)| key == Some(name)) {
            reasons.push(format!("`{term}`: {reason}"));
        }
    }
    reasons
}

/// Explains the event's modifiers, its place in its group, and how its PMU is named.
fn general_reasons(catalog: &Catalog, group: &[Event], event: &Event) -> Vec<String> {
    let exclude = event.attr.exclude;
    let counters = catalog.counters(&event.pmu);
    let boxes = catalog.machine.boxes(&event.pmu);
    let is_core = boxes.first().is_some_and(|pmu| pmu.core);
    let has_topdown_member = group
        .iter()
        .any(|member| counters.slot_metrics.contains(&member.attr.config[0]));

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
            counters.slots == Some(event.attr.config[0]) && has_topdown_member,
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
    facts
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, reason)| reason.to_owned())
        .collect()
}
