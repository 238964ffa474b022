//! Names for the stubs through which a binary calls other libraries.

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, Relocation,
    RelocationTarget,
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Each stub's addresses and its target's name, in order. A stub is known by the slot that it jumps through.
pub fn stubs(elf: &object::File) -> Vec<(Range<u64>, String)> {
    let name = |target| {
        let RelocationTarget::Symbol(index) = target else {
            return None;
        };
        elf.dynamic_symbol_table()?
            .symbol_by_index(index)
            .ok()?
            .name()
            .ok()
    };
    let slot_of = if elf.architecture() == Architecture::Aarch64 {
        arm_slot
    } else {
        x86_slot
    };
    let mut by_slot = FxHashMap::default();
    for section in [".plt", ".plt.got", ".plt.sec"]
        .iter()
        .filter_map(|name| elf.section_by_name(name))
    {
        let size = if section.align() == 8 && section.name() == Ok(".plt.got") {
            8
        } else {
            16
        };
        for (index, code) in section.data().unwrap_or_default().chunks(size).enumerate() {
            let start = section.address().wrapping_add((index * size) as u64);
            by_slot.extend(
                slot_of(code, start).map(|slot| (slot, start..start.saturating_add(size as u64))),
            );
        }
    }
    // A library has far more relocations than stubs.
    let relocations = elf.dynamic_relocations().into_iter().flatten();
    let stub = |(slot, it): (u64, Relocation)| {
        Some((by_slot.get(&slot)?.clone(), name(it.target())?.into()))
    };
    let mut stubs: Vec<_> = relocations.filter_map(stub).collect();
    stubs.sort_unstable_by_key(|(range, _)| range.start);
    stubs
}

/// `jmp *slot(%rip)`
fn x86_slot(code: &[u8], address: u64) -> Option<u64> {
    let at = memchr::memmem::find(code, &[0xff, 0x25])? + 2;
    let distance = i32::from_le_bytes(*code[at..].first_chunk()?);
    address
        .checked_add(at as u64 + 4)?
        .checked_add_signed(distance.into())
}

/// `adrp x16, page` and `ldr x17, [x16, offset]`
fn arm_slot(code: &[u8], address: u64) -> Option<u64> {
    let [adrp, load, ..] = code.as_chunks().0 else {
        return None;
    };
    let (adrp, load) = (u32::from_le_bytes(*adrp), u32::from_le_bytes(*load));
    let pages = ((adrp << 8) as i32 >> 13) << 2 | (adrp >> 29 & 3) as i32;
    let page = (address & !0xfff).checked_add_signed(i64::from(pages) << 12)?;
    (adrp & 0x9f00_001f == 0x9000_0010)
        .then(|| page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8))
}
