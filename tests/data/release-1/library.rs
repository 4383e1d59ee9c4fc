//! Uses each public item of the released library, and each trait that it has.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::time::{SystemTime, UNIX_EPOCH};

use hookonce::{App, Call, Enqueued, Error, Event, Handler, Outcome, Transaction, Trial, sqlx};
use serde_json::{Value, json};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Passes on all that it can learn of an event.
pub struct Echo;

impl Handler for Echo {
    async fn handle(&self, event: &Event<'_>, transaction: &mut Transaction<'_>) -> Result<(), Error> {
        let body: Value = event.json()?;
        match body["fail"].as_str() {
            Some("wait") => return Err(Error::wait("not yet")),
            Some("dead") => return Err(Error::dead("never")),
            Some(number) => drop(number.parse::<u8>()?),
            None => {}
        }
        let (source, id, kind): (&str, &str, &str) = (event.source(), event.id(), event.event_type());
        let (entity, region): (Option<&str>, Option<&str>) = (event.entity(), event.header("X-Region"));
        let (time, bytes): (SystemTime, &[u8]) = (event.time(), event.body());
        let length: i32 = sqlx::query_scalar("SELECT length($1)").bind(bytes).fetch_one(&mut *transaction).await?;
        let facts = json!([source, kind, entity, region, time.duration_since(UNIX_EPOCH)?.as_secs(), length]);
        transaction.call(Call::to("payments").path(["echo", id]).key(id).header("X-Length", length).json(&facts));
        transaction.call(Call::to(String::from("payments")).form(&json!({ "a b": "c&d" })));
        Ok(())
    }
}

pub async fn start(config: &Path, database_url: &str) -> Result<Trial, Failure> {
    App::default().handler("refund", Echo).trial(config, "refunds", database_url).await
}

pub async fn deliver(trial: &mut Trial, body: &str) -> Result<Vec<String>, Failure> {
    let outcomes: BTreeMap<String, Outcome> = trial.deliver("shop", &[("X-Region", "east")], body).await?;
    let word = |outcome| match outcome {
        Outcome::Applied => "applied".to_owned(),
        Outcome::Duplicate => "duplicate".to_owned(),
        Outcome::Stale => "stale".to_owned(),
        Outcome::Skipped => "skipped".to_owned(),
        Outcome::Waiting(why) => "waiting: ".to_owned() + &why,
        Outcome::Dead(why) => "dead: ".to_owned() + &why,
        other => format!("{other:?}"),
    };
    Ok(outcomes.into_values().map(word).collect())
}

pub async fn calls(trial: &mut Trial) -> Result<Vec<[String; 4]>, Failure> {
    let calls: Vec<Enqueued> = trial.calls().await?;
    Ok(calls.into_iter().map(|Enqueued { destination, key, path, body, .. }| [destination, key, path, body]).collect())
}

/// It has only to compile.
fn promises() -> ExitCode {
    fn is_plain<T: std::fmt::Debug + Clone + Eq + Send + Sync>() {}
    fn is_shown<T: std::fmt::Debug + Send>() {}
    fn is_sent<T: Send>() {}
    is_plain::<Outcome>();
    is_plain::<Enqueued>();
    is_shown::<Error>();
    is_shown::<Transaction<'_>>();
    is_sent::<(App, Call, Event<'_>, Trial)>();
    App::new().run()
}
