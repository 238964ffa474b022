//! One PMU, as its folder in sysfs describes it.

use super::{Folder, Format, folder::read_text, format_cpu_list, parse_cpu_list, parse_number};
use crate::record;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

/// A PMU that the kernel offers. Each of its files is read when it is first needed.
#[derive(Debug, Default)]
pub struct Pmu {
    /// The name of its folder in sysfs.
    pub name: String,
    /// Whether it counts what the cores do, as `cpu`, `cpu_core` and `armv8_pmuv3_0` do.
    pub core: bool,
    folder: PathBuf,
    type_id: OnceLock<u32>,
    cpus: OnceLock<Option<Vec<u32>>>,
    caps: OnceLock<Folder>,
    formats: OnceLock<Folder>,
    events: OnceLock<Folder>,
}

/// The PMUs in sysfs's `devices` folder, sorted.
pub(super) fn list(devices: &Path) -> Vec<Pmu> {
    let entries = fs::read_dir(devices).into_iter().flatten().flatten();

    let mut pmus = Vec::new();
    for entry in entries {
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        let folder = entry.path();
        let core = name == "cpu" || (!name.starts_with("uncore_") && folder.join("cpus").exists());
        pmus.push(Pmu {
            name,
            core,
            folder,
            ..Pmu::default()
        });
    }

    sort(&mut pmus);
    pmus
}

/// Sorts by family, and within a family by box number.
pub(super) fn sort(pmus: &mut [Pmu]) {
    pmus.sort_by_cached_key(|pmu| (pmu.family().to_owned(), pmu.name.len(), pmu.name.clone()));
}

/// A box's name without its number: `uncore_cha_12` gives `uncore_cha`.
pub fn family_of(name: &str) -> &str {
    match name.rsplit_once(['_']) {
        Some((family, suffix)) if is_box_number(suffix) => family,
        _ => name,
    }
}

/// A suffix of more than two characters may be a hex address.
fn is_box_number(suffix: &str) -> bool {
    let may_be_hex = suffix.len() > 2 && suffix.contains(|c: char| c.is_ascii_digit());
    let radix = if may_be_hex { 16 } else { 10 };
    u64::from_str_radix(suffix, radix).is_ok()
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

    /// The `type` of its events' `perf_event_attr`, or `u32::MAX` if sysfs does not tell.
    pub fn type_id(&self) -> u32 {
        let read = || read_text(&self.folder.join("type"))?.parse().ok();
        *self.type_id.get_or_init(|| read().unwrap_or(u32::MAX))
    }

    /// A core PMU's own CPUs or another's cpumask; empty if sysfs gives neither.
    pub fn cpus(&self) -> &[u32] {
        self.cpu_list().unwrap_or_default()
    }

    /// Whether its events are opened on this CPU. A PMU that lists no CPUs serves them all.
    pub fn serves(&self, cpu: u32) -> bool {
        self.cpu_list()
            .is_none_or(|cpus| cpus.binary_search(&cpu).is_ok())
    }

    /// Whether it counts for a whole package or die, on the CPUs of its cpumask, and never for a
    /// task.
    pub fn is_uncore(&self) -> bool {
        // Arm's SPE follows tasks. Its cpumask has the CPUs that can trace.
        !self.core && self.cpu_list().is_some() && !self.caps().has("min_interval")
    }

    fn cpu_list(&self) -> Option<&[u32]> {
        let file = if self.core { "cpus" } else { "cpumask" };
        self.cpus
            .get_or_init(|| parse_cpu_list(&read_text(&self.folder.join(file))?).ok())
            .as_deref()
    }

    /// How often the kernel rotates groups that do not all fit. It is 4 ms where sysfs does not tell.
    pub fn rotation_tick(&self) -> Duration {
        let text = read_text(&self.folder.join("perf_event_mux_interval_ms"));
        Duration::from_millis(text.and_then(|ms| ms.parse().ok()).unwrap_or(4))
    }

    /// The files of the `caps` folder, which tell its capabilities.
    pub fn caps(&self) -> &Folder {
        self.caps
            .get_or_init(|| Folder::list(self.folder.join("caps")))
    }

    /// A numeric capability such as `max_precise`, which Arm writes in hex.
    pub fn cap(&self, name: &str) -> Option<u64> {
        parse_number(self.caps().get(name)?)
    }

    /// The files of the `format` folder, one for each term.
    pub fn formats(&self) -> &Folder {
        self.formats
            .get_or_init(|| Folder::list(self.folder.join("format")))
    }

    /// Where a term's bits go, if the PMU has the term.
    pub fn format(&self, term: &str) -> Option<Format> {
        Format::parse(self.formats().get(term)?)
    }

    /// The files of the `events` folder, `.scale` and `.unit` among them.
    pub fn event_files(&self) -> &Folder {
        self.events
            .get_or_init(|| Folder::list(self.folder.join("events")))
    }

    /// The PMU's record in a snapshot, with the content of all its files.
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
