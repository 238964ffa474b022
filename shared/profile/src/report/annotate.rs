//! Makes the `annotation` records: the instructions of a function, with the samples of each.

use super::{
    EventProfile, Report,
    groups::{AddressGroup, Shares},
    symbolized::FunctionId,
};
use crate::symbols::{
    Disassembled, Frame, ModuleSymbols, Segments, SourceLocation, disassemble, innermost_source,
};
use object::{Object, ObjectSegment};
use shared::{
    Error, Result,
    error::Kind,
    record::{Annotation, Instruction, Note, NoteCode, Record},
};
use std::ops::Range;

/// At most this many functions of an event are annotated.
const MAX_FUNCTIONS: usize = 3;
/// A function with a smaller share, in percent, is annotated only if it is asked for or leads.
const MIN_SHARE: f64 = 5.0;
/// This is far more than compilers make of one function.
const MAX_CODE_BYTES: u64 = 4 << 20;

impl Report<'_> {
    /// The `annotation` records of the functions named `symbol`, or else of the hottest functions.
    /// A name that no function has exactly stands for the hottest that contain it. A note precedes
    /// each function whose code cannot be read.
    ///
    /// It fails with [`Kind::NoMatch`] if no function with `symbol` in its name has samples.
    pub fn annotations(&self, symbol: Option<&str>) -> Result<Vec<Record>> {
        let profiles = match symbol {
            Some(_) => self.profiles.iter().collect(),
            None => self.main_profiles(),
        };

        let mut records = Vec::new();
        let mut annotated = Vec::new();
        for profile in profiles {
            let functions = match symbol {
                Some(symbol) => self.functions_matching(profile, symbol),
                None => self.notable_functions(profile),
            };

            for (id, group) in functions.into_iter().take(MAX_FUNCTIONS) {
                // An earlier event's annotation already has the cycles beside it.
                let key = (id, &profile.event.pmu);
                if !(profile.is_cycles && annotated.contains(&key)) {
                    self.annotate(profile, id, &group, &mut records);
                    annotated.push(key);
                }
            }
        }

        match symbol {
            Some(symbol) if records.is_empty() => Err(Error::new(
                Kind::NoMatch,
                format!("no function with `{symbol}` in its name has samples"),
            )),
            _ => Ok(records),
        }
    }

    fn functions_matching(
        &self,
        profile: &EventProfile,
        symbol: &str,
    ) -> Vec<(FunctionId, AddressGroup)> {
        let name = |id: &FunctionId| &self.symbols.function(*id).name;

        let mut functions = self.ranked_functions(profile);
        if functions.iter().any(|(id, _)| name(id) == symbol) {
            functions.retain(|(id, _)| name(id) == symbol);
        } else {
            functions.retain(|(id, _)| name(id).contains(symbol));
        }
        functions
    }

    fn notable_functions(&self, profile: &EventProfile) -> Vec<(FunctionId, AddressGroup)> {
        let mut functions = self.ranked_functions(profile);
        functions.retain(|&(id, _)| !self.symbols.function(id).range.is_empty());

        let whole = profile.samples.total;
        let notable = functions.partition_point(|(_, it)| it.total.percent_of(whole) >= MIN_SHARE);
        functions.truncate(notable.max(1));
        functions
    }

    fn annotate(
        &self,
        profile: &EventProfile,
        id: FunctionId,
        group: &AddressGroup,
        records: &mut Vec<Record>,
    ) {
        let symbol = self.symbols.function(id).name.clone();
        let instructions = match self.listing(id) {
            Some(listing) => self.instructions(profile, id, group, &listing),
            None => {
                let message = format!(
                    "The code of {symbol} is not in a file that can be read, so only its \
                     addresses are given."
                );
                records.push(Note::new(NoteCode::NoCode, message).into());
                self.addresses_in_order(group)
            }
        };

        let annotation = Annotation {
            event: profile.event.name.clone(),
            pmu: profile.event.pmu.clone(),
            symbol,
            module: self.symbols.module_name(id).into(),
            samples: group.total.samples,
            instructions,
        };
        records.push(annotation.into());
    }

    fn addresses_in_order(&self, function: &AddressGroup) -> Vec<Instruction> {
        // The addresses are text without leading zeros, so a shorter one is lower.
        let mut addresses: Vec<_> = self.ranked_addresses(function).collect();
        addresses.sort_by_cached_key(|it| (it.address.len(), it.address.clone()));
        addresses
    }

    /// Disassembles a function, if its code is in a file.
    fn listing(&self, id: FunctionId) -> Option<Listing> {
        let module = self.symbols.module(id.module);
        let elf = module.elf()?;
        let range = self.symbols.function(id).range.clone();
        let size = range.end.saturating_sub(range.start);
        if size == 0 || size > MAX_CODE_BYTES {
            return None;
        }

        let code = elf
            .segments()
            .find_map(|segment| segment.data_range(range.start, size).ok()?)?;
        let instructions = disassemble(elf.architecture(), code, range.start)?;

        let segments = Segments::of(&elf);
        let mut offsets = Vec::new();
        for instruction in &instructions {
            offsets.extend(segments.offset_of(instruction.address));
            if let Some(target) = external_target(instruction, &range) {
                offsets.extend(segments.offset_of(target));
            }
        }
        offsets.sort_unstable();

        let symbols = module.resolve(&offsets, self.symbols.paths());
        let frames = self.symbols.read_frames(module, &symbols.addresses);
        Some(Listing {
            range,
            instructions,
            segments,
            offsets,
            symbols,
            frames,
        })
    }

    fn instructions(
        &self,
        profile: &EventProfile,
        id: FunctionId,
        function: &AddressGroup,
        listing: &Listing,
    ) -> Vec<Instruction> {
        let module = self.symbols.module(id.module);
        let shares = self.by_instruction(function, listing);
        let cycles = self.cycles_beside(profile).map(|cycles| {
            let function = self.symbols.by_function(cycles).remove(&id);
            self.by_instruction(&function.unwrap_or_default(), listing)
        });

        let mut instructions = Vec::new();
        for (index, instruction) in listing.instructions.iter().enumerate() {
            let source = listing.source(instruction);
            let text = match listing.callee_name(instruction) {
                Some(callee) => format!("{} <{callee}>", instruction.text),
                None => instruction.text.clone(),
            };

            instructions.push(Instruction {
                address: format!("{:#x}", instruction.address),
                samples: shares.groups.get(&index).map_or(0, |it| it.total.samples),
                share: shares.percent(&index),
                cycles_share: cycles.as_ref().map(|cycles| cycles.percent(&index)),
                text: Some(text),
                file: source.map(|source| source.file.to_string()),
                line: source.map(|source| source.line),
                source: source.and_then(|source| self.sources.text(source, module)),
            });
        }
        instructions
    }

    /// The samples of a function, by the index of their instruction in its listing.
    fn by_instruction(&self, function: &AddressGroup, listing: &Listing) -> Shares<usize> {
        Shares {
            groups: function
                .split_by(|id| listing.instruction_at(self.symbols.resolved(id).address)),
            whole: function.total,
        }
    }
}

