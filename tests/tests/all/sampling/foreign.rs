//! What the recordings of other machines and of newer kernels hold.

use super::recording::{Recording, Sample, c_string, field, kind, misc, pair, words};
use tests::{Output, Shell, Values};

const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
const CALLCHAIN_DEFERRED: u32 = 22;
const MODULES: u64 = 0xffff_ffff_c000_0000;

fn import(recording: &Recording, options: &str) -> Output {
    let shell = Shell::new();
    shell.write("in.data", &recording.bytes);
    shell
        .run(&format!("tdsample --import in.data {options}"))
        .ok()
}

/// Adds a sample of thread `tid` of process 1, in the kernel.
fn sample_in_kernel(recording: &mut Recording, tid: u32, ip: u64, chain: &[u64]) {
    let head = [
        1,
        ip,
        pair(1, tid),
        recording.time,
        0,
        1,
        chain.len() as u64,
    ];
    let body = [&head[..], chain, &[0, 0]].concat();
    recording.add(kind::SAMPLE, misc::KERNEL, &words(&body));
}

fn map_module(recording: &mut Recording, start: u64, path: &str) {
    let range = words(&[pair(u32::MAX, 0), start, 0x1000, 0]);
    let body = [range, c_string(path.as_bytes())].concat();
    recording.add_with_trailer(kind::MMAP, misc::KERNEL, &body);
}

/// Starts a recording of a kernel that is not the running one.
fn recording_of_another_kernel() -> Recording {
    let mut recording = Recording::of(&["cycles"]);
    let build_id = [
        &[0; 4][..],
        &[7; 20],
        &[0; 4],
        &c_string(b"[kernel.kallsyms]"),
    ]
    .concat();
    recording.add(kind::BUILD_ID, misc::KERNEL, &build_id);
    recording
}

#[test]
fn a_kernel_module_has_the_name_that_perf_gives_it() {
    let mut recording = recording_of_another_kernel();
    map_module(
        &mut recording,
        MODULES,
        "/lib/modules/6.1/snd-made-up.ko.zst",
    );
    map_module(&mut recording, MODULES + 0x2000, "[other]");
    for offset in [0x10, 0x20, 0x30, 0x2010, 0x2020, 0x1010] {
        sample_in_kernel(&mut recording, 1, MODULES + offset, &[]);
    }

    assert_eq!(
        import(&recording, "").column("hotspot", "module"),
        ["[snd_made_up]", "[other]", "[kernel.kallsyms]"]
    );
}

#[test]
fn deferred_user_frames_join_the_samples_of_their_cookie() {
    let mut recording = recording_of_another_kernel();
    recording.map(1, 0x1000, 0x1000, "/gone/app");
    for (tid, cookie) in [(1, 70), (2, 71), (1, 70), (3, 72)] {
        let chain = [CONTEXT_KERNEL, MODULES, CONTEXT_USER_DEFERRED, cookie];
        sample_in_kernel(&mut recording, tid, MODULES, &chain);
    }
    recording.add_with_trailer(CALLCHAIN_DEFERRED, 0, &words(&[71, 1, 0x1300]));
    recording.add_with_trailer(CALLCHAIN_DEFERRED, 0, &words(&[70, 2, 0x1100, 0x1201]));

    let folded = import(&recording, "--format folded")
        .stdout
        .replace("_[k]", "");
    let mut stacks: Vec<_> = folded.lines().collect();
    stacks.sort_unstable();
    assert_eq!(
        stacks,
        [
            "[kernel] 1",
            "app+0x200;app+0x100;[kernel] 2",
            "app+0x300;[kernel] 1"
        ]
    );
}

#[test]
fn cycles_with_data_sources_and_no_latencies_are_no_memory_profile() {
    const LOAD_FROM_L1: u64 = 1 << 1 | (0x02 | 0x08) << 5;
    let has_memory_view = |event: &str| {
        let fields = field::IDENTIFIER | field::IP | field::TID | field::DATA_SRC;
        let mut recording = Recording::with_fields(&[event], fields);
        recording.add(
            kind::SAMPLE,
            misc::USER,
            &words(&[1, 0x10, pair(1, 1), LOAD_FROM_L1]),
        );
        import(&recording, "--format text")
            .stdout
            .contains("L1 hit")
    };

    assert!(has_memory_view("mem-loads"));
    assert!(!has_memory_view("cycles:P"));
}

#[test]
fn an_event_without_a_name_is_named_from_its_attr() {
    const USER_ONLY_AND_PRECISE: u64 = 1 << 5 | 2 << 15;
    for (type_id, config, flags, name) in [
        (0, 3, USER_ONLY_AND_PRECISE, "cache-misses:upp"),
        (3, 0x1_0002, 0, "LLC-load-misses"),
        (1, 6, 0, "major-faults"),
    ] {
        let mut recording = Recording::of(&[]);
        let attr = [pair(type_id, 64), config, 1, field::IP, 0, flags, 0, 0];
        recording.add(kind::ATTR, 0, &words(&attr));
        recording.add(kind::SAMPLE, misc::USER, &words(&[0x10]));

        assert_eq!(import(&recording, "").first("profile").text("event"), name);
    }
}

#[test]
fn a_compressed_recording_is_read_from_a_file_and_from_stdin() {
    let mut recording = Recording::of(&["cycles"]);
    recording
        .sample(Sample::at(1, 0x10))
        .sample(Sample::at(1, 0x20));
    let shell = Shell::new();
    shell.write("in.data", &recording.bytes);
    shell.run("gzip in.data").ok();

    for source in ["in.data.gz", "- < in.data.gz"] {
        let output = shell.run(&format!("tdsample --import {source}")).ok();
        assert_eq!(output.first("profile").number("samples"), 2.0);
    }
    shell
        .run("head -c -4 in.data.gz | tdsample --import -")
        .exits(2)
        .says("damaged or cut off");
}
