//! The machine, from /proc and sysfs or from a snapshot. Each file is read when it is first needed.
//!
//! An uncore has many PMUs of one kind, such as `uncore_cha_0` to `uncore_cha_59`. Each is a *box*,
//! and together they are a *family*, which goes by the name without the number.

mod cpuinfo;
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
use cpuinfo::CpuInfo;
use folder::read_text;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::OnceLock,
};

const CPU_FOLDER: &str = "sys/devices/system/cpu";

/// The most samples a second that the kernel allows, on the machine whose `proc` is under `root`.
pub fn max_sample_rate(root: &Path) -> Option<u64> {
    read_text(&root.join("proc/sys/kernel/perf_event_max_sample_rate"))?
        .parse()
        .ok()
}

/// A machine's CPUs and PMUs, and the kernel's settings that bear on them.
#[derive(Debug)]
pub struct Machine {
    /// The CPU's id as perf spells it: `GenuineIntel-6-8F-8`, or an Arm MIDR.
    pub cpuid: String,
    /// The CPU's name for people; empty if the kernel gives none.
    pub cpu_name: String,
    /// The online CPUs, in ascending order.
    pub online: Vec<u32>,
    /// Whether cores run more than one thread.
    pub smt: bool,
    /// Whether the machine is a virtual one.
    pub guest: bool,
    /// Whether the NMI watchdog is on, which holds one counter.
    pub nmi_watchdog: bool,
    /// The value of `kernel.perf_event_paranoid`.
    pub paranoid: i32,
    /// The frequency of x86's time stamp counter.
    pub tsc_hz: Option<f64>,
    /// Every PMU, sorted by family and box number.
    pub pmus: Vec<Pmu>,
    /// Whether this stands for any machine with its CPU, and each PMU for any box of its family.
    pub typical: bool,
    /// The folder that holds `proc` and `sys`, for the machine that we run on.
    root: Option<PathBuf>,
    topology: OnceLock<Vec<CpuPlace>>,
    smt_control: OnceLock<String>,
    /// The id of each core PMU's cores, where it differs from `cpuid`.
    other_cpuids: BTreeMap<String, String>,
}

impl Machine {
    /// Reads the machine whose `proc` and `sys` are under `root`. What cannot be read is left
    /// empty, since a container may hide any of these files.
    pub fn read(root: &Path) -> Self {
        let cpuinfo = CpuInfo::read(&root.join("proc/cpuinfo"));
        let cpu_folder = root.join(CPU_FOLDER);
        let sysctls = root.join("proc/sys/kernel");

        let mut machine = Self {
            cpuid: String::new(),
            cpu_name: cpuinfo.field("model name").unwrap_or_default().into(),
            online: read_text(&cpu_folder.join("online"))
                .and_then(|text| parse_cpu_list(&text).ok())
                .unwrap_or_else(|| vec![0]),
            smt: read_text(&cpu_folder.join("smt/active")).is_some_and(|text| text == "1"),
            guest: cpuinfo.has_flag("hypervisor"),
            nmi_watchdog: read_text(&sysctls.join("nmi_watchdog")).is_some_and(|text| text != "0"),
            paranoid: read_text(&sysctls.join("perf_event_paranoid"))
                .and_then(|text| text.parse().ok())
                .unwrap_or(2),
            tsc_hz: cpuinfo.tsc_hz(),
            pmus: pmu::list(&root.join("sys/bus/event_source/devices")),
            typical: false,
            root: Some(root.into()),
            topology: OnceLock::new(),
            smt_control: OnceLock::new(),
            other_cpuids: BTreeMap::new(),
        };

        machine.cpuid = cpuinfo
            .x86_cpuid()
            .or_else(|| machine.midr(*machine.online.first()?))
            .unwrap_or_default();
        if machine.cpuid.starts_with("0x") {
            machine.other_cpuids = machine.other_midrs();
        }
        machine
    }

    /// Rebuilds a machine from the records that `pmu-list --pmus` saved.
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

    /// The machine's record. With the record of each PMU, it makes a snapshot.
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

    /// The folder that holds this machine's `proc` and `sys`, if it is the one that we run on.
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// The PMU of this name. A typical machine answers for any box of a family that it has.
    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        if let Some(pmu) = self.pmus.iter().find(|pmu| pmu.name == name) {
            return Some(pmu);
        }
        if !self.typical {
            return None;
        }

