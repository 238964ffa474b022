//! All sites, resolved: the modules in parallel.

use crate::{
    collect::{ModuleId, SiteId, Spaces},
    symbols::{Code, Function, Named, Place},
};
use rayon::prelude::*;
use std::{borrow::Cow, path::PathBuf};

/// With fewer sites, starting threads takes longer than they save.
const WORTH_THREADS: usize = 16;

/// A module, and an index into its functions.
pub type FunctionId = (ModuleId, usize);

pub struct Names<'a> {
    pub spaces: &'a Spaces,
    pub debug_folders: &'a [PathBuf],
    /// In the order of the modules.
    pub modules: Vec<Named>,
    /// For each site, an index into its module's places.
    places: Vec<u32>,
}

impl<'a> Names<'a> {
    pub fn resolve(spaces: &'a Spaces, debug_folders: &'a [PathBuf]) -> Self {
        let mut order: Vec<_> = spaces.sites.iter().zip(0..).map(|(site, id)| (site.module, site.offset, id)).collect();
        order.sort_unstable();
        let (mut offsets, mut places) = (vec![Vec::new(); spaces.modules.all.len()], vec![0; order.len()]);
        for (module, offset, id) in order {
            places[id] = offsets[module as usize].len() as u32;
            offsets[module as usize].push(offset);
        }
        let resolve = |(code, offsets): (&Code, &Vec<u64>)| match offsets.is_empty() {
            true => Named::default(),
            false => code.resolve(offsets, debug_folders),
        };
        let busy = offsets.iter().filter(|offsets| !offsets.is_empty()).count();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(busy);
        let pool = (threads > 1 && places.len() >= WORTH_THREADS)
            .then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
        let modules = match pool {
            Some(Ok(pool)) => {
                pool.install(|| spaces.modules.all.par_iter().zip(&offsets).with_max_len(1).map(resolve).collect())
            }
            _ => spaces.modules.all.iter().zip(&offsets).map(resolve).collect(),
        };
        Self { spaces, debug_folders, modules, places }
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
