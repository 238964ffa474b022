//! Makes the plan of one PMU.
//!
//! Two kinds of group are given before the packing begins. The *user's groups*, written in braces,
//! stay whole. A *slots group* holds `slots` and Intel's topdown events, which the kernel reads
//! only under that leader.

use super::{
    bins::{self, Bin},
    fit::CounterConstraints,
    metric_set::{EventId, MetricSet},
    pack::{Group, PmuPlan, Style},
    reference,
};
use crate::{
    Error, Result,
    catalog::Catalog,
    event::{Event, Privilege, Purpose, Resolver},
    kernel::Exclude,
};

/// A sampler uses a general counter for cycles, and one for the event of the bottleneck.
const SAMPLER_COUNTERS: u32 = 2;
/// Events that need no counter share a group up to this size, which keeps its reading far below
/// the kernel's limit.
const COUNTERLESS_GROUP_LIMIT: usize = 128;

/// An event of more formulas than this, such as a clock, would fill many of our turns if it went
/// with each formula. The reference group relates it to them instead.
const COMMON_EVENT_USES: usize = 10;

/// Returns the PMU whose counters a group needs, if it needs any.
pub(super) fn counter_pmu<'a>(
    catalog: &Catalog,
    mut events: impl Iterator<Item = &'a Event>,
) -> Option<&'a str> {
    events
        .find(|event| catalog.counters(&event.pmu).general > 0)
        .map(|event| event.pmu.as_str())
}

/// Packs the events of one PMU.
pub(super) struct Packer<'a> {
    catalog: &'a Catalog,
    pub metric_set: &'a mut MetricSet,
    style: Style,
    pmu: &'a str,
    pub constraints: CounterConstraints<'a>,
}

impl<'a> Packer<'a> {
    /// Makes a packer for a PMU of which others hold `lost` general counters.
    pub fn new(
        catalog: &'a Catalog,
        metric_set: &'a mut MetricSet,
        style: Style,
        pmu: &'a str,
        lost: u8,
    ) -> Self {
        Self {
            catalog,
            metric_set,
            style,
            pmu,
            constraints: CounterConstraints::new(catalog, pmu, lost),
        }
    }

    /// Makes the PMU's plan. Fails if a group of the user's, or a single event, cannot fit.
    pub fn pack(mut self) -> Result<PmuPlan> {
        if self.constraints.needs_no_counters() {
            return Ok(self.counterless_plan());
        }
        let (slots_groups, user_groups) = self.given_groups()?;
        for id in self.own_events() {
            if !self.constraints.can_count(id) {
                self.constraints.require(&[id], &self.metric_set.events)?;
            }
        }

        let plan = match self.style {
            Style::Standalone => self.standalone_plan(slots_groups, user_groups)?,
            Style::Referenced | Style::BesideSampler | Style::Rotated => {
                self.referenced_plan(&slots_groups, &user_groups)
            }
        };

        for id in self.own_events() {
            if self.constraints.is_doubled(id) {
                let attr = self.metric_set.events[id].attr;
                self.metric_set.doubled.push(attr);
            }
        }
        Ok(plan)
    }

    /// Packs the turns beside a reference group that is already open. Fails if a group of the
    /// user's cannot fit.
    pub fn turns_beside(mut self, reference: &[EventId]) -> Result<Vec<Vec<Group>>> {
        let (slots_groups, user_groups) = self.given_groups()?;
        let seeds = bins::seeds(&self.constraints, reference, &slots_groups, &user_groups);
        let turns = self.fill(reference, seeds, &[]);
        Ok(self.rotation(Bin::new(), turns).turns)
    }

    /// Returns the slots groups and the user's groups. Fails if one of the latter cannot fit.
    fn given_groups(&mut self) -> Result<(Vec<Bin>, Vec<Bin>)> {
        self.constraints.learn(&self.metric_set.events);

        let slots_groups = self.slots_groups()?;
        let mut user_groups = self.user_groups();
        for group in &mut user_groups {
            *group = with_slots_leaders(group, &slots_groups);
            self.constraints.require(group, &self.metric_set.events)?;
        }
        Ok((slots_groups, user_groups))
    }

    /// Tells whether the PMU has the event `slots`, and no other user holds its counter.
    pub fn has_free_slots(&self) -> bool {
        let mut held = self.metric_set.slots_held.iter();
        self.constraints.has_slots() && held.all(|pmu| pmu != self.pmu)
    }

    /// Returns the events that this PMU is to count.
    pub fn own_events(&self) -> Vec<EventId> {
        (0..self.metric_set.events.len())
            .filter(|&id| self.is_own(id))
            .collect()
    }

    /// Returns the modes that an event leaves out.
    pub fn exclude(&self, id: EventId) -> Exclude {
        self.metric_set.events[id].attr.exclude
    }

    /// Tells whether the event of this name would cost no general counter beside `others`.
    pub fn has_fixed_counter_for(&self, name: &str, others: &[EventId]) -> bool {
        self.resolve(name)
            .is_some_and(|event| self.constraints.has_fixed_counter_for(&event, others))
    }