        let family = family_of(name);
        self.pmus
            .iter()
            .find(|pmu| pmu.name == family)
            .filter(|pmu| !pmu.core && pmu.formats().names().next().is_some())
    }

    /// The core PMUs, in the order of their CPUs. One whose CPUs are all offline refuses every
    /// event, and is left out.
    pub fn cores(&self) -> Vec<&Pmu> {
        let mut cores: Vec<_> = self.pmus.iter().filter(|pmu| pmu.core).collect();
        if cores.iter().any(|pmu| !pmu.cpus().is_empty()) {
            cores.retain(|pmu| !pmu.cpus().is_empty());
        }
        cores.sort_by_key(|pmu| pmu.cpus().first().copied());
        cores
    }

    /// Whether the machine is a virtual one, or might be: only x86 has a flag that tells.
    pub fn may_be_guest(&self) -> bool {
        self.guest || self.cpuid.starts_with("0x")
    }

    /// Whether the machine has more than one kind of core.
    pub fn is_hybrid(&self) -> bool {
        self.pmus.iter().filter(|pmu| pmu.core).count() > 1
    }

    /// The one PMU of this name, or else all the numbered boxes of this family.
    pub fn boxes(&self, name: &str) -> Vec<&Pmu> {
        match self.pmu(name) {
            Some(pmu) => vec![pmu],
            None => self
                .pmus
                .iter()
                .filter(|pmu| pmu.family() == name)
                .collect(),
        }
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

    /// The CPUs that are in the machine, and were not online when it was read.
    pub fn offline(&self) -> Vec<u32> {
        let mut cpus = self.cpu_list("present");
        cpus.retain(|cpu| self.online.binary_search(cpu).is_err());
        cpus
    }

    /// The CPUs that have come online since the machine was read.
    pub fn newly_online(&self) -> Vec<u32> {
        let mut cpus = self.cpu_list("online");
        cpus.retain(|cpu| self.online.binary_search(cpu).is_err());
        cpus
    }

    /// Whether some CPUs are set aside for programs that nothing should disturb.
    pub fn has_isolated_cpus(&self) -> bool {
        ["isolated", "nohz_full"]
            .iter()
            .any(|name| !self.cpu_list(name).is_empty())
    }

    /// The number and the CPUs of each NUMA node. A kernel that shows none has one.
    pub fn numa_nodes(&self) -> Vec<(u32, String)> {
        let mut nodes = Vec::new();
        if let Some(folder) = self.root().map(|root| root.join("sys/devices/system/node")) {
            let list = read_text(&folder.join("online")).unwrap_or_default();
            for node in parse_cpu_list(&list).unwrap_or_default() {
                let cpus = read_text(&folder.join(format!("node{node}/cpulist")));
                nodes.push((node, cpus.unwrap_or_default()));
            }
        }
        if nodes.is_empty() {
            nodes.push((0, format_cpu_list(&self.online)));
        }
        nodes
    }

    fn cpu_list(&self, name: &str) -> Vec<u32> {
        self.root()
            .and_then(|root| read_text(&root.join(CPU_FOLDER).join(name)))
            .and_then(|text| parse_cpu_list(&text).ok())
            .unwrap_or_default()
    }

    /// Whether the kernel is known to be older than this version.
    fn is_linux_before(&self, major: u32, minor: u32) -> bool {
        let release = self
            .root()
            .and_then(|root| read_text(&root.join("proc/sys/kernel/osrelease")));
        release.is_some_and(|release| {
            let numbers = release
                .split(['.', '-'])
                .map_while(|it| it.parse::<u32>().ok());
            numbers.take(2).lt([major, minor])
        })
    }

    /// The kernel's word for why SMT is on or off, such as `off` or `notsupported`.
    pub fn smt_control(&self) -> &str {
        let read = || read_text(&self.root()?.join(CPU_FOLDER).join("smt/control"));
        self.smt_control.get_or_init(|| read().unwrap_or_default())
    }

    /// The socket, die and core of each online CPU.
    pub fn topology(&self) -> &[CpuPlace] {
        self.topology
            .get_or_init(|| self.online.iter().map(|&cpu| self.place_of(cpu)).collect())
    }

    /// The number of sockets with a CPU online; 0 if the topology is not known.
    pub fn socket_count(&self) -> usize {
        self.count_distinct(|cpu| [cpu.socket, 0, 0])
    }

    /// The number of dies with a CPU online; 0 if the topology is not known.
    pub fn die_count(&self) -> usize {
        self.count_distinct(|cpu| [cpu.socket, cpu.die, 0])
    }

    /// The number of cores with a CPU online; 0 if the topology is not known.
    pub fn core_count(&self) -> usize {
        self.count_distinct(|cpu| [cpu.socket, cpu.die, cpu.core])
    }

    /// Whether the firmware has a table of persistent memory.
    pub fn has_persistent_memory(&self) -> bool {
        self.root()
            .is_some_and(|root| root.join("sys/firmware/acpi/tables/NFIT").exists())
    }

    fn count_distinct(&self, key: fn(&CpuPlace) -> [u32; 3]) -> usize {
        let keys: BTreeSet<_> = self.topology().iter().map(key).collect();
        keys.len()
    }

    fn place_of(&self, cpu: u32) -> CpuPlace {
        CpuPlace {
            cpu,
            socket: self.topology_id(cpu, "physical_package_id").unwrap_or(0),
            die: self.topology_id(cpu, "die_id").unwrap_or(0),
            core: self.topology_id(cpu, "core_id").unwrap_or(cpu),
        }
    }

    fn topology_id(&self, cpu: u32, name: &str) -> Option<u32> {
        self.cpu_file(cpu, &format!("topology/{name}"))?
            .parse()
            .ok()
    }

    /// The MIDR of each core PMU whose cores are of another kind than the first CPU.
    fn other_midrs(&self) -> BTreeMap<String, String> {
        let mut midrs = BTreeMap::new();
        for pmu in self.cores() {
            if let Some(midr) = pmu.cpus().iter().find_map(|&cpu| self.midr(cpu))
                && midr != self.cpuid
            {
                midrs.insert(pmu.name.clone(), midr);
            }
        }
        midrs
    }

    fn midr(&self, cpu: u32) -> Option<String> {
        self.cpu_file(cpu, "regs/identification/midr_el1")
    }

    fn cpu_file(&self, cpu: u32, name: &str) -> Option<String> {
        read_text(&self.root()?.join(format!("{CPU_FOLDER}/cpu{cpu}/{name}")))
    }
}
