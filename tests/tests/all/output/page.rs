//! The page and the flame graphs, as a browser shows them.

use super::{
    SAMPLES,
    browser::Browser,
    html::{MARKUP, cpus, everything, page},
    lines,
};
use serde_json::json;
use tests::Shell;

const PHONE: u32 = 390;
const DESKTOP: u32 = 1280;

/// A path of six levels, with names as long as Intel's longest.
fn deep_tree() -> String {
    let names = [
        "Backend_Bound",
        "Core_Bound",
        "Ports_Utilization",
        "Ports_Utilized_3m",
        "ALU_Op_Utilization",
        "Non_Fused_Branches_Retired",
    ];
    let nodes = (1..=names.len()).map(|level| {
        json!({"type": "node", "name": names[level - 1], "path": names[..level], "level": level,
            "pmu": "cpu", "scope": "all", "value": 55.5, "error": 12.5, "unit": "cycles", "amount": 1e9,
            "over_threshold": true, "marks": ["default-latency", "smt-estimate"], "description": "Text"})
    });
    let finding = json!({"type": "finding", "path": names, "pmu": "cpu", "scope": "all",
        "value": 55.5, "verdict": "clear", "advice": ""});
    lines(nodes.chain([finding]))
}

/// A profile with a frame of many callees whose shares are no round numbers, and one deep stack.
fn wide_and_deep_profile() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let stack = |frames: Vec<String>, samples: u32| json!({"type": "stack", "event": "cycles", "pmu": "cpu", "frames": frames, "samples": samples, "share": 0});

    let mut records = Vec::new();
    for callee in 0..42 {
        for leaf in 0..random.u32(1..3) {
            let frames = [
                "main".into(),
                "eval".into(),
                format!("callee{callee}"),
                format!("leaf{leaf}"),
            ];
            records.push(stack(frames.into(), random.u32(7..70)));
        }
    }
    records.push(stack(
        (0..45).map(|depth| format!("deep{depth}")).collect(),
        333,
    ));
    lines(records)
}

#[test]
fn a_tall_svg_flame_graph_has_its_root_at_the_top() {
    let shell = Shell::new();
    for (depth, is_inverted) in [(3, false), (60, true)] {
        let frames = Vec::from_iter((0..depth).map(|depth| format!("frame{depth}")));
        let stacks = SAMPLES.replace(
            r#""main""#,
            json!(frames).to_string().trim_matches(['[', ']']),
        );
        shell.write("old.jsonl", &stacks);
        shell.write("new.jsonl", &stacks);

        let svg = shell
            .run("tdsample --baseline old.jsonl --format svg <new.jsonl")
            .ok();
        svg.prints(&format!("var inverted = {is_inverted}"))
            .prints(" events, 100");
    }
}

#[test]
#[ignore = "needs chromium"]
fn every_section_fits_a_phone_and_a_desktop() {
    let mut browser = Browser::start();
    let long_name = "a_name_that_has_no_place_to_break_".repeat(3);

    for records in [everything(&long_name), cpus(Some(7)), deep_tree()] {
        let html = page(&records).stdout;
        for width in [PHONE, DESKTOP] {
            browser.open(&html, width);
            assert_eq!(
                browser.evaluate("layoutFaults()"),
                json!([]),
                "at {width} px"
            );
        }
    }
}

#[test]
#[ignore = "needs chromium"]
fn each_frame_lies_under_its_caller_at_every_zoom() {
    let mut browser = Browser::start();
    let html = page(&wide_and_deep_profile()).stdout;

    for width in [PHONE, DESKTOP] {
        browser.open(&html, width);
        assert!(browser.evaluate("frameWidths().length").as_u64() > Some(130));
        assert_eq!(browser.evaluate("zoomFaults()"), json!([]), "at {width} px");
    }
}

#[test]
#[ignore = "needs chromium"]
fn without_its_script_the_page_reads_folds_explains_and_zooms() {
    let mut browser = Browser::start();
    browser.call(
        "Emulation.setScriptExecutionDisabled",
        json!({"value": true}),
    );
    browser.open(&page(&everything(MARKUP)).stdout, DESKTOP);
    assert_eq!(browser.evaluate("document.body.className"), "");
    assert_eq!(browser.evaluate("select('img, link, [src]').length"), 0);

    let text = browser.text("body");
    for part in [
        "Loads wait",
        "±1.2",
        MARKUP,
        "/* <b>&amp; */",
        "Level 1 on cpu",
    ] {
        assert!(text.contains(part), "{part}");
    }

    assert!(!browser.text("#tree").contains("Fetch_Latency"));
    browser.tab_to("summary.node");
    browser.press("Enter", 13);
    assert!(browser.text("#tree").contains("Fetch_Latency"));

    browser.click("[aria-label=\"About Memory_Bound\"]");
    assert!(browser.text(":popover-open").contains("waiting for loads"));
    browser.press("Escape", 27);

    browser.click("#flame0 [title^=walk_list]");
    assert_eq!(browser.evaluate("frameWidths()"), json!([100, 100, 0, 100]));

    // Paper is white, whatever the screen's theme.
    let [light, dark, printed] =
        [("screen", "light"), ("screen", "dark"), ("print", "dark")].map(|(media, theme)| {
            let features = json!([{"name": "prefers-color-scheme", "value": theme}]);
            browser.call(
                "Emulation.setEmulatedMedia",
                json!({"media": media, "features": features}),
            );
            browser.evaluate("getComputedStyle(document.body).backgroundColor")
        });
    assert!(light != dark && light == printed);
    assert_eq!(
        browser.evaluate("getComputedStyle(select('.bar i')[0]).printColorAdjust"),
        "exact"
    );
}

#[test]
#[ignore = "needs chromium"]
fn the_script_finds_frames_sorts_rows_and_reads_the_timeline() {
    let mut browser = Browser::start();
    browser.open(&page(&everything(MARKUP)).stdout, DESKTOP);

    browser.tab_to("#flame0 .flame input");
    for (key, code, widths) in [
        ("ArrowDown", 40, [100, 100, 25, 75]),
        ("ArrowDown", 40, [100, 100, 0, 100]),
        ("ArrowLeft", 37, [100, 100, 100, 0]),
        ("ArrowUp", 38, [100, 100, 25, 75]),
        ("ArrowDown", 40, [100, 100, 0, 100]),
        ("Escape", 27, [100, 100, 25, 75]),
    ] {
        browser.press(key, code);
        assert_eq!(browser.evaluate("frameWidths()"), json!(widths), "{key}");
    }

    browser.click("#flame0 [type=search]");
    browser.call("Input.insertText", json!({"text": "<IMG"}));
    assert_eq!(
        browser.text("#flame0 output"),
        "<IMG: 25.0% in 1 frame, called from main 25.0%"
    );
    browser.click("[data-function=walk_list]");
    assert!(
        browser
            .text("#flame0 output")
            .starts_with("walk_list: 75.0%")
    );
    assert_eq!(browser.evaluate("select('img').length"), 0);

    assert!(browser.text("#time tbody tr").starts_with("server"));
    browser.click("#time th:last-child button");
    assert!(browser.text("#time tbody tr").starts_with("helper"));
    browser.click("#functions .heading button");
    assert!(browser.text("#functions summary").starts_with("parse_"));

    browser.tab_to("#timeline .plot");
    for _ in 0..6 {
        browser.press("ArrowRight", 39);
    }
    assert_eq!(
        browser.text("#timeline output"),
        "6 to 7 s · Backend_Bound 40.0% · Retiring 60.0%"
    );
}
