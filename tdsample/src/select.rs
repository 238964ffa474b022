//! Options and input into the events to sample.

use crate::{cli::Cli, input::Input};
use profile::{
    collect::registers_for_unwinding,
    report::Owner,
    sampler::{CallGraph, SampleRequest, clock_stands_in},
    symbols::has_frame_pointers,
};
use shared::{
    Error, Result,
    catalog::SOFTWARE,
    event::{Event, Purpose, Request, Resolver, USUAL_FREQUENCY},
    record::{Finding, Metric, Note, NoteCode, Record, Verdict},
    target::procfs::process_path,
};
use std::{
    env::consts::ARCH,
    path::{Path, PathBuf},
};

/// Stacks are taken unasked if at least this percent of a piped profile is outside the program.
const LIBRARY_SHARE: f64 = 20.0;

pub struct Selection {
    /// The events to sample, the most telling first.
    pub requests: Vec<SampleRequest>,
    /// Where time is the question, or the events are only a suggestion, the clock can stand in.
    pub fallback: Option<SampleRequest>,
}

/// Chooses the events. `as_asked` resolves with the period that the options give, if they give one.
pub fn select(
    cli: &Cli,
    input: &Input,
    as_asked: &Resolver,
    notes: &mut Vec<Note>,
) -> Result<Selection> {
    let period = cli.period().unwrap_or(cli.usual_period());
    let resolver = &Resolver {
        purpose: Purpose::Sample(Some(period)),
        ..*as_asked
    };
    let cycles = SampleRequest::cycles(resolver)?;

    if let Some(access) = cli.mem {
        let requests = as_asked.memory(access, cli.ldlat, &mut Vec::new())?;
        refuse_traces(
            requests.iter().flat_map(|request| &request.events),
            resolver,
        )?;
    }
    let mut requests = named_events(cli, input, resolver, notes)?;
    if cli.branches && requests.is_empty() && cli.nodes.is_empty() {
        requests = SampleRequest::taken_branches(as_asked)?;
    }
    let is_suggested = requests.is_empty();

    for node in &cli.nodes {
        let locators = locators(node, resolver, notes)?;
        requests.extend(SampleRequest::all(locators, resolver, notes));
    }
    if !cli.selects() {
        let suggested = of_findings(input, resolver, notes);
        requests.extend(SampleRequest::all(suggested, resolver, notes));
    }
    if is_suggested || !cli.nodes.is_empty() {
        requests.extend(cycles.iter().cloned());
        if resolver.catalog.machine.cores().is_empty() && !input.has_note(&NoteCode::NoPmu) {
            notes.push(clock_stands_in("this machine has no core PMU"));
        }
    }
    refuse_traces(
        requests.iter().flat_map(|request| &request.events),
        resolver,
    )?;

    // All samples have the same fields, as readers of perf.data expect.
    let with_memory_data = cli.mem.is_some() || requests.iter().any(|it| it.with_memory_data);
    let mut distinct: Vec<SampleRequest> = Vec::new();
    for mut request in requests {
        request.with_memory_data = with_memory_data;
        request.is_cycles = cycles.iter().any(|cycles| cycles.is_same(&request));
        if !distinct.iter().any(|earlier| earlier.is_same(&request)) {
            distinct.push(request);
        }
    }

    let mut events = distinct.iter().flat_map(|request| &request.events);
    let is_about_time = events.all(|event| {
        matches!(
            event.name.split([':', '/']).next(),
            Some("cycles" | "cpu-cycles")
        )
    });
    let mut fallback = None;
    if (is_suggested || is_about_time) && !cli.branches {
        fallback = Some(SampleRequest::cpu_clock(resolver)?);
    }
    Ok(Selection {
        requests: distinct,
        fallback,
    })
}

/// The events of `--mem`, of `-e`, and of `evgen`'s and `pmu-list`'s records.
fn named_events(
    cli: &Cli,
    input: &Input,
    resolver: &Resolver,
    notes: &mut Vec<Note>,
) -> Result<Vec<SampleRequest>> {
    let mut requests = Vec::new();
    if let Some(access) = cli.mem {
        let accesses = resolver.memory(access, cli.ldlat, notes)?;
        requests.extend(SampleRequest::all(accesses, resolver, notes));
    }
    for text in &cli.event {
        let listed = resolver.list(text, notes)?;
        requests.extend(SampleRequest::all(listed, resolver, notes));
    }

    // A record's string has a period in it, which an option overrides. A member of a group with
    // `:S` has none.
    let mut piped = resolver.records(&input.selections(), notes)?;
    for event in piped.iter_mut().flat_map(|request| &mut request.events) {
        event.attr.period = event.attr.period.map(|own| cli.period().unwrap_or(own));
    }
    requests.extend(SampleRequest::all(piped, resolver, notes));
    Ok(requests)
}

