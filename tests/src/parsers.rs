//! Hands arbitrary bytes to each of our parsers, which must not panic. `fuzz/` drives these, and a test replays its seeds.

use crate::{InProcess, Output};
use serde_json::json;
use shared::{
    catalog::{Catalog, Folders, MachineArgs},
    event::{Privilege, Purpose, Resolver},
    formula::Expr,
    kernel::Linux,
    machine::{Format, format_cpu_list, parse_cpu_list},
    probe::regions::Tracker,
};
use std::{io::Write, sync::Arc};

pub type Parser = fn(&[u8]);

/// By the names of their fuzz targets.
pub const ALL: [(&str, Parser); 8] = [
    ("events", events),
    ("formulas", formulas),
    ("sysfs", sysfs),
    ("perf_stat", perf_stat),
    ("records", records),
    ("perf_data", perf_data),
    ("jitdump", jitdump),
    ("marks", marks),
];

const MODELS: [&str; 5] = ["skx", "icx", "adl", "zen5", "0x00000000410fd4f0"];

/// Most inputs name nothing, and looking for the nearest names takes a hundred times as long as parsing them.
pub fn events(data: &[u8]) {
    thread_local!(static CATALOGS: ([Catalog; 5], Catalog) = (MODELS.map(|model| catalog(Some(model))), catalog(None)));
    let text = String::from_utf8_lossy(data);
    let text = text.trim_end();
    let is_good = CATALOGS.with(|(models, bare)| {
        let resolver = |catalog| Resolver {
            catalog,
            purpose: Purpose::Count,
            privilege: Privilege::default(),
        };
        let known = resolver(pick(&models.each_ref(), data));
        let mut parts = [text].into_iter().chain(text.split(['{', ',', '}']));
        let names_any = parts.any(|part| known.one("", part, &mut Vec::new()).is_ok());
        if names_any { known } else { resolver(bare) }
            .list(text, &mut Vec::new())
            .is_ok()
    });
    if is_good {
        let purpose = pick(&["--explain", "--sample"], data);
        host().run(
            evgen::run,
            &[
                "--model",
                pick(&MODELS, data),
                purpose,
                &format!("--event={text}"),
            ],
        );
    }
}

/// As a catalog has them, and as the condition of a gate.
pub fn formulas(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let Ok(formula) = text.parse::<Expr>() else {
        return;
    };
    formula.evaluate(&|name| name.len() as f64);
    let saved = include_str!("../tests/all/output/story.jsonl");
    host().with_stdin(saved).run(
        tdstat::run,
        &["--import", "-", &format!("--fail-if={text}")],
    );
}

/// A line for each of a PMU's files: its CPUs, a format, an event, that event's scale, and a capability.
pub fn sysfs(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let mut lines = text.lines();
    let [cpus, format, event, scale, capability] =
        [(); 5].map(|()| lines.next().unwrap_or_default());
    if let Ok(cpus) = parse_cpu_list(cpus) {
        assert_eq!(parse_cpu_list(&format_cpu_list(&cpus)).unwrap(), cpus);
    }
    if let Some(format) = Format::parse(format) {
        let (mut config, widest) = ([0; 4], format.get(&[u64::MAX; 4]));
        format.set(&mut config, widest).unwrap();
        assert_eq!(config[format.word], format.mask);
    }
    let machine = json!({"type": "machine", "cpuid": "GenuineIntel-6-8F-8", "cpu": "", "cpus": "0-3", "smt": false,
        "guest": false, "nmi_watchdog": false, "paranoid": 2});
    let pmu = json!({"type": "pmu", "name": "cpu", "type_id": 4, "core": true, "cpus": cpus,
        "formats": {"event": format, "umask": "config:8-15", "ldlat": "config1:0-15"},
        "events": {"own": event, "own.scale": scale}, "caps": {"max_precise": capability}});
    with_file(format!("{machine}\n{pmu}\n").as_bytes(), |file| {
        host().run(
            evgen::run,
            &[
                "--machine",
                file,
                "--sample",
                "own,br_misp_retired.all_branches",
            ],
        )
    });
}

/// Mostly without a model, whose formulas take longer than the file.
pub fn perf_stat(data: &[u8]) {
    let model = ["--model", MODELS[data.len() / 5 % MODELS.len()]];
    let options = pick(
        &[
            &model[..],
            &[],
            &[],
            &["--format", "text"],
            &["--per-socket", "-I", "1000"],
        ],
        data,
    );
    with_file(data, |file| {
        host().run(tdstat::run, &[&["--import", file], options].concat())
    });
}

/// As a saved run, a baseline, one of several ranks, a machine, and `evgen`'s input.
pub fn records(data: &[u8]) {
    let format = pick(&["text", "html", "csv", "prometheus"], data);
    with_file(data, |file| {
        let import = |more: &[&str]| {
            host().run(
                tdstat::run,
                &[&["--format", format, "--import", file], more].concat(),
            )
        };
        match data.len() % 6 {
            0 => import(&["--baseline", file, "--fail-if-slower", "3"]),
            1 => import(&[file, file]),
            2 => import(&["-l1", "--nodes", "Memory_Bound*"]),
            3 => host().run(evgen::run, &["--machine", file, "-l1"]),
            4 => host().with_stdin(&String::from_utf8_lossy(data)).run(
                tdsample::run,
                &[
                    "--baseline",
                    file,
                    "--format",
                    pick(&["text", "svg", "markdown"], data),
                ],
            ),
            _ => host()
                .with_stdin(&String::from_utf8_lossy(data))
                .run(evgen::run, &["--model", "icx"]),
        }
    });
}

pub fn perf_data(data: &[u8]) {
    let format = pick(&["text", "html", "firefox", "pprof", "folded"], data);
    with_file(data, |file| {
        host().run(tdsample::run, &["--import", file, "-g", "--format", format])
    });
    with_file(data, |file| {
        host().run(tdsample::run, &["--import", file, "-b", "--format", "text"])
    });
}

pub fn jitdump(data: &[u8]) {
    for load in profile::symbols::JitDump::new(data) {
        assert!(load.range.start <= load.range.end);
        assert!(load.lines.is_sorted_by_key(|(distance, _)| distance));
    }
}

/// With no machine of its own, so that an input does the same everywhere.
fn host() -> InProcess {
    InProcess::new(Arc::new(Linux), "/dev/null")
}

fn catalog(model: Option<&str>) -> Catalog {
    let args = MachineArgs {
        model: model.map(Into::into),
        machine: None,
    };
    Catalog::open(&host().root, &Folders::default(), &args).unwrap()
}

/// By the input's length, so that an input is a plain file of its kind.
fn pick<T: Copy>(choices: &[T], data: &[u8]) -> T {
    choices[data.len() % choices.len()]
}

fn with_file(data: &[u8], run: impl FnOnce(&str) -> Output) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(data).unwrap();
    run(file.path().to_str().unwrap());
}

/// The results must not depend on where the reads cut the file.
pub fn marks(data: &[u8]) {
    let selected = pick(&[None, Some("a")], data).map(String::from);
    let [whole, in_pieces] = [data.len().max(1), 7].map(|size| {
        let mut tracker = Tracker::new(selected.clone());
        let mut transitions = Vec::new();
        for piece in data.chunks(size) {
            tracker.read(piece, &mut transitions);
        }
        let totals = tracker.finish(0..=u64::MAX);
        (transitions, totals.records(), totals.notes)
    });
    assert_eq!(whole, in_pieces);
}
