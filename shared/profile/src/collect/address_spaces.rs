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

/// A process forgets the addresses that it has looked up, once they are this many. A server has
/// hundreds of processes, and each would come to hold all the addresses of its code.
const MAX_CACHED_ADDRESSES: usize = 3500;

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
    /// The time of the sample whose addresses are being looked up.
    time: u64,
}

#[derive(Default)]
struct Process {
    /// The mappings are shared with the parent until either process changes them.
    mappings: Arc<Mappings>,
    /// The latest addresses that were looked up since the last mmap, or since the exit.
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
            time: 0,
        }
    }

    /// Adds a mapping that was made at `time`, in the place of whatever it covers.
    pub(crate) fn map(&mut self, mmap: Mmap, time: u64) {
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
    pub(crate) fn exec(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// Notes that the main thread of a process has ended, and forgets one that ended long ago.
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

    /// Tells the time of the sample of `pid` whose addresses are looked up next. An address of
    /// generated code may mean another function by then.
    pub(super) fn advance_to(&mut self, pid: u32, time: u64) {
        self.time = time;
        if self.modules.advance_to(pid, time)
            && let Some(process) = self.processes.get_mut(&pid)
        {
            process.cache.clear();
        }
    }

    /// Whether a process has code at this address.
    pub(crate) fn has_code_at(&self, pid: u32, address: u64) -> bool {
        let process = self.processes.get(&pid);
        process.is_some_and(|process| process.mappings.containing(address).is_some())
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
    pub(crate) fn in_process(&mut self, pid: u32, address: u64) -> AddressId {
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
            None => self.modules.in_generated(pid, address, self.time),
        };
        self.modules.open_if_live(code.module);

        let id = self.intern(code);
        let cache = &mut self.processes.entry(pid).or_default().cache;
        if cache.len() == MAX_CACHED_ADDRESSES {
            cache.clear();
        }
        cache.insert(address, id);
        Some(id)
    }

    pub(super) fn intern(&mut self, code: CodeAddress) -> AddressId {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::Origin;
    use std::{path::Path, time::SystemTime};

    fn new_spaces() -> AddressSpaces {
        let origin = Origin::file("another host", "", SystemTime::UNIX_EPOCH);
        AddressSpaces::new(Modules::new(origin))
    }

    /// A mapping of 0x1000 bytes of `path`, from its offset 0x200.
    fn mmap(pid: u32, start: u64, path: &str) -> Mmap<'_> {
        Mmap {
            is_kernel: false,
            pid,
            start,
            length: 0x1000,
            file_offset: 0x200,
            path: Path::new(path),
            build_id: &[],
            inode: 0,
        }
    }

    fn offset_at(spaces: &mut AddressSpaces, pid: u32, address: u64) -> Option<u64> {
        let id = spaces.in_mapping(pid, address)?;
        Some(spaces.sites[id as usize].offset)
    }

    #[test]
    fn each_address_is_in_the_last_mapping_that_covered_it() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut mappings = Mappings::default();
            let mut expected = [None; 48];

            // The bias tells the mappings apart.
            for bias in 0..20 {
                let start = random.u64(..32);
                let end = start + random.u64(..16);
                mappings.insert(
                    start,
                    Mapping {
                        end,
                        bias,
                        module: None,
                    },
                );
                expected[start as usize..end as usize].fill(Some(bias));

                let found: Vec<_> = (0..48)
                    .map(|address| Some(mappings.containing(address)?.bias))
                    .collect();
                assert_eq!(found, expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_place_in_a_file_has_one_id_wherever_it_is_mapped() {
        let mut spaces = new_spaces();
        spaces.map(mmap(1, 0x5000, "/gone/app"), 0);
        spaces.map(mmap(2, 0x9000, "/gone/app"), 0);
        spaces.map(mmap(3, 0x5000, "/gone/other"), 0);

        assert_eq!(offset_at(&mut spaces, 1, 0x5010), Some(0x210));
        assert_eq!(spaces.in_process(1, 0x5010), spaces.in_process(2, 0x9010));
        assert_ne!(spaces.in_process(1, 0x5010), spaces.in_process(3, 0x5010));
    }

    #[test]
    fn generated_code_belongs_to_its_own_process() {
        let mut spaces = new_spaces();
        spaces.map(mmap(1, 0x5000, "//anon"), 0);
        spaces.fork(2, 1);

        assert_eq!(offset_at(&mut spaces, 2, 0x5010), Some(0x5010));
        assert_ne!(spaces.in_process(1, 0x5010), spaces.in_process(2, 0x5010));
    }

    #[test]
    fn what_a_child_maps_or_execs_leaves_its_parent_alone() {
        let mut spaces = new_spaces();
        spaces.map(mmap(1, 0x5000, "/gone/app"), 0);
        spaces.fork(2, 1);
        assert_eq!(offset_at(&mut spaces, 2, 0x5810), Some(0xa10));

        spaces.map(mmap(2, 0x5800, "/gone/library"), 0);
        assert_eq!(offset_at(&mut spaces, 2, 0x5810), Some(0x210));

        spaces.exec(2);
        assert_eq!(offset_at(&mut spaces, 2, 0x5810), None);
        assert_eq!(offset_at(&mut spaces, 1, 0x5810), Some(0xa10));
    }

    #[test]
    fn a_process_that_exited_long_ago_is_forgotten_unless_it_is_still_sampled() {
        let mut spaces = new_spaces();
        for pid in [1, 2, 3] {
            spaces.map(mmap(pid, 0x5000, "/gone/app"), 0);
            spaces.exit(pid);
        }
        // A thread of process 2 goes on, and a new process gets the pid 3.
        spaces.in_process(2, 0x5010);
        spaces.fork(3, 2);

        for pid in (10..).take(MAX_EXITED_PROCESSES) {
            spaces.fork(pid, 2);
            spaces.exit(pid);
        }

        let offsets = [1, 2, 3, 10].map(|pid| offset_at(&mut spaces, pid, 0x5020));
        assert_eq!(offsets, [None, Some(0x220), Some(0x220), Some(0x220)]);
    }
}