/// Whether the records that were read put the time in the kernel or in a library. Only stacks can
/// then name the program's own line.
pub fn needs_callers(cli: &Cli, input: &Input) -> bool {
    let is_in_kernel = input.findings().into_iter().any(|finding| {
        finding.origin.pmu == SOFTWARE && finding.path.iter().any(|node| node == "Kernel_Code")
    });
    let needs_callers = !cli.selects() && (is_in_kernel || library_share(input) >= LIBRARY_SHARE);
    if needs_callers {
        log::debug!("taking stacks, since the time is in the kernel or a library");
    }
    needs_callers
}

/// The percent of the first piped profile that lies outside the program's own code.
fn library_share(input: &Input) -> f64 {
    let mut by_module = 0.0;
    let mut by_caller = 0.0;
    let mut profiles = 0;
    for record in input.records() {
        match record {
            Record::Profile(_) => profiles += 1,
            _ if profiles > 1 => break,
            // Only stacks show a runtime that is linked into the program's file.
            Record::Callsite(site) => by_caller += site.share,
            Record::Hotspot(hotspot) => {
                let is_file = hotspot.module.starts_with('/');
                if !is_file || Owner::of_path(Path::new(&hotspot.module)) != Owner::Program {
                    by_module += hotspot.share;
                }
            }
            _ => {}
        }
    }
    f64::max(by_module, by_caller)
}

/// The way to take stacks that suits the program, where a format needs them and no option says how.
pub fn stack_method(cli: &Cli, input: &Input) -> CallGraph {
    // Copies of the stack would overflow the rings of whole CPUs, and at a high or unknown rate.
    let target = &cli.target;
    let is_fast =
        cli.count.is_some() || cli.freq > Some(USUAL_FREQUENCY) || !input.selections().is_empty();
    if cli.stacks || target.is_by_cpu() || is_fast {
        return CallGraph::FramePointers;
    }

    // A library's function has no frame pointer, which hides the very line that calls it.
    if needs_callers(cli, input) && registers_for_unwinding(ARCH).is_some() {
        return CallGraph::Dwarf { bytes: None };
    }

    let tasks = target.pid.iter().chain(&target.tid);
    let running = tasks.filter_map(|&task| process_path(task, "exe").map(PathBuf::from));
    match running.chain(target.files()).find(|path| path.is_file()) {
        Some(program) if !has_frame_pointers(&program) => CallGraph::Dwarf { bytes: None },
        _ => CallGraph::FramePointers,
    }
}

/// A PMU that states a least interval, as Arm's SPE does, writes a trace and no samples.
fn refuse_traces<'a>(events: impl Iterator<Item = &'a Event>, resolver: &Resolver) -> Result<()> {
    for Event { pmu, .. } in events {
        let boxes = resolver.catalog.machine.boxes(pmu);
        if boxes.iter().any(|pmu| pmu.cap("min_interval").is_some()) {
            let message =
                format!("the PMU {pmu} writes a hardware trace, which tdsample does not decode");
            return Err(Error::unmeasurable(message).with_fix(
                "Record it with `perf mem record`, make samples of it with \
                 `perf inject --itrace=M`, and --import those.",
            ));
        }
    }
    Ok(())
}

/// The events that locate a node, on each PMU whose model has it.
fn locators(node: &str, resolver: &Resolver, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
    let catalog = resolver.catalog;
    let cores = catalog.machine.cores();

    let mut records = Vec::new();
    let mut known = Vec::new();
    for pmu in cores.iter().map(|pmu| pmu.name.as_str()).chain([SOFTWARE]) {
        let Some(model) = catalog.model(pmu) else {
            continue;
        };
        known.extend(model.metrics.iter().map(|metric| metric.name.as_str()));
        if let Some(metric) = model.metric(node) {
            let name = metric.name.clone();
            records.push(Record::Metric(Metric {
                name,
                pmu: pmu.into(),
                ..Metric::default()
            }));
        }
    }

    if records.is_empty() {
        return Err(catalog.no_such_metric(node, known));
    }
    resolver.records(&records, notes)
}

/// The events of the findings that were read. They are a suggestion: without them there are still
/// cycles.
fn of_findings(input: &Input, resolver: &Resolver, notes: &mut Vec<Note>) -> Vec<Request> {
    let mut findings = input.findings();
    if findings.first().is_some_and(|finding| is_blocked(finding)) && !input.has_waits() {
        let message = "The program mostly waits, and a waiting thread gives no samples of the CPU \
                       clock. Those below show only where it spends its little CPU time.";
        let fix = "`tdsample --waits` shows what it waits for, and where.";
        notes.push(Note::new(NoteCode::MostlyBlocked, message).with_fix(fix));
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

fn is_blocked(finding: &Finding) -> bool {
    finding.origin.pmu == SOFTWARE && finding.path.first().is_some_and(|top| top == "Blocked")
}
