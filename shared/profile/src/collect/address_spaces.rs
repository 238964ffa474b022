//! Turns the addresses of processes into offsets in modules, by following mmap, fork and exec.

use super::{ModuleId, Modules};
use crate::decode::Mmap;
use rustc_hash::FxHashMap;
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

/// Samples trail a process's exit, so this many exited processes keep their mappings.
const MAX_EXITED_PROCESSES: usize = 4096;

/// A place in the code, which is the same in every process that maps it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CodeAddress {
    /// The module that holds the code.
    pub module: ModuleId,
    /// The offset in the module's file, or the address itself if the module has no file.
    pub offset: u64,
}

/// The index of a [`CodeAddress`] in [`AddressSpaces::sites`].
pub type AddressId = u32;

/// The mappings of all sampled processes, and the code addresses that were looked up in them.
pub struct AddressSpaces {
    /// The modules that the processes have mapped.
    pub modules: Modules,
    /// Each code address that was looked up, once, at the index that is its [`AddressId`].
    pub sites: Vec<CodeAddress>,
    address_ids: FxHashMap<CodeAddress, AddressId>,
    processes: FxHashMap<u32, Process>,
    /// The processes whose main threads have ended, the earliest first.
    exited: VecDeque<u32>,
}

#[derive(Default)]
struct Process {
    /// The mappings are shared with the parent until either process changes them.
    mappings: Arc<Mappings>,
    /// The addresses that were looked up since the last mmap, or since the exit.
    cache: FxHashMap<u64, AddressId>,
    has_exited: bool,
}

/// The mappings of a process by their start addresses. No two overlap.
#[derive(Clone, Default)]
struct Mappings(BTreeMap<u64, Mapping>);

#[derive(Clone, Copy)]
struct Mapping {
    end: u64,
    /// An address plus this is the offset in the file. It stays right when a mapping is split.
    bias: u64,
    /// Code that was generated at run time is in no module's file.
    module: Option<ModuleId>,
}

impl AddressSpaces {
    /// Makes address spaces in which no process has mapped anything.
    pub fn new(modules: Modules) -> Self {
        Self {
            modules,
            sites: Vec::new(),
            address_ids: FxHashMap::default(),
            processes: FxHashMap::default(),
            exited: VecDeque::new(),
        }
    }

    /// Adds a mapping that was made at `time`, in the place of whatever it covers.
    pub(super) fn map(&mut self, mmap: Mmap, time: u64) {
        if mmap.is_kernel {
            self.modules.map_kernel(mmap);
            return;
        }

        let mapping = Mapping {
            end: mmap.end(),
            bias: mmap.file_offset.wrapping_sub(mmap.start),
            module: self.modules.map(mmap, time),
        };
        let process = self.processes.entry(mmap.pid).or_default();
        process.cache = FxHashMap::default();
        Arc::make_mut(&mut process.mappings).insert(mmap.start, mapping);
    }

    /// Gives the new process `pid` the mappings of its parent.
    pub(super) fn fork(&mut self, pid: u32, parent_pid: u32) {
        let mut child = Process::default();
        if let Some(parent) = self.processes.get(&parent_pid) {
            child.mappings = Arc::clone(&parent.mappings);
        }
        self.processes.insert(pid, child);
    }

    /// Drops all mappings of a process that has begun another program.
    pub(super) fn exec(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// Notes that the main thread of a process has ended, and forgets a process that ended long ago.
    pub(super) fn exit(&mut self, pid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else {
            return;
        };
        process.has_exited = true;
        process.cache = FxHashMap::default();
        self.exited.push_back(pid);

        if self.exited.len() > MAX_EXITED_PROCESSES
            && let Some(oldest) = self.exited.pop_front()
            && self.processes.get(&oldest).is_some_and(Process::is_gone)
        {
            self.processes.remove(&oldest);
        }
    }

    /// The id of an address in the kernel.
    pub(super) fn in_kernel(&mut self, address: u64) -> AddressId {
        self.intern(CodeAddress {
            module: Modules::KERNEL,
            offset: address,
        })
    }

    /// The id of an address that belongs to no known module.
    pub(super) fn unknown(&mut self, address: u64) -> AddressId {
        self.intern(CodeAddress {
            module: Modules::UNKNOWN,
            offset: address,
        })
    }

    /// The id of an address at which a process was sampled, whether or not it has code there.
    pub(super) fn in_process(&mut self, pid: u32, address: u64) -> AddressId {
        if let Some(id) = self.in_mapping(pid, address) {
            id
        } else if address >> 48 == 0xffff {
            // An imprecise sample of user mode can land in the kernel.
            self.in_kernel(address)
        } else {
            self.unknown(address)
        }
    }

    /// The id of an address in a process, if the process has code there.
    pub(super) fn in_mapping(&mut self, pid: u32, address: u64) -> Option<AddressId> {
        let process = self.processes.get(&pid)?;
        if let Some(&id) = process.cache.get(&address) {
            return Some(id);
        }

        let mapping = process.mappings.containing(address)?;
        let code = match mapping.module {
            Some(module) => CodeAddress {
                module,
                offset: address.wrapping_add(mapping.bias),
            },
            None => CodeAddress {
                module: self.modules.generated(pid),
                offset: address,
            },
        };
        self.modules.open_if_live(code.module);

        let id = self.intern(code);
        self.processes
            .entry(pid)
            .or_default()
            .cache
            .insert(address, id);
        Some(id)
    }

    fn intern(&mut self, code: CodeAddress) -> AddressId {
        *self.address_ids.entry(code).or_insert_with(|| {
            self.sites.push(code);
            (self.sites.len() - 1) as AddressId
        })
    }
}

impl Process {
    /// Whether no thread seems to be left. Threads that outlive the main one fill the cache again.
    fn is_gone(&self) -> bool {
        self.has_exited && self.cache.is_empty()
    }
}

impl Mappings {
    /// Adds a mapping. What it covers goes, and what sticks out on either side of it stays.
    fn insert(&mut self, start: u64, mapping: Mapping) {
        let end = mapping.end;
        if let Some((_, &last)) = self.0.range(..end).next_back()
            && last.end > end
        {
            self.0.insert(end, last);
        }
        while let Some((&covered, _)) = self.0.range(start..end).next() {
            self.0.remove(&covered);
        }
        if let Some((_, before)) = self.0.range_mut(..start).next_back() {
            before.end = before.end.min(start);
        }

        if start < end {
            self.0.insert(start, mapping);
        }
    }

    fn containing(&self, address: u64) -> Option<Mapping> {
        let (_, &mapping) = self.0.range(..=address).next_back()?;
        (address < mapping.end).then_some(mapping)
    }
}
