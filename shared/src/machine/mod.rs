//! The machine, from /proc and sysfs or from a snapshot. Each file is read when it is first needed.

mod cpus;
pub(crate) mod encode;
mod explain;
pub mod fleet;
mod folder;
mod format;
mod pmu;

pub use cpus::{format_cpu_list, parse_cpu_list};
pub(crate) use encode::parse_number;
pub use explain::explain;
pub use folder::Folder;
pub(crate) use format::CONFIG_WORDS;
pub use format::Format;
pub use pmu::{Pmu, family_of};

use crate::record::{self, CpuPlace};
use folder::read_text;
use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    sync::OnceLock,
};

const CPU_FOLDER: &str = "sys/devices/system/cpu";

#[derive(Debug)]
pub struct Machine {
    /// As perf spells it: `GenuineIntel-6-8F-8`, or an Arm MIDR.
    pub cpuid: String,
    pub cpu_name: String,
    pub online: Vec<u32>,
    pub smt: bool,
    pub guest: bool,
    pub nmi_watchdog: bool,
    pub paranoid: i32,
    pub tsc_hz: Option<f64>,
    /// Sorted by family and box number.
    pub pmus: Vec<Pmu>,
    /// It stands for any machine with its CPU, and each of its PMUs for any box of that kind.
    pub typical: bool,
    /// None for a machine that is not the one we run on.
    root: Option<PathBuf>,
    topology: OnceLock<Vec<CpuPlace>>,
    smt_control: OnceLock<String>,
    /// By core PMU, where it is not `cpuid`.
    other_cpuids: BTreeMap<String, String>,
}

