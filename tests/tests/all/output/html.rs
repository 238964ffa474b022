//! What the HTML file holds. `page` tests it in a browser.

use super::{SAMPLES, STORY, lines, orphan, render, small_tree, tree_and_profile};
use serde_json::json;
use tests::Output;

/// A name that would be markup, if it were not escaped.
pub const MARKUP: &str = "</script><img src=x>'&amp;";

/// Records of every kind that the page shows. Each name of the user's holds `name`.
pub fn everything(name: &str) -> String {
    let others = include_str!("sections.jsonl").replace("NAME", name);
    [&intervals(10), &others, STORY, SAMPLES].concat()
}

pub fn page(records: &str) -> Output {
    render(records, &["--format", "html"]).ok()
}

/// The trees of twelve CPUs that did the same work. The `odd` one retires more than the others.
pub fn cpus(odd: Option<u32>) -> String {
    let mut records = Vec::new();
    for cpu in 0..12 {
        let scope = format!("CPU{cpu}");
        let (name, retiring) = if odd == Some(cpu) {
            ("Retiring", 80.0)
        } else {
            ("Backend_Bound", 20.0)
        };
        for mut node in small_tree(None, &scope, retiring) {
            node["description"] = json!("What this node means");
            records.push(node);
        }
        records.push(
            json!({"type": "finding", "path": [name], "pmu": "cpu", "scope": scope,
            "value": 80, "verdict": "clear", "advice": ""}),
        );
    }
    lines(records)
}

pub fn intervals(count: u32) -> String {
    lines((1..=count).flat_map(|second| {
        small_tree(
            Some(second.into()),
            "all",
            if second <= count / 2 { 20.0 } else { 60.0 },
        )
    }))
}

#[test]
fn the_top_card_links_the_hottest_line_and_says_how_sure_it_is() {
    let output = render(&tree_and_profile(), &["--format", "html"]).ok();
    let places = [
        "<h1>./app",
        "<a href=\"#function0-0\">walk_list",
        "app.c:41",
        "Loads wait",
        "Its 95% interval is 61.3% to 63.7%",
        "<h2>Top-down tree",
        "<h2>Hotspots",
        "<h2>Counts and metrics",
    ]
    .map(|text| output.stdout.find(text));

    assert!(places.is_sorted() && places[0].is_some(), "{output}");
    assert!(!output.stdout.contains("find the lines"), "{output}");
}

#[test]
fn a_long_timeline_is_thinned_and_keeps_its_phases() {
    let [short, long] =
        [400, 6400].map(|count| render(&intervals(count), &["--format", "html"]).ok());
    assert!(long.stdout.len() < short.stdout.len() * 11 / 10);
    long.prints("<td>3200.000</td><td>80.0%</td><td>20.0%</td>")
        .prints("<td>3216.000</td><td>40.0%</td><td>60.0%</td>");
}

#[test]
fn a_timeline_stacks_level_1_alone() {
    let records = lines(
        [orphan(Some(1.0))]
            .into_iter()
            .chain(small_tree(Some(1.0), "all", 40.0)),
    );
    let output = render(&records, &["--format", "html"])
        .ok()
        .prints("<figcaption>LSD (cpu, level 3, %)");
    assert!(
        output.stdout.contains("<title>Retiring") && !output.stdout.contains("<title>LSD"),
        "{output}"
    );
}

#[test]
fn a_timeline_weighs_each_cpu_by_all_its_slots_whatever_nodes_it_has() {
    let retiring = |scope, value| small_tree(Some(1.0), scope, value)[1].clone();
    render(
        &lines([retiring("CPU0", 10.0), retiring("CPU1", 90.0)]),
        &["--format", "html"],
    )
    .prints("<td>50.0%</td>");
}

#[test]
fn an_interval_has_a_bottleneck_for_each_type_of_core() {
    let nodes = [
        ("cpu_atom", "Frontend_Bound"),
        ("cpu_core", "Backend_Bound"),
    ]
    .map(|(pmu, name)| {
        json!({"type": "node", "name": name, "path": [name], "level": 1, "pmu": pmu, "scope": "all",
            "time_s": 1, "value": 60, "unit": "slots", "amount": 600, "over_threshold": true})
    });
    page(&lines(nodes)).prints("<td>Frontend_Bound</td><td>Backend_Bound</td>");
}

