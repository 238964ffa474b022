//! The events that find something in the code: memory accesses, or the cause of a node.

use super::{Access, Event, Purpose, Request, Resolver, encode, syntax};
use crate::{
    Error, Result,
    catalog::{MemoryRecipe, SOFTWARE},
    machine::Pmu,
    record::{Note, NoteCode},
};

/// The most events that locate one node. More would take turns on the counters of most CPUs.
const MOST_LOCATORS: usize = 4;

impl Resolver<'_> {
    /// Returns the requests that sample memory accesses, on each PMU that can. `ldlat` is the least
    /// latency of a load, in cycles. Fails if no PMU can.
    pub fn memory(
        &self,
        access: Access,
        ldlat: Option<u32>,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<Request>> {
        if access == Access::Stores && ldlat.is_some() {
            return Err(Error::usage("a least latency applies to loads only"));
        }

        let mut pmus = self.catalog.machine.cores();
        pmus.extend(self.catalog.machine.pmus.iter().filter(|pmu| !pmu.core));
        pmus.dedup_by(|a, b| a.family() == b.family());

        let sampling = self.sampling();
        let mut requests = Vec::new();
        for pmu in pmus {
            if let Some(recipe) = &self.catalog.memory_recipe(pmu.family()) {
                requests.extend(sampling.accesses(pmu, recipe, access, ldlat, notes)?);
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

    /// Returns the request that samples one kind of access on one PMU, if it has the event.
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
        if spec.words.is_empty() {
            spec.label = Some(name);
        }

        let latency = match ldlat {
            Some(cycles) => Some(latency_term(pmu, recipe, cycles)?),
            None if access == Access::Loads && recipe.default_latency > 0 => {
                Some(latency_term(pmu, recipe, recipe.default_latency)?)
            }
            None => None,
        };
        spec.terms.extend(latency);

        let Some(base) = self.lookup().bases(&spec)?.pop() else {
            return Ok(None);
        };
        let mut event = self.event(&spec, base, notes)?;
        if let Some((term, cycles)) = latency {
            let reason = format!("`{term}={cycles}`: only loads that take at least so many cycles");
            event.reasons.push(reason);
        }

        if recipe.loads == recipe.stores {
            notes.push(Note::new(
                NoteCode::AllOperations,
                format!("{} samples loads, stores and all else alike", pmu.name),
            ));
        }
        self.ungrouped_request(event, notes).map(Some)
    }

    /// Makes the request for an event that is in no group of the user's. It gets a leader if it
    /// needs one.
    pub(super) fn ungrouped_request(&self, event: Event, notes: &mut Vec<Note>) -> Result<Request> {
        let Some(name) = self.required_leader(&event) else {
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

    /// Returns the name of the leader without which some CPUs do not tell where sampled loads
    /// came from, if `event` samples such loads.
    fn required_leader(&self, event: &Event) -> Option<String> {
        // An event without a period is only counted.
        event.attr.period?;

        let recipe = self.catalog.memory_recipe(&event.pmu)?;
        let is_of_loads = self.has_code_of(event, recipe.loads.as_deref()?);
        recipe.leader.filter(|_| is_of_loads)
    }

    /// Tells whether an event is one that [`Self::memory`] would give, however it was spelled.
    pub fn is_of_accesses(&self, event: &Event) -> bool {
        let Some(recipe) = self.catalog.memory_recipe(&event.pmu) else {
            return false;
        };
        let mut known = [recipe.loads, recipe.stores].into_iter().flatten();
        known.any(|terms| self.has_code_of(event, &terms))
    }

    /// Tells whether an event has the code of a recipe's entry, which is a name or a list of terms.
    fn has_code_of(&self, event: &Event, entry: &str) -> bool {
        let named = self.catalog.event(&event.pmu, entry);
        let terms = named.as_ref().map_or(entry, |def| &def.terms);
        let mut pmus = self.catalog.machine.boxes(&event.pmu).into_iter();
        let config = pmus.next().and_then(|pmu| encode::config_of(pmu, terms));
        config.is_some_and(|config| config[0] == event.attr.config[0])
    }

    /// Returns the event strings whose samples locate a node in the code. They are the node's own,
    /// or those of the nearest ancestor that has any, or else a clock.
    pub fn locators(&self, core: &str, node: &str) -> Vec<String> {
        let model = self.catalog.model(core);
        let start = model.and_then(|model| model.metric(node));
        let upward = std::iter::successors(start, |metric| model?.metric(metric.parent.as_ref()?));

        // The limit ends the walk in a model whose parents form a cycle.
        let found = upward
            .take(u8::MAX.into())
            .map(|metric| self.locators_among(core, &metric.sample_events))
            .find(|events| !events.is_empty());
        let mut events = found.unwrap_or_default();
        if events.is_empty() && core != SOFTWARE {
            events = self.locators_among(core, &["cycles".into()]);
        }
        if events.is_empty() {
            events = self.locators_among(core, &["cpu-clock".into()]);
        }
        events
    }

    /// Returns the event strings of those `names` that this machine can sample, each once, the
    /// precise ones first.
    pub fn locators_among(&self, core: &str, names: &[String]) -> Vec<String> {
        let mut events: Vec<Event> = Vec::new();
        for name in names {
            if let Ok(event) = self.sampling().one(core, name, &mut Vec::new())
                && self.catalog.why_silent(&event).is_none()
                && events
                    .iter()
                    .all(|earlier| earlier.identity() != event.identity())
            {
                events.push(event);
            }
        }

        events.sort_by_key(|event| event.attr.precise_ip == 0);
        events.truncate(MOST_LOCATORS);
        events
            .iter()
            .map(|event| event.short(self.catalog))
            .collect()
    }

    /// Returns this resolver, made to resolve for sampling.
    fn sampling(&self) -> Self {
        match self.purpose {
            Purpose::Sample(_) => *self,
            Purpose::Count => Self {
                purpose: Purpose::Sample(None),
                ..*self
            },
        }
    }
}

/// Returns the term that selects loads of at least so many cycles. A PMU that announces its filter
/// in `caps` takes steps of 128 cycles only.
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
