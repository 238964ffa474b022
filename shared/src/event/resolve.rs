//! Resolves event strings into events.

use super::{
    Event, Purpose, Request, Resolver, encode,
    lookup::{BaseEvent, NameLookup},
    spell::{Spelling, is_label},
    suggest,
    syntax::{self, Item, Modifiers, Spec, excerpt},
    tracepoints::GlobMatch,
};
use crate::{
    Error, Result,
    catalog::{Precision, TOOL},
    kernel::{Attr, Exclude, Period},
    machine::{Pmu, family_of},
    record::{Note, NoteCode},
};

/// The bits of the event number and umask, on a core PMU that has fixed counters.
const CODE: u64 = 0xffff;

impl Resolver<'_> {
    /// Resolves a list as `perf -e` takes it. A name that several core PMUs have gives a request
    /// for each.
    pub fn list(&self, text: &str, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for item in syntax::parse(text)? {
            requests.extend(self.requests_for(&item, notes)?);
        }
        Ok(requests)
    }

    /// Resolves one event, on the core PMU `core` unless it belongs to another kind of PMU.
    pub fn one(&self, core: &str, text: &str, notes: &mut Vec<Note>) -> Result<Event> {
        let spec = syntax::parse_event(text.trim())?;
        let core = self.catalog.machine.pmu(core).filter(|pmu| pmu.core);
        let lookup = NameLookup {
            catalog: self.catalog,
            core: core.map(|pmu| pmu.name.as_str()),
        };

        let Some(base) = lookup.bases(&spec)?.into_iter().next() else {
            return Err(suggest::unknown(&spec));
        };
        self.event(&spec, base, notes)
    }

    /// Returns the lookup of names on all PMUs.
    pub(super) fn lookup(&self) -> NameLookup<'_> {
        NameLookup {
            catalog: self.catalog,
            core: None,
        }
    }

    /// Resolves one entry of a list.
    pub(super) fn requests_for(&self, item: &Item, notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let stays_whole = item.grouped && !item.events.iter().any(|spec| spec.modifiers.weak);

        let machine = &self.catalog.machine;
        let matches: Vec<_> = item
            .events
            .iter()
            .map(|spec| GlobMatch::all(spec, machine))
            .collect();
        let mut specs = Vec::new();
        for (spec, matches) in item.events.iter().zip(&matches) {
            if matches.is_empty() {
                specs.push(spec.clone());
            }
            specs.extend(matches.iter().map(|found| found.in_place_of(spec)));
        }

        let mut together = Vec::new();
        let mut apart = Vec::new();
        for spec in &specs {
            let member = self.member(spec)?;
            // A tool event is no counter, so no group can hold it.
            if stays_whole && member.bases[0].family != TOOL {
                together.push(member);
            } else {
                apart.push(member);
            }
        }

        let mut requests = self.groups(&together, notes)?;
        for Member { spec, bases } in apart {
            for base in bases {
                let event = self.event(spec, base, notes)?;
                requests.push(self.ungrouped_request(event, notes)?);
            }
        }
        Ok(requests)
    }

    /// Looks an event up, and fails with the most helpful error if no PMU has it.
    fn member<'a>(&'a self, spec: &'a Spec<'a>) -> Result<Member<'a>> {
        match self.lookup().bases(spec) {
            Ok(bases) if !bases.is_empty() => Ok(Member { spec, bases }),
            Ok(_) => Err(self
                .absence_error(spec)
                .unwrap_or_else(|| suggest::with_suggestions(self.lookup(), spec))),
            Err(error) => Err(self.absence_error(spec).unwrap_or(error)),
        }
    }

    /// Makes a group for each PMU that has all the members that need a counter.
    fn groups(&self, members: &[Member], notes: &mut Vec<Note>) -> Result<Vec<Request>> {
        let on_counter = members
            .iter()
            .find(|member| !member.bases[0].joins_any_group());
        let Some(deciding) = on_counter.or(members.first()) else {
            return Ok(Vec::new());
        };

        let mut requests = Vec::new();
        for family in deciding.bases.iter().map(|base| base.family) {
            let bases: Option<Vec<_>> = members.iter().map(|member| member.on(family)).collect();
            let Some(bases) = bases else {
                continue;
            };

            let specs = members.iter().map(|member| member.spec);
            let group: Vec<_> = specs.zip(bases).collect();
            requests.push(Request {
                events: self.group_events(&group, notes)?,
                grouped: true,
            });
        }

        if requests.is_empty() {
            return Err(spans_pmus(members));
        }
        Ok(requests)
    }

    /// Resolves the members of a group on one PMU. With `:S`, one samples and the others count.
    fn group_events(
        &self,
        group: &[(&Spec, &BaseEvent)],
        notes: &mut Vec<Note>,
    ) -> Result<Vec<Event>> {
        let reads_group = group.iter().any(|(spec, _)| spec.modifiers.reads_group);
        if !reads_group || self.purpose == Purpose::Count {
            let resolve = |&(spec, base): &(_, &BaseEvent)| self.event(spec, base.clone(), notes);
            return group.iter().map(resolve).collect();
        }

        let counting = Self {
            purpose: Purpose::Count,
            ..*self
        };
        let mut events = counting.group_events(group, &mut Vec::new())?;
        let sampler = events.iter().position(|it| self.samples_for_group(it));
        let sampler = sampler.unwrap_or(0);
        let (spec, base) = group[sampler];
        events[sampler] = Event {
            reads_group: true,
            ..self.event(spec, base.clone(), notes)?
        };
        Ok(events)
    }

    /// Applies a spec's terms and modifiers to what its name stands for on one PMU.
    pub(super) fn event(
        &self,
        spec: &Spec,
        base: BaseEvent,
        notes: &mut Vec<Note>,
    ) -> Result<Event> {
        self.build_event(spec, &base, notes)
            .map_err(|error| error.at(format_args!("`{}`", excerpt(spec.text))))
    }

    fn build_event(&self, spec: &Spec, base: &BaseEvent, notes: &mut Vec<Note>) -> Result<Event> {
        check_supported(spec)?;

        let mut period = None;
        let mut changes = Vec::new();
        let flags = base.flags.iter().map(|&flag| (flag, 1));
        for (term, value) in flags.chain(spec.terms.iter().copied()) {
            match term {
                "period" => period = Some(Period::Events(value)),
                "freq" => period = Some(Period::Hertz(value)),
                "percore" => {}
                _ => changes.push((term, value)),
            }
        }

        let mut event = self.encoded(spec, base, &changes)?;
        match self.purpose {
            Purpose::Count => self.for_counting(&mut event, spec, base, period, notes),
            Purpose::Sample(usual) => {
                self.for_sampling(&mut event, spec.modifiers, base, period.or(usual), notes)?;
            }
        }
        Ok(event)
    }

    /// Makes the event as it is for any purpose. `changes` replace the fields of its definition.
    fn encoded(&self, spec: &Spec, base: &BaseEvent, changes: &[(&str, u64)]) -> Result<Event> {
        let (config, fields) = configure(base, changes)?;
        let topdown_events = &self.catalog.counters(base.family).slot_metrics;
        if config[0] > CODE && topdown_events.contains(&(config[0] & CODE)) {
            return Err(Error::usage(
                "it is a share of the slots, which takes no counter mask, inversion or edge",
            ));
        }

        // A typical machine has no numbered boxes, so only the entry tells which one has the event.
        let def = &base.def;
        let pmu = if family_of(&def.pmu) == base.family {
            def.pmu.clone()
        } else {
            base.family.into()
        };

        Ok(Event {
            name: spec.label.unwrap_or(spec.text).into(),
            pmu,
            attr: Attr {
                type_id: base.type_id,
                config,
                exclude: self.exclusions(spec.modifiers, base)?,
                ..Attr::default()
            },
            counters: def.counters,
            scale: def.scale,
            unit: def.unit.clone(),
            snapshot: def.snapshot,
            per_package: def.per_package,
            pinned: spec.modifiers.pinned,
            reads_group: false,
            box_mean: spec.modifiers.one_unit,
            reasons: Vec::new(),
            spelling: Spelling::new(spec.label, base, changes, fields),
            absent: None,
        })
    }

    /// Returns the modes to leave out. As in perf, to name one mode is to leave out the others.
    fn exclusions(&self, modifiers: Modifiers, base: &BaseEvent) -> Result<Exclude> {
        let Modifiers {
            mut user,
            mut kernel,
            hypervisor,
            guest,
            host,
            non_idle,
            ..
        } = modifiers;
        let names_mode = user || kernel || hypervisor;

        if base.family == TOOL {
            return Ok(Exclude::default());
        }
        if !self.sees_running_code(base) {
            if names_mode || guest || host || non_idle {
                return Err(Error::usage(format!(
                    "the PMU {} counts in all modes, so it takes no u, k, h, G, H or I",
                    base.family
                )));
            }
            return Ok(Exclude::default());
        }

        if !names_mode {
            user = self.privilege.user;
            kernel = self.privilege.kernel;
        }
        let is_limited = user || kernel || hypervisor;
        Ok(Exclude {
            user: is_limited && !user,
            kernel: is_limited && !kernel,
            hypervisor: is_limited && !hypervisor,
            idle: non_idle,
            host: guest && !host,
            guest: host && !guest,
        })
    }

    /// Replaces the code of a fixed counter by its twin, which can also take a general counter.
    /// Any other config is returned as it is.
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

    /// Readies an event for counting, and notes what was asked that counting cannot honour.
    fn for_counting(
        &self,
        event: &mut Event,
        spec: &Spec,
        base: &BaseEvent,
        period: Option<Period>,
        notes: &mut Vec<Note>,
    ) {
        if let Some(pmu) = base.pmu.filter(|pmu| pmu.core) {
            event.attr.config[0] = self.canonical(pmu, event.attr.config[0]);
        }
        let Event { name, pmu, .. } = &*event;

        if (spec.modifiers.precise > 0 || period.is_some()) && !spec.modifiers.best_effort {
            let message =
                format!("{name} is counted, so its precise level and period do not apply");
            notes.push(Note::new(NoteCode::SamplingIgnored, message));
        }

        if (self.privilege.user || self.privilege.kernel) && !self.sees_running_code(base) {
            let message = format!("{pmu} cannot tell user from kernel mode, and counts both");
            notes.push(Note::new(NoteCode::AllModes, message));
        }

        if base.def.precision == Precision::Required
            && spec.text == base.def.name
            && event.attr.config[1] != 0
        {
            let message =
                format!("{name} is meant for precise sampling; a plain count of it may be too low");
            notes.push(Note::new(NoteCode::NeedsPrecise, message));
        }
    }
}

