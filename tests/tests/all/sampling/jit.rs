//! Names from JIT maps and jitdump files, in recordings whose samples are known.

use super::{
    hotspot,
    recording::{Recording, Sample, pair, words},
};
use profile::symbols::JitDump;
use std::{
    fs::{self, File},
    os::unix::fs::{chown, symlink},
    path::PathBuf,
    process,
    time::{Duration, SystemTime},
};
use tests::{Output, Shell, Values};

const CODE: u64 = 0x5000;
const NOBODY: u32 = 65534;

/// A map in /tmp, which is removed at the end of a test.
struct Map {
    pid: u32,
    path: PathBuf,
}

impl Map {
    /// Writes a map for a pid that no process can have. Each test has its own `number`.
    fn new(number: u32) -> Self {
        let pid = (number << 23) + process::id();
        let path = PathBuf::from(format!("/tmp/perf-{pid}.map"));
        fs::write(&path, format!("{CODE:x} 100 from_the_map\n")).unwrap();
        Self { pid, path }
    }

    fn import(&self, shell: &Shell) -> Output {
        let mut recording = Recording::of(&["cycles"]);
        recording.map(self.pid, CODE, 0x1000, "//anon");
        recording.sample(Sample::at(self.pid, CODE + 0x10));
        import(shell, &recording)
    }

