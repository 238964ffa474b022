//! The throughput that programs which wait all the time lose under tddrill, and under other tools.
//!
//! It needs PostgreSQL's programs, in the folder that `pg_config --bindir` or `PGBIN` names.

use crate::{Cli, median};
use tests::Shell;

/// Each tool's name, and its command up to the target.
const TOOLS: [(&str, &str); 4] = [
    ("tddrill", "tddrill --timeout 60000 -o drill.jsonl"),
    ("perf record -g", "perf record -q -g"),
    ("perf trace -s", "perf trace -s -o trace.txt"),
    ("strace -c -f", "strace -q -c -f -o strace.txt"),
];

/// PostgreSQL refuses to run as root. It listens on a socket in the scratch folder alone.
const START_SERVER: &str = r#"
mkdir db && chmod 755 . && chown nobody db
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

    let names = TOOLS.map(|(name, _)| name);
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
        |tool| format!("timeout -s INT 3.5 {tool} -p {postmaster} & sleep 1; {PGBENCH}; wait"),
    );
    shell.run(&format!("kill -QUIT {postmaster}")).ok();
}

/// Runs the workload alone and under each tool in turn, and prints the median losses.
fn print_row(cli: &Cli, shell: &Shell, name: &str, alone: &str, under: impl Fn(&str) -> String) {
    let rate = |script: &str| {
        let output = shell.run(&format!("rm -f rate; {script}"));
        shell
            .read("rate")
            .trim()
            .parse::<f64>()
            .unwrap_or_else(|_| panic!("{script}: {output}"))
    };

    let mut losses = TOOLS.map(|_| Vec::new());
    for _ in 0..cli.seeds {
        let undisturbed = rate(alone);
        for ((_, tool), losses) in TOOLS.iter().zip(&mut losses) {
            losses.push(100.0 * (1.0 - rate(&under(tool)) / undisturbed));
        }
    }
    println!(
        "| {name} | {} |",
        losses
            .map(|losses| format!("{:.1}%", median(losses)))
            .join(" | ")
    );
}
