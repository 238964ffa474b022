//! The text of source lines.

use crate::{
    files::open_regular,
    symbols::{Module, SourceLocation},
};
use rustc_hash::FxHashMap;
use std::{
    cell::RefCell, collections::BTreeSet, io::Read, path::Path, sync::Arc, time::SystemTime,
};

const MOST_FILE_BYTES: u64 = 32 << 20;
const MOST_LINE_CHARS: usize = 240;

#[derive(Default)]
pub struct Sources {
    files: RefCell<FxHashMap<Arc<str>, Option<File>>>,
    /// The files that were edited after their binary was built.
    pub stale: RefCell<BTreeSet<Arc<str>>>,
}

struct File {
    bytes: Vec<u8>,
    line_starts: Vec<usize>,
    modified: Option<SystemTime>,
}

impl Sources {
    /// None where the file is missing, or may no longer have that line in that place.
    pub fn text(&self, (path, line): &SourceLocation, code: &Module) -> Option<String> {
        let image = code.binary()?.image().ok()?;
        let mut files = self.files.borrow_mut();
        let inside = || File::read(&image.root.as_ref()?.join(Path::new(&**path)));
        let file = files
            .entry(path.clone())
            .or_insert_with(|| inside().or_else(|| File::read(Path::new(&**path))))
            .as_ref()?;
        if file.modified > image.modified {
            self.stale.borrow_mut().insert(path.clone());
            return None;
        }
        let start = *file.line_starts.get(line.checked_sub(1)? as usize)?;
        let bytes = file.bytes[start..]
            .iter()
            .take(16 * MOST_LINE_CHARS)
            .take_while(|&&byte| byte != b'\n');
        let text = String::from_utf8_lossy(&bytes.copied().collect::<Vec<_>>()).replace('\t', " ");
        Some(
            text.trim_start_matches('\u{feff}')
                .trim()
                .chars()
                .take(MOST_LINE_CHARS)
                .collect(),
        )
    }
}

impl File {
    fn read(path: &Path) -> Option<Self> {
        let (file, about) = open_regular(path)
            .ok()
            .filter(|(_, about)| about.len() <= MOST_FILE_BYTES)?;
        let mut bytes = Vec::with_capacity(about.len() as usize);
        file.take(about.len()).read_to_end(&mut bytes).ok()?;
        let line_starts = [0]
            .into_iter()
            .chain(memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1))
            .collect();
        Some(Self {
            bytes,
            line_starts,
            modified: about.modified().ok(),
        })
    }
}
