//! What the unwinding tables of `.eh_frame`, which even a stripped binary keeps, tell of functions.

use crate::files::map_whole;
use addr2line::gimli::{self, CallFrameInstruction, UnwindSection};
use object::{Architecture, Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::{iter, ops::Range, path::Path};

/// A function that has a frame pointer sets it up within this many of its unwinding instructions.
const PROLOGUE_INSTRUCTIONS: usize = 8;

type Instructions<'a> = dyn Iterator<Item = CallFrameInstruction<usize>> + 'a;

/// The addresses of each function, in the order of their starts.
pub fn function_ranges(elf: &object::File) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    visit_functions(elf, |range, _| ranges.push(range));
    ranges.sort_unstable_by_key(|range| range.start);
    ranges
}

/// Whether most of a program's code keeps frame pointers. AArch64's code always does, and so does
/// Go's, which has no unwinding tables.
pub fn has_frame_pointers(program: &Path) -> bool {
    let Some(bytes) = map_whole(program) else {
        return false;
    };
    let Ok(elf) = object::File::parse(&*bytes) else {
        return false;
    };
    if elf.architecture() != Architecture::X86_64 {
        return true;
    }

    let mut bytes_with = 0u64;
    let mut bytes_without = 0u64;
    visit_functions(&elf, |range, instructions| {
        let size = range.end.saturating_sub(range.start);
        if sets_up_frame_pointer(instructions) {
            bytes_with = bytes_with.saturating_add(size);
        } else {
            bytes_without = bytes_without.saturating_add(size);
        }
    });
    bytes_with >= bytes_without
}

fn sets_up_frame_pointer(instructions: &mut Instructions) -> bool {
    let frame_is_at_rbp = CallFrameInstruction::DefCfaRegister {
        register: gimli::X86_64::RBP,
    };
    instructions
        .take(PROLOGUE_INSTRUCTIONS)
        .any(|instruction| instruction == frame_is_at_rbp)
}

/// Calls `visit` with the addresses and the unwinding instructions of each function.
fn visit_functions(elf: &object::File, mut visit: impl FnMut(Range<u64>, &mut Instructions)) {
    let Some(section) = elf.section_by_name(".eh_frame") else {
        return;
    };
    let mut eh_frame = gimli::EhFrame::new(section.data().unwrap_or_default(), gimli::LittleEndian);
    eh_frame.set_address_size(if elf.is_64() { 8 } else { 4 });
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());

    // Thousands of functions share a few common entries (CIEs), so each is parsed once.
    let mut cies = FxHashMap::default();
    let mut entries = eh_frame.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        let gimli::CieOrFde::Fde(unparsed) = entry else {
            continue;
        };
        let parsed = unparsed.parse(|eh_frame, bases, offset| {
            cies.entry(offset.0)
                .or_insert_with(|| eh_frame.cie_from_offset(bases, offset))
                .clone()
        });
        let Ok(function) = parsed else {
            continue;
        };

        let mut instructions = function.instructions(&eh_frame, &bases);
        visit(
            function.initial_address()..function.end_address(),
            &mut iter::from_fn(|| instructions.next().ok()?),
        );
    }
}
