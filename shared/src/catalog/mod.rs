//! One set of events and metrics for each PMU, from sysfs, the built-in models and the vendors' files.

mod builtin;
mod entry;
mod merge;
mod snapshot;
#[cfg(test)]
mod tests;
pub mod vendor;

pub use entry::*;

use crate::{
    Error, Result,
    error::nearest,
    machine::{Machine, Pmu},
    record::{Note, NoteCode},
};
use builtin::{Block, Library};
use std::{
    env,
    path::{Path, PathBuf},
    sync::{LazyLock, OnceLock},
};
use vendor::Vendor;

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
        let var = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let xdg = |name, default| {
            var(name)
                .or_else(|| Some(var("HOME")?.join(default)))
                .map(|dir| dir.join("tdtools"))
        };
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

/// Nothing is read until it is asked for.
pub struct Catalog {
    pub machine: Machine,
    /// What was assumed in opening it.
    notes: Vec<Note>,
    folders: Folders,
    library: Library,
    families: Vec<Family>,
    /// With what went wrong in loading it.
    vendor: OnceLock<(Option<Vendor>, Vec<Note>)>,
    typical: OnceLock<Option<Box<Self>>>,
}

/// A core PMU, all boxes of one kind, `SOFTWARE` or `TOOL`.
#[derive(Default)]
struct Family {
    name: String,
    /// The place of its first box among the machine's PMUs; None for the kernel's own events.
    first: Option<usize>,
    block: OnceLock<Block>,
    model: OnceLock<Model>,
    counters: OnceLock<Counters>,
}

impl Catalog {
    /// For the machine under `root`, or the one that `args` name.
    pub fn open(root: &Path, folders: &Folders, args: &MachineArgs) -> Result<Self> {
        Self::with_library(builtin::library(), root, folders, args)
    }

    fn with_library(
        library: Library,
        root: &Path,
        folders: &Folders,
        args: &MachineArgs,
    ) -> Result<Self> {
        let mut notes = Vec::new();
        let machine = match (&args.model, &args.machine) {
            (Some(name), _) => builtin::machine_named(&library, name, &mut notes)?,
            (_, Some(path)) => snapshot::read(path)?,
            _ => Machine::read(root),
        };
        let boxes = machine
            .pmus
            .iter()
            .enumerate()
            .map(|(at, pmu)| (pmu.family(), Some(at)));
        let mut families: Vec<Family> = Vec::new();
        for (name, first) in [(SOFTWARE, None), (TOOL, None)].into_iter().chain(boxes) {
            if families.iter().all(|family| family.name != name) {
                families.push(Family {
                    name: name.into(),
                    first,
                    ..Family::default()
                });
            }
        }
        let (vendor, typical) = Default::default();
        Ok(Self {
            machine,
            notes,
            folders: folders.clone(),
            library,
            families,
            vendor,
            typical,
        })
    }

    /// For a machine with this CPU and all its usual PMUs, which a guest or an older kernel may lack.
    pub fn typical(&self) -> Option<&Self> {
        let args = MachineArgs {
            model: Some(self.machine.cpuid.clone()),
            machine: None,
        };
        self.typical
            .get_or_init(|| {
                Self::open(Path::new(""), &self.folders, &args)
                    .ok()
                    .map(Box::new)
            })
            .as_deref()
    }

    /// What was assumed in opening it, and what went wrong in the vendors' files if they have been needed so far.
    pub fn all_notes(&self) -> Vec<Note> {
        self.notes
            .iter()
            .chain(self.vendor.get().into_iter().flat_map(|(_, notes)| notes))
            .cloned()
            .collect()
    }

    /// The event of this name, in any case, on a PMU family.
    pub fn event(&self, pmu: &str, name: &str) -> Option<EventDef> {
        let family = self.family(pmu)?;
        self.native_event(family, name)
            .or_else(|| self.listed_event(family, name))
    }

    /// The event of this name on each PMU family that has it.
    pub fn find(&self, name: &str) -> Vec<EventDef> {
        if let Some(event) = self.kernel_event(name) {
            return vec![event];
        }
        let native: Vec<_> = self
            .families
            .iter()
            .filter_map(|family| self.native_event(family, name))
            .collect();
        if !native.is_empty() {
            return native;
        }
        self.families
            .iter()
            .filter_map(|family| self.listed_event(family, name))
            .collect()
    }

    /// Every event of a PMU family, by name.
    pub fn events(&self, pmu: &str) -> Vec<EventDef> {
        let Some(family) = self.family(pmu) else {
            return Vec::new();
        };
        let (block, pmu) = (self.block(family), self.first_box(family));
        let vendor = pmu.and_then(|_| self.vendor());
        let mut events = vendor
            .map(|vendor| vendor.events(&family.name, self.unit(family)))
            .unwrap_or_default();
        let place = |events: &[EventDef], name: &str| {
            events.binary_search_by(|event| compare_names(&event.name, name))
        };
        for own in builtin::events(block, &family.name) {
            match place(&events, &own.name) {
                Ok(at) => merge::event(&mut events[at], &own),
                Err(at) => events.insert(at, own),
            }
        }
        let sysfs = pmu.map(|pmu| {
            pmu.event_files()
                .names()
                .filter_map(|name| builtin::sysfs_event(block, pmu, name))
        });
        for event in sysfs.into_iter().flatten() {
            match place(&events, &event.name) {
                Ok(at) => {
                    events[at] = EventDef {
                        description: events[at].description.clone(),
                        ..event
                    }
                }
                Err(at) => events.insert(at, event),
            }
        }
        events
    }

