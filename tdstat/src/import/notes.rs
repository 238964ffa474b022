//! The notes of many runs, each kind once.

use shared::record::{Note, NoteCode};

const MOST_KINDS: usize = 30;

/// Each with the number of others that differ from it only in their numbers, such as a rank or a percentage.
#[derive(Default)]
pub struct Notes(Vec<(Note, usize)>);

impl Notes {
    pub fn add(&mut self, note: Note) {
        let has_room = self.0.len() < MOST_KINDS;
        match self
            .0
            .iter_mut()
            .find(|(known, _)| known.code == note.code && words(known).eq(words(&note)))
        {
            Some((known, others)) => *others += usize::from(*known != note),
            None if has_room && !is_judgement(&note) => self.0.push((note, 0)),
            None => {}
        }
    }

    pub fn finish(self) -> Vec<Note> {
        let tell = |(note, others): (Note, usize)| match others {
            0 => note,
            _ => Note {
                message: format!("{} (and {others} more like it)", note.message),
                ..note
            },
        };
        self.0.into_iter().map(tell).collect()
    }
}

/// Whether a note is about a comparison or a gate, and not about the run itself.
pub fn is_judgement(note: &Note) -> bool {
    [
        NoteCode::Gate,
        NoteCode::Explanation,
        NoteCode::SingleRun,
        NoteCode::DifferentCpus,
        NoteCode::DifferentModels,
        NoteCode::DifferentViews,
    ]
    .contains(&note.code)
}

fn words(note: &Note) -> impl Iterator<Item = u8> {
    note.message.bytes().filter(|byte| !byte.is_ascii_digit())
}
