//! Names the stubs of the procedure linkage table (PLT), through which a binary calls libraries.
//!
//! A stub has no symbol. It jumps through a slot of the global offset table, and the dynamic
//! relocation of that slot names the function that is called.

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The sections that hold stubs.
pub const SECTIONS: [&str; 3] = [".plt", ".plt.got", ".plt.sec"];

/// A stub of the PLT.
pub struct Stub {
    pub range: Range<u64>,
    /// The mangled name of the function that it calls.
    pub target: String,
}

/// The stubs of a binary, in the order of their addresses.
pub fn stubs(elf: &object::File) -> Vec<Stub> {
    let ranges_by_slot = stub_ranges_by_slot(elf);

    // A library has far more relocations than stubs, so only the stubs' names are read.
    let mut stubs = Vec::new();
    for (slot, relocation) in elf.dynamic_relocations().into_iter().flatten() {
        if let Some(range) = ranges_by_slot.get(&slot)
            && let Some(target) = symbol_name(elf, relocation.target())
        {
            stubs.push(Stub {
                range: range.clone(),
                target,
            });
        }
    }

    stubs.sort_unstable_by_key(|stub| stub.range.start);
    stubs
}

fn stub_ranges_by_slot(elf: &object::File) -> FxHashMap<u64, Range<u64>> {
    let slot_of = match elf.architecture() {
        Architecture::Aarch64 => arm_slot,
        _ => x86_slot,
    };

    let mut ranges = FxHashMap::default();
    for name in SECTIONS {
        let Some(section) = elf.section_by_name(name) else {
            continue;
        };
        let has_short_stubs = name == ".plt.got" && section.align() == 8;
        let stub_size = if has_short_stubs { 8 } else { 16 };

        let code = section.data().unwrap_or_default();
        for (index, stub) in code.chunks(stub_size).enumerate() {
            let start = section.address().wrapping_add((index * stub_size) as u64);
            if let Some(slot) = slot_of(stub, start) {
                ranges.insert(slot, start..start.saturating_add(stub_size as u64));
            }
        }
    }
    ranges
}

fn symbol_name(elf: &object::File, target: RelocationTarget) -> Option<String> {
    let RelocationTarget::Symbol(index) = target else {
        return None;
    };
    let symbol = elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
    Some(symbol.name().ok()?.into())
}

/// The slot of a stub that contains `jmp *slot(%rip)`.
fn x86_slot(stub: &[u8], address: u64) -> Option<u64> {
    const INDIRECT_JUMP: [u8; 2] = [0xff, 0x25];

    let operand = memchr::memmem::find(stub, &INDIRECT_JUMP)? + INDIRECT_JUMP.len();
    let distance = i32::from_le_bytes(*stub[operand..].first_chunk()?);
    let next_instruction = address.checked_add(operand as u64 + 4)?;
    next_instruction.checked_add_signed(distance.into())
}

/// The slot of a stub that begins with `adrp x16, page` and `ldr x17, [x16, offset]`.
fn arm_slot(stub: &[u8], address: u64) -> Option<u64> {
    const OPCODE_AND_REGISTER: u32 = 0x9f00_001f;
    const ADRP_X16: u32 = 0x9000_0010;

    let [adrp, load, ..] = stub.as_chunks().0 else {
        return None;
    };
    let adrp = u32::from_le_bytes(*adrp);
    let load = u32::from_le_bytes(*load);
    if adrp & OPCODE_AND_REGISTER != ADRP_X16 {
        return None;
    }

    // The signed distance in pages has its high bits in bits 5 to 23, and its low in 29 and 30.
    let high_bits = (adrp << 8) as i32 >> 13;
    let low_bits = (adrp >> 29 & 3) as i32;
    let pages = high_bits << 2 | low_bits;
    let page = (address & !0xfff).checked_add_signed(i64::from(pages) << 12)?;

    // Bits 10 to 21 of the load count words of 8 bytes.
    let offset = u64::from(load >> 10 & 0xfff) * 8;
    Some(page.wrapping_add(offset))
}
