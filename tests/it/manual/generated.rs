//! The files that are made from the code. `UPDATE=1` writes them anew.

use hookonce_schemas::config::Config;
use hookonce_schemas::envelope::Envelope;
use hookonce_schemas::mirror::{Column, KINDS};
use serde_json::Value;

use crate::rig::*;

fn assert_fresh(path: &str, fresh: &str) {
    let path = format!("{ROOT}/{path}");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, fresh).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == fresh, "{path} is stale; run UPDATE=1 cargo test generated");
}

#[test]
fn the_json_schemas_are_fresh() {
    for (name, schema) in [
        ("config.schema", schemars::schema_for!(Config).to_value()),
        ("envelope.schema", schemars::schema_for!(Envelope).to_value()),
        ("openapi", hookonce_console::api::openapi()),
    ] {
        assert_fresh(&format!("schemas/{name}.json"), &format!("{schema:#}\n"));
    }
}

const COMMANDS: &str = "# Commands

This page is generated from `--help`.

Every command takes `--config FILE`, or `HOOKONCE_CONFIG`. The default is `hookonce.toml`. A command exits with 0, with 1
for a failure, or with 2 for a wrong call or config.

Where a flag takes a time `T`, write an age (`24h`), a day in UTC (`2026-01-31`), or a time with a zone. With
`--consumer NAME`, a command needs only that team's variables.
";

#[tokio::test]
async fn the_reference_of_commands_is_fresh() {
    let (rig, mut page, mut left) = (Rig::new("", "").await, COMMANDS.to_owned(), vec![String::new()]);
    while let Some(name) = left.pop() {
        let mut command = rig.command(format!("{name} -h").trim_start());
        command.env_remove("HOOKONCE_OPS_LISTEN");
        let help = Output::of(command).await.expect(0, &[]).out;
        let section = |title: &str| {
            help.split(title).skip(1).flat_map(|rest| rest.lines().take_while(|it| !it.is_empty())).collect::<Vec<_>>()
        };
        let words = section("Commands:\n").into_iter().map(|line| line.split_whitespace().next().unwrap());
        left.extend(words.filter(|it| *it != "help").rev().map(|it| format!("{name} {it}")));
        for entry in [section("Arguments:\n"), section("Options:\n")].concat() {
            let is_bare = entry.starts_with("  ") && !entry.starts_with("          ") && !entry.trim().contains("  ");
            assert!(!is_bare || help.contains(&format!("{entry}\n          ")), "{name} does not explain {entry}");
        }
        let is_everywhere = |line: &&str| {
            ["--config <FILE>", "-h, --help", "The config file [", "Print help"].iter().any(|it| line.contains(it))
        };
        let (about, rest) = help.split_once("\n\n").unwrap();
        let rest = Vec::from_iter(rest.lines().filter(|it| !is_everywhere(it)).map(str::trim_end)).join("\n");
        let rest = rest.replace("Options:\n\n", "");
        page += &format!(
            "\n## hookonce{name}\n\n{}.\n\n```text\n{}\n```\n",
            about.trim_end_matches('.'),
            rest.trim_end().trim_end_matches("Options:").trim_end()
        );
    }
    assert_fresh("docs/reference/commands.md", &page);
}

const KEYS: &str = "# Config keys

This page is generated from the config's [JSON Schema](../../schemas/config.schema.json). [Config files](config-files.md)
says how values are written. A section can also be written inline, as in `upsert = { table = \"t\", key = \"id\" }`.
";

struct Keys(Value);

