//! What a recording says about itself: its events and its machine.

use super::{feature, kind, limits};
use crate::decode::{Bytes, Layout, Raw, SampledEvent};
use shared::{Result, kernel::pmu_type, machine::Machine};
use std::{collections::VecDeque, ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

/// How the core PMUs are called that serve raw and generic events under a type of their own.
const CORE_PREFIXES: [&str; 2] = ["armv", "apple_"];

#[derive(Debug, Clone, Default)]
pub struct Header {
    pub sources: Vec<SampledEvent>,
    pub hostname: String,
    pub os_release: String,
    /// As `uname -m` gives it.
    pub arch: String,
    pub cpu_name: String,
    /// How many CPUs there are, offline ones too, and how many are online.
    pub(super) cpus: [usize; 2],
    pub(super) pmu_names: Vec<(u32, String)>,
    /// Those that the collector has not been given yet.
    pub(super) build_ids: VecDeque<(PathBuf, Vec<u8>)>,
    build_ids_read: u64,
}

impl Header {
    /// For a recording on this machine.
    pub fn here(sources: Vec<SampledEvent>, machine: &Machine) -> Self {
        let system = rustix::system::uname();
        let [hostname, os_release] =
            [system.nodename(), system.release()].map(|text| text.to_string_lossy().into());
        Self {
            sources,
            hostname,
            os_release,
            arch: std::env::consts::ARCH.into(),
            cpu_name: machine.cpu_name.clone(),
            cpus: [
                machine
                    .online
                    .iter()
                    .max()
                    .map_or(0, |&last| last as usize + 1),
                machine.online.len(),
            ],
            ..Self::default()
        }
    }

    /// Whether what has been read, from so many bytes, is within the limits.
    pub(super) fn check(&self, bytes: u64) -> Result<()> {
        limits::HEADER_BYTES.check(bytes)?;
        limits::EVENTS.check(self.sources.len() as u64)?;
        limits::PMUS.check(self.pmu_names.len() as u64)?;
        limits::BUILD_IDS.check(self.build_ids_read)
    }

    /// Takes what a record of the pipe form says. None if it is damaged.
    pub(super) fn read_record(&mut self, raw: Raw) -> Option<()> {
        const NAME_UPDATE: u64 = 2;
        let mut body = raw.body;
        match raw.kind {
            kind::ATTR => {
                let attr = body.take(body.u64_at(0)? >> 32)?.into();
                let ids = body.words(body.0.len() as u64 / 8)?.iter().collect();
                self.sources.push(SampledEvent {
                    attr,
                    ids,
                    ..SampledEvent::default()
                });
            }
            kind::FEATURE => self.read_feature(body.u64()?, body)?,
            kind::BUILD_ID => self.read_build_id(raw)?,
            kind::EVENT_UPDATE if body.u64()? == NAME_UPDATE => {
                let id = body.u64()?;
                let source = self
                    .sources
                    .iter_mut()
                    .find(|source| source.ids.first() == Some(&id))?;
                source.name = String::from_utf8_lossy(body.c_string()).into();
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn read_feature(&mut self, feature: u64, mut body: Bytes) -> Option<()> {
        match feature {
            feature::BUILD_ID => Raw::all(body.0).try_for_each(|raw| self.read_build_id(raw))?,
            feature::HOSTNAME => self.hostname = body.string()?,
            feature::OS_RELEASE => self.os_release = body.string()?,
            feature::ARCH => self.arch = body.string()?,
            feature::CPU_NAME => self.cpu_name = body.string()?,
            feature::PMU_NAMES => {
                let count = u64::from(body.u32()?).min(limits::PMUS.most + 1);
                self.pmu_names = (0..count)
                    .map(|_| Some((body.u32()?, body.string()?)))
                    .collect::<Option<_>>()?;
            }
            feature::EVENT_NAMES => {
                let (count, attr_bytes) = (body.u32()?, body.u32()?);
                for source in self.sources.iter_mut().take(count as usize) {
                    body.take(attr_bytes.into())?;
                    let ids = body.u32()?;
                    source.name = body.string()?;
                    body.words(ids.into())?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn read_build_id(&mut self, raw: Raw) -> Option<()> {
        const HAS_SIZE: u16 = 1 << 15;
        self.build_ids_read += 1;
        limits::BUILD_IDS.check(self.build_ids_read).ok()?;
        let mut body = raw.body;
        let (_pid, id) = (body.u32()?, body.take(24)?);
        let size = if raw.misc & HAS_SIZE != 0 {
            id[20].min(20)
        } else {
            20
        };
        self.build_ids.push_back((
            OsStr::from_bytes(body.c_string()).into(),
            id[..size.into()].into(),
        ));
        Some(())
    }

    /// Gives each event its PMU, and a name if the file lost it.
    pub(super) fn complete(&mut self) {
        let named = |type_id| {
            self.pmu_names
                .iter()
                .find(|(id, _)| *id == type_id)
                .map(|(_, name)| name.as_str())
        };
        let mut names = self.pmu_names.iter().map(|(_, name)| name.as_str());
        let by_name =
            names.find(|name| CORE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        let core = named(pmu_type::RAW).or(by_name).unwrap_or("cpu");
        for source in &mut self.sources {
            let layout = Layout::of(&source.attr);
            source.pmu = match layout.pmu_type() {
                pmu_type::SOFTWARE => shared::catalog::SOFTWARE.into(),
                pmu_type::RAW => core.into(),
                type_id => named(type_id).map_or_else(|| format!("type{type_id}"), Into::into),
            };
            if source.name.is_empty() {
                let raw = || format!("{}/config={:#x}/", source.pmu, layout.config);
                source.name = layout.generic_name().map_or_else(raw, Into::into);
            }
        }
    }
}
