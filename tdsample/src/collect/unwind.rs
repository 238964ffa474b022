//! A copy of the top of a stack into its callers, by the unwinding tables of each binary.

use super::{ModuleId, SiteId, Spaces};
use crate::{
    decode::{Bytes, Registers, Sample},
    symbols::{Code, Segments},
};
use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder,
    aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64},
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

const MOST_FRAMES: usize = 1024;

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
        "x86_64" => Some(Box::new(Walker::<UnwinderX86_64<Vec<u8>>>::new(CacheX86_64::new(), |registers| {
            let (fp, sp, ip) = (registers.get(6)?, registers.get(7)?, registers.get(8)?);
            Some((ip, sp, UnwindRegsX86_64::new(ip, sp, fp)))
        }))),
        "aarch64" => Some(Box::new(Walker::<UnwinderAarch64<Vec<u8>>>::new(CacheAarch64::new(), |registers| {
            let (fp, lr, sp, pc) = (registers.get(29)?, registers.get(30)?, registers.get(31)?, registers.get(32)?);
            // Return addresses may be signed in the bits above a 48-bit address.
            let mask = PtrAuthMask::from_max_known_address(u64::MAX >> 16);
            Some((pc, sp, UnwindRegsAarch64::new_with_ptr_auth_mask(mask, lr, sp, fp)))
        }))),
        _ => None,
    }
}

pub trait Unwind {
    /// Adds the frames of user mode, the innermost first. Gives whether the copy ended before the stack did.
    fn unwind(&mut self, sample: &Sample, spaces: &mut Spaces, frames: &mut Vec<SiteId>) -> bool;
}

/// Each module has an unwinder of its own, in the addresses of its file, so that all processes share it.
struct Walker<U: Unwinder> {
    tables: FxHashMap<ModuleId, (U, Segments)>,
    cache: U::Cache,
    start: Start<U>,
}

/// Gives the instruction pointer, the stack pointer and the unwinder's registers.
type Start<U> = fn(Registers) -> Option<(u64, u64, <U as Unwinder>::UnwindRegs)>;

impl<U: Unwinder> Walker<U> {
    fn new(cache: U::Cache, start: Start<U>) -> Self {
        Self { tables: FxHashMap::default(), cache, start }
    }
}

impl<U: Unwinder<Module = Module<Vec<u8>>> + Default> Unwind for Walker<U> {
    fn unwind(&mut self, sample: &Sample, spaces: &mut Spaces, frames: &mut Vec<SiteId>) -> bool {
        let Some((ip, sp, mut registers)) = (self.start)(sample.registers) else { return false };
        let mut read_stack = |address: u64| Bytes(sample.stack).u64_at(address.wrapping_sub(sp)).ok_or(());
        let mut id = spaces.in_process(sample.pid, ip);
        for depth in 0..MOST_FRAMES {
            frames.push(id);
            let site = spaces.sites[id as usize];
            let (unwinder, segments) =
                self.tables.entry(site.module).or_insert_with(|| load(&spaces.modules.all[site.module as usize]));
            let address = segments.address_of(site.offset).unwrap_or(site.offset);
            let caller = FrameAddress::from_return_address(address.wrapping_add(1)).filter(|_| depth > 0);
            let frame = caller.unwrap_or(FrameAddress::from_instruction_pointer(address));
            let caller = match unwinder.unwind_frame(frame, &mut registers, &mut self.cache, &mut read_stack) {
                Ok(Some(returns_to @ 1..)) => spaces.mapped(sample.pid, returns_to - 1),
                Err(framehop::Error::CouldNotReadStack(_)) => return sample.stack_is_cut,
                _ => None,
            };
            let Some(caller) = caller else { break };
            id = caller;
        }
        false
    }
}

/// Without tables, an unwinder follows frame pointers.
fn load<U: Unwinder<Module = Module<Vec<u8>>> + Default>(code: &Code) -> (U, Segments) {
    let mut unwinder = U::default();
    let Some(elf) = code.elf() else { return (unwinder, Segments::default()) };
    let data = |name| crate::symbols::section_data(&elf, name).map(|bytes| (*bytes).as_ref().to_vec());
    let range = |name| elf.section_by_name(name).map(|it| it.address()..it.address().saturating_add(it.size()));
    let sections = ExplicitModuleSectionInfo {
        text_svma: range(".text"),
        got_svma: range(".got"),
        eh_frame_svma: range(".eh_frame"),
        eh_frame: data(".eh_frame"),
        eh_frame_hdr_svma: range(".eh_frame_hdr"),
        eh_frame_hdr: data(".eh_frame_hdr"),
        debug_frame: data(".debug_frame"),
        ..Default::default()
    };
    unwinder.add_module(Module::new(String::new(), 0..u32::MAX.into(), 0, sections));
    (unwinder, Segments::of(&elf))
}
