//! All sites, resolved: the modules in parallel.

use super::hotspots::{Bucket, group};
use crate::{
    collect::{AddressId, AddressSpaces, EventSamples, ModuleId},
    symbols::{
        Frame, Function, Module, Named, ResolvedAddress, SearchPaths, SourceLocation,
        innermost_source,
    },
};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use rustc_hash::FxHashMap;
use shared::{Error, Result};
use std::{borrow::Cow, collections::BTreeSet, sync::OnceLock, thread};

/// With fewer sites, starting a thread takes longer than it saves.
const SITES_PER_THREAD: usize = 32;
const MOST_THREADS: usize = 16;

/// A module, and an index into its functions.
pub type FunctionId = (ModuleId, usize);

pub struct Symbolized<'a> {
    pub spaces: &'a AddressSpaces,
    paths: SearchPaths,
    pool: ThreadPool,
    /// In the order of the modules.
    pub modules: Vec<Named>,
    /// For each site, its module and an index into that module's places.
    places: Vec<(ModuleId, u32)>,
    /// For each module, the frames of its places. They are read when they are first needed.
    frames: Vec<OnceLock<Vec<Vec<Frame>>>>,
}

impl<'a> Symbolized<'a> {
    pub fn resolve(spaces: &'a AddressSpaces, paths: SearchPaths) -> Result<Self> {
        let homes = homes(spaces);
        let mut order: Vec<_> = spaces
            .sites
            .iter()
            .enumerate()
            .map(|(id, site)| (homes[id], site.offset, id))
            .collect();
        order.sort_unstable();
        let (mut offsets, mut places) = (
            vec![Vec::new(); spaces.modules.all.len()],
            vec![(0, 0); order.len()],
        );
        for (module, offset, id) in order {
            places[id] = (module, offsets[module as usize].len() as u32);
            offsets[module as usize].push(offset);
        }
        let resolve = |(code, offsets): (&Module, Vec<u64>)| match offsets.is_empty() {
            true => Named::default(),
            false => code.resolve(&offsets, &paths),
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let pool = ThreadPoolBuilder::new().num_threads(
            cores
                .min(MOST_THREADS)
                .min(1 + places.len() / SITES_PER_THREAD),
        );
        let pool = pool
            .build()
            .map_err(|error| Error::unmeasurable(format!("cannot start a thread: {error}")))?;
        let all = spaces.modules.all.par_iter().zip(offsets).with_max_len(1);
        let modules: Vec<_> = pool.install(|| all.map(resolve).collect());
        Ok(Self {
            spaces,
            paths,
            pool,
            frames: vec![OnceLock::new(); modules.len()],
            modules,
            places,
        })
    }

    /// Reads the debug information of these modules in parallel, ahead of its use.
    pub fn prefetch_frames(&self, modules: impl IntoIterator<Item = ModuleId>) {
        let modules = Vec::from_iter(BTreeSet::from_iter(modules));
        self.pool.install(|| {
            modules.into_par_iter().with_max_len(1).for_each(|module| {
                self.module_frames(module);
            });
        });
    }

    /// Reads the debug information of all modules in parallel, ahead of its use.
    pub fn prefetch_all_frames(&self) {
        self.prefetch_frames(self.places.iter().map(|&(module, _)| module));
    }

    fn module_frames(&self, module: ModuleId) -> &[Vec<Frame>] {
        let index = module as usize;
        self.frames[index].get_or_init(|| {
            let code = &self.spaces.modules.all[index];
            self.pool
                .install(|| code.frames(&self.modules[index].places, &self.paths))
        })
    }

    /// The frames of a site: the innermost first, and the function itself last.
    pub fn frames(&self, site: AddressId) -> &[Frame] {
        let (module, index) = self.places[site as usize];
        &self.module_frames(module)[index as usize]
    }

    /// The innermost source line of a site.
    pub fn source(&self, site: AddressId) -> Option<&SourceLocation> {
        innermost_source(self.frames(site))
    }

    /// Whether a function's module has DWARF.
    pub fn has_debug_info(&self, function: FunctionId) -> bool {
        self.code(function).has_debug_info(&self.paths)
    }

    /// For offsets, in order, that need not have samples.
    pub fn resolve_more(&self, code: &Module, offsets: &[u64]) -> (Named, Vec<Vec<Frame>>) {
        let named = code.resolve(offsets, &self.paths);
        let frames = self
            .pool
            .install(|| code.frames(&named.places, &self.paths));
        (named, frames)
    }

    pub(super) fn by_function(&self, samples: &EventSamples) -> FxHashMap<FunctionId, Bucket> {
        group(
            samples.by_site.iter().map(|(&site, &tally)| (site, tally)),
            |site| Some(self.function_of(site)),
        )
    }

    pub fn place(&self, site: AddressId) -> &ResolvedAddress {
        let (module, index) = self.places[site as usize];
        &self.modules[module as usize].places[index as usize]
    }

    pub fn function_of(&self, site: AddressId) -> FunctionId {
        (self.places[site as usize].0, self.place(site).function)
    }

    pub fn function(&self, (module, index): FunctionId) -> &Function {
        &self.modules[module as usize].functions[index]
    }

    pub fn code(&self, (module, _): FunctionId) -> &Module {
        &self.spaces.modules.all[module as usize]
    }

    pub fn module_name(&self, function: FunctionId) -> Cow<'_, str> {
        self.function(function)
            .own_module
            .as_ref()
            .map_or_else(|| self.code(function).name(), Into::into)
    }
}

/// For each site, the first module of its file. Mappings name a file by its build id or by its inode: the kernel
/// gives the first where it can, and /proc the second. Its functions must not come twice.
fn homes(spaces: &AddressSpaces) -> Vec<ModuleId> {
    let (mut by_module, mut by_file) = (FxHashMap::default(), FxHashMap::default());
    let mut home = |module: ModuleId| {
        let binary = spaces.modules.all[module as usize].binary();
        let file = binary.and_then(|binary| Some((&binary.path, binary.image().ok()?.identity)));
        file.map_or(module, |file| *by_file.entry(file).or_insert(module))
    };
    spaces
        .sites
        .iter()
        .map(|site| {
            *by_module
                .entry(site.module)
                .or_insert_with(|| home(site.module))
        })
        .collect()
}
