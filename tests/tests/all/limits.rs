//! Each limit that the docs state, under a cap on memory and on CPU time.

use tests::{Output, Shell};

/// Each thread's arena would count against the cap, although it is hardly used.
fn capped(script: &str) -> Output {
    Shell::new().env("MALLOC_ARENA_MAX", "1").run(&format!("ulimit -v 1000000 -t 30; {script}"))
}

#[test]
fn an_import_is_refused_at_each_limit() {
    let refuses =
        |source: &str, limit| capped(&format!("tdstat --model spr --import <({source})")).exits(2).says(limit);
    refuses("cat /dev/zero", "line 1: the line is longer than the limit of 1 MiB");
    refuses("seq -f '1,,event.n%.0f,1,100.00,,' inf", "limit of 20000 different events");
    let wide = "seq -f 'CPU0,1,,event.n%.0f,1,100.00,,' 10000; seq -f 'CPU%.0f,1,,event.n10000,1,100.00,,' inf";
    refuses(wide, "limit of 2000000 counts");
}

#[test]
fn every_reader_of_records_refuses_at_each_limit() {
    let sources = [
        ("cat /dev/zero", "limit of 16 MiB"),
        (r#"printf '{"type":"note","a":'; printf '[%.0s' {1..10000}; echo"#, "recursion limit"),
        (r#"printf '{"type":"finding","path":['; printf '"a",%.0s' {1..32}; echo '"a"]}'"#, "limit of 32 levels"),
    ];
    for tool in
        ["tdstat --import -", "evgen --machine /dev/stdin -l1", "evgen", "tdstat -e - -- true", "tdsample -- true"]
    {
        for (source, limit) in sources {
            let first = r#"echo '{"type":"note","v":1,"code":"a","message":""}'"#;
            capped(&format!("{tool} < <({first}; {source})")).exits(2).says("line 2").says(limit);
        }
    }
}

#[test]
fn an_event_list_and_a_condition_are_refused_at_their_limits() {
    let list =
        r#"printf '{"type":"finding","path":[],"sample_events":["'; printf 'cycles,%.0s' {1..150000}; echo 'cs"]}'"#;
    capped(&format!("evgen --model spr < <({list})")).exits(2).says("at most 1 MiB");
    capped("evgen --model spr $(printf 'r%x ' {1..25000})").exits(2).says("limit of 20000");
    capped(r#"tdstat --fail-if "$(printf '(%.0s' {1..100000})" -- true"#)
        .exits(2)
        .says("more than 200 operations deep");
}

#[test]
fn the_most_events_that_are_allowed_take_no_long_time() {
    let file = "seq -f '1.000000000,1,,event.n%.0f,1,100.00,,' 20000";
    capped(&format!("tdstat --model spr --format text --import <({file})")).ok().prints("event.n20000");
}
