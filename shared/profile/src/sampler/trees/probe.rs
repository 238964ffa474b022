//! A sampler that has a run to itself, with the functions' trees beside it.

use super::TreeSampler;
use crate::sampler::Sampler;
use shared::{
    Result,
    event::Privilege,
    kernel::Switch,
    plan::{doubt, sampled::Demand},
    probe::{Context, Flow, Notice, Opening, Probe, WakeCause},
    record::Run,
    target::Target,
};
use std::{os::fd::BorrowedFd, time::Instant};

/// The probe of `tdsample --topdown`. The sampler's own events stay on throughout.
pub struct SamplerWithTrees<'a, 's> {
    sampler: &'s mut Sampler<'a>,
    privilege: Privilege,
    /// It is None before the run, and where functions can have no trees.
    pub trees: Option<TreeSampler<'a>>,
}

impl<'a, 's> SamplerWithTrees<'a, 's> {
    /// Adds trees, of these modes, to a sampler that has not opened yet.
    pub fn new(sampler: &'s mut Sampler<'a>, privilege: Privilege) -> Self {
        sampler.adds_later = true;
        Self {
            sampler,
            privilege,
            trees: None,
        }
    }
}

impl Probe for SamplerWithTrees<'_, '_> {
    fn open(&mut self, context: &mut Context, opening: Opening) -> Result<()> {
        let requests = self.sampler.options.requests.iter();
        let held: Vec<_> = requests.flat_map(|it| it.events.clone()).collect();
        let demand = Demand {
            privilege: self.privilege,
            level: u8::MAX,
            held: &held,
        };
        match TreeSampler::plan(self.sampler.environment, demand) {
            Ok(trees) => self.trees = Some(trees),
            Err(note) => context.notes.push(note),
        }
        self.sampler.open(context, opening)
    }

    fn start(&mut self, context: &mut Context) -> Result<()> {
        if let Some(trees) = &mut self.trees {
            trees.pace_itself();
        }
        self.sampler.start(context)
    }

    fn switch(&mut self, context: &mut Context, switch: Switch) -> Result<()> {
        self.sampler.switch(context, switch)
    }

    fn deadline(&self) -> Option<Instant> {
        let of_trees = self.trees.as_ref().and_then(TreeSampler::deadline);
        of_trees.into_iter().chain(self.sampler.deadline()).min()
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.sampler.descriptors()
    }

    fn poll(&mut self, context: &mut Context, cause: WakeCause) -> Result<Flow> {
        if let Some(trees) = &mut self.trees {
            let now = self.sampler.environment.clock.now();
            trees.poll(self.sampler, context, now);
        }
        self.sampler.poll(context, cause)
    }

    fn hear(&mut self, notice: &Notice, target: &Target) {
        self.sampler.hear(notice, target);
    }

    fn end(&mut self, context: &mut Context) -> Result<()> {
        if let Some(trees) = &mut self.trees {
            trees.end(self.sampler, context);
        }
        let catalog = self.sampler.environment.catalog;
        context.notes.extend(doubt::take_notes(catalog));
        self.sampler.end(context)
    }

    fn describe(&self, run: &mut Run) {
        self.sampler.describe(run);
    }
}
