//! Each limit that the docs state, under a cap on memory and on CPU time.

use crate::sampling::recording::{Recording, Sample, words};
use tests::{Output, Shell, Values};

fn capped(script: &str) -> Output {
    capped_in(Shell::new(), script)
}

/// Each thread's arena would count against the cap, although it is hardly used.
fn capped_in(shell: Shell, script: &str) -> Output {
    shell
        .env("MALLOC_ARENA_MAX", "1")
        .run(&format!("ulimit -v 1000000 -t 30; {script}"))
}

#[test]
fn an_import_is_refused_at_each_limit() {
    let refuses = |source: &str, limit| {
        capped(&format!("tdstat --model spr --import <({source})"))
            .exits(2)
            .says(limit)
    };
    refuses(
        "cat /dev/zero",
        "line 1: the line is longer than the limit of 1 MiB",
    );
    refuses(
        "seq -f '1,,event.n%.0f,1,100.00,,' inf",
        "limit of 20000 different events",
    );
    let wide = "seq -f 'CPU0,1,,event.n%.0f,1,100.00,,' 10000; seq -f 'CPU%.0f,1,,event.n10000,1,100.00,,' inf";
    refuses(wide, "limit of 2000000 counts");
}

#[test]
fn every_reader_of_records_refuses_at_each_limit() {
    let sources = [
        ("cat /dev/zero", "limit of 16 MiB"),
        (
            r#"printf '{"type":"note","a":'; printf '[%.0s' {1..10000}; echo"#,
            "recursion limit",
        ),
        (
            r#"printf '{"type":"finding","path":['; printf '"a",%.0s' {1..32}; echo '"a"]}'"#,
            "limit of 32 levels",
        ),
    ];
    for tool in [
        "tdstat --import -",
        "evgen --machine /dev/stdin -l1",
        "evgen",
        "tdstat -e - -- true",
        "tdsample -- true",
    ] {
        for (source, limit) in sources {
            let first = r#"echo '{"type":"note","v":1,"code":"a","message":""}'"#;
            capped(&format!("{tool} < <({first}; {source})"))
                .exits(2)
                .says("line 2")
                .says(limit);
        }
    }
}

