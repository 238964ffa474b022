//! Counts events on two counters each, for a PMU of which one counter stands still.
//!
//! The kernel chooses the counters, and chooses again whenever another group comes or goes. So no
//! plan can keep an event off one counter. But of two copies, at least one always counts.

use super::{Attr, Group, Kernel, Options, PerfTarget, Reading, Refusal};
use std::io;

/// A kernel that opens some events twice. Its groups have one count for each event, like any other.
pub struct Doubling<'a> {
    kernel: &'a dyn Kernel,
    doubled: &'a [Attr],
}

impl<'a> Doubling<'a> {
    /// Wraps a kernel, so that the events in `doubled` take two counters each.
    pub fn new(kernel: &'a dyn Kernel, doubled: &'a [Attr]) -> Self {
        Self { kernel, doubled }
    }
}

impl Kernel for Doubling<'_> {
    fn open(
        &self,
        attrs: &[Attr],
        target: PerfTarget,
        options: &Options,
    ) -> Result<Box<dyn Group>, Refusal> {
        if !attrs.iter().any(|attr| self.doubled.contains(attr)) {
            return self.kernel.open(attrs, target, options);
        }

        let mut originals = Vec::new();
        for (index, attr) in attrs.iter().enumerate() {
            originals.push(index);
            if self.doubled.contains(attr) {
                originals.push(index);
            }
        }
        let copies: Vec<_> = originals.iter().map(|&index| attrs[index]).collect();

        let opened = self.kernel.open(&copies, target, options);
        let group = opened.map_err(|refusal| Refusal {
            member: originals[refusal.member],
            ..refusal
        })?;
        Ok(Box::new(DoubledGroup {
            group,
            last: vec![0; originals.len()],
            originals,
            totals: vec![0; attrs.len()],
        }))
    }
}

struct DoubledGroup {
    group: Box<dyn Group>,
    /// For each member, the index of the event that it is a copy of.
    originals: Vec<usize>,
    /// Each member's count at the last read.
    last: Vec<u64>,
    /// Each event's count so far.
    totals: Vec<u64>,
}

impl Group for DoubledGroup {
    fn enable(&mut self) -> io::Result<()> {
        self.group.enable()
    }

    fn disable(&mut self) -> io::Result<()> {
        self.group.disable()
    }

    /// Gives each event the larger of its copies' gains. Gains are compared and not totals, since
    /// the copies may change counters between reads.
    fn read(&mut self, into: &mut Reading) -> io::Result<()> {
        self.group.read(into)?;

        let mut gains = vec![0; self.totals.len()];
        let members = self.originals.iter().zip(&mut self.last);
        for ((&event, last), &count) in members.zip(&into.counts) {
            gains[event] = count.saturating_sub(*last).max(gains[event]);
            *last = count;
        }
        for (total, gain) in self.totals.iter_mut().zip(gains) {
            *total += gain;
        }

        into.counts.clone_from(&self.totals);
        Ok(())
    }
}
