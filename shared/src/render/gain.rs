//! What a reader wants beside a bottleneck: where it is, and how much fixing it could save.
//!
//! The share of each node on the path bounds the saving. Below level 3 that is not so, since those
//! nodes multiply counts by assumed costs. Take Backend_Bound 84% ±1 > Memory_Bound 74% ±1 >
//! DRAM_Bound 69% ±1 > MEM_Latency 40%, on a type of core that had half of the CPU time:
//!
//! ```text
//! min(84 + 1, 74 + 1, 69 + 1) × 0.5 = 35% of the CPU time
//! ```

use super::{
    report::{Report, Sampled, Tree},
    words::without_generics,
};
use crate::{
    catalog::SOFTWARE,
    record::{Finding, Function, Hotspot, Place, Verdict},
};

const DEEPEST_BOUND: u8 = 3;
/// These nodes are the work itself, and less work saves the stalls that come with it too.
const USEFUL_WORK: [&str; 2] = ["Retiring", "User_Code"];

/// The kernel and its modules are named in brackets, as in `[xfs]`. So are these, which are neither.
const NOT_KERNEL: [&str; 4] = ["[vdso]", "[vdso32]", "[vsyscall]", "[unknown]"];

fn is_in_kernel(hotspot: &Hotspot) -> bool {
    hotspot.module.starts_with('[') && !NOT_KERNEL.contains(&hotspot.module.as_str())
}

impl Finding {
    /// Splits the advice after the sentence that names the finding's line, if it opens with one.
    pub(super) fn place_and_advice(&self) -> (Option<&str>, &str) {
        let end = self.caller.as_ref().and_then(|caller| {
            let ending = format!("{caller}. ");
            Some(self.advice.find(&ending)? + ending.len())
        });
        match end.and_then(|end| self.advice.split_at_checked(end)) {
            Some((place, advice)) => (Some(place.trim_end()), advice),
            None => (None, &self.advice),
        }
    }
}

impl Report {
    /// A sentence on the most that fixing a finding could save. `tree` is the finding's own, if it
    /// has one.
    pub(super) fn most_gain(&self, finding: &Finding, tree: Option<&Tree>) -> Option<String> {
        if finding.verdict == Verdict::TooLittleData {
            return None;
        }
        let residency = finding.residency.unwrap_or(1.0);
        if USEFUL_WORK.contains(&finding.path.first()?.as_str()) {
            if let Some(caller) = &finding.caller {
                return self.gain_from_calls(caller);
            }
            let (hotspot, _) = self.hottest(finding)?;
            let share = hotspot.cycles_share.unwrap_or(hotspot.share) * residency;
            let name = without_generics(&hotspot.symbol);
            return Some(format!(
                "At most {share:.0}% of the CPU time in {name} alone."
            ));
        }

        if finding.is_about_blocking() && finding.path[0] != "Blocked" {
            return self.gain_from_busy_cpus();
        }

        let mut bound = 100.0;
        if finding.path.len() <= DEEPEST_BOUND.into() {
            bound = finding.value? + finding.error.unwrap_or(0.0);
        }
        for node in tree.iter().flat_map(|tree| &tree.nodes) {
            if let Some(value) = node.value
                && node.level <= DEEPEST_BOUND
                && finding.path.starts_with(&node.path)
            {
                bound = bound.min(value + node.error.unwrap_or(0.0));
            }
        }

        let whole = if finding.origin.pmu == SOFTWARE {
            "time"
        } else {
            "CPU time"
        };
        let percent = bound.clamp(0.0, 100.0) * residency;
        Some(format!("At most about {percent:.0}% of the {whole}."))
    }

    /// Where a finding names a line for what it calls, the best case does without those calls.
    fn gain_from_calls(&self, caller: &Place) -> Option<String> {
        let mut sites = self.profiles.iter().flat_map(|it| &it.call_sites);
        let share = sites.find(|site| site.caller == *caller)?.share;
        Some(format!(
            "At most {share:.0}% of the CPU time in those calls."
        ))
    }

    /// Where threads wait while others run, the best case keeps a CPU busy for each thread.
    fn gain_from_busy_cpus(&self) -> Option<String> {
        let time = self.time.as_ref()?;
        let cpus = time.cpus_allowed?.min(time.threads?).max(1);
        let percent = 100.0 * (1.0 - time.cpus_busy? / f64::from(cpus)).max(0.0);
        Some(format!(
            "At most about {percent:.0}% of the time, with {cpus} CPUs busy."
        ))
    }

