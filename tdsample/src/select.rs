//! Options and input into the events to sample.

use crate::{
    cli::{CallGraph, Cli},
    input::Input,
};
use profile::{decode::is_helper, symbols::has_frame_pointers};
use shared::{
    Error, Result,
    catalog::SOFTWARE,
    event::{Access, Event, Purpose, Request, Resolver, USUAL_FREQUENCY},
    kernel::Period,
    record::{Note, NoteCode, Record, Verdict},
};
use std::path::PathBuf;

/// For an event that has to be open, but whose samples mean nothing.
const NEVER: Period = Period::Events(1 << 46);

pub struct Selection {
    /// The most telling first.
    pub requests: Vec<Request>,
    /// Where time is the question, or the events are only a suggestion, the clock can stand in for them.
    pub clock_will_do: bool,
    /// What the other events are compared with.
    pub cycles: Vec<Event>,
    /// Some events tell of the data that was loaded or stored.
    pub memory: bool,
}

pub fn select(
    cli: &Cli,
    input: &Input,
    resolver: &Resolver,
    notes: &mut Vec<Note>,
) -> Result<Selection> {
    let (as_asked, purpose) = (
        resolver,
        Purpose::Sample(cli.period().or(Some(cli.usual_period()))),
    );
    let (resolver, mut requests) = (
        &Resolver {
            purpose,
            ..*resolver
        },
        Vec::new(),
    );
    let mut cycles_notes = Vec::new();
    let cycles = cycles(resolver, &mut cycles_notes)?;
    let cycles_events: Vec<_> = cycles
        .iter()
        .flat_map(|request| request.events.clone())
        .collect();
    if let Some(access) = cli.mem {
        refuse_traces(
            &as_asked.memory(access, cli.ldlat, &mut Vec::new())?,
            resolver,
        )?;
        requests.extend(resolver.memory(access, cli.ldlat, notes)?);
    }
    for text in &cli.event {
        requests.extend(resolver.list(text, notes)?);
    }
    let mut piped = resolver.records(&input.selections(), notes)?;
    let events = piped.iter_mut().flat_map(|request| &mut request.events);
    events.for_each(|event| event.attr.period = cli.period().or(event.attr.period));
    requests.extend(piped);
    let is_suggested = requests.is_empty();
    for node in &cli.nodes {
        requests.extend(locators(node, resolver, notes)?);
    }
    requests.extend(of_findings(input, resolver, notes));
    if is_suggested || !cli.nodes.is_empty() {
        requests.extend(cycles);
        notes.extend(
            cycles_notes
                .into_iter()
                .filter(|note| note.code != NoteCode::NoPmu || !input.has_note(NoteCode::NoPmu)),
        );
    }
    refuse_traces(&requests, resolver)?;
    let mut seen = rustc_hash::FxHashSet::default();
    requests.retain(|request| !request.events.is_empty());
    requests.retain(|request| {
        seen.insert(
            request
                .events
                .iter()
                .map(Event::identity)
                .collect::<Vec<_>>(),
        )
    });
    let is_cycles = |event: &Event| event.name.split(':').next() == Some("cycles");
    let clock_will_do = is_suggested
        || requests
            .iter()
            .flat_map(|request| &request.events)
            .all(is_cycles);
    let memory = cli.mem.is_some() || samples_accesses(&requests, resolver);
    let helpers = requests
        .iter_mut()
        .flat_map(|request| &mut request.events)
        .filter(|event| is_helper(&event.name));
    helpers.for_each(|event| event.attr.period = Some(NEVER));
    Ok(Selection {
        requests,
        clock_will_do,
        cycles: cycles_events,
        memory,
    })
}

/// Where a format needs stacks and no option names a method, it is the one that suits the program.
/// Copies of the stack would overflow the rings of whole CPUs, and at a high or unknown rate.
pub fn stack_method(cli: &Cli, input: &Input) -> CallGraph {
    let target = &cli.target;
    let is_fast =
        cli.count.is_some() || cli.freq > Some(USUAL_FREQUENCY) || !input.selections().is_empty();
    let running = target
        .pid
        .iter()
        .chain(&target.tid)
        .map(|task| PathBuf::from(format!("/proc/{task}/exe")));
    let program = running.chain(target.files()).find(|path| path.is_file());
    match cli.stacks
        || target.is_by_cpu()
        || is_fast
        || program.is_none_or(|program| has_frame_pointers(&program))
    {
        true => CallGraph::FramePointers,
        false => CallGraph::Dwarf { bytes: None },
    }
}

