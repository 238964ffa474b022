//! Chooses the groups for what was asked: packed for counting, or as given for sampling.

use shared::{
    Error, Result,
    catalog::{Catalog, SOFTWARE},
    error::list_some,
    event::{Event, Identity, Request, Resolver, is_unmapped, metric_names},
    formula::Expr,
    kernel::{Kernel, pmu_type},
    plan::{
        metric_set::{Conditions, MetricSet, Selection, Supply, Term},
        pack::{self, Style},
        trial::pack_tried,
    },
    record::{self, Mark, Note, NoteCode, Record},
};
use std::collections::HashSet;

/// The groups to write, each with its leader first.
pub type Groups = Vec<Vec<Event>>;

/// A note lists no more names than this.
const MOST_NAMES: usize = 8;

/// Returns `selection` with those metrics of the records that this machine has.
pub fn with_metrics(
    selection: &Selection,
    records: &[Record],
    catalog: &Catalog,
    notes: &mut Vec<Note>,
) -> Selection {
    let cores = catalog.machine.cores();
    let mut pmus: Vec<_> = cores.iter().map(|core| core.name.as_str()).collect();
    if pmus.is_empty() {
        pmus.push(SOFTWARE);
    }

    let mut selection = selection.clone();
    let mut unknown = Vec::new();
    for name in metric_names(records) {
        let mut models = pmus.iter().filter_map(|pmu| catalog.model(pmu));
        if models.any(|model| model.metric(&name).is_some()) {
            selection.metrics.push(name);
        } else {
            unknown.push(name);
        }
    }

    notes.extend(note_listing(
        NoteCode::MetricSkipped,
        "this CPU's model lacks",
        &unknown,
    ));
    selection
}

/// Packs the requested events and those of the selected metrics into groups that fit the counters.
pub fn to_count(
    kernel: &dyn Kernel,
    resolver: Resolver,
    requests: Vec<Request>,
    selection: &Selection,
    notes: &mut Vec<Note>,
) -> Result<Groups> {
    let catalog = resolver.catalog;
    let mut metric_set = metric_set_for(resolver, &requests, selection, &[])?;
    let unmapped = unmapped_events(kernel, catalog, &metric_set);
    if !unmapped.is_empty() {
        metric_set = metric_set_for(resolver, &requests, selection, &unmapped)?;
    }

    let mut formulas = metric_set
        .rows
        .iter()
        .filter_map(|metric| metric.formula.as_ref().ok());
    if formulas.any(uses_duration) {
        metric_set.add(resolver.one(SOFTWARE, "duration_time", notes)?);
    }

    let mut groups = packed(kernel, catalog, &mut metric_set, notes)?;
    notes.extend(metric_notes(&metric_set));

    // A metric set holds each event once, but its other names were asked for too.
    let mut written: HashSet<_> = metric_set.events.iter().map(identity_and_name).collect();
    let mut remaining = Vec::new();
    for request in requests.into_iter().filter(|request| !request.grouped) {
        if !has_slots_event(catalog, &request.events) {
            remaining.push(request);
            continue;
        }
        for event in &request.events {
            if !written.contains(&identity_and_name(event)) {
                notes.push(same_event_note(&mut metric_set, event));
            }
        }
    }

    // Each round writes one more name of each event that has names left.
    loop {
        remaining.retain(|request| {
            let mut events = request.events.iter();
            events.any(|event| !written.contains(&identity_and_name(event)))
        });
        if remaining.is_empty() {
            return Ok(groups);
        }

        let mut metric_set = metric_set_for(resolver, &remaining, &Selection::default(), &[])?;
        written.extend(metric_set.events.iter().map(identity_and_name));
        groups.extend(packed(kernel, catalog, &mut metric_set, notes)?);
    }
}

/// The generic events of caches and stalls that the kernel has no code for, each with that reason.
/// Most CPUs lack some, and perf cannot compute a metric of those.
fn unmapped_events(
    kernel: &dyn Kernel,
    catalog: &Catalog,
    metric_set: &MetricSet,
) -> Vec<(Identity, String)> {
    let mut unmapped = Vec::new();
    for event in &metric_set.events {
        let is_of_cache = event.attr.type_id == pmu_type::CACHE;
        let is_of_stalls = event.name.starts_with("stalled-cycles");
        if (is_of_cache || is_of_stalls) && is_unmapped(kernel, catalog, &event.pmu, &event.name) {
            let reason = format!("the kernel has no {} on {}", event.name, event.pmu);
            unmapped.push((event.identity(), reason));
        }
    }
    unmapped
}

fn identity_and_name(event: &Event) -> (Identity, String) {
    (event.identity(), event.name.to_lowercase())
}

/// Makes the note for a second name of `slots` or of a topdown event.
fn same_event_note(metric_set: &mut MetricSet, event: &Event) -> Note {
    let id = metric_set.add(event.clone());
    let message = format!(
        "{} is counted as {}, since perf takes it only once",
        event.name, metric_set.events[id].name
    );
    Note::new(NoteCode::SameEvent, message)
}

