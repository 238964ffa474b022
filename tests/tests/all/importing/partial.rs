//! Files that hold only a part of what a figure needs.

use super::{TOPDOWN, csv, import, import_spr};
use serde_json::json;
use tests::Values;

#[test]
fn an_ipc_is_of_one_mode() {
    let text = |counts: &[(&str, u64)]| {
        import("--model spr --format text", csv("", counts))
            .ok()
            .stdout
    };
    let both = text(&[
        ("cycles:u", 100),
        ("cycles:k", 400),
        ("instructions:u", 300),
        ("cpu/instructions/k", 100),
    ]);
    let ipcs: Vec<_> = both
        .lines()
        .filter_map(|line| Some(line.split_once("IPC ")?.1))
        .collect();
    assert_eq!(ipcs, ["3.00", "0.25"], "{both}");
    assert!(!text(&[("cycles:k", 400), ("instructions:u", 300)]).contains("IPC"));
    let of_core = csv(
        "CPU0,",
        &[("cpu/event=0x3c,percore=1/", 400), ("instructions", 300)],
    );
    assert!(
        !import("--model spr --format text", of_core)
            .ok()
            .prints("300")
            .stdout
            .contains("IPC")
    );
}

#[test]
fn the_duration_comes_from_any_scope() {
    for file in [
        "S0,1,2000000000,ns,duration_time,1,100.00,,\n",
        "S0,4,8000000000,ns,duration_time,4,100.00,,\n",
        "2000000000,ns,tool/duration_time/,1,100.00,,\n",
        "S0,4.0,8000000000.0,ns,duration_time,4000.0,100.0,,\n",
        "app-12,2000000000,ns,duration_time,1,100.00,,\n",
        "{\"socket\" : \"S0\", \"aggregate-number\" : 2, \"counter-value\" : \"4000000000.000000\", \"unit\" : \"ns\", \
         \"event\" : \"duration_time\", \"event-runtime\" : 1, \"pcnt-running\" : 100.00}\n",
    ] {
        assert_eq!(
            import_spr(file).ok().first("run").number("elapsed_s"),
            2.0,
            "{file}"
        );
    }
}

#[test]
fn a_node_without_its_parent_is_drawn_at_its_level() {
    let node = json!({"type": "node", "v": 1, "name": "LSD", "path": ["Frontend_Bound", "Fetch_Bandwidth", "LSD"],
        "level": 3, "pmu": "cpu", "scope": "all", "unit": "slots", "value": -0.01});
    let text = import("--format text", format!("{node}\n")).ok().stdout;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words.contains("Frontend_Bound - └─ Fetch_Bandwidth - └─ LSD 0.0%"),
        "{text}"
    );
}

#[test]
fn a_metric_that_the_counts_do_not_give_is_named() {
    let note = import("--model spr -M IPC", csv("", &TOPDOWN))
        .ok()
        .note("counts-only");
    assert!(
        note.text("message").contains("IPC cannot") && note.text("fix").contains("evgen -M IPC"),
        "{note}"
    );
}
