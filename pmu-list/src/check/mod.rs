//! `--check`: measures workloads whose bottleneck is known, and says whether this machine's
//! counters find it.
//!
//! Each workload runs on a thread of this process, and is measured as `tdstat -t` would measure it.

mod judge;
mod users;
mod workloads;

use shared::{
    Error, Result,
    catalog::{Catalog, SOFTWARE},
    plan::metric_set::Selection,
    probe::{
        RecordSink,
        counting::{CountingOptions, CountingProbe, Survey},
    },
    record::{Finding, Node, Note, NoteCode, Record},
    run::{self, Job, Timing},
    target::{ChildStdio, TargetArgs},
    tool::Host,
};
use std::{
    sync::mpsc::{self, TryRecvError},
    thread,
};
use workloads::{WORKLOADS, Workload};

/// How long each workload is measured.
const DURATION_MS: u64 = 700;

/// The whole tree is counted, so that each of its events is tried.
const LEVEL: u8 = 6;

/// Runs the workloads. Gives a note on each, and then the notes on the machine.
pub fn check(catalog: &Catalog, host: &Host) -> Result<Vec<Note>> {
    let mut verdicts = Vec::new();
    let mut of_machine = Vec::new();
    for workload in &WORKLOADS {
        let outcome = measure_workload(workload, catalog, host)?;
        if outcome.was_interrupted {
            return Err(Error::unmeasurable("the check was interrupted"));
        }

        let has_no_tree = outcome.notes.iter().any(|it| it.code == NoteCode::NoPmu);
        for note in outcome.notes {
            if is_about_machine(&note) && !of_machine.contains(&note) {
                of_machine.push(note);
            }
        }
        if has_no_tree {
            let message = "Nothing can be checked without the hardware's tree.";
            verdicts.push(Note::new(NoteCode::CheckSkipped, message));
            break;
        }
        verdicts.push(judge::judge(workload, &outcome.nodes, &outcome.findings));
    }

    of_machine.push(users::note(&catalog.machine));
    Ok([verdicts, of_machine].concat())
}

/// The exit status for the notes of a check: 1 if a workload failed, and 125 if none was judged.
pub fn status(notes: &[Note]) -> u8 {
    let has = |code| notes.iter().any(|note| note.code == code);
    if has(NoteCode::CheckFailed) {
        1
    } else if has(NoteCode::CheckPassed) {
        0
    } else {
        Error::unmeasurable("").status()
    }
}

/// Tells whether a note holds for any program, and not only for a short run of our own.
fn is_about_machine(note: &Note) -> bool {
    !matches!(
        note.code,
        NoteCode::ShortRun | NoteCode::MostlyWaiting | NoteCode::MissedTime
    )
}

/// What the measurement of one workload gave.
#[derive(Default)]
struct Outcome {
    nodes: Vec<Node>,
    findings: Vec<Finding>,
    notes: Vec<Note>,
    was_interrupted: bool,
}

impl RecordSink for Outcome {
    fn record(&mut self, record: Record) -> Result<()> {
        match record {
            Record::Node(node) => self.nodes.push(node),
            Record::Note(note) => self.notes.push(note),
            _ => {}
        }
        Ok(())
    }

    fn end_interval(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Runs a workload on a new thread for as long as it is measured.
fn measure_workload(workload: &Workload, catalog: &Catalog, host: &Host) -> Result<Outcome> {
    let mut work = (workload.prepare)();
    let (send_tid, tid) = mpsc::channel();
    let (keep_going, stop) = mpsc::channel::<()>();

    let worker = thread::Builder::new().spawn(move || {
        let _ = send_tid.send(rustix::thread::gettid().as_raw_pid().cast_unsigned());
        while stop.try_recv() == Err(TryRecvError::Empty) {
            work();
        }
    });
    let worker = worker.map_err(|error| Error::system_io("cannot start a thread", error))?;

    let outcome = match tid.recv() {
        Ok(tid) => measure_thread(tid, catalog, host),
        Err(_) => Err(Error::unmeasurable("the workload did not start")),
    };
    drop(keep_going);
    let _ = worker.join();
    outcome
}

fn measure_thread(tid: u32, catalog: &Catalog, host: &Host) -> Result<Outcome> {
    let job = Job {
        tool: "pmu-list",
        environment: host.environment(catalog),
        target: &TargetArgs {
            tid: vec![tid],
            timeout: Some(DURATION_MS),
            ..TargetArgs::default()
        },
        stdio: ChildStdio::default(),
        timing: Timing::default(),
    };
    let options = CountingOptions {
        selection: Selection {
            level: Some(LEVEL),
            ..Selection::default()
        },
        may_be_shallower: true,
        ..CountingOptions::default()
    };

    let mut outcome = Outcome::default();
    let mut policy = Survey;
    let mut counting = CountingProbe::new(job.environment, options, &mut policy);
    let mut measured = run::measure(&job, &mut [&mut counting], &mut outcome)?;

    outcome.findings = counting.report(&mut measured, &mut outcome)?;
    // On a busy machine the time spent waiting leads, which says nothing of the counters.
    outcome.findings.retain(|it| it.origin.pmu != SOFTWARE);
    outcome.notes.append(&mut measured.notes);
    outcome.was_interrupted = measured.run.interrupted;
    Ok(outcome)
}
