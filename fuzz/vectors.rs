//! The signed requests of `tests/data/vectors.json`, each with the source that it is meant for.

use hookonce_ingest::{Received, Rejection, Request, Source};
use hookonce_schemas::time::Time;
use serde_json::{Value, json};

pub struct Vector(pub Value);

pub fn all() -> Vec<Vector> {
    let all: Vec<Value> = serde_json::from_str(include_str!("../tests/data/vectors.json")).expect("JSON");
    all.into_iter().map(Vector).collect()
}

impl Vector {
    pub fn text(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap_or_default()
    }

    pub fn now(&self) -> Time {
        Time::from_timestamp(self.0["now"].as_i64().unwrap_or_default(), 0).expect("a time")
    }

    pub fn settings(&self) -> Value {
        let (vector, secret) = (&self.0, self.text("secret"));
        let app_id = [&vector["app_apple_id"], &vector["public_key"]].into_iter().find(|it| !it.is_null());
        let mut settings = json!({
            "provider": vector["provider"], "endpoint_id": vector["endpoint_id"], "roots": vector["root_pem"], "app_id": app_id,
            "public_url": vector["audience"].as_str().or(self.text("url").split('?').next()),
        });
        let is_basic = vector["headers"]["Authorization"].as_str().is_some_and(|it| it.starts_with("Basic "));
        match (self.text("provider"), secret.split_once(':').filter(|_| is_basic)) {
            (_, Some((user, password))) => settings["basic_auth"] = json!({ "user": user, "password": password }),
            ("plaid", _) => (settings["secrets"], settings["app_id"]) = ("plaid secret".into(), "plaid client".into()),
            ("paypal", _) if vector["root_pem"].is_null() => return self.of_bare_key(),
            _ if secret.is_empty() => {}
            _ => settings["secrets"] = secret.into(),
        }
        settings
    }

    /// Two of PayPal's are for the signature alone, with a certificate that is nobody's.
    fn of_bare_key(&self) -> Value {
        let key = openssl::x509::X509::from_pem(self.text("cert_pem").as_bytes())
            .and_then(|it| it.public_key()?.public_key_to_pem());
        let signed = format!(
            "{{header:PayPal-Transmission-Id}}|{{header:PayPal-Transmission-Time}}|{}|{{crc32}}",
            self.text("secret")
        );
        json!({
            "provider": "custom", "secrets": String::from_utf8_lossy(&key.expect("a certificate")),
            "signature": { "header": "PayPal-Transmission-Sig", "algorithm": "rsa-sha256", "encoding": "base64", "signed": signed },
            "id": "$.id", "type": "$.event_type", "entity": "$.resource.id",
        })
    }

    pub fn source(&self) -> Source {
        Source::new("test", &serde_json::from_value(self.settings()).expect("a source")).expect("a source")
    }

    pub fn request(&self) -> Request {
        let url = reqwest::Url::parse(self.text("url")).expect("a URL");
        let headers = self.0["headers"].as_object().into_iter().flatten();
        Request {
            is_get: self.0["method"] == "GET",
            segments: url.path().split('/').skip(3).map(str::to_owned).collect(),
            query: url.query().unwrap_or_default().to_owned(),
            headers: headers.map(|(name, value)| (name.to_lowercase(), value.as_str().unwrap_or_default())).collect(),
            ..Request::of(self.text("body").to_owned())
        }
    }

    /// What its provider's host would answer when it is asked for keys.
    pub fn download(&self) -> String {
        match self.text("provider") {
            "plaid" => json!({ "key": self.0["jwk"] }).to_string(),
            "google_play" => json!({ "keys": [self.0["jwk"]] }).to_string(),
            _ => self.text("cert_pem").to_owned(),
        }
    }
}

/// As ingest does it, with this in place of a download.
pub fn receive(source: &Source, mut request: Request, download: &[u8], now: Time) -> Result<Received, Rejection> {
    request.keys = source.wants(&request)?.and_then(|wanted| wanted.read(download)).map(Into::into);
    source.receive(&request, now)
}
