//! Today's JSON Schema of the config and today's OpenAPI file allow all that the release's did.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fixture::{Fixture, json};
use crate::rig::*;

/// A schema laid flat, so that its definitions can be renamed and regrouped.
#[derive(Default)]
struct Flat {
    places: BTreeSet<String>,
    /// Each place's types, constants and default.
    offers: BTreeSet<String>,
    /// A place, and a key that it must have.
    demands: BTreeSet<(String, String)>,
}

fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

impl Flat {
    /// `within` are the definitions that led here, since a selector holds selectors.
    fn add(&mut self, root: &Value, at: &str, schema: &Value, within: &[&str]) {
        self.places.insert(at.to_owned());
        let reference = schema["$ref"].as_str();
        if let Some(name) = reference.filter(|name| !within.contains(name)) {
            self.add(root, at, root.pointer(&name[1..]).unwrap(), &[within, &[name]].concat());
        }
        for choice in ["anyOf", "oneOf", "allOf"].iter().flat_map(|word| list(&schema[word])) {
            self.add(root, at, choice, within);
        }
        let kinds = list(&schema["type"]).iter().filter(|kind| *kind != "null");
        self.offers.extend(kinds.map(|kind| format!("{at} of type {kind}")));
        self.offers.extend(list(&schema["enum"]).iter().chain(list(&schema["const"])).map(|it| format!("{at} = {it}")));
        // A span has many spellings.
        if let default @ (Value::Bool(_) | Value::Number(_) | Value::String(_)) = &schema["default"] {
            let span = default.as_str().filter(|it| it.starts_with(|c: char| c.is_ascii_digit()) && !it.contains(':'));
            self.offers.extend(span.is_none().then(|| format!("{at} by default {default}")));
        }
        self.demands.extend(list(&schema["required"]).iter().map(|key| (at.to_owned(), key.to_string())));
        for (name, inner) in fields(&schema["properties"]) {
            self.add(root, &format!("{at}.{name}"), inner, within);
        }
        for (word, step) in [("additionalProperties", ".*"), ("items", "[]")] {
            if schema[word].is_object() {
                self.add(root, &format!("{at}{step}"), &schema[word], within);
            }
        }
    }

    fn of_config(root: &Value) -> Self {
        let mut flat = Self::default();
        flat.add(root, "", root, &[]);
        flat
    }

    /// What is sent to the API, and what it answers.
    fn of_api(root: &Value) -> [Self; 2] {
        let [mut asked, mut answered] = <[Self; 2]>::default();
        let body = |it: &Value| it["content"]["application/json"]["schema"].clone();
        for (route, methods) in fields(&root["paths"]) {
            for (method, operation) in fields(methods) {
                let at = format!("{method} {route} ");
                asked.add(root, &at, &body(&operation["requestBody"]), &[]);
                for parameter in list(&operation["parameters"]) {
                    asked.add(root, &format!("{at}?{}", parameter["name"]), &parameter["schema"], &[]);
                    asked
                        .demands
                        .extend((parameter["required"] == true).then(|| (at.clone(), parameter["name"].to_string())));
                }
                for (status, response) in fields(&operation["responses"]) {
                    answered.add(root, &format!("{at}{status} "), &body(response), &[]);
                }
            }
        }
        [asked, answered]
    }

    /// `example` shows that the old one was read to its depth.
    #[track_caller]
    fn assert_offers_all_of(&self, old: &Self, example: &str) {
        assert!(old.offers.contains(example), "{:#?}", old.offers);
        let gone = Vec::from_iter(old.places.difference(&self.places).chain(old.offers.difference(&self.offers)));
        assert!(gone.is_empty(), "gone: {gone:#?}");
    }

    #[track_caller]
    fn assert_demands_no_more_than(&self, old: &Self) {
        let new = Vec::from_iter(self.demands.difference(&old.demands).filter(|(at, _)| old.places.contains(at)));
        assert!(new.is_empty(), "newly required: {new:#?}");
    }
}

#[tokio::test]
async fn every_config_key_is_still_there() {
    let old = Flat::of_config(&json("recorded/config.schema.json"));
    let new = Flat::of_config(&Rig::new("", "").await.cli("schema").await.json());
    new.assert_offers_all_of(&old, ".consumers.*.handlers.*.states.transitions[].from[] of type \"string\"");
    new.assert_demands_no_more_than(&old);
}

#[tokio::test]
async fn every_route_parameter_and_field_of_the_api_is_still_there() {
    let fixture = Fixture::on("").await;
    let run = fixture.rig.start("run").await;
    let request = http().get(run.url("console").await + "/api/openapi.json").bearer_auth("support token");
    let today = serde_json::from_str(&request.send().await.unwrap().text().await.unwrap()).unwrap();
    let ([old_asked, old_answered], [asked, answered]) =
        (Flat::of_api(&json("recorded/openapi.json")), Flat::of_api(&today));
    asked.assert_offers_all_of(&old_asked, "get /api/held ?\"state\" = \"dead\"");
    asked.assert_demands_no_more_than(&old_asked);
    answered.assert_offers_all_of(&old_answered, "get /api/status 200 .consumers[].gaps[].records of type \"integer\"");
    let optional = &old_answered.demands - &answered.demands;
    assert!(optional.is_empty(), "no longer in every answer: {optional:#?}");
}
