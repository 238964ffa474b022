//! `-l`, `--nodes` and `-M`, on perf's files and on saved runs.

use super::{TOPDOWN, csv, import, import_spr};
use tests::Values;

fn saved() -> String {
    import_spr(csv("1.000000000,", &TOPDOWN)).ok().stdout
}

#[test]
fn a_saved_run_is_narrowed_as_the_file_that_it_came_from_is() {
    for options in [
        "-l1",
        "--nodes -Memory_Bound",
        "-l1 --nodes Fetch_Latency",
        "-M TopdownL1",
        "-M tma_memory_bound",
    ] {
        let direct = import(
            &format!("--model spr {options}"),
            csv("1.000000000,", &TOPDOWN),
        )
        .ok();
        let narrowed = import(options, saved()).ok();
        assert_eq!(narrowed.all("node"), direct.all("node"), "{options}");
        for field in ["path", "value", "verdict", "advice"] {
            assert_eq!(
                narrowed.first("finding")[field],
                direct.first("finding")[field],
                "{options}"
            );
        }
    }
    assert_eq!(
        import("-l1", saved()).first("finding").texts("path"),
        ["Backend_Bound"]
    );
}

#[test]
fn a_name_that_a_saved_run_lacks_is_an_error() {
    import("-M IPC", saved())
        .exits(2)
        .says("file has no node or metric `IPC`");
    import("--nodes Memory_Bond", saved())
        .exits(2)
        .says("the nearest: Memory_Bound");
}

#[test]
fn a_gate_sees_its_node_whatever_the_level() {
    import("-l1 --fail-if 'Memory_Bound > 50'", saved()).exits(1);
}

#[test]
fn only_a_list_of_metrics_leaves_out_the_others() {
    let value = |name| {
        format!("{{\"type\":\"value\",\"name\":\"{name}\",\"scope\":\"all\",\"value\":1}}\n")
    };
    let file = saved().replace(
        r#"{"type":"run""#,
        &(value("IPC") + &value("CPI") + r#"{"type":"run""#),
    );
    assert_eq!(
        import("-l1", &file).ok().column("value", "name"),
        ["IPC", "CPI"]
    );
    assert_eq!(
        import("-M ipc", &file).ok().column("value", "name"),
        ["IPC"]
    );
}