impl Machine {
    /// What cannot be read is left empty: a container may hide any of these files.
    pub fn read(root: &Path) -> Self {
        let cpuinfo = first_processor(&root.join("proc/cpuinfo"));
        let field = |name: &str| {
            cpuinfo
                .iter()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.as_str())
        };
        let file = |path: &str| read_text(&root.join(path));
        let online =
            file(&format!("{CPU_FOLDER}/online")).and_then(|text| parse_cpu_list(&text).ok());
        let mut machine = Self {
            cpuid: String::new(),
            cpu_name: field("model name").unwrap_or_default().into(),
            online: online.unwrap_or_else(|| vec![0]),
            smt: file(&format!("{CPU_FOLDER}/smt/active")).is_some_and(|text| text == "1"),
            guest: field("flags")
                .is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor")),
            nmi_watchdog: file("proc/sys/kernel/nmi_watchdog").is_some_and(|text| text != "0"),
            paranoid: file("proc/sys/kernel/perf_event_paranoid")
                .and_then(|text| text.parse().ok())
                .unwrap_or(2),
            // x86 derives `bogomips` from its calibration of the TSC; Arm spells it `BogoMIPS`.
            tsc_hz: field("bogomips")
                .and_then(|text| text.parse::<f64>().ok())
                .map(|bogomips| bogomips * 0.5e6),
            pmus: pmu::list(&root.join("sys/bus/event_source/devices")),
            typical: false,
            root: Some(root.into()),
            topology: OnceLock::new(),
            smt_control: OnceLock::new(),
            other_cpuids: BTreeMap::new(),
        };
        let x86_id = || {
            let number = |name| field(name)?.parse::<u32>().ok();
            let stepping = number("stepping").unwrap_or(0);
            Some(format!(
                "{}-{}-{:X}-{stepping:X}",
                field("vendor_id")?,
                number("cpu family")?,
                number("model")?
            ))
        };
        machine.cpuid = x86_id()
            .or_else(|| machine.midr(*machine.online.first()?))
            .unwrap_or_default();
        if machine.cpuid.starts_with("0x") {
            let own_id = |pmu: &Pmu| {
                Some((
                    pmu.name.clone(),
                    pmu.cpus().iter().find_map(|&cpu| machine.midr(cpu))?,
                ))
            };
            let ids = machine.cores().into_iter().filter_map(own_id);
            machine.other_cpuids = ids.filter(|(_, id)| *id != machine.cpuid).collect();
        }
        machine
    }

    pub fn from_snapshot(machine: record::Machine, pmus: Vec<record::Pmu>) -> crate::Result<Self> {
        let mut pmus = pmus
            .into_iter()
            .map(Pmu::from_record)
            .collect::<crate::Result<Vec<_>>>()?;
        pmu::sort(&mut pmus);
        Ok(Self {
            online: parse_cpu_list(&machine.cpus)?,
            cpuid: machine.cpuid,
            cpu_name: machine.cpu,
            smt: machine.smt,
            guest: machine.guest,
            nmi_watchdog: machine.nmi_watchdog,
            paranoid: machine.paranoid,
            tsc_hz: machine.tsc_hz,
            pmus,
            typical: false,
            root: None,
            topology: machine.topology.into(),
            smt_control: machine.smt_control.into(),
            other_cpuids: machine.other_cpuids,
        })
    }

    /// With each PMU's record, a snapshot.
    pub fn record(&self) -> record::Machine {
        record::Machine {
            cpuid: self.cpuid.clone(),
            cpu: self.cpu_name.clone(),
            cpus: format_cpu_list(&self.online),
            smt: self.smt,
            smt_control: self.smt_control().into(),
            other_cpuids: self.other_cpuids.clone(),
            guest: self.guest,
            nmi_watchdog: self.nmi_watchdog,
            paranoid: self.paranoid,
            tsc_hz: self.tsc_hz,
            topology: self.topology().to_vec(),
        }
    }

    /// The folder that holds this machine's `proc` and `sys`; None if it is not the one we run on.
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        let named = |name| self.pmus.iter().find(|pmu| pmu.name == name);
        named(name).or_else(|| {
            self.typical
                .then(|| named(family_of(name)))?
                .filter(|pmu| !pmu.core && pmu.formats().names().next().is_some())
        })
    }

    /// The core PMUs, in the order of their CPUs. One whose CPUs are all offline refuses every event, and is left out.
    pub fn cores(&self) -> Vec<&Pmu> {
        let mut cores: Vec<_> = self.pmus.iter().filter(|pmu| pmu.core).collect();
        if cores.iter().any(|pmu| !pmu.cpus().is_empty()) {
            cores.retain(|pmu| !pmu.cpus().is_empty());
        }
        cores.sort_by_key(|pmu| pmu.cpus().first().copied());
        cores
    }

    pub fn is_hybrid(&self) -> bool {
        self.pmus.iter().filter(|pmu| pmu.core).count() > 1
    }

    /// The one PMU of this name, or else all the numbered boxes of this family.
    pub fn boxes(&self, name: &str) -> Vec<&Pmu> {
        self.pmu(name).map_or_else(
            || {
                self.pmus
                    .iter()
                    .filter(|pmu| pmu.family() == name)
                    .collect()
            },
            |pmu| vec![pmu],
        )
    }

    /// The online CPUs on which a PMU's events are opened.
    pub fn cpus_of(&self, pmu: &Pmu) -> Vec<u32> {
        self.online
            .iter()
            .copied()
            .filter(|&cpu| pmu.serves(cpu))
            .collect()
    }

    /// The id of a core PMU's own cores, which differ on Arm's big.LITTLE.
    pub fn cpuid_of(&self, pmu: &Pmu) -> String {
        self.other_cpuids
            .get(&pmu.name)
            .unwrap_or(&self.cpuid)
            .clone()
    }

    /// The kernel's word for why SMT is on or off, such as `off` or `notsupported`.
    pub fn smt_control(&self) -> &str {
        let read = || read_text(&self.root()?.join(CPU_FOLDER).join("smt/control"));
        self.smt_control.get_or_init(|| read().unwrap_or_default())
    }

    pub fn topology(&self) -> &[CpuPlace] {
        self.topology
            .get_or_init(|| self.online.iter().map(|&cpu| self.place_of(cpu)).collect())
    }

    fn place_of(&self, cpu: u32) -> CpuPlace {
        let id = |name| {
            self.cpu_file(cpu, &format!("topology/{name}"))
                .and_then(|text| text.parse().ok())
        };
        let (socket, die) = (
            id("physical_package_id").unwrap_or(0),
            id("die_id").unwrap_or(0),
        );
        CpuPlace {
            cpu,
            socket,
            die,
            core: id("core_id").unwrap_or(cpu),
        }
    }

    fn midr(&self, cpu: u32) -> Option<String> {
        self.cpu_file(cpu, "regs/identification/midr_el1")
    }

    fn cpu_file(&self, cpu: u32, name: &str) -> Option<String> {
        read_text(&self.root()?.join(format!("{CPU_FOLDER}/cpu{cpu}/{name}")))
    }
}

/// The kernel makes /proc/cpuinfo as it is read, so stopping early saves time on a large machine.
fn first_processor(path: &Path) -> Vec<(String, String)> {
    let lines = fs::File::open(path)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    lines
        .take_while(|line| !line.is_empty())
        .filter_map(|line| {
            line.split_once(':')
                .map(|(key, value)| (key.trim().into(), value.trim().into()))
        })
        .collect()
}
