//! What a recording says about itself: its events and its machine.
//!
//! The methods that read give `None` if their input is damaged, and keep what they read before.

use super::{feature, kind, limits};
use crate::decode::{Bytes, Layout, MAX_BUILD_ID_BYTES, Raw, SampledEvent};
use shared::{Result, kernel::pmu_type, machine::Machine};
use std::{collections::VecDeque, ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

/// The names of the core PMUs that serve raw and generic events under a type of their own begin
/// with one of these.
const CORE_PMU_PREFIXES: [&str; 2] = ["armv", "apple_"];
/// The kind of `EVENT_UPDATE` that gives an event its name.
const EVENT_UPDATE_NAME: u64 = 2;
/// The flag of a `BUILD_ID` record whose id is followed by its size.
const BUILD_ID_HAS_SIZE: u16 = 1 << 15;

/// The events and the machine of a recording. A text that the recording lacks is empty.
#[derive(Debug, Clone, Default)]
pub struct Header {
    /// The events that were recorded.
    pub sources: Vec<SampledEvent>,
    /// The machine's name, as `uname -n` gives it.
    pub hostname: String,
    /// The kernel's version, as `uname -r` gives it.
    pub os_release: String,
    /// The architecture, as `uname -m` gives it.
    pub arch: String,
    /// The CPU's model name.
    pub cpu_name: String,
    /// The number of CPUs, offline ones included.
    pub(super) available_cpus: usize,
    pub(super) online_cpus: usize,
    /// The number and the list of CPUs of each NUMA node, in a recording that is to be saved.
    pub(crate) numa_nodes: Vec<(u32, String)>,
    /// The type number and the name of each PMU.
    pmu_names: Vec<(u32, String)>,
    /// The files and their build ids that the collector has not been given yet.
    pub(super) pending_build_ids: VecDeque<(PathBuf, Vec<u8>)>,
    build_ids_read: u64,
}

impl Header {
    /// The header for a recording of `events` on this machine.
    pub fn here(events: Vec<SampledEvent>, machine: &Machine) -> Self {
        let system = rustix::system::uname();
        let last_cpu = machine.online.iter().max();
        Self {
            sources: events,
            hostname: system.nodename().to_string_lossy().into(),
            os_release: system.release().to_string_lossy().into(),
            arch: std::env::consts::ARCH.into(),
            cpu_name: machine.cpu_name.clone(),
            available_cpus: last_cpu.map_or(0, |&last| last as usize + 1),
            online_cpus: machine.online.len(),
            ..Self::default()
        }
    }

    /// Fails if what has been read, from `bytes_read` bytes in all, is past a limit.
    pub(super) fn check_limits(&self, bytes_read: u64) -> Result<()> {
        limits::HEADER_BYTES.check(bytes_read)?;
        limits::EVENTS.check(self.sources.len() as u64)?;
        limits::PMUS.check(self.pmu_names.len() as u64)?;
        limits::BUILD_IDS.check(self.build_ids_read)
    }

    /// Reads one of the records with which the pipe form describes itself.
    pub(super) fn read_record(&mut self, raw: Raw) -> Option<()> {
        let mut body = raw.body;
        match raw.kind {
            kind::ATTR => self.read_attr(body),
            kind::FEATURE => self.read_feature(body.u64()?, body),
            kind::BUILD_ID => self.read_build_id(raw),
            kind::EVENT_UPDATE => self.read_event_update(body),
            _ => Some(()),
        }
    }

    /// Reads the body of the feature with the number `feature`, if it is one that we use.
    pub(super) fn read_feature(&mut self, feature: u64, mut body: Bytes) -> Option<()> {
        match feature {
            feature::BUILD_ID => {
                for raw in Raw::all(body.0) {
                    self.read_build_id(raw)?;
                }
            }
            feature::HOSTNAME => self.hostname = body.string()?,
            feature::OS_RELEASE => self.os_release = body.string()?,
            feature::ARCH => self.arch = body.string()?,
            feature::CPU_NAME => self.cpu_name = body.string()?,
            feature::PMU_NAMES => self.read_pmu_names(body)?,
            feature::EVENT_NAMES => self.read_event_names(body)?,
            _ => {}
        }
        Some(())
    }

    /// Gives each event its PMU, and a name if the recording has lost it.
    pub(super) fn name_events(&mut self) {
        for index in 0..self.sources.len() {
            let layout = Layout::of(&self.sources[index].attr);
            let pmu = self.pmu_of(&layout);

            let event = &mut self.sources[index];
            if event.name.is_empty() {
                let modifiers = layout.modifiers();
                event.name = match layout.generic_name() {
                    Some(name) if modifiers.is_empty() => name,
                    Some(name) => format!("{name}:{modifiers}"),
                    None => format!("{pmu}/config={:#x}/{modifiers}", layout.config),
                };
            }
            event.pmu = pmu;
        }
    }

    fn pmu_of(&self, layout: &Layout) -> String {
        match layout.pmu_type() {
            pmu_type::SOFTWARE => shared::catalog::SOFTWARE.into(),
            pmu_type::RAW => self.core_pmu_name().into(),
            type_id => match self.pmu_name(type_id) {
                Some(name) => name.into(),
                None => format!("type{type_id}"),
            },
        }
    }

    fn pmu_name(&self, type_id: u32) -> Option<&str> {
        let (_, name) = self.pmu_names.iter().find(|(id, _)| *id == type_id)?;
        Some(name)
    }

    fn core_pmu_name(&self) -> &str {
        if let Some(name) = self.pmu_name(pmu_type::RAW) {
            return name;
        }
        self.pmu_names
            .iter()
            .map(|(_, name)| name.as_str())
            .find(|name| {
                CORE_PMU_PREFIXES
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
            })
            .unwrap_or("cpu")
    }

    /// Reads an attr, which has its own size after its type, and the ids that follow it.
    fn read_attr(&mut self, mut body: Bytes) -> Option<()> {
        let attr_size = body.u64_at(0)? >> 32;
        self.sources.push(SampledEvent {
            attr: body.take(attr_size)?.into(),
            ids: body.remaining_words().iter().collect(),
            ..SampledEvent::default()
        });
        Some(())
    }

    fn read_event_update(&mut self, mut body: Bytes) -> Option<()> {
        if body.u64()? != EVENT_UPDATE_NAME {
            return Some(());
        }

        let id = body.u64()?;
        let event = self
            .sources
            .iter_mut()
            .find(|event| event.ids.first() == Some(&id))?;
        event.name = String::from_utf8_lossy(body.c_string()).into();
        Some(())
    }

    fn read_event_names(&mut self, mut body: Bytes) -> Option<()> {
        let event_count = body.u32()?;
        let attr_size = body.u32()?;
        for event in self.sources.iter_mut().take(event_count as usize) {
            let _attr = body.take(attr_size.into())?;
            let id_count = body.u32()?;
            event.name = body.string()?;
            let _ids = body.words(id_count.into())?;
        }
        Some(())
    }

    fn read_pmu_names(&mut self, mut body: Bytes) -> Option<()> {
        // One past the limit is enough for `check_limits` to refuse the recording.
        let count = u64::from(body.u32()?).min(limits::PMUS.max + 1);

        let mut names = Vec::new();
        for _ in 0..count {
            names.push((body.u32()?, body.string()?));
        }
        self.pmu_names = names;
        Some(())
    }

    fn read_build_id(&mut self, raw: Raw) -> Option<()> {
        self.build_ids_read += 1;
        if !limits::BUILD_IDS.allows(self.build_ids_read) {
            return None;
        }

        let mut body = raw.body;
        let _pid = body.u32()?;
        let mut build_id = body.take(MAX_BUILD_ID_BYTES as u64)?.to_vec();
        let size_and_padding = body.take(4)?;
        if raw.has(BUILD_ID_HAS_SIZE) {
            build_id.truncate(size_and_padding[0].into());
        }

        let path = OsStr::from_bytes(body.c_string()).into();
        self.pending_build_ids.push_back((path, build_id));
        Some(())
    }
}
