//! The function and the frames of every sampled address. Modules are resolved in parallel.

use super::groups::{Groups, group_by};
use crate::{
    collect::{AddressId, AddressSpaces, EventSamples, ModuleId},
    symbols::{
        Frame, Function, Module, ModuleSymbols, ResolvedAddress, SearchPaths, SourceLocation,
        innermost_source,
    },
};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use rustc_hash::{FxHashMap, FxHashSet};
use shared::{Error, Result};
use std::{borrow::Cow, cmp::Reverse, iter, path::Path, sync::OnceLock, thread};

/// For fewer addresses, starting a thread takes longer than it saves.
const ADDRESSES_PER_THREAD: usize = 32;
const MAX_THREADS: usize = 16;

/// Identifies a function among those of all modules.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId {
    pub module: ModuleId,
    /// An index into the module's functions.
    index: usize,
}

/// The position of an address among the resolved addresses of its module.
#[derive(Clone, Copy, Default)]
struct Position {
    module: ModuleId,
    index: u32,
}

/// The names of all addresses that were sampled or that a stack passes through.
pub struct Symbolized<'a> {
    spaces: &'a AddressSpaces,
    paths: SearchPaths,
    pool: ThreadPool,
    /// The symbols of each module, by `ModuleId`.
    symbols: Vec<ModuleSymbols>,
    /// The name of each module, by `ModuleId`.
    module_names: Vec<Cow<'a, str>>,
    /// The frames of each address, by `AddressId`. They are read when first needed.
    frames: Vec<OnceLock<Vec<Frame>>>,
    /// The position of each address, by `AddressId`.
    positions: Vec<Position>,
}

impl<'a> Symbolized<'a> {
    /// Finds the function of every address.
    pub fn new(spaces: &'a AddressSpaces, paths: SearchPaths) -> Result<Self> {
        let (offsets_by_module, positions) = sort_into_modules(spaces);
        let pool = thread_pool(positions.len())?;

        let modules = spaces.modules.all.par_iter().zip(offsets_by_module);
        let resolved = modules.with_max_len(1).map(|(module, offsets)| {
            if offsets.is_empty() {
                ModuleSymbols::default()
            } else {
                module.resolve(&offsets, &paths)
            }
        });
        let symbols: Vec<_> = pool.install(|| resolved.collect());

        Ok(Self {
            spaces,
            paths,
            pool,
            frames: vec![OnceLock::new(); positions.len()],
            symbols,
            module_names: spaces.modules.all.iter().map(Module::name).collect(),
            positions,
        })
    }

    /// Reads the debug information of these modules in parallel, ahead of its use.
    pub fn prefetch_frames(&self, modules: impl IntoIterator<Item = ModuleId>) {
        let modules = FxHashSet::from_iter(modules);
        self.read_frames_where(|function| modules.contains(&function.module));
    }

    /// Reads the debug information of these functions alone, ahead of its use. In a large library
    /// that is a small part of the whole.
    pub fn prefetch_function_frames(&self, functions: &[FunctionId]) {
        let functions = FxHashSet::from_iter(functions);
        self.read_frames_where(|function| functions.contains(&function));
    }

    /// Reads the debug information of all modules in parallel, ahead of its use.
    pub fn prefetch_all_frames(&self) {
        self.read_frames_where(|_| true);
    }

    /// Whether the frames of an address have been needed so far.
    pub fn has_read_frames(&self, address: AddressId) -> bool {
        self.frames[address as usize].get().is_some()
    }

    /// Reads the frames that the addresses of the wanted functions still lack.
    fn read_frames_where(&self, is_wanted: impl Fn(FunctionId) -> bool) {
        let mut by_module = FxHashMap::<_, Vec<_>>::default();
        for address in self.addresses() {
            let function = self.function_id(address);
            if !self.has_read_frames(address) && is_wanted(function) {
                by_module.entry(function.module).or_default().push(address);
            }
        }

        // The module with the most addresses is likely to take longest, so it starts first.
        let mut modules = Vec::from_iter(by_module);
        modules.sort_unstable_by_key(|(_, addresses)| Reverse(addresses.len()));
        self.pool.install(|| {
            let modules = modules.iter().par_bridge();
            modules.for_each(|(module, addresses)| self.store_frames(*module, addresses));
        });
    }

    fn store_frames(&self, module: ModuleId, addresses: &[AddressId]) {
        let resolved: Vec<_> = addresses
            .iter()
            .map(|&it| self.resolved(it).clone())
            .collect();
        let found = self.read_frames(self.module(module), &resolved);
        for (&address, frames) in iter::zip(addresses, found) {
            self.frames[address as usize].get_or_init(|| frames);
        }
    }