    #[track_caller]
    fn assert_rejected(&self, shell: &Shell, reason: &str) {
        let output = self.import(shell);
        assert_eq!(output.column("hotspot", "symbol"), ["[jit]"]);
        assert_eq!(
            output.note("jit-map-rejected").text("message"),
            format!("No names are taken from {}: {reason}.", self.path.display())
        );
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn import(shell: &Shell, recording: &Recording) -> Output {
    shell.write("run.data", &recording.bytes);
    shell.run("tdsample --import run.data").ok()
}

#[test]
fn a_map_counts_only_if_it_is_a_regular_file_of_the_processs_time() {
    let shell = Shell::new();
    let map = Map::new(1);
    assert_eq!(
        map.import(&shell).column("hotspot", "symbol"),
        ["from_the_map"]
    );

    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    File::open(&map.path)
        .unwrap()
        .set_modified(long_ago)
        .unwrap();
    map.assert_rejected(&shell, "it is older than the process");

    let other = Map::new(2);
    fs::remove_file(&map.path).unwrap();
    symlink(&other.path, &map.path).unwrap();
    map.assert_rejected(&shell, "it is a link");

    fs::remove_file(&map.path).unwrap();
    fs::hard_link(&other.path, &map.path).unwrap();
    map.assert_rejected(&shell, "it is a link");

    fs::remove_file(&map.path).unwrap();
    shell.run(&format!("mkfifo {}", map.path.display())).ok();
    map.assert_rejected(&shell, "it is not a regular file");
}

#[test]
#[ignore = "needs root"]
fn another_users_map_does_not_count() {
    let map = Map::new(3);
    chown(&map.path, Some(NOBODY), None).unwrap();
    map.assert_rejected(
        &Shell::new(),
        "it belongs to another user, and the process's user is not known",
    );
}

#[test]
#[ignore = "needs root"]
fn a_live_process_has_only_a_map_of_its_user_and_its_time() {
    let shell = super::with_hot(Shell::new());
    for (change, reason) in [
        ("chown 65534", "it does not belong to the process's user"),
        ("touch -d '1 minute ago'", "it is older than the process"),
    ] {
        let script = format!(
            r#"tdsample -- sh -c './hot jit 0.3 & echo $! >pid; wait; {change} /tmp/perf-$!.map'
               rm /tmp/perf-$(cat pid).map"#,
            change = change.replace('\'', "\"")
        );
        let output = shell.run(&script).ok();
        assert_eq!(output.first("hotspot").text("symbol"), "[jit]");
        let note = output.note("jit-map-rejected");
        assert!(note.text("message").contains(reason), "{note}");
    }
}

/// Builds a jitdump record by record.
struct Dump(Vec<u8>);

impl Dump {
    fn new() -> Self {
        Self(words(&[
            pair(0x4a69_5444, 1),
            pair(40, 62),
            pair(0, 7),
            0,
            0,
        ]))
    }

    fn add(&mut self, kind: u32, time: u64, body: &[u8]) {
        self.0
            .extend(words(&[pair(kind, 16 + body.len() as u32), time]));
        self.0.extend(body);
    }

    fn load(&mut self, time: u64, start: u64, name: &str) {
        let fields = words(&[pair(7, 7), start, start, 0x100, 0]);
        self.add(0, time, &[&fields, name.as_bytes(), &[0; 0x101]].concat());
    }

    fn relocate(&mut self, time: u64, from: u64, to: u64) {
        self.add(1, time, &words(&[pair(7, 7), to, from, to, 0x100, 0]));
    }

    /// Each line is its distance from the start, its number and its file.
    fn lines(&mut self, start: u64, lines: &[(u64, u32, &[u8])]) {
        let mut body = words(&[start, lines.len() as u64]);
        for &(distance, line, file) in lines {
            body.extend(words(&[start + distance, pair(line, 0)]));
            body.extend([file, &[0]].concat());
        }
        self.add(2, 0, &body);
    }
}

#[test]
fn a_jitdump_names_a_reused_address_by_time_and_gives_lines() {
    const PID: u32 = 1 << 30;
    let mut dump = Dump::new();
    dump.lines(CODE, &[(0, 3, b"app.js"), (0x20, 4, b"\xff")]);
    dump.load(1000, CODE, "first");
    dump.relocate(2000, CODE, CODE + 0x800);
    dump.load(2000, CODE, "second");

    let shell = Shell::new();
    let mut recording = Recording::of(&["cycles"]);
    recording.map(PID, CODE, 0x1000, "//anon");
    recording.map(PID, 0x9000, 0x1000, shell.write("jit-7.dump", &dump.0));
    for (time, distance) in [(1100, 0x10), (1900, 0x30), (2100, 0x10), (2200, 0x830)] {
        recording.time = time;
        recording.sample(Sample::at(PID, CODE + distance));
    }

    let output = import(&shell, &recording);
    assert_eq!(hotspot(&output, "second").number("share"), 25.0);
    let first = hotspot(&output, "first");
    let lines = first["lines"].as_array().unwrap().iter();
    let lines = lines.map(|it| format!("{}:{} {}", it.text("file"), it["line"], it["samples"]));
    assert_eq!(Vec::from_iter(lines), ["app.js:4 2", "app.js:3 1"]);
}

#[test]
fn a_damaged_jitdump_gives_all_functions_before_the_damage() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut dump = Dump::new();
        let mut ends = Vec::new();
        for index in 0..random.u64(1..6) {
            dump.lines(index << 12, &[(random.u64(..0x100), 1, b"a.js")]);
            dump.load(index, index << 12, &format!("f{index}"));
            ends.push(dump.0.len());
        }
        let whole = Vec::from_iter(JitDump::new(&dump.0[..]));
        assert_eq!(whole.len(), ends.len(), "seed {seed}");

        let damage = random.usize(..dump.0.len());
        let intact = ends.iter().filter(|&&end| end <= damage).count();
        let cut = Vec::from_iter(JitDump::new(&dump.0[..damage]));
        assert_eq!(cut, whole[..intact], "seed {seed}");

        for byte in dump.0[damage..].iter_mut().take(random.usize(1..32)) {
            *byte = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        let overwritten = Vec::from_iter(JitDump::new(&dump.0[..]));
        assert_eq!(overwritten[..intact], whole[..intact], "seed {seed}");
    }
}

#[test]
fn a_sample_in_the_interpreter_counts_for_the_innermost_python_function() {
    let map = Map::new(4);
    let inner = format!("py::inner:{}/a.py", "/folder".repeat(30));
    fs::write(
        &map.path,
        format!("5000 10 {inner}\n5010 10 py::outer:a.py\n"),
    )
    .unwrap();

    let mut recording = Recording::of(&["cycles"]);
    recording.map(map.pid, CODE, 0x1000, "//anon");
    recording.map(map.pid, 0x10000, 0x1000, "/gone/python3.12");
    recording.map(map.pid, 0x20000, 0x1000, "/gone/extension.so");
    for ip in [0x10010, 0x10010, 0x10020, 0x20010] {
        recording.sample(Sample {
            callers: vec![0x10100, 0x5008, 0x10100, 0x5018],
            ..Sample::at(map.pid, ip)
        });
    }

    let shell = Shell::new();
    shell.write("run.data", &recording.bytes);
    let output = shell.run("tdsample -g --import run.data").ok();
    assert_eq!(hotspot(&output, &inner).number("share"), 75.0);
    let extension = output.find("hotspot", &[("module", "/gone/extension.so")]);
    assert_eq!(extension.number("share"), 25.0);

    shell
        .run("tdsample -g --import run.data --format text")
        .prints(" py::inner:a.py ");
}

#[test]
fn an_old_python_is_told_that_it_has_no_switch() {
    let mut recording = Recording::of(&["cycles"]);
    recording.map(7, CODE, 0x1000, "/gone/libpython3.11.so.1.0");
    recording.sample(Sample::at(7, CODE));

    let note = import(&Shell::new(), &recording).note("old-interpreter");
    assert!(note.text("message").contains("Python 3.11"), "{note}");
    assert!(note.text("fix").contains("3.12 or later"), "{note}");
}
