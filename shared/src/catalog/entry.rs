//! The one form that every source of events and metrics is brought into.

use crate::record;
use std::cmp::Ordering;

/// The PMU of the kernel's software events, and of the model for machines with no usable PMU.
pub const SOFTWARE: &str = "software";

/// The PMU of the quantities that come from the kernel's accounting and not from a counter, such as `user_time`.
pub const TOOL: &str = "tool";

#[derive(Debug, Clone, Default, PartialEq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct EventDef {
    pub name: String,
    /// A core PMU's name, an uncore family such as `uncore_cha`, or the one box that has the event.
    pub pmu: String,
    /// In the PMU's format terms: `event=0xc5,umask=0x4`.
    pub terms: String,
    pub description: String,
    /// `sysfs`, `kernel`, `built-in`, `intel-perfmon` or `linux`.
    pub source: String,
    /// The general counters that can take it, a bit each; 0 if only the PMU's rules restrict it.
    pub counters: u64,
    /// The same when it is sampled precisely.
    pub precise_counters: u64,
    pub precision: Precision,
    /// The vendor's sampling period; 0 if there is none.
    pub period: u64,
    /// What a count is multiplied by, to be in `unit`.
    pub scale: Option<f64>,
    pub unit: String,
    /// Its value is a level, of which no differences are taken.
    pub snapshot: bool,
    pub per_package: bool,
    pub deprecated: bool,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize,
)]
pub enum Precision {
    #[default]
    Never,
    Possible,
    /// It works only when sampled precisely.
    Required,
}

/// The metrics of one PMU.
#[derive(Debug, Clone, Default)]
pub struct Model {
    pub about: record::Model,
    /// The tree first, each parent before its children.
    pub metrics: Vec<Metric>,
    /// Events that are always kept: the names here of cycles, instructions and, where there are any, slots.
    pub cycles: String,
    pub instructions: String,
    /// A formula for all the slots; for the software model, the whole in seconds. Empty if they are unknown.
    pub slots: String,
    pub substitutes: Vec<Substitute>,
    /// The vendor publishes no deeper tree than the built-in one.
    pub whole_tree: bool,
    /// What to tell anyone who uses this model, such as that the CPU is unknown.
    pub notes: Vec<record::Note>,
}

impl Model {
    pub fn has_tree(&self) -> bool {
        self.metrics.iter().any(|metric| metric.level > 0)
    }

    /// Whether the vendor's tree has nodes down to `level` that a built-in one lacks. It has at most two whole levels.
    pub fn ends_above(&self, level: u8) -> bool {
        !self.whole_tree
            && self.has_tree()
            && (level > 2 || self.metrics.iter().all(|metric| metric.level < level))
    }

    /// From level 1 down to a node; empty for a metric outside the tree.
    pub fn path(&self, metric: &Metric) -> Vec<String> {
        let parent = |node: &&Metric| {
            self.metrics
                .iter()
                .find(|other| node.parent.as_ref() == Some(&other.name))
        };
        let lineage = std::iter::successors(Some(metric), parent).take(metric.level.into());
        let mut path: Vec<_> = lineage.map(|node| node.name.clone()).collect();
        path.reverse();
        path
    }

    /// In any case, with or without `tma_`. A metric's own name goes before another's alias.
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        let own = self
            .metrics
            .iter()
            .find(|metric| metric.name.eq_ignore_ascii_case(name));
        own.or_else(|| self.metrics.iter().find(|metric| metric.is_named(name)))
    }
}

/// A node of the tree, or a metric outside it.
///
/// A name in a formula is another metric of the model, one of the `constant`s, `has_event(NAME)`,
/// `source_count(NAME)`, or an event as `evgen` takes it: `NAME:c1`, `msr/tsc/`, `cpu/NAME,cmask=1/`.
#[derive(Debug, Clone, Default, PartialEq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Metric {
    pub name: String,
    /// Former names and the vendor's own spelling.
    pub aliases: Vec<String>,
    /// 0 outside the tree.
    pub level: u8,
    pub parent: Option<String>,
    /// For a node, what it is a percentage of: `slots`, `cycles`, `uops` or `seconds`.
    pub unit: String,
    /// Gives percent for a node, and `unit` otherwise.
    pub formula: String,
    /// Over other metrics, in their units. Every node has one.
    pub threshold: String,
    pub description: String,
    pub groups: Vec<String>,
    /// Events that locate it in the code, the best first.
    pub sample_events: Vec<String>,
    /// It describes a whole core, so with SMT one thread's value is an estimate.
    pub core_wide: bool,
    /// Its formula holds the vendor's default retire latencies.
    pub default_latency: bool,
}

