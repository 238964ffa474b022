//! Gives a precise sample the callers of its own instruction, and not those of its interrupt.
//!
//! PEBS and IBS record the instruction at once, but the kernel reads the stack in an interrupt
//! that comes some dozens of cycles later. A short function has returned by then:
//!
//! ```text
//! at the event       at the interrupt     joined blindly     repaired
//!
//! hash  <- sampled   copy                 hash               hash
//! insert             grow                 grow               insert
//! main               insert               insert             main
//!                    main                 main
//! ```
//!
//! So the interrupt's innermost frames are searched for the sampled function, or for one that
//! calls it. A call is known from the machine code, or from the stack of an earlier sample. If the
//! caller has returned too, the one that was last seen takes its place, and the search goes on for
//! that. Where nothing fits, the caller is an unknown frame.
//!
//! Functions are told apart by their unwinding tables. Code without those, as the kernel's and
//! generated code, keeps the interrupt's callers.

use super::{AddressId, AddressSpaces, CodeAddress, ModuleId};
use crate::symbols::{Module, Segments, containing, function_ranges};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A thread makes or leaves at most so many nested calls between an event and its interrupt.
const MAX_SKID_FRAMES: usize = 4;
/// The opcodes of x86's direct call and jump, each of which a 32-bit distance follows.
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const BRANCH_BYTES: usize = 5;

/// A function, as the offsets of its code in a module's file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Function {
    module: ModuleId,
    start: u64,
    end: u64,
}

/// Repairs the stacks of precise samples, and learns from them who calls whom.
#[derive(Default)]
pub struct SkidRepair {
    /// The offsets of each module's functions, in ascending order.
    ranges: FxHashMap<ModuleId, Vec<Range<u64>>>,
    /// The function of each address that was looked up, by its id.
    functions: Vec<Option<Option<Function>>>,
    /// For a caller and a callee, the place of the call if there is one.
    calls: FxHashMap<(Function, Function), Option<AddressId>>,
    /// The place from which each function was last seen to be called.
    last_calls: FxHashMap<Function, AddressId>,
    /// For the place of a call and a function, the other function that is called there, if any.
    other_callees: FxHashMap<(AddressId, Function), Option<Function>>,
}

impl SkidRepair {
    /// Repairs `frames`, which are the sampled address and then the callers of `interrupted`.
    pub fn after_interrupt(
        &mut self,
        frames: &mut Vec<AddressId>,
        interrupted: AddressId,
        spaces: &mut AddressSpaces,
    ) {
        let Some(sampled) = self.function_of(frames[0], spaces) else {
            return;
        };
        let running = self.function_of(interrupted, spaces);
        if let (Some(running), Some(&call)) = (running, frames.get(1)) {
            // A function that has not set up its frame pointer hides its caller from the kernel.
            if let Some(hidden) = self.other_callee(call, running, spaces) {
                if let Some(call) = self.call_between(hidden, running, spaces) {
                    frames.insert(1, call);
                    self.learn(call, running, spaces);
                }
            } else {
                self.learn(call, running, spaces);
            }
        }
        if running == Some(sampled) {
            return;
        }

        frames.insert(1, interrupted);
        if !self.reconnect(frames, sampled, spaces) {
            frames[1] = spaces.unknown(0);
        }
    }

    /// Repairs `frames` that were unwound with the registers of the event, through a stack that
    /// was copied at the interrupt. A later call may have overwritten the return address.
    pub fn after_late_copy(&mut self, frames: &mut Vec<AddressId>, spaces: &mut AddressSpaces) {
        let (Some(sampled), Some(&call)) = (self.function_of(frames[0], spaces), frames.get(1))
        else {
            return;
        };

        // A stack that nothing better is known for stays, since a pointer may have led here.
        if self.other_callee(call, sampled, spaces).is_none() {
            self.learn(call, sampled, spaces);
        } else {
            self.reconnect(frames, sampled, spaces);
        }
    }