    /// Returns this PMU's event of a name, in the modes of the event `like`. It is added to the
    /// metric set if it is new. There is none if another user holds its counter.
    pub fn add(&mut self, name: &str, like: EventId) -> Option<EventId> {
        let mut event = self.resolve(name)?;
        event.attr.exclude = self.exclude(like);

        let id = self.metric_set.add(event);
        self.constraints.learn(&self.metric_set.events);
        (!self.metric_set.shut_out.contains(&id)).then_some(id)
    }

    fn is_own(&self, id: EventId) -> bool {
        let event = &self.metric_set.events[id];
        event.pmu == self.pmu && event.absent.is_none() && !self.metric_set.shut_out.contains(&id)
    }

    fn has_pinned(&self, group: &[EventId]) -> bool {
        group.iter().any(|&id| self.metric_set.events[id].pinned)
    }

    fn resolve(&self, name: &str) -> Option<Event> {
        let resolver = Resolver {
            catalog: self.catalog,
            purpose: Purpose::Count,
            privilege: Privilege::default(),
        };
        let event = resolver.one(self.pmu, name, &mut Vec::new()).ok()?;
        (event.pmu == self.pmu && self.catalog.why_silent(&event).is_none()).then_some(event)
    }

    /// Returns the user's groups that this PMU runs.
    fn user_groups(&self) -> Vec<Bin> {
        let mut groups = Vec::new();
        for group in &self.metric_set.groups {
            if self.pmu_of(group) != Some(self.pmu) {
                continue;
            }
            let mut members = bins::union(&[], group);
            if self.style != Style::Standalone {
                // A software member is better off on its own: it then counts all the time.
                members.retain(|&id| self.is_own(id));
            }
            groups.push(members);
        }
        groups
    }

    /// Returns the PMU that runs a group: the one whose counters it needs, or else its leader's.
    fn pmu_of(&self, group: &[EventId]) -> Option<&str> {
        let events = &self.metric_set.events;
        counter_pmu(self.catalog, group.iter().map(|&id| &events[id]))
            .or_else(|| group.first().map(|&id| events[id].pmu.as_str()))
    }

    /// Returns, for each set of modes, `slots` and then the events that only its group can read.
    fn slots_groups(&mut self) -> Result<Vec<Bin>> {
        let mut groups: Vec<Bin> = Vec::new();
        for id in self.own_events() {
            if !self.constraints.needs_slots(id) {
                continue;
            }
            let same_modes = groups
                .iter_mut()
                .find(|group| self.exclude(group[0]) == self.exclude(id));
            if let Some(group) = same_modes {
                group.push(id);
            } else {
                let slots = self
                    .add("slots", id)
                    .ok_or_else(|| Error::usage("topdown events need `slots` to lead"))?;
                groups.push(vec![slots, id]);
            }
        }
        Ok(groups)
    }

    /// Plans events that need no counter, such as software events. They all run at once.
    fn counterless_plan(&self) -> PmuPlan {
        let own = self.own_events();
        if self.style != Style::Standalone {
            let groups = own.chunks(COUNTERLESS_GROUP_LIMIT).map(Vec::from);
            return self.single_turn(groups.collect());
        }

        let mut groups = self.user_groups();
        for id in own {
            if !bins::any_has(&self.metric_set.groups, id) {
                groups.push(vec![id]);
            }
        }
        self.single_turn(groups)
    }

    /// Plans for [`Style::Standalone`]. The `closed` groups take no further events.
    fn standalone_plan(
        &mut self,
        mut slots_groups: Vec<Bin>,
        mut closed: Vec<Bin>,
    ) -> Result<PmuPlan> {
        self.keep_slots_in_one_group(&mut slots_groups, &mut closed);

        let mut ungrouped = self.own_events();
        ungrouped.retain(|&id| !bins::any_has(&closed, id) && !bins::any_has(&slots_groups, id));
        let mut rest = Vec::new();
        for id in ungrouped {
            // Only the kernel knows whether this CPU has a generic event, and what it needs, so
            // it must not be able to fail others.
            let event = &self.metric_set.events[id];
            if event.pinned || event.is_generic() {
                closed.push(vec![id]);
            } else {
                rest.push(id);
            }
        }

        for group in slots_groups.iter().rev() {
            rest = bins::union(group, &rest);
        }
        if self.constraints.fits(closed.iter().flatten().chain(&rest)) {
            closed.push(rest);
            return Ok(self.single_turn(closed));
        }

        // The kernel keeps pinned groups on, so every other group must fit beside them.
        closed.extend(slots_groups.extract_if(.., |group| self.has_pinned(group)));
        let pinned = closed.iter().filter(|group| self.has_pinned(group));
        let always_on: Bin = pinned.flatten().copied().collect();
        if !always_on.is_empty() {
            self.constraints
                .require(&always_on, &self.metric_set.events)
                .map_err(|error| error.at("the pinned events"))?;
        }

        let packed = self.fill(&always_on, slots_groups, &closed);
        Ok(self.rotation(Bin::new(), [closed, packed].concat()))
    }

