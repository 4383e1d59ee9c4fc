//! GitHub: `X-Hub-Signature-256: sha256=<hex>` over the body, which is JSON or a form that holds it.

use bytes::Bytes;
use hookonce_schemas::config::{self, Algorithm, Encoding};
use hookonce_schemas::time::{self, Time};
use serde_json::json;
use serde_json::value::RawValue;

use super::{Outgoing, Provider, plain_keys, signing_key};
use crate::identity::{Selectors, Subject, first};
use crate::signature::{self, Key, Rejection};
use crate::source::Request;

const HEADER: &str = "x-hub-signature-256";

/// Each object, and the events that are about it. Any other event is about its repository.
const OBJECTS: [(&str, &[&str]); 20] = [
    ("issue", &["issues"]),
    ("comment", &["issue_comment", "commit_comment", "discussion_comment", "pull_request_review_comment"]),
    ("pull_request", &["pull_request"]),
    ("review", &["pull_request_review"]),
    ("check_run", &["check_run"]),
    ("check_suite", &["check_suite"]),
    ("workflow_run", &["workflow_run"]),
    ("workflow_job", &["workflow_job"]),
    ("deployment", &["deployment"]),
    ("deployment_status", &["deployment_status"]),
    ("discussion", &["discussion"]),
    ("release", &["release"]),
    ("milestone", &["milestone"]),
    ("label", &["label"]),
    ("package", &["package"]),
    ("projects_v2_item", &["projects_v2_item"]),
    ("rule", &["branch_protection_rule"]),
    ("team", &["team"]),
    ("installation", &["installation"]),
    ("repository", &["repository"]),
];

pub struct Github {
    keys: Vec<Key>,
}

impl Github {
    pub fn new(source: &config::Source) -> Self {
        Self { keys: plain_keys(source, Algorithm::HmacSha256) }
    }
}

impl Provider for Github {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        signature::verify(&self.keys, Encoding::Hex, request.header(HEADER)?.strip_prefix("sha256="), &[&request.body])
    }

    /// The signed bytes tell a form from JSON; the content type is not signed.
    fn payload(&self, request: &Request) -> Bytes {
        let form = request.body.starts_with(b"payload=").then(|| form_urlencoded::parse(&request.body).next());
        form.flatten().map_or_else(|| request.body.clone(), |(_, json)| json.into_owned().into())
    }

    fn selectors(&self) -> Selectors {
        let about = |(object, events): (&str, &[&str])| Subject {
            types: events.iter().map(|event| format!("{event}.*")).collect(),
            entity: vec![first([format!("$.{object}.id")])],
            time: Some(first(["updated_at", "completed_at", "started_at"].map(|field| format!("$.{object}.{field}")))),
        };
        let push = Subject {
            types: vec!["push".to_owned()],
            entity: vec![first(["$.repository.id"]), first(["$.ref"])],
            time: None,
        };
        Selectors {
            id: vec![first(["header:X-GitHub-Delivery"])],
            event_type: vec![first(["header:X-GitHub-Event"]), first(["$.action"])],
            entity: vec![first(["$.repository.id"])],
            time: None,
            by_type: OBJECTS.into_iter().map(about).chain([push]).collect(),
        }
    }

    fn sign(&self, mut outgoing: Outgoing, _: Time) -> Result<Request, String> {
        #[derive(serde::Deserialize)]
        struct Named<'a> {
            event: String,
            #[serde(borrow)]
            payload: &'a RawValue,
        }
        if outgoing.headers.text("x-github-event").is_none() {
            let named: Named = serde_json::from_slice(&outgoing.body).map_err(|_| {
                "GitHub names the event in a header: add --header X-GitHub-Event:issues, or write {\"event\": …, \"payload\": …}"
            })?;
            outgoing.headers.push("x-github-event", &named.event);
            outgoing.body = Bytes::copy_from_slice(named.payload.get().as_bytes());
        }
        outgoing.default_header("x-github-delivery", outgoing.content_id());
        let signature = hex::encode(signing_key(&self.keys)?.sign(&[&outgoing.body]));
        Ok(outgoing.signed(HEADER, &format!("sha256={signature}")))
    }

    fn sample(&self, now: Time) -> Option<Outgoing> {
        Some(Outgoing::json(&json!({ "event": "issues", "payload": {
            "action": "opened",
            "issue": {
                "id": fastrand::u32(1..), "number": 1, "title": "A sample issue", "state": "open",
                "created_at": time::format(now), "updated_at": time::format(now),
            },
            "repository": { "id": 1, "full_name": "example/widgets" },
            "sender": { "id": 1, "login": "example" },
        } })))
    }
}