    fn learn(&mut self, call: AddressId, callee: Function, spaces: &AddressSpaces) {
        if self.last_calls.insert(callee, call) != Some(call)
            && let Some(caller) = self.function_of(call, spaces)
        {
            self.calls.insert((caller, callee), Some(call));
        }
    }

    /// Replaces the frames between the first and the nearest that can have led to it. Gives
    /// whether there is such a frame.
    fn reconnect(
        &mut self,
        frames: &mut Vec<AddressId>,
        sampled: Function,
        spaces: &mut AddressSpaces,
    ) -> bool {
        let mut returned = Vec::new();
        let mut callee = sampled;
        for _ in 0..MAX_SKID_FRAMES {
            for depth in 1..frames.len().min(2 + MAX_SKID_FRAMES) {
                let Some(function) = self.function_of(frames[depth], spaces) else {
                    continue;
                };
                if function != callee {
                    let Some(call) = self.call_between(function, callee, spaces) else {
                        continue;
                    };
                    returned.push(call);
                }
                frames.splice(1..=depth, returned);
                return true;
            }

            let Some(&call) = self.last_calls.get(&callee) else {
                break;
            };
            let Some(caller) = self.function_of(call, spaces) else {
                break;
            };
            returned.push(call);
            callee = caller;
        }
        false
    }

    /// A place at which `caller` calls `callee`, if one is known.
    fn call_between(
        &mut self,
        caller: Function,
        callee: Function,
        spaces: &mut AddressSpaces,
    ) -> Option<AddressId> {
        *self.calls.entry((caller, callee)).or_insert_with(|| {
            let module = caller.module;
            if module != callee.module {
                return None;
            }
            let code = code_of(caller, spaces)?;
            let (offset, _) =
                branches(code, caller.start, CALL).find(|&(_, to)| to == callee.start)?;
            Some(spaces.intern(CodeAddress { module, offset }))
        })
    }

    /// The function that `call` calls directly, if that neither is `callee` nor jumps to it.
    fn other_callee(
        &mut self,
        call: AddressId,
        callee: Function,
        spaces: &AddressSpaces,
    ) -> Option<Function> {
        if let Some(&known) = self.other_callees.get(&(call, callee)) {
            return known;
        }
        let other = self.find_other_callee(call, callee, spaces);
        self.other_callees.insert((call, callee), other);
        other
    }

    fn find_other_callee(
        &mut self,
        call: AddressId,
        callee: Function,
        spaces: &AddressSpaces,
    ) -> Option<Function> {
        let CodeAddress { module, offset } = spaces.sites[call as usize];
        if module != callee.module {
            return None;
        }
        let instruction = Function {
            module,
            start: offset.saturating_sub(BRANCH_BYTES as u64 - 1),
            end: offset.saturating_add(1),
        };
        let code = code_of(instruction, spaces)?;
        let (_, offset) = branches(code, instruction.start, CALL).next()?;
        let called = self.function_at(CodeAddress { module, offset }, spaces)?;

        // A target inside a range is a stub of the PLT, which may lead anywhere.
        if called == callee || called.start != offset {
            return None;
        }
        let mut jumps = branches(code_of(called, spaces)?, called.start, JUMP);
        if jumps.any(|(_, to)| (callee.start..callee.end).contains(&to)) {
            return None;
        }
        Some(called)
    }

    fn function_of(&mut self, address: AddressId, spaces: &AddressSpaces) -> Option<Function> {
        let index = address as usize;
        self.functions.resize(spaces.sites.len(), None);
        if self.functions[index].is_none() {
            self.functions[index] = Some(self.function_at(spaces.sites[index], spaces));
        }
        self.functions[index].flatten()
    }

    fn function_at(&mut self, address: CodeAddress, spaces: &AddressSpaces) -> Option<Function> {
        let CodeAddress { module, offset } = address;
        let ranges = self
            .ranges
            .entry(module)
            .or_insert_with(|| function_offsets(&spaces.modules.all[module as usize]));
        let &Range { start, end } = containing(ranges, offset, |range| range)?;
        Some(Function { module, start, end })
    }
}

