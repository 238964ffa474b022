//! What `perf_event_open` refuses, and which events can be on a PMU at once.

use super::{Bottleneck, Chip, Core, Settings, chips::GENERAL};
use libc::{EACCES, EINVAL, ENODATA, ENOENT, EOPNOTSUPP, EPERM};
use shared::kernel::{Attr, Exclude, Options, PerfTarget, pmu_type};
use std::collections::BTreeSet;

pub const FIRST_BOX_TYPE: u32 = 20;

/// In the order of their umasks, from 0x80.
pub const SLOT_METRICS: [&str; 8] = [
    "retiring",
    "bad-spec",
    "fe-bound",
    "be-bound",
    "heavy-ops",
    "br-mispredict",
    "fetch-lat",
    "mem-bound",
];

const CYCLES_PER_NS: f64 = 3.0;
const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const DUMMY: u64 = 9;
const SLOTS: u64 = 0x400;
pub const SLOTS_COUNTER: u64 = 1 << 35;
const LOADS: u64 = 0x1cd;
const LOADS_AUX: u64 = 0x8203;
const ANY_THREAD: u64 = 1 << 21;
const SAMPLE_DATA_SRC: u64 = 1 << 15;

/// An errno, and its reason.
type Refused = (i32, &'static str);

#[derive(Clone, Copy)]
pub struct Event {
    pub attr: Attr,
    /// Its rate under each of `Bottleneck::ALL`.
    rates_per_ns: [f64; 3],
    /// The type of the PMU whose counters it needs; None for a software event.
    pub pmu: Option<u32>,
    pub core: Option<&'static Core>,
    /// With a generic event's number replaced by its code.
    config: u64,
    counters: u64,
}

impl Event {
    pub fn per_ns(&self, bottleneck: Bottleneck) -> f64 {
        self.rates_per_ns[bottleneck as usize]
    }

    /// Whether it is one of the events that a bottleneck's culprit causes.
    pub fn stands_for(&self, bottleneck: Bottleneck) -> bool {
        self.core
            .is_some_and(|core| core.stands_for(bottleneck, self.config))
    }

    /// Its mean retire latency, which is 0 unless it has one and is precise.
    pub fn retire_latency(&self) -> f64 {
        let latencies = self.core.map_or(&[][..], |core| core.retire_latencies);
        match latencies.iter().find(|it| it.0 == self.config) {
            Some((_, cycles)) if self.attr.precise_ip > 0 => *cycles,
            _ => 0.0,
        }
    }

    /// What holds one of these counters for someone else.
    pub fn holding(core: &'static Core, counters: u64) -> Self {
        let counters = counters & (core.general | !GENERAL);
        Self {
            attr: Attr::default(),
            rates_per_ns: [0.0; 3],
            pmu: Some(core.type_id),
            core: Some(core),
            config: 0,
            counters,
        }
    }
}

fn require(holds: bool, errno: i32, reason: &'static str) -> Result<(), Refused> {
    if holds { Ok(()) } else { Err((errno, reason)) }
}

/// `attr` as the next member of `group`.
pub fn admit(
    chip: &'static Chip,
    settings: Settings,
    group: &[Event],
    attr: &Attr,
    place: PerfTarget,
    options: &Options,
) -> Result<Event, Refused> {
    let paranoid = settings.paranoid;
    require(
        settings.may_sample || options.recording.is_none(),
        EPERM,
        "nothing may be sampled",
    )?;
    let is_task = matches!(place, PerfTarget::Task { .. });
    require(paranoid <= 2, EACCES, "nothing may be observed")?;
    require(
        paranoid <= 1 || attr.exclude.kernel,
        EACCES,
        "kernel mode may not be observed",
    )?;
    require(paranoid <= 0 || is_task, EACCES, "CPUs may not be observed")?;
    let plain = Event {
        attr: *attr,
        rates_per_ns: [1.0; 3],
        pmu: None,
        core: None,
        config: attr.config[0],
        counters: 0,
    };
    let event = if attr.type_id == pmu_type::SOFTWARE {
        let per_ns = match attr.config[0] {
            CPU_CLOCK | TASK_CLOCK => 1.0,
            DUMMY => 0.0,
            _ => 1e-5,
        };
        Event {
            rates_per_ns: [per_ns; 3],
            ..plain
        }
    } else if (FIRST_BOX_TYPE..FIRST_BOX_TYPE + chip.memory_boxes).contains(&attr.type_id) {
        let is_plain = attr.period.is_none() && attr.exclude == Exclude::default();
        require(
            !is_task && is_plain,
            EINVAL,
            "an uncore box only counts, for all tasks and modes",
        )?;
        Event {
            pmu: Some(attr.type_id),
            counters: 0b1111,
            ..plain
        }
    } else {
        let (core, config) = core_and_code(chip, attr)?;
        let cpu = match place {
            PerfTarget::Task { cpu, .. } => cpu,
            PerfTarget::Cpu(cpu) | PerfTarget::Cgroup { cpu, .. } => Some(cpu),
        };
        require(
            cpu.is_none_or(|cpu| core.cpus.contains(&cpu)),
            ENOENT,
            "the CPU is of another kind",
        )?;
        require(
            paranoid <= 0 || config & ANY_THREAD == 0,
            EACCES,
            "the sibling may not be observed",
        )?;
        let counters = core_counters(core, group, attr, config, options)?;
        Event {
            rates_per_ns: Bottleneck::ALL.map(|it| core.rate_under(it, config) * CYCLES_PER_NS),
            pmu: Some(core.type_id),
            core: Some(core),
            config,
            counters,
            ..plain
        }
    };
    let is_foreign = |other: &Event| {
        other
            .pmu
            .zip(event.pmu)
            .is_some_and(|(other, own)| other != own)
    };
    require(
        !group.iter().any(is_foreign),
        EINVAL,
        "a group has one hardware PMU",
    )?;
    require(
        fit(group.iter().chain([&event])),
        EINVAL,
        "the group does not fit an empty PMU",
    )?;
    Ok(event)
}

fn core_and_code(chip: &'static Chip, attr: &Attr) -> Result<(&'static Core, u64), Refused> {
    let of_type = |id: u32| {
        chip.cores
            .iter()
            .find(|core| core.type_id == id)
            .ok_or((ENOENT, "no PMU has this type"))
    };
    if ![pmu_type::HARDWARE, pmu_type::CACHE].contains(&attr.type_id) {
        return Ok((of_type(attr.type_id)?, attr.config[0]));
    }
    let extended_type = (attr.config[0] >> 32) as u32;
    let core = if extended_type == 0 {
        &chip.cores[0]
    } else {
        of_type(extended_type)?
    };
    // Cycles, instructions, reference cycles and `L1-dcache-loads`.
    match (attr.type_id, attr.config[0] as u32) {
        (pmu_type::HARDWARE, 0) => Ok((core, core.cycles)),
        (pmu_type::HARDWARE, 1) => Ok((core, core.instructions)),
        (pmu_type::HARDWARE, 9) => Ok((core, 0x1_0000_0120)),
        (pmu_type::CACHE, 0) => Ok((core, 0x81d0)),
        _ => Err((ENOENT, "this CPU has no code for the generic event")),
    }
}

fn core_counters(
    core: &Core,
    group: &[Event],
    attr: &Attr,
    config: u64,
    options: &Options,
) -> Result<u64, Refused> {
    require(
        attr.precise_ip <= core.max_precise,
        EOPNOTSUPP,
        "the PMU is not that precise",
    )?;
    require(
        attr.precise_ip == 0 || attr.period.is_some(),
        EINVAL,
        "only samples can be precise",
    )?;
    let (code, umask) = (config & 0xff, config >> 8 & 0xff);
    if core.has_slots && config == SLOTS {
        return Ok(SLOTS_COUNTER);
    }
    if core.has_slots && code == 0 && (0x80..0x88).contains(&umask) {
        let leader = group.first().filter(|leader| leader.config == SLOTS);
        require(leader.is_some(), EINVAL, "slots must lead a topdown event")?;
        let samples = attr
            .period
            .or(leader.and_then(|leader| leader.attr.period))
            .is_some();
        require(
            !samples && config >> 16 == 0,
            EINVAL,
            "a topdown event takes no period and no modifier",
        )?;
        return Ok(1 << (48 + umask - 0x80));
    }
    let wants_source = options
        .recording
        .is_some_and(|recording| recording.sample_type & SAMPLE_DATA_SRC != 0);
    let lacks_aux = core.has_slots && group.iter().all(|member| member.config != LOADS_AUX);
    require(
        !(config == LOADS && wants_source && lacks_aux),
        ENODATA,
        "mem-loads-aux must come first",
    )?;
    let most_precise = if attr.precise_ip == 3 && core.has_slots {
        1
    } else {
        core.general
    };
    Ok((core.counters)(config) & (most_precise | !GENERAL))
}

/// The kernel serves the event with the fewest choices first, a fixed counter before a general one, and never goes back.
pub fn fit<'a>(events: impl Iterator<Item = &'a Event>) -> bool {
    let mut events = Vec::from_iter(events.filter(|event| event.pmu.is_some()));
    events.sort_by_key(|event| event.counters.count_ones());
    let mut used = 0;
    for event in &events {
        let is_pair = event.core.and_then(|core| core.pair) == Some(event.config & 0xf_0000_00ff);
        let width: u64 = if is_pair { 0b11 } else { 0b1 };
        let choices = (32..63)
            .chain(0..32)
            .filter(|counter| event.counters >> counter & 1 == 1);
        let Some(taken) = choices
            .map(|counter| width << counter)
            .find(|it| used & it == 0)
        else {
            return false;
        };
        used |= taken;
    }
    let registers = events
        .first()
        .and_then(|event| event.core)
        .map_or(&[][..], |core| core.registers);
    registers.iter().all(|(codes, capacity)| {
        let users = events
            .iter()
            .filter(|event| codes.contains(&(event.config & 0xffff)));
        BTreeSet::from_iter(users.map(|event| event.attr.config[1])).len() <= *capacity
    })
}
