//! The stack of a blocked thread, from its process's memory.
//!
//! /proc gives a blocked thread's stack pointer and instruction, which is all that the unwinding
//! tables of code without frame pointers need. Code that has them needs the frame pointer too, and
//! /proc does not give it. So we search the stack for a frame record: the caller's frame pointer,
//! and then an address of code.
//!
//! Often only the library has frame pointers, as Rust's has, and Ubuntu's libc. The saved pointer
//! is then whatever the program kept in that register, and the first record that leads up the stack
//! lies beyond the program's frames. So the return addresses before it are tried too, and the one
//! that unwinds to the deepest stack is taken.

use super::look::Call;
use crate::{
    collect::{AddressSpaces, NodeId, Origin, Samples, StackWalker},
    decode::{Decoder, PerfEvent, Raw, Registers, Sample, SampledEvent, bytes_of, misc},
    sampler::SynthesizedRecords,
};
use rustc_hash::FxHashMap;
use shared::target::{Thread, procfs::thread_path};
use std::{
    env::consts::ARCH,
    fs::File,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

/// How much of a stack is read.
const STACK_BYTES: usize = 32 << 10;
/// No stack is taken to be larger, when a word is tried as a pointer into it.
const LARGEST_STACK: u64 = 8 << 20;
/// The most return addresses that are tried as a part of the innermost frame record.
const MOST_CANDIDATES: usize = 12;
/// A process's mappings are read again for a new stack, but no more often than this.
const REMAP_AFTER: Duration = Duration::from_millis(50);
/// The most processes whose memory is kept open.
const MOST_OPEN: usize = 64;

pub(super) struct StackReader {
    /// The address spaces and the tree of stacks. It has no events.
    samples: Samples,
    walker: StackWalker,
    memory: FxHashMap<u32, File>,
    /// When each process's mappings were read.
    mapped_at: FxHashMap<u32, Instant>,
    /// The latest copy of a stack.
    stack: Vec<u8>,
}

impl StackReader {
    pub fn new() -> Self {
        Self {
            samples: Samples::new(Origin::live()),
            walker: StackWalker::new(ARCH),
            memory: FxHashMap::default(),
            mapped_at: FxHashMap::default(),
            stack: Vec::new(),
        }
    }

    /// Copies a stack, from its pointer up. It does no more, since the thread may wake at any time.
    pub fn copy(&mut self, Thread { pid, tid }: Thread, sp: u64) {
        self.stack.resize(STACK_BYTES, 0);
        let mut length = self.read_into_stack(pid, sp);

        // The descriptor is that of one program, and reads nothing after the next exec.
        if length == 0 {
            if self.memory.remove(&pid).is_some() {
                self.mapped_at.remove(&pid);
            }
            if self.memory.len() == MOST_OPEN {
                self.memory.clear();
            }
            self.memory.extend(
                thread_path(Thread { pid, tid }, "mem")
                    .and_then(|path| File::open(path).ok())
                    .map(|file| (pid, file)),
            );
            length = self.read_into_stack(pid, sp);
        }
        self.stack.truncate(length);
    }

    /// Reads up to so many bytes of a process whose stack was just copied.
    pub fn read(&self, pid: u32, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self
            .memory
            .get(&pid)
            .and_then(|file| file.read_at(&mut bytes, address).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    /// Unwinds the stack that was copied last.
    pub fn unwind(&mut self, thread: Thread, call: &Call, now: Instant) -> NodeId {
        let pid = thread.pid;
        let Some(&mapped_at) = self.mapped_at.get(&pid) else {
            self.read_mappings(thread, now);
            return self.walk(pid, call);
        };

        // A new stack may lead through a library that was loaded since.
        let known_stacks = self.samples.tree.nodes.len();
        let stack = self.walk(pid, call);
        let is_new = self.samples.tree.nodes.len() > known_stacks;
        let is_mapped = self.samples.spaces.has_code_at(pid, call.pc);
        if is_mapped && !(is_new && now - mapped_at > REMAP_AFTER) {
            return stack;
        }
        self.read_mappings(thread, now);
        self.walk(pid, call)
    }

    /// Drops what is kept of a process that has exited.
    pub fn forget(&mut self, pid: u32) {
        self.memory.remove(&pid);
        self.mapped_at.remove(&pid);
        self.samples.spaces.exec(pid);
    }

    pub fn finish(mut self) -> Samples {
        let spaces = &mut self.samples.spaces;
        spaces.modules.name_generated(&spaces.sites);
        self.samples.tree.seal();
        self.samples
    }

    fn read_into_stack(&mut self, pid: u32, sp: u64) -> usize {
        let Some(file) = self.memory.get(&pid) else {
            return 0;
        };
        file.read_at(&mut self.stack, sp).unwrap_or(0)
    }

    fn read_mappings(&mut self, thread: Thread, now: Instant) {
        let pid = thread.pid;
        let mut records = SynthesizedRecords::default();
        records.add_mappings(thread);
        let records = records.into_bytes();

        let spaces = &mut self.samples.spaces;
        let decoder = Decoder::new(&[SampledEvent::default()]);
        let since_boot = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        let time = Duration::try_from(since_boot)
            .unwrap_or_default()
            .as_nanos() as u64;
        spaces.exec(pid);
        for raw in Raw::all(&records) {
            if let Some(PerfEvent::Mmap(mmap)) = decoder.decode(raw) {
                spaces.map(mmap, time);
            }
        }
        self.mapped_at.insert(pid, now);
    }

    fn walk(&mut self, pid: u32, call: &Call) -> NodeId {
        let Samples { spaces, tree, .. } = &mut self.samples;

        // Of equally deep stacks, the later candidate's is kept, since the last is the likeliest.
        let mut frame_pointer = 0;
        let mut most_frames = 0;
        for candidate in frame_pointer_candidates(&self.stack, call.sp, pid, spaces) {
            let registers = register_values(call, candidate);
            let sample = sample_of(pid, call, &registers, &self.stack);
            let frames = self.walker.count_unwound_frames(&sample, spaces);
            if frames >= most_frames {
                frame_pointer = candidate;
                most_frames = frames;
            }
        }

        let registers = register_values(call, frame_pointer);
        let sample = sample_of(pid, call, &registers, &self.stack);
        let leaf = spaces.in_process(pid, call.pc);
        self.walker.walk(&sample, leaf, spaces, tree).node
    }
}

/// The registers that unwinding needs, in the kernel's order. Arm's link register is unknown.
fn register_values(call: &Call, frame_pointer: u64) -> Vec<u8> {
    match ARCH {
        "aarch64" => bytes_of(&[frame_pointer, 0, call.sp, call.pc]),
        _ => bytes_of(&[frame_pointer, call.sp, call.pc]),
    }
}

/// The sample that the kernel would take of a thread in this call.
fn sample_of<'a>(pid: u32, call: &Call, registers: &'a [u8], stack: &'a [u8]) -> Sample<'a> {
    // The masks have the kernel's numbers for the registers.
    let mask = match ARCH {
        "aarch64" => 0b1111 << 29,
        _ => 0b111 << 6,
    };
    Sample {
        mode: misc::USER,
        ip: call.pc,
        pid,
        registers: Registers::new(mask, registers),
        stack,
        ..Sample::default()
    }
}

/// The addresses in a copy of a stack at which its innermost frame record may be. They end with the
/// first record that leads up the stack.
fn frame_pointer_candidates(stack: &[u8], sp: u64, pid: u32, spaces: &AddressSpaces) -> Vec<u64> {
    let mut candidates = Vec::new();
    let words = stack.as_chunks::<8>().0;
    for (index, pair) in words.windows(2).enumerate() {
        let address = sp + 8 * index as u64;
        let saved_pointer = u64::from_ne_bytes(pair[0]);
        let return_address = u64::from_ne_bytes(pair[1]);

        // Both ABIs keep frames aligned to 16 bytes.
        let leads_up = saved_pointer > address
            && saved_pointer - address < LARGEST_STACK
            && saved_pointer.is_multiple_of(16);
        let is_wanted = leads_up || candidates.len() < MOST_CANDIDATES;
        if is_wanted && address.is_multiple_of(16) && spaces.has_code_at(pid, return_address) {
            candidates.push(address);
            if leads_up {
                break;
            }
        }
    }
    candidates
}