/// Returns the requested groups as they are, and the events that locate the deepest selected nodes.
pub fn to_sample(
    resolver: Resolver,
    mut requests: Vec<Request>,
    selection: &Selection,
    notes: &mut Vec<Note>,
) -> Result<Groups> {
    if !selection.is_empty() {
        let mut metric_set = metric_set_for(resolver, &[], selection, &[])?;
        // No formula is evaluated, so its substitutes do not matter.
        metric_set
            .notes
            .retain(|note| note.code != NoteCode::Substituted);
        notes.append(&mut metric_set.notes);
        requests.extend(resolver.records(&leaf_records(&metric_set), notes)?);
    }

    for request in &requests {
        pack::check(resolver.catalog, request)?;
    }
    Ok(requests.into_iter().map(|request| request.events).collect())
}

/// Returns a `metric` record for each shown metric that has no shown child.
fn leaf_records(metric_set: &MetricSet) -> Vec<Record> {
    let shown = metric_set.rows.iter().filter(|metric| metric.shown);
    let parents: HashSet<_> = shown.filter_map(|metric| metric.parent).collect();

    let mut leaves = Vec::new();
    for (row, metric) in metric_set.rows.iter().enumerate() {
        if metric.shown && !parents.contains(&row) {
            leaves.push(Record::from(record::Metric {
                name: metric.name.clone(),
                pmu: metric.pmu.clone(),
                ..Default::default()
            }));
        }
    }
    leaves
}

fn metric_set_for(
    resolver: Resolver,
    requests: &[Request],
    selection: &Selection,
    refused: &[(Identity, String)],
) -> Result<MetricSet> {
    let software = resolver.catalog.machine.cores().is_empty();
    let conditions = Conditions {
        supply: Supply::Machine {
            refused,
            has_latencies: false,
        },
        privilege: resolver.privilege,
        core_wide: false,
        software,
    };

    let mut metric_set = MetricSet::build(resolver.catalog, requests, selection, conditions)?;
    if selection.depth() > 0 && metric_set.rows.is_empty() {
        let error = Error::unmeasurable("this CPU has no top-down events that we know");
        return Err(error.with_fix("`pmu-list` and `pmu-list --metrics` show what it can count"));
    }

    metric_set
        .notes
        .extend(metric_set.lacks_depth(resolver.catalog, selection));
    if software && !selection.is_empty() {
        let note = Note::new(
            NoteCode::NoPmu,
            "this machine has no core PMU, so these are the events of the software model",
        );
        metric_set
            .notes
            .push(note.with_fix("--model NAME works for another CPU"));
    }
    Ok(metric_set)
}

fn packed(
    kernel: &dyn Kernel,
    catalog: &Catalog,
    metric_set: &mut MetricSet,
    notes: &mut Vec<Note>,
) -> Result<Groups> {
    let plans = pack_tried(kernel, catalog, metric_set, Style::Standalone)?;
    notes.append(&mut metric_set.notes);

    let mut groups = Groups::new();
    for group in plans.iter().flat_map(|plan| plan.turns.iter().flatten()) {
        groups.push(
            group
                .events
                .iter()
                .map(|&id| metric_set.events[id].clone())
                .collect(),
        );
    }
    Ok(groups)
}

fn uses_duration(formula: &Expr<Term>) -> bool {
    let mut found = false;
    formula.for_each_name(&mut |term| found |= *term == Term::Duration);
    found
}

/// Tells whether any of the events is `slots` or a topdown event. perf takes only one such group.
pub fn has_slots_event(catalog: &Catalog, events: &[Event]) -> bool {
    events.iter().any(|event| {
        let counters = catalog.counters(&event.pmu);
        let config = event.attr.config[0];
        counters.slots == Some(config) || counters.slot_metrics.contains(&config)
    })
}

/// Makes the notes on the metrics that have no events here, and on those that were split.
fn metric_notes(metric_set: &MetricSet) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut split = Vec::new();
    for metric in metric_set.rows.iter().filter(|metric| metric.shown) {
        if let Err(reason) = &metric.formula {
            let message = format!("{} has no events here: {reason}", metric.name);
            notes.push(Note::new(NoteCode::MetricSkipped, message));
        }
        if metric.marks.contains(&Mark::Split) {
            split.push(metric.name.clone());
        }
    }

    notes.extend(note_listing(
        NoteCode::Split,
        "no one group holds all the events of",
        &split,
    ));
    notes
}

/// Makes a note of `lead` and the first few names, if there are any.
pub fn note_listing(code: NoteCode, lead: &str, names: &[String]) -> Option<Note> {
    if names.is_empty() {
        return None;
    }
    let names = list_some(names, MOST_NAMES);
    Some(Note::new(code, format!("{lead} {names}")))
}
