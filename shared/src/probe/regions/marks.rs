//! The text of marks: `NANOSECONDS TID +NAME` enters a region, and `NANOSECONDS TID -` leaves one.

/// The most bytes of a name.
pub const LONGEST_NAME: usize = 255;
/// A line is cut here, where it is still known to enter a region whose name is too long.
const LONGEST_LINE: usize = 2 * LONGEST_NAME;

/// One line of the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Mark<'a> {
    pub time_ns: u64,
    pub tid: u32,
    pub action: Action<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action<'a> {
    /// The thread enters the region of this name.
    Enter(&'a [u8]),
    /// It leaves its innermost region.
    Leave,
}

impl<'a> Mark<'a> {
    /// Reads a line without its end.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (time_ns, rest) = number(line)?;
        let (tid, rest) = number(rest)?;
        let action = match rest {
            [b'+', name @ ..] => Action::Enter(name),
            [b'-'] => Action::Leave,
            _ => return None,
        };
        Some(Self {
            time_ns,
            tid: tid.try_into().ok()?,
            action,
        })
    }
}

/// Splits off a decimal number and the space after it.
fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let mut value: u64 = 0;
    for (index, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value.checked_mul(10)?.checked_add((byte - b'0').into())?,
            b' ' if index > 0 => return Some((value, &text[index + 1..])),
            _ => return None,
        }
    }
    None
}

/// Cuts pieces of the file into lines, in bounded memory.
#[derive(Default)]
pub(super) struct Lines {
    /// The beginning of the line that the last piece ended in.
    pub unfinished: Vec<u8>,
}

impl Lines {
    /// Gives `each` the lines that end in this piece.
    pub fn split(&mut self, mut piece: &[u8], mut each: impl FnMut(&[u8])) {
        while let Some(end) = memchr::memchr(b'\n', piece) {
            if self.unfinished.is_empty() {
                each(&piece[..end.min(LONGEST_LINE)]);
            } else {
                self.keep(&piece[..end]);
                each(&self.unfinished);
                self.unfinished.clear();
            }
            piece = &piece[end + 1..];
        }
        self.keep(piece);
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = LONGEST_LINE - self.unfinished.len();
        self.unfinished.extend(&bytes[..bytes.len().min(room)]);
    }
}
