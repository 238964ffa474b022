//! Finds the source lines and inlined calls of addresses in DWARF, with the addr2line crate.
//!
//! This file only gives addr2line its input: the decompressed sections of the debug file, of the
//! supplementary file that dwz may have split off it, and of the `.dwo` files of `-gsplit-dwarf`.

use super::{
    Frame, SourceLocation,
    batches::{Batch, Claims, Reader, batches},
    debug_info::needed_units,
    demangle::demangle,
    plt,
    sections::{SectionData, section_data},
};
use crate::files::map_whole;
use addr2line::{
    Context, Location, LookupContinuation, LookupResult, SplitDwarfLoad,
    gimli::{
        self, DebugAbbrev, DebugAranges, DebugInfo, Dwarf, DwarfSections, EndianSlice,
        LittleEndian, Section, SectionId,
    },
};
use memmap2::Mmap;
use object::{Object, ObjectSection, SectionFlags, elf::SHF_EXECINSTR};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};
use typed_arena::Arena;

/// The sections that tell which units are needed.
const INDEX_SECTIONS: [SectionId; 2] = [SectionId::DebugAbbrev, SectionId::DebugAranges];

/// The other sections that addr2line reads, apart from `.debug_info`. The largest come first, to be
/// decompressed first.
const TABLE_SECTIONS: [SectionId; 7] = [
    SectionId::DebugStr,
    SectionId::DebugLine,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugLineStr,
    SectionId::DebugAddr,
    SectionId::DebugStrOffsets,
];

type Sections<'a> = DwarfSections<Option<SectionData<'a>>>;
type SectionsById<'a> = FxHashMap<SectionId, SectionData<'a>>;
/// Gives a section's name, which differs in `.dwo` files.
type SectionName = fn(SectionId) -> Option<&'static str>;

/// The frames of each address, the innermost first. Damaged DWARF costs frames, and is no error.
pub fn frames(
    debug: &object::File,
    supplementary: Option<&object::File>,
    addresses: &[u64],
) -> Option<Vec<Vec<Frame>>> {
    let (sections, claims) = load_for_addresses(debug, addresses)?;
    let supplementary = supplementary.and_then(|elf| load_whole(elf, usual_name));
    let file = DebugFile {
        sections,
        supplementary,
    };

    let found: Vec<_> = batches(&file.dwarf(), claims)
        .into_par_iter()
        .with_max_len(1)
        .flat_map_iter(|batch| file.look_up(&batch, addresses))
        .collect();

    let mut frames_by_index = vec![Vec::new(); addresses.len()];
    for (index, frames) in found {
        frames_by_index[index] = frames;
    }
    Some(frames_by_index)
}

/// The sections of a debug file, and of its supplementary file.
struct DebugFile<'a> {
    sections: Sections<'a>,
    supplementary: Option<Sections<'a>>,
}

impl DebugFile<'_> {
    fn dwarf(&self) -> Dwarf<Reader<'_>> {
        self.sections
            .borrow_with_sup(self.supplementary.as_ref(), |it| reader(it.as_ref()))
    }

    /// The DWARF as if it had only the unit at these bytes of `.debug_info`.
    fn dwarf_of_unit(&self, unit: Range<usize>) -> Dwarf<Reader<'_>> {
        let mut dwarf = self.dwarf();
        let bytes = dwarf.debug_info.reader().slice().get(unit);
        dwarf.debug_info = DebugInfo::new(bytes.unwrap_or_default(), LittleEndian);
        dwarf.debug_aranges = DebugAranges::default();

        // The unit may still have strings in the supplementary file, but needs none of its units.
        if let Some(sections) = &self.supplementary {
            let mut supplementary = sections.borrow(|it| reader(it.as_ref()));
            supplementary.debug_info = DebugInfo::default();
            dwarf.set_sup(supplementary);
        }
        dwarf
    }

    /// The frames of a batch's addresses, each with the index of its address.
    fn look_up(&self, batch: &Batch, addresses: &[u64]) -> Vec<(usize, Vec<Frame>)> {
        let dwo_files = Arena::new();
        let dwo_sections = Arena::new();
        let dwarf = match &batch.unit {
            Some(unit) => self.dwarf_of_unit(unit.clone()),
            None => self.dwarf(),
        };
        let context = match Context::from_dwarf(dwarf) {
            Ok(context) => context,
            Err(error) => {
                log::debug!("cannot index DWARF: {error}");
                return Vec::new();
            }
        };

        let mut finder = FrameFinder {
            context: &context,
            dwo_files: &dwo_files,
            dwo_sections: &dwo_sections,
            names: FxHashMap::default(),
            paths: FxHashMap::default(),
        };
        let indexes = batch.indexes.iter();
        indexes
            .map(|&index| (index, finder.frames_or_line(addresses[index])))
            .collect()
    }
}

