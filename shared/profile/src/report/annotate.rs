//! Functions into their instructions, with the samples and the source line of each.

use super::{
    Report, Sampled,
    hotspots::{Bucket, group, ranked, share},
    names::FunctionId,
};
use crate::symbols::{Segments, disassemble, innermost_source};
use object::{Object, ObjectSegment};
use shared::{
    Error, Result,
    error::Kind,
    record::{Annotation, Instruction, Note, NoteCode, Record},
};

const HOTTEST: usize = 3;
/// In percent of the event. Unless it is named or comes first, a function with less is not annotated.
const NOTABLE: f64 = 5.0;
/// Far more than compilers make of one function.
const MOST_CODE_BYTES: u64 = 4 << 20;

impl Report<'_> {
    /// A name that no function has exactly stands for the hottest that contain it.
    pub fn annotations(&self, symbol: Option<&str>) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let events = if symbol.is_some() {
            self.events.iter().collect()
        } else {
            Vec::from_iter(self.leading().into_iter().map(|(_, it)| it))
        };
        let mut annotated = Vec::new();
        for event in events {
            let mut functions = ranked(self.names.by_function(event.samples));
            let name = |id| self.names.function(id).name.as_str();
            let is_exact = functions.iter().any(|&(id, _)| Some(name(id)) == symbol);
            functions.retain(|&(id, _)| match symbol {
                Some(symbol) => name(id) == symbol || (!is_exact && name(id).contains(symbol)),
                None => !self.names.function(id).range.is_empty(),
            });
            let is_notable = |bucket: &Bucket| {
                symbol.is_some() || bucket.total.percent_of(event.samples.total) >= NOTABLE
            };
            functions.truncate(
                functions
                    .partition_point(|(_, bucket)| is_notable(bucket))
                    .clamp(1, HOTTEST),
            );
            for (id, bucket) in functions {
                // Cycles are already beside the event that came first.
                if !(event.is_cycles && annotated.contains(&(id, &event.source.pmu))) {
                    self.annotate_one(event, id, &bucket, &mut records);
                    annotated.push((id, &event.source.pmu));
                }
            }
        }
        match symbol.filter(|_| annotated.is_empty()) {
            Some(symbol) => Err(Error::new(
                Kind::NoMatch,
                format!("no function with `{symbol}` in its name has samples"),
            )),
            None => Ok(records),
        }
    }

    fn annotate_one(
        &self,
        event: &Sampled,
        id: FunctionId,
        bucket: &Bucket,
        records: &mut Vec<Record>,
    ) {
        let symbol = self.names.function(id).name.clone();
        let instructions = match self.instructions(event, id, bucket) {
            Some(instructions) => instructions,
            None => {
                let message = format!(
                    "The code of {symbol} is not in a file that can be read, so only its addresses are given."
                );
                records.push(Note::new(NoteCode::NoCode, message).into());
                let mut addresses = self.addresses(bucket, usize::MAX);
                addresses.sort_by(|a, b| {
                    (a.address.len(), &a.address).cmp(&(b.address.len(), &b.address))
                });
                addresses
            }
        };
        let (event, pmu, module) = (
            event.source.name.clone(),
            event.source.pmu.clone(),
            self.names.module_name(id).into(),
        );
        records.push(
            Annotation {
                event,
                pmu,
                symbol,
                module,
                samples: bucket.total.samples,
                instructions,
            }
            .into(),
        )
    }

    fn instructions(
        &self,
        event: &Sampled,
        id: FunctionId,
        bucket: &Bucket,
    ) -> Option<Vec<Instruction>> {
        let (code, range) = (self.names.code(id), &self.names.function(id).range);
        let (elf, size) = (
            code.elf()?,
            Some(range.end - range.start).filter(|size| (1..=MOST_CODE_BYTES).contains(size))?,
        );
        let bytes = elf
            .segments()
            .find_map(|segment| segment.data_range(range.start, size).ok()?)?;
        let listing = disassemble(elf.architecture(), bytes, range.start)?;

        let segments = Segments::of(&elf);
        let calls_out = |target: &u64| !range.contains(target);
        let addresses = listing
            .iter()
            .flat_map(|it| [Some(it.address), it.target.filter(calls_out)]);
        let mut offsets: Vec<_> = addresses
            .filter_map(|address| segments.offset_of(address?))
            .collect();
        offsets.sort_unstable();
        let (named, frames) = self.names.resolve_more(code, &offsets);
        let index_of = |address| offsets.binary_search(&segments.offset_of(address)?).ok();
        let place = |address| named.places.get(index_of(address)?);

        let by_instruction = |function: &Bucket| {
            let index = |site| {
                listing
                    .partition_point(|it| it.address <= self.names.place(site).address)
                    .checked_sub(1)
            };
            (function.total, group(function.sites.iter().copied(), index))
        };
        let (total, samples) = by_instruction(bucket);
        let cycles = self
            .cycles_beside(event)
            .map(|it| by_instruction(&self.names.by_function(it).remove(&id).unwrap_or_default()));
        let instructions = listing.iter().enumerate().map(|(index, it)| {
            let source = index_of(it.address).and_then(|index| innermost_source(&frames[index]));
            let callee = it
                .target
                .filter(calls_out)
                .and_then(place)
                .map(|place| &named.functions[place.function]);
            Instruction {
                address: format!("{:#x}", it.address),
                samples: samples.get(&index).map_or(0, |it| it.total.samples),
                share: share(samples.get(&index), total),
                cycles_share: cycles
                    .as_ref()
                    .map(|(total, samples)| share(samples.get(&index), *total)),
                text: Some(callee.filter(|it| it.is_named).map_or_else(
                    || it.text.clone(),
                    |to| format!("{} <{}>", it.text, to.name),
                )),
                file: source.map(|(file, _)| file.to_string()),
                line: source.map(|&(_, line)| line),
                source: source.and_then(|source| self.sources.text(source, code)),
            }
        });
        Some(instructions.collect())
    }
}
