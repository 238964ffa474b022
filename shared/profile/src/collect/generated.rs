//! Follows the processes that generate code: when each began, whose it is, and its runtime.

use super::{CodeAddress, ModuleId, Modules, Origin};
use crate::{
    decode::Mmap,
    runtimes::Runtime,
    symbols::{JitCode, JitProcess, Module, Root, is_jitdump},
};
use rustc_hash::FxHashMap;
use shared::target::procfs::{age, process_path, process_stat, status};
use std::{fs, path::PathBuf, time::SystemTime};

/// The state that [`Modules`] keeps for generated code.
#[derive(Default)]
pub(super) struct Generators {
    /// The module for the generated code of each process.
    modules: FxHashMap<u32, ModuleId>,
    /// The time of the fork of each living process, or else of its first exec.
    start_times: FxHashMap<u32, u64>,
    /// The processes that have mapped a known runtime, and those that they forked.
    runtimes: FxHashMap<u32, RuntimeProcess>,
    has_jitdump: bool,
}

/// A process in which a known runtime ran.
#[derive(Debug, Clone)]
pub struct RuntimeProcess {
    /// The runtime.
    pub runtime: &'static Runtime,
    /// The folder in which it started, if it was seen alive.
    pub working_folder: Option<PathBuf>,
}

impl Modules {
    /// The processes in which a known runtime ran, by their ids.
    pub fn runtime_processes(&self) -> &FxHashMap<u32, RuntimeProcess> {
        &self.generators.runtimes
    }

    /// Notes that a process began at `time`. An earlier one with its id keeps its own module.
    pub(super) fn fork(&mut self, pid: u32, parent_pid: u32, time: u64) {
        let forked = self.origin.not_after(time);
        if let Some(earlier) = self.jit_of(pid) {
            earlier.process.ended = Some(forked);
        }

        let generators = &mut self.generators;
        generators.modules.remove(&pid);
        generators.start_times.insert(pid, time);
        if let Some(parent) = generators.runtimes.get(&parent_pid) {
            generators.runtimes.insert(pid, parent.clone());
        }
    }

    /// Notes that a process began another program at `time`.
    pub(super) fn exec(&mut self, pid: u32, time: u64) {
        // A recorder tells of a running process by an exec without a time.
        if time > 0 {
            self.generators.start_times.entry(pid).or_insert(time);
        }
    }

    /// Notes that the main thread of a process has ended.
    pub(super) fn exit(&mut self, pid: u32) {
        self.generators.start_times.remove(&pid);
        if let Origin::File { written, .. } = self.origin
            && let Some(jit) = self.jit_of(pid)
        {
            jit.process.ended = Some(written);
        }
    }

    /// Notes what a mapped file tells of its process: that it has a runtime, or a jitdump.
    pub(super) fn notice_generator(&mut self, mmap: Mmap, time: u64) {
        let live_pid = self.live_pid(mmap.pid);
        if is_jitdump(mmap.path) {
            self.generators.has_jitdump = true;
            self.generated(mmap.pid, time);
            if let Some(jit) = self.jit_of(mmap.pid) {
                jit.add_dump(mmap.path, live_pid.and_then(Root::of));
            }
        } else if let Some(runtime) = Runtime::of_module(mmap.path) {
            let process = RuntimeProcess {
                runtime,
                working_folder: live_pid.and_then(working_folder),
            };
            self.generators.runtimes.insert(mmap.pid, process);
        }
    }

    /// Notes the time of a process's sample. Gives whether its generated code has new offsets.
    pub(super) fn advance_to(&mut self, pid: u32, time: u64) -> bool {
        self.generators.has_jitdump && self.jit_of(pid).is_some_and(|jit| jit.advance_to(time))
    }

    /// The place of generated code that a process ran at `time`.
    pub(super) fn in_generated(&mut self, pid: u32, address: u64, time: u64) -> CodeAddress {
        CodeAddress {
            module: self.generated(pid, time),
            offset: self
                .jit_of(pid)
                .map_or(address, |jit| jit.offset_of(address)),
        }
    }

    /// Reads the names of all generated code among these addresses.
    pub(crate) fn name_generated(&mut self, addresses: &[CodeAddress]) {
        let mut offsets = FxHashMap::<_, Vec<_>>::default();
        for address in addresses {
            if matches!(self.all[address.module as usize], Module::Jit(_)) {
                let of_module = offsets.entry(address.module).or_default();
                of_module.push(address.offset);
            }
        }

        for (module, offsets) in offsets {
            if let Module::Jit(jit) = &mut self.all[module as usize] {
                jit.read_names(&offsets);
            }
        }
    }

    /// Finds or adds the module for the generated code of a process that lived at `time`.
    fn generated(&mut self, pid: u32, time: u64) -> ModuleId {
        if let Some(&id) = self.generators.modules.get(&pid) {
            return id;
        }

        let id = self.all.len() as ModuleId;
        let root = self.live_pid(pid).and_then(Root::of);
        let jit = JitCode::new(self.describe(pid, time), root);
        self.all.push(Module::Jit(jit));
        self.generators.modules.insert(pid, id);
        id
    }

    fn jit_of(&mut self, pid: u32) -> Option<&mut JitCode> {
        match &mut self.all[*self.generators.modules.get(&pid)? as usize] {
            Module::Jit(jit) => Some(jit),
            _ => None,
        }
    }

    /// What the records and /proc tell of the process that had this id at `time`.
    fn describe(&self, pid: u32, time: u64) -> JitProcess {
        let start_time = self.generators.start_times.get(&pid).copied();
        let mut process = JitProcess {
            pid,
            is_elsewhere: !self.origin.is_here(),
            began: self.origin.not_before(start_time.unwrap_or(0), time),
            ..JitProcess::default()
        };

        // A process that began later has only been given the same id.
        if let Some((began, users)) = start_and_users(pid)
            && began <= self.origin.not_after(time)
        {
            process.users = users;
            if start_time.is_none() {
                process.began = Some(began);
            }
        }
        process
    }
}

fn working_folder(pid: u32) -> Option<PathBuf> {
    fs::read_link(process_path(pid, "cwd")?).ok()
}

/// When the process that has this id at present began, and its user ids.
fn start_and_users(pid: u32) -> Option<(SystemTime, Vec<u32>)> {
    let began = SystemTime::now().checked_sub(age(&process_stat(pid)?)?)?;
    let status = status(pid)?;
    Some((began, vec![status.ruid, status.euid, status.suid]))
}
