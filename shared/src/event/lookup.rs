//! Finds which PMUs an event is on, and what its name stands for there.

use super::{
    encode, generic,
    syntax::{Spec, excerpt, raw_config},
    tracepoints,
};
use crate::{
    Error, Result,
    catalog::{Catalog, EventDef, SOFTWARE, TOOL},
    glob::{Glob, is_glob},
    kernel::pmu_type,
    machine::{Pmu, parse_number},
};

const TRACEPOINT: &str = "tracepoint";

/// The core PMU's usual name. Generic events get it on a machine that has none.
const CPU: &str = "cpu";

/// What a name stands for, before terms and modifiers.
#[derive(Debug, Clone, Default)]
pub(super) struct BaseEvent<'a> {
    /// A PMU or a family.
    pub family: &'a str,
    /// The family's first box. The kernel's own events have none, and take no terms.
    pub pmu: Option<&'a Pmu>,
    pub type_id: u32,
    pub config: u64,
    /// The catalog's entry, which has no name where the event was given by its terms alone.
    pub def: EventDef,
    /// The words of the spec that are flags, such as `edge`.
    pub flags: Vec<&'a str>,
}

impl<'a> BaseEvent<'a> {
    /// Makes the event of a PMU that has no name and no field set.
    fn blank(family: &'a str, pmu: &'a Pmu) -> Self {
        Self {
            family,
            pmu: Some(pmu),
            type_id: pmu.type_id(),
            ..Self::default()
        }
    }

    /// Tells whether the event needs no counter, so that a group of any PMU can hold it.
    pub fn joins_any_group(&self) -> bool {
        match self.pmu {
            Some(pmu) => !pmu.core && !pmu.is_uncore(),
            None => [SOFTWARE, TRACEPOINT].contains(&self.family),
        }
    }
}

/// Where a name is looked for.
#[derive(Clone, Copy)]
pub(super) struct NameLookup<'a> {
    pub catalog: &'a Catalog,
    /// The one core PMU that is meant, if not all are.
    pub core: Option<&'a str>,
}

impl<'a> NameLookup<'a> {
    /// Returns what a spec names on each PMU that has it, or nothing if the name is unknown.
    pub fn bases(self, spec: &Spec<'a>) -> Result<Vec<BaseEvent<'a>>> {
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

        // The prefix is then an event that takes terms, as in `cycles/period=1000/`.
        let mut bases = self.named(prefix);
        if bases.is_empty() {
            return Err(self.no_such_pmu(prefix));
        }
        for base in &mut bases {
            base.flags.clone_from(&spec.words);
        }
        Ok(bases)
    }

    /// Returns the machine's name for a PMU or family that a user names.
    pub fn family(self, name: &'a str) -> Option<&'a str> {
        let machine = &self.catalog.machine;
        let mut known = [SOFTWARE, TOOL]
            .into_iter()
            .chain(machine.pmus.iter().map(|pmu| pmu.name.as_str()))
            .chain(machine.pmus.iter().map(Pmu::family));
        if let Some(found) = known.find(|known| is_name_for(name, known)) {
            return Some(found);
        }
        if machine.pmu(name).is_some() {
            return Some(name);
        }

        // `cpu` stands for the core PMU of any name, if just one can be meant.
        let is_any_core = [CPU, "default_core"]
            .iter()
            .any(|core| name.eq_ignore_ascii_case(core));
        if is_any_core && (self.core.is_some() || !machine.is_hybrid()) {
            return self.cores().next();
        }
        None
    }

    /// Returns the families of which a glob matches every box, and the boxes that it matches of
    /// the others.
    fn matching(self, pattern: &str) -> Result<Vec<&'a str>> {
        let glob = Glob::new(pattern)?;
        let pmus = &self.catalog.machine.pmus;

        let mut found = Vec::new();
        for boxes in pmus.chunk_by(|a, b| a.family() == b.family()) {
            let family = boxes[0].family();
            let names: Vec<_> = boxes
                .iter()
                .map(|pmu| &*pmu.name)
                .filter(|name| glob.matches_pmu(name))
                .collect();
            // `uncore_imc_*` also means a family's only box, which has no number.
            let is_whole = names.len() == boxes.len()
                || (!boxes[0].core && glob.matches_pmu(&format!("{family}_")));
            if is_whole {
                found.push(family);
            } else {
                found.extend(names);
            }
        }

        if found.is_empty() {
            return Err(self.no_such_pmu(pattern));
        }
        Ok(found)
    }

    /// Returns the names of the core PMUs that are meant.
    fn cores(self) -> impl Iterator<Item = &'a str> {
        let all = match self.core {
            Some(_) => Vec::new(),
            None => self.catalog.machine.cores(),
        };
        let all = all.into_iter().map(|pmu| pmu.name.as_str());
        self.core.into_iter().chain(all)
    }