    /// Reads the frames of any addresses of a module, sampled or not.
    pub fn read_frames(&self, module: &Module, addresses: &[ResolvedAddress]) -> Vec<Vec<Frame>> {
        self.pool.install(|| module.frames(addresses, &self.paths))
    }

    pub fn paths(&self) -> &SearchPaths {
        &self.paths
    }

    /// The ids of all addresses.
    pub fn addresses(&self) -> impl Iterator<Item = AddressId> + use<> {
        0..self.positions.len() as AddressId
    }

    pub fn resolved(&self, address: AddressId) -> &ResolvedAddress {
        let Position { module, index } = self.positions[address as usize];
        &self.module_symbols(module).addresses[index as usize]
    }

    /// The frames of an address: the innermost first, and the function itself last.
    pub fn frames(&self, address: AddressId) -> &[Frame] {
        if !self.has_read_frames(address) {
            self.prefetch_frames([self.function_id(address).module]);
        }
        self.frames[address as usize]
            .get()
            .map_or(&[], Vec::as_slice)
    }

    pub fn source(&self, address: AddressId) -> Option<&SourceLocation> {
        innermost_source(self.frames(address))
    }

    pub fn function_id(&self, address: AddressId) -> FunctionId {
        FunctionId {
            module: self.positions[address as usize].module,
            index: self.resolved(address).function,
        }
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.module_symbols(id.module).functions[id.index]
    }

    pub fn function_at(&self, address: AddressId) -> &Function {
        self.function(self.function_id(address))
    }

    pub fn module(&self, module: ModuleId) -> &Module {
        &self.spaces.modules.all[module as usize]
    }

    pub fn module_symbols(&self, module: ModuleId) -> &ModuleSymbols {
        &self.symbols[module as usize]
    }

    /// The name of a function's module. In the kernel, that may be a loadable module.
    pub fn module_name(&self, id: FunctionId) -> &str {
        match &self.function(id).kernel_module {
            Some(name) => name,
            None => &self.module_names[id.module as usize],
        }
    }

    /// The sampled addresses of an event, grouped by function.
    pub fn by_function(&self, samples: &EventSamples) -> Groups<FunctionId> {
        let addresses = samples.by_site.iter().map(|(&id, &weight)| (id, weight));
        group_by(addresses, |address| Some(self.function_id(address)))
    }
}

fn thread_pool(addresses: usize) -> Result<ThreadPool> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let useful = 1 + addresses / ADDRESSES_PER_THREAD;

    ThreadPoolBuilder::new()
        .num_threads(cores.min(useful).min(MAX_THREADS))
        .build()
        .map_err(|error| Error::unmeasurable(format!("cannot start a thread: {error}")))
}

/// The ascending offsets of each module, and the position of each address among them.
fn sort_into_modules(spaces: &AddressSpaces) -> (Vec<Vec<u64>>, Vec<Position>) {
    let mut canonical = CanonicalModules::default();
    let mut sorted: Vec<_> = spaces
        .sites
        .iter()
        .enumerate()
        .map(|(id, address)| (canonical.get(spaces, address.module), address.offset, id))
        .collect();
    sorted.sort_unstable();

    let mut offsets_by_module = vec![Vec::new(); spaces.modules.all.len()];
    let mut positions = vec![Position::default(); sorted.len()];
    for (module, offset, id) in sorted {
        let offsets = &mut offsets_by_module[module as usize];
        let index = offsets.len() as u32;
        positions[id] = Position { module, index };
        offsets.push(offset);
    }
    (offsets_by_module, positions)
}

/// The path of a file, and its device and inode.
type FileKey<'a> = (&'a Path, Option<(u64, u64)>);

/// Chooses one module for each file, so that its functions do not come twice. A file can be two
/// modules, since the kernel names it by its build id where it can, and /proc by its inode.
#[derive(Default)]
struct CanonicalModules<'a> {
    by_module: FxHashMap<ModuleId, ModuleId>,
    by_file: FxHashMap<FileKey<'a>, ModuleId>,
}

impl<'a> CanonicalModules<'a> {
    /// The first module that was asked for with the same path, device and inode.
    fn get(&mut self, spaces: &'a AddressSpaces, module: ModuleId) -> ModuleId {
        *self.by_module.entry(module).or_insert_with(|| {
            if let Some(binary) = spaces.modules.all[module as usize].binary()
                && let Ok(image) = binary.image()
            {
                let file = (binary.path.as_path(), image.identity);
                return *self.by_file.entry(file).or_insert(module);
            }
            module
        })
    }
}
