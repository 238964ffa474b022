//! Puts the results of a run's probes together: the tree, the waits and the profile.

use crate::{
    callers, imbalance,
    locator::Located,
    region,
    waiting::{BLOCKED, Rank, Waiting},
};
use profile::{
    report::{Report, SearchPaths},
    waits::{RankedWait, Waits},
};
use shared::{
    Result,
    catalog::{Catalog, SOFTWARE},
    record::{ALL, Finding, Note, NoteCode, Record, TargetKind, Verdict},
    run::Measured,
};

/// Waits are named only if they add up to this part of the run, since that reads debug information.
const LEAST_WAITING: f64 = 0.01;

/// How much of the profile the output shows.
pub struct Detail {
    pub functions_with_lines: usize,
    /// The stacks can be far larger than all else, and the hotspots have their callers.
    pub stacks: bool,
}

/// What the probes of one run have found.
pub struct Results {
    /// The counts, nodes and findings.
    pub tree: Vec<Record>,
    pub located: Option<Located>,
    pub waits: Waits,
}

/// Gives all records but those of `measured`, to whose notes it adds.
pub fn records(
    results: Results,
    measured: &mut Measured,
    catalog: &Catalog,
    paths: &SearchPaths,
    detail: &Detail,
) -> Result<Vec<Record>> {
    let Results {
        tree: mut records,
        located,
        waits,
    } = results;
    let mut findings = take_findings_of_whole_target(&mut records);

    let mut ranked = Vec::new();
    if waits.seconds() > LEAST_WAITING * measured.time.elapsed_s {
        let report = waits.report(paths.clone())?;
        ranked = waits.ranked(&report);
        waits.describe_regions(&mut measured.regions, &measured.marked.totals, &report);
        measured.notes.extend(waits.note());
    }
    if measured.marked.why_uncounted.is_some() {
        findings.extend(region::answer_from_waits(&ranked, measured, catalog));
    }

    let mut profile = Vec::new();
    let mut imbalance = None;
    if let Some(Located {
        recorded,
        trees,
        notes,
    }) = &located
    {
        let report = Report::new(&recorded.header.sources, &recorded.samples, paths.clone())?
            .with_times_of(&measured.run);
        profile.extend(trees.iter().flat_map(|trees| report.function_trees(trees)));
        report.describe_regions(
            &mut measured.regions,
            &measured.marked.totals,
            trees.as_ref(),
        );
        if measured.marked.why_uncounted.is_some() {
            findings.extend(region::answer_from_samples(&mut records, measured, catalog));
        }
        profile.extend(
            report
                .records_with_lines_for(detail.functions_with_lines)
                .filter(|record| detail.stacks || !matches!(record, Record::Stack(_))),
        );
        if has_note(&measured.notes, NoteCode::ShortProcesses) {
            measured.notes.push(short_processes_note());
        } else {
            callers::name_callers(&mut findings, &report);
        }
        imbalance = imbalance::find(catalog, &measured.time, &measured.tasks, &report);

        measured.notes.extend(notes.iter().cloned());
        add_profile_notes(&report, &findings, &mut measured.notes);
    }

    let waiting = Waiting {
        catalog,
        time: &measured.time,
        waits: &ranked,
    };
    if findings
        .first()
        .is_some_and(|finding| finding.verdict != Verdict::TooLittleData)
    {
        refine(&mut findings, &waiting, imbalance);
    }

    measured
        .notes
        .extend(no_waits_note(&findings, measured.run.target_kind));
    if findings.first().is_some_and(names_a_wait) {
        drop_advice_on_the_tree(&mut measured.notes);
    }

    records.extend(findings.into_iter().map(Record::from));
    records.extend(
        ranked
            .into_iter()
            .map(|RankedWait { wait, .. }| Record::from(wait)),
    );
    records.append(&mut profile);
    Ok(records)
}

fn take_findings_of_whole_target(records: &mut Vec<Record>) -> Vec<Finding> {
    let mut findings = Vec::new();
    records.retain(|record| match record {
        Record::Finding(finding) if finding.origin.scope == ALL => {
            findings.push(finding.clone());
            false
        }
        _ => true,
    });
    findings
}

