//! Options and input into the events to sample.

use crate::{cli::Cli, input::Input};
use shared::{
    Error, Result,
    catalog::SOFTWARE,
    event::{Event, Request, Resolver},
    record::{Note, Record, Verdict},
};

pub struct Selection {
    /// The most telling first.
    pub requests: Vec<Request>,
    /// Where time is the question, or the events are only a suggestion, the clock can stand in for them.
    pub clock_will_do: bool,
    /// What the other events are compared with.
    pub cycles: Vec<Event>,
}

pub fn select(cli: &Cli, input: &Input, resolver: &Resolver, notes: &mut Vec<Note>) -> Result<Selection> {
    let mut requests = Vec::new();
    let mut cycles_notes = Vec::new();
    let cycles = cycles(resolver, &mut cycles_notes)?;
    let cycles_events: Vec<_> = cycles.iter().flat_map(|request| request.events.clone()).collect();
    if let Some(access) = cli.mem {
        requests.extend(resolver.memory(access, cli.ldlat, notes)?);
    }
    for text in &cli.event {
        requests.extend(resolver.list(text, notes)?);
    }
    requests.extend(resolver.records(&input.selections(), notes)?);
    let is_suggested = requests.is_empty();
    for node in &cli.nodes {
        requests.extend(locators(node, resolver, notes)?);
    }
    requests.extend(of_findings(input, resolver, notes));
    if is_suggested || !cli.nodes.is_empty() {
        requests.extend(cycles);
        notes.extend(cycles_notes);
    }
    let mut seen = rustc_hash::FxHashSet::default();
    requests.retain(|request| seen.insert(request.events.iter().map(Event::identity).collect::<Vec<_>>()));
    let is_cycles = |event: &Event| event.name.split(':').next() == Some("cycles");
    let clock_will_do = is_suggested || requests.iter().flat_map(|request| &request.events).all(is_cycles);
    Ok(Selection { requests, clock_will_do, cycles: cycles_events })
}

fn cycles(resolver: &Resolver, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
    if resolver.catalog.machine.cores().is_empty() {
        notes.push(no_pmu("this machine has no core PMU"));
        return resolver.list("cpu-clock", notes);
    }
    resolver.list("cycles", notes)
}

pub fn no_pmu(cause: &str) -> Note {
    Note::new("no-pmu", format!("The CPU clock is sampled in place of cycles: {cause}."))
}

fn locators(node: &str, resolver: &Resolver, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
    let catalog = resolver.catalog;
    let cores = catalog.machine.cores();
    let pmus = cores.iter().map(|pmu| pmu.name.as_str()).chain([SOFTWARE]);
    let metrics = pmus.filter_map(|pmu| Some((pmu, catalog.model(pmu)?.metric(node)?)));
    let record = |(pmu, metric): (&str, &shared::catalog::Metric)| {
        Record::Metric(shared::record::Metric { name: metric.name.clone(), pmu: pmu.into(), ..Default::default() })
    };
    let records: Vec<_> = metrics.map(record).collect();
    if records.is_empty() {
        let fix = catalog.fetch_hint().unwrap_or_else(|| "`pmu-list --metrics` lists the nodes.".into());
        return Err(Error::usage(format!("this CPU's tree has no node `{node}`")).with_fix(fix));
    }
    resolver.records(&records, notes)
}

/// A finding's events are a suggestion: without them there are still cycles.
fn of_findings(input: &Input, resolver: &Resolver, notes: &mut Vec<Note>) -> Vec<Request> {
    let mut findings = input.findings();
    if findings
        .first()
        .is_some_and(|it| it.origin.pmu == SOFTWARE && it.path.first().is_some_and(|top| top == "Blocked"))
    {
        let message = "The program mostly waits, and a waiting thread gives no samples of the CPU clock. \
                       Those below show only where it spends its little CPU time.";
        notes.push(
            Note::new("mostly-blocked", message)
                .with_fix("`tdsample -g -e context-switches -c 1` shows the calls that block."),
        );
    }
    findings.retain(|finding| finding.verdict != Verdict::TooLittleData);
    let records: Vec<_> = findings.into_iter().map(|finding| finding.clone().into()).collect();
    resolver.records(&records, notes).unwrap_or_else(|error| {
        notes.push(Note::from_error("event-skipped", error));
        Vec::new()
    })
}