#[test]
fn text_calls_a_change_slight_as_the_page_does_and_gives_a_lock_its_whole() {
    let lock = json!({"type": "finding", "path": ["Lock"], "pmu": "software", "scope": "all",
        "value": 62.5, "verdict": "clear", "advice": ""});
    let records = lines([lock]) + &everything("x");

    page(&records).prints("Lock, 62.5% of the threads");
    let text = render(&records, &["--format", "text"]).ok();
    let text = text
        .prints("Lock, 62.5% of the threads")
        .prints("-50.0% slight");
    assert!(
        text.stdout.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
}

#[test]
fn every_kind_of_result_has_a_section_and_names_stay_text() {
    let page = page(&everything(MARKUP)).stdout;
    let places = [
        "comparison",
        "waits",
        "tree",
        "timeline",
        "regions",
        "functions",
        "flame",
        "hotspots",
        "branches",
        "time",
        "counts",
        "notes",
    ]
    .map(|id| page.find(&format!("<section id=\"{id}\">")).expect(id));

    assert!(places.is_sorted(), "{page}");
    assert!(page.contains("<dt>30% of the time</dt>") && page.contains("<h3>Phases</h3>"));
    assert!(!page.contains("<img"), "{page}");
    assert_eq!(page.matches("</script>").count(), 1);

    for link in page.split("<a href=\"").skip(1) {
        let (target, _) = link.split_once('"').unwrap();
        let id = target.strip_prefix('#').expect(target);
        assert_eq!(page.matches(&format!(" id=\"{id}\"")).count(), 1, "{id}");
    }
}

#[test]
fn the_odd_cpu_comes_first_and_none_of_equal_ones_is_the_busiest() {
    let odd = page(&cpus(Some(7))).prints("11 of 12 have this verdict");
    let places = [">CPU7<", ">differs<", ">CPU0<"].map(|text| odd.stdout.find(text).expect(text));
    assert!(places.is_sorted(), "{odd}");

    let alike = page(&cpus(None)).prints("All 12 have this verdict").stdout;
    assert!(!alike.contains("busiest") && !alike.contains(">differs<"));
}

#[test]
fn a_description_is_written_once_and_old_files_get_the_built_in_one() {
    for format in ["json", "html"] {
        let output = render(&cpus(None), &["--format", format]).ok();
        assert_eq!(output.stdout.matches("What this node means").count(), 2);
    }
    page(STORY).prints("Slots lost waiting for loads and stores");
}

#[test]
fn a_comparison_marks_its_cause_and_draws_each_unit_to_its_own_whole() {
    let page = page(&everything("x")).prints("saved in <code>old-x.jsonl</code>");
    let row = |name: &str| {
        let mut rows = page.stdout.split("<div class=\"change");
        rows.find(|row| row.contains(&format!("<span class=\"name\">{name}")))
            .expect(name)
    };

    assert!(row("DRAM_Bound").contains(">cause<") && row("DRAM_Bound").contains("width:70.00%"));
    assert!(
        !row("Backend_Bound").contains(">cause<") && row("Backend_Bound").contains("width:75.00%")
    );
    assert!(row("<code title=\"parse_x\">parse_x</code>").contains("width:10.00%"));
    assert!(!row("Frontend_Bound").contains(">cause<"));
    assert!(row("Frontend_Bound").contains("slight") && !row("Frontend_Bound").contains('▼'));
}

#[test]
fn a_gate_looks_like_its_outcome_and_backticks_become_code() {
    for (word, class) in [
        ("passed", "card gate passed"),
        ("failed", "card gate alert"),
        ("undecided", "card gate"),
    ] {
        let note =
            json!({"type": "note", "code": "gate", "message": format!("Gate {word}: `time` rose")});
        page(&lines([note])).prints(&format!(
            "<div class=\"{class}\"><p>Gate {word}: <code>time</code> rose"
        ));
    }
}
