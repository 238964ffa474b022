//! One PMU, as its folder in sysfs describes it.

use super::{cpus::parse_range, format_cpu_list, parse_cpu_list, read_text};
use crate::record;
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

type Files = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub struct Pmu {
    pub name: String,
    /// It counts what the cores do: `cpu`, `cpu_core`, `armv8_pmuv3_0`.
    pub core: bool,
    folder: PathBuf,
    type_id: OnceLock<u32>,
    cpus: OnceLock<Option<Vec<u32>>>,
    caps: OnceLock<Files>,
    formats: OnceLock<Files>,
    events: OnceLock<Files>,
}

pub(super) fn list(devices: &Path) -> Vec<Pmu> {
    let entries = fs::read_dir(devices).into_iter().flatten().flatten();
    let mut pmus: Vec<_> = entries
        .filter_map(|entry| {
            let (name, folder) = (entry.file_name().into_string().ok()?, entry.path());
            let core = name == "cpu" || (!name.starts_with("uncore_") && folder.join("cpus").exists());
            Some(Pmu { name, core, folder, ..Pmu::default() })
        })
        .collect();
    sort(&mut pmus);
    pmus
}

pub(super) fn sort(pmus: &mut [Pmu]) {
    pmus.sort_by_cached_key(|pmu| (pmu.family().to_owned(), pmu.name.len(), pmu.name.clone()));
}

/// `uncore_cha_12` gives `uncore_cha`. A suffix of more than two digits may be a hex address.
pub fn family_of(name: &str) -> &str {
    let is_number = |suffix: &str| {
        let radix = if suffix.len() > 2 && suffix.contains(|c: char| c.is_ascii_digit()) { 16 } else { 10 };
        u64::from_str_radix(suffix, radix).is_ok()
    };
    name.rsplit_once('_').filter(|(_, suffix)| is_number(suffix)).map_or(name, |(family, _)| family)
}

impl Pmu {
    /// The name that all boxes of a kind share. A core PMU is its own family.
    pub fn family(&self) -> &str {
        if self.core { &self.name } else { family_of(&self.name) }
    }

    pub fn type_id(&self) -> u32 {
        let read = || read_text(&self.folder.join("type"))?.parse().ok();
        *self.type_id.get_or_init(|| read().unwrap_or(u32::MAX))
    }

    /// A core PMU's own CPUs or another's cpumask; empty if sysfs gives neither.
    pub fn cpus(&self) -> &[u32] {
        self.cpu_list().unwrap_or_default()
    }

    pub fn serves(&self, cpu: u32) -> bool {
        self.cpu_list().is_none_or(|cpus| cpus.binary_search(&cpu).is_ok())
    }

    /// It counts for a whole package or die, on the CPUs of its cpumask, and never for a task.
    pub fn is_uncore(&self) -> bool {
        !self.core && self.cpu_list().is_some()
    }

    fn cpu_list(&self) -> Option<&[u32]> {
        let read = || parse_cpu_list(&read_text(&self.folder.join(if self.core { "cpus" } else { "cpumask" }))?).ok();
        self.cpus.get_or_init(read).as_deref()
    }

    pub fn caps(&self) -> &Files {
        self.caps.get_or_init(|| self.read_folder("caps"))
    }

    /// A numeric capability such as `max_precise`, which Arm writes in hex.
    pub fn cap(&self, name: &str) -> Option<u64> {
        let text = self.caps().get(name)?;
        text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
    }

    pub fn formats(&self) -> &Files {
        self.formats.get_or_init(|| self.read_folder("format"))
    }

    pub fn format(&self, term: &str) -> Option<Format> {
        Format::parse(self.formats().get(term)?)
    }

    /// The files of the `events` folder, `.scale` and `.unit` among them.
    pub fn event_files(&self) -> &Files {
        self.events.get_or_init(|| self.read_folder("events"))
    }

    fn read_folder(&self, name: &str) -> Files {
        let entries = fs::read_dir(self.folder.join(name)).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, read_text(&entry.path())?))).collect()
    }

    pub fn record(&self) -> record::Pmu {
        record::Pmu {
            name: self.name.clone(),
            type_id: self.type_id(),
            core: self.core,
            cpus: format_cpu_list(self.cpus()),
            caps: self.caps().clone(),
            formats: self.formats().clone(),
            events: self.event_files().clone(),
        }
    }

    pub(super) fn from_record(pmu: record::Pmu) -> crate::Result<Self> {
        Ok(Self {
            cpus: Some(parse_cpu_list(&pmu.cpus)?).filter(|cpus| !cpus.is_empty()).into(),
            name: pmu.name,
            core: pmu.core,
            folder: PathBuf::new(),
            type_id: pmu.type_id.into(),
            caps: pmu.caps.into(),
            formats: pmu.formats.into(),
            events: pmu.events.into(),
        })
    }
}

/// Where a term's bits go, such as `config:0-7,32-35`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    /// 0 for `config`, up to 3 for `config3`.
    pub word: usize,
    pub mask: u64,
}

impl Format {
    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.trim().split_once(':')?;
        let word = ["config", "config1", "config2", "config3"].iter().position(|name| *name == word)?;
        let mask = ranges.split(',').try_fold(0, |mask, range| {
            let (first, last) = parse_range(range).filter(|&(_, last)| last < 64)?;
            Some(mask | u64::MAX >> (63 - (last - first)) << first)
        })?;
        Some(Self { word, mask })
    }

    /// Replaces the field in `config`. None, and no change, if the value is too wide.
    pub fn set(self, config: &mut [u64; 4], value: u64) -> Option<()> {
        if value.checked_shr(self.mask.count_ones()).is_some_and(|rest| rest != 0) {
            return None;
        }
        let spread = self.bits().zip(0..).fold(0, |spread, (bit, at)| spread | (value >> at & 1) << bit);
        config[self.word] = config[self.word] & !self.mask | spread;
        Some(())
    }

    pub fn get(self, config: &[u64; 4]) -> u64 {
        self.bits().zip(0..).fold(0, |value, (bit, at)| value | (config[self.word] >> bit & 1) << at)
    }

    fn bits(self) -> impl Iterator<Item = u32> {
        (0..64).filter(move |bit| self.mask >> bit & 1 == 1)
    }
}
