//! What an event's spelling tells without a catalog.

use shared::{machine::family_of, record::Mode};

/// How the names of uncore PMUs and of their events start.
const UNCORE_PREFIXES: [&str; 8] = [
    "unc_", "uncore_", "amd_l3", "amd_df", "amd_umc", "umc_", "arm_cmn", "arm_dsu",
];

/// The unit that marks a node's percentage among the events.
pub const PERCENTAGE_UNIT: &str = "percent of slots";

/// The letters that perf takes after an event, as in `cycles:upp`.
const MODIFIERS: &str = "ukhIGHpPSDWebR";

/// Each role, with the names that vendors and perf have for its event.
const ROLES: [(&str, &[&str]); 3] = [
    (
        "cycles",
        &[
            "cycles",
            "cpu-cycles",
            "cpu_cycles",
            "cpu_clk_unhalted.thread",
            "cpu_clk_unhalted.core",
            "ls_not_halted_cyc",
        ],
    ),
    (
        "instructions",
        &[
            "instructions",
            "inst_retired.any",
            "inst_retired",
            "ex_ret_instr",
        ],
    ),
    ("slots", &["slots", "topdown.slots"]),
];

/// The name of an event in a file, taken apart.
#[derive(Debug, Clone, Default)]
pub struct EventName {
    /// The name as the file spells it, less a `[pmu]` after it.
    pub event: String,
    pub unit: String,
    /// The PMU in `pmu/event/` or `event [pmu]`.
    pub pmu: Option<String>,
    /// The name in lower case, without PMU and modifiers.
    pub bare: String,
    /// The mode that its modifiers give.
    pub mode: Mode,
    /// The kind of uncore box that counts it, such as `unc_cha_`, if it names no single box.
    pub box_kind: Option<String>,
}

impl EventName {
    pub fn new(text: &str, unit: &str) -> Self {
        let bracketed = text
            .strip_suffix(']')
            .and_then(|text| text.rsplit_once(" ["));
        let event = bracketed.map_or(text, |(event, _)| event);
        let (pmu, terms) = match event.split_once('/') {
            Some((pmu, terms)) => (Some(pmu), terms),
            None => (bracketed.map(|(_, pmu)| pmu), event),
        };

        let mut parts = terms.split(['/', ':']);
        let bare = parts.next().unwrap_or_default().to_ascii_lowercase();
        let modifiers: String = parts
            .filter(|part| part.chars().all(|letter| MODIFIERS.contains(letter)))
            .collect();

        Self {
            event: event.into(),
            unit: unit.into(),
            pmu: pmu.map(Into::into),
            mode: Mode::of(modifiers.contains('u'), modifiers.contains('k')),
            box_kind: box_kind(pmu, &bare),
            bare,
        }
    }

    /// Whether this is no event, but a node whose percentage perf printed.
    pub fn is_percentage(&self) -> bool {
        self.unit == PERCENTAGE_UNIT
    }

    /// Whether the name is a code, which means something else on each CPU.
    pub fn is_raw(&self) -> bool {
        let is_code = self
            .bare
            .strip_prefix('r')
            .is_some_and(|code| u64::from_str_radix(code.trim_start_matches("0x"), 16).is_ok());
        let first_term = self.bare.split(',').next().unwrap_or_default();

        is_code || first_term.contains('=')
    }

    /// Whether the event is on one numbered box of an uncore PMU.
    pub fn is_one_box(&self) -> bool {
        self.box_kind.is_none() && self.pmu.as_deref().is_some_and(is_uncore)
    }

    /// The name to look up, which lacks a box's number so that all boxes have one identity.
    pub fn request(&self) -> String {
        match (self.event.split_once('/'), &self.pmu) {
            (Some((pmu, terms)), _) if self.is_one_box() => format!("{}/{terms}", family_of(pmu)),
            _ => self.event.clone(),
        }
    }

    /// Whether the count is the sum over a core, even on the line of one CPU.
    pub fn is_per_core(&self) -> bool {
        self.bare
            .split(',')
            .any(|term| ["percore", "percore=1"].contains(&term))
    }

    /// The role that the name alone shows.
    pub fn role(&self) -> Option<&'static str> {
        ROLES
            .iter()
            .find(|(_, names)| names.contains(&&*self.bare))
            .map(|(role, _)| *role)
    }

    /// The PMU that the name gives, or else a guess for an event that the catalog does not know.
    pub fn likely_pmu(&self) -> &str {
        match &self.pmu {
            Some(pmu) => pmu,
            None if self.box_kind.is_some() => "uncore",
            None => "cpu",
        }
    }
}

/// What an uncore event shares with the others of its boxes: its PMU, or its first two words.
fn box_kind(pmu: Option<&str>, bare: &str) -> Option<String> {
    let kind = match pmu {
        Some(pmu) if family_of(pmu) == pmu => pmu.to_owned(),
        Some(_) => return None,
        None => bare.split('_').take(2).collect::<Vec<_>>().join("_") + "_",
    };
    is_uncore(&kind).then_some(kind)
}

fn is_uncore(name: &str) -> bool {
    UNCORE_PREFIXES.iter().any(|start| name.starts_with(start))
}
