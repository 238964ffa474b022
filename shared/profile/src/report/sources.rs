//! Reads the text of source lines.

use crate::{
    files::open_regular,
    symbols::{Image, Module, SourceLocation},
};
use memchr::{memchr, memchr_iter};
use rustc_hash::FxHashMap;
use std::{
    cell::RefCell, collections::BTreeSet, io::Read, path::Path, sync::Arc, time::SystemTime,
};

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_LINE_CHARS: usize = 240;
/// This leaves room for deep indentation, and for characters of several bytes.
const MAX_LINE_BYTES: usize = 16 * MAX_LINE_CHARS;

/// The source files that a report has quoted from. Each is read once.
#[derive(Default)]
pub struct SourceFiles {
    /// The files by their paths, with `None` for those that cannot be read.
    files: RefCell<FxHashMap<Arc<str>, Option<SourceFile>>>,
    edited: RefCell<BTreeSet<Arc<str>>>,
}

struct SourceFile {
    bytes: Vec<u8>,
    line_starts: Vec<usize>,
    modified: Option<SystemTime>,
}

impl SourceFiles {
    /// The text of a line, without its indentation. A file that is newer than the module's binary
    /// gives none, since its lines may have moved.
    pub fn text(&self, location: &SourceLocation, module: &Module) -> Option<String> {
        let image = module.binary()?.image().ok()?;
        let mut files = self.files.borrow_mut();
        let file = files
            .entry(location.file.clone())
            .or_insert_with(|| SourceFile::find(Path::new(&*location.file), image))
            .as_ref()?;

        if file.modified > image.modified {
            self.edited.borrow_mut().insert(location.file.clone());
            return None;
        }
        file.line(location.line)
    }

    /// The paths of the files that gave no text because they were edited after the build.
    pub fn edited_files(&self) -> Vec<String> {
        let edited = self.edited.borrow();
        edited.iter().map(ToString::to_string).collect()
    }
}

impl SourceFile {
    /// Reads a file as the sampled process sees it, or else as we do.
    fn find(path: &Path, image: &Image) -> Option<Self> {
        let root = image.root.as_ref();
        root.and_then(|root| Self::read(&root.join(path)))
            .or_else(|| Self::read(path))
    }

    fn read(path: &Path) -> Option<Self> {
        let (file, metadata) = open_regular(path).ok()?;
        if metadata.len() > MAX_FILE_BYTES {
            return None;
        }

        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(metadata.len()).read_to_end(&mut bytes).ok()?;

        let mut line_starts = vec![0];
        line_starts.extend(memchr_iter(b'\n', &bytes).map(|newline| newline + 1));
        Some(Self {
            bytes,
            line_starts,
            modified: metadata.modified().ok(),
        })
    }

    fn line(&self, number: u32) -> Option<String> {
        let start = *self.line_starts.get(number.checked_sub(1)? as usize)?;
        let rest = &self.bytes[start..];
        let rest = &rest[..rest.len().min(MAX_LINE_BYTES)];
        let line = &rest[..memchr(b'\n', rest).unwrap_or(rest.len())];

        let text = String::from_utf8_lossy(line).replace('\t', " ");
        let text = text.trim_start_matches('\u{feff}').trim();
        Some(text.chars().take(MAX_LINE_CHARS).collect())
    }
}