/// Whether an event is one of those of `--mem`, however it was spelled.
fn samples_accesses(requests: &[Request], resolver: &Resolver) -> bool {
    let precise = requests
        .iter()
        .flat_map(|request| &request.events)
        .filter(|event| event.attr.precise_ip > 0);
    let is_access = |event: &Event, access| {
        let known = resolver
            .memory(access, None, &mut Vec::new())
            .unwrap_or_default();
        let mut known = known.iter().filter_map(|request| request.events.last());
        known.any(|it| it.pmu == event.pmu && it.attr.config[0] == event.attr.config[0])
    };
    let mut named = precise.filter(|event| !event.name.starts_with("cycles"));
    named.any(|event| is_access(event, Access::Loads) || is_access(event, Access::Stores))
}

/// A PMU that states a least interval, as Arm's SPE does, writes a trace and no samples.
fn refuse_traces(requests: &[Request], resolver: &Resolver) -> Result<()> {
    let traces = |pmu: &&str| {
        resolver
            .catalog
            .machine
            .boxes(pmu)
            .iter()
            .any(|it| it.cap("min_interval").is_some())
    };
    let Some(pmu) = requests
        .iter()
        .flat_map(|request| &request.events)
        .map(|event| event.pmu.as_str())
        .find(traces)
    else {
        return Ok(());
    };
    Err(Error::unmeasurable(format!("the PMU {pmu} writes a hardware trace, which tdsample does not decode")).with_fix(
        "Record it with `perf mem record`, make samples of it with `perf inject --itrace=M`, and --import those.",
    ))
}

fn cycles(resolver: &Resolver, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
    if resolver.catalog.machine.cores().is_empty() {
        notes.push(no_pmu("this machine has no core PMU"));
        return resolver.list("cpu-clock", notes);
    }
    resolver.list("cycles", notes)
}

pub fn no_pmu(cause: &str) -> Note {
    Note::new(
        NoteCode::NoPmu,
        format!("The CPU clock is sampled in place of cycles: {cause}."),
    )
}

fn locators(node: &str, resolver: &Resolver, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
    let catalog = resolver.catalog;
    let cores = catalog.machine.cores();
    let pmus = cores.iter().map(|pmu| pmu.name.as_str()).chain([SOFTWARE]);
    let models = pmus.filter_map(|pmu| Some((pmu, catalog.model(pmu)?)));
    let metrics = models
        .clone()
        .filter_map(|(pmu, model)| Some((pmu, model.metric(node)?)));
    let record = |(pmu, metric): (&str, &shared::catalog::Metric)| {
        Record::Metric(shared::record::Metric {
            name: metric.name.clone(),
            pmu: pmu.into(),
            ..Default::default()
        })
    };
    let records: Vec<_> = metrics.map(record).collect();
    if records.is_empty() {
        let known = models
            .flat_map(|(_, model)| &model.metrics)
            .map(|metric| metric.name.as_str());
        return Err(catalog.no_such_metric(node, known));
    }
    resolver.records(&records, notes)
}

/// A finding's events are a suggestion: without them there are still cycles.
fn of_findings(input: &Input, resolver: &Resolver, notes: &mut Vec<Note>) -> Vec<Request> {
    let mut findings = input.findings();
    if findings.first().is_some_and(|it| {
        it.origin.pmu == SOFTWARE && it.path.first().is_some_and(|top| top == "Blocked")
    }) {
        let message = "The program mostly waits, and a waiting thread gives no samples of the CPU clock. \
                       Those below show only where it spends its little CPU time.";
        notes.push(Note::new(NoteCode::MostlyBlocked, message).with_fix(
            "As root, `tdsample -g -e context-switches -c 1` shows the calls that block.",
        ));
    }
    findings.retain(|finding| finding.verdict != Verdict::TooLittleData);
    let records: Vec<_> = findings
        .into_iter()
        .map(|finding| finding.clone().into())
        .collect();
    resolver.records(&records, notes).unwrap_or_else(|error| {
        notes.push(Note::from_error(NoteCode::EventSkipped, error));
        Vec::new()
    })
}
