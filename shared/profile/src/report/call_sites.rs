//! Makes the `callsite` records: the program's lines, by what they cause outside its own code.
//!
//! ```text
//! stack, the outermost first                                share   call site      callee
//! parse_row:26 > operator new > malloc > _int_malloc         40%    parse_row:26   operator new
//! parse_row:26 > operator delete > _int_free                 30%    parse_row:26   operator delete
//! make_frame:24 > memset > asm_exc_page_fault > clear_page   20%    make_frame:24  page faults
//! parse_row:27                                               10%    none: it is the program's own
//! ```

use super::{
    EventProfile, Report,
    callers::CallSite,
    groups::by_weight,
    kernel_entries::{Reason, plain_name},
};
use crate::collect::{NodeId, SampleWeight};
use rustc_hash::FxHashMap;
use shared::record::{Callee, Callsite, Place};

/// A call site lists this many of its largest callees.
const MAX_CALLEES: usize = 8;

impl Report<'_> {
    /// The call sites of the event that measures time, the largest first.
    pub fn call_sites_of_time(&self) -> Vec<Callsite> {
        let profiles = self.time_profiles();
        let busiest = profiles.iter().max_by_key(|it| it.samples.total.samples);
        busiest.map_or(Vec::new(), |profile| self.call_sites(profile))
    }

    /// The program's line that has the most of an event, with all that it calls, and its percent.
    pub fn hottest_own_line(&self, event: &str) -> Option<(Place, f64)> {
        let mut profiles = self.profiles.iter();
        let profile = profiles.find(|it| it.event.name.split(':').next() == Some(event))?;

        let mut totals = FxHashMap::<CallSite, SampleWeight>::default();
        for (&stack, &weight) in &profile.samples.by_stack {
            if let Some(site) = self.call_site(stack) {
                totals.entry(site).or_default().add(weight);
            }
        }
        let (site, weight) = by_weight(totals).into_iter().next()?;
        Some((self.place(site), weight.percent_of(profile.samples.total)))
    }

    /// The call sites of an event, the largest first.
    pub(super) fn call_sites(&self, profile: &EventProfile) -> Vec<Callsite> {
        let mut totals = FxHashMap::<CallSite, SampleWeight>::default();
        let mut callees = FxHashMap::<CallSite, FxHashMap<&str, SampleWeight>>::default();
        if self.has_stacks(profile) {
            for (&stack, &weight) in &profile.samples.by_stack {
                if let Some(callee) = self.callee(stack)
                    && let Some(site) = self.call_site(stack)
                {
                    totals.entry(site).or_default().add(weight);
                    let of_site = callees.entry(site).or_default();
                    of_site.entry(callee).or_default().add(weight);
                }
            }
        }

        let whole = profile.samples.total;
        let mut records = Vec::new();
        for (site, weight) in by_weight(totals) {
            let module = self.symbols.module(site.module);
            let callees = by_weight(callees.remove(&site).unwrap_or_default());
            let largest = callees.into_iter().take(MAX_CALLEES);
            records.push(Callsite {
                event: profile.event.name.clone(),
                pmu: profile.event.pmu.clone(),
                caller: self.place(site),
                text: site.source.and_then(|it| self.sources.text(it, module)),
                samples: weight.samples,
                share: weight.percent_of(whole),
                callees: largest
                    .map(|(name, weight)| Callee {
                        name: name.into(),
                        share: weight.percent_of(whole),
                    })
                    .collect(),
            });
        }
        records
    }

    /// One name for all that a stack does beneath its caller: the reason for which it is in the
    /// kernel, or else the function that the caller calls.
    pub(super) fn callee(&self, stack: NodeId) -> Option<&str> {
        Some(match self.kernel_reason(stack) {
            Some(Reason::Syscall(name)) => name,
            Some(Reason::PageFault) => "page faults",
            Some(Reason::Interrupt) => "interrupts",
            Some(Reason::Other) => "the kernel",
            None => {
                let called = self.callers().called_by_caller(stack)?;
                plain_name(&self.symbols.function_at(called).name)
            }
        })
    }
}
