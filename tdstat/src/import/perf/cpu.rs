//! Which CPU a file is from. perf does not say, and a wrong model gives wrong numbers.

use super::{binding::Binding, name::Name};
use crate::import::Job;
use shared::{
    Result,
    catalog::{Catalog, MachineArgs},
    record::{Note, NoteCode},
};

/// Names that mean the same on a whole line of CPUs, and give nodes that do not depend on which one it is.
struct Lineage {
    model: &'static str,
    about: &'static str,
    /// The file has an event that holds each of these.
    signs: &'static [&'static str],
    /// How the names of the events that may be used start.
    events: &'static [&'static str],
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

const LINEAGES: [Lineage; 6] = [
    Lineage {
        model: "zen4",
        about: "an AMD Zen 4 CPU",
        signs: &["resyncs_or_nc_redirects"],
        events: ZEN_EVENTS,
    },
    Lineage {
        model: "zen5",
        about: "an AMD Zen 5 CPU",
        signs: &["bp_redirects.resync"],
        events: ZEN_EVENTS,
    },
    Lineage {
        model: "adl",
        about: "a hybrid Intel CPU",
        signs: &["cpu_core", "topdown-retiring"],
        events: METRIC_EVENTS,
    },
    Lineage {
        model: "spr",
        about: "an Intel CPU since Golden Cove",
        signs: &["topdown-mem-bound"],
        events: METRIC_EVENTS,
    },
    Lineage {
        model: "icx",
        about: "an Intel CPU since Ice Lake",
        signs: &["topdown-retiring"],
        events: METRIC_EVENTS,
    },
    Lineage {
        model: "skx",
        about: "a four-wide Intel CPU",
        signs: &["uops_retired.retire_slots"],
        events: &[
            "uops_retired.retire_slots",
            "uops_issued.any",
            "idq_uops_not_delivered.core",
            "int_misc.recovery_cycles",
            "cpu_clk_unhalted.",
        ],
    },
];

const WAY_OUT: &str = "name the CPU that it was recorded on: --model NAME or CPUID";

/// Binds the names to the CPU of `--model`, or else the one that the file has `named`, or this one, or what they suggest.
pub fn bind(names: &[Name], named: Option<&str>, job: &Job, core_wide: bool) -> Result<Binding> {
    let open = |args: &MachineArgs| Catalog::open(&job.root, &job.folders, args);
    let open_model = |model: &str| {
        open(&MachineArgs {
            model: Some(model.into()),
            machine: None,
        })
    };
    let bind = |catalog, is_usable: &dyn Fn(&Name) -> bool| {
        Binding::new(catalog, names, is_usable, &job.wanted(), core_wide)
    };
    if job.machine.model.is_some() || job.machine.machine.is_some() {
        return Ok(bind(open(&job.machine)?, &|_| true));
    }
    if let Some(catalog) = named.and_then(|model| open_model(model).ok()) {
        let message = format!(
            "The file says that it is from {}, and is read so",
            named.unwrap_or_default()
        );
        return Ok(bind(catalog, &|_| true).assuming(Note::new(NoteCode::FileCpu, message)));
    }

    let is_sign = |name: &Name, sign: &str| name.event.to_ascii_lowercase().contains(sign);
    let lineage = LINEAGES.iter().find(|lineage| {
        lineage
            .signs
            .iter()
            .all(|sign| names.iter().any(|name| is_sign(name, sign)))
    });
    let is_telling = |name: &Name| {
        lineage.is_some_and(|lineage| lineage.signs.last().is_some_and(|sign| is_sign(name, sign)))
    };
    // A CPU that the file names and we do not know is not this one.
    let here = bind(open(&job.machine)?, &|name| {
        named.is_none() || !name.is_raw()
    });
    let is_foreign = names
        .iter()
        .zip(&here.meanings)
        .any(|(name, meaning)| is_telling(name) && meaning.event.is_none());
    let Some(lineage) = lineage.filter(|_| is_foreign || !here.has_metrics()) else {
        let machine = &here.catalog.machine;
        let cpu = if machine.cpu_name.is_empty() {
            &machine.cpuid
        } else {
            &machine.cpu_name
        };
        let raw = if names.iter().any(Name::is_raw) {
            "; its raw codes mean other events on other CPUs"
        } else {
            ""
        };
        let message =
            format!("The file does not name its CPU, and is read as from this one, {cpu}{raw}");
        return Ok(here.assuming(
            Note::new(NoteCode::AssumedCpu, message).with_fix(format!("if it is not, {WAY_OUT}")),
        ));
    };

    // The small cores of hybrid CPUs differ in their width.
    let is_usable = |name: &Name| {
        let bare = name.bare.trim_start_matches("cpu_core.");
        !name.event.contains("cpu_atom")
            && (name.role().is_some() || lineage.events.iter().any(|start| bare.starts_with(start)))
    };
    let message = format!(
        "The file is from {}; only the nodes that are the same on all of those are given",
        lineage.about
    );
    let mut binding = bind(open_model(lineage.model)?, &is_usable);
    binding.is_guess = true;
    Ok(binding.assuming(
        Note::new(NoteCode::AssumedCpu, message)
            .with_fix(format!("for all that its events allow, {WAY_OUT}")),
    ))
}

pub fn counts_only_note(binding: &Binding, job: &Job) -> Note {
    let unknown = binding
        .meanings
        .iter()
        .any(|meaning| meaning.event.is_none());
    let is_named = job.machine.model.is_some() || job.machine.machine.is_some();
    let metrics = job.wanted().metrics;
    let (what, options) = match &metrics[..] {
        [] => ("no node can".into(), "-l2".into()),
        _ => (
            format!("{} cannot", metrics.join(", ")),
            format!("-M {}", metrics.join(",")),
        ),
    };
    let fix = match binding.catalog.fetch_hint() {
        _ if unknown && !is_named => WAY_OUT.into(),
        Some(hint) if unknown => hint,
        _ if binding.catalog.machine.cores().is_empty() => {
            "perf has no events for a tree on a machine without counters; measure there with: tdstat -- COMMAND".into()
        }
        _ => format!("record the events that it takes: perf stat -e \"$(evgen {options} --perf)\""),
    };
    Note::new(
        NoteCode::CountsOnly,
        format!("The file gives counts, but {what} be computed from them"),
    )
    .with_fix(fix)
}