    /// A sentence on where most of a finding is, unless its advice has the line already.
    pub(super) fn whereabouts(&self, finding: &Finding) -> Option<String> {
        if finding.caller.is_some() {
            return None;
        }
        let (hotspot, sampled) = self.hottest(finding)?;

        let line = hotspot.lines.first();
        let place = Place {
            symbol: without_generics(&hotspot.symbol),
            module: hotspot.module.clone(),
            file: line.map(|line| line.file.clone()),
            line: line.map(|line| line.line),
        };
        let place = match &hotspot.caller {
            Some(caller) if caller.module != hotspot.module => {
                format!("{}, called from {caller}", place.symbol)
            }
            _ => place.to_string(),
        };

        if let Some((_, node, share)) = self.culprit_by_trees(finding, sampled) {
            return Some(format!("{place}, with {share:.0}% of {node}."));
        }
        let is_own_event = self.bottleneck_located_by(&sampled.profile).is_some();
        let whole = if is_own_event { "it" } else { "the samples" };
        Some(format!("{place}, with {:.0}% of {whole}.", hotspot.share))
    }

    /// The hottest function of the profile that was sampled for a finding, or else of the first
    /// profile of its PMU.
    pub(super) fn hottest(&self, finding: &Finding) -> Option<(&Hotspot, &Sampled)> {
        let name = finding.path.last()?;
        let is_on_cpu = !finding.is_about_blocking() && !finding.is_about_cpu_wait();
        if !is_on_cpu || finding.verdict == Verdict::TooLittleData {
            return None;
        }

        let is_hybrid = self.results.is_hybrid();
        let mut profiles = self.profiles.iter().filter(|sampled| {
            let is_of_other_core = is_hybrid && sampled.profile.pmu != finding.origin.pmu;
            let located = self.bottleneck_located_by(&sampled.profile);
            !is_of_other_core && located.is_none_or(|located| located == name)
        });
        let sampled = profiles.next()?;

        if let Some((hotspot, ..)) = self.culprit_by_trees(finding, sampled) {
            return Some((hotspot, sampled));
        }
        // The software model's samples are of both modes, and its findings of one.
        let is_in_its_mode = |hotspot: &&Hotspot| match finding.path[0].as_str() {
            "User_Code" => !is_in_kernel(hotspot),
            "Kernel_Code" => is_in_kernel(hotspot),
            _ => true,
        };
        let hotspot = sampled.hotspots.iter().find(is_in_its_mode)?;
        Some((hotspot, sampled))
    }

    /// Cycles alone locate some nodes, and the function with the most of them may have another
    /// bottleneck. This gives the function that has most of the finding's node at level 2 or 1, by
    /// the functions' own trees, with the name of that node and the function's percent of it.
    fn culprit_by_trees<'r>(
        &'r self,
        finding: &Finding,
        sampled: &'r Sampled,
    ) -> Option<(&'r Hotspot, &'r str, f64)> {
        // Only the hotspots of another event have cycles beside them.
        if sampled.hotspots.iter().any(|it| it.cycles_share.is_some()) {
            return None;
        }
        let mut trees = self.functions.iter();
        let functions = &trees.find(|it| it.pmu == finding.origin.pmu)?.functions;
        let nodes = functions.first()?.tree.nodes.iter();
        let on_path = nodes.filter(|it| it.value.is_some() && finding.path.contains(&it.name));
        let name = &on_path.max_by_key(|node| node.level)?.name;

        let part_of = |function: &Function| {
            let node = function.tree.nodes.iter().find(|node| node.name == *name);
            function.share * node.and_then(|node| node.value).unwrap_or(0.0)
        };
        let whole: f64 = functions.iter().map(part_of).sum();
        let culprit = functions
            .iter()
            .max_by(|a, b| part_of(a).total_cmp(&part_of(b)))?;

        let mut hotspots = sampled.hotspots.iter();
        let hotspot =
            hotspots.find(|it| it.symbol == culprit.symbol && it.module == culprit.module)?;
        (whole > 0.0).then(|| (hotspot, name.as_str(), 100.0 * part_of(culprit) / whole))
    }
}
