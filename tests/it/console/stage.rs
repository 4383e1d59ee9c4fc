//! What the console's tests share.

use serde_json::Value;

use crate::rig::browser::Browser;
use crate::rig::*;

pub const SCRIPT: &str = "<script>document.title='ran'</script><img src=x>";

/// `run`, with a console.
pub struct Stage {
    pub rig: Rig,
    pub run: Process,
    pub ingest: String,
    pub console: String,
}

impl Stage {
    /// The source `shop` and the consumer `team`.
    pub async fn new(schema: &str, handlers: &str) -> Self {
        Self::of(Rig::new(schema, "").await, &format!("{SHOP}{}", lab::handler_sections("team", handlers))).await
    }

    /// `config` goes on in the section `[console]`.
    pub async fn of(rig: Rig, config: &str) -> Self {
        rig.configure(&format!("{CONSOLE}{config}"));
        let (run, ingest) = rig.serve("run").await;
        Self { console: run.url("console").await, rig, run, ingest }
    }

    /// One by one, and until they are handled.
    pub async fn receive(&self, bodies: &[Value]) {
        deliver(&self.ingest, bodies, 1).await;
        self.rig.settle().await;
    }

    pub async fn browser(&self) -> Browser {
        signed_in(&self.console).await
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", self.console)
    }

    pub async fn get(&self, path: &str) -> Value {
        json_of(http().get(self.at(path))).await
    }

    pub async fn change(&self, change: Value) -> Value {
        json_of(http().post(self.at("/api/held/change")).body(change.to_string())).await[0].take()
    }
}

async fn json_of(request: reqwest::RequestBuilder) -> Value {
    let answer = request.bearer_auth("admin token").send().await.unwrap();
    let (status, text) = (answer.status(), answer.text().await.unwrap());
    assert_eq!(status, 200, "{text}");
    serde_json::from_str(&text).unwrap()
}

/// Waits until the index holds so many records.
pub async fn indexed(rig: &Rig, records: usize) {
    rig.db.until("SELECT count(*) FROM hookonce.event_deliveries", &[&records.to_string()]).await;
}

/// One text of each object in a list.
pub fn column(list: &Value, name: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|it| it[name].as_str().unwrap_or_default().to_owned()).collect()
}

/// The section that posts alerts to `chat`. It goes on in the section `[console]`.
pub fn alerts_to(chat: &Receiver) -> String {
    format!("public_url = \"https://ops.example\"\n[alerts]\nurl = \"{}\"\nafter = \"1s\"\n", chat.url)
}

pub async fn signed_in(url: &str) -> Browser {
    let browser = Browser::start().await;
    browser.open(url).await;
    browser.enter("token", "admin token").await;
    browser.shows(&["Sign out"]).await;
    browser
}

pub fn lines(chat: &Receiver) -> Vec<String> {
    let texts: Vec<_> = chat.seen().iter().map(|seen| seen.json()["text"].as_str().unwrap().to_owned()).collect();
    texts.iter().flat_map(|text| text.lines()).map(str::to_owned).collect()
}

pub async fn told(chat: &Receiver, line: &str) {
    eventually(async || {
        lines(chat).iter().any(|it| it.contains(line)).then_some(()).ok_or(format!("{:?}", lines(chat)))
    })
    .await;
}