/// Loads what addr2line reads for these addresses, and finds the units that claim them.
fn load_for_addresses<'a>(
    elf: &object::File<'a>,
    addresses: &[u64],
) -> Option<(Sections<'a>, Claims)> {
    let mut loaded = decompress(elf, &INDEX_SECTIONS, usual_name);
    let aranges = DebugAranges::from(reader(loaded.get(&SectionId::DebugAranges)));
    let abbreviations = DebugAbbrev::from(reader(loaded.get(&SectionId::DebugAbbrev)));
    let claims = Claims::new(&aranges, in_compiled_code(elf, addresses));

    let (units, tables) = rayon::join(
        || needed_units(elf, &abbreviations, &claims),
        || decompress(elf, &TABLE_SECTIONS, usual_name),
    );
    loaded.insert(SectionId::DebugInfo, units?);
    loaded.extend(tables);
    Some((into_sections(loaded)?, claims))
}

/// Loads all that addr2line can read of a file.
fn load_whole<'a>(elf: &object::File<'a>, name: SectionName) -> Option<Sections<'a>> {
    let ids = [
        &[SectionId::DebugInfo][..],
        &TABLE_SECTIONS,
        &INDEX_SECTIONS,
    ]
    .concat();
    into_sections(decompress(elf, &ids, name))
}

/// Decompresses whole sections in parallel, starting them in their order.
fn decompress<'a>(
    elf: &object::File<'a>,
    ids: &[SectionId],
    name: SectionName,
) -> SectionsById<'a> {
    ids.iter()
        .par_bridge()
        .filter_map(|&id| Some((id, section_data(elf, name(id)?)?)))
        .collect()
}

fn usual_name(id: SectionId) -> Option<&'static str> {
    Some(id.name())
}

fn into_sections(mut loaded: SectionsById) -> Option<Sections> {
    DwarfSections::load(|id| Ok::<_, gimli::Error>(loaded.remove(&id))).ok()
}

/// The addresses that a unit may describe, each with its index. The search for any other would go
/// through all units, and stacks by frame pointers are full of addresses of data.
fn in_compiled_code(elf: &object::File, addresses: &[u64]) -> BTreeSet<(u64, usize)> {
    let code: Vec<_> = elf
        .sections()
        .filter(holds_compiled_code)
        .map(|section| section.address()..section.address().saturating_add(section.size()))
        .collect();

    let indexed = addresses.iter().copied().zip(0..);
    indexed
        .filter(|(address, _)| code.iter().any(|range| range.contains(address)))
        .collect()
}

/// Whether a section holds code, other than the stubs that the linker makes.
fn holds_compiled_code(section: &object::Section) -> bool {
    let SectionFlags::Elf { sh_flags, .. } = section.flags() else {
        return false;
    };
    let is_plt = section.name().is_ok_and(|it| plt::SECTIONS.contains(&it));
    sh_flags.contains(SHF_EXECINSTR) && !is_plt
}

