//! A copy of the top of a stack into its callers, by the unwinding tables of each binary.

use super::{AddressId, AddressSpaces, ModuleId};
use crate::{
    decode::{Bytes, Registers, Sample},
    symbols::{Module, Segments, containing, function_ranges, section_data},
};
use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, Unwinder,
    aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64},
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::ops::Range;

const MOST_FRAMES: usize = 1024;
/// `mov $15, %rax; syscall`, to which a signal's handler returns on x86. On Arm, frame pointers lead past that.
const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];

/// The general registers, as perf asks for them, so that it can unwind our files too.
pub fn registers_for_unwinding(arch: &str) -> Option<u64> {
    match arch {
        "x86_64" => Some(0xff_0fff),
        "aarch64" => Some((1 << 33) - 1),
        _ => None,
    }
}

pub fn unwinder_for(arch: &str) -> Option<Box<dyn Unwind + Send>> {
    match arch {
        "x86_64" => {
            let start = |registers: Registers| {
                Some(x86_state(
                    registers.get(8)?,
                    registers.get(7)?,
                    registers.get(6)?,
                ))
            };
            // The kernel left a `ucontext_t` on the stack.
            let interrupted: Interrupted<UnwindRegsX86_64> = |registers, stack| {
                let mut saved =
                    |index: u64| stack(registers.sp().wrapping_add(40 + 8 * index)).ok();
                Some(x86_state(saved(16)?, saved(15)?, saved(10)?))
            };
            Some(Box::new(Walker::<UnwinderX86_64<Vec<u8>>>::new(
                CacheX86_64::new(),
                start,
                interrupted,
            )))
        }
        "aarch64" => {
            let start = |registers: Registers| {
                let (fp, lr, sp, ip) = (
                    registers.get(29)?,
                    registers.get(30)?,
                    registers.get(31)?,
                    registers.get(32)?,
                );
                // Return addresses may be signed in the bits above a 48-bit address.
                let mask = PtrAuthMask::from_max_known_address(u64::MAX >> 16);
                Some(State {
                    ip,
                    sp,
                    registers: UnwindRegsAarch64::new_with_ptr_auth_mask(mask, lr, sp, fp),
                })
            };
            Some(Box::new(Walker::<UnwinderAarch64<Vec<u8>>>::new(
                CacheAarch64::new(),
                start,
                |_, _| None,
            )))
        }
        _ => None,
    }
}

fn x86_state(ip: u64, sp: u64, fp: u64) -> State<UnwindRegsX86_64> {
    State {
        ip,
        sp,
        registers: UnwindRegsX86_64::new(ip, sp, fp),
    }
}

pub trait Unwind {
    /// Adds the frames of user mode, the innermost first. Gives whether the copy ended before the stack did.
    fn unwind(
        &mut self,
        sample: &Sample,
        spaces: &mut AddressSpaces,
        frames: &mut Vec<AddressId>,
    ) -> bool;
}

struct State<R> {
    ip: u64,
    sp: u64,
    registers: R,
}

type Start<R> = fn(Registers) -> Option<State<R>>;
/// Where a signal came, from the registers after its handler and a reader of the stack.
type Interrupted<R> = fn(&R, &mut dyn FnMut(u64) -> Result<u64, ()>) -> Option<State<R>>;

struct Walker<U: Unwinder> {
    tables: FxHashMap<ModuleId, Tables<U>>,
    /// For each site that was seen as a caller, whether it returns from a signal.
    ends_signal: Vec<Option<bool>>,
    cache: U::Cache,
    start: Start<U::UnwindRegs>,
    interrupted: Interrupted<U::UnwindRegs>,
}

impl<U: Unwinder> Walker<U> {
    fn new(
        cache: U::Cache,
        start: Start<U::UnwindRegs>,
        interrupted: Interrupted<U::UnwindRegs>,
    ) -> Self {
        Self {
            tables: FxHashMap::default(),
            ends_signal: Vec::new(),
            cache,
            start,
            interrupted,
        }
    }

