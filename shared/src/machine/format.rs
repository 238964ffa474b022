//! The files of a PMU's `format` folder.

use super::cpus::parse_range;

pub const CONFIG_WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// Where a term's bits go, such as `config:0-7,32-35`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    /// 0 for `config`, up to 3 for `config3`.
    pub word: usize,
    pub mask: u64,
}

impl Format {
    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.trim().split_once([':'])?;
        let word = CONFIG_WORDS.iter().position(|name| *name == word)?;
        let mask = ranges.split([',']).try_fold(0, |mask, range| {
            let (first, last) = parse_range(range).filter(|&(_, last)| last < 64)?;
            Some(mask | u64::MAX >> (63 - (last - first)) << first)
        })?;
        Some(Self { word, mask })
    }

    /// Replaces the field in `config`. None, and no change, if the value is too wide.
    pub fn set(self, config: &mut [u64; 4], value: u64) -> Option<()> {
        if value
            .checked_shr(self.mask.count_ones())
            .is_some_and(|rest| rest != 0)
        {
            return None;
        }
        let spread = self
            .bits()
            .zip(0..)
            .fold(0, |spread, (bit, at)| spread | (value >> at & 1) << bit);
        config[self.word] = config[self.word] & !self.mask | spread;
        Some(())
    }

    pub fn get(self, config: &[u64; 4]) -> u64 {
        self.bits().zip(0..).fold(0, |value, (bit, at)| {
            value | (config[self.word] >> bit & 1) << at
        })
    }

    fn bits(self) -> impl Iterator<Item = u32> {
        (self.mask.trailing_zeros()..64 - self.mask.leading_zeros())
            .filter(move |bit| self.mask >> bit & 1 == 1)
    }
}
