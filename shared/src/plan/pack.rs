//! Events into the fewest groups that fit the counters.

use super::{
    bins::{self, Bin},
    fit::CounterConstraints,
    metric_set::{EventId, MetricSet},
    reference,
};
use crate::{
    Error, Result,
    catalog::{Catalog, TOOL},
    event::{Event, Privilege, Purpose, Request, Resolver},
    record::Mark,
};

/// Events that need no counter share a group up to this size, which keeps its reading far below the kernel's limit.
const FREE_GROUP_LIMIT: usize = 128;
/// An event of more formulas than this, such as a clock, would fill many of our turns if it went with each formula.
/// The reference group relates it to them instead.
const COMMON: usize = 10;

/// Events of one PMU that are counted together, the leader first.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Group {
    pub pmu: String,
    pub events: Vec<EventId>,
}

/// The groups of one PMU.
#[derive(Debug, Clone, Default)]
pub struct PmuPlan {
    pub pmu: String,
    /// Stays on all the time, beside any one of the turns.
    pub reference: Option<Group>,
    /// The groups of a turn fit the counters together. With one turn, nothing is multiplexed.
    pub turns: Vec<Vec<Group>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Each group stands alone, for perf or for the kernel's rotation.
    Standalone,
    /// For our scheduler: where a core PMU needs several turns, a cheap reference group stays on beside them.
    Referenced,
}

/// Packs the metric set's events, adds the leaders that they need, and marks the rows that had to be split.
/// `lost` gives, for a PMU, how many general counters others hold, beside the watchdog's.
pub fn pack(
    catalog: &Catalog,
    metric_set: &mut MetricSet,
    style: Style,
    lost: &dyn Fn(&str) -> u8,
) -> Result<Vec<PmuPlan>> {
    for row in &mut metric_set.rows {
        row.marks.remove(&Mark::Split);
    }
    let mut pmus: Vec<String> = Vec::new();
    for event in metric_set
        .events
        .iter()
        .filter(|event| event.absent.is_none() && (event.pmu != TOOL || style == Style::Standalone))
    {
        if !pmus.contains(&event.pmu) {
            pmus.push(event.pmu.clone());
        }
    }
    let plan = |pmu: &String| {
        let board = CounterConstraints::new(catalog, pmu, lost(pmu));
        let mut packer = Packer {
            catalog,
            metric_set,
            style,
            pmu,
            board,
        };
        if packer.board.is_free() {
            Ok(packer.free())
        } else {
            packer.counted()
        }
    };
    let plans = pmus.iter().map(plan).collect::<Result<Vec<_>>>()?;
    plans.iter().for_each(|plan| mark_split(metric_set, plan));
    Ok(plans
        .into_iter()
        .filter(|plan| plan.reference.is_some() || !plan.turns.is_empty())
        .collect())
}

/// Refuses a group of sampled events that the counters cannot hold.
pub fn check(catalog: &Catalog, request: &Request) -> Result<()> {
    let Some(pmu) = counter_pmu(catalog, request.events.iter()) else {
        return Ok(());
    };
    let mut board = CounterConstraints::new(catalog, pmu, 0);
    board.learn(&request.events);
    board.require(&Vec::from_iter(0..request.events.len()), &request.events)
}

/// The PMU whose counters a group needs, if it needs any.
fn counter_pmu<'a>(
    catalog: &Catalog,
    mut events: impl Iterator<Item = &'a Event>,
) -> Option<&'a str> {
    events
        .find(|event| catalog.counters(&event.pmu).general > 0)
        .map(|event| event.pmu.as_str())
}

/// The work on one PMU.
pub(super) struct Packer<'a> {
    catalog: &'a Catalog,
    pub metric_set: &'a mut MetricSet,
    style: Style,
    pmu: &'a str,
    pub board: CounterConstraints<'a>,
}

