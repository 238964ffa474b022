//! Makes the `hotspot` records: an event's functions and their source lines, the hottest first.

use super::{
    EventProfile, Report,
    groups::{AddressGroup, Groups, Shares, ranked},
    memory,
    symbolized::FunctionId,
    totals::Totals,
};
use crate::{collect::AddressId, symbols::SourceLocation};
use shared::record::{Hotspot, Instruction, Memory, SourceLine};

/// A function without a name lists this many of its hottest addresses.
const MAX_ADDRESSES: usize = 16;

/// What the functions and lines of one event are measured against.
struct Baseline<'a> {
    profile: &'a EventProfile<'a>,
    /// The sum of the event's sampled latencies.
    latency: u64,
    /// The cycles of each function, if cycles were sampled beside the event.
    cycles: Option<Shares<FunctionId>>,
    /// The totals and the callers, if the event has stacks.
    totals: Option<Totals<'a>>,
}

impl Baseline<'_> {
    fn share(&self, group: &AddressGroup) -> f64 {
        group.total.percent_of(self.profile.samples.total)
    }

    fn memory(&self, group: &AddressGroup) -> Option<Memory> {
        let accesses = &self.profile.samples.accesses;
        memory::summary(accesses, group.addresses(), self.latency)
    }
}

/// The way by which inlined code came into a function.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct InlinedCall<'a> {
    /// The innermost inlined function.
    name: &'a str,
    /// The line of the outermost function that leads to it.
    called_from: Option<&'a SourceLocation>,
}

impl Report<'_> {
    /// The hotspots of an event, of which the first `with_lines` have their lines.
    pub(super) fn hotspots<'a>(
        &'a self,
        profile: &'a EventProfile<'a>,
        with_lines: usize,
    ) -> impl Iterator<Item = Hotspot> {
        let baseline = Baseline {
            profile,
            latency: memory::total_latency(&profile.samples.accesses),
            cycles: self.cycles_beside(profile).map(|cycles| Shares {
                groups: self.symbols.by_function(cycles),
                whole: cycles.total,
            }),
            totals: self.totals(profile),
        };

        let mut functions = self.ranked_functions(profile);
        if let Some(totals) = &baseline.totals {
            for &id in &totals.without_samples {
                functions.push((id, AddressGroup::default()));
            }
        }

        functions
            .into_iter()
            .enumerate()
            .map(move |(rank, (id, group))| {
                let mut hotspot = self.hotspot_without_lines(id, &group, &baseline);
                if rank < with_lines {
                    hotspot.lines = self.source_lines(id, &group, &baseline);
                }
                hotspot
            })
    }

    /// The functions of an event, the hottest first.
    pub(super) fn ranked_functions(
        &self,
        profile: &EventProfile,
    ) -> Vec<(FunctionId, AddressGroup)> {
        ranked(self.symbols.by_function(profile.samples))
    }

    /// The first `count` functions of each event.
    pub(super) fn hottest_functions(&self, count: usize) -> Vec<FunctionId> {
        self.profiles
            .iter()
            .flat_map(|profile| self.ranked_functions(profile).into_iter().take(count))
            .map(|(id, _)| id)
            .collect()
    }

    fn hotspot_without_lines(
        &self,
        id: FunctionId,
        group: &AddressGroup,
        baseline: &Baseline,
    ) -> Hotspot {
        let function = self.symbols.function(id);
        let mut addresses = Vec::new();
        if !function.is_named {
            addresses.extend(self.ranked_addresses(group).take(MAX_ADDRESSES));
        }

        let totals = baseline.totals.as_ref();
        // A function's own samples may have gone to another stack, where rare ones were merged.
        let total = totals.map(|totals| totals.total(id).max(group.total));
        let caller = totals.and_then(|totals| totals.caller(id));
        Hotspot {
            event: baseline.profile.event.name.clone(),
            pmu: baseline.profile.event.pmu.clone(),
            symbol: function.name.clone(),
            module: self.symbols.module_name(id).into(),
            samples: group.total.samples,
            share: baseline.share(group),
            cycles_share: baseline.cycles.as_ref().map(|cycles| cycles.percent(&id)),
            total_share: total.map(|it| it.percent_of(baseline.profile.samples.total)),
            caller: caller.map(|site| self.place(site)),
            lines: Vec::new(),
            addresses,
            memory: baseline.memory(group),
        }
    }

    fn source_lines(
        &self,
        id: FunctionId,
        function: &AddressGroup,
        baseline: &Baseline,
    ) -> Vec<SourceLine> {
        let cycles = baseline.cycles.as_ref().map(|cycles| Shares {
            groups: match cycles.groups.get(&id) {
                Some(function) => self.by_line(function),
                None => Groups::default(),
            },
            whole: cycles.whole,
        });

        let mut lines = Vec::new();
        for (source, group) in ranked(self.by_line(function)) {
            let call = self.dominant_inlined_call(&group);
            lines.push(SourceLine {
                file: source.file.to_string(),
                line: source.line,
                samples: group.total.samples,
                share: baseline.share(&group),
                cycles_share: cycles.as_ref().map(|cycles| cycles.percent(&source)),
                text: self.sources.text(source, self.symbols.module(id.module)),
                inlined: call.as_ref().map(|call| call.name.into()),
                called_from: call.and_then(|call| Some(call.called_from?.to_string())),
                memory: baseline.memory(&group),
            });
        }
        lines
    }

    fn by_line(&self, function: &AddressGroup) -> Groups<&SourceLocation> {
        function.split_by(|address| self.symbols.source(address))
    }

    /// The inlined call that most of a line's samples come through, unless most are not inlined.
    fn dominant_inlined_call(&self, line: &AddressGroup) -> Option<InlinedCall<'_>> {
        let by_call = line.split_by(|address| Some(self.inlined_call(address)));
        let (call, _) = ranked(by_call).into_iter().next()?;
        call
    }

    fn inlined_call(&self, address: AddressId) -> Option<InlinedCall<'_>> {
        let frames = self.symbols.frames(address);

        // Code that the compiler gave no line counts as its caller's.
        let innermost = frames.iter().find(|frame| frame.source.is_some())?;
        Some(InlinedCall {
            name: innermost.inlined.as_deref()?,
            called_from: frames.last()?.source.as_ref(),
        })
    }

    /// The sampled addresses of a function without their code, the hottest first.
    pub(super) fn ranked_addresses(
        &self,
        function: &AddressGroup,
    ) -> impl Iterator<Item = Instruction> {
        let by_address = function.split_by(|id| {
            // The running kernel's addresses that have no function are hidden as 0.
            let address = self.symbols.resolved(id).address;
            let is_hidden = address == 0 && !self.symbols.function_at(id).is_named;
            (!is_hidden).then_some(address)
        });

        ranked(by_address)
            .into_iter()
            .map(|(address, group)| Instruction {
                address: format!("{address:#x}"),
                samples: group.total.samples,
                share: group.total.percent_of(function.total),
                ..Instruction::default()
            })
    }
}