/// Gives `Blocked` its kind, and adds the findings that no tree can give.
fn refine(findings: &mut Vec<Finding>, waiting: &Waiting, imbalance: Option<Finding>) {
    let blocked = findings.iter().position(is_blocked);
    if let Some(index) = blocked {
        let mut kinds = waiting.explain_blocked(&findings[index]).into_iter();
        findings.splice(index..=index, kinds.next());
        findings.extend(kinds);
    }

    // A lock comes before imbalance, since the threads that wait for it do less work for that.
    let mut new = waiting.while_others_run();
    new.extend(imbalance.map(|finding| (Rank::Leading, finding)));

    let mut has_leader = blocked == Some(0);
    for (rank, finding) in new {
        let same = findings
            .iter()
            .position(|other| other.path.last() == finding.path.last());
        if rank == Rank::Leading && !has_leader {
            has_leader = true;
            if let Some(index) = same {
                findings.remove(index);
            }
            lead_with(finding, findings);
        } else if same.is_none() {
            findings.push(finding);
        }
    }
}

/// Puts a finding first. The software model's findings that tied for the lead no longer do.
fn lead_with(leader: Finding, findings: &mut Vec<Finding>) {
    for finding in findings.iter_mut() {
        if finding.origin.pmu == SOFTWARE && finding.verdict == Verdict::Tie {
            finding.verdict = Verdict::Clear;
        }
    }
    findings.insert(0, leader);
}

fn is_blocked(finding: &Finding) -> bool {
    finding.origin.pmu == SOFTWARE && finding.path == [BLOCKED]
}

fn names_a_wait(finding: &Finding) -> bool {
    finding.path.len() > 1 && finding.path[0] == BLOCKED
}

/// A program that is told what it waits for needs neither a longer run nor a second one.
fn drop_advice_on_the_tree(notes: &mut [Note]) {
    for note in notes {
        if matches!(note.code, NoteCode::ShortRun | NoteCode::MostlyWaiting) {
            note.fix = None;
        }
    }
}

/// Tells why a `Blocked` of CPUs or cgroups has no kind and no line.
fn no_waits_note(findings: &[Finding], target: Option<TargetKind>) -> Option<Note> {
    let has_no_threads = matches!(target, Some(TargetKind::Cpus | TargetKind::Cgroups));
    if !has_no_threads || !findings.iter().any(is_blocked) {
        return None;
    }

    let message = "With -a, -C and -G, Blocked is idle time, and the waits are not looked for.";
    let fix = "To see what a program waits for, give its process id to -p.";
    Some(Note::new(NoteCode::NoWaits, message).with_fix(fix))
}

/// Whether the program's time goes to system calls, though only user mode could be sampled.
fn is_in_unsampled_calls(findings: &[Finding], report: &Report) -> bool {
    report.leaves_out_kernel()
        && findings
            .iter()
            .any(|finding| finding.path == ["Kernel_Code", "System_Calls"])
}

fn has_note(notes: &[Note], code: NoteCode) -> bool {
    notes.iter().any(|note| note.code == code)
}

/// Each new process starts a whole period away from its first sample.
fn short_processes_note() -> Note {
    let message = "A process that ends within a millisecond gets no sample, so the functions \
                   leave out much of the short processes' time.";
    Note::new(NoteCode::FewSamples, message)
        .with_fix("Sample faster, in a second run: tdsample -g -F 20000 -- COMMAND")
}

/// Adds the profile's notes, with the fixes that suit this tool. A run that was short, or mostly
/// waited, needs no word on its few samples.
fn add_profile_notes(report: &Report, findings: &[Finding], notes: &mut Vec<Note>) {
    let expects_few = has_note(notes, NoteCode::ShortRun)
        || has_note(notes, NoteCode::ShortProcesses)
        || has_note(notes, NoteCode::NoSuchRegion)
        || findings.first().is_some_and(is_blocked);
    let is_in_calls = is_in_unsampled_calls(findings, report);

    for note in report.notes() {
        match note.code {
            NoteCode::NoSamples | NoteCode::FewSamples if expects_few => {}
            NoteCode::NoSamples | NoteCode::FewSamples if is_in_calls => {
                let message = "Too few samples show which system calls take the time: calls that \
                               are few and long leave none in user mode.";
                let fix = "Sample the kernel too: as root, or with kernel.perf_event_paranoid=1.";
                notes.push(Note::new(note.code, message).with_fix(fix));
            }
            NoteCode::NoSamples | NoteCode::FewSamples => {
                notes.push(
                    note.with_fix(
                        "Run it for longer, or pipe this into tdsample for a second run.",
                    ),
                );
            }
            NoteCode::SamplesLost | NoteCode::Throttled => notes.push(Note { fix: None, ..note }),
            NoteCode::StacksCut | NoteCode::NoStacks => {}
            _ => notes.push(note),
        }
    }
}
