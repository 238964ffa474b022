//! What an event's spelling tells without a catalog.

use shared::{machine::family_of, record::Mode};

/// How the names of uncore PMUs and of their events start.
const UNCORE: [&str; 8] = [
    "unc_", "uncore_", "amd_l3", "amd_df", "amd_umc", "umc_", "arm_cmn", "arm_dsu",
];

const MODIFIERS: &str = "ukhIGHpPSDWebR";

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

#[derive(Debug, Clone, Default)]
pub struct Name {
    /// As the file spells it, less a `[pmu]` after it.
    pub event: String,
    pub unit: String,
    /// From `pmu/event/` or `event [pmu]`.
    pub pmu: Option<String>,
    /// In lower case, without PMU and modifiers.
    pub bare: String,
    /// By its modifiers.
    pub mode: Mode,
    /// For an uncore event that names no box, what it shares with the other events of its boxes.
    pub boxes: Option<String>,
}

impl Name {
    pub fn new(text: &str, unit: &str) -> Self {
        let bracketed = text
            .strip_suffix(']')
            .and_then(|text| text.rsplit_once(" ["));
        let event = bracketed.map_or(text, |(event, _)| event);
        let slashed = event.split_once('/');
        let pmu = slashed
            .map(|(pmu, _)| pmu)
            .or(bracketed.map(|(_, pmu)| pmu));
        let terms = slashed.map_or(event, |(_, terms)| terms);
        let bare = terms
            .split(['/', ':'])
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let boxes = match pmu {
            Some(pmu) => (family_of(pmu) == pmu).then(|| pmu.to_owned()),
            None => Some(
                bare.split('_')
                    .take(2)
                    .chain([""])
                    .collect::<Vec<_>>()
                    .join("_"),
            ),
        };
        let boxes = boxes.filter(|boxes| is_uncore(boxes));
        let is_modifier = |part: &&str| part.chars().all(|letter| MODIFIERS.contains(letter));
        let has = |letter| {
            terms
                .split(['/', ':'])
                .skip(1)
                .filter(is_modifier)
                .any(|part| part.contains(letter))
        };
        let mode = Mode::of(has('u'), has('k'));
        Self {
            event: event.into(),
            unit: unit.into(),
            pmu: pmu.map(Into::into),
            bare,
            mode,
            boxes,
        }
    }

    /// It is a code, which means something else on each CPU.
    pub fn is_raw(&self) -> bool {
        let is_code = self
            .bare
            .strip_prefix('r')
            .is_some_and(|code| u64::from_str_radix(code.trim_start_matches("0x"), 16).is_ok());
        is_code
            || self
                .bare
                .split(',')
                .next()
                .is_some_and(|term| term.contains('='))
    }

    /// It is on one numbered box of an uncore PMU.
    pub fn is_one_box(&self) -> bool {
        self.boxes.is_none() && self.pmu.as_deref().is_some_and(is_uncore)
    }

    /// For the resolver, which is to give all the boxes of a kind one identity.
    pub fn request(&self) -> String {
        match (self.event.split_once('/'), &self.pmu) {
            (Some((pmu, terms)), _) if self.is_one_box() => format!("{}/{terms}", family_of(pmu)),
            _ => self.event.clone(),
        }
    }

    /// It is the sum over a core, even on the line of one CPU.
    pub fn is_per_core(&self) -> bool {
        self.bare
            .split(',')
            .any(|term| ["percore", "percore=1"].contains(&term))
    }

    pub fn role(&self) -> Option<&'static str> {
        ROLES
            .iter()
            .find(|(_, names)| names.contains(&&*self.bare))
            .map(|(role, _)| *role)
    }

    /// For an event that the catalog does not know.
    pub fn likely_pmu(&self) -> &str {
        self.pmu.as_deref().unwrap_or(if self.boxes.is_some() {
            "uncore"
        } else {
            "cpu"
        })
    }
}

fn is_uncore(name: &str) -> bool {
    UNCORE.iter().any(|start| name.starts_with(start))
}