impl Packer<'_> {
    fn is_own(&self, id: EventId) -> bool {
        self.metric_set.events[id].pmu == self.pmu && self.metric_set.events[id].absent.is_none()
    }

    pub fn own(&self) -> Vec<EventId> {
        (0..self.metric_set.events.len())
            .filter(|&id| self.is_own(id))
            .collect()
    }

    /// The user's groups that this PMU runs. Where we count ourselves, a software member is better off on its own:
    /// it then counts all the time.
    fn users_groups(&self) -> Vec<Bin> {
        let events = &self.metric_set.events;
        let is_home = |group: &&Vec<EventId>| {
            let first = || group.first().map(|&id| events[id].pmu.as_str());
            counter_pmu(self.catalog, group.iter().map(|&id| &events[id])).or_else(first)
                == Some(self.pmu)
        };
        let stays = |id: &EventId| self.style == Style::Standalone || self.is_own(*id);
        let members = |group: &Vec<EventId>| {
            bins::union(&[], &Vec::from_iter(group.iter().copied().filter(stays)))
        };
        self.metric_set
            .groups
            .iter()
            .filter(is_home)
            .map(members)
            .collect()
    }

    fn resolve(&self, name: &str) -> Option<Event> {
        let resolver = Resolver {
            catalog: self.catalog,
            purpose: Purpose::Count,
            privilege: Privilege::default(),
        };
        resolver
            .one(self.pmu, name, &mut Vec::new())
            .ok()
            .filter(|event| event.pmu == self.pmu)
    }

    /// Whether the event of this name would cost no general counter beside `others`.
    pub fn is_free(&self, name: &str, others: &[EventId]) -> bool {
        self.resolve(name)
            .is_some_and(|event| self.board.has_fixed_counter_for(&event, others))
    }

    /// An event of this PMU, in the modes of `like`. It is added to the metric set if it is new.
    pub fn add(&mut self, name: &str, like: EventId) -> Option<EventId> {
        let mut event = self.resolve(name)?;
        event.attr.exclude = self.metric_set.events[like].attr.exclude;
        let id = self.metric_set.add(event);
        self.board.learn(&self.metric_set.events);
        Some(id)
    }

    /// Events that need no counter all run at once.
    fn free(&self) -> PmuPlan {
        let groups = if self.style == Style::Referenced {
            self.own().chunks(FREE_GROUP_LIMIT).map(Vec::from).collect()
        } else {
            let rides = |id: &EventId| {
                self.metric_set
                    .groups
                    .iter()
                    .any(|group| group.contains(id))
            };
            let alone = self
                .own()
                .into_iter()
                .filter(|id| !rides(id))
                .map(|id| vec![id]);
            self.users_groups().into_iter().chain(alone).collect()
        };
        self.plan(Vec::new(), vec![groups])
    }

    fn counted(&mut self) -> Result<PmuPlan> {
        self.board.learn(&self.metric_set.events);
        let led = self.slots_groups()?;
        let mut whole = self.users_groups();
        for group in &mut whole {
            let is_led = |led: &&Bin| led.iter().any(|id| group.contains(id));
            *group = bins::union(
                &Vec::from_iter(led.iter().filter(is_led).map(|led| led[0])),
                group,
            );
            self.board.require(group, &self.metric_set.events)?;
        }
        for id in self
            .own()
            .into_iter()
            .filter(|&id| !self.board.can_count(id))
        {
            self.board.require(&[id], &self.metric_set.events)?;
        }
        match self.style {
            Style::Standalone => self.standalone(led, whole),
            Style::Referenced => Ok(self.referenced(&led, &whole)),
        }
    }

    /// For each set of modes, `slots` and then the events that only its group can read.
    fn slots_groups(&mut self) -> Result<Vec<Bin>> {
        let mut groups: Vec<Bin> = Vec::new();
        for metric in self.own() {
            if !self.board.needs_slots(metric) {
                continue;
            }
            let modes = |id: EventId| self.metric_set.events[id].attr.exclude;
            if let Some(group) = groups
                .iter_mut()
                .find(|group| modes(group[0]) == modes(metric))
            {
                group.push(metric);
                continue;
            }
            let slots = self
                .add("slots", metric)
                .ok_or_else(|| Error::usage("topdown events need `slots` to lead"))?;
            groups.push(vec![slots, metric]);
        }
        Ok(groups)
    }

    fn standalone(&mut self, mut led: Vec<Bin>, mut closed: Vec<Bin>) -> Result<PmuPlan> {
        // perf merges all groups that have `slots`, so it is never copied, and a user's group that has it is its home.
        let slots = self.catalog.counters(self.pmu).slots;
        self.board.sole = self.own();
        self.board
            .sole
            .retain(|&id| Some(self.metric_set.events[id].attr.config[0]) == slots);
        let homeless = self
            .board
            .sole
            .iter()
            .filter(|id| closed.iter().chain(&led).all(|group| !group.contains(id)));
        led.extend(Vec::from_iter(homeless.map(|&id| vec![id])));
        led.retain(|led| {
            let host = closed.iter_mut().find(|group| group.first() == led.first());
            host.map(|group| *group = bins::union(group, led)).is_none()
        });
        let is_pinned = |group: &Bin| group.iter().any(|&id| self.metric_set.events[id].pinned);
        let loose = self
            .own()
            .into_iter()
            .filter(|id| closed.iter().chain(&led).all(|group| !group.contains(id)));
        // Only the kernel knows whether this CPU has a generic event, and what it needs. It must not fail others.
        let stands_alone = |event: &Event| event.pinned || event.is_generic();
        let (alone, loose): (Vec<_>, Vec<_>) =
            loose.partition(|&id| stands_alone(&self.metric_set.events[id]));
        closed.extend(alone.into_iter().map(|id| vec![id]));
        let rest = led
            .iter()
            .rev()
            .fold(loose, |rest, led| bins::union(led, &rest));
        let at_once = Vec::from_iter(closed.iter().cloned().chain([rest]));
        if self.board.fits(at_once.iter().flatten()) {
            return Ok(self.plan(Vec::new(), vec![at_once]));
        }
        let always = Vec::from_iter(
            closed
                .iter()
                .chain(&led)
                .filter(|group| is_pinned(group))
                .flatten()
                .copied(),
        );
        if !always.is_empty() {
            self.board
                .require(&always, &self.metric_set.events)
                .map_err(|error| error.at("the pinned events"))?;
        }
        closed.extend(led.extract_if(.., |group| is_pinned(group)));
        let open = self.fill(&always, led, &closed);
        Ok(self.plan(
            Vec::new(),
            closed
                .into_iter()
                .chain(open)
                .map(|group| vec![group])
                .collect(),
        ))
    }

    fn referenced(&mut self, led: &[Bin], whole: &[Bin]) -> PmuPlan {
        let all = bins::union(led.first().map_or(&[], |led| led), &self.own());
        if self.board.fits(&all) {
            return self.plan(Vec::new(), vec![vec![all]]);
        }
        let is_core = self
            .catalog
            .machine
            .pmu(self.pmu)
            .is_some_and(|pmu| pmu.core);
        let mut reference = if is_core {
            reference::choose(self, led, whole)
        } else {
            Vec::new()
        };
        let seeds = bins::seeds(&self.board, &reference, led, whole);
        let mut turns = self.fill(&reference, seeds, &[]);
        reference::absorb(&self.board, &mut reference, &mut turns);
        self.plan(
            reference,
            turns.into_iter().map(|group| vec![group]).collect(),
        )
    }

    /// Groups, starting from `seeds`, for all that is neither always on nor in a closed group.
    fn fill(&self, always: &[EventId], seeds: Vec<Bin>, closed: &[Bin]) -> Vec<Bin> {
        let rotates = |id: &EventId| self.is_own(*id) && !always.contains(id);
        let mut uses = vec![0; self.metric_set.events.len()];
        self.metric_set
            .rows
            .iter()
            .flat_map(|row| &row.events)
            .for_each(|&id| uses[id] += 1);
        let is_common = |id: &EventId| self.style == Style::Referenced && uses[*id] > COMMON;
        let sets = self.metric_set.rows.iter().map(|row| {
            row.events
                .iter()
                .copied()
                .filter(rotates)
                .partition(is_common)
        });
        let sets = sets.flat_map(|(common, own): (Bin, Bin)| [own, common]);
        let sets =
            sets.filter(|set| set.len() > 1 && !closed.iter().any(|group| bins::holds(group, set)));
        let is_loose = |id: &EventId| rotates(id) && closed.iter().all(|group| !group.contains(id));
        let loose = Vec::from_iter((0..self.metric_set.events.len()).filter(is_loose));
        bins::fill(&self.board, always, seeds, &Vec::from_iter(sets), &loose)
    }

    fn plan(&self, reference: Bin, turns: Vec<Vec<Bin>>) -> PmuPlan {
        let group = |events: Bin| {
            (!events.is_empty()).then(|| Group {
                pmu: self.pmu.into(),
                events,
            })
        };
        let turns = turns
            .into_iter()
            .map(|turn| Vec::from_iter(turn.into_iter().filter_map(group)));
        let turns = turns.filter(|turn| !turn.is_empty()).collect();
        PmuPlan {
            pmu: self.pmu.into(),
            reference: group(reference),
            turns,
        }
    }
}

/// Marks the rows whose events on the plan's PMU are never all counted at once.
fn mark_split(metric_set: &mut MetricSet, plan: &PmuPlan) {
    let MetricSet { rows, events, .. } = metric_set;
    let turns = Vec::from_iter(
        plan.turns
            .iter()
            .map(|turn| Vec::from_iter(turn.iter().flat_map(|group| group.events.clone()))),
    );
    let is_always_on = |id: EventId| {
        plan.reference
            .as_ref()
            .is_some_and(|group| group.events.contains(&id))
    };
    for row in rows.iter_mut().filter(|_| turns.len() > 1) {
        let rotating = Vec::from_iter(
            row.events
                .iter()
                .copied()
                .filter(|&id| events[id].pmu == plan.pmu && !is_always_on(id)),
        );
        if !turns.iter().any(|turn| bins::holds(turn, &rotating)) {
            row.marks.insert(Mark::Split);
        }
    }
}
