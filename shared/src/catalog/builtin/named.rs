//! A typical machine with the CPU that `--model` names.

use super::{
    block::{Block, Library},
    cpus::{Cpu, CpuId},
    events,
};
use crate::{
    Error, Result,
    error::nearest,
    kernel::pmu_type,
    machine::Machine,
    record::{self, CpuPlace, Note, NoteCode},
};
use std::collections::BTreeMap;

const CPUS_PER_KIND: u32 = 8;

/// The kernel numbers the other PMUs as it finds them, from about here.
const FIRST_FREE_TYPE: u32 = 10;

/// A typical machine for a CPU's name or id. A note tells of a stepping that had to be assumed.
pub fn machine_named(library: &Library, name: &str, notes: &mut Vec<Note>) -> Result<Machine> {
    let (cpu, id) = identify(library, name.trim(), notes).ok_or_else(|| unknown(library, name))?;
    let cpu_block = library.block(cpu.source.name());
    let pmus = typical_pmus(library, &cpu_block, &id);

    let core_kinds = pmus.iter().filter(|pmu| pmu.core).count();
    let count = CPUS_PER_KIND * core_kinds.max(1) as u32;
    let smt = cpu_block.setting("smt").is_some();
    // Only the first kind of core has two threads.
    let core_of = |cpu| {
        if smt && cpu < CPUS_PER_KIND {
            cpu / 2
        } else {
            cpu
        }
    };

    let machine = record::Machine {
        cpuid: id.spelled(),
        cpu: cpu.title.into(),
        cpus: format!("0-{}", count - 1),
        smt,
        // Most distributions turn it on, and a plan that allows for it runs without it too.
        nmi_watchdog: true,
        paranoid: -1,
        topology: (0..count)
            .map(|cpu| CpuPlace {
                cpu,
                core: core_of(cpu),
                ..Default::default()
            })
            .collect(),
        ..Default::default()
    };

    let mut machine = Machine::from_snapshot(machine, pmus)?;
    machine.typical = true;
    Ok(machine)
}

/// The software PMU, one PMU for each kind of core, and one box of each other family.
fn typical_pmus(library: &Library, cpu_block: &Block, id: &CpuId) -> Vec<record::Pmu> {
    let blocks: Vec<_> = Cpu::matching(library, id)
        .iter()
        .map(|cpu| library.block(cpu.source.name()))
        .collect();
    let cores = blocks
        .iter()
        .map(|block| block.all("core"))
        .find(|cores| !cores.is_empty())
        .unwrap_or_default();

    let mut pmus = vec![record::Pmu {
        name: "software".into(),
        type_id: pmu_type::SOFTWARE,
        ..Default::default()
    }];
    let mut free_types = FIRST_FREE_TYPE..;

    for (&(name, choices), kind) in cores.iter().zip(0..) {
        // The last choice is the one that assumes least.
        let block = library.block(choices.rsplit(' ').next().unwrap_or_default());
        let type_id = if kind == 0 && name.starts_with("cpu") {
            pmu_type::RAW
        } else {
            free_types.next().unwrap_or_default()
        };
        let first_cpu = kind * CPUS_PER_KIND;
        pmus.push(record::Pmu {
            core: true,
            cpus: format!("{first_cpu}-{}", first_cpu + CPUS_PER_KIND - 1),
            ..pmu(&block, name, type_id)
        });
    }

    for ((name, block), type_id) in cpu_block.all("pmu").into_iter().zip(free_types) {
        pmus.push(pmu(&library.block(block), name, type_id));
    }
    pmus
}

/// The CPU that a name or an id means, and its whole id.
fn identify(library: &Library, name: &str, notes: &mut Vec<Note>) -> Option<(Cpu, CpuId<'static>)> {
    let plain = |name: &str| name.replace(['-', '_', ' '], "").to_ascii_lowercase();
    let wanted = plain(name.rsplit('/').next()?);
    let mut known = Cpu::all(library).filter(|cpu| !cpu.is_fallback());
    if let Some(cpu) = known.find(|cpu| cpu.source.names().any(|own| plain(own) == wanted)) {
        return Some((cpu, cpu.typical_id()));
    }

    let given = CpuId::parse(name).filter(|id| (2..=3).contains(&id.numbers.len()))?;
    let cpu = Cpu::matching(library, &given)
        .into_iter()
        .find(|cpu| !cpu.is_fallback())?;

    let mut id = cpu.typical_id();
    if let Some(&stepping) = id.numbers.get(given.numbers.len()) {
        id.numbers = [&given.numbers[..], &[stepping]].concat();
        let message = format!(
            "{name} needs a stepping: taking {} ({})",
            id.spelled(),
            cpu.title
        );
        notes.push(
            Note::new(NoteCode::AssumedStepping, message)
                .with_fix("add the stepping of /proc/cpuinfo, in hex"),
        );
    } else {
        id.numbers = given.numbers;
    }
    Some((cpu, id))
}

fn unknown(library: &Library, name: &str) -> Error {
    let wanted: String = name.chars().take(60).collect();
    let names = Cpu::all(library)
        .filter(|cpu| !cpu.is_fallback())
        .flat_map(|cpu| cpu.source.names());
    Error::usage(format!(
        "unknown CPU model `{wanted}`{}",
        nearest(&wanted, names)
    ))
    .with_fix(
        "give a name such as spr, zen5 or neoverse-v2, a CPUID such as GenuineIntel-6-8F, \
             or an Arm MIDR",
    )
}

/// What sysfs would show of the PMU that a block describes.
fn pmu(block: &Block, name: &str, type_id: u32) -> record::Pmu {
    let is_per_task = block.setting("per-task").is_some();
    record::Pmu {
        name: name.into(),
        type_id,
        core: false,
        cpus: if is_per_task { "" } else { "0" }.into(),
        caps: files(block, "cap"),
        formats: files(block, "format"),
        events: event_files(block, name),
    }
}

/// One file for each line of a keyword.
fn files(block: &Block, keyword: &str) -> BTreeMap<String, String> {
    block
        .all(keyword)
        .into_iter()
        .map(|(key, value)| (key.into(), block.text(value)))
        .collect()
}

fn event_files(block: &Block, family: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for (name, _) in block.all("alias") {
        let Some(event) = events::read(block, "alias", name, family) else {
            continue;
        };
        if let Some(scale) = event.scale {
            files.insert(format!("{name}.scale"), format!("{scale:e}"));
        }
        if !event.unit.is_empty() {
            files.insert(format!("{name}.unit"), event.unit);
        }
        files.insert(event.name, event.terms);
    }
    files
}
