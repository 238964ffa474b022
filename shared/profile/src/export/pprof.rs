//! pprof's format: gzipped protocol buffers, with lines and inlined frames, and two values for each event.

use crate::{collect::AddressId, report::Report};
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use rustc_hash::FxHashMap;
use std::{
    collections::BTreeMap,
    io::{self, Write},
};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut builder = Builder::default();
    report.names.prefetch_all_frames();
    builder.string("");
    builder.add_samples(report);
    (0..report.samples.spaces.sites.len() as AddressId)
        .for_each(|site| builder.add_location(report, site));
    for (code, id) in report.samples.spaces.modules.all.iter().zip(1..) {
        let build_id = code
            .binary()
            .map(|binary| crate::symbols::hex(&binary.build_id))
            .unwrap_or_default();
        let (file, build_id) = (builder.string(&code.name()), builder.string(&build_id));
        builder.profile.mappings.push(Mapping {
            id,
            limit: u64::MAX,
            file,
            build_id,
            has_functions: true,
        });
    }
    // pprof takes the first mapping for the program, and ours start with the unknown and the kernel.
    builder.profile.mappings.rotate_left(2);
    builder.profile.duration_ns = report
        .samples
        .span
        .map_or(0, |(first, last)| last.saturating_sub(first));
    let mut packed = GzEncoder::new(out, Compression::fast());
    packed.write_all(&builder.profile.encode_to_vec())?;
    packed.try_finish()
}

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: FxHashMap<String, u64>,
    functions: FxHashMap<(u64, u64), u64>,
}

impl Builder {
    fn add_samples(&mut self, report: &Report) {
        let events: Vec<_> = report
            .events
            .iter()
            .filter(|event| event.samples.total.samples > 0)
            .collect();
        let mut values = BTreeMap::new();
        for (index, event) in events.iter().enumerate() {
            let (name, pmu) = (&event.source.name, &event.source.pmu);
            let is_shared = events
                .iter()
                .any(|other| other.source.name == *name && other.source.pmu != *pmu);
            let name = if is_shared {
                format!("{pmu}/{name}")
            } else {
                name.clone()
            };
            let unit = if name.contains("-clock") {
                "nanoseconds"
            } else {
                "count"
            };
            for (name, unit) in [(format!("{name}_samples"), "count"), (name, unit)] {
                let value_type = ValueType {
                    name: self.string(&name),
                    unit: self.string(unit),
                };
                self.profile.sample_types.push(value_type);
            }
            for (&stack, tally) in &event.samples.by_stack {
                let values = values
                    .entry(stack)
                    .or_insert_with(|| vec![0; 2 * events.len()]);
                values[2 * index..][..2].copy_from_slice(&[tally.samples, tally.period]);
            }
        }
        self.profile.default_sample_type = self
            .profile
            .sample_types
            .get(1)
            .map_or(0, |first| first.name);
        let locations = |stack| {
            report
                .samples
                .tree
                .frames(stack)
                .map(|site| u64::from(site) + 1)
                .collect()
        };
        self.profile.samples = values
            .into_iter()
            .map(|(stack, values)| Sample {
                locations: locations(stack),
                values,
            })
            .collect();
    }

    fn add_location(&mut self, report: &Report, site: AddressId) {
        let (place, function) = (report.names.place(site), report.names.function_of(site));
        let own = &report.names.function(function).name;
        let frames = report.names.frames(site).iter().map(|frame| {
            (
                frame.inlined.as_deref().unwrap_or(own),
                frame.source.as_ref(),
            )
        });
        let frames = frames.chain(
            report
                .names
                .frames(site)
                .is_empty()
                .then_some((own.as_str(), None)),
        );
        let lines = frames.map(|(name, source)| Line {
            function: self.function(name, source.map_or("", |(file, _)| file)),
            line: source.map_or(0, |&(_, line)| line.into()),
        });
        let (id, mapping, lines) = (
            u64::from(site) + 1,
            u64::from(function.0) + 1,
            lines.collect(),
        );
        self.profile.locations.push(Location {
            id,
            mapping,
            address: place.address,
            lines,
        });
    }

    fn function(&mut self, name: &str, file: &str) -> u64 {
        let (name, file) = (self.string(name), self.string(file));
        *self.functions.entry((name, file)).or_insert_with(|| {
            let id = self.profile.functions.len() as u64 + 1;
            self.profile.functions.push(Function { id, name, file });
            id
        })
    }

    fn string(&mut self, text: &str) -> u64 {
        self.strings.get(text).copied().unwrap_or_else(|| {
            let id = self.profile.strings.len() as u64;
            self.profile.strings.push(text.into());
            self.strings.insert(text.into(), id);
            id
        })
    }
}