    /// Looks up a name that has no PMU before it. The first kind of event that has it wins.
    fn named(self, name: &'a str) -> Vec<BaseEvent<'a>> {
        if let Some(software) = self.on(SOFTWARE, name) {
            return vec![software];
        }

        let on_cores: Vec<_> = self
            .cores()
            .filter_map(|core| self.on(core, name))
            .collect();
        if !on_cores.is_empty() {
            return on_cores;
        }

        let single = self
            .on(TOOL, name)
            .or_else(|| self.generic_or_raw(name))
            .or_else(|| self.qualified(name))
            .or_else(|| self.numbered(name));
        if let Some(single) = single {
            return vec![single];
        }

        let on_other_pmus = self.on_other_pmus(name);
        if !on_other_pmus.is_empty() {
            return on_other_pmus;
        }
        Vec::from_iter(self.tracepoint(name))
    }

    /// Looks up a raw code, which as in perf belongs to the first kind of core. With no core PMU,
    /// it looks up a generic event instead.
    fn generic_or_raw(self, name: &str) -> Option<BaseEvent<'a>> {
        match self.cores().next() {
            Some(core) => self.raw(core, name),
            None => self.generic(CPU, None, name),
        }
    }

    /// Looks up `PMU.NAME`. A name in perf's output cannot hold a `/`, so ours have a dot.
    fn qualified(self, name: &'a str) -> Option<BaseEvent<'a>> {
        let (pmu, name) = name.split_once('.')?;
        self.on(self.family(pmu)?, name)
    }

    /// Looks up `TYPE:CONFIG`, the two numbers of an attr.
    fn numbered(self, name: &str) -> Option<BaseEvent<'a>> {
        let (type_id, config) = name.split_once(':')?;
        let type_id = u32::try_from(parse_number(type_id)?).ok()?;
        let config = parse_number(config)?;

        if let Some(name) = generic::generic_name(type_id, config) {
            return self.on(self.cores().next()?, &name);
        }
        if type_id == pmu_type::SOFTWARE {
            let events = self.catalog.events(SOFTWARE);
            let mut bases = events.iter().filter_map(|def| self.on(SOFTWARE, &def.name));
            return bases.find(|base| base.config == config);
        }

        let mut pmus = self.catalog.machine.pmus.iter();
        let pmu = pmus.find(|pmu| pmu.type_id() == type_id)?;
        Some(BaseEvent {
            config,
            ..BaseEvent::blank(&pmu.name, pmu)
        })
    }

