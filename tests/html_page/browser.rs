//! A headless Chromium, driven through the DevTools protocol on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use crate::support::Scratch;

/// Chromium reads commands from descriptor 3 and answers on 4.
const START: &str = "exec chromium --headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-smooth-scrolling \
    --user-data-dir=profile --remote-debugging-pipe \"$@\" about:blank 3<&0 4>&1 >browser.log 2>&1";
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    /// Of the one tab.
    session: Option<Value>,
    last_id: u64,
    has_loaded: bool,
}

impl Browser {
    pub fn start(scratch: &Scratch) -> Self {
        let mut command = scratch.command(&["sh", "-c", START, "sh"]);
        // Chromium does not start its sandbox as root.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.env("TMPDIR", scratch.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = command.spawn().unwrap();
        let (output, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut messages = output.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            messages.try_for_each(|message| sender.send(message)).ok();
        });
        let mut browser = Self { child, messages, session: None, last_id: 0, has_loaded: false };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.next_message();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{request} gave {message}");
                return message["result"].take();
            }
        }
    }

    /// An exception in the page fails the test, and so does whatever the page's policy refuses.
    fn next_message(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE).expect("the browser does not answer");
        let is_logged_error = message["params"]["entry"]["level"] == "error";
        assert!(message["method"] != "Runtime.exceptionThrown" && !is_logged_error, "{message}");
        self.has_loaded |= message["method"] == "Page.loadEventFired";
        message
    }

    /// Makes a call that brings a new document, and waits for that.
    pub fn load(&mut self, method: &str, parameters: Value) {
        self.has_loaded = false;
        self.call(method, parameters);
        while !self.has_loaded {
            self.next_message();
        }
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let request = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", request);
        assert!(answer["exceptionDetails"].is_null(), "{expression} gave {answer}");
        answer["result"]["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        self.child.wait().ok();
    }
}
