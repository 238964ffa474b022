//! Which CPU a CPUID means, and which block describes each of its PMUs.

use super::block::{Block, BlockText, Library, first_word, hex, hex_ranges};
use crate::{
    catalog::{SOFTWARE, TOOL},
    machine::{Machine, Pmu},
};
use std::cmp::Reverse;

/// What stands for the vendor in the pattern of a MIDR.
const ARM: &str = "Arm";

/// A CPUID as patterns see it: family, model and stepping, or a MIDR's implementer, part and
/// revision.
#[derive(Debug, Clone, Default)]
pub struct CpuId<'a> {
    pub vendor: &'a str,
    pub numbers: Vec<u64>,
}

impl<'a> CpuId<'a> {
    /// Reads `GenuineIntel-6-8F-8`, or a MIDR in hex.
    pub fn parse(cpuid: &'a str) -> Option<Self> {
        if let Some(midr) = cpuid
            .strip_prefix("0x")
            .or_else(|| cpuid.strip_prefix("0X"))
        {
            let midr = u32::try_from(hex(midr)?).ok().map(u64::from)?;
            let revision = midr >> 16 & 0xf0 | midr & 0xf;
            return Some(Self {
                vendor: ARM,
                numbers: vec![midr >> 24, midr >> 4 & 0xfff, revision],
            });
        }
        let mut fields = cpuid.split('-');
        Some(Self {
            vendor: fields.next()?,
            numbers: fields.map(hex).collect::<Option<_>>()?,
        })
    }

    /// The id as perf spells it.
    pub fn spelled(&self) -> String {
        match self.numbers[..] {
            [implementer, part, ref rest @ ..] if self.vendor == ARM => {
                let revision = rest.first().copied().unwrap_or(0);
                let variant = (revision & 0xf0) << 16;
                let midr = implementer << 24 | variant | 0xf << 16 | part << 4 | revision & 0xf;
                format!("{midr:#018x}")
            }
            _ => self
                .numbers
                .iter()
                .fold(self.vendor.into(), |text, number| {
                    format!("{text}-{number:X}")
                }),
        }
    }
}

/// A block that starts with a `cpu` line.
#[derive(Debug, Clone, Copy)]
pub struct Cpu {
    pub source: BlockText,
    pattern: &'static str,
    pub title: &'static str,
}

impl Cpu {
    /// Every CPU that the library knows.
    pub fn all(library: &Library) -> impl Iterator<Item = Self> {
        library.sources.iter().filter_map(|&source| {
            let (pattern, title) = first_word(source.opening("cpu")?);
            Some(Self {
                source,
                pattern,
                title,
            })
        })
    }

    /// The CPUs whose pattern allows `id`, the most specific first.
    pub fn matching(library: &Library, id: &CpuId) -> Vec<Self> {
        let mut cpus: Vec<_> = Self::all(library).filter(|cpu| cpu.matches(id)).collect();
        cpus.sort_by_key(|cpu| Reverse(cpu.pattern.matches('-').count()));
        cpus
    }

    fn matches(self, id: &CpuId) -> bool {
        let mut fields = self.pattern.split(['-']);
        let allows = |(field, number)| {
            hex_ranges(field).any(|(first, last)| (first..=last).contains(number))
        };
        fields
            .next()
            .is_some_and(|vendor| vendor.eq_ignore_ascii_case(id.vendor))
            && fields.zip(&id.numbers).all(allows)
    }

    /// An id that the pattern allows, from the first value of each field.
    pub fn typical_id(self) -> CpuId<'static> {
        let mut fields = self.pattern.split(['-']);
        let vendor = fields.next().unwrap_or_default();
        CpuId {
            vendor,
            numbers: fields
                .filter_map(|field| Some(hex_ranges(field).next()?.0))
                .collect(),
        }
    }

    /// Whether it stands for all of a vendor's CPUs that have no block of their own.
    pub fn is_fallback(self) -> bool {
        !self.pattern.contains('-')
    }
}

fn cpus_of(library: &Library, cpuid: &str) -> Vec<Cpu> {
    CpuId::parse(cpuid)
        .map(|id| Cpu::matching(library, &id))
        .unwrap_or_default()
}

/// A name for people of the Arm core that has this MIDR, since Linux gives none.
pub fn title_of_midr(midr: &str) -> Option<String> {
    CpuId::parse(midr).filter(|id| id.vendor == ARM && !id.numbers.is_empty())?;
    let cpus = cpus_of(&super::library(), midr);
    Some(match cpus.iter().find(|cpu| !cpu.is_fallback()) {
        Some(cpu) => format!("Arm {}", cpu.title),
        None => format!("An Arm core (MIDR {midr})"),
    })
}

/// The block that describes a PMU family on a machine; empty if there is none.
pub fn block_for(library: &Library, machine: &Machine, family: &str) -> Block {
    if [SOFTWARE, TOOL].contains(&family) {
        return library.block(family);
    }
    if let Some(pmu) = machine.pmu(family).filter(|pmu| pmu.core) {
        return core_block(library, machine, pmu);
    }

    // A CPU may name a block of its own for a PMU, in place of the one that all CPUs share.
    if let Some(cpu) = cpus_of(library, &machine.cpuid).first()
        && let Some(name) = library.block(cpu.source.name()).get("pmu", family)
    {
        return library.block(name);
    }
    library.block(family)
}

/// The block of a core PMU. Its `$cpu` is the CPU's short name, such as `spr`, or else its id.
fn core_block(library: &Library, machine: &Machine, pmu: &Pmu) -> Block {
    let cpuid = machine.cpuid_of(pmu);
    let cpus = cpus_of(library, &cpuid);
    let name = cpus
        .iter()
        .find_map(|&cpu| core_block_name(library, cpu, machine, pmu))
        .unwrap_or("any-core");
    let mut block = library.block(name);

    let known = cpus.first().filter(|cpu| !cpu.is_fallback());
    block.define("cpu", known.map_or(cpuid, |cpu| cpu.source.name().into()));
    if let Some(width) = pmu.cap("slots").filter(|&width| width > 0) {
        block.define("width", width.to_string());
    }
    block
}

/// The first of the blocks that a CPU offers for a core PMU whose needs that PMU meets.
fn core_block_name(
    library: &Library,
    cpu: Cpu,
    machine: &Machine,
    pmu: &Pmu,
) -> Option<&'static str> {
    let cpu = library.block(cpu.source.name());
    let cores = cpu.all("core");
    let (_, choices) = match cores.iter().find(|(name, _)| *name == pmu.name) {
        Some(core) => core,
        // Arm's names vary. A hybrid CPU has a plain `cpu` in a guest or with its small cores off.
        None if cores.len() == 1 || !machine.is_hybrid() => cores.first()?,
        None => return None,
    };

    choices
        .split(' ')
        .filter_map(|name| library.source(name))
        .find(|&source| meets_needs(pmu, source))
        .map(BlockText::name)
}

/// Whether a PMU has every event and capability on a block's `needs` line.
fn meets_needs(pmu: &Pmu, source: BlockText) -> bool {
    let Some(needs) = source.opening("needs") else {
        return true;
    };
    needs
        .split(' ')
        .all(|need| match need.strip_prefix("caps/") {
            Some(cap) => pmu.cap(cap).is_some_and(|value| value > 0),
            None => pmu.event_files().has(need),
        })
}
