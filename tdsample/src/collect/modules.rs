//! The files and other homes of code that a recording has mapped.

use crate::{
    decode::Map,
    perfdata::Header,
    symbols::{Binary, Code, KernelCode, Root},
};
use rustc_hash::FxHashMap;
use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// An index into `Modules::all`.
pub type ModuleId = u32;

const KERNEL_NAME: &str = "[kernel.kallsyms]";
/// perf's clock is not steered as the monotonic one is, and may lag it by one part in this many.
const CLOCK_DRIFT: u64 = 10_000;

/// Where and when samples were taken.
#[derive(Debug, Clone, Copy)]
pub enum Origin {
    /// Here and now. `boot` is the wall time at which the records' clock read 0.
    Live { boot: SystemTime, started: SystemTime },
    File {
        written: SystemTime,
        same_host: bool,
        /// It names its host, as a recorder's file does, so its times are those of a real clock.
        has_clock: bool,
    },
}

impl Origin {
    pub fn live() -> Self {
        Self::Live { boot: boot(), started: SystemTime::now() }
    }

    pub fn file(header: &Header, written: SystemTime) -> Self {
        let here = rustix::system::uname();
        // A file that was cut off does not say.
        let fits = |said: &str, ours: &std::ffi::CStr| said.is_empty() || said.as_bytes() == ours.to_bytes();
        Self::File {
            written,
            same_host: fits(&header.hostname, here.nodename()) && fits(&header.os_release, here.release()),
            has_clock: !header.hostname.is_empty(),
        }
    }

    fn is_here(self) -> bool {
        matches!(self, Self::Live { .. } | Self::File { same_host: true, .. })
    }

    /// A file that has changed after this is not the one that a record of this time means.
    fn not_after(self, time: u64) -> SystemTime {
        match self {
            Self::Live { boot, started } => started.max(boot + Duration::from_nanos(time)),
            Self::File { written, .. } => written,
        }
    }
}

/// The wall time at which the monotonic clock read 0.
fn boot() -> SystemTime {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    SystemTime::now() - Duration::try_from(uptime).unwrap_or_default()
}

pub struct Modules {
    pub all: Vec<Code>,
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
        let all = vec![Code::Unknown, Code::Kernel(KernelCode { here: origin.is_here(), ..KernelCode::default() })];
        Self { all, origin, by_identity: Default::default(), generated: Default::default(), listed: Default::default() }
    }

    pub fn expect(&mut self, path: PathBuf, build_id: Vec<u8>) {
        if let (true, Some(kernel)) = (path == Path::new(KERNEL_NAME), self.kernel()) {
            kernel.build_id.clone_from(&build_id);
        }
        self.listed.insert(path, build_id);
    }

    /// The mapping of the kernel is named after a symbol, and has that symbol's address for its offset.
    pub fn map_kernel(&mut self, map: Map) {
        let anchor = map.path.to_str().and_then(|path| path.strip_prefix(KERNEL_NAME));
        let Some((anchor, kernel)) = anchor.zip(self.kernel()) else { return };
        kernel.anchor = Some((anchor.into(), map.file_offset)).filter(|_| map.file_offset != 0);
        if !map.build_id.is_empty() {
            kernel.build_id = map.build_id.into();
        }
    }

    fn kernel(&mut self) -> Option<&mut KernelCode> {
        if let Code::Kernel(kernel) = &mut self.all[Self::KERNEL as usize] { Some(kernel) } else { None }
    }

    /// None for memory that no file backs.
    pub fn map(&mut self, map: Map, time: u64) -> Option<ModuleId> {
        const ANONYMOUS: [&str; 8] =
            ["//anon", "[anon", "[heap]", "[stack", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV"];
        let name = map.path.as_os_str().as_bytes();
        if ANONYMOUS.iter().any(|start| name.starts_with(start.as_bytes())) {
            return None;
        }
        // A 32-bit process has another vDSO than ours.
        let path = if name == b"[vdso]" && map.start >> 32 == 0 { Path::new("[vdso32]") } else { map.path };
        let listed = self.listed.get(path).filter(|_| map.build_id.is_empty());
        let build_id = listed.map_or(map.build_id, Vec::as_slice);
        let (not_after, pid) = (self.origin.not_after(time), self.live_pid(map.pid));
        let known = self.by_identity.entry((path.into(), build_id.into(), map.inode)).or_insert(Self::UNKNOWN);
        if !matches!(&self.all[*known as usize], Code::Binary(binary) if binary.is_still_there(not_after)) {
            *known = self.all.len() as ModuleId;
            self.all.push(Code::Binary(Binary::new(path, build_id, map.inode, not_after, self.origin.is_here())));
        }
        if let Code::Binary(binary) = &mut self.all[*known as usize] {
            binary.seen_in(pid);
        }
        Some(*known)
    }

    /// A copy or a stream is newer than its recording, so the time of the last sample dates the binaries too.
    /// After another boot, that date is only later than the true one.
    pub fn end_at(&mut self, time: u64) {
        if let (Origin::File { has_clock: true, .. }, 1..) = (self.origin, time) {
            let drift = Duration::from_nanos(time / CLOCK_DRIFT);
            let end = boot() + Duration::from_nanos(time) + drift;
            for code in &mut self.all {
                if let Code::Binary(binary) = code {
                    binary.sampled_before(end);
                }
            }
        }
    }

    /// The code that a process made at run time.
    pub fn generated(&mut self, pid: u32) -> ModuleId {
        let (live, here) = (self.live_pid(pid), self.origin.is_here());
        *self.generated.entry(pid).or_insert_with(|| {
            self.all.push(Code::generated(pid, live.and_then(Root::of), here));
            (self.all.len() - 1) as ModuleId
        })
    }

    /// Opens a live module's file now, while its process and its mount namespace are there.
    pub fn hold(&self, module: ModuleId) {
        if let (Origin::Live { .. }, Code::Binary(binary)) = (self.origin, &self.all[module as usize]) {
            _ = binary.image();
        }
    }

    fn live_pid(&self, pid: u32) -> Option<u32> {
        matches!(self.origin, Origin::Live { .. }).then_some(pid)
    }
}
