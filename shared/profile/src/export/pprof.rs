//! Writes pprof's format: gzipped protocol buffers, with lines and inlined calls.
//!
//! Each stack has two values for each event: the number of its samples, and their summed periods.

use super::pprof_messages::{Function, Line, Location, Mapping, Profile, Sample, ValueType};
use crate::{
    collect::{AddressId, Samples},
    report::{EventProfile, Report, Symbolized},
    symbols::{SourceLocation, hex},
};
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use rustc_hash::FxHashMap;
use std::{
    collections::BTreeMap,
    io::{self, Write},
};

const VALUES_PER_EVENT: usize = 2;
/// The list of modules starts with the unknown module and the kernel.
const MODULES_BEFORE_PROGRAM: usize = 2;

/// Writes the samples of all events that have any.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let with_samples = report.profiles.iter().filter(|it| it.has_samples());
    let profiles: Vec<_> = with_samples.collect();
    report.symbols.prefetch_all_frames();

    // The format wants the empty string first.
    let mut builder = ProfileBuilder::default();
    builder.string("");
    builder.add_sample_types(&profiles);
    builder.add_samples(&profiles, report.samples);
    for address in report.symbols.addresses() {
        builder.add_location(&report.symbols, address);
    }
    builder.add_mappings(report.samples);

    let (start, end) = report.samples.span.unwrap_or_default();
    builder.profile.duration_ns = end.saturating_sub(start);

    let mut compressed = GzEncoder::new(out, Compression::fast());
    compressed.write_all(&builder.profile.encode_to_vec())?;
    compressed.try_finish()
}

/// A profile in the making, with the indexes and ids of what it already has.
#[derive(Default)]
struct ProfileBuilder {
    profile: Profile,
    string_indexes: FxHashMap<String, u64>,
    /// By the string indexes of the function's name and file.
    function_ids: FxHashMap<(u64, u64), u64>,
}

impl ProfileBuilder {
    fn add_sample_types(&mut self, profiles: &[&EventProfile]) {
        for profile in profiles {
            let name = distinct_name(profile, profiles);
            let is_time = name.contains("-clock");
            self.add_sample_type(&format!("{name}_samples"), "count");
            self.add_sample_type(&name, if is_time { "nanoseconds" } else { "count" });
        }

        // Viewers open with the periods of the first event.
        if let Some(periods) = self.profile.sample_types.get(1) {
            self.profile.default_sample_type = periods.name;
        }
    }

    fn add_sample_type(&mut self, name: &str, unit: &str) {
        let name = self.string(name);
        let unit = self.string(unit);
        self.profile.sample_types.push(ValueType { name, unit });
    }

    fn add_samples(&mut self, profiles: &[&EventProfile], samples: &Samples) {
        let mut values_by_stack = BTreeMap::new();
        for (index, profile) in profiles.iter().enumerate() {
            for (&stack, weight) in &profile.samples.by_stack {
                let values = values_by_stack
                    .entry(stack)
                    .or_insert_with(|| vec![0; VALUES_PER_EVENT * profiles.len()]);
                values[VALUES_PER_EVENT * index] = weight.samples;
                values[VALUES_PER_EVENT * index + 1] = weight.period;
            }
        }

        for (stack, values) in values_by_stack {
            let locations = samples.tree.frames(stack).map(pprof_id).collect();
            self.profile.samples.push(Sample { locations, values });
        }
    }

    fn add_location(&mut self, symbols: &Symbolized, address: AddressId) {
        let function = symbols.function_id(address);
        let function_name = &symbols.function(function).name;

        let mut lines = Vec::new();
        for frame in symbols.frames(address) {
            let name = frame.inlined.as_deref().unwrap_or(function_name);
            lines.push(self.line(name, frame.source.as_ref()));
        }
        if lines.is_empty() {
            lines.push(self.line(function_name, None));
        }

        self.profile.locations.push(Location {
            id: pprof_id(address),
            mapping: pprof_id(function.module),
            address: symbols.resolved(address).address,
            lines,
        });
    }

    fn add_mappings(&mut self, samples: &Samples) {
        for (module, index) in samples.spaces.modules.all.iter().zip(0..) {
            let build_id = module.binary().map(|binary| hex(&binary.build_id));
            let mapping = Mapping {
                id: pprof_id(index),
                limit: u64::MAX,
                file: self.string(&module.name()),
                build_id: self.string(&build_id.unwrap_or_default()),
                has_functions: true,
            };
            self.profile.mappings.push(mapping);
        }

        // pprof takes the first mapping for the program.
        self.profile.mappings.rotate_left(MODULES_BEFORE_PROGRAM);
    }

    fn line(&mut self, function: &str, source: Option<&SourceLocation>) -> Line {
        Line {
            function: self.function(function, source.map_or("", |source| &source.file)),
            line: source.map_or(0, |source| source.line.into()),
        }
    }

    fn function(&mut self, name: &str, file: &str) -> u64 {
        let name = self.string(name);
        let file = self.string(file);
        *self.function_ids.entry((name, file)).or_insert_with(|| {
            let id = self.profile.functions.len() as u64 + 1;
            self.profile.functions.push(Function { id, name, file });
            id
        })
    }

    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.string_indexes.get(text) {
            return index;
        }

        let index = self.profile.strings.len() as u64;
        self.profile.strings.push(text.into());
        self.string_indexes.insert(text.into(), index);
        index
    }
}

/// pprof's id for one of our indexes. It reserves the id 0.
fn pprof_id(index: u32) -> u64 {
    u64::from(index) + 1
}

/// The name of an event, with its PMU if another PMU has an event of the same name.
fn distinct_name(profile: &EventProfile, all: &[&EventProfile]) -> String {
    let name = &profile.event.name;
    let pmu = &profile.event.pmu;
    let is_ambiguous = all
        .iter()
        .any(|other| other.event.name == *name && other.event.pmu != *pmu);

    if is_ambiguous {
        format!("{pmu}/{name}")
    } else {
        name.clone()
    }
}
