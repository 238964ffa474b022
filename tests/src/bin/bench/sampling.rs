//! `tdsample`, on recordings and live.

use crate::{job::Job, listing::EMPTY_CACHE};
use std::{cell::LazyCell, fs, os::unix::fs::symlink, rc::Rc};
use tests::{Shell, material};

/// Keeps the interpreter, libc, zlib and the kernel busy for the CPU seconds of its argument.
const SCRIPT: &str = r#"
import json, re, sys, time, zlib
rows = [{str(i): [str(j) * 5 for j in range(20)]} for i in range(500)]
while time.process_time() < float(sys.argv[1]):
    text = json.dumps(rows)
    json.loads(text), re.findall(r"(\d)\1+", text), zlib.compress(text.encode()), sorted(text), open(__file__).read()
"#;

/// Does a fixed amount of work at the ends of many call paths, and writes down how long that took.
const CALLS: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
void step(unsigned path);
#define STEP(name) __attribute__((noinline)) void name(unsigned path) { step(path / 3); asm(""); }
STEP(left) STEP(middle) STEP(right)
__attribute__((noinline)) void step(unsigned path) {
    if (!path) for (volatile int i = 0; i < 20000; i++) {}
    else (path % 3 == 0 ? left : path % 3 == 1 ? middle : right)(path);
    asm("");
}
int main(int argc, char **argv) {
    double start = now();
    for (int i = 0; argc > 1 ? now() - start < atof(argv[1]) : i < 50000; i++) step(rand() % 6561);
    fprintf(fopen("elapsed.txt", "w"), "%f", now() - start);
}"#;

/// Keeps Ceph's library busy. Debian's `librados2-dbg` has 95 MB of compressed debug information for it.
const RADOS: &str = r#"
import ctypes, time
rados = ctypes.CDLL("librados.so.2")
while time.process_time() < 3:
    cluster = ctypes.c_void_p()
    rados.rados_create(ctypes.byref(cluster), None)
    rados.rados_shutdown(cluster)
"#;

/// Drops the recording, and nothing else, from the page cache.
const EVICT: &str = "sync perf.data && dd if=perf.data iflag=nocache count=0";

/// It is made when the first job needs it. The shell that made it keeps its binaries.
type Recording = Rc<LazyCell<Shell, Box<dyn FnOnce() -> Shell>>>;

fn workloads(shell: &Shell) {
    shell.write("work.py", SCRIPT);
    shell.write("rados.py", RADOS);
    shell.compile("calls", CALLS, &["-fno-omit-frame-pointer"]);
}

fn recording(options: &'static str) -> Recording {
    Rc::new(LazyCell::new(Box::new(move || {
        let shell = Shell::without_tools().peers();
        workloads(&shell);
        shell
            .run(&format!("perf record -e cpu-clock -o perf.data {options}"))
            .ok();
        shell
    })))
}

pub fn jobs() -> Vec<Job> {
    [imports(), branches(), live()]
        .into_iter()
        .flatten()
        .collect()
}

