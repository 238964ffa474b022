//! Addresses of running processes into places in modules, through mmap, fork and exec.

use super::{ModuleId, Modules};
use crate::decode::Map;
use rustc_hash::FxHashMap;
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

/// Samples trail a process's exit, so this many are remembered.
const EXITED_KEPT: usize = 4096;

/// A place in the code, the same in every process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CodeAddress {
    pub module: ModuleId,
    /// In the module's file; the address itself where there is no file.
    pub offset: u64,
}

/// An index into `AddressSpaces::sites`.
pub type AddressId = u32;

pub struct AddressSpaces {
    pub modules: Modules,
    pub sites: Vec<CodeAddress>,
    site_ids: FxHashMap<CodeAddress, AddressId>,
    processes: FxHashMap<u32, Process>,
    exited: VecDeque<u32>,
}

#[derive(Default)]
struct Process {
    /// By start address, and shared with the parent until either changes.
    mappings: Arc<BTreeMap<u64, Mapping>>,
    known: FxHashMap<u64, AddressId>,
    exited: bool,
}

#[derive(Clone, Copy)]
struct Mapping {
    end: u64,
    /// Added to an address, it gives the offset in the file.
    shift: u64,
    /// None for code that no file holds.
    module: Option<ModuleId>,
}

impl AddressSpaces {
    pub fn new(modules: Modules) -> Self {
        let (sites, site_ids, processes, exited) = Default::default();
        Self {
            modules,
            sites,
            site_ids,
            processes,
            exited,
        }
    }

    pub fn map(&mut self, map: Map, time: u64) {
        if map.kernel {
            return self.modules.map_kernel(map);
        }
        let (start, end) = (map.start, map.start.saturating_add(map.length));
        let module = self.modules.map(map, time);
        let process = self.processes.entry(map.pid).or_default();
        process.known = FxHashMap::default();
        let mappings = Arc::make_mut(&mut process.mappings);
        // What the new mapping covers goes; what sticks out on either side stays.
        if let Some((_, &last)) = mappings
            .range(..end)
            .next_back()
            .filter(|(_, last)| last.end > end)
        {
            mappings.insert(end, last);
        }
        mappings.extract_if(start..end, |_, _| true).for_each(drop);
        if let Some((_, before)) = mappings.range_mut(..start).next_back() {
            before.end = before.end.min(start);
        }
        if start < end {
            mappings.insert(
                start,
                Mapping {
                    end,
                    shift: map.file_offset.wrapping_sub(start),
                    module,
                },
            );
        }
    }

    pub fn fork(&mut self, pid: u32, parent: u32) {
        let mappings = self
            .processes
            .get(&parent)
            .map(|parent| parent.mappings.clone())
            .unwrap_or_default();
        self.processes.insert(
            pid,
            Process {
                mappings,
                ..Process::default()
            },
        );
    }

    pub fn exec(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// The main thread has gone. If others go on, their samples keep the process from being forgotten.
    pub fn exit(&mut self, pid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else {
            return;
        };
        (process.exited, process.known) = (true, FxHashMap::default());
        self.exited.push_back(pid);
        if self.exited.len() > EXITED_KEPT
            && let Some(oldest) = self.exited.pop_front()
            && self
                .processes
                .get(&oldest)
                .is_some_and(|process| process.exited && process.known.is_empty())
        {
            self.processes.remove(&oldest);
        }
    }

    pub fn in_kernel(&mut self, address: u64) -> AddressId {
        self.intern(CodeAddress {
            module: Modules::KERNEL,
            offset: address,
        })
    }

    pub fn nowhere(&mut self, address: u64) -> AddressId {
        self.intern(CodeAddress {
            module: Modules::UNKNOWN,
            offset: address,
        })
    }

    pub fn in_process(&mut self, pid: u32, address: u64) -> AddressId {
        self.mapped(pid, address)
            .unwrap_or_else(|| self.unmapped(address))
    }

    /// None where the process has no code.
    pub fn mapped(&mut self, pid: u32, address: u64) -> Option<AddressId> {
        let process = self.processes.get(&pid)?;
        if let Some(&site) = process.known.get(&address) {
            return Some(site);
        }
        let (_, &mapping) = process
            .mappings
            .range(..=address)
            .next_back()
            .filter(|(_, it)| address < it.end)?;
        let site = match mapping.module {
            Some(module) => CodeAddress {
                module,
                offset: address.wrapping_add(mapping.shift),
            },
            None => CodeAddress {
                module: self.modules.generated(pid),
                offset: address,
            },
        };
        self.modules.hold(site.module);
        let site = self.intern(site);
        self.processes
            .entry(pid)
            .or_default()
            .known
            .insert(address, site);
        Some(site)
    }

    /// An imprecise sample of user mode can land in the kernel.
    fn unmapped(&mut self, address: u64) -> AddressId {
        if address >> 48 == 0xffff {
            self.in_kernel(address)
        } else {
            self.nowhere(address)
        }
    }

    fn intern(&mut self, site: CodeAddress) -> AddressId {
        *self.site_ids.entry(site).or_insert_with(|| {
            self.sites.push(site);
            (self.sites.len() - 1) as AddressId
        })
    }
}