    /// Looks up a name on the PMUs that are not a core's.
    fn on_other_pmus(self, name: &str) -> Vec<BaseEvent<'a>> {
        let mut bases = Vec::new();
        for def in self.catalog.find(name) {
            if let Some(pmu) = self.first_box(&def.pmu)
                && !pmu.core
            {
                bases.extend(self.listed(pmu.family(), def));
            }
        }
        bases
    }

    /// Looks up the event that `words` name between the slashes of `family`.
    fn within(self, family: &'a str, words: &[&'a str]) -> Result<Option<BaseEvent<'a>>> {
        let pmu = self.first_box(family);
        let (flags, names): (Vec<_>, Vec<_>) = words.iter().copied().partition(|&word| {
            word == "percore" || pmu.is_some_and(|pmu| encode::field(pmu, word).is_some())
        });

        let base = match names[..] {
            [] => pmu.map(|pmu| BaseEvent::blank(family, pmu)),
            [name] => self.on(family, name).or_else(|| self.raw(family, name)),
            [first, second, ..] => {
                let first = excerpt(first);
                let second = excerpt(second);
                return Err(Error::usage(format!(
                    "`{first}` and `{second}` are not both terms of the PMU {family}"
                )));
            }
        };
        Ok(base.map(|base| BaseEvent { flags, ..base }))
    }

    fn first_box(self, family: &str) -> Option<&'a Pmu> {
        let machine = &self.catalog.machine;
        machine
            .pmu(family)
            .or_else(|| machine.pmus.iter().find(|pmu| pmu.family() == family))
    }

    /// Looks up a name on one PMU or family.
    pub fn on(self, family: &'a str, name: &str) -> Option<BaseEvent<'a>> {
        match family {
            SOFTWARE => self.on_pseudo_pmu(family, pmu_type::SOFTWARE, name),
            TOOL => self.on_pseudo_pmu(family, u32::MAX, name),
            _ => {
                let pmu = self.first_box(family)?;
                if pmu.core
                    && let Some(generic) = self.generic(family, Some(pmu), name)
                {
                    return Some(generic);
                }
                self.listed(family, self.catalog.event(pmu.family(), name)?)
            }
        }
    }

    /// Looks up a software or tool event, whose config is just a number.
    fn on_pseudo_pmu(self, family: &'a str, type_id: u32, name: &str) -> Option<BaseEvent<'a>> {
        let def = self.catalog.event(family, name)?;
        let config = encode::terms(&def.terms).find_map(|(_, value)| value);
        Some(BaseEvent {
            family,
            type_id,
            config: config.unwrap_or(0),
            def,
            ..BaseEvent::default()
        })
    }

    /// Places a catalog's event on `family`. One that belongs to a single box, such as a memory
    /// channel's own counter, is on no other box.
    fn listed(self, family: &'a str, def: EventDef) -> Option<BaseEvent<'a>> {
        let pmu = self.first_box(family)?;
        let blank = if def.pmu == pmu.family() || def.pmu == family {
            BaseEvent::blank(family, pmu)
        } else if family == pmu.family() {
            let own_box = self.catalog.machine.pmu(&def.pmu)?;
            BaseEvent::blank(&own_box.name, own_box)
        } else {
            return None;
        };
        Some(BaseEvent { def, ..blank })
    }

    /// Looks up a generic event. Where sysfs tells its code, that is used, since it means the same
    /// to every version of perf.
    fn generic(self, family: &'a str, pmu: Option<&'a Pmu>, name: &str) -> Option<BaseEvent<'a>> {
        let (type_id, name, mut config) = generic::find_hardware(name)?;

        if let Some(pmu) = pmu {
            let coded = generic::find(&name).and_then(|event| event.coded(self.catalog, family));
            if let Some(def) = coded {
                return Some(BaseEvent {
                    def: EventDef { name, ..def },
                    ..BaseEvent::blank(family, pmu)
                });
            }
            if self.catalog.machine.is_hybrid() {
                // The upper half of the config tells the kernel which kind of core is meant.
                config |= u64::from(pmu.type_id()) << 32;
            }
        }

        Some(BaseEvent {
            family,
            type_id,
            config,
            def: EventDef {
                name,
                ..EventDef::default()
            },
            ..BaseEvent::default()
        })
    }

    fn raw(self, family: &'a str, word: &str) -> Option<BaseEvent<'a>> {
        Some(BaseEvent {
            config: raw_config(word)?,
            ..BaseEvent::blank(family, self.first_box(family)?)
        })
    }

    fn tracepoint(self, name: &str) -> Option<BaseEvent<'a>> {
        let config = tracepoints::id(&self.catalog.machine, name)?;
        let def = EventDef {
            name: name.into(),
            period: 1,
            ..EventDef::default()
        };
        Some(BaseEvent {
            family: TRACEPOINT,
            type_id: pmu_type::TRACEPOINT,
            config,
            def,
            ..BaseEvent::default()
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

/// Tells whether a user's `name` means the PMU or family `known`, whose `uncore_` may be left out.
fn is_name_for(name: &str, known: &str) -> bool {
    let short = known.strip_prefix("uncore_").unwrap_or(known);
    known.eq_ignore_ascii_case(name) || short.eq_ignore_ascii_case(name)
}
