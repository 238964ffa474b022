//! One PMU, as its folder in sysfs describes it.

use super::{Folder, Format, folder::read_text, format_cpu_list, parse_cpu_list, parse_number};
use crate::record;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

#[derive(Debug, Default)]
pub struct Pmu {
    pub name: String,
    /// It counts what the cores do: `cpu`, `cpu_core`, `armv8_pmuv3_0`.
    pub core: bool,
    folder: PathBuf,
    type_id: OnceLock<u32>,
    cpus: OnceLock<Option<Vec<u32>>>,
    caps: OnceLock<Folder>,
    formats: OnceLock<Folder>,
    events: OnceLock<Folder>,
}

pub(super) fn list(devices: &Path) -> Vec<Pmu> {
    let entries = fs::read_dir(devices).into_iter().flatten().flatten();
    let mut pmus: Vec<_> = entries
        .filter_map(|entry| {
            let (name, folder) = (entry.file_name().into_string().ok()?, entry.path());
            let core =
                name == "cpu" || (!name.starts_with("uncore_") && folder.join("cpus").exists());
            Some(Pmu {
                name,
                core,
                folder,
                ..Pmu::default()
            })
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
        let radix = if suffix.len() > 2 && suffix.contains(|c: char| c.is_ascii_digit()) {
            16
        } else {
            10
        };
        u64::from_str_radix(suffix, radix).is_ok()
    };
    name.rsplit_once(['_'])
        .filter(|(_, suffix)| is_number(suffix))
        .map_or(name, |(family, _)| family)
}

impl Pmu {
    /// The name that all boxes of a kind share. A core PMU is its own family.
    pub fn family(&self) -> &str {
        if self.core {
            &self.name
        } else {
            family_of(&self.name)
        }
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
        self.cpu_list()
            .is_none_or(|cpus| cpus.binary_search(&cpu).is_ok())
    }

    /// It counts for a whole package or die, on the CPUs of its cpumask, and never for a task.
    pub fn is_uncore(&self) -> bool {
        // Arm's SPE follows tasks. Its cpumask has the CPUs that can trace.
        !self.core && self.cpu_list().is_some() && !self.caps().has("min_interval")
    }

    fn cpu_list(&self) -> Option<&[u32]> {
        let read = || {
            parse_cpu_list(&read_text(&self.folder.join(if self.core {
                "cpus"
            } else {
                "cpumask"
            }))?)
            .ok()
        };
        self.cpus.get_or_init(read).as_deref()
    }

    pub fn caps(&self) -> &Folder {
        self.caps
            .get_or_init(|| Folder::list(self.folder.join("caps")))
    }

    /// A numeric capability such as `max_precise`, which Arm writes in hex.
    pub fn cap(&self, name: &str) -> Option<u64> {
        parse_number(self.caps().get(name)?)
    }

    pub fn formats(&self) -> &Folder {
        self.formats
            .get_or_init(|| Folder::list(self.folder.join("format")))
    }

    pub fn format(&self, term: &str) -> Option<Format> {
        Format::parse(self.formats().get(term)?)
    }

    /// The files of the `events` folder, `.scale` and `.unit` among them.
    pub fn event_files(&self) -> &Folder {
        self.events
            .get_or_init(|| Folder::list(self.folder.join("events")))
    }

    pub fn record(&self) -> record::Pmu {
        record::Pmu {
            name: self.name.clone(),
            type_id: self.type_id(),
            core: self.core,
            cpus: format_cpu_list(self.cpus()),
            caps: self.caps().read_all(),
            formats: self.formats().read_all(),
            events: self.event_files().read_all(),
        }
    }

    pub(super) fn from_record(pmu: record::Pmu) -> crate::Result<Self> {
        Ok(Self {
            cpus: Some(parse_cpu_list(&pmu.cpus)?)
                .filter(|cpus| !cpus.is_empty())
                .into(),
            name: pmu.name,
            core: pmu.core,
            folder: PathBuf::new(),
            type_id: pmu.type_id.into(),
            caps: Folder::from(pmu.caps).into(),
            formats: Folder::from(pmu.formats).into(),
            events: Folder::from(pmu.events).into(),
        })
    }
}
