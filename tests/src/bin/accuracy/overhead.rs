//! What our scheduler costs a workload on this machine's own kernel, with software events in place of a Sapphire
//! Rapids' six levels.

use crate::{Cli, mean, median};
use tests::{Output, Shell, Values, stand_in};

/// Prints the share of its CPUs' time in which it made progress. That varies far less than the speed of a loop.
const WORKLOAD: &str = r#"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
static pthread_barrier_t start;
static long end, useful;
static long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
static void *work(void *unused) {
    long own = 0;
    pthread_barrier_wait(&start);
    for (long last = now(), next; (next = now()) < end; last = next)
        if (next - last < 500 && last > end - 2000000000) own += next - last;
    __atomic_add_fetch(&useful, own, __ATOMIC_RELAXED);
    return unused;
}
int main(int argc, char **argv) {
    long n = atoi(argv[1]), cpus = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t threads[n];
    pthread_barrier_init(&start, NULL, n + 1);
    for (int i = 0; i < n; i++) pthread_create(&threads[i], NULL, work, NULL);
    end = now() + 2200000000;
    pthread_barrier_wait(&start);
    for (int i = 0; i < n; i++) pthread_join(threads[i], NULL);
    fprintf(fopen(argv[2], "w"), "%f", useful / 2e9 / (n < cpus ? n : cpus));
}
"#;

pub fn print(cli: &Cli) {
    let shell = Shell::with_tools(&cli.tools);
    let (program, result) = (shell.compile("work", WORKLOAD, &[]), shell.path("result"));
    let host = stand_in::sapphire_rapids(&shell);

    println!(
        "| Threads | `tdstat -l6` | `tddrill` | `tddrill` without counters |
|--:|--:|--:|--:|"
    );
    for threads in ["1", "2", "64", "1000"] {
        let command = [
            "--",
            program.to_str().unwrap(),
            threads,
            result.to_str().unwrap(),
        ];
        let progress = || shell.read("result").parse::<f64>().unwrap();
        let runs: [&dyn Fn() -> Output; 3] = [
            &|| host.run(tdstat::run, &[&["-l6"][..], &command].concat()),
            &|| host.run(tddrill::run, &command),
            &|| shell.exec(&[&["tddrill", "--software"][..], &command].concat()),
        ];

        let mut slowdowns = runs.map(|_| Vec::new());
        for _ in 0..cli.seeds {
            shell.exec(&command[1..]).ok();
            let alone = progress();
            for (run, slowdowns) in runs.iter().zip(&mut slowdowns) {
                run().ok();
                slowdowns.push(100.0 * (alone / progress() - 1.0));
            }
        }
        let cells = slowdowns.map(|slowdowns| format!("{:.2}%", median(slowdowns)));
        println!("| {threads} | {} |", cells.join(" | "));
    }

    println!(
        "\n| Under vpmu, `spin 2` | Opens | Reads a second | Ioctls a second |\n|---|--:|--:|--:|"
    );
    let shell = shell.on("spr", "dram-latency").peers().catalog().logged();
    for tool in [
        "tdstat -l6 --",
        "perf stat -M TopdownL1,TopdownL2,TopdownL3,TopdownL4,TopdownL5,TopdownL6",
    ] {
        shell.run(&format!("{tool} spin 2")).ok();
        let [opens, reads, ioctls] = ["open", "read", "ioctl"]
            .map(|call| mean(shell.log("totals").iter().map(|log| log.number(call))));
        println!(
            "| {} | {opens} | {:.0} | {:.0} |",
            tool.split(" -").next().unwrap(),
            reads / 2.0,
            ioctls / 2.0
        );
    }
}
