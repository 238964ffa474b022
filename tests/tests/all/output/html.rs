//! The HTML file, also in a browser.

use super::{SAMPLES, STORY, lines, orphan, render, small_tree, tree_and_profile};
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};
use tests::Shell;

fn intervals(count: u32) -> String {
    lines((1..=count).flat_map(|second| {
        small_tree(
            Some(second.into()),
            "all",
            if second <= count / 2 { 20.0 } else { 60.0 },
        )
    }))
}

#[test]
fn one_run_names_the_hottest_line_under_the_advice() {
    let output = render(&tree_and_profile(), &["--format", "html"]).ok();
    let places = [
        "<h1>./app",
        "Loads wait",
        "The hottest function for Memory_Bound is <a href=\"#hotspots\"><code>walk_list",
        "<code>app.c:41</code>",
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
#[ignore = "needs chromium"]
fn the_page_works_by_keyboard_in_both_themes_and_names_stay_text() {
    let shell = Shell::new();
    shell.write(
        "page.html",
        render(
            &[&intervals(10), STORY, SAMPLES].concat(),
            &["--format", "html"],
        )
        .ok()
        .stdout,
    );
    let mut page = Browser::open(&shell, "page.html");
    let shows = |page: &mut Browser, text: &str| {
        page.evaluate("document.body.innerText")
            .as_str()
            .unwrap()
            .contains(text)
    };

    for text in [
        "Loads wait",
        "62.5%",
        "±1.2",
        "</script><img src=x>",
        "/* <b>&amp; */",
        "Level 1 on cpu",
    ] {
        assert!(shows(&mut page, text), "{text}");
    }
    assert_eq!(
        page.evaluate("document.querySelectorAll('script, img, link, [src]').length"),
        0
    );

    assert!(!shows(&mut page, "Fetch_Latency"));
    page.tab_to("summary.node");
    page.press("Enter", 13);
    assert!(shows(&mut page, "Fetch_Latency"));

    let widths = "[...document.querySelectorAll('.flame label')].map(label => \
        Math.round(100 * label.offsetWidth / document.querySelector('.flame').offsetWidth))";
    assert_eq!(page.evaluate(widths), json!([100, 100, 25, 75]));
    page.tab_to(".flame input");
    page.press("ArrowDown", 40);
    page.press("ArrowDown", 40);
    assert_eq!(page.evaluate(widths), json!([100, 100, 100, 0]));

    let [light, dark] = ["light", "dark"].map(|theme| {
        page.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        );
        page.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(light, dark);
}

/// Headless Chromium, driven through its DevTools pipe.
struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
}

impl Browser {
    fn open(shell: &Shell, file: &str) -> Self {
        let sandbox = if rustix::process::geteuid().is_root() {
            "--no-sandbox"
        } else {
            ""
        };
        let script = format!(
            "exec chromium --headless {sandbox} --disable-gpu --disable-quic --no-first-run --disable-background-networking \
             --disable-component-update --disable-sync --user-data-dir=profile --remote-debugging-pipe 3<&0 4>&1 >&2"
        );
        let mut process = shell
            .command(&["sh", "-c", &script])
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self {
            process,
            replies,
            session: None,
            calls: 0,
        };
        let target =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session = Some(
            browser.call(
                "Target.attachToTarget",
                json!({"targetId": target, "flatten": true}),
            )["sessionId"]
                .take(),
        );
        browser.call(
            "Page.navigate",
            json!({"url": format!("file://{}", shell.path(file).display())}),
        );
        while browser.evaluate("location.protocol + document.readyState") != "file:complete" {}
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        self.session
            .iter()
            .for_each(|session| message["sessionId"] = session.clone());
        self.process
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\0").as_bytes())
            .unwrap();
        let mut replies = (&mut self.replies)
            .split(0)
            .map(|reply| serde_json::from_slice::<Value>(&reply.unwrap()).unwrap());
        replies
            .find(|reply| reply["id"] == self.calls)
            .expect("chromium answers")["result"]
            .take()
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        self.call(
            "Runtime.evaluate",
            json!({"expression": expression, "returnByValue": true}),
        )["result"]["value"]
            .clone()
    }

    fn press(&mut self, key: &str, code: u8) {
        for kind in ["keyDown", "keyUp"] {
            let text = if key == "Enter" { "\r" } else { "" };
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }

    fn tab_to(&mut self, selector: &str) {
        let reached = (0..50).any(|_| {
            self.press("Tab", 9);
            self.evaluate(&format!("document.activeElement.matches('{selector}')")) == true
        });
        assert!(reached, "Tab never reaches {selector}");
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes, which waiting does first.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
