//! Event strings into events.

use super::{
    Event, Purpose, Request, Resolver, encode,
    lookup::{Base, NameLookup, TRACEPOINT},
    spell::{Spelling, is_label},
    suggest,
    syntax::{self, Item, Modifiers, Spec, excerpt},
};
use crate::{
    Error, Result,
    catalog::{Precision, SOFTWARE, TOOL},
    kernel::{Attr, Exclude, Period},
    machine::{Pmu, family_of},
    record::{Note, NoteCode},
};

/// The event number and umask of a core PMU that has fixed counters.
const CODE: u64 = 0xffff;

impl Resolver<'_> {
    /// A list as `perf -e` takes it. A name that several core PMUs have gives a request for each.
    pub fn list(&self, text: &str, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for item in syntax::parse(text)? {
            requests.extend(self.item(&item, notes)?);
        }
        Ok(requests)
    }

    /// One event, on the core PMU `core` unless it belongs to another kind of PMU.
    pub fn one(&self, core: &str, text: &str, notes: &mut Vec<Note>) -> Result<Event> {
        let spec = syntax::parse_event(text.trim())?;
        let core = self
            .catalog
            .machine
            .pmu(core)
            .filter(|pmu| pmu.core)
            .map(|pmu| pmu.name.as_str());
        let bases = NameLookup {
            catalog: self.catalog,
            core,
        }
        .bases(&spec)?;
        self.event(
            &spec,
            bases
                .into_iter()
                .next()
                .ok_or_else(|| suggest::unknown(&spec))?,
            notes,
        )
    }

    pub(super) fn scope(&self) -> NameLookup<'_> {
        NameLookup {
            catalog: self.catalog,
            core: None,
        }
    }

    pub(super) fn item(&self, item: &Item, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let mut members = Vec::new();
        for spec in &item.events {
            let bases = self
                .scope()
                .bases(spec)
                .map_err(|error| self.absence(spec).unwrap_or(error))?;
            if bases.is_empty() {
                return Err(self
                    .absence(spec)
                    .unwrap_or_else(|| suggest::with_offers(self.scope(), spec)));
            }
            members.push((spec, bases));
        }
        let whole = item.grouped && !item.events.iter().any(|spec| spec.modifiers.weak);
        // A tool event is no counter, so no group can hold it.
        let (together, apart): (Vec<_>, Vec<_>) = members
            .into_iter()
            .partition(|(_, bases)| whole && bases[0].family != TOOL);
        let mut requests = self.groups(&together, notes)?;
        for (spec, bases) in apart {
            for base in bases {
                requests.push(self.alone(self.event(spec, base, notes)?, notes)?);
            }
        }
        Ok(requests)
    }

    /// A group for each PMU that has all the members that need a counter.
    fn groups(
        &self,
        members: &[(&Spec, Vec<Base>)],
        notes: &mut Vec<Note>,
    ) -> Result<Vec<Request>> {
        let rides = |base: &Base| match base.pmu {
            Some(pmu) => !pmu.core && !pmu.is_uncore(),
            None => [SOFTWARE, TRACEPOINT].contains(&base.family),
        };
        let Some((_, first)) = members
            .iter()
            .find(|(_, bases)| !rides(&bases[0]))
            .or(members.first())
        else {
            return Ok(Vec::new());
        };
        let mut requests = Vec::new();
        for family in first.iter().map(|base| base.family) {
            let on_family = members.iter().map(|(spec, bases)| {
                Some((
                    spec,
                    bases
                        .iter()
                        .find(|base| base.family == family || rides(base))?
                        .clone(),
                ))
            });
            if let Some(found) = on_family.collect::<Option<Vec<_>>>() {
                let events = found
                    .into_iter()
                    .map(|(spec, base)| self.event(spec, base, notes));
                requests.push(Request {
                    events: events.collect::<Result<_>>()?,
                    grouped: true,
                });
            }
        }
        if requests.is_empty() {
            let places = members
                .iter()
                .map(|(spec, bases)| format!("{} is on {}", spec.text, bases[0].family));
            let places = excerpt(&places.collect::<Vec<_>>().join(", "));
            return Err(Error::usage(format!("a group cannot span PMUs: {places}"))
                .with_fix("give each PMU a group"));
        }
        Ok(requests)
    }

    pub(super) fn event(&self, spec: &Spec, base: Base, notes: &mut Vec<Note>) -> Result<Event> {
        let place = |error: Error| error.at(format_args!("`{}`", excerpt(spec.text)));
        let (mut event, period) = self.encoded(spec, &base).map_err(place)?;
        match self.purpose {
            Purpose::Count => self.for_counting(&mut event, spec, &base, period, notes),
            Purpose::Sample(usual) => self
                .for_sampling(&mut event, spec.modifiers, &base, period.or(usual), notes)
                .map_err(place)?,
        }
        Ok(event)
    }

    /// The event whatever its purpose, and the period that its terms ask for.
    fn encoded(&self, spec: &Spec, base: &Base) -> Result<(Event, Option<Period>)> {
        let modifier = spec
            .modifiers
            .foreign
            .map(|modifier| format!("the modifier {modifier}"));
        if let Some(foreign) =
            modifier.or_else(|| Some(format!("perf's term `{}`", spec.foreign_term?)))
        {
            return Err(
                Error::usage(format!("{foreign} is not supported")).with_fix("leave it out")
            );
        }
        if spec.modifiers.precise > 3 {
            return Err(Error::usage("the highest precise level is 3 (ppp)"));
        }
        if spec.label.is_some_and(|label| !is_label(label)) {
            return Err(Error::usage(
                "a `name=` starts with a letter or digit, and has only those and `_.-:=,`",
            ));
        }
        let (mut period, mut changes) = (None, Vec::new());
        for (term, value) in base
            .flags
            .iter()
            .map(|flag| (*flag, 1))
            .chain(spec.terms.iter().copied())
        {
            match term {
                "period" => period = Some(Period::Events(value)),
                "freq" => period = Some(Period::Hertz(value)),
                "percore" => {}
                _ => changes.push((term, value)),
            }
        }
        let (config, fields) = configure(base, &changes)?;
        let slot_metrics = &self.catalog.counters(base.family).slot_metrics;
        if config[0] > CODE && slot_metrics.contains(&(config[0] & CODE)) {
            return Err(Error::usage(
                "it is a share of the slots, which takes no counter mask, inversion or edge",
            ));
        }
        let (def, exclude) = (&base.def, self.exclusions(spec.modifiers, base)?);
        let event = Event {
            name: spec.label.unwrap_or(spec.text).into(),
            // A typical machine has no numbered boxes, so only the entry tells which one has the event.
            pmu: if family_of(&def.pmu) == base.family {
                def.pmu.clone()
            } else {
                base.family.into()
            },
            attr: Attr {
                type_id: base.type_id,
                config,
                exclude,
                ..Attr::default()
            },
            counters: def.counters,
            scale: def.scale,
            unit: def.unit.clone(),
            snapshot: def.snapshot,
            per_package: def.per_package,
            pinned: spec.modifiers.pinned,
            box_mean: spec.modifiers.one_unit,
            reasons: Vec::new(),
            spelling: Spelling::new(spec.label, base, &changes, fields),
            absent: None,
        };
        Ok((event, period))
    }

    /// As perf sets them: to name one mode is to leave out the others.
    fn exclusions(&self, modifiers: Modifiers, base: &Base) -> Result<Exclude> {
        let Modifiers {
            mut user,
            mut kernel,
            hypervisor,
            guest,
            host,
            non_idle,
            ..
        } = modifiers;
        let own = user || kernel || hypervisor;
        if base.family == TOOL {
            return Ok(Exclude::default());
        }
        if !self.follows_code(base) {
            if own || guest || host || non_idle {
                let cause = format!(
                    "the PMU {} counts in all modes, so it takes no u, k, h, G, H or I",
                    base.family
                );
                return Err(Error::usage(cause));
            }
            return Ok(Exclude::default());
        }
        if !own {
            (user, kernel) = (self.privilege.user, self.privilege.kernel);
        }
        let (some_modes, one_side) = (user || kernel || hypervisor, guest != host);
        Ok(Exclude {
            user: some_modes && !user,
            kernel: some_modes && !kernel,
            hypervisor: some_modes && !hypervisor,
            idle: non_idle,
            host: one_side && guest,
            guest: one_side && host,
        })
    }

    /// The code of a fixed counter's twin, which can also take a general counter; else `config` itself.
    pub(super) fn canonical(&self, pmu: &Pmu, config: u64) -> u64 {
        // Only codes with no event number belong to fixed counters.
        if config & 0xff != 0 {
            return config;
        }
        let twins = &self.catalog.counters(&pmu.name).twins;
        twins
            .iter()
            .find(|(fixed, _)| *fixed == config & CODE)
            .map_or(config, |(_, twin)| config & !CODE | twin)
    }

    fn for_counting(
        &self,
        event: &mut Event,
        spec: &Spec,
        base: &Base,
        period: Option<Period>,
        notes: &mut Vec<Note>,
    ) {
        if let Some(pmu) = base.pmu.filter(|pmu| pmu.core) {
            event.attr.config[0] = self.canonical(pmu, event.attr.config[0]);
        }
        if (spec.modifiers.precise > 0 || period.is_some()) && !spec.modifiers.best_effort {
            let message = format!(
                "{} is counted, so its precise level and period do not apply",
                event.name
            );
            notes.push(Note::new(NoteCode::SamplingIgnored, message));
        }
        if (self.privilege.user || self.privilege.kernel) && !self.follows_code(base) {
            notes.push(Note::new(
                NoteCode::AllModes,
                format!(
                    "{} cannot tell user from kernel mode, and counts both",
                    event.pmu
                ),
            ));
        }
        if base.def.precision == Precision::Required
            && spec.text == base.def.name
            && event.attr.config[1] != 0
        {
            let message = format!(
                "{} is meant for precise sampling; a plain count of it may be too low",
                event.name
            );
            notes.push(Note::new(NoteCode::NeedsPrecise, message));
        }
    }
}

/// The config words, and the names of the fields that were set.
fn configure(base: &Base, changes: &[(&str, u64)]) -> Result<([u64; 4], String)> {
    let (mut config, mut fields) = ([base.config, 0, 0, 0], String::new());
    let Some(pmu) = base.pmu else {
        return match changes.first() {
            Some((term, _)) => Err(Error::usage(format!(
                "{} takes no term `{}`",
                base.def.name,
                excerpt(term)
            ))),
            None => Ok((config, fields)),
        };
    };
    let is_changed = |term| changes.iter().any(|(changed, _)| *changed == term);
    let own =
        encode::terms(&base.def.terms).filter(|&(term, _)| term != "period" && !is_changed(term));
    // A zero asks for nothing, so the PMU need not have its field.
    let own = own.filter(|&(_, value)| value != Some(0));
    for (term, value) in own.chain(changes.iter().map(|&(term, value)| (term, Some(value)))) {
        let value = value.ok_or_else(|| Error::usage(format!("it needs a value for `{term}`")))?;
        fields.extend([encode::set(pmu, &mut config, term, value)?, ","]);
    }
    if pmu.core && (base.config != 0 || is_changed("config")) {
        encode::check_bits(pmu, config[0])?;
    }
    Ok((config, fields))
}
