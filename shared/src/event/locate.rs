//! The events that find something in the code: memory accesses, or the cause of a node.

use super::{Access, Event, Purpose, Request, Resolver, encode, syntax};
use crate::{
    Error, Result,
    catalog::{MemoryRecipe, SOFTWARE},
    machine::Pmu,
    record::{Note, NoteCode},
};

/// More would take turns on the counters of most CPUs.
const MOST_LOCATORS: usize = 4;

impl Resolver<'_> {
    /// What samples memory accesses on each PMU that can.
    pub fn memory(
        &self,
        access: Access,
        ldlat: Option<u32>,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<Request>> {
        if access == Access::Stores && ldlat.is_some() {
            return Err(Error::usage("a least latency applies to loads only"));
        }
        let mut pmus: Vec<_> = self.catalog.machine.cores();
        pmus.extend(self.catalog.machine.pmus.iter().filter(|pmu| !pmu.core));
        pmus.dedup_by(|a, b| a.family() == b.family());
        let mut requests = Vec::new();
        for pmu in pmus {
            if let Some(recipe) = &self.catalog.memory_recipe(pmu.family()) {
                requests.extend(
                    self.sampling()
                        .accesses(pmu, recipe, access, ldlat, notes)?,
                );
            }
        }
        if requests.is_empty() {
            let hint = if self.catalog.machine.guest {
                ", as is usual in a virtual machine"
            } else {
                ""
            };
            return Err(Error::unmeasurable(format!(
                "no PMU of this machine can sample memory accesses{hint}"
            )));
        }
        Ok(requests)
    }

    fn accesses(
        &self,
        pmu: &Pmu,
        recipe: &MemoryRecipe,
        access: Access,
        ldlat: Option<u32>,
        notes: &mut Vec<Note>,
    ) -> Result<Option<Request>> {
        let (name, terms) = match access {
            Access::Loads => ("mem-loads", &recipe.loads),
            Access::Stores => ("mem-stores", &recipe.stores),
        };
        let Some(terms) = terms else { return Ok(None) };
        let mut spec = syntax::Spec {
            text: name,
            prefix: Some(pmu.family()),
            ..Default::default()
        };
        for term in terms.split(',') {
            spec.add_term(term)?;
        }
        spec.label = spec.words.is_empty().then_some(name);
        let usual =
            Some(recipe.default_latency).filter(|&usual| usual > 0 && access == Access::Loads);
        let latency = ldlat
            .or(usual)
            .map(|cycles| latency_term(pmu, recipe, cycles))
            .transpose()?;
        spec.terms.extend(latency);
        let Some(base) = self.scope().bases(&spec)?.pop() else {
            return Ok(None);
        };
        let mut event = self.event(&spec, base, notes)?;
        let reason = |(term, cycles)| {
            format!("`{term}={cycles}`: only loads that take at least so many cycles")
        };
        event.reasons.extend(latency.map(reason));
        if recipe.loads == recipe.stores {
            notes.push(Note::new(
                NoteCode::AllOperations,
                format!("{} samples loads, stores and all else alike", pmu.name),
            ));
        }
        self.alone(event, notes).map(Some)
    }

    /// An event that is in no group of the user's. Some CPUs tell where sampled loads came from only under a leader.
    pub(super) fn alone(&self, event: Event, notes: &mut Vec<Note>) -> Result<Request> {
        let leader = || {
            let recipe = self.catalog.memory_recipe(&event.pmu)?;
            let loads = self.catalog.event(&event.pmu, &recipe.loads?)?;
            let config = encode::config_of(self.catalog.machine.pmu(&event.pmu)?, &loads.terms)?;
            recipe.leader.filter(|_| config[0] == event.attr.config[0])
        };
        let Some(name) = event.attr.period.and_then(|_| leader()) else {
            return Ok(Request {
                events: vec![event],
                grouped: false,
            });
        };
        let mut leader = self.one(&event.pmu, &name, notes)?;
        leader.attr.exclude = event.attr.exclude;
        Ok(Request {
            events: vec![leader, event],
            grouped: true,
        })
    }

    /// Event strings that locate a node in the code, from the nearest ancestor that has any.
    pub fn locators(&self, core: &str, node: &str) -> Vec<String> {
        let model = self.catalog.model(core);
        let named = |name: &str| model?.metric(name);
        let ancestors = std::iter::successors(named(node), |metric| named(metric.parent.as_ref()?));
        let last_resort = [if core == SOFTWARE {
            "cpu-clock"
        } else {
            "cycles"
        }
        .to_owned()];
        let lists = ancestors
            .take(u8::MAX.into())
            .map(|metric| &metric.sample_events[..])
            .chain([&last_resort[..]]);
        let events = lists
            .map(|names| self.sampleable(core, names))
            .find(|events| !events.is_empty());
        events
            .unwrap_or_default()
            .iter()
            .map(|event| event.short(self.catalog))
            .collect()
    }

    /// Those of `names` that this machine can sample, each once, the precise ones first.
    fn sampleable(&self, core: &str, names: &[String]) -> Vec<Event> {
        let mut events: Vec<Event> = Vec::new();
        for event in names
            .iter()
            .filter_map(|name| self.sampling().one(core, name, &mut Vec::new()).ok())
        {
            if events
                .iter()
                .all(|earlier| earlier.identity() != event.identity())
            {
                events.push(event);
            }
        }
        events.sort_by_key(|event| event.attr.precise_ip == 0);
        events.truncate(MOST_LOCATORS);
        events
    }

    fn sampling(&self) -> Self {
        Self {
            purpose: if self.purpose == Purpose::Count {
                Purpose::Sample(None)
            } else {
                self.purpose
            },
            ..*self
        }
    }
}

/// A PMU that announces its filter in `caps` takes steps of 128 cycles only.
fn latency_term<'a>(pmu: &Pmu, recipe: &'a MemoryRecipe, cycles: u32) -> Result<(&'a str, u64)> {
    let cause = match &recipe.latency_term {
        None => "cannot select loads by their latency",
        Some(term) if pmu.cap(term).is_some() && (cycles > 2048 || !cycles.is_multiple_of(128)) => {
            "takes a latency of 128 to 2048, in steps of 128"
        }
        Some(term) => return Ok((term, cycles.into())),
    };
    Err(Error::usage(format!("the PMU {} {cause}", pmu.family())))
}
