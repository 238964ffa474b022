//! The CPU time of programs that start many short tasks, on this machine's own kernel.

use crate::{Cli, median};
use tests::{Output, Shell, stand_in};

/// Does the work that its first argument names, and writes the CPU time of all of it to a file.
const WORKLOAD: &str = r#"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
static void *nothing(void *unused) { return unused; }
static double cpu_s(int who) {
    struct rusage r;
    getrusage(who, &r);
    return r.ru_utime.tv_sec + r.ru_stime.tv_sec + (r.ru_utime.tv_usec + r.ru_stime.tv_usec) / 1e6;
}
int main(int argc, char **argv) {
    if (argv[1][0] == 's' && system("i=0; while [ $i -lt 1000 ]; do /bin/true; i=$((i+1)); done")) return 1;
    for (int i = 0; argv[1][0] == 't' && i < 3000; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, nothing, NULL);
        pthread_join(thread, NULL);
    }
    fprintf(fopen(argv[2], "w"), "%f", cpu_s(RUSAGE_SELF) + cpu_s(RUSAGE_CHILDREN));
}
"#;

pub fn print(cli: &Cli) {
    let shell = Shell::with_tools(&cli.tools);
    let (program, result) = (shell.compile("work", WORKLOAD, &[]), shell.path("result"));
    let host = stand_in::sapphire_rapids(&shell);
    let cpu_s = |run: &dyn Fn() -> Output| {
        run().ok();
        shell.read("result").parse::<f64>().unwrap()
    };

    println!("| Program | Alone | `tdstat -l6` | `tddrill` | `tddrill` without counters |");
    println!("|---|--:|--:|--:|--:|");
    for (work, name) in [
        ("shell", "1,000 times `/bin/true`"),
        ("threads", "3,000 empty threads"),
    ] {
        let command = [
            "--",
            program.to_str().unwrap(),
            work,
            result.to_str().unwrap(),
        ];
        let runs: [&dyn Fn() -> Output; 4] = [
            &|| shell.exec(&command[1..]),
            &|| host.run(tdstat::run, &[&["-l6"][..], &command].concat()),
            &|| host.run(tddrill::run, &command),
            &|| shell.exec(&[&["tddrill", "--software"][..], &command].concat()),
        ];

        let mut times = runs.map(|_| Vec::new());
        for _ in 0..cli.seeds {
            for (run, times) in runs.iter().zip(&mut times) {
                times.push(cpu_s(run));
            }
        }
        let [alone, measured @ ..] = times.map(median);
        let cells = measured.map(|time| format!("{:.2}", time / alone));
        println!("| {name} | {:.0} ms | {} |", 1e3 * alone, cells.join(" | "));
    }
}
