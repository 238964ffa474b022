//! The files and other homes of code that a recording has mapped.

use super::Origin;
use crate::{
    decode::Map,
    symbols::{Binary, KERNEL_NAME, KernelCode, Module, Root},
};
use rustc_hash::FxHashMap;
use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// An index into `Modules::all`.
pub type ModuleId = u32;

pub struct Modules {
    pub all: Vec<Module>,
    origin: Origin,
    by_identity: FxHashMap<(PathBuf, Vec<u8>, u64), ModuleId>,
    generated: FxHashMap<u32, ModuleId>,
    /// The build ids that a file lists apart from its mappings.
    listed: FxHashMap<PathBuf, Vec<u8>>,
}

impl Modules {
    pub const UNKNOWN: ModuleId = 0;
    pub const KERNEL: ModuleId = 1;

    pub fn new(origin: Origin) -> Self {
        let all = vec![
            Module::Unknown,
            Module::Kernel(KernelCode {
                here: origin.is_here(),
                ..KernelCode::default()
            }),
        ];
        Self {
            all,
            origin,
            by_identity: Default::default(),
            generated: Default::default(),
            listed: Default::default(),
        }
    }

    pub fn expect(&mut self, path: PathBuf, build_id: Vec<u8>) {
        if let (true, Some(kernel)) = (path == Path::new(KERNEL_NAME), self.kernel()) {
            kernel.build_id.clone_from(&build_id);
        }
        self.listed.insert(path, build_id);
    }

    /// The mapping of the kernel is named after a symbol, and has that symbol's address for its offset.
    pub fn map_kernel(&mut self, map: Map) {
        let anchor = map
            .path
            .to_str()
            .and_then(|path| path.strip_prefix(KERNEL_NAME));
        let Some((anchor, kernel)) = anchor.zip(self.kernel()) else {
            return;
        };
        kernel.anchor = Some((anchor.into(), map.file_offset)).filter(|_| map.file_offset != 0);
        if !map.build_id.is_empty() {
            kernel.build_id = map.build_id.into();
        }
    }

    fn kernel(&mut self) -> Option<&mut KernelCode> {
        if let Module::Kernel(kernel) = &mut self.all[Self::KERNEL as usize] {
            Some(kernel)
        } else {
            None
        }
    }

    /// None for memory that no file backs.
    pub fn map(&mut self, map: Map, time: u64) -> Option<ModuleId> {
        const ANONYMOUS: [&str; 8] = [
            "//anon",
            "[anon",
            "[heap]",
            "[stack",
            "/memfd:",
            "/dev/zero",
            "/anon_hugepage",
            "/SYSV",
        ];
        let name = map.path.as_os_str().as_bytes();
        if ANONYMOUS
            .iter()
            .any(|start| name.starts_with(start.as_bytes()))
        {
            return None;
        }
        // A 32-bit process has another vDSO than ours.
        let path = if name == b"[vdso]" && map.start >> 32 == 0 {
            Path::new("[vdso32]")
        } else {
            map.path
        };
        let listed = self.listed.get(path).filter(|_| map.build_id.is_empty());
        let build_id = listed.map_or(map.build_id, Vec::as_slice);
        let (not_after, pid) = (self.origin.not_after(time), self.live_pid(map.pid));
        let known = self
            .by_identity
            .entry((path.into(), build_id.into(), map.inode))
            .or_insert(Self::UNKNOWN);
        if !matches!(&self.all[*known as usize], Module::Binary(binary) if binary.is_still_there(not_after))
        {
            *known = self.all.len() as ModuleId;
            self.all.push(Module::Binary(Binary::new(
                path,
                build_id,
                map.inode,
                not_after,
                self.origin.is_here(),
            )));
        }
        if let Module::Binary(binary) = &mut self.all[*known as usize] {
            binary.seen_in(pid, map.start..map.start.saturating_add(map.length));
        }
        Some(*known)
    }

    pub fn end_at(&mut self, last_sample: u64) {
        let Some(end) = self.origin.end(last_sample) else {
            return;
        };
        for code in &mut self.all {
            if let Module::Binary(binary) = code {
                binary.sampled_before(end);
            }
        }
    }

    /// The code that a process made at run time.
    pub fn generated(&mut self, pid: u32) -> ModuleId {
        let (live, here) = (self.live_pid(pid), self.origin.is_here());
        *self.generated.entry(pid).or_insert_with(|| {
            self.all
                .push(Module::generated(pid, live.and_then(Root::of), here));
            (self.all.len() - 1) as ModuleId
        })
    }

    /// Opens a live module's file now, while its process and its mount namespace are there.
    pub fn hold(&self, module: ModuleId) {
        if let (true, Module::Binary(binary)) = (self.is_live(), &self.all[module as usize]) {
            _ = binary.image();
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.origin, Origin::Live { .. })
    }

    fn live_pid(&self, pid: u32) -> Option<u32> {
        self.is_live().then_some(pid)
    }
}