impl Keys {
    /// The alternatives that a schema allows, less null, each with the name of its definition.
    fn choices<'s>(&'s self, schema: &'s Value) -> Vec<(&'s str, &'s Value)> {
        match (schema["$ref"].as_str(), schema["anyOf"].as_array()) {
            (Some(reference), _) => {
                vec![(reference.rsplit('/').next().unwrap(), self.0.pointer(&reference[1..]).unwrap())]
            }
            (_, Some(all)) => all.iter().filter(|it| it["type"] != "null").flat_map(|it| self.choices(it)).collect(),
            _ => vec![("", schema)],
        }
    }

    /// What a key takes, and the section that it opens, if any.
    fn kind<'s>(&'s self, schema: &'s Value, path: &str) -> (String, Option<(String, &'s Value)>) {
        let choices = self.choices(schema);
        let (name, it) = choices[0];
        let variants = it["oneOf"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice).iter();
        let words = variants.flat_map(|it| it["enum"].as_array().into_iter().flatten().chain(it.get("const")));
        let words = Vec::from_iter(words.map(|it| format!("`{}`", it.as_str().unwrap())));
        let is = |kind: &str| it["type"] == kind || it["type"][0] == kind;
        let section = |path: String| (format!("[section](#{})", path.replace(['.', '<', '>'], "")), Some((path, it)));
        let kind = match name {
            _ if it["properties"].is_object() => return section(path.to_owned()),
            _ if !words.is_empty() => words.join(", "),
            "Span" => "duration".to_owned(),
            "Selector" | "ListPath" | "ForEach" => "selector".to_owned(),
            "Size" | "Network" | "Template" | "Conditions" => name.to_lowercase(),
            _ if is("object") && it["additionalProperties"].is_object() => {
                match self.kind(&it["additionalProperties"], &format!("{path}.<name>")) {
                    (link, Some(inner)) => return (link.replace("[section]", "[named sections]"), Some(inner)),
                    (kind, _) => format!("table of {kind}"),
                }
            }
            _ if is("array") => match self.kind(&it["items"], path) {
                (link, Some(inner)) => return (link.replace("[section]", "[list of sections]"), Some(inner)),
                (kind, _) => format!("list of {kind}"),
            },
            _ if is("object") => "table".to_owned(),
            _ if is("boolean") => "true or false".to_owned(),
            _ if is("integer") || is("number") => "number".to_owned(),
            _ => "text".to_owned(),
        };
        (if choices.len() > 1 { format!("{kind}, or a list") } else { kind }, None)
    }

    fn section(&self, path: &str, schema: &Value) -> String {
        let title = if path.is_empty() { "The top level".to_owned() } else { format!("`{path}`") };
        let (mut text, mut inner) =
            (format!("\n## {title}\n\n| Key | Takes | Meaning |\n|---|---|---|\n"), String::new());
        for (key, it) in schema["properties"].as_object().unwrap() {
            let (kind, section) = self.kind(it, format!("{path}.{key}").trim_start_matches('.'));
            let meaning = it["description"]
                .as_str()
                .unwrap_or_else(|| panic!("{path}.{key} is not explained"))
                .replace('\n', " ");
            let note = match &it["default"] {
                _ if schema["required"].as_array().is_some_and(|all| all.contains(&key.as_str().into())) => {
                    " Required.".to_owned()
                }
                Value::String(text) if !text.is_empty() => format!(" Default: `{text}`."),
                default @ (Value::Bool(_) | Value::Number(_)) => format!(" Default: {default}."),
                _ => String::new(),
            };
            text += &format!("| `{key}` | {kind} | {meaning}{note} |\n");
            inner.extend(section.map(|(path, schema)| self.section(&path, schema)));
        }
        text + &inner
    }
}

#[test]
fn the_reference_of_keys_is_fresh() {
    let keys = Keys(schemars::schema_for!(Config).to_value());
    assert_fresh("docs/reference/config.md", &format!("{KEYS}{}", keys.section("", &keys.0)));
}

const TABLES: &str = "# Mirror tables

This page is generated from the mirror's [data file](../../schemas/src/mirror/stripe.toml). [The mirror](mirror.md) has the rules.
Every table has these columns:

| Column | Holds |
|---|---|
| `account` | A connected account's ID, or the empty text for your own |
| `id` | Stripe's ID. With `account`, and for an item with its parent, it is the key |
| `deleted` | Whether the object has been deleted at Stripe |
| `raw` | The whole object, as `jsonb` |
| `synced_at`, `api_version` | The time and the API version of the event that last wrote the row |

Below are each table's own columns, which are text unless a type is given. A kind marked * can change with no event.
`other_objects` has only the column `object`.

| Table | Columns |
|---|---|
";

#[test]
fn the_reference_of_the_mirrors_tables_is_fresh() {
    let listed = |columns: &[Column]| {
        let groups = columns.chunk_by(|a, b| a.sql_type() == b.sql_type()).map(|group| {
            let names = Vec::from_iter(group.iter().map(|it| format!("`{}`", it.name))).join(", ");
            format!("{}: {names}", group[0].sql_type()).replace("text: ", "")
        });
        Vec::from_iter(groups).join("; ")
    };
    let mut page = TABLES.to_owned();
    for kind in KINDS.iter() {
        let own = if kind.is_summary { "None. Its `id` is a customer's".to_owned() } else { listed(&kind.columns) };
        page += &format!("| `{}`{} | {own} |\n", kind.table, if kind.is_silent { " *" } else { "" });
        page.extend(
            kind.child
                .iter()
                .map(|it| format!("| `{}` | Its parent `{}`; {} |\n", it.table, it.parent, listed(&it.columns))),
        );
    }
    assert_fresh("docs/reference/mirror-tables.md", &page);
}

const PRESETS: &str = "# Presets

This page is generated from the [presets](../../ingest/presets). [Providers](providers.md) says how to set each one up.
**None was tried against the live provider.** The last three columns say what was confirmed by the provider's own SDK, what by its
docs, and what by neither. That last part comes from third parties, or is our own inference.

Where no time is given, events are ordered by the time of receipt.

| Provider | Identity | Time | By its SDK | By its docs | Not confirmed |
|---|---|---|---|---|---|
";

#[test]
fn the_table_of_presets_is_fresh() {
    let row = |name| {
        let it = crate::providers::presets::facts(name);
        let cells = [it.identity, it.time.unwrap_or_default(), it.by_sdk, it.by_docs, it.unconfirmed];
        format!("| `{name}` | {} |\n", cells.join(" | "))
    };
    assert_fresh(
        "docs/reference/presets.md",
        &(PRESETS.to_owned() + &String::from_iter(hookonce_ingest::providers().map(row))),
    );
}
