//! Whose API is asked for a source: its own account's, and each tenant's, as their rows complete its `api`.

use std::sync::Arc;

use hookonce_database::explain;
use hookonce_database::tenants::TenantsQuery;
use hookonce_ingest::Source;
use hookonce_ingest::json::text_at;
use hookonce_schemas::config::{self, Config, Identifier, Mistakes, OneOrMany, Secret};
use hookonce_schemas::tenant;
use hookonce_schemas::web::http_url;
use tokio::sync::Mutex;

use crate::Error;
use crate::apis::{self, Api};
use crate::app_key::AppKey;
use crate::client::{Budget, Client};
use crate::reach::Reach;

pub struct Account {
    pub api: Box<dyn Api>,
    pub client: Client,
    pub source: Source,
}

impl Account {
    pub fn reach(&self) -> Reach<'_> {
        Reach { client: &self.client, source: &self.source }
    }

    /// What its cursors and its backfill are stored under.
    pub fn scope(&self) -> String {
        scope(self.source.name(), self.source.tenant())
    }
}

pub fn scope(source: &str, tenant: Option<&str>) -> String {
    tenant.map_or_else(|| source.to_owned(), |id| format!("{source}/{id}"))
}

pub struct Accounts {
    pub name: String,
    pub settings: config::Source,
    pub api: config::Api,
    /// With `tenants`, only an app may have one.
    pub own: Option<Arc<Account>>,
    /// Only where each tenant is asked for by itself.
    query: Option<Mutex<TenantsQuery>>,
    source: Source,
    key: Option<AppKey>,
    budget: Budget,
}

impl Accounts {
    pub fn new(name: &str, api: config::Api, config: &Config) -> Result<Self, Mistakes> {
        let settings = &config.sources[name];
        let wrong = |why: String| Mistakes::one(&settings.place, format!("source \"{name}\": {why}"));
        let (provider, is_an_app) =
            (settings.provider.as_str(), settings.tenants.is_some() && !settings.tenants_hold_secrets);
        apis::require_one(provider).map_err(wrong)?;
        let key = api.private_key.as_ref().map(|it| AppKey::read(it.expose())).transpose().map_err(wrong)?;
        let budget = Budget::new().map_err(wrong)?;
        // A GitHub App has one list for all its installations, and a Stripe platform has events of its own.
        let has_one_list = is_an_app && provider == "github";
        let own =
            if settings.tenants.is_none() || has_one_list || is_an_app && provider == "stripe" && api.token.is_some() {
                let (api, client) = apis::build(settings, &api, key.as_ref(), budget.clone()).map_err(wrong)?;
                Some(Arc::new(Account { api, client, source: Source::new(name, settings)? }))
            } else {
                check_for_tenants(settings, &api).map_err(wrong)?;
                None
            };
        let query = hookonce_ingest::tenants_query(name, config)?.filter(|_| !has_one_list).map(Mutex::new);
        let source = Source::new(name, settings)?;
        Ok(Self { name: name.to_owned(), settings: settings.clone(), api, own, query, source, key, budget })
    }

    pub fn has_tenants(&self) -> bool {
        self.query.is_some()
    }

    /// Each tenant's ID and its row as JSON, by ID. Of several rows, the first with a token counts.
    pub async fn rows(&self, only: Option<&str>) -> Result<Vec<(String, String)>, Error> {
        let Some(query) = &self.query else { return Ok(Vec::new()) };
        let ids = only.map(|id| [id.to_owned()]);
        let rows = query.lock().await.rows(ids.as_ref().map(|it| &it[..])).await;
        let mut rows = rows.map_err(|error| Error::Tenants(explain(&error)))?;
        rows.retain(|(id, _)| tenant::is_id(id));
        rows.sort_by_cached_key(|(id, row)| (id.clone(), text_at(row, &["token"]).is_none()));
        rows.dedup_by(|a, b| a.0 == b.0);
        Ok(rows)
    }

    /// `None` for a tenant that has no key. A row cannot give `url`, so it cannot send a key elsewhere.
    pub fn api_of(&self, id: &str, row: &str) -> Option<config::Api> {
        let column = |name| text_at(row, &[name]).filter(|it| !it.trim().is_empty());
        let secret = |name| column(name).map(Secret::new);
        let is_connected = self.settings.provider == "stripe" && !self.settings.tenants_hold_secrets;
        let shared = self.api.clone();
        let (client_id, client_secret) = match (secret("client_id"), secret("client_secret")) {
            (None, None) => (shared.client_id, shared.client_secret),
            own => own,
        };
        let api = config::Api {
            token: secret("token").or(shared.token.filter(|_| is_connected)),
            client_id,
            client_secret,
            passkey: secret("passkey"),
            goid: column("goid").map(Identifier),
            shortcode: column("shortcode").map(Identifier),
            hook: column("hook"),
            shop: column("shop").filter(|_| self.settings.tenants_hold_secrets).or(Some(id.to_owned())),
            accounts: OneOrMany(Vec::from_iter(is_connected.then(|| id.to_owned()))),
            is_only_for_accounts: is_connected,
            ..shared
        };
        (api.token.is_some() || api.client_id.is_some()).then_some(api)
    }

    pub fn of_tenant(&self, id: &str, api: &config::Api) -> Result<Account, String> {
        let (api, client) = apis::build(&self.settings, api, self.key.as_ref(), self.budget.clone())?;
        Ok(Account { api, client, source: self.source.of_tenant(id, &[])? })
    }
}

fn check_for_tenants(source: &config::Source, api: &config::Api) -> Result<(), String> {
    if api.token.is_some() || api.shop.is_some() || api.hook.is_some() || !api.accounts.is_empty() {
        return Err("with tenants, token, shop, hook and accounts are each tenant's own; remove them from api, and let the query give them".to_owned());
    }
    // With a row's `shop` or `goid`, they would open another customer's data.
    if source.tenants_hold_secrets
        && (api.client_id.is_some() || api.client_secret.is_some() || api.private_key.is_some())
    {
        return Err("an app's credentials go with an app's one webhook secret; give the source that as secrets, or let the query give each tenant's own".to_owned());
    }
    if api.url.as_deref().is_some_and(|url| http_url(url).is_none()) {
        return Err("api.url must start with https:// or http://".to_owned());
    }
    if source.provider == "shopify" { apis::check_shopify_app(api) } else { Ok(()) }
}
