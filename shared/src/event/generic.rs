//! The hardware events that the kernel names on every machine.

use super::{Privilege, Purpose, Resolver};
use crate::{
    catalog::{Catalog, EventDef},
    kernel::{Kernel, Options, PerfTarget, pmu_type},
    machine::parse_number,
};

/// An event with a config that the kernel fixes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Generic {
    /// The event's names, the usual one first.
    pub names: &'static [&'static str],
    config: u64,
    /// What a core PMU's `events` folder may call it.
    sysfs: &'static [&'static str],
    description: &'static str,
}

const fn generic(
    config: u64,
    names: &'static [&'static str],
    sysfs: &'static [&'static str],
    description: &'static str,
) -> Generic {
    Generic {
        names,
        config,
        sysfs,
        description,
    }
}

impl Generic {
    /// Returns the event's code on a core PMU, if sysfs tells it. The vendor's lists do not: they
    /// have events that a core lacks, and that count 0.
    pub(super) fn coded(&self, catalog: &Catalog, pmu: &str) -> Option<EventDef> {
        let machine = &catalog.machine;
        self.sysfs
            .iter()
            .filter(|alias| {
                machine.typical
                    || machine
                        .pmu(pmu)
                        .is_some_and(|pmu| pmu.event_files().has(alias))
            })
            .find_map(|alias| catalog.event(pmu, alias))
    }
}

pub(super) static HARDWARE_EVENTS: [Generic; 10] = [
    generic(
        0,
        &["cycles", "cpu-cycles"],
        &["cpu-cycles", "cpu_cycles"],
        "Core clock cycles while not halted",
    ),
    generic(
        1,
        &["instructions"],
        &["instructions", "inst_retired"],
        "Instructions retired",
    ),
    generic(
        2,
        &["cache-references"],
        &["cache-references", "l1d_cache"],
        "Accesses to a cache that the kernel picks",
    ),
    generic(
        3,
        &["cache-misses"],
        &["cache-misses", "l1d_cache_refill"],
        "Misses of that cache",
    ),
    generic(
        4,
        &["branches", "branch-instructions"],
        &["branch-instructions"],
        "Branches retired",
    ),
    generic(
        5,
        &["branch-misses"],
        &["branch-misses"],
        "Mispredicted branches",
    ),
    generic(
        6,
        &["bus-cycles"],
        &["bus-cycles", "bus_cycles"],
        "Cycles of the bus or crystal clock",
    ),
    generic(
        7,
        &["stalled-cycles-frontend", "idle-cycles-frontend"],
        &["stalled-cycles-frontend", "stall_frontend"],
        "Cycles in which the front end delivered nothing",
    ),
    generic(
        8,
        &["stalled-cycles-backend", "idle-cycles-backend"],
        &["stalled-cycles-backend", "stall_backend"],
        "Cycles in which the back end accepted nothing",
    ),
    generic(
        9,
        &["ref-cycles"],
        &["ref-cycles"],
        "Cycles at the nominal frequency while not halted",
    ),
];

/// The caches in the order of their ids, each with the operations that it has.
const CACHES: [(&str, &[usize]); 7] = [
    ("L1-dcache", &[0, 1, 2]),
    ("L1-icache", &[0, 2]),
    ("LLC", &[0, 1, 2]),
    ("dTLB", &[0, 1, 2]),
    ("iTLB", &[0]),
    ("branch", &[0]),
    ("node", &[0, 1, 2]),
];

/// For each operation, the endings for accesses and for misses.
const OPERATIONS: [[&str; 2]; 3] = [
    ["loads", "load-misses"],
    ["stores", "store-misses"],
    ["prefetches", "prefetch-misses"],
];

/// The words that perf takes for each part of a cache event's name, in the order of their ids.
const CACHE_SPELLINGS: [&[&str]; 7] = [
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "branches", "bpu", "btb", "bpc"],
    &["node"],
];
const OPERATION_SPELLINGS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &[
        "prefetch",
        "prefetches",
        "speculative-read",
        "speculative-load",
    ],
];
const RESULT_SPELLINGS: [&[&str]; 2] =
    [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

/// Returns the names and configs of the generic cache events, such as `LLC-load-misses`.
pub(super) fn cache_events() -> impl Iterator<Item = (String, u64)> {
    CACHES
        .iter()
        .zip(0..)
        .flat_map(|(&(cache, operations), id)| {
            operations.iter().flat_map(move |&operation| {
                // The config has a byte each for the cache, the operation, and accesses or misses.
                OPERATIONS[operation]
                    .iter()
                    .zip(0..)
                    .map(move |(&ending, result): (_, u64)| {
                        let config = id | (operation as u64) << 8 | result << 16;
                        ([cache, "-", ending].concat(), config)
                    })
            })
        })
}

/// Returns the generic hardware event of this name.
pub(super) fn find(name: &str) -> Option<&'static Generic> {
    HARDWARE_EVENTS
        .iter()
        .find(|event| event.names.iter().any(|own| own.eq_ignore_ascii_case(name)))
}

