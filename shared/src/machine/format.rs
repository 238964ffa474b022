//! The files of a PMU's `format` folder.

use super::cpus::parse_range;

/// The fields of `perf_event_attr` that terms are encoded in.
pub const CONFIG_WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// Where a term's bits go, such as `config:0-7,32-35`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    /// The config word: 0 for `config`, up to 3 for `config3`.
    pub word: usize,
    /// The bits of that word that hold the value, its lowest bit first.
    pub mask: u64,
}

impl Format {
    /// Reads the text of a file in the `format` folder.
    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.trim().split_once([':'])?;
        let word = CONFIG_WORDS.iter().position(|name| *name == word)?;

        let mut mask = 0;
        for range in ranges.split([',']) {
            let (first, last) = parse_range(range).filter(|&(_, last)| last < 64)?;
            mask |= u64::MAX >> (63 - (last - first)) << first;
        }
        Some(Self { word, mask })
    }

    /// Replaces the field in `config`. A value that is too wide changes nothing and gives `None`.
    pub fn set(self, config: &mut [u64; 4], value: u64) -> Option<()> {
        if value
            .checked_shr(self.mask.count_ones())
            .is_some_and(|rest| rest != 0)
        {
            return None;
        }

        let mut spread = 0;
        for (index, bit) in self.bits().enumerate() {
            spread |= (value >> index & 1) << bit;
        }
        config[self.word] = config[self.word] & !self.mask | spread;
        Some(())
    }

    /// The field's value in `config`.
    pub fn get(self, config: &[u64; 4]) -> u64 {
        let mut value = 0;
        for (index, bit) in self.bits().enumerate() {
            value |= (config[self.word] >> bit & 1) << index;
        }
        value
    }

    /// The positions of the mask's bits, from the lowest.
    fn bits(self) -> impl Iterator<Item = u32> {
        (self.mask.trailing_zeros()..64 - self.mask.leading_zeros())
            .filter(move |bit| self.mask >> bit & 1 == 1)
    }
}