/// An event of a list's entry, with what its name stands for on each PMU that has it.
struct Member<'a> {
    spec: &'a Spec<'a>,
    /// There is at least one.
    bases: Vec<BaseEvent<'a>>,
}

impl<'a> Member<'a> {
    /// Returns the form of the event that can be in a group of this PMU or family.
    fn on(&self, family: &str) -> Option<&BaseEvent<'a>> {
        self.bases
            .iter()
            .find(|base| base.family == family || base.joins_any_group())
    }
}

fn spans_pmus(members: &[Member]) -> Error {
    let places: Vec<_> = members
        .iter()
        .map(|member| format!("{} is on {}", member.spec.text, member.bases[0].family))
        .collect();
    let places = excerpt(&places.join(", "));
    Error::usage(format!("a group cannot span PMUs: {places}")).with_fix("give each PMU a group")
}

/// Refuses what parses, but is not supported on any PMU.
fn check_supported(spec: &Spec) -> Result<()> {
    if spec.modifiers.retire_latency {
        let message =
            "the modifier `R` (a retire latency, which is a mean of samples) is not supported";
        return Err(Error::usage(message).with_fix("leave it out"));
    }
    if let Some((term, fix)) = spec.foreign_term {
        let message = format!("perf's term `{term}` is not supported");
        return Err(Error::usage(message).with_fix(fix));
    }
    if spec.modifiers.precise > 3 {
        return Err(Error::usage("the highest precise level is 3 (ppp)"));
    }
    if spec.label.is_some_and(|label| !is_label(label)) {
        return Err(Error::usage(
            "a `name=` starts with a letter or digit, and has only those and `_.-:=,`",
        ));
    }
    Ok(())
}