    /// The metrics of a core PMU, or of `SOFTWARE`.
    pub fn model(&self, pmu: &str) -> Option<&Model> {
        let family = self.family(pmu)?;
        match self.first_box(family) {
            Some(pmu) if pmu.core => {
                Some(family.model.get_or_init(|| self.core_model(family, pmu)))
            }
            _ if pmu == SOFTWARE => Some(
                family
                    .model
                    .get_or_init(|| builtin::model(self.block(family), pmu, pmu)),
            ),
            _ => None,
        }
    }

    /// The top of the tree from the kernel's `topdown-*` events alone, without any CPU's corrections.
    pub fn plain_model(&self) -> Model {
        builtin::model(&self.library.block("plain-topdown"), "", "built-in")
    }

    /// The counters of a PMU family, and the kernel's rules for them.
    pub fn counters(&self, pmu: &str) -> &Counters {
        static NONE: LazyLock<Counters> = LazyLock::new(Counters::default);
        let Some((family, pmu)) = self
            .family(pmu)
            .and_then(|family| Some((family, self.first_box(family)?)))
        else {
            return &NONE;
        };
        family
            .counters
            .get_or_init(|| builtin::counters(self.block(family), &self.machine, pmu))
    }

    /// How a PMU family samples memory accesses, if it can.
    pub fn memory_recipe(&self, pmu: &str) -> Option<MemoryRecipe> {
        let family = self.family(pmu)?;
        builtin::memory_recipe(self.block(family), self.first_box(family)?)
    }

    /// What to try for the last node of `path`, or else for its nearest ancestor that has advice.
    pub fn advice(&self, path: &[String]) -> String {
        builtin::advice(&self.library, path)
    }

    /// Compiles the vendors' files now, if the cache lacks them, so that no measurement waits for that.
    pub fn warm_cache(&self) {
        self.vendor();
    }

    /// How to install the vendors' files, unless they are installed or have nothing for this CPU.
    pub fn fetch_hint(&self) -> Option<String> {
        let other = if self.machine.root().is_some() {
            String::new()
        } else {
            format!(" --model {}", self.machine.cpuid)
        };
        (self.vendor().is_none() && vendor::covers(&self.machine)).then(|| {
            format!("`pmu-list --fetch{other}` installs the events and metrics that the vendor publishes for this CPU")
        })
    }

    /// The error for a name that none of the `known` nodes, metrics or groups has.
    pub fn no_such_metric<'a>(
        &self,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Error {
        let hint = self.fetch_hint();
        let owner = if hint.is_some() {
            "the built-in model of this CPU"
        } else {
            "this CPU"
        };
        Error::no_such_metric(owner, name, &nearest(name, known))
            .with_fix(hint.unwrap_or_else(|| "`pmu-list --metrics` lists them".into()))
    }

    fn core_model(&self, family: &Family, pmu: &Pmu) -> Model {
        let (block, cpuid) = (self.block(family), self.machine.cpuid_of(pmu));
        let mut own = builtin::model(block, &block.text("$cpu"), "built-in");
        if block.setting("guessed").is_some() {
            let message = format!(
                "there is no model for the CPU {cpuid}: its tree comes from the events in sysfs"
            );
            own.notes.push(Note::new(NoteCode::UnknownCpu, message));
        }
        let Some((about, metrics)) = self.vendor().and_then(|vendor| vendor.metrics(&pmu.name))
        else {
            return own;
        };
        let is_precise = |name: &str| {
            self.event(&pmu.name, name)
                .is_some_and(|def| def.precision != Precision::Never)
        };
        merge::model(own, about, metrics, is_precise)
    }

    fn kernel_event(&self, name: &str) -> Option<EventDef> {
        let mut own = self
            .families
            .iter()
            .take_while(|family| family.first.is_none());
        own.find_map(|family| self.native_event(family, name))
    }

    /// An event that the kernel itself names.
    fn native_event(&self, family: &Family, name: &str) -> Option<EventDef> {
        match self.first_box(family) {
            Some(pmu) => builtin::sysfs_event(self.block(family), pmu, name),
            None => builtin::event(self.block(family), &family.name, name),
        }
    }

    /// An event of the vendor's files or of a built-in model.
    fn listed_event(&self, family: &Family, name: &str) -> Option<EventDef> {
        family.first.filter(|_| self.kernel_event(name).is_none())?;
        let own = builtin::event(self.block(family), &family.name, name);
        let vendor = self
            .vendor()
            .and_then(|vendor| vendor.event(&family.name, self.unit(family), name));
        let Some(mut event) = vendor else { return own };
        own.inspect(|own| merge::event(&mut event, own));
        Some(event)
    }

    /// What the vendors' files call a family.
    fn unit<'a>(&self, family: &'a Family) -> &'a str {
        self.block(family)
            .setting("listed-as")
            .unwrap_or(&family.name)
    }

    /// By its name, or by that of one of its boxes.
    fn family(&self, pmu: &str) -> Option<&Family> {
        let named = |name| self.families.iter().find(|family| family.name == name);
        named(pmu).or_else(|| named(self.machine.pmu(pmu)?.family()))
    }

    fn first_box(&self, family: &Family) -> Option<&Pmu> {
        self.machine.pmus.get(family.first?)
    }

    fn block<'a>(&self, family: &'a Family) -> &'a Block {
        family
            .block
            .get_or_init(|| builtin::block_for(&self.library, &self.machine, &family.name))
    }

    fn vendor(&self) -> Option<&Vendor> {
        let open = || {
            let mut notes = Vec::new();
            (
                Vendor::open(&self.machine, &self.folders, &mut notes),
                notes,
            )
        };
        self.vendor.get_or_init(open).0.as_ref()
    }
}
