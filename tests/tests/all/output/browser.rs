//! A browser for the tests of the page.

use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
    time::{Duration, Instant},
};
use tests::Shell;

/// Headless Chromium, driven through its DevTools pipe.
pub struct Browser {
    shell: Shell,
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
}

impl Browser {
    pub fn start() -> Self {
        let shell = Shell::new();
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
            shell,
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
        browser
    }

    /// Shows a page in a window of this width, and defines the functions of `checks.js` there.
    pub fn open(&mut self, html: &str, width: u32) {
        let metrics =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);

        // A new name tells the new page from the one before.
        let name = format!("page{}.html", self.calls);
        let file = self.shell.write(&name, html);
        self.call(
            "Page.navigate",
            json!({"url": format!("file://{}", file.display())}),
        );
        let is_loaded =
            format!("location.href.endsWith('{name}') && document.readyState == 'complete'");
        let deadline = Instant::now() + Duration::from_secs(300);
        while self.evaluate(&is_loaded) != true {
            assert!(Instant::now() < deadline, "the page does not load");
        }
        self.evaluate(include_str!("checks.js"));
    }

    /// The rendered text of the first element that matches.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector('{selector}').innerText"));
        text.as_str().expect(selector).into()
    }

    /// Clicks with the mouse in the middle of the first element that matches.
    pub fn click(&mut self, selector: &str) {
        let point = self.evaluate(&format!("middleOf('{selector}')"));
        assert!(point.is_array(), "nothing matches {selector}");
        for kind in ["mouseMoved", "mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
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

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call(
            "Runtime.evaluate",
            json!({"expression": expression, "returnByValue": true}),
        )["result"]["value"]
            .clone()
    }

    pub fn press(&mut self, key: &str, code: u8) {
        for kind in ["keyDown", "keyUp"] {
            let text = if key == "Enter" { "\r" } else { "" };
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }

    pub fn tab_to(&mut self, selector: &str) {
        let reached = (0..200).any(|_| {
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
