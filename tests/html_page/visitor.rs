//! Somebody who reads the page on one screen with one means of input. Every action is real input to the browser.

use serde_json::json;

use super::browser::Browser;
use crate::support::Scratch;

pub const DESKTOP: u32 = 1280;
pub const PHONE: u32 = 360;
/// Nothing may be further from the last thing done than this many presses of Tab.
const MOST_TABS: usize = 100;
const SHIFT: u8 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Input {
    Mouse,
    Keyboard,
    Touch,
}

pub struct Visitor {
    pub browser: Browser,
    pub input: Input,
    folder: String,
}

fn find(selector: &str, text: &str) -> String {
    format!("sight.find({}, {})", json!(selector), json!(text))
}

impl Visitor {
    pub fn new(scratch: &Scratch) -> Self {
        let mut browser = Browser::start(scratch);
        browser.call("Page.addScriptToEvaluateOnNewDocument", json!({"source": include_str!("sight.js")}));
        Self { browser, input: Input::Mouse, folder: format!("file://{}", scratch.path("").display()) }
    }

    pub fn switch_to(&mut self, input: Input, width: u32) {
        println!("by {input:?}, {width} pixels wide");
        self.input = input;
        let screen = json!({"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": width == PHONE});
        self.browser.call("Emulation.setDeviceMetricsOverride", screen);
        self.browser.call("Emulation.setTouchEmulationEnabled", json!({"enabled": input == Input::Touch}));
    }

    /// Loads a file of the scratch folder anew. The name may have a fragment.
    pub fn open(&mut self, name: &str) {
        self.leave();
        self.browser.load("Page.navigate", json!({"url": format!("{}{name}", self.folder)}));
    }

    fn leave(&mut self) {
        self.browser.load("Page.navigate", json!({"url": "about:blank"}));
    }

    /// Goes to another document, and comes back with the browser's button.
    pub fn leave_and_return(&mut self) {
        self.leave();
        let history = self.browser.call("Page.getNavigationHistory", json!({}));
        let entry = &history["entries"][history["currentIndex"].as_u64().unwrap() as usize - 1];
        self.browser.load("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]}));
    }

    /// The browser's button, within the page.
    pub fn back(&mut self) {
        self.browser.evaluate(
            "new Promise((done) => {
               addEventListener('popstate', () => requestAnimationFrame(() => setTimeout(done)), { once: true });
               history.back();
             })",
        );
    }

    /// The texts of the visible elements that a selector matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.browser.evaluate(&format!("sight.texts({})", json!(selector)))).unwrap()
    }

    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        let texts = self.texts(selector);
        assert!(texts.iter().any(|each| each.contains(text)), "no {text:?} in {selector}: {texts:#?}");
    }

    /// Asserts that the element is on the screen without scrolling, and uncovered.
    #[track_caller]
    pub fn has_in_view(&mut self, selector: &str, text: &str) {
        let point = self.browser.evaluate(&format!("sight.point({})", find(selector, text)));
        assert!(!point.is_null(), "{selector} with {text:?} is out of view");
    }

    #[track_caller]
    pub fn sees_nothing_cut(&mut self) {
        assert_eq!(self.browser.evaluate("[...sight.cutOff(), ...sight.brokenWords()]"), json!([]));
    }

    pub fn press(&mut self, key: &str) {
        self.press_with(key, 0);
    }

    fn press_with(&mut self, key: &str, modifiers: u8) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "End" => (35, ""),
            "ArrowLeft" => (37, ""),
            "ArrowRight" => (39, ""),
            "ArrowDown" => (40, ""),
            letter => (0, letter),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text, "modifiers": modifiers});
            self.browser.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Presses Tab or Shift+Tab until the first visible match that holds `text` has the focus.
    #[track_caller]
    pub fn tab_to(&mut self, selector: &str, text: &str) {
        self.browser.evaluate(&format!("void (window.wanted = {})", find(selector, text)));
        for _ in 0..MOST_TABS {
            let side = self.browser.evaluate("document.activeElement.compareDocumentPosition(wanted)");
            match side.as_u64().unwrap() {
                0 => return self.has_in_view(selector, text),
                side if side & 2 != 0 => self.press_with("Tab", SHIFT),
                _ => self.press("Tab"),
            }
        }
        panic!("Tab does not lead to {selector} with {text:?}");
    }

    /// Scrolls to an element, and clicks or taps it at a share of its width.
    #[track_caller]
    pub fn point_at(&mut self, selector: &str, text: &str, share: f64) {
        let element = find(selector, text);
        let scroll = format!("{element}.scrollIntoView({{ block: 'center' }})");
        let point = self.browser.evaluate(&format!("{scroll}, sight.point({element}, {share})"));
        assert!(!point.is_null(), "{selector} with {text:?} is covered");
        if self.input == Input::Touch {
            // The browser makes a click of the tap a little later.
            self.browser.evaluate("void (window.tap = new Promise((done) => addEventListener('click', done)))");
            self.browser.call("Input.dispatchTouchEvent", json!({"type": "touchStart", "touchPoints": [point]}));
            self.browser.call("Input.dispatchTouchEvent", json!({"type": "touchEnd", "touchPoints": []}));
            self.browser.evaluate("tap.then(() => {})");
            return;
        }
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": point["x"], "y": point["y"], "button": "left", "clickCount": 1});
            self.browser.call("Input.dispatchMouseEvent", event);
        }
        // Left where it is, the pointer would hover over whatever scrolls under it.
        self.browser.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": 1, "y": 1}));
    }

    /// Follows a link, presses a button or opens a fold.
    #[track_caller]
    pub fn activate(&mut self, selector: &str, text: &str) {
        if self.input == Input::Keyboard {
            self.tab_to(selector, text);
            self.press("Enter");
        } else {
            self.point_at(selector, text, 0.5);
        }
    }

    #[track_caller]
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.activate(selector, "");
        self.browser.call("Input.insertText", json!({"text": text}));
    }
}
