//! One set of events and metrics for each PMU, from sysfs, the built-in models and the vendors' files.

mod entry;
pub mod vendor;

pub use entry::*;

use crate::{Result, machine::Machine, record};
use std::{env, path::PathBuf};

/// Where the vendors' files and their compiled form are kept.
#[derive(Debug, Clone, Default)]
pub struct Folders {
    /// `TDTOOLS_CATALOG`: a catalog that is used in place.
    pub catalog: Option<PathBuf>,
    pub data: Option<PathBuf>,
    pub cache: Option<PathBuf>,
}

impl Folders {
    pub fn from_env() -> Self {
        let var = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let xdg = |name, default| var(name).or_else(|| Some(var("HOME")?.join(default))).map(|dir| dir.join("tdtools"));
        Self {
            catalog: var("TDTOOLS_CATALOG"),
            data: xdg("XDG_DATA_HOME", ".local/share"),
            cache: xdg("XDG_CACHE_HOME", ".cache"),
        }
    }
}

/// A CPU that is not this one.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct MachineArgs {
    /// Work for this CPU: a name (spr), a CPUID (GenuineIntel-6-8F) or an Arm MIDR
    #[arg(long, value_name = "NAME|CPUID")]
    pub model: Option<String>,
    /// Work for the machine that `pmu-list --pmus` saved in FILE
    #[arg(long, value_name = "FILE", conflicts_with = "model")]
    pub machine: Option<PathBuf>,
}

pub struct Catalog {
    pub machine: Machine,
    /// What went wrong or was assumed while loading.
    pub notes: Vec<record::Note>,
}

impl Catalog {
    /// For the machine under `root`, or the one that `args` name.
    pub fn open(_root: &std::path::Path, _folders: &Folders, _args: &MachineArgs) -> Result<Self> {
        todo!()
    }

    /// The event of this name, in any case, on a PMU family.
    pub fn event(&self, _pmu: &str, _name: &str) -> Option<EventDef> {
        todo!()
    }

    /// The event of this name on each PMU family that has it.
    pub fn find(&self, _name: &str) -> Vec<EventDef> {
        todo!()
    }

    /// Every event of a PMU family, by name.
    pub fn events(&self, _pmu: &str) -> Vec<EventDef> {
        todo!()
    }

    /// The metrics of a core PMU, or of `SOFTWARE`.
    pub fn model(&self, _pmu: &str) -> Option<&Model> {
        todo!()
    }

    /// The counters of a PMU family, and the kernel's rules for them.
    pub fn counters(&self, _pmu: &str) -> Counters {
        todo!()
    }

    /// How to install the vendors' files, unless they are installed or have nothing for this CPU.
    pub fn fetch_hint(&self) -> Option<String> {
        todo!()
    }
}
