//! Addresses into the inlined calls that they are in, by the entries of one DWARF unit.

use super::{
    Frame, SourceLocation,
    elf::demangle,
    units::{Entry, Unit, Units, within},
};
use gimli::AttributeValue;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// For addresses in order. Each gets at least its function's own frame; the innermost comes first, and has no line yet.
pub fn frames<'u, 'a>(
    unit: Unit<'u, 'a>,
    units: &'u Units<'u, 'a>,
    source: &mut dyn FnMut(u64, u64) -> Option<SourceLocation>,
    addresses: &[u64],
) -> Vec<Vec<Frame>> {
    let (frames, names) = (vec![Vec::new(); addresses.len()], FxHashMap::default());
    let mut walk = Walk {
        unit,
        units,
        source,
        addresses,
        frames,
        left: addresses.len(),
        names,
    };
    // Few functions, such as lambdas, lie inside a type or another function. What precedes a damaged part is kept.
    let _ = walk.run(true).and_then(|()| walk.run(false));
    let innermost_first = |mut frames: Vec<Frame>| {
        frames.resize_with(frames.len().max(1), Frame::default);
        frames.reverse();
        frames
    };
    walk.frames.into_iter().map(innermost_first).collect()
}

struct Walk<'w, 'u, 'a> {
    unit: Unit<'u, 'a>,
    units: &'u Units<'u, 'a>,
    /// Of a file's index and a line.
    source: &'w mut dyn FnMut(u64, u64) -> Option<SourceLocation>,
    addresses: &'w [u64],
    /// For each address, the outermost first.
    frames: Vec<Vec<Frame>>,
    /// How many addresses have no function yet.
    left: usize,
    /// By their mangled names.
    names: FxHashMap<String, Arc<str>>,
}

impl<'a> Walk<'_, '_, 'a> {
    /// One that `skims` jumps over the children of an entry without samples, where the compiler tells how far.
    fn run(&mut self, skims: bool) -> gimli::Result<()> {
        let unit = self.unit.unit;
        let (mut entries, mut entry, mut first_depth) = (unit.entries_raw(None)?, Entry::null(), 0);
        // The depths of the function with samples that the walk is in, and of the inlined call without any.
        let (mut inside, mut missed) = (None, None);
        while !entries.is_empty() && (inside.is_some() || self.left > 0) {
            let (mut start, depth) = (entries.clone(), first_depth + entries.next_depth());
            let Some(kind) = entries.read_abbreviation()? else {
                continue;
            };
            [inside, missed] = [inside, missed].map(|outer| outer.filter(|&outer| depth > outer));
            let has = |name| kind.attributes().iter().any(|it| it.name() == name);
            let is_function = kind.tag() == gimli::DW_TAG_subprogram
                && (has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges));
            let is_call = kind.tag() == gimli::DW_TAG_inlined_subroutine
                && inside.is_some()
                && missed.is_none();
            let may_jump =
                || skims && inside.is_none() && kind.has_children() && has(gimli::DW_AT_sibling);
            if !(is_function || is_call || may_jump()) {
                entries.skip_attributes(kind.attributes())?;
                continue;
            }
            start.read_entry(&mut entry)?;
            entries = start;
            let ranges = self.unit.die_ranges(&entry)?.map_while(Result::ok);
            let hits: Vec<_> = ranges
                .flat_map(|range| within(self.addresses, range))
                .collect();
            match entry.attr_value(gimli::DW_AT_sibling) {
                _ if is_call && !hits.is_empty() => self.call(&entry, hits),
                _ if is_function && !hits.is_empty() => {
                    self.function(hits);
                    (inside, missed) = (inside.or(Some(depth)), None);
                }
                Some(AttributeValue::UnitRef(next)) if skims && next > entry.offset() => {
                    (entries, first_depth) = (unit.entries_raw(Some(next))?, depth);
                }
                _ if is_call => missed = Some(depth),
                _ => {}
            }
        }
        Ok(())
    }

    fn function(&mut self, hits: Vec<usize>) {
        for index in hits {
            self.left -= usize::from(self.frames[index].is_empty());
            self.frames[index] = vec![Frame::default()];
        }
    }

    fn call(&mut self, call: &Entry<'a>, hits: Vec<usize>) {
        let number = |name| match call.attr_value(name)? {
            AttributeValue::FileIndex(index) => Some(index),
            value => value.udata_value(),
        };
        let from = number(gimli::DW_AT_call_file).zip(number(gimli::DW_AT_call_line));
        let from = from.and_then(|(file, line)| (self.source)(file, line));
        let name = self.units.name(self.unit, call);
        let name = name.map(|name| {
            self.names
                .entry(name)
                .or_insert_with_key(|name| demangle(name).into())
                .clone()
        });
        for index in hits {
            let Some(caller) = self.frames[index].last_mut() else {
                continue;
            };
            caller.source.clone_from(&from);
            self.frames[index].push(Frame {
                inlined: name.clone(),
                source: None,
            });
        }
    }
}
