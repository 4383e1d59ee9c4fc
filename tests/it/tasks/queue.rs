//! A queue whose worker is the test.

use std::collections::BTreeMap;

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::*;

pub struct Queue {
    pub lab: Lab,
    pub db: PgConnection,
    /// By event.
    pub leases: BTreeMap<String, Value>,
    /// How many each claim asks for.
    pub followers: usize,
}

pub async fn ask(db: &mut PgConnection, function: &str, request: &Value) -> sqlx::Result<Option<String>> {
    sqlx::query_scalar(AssertSqlSafe(format!("SELECT hookonce.{function}($1)")))
        .bind(request.to_string())
        .fetch_one(db)
        .await
}

impl Queue {
    /// An event's entity is the first letter of its ID.
    pub async fn of(more: &str, ids: &str) -> Self {
        let mut lab = Lab::new(SCHEMA, &format!("{EFFECT}{more}")).await;
        lab.engine.prepare().await.unwrap();
        let mut queue =
            Self { db: PgConnection::connect(&lab.db.url).await.unwrap(), lab, leases: BTreeMap::new(), followers: 0 };
        queue.add(ids).await;
        queue
    }

    pub async fn add(&mut self, ids: &str) {
        self.lab.apply(&Vec::from_iter(ids.split_whitespace().map(|id| plain(id, &id[..1])))).await;
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.lab.db.url).await.unwrap()
    }

    pub async fn claim_as(&mut self, count: usize, running: usize) -> String {
        let request = json!({ "protocol": 1, "consumer": "team", "tasks": ["effect"], "count": count, "running": running, "followers": self.followers });
        let answer: Value =
            serde_json::from_str(&ask(&mut self.db, "claim", &request).await.unwrap().unwrap()).unwrap();
        let claimed = answer["tasks"].as_array().unwrap();
        for (at, follows) in claimed.iter().map(|it| &it["follows"]).enumerate() {
            assert!(follows.is_null() || claimed[..at].iter().any(|it| it["id"] == *follows), "{answer}");
        }
        let tasks = claimed.iter().map(|it| (it["event_id"].as_str().unwrap().to_owned(), it.clone()));
        let tasks = BTreeMap::from_iter(tasks);
        self.leases.extend(tasks.clone());
        Vec::from_iter(tasks.into_keys()).join(" ")
    }

    pub async fn claim(&mut self) -> String {
        self.claim_as(10, 0).await
    }

    /// Gives whether the code was to run.
    pub async fn complete(&mut self, id: &str) -> bool {
        ask(&mut self.db, "complete", &self.leases[id]).await.unwrap().is_some()
    }

    pub async fn fail(&mut self, id: &str, kind: &str, sqlstate: Option<&str>) -> String {
        let Value::Object(mut request) = self.leases[id].clone() else { panic!() };
        request.extend([
            ("kind".into(), kind.into()),
            ("sqlstate".into(), sqlstate.into()),
            ("message".into(), "why".into()),
        ]);
        ask(&mut self.db, "fail", &request.into()).await.unwrap().unwrap()
    }

    /// Each step is the one task that a claim must give, and how it ends: `a1+` is applied, `a1?` waits, `a1!` is dead.
    pub async fn runs(&mut self, steps: &str) {
        for step in steps.split(' ') {
            let (id, ending) = step.split_at(step.len() - 1);
            assert_eq!(self.claim().await, id, "at {step} of {steps}");
            match ending {
                "+" => assert!(self.complete(id).await),
                "?" => assert_eq!(self.fail(id, "wait", None).await, "waiting"),
                _ => assert_eq!(self.fail(id, "dead", None).await, "dead"),
            }
            self.sql("UPDATE hookonce.tasks SET due_at = 'infinity' WHERE due_at > now()").await;
        }
        assert_eq!(self.claim().await, "", "after {steps}");
    }

    pub async fn sql(&mut self, sql: &str) -> Vec<String> {
        database::rows(&mut self.db, sql).await.unwrap()
    }

    pub async fn let_leases_run_out(&mut self) {
        self.sql("UPDATE hookonce.tasks SET leased_until = now() WHERE leased_until IS NOT NULL").await;
    }
}