/// Returns the config words, and the names of the fields that were set, each with a comma.
fn configure(base: &BaseEvent, changes: &[(&str, u64)]) -> Result<([u64; 4], String)> {
    let mut config = [base.config, 0, 0, 0];
    let mut fields = String::new();
    let Some(pmu) = base.pmu else {
        if let Some((term, _)) = changes.first() {
            let message = format!("{} takes no term `{}`", base.def.name, excerpt(term));
            return Err(Error::usage(message));
        }
        return Ok((config, fields));
    };

    // A zero asks for nothing, so the PMU need not have its field.
    let kept = encode::terms(&base.def.terms)
        .filter(|&(term, value)| term != "period" && !has_term(changes, term) && value != Some(0));
    for (term, value) in kept.chain(changes.iter().map(|&(term, value)| (term, Some(value)))) {
        let value = value.ok_or_else(|| Error::usage(format!("it needs a value for `{term}`")))?;
        fields += encode::set(pmu, &mut config, term, value)?;
        fields += ",";
    }

    if pmu.core && (base.config != 0 || has_term(changes, "config")) {
        config[0] = encode::without_control_bits(pmu, config[0]);
        encode::check_bits(pmu, config[0])?;
    }
    Ok((config, fields))
}

fn has_term(terms: &[(&str, u64)], name: &str) -> bool {
    terms.iter().any(|(term, _)| *term == name)
}
