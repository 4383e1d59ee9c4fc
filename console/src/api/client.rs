//! Runs an operation on a console elsewhere.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hookonce_schemas::names::excerpt;
use reqwest::{StatusCode, Url, header, redirect};

use super::query;
use crate::admin::{Operation, WrongCall};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A replay of a long log answers only at its end.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(6 * 3600);

pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: String,
}

impl Client {
    pub fn new(url: Url, token: &str) -> Result<Self> {
        let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(ANSWER_TIMEOUT);
        Ok(Self { http: http.redirect(redirect::Policy::none()).build()?, url, token: token.trim().to_owned() })
    }

    pub async fn run<O: Operation>(&self, operation: &O) -> Result<O::Output> {
        let url = format!("{}/api/{}", self.url.as_str().trim_end_matches('/'), O::PATH);
        let request = match O::CHANGES {
            true => self
                .http
                .post(url)
                .header(header::CONTENT_TYPE, "application/json")
                .body(serde_json::to_vec(operation)?),
            false => self.http.get(format!("{url}?{}", query::write(operation))),
        };
        let answer = request.bearer_auth(&self.token).send().await.map_err(reqwest::Error::without_url);
        let answer = answer.context("cannot reach the console; does --url name it?")?;
        let (status, body) = (answer.status(), answer.text().await?);
        if status.is_success() {
            return serde_json::from_str(&body).context("that is not the answer of a console; does --url name it?");
        }
        let told =
            serde_json::from_str::<serde_json::Value>(&body).ok().and_then(|it| Some(it["error"].as_str()?.to_owned()));
        match (status, told) {
            (StatusCode::BAD_REQUEST, Some(why)) => Err(WrongCall(why).into()),
            (StatusCode::UNAUTHORIZED, Some(_)) => {
                Err(anyhow!("the console knows no such token; check HOOKONCE_TOKEN"))
            }
            (_, Some(why)) => Err(anyhow!(why)),
            (_, None) => Err(anyhow!("--url was answered with {status}; does it name the console? {}", excerpt(&body))),
        }
    }
}
