//! A Stripe source's API for a backfill: its objects, and the records that they stand for.

use std::sync::Arc;

use hookonce_schemas::config::{self, Config, Mistakes};
use hookonce_schemas::envelope::{Event, Via};
use hookonce_schemas::mirror::Kind;
use serde_json::json;

use crate::Error;
use crate::accounts::{Account, Accounts};
use crate::objects::{Object, Objects, is_of_organization};
use crate::reach::stripe_snapshot;

/// Those of one source: its own, and each tenant's.
pub struct Histories(Accounts);

impl Histories {
    pub fn new(name: &str, config: &Config) -> Result<Self, Mistakes> {
        let source = &config.sources[name];
        let wrong = |why: &str| Mistakes::one(&source.place, format!("source \"{name}\": {why}"));
        if source.provider != "stripe" {
            return Err(wrong("only Stripe's objects can be listed; for missed events, see `hookonce reconcile`"));
        }
        let lack = match source.tenants_hold_secrets {
            true => "it has no api to ask; let its tenants query give a token",
            false => "it has no api to ask; add api = { token = \"${STRIPE_API_KEY}\" }",
        };
        Accounts::new(name, source.api.clone().ok_or_else(|| wrong(lack))?, config).map(Self)
    }

    pub fn has_tenants(&self) -> bool {
        self.0.has_tenants()
    }

    pub fn own(&self) -> Option<History> {
        Some(History { account: self.0.own.clone()?, settings: self.0.api.clone() })
    }

    /// Those that have a key.
    pub async fn tenants(&self) -> Result<Vec<String>, Error> {
        let rows = self.0.rows(None).await?.into_iter();
        Ok(rows.filter(|(id, row)| self.0.api_of(id, row).is_some()).map(|(id, _)| id).collect())
    }

    /// Without a tenant, the source's own.
    pub async fn of(&self, tenant: Option<&str>) -> Result<History, Error> {
        let (name, unable) = (&self.0.name, Error::Tenant);
        let Some(id) = tenant else {
            return self
                .own()
                .ok_or_else(|| unable(format!("only the tenants of {name} have keys; name one with --tenant")));
        };
        let (_, row) = self.0.rows(tenant).await?.pop().ok_or_else(|| unable(format!("{name} has no tenant {id}")))?;
        let settings =
            self.0.api_of(id, &row).ok_or_else(|| unable(format!("the tenants query gives no token for {id}")))?;
        Ok(History { account: Arc::new(self.0.of_tenant(id, &settings).map_err(unable)?), settings })
    }
}

/// An account is a connected one's ID, or empty for the key's own.
pub struct History {
    account: Arc<Account>,
    settings: config::Api,
}

impl History {
    pub fn name(&self) -> &str {
        self.account.source.name()
    }

    /// The source's name, and after a slash any tenant.
    pub fn scope(&self) -> String {
        self.account.scope()
    }

    pub fn accounts(&self) -> Vec<String> {
        let own = (!self.settings.is_only_for_accounts).then(String::new);
        own.into_iter().chain(self.settings.accounts.iter().cloned()).collect()
    }

    pub fn of<'a>(&'a self, account: &'a str) -> Objects<'a> {
        let account = Some(account).filter(|it| !it.is_empty());
        Objects {
            client: &self.account.client,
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
        self.account.client.rate()
    }

    pub fn reads(&self) -> u64 {
        self.account.client.sent()
    }

    pub fn event(&self, account: &str, kind: &Kind, object: &Object) -> Result<Event, Error> {
        let account = Some(account).filter(|it| !it.is_empty());
        let head = json!({
            "type": if object.is_gone { kind.deletion_type() } else { kind.snapshot_type() }, "account": account,
            "created": object.as_of.timestamp(), "livemode": self.is_live(), "api_version": object.api_version,
        });
        let snapshot = self.account.reach().snapshot(&stripe_snapshot(head, &object.id, &object.raw), &[], account)?;
        Ok(snapshot.amended(|envelope| envelope.via = Via::Backfill))
    }
}
