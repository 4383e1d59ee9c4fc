//! Reading the config.

use hookonce_schemas::config::{self, Needs};

use crate::rig::*;

const HEAD: &str = "database = \"postgres://localhost/x\"\nkafka.brokers = \"localhost:1\"\n";

fn mistakes(text: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{HEAD}{text}")).unwrap();
    let build = |config: config::Config| {
        config.sources.iter().try_for_each(|(name, it)| hookonce_ingest::Source::guarded(name, it).map(drop))
    };
    let message = config::load(file.path(), &Needs::everything()).and_then(build).unwrap_err().to_string();
    message.replace(file.path().to_str().unwrap(), "file")
}

#[test]
fn a_mistake_names_its_line_and_the_nearest_word() {
    let stripe = "[sources.stripe]\nprovider = \"stripe\"\n";
    let handler = format!("{stripe}secrets = \"s\"\n[consumers.a.handlers.b]\nsource = \"stripe\"\nsql = \"SELECT\"\n");
    for (text, expected) in [
        (
            format!("{stripe}secrets = \"s\"\ntolerence = \"1m\""),
            "file:6: unknown key \"tolerence\"; did you mean \"tolerance\"?",
        ),
        ("[sources.a]\nprovider = \"Stripe\"".to_owned(), "file:4: unknown value \"Stripe\"; did you mean \"stripe\"?"),
        (
            format!("{stripe}secrets = [\"${{NOT_SET_ANYWHERE}}\"]"),
            "file:5: the environment variable NOT_SET_ANYWHERE is not set",
        ),
        (format!("{stripe}secrets = [\"${{NOT_SET_ANYWHERE:-}}\"]"), "file:5: a secret is empty"),
        (format!("{stripe}secrets = \"$STRIPE_SECRET\""), "file:5: a variable needs braces"),
        (format!("{handler}wait_for = 3"), "file:9: \"3\" is not a length of time"),
        ("ingest.listen = \"localhost:1\"".to_owned(), "file:3: write an IP address and a port"),
        (
            format!(
                "{handler}types = 'a'\napply = 'every'\nfields.id = '@id'\nupsert = {{ table = 't', key = 'id', delete_on = 'b' }}"
            ),
            "file:12: \"b\" would never delete",
        ),
        (stripe.to_owned(), "file:3: secrets is missing"),
        (
            format!("{handler}fields = {{ id = \"data.id\" }}"),
            "file:9: \"data.id\" is not a selector; write \"$.data.id\"",
        ),
        (format!("{handler}once_per = \"order\""), "file:9: there is no field \"order\""),
        (
            handler.replace("source = \"stripe\"", "source = \"strip\""),
            "file:7: there is no source \"strip\"; did you mean \"stripe\"?",
        ),
        (
            format!("{handler}fields.id = \"@id\"\nupsert = {{ table = \"t\", key = \"id\" }}"),
            "file:6: beside an upsert, say when the rest runs",
        ),
        ("include = [\"teams/*.toml\"]".to_owned(), "file:3: no file matches"),
    ] {
        assert!(mistakes(&text).starts_with(expected), "{}", mistakes(&text));
    }
}

#[tokio::test]
async fn a_process_needs_only_its_own_variables_and_paths_follow_their_file() {
    let mut rig = Rig::new(EFFECTS, APPEND).await;
    let source = SHOP.replace(":-shop secret", "");
    rig.configure(&source);
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write("hookonce.toml", format!("\u{feff}include = [\"teams/*.toml\"]\n{config}").replace('\n', "\r\n"));
    for team in ["one", "two"] {
        let handler = lab::handler_sections(team, "[append]\nfields = { event = \"@id\" }\nsql_file = \"append.sql\"");
        rig.write(
            &format!("teams/{team}.toml"),
            format!("[consumers.{team}]\ndatabase = \"${{{team}_URL}}\"\n{handler}"),
        );
    }
    rig.write("teams/append.sql", "\u{feff}-- é\r\nINSERT INTO effects VALUES (:event);\r\n");
    rig.set("one_URL", &rig.db.url.clone());
    rig.start("consume one").await.stop().await;
    rig.cli("consume").await.expect(2, &["teams/two.toml:2", "two_URL is not set"]);
    rig.cli("ingest").await.expect(2, &["SHOP_SECRET is not set"]);
}

#[tokio::test]
async fn a_kafka_property_that_a_guarantee_rests_on_is_refused() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    rig.configure(&format!("properties = {{ \"request.required.acks\" = 0 }}\n{SHOP}"));
    rig.cli("ingest").await.expect(2, &["hookonce.toml:7", "guarantees depend on it"]);
}

/// `UPDATE=1 cargo test` writes them anew.
/// An editor would mark a config that loads as wrong.
#[test]
fn the_schema_requires_only_keys_that_have_no_default() {
    let schema: serde_json::Value = serde_json::from_str(&config::Config::json_schema()).unwrap();
    let required = |name: &str| schema["$defs"][name]["required"].to_string();
    let expected = [r#"["provider"]"#, r#"["source"]"#, r#"["to"]"#, "null", r#"["on","from","to"]"#, "null"];
    assert_eq!(["Source", "Handler", "Call", "Destination", "Transition", "Ingest"].map(required), expected);
}
