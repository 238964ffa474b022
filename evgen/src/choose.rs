//! The groups for what was asked: packed for counting, or as given for sampling.

use shared::{
    Error, Result,
    catalog::{Catalog, SOFTWARE},
    error::list_some,
    event::{Event, Request, Resolver, metric_names},
    kernel::Kernel,
    plan::{
        metric_set::{Conditions, MetricSet, Selection, Supply, Term},
        pack::{self, Style},
        trial::pack_tried,
    },
    record::{self, Mark, Note, NoteCode, Record},
};
use std::collections::HashSet;

pub type Groups = Vec<Vec<Event>>;

/// A note lists no more names than this.
const MOST_NAMES: usize = 8;

/// `selection`, and those metrics of the records that this machine has.
pub fn with_metrics(
    selection: &Selection,
    records: &[Record],
    catalog: &Catalog,
    notes: &mut Vec<Note>,
) -> Selection {
    let cores = catalog.machine.cores();
    let pmus = cores
        .iter()
        .map(|core| core.name.as_str())
        .chain(cores.is_empty().then_some(SOFTWARE));
    let is_known = |name: &String| {
        pmus.clone()
            .any(|pmu| catalog.model(pmu).and_then(|m| m.metric(name)).is_some())
    };
    let (known, unknown): (Vec<_>, Vec<_>) = metric_names(records).into_iter().partition(is_known);
    notes.extend(listing(
        NoteCode::MetricSkipped,
        "this CPU's model lacks",
        &unknown,
    ));
    Selection {
        metrics: [selection.metrics.clone(), known].concat(),
        ..selection.clone()
    }
}

pub fn to_count(
    kernel: &dyn Kernel,
    resolver: Resolver,
    requests: Vec<Request>,
    selection: &Selection,
    notes: &mut Vec<Note>,
) -> Result<Groups> {
    let mut metric_set = sheet_for(resolver, &requests, selection)?;
    if metric_set
        .rows
        .iter()
        .any(|row| row.formula.as_ref().is_ok_and(uses_duration))
    {
        metric_set.add(resolver.one(SOFTWARE, "duration_time", notes)?);
    }
    let mut groups = packed(kernel, resolver.catalog, &mut metric_set, notes)?;
    notes.extend(row_notes(&metric_set));

    // A metric set holds each event once, but its other names were asked for too.
    let key = |event: &Event| (event.identity(), event.name.to_lowercase());
    let mut written: HashSet<_> = metric_set.events.iter().map(key).collect();
    let (tied, mut others): (Vec<_>, Vec<_>) =
        (requests.into_iter().filter(|request| !request.grouped)).partition(|request| {
            request
                .events
                .iter()
                .any(|event| in_slots_group(resolver.catalog, event))
        });
    for event in tied
        .iter()
        .flat_map(|request| &request.events)
        .filter(|event| !written.contains(&key(event)))
    {
        let id = metric_set.add(event.clone());
        let message = format!(
            "{} is counted as {}, since perf takes it only once",
            event.name, metric_set.events[id].name
        );
        notes.push(Note::new(NoteCode::SameEvent, message));
    }
    loop {
        others.retain(|request| {
            request
                .events
                .iter()
                .any(|event| !written.contains(&key(event)))
        });
        if others.is_empty() {
            return Ok(groups);
        }
        let mut metric_set = sheet_for(resolver, &others, &Selection::default())?;
        written.extend(metric_set.events.iter().map(key));
        groups.extend(packed(kernel, resolver.catalog, &mut metric_set, notes)?);
    }
}

pub fn to_sample(
    resolver: Resolver,
    mut requests: Vec<Request>,
    selection: &Selection,
    notes: &mut Vec<Note>,
) -> Result<Groups> {
    let metric_set = if selection.is_empty() {
        MetricSet::default()
    } else {
        sheet_for(resolver, &[], selection)?
    };
    let rows = metric_set.rows;
    notes.extend(
        metric_set
            .notes
            .into_iter()
            .filter(|note| note.code != NoteCode::Substituted),
    );
    let parents: HashSet<_> = rows
        .iter()
        .filter(|row| row.shown)
        .filter_map(|row| row.parent)
        .collect();
    let leaves = rows
        .iter()
        .enumerate()
        .filter(|(at, row)| row.shown && !parents.contains(at));
    let nodes = leaves.map(|(_, row)| record::Metric {
        name: row.name.clone(),
        pmu: row.pmu.clone(),
        ..Default::default()
    });
    requests.extend(resolver.records(&Vec::from_iter(nodes.map(Record::from)), notes)?);
    for request in &requests {
        pack::check(resolver.catalog, request)?;
    }
    Ok(requests.into_iter().map(|request| request.events).collect())
}

fn sheet_for(resolver: Resolver, requests: &[Request], selection: &Selection) -> Result<MetricSet> {
    let software = resolver.catalog.machine.cores().is_empty();
    let supply = Supply::Machine { refused: &[] };
    let conditions = Conditions {
        supply,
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
    let groups = plans.iter().flat_map(|plan| plan.turns.iter().flatten());
    Ok(groups
        .map(|group| {
            group
                .events
                .iter()
                .map(|&id| metric_set.events[id].clone())
                .collect()
        })
        .collect())
}

fn uses_duration(formula: &shared::formula::Expr<Term>) -> bool {
    let mut found = false;
    formula.for_each_name(&mut |term| found |= *term == Term::Duration);
    found
}

/// perf takes only one group of these.
pub fn in_slots_group(catalog: &Catalog, event: &Event) -> bool {
    let counters = catalog.counters(&event.pmu);
    counters
        .slots
        .iter()
        .chain(&counters.slot_metrics)
        .any(|config| *config == event.attr.config[0])
}

fn row_notes(metric_set: &MetricSet) -> Vec<Note> {
    let shown = || metric_set.rows.iter().filter(|row| row.shown);
    let split = Vec::from_iter(
        shown()
            .filter(|row| row.marks.contains(&Mark::Split))
            .map(|row| row.name.clone()),
    );
    let skipped = shown().filter_map(|row| {
        Some(Note::new(
            NoteCode::MetricSkipped,
            format!(
                "{} has no events here: {}",
                row.name,
                row.formula.as_ref().err()?
            ),
        ))
    });
    skipped
        .chain(listing(
            NoteCode::Split,
            "no one group holds all the events of",
            &split,
        ))
        .collect()
}

pub fn listing(code: NoteCode, lead: &str, names: &[String]) -> Option<Note> {
    if names.is_empty() {
        return None;
    }
    let names = list_some(names, MOST_NAMES);
    Some(Note::new(code, format!("{lead} {names}")))
}
