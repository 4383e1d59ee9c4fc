//! A Stripe source's API for a backfill: its objects, and the records that they stand for.

use hookonce_ingest::Source;
use hookonce_schemas::config::{self, Config, Mistakes};
use hookonce_schemas::envelope::{Event, Via};
use hookonce_schemas::mirror::Kind;
use serde_json::json;

use crate::client::Client;
use crate::objects::{Object, Objects, is_of_organization};
use crate::reach::{Reach, stripe_snapshot};
use crate::{Error, apis};

/// An account is a connected one's ID, or empty for the key's own.
pub struct History {
    client: Client,
    source: Source,
    settings: config::Api,
}

impl History {
    pub fn new(name: &str, config: &Config) -> Result<Self, Mistakes> {
        let source = &config.sources[name];
        let wrong = |why: String| Mistakes::one(&source.place, format!("source \"{name}\": {why}"));
        if source.provider != "stripe" {
            return Err(wrong(
                "only Stripe's objects can be listed; for missed events, see `hookonce reconcile`".to_owned(),
            ));
        }
        let lack = || wrong("it has no api to ask; add api = { token = \"${STRIPE_API_KEY}\" }".to_owned());
        let settings = source.api.clone().ok_or_else(lack)?;
        let (_, client) = apis::build(source, &settings).map_err(wrong)?;
        Ok(Self { client, source: Source::new(name, source)?, settings })
    }

    pub fn name(&self) -> &str {
        self.source.name()
    }

    pub fn accounts(&self) -> Vec<String> {
        std::iter::once(String::new()).chain(self.settings.accounts.iter().cloned()).collect()
    }

    pub fn of<'a>(&'a self, account: &'a str) -> Objects<'a> {
        let account = Some(account).filter(|it| !it.is_empty());
        Objects {
            client: &self.client,
            account,
            is_context: is_of_organization(&self.settings),
            version: self.settings.version.as_deref(),
        }
    }

    /// By the key, since some kinds of object do not say.
    pub fn is_live(&self) -> bool {
        !self.settings.token.as_ref().is_some_and(|it| it.expose().contains("_test_"))
    }

    /// Requests a second.
    pub fn rate(&self) -> f64 {
        self.client.rate()
    }

    pub fn reads(&self) -> u64 {
        self.client.sent()
    }

    pub fn event(&self, account: &str, kind: &Kind, object: &Object) -> Result<Event, Error> {
        let account = Some(account).filter(|it| !it.is_empty());
        let head = json!({
            "type": if object.is_gone { kind.deletion_type() } else { kind.snapshot_type() }, "account": account,
            "created": object.as_of.timestamp(), "livemode": self.is_live(), "api_version": object.api_version,
        });
        let reach = Reach { client: &self.client, source: &self.source };
        let snapshot = reach.snapshot(&stripe_snapshot(head, &object.id, &object.raw), &[], account)?;
        Ok(snapshot.amended(|envelope| envelope.via = Via::Backfill))
    }
}