impl Metric {
    pub fn record(&self, pmu: &str) -> record::Metric {
        let Self {
            name,
            aliases,
            level,
            parent,
            unit,
            formula,
            threshold,
            description,
            groups,
            sample_events,
            ..
        } = self.clone();
        let (pmu, level) = (pmu.into(), (level > 0).then_some(level));
        record::Metric {
            name,
            pmu,
            parent,
            level,
            unit,
            formula,
            description,
            threshold,
            aliases,
            groups,
            sample_events,
        }
    }

    /// By its name or an alias, in any case, with or without `tma_`.
    pub fn is_named(&self, name: &str) -> bool {
        std::iter::once(&self.name)
            .chain(&self.aliases)
            .any(|own| is_same_name(own, name))
    }
}

/// In the name of a metric, case and `tma_` do not matter.
pub fn is_same_name(a: &str, b: &str) -> bool {
    fn plain(name: &str) -> &str {
        name.split_at_checked(4)
            .filter(|(head, _)| head.eq_ignore_ascii_case("tma_"))
            .map_or(name, |(_, rest)| rest)
    }
    plain(a).eq_ignore_ascii_case(plain(b))
}

/// The order of events: that of their names in lower case.
pub(super) fn compare_names(a: &str, b: &str) -> Ordering {
    let a = a.bytes().map(|byte| byte.to_ascii_lowercase());
    let b = b.bytes().map(|byte| byte.to_ascii_lowercase());
    a.cmp(b)
}

/// A formula that stands in for an event that cannot be counted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Substitute {
    pub event: String,
    pub formula: String,
    /// It also stands in whenever one thread of a core is measured without its sibling.
    pub per_thread: bool,
    pub reason: String,
}

/// The constants of formulas. Those that are fixed for a CPU, such as its width, are numbers by then.
pub mod constant {
    pub const SMT_ON: &str = "#smt_on";
    /// Both threads of each core are counted and summed.
    pub const CORE_WIDE: &str = "#core_wide";
    pub const DURATION_S: &str = "#duration_s";
    pub const TSC_HZ: &str = "#tsc_hz";
    pub const SOCKETS: &str = "#sockets";
    pub const DIES: &str = "#dies";
    pub const CORES: &str = "#cores";
    pub const CPUS: &str = "#cpus";
}

/// A PMU's counters. In a mask, bit n is general counter n and bit 32 + n is fixed counter n.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Counters {
    /// 0 for a PMU whose events need no counter.
    pub general: u8,
    /// The first rule that matches a config gives its counters; with none, it takes any general one.
    pub rules: Vec<CounterRule>,
    /// The same, tried first, for precise sampling.
    pub precise_rules: Vec<CounterRule>,
    /// The general counters that can sample at precision 3; 0 if that needs none in particular.
    pub most_precise: u64,
    /// The general counters that are sure to take a generic event, whose code only the kernel knows.
    pub generic: u64,
    pub registers: Vec<Register>,
    /// The config of the cycles event, which the NMI watchdog holds.
    pub cycles: u64,
    /// The config of `slots`, and those of the events that only a group led by it can read.
    pub slots: Option<u64>,
    pub slot_metrics: Vec<u64>,
    /// A config that only a fixed counter understands, and the one that counts the same on any counter.
    pub twins: Vec<(u64, u64)>,
    /// A config that cannot be sampled precisely, and the name of an event that can and counts the same.
    pub precise_twins: Vec<(u64, String)>,
    /// The configs that the kernel hands to the PMU `forward_to` (IBS) at precision 1 or 2.
    pub forwarded: Vec<u64>,
    pub forward_to: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CounterRule {
    /// It matches where `config & mask` is in `first..=last`.
    pub mask: u64,
    pub first: u64,
    pub last: u64,
    pub counters: u64,
    /// The event also takes the next counter.
    pub pair: bool,
}

/// An extra register that `config1` programs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Register {
    /// The low 16 bits of the configs that use it.
    pub events: Vec<u64>,
    /// How many different values one group can hold.
    pub values: u8,
}

/// How a PMU samples memory accesses. Each event is what goes between the slashes of `PMU/.../`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MemoryRecipe {
    pub loads: Option<String>,
    pub stores: Option<String>,
    /// The event that must lead the group of `loads`.
    pub leader: Option<String>,
    /// The term that leaves out loads faster than a number of cycles.
    pub latency_term: Option<String>,
    /// 0 for no limit.
    pub default_latency: u32,
}
