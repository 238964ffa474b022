//! Imports of synthetic recordings, whose truth is known, and of damaged ones.

use super::{
    hotspot,
    recording::{Recording, Sample, c_string, field, kind, misc, pair, words},
    with_hot,
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::json;
use shared::kernel::Linux;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::Arc,
};
use tests::{InProcess, Output, Shell, Values};

/// The `perf_mem_data_src` of a load, with nothing else known.
const LOAD: u64 = 1 << 1;

/// Runs `tdsample --import` in this process, on a file of these bytes in the shell's folder.
fn import(shell: &Shell, bytes: &[u8], options: &[&str]) -> Output {
    let path = shell.write("in.data", bytes);
    let arguments = [&["--import", path.to_str().unwrap()], options].concat();
    InProcess::new(Arc::new(Linux), "/").run(tdsample::run, &arguments)
}

/// Imports a recording that must give a result.
#[track_caller]
fn import_ok(recording: &Recording, options: &[&str]) -> Output {
    import(&Shell::new(), &recording.bytes, options).ok()
}

/// A recording in which process 1 has mapped a missing file, `app`, at 0x1000.
fn recording_of_app(events: &[&str]) -> Recording {
    let mut recording = Recording::of(events);
    recording.map(1, 0x1000, 0x1000, "/gone/app");
    recording
}

/// The number of samples of the first event.
#[track_caller]
fn sample_count(output: &Output) -> f64 {
    output.first("profile").number("samples")
}

#[test]
fn samples_are_weighed_by_their_period_and_compared_with_cycles() {
    let mut recording = recording_of_app(&["misses", "cycles"]);
    recording.ring_full(5).throttle();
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

    let output = import_ok(&recording, &[]);

    let hottest = output.first("hotspot");
    assert_eq!(hottest.text("symbol"), "app+0x20");
    assert_eq!(hottest.number("share"), 80.0);
    assert_eq!(hottest.number("cycles_share"), 10.0);

    let profile = output.first("profile");
    assert_eq!(profile.number("samples"), 3.0);
    assert_eq!(profile.number("lost"), 5.0);
    assert_eq!(profile.number("throttled"), 1.0);

    for code in ["samples-lost", "throttled", "binary-missing"] {
        assert!(output.has_note(code), "{code}{output}");
    }
}

#[test]
fn records_count_in_the_order_of_their_times() {
    let mut recording = Recording::of(&["cycles"]);
    recording.time = 20;
    recording.sample(Sample::at(1, 0x1010));
    recording.time = 10;
    recording.map(1, 0x1000, 0x1000, "/gone/app");

    let output = import_ok(&recording, &[]);

    assert_eq!(output.column("hotspot", "symbol"), ["app+0x10"]);
}

#[test]
fn a_file_that_is_mapped_with_and_without_its_inode_has_each_function_once() {
    let shell = with_hot(Shell::new());
    let path = shell.path("hot");
    let mut recording = Recording::of(&["cycles"]);
    recording
        .map(1, 0x1000, 0x1000, &path)
        .map_inode(2, 0x1000, 0x1000, &path)
        .sample(Sample::at(1, 0x1010))
        .sample(Sample::at(2, 0x1010));

    let output = import(&shell, &recording.bytes, &[]).ok();

    assert_eq!(output.first("hotspot").number("share"), 100.0);
}

#[test]
fn chains_that_end_at_the_kernels_limit_are_told() {
    // The limit is 127 addresses, of which the first is the sampled one.
    for (callers, is_cut) in [(125, false), (126, true)] {
        let mut recording = recording_of_app(&["cycles"]);
        recording.sample(Sample {
            callers: vec![0x1020; callers],
            ..Sample::at(1, 0x1010)
        });

        let output = import_ok(&recording, &["-g"]);

        assert_eq!(output.has_note("stacks-cut"), is_cut, "{output}");
    }
}

#[test]
fn a_recording_is_precise_only_if_its_samples_say_so() {
    const MOST_PRECISE: u64 = 3 << 15;
    let attr_and_id = words(&[pair(0, 64), 0, 1, field::IP, 0, MOST_PRECISE, 0, 0, 1]);

    for (flags, is_precise) in [(misc::USER, false), (misc::USER | misc::EXACT_IP, true)] {
        let mut recording = Recording::of(&[]);
        recording.add(kind::ATTR, 0, &attr_and_id);
        recording.add(kind::SAMPLE, flags, &words(&[0x1010]));

        let output = import_ok(&recording, &["--format", "text"]);

        assert_eq!(output.stdout.contains("precise"), is_precise, "{output}");
    }
}

