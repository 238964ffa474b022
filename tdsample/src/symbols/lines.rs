//! Addresses into source lines and inlined functions, by DWARF.

use super::{
    Frame, Place,
    elf::{demangle, section_data},
};
use addr2line::gimli::{self, DwarfSections, EndianSlice, LittleEndian, SectionId};
use rustc_hash::FxHashMap;
use std::{borrow::Cow, sync::Arc};

/// Damaged information costs the lines, never the functions' names.
pub fn describe(debug: &object::File, shared: Option<object::File>, places: &mut [Place]) {
    let (Some(sections), shared) = (load(debug), shared.as_ref().and_then(load)) else { return };
    let dwarf = sections.borrow_with_sup(shared.as_ref(), |bytes| EndianSlice::new(bytes, LittleEndian));
    let Ok(context) = addr2line::Context::from_dwarf(dwarf) else { return };
    let mut files = FxHashMap::<&str, Arc<str>>::default();
    let mut names = FxHashMap::<&[u8], Arc<str>>::default();
    for place in places {
        let Ok(mut frames) = context.find_frames(place.address).skip_all_loads() else { continue };
        while let Ok(Some(frame)) = frames.next() {
            let location = frame.location.and_then(|location| location.file.zip(location.line));
            let source = location.map(|(file, line)| (files.entry(file).or_insert_with(|| tidy(file)).clone(), line));
            let name = frame.function.map(|function| {
                let readable = || demangle(&function.name.to_string_lossy()).into();
                names.entry(function.name.slice()).or_insert_with(readable).clone()
            });
            place.frames.push(Frame { inlined: name, source });
        }
        // The outermost frame is the function itself.
        place.frames.last_mut().into_iter().for_each(|frame| frame.inlined = None);
    }
}

fn load<'a>(elf: &object::File<'a>) -> Option<DwarfSections<Cow<'a, [u8]>>> {
    use SectionId::*;
    let load = |id: SectionId| match id {
        DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes => Ok(Cow::default()),
        _ => Ok::<_, gimli::Error>(section_data(elf, id.name()).unwrap_or_default()),
    };
    DwarfSections::load(load).ok()
}

/// Without the `./` that compilers leave in paths.
fn tidy(file: &str) -> Arc<str> {
    std::path::Path::new(file).components().collect::<std::path::PathBuf>().to_string_lossy().into()
}
