//! Made-up recordings, whose truth is known, and damaged ones.

use super::{
    hotspot,
    recording::{Recording, Sample, words},
    with_hot,
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::json;
use shared::kernel::Linux;
use std::{collections::BTreeMap, fs, sync::Arc};
use tests::{InProcess, Output, Shell, Values};

fn import(shell: &Shell, bytes: &[u8], options: &[&str]) -> Output {
    let path = shell.write("in.data", bytes);
    let arguments = [&["--import", path.to_str().unwrap()], options].concat();
    InProcess::new(Arc::new(Linux), "/").run(tdsample::run, &arguments)
}

fn cases(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[test]
fn samples_are_weighed_by_their_period_and_compared_with_cycles() {
    let mut recording = Recording::of(&["misses", "cycles"]);
    recording
        .map(1, 0x1000, 0x1000, "/gone/app")
        .ring_full(5)
        .throttle();
    for (event, ip, period) in [
        (0, 0x1010, 10),
        (0, 0x1010, 10),
        (0, 0x1020, 80),
        (1, 0x1010, 9),
        (1, 0x1020, 1),
    ] {
        recording.sample(Sample {
            event,
            period,
            ..Sample::at(1, ip)
        });
    }
    let output = import(&Shell::new(), &recording.bytes, &[]).ok();
    let hottest = output.first("hotspot");
    assert_eq!(
        (
            hottest.text("symbol"),
            hottest.number("share"),
            hottest.number("cycles_share")
        ),
        ("app+0x20", 80.0, 10.0)
    );
    let profile = output.first("profile");
    assert_eq!(
        ["samples", "lost", "throttled"].map(|field| profile.number(field)),
        [3.0, 5.0, 1.0]
    );
    ["samples-lost", "throttled", "binary-missing"]
        .iter()
        .for_each(|code| _ = output.note(code));
}

#[test]
fn records_count_in_the_order_of_their_times() {
    let mut recording = Recording::of(&["cycles"]);
    recording.time = 20;
    recording.sample(Sample::at(1, 0x1010));
    recording.time = 10;
    recording.map(1, 0x1000, 0x1000, "/gone/app");
    hotspot(
        &import(&Shell::new(), &recording.bytes, &[]).ok(),
        "app+0x10",
    );
}

#[test]
fn a_file_that_is_mapped_with_and_without_its_inode_has_each_function_once() {
    let shell = with_hot(Shell::new());
    let (path, mut recording) = (shell.path("hot"), Recording::of(&["cycles"]));
    recording
        .map(1, 0x1000, 0x1000, &path)
        .map_inode(2, 0x1000, 0x1000, &path);
    recording
        .sample(Sample::at(1, 0x1010))
        .sample(Sample::at(2, 0x1010));
    assert_eq!(
        import(&shell, &recording.bytes, &[])
            .ok()
            .first("hotspot")
            .number("share"),
        100.0
    );
}

#[test]
fn chains_that_end_at_the_kernels_limit_are_told() {
    for (callers, is_cut) in [(125, false), (126, true)] {
        let mut recording = Recording::of(&["cycles"]);
        recording.map(1, 0x1000, 0x1000, "/gone/app");
        recording.sample(Sample {
            callers: vec![0x1020; callers],
            ..Sample::at(1, 0x1010)
        });
        assert_eq!(
            import(&Shell::new(), &recording.bytes, &["-g"])
                .ok()
                .has_note("stacks-cut"),
            is_cut
        );
    }
}

#[test]
fn a_recording_is_precise_only_if_its_samples_say_so() {
    for (flags, is_precise) in [(2, false), (2 | 1 << 14, true)] {
        let mut recording = Recording::of(&[]);
        recording
            .add(64, 0, &words(&[64 << 32, 0, 1, 1, 0, 3 << 15, 0, 0, 1]))
            .add(9, flags, &words(&[0x1010]));
        let output = import(&Shell::new(), &recording.bytes, &["--format", "text"]).ok();
        assert_eq!(output.stdout.contains("precise"), is_precise, "{output}");
    }
}

#[test]
fn only_the_accesses_that_are_kept_count_as_cut_stacks() {
    let mut recording = Recording::of(&["ibs_op"]);
    recording.map(1, 0x1000, 0x1000, "/gone/app");
    for source in [0, 2, 0] {
        recording.sample(Sample {
            callers: vec![0x1020; 126],
            source,
            ..Sample::at(1, 0x1010)
        });
    }
    let output = import(&Shell::new(), &recording.bytes, &["-g", "--mem", "loads"]).ok();
    assert!(
        output
            .note("stacks-cut")
            .text("message")
            .starts_with("1 of 1 "),
        "{output}"
    );
}

#[test]
fn a_recording_without_call_chains_folds_into_its_functions() {
    let shell = with_hot(Shell::new());
    shell
        .run("tdsample -e cpu-clock:u -c 250000 -o run.data -- ./hot plain 0.1")
        .ok();
    let samples = hotspot(&shell.run("tdsample --import run.data").ok(), "heavy").number("samples");
    let fold = |options| {
        shell
            .run(&format!(
                "tdsample --import run.data --format folded {options}"
            ))
            .ok()
    };
    assert!(fold("").stdout.starts_with(&format!("heavy {samples}\n")));
    assert!(
        fold("-v")
            .says("no call stacks")
            .stdout
            .starts_with("heavy;churn ")
    );
}

#[test]
fn samples_that_a_filter_dropped_are_not_lost() {
    let mut recording = Recording::of(&["cycles"]);
    recording
        .add(13, 0, &words(&[3, 0, 1, 1]))
        .add(13, 1 << 15, &words(&[40, 0, 2, 1]));
    assert_eq!(
        import(&Shell::new(), &recording.bytes, &[])
            .ok()
            .first("profile")
            .number("lost"),
        3.0
    );
}

#[test]
fn records_and_traces_may_straddle_the_readers_windows() {
    const TRACE_BYTES: usize = 9 << 20;
    let mut recording = Recording::of(&["cycles"]);
    for index in 0..2000 {
        recording.sample(Sample {
            callers: vec![0; index],
            ..Sample::at(1, 0x1010)
        });
        if index == 1500 {
            recording
                .add(71, 0, &words(&[TRACE_BYTES as u64]))
                .bytes
                .extend(vec![0; TRACE_BYTES]);
        }
    }
    let shell = Shell::new();
    shell.write("in.data", &recording.bytes);
    for command in [
        "tdsample --import in.data",
        "cat in.data | tdsample --import -",
    ] {
        let output = shell.run(command).ok();
        assert_eq!(
            (
                output.first("profile").number("samples"),
                output.has_note("cut-off")
            ),
            (2000.0, false)
        );
    }
}

#[test]
fn false_sharing_is_told_from_true_sharing() {
    const LOAD_FROM_OTHER_CORE: u64 = 2 | 2 << 5 | 3 << 33 | 1 << 23;
    const LOAD_FROM_L1: u64 = 2 | 2 << 5 | 1 << 33;
    let mut recording = Recording::of(&["mem-loads"]);
    recording.map(1, 0x1000, 0x1000, "/gone/app");
    let accesses = [
        (1, 0x7000, 100),
        (2, 0x7008, 100),
        (2, 0x7008, 100),
        (1, 0x8000, 60),
        (2, 0x8000, 60),
    ];
    for (tid, address, latency) in accesses {
        recording.sample(Sample {
            tid,
            address,
            latency,
            source: LOAD_FROM_OTHER_CORE,
            ..Sample::at(1, 0x1010)
        });
        recording.sample(Sample {
            tid,
            address: 0x9000,
            latency: 5,
            source: LOAD_FROM_L1,
            ..Sample::at(1, 0x1020)
        });
    }
    let shell = Shell::new();
    let output = import(&shell, &recording.bytes, &[]).ok();
    let lines = output.all("cacheline");
    let lines: Vec<_> = lines
        .iter()
        .map(|it| json!([it["address"], it["hitm"], it["false_sharing"]]))
        .collect();
    assert_eq!(
        lines,
        [json!(["0x7000", 3, true]), json!(["0x8000", 2, false])]
    );
    assert_eq!(
        hotspot(&output, "app+0x10")["memory"]["levels"],
        json!([{"level": "L3 hit", "samples": 5, "mean_latency": 84}])
    );
    import(&shell, &recording.bytes, &["--format", "text"])
        .prints("0x7000  false sharing")
        .prints("84 cycles");
}

#[test]
fn aarch64_code_is_disassembled() {
    // One segment that holds all, a section of code, and the symbol `f` with its two tables.
    let header = words(&[
        0x0001_0102_464c_457f,
        0,
        0x0001_00b7_0003,
        0,
        64,
        216,
        0x0038_0040_0000_0000,
        0x0003_0004_0040_0001,
    ]);
    let segment = words(&[5 << 32 | 1, 0, 0, 0, 136, 136, 0]);
    let code = [0xf100_0400_u32, 0x54ff_ffe1, 0xd65f_03c0, 0]
        .map(u32::to_le_bytes)
        .concat();
    let symbols = words(&[
        0,
        0,
        0,
        1 | 0x12 << 32 | 1 << 48,
        120,
        12,
        u64::from(b'f') << 8,
        0,
        0,
        0,
    ]);
    let section = |kind: u64, flags, at, size, link, entry| {
        words(&[kind << 32, flags, at, at, size, link, 0, entry])
    };
    let sections = [
        vec![0; 64],
        section(1, 6, 120, 12, 0, 0),
        section(2, 0, 136, 48, 3, 24),
        section(3, 0, 184, 8, 0, 0),
    ];
    let shell = Shell::new();
    let path = shell.write(
        "arm",
        [header, segment, code, symbols, sections.concat()].concat(),
    );
    let mut recording = Recording::of(&["cycles"]);
    recording
        .map(1, 0x1000, 0x1000, path)
        .sample(Sample::at(1, 0x1000 + 124));
    let code = import(&shell, &recording.bytes, &["--annotate", "f"])
        .ok()
        .first("annotation");
    let rows = code["instructions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it.text("text"), it.number("samples")));
    assert_eq!(
        Vec::from_iter(rows),
        [("subs x0, x0, #0x1", 0.0), ("b.ne 0x78", 1.0), ("ret", 0.0)]
    );
}

#[test]
fn another_kernel_is_named_by_the_symbols_that_perf_kept_of_another_boot() {
    const START: u64 = 0xffff_ffff_9000_0000;
    let shell = Shell::new();
    let symbols = [
        "81000000 T _text",
        "81000100 t first",
        "81000200 T second",
        "81000300 D data",
        "c0000000 t driver\t[disk]",
    ];
    let path = format!("home/.debug/.build-id/01/{}/kallsyms", "01".repeat(19));
    shell.write(
        &path,
        symbols.map(|line| format!("ffffffff{line}\n")).concat(),
    );
    let mut recording = Recording::of(&["cycles"]);
    recording.add(
        67,
        1,
        &[&[0; 4][..], &[1; 24], b"[kernel.kallsyms]\0\0\0"].concat(),
    );
    let name = b"[kernel.kallsyms]_text\0\0".to_vec();
    recording.add(
        1,
        1,
        &[words(&[0, START, 0x1000, START]), name, words(&[0, 0, 1])].concat(),
    );
    for (offset, period) in [(0x1ff, 3), (0x200, 2), (0x300, 1)] {
        recording.sample(Sample {
            period,
            ..Sample::at(1, START + offset)
        });
    }
    shell.write("in.data", &recording.bytes);
    assert_eq!(
        shell
            .run("tdsample --import in.data")
            .ok()
            .column("hotspot", "symbol"),
        ["first", "second", "[kernel]"]
    );
}

#[test]
fn the_stack_of_a_32_bit_process_is_not_unwound_as_a_64_bit_one() {
    // IP, TID, REGS_USER and STACK_USER; the registers are bp, sp and ip.
    let (fields, registers) = (0b11 | 0b11 << 12, 0b111 << 6);
    for (abi, is_unwound) in [(1, false), (2, true)] {
        let mut recording = Recording::of(&[]);
        recording.add(
            80,
            0,
            &[&words(&[6])[..], b"\x0c\0\0\0x86_64\0\0\0\0\0\0"].concat(),
        );
        recording.add(
            64,
            0,
            &words(&[96 << 32, 0, 1, fields, 0, 0, 0, 0, 0, 0, registers, 16, 1]),
        );
        recording.map(1, 0x1000, 0x1000, "/gone/app");
        recording.add(
            9,
            2,
            &words(&[
                0x1010, 1, abi, 0x8000, 0x8000, 0x1010, 16, 0x1021, 0x1021, 16,
            ]),
        );
        let output = import(&Shell::new(), &recording.bytes, &["--format", "folded"]).ok();
        assert_eq!(
            output.stdout.contains("app+0x20;app+0x10 1"),
            is_unwound,
            "{output}"
        );
    }
}

/// The moment at which a file shrinks cannot be set, so the kernel's answer to it is sent by hand.
#[test]
fn a_mapped_file_that_shrinks_is_an_error_and_leaves_no_result() {
    let shell = Shell::new();
    let script = "mkfifo in.data; tdsample --import in.data -o out.json & exec 3>in.data; kill -BUS $!; wait $!";
    shell.run(script).exits(2).says("shrank");
    assert!(!shell.path("out.json").exists());
}

#[test]
fn what_is_no_recording_is_named() {
    let shell = Shell::new();
    import(&shell, b"", &[])
        .exits(2)
        .says("in.data")
        .says("empty");
    import(&shell, b"1,,cycles,100,100.00\n", &[])
        .exits(2)
        .says("not a perf.data");
    import(&shell, &[*b"2ELIFREP", [0; 8]].concat(), &[])
        .exits(2)
        .says("big-endian");
    import(
        &shell,
        &[Recording::of(&["cycles"]).bytes, vec![0; 16]].concat(),
        &[],
    )
    .exits(2)
    .says("at byte 128");
    let huge = words(&[
        u64::from_le_bytes(*b"PERFILE2"),
        104,
        144,
        104,
        1 << 50,
        0,
        0,
        0,
        0,
        0,
        0,
        0,
        0,
    ]);
    import(&shell, &huge, &[]).exits(2).says("damaged");
    shell
        .run("tdsample --import absent.data")
        .exits(2)
        .says("absent.data");
    shell.run("tdsample --import .").exits(2).says("folder");
}

#[test]
fn a_cut_off_file_gives_what_is_whole_also_through_a_pipe() {
    let shell = with_hot(Shell::new());
    shell
        .run("tdsample -e cpu-clock -o run.data -- ./hot plain 0.2")
        .ok();
    let samples = |output: &Output| output.first("profile").number("samples");
    let whole = shell.run("cat run.data | tdsample --import -").ok();
    assert!(!whole.has_note("cut-off"));
    let bytes = fs::read(shell.path("run.data")).unwrap();
    let cut = import(&shell, &bytes[..bytes.len() / 2], &[]).ok();
    cut.note("cut-off");
    assert!(
        (0.3..0.7).contains(&(samples(&cut) / samples(&whole))),
        "{cut}"
    );
    assert_eq!(cut.first("hotspot").text("symbol"), "heavy");
}

/// Overwrites a few bytes, mostly near the start and the end, where the offsets and sizes are.
fn damaged(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..12) {
        let (size, near) = (bytes.len(), random.usize(..bytes.len().min(2500)));
        let at = random
            .choice([near, size - 1 - near, random.clone().usize(..size)])
            .unwrap();
        let value = random.u8(..);
        bytes[at..size.min(at + random.usize(1..9))].fill(random.choice([0, 0xff, value]).unwrap());
    }
    bytes
}

#[test]
fn damaged_recordings_and_binaries_give_an_error_or_a_result() {
    let shell = Shell::new();
    let source = "volatile long n; void spin(void) { while (n < 9000000) n++; } void _start(void) { spin(); _exit(0); }";
    let binary = shell.compile(
        "tiny",
        &format!("#include <unistd.h>\n{source}"),
        &["-nostartfiles", "-static"],
    );
    shell
        .run("tdsample -e cpu-clock:u --call-graph dwarf,64 -o run.data -- ./tiny")
        .ok();
    let (recording, elf) = (
        fs::read(shell.path("run.data")).unwrap(),
        fs::read(&binary).unwrap(),
    );
    let mut random = fastrand::Rng::with_seed(6);
    let mut statuses = BTreeMap::<i32, u32>::new();
    for round in 0..600 {
        let format = ["json", "text", "svg", "pprof", "firefox", "html"][round / 2 % 6];
        fs::write(
            &binary,
            if round % 2 == 0 {
                damaged(&elf, &mut random)
            } else {
                elf.clone()
            },
        )
        .unwrap();
        let bytes = if round % 2 == 1 {
            damaged(&recording, &mut random)
        } else {
            recording.clone()
        };
        *statuses
            .entry(import(&shell, &bytes, &["-g", "--annotate", "--format", format]).status)
            .or_default() += 1;
    }
    assert_eq!(Vec::from_iter(statuses.into_keys()), [0, 2]);
}

#[derive(Debug, Clone)]
enum Step {
    Map { pid: u32, page: u64, pages: u64 },
    Fork { pid: u32, parent: u32 },
    Exec { pid: u32 },
    Sample { pid: u32, page: u64 },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (1..4u32, 1..9u64, 1..5u64).prop_map(|(pid, page, pages)| Step::Map { pid, page, pages }),
        1 => (1..4u32, 1..4u32).prop_map(|(pid, parent)| Step::Fork { pid, parent }),
        1 => (1..4u32).prop_map(|pid| Step::Exec { pid }),
        8 => (1..4u32, 1..12u64).prop_map(|(pid, page)| Step::Sample { pid, page }),
    ]
}

proptest! {
    #![proptest_config(cases(150))]

    #[test]
    fn a_sample_belongs_to_what_was_mapped_last_at_its_address(steps in vec(step(), 0..60)) {
        let mut recording = Recording::of(&["cycles"]);
        let (mut spaces, mut expected) = (vec![BTreeMap::<u64, String>::new(); 4], BTreeMap::new());
        for (index, step) in steps.into_iter().enumerate() {
            match step {
                Step::Map { pid, page, pages } => {
                    recording.map(pid, page << 12, pages << 12, format!("/gone/{index}"));
                    spaces[pid as usize].extend((0..pages).map(|at| (page + at, format!("{index}+{:#x}", at << 12))));
                }
                Step::Fork { pid, parent } => {
                    recording.fork(pid, parent);
                    spaces[pid as usize] = spaces[parent as usize].clone();
                }
                Step::Exec { pid } => {
                    recording.exec(pid);
                    spaces[pid as usize].clear();
                }
                Step::Sample { pid, page } => {
                    recording.sample(Sample::at(pid, page << 12));
                    let symbol = spaces[pid as usize].get(&page).map_or("[unknown]", String::as_str);
                    *expected.entry(symbol.to_owned()).or_insert(0.0) += 1.0;
                }
            }
        }
        let hotspots = import(&Shell::new(), &recording.bytes, &[]).ok().all("hotspot");
        let found = hotspots.iter().map(|it| (it.text("symbol").to_owned(), it.number("samples")));
        prop_assert_eq!(BTreeMap::from_iter(found), expected);
    }

    #[test]
    fn any_record_of_any_layout_is_counted_or_left_out(
        fields in 0..1u64 << 25,
        records in vec((0..24u32, any::<u16>(), vec(prop_oneof![0..4u64, any::<u64>(), Just(u64::MAX)], 0..40)), 0..30),
    ) {
        let mut recording = Recording::with_fields(&["cycles"], fields);
        for (kind, misc, body) in &records {
            recording.add(if *kind > 13 { 9 } else { *kind }, *misc, &words(body));
        }
        let output = import(&Shell::new(), &recording.bytes, &["-g"]).ok();
        let samples = output.first("profile").number("samples");
        let offered = records.iter().filter(|(kind, ..)| *kind == 9 || *kind > 13).count() as f64;
        prop_assert!(samples == offered || (samples < offered && output.has_note("damaged-records")), "{}", output);
    }
}
