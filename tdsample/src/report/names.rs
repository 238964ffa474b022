//! All sites, resolved: the modules in parallel.

use crate::{
    collect::{ModuleId, Samples, SiteId, Spaces, Tally},
    symbols::{Code, Function, Lookup, Named, Place},
};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use shared::{Error, Result};
use std::{borrow::Cow, thread};

/// With fewer sites, starting a thread takes longer than it saves.
const SITES_PER_THREAD: usize = 32;
const MOST_THREADS: usize = 16;
/// In percent of an event. No view shows the lines of a module with less, unless it is asked to.
const WORTH_UNPACKING: f64 = 0.5;

/// A module, and an index into its functions.
pub type FunctionId = (ModuleId, usize);

pub struct Names<'a> {
    pub spaces: &'a Spaces,
    lookup: Lookup<'a>,
    pool: ThreadPool,
    /// In the order of the modules.
    pub modules: Vec<Named>,
    /// For each site, an index into its module's places.
    places: Vec<u32>,
}

impl<'a> Names<'a> {
    pub fn resolve(samples: &'a Samples, lookup: Lookup<'a>) -> Result<Self> {
        let spaces = &samples.spaces;
        let mut order: Vec<_> = spaces.sites.iter().zip(0..).map(|(site, id)| (site.module, site.offset, id)).collect();
        order.sort_unstable();
        let (mut offsets, mut places) = (vec![Vec::new(); spaces.modules.all.len()], vec![0; order.len()]);
        for (module, offset, id) in order {
            places[id] = offsets[module as usize].len() as u32;
            offsets[module as usize].push(offset);
        }
        let resolve = |((code, offsets), is_hot): ((&Code, Vec<u64>), bool)| match offsets.is_empty() {
            true => Named::default(),
            false => code.resolve(&offsets, Lookup { thorough: lookup.thorough || is_hot, ..lookup }),
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let pool =
            ThreadPoolBuilder::new().num_threads(cores.min(MOST_THREADS).min(1 + places.len() / SITES_PER_THREAD));
        let pool = pool.build().map_err(|error| Error::unmeasurable(format!("cannot start a thread: {error}")))?;
        let modules = spaces.modules.all.par_iter().zip(offsets).zip(hot_modules(samples)).with_max_len(1);
        Ok(Self { spaces, lookup, modules: pool.install(|| modules.map(resolve).collect()), pool, places })
    }

    /// For offsets, in order, that need not have samples.
    pub fn resolve_more(&self, code: &Code, offsets: &[u64]) -> Named {
        let lookup = Lookup { thorough: true, ..self.lookup };
        self.pool.install(|| code.resolve(offsets, lookup))
    }

    pub fn place(&self, site: SiteId) -> &Place {
        &self.modules[self.spaces.sites[site as usize].module as usize].places[self.places[site as usize] as usize]
    }

    pub fn function_of(&self, site: SiteId) -> FunctionId {
        (self.spaces.sites[site as usize].module, self.place(site).function)
    }

    pub fn function(&self, (module, index): FunctionId) -> &Function {
        &self.modules[module as usize].functions[index]
    }

    pub fn code(&self, (module, _): FunctionId) -> &Code {
        &self.spaces.modules.all[module as usize]
    }

    pub fn module_name(&self, function: FunctionId) -> Cow<'_, str> {
        self.function(function).own_module.as_ref().map_or_else(|| self.code(function).name(), Into::into)
    }
}

fn hot_modules(Samples { spaces, events, .. }: &Samples) -> Vec<bool> {
    let mut hot = vec![false; spaces.modules.all.len()];
    for event in events.iter().filter(|event| event.total.samples > 0) {
        let mut tallies = vec![Tally::default(); hot.len()];
        event
            .by_site
            .iter()
            .for_each(|(&site, &tally)| tallies[spaces.sites[site as usize].module as usize].add(tally));
        hot.iter_mut().zip(tallies).for_each(|(hot, tally)| *hot |= tally.percent_of(event.total) >= WORTH_UNPACKING);
    }
    hot
}
