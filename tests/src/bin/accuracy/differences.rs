//! How often `tdsample --baseline` names the one of ten functions that a rebuild made 30% slower,
//! and names none after a rebuild that changed nothing.

use crate::{
    Cli,
    trials::{Tally, beside_neighbours, rate},
};
use serde_json::{Value, json};
use tests::Shell;

/// Each function takes about 100 ms in all, in `ROUNDS` pieces.
const TEN_FUNCTIONS: &str = r#"
#define FUNCTION(n) __attribute__((noinline)) void f##n(void) { \
    volatile unsigned long x = n; \
    for (long i = 0; i < (n == SLOWER ? 130000000 : 100000000) / ROUNDS; i++) \
        x = x * 6364136223846793005UL + 1; \
}
FUNCTION(0) FUNCTION(1) FUNCTION(2) FUNCTION(3) FUNCTION(4)
FUNCTION(5) FUNCTION(6) FUNCTION(7) FUNCTION(8) FUNCTION(9)
int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        f0(); f1(); f2(); f3(); f4(); f5(); f6(); f7(); f8(); f9();
    }
}"#;

pub fn print(cli: &Cli) {
    let mut tally = Tally::open(cli, "differences");
    let shell = Shell::with_tools(&cli.tools);
    beside_neighbours(cli, || {
        for _ in 0..cli.trials.unwrap_or(20) {
            tally.add(trial(&shell, tally.trials.len()));
        }
    });

    let trials = Vec::from_iter(&tally.trials);
    println!(
        "| The slower function is named first | An unchanged pair names nothing |\n|--:|--:|\n\
         | {} | {} |",
        rate(&trials, "named_first"),
        rate(&trials, "named_nothing")
    );
}

fn trial(shell: &Shell, number: usize) -> Value {
    let slower = number % 10;
    let rounds = format!("-DROUNDS={}", [1, 20, 200][number % 3]);
    for (name, slower) in [("old", 10), ("same", 10), ("new", slower)] {
        shell.compile(
            name,
            TEN_FUNCTIONS,
            &[&rounds, &format!("-DSLOWER={slower}")],
        );
    }

    shell.run("tdsample -o old.jsonl -- ./old").ok();
    let [new, same] = ["new", "same"].map(|program| {
        let script = format!("tdsample --baseline old.jsonl -- ./{program}");
        shell.run(&script).ok().all("change")
    });
    json!({
        "named_first": new[0]["symbol"] == format!("f{slower}") && new[0]["significant"] == true,
        "named_nothing": same.iter().all(|change| change["significant"] == false),
    })
}