/// Returns the attr type, the usual name and the config of a generic hardware or cache event.
pub(super) fn find_hardware(name: &str) -> Option<(u32, String, u64)> {
    if let Some(event) = find(name) {
        return Some((pmu_type::HARDWARE, event.names[0].into(), event.config));
    }

    let (type_id, config) = match name.split_once('=') {
        Some(("legacy-hardware-config", config)) => (pmu_type::HARDWARE, parse_number(config)?),
        Some(("legacy-cache-config", config)) => (pmu_type::CACHE, parse_number(config)?),
        _ => (pmu_type::CACHE, parse_cache_event(name)?),
    };
    Some((type_id, generic_name(type_id, config)?, config))
}

/// Returns the config for `CACHE[-OPERATION][-RESULT]`, whose last two parts may come in either
/// order. Without them, it is the accesses by loads.
fn parse_cache_event(name: &str) -> Option<u64> {
    let (cache, mut rest) = strip_part(name, &CACHE_SPELLINGS)?;
    let mut operation = None;
    let mut result = None;

    while let Some(text) = rest {
        let (part, spellings) = match strip_part(text, &OPERATION_SPELLINGS) {
            Some(_) => (&mut operation, &OPERATION_SPELLINGS[..]),
            None => (&mut result, &RESULT_SPELLINGS[..]),
        };
        let (id, after) = strip_part(text, spellings).filter(|_| part.is_none())?;
        *part = Some(id);
        rest = after;
    }
    Some(cache | operation.unwrap_or(0) << 8 | result.unwrap_or(0) << 16)
}

/// Returns the id of the part that `text` begins with, and what follows its `-` if it has one.
fn strip_part<'a>(text: &'a str, spellings: &[&[&str]]) -> Option<(u64, Option<&'a str>)> {
    for (words, id) in spellings.iter().zip(0..) {
        for word in *words {
            if let Some((head, rest)) = text.split_at_checked(word.len())
                && head.eq_ignore_ascii_case(word)
                && (rest.is_empty() || rest.starts_with('-'))
            {
                return Some((id, rest.strip_prefix('-')));
            }
        }
    }
    None
}

/// Returns the usual name of the generic hardware or cache event with this attr type and config.
pub fn generic_name(type_id: u32, config: u64) -> Option<String> {
    match type_id {
        pmu_type::HARDWARE => HARDWARE_EVENTS
            .iter()
            .find(|event| event.config == config)
            .map(|event| event.names[0].into()),
        pmu_type::CACHE => cache_events().find_map(|(name, own)| (own == config).then_some(name)),
        _ => None,
    }
}

/// Returns the generic events of a core PMU that its `events` folder does not list under their
/// usual names.
pub fn generic_events(catalog: &Catalog, pmu: &str) -> Vec<EventDef> {
    let Some(core) = catalog.machine.pmu(pmu).filter(|pmu| pmu.core) else {
        return Vec::new();
    };

    let mut events = Vec::new();
    for event in &HARDWARE_EVENTS {
        let name = event.names[0];
        if !core.event_files().has(name)
            && let Some(coded) = event.coded(catalog, pmu)
        {
            events.push(EventDef {
                name: name.into(),
                description: event.description.into(),
                ..coded
            });
        }
    }

    let description = "A generic cache event, whose code the kernel picks if this CPU has one";
    events.extend(cache_events().map(|(name, _)| EventDef {
        name,
        description: description.into(),
        ..EventDef::default()
    }));

    for event in &mut events {
        event.pmu = pmu.into();
        event.source = "kernel".into();
    }
    events
}

/// Tells whether `name` is a generic event for which the running kernel has no code on that PMU. No
/// file says so, and the event is opened to find out.
pub fn is_unmapped(kernel: &dyn Kernel, catalog: &Catalog, pmu: &str, name: &str) -> bool {
    if catalog.machine.root().is_none() {
        return false;
    }

    let resolver = Resolver {
        catalog,
        purpose: Purpose::Count,
        privilege: Privilege {
            user: true,
            kernel: false,
        },
    };
    let attr = match resolver.one(pmu, name, &mut Vec::new()) {
        Ok(event) if event.is_generic() => event.attr,
        _ => return false,
    };

    let opened = kernel.open(&[attr], PerfTarget::THIS_THREAD, &Options::default());
    opened.is_err_and(|refusal| {
        matches!(
            refusal.error.raw_os_error(),
            Some(libc::ENOENT | libc::EINVAL)
        )
    })
}
