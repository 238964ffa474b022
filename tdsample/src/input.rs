//! The records that another tool gave us.

use shared::{
    Error, Result,
    record::{Finding, Line, Note, NoteCode, Reader, Record, Run, Verdict},
    render::Output,
    target::stop_request,
};
use std::io::BufRead;

/// The status of a shell's command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// The notes that are about a profile, and so go when it is replaced.
const PROFILE_NOTES: [NoteCode; 28] = [
    NoteCode::NotSampled,
    NoteCode::NotPrecise,
    NoteCode::LessPrecise,
    NoteCode::EventSkipped,
    NoteCode::FewerThreads,
    NoteCode::RateLimited,
    NoteCode::SmallRing,
    NoteCode::SamplesLost,
    NoteCode::Throttled,
    NoteCode::NoSamples,
    NoteCode::FewSamples,
    NoteCode::BinaryMissing,
    NoteCode::BinaryDamaged,
    NoteCode::BinaryChanged,
    NoteCode::NoSymbols,
    NoteCode::NoLines,
    NoteCode::NoKernelSymbols,
    NoteCode::NoJitMap,
    NoteCode::JitMapRejected,
    NoteCode::JitMapKept,
    NoteCode::RuntimeSwitch,
    NoteCode::RuntimeSwitchWithheld,
    NoteCode::InterpreterOnly,
    NoteCode::OldInterpreter,
    NoteCode::SourceChanged,
    NoteCode::NoSuchComm,
    NoteCode::CommSamplesOnly,
    NoteCode::SyscallsEstimated,
];

#[derive(Default)]
pub struct Input {
    lines: Vec<Line>,
}