#[test]
fn an_event_list_and_a_condition_are_refused_at_their_limits() {
    let list = r#"printf '{"type":"finding","path":[],"sample_events":["'; printf 'cycles,%.0s' {1..150000}; echo 'cs"]}'"#;
    capped(&format!("evgen --model spr < <({list})"))
        .exits(2)
        .says("at most 1 MiB");
    capped("evgen --model spr $(printf 'r%x ' {1..25000})")
        .exits(2)
        .says("limit of 20000");
    capped(r#"tdstat --fail-if "$(printf '(%.0s' {1..100000})" -- true"#)
        .exits(2)
        .says("more than 200 operations deep");
}

#[test]
fn the_most_events_that_are_allowed_take_no_long_time() {
    let file = "seq -f '1.000000000,1,,event.n%.0f,1,100.00,,' 20000";
    capped(&format!(
        "tdstat --model spr --format text --import <({file})"
    ))
    .ok()
    .prints("event.n20000");
}

/// A stream of one event and then, without end, what `add` adds.
fn import_endless(add: impl Fn(&mut Recording) -> &mut Recording) -> Output {
    let (shell, mut recording) = (Shell::new(), Recording::of(&["cycles"]));
    shell.write("start", std::mem::take(&mut recording.bytes));
    while recording.bytes.len() < 4 << 20 {
        add(&mut recording);
    }
    shell.write("more", recording.bytes);
    capped_in(
        shell,
        "tdsample --import <(cat start; while cat more; do :; done)",
    )
}

/// The file form with these bytes after its header, and then a hole of 1 GiB. Its attrs have 64 bytes.
fn import_file(events: u64, features: u64, rest: &[u64]) -> Output {
    let (shell, data) = (Shell::new(), 104 + 80 * events);
    let header = [
        u64::from_le_bytes(*b"PERFILE2"),
        104,
        80,
        104,
        80 * events,
        data,
        8,
        0,
        0,
        features,
        0,
        0,
        0,
    ];
    shell.write("in.data", words(&[&header, rest].concat()));
    capped_in(shell, "truncate -s 1G in.data; tdsample --import in.data")
}

/// The start of a zstd frame with a window of 2 to the power of `window` bytes, and a block that is stored as it is.
fn stored(window: u8, bytes: &[u8]) -> Vec<u8> {
    [
        &[0x28, 0xb5, 0x2f, 0xfd, 0, (window - 10) << 3],
        &((bytes.len() as u32) << 3).to_le_bytes()[..3],
        bytes,
    ]
    .concat()
}

#[test]
fn a_recording_is_refused_at_each_limit_of_its_headers() {
    let refuses =
        |output: Output, limit: &str| _ = output.exits(2).says(&format!("limit of {limit}"));
    let attr = [64 << 32, 0, 0, 0, 0, 0, 0, 0];
    refuses(
        import_endless(|it| it.add(64, 0, &words(&attr))),
        "4096 events",
    );
    refuses(
        import_endless(|it| it.add(67, 0, &[1; 32])),
        "1000000 build ids",
    );
    refuses(
        import_endless(|it| it.add(80, 0, &[0; 65000])),
        "256 MiB of headers",
    );
    refuses(
        import_endless(|it| it.add(80, 0, &words(&[&[16, 5000][..], &[0; 5000]].concat()))),
        "4096 PMUs",
    );
    refuses(import_file(4097, 0, &[]), "4096 events");
    let with_ids =
        |bytes: u64, rest: &[u64]| [&attr[..], &[4096, bytes, 68 | 8 << 48], rest].concat();
    refuses(
        import_file(1, 0, &with_ids(8 * 4_000_001, &[])),
        "4000000 event ids",
    );
    refuses(
        import_file(1, 0, &with_ids(512 << 20, &[])),
        "256 MiB of headers",
    );
    refuses(
        import_file(1, 1 << 2, &with_ids(8, &[4096, 512 << 20])),
        "256 MiB of headers",
    );
    import_file(1, 0, &with_ids(8 * 4_000_000, &[]))
        .ok()
        .first("profile");
}

#[test]
fn a_recording_is_refused_at_each_limit_of_its_records() {
    let refuses = |output: Output, cause| _ = output.exits(2).says("at byte 128").says(cause);
    refuses(
        capped_recording(|it| it.bytes.extend(words(&[9 | 7 << 48]))),
        "smaller than its header",
    );
    let nested = stored(17, &words(&[81 | 8 << 48]));
    refuses(
        capped_recording(|it| _ = it.add(81, 0, &nested)),
        "limit of one level of compression",
    );
    refuses(
        capped_recording(|it| _ = it.add(81, 0, &stored(28, &[]))),
        "too much memory",
    );
}

#[test]
fn the_largest_records_and_the_best_compression_take_little_memory() {
    let output = capped_recording(|recording| {
        recording.sample(Sample {
            callers: vec![1; 8179],
            ..Sample::at(1, 1)
        });
        // Each block is 128 KiB of eights, which read as records of an unknown kind: 1.3 GB in all.
        recording.add(
            81,
            0,
            &[stored(27, &[]), [2, 0, 0x10, 8].repeat(10_000)].concat(),
        );
    });
    assert_eq!(output.ok().first("profile").number("samples"), 1.0);
}

fn capped_recording(add: impl FnOnce(&mut Recording)) -> Output {
    let (shell, mut recording) = (Shell::new(), Recording::of(&["cycles"]));
    add(&mut recording);
    shell.write("in.data", recording.bytes);
    capped_in(shell, "tdsample -g --import in.data")
}
