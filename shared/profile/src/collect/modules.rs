//! The modules of a recording: the binaries, the kernel, and the code that processes generated.

use super::{Origin, generated::Generators};
use crate::{
    decode::Mmap,
    symbols::{Binary, KERNEL_NAME, KernelCode, Module},
};
use rustc_hash::FxHashMap;
use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// The beginnings of the names that the kernel gives to memory that no file backs.
const ANONYMOUS_PREFIXES: [&str; 8] = [
    "//anon",
    "[anon",
    "[heap]",
    "[stack",
    "/memfd:",
    "/dev/zero",
    "/anon_hugepage",
    "/SYSV",
];

/// The index of a module in [`Modules::all`].
pub type ModuleId = u32;

/// The modules that the sampled processes have mapped. A file is one module for all processes.
pub struct Modules {
    /// Each module, at the index that is its [`ModuleId`].
    pub all: Vec<Module>,
    pub(super) origin: Origin,
    binaries: FxHashMap<FileIdentity, ModuleId>,
    pub(super) generators: Generators,
    /// The build ids that a recording lists apart from its mappings.
    listed_build_ids: FxHashMap<PathBuf, Vec<u8>>,
}

/// What a recording knows to tell one mapped file from another.
#[derive(PartialEq, Eq, Hash)]
struct FileIdentity {
    path: PathBuf,
    build_id: Vec<u8>,
    inode: u64,
}

impl Modules {
    /// The module of the addresses that no mapping explains.
    pub const UNKNOWN: ModuleId = 0;
    /// The module of the kernel, with all that is loaded into it.
    pub const KERNEL: ModuleId = 1;

    /// Makes a set that has only [`Self::UNKNOWN`] and [`Self::KERNEL`].
    pub fn new(origin: Origin) -> Self {
        let kernel = KernelCode {
            here: origin.is_here(),
            ..KernelCode::default()
        };
        Self {
            all: vec![Module::Unknown, Module::Kernel(kernel)],
            origin,
            binaries: FxHashMap::default(),
            generators: Generators::default(),
            listed_build_ids: FxHashMap::default(),
        }
    }

    /// Whether the samples come from a live run, and not from a recording.
    pub fn is_live(&self) -> bool {
        matches!(self.origin, Origin::Live { .. })
    }

    /// Notes which build id the file at `path` had, for the mappings that do not say.
    pub(super) fn add_build_id(&mut self, path: PathBuf, build_id: Vec<u8>) {
        if path == Path::new(KERNEL_NAME)
            && let Some(kernel) = self.kernel()
        {
            kernel.build_id.clone_from(&build_id);
        }
        self.listed_build_ids.insert(path, build_id);
    }

    /// Notes where the kernel or one of its modules was loaded. The kernel's mapping is named after
    /// a symbol, as in `[kernel.kallsyms]_text`, and has that symbol's address for its offset.
    pub(super) fn map_kernel(&mut self, mmap: Mmap) {
        let name = mmap.path.to_str().unwrap_or_default();
        let Some(kernel) = self.kernel() else {
            return;
        };
        let Some(symbol) = name.strip_prefix(KERNEL_NAME) else {
            kernel.add_module(name, mmap.start..mmap.end());
            return;
        };

        kernel.anchor = match mmap.file_offset {
            0 => None,
            address => Some((symbol.into(), address)),
        };
        if !mmap.build_id.is_empty() {
            kernel.build_id = mmap.build_id.into();
        }
    }

    /// Finds or adds the module of a mapping that a process made at `time`. Memory that no file
    /// backs has no module.
    pub(super) fn map(&mut self, mmap: Mmap, time: u64) -> Option<ModuleId> {
        if is_anonymous(mmap.path) {
            return None;
        }

        self.notice_generator(mmap, time);

        let id = self.binary_of(mmap, time);
        let live_pid = self.live_pid(mmap.pid);
        if let Module::Binary(binary) = &mut self.all[id as usize] {
            binary.seen_in(live_pid, mmap.start..mmap.end());
        }
        Some(id)
    }

    /// Tells the binaries when the recording ended, so that a file that changed later is noticed.
    pub(super) fn end_at(&mut self, last_sample: u64) {
        let Some(end) = self.origin.end(last_sample) else {
            return;
        };
        for module in &mut self.all {
            if let Module::Binary(binary) = module {
                binary.sampled_before(end);
            }
        }
    }

    /// Opens the file of a live run's module, while its process and its mount namespace are there.
    pub(super) fn open_if_live(&self, module: ModuleId) {
        if self.is_live()
            && let Module::Binary(binary) = &self.all[module as usize]
        {
            // The binary keeps the result, and a report tells of a failure.
            _ = binary.image();
        }
    }

    /// Finds or adds the module of a mapped file. A file that was rewritten is a new module.
    fn binary_of(&mut self, mmap: Mmap, time: u64) -> ModuleId {
        let identity = self.identity_of(mmap);
        let not_after = self.origin.not_after(time);
        if let Some(&id) = self.binaries.get(&identity)
            && let Module::Binary(binary) = &self.all[id as usize]
            && binary.is_still_there(not_after)
        {
            return id;
        }

        let id = self.all.len() as ModuleId;
        self.all.push(Module::Binary(Binary::new(
            &identity.path,
            &identity.build_id,
            identity.inode,
            not_after,
            self.origin.is_here(),
        )));
        self.binaries.insert(identity, id);
        id
    }

    fn identity_of(&self, mmap: Mmap) -> FileIdentity {
        // A 32-bit process has another vDSO than ours.
        let is_32_bit_vdso = mmap.path.as_os_str() == "[vdso]" && mmap.start >> 32 == 0;
        let path = if is_32_bit_vdso {
            Path::new("[vdso32]")
        } else {
            mmap.path
        };

        let build_id = if mmap.build_id.is_empty() {
            self.listed_build_ids.get(path).cloned().unwrap_or_default()
        } else {
            mmap.build_id.into()
        };
        FileIdentity {
            path: path.into(),
            build_id,
            inode: mmap.inode,
        }
    }

    fn kernel(&mut self) -> Option<&mut KernelCode> {
        match &mut self.all[Self::KERNEL as usize] {
            Module::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    }

    /// The pid, if it can be looked up in /proc. In a recording it means a process that is gone.
    pub(super) fn live_pid(&self, pid: u32) -> Option<u32> {
        self.is_live().then_some(pid)
    }
}

fn is_anonymous(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes();
    ANONYMOUS_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix.as_bytes()))
}
