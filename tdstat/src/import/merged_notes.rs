//! The notes of many runs, each kind once.

use shared::record::{Note, NoteCode};

const MOST_KINDS: usize = 30;

/// The notes of the runs that are merged.
#[derive(Default)]
pub struct MergedNotes {
    kinds: Vec<NoteKind>,
}

/// The notes that differ only in their numbers, such as a rank or a percentage.
struct NoteKind {
    first: Note,
    /// How many of the later ones differed from the first.
    variants: usize,
}

impl MergedNotes {
    pub fn add(&mut self, note: Note) {
        let known = self
            .kinds
            .iter_mut()
            .find(|kind| is_alike(&kind.first, &note));

        if let Some(kind) = known {
            if kind.first != note {
                kind.variants += 1;
            }
        } else if self.kinds.len() < MOST_KINDS && !is_judgement(&note) {
            self.kinds.push(NoteKind {
                first: note,
                variants: 0,
            });
        }
    }

    /// The first note of each kind, which then says how many more there were.
    pub fn finish(self) -> Vec<Note> {
        let mut notes = Vec::new();
        for NoteKind {
            mut first,
            variants,
        } in self.kinds
        {
            if variants > 0 {
                first.message += &format!(" (and {variants} more like it)");
            }
            notes.push(first);
        }
        notes
    }
}

/// Whether a note is about a comparison or a gate, and not about the run itself.
pub fn is_judgement(note: &Note) -> bool {
    [
        NoteCode::Gate,
        NoteCode::Explanation,
        NoteCode::SingleRun,
        NoteCode::BaselineRuns,
        NoteCode::DifferentCpus,
        NoteCode::DifferentModels,
        NoteCode::DifferentViews,
    ]
    .contains(&note.code)
}

fn is_alike(a: &Note, b: &Note) -> bool {
    a.code == b.code && without_digits(a).eq(without_digits(b))
}

fn without_digits(note: &Note) -> impl Iterator<Item = u8> {
    note.message.bytes().filter(|byte| !byte.is_ascii_digit())
}
