//! The records that another tool gave us.

use shared::{
    Error, Result,
    record::{Finding, Line, Note, NoteCode, Reader, Record, Verdict},
};
use std::io::BufRead;

#[derive(Default)]
pub struct Input {
    pub lines: Vec<Line>,
}

impl Input {
    /// Reads to the end, since the tool before us may still be running the same workload.
    pub fn read(stdin: impl BufRead) -> Result<Self> {
        let input = Self {
            lines: Reader::new(stdin, "stdin").collect::<Result<_>>()?,
        };
        if input.failure().is_none() && input.findings().is_empty() && input.selections().is_empty()
        {
            let cause = if input.lines.is_empty() {
                ": it is empty, as after a tool that failed"
            } else {
                ""
            };
            return Err(Error::usage(format!(
                "stdin holds no finding, group, event or metric that says what to sample{cause}"
            ))
            .with_fix(
                "To sample without one, name an event: -e cycles. Stdin is then the workload's.",
            ));
        }
        Ok(input)
    }

    /// Why nothing is sampled, and the status to exit with, after a run that failed or was interrupted.
    pub fn failure(&self) -> Option<(Note, u8)> {
        const INTERRUPTED: u8 = 130;
        let (how, status) = self.records().find_map(|record| {
            let Record::Run(run) = record else {
                return None;
            };
            match run
                .exit_code
                .filter(|&code| code != 0)
                .map(|code| u8::try_from(code).unwrap_or(1))
            {
                status if run.interrupted => {
                    Some(("was interrupted".into(), status.unwrap_or(INTERRUPTED)))
                }
                status => status.map(|status| (format!("failed with status {status}"), status)),
            }
        })?;
        Some((
            Note::new(
                NoteCode::NotSampled,
                format!("The run before {how}, so the workload was not started again."),
            ),
            status,
        ))
    }

    /// The strongest of each PMU, and those that tie with it.
    pub fn findings(&self) -> Vec<&Finding> {
        let all = self.records().filter_map(|record| {
            if let Record::Finding(it) = record {
                Some(it)
            } else {
                None
            }
        });
        let mut chosen: Vec<&Finding> = Vec::new();
        for finding in all
            .clone()
            .filter(|it| it.origin.time_s.is_none())
            .chain(all)
        {
            let same_scope = |it: &&Finding| {
                (&it.origin.scope, it.origin.time_s)
                    == (&finding.origin.scope, finding.origin.time_s)
            };
            let leader = chosen.iter().find(|it| it.origin.pmu == finding.origin.pmu);
            let ties = |leader: &&Finding| {
                leader.verdict == Verdict::Tie && finding.verdict == Verdict::Tie
            };
            if chosen.first().is_none_or(same_scope)
                && leader.is_none_or(ties)
                && !chosen.contains(&finding)
            {
                chosen.push(finding);
            }
        }
        chosen
    }

    /// What `evgen` and `pmu-list` wrote.
    pub fn selections(&self) -> Vec<Record> {
        let selects = |record: &&Record| {
            matches!(
                record,
                Record::Group(_) | Record::Event(_) | Record::Metric(_)
            )
        };
        self.records().filter(selects).cloned().collect()
    }

    pub fn has_note(&self, code: NoteCode) -> bool {
        self.records()
            .any(|record| matches!(record, Record::Note(note) if note.code == code))
    }

    fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        self.lines.iter().map(|line| &line.record)
    }
}
