//! Headless Chromium, driven by the DevTools protocol over a pipe.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::{Instant, sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(120);
const NAMES: &[&str] = &[
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    // Joined to a directory, a whole path stays as it is.
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
];
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --disable-dev-shm-usage \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync --use-mock-keychain";

fn program() -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut places = NAMES.iter().flat_map(|name| env::split_paths(&path).map(move |directory| directory.join(name)));
    places
        .find(|place| place.is_file())
        .unwrap_or_else(|| panic!("found none of {NAMES:?}; tests/run installs Chromium"))
}

/// A browser with one tab. It ends when this is dropped.
#[derive(Debug)]
pub struct Chromium {
    process: Child,
    output: BufReader<ChildStdout>,
    session: Option<Value>,
    commands: u64,
    /// Every address that the page has asked for.
    pub requests: Vec<String>,
    /// Uncaught exceptions, and breaches of the page's security policy.
    pub faults: Vec<String>,
    directory: TempDir,
}

impl Chromium {
    /// Starts a browser with a fresh profile, and goes to `url` at a desktop's width.
    pub async fn open(url: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let is_root = directory.path().metadata().unwrap().uid() == 0;
        // It takes commands on descriptor 3, answers on 4, and exits when they close.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#])
            .arg(program())
            .args(FLAGS.split(' '))
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", directory.path().join("profile").display()))
            .env("TMPDIR", directory.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(directory.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, output, session: None, commands: 0, requests: vec![], faults: vec![], directory };
        let tab = browser.command("Target.createTarget", json!({ "url": "about:blank" })).await;
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.command("Target.attachToTarget", attach).await["sessionId"].take());
        for events in ["Runtime.enable", "Log.enable", "Network.enable"] {
            browser.command(events, json!({})).await;
        }
        browser.command("Emulation.setFocusEmulationEnabled", json!({ "enabled": true })).await;
        browser.resize(1400).await;
        browser.command("Page.navigate", json!({ "url": url })).await;
        browser
    }

    async fn command(&mut self, method: &str, params: Value) -> Value {
        let mut answer = self.ask(method, params).await;
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.commands += 1;
        let mut message = json!({ "id": self.commands, "method": method, "params": params });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        // If Chromium has gone, the read fails too, and shows its log.
        _ = self.process.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes()).await;
        loop {
            let mut bytes = Vec::new();
            _ = timeout(PATIENCE, self.output.read_until(0, &mut bytes)).await;
            let log = || fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
            assert_eq!(bytes.pop(), Some(0), "Chromium did not answer {method}:\n{}", log());
            let heard: Value = serde_json::from_slice(&bytes).unwrap();
            let event = &heard["params"];
            match heard["method"].as_str() {
                None => return heard,
                Some("Network.requestWillBeSent") => {
                    self.requests.extend(event["request"]["url"].as_str().map(Into::into))
                }
                Some("Runtime.exceptionThrown") => self.faults.push(event.to_string()),
                Some("Log.entryAdded") if event["entry"]["source"] == "security" => self.faults.push(event.to_string()),
                Some(_) => {}
            }
        }
    }

    /// The value of a JavaScript expression, in which `$` finds an element. It is null if the expression throws.
    pub async fn read(&mut self, expression: &str) -> Value {
        let expression = format!("(($) => {expression})((selector) => document.querySelector(selector))");
        let mut answer = self.ask("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true })).await;
        if answer["result"]["exceptionDetails"].is_null() {
            answer["result"]["result"]["value"].take()
        } else {
            Value::Null
        }
    }

    /// Waits for the expression to be neither null nor false.
    pub async fn until(&mut self, expression: &str) -> Value {
        let started = Instant::now();
        loop {
            match self.read(expression).await {
                Value::Null | Value::Bool(false) if started.elapsed() < PATIENCE => sleep(PATIENCE / 1200).await,
                Value::Null | Value::Bool(false) => {
                    let page = self.read("document.body.innerText").await;
                    panic!("gave up waiting for {expression}\nthe page says {page}\nits faults: {:?}", self.faults);
                }
                value => return value,
            }
        }
    }

    /// Waits until the element shows, and presses the mouse on it.
    pub async fn click(&mut self, selector: &str) {
        self.click_times(selector, 1).await;
    }

    /// As `click`, in quick succession. Twice is a double click.
    pub async fn click_times(&mut self, selector: &str, times: u8) {
        let middle = format!(
            "{{ const target = $({selector:?}); target.scrollIntoView({{ block: 'nearest' }}); \
             const box = target.getBoundingClientRect(), x = box.x + box.width / 2, y = box.y + box.height / 2; \
             return target.contains(document.elementFromPoint(x, y)) && [x, y]; }}"
        );
        let at = self.until(&middle).await;
        for count in 1..=times {
            for kind in ["mouseMoved", "mousePressed", "mouseReleased"] {
                let event = json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": count });
                self.command("Input.dispatchMouseEvent", event).await;
            }
        }
    }

    /// Replaces what a field holds.
    pub async fn type_into(&mut self, selector: &str, text: &str) {
        self.click(selector).await;
        self.read(&format!("$({selector:?}).select()")).await;
        self.command("Input.insertText", json!({ "text": text })).await;
    }

    /// Presses the key on whatever has the focus.
    pub async fn press_enter(&mut self) {
        self.press("Enter", "\r", 13).await;
    }

    /// Likewise.
    pub async fn press_escape(&mut self) {
        self.press("Escape", "", 27).await;
    }

    async fn press(&mut self, key: &str, text: &str, code: u8) {
        for kind in ["keyDown", "keyUp"] {
            let event = json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.command("Input.dispatchKeyEvent", event).await;
        }
    }

    /// Sets the user's preference to `light` or `dark`.
    pub async fn prefer_colours(&mut self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.command("Emulation.setEmulatedMedia", json!({ "features": features })).await;
    }

    /// Sets the width of the window, in CSS pixels.
    pub async fn resize(&mut self, width: u32) {
        let screen = json!({ "width": width, "height": 1200, "deviceScaleFactor": 1, "mobile": false });
        self.command("Emulation.setDeviceMetricsOverride", screen).await;
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // Its helpers are in the process group that it leads.
        if let Some(group) = self.process.id() {
            _ = std::process::Command::new("sh").args(["-c", &format!("kill -s KILL -- -{group}")]).status();
        }
    }
}
