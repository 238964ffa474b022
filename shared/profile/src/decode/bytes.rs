//! Reads little-endian fields from bytes that may end anywhere.

/// A cursor over bytes. A read takes its bytes from the front, and gives `None` if too few are
/// left.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bytes<'a>(
    /// The bytes that have not been read yet.
    pub &'a [u8],
);

impl<'a> Bytes<'a> {
    /// Takes the next `count` bytes.
    pub fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    /// Takes the next `count` words of 64 bits.
    pub fn words(&mut self, count: u64) -> Option<Words<'a>> {
        let bytes = self.take(count.checked_mul(8)?)?;
        Some(Bytes(bytes).remaining_words())
    }

    /// All the whole words that are left.
    pub fn remaining_words(self) -> Words<'a> {
        Words(self.0.as_chunks().0)
    }

    /// Takes a 16-bit number.
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    /// Takes a 32-bit number.
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// Takes a 64-bit number.
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// The 64-bit number that is `offset` bytes ahead.
    pub fn u64_at(mut self, offset: u64) -> Option<u64> {
        self.take(offset)?;
        self.u64()
    }

    /// The bytes before the first NUL, or all of them if there is none.
    pub fn c_string(self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Takes a string as perf.data has it: a length, and that many bytes, padded with NULs.
    pub fn string(&mut self) -> Option<String> {
        let length = self.u32()?;
        let padded = Bytes(self.take(length.into())?);
        Some(String::from_utf8_lossy(padded.c_string()).into())
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }
}

/// An array of little-endian 64-bit words, which need not be aligned.
#[derive(Debug, Clone, Copy, Default)]
pub struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    /// The word at `index`, if the array is that long.
    pub fn get(self, index: usize) -> Option<u64> {
        self.0.get(index).copied().map(u64::from_le_bytes)
    }

    /// Whether the array has no word.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The words, from the first to the last.
    pub fn iter(self) -> impl ExactSizeIterator<Item = u64> + 'a {
        self.0.iter().copied().map(u64::from_le_bytes)
    }
}

/// Encodes `words` as little-endian bytes.
pub fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
