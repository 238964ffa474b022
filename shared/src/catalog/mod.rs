//! One set of events and metrics for each PMU, from sysfs, the built-in models and the vendors'
//! files.
//!
//! A [`Catalog`] answers by PMU *family*: a core PMU, all the boxes of one kind of uncore PMU, or
//! the kernel's own [`SOFTWARE`] and [`TOOL`]. It draws on three sources:
//!
//! - **sysfs** names a few events. The running kernel knows best, so these go before all others.
//! - The **built-in models** (`builtin`) have, for each CPU, the top of the tree, its events, and
//!   the rules for its counters. They are all that a fresh installation has.
//! - The **vendors' files** ([`vendor`]) have every event and the whole tree, once `pmu-list
//!   --fetch` has installed them. They replace the built-in entries of the same names (`merge`).
//!
//! On Sapphire Rapids, for example:
//!
//! ```text
//! event("cpu", "slots")                 from sysfs
//! event("cpu", "int_misc.uop_dropping") from the vendor's files, or else the built-in model
//! event("uncore_cha_7", "unc_cha_...")  from the vendor's files, for the family uncore_cha
//! ```
//!
//! Start-up is most of a short run, so nothing is read until it is asked for.

mod builtin;
mod entry;
mod faults;
mod folders;
mod merge;
mod snapshot;
#[cfg(test)]
mod tests;
pub mod vendor;

pub use builtin::{builtin_description, title_of_midr};
pub use entry::*;
pub use faults::{CounterHealth, EventCode, Expectation, Faults, Occurs};
pub use folders::Folders;

use crate::{
    Error, Result,
    error::nearest,
    event::Event,
    glob::Glob,
    machine::{Machine, Pmu},
    record::{Note, NoteCode},
};
use builtin::{Block, Library};
use std::{
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError},
};
use vendor::Vendor;

/// The end of the reason why a silent event, and each formula that needs it, has no value.
pub const WITHHELD: &str = "is withheld on this machine: it runs, and never counts";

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

/// The events, metrics and counters of one machine's PMUs.
pub struct Catalog {
    /// The machine that the catalog describes.
    pub machine: Machine,
    /// What was assumed in opening the catalog.
    notes: Vec<Note>,
    folders: Folders,
    library: Library,
    families: Vec<Family>,
    /// The vendors' files, and what went wrong in loading them.
    vendor: OnceLock<(Option<Vendor>, Vec<Note>)>,
    typical: OnceLock<Option<Box<Self>>>,
}

/// A core PMU, all boxes of one kind, `SOFTWARE` or `TOOL`.
#[derive(Default)]
struct Family {
    name: String,
    /// The index of its first box among the machine's PMUs. `SOFTWARE` and `TOOL` have none.
    first_box: Option<usize>,
    block: OnceLock<Block>,
    model: OnceLock<Model>,
    counters: OnceLock<Counters>,
    expectations: OnceLock<Vec<Expectation>>,
    with_periods: OnceLock<Vec<EventDef>>,
    faults: Mutex<Faults>,
}

impl Family {
    /// The kernel's own two families, and then those of the machine's PMUs.
    fn all(machine: &Machine) -> Vec<Self> {
        let mut families = vec![Self::new(SOFTWARE, None), Self::new(TOOL, None)];
        for (index, pmu) in machine.pmus.iter().enumerate() {
            let name = pmu.family();
            if families.iter().all(|family| family.name != name) {
                families.push(Self::new(name, Some(index)));
            }
        }
        families
    }

    fn new(name: &str, first_box: Option<usize>) -> Self {
        Self {
            name: name.into(),
            first_box,
            ..Self::default()
        }
    }
}

impl Catalog {
    /// Opens the catalog of the machine under `root`, or of the one that `args` name.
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

