//! `tdstat` and `tddrill` on live targets.

use crate::{job::Job, listing::EMPTY_CACHE};

const TWELVE: &str = "cycles,instructions,branches,branch-misses,cache-references,cache-misses,l2_rqsts.miss,\
    mem_load_retired.l1_miss,mem_load_retired.l2_miss,mem_load_retired.l3_miss,uops_issued.any,page-faults";

pub fn jobs() -> Vec<Job> {
    [starting(), formats(), targets()]
        .into_iter()
        .flatten()
        .collect()
}

fn levels(depth: usize) -> String {
    (1..=depth)
        .map(|level| format!("TopdownL{level}"))
        .collect::<Vec<_>>()
        .join(",")
}

fn stat(name: &str, ours: &str, perf: &str) -> Job {
    Job::new(name, format!("tdstat {ours}")).peer(format!("perf stat {perf}"))
}

fn tree(name: &str, depth: usize) -> Job {
    let job = stat(
        name,
        &format!("-l{depth} -- true"),
        &format!("-M {} true", levels(depth)),
    );
    job.peer(format!("toplev -l{depth} true"))
        .on("spr")
        .catalog()
        .target(5.0)
}

fn starting() -> Vec<Job> {
    let event = |name: &str, event: &str| {
        stat(
            name,
            &format!("-e {event} -- true"),
            &format!("-e {event} true"),
        )
    };
    vec![
        stat("tdstat, built-in model", "-- true", "-M TopdownL1 true").on("spr"),
        stat("tdstat, this machine", "-- true", "true"),
        event("tdstat -e task-clock, this machine", "task-clock"),
        event("tdstat -e cycles", "cycles")
            .on("spr")
            .catalog()
            .target(3.0),
        event("tdstat -e VENDOR_EVENT", "br_misp_retired.all_branches")
            .on("spr")
            .catalog()
            .target(3.0),
        event("tdstat -e, twelve events", TWELVE)
            .on("spr")
            .catalog()
            .target(3.0),
        event("tdstat -e cycles, Arm", "cycles")
            .on("neoverse-v2")
            .catalog()
            .target(3.0),
        stat(
            "tdstat -e UNCORE_EVENT",
            "-a -e unc_m_cas_count.rd -- true",
            "-a -e unc_m_cas_count.rd true",
        )
        .on("spr")
        .catalog(),
        stat(
            "tdstat -M IPC",
            "-M IPC -- true",
            "-M tma_info_thread_ipc true",
        )
        .on("spr")
        .catalog(),
        tree("tdstat -l3", 3),
        tree("tdstat -l3, Skylake", 3).on("skx"),
        tree("tdstat -l3, Ice Lake", 3).on("icx"),
        tree("tdstat -l3, hybrid", 3).on("adl"),
        tree("tdstat -l6", 6),
        tree("tdstat -l6, Skylake", 6).on("skx"),
        tree("tdstat -l6, Ice Lake", 6).on("icx"),
        tree("tdstat -l6, hybrid", 6).on("adl"),
        Job::new(
            "tdstat -l3 --no-multiplex",
            "tdstat -l3 --no-multiplex -- true",
        )
        .peer("toplev -l3 --no-multiplex true")
        .on("spr")
        .catalog(),
        tree("tdstat -l6, cold cache", 6)
            .before_each(EMPTY_CACHE)
            .target(2.0),
        stat(
            "tdstat -l2, AMD",
            "-l2 -- true",
            "-M PipelineL1,PipelineL2 true",
        )
        .on("zen5")
        .catalog(),
        stat(
            "tdstat -r 100, less the workload",
            "-r 100 -e cycles -- true",
            "-r 100 -e cycles true",
        )
        .on("spr")
        .less("true", 100)
        .target(1.0),
        Job::new("tddrill", "tddrill -- spin 0.3")
            .peer("toplev --drilldown spin 0.3")
            .on("spr")
            .catalog(),
    ]
}

fn formats() -> Vec<Job> {
    let format = |(format, perf): (&str, &str)| {
        let (ours, perf) = (
            format!("-l3 --format {format} -- true"),
            format!("{perf} -M {} true", levels(3)),
        );
        stat(&format!("tdstat -l3, {format}"), &ours, &perf)
            .on("spr")
            .catalog()
            .target(5.0)
    };
    [
        ("text", ""),
        ("csv", "-x,"),
        ("html", ""),
        ("prometheus", ""),
    ]
    .map(format)
    .into()
}

fn targets() -> Vec<Job> {
    let two_levels = |name: &str, target: &str| {
        stat(
            name,
            &format!("-l2 {target}"),
            &format!("-M {} {target}", levels(2)),
        )
        .on("icx")
        .catalog()
    };
    let asleep = |job: Job, threads: usize| {
        let job = job.setup(|shell| {
            shell.compile(
                "sleepers",
                include_str!("../../../fixtures/sleepers.c"),
                &[],
            );
            shell.compile("opens", include_str!("../../../fixtures/opens.c"), &[]);
        });
        job.beside(&format!("./sleepers {threads}"))
    };
    let attached = |name: &str, threads: usize, options: &str| {
        asleep(
            two_levels(name, &format!("-p {{pid}} {options} -- true")).on("spr"),
            threads,
        )
    };
    vec![
        attached("tdstat -l2 -p", 1, ""),
        asleep(two_levels("tdstat -l2 -t", "-t {pid} -- true"), 10),
        attached("tdstat -l2 -p, 100 threads", 100, ""),
        attached("tdstat -l2 -p, 1,000 threads", 1000, "").gross(),
        attached(
            "tdstat -l2 -p, 1,000 threads, less the opens that any tool needs",
            1000,
            "",
        )
        .less("./opens {pid}", 1),
        attached(
            "tdstat -l2 -p --per-thread, 1,000 threads",
            1000,
            "--per-thread",
        ),
        asleep(
            stat(
                "tdstat -p, 1,000 threads, this machine",
                "-p {pid} -- true",
                "-p {pid} true",
            ),
            1000,
        ),
        two_levels("tdstat -l2 -C", "-C 0-3 -- true"),
        two_levels("tdstat -l2 -a, 144 CPUs", "-a -- true"),
        stat(
            "tdstat -l2 -G, 144 CPUs",
            "-l2 -G / -- true",
            &format!("-M {} -a --for-each-cgroup / true", levels(2)),
        )
        .on("icx")
        .catalog(),
        stat("tdstat -a, this machine", "-a -- true", "-a true"),
        two_levels(
            "tdstat -l2 -a --per-socket, 144 CPUs",
            "-a --per-socket -- true",
        ),
        two_levels("tdstat -l2 -a -A, 144 CPUs", "-a -A -- true"),
        stat(
            "tdstat -l6 -C, 32 CPUs",
            "-l6 -C 0-31 -- true",
            &format!("-M {} -C 0-31 true", levels(6)),
        )
        .on("icx")
        .catalog(),
        two_levels(
            "tdstat -l2 -a --per-core, 144 CPUs",
            "-a --per-core -- true",
        ),
        two_levels(
            "tdstat -l2 -a -A -I 100, 144 CPUs",
            "-a -A -I 100 -- sleep 2",
        )
        .by_cpu_time()
        .target(3.0),
    ]
}