/// The code of a function, with the names and lines of its instructions and of what they call.
struct Listing {
    range: Range<u64>,
    instructions: Vec<Disassembled>,
    segments: Segments,
    /// The ascending file offsets that were resolved. `symbols` and `frames` are in their order.
    offsets: Vec<u64>,
    symbols: ModuleSymbols,
    frames: Vec<Vec<Frame>>,
}

impl Listing {
    /// The index of the instruction that contains an address.
    fn instruction_at(&self, address: u64) -> Option<usize> {
        self.instructions
            .partition_point(|instruction| instruction.address <= address)
            .checked_sub(1)
    }

    fn source(&self, instruction: &Disassembled) -> Option<&SourceLocation> {
        innermost_source(&self.frames[self.resolved_index(instruction.address)?])
    }

    /// The name of the other function that an instruction calls or jumps to.
    fn callee_name(&self, instruction: &Disassembled) -> Option<&str> {
        let target = external_target(instruction, &self.range)?;
        let resolved = &self.symbols.addresses[self.resolved_index(target)?];
        let callee = &self.symbols.functions[resolved.function];
        callee.is_named.then_some(&callee.name)
    }

    fn resolved_index(&self, address: u64) -> Option<usize> {
        let offset = self.segments.offset_of(address)?;
        self.offsets.binary_search(&offset).ok()
    }
}

/// The address that an instruction goes to, if that lies outside its function.
fn external_target(instruction: &Disassembled, function: &Range<u64>) -> Option<u64> {
    instruction.target.filter(|it| !function.contains(it))
}
