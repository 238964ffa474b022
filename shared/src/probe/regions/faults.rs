//! What can be wrong with a mark, and the notes that tell of it.

use super::{
    marks::LONGEST_NAME,
    tally::{MOST_NAMES, MOST_NESTS},
    tracker::{DEEPEST, MOST_THREADS},
};
use crate::record::{Note, NoteCode};
use std::collections::BTreeMap;

/// A note quotes at most so many bytes of a mark.
const LONGEST_QUOTE: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    Malformed,
    NothingToLeave,
    WrongTimes,
    NeverLeft,
    NameTooLong,
    TooDeep,
    TooManyNames,
    TooManyThreads,
}

/// For each kind of fault, how often it came, and the text of its first case.
#[derive(Default)]
pub(super) struct Faults(BTreeMap<Fault, (u64, String)>);

impl Faults {
    pub fn add(&mut self, fault: Fault, text: &[u8]) {
        let quote = || String::from_utf8_lossy(&text[..text.len().min(LONGEST_QUOTE)]).into();
        self.0.entry(fault).or_insert_with(|| (0, quote())).0 += 1;
    }

    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for (fault, (count, first)) in &self.0 {
            let (code, what) = fault.describe();
            let message = format!("{what}: {count} in all, first {first:?}.");
            notes.push(Note {
                fix: fault.fix().map(String::from),
                ..Note::new(code, message)
            });
        }
        notes
    }
}

impl Fault {
    fn describe(self) -> (NoteCode, String) {
        let left_out = |code, which: &str| (code, format!("Marks {which} were left out"));
        let over_limit = |which: String| left_out(NoteCode::MarksOverLimit, &which);
        match self {
            Self::Malformed => left_out(NoteCode::MalformedMarks, "that are malformed"),
            Self::NothingToLeave => left_out(NoteCode::UnbalancedMarks, "that leave no region"),
            Self::WrongTimes => left_out(
                NoteCode::MalformedMarks,
                "that end a call before its start, or by another clock,",
            ),
            Self::NeverLeft => (
                NoteCode::UnbalancedMarks,
                "Regions that were never left end when their thread was last seen, which may be 0.1 s early".into(),
            ),
            Self::NameTooLong => over_limit(format!("with names of over {LONGEST_NAME} bytes")),
            Self::TooDeep => over_limit(format!("that nest more than {DEEPEST} deep")),
            Self::TooManyNames => over_limit(format!(
                "beyond {MOST_NAMES} names, or {MOST_NESTS} ways to nest them,"
            )),
            Self::TooManyThreads => over_limit(format!("beyond {MOST_THREADS} threads at once")),
        }
    }

    fn fix(self) -> Option<&'static str> {
        match self {
            Self::Malformed => Some(
                "Write `NANOSECONDS TID +NAME` or `NANOSECONDS TID -`, each line in one write.",
            ),
            Self::WrongTimes => Some("Take the time from CLOCK_MONOTONIC."),
            _ => None,
        }
    }
}
