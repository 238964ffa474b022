//! What the unwinding tables, which even a stripped binary keeps, tell of its functions.

use crate::files::map_whole;
use addr2line::gimli::{self, CallFrameInstruction, UnwindSection};
use object::{Architecture, Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::{ops::Range, path::Path};

/// Where each function starts and ends, in order.
pub fn function_ranges(elf: &object::File) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    for_each_function(elf, |range, _| ranges.push(range));
    ranges.sort_unstable_by_key(|range| range.start);
    ranges
}

/// Whether most of a program's code keeps them. AArch64's always does, as does Go's, which has no tables.
pub fn has_frame_pointers(program: &Path) -> bool {
    let bytes = map_whole(program);
    let Some(elf) = bytes
        .as_ref()
        .and_then(|bytes| object::File::parse(&**bytes).ok())
    else {
        return false;
    };
    let (mut with, mut without) = (0u64, 0u64);
    for_each_function(&elf, |range, instructions| {
        // The frame is set up in a function's first steps.
        let sets_up = |step| {
            step == CallFrameInstruction::DefCfaRegister {
                register: gimli::X86_64::RBP,
            }
        };
        let sum = if instructions.take(8).any(sets_up) {
            &mut with
        } else {
            &mut without
        };
        *sum = sum.saturating_add(range.end.saturating_sub(range.start));
    });
    elf.architecture() != Architecture::X86_64 || with >= without
}

fn for_each_function(
    elf: &object::File,
    mut each: impl FnMut(Range<u64>, &mut dyn Iterator<Item = CallFrameInstruction<usize>>),
) {
    let Some(section) = elf.section_by_name(".eh_frame") else {
        return;
    };
    let mut frames = gimli::EhFrame::new(section.data().unwrap_or_default(), gimli::LittleEndian);
    frames.set_address_size(if elf.is_64() { 8 } else { 4 });
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut common) = (frames.entries(&bases), FxHashMap::default());
    while let Ok(Some(entry)) = entries.next() {
        if let gimli::CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(|frames, bases, at| {
                common
                    .entry(at.0)
                    .or_insert_with(|| frames.cie_from_offset(bases, at))
                    .clone()
            })
        {
            let mut steps = function.instructions(&frames, &bases);
            each(
                function.initial_address()..function.end_address(),
                &mut std::iter::from_fn(|| steps.next().ok()?),
            );
        }
    }
}
