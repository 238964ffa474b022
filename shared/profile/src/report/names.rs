//! All sites, resolved: the modules in parallel.

use super::hotspots::{Bucket, group, ranked};
use crate::{
    collect::{AddressId, AddressSpaces, EventSamples, ModuleId, Modules, SampleWeight, Samples},
    symbols::{Depth, Function, Lookup, Module, Named, ResolvedAddress, Unpack},
};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use rustc_hash::{FxHashMap, FxHashSet};
use shared::{Error, Result, render::FUNCTIONS_WITH_LINES};
use std::{borrow::Cow, mem, sync::Arc, thread};

/// With fewer sites, starting a thread takes longer than it saves.
const SITES_PER_THREAD: usize = 32;
const MOST_THREADS: usize = 16;
/// In percent of an event. No view shows the lines of a module or a function with less, unless it is asked to.
const WORTH_UNPACKING: f64 = 0.5;

/// A module, and an index into its functions.
pub type FunctionId = (ModuleId, usize);

pub struct Symbolized<'a> {
    pub spaces: &'a AddressSpaces,
    lookup: Lookup<'a>,
    pool: Arc<ThreadPool>,
    /// In the order of the modules.
    pub modules: Vec<Named>,
    /// For each site, its module and an index into that module's places.
    places: Vec<(ModuleId, u32)>,
    /// The functions whose lines were looked for at `Depth::HottestLines`.
    hottest: FxHashSet<FunctionId>,
}

impl<'a> Symbolized<'a> {
    pub fn resolve(samples: &'a Samples, lookup: Lookup<'a>, is_verbose: bool) -> Result<Self> {
        let spaces = &samples.spaces;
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
        let resolve =
            |((code, offsets), is_hot): ((&Module, Vec<u64>), bool)| match offsets.is_empty() {
                true => Named::default(),
                false if is_hot || is_verbose => code.resolve(&offsets, lookup),
                false => code.resolve(
                    &offsets,
                    Lookup {
                        unpack: Unpack::Nothing,
                        ..lookup
                    },
                ),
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
        let (pool, kernel) = (Arc::new(pool), Modules::KERNEL as usize);
        let in_kernel = mem::take(&mut offsets[kernel]);
        let modules = spaces
            .modules
            .all
            .par_iter()
            .zip(offsets)
            .zip(hot_modules(samples, &homes))
            .with_max_len(1);
        let name_others = || {
            let modules = modules.map(resolve).collect();
            let mut names = Self {
                spaces,
                lookup,
                modules,
                pool: pool.clone(),
                places,
                hottest: FxHashSet::default(),
            };
            if lookup.depth == Depth::HottestLines {
                names.describe_hottest(samples);
            }
            names
        };
        // The kernel may take long to print its symbols, and has no lines, so nothing waits for it.
        let (mut names, named) = pool.join(name_others, || {
            resolve(((&spaces.modules.all[kernel], in_kernel), false))
        });
        names.modules[kernel] = named;
        Ok(names)
    }

    fn describe_hottest(&mut self, samples: &Samples) {
        for event in &samples.events {
            let sites = event.by_site.iter().map(|(&site, &tally)| (site, tally));
            let outside_kernel = |site| self.places[site as usize].0 != Modules::KERNEL;
            let functions = group(sites, |site| {
                outside_kernel(site).then(|| self.function_of(site))
            });
            let first = ranked(functions).into_iter().take(FUNCTIONS_WITH_LINES);
            let notable =
                first.filter(|(_, bucket)| bucket.total.percent_of(event.total) >= WORTH_UNPACKING);
            self.hottest.extend(notable.map(|(function, _)| function));
        }
        let lookup = self.with_lines();
        let describe = |(module, (code, named)): (usize, (&Module, &mut Named))| {
            let is_hot = |place: &&mut ResolvedAddress| {
                self.hottest.contains(&(module as ModuleId, place.function))
            };
            let places: Vec<_> = named.places.iter_mut().filter(is_hot).collect();
            if !places.is_empty() {
                named.lacks_inlined_calls = code.describe(places, lookup);
            }
        };
        let modules = self
            .spaces
            .modules
            .all
            .par_iter()
            .zip(&mut self.modules)
            .enumerate()
            .with_max_len(1);
        modules.for_each(describe);
    }

    pub fn were_lines_sought(&self, function: FunctionId) -> bool {
        self.lookup.depth == Depth::Line || self.hottest.contains(&function)
    }

    /// For offsets, in order, that need not have samples.
    pub fn resolve_more(&self, code: &Module, offsets: &[u64]) -> Named {
        self.pool
            .install(|| code.resolve(offsets, self.with_lines()))
    }

    fn with_lines(&self) -> Lookup<'a> {
        Lookup {
            depth: Depth::Line,
            ..self.lookup
        }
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

fn hot_modules(Samples { spaces, events, .. }: &Samples, homes: &[ModuleId]) -> Vec<bool> {
    let mut hot = vec![false; spaces.modules.all.len()];
    for event in events.iter().filter(|event| event.total.samples > 0) {
        let mut tallies = vec![SampleWeight::default(); hot.len()];
        event
            .by_site
            .iter()
            .for_each(|(&site, &tally)| tallies[homes[site as usize] as usize].add(tally));
        hot.iter_mut()
            .zip(tallies)
            .for_each(|(hot, tally)| *hot |= tally.percent_of(event.total) >= WORTH_UNPACKING);
    }
    hot
}
