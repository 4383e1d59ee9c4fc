//! Headless Chromium, driven through ChromeDriver. It can reach nothing but 127.0.0.1.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, eventually, http, services};

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
}

async fn ask(method: Method, url: String, body: Value) -> Result<Value, String> {
    let answer = http().request(method, url).body(body.to_string()).send().await.unwrap();
    let is_done = answer.status().is_success();
    let value = serde_json::from_str::<Value>(&answer.text().await.unwrap()).unwrap()["value"].take();
    if is_done { Ok(value) } else { Err(value["message"].to_string()) }
}

impl Browser {
    pub async fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("chromedriver");
        // Given 0, it takes a port that is free on IPv6, and may find that taken on IPv4.
        command.arg(format!("--port={}", super::services::free_port()));
        let driver = Process::start(command);
        let url = format!("http://127.0.0.1:{}/session", driver.logged_after("successfully on port ").await);
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // It then ends with its driver.
            "--remote-debugging-pipe",
        ];
        let folder = format!("--user-data-dir={}", profile.path().display());
        arguments.push(&folder);
        // Chromium has no sandbox for root, and refuses to start until that is acknowledged.
        arguments.extend((services::run(Command::new("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
        let wanted = json!({ "capabilities": { "alwaysMatch": { "acceptInsecureCerts": true, "goog:chromeOptions": { "args": arguments } } } });
        let session = ask(Method::POST, url.clone(), wanted).await.unwrap();
        Self {
            session: format!("{url}/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
            _profile: profile,
        }
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        ask(Method::POST, format!("{}/{path}", self.session), body).await
    }

    pub async fn open(&self, url: &str) {
        self.post("url", json!({ "url": url })).await.unwrap();
    }

    /// Waits for the element, and acts on it.
    async fn act(&self, xpath: &str, action: &str, body: Value) {
        eventually(async || {
            let found = self.post("element", json!({ "using": "xpath", "value": xpath })).await?;
            let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            self.post(&format!("element/{id}/{action}"), body.clone()).await
        })
        .await;
    }

    /// The first link or button with this text.
    pub async fn click(&self, text: &str) {
        self.act(&format!("//*[self::a or self::button][normalize-space()='{text}']"), "click", json!({})).await;
    }

    /// Types into a field, and presses Enter.
    pub async fn enter(&self, field: &str, text: &str) {
        self.act(&format!("//input[@name='{field}']"), "value", json!({ "text": format!("{text}\u{e007}") })).await;
    }

    /// Presses keys on whatever has the focus.
    pub async fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes) });
        self.post("actions", json!({ "actions": [keyboard] })).await.unwrap();
    }

    /// Presses Tab until the link, button or field with this text or name has the focus.
    pub async fn tab_to(&self, text: &str) {
        for _ in 0..100 {
            self.press("\u{e004}").await;
            if self.evaluate("document.activeElement.name || document.activeElement.innerText").await.unwrap() == text {
                return;
            }
        }
        panic!("Tab never reaches \"{text}\" in: {}", self.shows(&[]).await);
    }

    pub async fn become_a_phone(&self) {
        let screen = json!({ "width": 320, "height": 640, "deviceScaleFactor": 2, "mobile": false });
        self.post("goog/cdp/execute", json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }))
            .await
            .unwrap();
    }

    pub async fn cookie(&self) -> Value {
        ask(Method::GET, format!("{}/cookie/hookonce", self.session), json!({})).await.unwrap()
    }

    pub async fn set_cookie(&self, cookie: &Value) {
        self.post("cookie", json!({ "cookie": cookie })).await.unwrap();
    }

    pub async fn address(&self) -> String {
        self.evaluate("location.href").await.unwrap().as_str().unwrap().to_owned()
    }

    /// Opens a page again and again, until it shows all of these.
    pub async fn awaits(&self, url: &str, texts: &[&str]) -> String {
        eventually(async || {
            self.open(url).await;
            let page = self.shows(&[]).await;
            texts
                .iter()
                .all(|text| page.contains(text))
                .then(|| page.clone())
                .ok_or(format!("not all of {texts:?} in: {page}"))
        })
        .await
    }

    pub async fn evaluate(&self, expression: &str) -> Result<Value, String> {
        self.post("execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).await
    }

    /// Waits until the page shows all of these, and gives its text with single spaces.
    pub async fn shows(&self, texts: &[&str]) -> String {
        eventually(async || {
            let page = self.evaluate("document.body.innerText").await?;
            let page = page.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
            match texts.iter().find(|text| !page.contains(*text)) {
                // A page waits 2 s for a database, which a machine that runs other tests may not make.
                Some(_) if page.contains("no answer in time") => {
                    self.post("refresh", json!({})).await.and(Err(format!("it stays too slow: {page}")))
                }
                Some(text) => Err(format!("no \"{text}\" in: {page}")),
                None => Ok(page),
            }
        })
        .await
    }
}