fn imports() -> Vec<Job> {
    const FLAT: &str = "report --stdio --no-children -g none";
    let python = recording("-g -F 25000 python3 work.py 6.4");
    let python_tenfold = recording("-g -F 50000 python3 work.py 32");
    let compiled = recording("-g -F 25000 ./calls 6.4");
    let compressed = recording("-g -z -F 25000 python3 work.py 6.4");
    let stack_copies = recording("--call-graph dwarf python3 work.py 1");
    let stripped = recording("-g -F 25000 /usr/bin/python3 work.py 6.4");
    let stripped_stack_copies = recording("--call-graph dwarf /usr/bin/python3 work.py 6.4");
    let gigabyte = recording("--call-graph dwarf -F 20000 -m 4096 python3 work.py 6.4");
    let build = recording("-g sh -c 'for i in $(seq 100); do cc -O2 -c calls.c; done'");
    let all_cpus = recording("-a -g python3 work.py 2");
    let no_chains = recording("-F 25000 python3 work.py 6.4");
    let large_debug = recording("sh -c 'dpkg -s librados2-dbg && python3 rados.py'");
    let tiny = recording("true");
    let piped = recording("-g -F 20000 -o - python3 work.py 2 >perf.data");
    let job = |name: &str, recording: &Recording, ours: &str, perf: &str| {
        let recording = recording.clone();
        Job::new(
            format!("tdsample --import, {name}"),
            format!("tdsample --import perf.data {ours}"),
        )
        .peer(format!("perf {perf}"))
        .setup(move |shell| symlink(recording.path("perf.data"), shell.path("perf.data")).unwrap())
    };
    let flat =
        |name: &str, recording| job(&format!("flat, {name}"), recording, "--format text", FLAT);
    let stacks = |name: &str, recording, ours: &str| job(name, recording, ours, "report --stdio");
    let folded = |name: &str, recording| {
        stacks(&format!("folded, {name}"), recording, "--format folded").target(10.0)
    };
    // samply's file has addresses, which it names only when the file is viewed. Ours has the names.
    let firefox = |name: &str, recording| {
        job(name, recording, "-o ours.firefox.json", "script").peer("samply import -s perf.data")
    };
    vec![
        flat("160,000 samples", &python),
        flat("1,600,000 samples", &python_tenfold),
        flat("a C program", &compiled),
        flat("compressed", &compressed),
        flat("DWARF stacks", &stack_copies),
        flat("1 GB of DWARF stacks", &gigabyte),
        flat("1 GB of DWARF stacks, cold cache", &gigabyte).before_each(EMPTY_CACHE),
        job("JSON, 1 GB of DWARF stacks", &gigabyte, "--json", FLAT),
        flat("1 GB from the disk", &gigabyte)
            .before_each(EVICT)
            .gross(),
        flat("1 GB from the disk, beside cat", &gigabyte)
            .peer("cat perf.data")
            .before_each(EVICT)
            .gross(),
        flat("95 MB of debug information, cold cache", &large_debug)
            .before_each(EMPTY_CACHE)
            .target(1.0),
        job(
            "JSON, 95 MB of debug information, cold cache",
            &large_debug,
            "--json",
            FLAT,
        )
        .before_each(EMPTY_CACHE)
        .target(1.0),
        job(
            "all inlined calls in 95 MB of debug information",
            &large_debug,
            "--json -v",
            "report --stdio --sort srcline",
        )
        .target(1.0),
        flat("a build", &build),
        flat("all CPUs", &all_cpus),
        flat("a tiny recording", &tiny),
        flat("the pipe form", &piped),
        flat("cold cache", &python).before_each(EMPTY_CACHE),
        job("JSON with all lines", &python, "--json", FLAT),
        job("HTML", &python, "--format html", FLAT),
        folded("160,000 samples", &python),
        folded("1,600,000 samples", &python_tenfold),
        folded("a C program", &compiled),
        folded("DWARF stacks", &stack_copies),
        folded("a build", &build),
        folded("no call chains", &no_chains),
        folded("cold cache", &python).before_each(EMPTY_CACHE),
        stacks("flame graph", &python, "--format svg"),
        stacks("pprof", &python, "--format pprof"),
        firefox("Firefox profiler", &stripped)
            .without_debug_files()
            .target(5.0),
        firefox("Firefox profiler, DWARF stacks", &stripped_stack_copies)
            .without_debug_files()
            .target(3.0),
        firefox("Firefox profiler, with inlined calls", &python),
        firefox(
            "Firefox profiler, DWARF stacks with inlined calls",
            &stack_copies,
        ),
        job(
            "annotated",
            &compiled,
            "--format text --annotate step",
            "annotate --stdio -s step",
        ),
    ]
}

fn branches() -> Vec<Job> {
    let job = |name: &str| {
        let ours = "tdsample -b --import perf.data --format text";
        Job::new(format!("tdsample --import, branches, {name}"), ours)
            .peer("perf report -b --stdio -g none")
            .target(5.0)
    };
    vec![
        job("a real recording").setup(|shell| {
            let file = material("recordings/branches/snb-lbr-callgraph.perf.data");
            fs::copy(file, shell.path("perf.data")).unwrap();
        }),
        // The host need have no branch records, so these come from an emulated CPU.
        job("Python").setup(|shell| {
            let emulated = Shell::without_tools().on_silicon("spr");
            let emulated = emulated.options(&["--cpus", "2"]).peers();
            emulated.write("work.py", SCRIPT);
            let record = "perf record -b -e branches:u -c 5003 -m 4096 python3 work.py 0.3";
            emulated.run(record).ok();
            fs::copy(emulated.path("perf.data"), shell.path("perf.data")).unwrap();
        }),
    ]
}

fn live() -> Vec<Job> {
    let report = "perf report --stdio --no-children -g none";
    // It fails if any sample is lost.
    let slowdown = |name: &str, options: &str| {
        let ours = format!(
            r#"tdsample -e cpu-clock {options} -- ./calls | grep -c '"profile".*"lost":0,'"#
        );
        let job = Job::new(format!("the workload's own time, {name}"), ours).setup(workloads);
        job.peer(format!("perf record -e cpu-clock {options} ./calls"))
            .by_own_clock()
            .target(0.97)
    };
    vec![
        Job::new("tdsample -- true", "tdsample -- true")
            .peer(format!("perf record true && {report}")),
        Job::new(
            "tdsample -o FILE.data -- true",
            "tdsample -o run.data -- true",
        )
        .peer("perf record true"),
        Job::new(
            "tdsample -e VENDOR_EVENT",
            "tdsample -e br_misp_retired.all_branches -o run.data -- true",
        )
        .peer("perf record -e br_misp_retired.all_branches:pp true")
        .on("spr")
        .catalog(),
        slowdown("4 kHz", "-F 4000"),
        slowdown("20 kHz with stacks", "-F 20000 -g"),
    ]
}