#[test]
fn only_the_accesses_that_are_kept_count_as_cut_stacks() {
    let mut recording = recording_of_app(&["ibs_op"]);
    for source in [0, LOAD, 0] {
        recording.sample(Sample {
            callers: vec![0x1020; 126],
            source,
            ..Sample::at(1, 0x1010)
        });
    }

    let output = import_ok(&recording, &["-g", "--mem", "loads"]);

    let note = output.note("stacks-cut");
    assert!(note.text("message").starts_with("1 of 1 "), "{output}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_recording_without_call_chains_folds_into_its_functions() {
    let shell = with_hot(Shell::new());
    shell
        .run("tdsample -e cpu-clock:u -c 250000 -o run.data -- ./hot plain 0.1")
        .ok();
    let report = shell.run("tdsample --import run.data").ok();
    let samples = hotspot(&report, "heavy").number("samples");

    let folded = shell
        .run("tdsample --import run.data --format folded")
        .ok()
        .says("no call stacks");

    let expected = format!("heavy {samples}\n");
    assert!(folded.stdout.starts_with(&expected), "{folded}");
}

#[test]
fn samples_that_a_filter_dropped_are_not_lost() {
    let mut recording = Recording::of(&["cycles"]);
    recording.add_with_trailer(kind::LOST_SAMPLES, 0, &words(&[3]));
    recording.add_with_trailer(kind::LOST_SAMPLES, misc::LOST_SAMPLES_BPF, &words(&[40]));

    let output = import_ok(&recording, &[]);

    assert_eq!(output.first("profile").number("lost"), 3.0);
}

#[test]
fn records_and_traces_may_straddle_the_readers_windows() {
    // The trace is larger than the largest window.
    const TRACE_BYTES: usize = 9 << 20;
    let mut recording = Recording::of(&["cycles"]);
    for index in 0..2000 {
        recording.sample(Sample {
            callers: vec![0; index],
            ..Sample::at(1, 0x1010)
        });
        if index == 1500 {
            recording.add(kind::AUXTRACE, 0, &words(&[TRACE_BYTES as u64]));
            recording.bytes.extend(vec![0; TRACE_BYTES]);
        }
    }
    let shell = Shell::new();
    shell.write("in.data", &recording.bytes);

    for command in [
        "tdsample --import in.data",
        "cat in.data | tdsample --import -",
    ] {
        let output = shell.run(command).ok();
        assert_eq!(sample_count(&output), 2000.0, "{command}");
        assert!(!output.has_note("cut-off"), "{command}");
    }
}

#[test]
fn a_recording_that_ends_inside_a_trace_is_cut_off() {
    for (trace_bytes, is_cut_off) in [(64, false), (63, true)] {
        let mut recording = recording_of_app(&["cycles"]);
        recording.sample(Sample::at(1, 0x1010));
        recording.add(kind::AUXTRACE, 0, &words(&[64]));
        recording.bytes.extend(vec![0; trace_bytes]);

        let output = import_ok(&recording, &[]);

        assert_eq!(sample_count(&output), 1.0);
        assert_eq!(output.has_note("cut-off"), is_cut_off, "{output}");
    }
}

#[test]
fn false_sharing_is_told_from_true_sharing() {
    const HIT: u64 = 1 << 6;
    const MODIFIED_ELSEWHERE: u64 = 1 << 23;
    const L1: u64 = 1 << 33;
    const L3: u64 = 3 << 33;

    // Two threads use different bytes of the line at 0x7000, and the same ones at 0x8000. Both
    // only read the line at 0x9000.
    let mut recording = recording_of_app(&["mem-loads"]);
    for (tid, address, latency) in [
        (1, 0x7000, 100),
        (2, 0x7008, 100),
        (2, 0x7008, 100),
        (1, 0x8000, 60),
        (2, 0x8000, 60),
    ] {
        recording.sample(Sample {
            tid,
            address,
            latency,
            source: LOAD | HIT | L3 | MODIFIED_ELSEWHERE,
            ..Sample::at(1, 0x1010)
        });
        recording.sample(Sample {
            tid,
            address: 0x9000,
            latency: 5,
            source: LOAD | HIT | L1,
            ..Sample::at(1, 0x1020)
        });
    }

    let output = import_ok(&recording, &[]);

    let lines: Vec<_> = output
        .all("cacheline")
        .iter()
        .map(|line| json!([line["address"], line["hitm"], line["false_sharing"]]))
        .collect();
    assert_eq!(
        lines,
        [json!(["0x7000", 3, true]), json!(["0x8000", 2, false])]
    );
    assert_eq!(
        hotspot(&output, "app+0x10")["memory"]["levels"],
        json!([{"level": "L3 hit", "samples": 5, "mean_latency": 84}])
    );
    import_ok(&recording, &["--format", "text"])
        .prints("0x7000  false sharing")
        .prints("84 cycles");
}

/// An ELF file for AArch64 whose one function, `f`, is a loop of three instructions at offset 120.
fn aarch64_binary() -> Vec<u8> {
    // It has one segment at offset 64, and four sections at offset 216.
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
    let segment = words(&[pair(1, 5), 0, 0, 0, 136, 136, 0]);
    let code = [0xf100_0400_u32, 0x54ff_ffe1, 0xd65f_03c0, 0]
        .map(u32::to_le_bytes)
        .concat();
    let symbols = words(&[0, 0, 0, 1 | 0x12 << 32 | 1 << 48, 120, 12]);
    let names = words(&[u64::from(b'f') << 8, 0, 0, 0]);

    let section = |kind: u64, flags, offset, size, link, entry_size| {
        words(&[kind << 32, flags, offset, offset, size, link, 0, entry_size])
    };
    let null_section = vec![0; 64];
    let code_section = section(1, 6, 120, 12, 0, 0);
    let symbol_section = section(2, 0, 136, 48, 3, 24);
    let name_section = section(3, 0, 184, 8, 0, 0);

    let sections = [null_section, code_section, symbol_section, name_section].concat();
    [header, segment, code, symbols, names, sections].concat()
}

#[test]
fn aarch64_code_is_disassembled() {
    let shell = Shell::new();
    let mut recording = Recording::of(&["cycles"]);
    recording.map(1, 0x1000, 0x1000, shell.write("arm", aarch64_binary()));
    recording.sample(Sample::at(1, 0x1000 + 124));

    let output = import(&shell, &recording.bytes, &["--annotate", "f"]).ok();

    let annotation = output.first("annotation");
    let instructions: Vec<_> = annotation["instructions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|instruction| (instruction.text("text"), instruction.number("samples")))
        .collect();
    assert_eq!(
        instructions,
        [("subs x0, x0, #0x1", 0.0), ("b.ne 0x78", 1.0), ("ret", 0.0)]
    );
}

#[test]
fn another_kernel_is_named_by_the_symbols_that_perf_kept_of_another_boot() {
    const RECORDED_TEXT: u64 = 0xffff_ffff_9000_0000;
    const KALLSYMS: &str = "\
        ffffffff81000000 T _text\n\
        ffffffff81000100 t first\n\
        ffffffff81000200 T second\n\
        ffffffff81000300 D data\n\
        ffffffffc0000000 t driver\t[disk]\n";
    let shell = Shell::new();
    let cached = format!("home/.debug/.build-id/01/{}/kallsyms", "01".repeat(19));
    shell.write(&cached, KALLSYMS);

    let mut recording = Recording::of(&["cycles"]);
    let pid = [0; 4];
    let build_id = [&pid[..], &[1; 24], b"[kernel.kallsyms]\0\0\0"].concat();
    recording.add(kind::BUILD_ID, misc::KERNEL, &build_id);
    let range = words(&[0, RECORDED_TEXT, 0x1000, RECORDED_TEXT]);
    let mapping = [range, c_string(b"[kernel.kallsyms]_text")].concat();
    recording.add_with_trailer(kind::MMAP, misc::KERNEL, &mapping);
    for (offset, period) in [(0x1ff, 3), (0x200, 2), (0x300, 1)] {
        recording.sample(Sample {
            period,
            ..Sample::at(1, RECORDED_TEXT + offset)
        });
    }
    shell.write("in.data", &recording.bytes);

    let output = shell.run("tdsample --import in.data").ok();

    assert_eq!(
        output.column("hotspot", "symbol"),
        ["first", "second", "[kernel]"]
    );
}

#[test]
fn the_stack_of_a_32_bit_process_is_not_unwound_as_a_64_bit_one() {
    const FEATURE_ARCH: u64 = 6;
    const BP_SP_AND_IP: u64 = 0b111 << 6;
    const ABI_32: u64 = 1;
    const ABI_64: u64 = 2;
    let arch = [&words(&[FEATURE_ARCH])[..], b"\x0c\0\0\0x86_64\0\0\0\0\0\0"].concat();
    let fields = field::IP | field::TID | field::REGS_USER | field::STACK_USER;
    let attr_and_id = words(&[
        pair(0, 96),
        0,
        1,
        fields,
        0,
        0,
        0,
        0,
        0,
        0,
        BP_SP_AND_IP,
        16,
        1,
    ]);

    for (abi, is_unwound) in [(ABI_32, false), (ABI_64, true)] {
        let ip_and_pid = words(&[0x1010, 1]);
        let registers = words(&[abi, 0x8000, 0x8000, 0x1010]);
        let stack = words(&[16, 0x1021, 0x1021, 16]);
        let mut recording = Recording::of(&[]);
        recording
            .add(kind::FEATURE, 0, &arch)
            .add(kind::ATTR, 0, &attr_and_id)
            .map(1, 0x1000, 0x1000, "/gone/app")
            .add(
                kind::SAMPLE,
                misc::USER,
                &[ip_and_pid, registers, stack].concat(),
            );

        let output = import_ok(&recording, &["--format", "folded"]);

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
    // The trace is a hole in the file, and keeps the import busy for far longer than the test runs.
    let mut recording = Recording::of(&["cycles"]);
    recording.add(kind::AUXTRACE, 0, &words(&[u64::MAX]));
    let shell = Shell::new();
    shell.write("in.data", &recording.bytes);
    let script = "
        truncate -s 100G in.data
        tdsample --import in.data -o out.json &
        while kill -0 $! && ! grep -q in.data /proc/$!/maps; do :; done
        kill -BUS $!
        wait $!";

    shell.run(script).exits(2).says("shrank");

    assert!(!shell.path("out.json").exists());
}

#[test]
fn what_is_no_recording_is_named() {
    let shell = Shell::new();
    let big_endian = [*b"2ELIFREP", [0; 8]].concat();
    let record_of_size_0 = [Recording::of(&["cycles"]).bytes, vec![0; 16]].concat();
    let huge_attrs = [
        b"PERFILE2".to_vec(),
        words(&[104, 144, 104, 1 << 50]),
        vec![0; 64],
    ]
    .concat();

    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"1,,cycles,100,100.00\n", "not a perf.data"),
        (&big_endian, "big-endian"),
        (&record_of_size_0, "at byte 128"),
        (&huge_attrs, "damaged"),
    ] {
        import(&shell, bytes, &[])
            .exits(2)
            .says("in.data")
            .says(cause);
    }
    shell
        .run("tdsample --import absent.data")
        .exits(2)
        .says("absent.data");
    shell.run("tdsample --import .").exits(2).says("folder");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_cut_off_file_gives_what_is_whole_also_through_a_pipe() {
    let shell = with_hot(Shell::new());
    shell
        .run("tdsample -e cpu-clock -o run.data -- ./hot plain 0.2")
        .ok();
    let bytes = fs::read(shell.path("run.data")).unwrap();

    let whole = shell.run("cat run.data | tdsample --import -").ok();
    let half = import(&shell, &bytes[..bytes.len() / 2], &[]).ok();

    assert!(!whole.has_note("cut-off"), "{whole}");
    assert!(half.has_note("cut-off"), "{half}");
    let fraction = sample_count(&half) / sample_count(&whole);
    assert!((0.3..0.7).contains(&fraction), "{half}");
    assert_eq!(half.first("hotspot").text("symbol"), "heavy");
}

/// Overwrites a few bytes, mostly near the start and the end, where the offsets and sizes are.
fn damaged(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let size = bytes.len();
    for _ in 0..random.usize(1..12) {
        let near_start = random.usize(..size.min(2500));
        let near_end = size - 1 - near_start;
        let anywhere = random.usize(..size);
        let start = random.choice([near_start, near_end, anywhere]).unwrap();
        let end = size.min(start + random.usize(1..9));

        let any_value = random.u8(..);
        bytes[start..end].fill(random.choice([0, 0xff, any_value]).unwrap());
    }
    bytes
}

#[test]
#[ignore = "needs perf_event_open"]
fn damaged_recordings_and_binaries_give_an_error_or_a_result() {
    const FORMATS: [&str; 6] = ["json", "text", "svg", "pprof", "firefox", "html"];
    const SOURCE: &str = "
        #include <unistd.h>
        volatile long n;
        void spin(void) { while (n < 9000000) n++; }
        void _start(void) { spin(); _exit(0); }";
    let shell = Shell::new();
    let binary = shell.compile("tiny", SOURCE, &["-nostartfiles", "-static"]);
    shell
        .run("tdsample -e cpu-clock:u --call-graph dwarf,64 -o run.data -- ./tiny")
        .ok();
    let recording = fs::read(shell.path("run.data")).unwrap();
    let elf = fs::read(&binary).unwrap();

    let mut random = fastrand::Rng::with_seed(6);
    let mut statuses = BTreeSet::new();
    for format in FORMATS.repeat(50) {
        let options = ["-g", "--annotate", "--format", format];

        fs::write(&binary, damaged(&elf, &mut random)).unwrap();
        statuses.insert(import(&shell, &recording, &options).status);

        fs::write(&binary, &elf).unwrap();
        statuses.insert(import(&shell, &damaged(&recording, &mut random), &options).status);
    }

    assert_eq!(statuses, BTreeSet::from([0, 2]));
}

/// Something that one of the processes 1 to 3 does. Addresses are in pages.
#[derive(Debug, Clone)]
enum Step {
    Map { pid: u32, page: u64, pages: u64 },
    Fork { pid: u32, parent: u32 },
    Exec { pid: u32 },
    Sample { pid: u32, page: u64 },
}

fn any_step() -> impl Strategy<Value = Step> {
    let map =
        (1..4u32, 1..9u64, 1..5u64).prop_map(|(pid, page, pages)| Step::Map { pid, page, pages });
    let fork = (1..4u32, 1..4u32).prop_map(|(pid, parent)| Step::Fork { pid, parent });
    let exec = (1..4u32).prop_map(|pid| Step::Exec { pid });
    let sample = (1..4u32, 1..12u64).prop_map(|(pid, page)| Step::Sample { pid, page });
    prop_oneof![3 => map, 1 => fork, 1 => exec, 8 => sample]
}

/// Makes a recording of `steps`, and works out how many samples each symbol must get.
fn record_steps(steps: &[Step]) -> (Recording, BTreeMap<String, f64>) {
    let mut recording = Recording::of(&["cycles"]);
    let mut expected = BTreeMap::new();
    // For each pid, the symbol at the start of each mapped page.
    let mut symbols = vec![BTreeMap::<u64, String>::new(); 4];

    for (index, step) in steps.iter().enumerate() {
        match *step {
            Step::Map { pid, page, pages } => {
                recording.map(pid, page << 12, pages << 12, format!("/gone/{index}"));
                for nth in 0..pages {
                    symbols[pid as usize].insert(page + nth, format!("{index}+{:#x}", nth << 12));
                }
            }
            Step::Fork { pid, parent } => {
                recording.fork(pid, parent);
                symbols[pid as usize] = symbols[parent as usize].clone();
            }
            Step::Exec { pid } => {
                recording.exec(pid);
                symbols[pid as usize].clear();
            }
            Step::Sample { pid, page } => {
                recording.sample(Sample::at(pid, page << 12));
                let symbol = symbols[pid as usize]
                    .get(&page)
                    .map_or("[unknown]", String::as_str);
                *expected.entry(symbol.to_owned()).or_insert(0.0) += 1.0;
            }
        }
    }
    (recording, expected)
}

/// The kind, the flags and the words of a record. Nearly half are samples.
fn any_record() -> impl Strategy<Value = (u32, u16, Vec<u64>)> {
    let kind = prop_oneof![14 => 0..=kind::LOST_SAMPLES, 10 => Just(kind::SAMPLE)];
    let word = prop_oneof![0..4u64, any::<u64>(), Just(u64::MAX)];
    (kind, any::<u16>(), vec(word, 0..40))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_sample_belongs_to_what_was_mapped_last_at_its_address(steps in vec(any_step(), 0..60)) {
        let (recording, expected) = record_steps(&steps);

        let output = import_ok(&recording, &[]);

        let found: BTreeMap<_, _> = output
            .all("hotspot")
            .iter()
            .map(|hotspot| (hotspot.text("symbol").to_owned(), hotspot.number("samples")))
            .collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn any_record_of_any_layout_is_counted_or_left_out(
        fields in 0..1u64 << 25,
        records in vec(any_record(), 0..30),
    ) {
        let mut recording = Recording::with_fields(&["cycles"], fields);
        for (kind, misc, body) in &records {
            recording.add(*kind, *misc, &words(body));
        }

        let output = import_ok(&recording, &["-g"]);

        let written = records.iter().filter(|(kind, ..)| *kind == kind::SAMPLE).count() as f64;
        let counted = sample_count(&output);
        prop_assert!(counted <= written, "{}", output);
        prop_assert!(counted == written || output.has_note("damaged-records"), "{}", output);
    }
}