    /// Gives each `slots` event one group, since perf merges all groups that have it. A group of
    /// the user's that it leads takes in its slots group.
    fn keep_slots_in_one_group(&mut self, slots_groups: &mut Vec<Bin>, user_groups: &mut [Bin]) {
        let slots_config = self.catalog.counters(self.pmu).slots;
        let mut slots_events = self.own_events();
        slots_events.retain(|&id| Some(self.metric_set.events[id].attr.config[0]) == slots_config);
        for &id in &slots_events {
            if !bins::any_has(user_groups, id) && !bins::any_has(slots_groups, id) {
                slots_groups.push(vec![id]);
            }
        }
        self.constraints.uncopyable = slots_events;

        for slots_group in std::mem::take(slots_groups) {
            let same_leader = user_groups
                .iter_mut()
                .find(|group| group.first() == slots_group.first());
            match same_leader {
                Some(group) => *group = bins::union(group, &slots_group),
                None => slots_groups.push(slots_group),
            }
        }
    }

    /// Plans for [`Style::Referenced`].
    fn referenced_plan(&mut self, slots_groups: &[Bin], user_groups: &[Bin]) -> PmuPlan {
        let first = slots_groups.first().map_or(&[][..], Vec::as_slice);
        let all = bins::union(first, &self.own_events());
        let spare = self.constraints.spare(&all);
        let is_one_group = match self.style {
            // Whenever a sampler switches its events, the kernel takes all groups that are not
            // pinned off their counters. That rounds the topdown fractions each time, and the
            // errors add up, so those events belong in a reference group.
            Style::BesideSampler => {
                slots_groups.is_empty() && spare.is_some_and(|spare| spare >= SAMPLER_COUNTERS)
            }
            Style::Standalone | Style::Referenced | Style::Rotated => spare.is_some(),
        };
        if is_one_group {
            return self.single_turn(vec![all]);
        }

        let pmu = self.catalog.machine.pmu(self.pmu);
        let mut reference = if pmu.is_some_and(|pmu| pmu.core) && self.style != Style::Rotated {
            reference::choose(self, slots_groups, user_groups)
        } else {
            Bin::new()
        };

        let seeds = bins::seeds(&self.constraints, &reference, slots_groups, user_groups);
        let mut turns = self.fill(&reference, seeds, &[]);
        reference::hoist_common_events(&self.constraints, &mut reference, &mut turns);
        self.rotation(reference, turns)
    }

    /// Packs all that is neither always on nor in a closed group, starting from `seeds`.
    fn fill(&self, always_on: &[EventId], seeds: Vec<Bin>, closed: &[Bin]) -> Vec<Bin> {
        let mut sets = self.formula_sets(always_on);
        sets.retain(|set| set.len() > 1 && !closed.iter().any(|group| bins::holds(group, set)));

        let mut singles = self.own_events();
        singles.retain(|&id| !always_on.contains(&id) && !bins::any_has(closed, id));

        bins::fill(&self.constraints, always_on, seeds, &sets, &singles)
    }

    /// Returns the sets of rotating events that had best share a group. Each formula gives two:
    /// its rare events, and its common ones.
    fn formula_sets(&self, always_on: &[EventId]) -> Vec<Bin> {
        let mut uses = vec![0; self.metric_set.events.len()];
        for &id in self
            .metric_set
            .rows
            .iter()
            .flat_map(|metric| &metric.events)
        {
            uses[id] += 1;
        }

        let mut sets = Vec::new();
        for metric in &self.metric_set.rows {
            let (common, rare): (Bin, Bin) = metric
                .events
                .iter()
                .filter(|id| self.is_own(**id) && !always_on.contains(id))
                .partition(|&&id| self.style != Style::Standalone && uses[id] > COMMON_EVENT_USES);
            sets.extend([rare, common]);
        }
        sets
    }

    /// Makes a plan in which all groups are on at once.
    fn single_turn(&self, bins: Vec<Bin>) -> PmuPlan {
        let turn: Vec<_> = bins.into_iter().filter_map(|bin| self.group(bin)).collect();
        PmuPlan {
            pmu: self.pmu.into(),
            reference: None,
            turns: if turn.is_empty() {
                Vec::new()
            } else {
                vec![turn]
            },
        }
    }

    /// Makes a plan in which each group has a turn of its own.
    fn rotation(&self, reference: Bin, bins: Vec<Bin>) -> PmuPlan {
        let groups = bins.into_iter().filter_map(|bin| self.group(bin));
        PmuPlan {
            pmu: self.pmu.into(),
            reference: self.group(reference),
            turns: groups.map(|group| vec![group]).collect(),
        }
    }

    fn group(&self, events: Bin) -> Option<Group> {
        if events.is_empty() {
            return None;
        }
        Some(Group {
            pmu: self.pmu.into(),
            events,
        })
    }
}

/// Returns a group of the user's, led by the `slots` of each slots group that it shares events
/// with.
fn with_slots_leaders(group: &[EventId], slots_groups: &[Bin]) -> Bin {
    let leaders: Bin = slots_groups
        .iter()
        .filter(|slots_group| slots_group.iter().any(|id| group.contains(id)))
        .map(|slots_group| slots_group[0])
        .collect();
    bins::union(&leaders, group)
}
