//! Which CPU a file is from. perf does not say, and a wrong model gives wrong numbers.

use super::{
    binding::{Binding, BoundEvent, CountExtent},
    event_name::EventName,
};
use crate::import::Job;
use shared::{
    Result,
    machine::Machine,
    record::{Note, NoteCode},
};

/// A line of CPUs on which some names mean the same, and give nodes that hold for all of them.
struct CpuFamily {
    /// The model that stands for the family.
    model: &'static str,
    description: &'static str,
    /// Parts of names, each of which a file from the family has. The last is the most telling.
    markers: &'static [&'static str],
    /// How the names of the events that may be used start.
    prefixes: &'static [&'static str],
}

const METRIC_EVENTS: &[&str] = &[
    "slots",
    "topdown-",
    "topdown.slots",
    "int_misc.uop_dropping",
    "int_misc.clears_count",
    "int_misc.recovery_cycles,",
];

const ZEN_EVENTS: &[&str] = &["de_", "ex_", "resyncs_", "bp_redirects."];

const FAMILIES: [CpuFamily; 7] = [
    CpuFamily {
        model: "zen4",
        description: "an AMD Zen 4 CPU",
        markers: &["resyncs_or_nc_redirects"],
        prefixes: ZEN_EVENTS,
    },
    CpuFamily {
        model: "zen5",
        description: "an AMD Zen 5 CPU",
        markers: &["bp_redirects.resync"],
        prefixes: ZEN_EVENTS,
    },
    CpuFamily {
        model: "adl",
        description: "a hybrid Intel CPU",
        markers: &["cpu_core", "topdown-retiring"],
        prefixes: METRIC_EVENTS,
    },
    CpuFamily {
        model: "spr",
        description: "an Intel CPU since Golden Cove",
        markers: &["topdown-mem-bound"],
        prefixes: METRIC_EVENTS,
    },
    CpuFamily {
        model: "icx",
        description: "an Intel CPU since Ice Lake",
        markers: &["topdown-retiring"],
        prefixes: METRIC_EVENTS,
    },
    CpuFamily {
        model: "skx",
        description: "an Intel CPU before Ice Lake",
        markers: &["topdown-total-slots"],
        prefixes: &["topdown-"],
    },
    CpuFamily {
        model: "skx",
        description: "a four-wide Intel CPU",
        markers: &["uops_retired.retire_slots"],
        prefixes: &[
            "uops_retired.retire_slots",
            "uops_issued.any",
            "idq_uops_not_delivered.core",
            "int_misc.recovery_cycles",
            "cpu_clk_unhalted.",
        ],
    },
];

const NAME_THE_CPU: &str = "name the CPU that it was recorded on: --model NAME or CPUID";

impl CpuFamily {
    /// The first family whose markers are all among the names.
    fn of(names: &[EventName]) -> Option<&'static Self> {
        let is_present = |marker: &&str| names.iter().any(|name| has_marker(name, marker));
        FAMILIES
            .iter()
            .find(|family| family.markers.iter().all(is_present))
    }

    /// Whether a binding lacks an event by which the family was recognised.
    fn is_unknown_to(&self, binding: &Binding, names: &[EventName]) -> bool {
        let Some(marker) = self.markers.last() else {
            return false;
        };
        let mut events = names.iter().zip(&binding.events);
        events.any(|(name, event)| has_marker(name, marker) && !event.is_known())
    }

    /// Whether a name means the same on all CPUs of the family.
    fn has_in_common(&self, name: &EventName) -> bool {
        // The small cores of hybrid CPUs differ in their width.
        if name.event.contains("cpu_atom") {
            return false;
        }

        let bare = name.bare.trim_start_matches("cpu_core.");
        name.role().is_some() || self.prefixes.iter().any(|prefix| bare.starts_with(prefix))
    }

    fn note(&self) -> Note {
        let message = format!(
            "The file is from {}; only the nodes that are the same on all of those are given",
            self.description
        );
        Note::new(NoteCode::AssumedCpu, message)
            .with_fix(format!("for all that its events allow, {NAME_THE_CPU}"))
    }
}