/// The offsets in its file of each function of a module, in ascending order.
fn function_offsets(module: &Module) -> Vec<Range<u64>> {
    let Some(elf) = module.elf() else {
        return Vec::new();
    };
    let segments = Segments::of(&elf);
    let ranges = function_ranges(&elf).into_iter();
    ranges
        .filter_map(|range| {
            let start = segments.offset_of(range.start)?;
            Some(start..start.checked_add(range.end.checked_sub(range.start)?)?)
        })
        .collect()
}

fn code_of(function: Function, spaces: &AddressSpaces) -> Option<&[u8]> {
    let binary = spaces.modules.all[function.module as usize].binary()?;
    let image = binary.image().ok()?;
    image.get(usize::try_from(function.start).ok()?..usize::try_from(function.end).ok()?)
}

/// The offsets of the last byte and of the target of each branch with this opcode, in code that
/// begins at `start`. Other bytes can look like one, but hardly with a target that is sought.
fn branches(code: &[u8], start: u64, opcode: u8) -> impl Iterator<Item = (u64, u64)> {
    let windows = code.windows(BRANCH_BYTES).zip(start..);
    windows.filter_map(move |(bytes, offset)| {
        let distance = i32::from_le_bytes(bytes.strip_prefix(&[opcode])?.try_into().ok()?);
        let next = offset + BRANCH_BYTES as u64;
        Some((next - 1, next.wrapping_add_signed(distance.into())))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::{Modules, Origin};

    const MAIN: u64 = 0x110;
    const INSERT: u64 = 0x210;
    const GROW: u64 = 0x310;
    const HASH: u64 = 0x410;

    /// Repairs samples in turn, each a sampled offset and its interrupt's stack. Gives the last.
    fn repaired(samples: &[(u64, &[u64])]) -> Vec<u64> {
        let mut spaces = AddressSpaces::new(Modules::new(Origin::live()));
        let mut repair = SkidRepair::default();
        let ranges = (1..5).map(|index| index << 8..(index + 1) << 8);
        repair.ranges.insert(Modules::KERNEL, ranges.collect());

        let mut frames = Vec::new();
        for &(sampled, stack) in samples {
            frames = stack.iter().map(|&it| spaces.in_kernel(it)).collect();
            let interrupted = std::mem::replace(&mut frames[0], spaces.in_kernel(sampled));
            repair.after_interrupt(&mut frames, interrupted, &mut spaces);
        }
        let offsets = frames.iter().map(|&it| spaces.sites[it as usize].offset);
        offsets.collect()
    }

    #[test]
    fn calls_made_since_the_event_are_dropped() {
        let stack = repaired(&[(INSERT + 1, &[HASH, GROW, INSERT, MAIN])]);
        assert_eq!(stack, [INSERT + 1, MAIN]);
    }

    #[test]
    fn a_function_that_has_returned_gets_a_caller_that_it_was_seen_under() {
        let seen = (HASH, &[HASH + 1, INSERT, MAIN][..]);
        for later in [&[GROW, INSERT + 9, MAIN][..], &[INSERT + 5, MAIN]] {
            assert_eq!(repaired(&[seen, (HASH, later)]), [HASH, INSERT, MAIN]);
        }
    }

    #[test]
    fn a_caller_that_nothing_shows_is_unknown() {
        assert_eq!(repaired(&[(HASH, &[GROW, MAIN])]), [HASH, 0, MAIN]);
    }

    #[test]
    fn a_call_is_found_with_its_target() {
        let code = [0x90, CALL, 0xf0, 0xff, 0xff, 0xff, 0xc3];
        let calls: Vec<_> = branches(&code, 0x100, CALL).collect();
        assert_eq!(calls, [(0x105, 0xf6)]);
    }
}
