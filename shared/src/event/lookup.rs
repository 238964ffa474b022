//! Which PMUs an event is on, and what its name stands for there.

use super::{
    encode, generic,
    syntax::{Spec, excerpt, raw_config},
};
use crate::{
    Error, Result,
    catalog::{Catalog, EventDef, SOFTWARE, TOOL},
    glob::{Glob, is_glob},
    kernel::pmu_type,
    machine::Pmu,
};
use std::fs;

pub(super) const TRACEPOINT: &str = "tracepoint";

/// The core PMU's usual name. Generic events get it on a machine that has none.
const CPU: &str = "cpu";

/// What a name stands for, before terms and modifiers.
#[derive(Debug, Clone, Default)]
pub(super) struct Base<'a> {
    /// A PMU or a family.
    pub family: &'a str,
    /// The first box; None for the kernel's own events, which take no terms.
    pub pmu: Option<&'a Pmu>,
    pub type_id: u32,
    pub config: u64,
    /// With no name where the event was given by its terms alone.
    pub def: EventDef,
    /// The words of the spec that are flags, such as `edge`.
    pub flags: Vec<&'a str>,
}

/// Where a name is looked for.
#[derive(Clone, Copy)]
pub(super) struct NameLookup<'a> {
    pub catalog: &'a Catalog,
    /// The one core PMU that is meant, if not all are.
    pub core: Option<&'a str>,
}

impl<'a> NameLookup<'a> {
    /// A base for each PMU that has the event; none if its name is unknown.
    pub fn bases(self, spec: &Spec<'a>) -> Result<Vec<Base<'a>>> {
        let Some(prefix) = spec.prefix else {
            return Ok(spec
                .words
                .first()
                .map(|name| self.named(name))
                .unwrap_or_default());
        };
        if let Some(family) = self.family(prefix) {
            return Ok(self.within(family, &spec.words)?.into_iter().collect());
        }
        if is_glob(prefix) {
            let families = self.matching(prefix)?.into_iter();
            return families
                .filter_map(|family| self.within(family, &spec.words).transpose())
                .collect();
        }
        let mut bases = self.named(prefix);
        bases
            .iter_mut()
            .for_each(|base| base.flags.clone_from(&spec.words));
        if bases.is_empty() {
            Err(self.no_such_pmu(prefix))
        } else {
            Ok(bases)
        }
    }

    /// The machine's name for a PMU or family that a user names.
    pub fn family(self, name: &'a str) -> Option<&'a str> {
        let machine = &self.catalog.machine;
        let is = |own: &&str| {
            own.eq_ignore_ascii_case(name)
                || own
                    .strip_prefix("uncore_")
                    .is_some_and(|s| s.eq_ignore_ascii_case(name))
        };
        let pmus = || machine.pmus.iter();
        let only_core = || {
            self.core
                .or_else(|| self.cores().next().filter(|_| !machine.is_hybrid()))
        };
        ([SOFTWARE, TOOL]
            .into_iter()
            .chain(pmus().map(|pmu| pmu.name.as_str()))
            .find(is))
        .or_else(|| pmus().map(Pmu::family).find(is))
        .or_else(|| machine.pmu(name).map(|_| name))
        .or_else(|| only_core().filter(|_| name.eq_ignore_ascii_case(CPU)))
    }

    /// The families of which a glob matches every box, and the boxes that it matches of the others.
    fn matching(self, pattern: &str) -> Result<Vec<&'a str>> {
        let (glob, mut found) = (Glob::new(pattern)?, Vec::new());
        for boxes in self
            .catalog
            .machine
            .pmus
            .chunk_by(|a, b| a.family() == b.family())
        {
            let family = boxes[0].family();
            let names: Vec<_> = boxes
                .iter()
                .map(|pmu| &*pmu.name)
                .filter(|name| glob.matches_pmu(name))
                .collect();
            // `uncore_imc_*` also means a family's only box, which has no number.
            let is_whole = names.len() == boxes.len()
                || (!boxes[0].core && glob.matches_pmu(&format!("{family}_")));
            found.extend(if is_whole { vec![family] } else { names });
        }
        if found.is_empty() {
            Err(self.no_such_pmu(pattern))
        } else {
            Ok(found)
        }
    }

    fn cores(self) -> impl Iterator<Item = &'a str> {
        let cores = if self.core.is_none() {
            self.catalog.machine.cores()
        } else {
            Vec::new()
        };
        self.core
            .into_iter()
            .chain(cores.into_iter().map(|pmu| pmu.name.as_str()))
    }