fn has_marker(name: &EventName, marker: &str) -> bool {
    name.event.to_ascii_lowercase().contains(marker)
}

/// Binds the names to the CPU that the user gives, or else to the one that the file names, to this
/// machine's, or to the family that the names suggest.
pub fn bind(
    names: &[EventName],
    named_cpu: Option<&str>,
    job: &Job,
    extent: CountExtent,
) -> Result<Binding> {
    let selection = job.wanted();

    if job.names_cpu() {
        let catalog = job.catalog(&job.machine)?;
        return Ok(Binding::new(catalog, names, &|_| true, &selection, extent));
    }

    if let Some(model) = named_cpu
        && let Ok(catalog) = job.catalog_of_model(model)
    {
        let message = format!("The file says that it is from {model}, and is read so");
        let binding = Binding::new(catalog, names, &|_| true, &selection, extent);
        return Ok(binding.assuming(Note::new(NoteCode::FileCpu, message)));
    }

    // A CPU that the file names and we do not know is not this one, so its codes mean nothing here.
    let is_usable = |name: &EventName| named_cpu.is_none() || !name.is_raw();
    let catalog = job.catalog(&job.machine)?;
    let local = Binding::new(catalog, names, &is_usable, &selection, extent);

    if let Some(family) = CpuFamily::of(names)
        && (family.is_unknown_to(&local, names) || !local.has_metrics())
    {
        let catalog = job.catalog_of_model(family.model)?;
        let is_usable = |name: &EventName| family.has_in_common(name);
        let mut binding = Binding::new(catalog, names, &is_usable, &selection, extent);
        binding.is_guess = true;
        return Ok(binding.assuming(family.note()));
    }

    let note = local_cpu_note(&local.catalog.machine, names);
    Ok(local.assuming(note))
}

fn local_cpu_note(machine: &Machine, names: &[EventName]) -> Note {
    let cpu = if machine.cpu_name.is_empty() {
        &machine.cpuid
    } else {
        &machine.cpu_name
    };

    let mut message =
        format!("The file does not name its CPU, and is read as from this one, {cpu}");
    if names.iter().any(EventName::is_raw) {
        message += "; its raw codes mean other events on other CPUs";
    }
    Note::new(NoteCode::AssumedCpu, message).with_fix(format!("if it is not, {NAME_THE_CPU}"))
}

/// Whether a file shows that its machine has hardware counters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counters {
    Seen,
    NotSeen,
}

/// The note for a file from whose counts no node or metric can be computed.
pub fn counts_only_note(binding: &Binding, job: &Job, counters: Counters) -> Note {
    let metrics = job.wanted().metrics;
    let subject = if metrics.is_empty() {
        "no node can".into()
    } else {
        format!("{} cannot", metrics.join(", "))
    };

    let message = format!("The file gives counts, but {subject} be computed from them");
    let fix = counts_only_fix(binding, job, &metrics, counters);
    Note::new(NoteCode::CountsOnly, message).with_fix(fix)
}

fn counts_only_fix(binding: &Binding, job: &Job, metrics: &[String], counters: Counters) -> String {
    if !binding.events.iter().all(BoundEvent::is_known) {
        if !job.names_cpu() {
            return NAME_THE_CPU.into();
        }
        if let Some(hint) = binding.catalog.fetch_hint() {
            return hint;
        }
    }

    if binding.catalog.machine.cores().is_empty() && counters == Counters::NotSeen {
        return "perf has no events for a tree on a machine without counters; \
                measure there with: tdstat -- COMMAND"
            .into();
    }

    let options = if metrics.is_empty() {
        "-l2".into()
    } else {
        format!("-M {}", metrics.join(","))
    };
    format!("record the events that it takes: perf stat -e \"$(evgen {options} --perf)\"")
}