/// A reader of a section, which is empty if the file lacks the section.
fn reader<'a>(section: Option<&'a SectionData>) -> Reader<'a> {
    EndianSlice::new(section.map_or(&[], |data| (**data).as_ref()), LittleEndian)
}

/// Looks up the addresses of one batch.
struct FrameFinder<'context, 'data, 'file> {
    context: &'context Context<Reader<'data>>,
    /// The `.dwo` files that were opened. The context borrows from them for as long as it lives.
    dwo_files: &'file Arena<Mmap>,
    dwo_sections: &'data Arena<Sections<'file>>,
    /// Demangled names by their mangled form, since many addresses share each.
    names: FxHashMap<&'data [u8], Arc<str>>,
    /// Normalized paths by the form that DWARF gives.
    paths: FxHashMap<&'context str, Arc<str>>,
}

impl<'context, 'data> FrameFinder<'context, 'data, '_> {
    /// The frames of an address, or only its line if the entries of its function are damaged.
    fn frames_or_line(&mut self, address: u64) -> Vec<Frame> {
        self.frames(address).unwrap_or_else(|_| {
            let location = self.context.find_location(address).ok().flatten();
            let source = location.and_then(|location| self.source(location));
            vec![Frame {
                inlined: None,
                source,
            }]
        })
    }

    fn frames(&mut self, address: u64) -> gimli::Result<Vec<Frame>> {
        let mut lookup = self.context.find_frames(address);
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.load_dwo(&load));
                }
            }
        };

        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            frames.push(Frame {
                inlined: frame.function.map(|it| self.demangled(it.name.slice())),
                source: frame.location.and_then(|location| self.source(location)),
            });
        }

        // The outermost frame is no inlined call, and has its name from the symbol table.
        if let Some(outermost) = frames.last_mut() {
            outermost.inlined = None;
        }
        Ok(frames)
    }

    fn demangled(&mut self, mangled: &'data [u8]) -> Arc<str> {
        self.names
            .entry(mangled)
            .or_insert_with(|| demangle(&String::from_utf8_lossy(mangled)).into())
            .clone()
    }

    fn source(&mut self, location: Location<'context>) -> Option<SourceLocation> {
        let line = location.line?;
        let file = self
            .paths
            .entry(location.file.filter(|path| !path.is_empty())?)
            .or_insert_with_key(|path| normalized(path));
        Some(SourceLocation {
            file: file.clone(),
            line,
        })
    }

    /// Opens the `.dwo` file of a unit, unless it is missing or belongs to another build.
    fn load_dwo(&self, load: &SplitDwarfLoad<Reader<'data>>) -> Option<Arc<Dwarf<Reader<'data>>>> {
        let mut path = PathBuf::new();
        if let Some(folder) = &load.comp_dir {
            path.push(OsStr::from_bytes(folder));
        }
        path.push(OsStr::from_bytes(load.path.as_ref()?));

        let Some(bytes) = map_whole(&path) else {
            log::debug!("cannot read {}", path.display());
            return None;
        };
        let elf = object::File::parse(&self.dwo_files.alloc(bytes)[..]).ok()?;
        let sections = load_whole(&elf, SectionId::dwo_name)?;
        let sections = self.dwo_sections.alloc(sections);
        let mut dwarf = sections.borrow(|it| reader(it.as_ref()));
        dwarf.make_dwo(&load.parent);

        if !has_dwo_id(&dwarf, load.dwo_id) {
            log::debug!("{} belongs to another build", path.display());
            return None;
        }
        Some(Arc::new(dwarf))
    }
}

/// Whether the first unit, which is the one that addr2line reads, has this id.
fn has_dwo_id(dwarf: &Dwarf<Reader>, id: gimli::DwoId) -> bool {
    let Ok(Some(header)) = dwarf.units().next() else {
        return false;
    };
    dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(id))
}

/// The path without the `./` that compilers leave inside it.
fn normalized(path: &str) -> Arc<str> {
    let path: PathBuf = Path::new(path).components().collect();
    path.to_string_lossy().into()
}