    fn named(self, name: &'a str) -> Vec<Base<'a>> {
        let on_cores = || {
            self.cores()
                .filter_map(|core| self.on(core, name))
                .collect()
        };
        let without_core = || {
            self.cores()
                .next()
                .is_none()
                .then(|| self.generic(CPU, None, name))
                .flatten()
        };
        let elsewhere = || {
            let base = |def: EventDef| {
                self.listed(
                    self.first_box(&def.pmu).filter(|pmu| !pmu.core)?.family(),
                    def,
                )
            };
            self.catalog
                .find(name)
                .into_iter()
                .filter_map(base)
                .collect()
        };
        // A name cannot hold a `/` in perf's output, so ours put the PMU before a dot.
        let qualified = || {
            name.split_once('.')
                .and_then(|(pmu, name)| self.on(self.family(pmu)?, name))
        };
        // As in perf, a raw code belongs to the first kind of core.
        let raw = || self.raw(self.cores().next()?, name);
        let searches: [&dyn Fn() -> Vec<Base<'a>>; 4] = [
            &|| Vec::from_iter(self.on(SOFTWARE, name)),
            &on_cores,
            &|| {
                Vec::from_iter(
                    self.on(TOOL, name)
                        .or_else(without_core)
                        .or_else(raw)
                        .or_else(qualified),
                )
            },
            &elsewhere,
        ];
        let found = searches
            .iter()
            .map(|search| search())
            .find(|bases| !bases.is_empty());
        found.unwrap_or_else(|| Vec::from_iter(self.tracepoint(name)))
    }

    /// The event that `words` name between the slashes of `family`.
    fn within(self, family: &'a str, words: &[&'a str]) -> Result<Option<Base<'a>>> {
        let pmu = self.first_box(family);
        let is_flag = |word: &&str| {
            *word == "percore" || pmu.is_some_and(|pmu| encode::field(pmu, word).is_some())
        };
        let (flags, names): (Vec<_>, Vec<_>) = words.iter().copied().partition(is_flag);
        let base = match names[..] {
            [] => pmu.map(|pmu| plain(family, pmu)),
            [name] => self.on(family, name).or_else(|| self.raw(family, name)),
            [first, second, ..] => {
                let (first, second) = (excerpt(first), excerpt(second));
                return Err(Error::usage(format!(
                    "`{first}` and `{second}` are not both terms of the PMU {family}"
                )));
            }
        };
        Ok(base.map(|base| Base { flags, ..base }))
    }

    fn first_box(self, family: &str) -> Option<&'a Pmu> {
        let machine = &self.catalog.machine;
        machine
            .pmu(family)
            .or_else(|| machine.pmus.iter().find(|pmu| pmu.family() == family))
    }

    /// The event of this name on one PMU or family.
    pub fn on(self, family: &'a str, name: &str) -> Option<Base<'a>> {
        match family {
            SOFTWARE | TOOL => {
                let def = self.catalog.event(family, name)?;
                let config = encode::terms(&def.terms)
                    .find_map(|(_, value)| value)
                    .unwrap_or(0);
                let type_id = if family == TOOL {
                    u32::MAX
                } else {
                    pmu_type::SOFTWARE
                };
                Some(Base {
                    family,
                    type_id,
                    config,
                    def,
                    ..Base::default()
                })
            }
            _ => {
                let pmu = self.first_box(family)?;
                let listed = || self.listed(family, self.catalog.event(pmu.family(), name)?);
                pmu.core
                    .then(|| self.generic(family, Some(pmu), name))
                    .flatten()
                    .or_else(listed)
            }
        }
    }

    /// An event that belongs to one box, such as a memory channel's own counter, is on no other of its family.
    fn listed(self, family: &'a str, def: EventDef) -> Option<Base<'a>> {
        let pmu = self.first_box(family)?;
        if def.pmu == pmu.family() || def.pmu == family {
            return Some(Base {
                def,
                ..plain(family, pmu)
            });
        }
        let own = self
            .catalog
            .machine
            .pmu(&def.pmu)
            .filter(|_| family == pmu.family())?;
        Some(Base {
            def,
            ..plain(&own.name, own)
        })
    }

    /// Where sysfs tells a generic event's code, that is used: it means the same to every version of perf.
    fn generic(self, family: &'a str, pmu: Option<&'a Pmu>, name: &str) -> Option<Base<'a>> {
        let (type_id, name, config) = generic::find_hardware(name)?;
        let coded =
            pmu.zip(generic::find(&name).and_then(|event| event.coded(self.catalog, family)));
        if let Some((pmu, def)) = coded {
            return Some(Base {
                def: EventDef { name, ..def },
                ..plain(family, pmu)
            });
        }
        let extended_type = pmu
            .filter(|_| self.catalog.machine.is_hybrid())
            .map_or(0, Pmu::type_id);
        let (config, def) = (
            config | u64::from(extended_type) << 32,
            EventDef {
                name,
                ..EventDef::default()
            },
        );
        Some(Base {
            family,
            type_id,
            config,
            def,
            ..Base::default()
        })
    }

    fn raw(self, family: &'a str, word: &str) -> Option<Base<'a>> {
        Some(Base {
            config: raw_config(word)?,
            ..plain(family, self.first_box(family)?)
        })
    }

    fn tracepoint(self, name: &str) -> Option<Base<'a>> {
        let is_plain = |part: &str| {
            part.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        let (system, event) = name
            .split_once(':')
            .filter(|(system, event)| is_plain(system) && is_plain(event))?;
        let root = self.catalog.machine.root()?;
        let id = |mount| {
            fs::read_to_string(root.join(format!("sys/kernel/{mount}/events/{system}/{event}/id")))
                .ok()
        };
        let config = id("tracing")
            .or_else(|| id("debug/tracing"))?
            .trim()
            .parse()
            .ok()?;
        let def = EventDef {
            name: name.into(),
            period: 1,
            ..EventDef::default()
        };
        Some(Base {
            family: TRACEPOINT,
            type_id: pmu_type::TRACEPOINT,
            config,
            def,
            ..Base::default()
        })
    }

    fn no_such_pmu(self, name: &str) -> Error {
        let machine = &self.catalog.machine;
        let error = Error::usage(format!("this machine has no PMU `{}`", excerpt(name)));
        if name.eq_ignore_ascii_case(CPU) && machine.is_hybrid() {
            let cores: Vec<_> = self.cores().map(|core| format!("{core}/.../")).collect();
            return error.with_fix(format!(
                "it has several kinds of core: write {}",
                cores.join(" or ")
            ));
        }
        let mut families: Vec<_> = machine.pmus.iter().map(Pmu::family).collect();
        families.dedup();
        error.with_fix(format!("its PMUs are {}", families.join(", ")))
    }
}

fn plain<'a>(family: &'a str, pmu: &'a Pmu) -> Base<'a> {
    Base {
        family,
        pmu: Some(pmu),
        type_id: pmu.type_id(),
        ..Base::default()
    }
}
