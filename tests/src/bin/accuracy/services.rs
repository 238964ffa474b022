//! The throughput that programs which wait all the time lose under tddrill, and under other tools.
//!
//! It needs PostgreSQL's programs, in the folder that `pg_config --bindir` or `PGBIN` names.

use crate::{Cli, mean};
use tests::Shell;

/// Each tool's name, its command up to the target, and its runs for each seed. The rates vary by a
/// tenth from run to run, so a small loss takes many.
const TOOLS: [(&str, &str, u32); 5] = [
    ("tddrill", "tddrill --timeout 60000 -o drill.jsonl", 15),
    ("tddrill as nobody", AS_NOBODY, 15),
    ("perf record -g", "perf record -q -g", 1),
    ("perf trace -s", "perf trace -s -o trace.txt", 1),
    ("strace -c -f", "strace -q -c -f -o strace.txt", 1),
];

const AS_NOBODY: &str = "setpriv --reuid=nobody --regid=nogroup --clear-groups \
                         env HOME=db ./tddrill --timeout 60000 -o /dev/null";

/// PostgreSQL refuses to run as root. It listens on a socket in the scratch folder alone.
const START_SERVER: &str = r#"
as_nobody() { setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"; }
as_nobody "$PGBIN/initdb" -N -U bench -D db/data
as_nobody "$PGBIN/pg_ctl" -D db/data -l db/log -o "-c listen_addresses= -k $PWD/db" -w start
"$PGBIN/pgbench" -i -s 5 -h "$PWD/db" -U bench postgres
"#;
const PGBENCH: &str = r#""$PGBIN/pgbench" -n -S -c 4 -T 2 -h "$PWD/db" -U bench postgres |
    sed -n 's/^tps = \([0-9.]*\).*/\1/p' >rate"#;

pub fn print(cli: &Cli) {
    let shell = Shell::with_tools(&cli.tools).peers();
    let folder = shell
        .run(r#"printf %s "${PGBIN:-$(pg_config --bindir)}""#)
        .ok()
        .stdout;
    let shell = shell.env("PGBIN", folder);
    shell.compile(
        "ping-pong",
        include_str!("../../../fixtures/ping_pong.c"),
        &[],
    );

    // The tools' own folder may be closed to other users.
    let for_nobody = "mkdir db && chown nobody db && chmod 777 . && cp $(command -v tddrill) .";
    shell.run(for_nobody).ok();

    let names = TOOLS.map(|(name, ..)| name);
    println!(
        "| Throughput lost | {} |\n|---|{}",
        names.join(" | "),
        "--:|".repeat(names.len())
    );

    // On one CPU the two processes run at a steady rate, which moves with the scheduler otherwise.
    let ping_pong = "taskset -c 0 ./ping-pong 1 rate";
    print_row(cli, &shell, "A pipe's ping-pong", ping_pong, |tool| {
        format!("{tool} -- {ping_pong}")
    });

    shell.run(&format!("set -e; {START_SERVER}")).ok();
    let postmaster = shell
        .read("db/data/postmaster.pid")
        .lines()
        .next()
        .unwrap()
        .to_owned();
    print_row(
        cli,
        &shell,
        "pgbench, by the postmaster's pid",
        PGBENCH,
        |tool| {
            format!("timeout 9 {tool} -p {postmaster} & sleep 0.3; {PGBENCH}; kill -INT $!; wait")
        },
    );
    shell.run(&format!("kill -QUIT {postmaster}")).ok();
}

/// Prints each tool's mean loss, with its standard error. Each run lies between two of the workload
/// alone, which takes out the machine's drift.
fn print_row(cli: &Cli, shell: &Shell, name: &str, alone: &str, under: impl Fn(&str) -> String) {
    let rate = |script: &str| {
        let output = shell.run(&format!("rm -f rate; {script}"));
        shell
            .read("rate")
            .trim()
            .parse::<f64>()
            .unwrap_or_else(|_| panic!("{script}: {output}"))
    };

    let mut before = rate(alone);
    let cells = TOOLS.map(|(_, tool, runs)| {
        let mut losses = Vec::new();
        for _ in 0..runs * cli.seeds {
            let observed = rate(&under(tool));
            let after = rate(alone);
            losses.push(100.0 * (1.0 - 2.0 * observed / (before + after)));
            before = after;
        }

        let loss = mean(losses.iter().copied());
        let variance = mean(losses.iter().map(|it| (it - loss).powi(2)));
        let error = (variance / (losses.len() - 1) as f64).sqrt();
        format!("{loss:.1}% ±{error:.1}")
    });
    println!("| {name} | {} |", cells.join(" | "));
}
