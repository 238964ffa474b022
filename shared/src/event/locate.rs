//! The events that find something in the code: memory accesses, or the cause of a node.

use super::{Access, Event, Purpose, Request, Resolver, syntax};
use crate::{
    Error, Result,
    catalog::{Memory, SOFTWARE},
    machine::Pmu,
    record::Note,
};

/// More would take turns on the counters of most CPUs.
const MOST_LOCATORS: usize = 4;

impl Resolver<'_> {
    /// What samples memory accesses on each PMU that can.
    pub fn memory(&self, access: Access, ldlat: Option<u32>, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        if access == Access::Stores && ldlat.is_some() {
            return Err(Error::usage("a least latency applies to loads only"));
        }
        let mut pmus: Vec<_> = self.catalog.machine.cores();
        pmus.extend(self.catalog.machine.pmus.iter().filter(|pmu| !pmu.core));
        pmus.dedup_by(|a, b| a.family() == b.family());
        let mut requests = Vec::new();
        for pmu in pmus {
            if let Some(recipe) = &self.catalog.counters(pmu.family()).memory {
                requests.extend(self.sampling().accesses(pmu, recipe, access, ldlat, notes)?);
            }
        }
        if requests.is_empty() {
            let hint = if self.catalog.machine.guest { ", as is usual in a virtual machine" } else { "" };
            return Err(Error::unmeasurable(format!("no PMU of this machine can sample memory accesses{hint}")));
        }
        Ok(requests)
    }

    fn accesses(
        &self,
        pmu: &Pmu,
        recipe: &Memory,
        access: Access,
        ldlat: Option<u32>,
        notes: &mut Vec<Note>,
    ) -> Result<Option<Request>> {
        let (name, terms) = match access {
            Access::Loads => ("mem-loads", &recipe.loads),
            Access::Stores => ("mem-stores", &recipe.stores),
        };
        let mut spec = syntax::Spec { text: name, prefix: Some(pmu.family()), ..Default::default() };
        for term in terms.split(',') {
            spec.add_term(term)?;
        }
        if spec.words.iter().any(|alias| !pmu.event_files().contains_key(*alias)) {
            return Ok(None);
        }
        spec.label = spec.words.is_empty().then_some(name);
        let latency = ldlat.or(Some(recipe.latency).filter(|&usual| usual > 0 && access == Access::Loads));
        if let Some(latency) = latency {
            check_latency(pmu, recipe, latency)?;
            spec.terms.push((&recipe.latency_term, latency.into()));
        }
        let Some(base) = self.scope().bases(&spec)?.pop() else { return Ok(None) };
        let mut events = vec![self.event(&spec, base, notes)?];
        events[0].reasons.extend(latency.map(|cycles| {
            format!("`{}={cycles}`: only loads that take at least so many cycles", recipe.latency_term)
        }));
        if recipe.loads == recipe.stores {
            notes.push(Note::new("all-operations", format!("{} samples loads, stores and all else alike", pmu.name)));
        }
        if access == Access::Loads && pmu.event_files().contains_key(&recipe.leader) {
            events.insert(0, self.one(&pmu.name, &recipe.leader, notes)?);
        }
        Ok(Some(Request { grouped: events.len() > 1, events }))
    }

    /// Event strings that locate a node in the code, from the nearest ancestor that has any.
    pub fn locators(&self, core: &str, node: &str) -> Vec<String> {
        let metrics = self.catalog.model(core).map_or(&[][..], |model| &model.metrics);
        let named = |name: &str| metrics.iter().find(|metric| metric.name.eq_ignore_ascii_case(name));
        let ancestors = std::iter::successors(named(node), |metric| named(metric.parent.as_ref()?));
        let last_resort = [if core == SOFTWARE { "cpu-clock" } else { "cycles" }.to_owned()];
        let lists = ancestors.take(metrics.len()).map(|metric| &metric.sample_events[..]).chain([&last_resort[..]]);
        let events = lists.map(|names| self.sampleable(core, names)).find(|events| !events.is_empty());
        events.unwrap_or_default().iter().map(|event| event.short(self.catalog)).collect()
    }

    /// Those of `names` that this machine can sample, each once, the precise ones first.
    fn sampleable(&self, core: &str, names: &[String]) -> Vec<Event> {
        let mut events: Vec<Event> = Vec::new();
        for event in names.iter().filter_map(|name| self.sampling().one(core, name, &mut Vec::new()).ok()) {
            if events.iter().all(|earlier| earlier.identity() != event.identity()) {
                events.push(event);
            }
        }
        events.sort_by_key(|event| event.attr.precise_ip == 0);
        events.truncate(MOST_LOCATORS);
        events
    }

    fn sampling(&self) -> Self {
        Self { purpose: if self.purpose == Purpose::Count { Purpose::Sample(None) } else { self.purpose }, ..*self }
    }
}

/// A PMU that announces its filter in `caps` takes steps of 128 cycles only.
fn check_latency(pmu: &Pmu, recipe: &Memory, latency: u32) -> Result<()> {
    let cause = match pmu.cap(&recipe.latency_term) {
        _ if pmu.format(&recipe.latency_term).is_none() => "cannot select loads by their latency",
        Some(_) if latency > 2048 || !latency.is_multiple_of(128) => "takes a latency of 128 to 2048, in steps of 128",
        _ => return Ok(()),
    };
    Err(Error::usage(format!("the PMU {} {cause}", pmu.family())))
}