impl Input {
    /// Reads to the end, since the tool before us may still be running the same workload.
    pub fn read(stdin: impl BufRead) -> Result<Self> {
        Ok(Self {
            lines: Reader::new(stdin, "stdin").collect::<Result<_>>()?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether the records are results, which are worth showing even without a profile of ours.
    pub fn has_results(&self) -> bool {
        self.records().any(|record| {
            matches!(
                record,
                Record::Run(_) | Record::Finding(_) | Record::Profile(_)
            )
        })
    }

    /// Fails unless the records say what to sample.
    pub fn check_that_it_selects(&self) -> Result<()> {
        if !self.findings().is_empty() || !self.selections().is_empty() {
            return Ok(());
        }
        let mut message =
            "stdin holds no finding, group, event or metric that says what to sample".to_owned();
        if self
            .records()
            .all(|record| matches!(record, Record::Start(_)))
        {
            message += ": it is empty, as after a tool that failed";
        }
        let fix = "To sample without one, name an event: -e cycles. Stdin is then the workload's.";
        Err(Error::usage(message).with_fix(fix))
    }

    /// Why nothing is sampled, and the status to exit with, after a run that failed or was
    /// interrupted.
    pub fn failure(&self) -> Option<(Note, u8)> {
        for record in self.records() {
            let Record::Run(run) = record else { continue };
            let status = u8::try_from(run.exit_code.unwrap_or(0)).unwrap_or(1);
            let (how, status) = match (run.interrupted, status) {
                (false, 0) => continue,
                (false, _) => (format!("failed with status {status}"), status),
                (true, 0) => ("was interrupted".into(), INTERRUPTED),
                (true, _) => ("was interrupted".into(), status),
            };
            let message = format!("The run before {how}, so the workload was not started again.");
            return Some((Note::new(NoteCode::NotSampled, message), status));
        }

        // A workload that has taken the signal and exited with 0 has given a whole result.
        let signal = stop_request()?;
        let status = if self.has_results() { 0 } else { 128 + signal };
        let message = "A signal asked us to stop, so the workload was not started.";
        Some((Note::new(NoteCode::NotSampled, message), status as u8))
    }

    /// The strongest finding of each PMU, and those that tie with it. They are of one scope, and
    /// of the whole run if it has any.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut all = Vec::new();
        for record in self.records() {
            if let Record::Finding(finding) = record {
                all.push(finding);
            }
        }
        let of_whole_run = all.iter().find(|finding| finding.origin.time_s.is_none());
        let Some(first) = of_whole_run.or(all.first()).map(|finding| &finding.origin) else {
            return Vec::new();
        };

        let mut chosen: Vec<&Finding> = Vec::new();
        for finding in all {
            if finding.origin.scope != first.scope || finding.origin.time_s != first.time_s {
                continue;
            }
            let leads = match chosen
                .iter()
                .find(|other| other.origin.pmu == finding.origin.pmu)
            {
                Some(leader) => leader.verdict == Verdict::Tie && finding.verdict == Verdict::Tie,
                None => true,
            };
            if leads && !chosen.contains(&finding) {
                chosen.push(finding);
            }
        }
        chosen
    }

    /// The records of `evgen` and `pmu-list`.
    pub fn selections(&self) -> Vec<Record> {
        let selects = |record: &&Record| {
            matches!(
                record,
                Record::Group(_) | Record::Event(_) | Record::Metric(_)
            )
        };
        self.records().filter(selects).cloned().collect()
    }

    /// The run that began the pipeline, whose findings we follow.
    pub fn first_run(&self) -> Option<&Run> {
        self.records().find_map(|record| match record {
            Record::Run(run) => Some(run),
            _ => None,
        })
    }

    pub fn has_note(&self, code: &NoteCode) -> bool {
        self.records()
            .any(|record| matches!(record, Record::Note(note) if note.code == *code))
    }

    /// Drops `tddrill`'s profile, with its notes, since ours takes its place. That of an earlier
    /// `tdsample` was asked for, and stays.
    pub fn drop_profile(&mut self) {
        if self
            .records()
            .any(|record| matches!(record, Record::Run(run) if run.tool == "tdsample"))
        {
            return;
        }

        self.lines.retain(|line| match &line.record {
            Record::Profile(_)
            | Record::Hotspot(_)
            | Record::Stack(_)
            | Record::Callsite(_)
            | Record::Syscall(_)
            | Record::Share(_)
            | Record::Annotation(_)
            | Record::Cacheline(_) => false,
            Record::Note(note) => !PROFILE_NOTES.contains(&note.code),
            _ => true,
        });
    }

    /// Drops the comparison of an earlier `--baseline`, since ours takes its place.
    pub fn drop_comparison(&mut self) {
        let is_ours = |record: &Record| matches!(record, Record::Change(it) if it.kind.is_some());
        if self.records().any(is_ours) {
            self.lines.retain(|line| match &line.record {
                Record::Note(note) => note.code != NoteCode::Explanation,
                record => !is_ours(record),
            });
        }
    }

    /// Drops the functions' trees that were read, since ours take their place.
    pub fn drop_function_trees(&mut self) {
        self.lines.retain(|line| match &line.record {
            Record::Function(_) | Record::Unattributed(_) => false,
            Record::Note(note) => note.code != NoteCode::NoFunctionTrees,
            _ => true,
        });
    }

    /// Drops the waits that were read, since ours take their place.
    pub fn drop_waits(&mut self) {
        self.lines
            .retain(|line| !matches!(line.record, Record::Wait(_)));
    }

    /// Drops the regions that were read, since ours take their place.
    pub fn drop_regions(&mut self) {
        self.lines
            .retain(|line| !matches!(line.record, Record::Region(_)));
    }

    pub fn has_regions(&self) -> bool {
        self.records()
            .any(|record| matches!(record, Record::Region(_)))
    }

    pub fn has_waits(&self) -> bool {
        self.records()
            .any(|record| matches!(record, Record::Wait(_)))
    }

    /// Passes the records on, as they were read.
    pub fn pass_on(&self, output: &mut Output) -> Result<()> {
        for line in &self.lines {
            output.pass(line.clone())?;
        }
        Ok(())
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.lines.iter().map(|line| &line.record)
    }
}