    fn ends_signal(&mut self, caller: AddressId, spaces: &AddressSpaces) -> bool {
        let site = spaces.sites[caller as usize];
        let code = || {
            let image = spaces.modules.all[site.module as usize]
                .binary()?
                .image()
                .ok()?;
            image.get(usize::try_from(site.offset).ok()?.checked_add(1)?..)
        };
        self.ends_signal.resize(spaces.sites.len(), None);
        *self.ends_signal[caller as usize]
            .get_or_insert_with(|| code().is_some_and(|code| code.starts_with(SIGRETURN)))
    }
}

impl<U: Unwinder<Module = framehop::Module<Vec<u8>>> + Default> Unwind for Walker<U> {
    fn unwind(
        &mut self,
        sample: &Sample,
        spaces: &mut AddressSpaces,
        frames: &mut Vec<AddressId>,
    ) -> bool {
        let Some(State {
            ip,
            sp,
            mut registers,
        }) = (self.start)(sample.registers)
        else {
            return false;
        };
        let mut read_stack = |address: u64| {
            Bytes(sample.stack)
                .u64_at(address.wrapping_sub(sp))
                .ok_or(())
        };
        let (mut id, mut is_caller) = (spaces.in_process(sample.pid, ip), false);
        for _ in 0..MOST_FRAMES {
            if is_caller && self.ends_signal(id, spaces) {
                let Some(state) = (self.interrupted)(&registers, &mut read_stack) else {
                    return sample.stack_is_cut;
                };
                (id, is_caller, registers) = (
                    spaces.in_process(sample.pid, state.ip),
                    false,
                    state.registers,
                );
            }
            frames.push(id);
            let site = spaces.sites[id as usize];
            let tables = self
                .tables
                .entry(site.module)
                .or_insert_with(|| Tables::of(&spaces.modules.all[site.module as usize]));
            let address = tables
                .segments
                .address_of(site.offset)
                .unwrap_or(site.offset);
            let caller =
                FrameAddress::from_return_address(address.wrapping_add(1)).filter(|_| is_caller);
            let frame = caller.unwrap_or(FrameAddress::from_instruction_pointer(address));
            let caller = match tables.at(address).unwind_frame(
                frame,
                &mut registers,
                &mut self.cache,
                &mut read_stack,
            ) {
                Ok(Some(returns_to @ 1..)) => spaces.mapped(sample.pid, returns_to - 1),
                Err(framehop::Error::CouldNotReadStack(_)) => return sample.stack_is_cut,
                _ => None,
            };
            let Some(caller) = caller else { break };
            (id, is_caller) = (caller, true);
        }
        false
    }
}

/// Those of one module, in the addresses of its file, so that all processes share them.
/// Without any, an unwinder follows frame pointers.
#[derive(Default)]
struct Tables<U> {
    segments: Segments,
    eh_frame: U,
    /// It serves all but the functions that `.eh_frame` has.
    debug_frame: Option<(U, Vec<Range<u64>>)>,
}

impl<U: Unwinder<Module = framehop::Module<Vec<u8>>> + Default> Tables<U> {
    fn of(code: &Module) -> Self {
        let Some(elf) = code.elf() else {
            return Self::default();
        };
        let data = |name| section_data(&elf, name).map(|bytes| (*bytes).as_ref().to_vec());
        let range = |name| {
            elf.section_by_name(name)
                .map(|it| it.address()..it.address().saturating_add(it.size()))
        };
        let unwinder = |tables| {
            let sections = ExplicitModuleSectionInfo {
                text_svma: range(".text"),
                got_svma: range(".got"),
                ..tables
            };
            let mut unwinder = U::default();
            unwinder.add_module(framehop::Module::new(
                String::new(),
                0..u32::MAX.into(),
                0,
                sections,
            ));
            unwinder
        };
        let eh_frame = unwinder(ExplicitModuleSectionInfo {
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..Default::default()
        });
        let debug_frame = data(".debug_frame").map(|bytes| {
            (
                unwinder(ExplicitModuleSectionInfo {
                    debug_frame: Some(bytes),
                    ..Default::default()
                }),
                function_ranges(&elf),
            )
        });
        Self {
            segments: Segments::of(&elf),
            eh_frame,
            debug_frame,
        }
    }

    fn at(&self, address: u64) -> &U {
        match &self.debug_frame {
            Some((unwinder, others)) if containing(others, address, |range| range).is_none() => {
                unwinder
            }
            _ => &self.eh_frame,
        }
    }
}