        Ok(Self {
            families: Family::all(&machine),
            machine,
            notes,
            folders: folders.clone(),
            library,
            vendor: OnceLock::new(),
            typical: OnceLock::new(),
        })
    }

    /// The catalog of a machine with this CPU and all its usual PMUs, which a guest or an older
    /// kernel may lack.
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

    /// What was assumed in opening the catalog, and what went wrong in the vendors' files if they
    /// have been needed so far.
    pub fn all_notes(&self) -> Vec<Note> {
        let mut notes = self.notes.clone();
        if let Some((_, vendor_notes)) = self.vendor.get() {
            notes.extend_from_slice(vendor_notes);
        }
        notes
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

    /// Every event of a PMU family, sorted by name.
    pub fn events(&self, pmu: &str) -> Vec<EventDef> {
        let Some(family) = self.family(pmu) else {
            return Vec::new();
        };
        let block = self.block(family);
        let first_box = self.first_box(family);

        let mut events = Vec::new();
        if first_box.is_some()
            && let Some(vendor) = self.vendor()
        {
            events = vendor.events(&family.name, self.vendor_unit(family));
        }
        for built_in in builtin::events(block, &family.name) {
            merge::add_built_in(&mut events, built_in);
        }
        if let Some(pmu) = first_box {
            for name in pmu.event_files().names() {
                if let Some(event) = builtin::sysfs_event(block, pmu, name) {
                    merge::add_from_sysfs(&mut events, event);
                }
            }
        }
        events
    }

    /// The events of a PMU family that have a period for sampling, sorted by name.
    pub fn events_with_periods(&self, pmu: &str) -> &[EventDef] {
        let Some(family) = self.family(pmu) else {
            return &[];
        };
        family.with_periods.get_or_init(|| {
            let mut events = self.events(pmu);
            events.retain(|event| event.period != 0);
            events
        })
    }

    /// The metrics of a core PMU, or of [`SOFTWARE`].
    pub fn model(&self, pmu: &str) -> Option<&Model> {
        let family = self.family(pmu)?;
        let model = match self.first_box(family) {
            Some(pmu) if pmu.core => family.model.get_or_init(|| self.core_model(family, pmu)),
            _ if pmu == SOFTWARE => family
                .model
                .get_or_init(|| builtin::model(self.block(family), pmu, pmu)),
            _ => return None,
        };
        Some(model)
    }

    /// The top of the tree from the kernel's `topdown-*` events alone, without any CPU's
    /// corrections.
    pub fn plain_model(&self) -> Model {
        builtin::model(&self.library.block("plain-topdown"), "", "built-in")
    }

    /// The counters of a PMU family, and the kernel's rules for them.
    pub fn counters(&self, pmu: &str) -> &Counters {
        static NONE: LazyLock<Counters> = LazyLock::new(Counters::default);

        if let Some(family) = self.family(pmu)
            && let Some(pmu) = self.first_box(family)
        {
            family
                .counters
                .get_or_init(|| builtin::counters(self.block(family), &self.machine, pmu))
        } else {
            &NONE
        }
    }

    /// What the model of a core PMU expects of the event of this name in a trial, if anything.
    pub fn expectation(&self, pmu: &str, event: &str) -> Option<&Expectation> {
        let family = self.family(pmu)?;
        let expectations = family
            .expectations
            .get_or_init(|| builtin::expectations(self.block(family)));
        expectations
            .iter()
            .find(|it| it.names.iter().any(|glob| glob.matches(event)))
    }

    /// The formula that takes an event's place in a tree that is made of samples, if one does.
    pub fn sampled_form(&self, pmu: &str, event: &str) -> Option<String> {
        let block = self.block(self.family(pmu)?);
        Some(block.formula(block.get("sampled", event)?))
    }

    /// About how often an event can occur in one cycle. It is 0 for an event that does not depend
    /// on the code that runs.
    pub fn peak(&self, pmu: &str, event: &str) -> f64 {
        let listed = self.family(pmu).and_then(|family| {
            let block = self.block(family);
            let (_, peak) = block.all("peak").into_iter().find(|(names, _)| {
                let mut globs = names.split(',').flat_map(Glob::new);
                globs.any(|glob| glob.matches(event))
            })?;
            block.text(peak).parse().ok()
        });
        listed.unwrap_or(1.0)
    }

    /// What trials have shown of a PMU family. An unknown name has the empty entry of [`SOFTWARE`].
    pub fn faults(&self, pmu: &str) -> MutexGuard<'_, Faults> {
        let family = self.family(pmu).unwrap_or(&self.families[0]);
        family.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells why an event counts nothing whatever the program does, if a trial has shown that.
    pub fn why_silent(&self, event: &Event) -> Option<String> {
        if !self.faults(&event.pmu).is_silent(&event.attr) {
            return None;
        }
        Some(format!("{} {WITHHELD}", event.name))
    }

    /// How a PMU family samples memory accesses, if it can.
    pub fn memory_recipe(&self, pmu: &str) -> Option<MemoryRecipe> {
        let family = self.family(pmu)?;
        builtin::memory_recipe(self.block(family), self.first_box(family)?)
    }

    /// The events by which a core PMU's branch records are sampled, the best first.
    pub fn branch_events(&self, pmu: &str) -> Vec<String> {
        let block = self.family(pmu).map(|family| self.block(family));
        block.map_or_else(Vec::new, |block| {
            builtin::sample_events(block, "branch-records")
        })
    }

    /// What to try for the last node of `path`, or else for its nearest ancestor that has advice.
    pub fn advice(&self, path: &[String]) -> String {
        builtin::advice(&self.library, path)
    }

    /// Compiles the vendors' files if the cache lacks them, so that no measurement waits for that.
    pub fn warm_cache(&self) {
        self.vendor();
    }

    /// How to install the vendors' files, unless they are installed or have nothing for this CPU.
    pub fn fetch_hint(&self) -> Option<String> {
        if self.vendor().is_some() || !vendor::covers(&self.machine) {
            return None;
        }

        let option = match self.machine.root() {
            Some(_) => String::new(),
            None => format!(" --model {}", self.machine.cpuid),
        };
        Some(format!(
            "`pmu-list --fetch{option}` installs the events and metrics that the vendor publishes \
             for this CPU"
        ))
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
        let block = self.block(family);
        let mut built_in = builtin::model(block, &block.text("$cpu"), "built-in");
        if block.setting("guessed").is_some() {
            let cpuid = self.machine.cpuid_of(pmu);
            let message = format!(
                "there is no model for the CPU {cpuid}: its tree comes from the events in sysfs"
            );
            built_in
                .notes
                .push(Note::new(NoteCode::UnknownCpu, message));
        }
        if block.setting("estimated").is_some() {
            let message = "This CPU counts no slots, so the tree is our estimate. Backend_Bound is \
                           what the other nodes leave, with the slots of the core's other thread.";
            built_in
                .notes
                .push(Note::new(NoteCode::EstimatedTree, message));
        }

        let Some((about, metrics)) = self.vendor().and_then(|vendor| vendor.metrics(&pmu.name))
        else {
            return built_in;
        };
        let is_precise = |name: &str| {
            self.event(&pmu.name, name)
                .is_some_and(|def| def.precision != Precision::Never)
        };
        merge::model(built_in, about, metrics, is_precise)
    }

    /// An event of `SOFTWARE` or `TOOL`.
    fn kernel_event(&self, name: &str) -> Option<EventDef> {
        let mut kernel_families = self
            .families
            .iter()
            .take_while(|family| family.first_box.is_none());
        kernel_families.find_map(|family| self.native_event(family, name))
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
        if family.first_box.is_none() || self.kernel_event(name).is_some() {
            return None;
        }

        let built_in = builtin::event(self.block(family), &family.name, name);
        let published = self
            .vendor()
            .and_then(|vendor| vendor.event(&family.name, self.vendor_unit(family), name));
        let Some(mut event) = published else {
            return built_in;
        };
        if let Some(built_in) = &built_in {
            merge::event(&mut event, built_in);
        }
        Some(event)
    }

    /// What the vendors' files call a family.
    fn vendor_unit<'a>(&self, family: &'a Family) -> &'a str {
        self.block(family)
            .setting("listed-as")
            .unwrap_or(&family.name)
    }

    /// The family that has this name, or that has a box of this name.
    fn family(&self, pmu: &str) -> Option<&Family> {
        let named = |name| self.families.iter().find(|family| family.name == name);
        named(pmu).or_else(|| named(self.machine.pmu(pmu)?.family()))
    }

    fn first_box(&self, family: &Family) -> Option<&Pmu> {
        self.machine.pmus.get(family.first_box?)
    }

    fn block<'a>(&self, family: &'a Family) -> &'a Block {
        family
            .block
            .get_or_init(|| builtin::block_for(&self.library, &self.machine, &family.name))
    }

    fn vendor(&self) -> Option<&Vendor> {
        let (vendor, _) = self.vendor.get_or_init(|| {
            let mut notes = Vec::new();
            let vendor = Vendor::open(&self.machine, &self.folders, &mut notes);
            (vendor, notes)
        });
        vendor.as_ref()
    }
}
