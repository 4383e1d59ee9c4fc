//! The API's description, made from the operations' own types. `schemas/openapi.json` is a copy.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::operations::Visit;
use crate::admin::Operation;

struct Description {
    generator: SchemaGenerator,
    paths: Map<String, Value>,
}

fn content(schema: &Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

impl Visit for Description {
    fn visit<O: Operation>(mut self) -> Self {
        let (input, output) =
            (O::json_schema(&mut self.generator).to_value(), self.generator.subschema_for::<O::Output>());
        let refusal =
            json!({ "type": "object", "properties": { "error": { "type": "string" } }, "required": ["error"] });
        let refusals = "400 a wrong call, 401 no valid token, 403 beyond the token, 429 too many wrong tokens, 503 the log or a database cannot answer";
        let mut route = json!({
            "operationId": O::schema_name(),
            "summary": input["description"],
            "responses": {
                "200": { "description": "Done", "content": content(output.as_value()) },
                "default": { "description": refusals, "content": content(&refusal) },
            },
        });
        let parameter = |(name, schema): (&String, &Value)| {
            let required = input["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            json!({ "name": name, "in": "query", "required": required, "schema": schema })
        };
        match O::CHANGES {
            true => route["requestBody"] = json!({ "required": true, "content": content(&input) }),
            false => {
                route["parameters"] = input["properties"].as_object().into_iter().flatten().map(parameter).collect()
            }
        }
        self.paths.insert(format!("/api/{}", O::PATH), json!({ if O::CHANGES { "post" } else { "get" }: route }));
        self
    }
}

pub fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut description = Description { generator: settings.into_generator(), paths: Map::new() }.visit_all();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "hookonce", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": description.paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": description.generator.take_definitions(true),
        },
    })
}
