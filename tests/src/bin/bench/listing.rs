//! `pmu-list` and `evgen`.

use crate::job::Job;

pub const EMPTY_CACHE: &str = "rm -rf home/.cache/tdtools";
const EVENT: &str = "br_misp_retired.all_branches";

pub fn jobs() -> Vec<Job> {
    let list = |name: &str, ours: &str, perf: &str| {
        Job::new(name, format!("pmu-list {ours}"))
            .peer(format!("perf list {perf}"))
            .on("spr")
            .catalog()
            .target(5.0)
    };
    let encode = |name: &str| {
        let peer = format!("ocperf --print stat -e {EVENT} true");
        Job::new(name, format!("evgen --perf {EVENT}"))
            .peer(peer)
            .on("spr")
            .catalog()
            .target(20.0)
    };
    vec![
        list("pmu-list, text", "--format text", ""),
        list("pmu-list, JSON", "--json", "--json"),
        list("pmu-list, hybrid", "--format text", "").on("adl"),
        list("pmu-list, AMD", "--format text", "").on("zen5"),
        list("pmu-list, Skylake", "--format text", "").on("skx"),
        list("pmu-list WORD", "--format text mispredict", "mispredict"),
        list("pmu-list GLOB", "--format text l2_rqsts.*", "l2_rqsts.*"),
        list("pmu-list --metrics", "--format text --metrics", "metric").target(2.0),
        list("pmu-list, cold cache", "--format text", "")
            .before_each(EMPTY_CACHE)
            .target(2.0),
        list("pmu-list, cold cache, Skylake", "--format text", "")
            .on("skx")
            .before_each(EMPTY_CACHE)
            .target(2.0),
        list("pmu-list, cold cache, hybrid", "--format text", "")
            .on("adl")
            .before_each(EMPTY_CACHE)
            .target(2.0),
        encode("evgen --perf EVENT"),
        encode("evgen --perf EVENT, hybrid").on("adl"),
        Job::new(
            "evgen --sample --perf EVENT",
            format!("evgen --sample --perf {EVENT}"),
        )
        .peer(format!("ocperf --print record -e {EVENT}:pp true"))
        .on("spr")
        .catalog(),
        encode("evgen --perf EVENT, cold cache")
            .before_each(EMPTY_CACHE)
            .target(2.0),
        Job::new("evgen -l6 --perf", "evgen -l6 --perf")
            .peer("toplev -l6 --print true")
            .on("spr")
            .catalog(),
    ]
}
