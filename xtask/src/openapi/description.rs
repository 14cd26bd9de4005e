//! Finds the operation that a request belongs to, and checks the request and its reply.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, ValidationError};
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::{self, Strictness};

const JSON_SCHEMA: &str = "/content/application~1json/schema";

/// One request to a fake, with its reply.
#[derive(Deserialize)]
pub struct Exchange {
    forge: String,
    method: String,
    path: String,
    query: Vec<(String, String)>,
    request: Value,
    status: u16,
    reply: Value,
}

/// One forge's OpenAPI description, and what has been held against it.
pub struct Description {
    forge: &'static str,
    /// The start of every path of the forge's REST API.
    root: &'static str,
    document: Rc<Value>,
    schemas: Schemas,
    compiled: HashMap<(String, Strictness), SchemaIndex>,
    /// The operations that were checked.
    pub seen: BTreeSet<String>,
    /// What GitLab's description leaves out. GitHub's is complete, so there a gap is a mismatch.
    pub uncovered: BTreeSet<String>,
}

impl Description {
    pub fn github(document: Value) -> Self {
        Self::new("github", "/api/v3", document)
    }

    pub fn gitlab(document: Value) -> Self {
        Self::new("gitlab", "/api/v4", document)
    }

    fn new(forge: &'static str, root: &'static str, document: Value) -> Self {
        Self {
            forge,
            root,
            document: document.into(),
            schemas: Default::default(),
            compiled: Default::default(),
            seen: Default::default(),
            uncovered: Default::default(),
        }
    }

    /// Returns the mismatches. An exchange with another forge or API has none.
    pub fn check(&mut self, exchange: &Exchange) -> Result<Vec<String>> {
        let Exchange { forge, method, path, status, .. } = exchange;
        if forge != self.forge {
            return Ok(Vec::new());
        }
        let Some(path) = path.strip_prefix(self.root) else { return Ok(Vec::new()) };
        let document = Rc::clone(&self.document);
        let is_gitlab = self.forge == "gitlab";
        let Some((template, operation)) = find(&document, self.root, method, path) else {
            let request = format!("{method} {}", generalise(path));
            if is_gitlab {
                self.uncovered.insert(request);
                return Ok(Vec::new());
            }
            return Ok(vec![format!("{request}: there is no such operation")]);
        };
        let name = format!("{method} {template}");
        let mut problems = self.check_query(operation, &exchange.query)?;
        match resolve(&document, &operation["requestBody"]).pointer(JSON_SCHEMA) {
            Some(schema) if !exchange.request.is_null() => {
                problems.extend(self.validate(
                    "request",
                    schema,
                    &exchange.request,
                    Strictness::Request,
                )?);
            }
            None if exchange.request.as_object().is_some_and(|fields| !fields.is_empty()) => {
                problems.push("it takes no body".into());
            }
            _ => {}
        }
        let response = resolve(&document, &operation["responses"][status.to_string()]);
        match response.pointer(JSON_SCHEMA) {
            Some(schema) if is_gitlab => {
                // GitLab describes many a list by the schema of one item.
                let list = json!({ "type": "array", "items": schema });
                let is_of_item =
                    exchange.reply.is_array() && resolve(&document, schema)["type"] != "array";
                let schema = if is_of_item { &list } else { schema };
                problems.extend(self.validate(
                    "reply",
                    schema,
                    &exchange.reply,
                    Strictness::NullableReply,
                )?);
            }
            Some(schema) => problems.extend(self.validate(
                "reply",
                schema,
                &exchange.reply,
                Strictness::Reply,
            )?),
            // Neither description lists every refusal.
            None if *status >= 400 => {}
            None if is_gitlab => _ = self.uncovered.insert(format!("the reply to {name}")),
            None => problems.push(format!("it has no reply with status {status}")),
        }
        let problems = problems.iter().map(|problem| format!("{name}: {problem}")).collect();
        self.seen.insert(name);
        Ok(problems)
    }

    fn check_query(
        &mut self,
        operation: &Value,
        query: &[(String, String)],
    ) -> Result<Vec<String>> {
        let document = Rc::clone(&self.document);
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        let parameters =
            parameters.map(|it| resolve(&document, it)).filter(|it| it["in"] == "query");
        let mut properties = json!({});
        let mut required = Vec::new();
        let mut values = json!({});
        for parameter in parameters {
            let name = parameter["name"].as_str().unwrap_or_default();
            properties[name] = parameter["schema"].clone();
            if parameter["required"] == true {
                required.push(name);
            }
        }
        for (name, text) in query {
            let name = name.trim_end_matches("[]");
            let parsed = || serde_json::from_str(text).unwrap_or_else(|_| json!(text));
            values[name] = match resolve(&document, &properties[name])["type"].as_str() {
                Some("integer" | "boolean") => parsed(),
                Some("array") => json!([parsed()]),
                _ => json!(text),
            };
        }
        let schema = json!({ "properties": properties, "required": required });
        self.validate("query", &schema, &values, Strictness::Request)
    }

    fn validate(
        &mut self,
        part: &str,
        schema: &Value,
        value: &Value,
        strictness: Strictness,
    ) -> Result<Vec<String>> {
        let key = (schema.to_string(), strictness);
        if !self.compiled.contains_key(&key) {
            let mut compiler = Compiler::new();
            let id = format!("urn:schema:{}", self.compiled.len());
            let bad = |cause| anyhow!("the description has a bad schema: {cause:#}");
            compiler
                .add_resource(&id, schema::convert(&self.document, schema, strictness))
                .map_err(bad)?;
            let index = compiler.compile(&id, &mut self.schemas).map_err(bad)?;
            self.compiled.insert(key.clone(), index);
        }
        let errors = self.schemas.validate(value, self.compiled[&key]).err();
        let describe = |error: &ValidationError<'_, '_>| {
            let place = generalise(&error.instance_location.to_string());
            match &error.kind {
                ErrorKind::FalseSchema => format!("{part}{place}: there is no such field"),
                kind => format!("{part}{place}: {kind}"),
            }
        };
        Ok(errors.iter().map(deepest).map(describe).collect())
    }
}

/// Of the paths that fit, the one with the fewest placeholders wins.
fn find<'a>(
    document: &'a Value,
    root: &str,
    method: &str,
    path: &str,
) -> Option<(&'a str, &'a Value)> {
    let fits = |template: &str| {
        template.split('/').count() == path.split('/').count()
            && template.split('/').zip(path.split('/')).all(|(a, b)| a == b || a.starts_with('{'))
    };
    let paths = document["paths"].as_object()?.iter();
    let paths = paths.map(|(template, item)| (template.trim_start_matches(root), item));
    let method = method.to_lowercase();
    let found = paths.filter_map(|(template, item)| Some((template, item.get(&method)?)));
    found.filter(|(template, _)| fits(template)).min_by_key(|(it, _)| it.matches('{').count())
}

fn resolve<'a>(document: &'a Value, value: &'a Value) -> &'a Value {
    let target = value["$ref"].as_str().and_then(|it| document.pointer(it.trim_start_matches('#')));
    target.unwrap_or(value)
}

/// Replaces each number and commit id in a path, so that one mismatch is listed once.
fn generalise(path: &str) -> String {
    let is_id = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    Vec::from_iter(path.split('/').map(|part| if is_id(part) { "N" } else { part })).join("/")
}

/// Returns the first of the causes that lie deepest in the value.
fn deepest<'a, 's, 'v>(error: &'a ValidationError<'s, 'v>) -> &'a ValidationError<'s, 'v> {
    let causes = error.causes.iter().rev().map(deepest);
    causes.max_by_key(|cause| cause.instance_location.tokens.len()).unwrap_or(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document() -> Value {
        let json = |schema| json!({ "content": { "application/json": { "schema": schema } } });
        let request = json!({ "required": ["sha"], "properties": { "sha": { "type": "string" } } });
        let pull = json!({ "required": ["title"], "allOf": [
            { "properties": { "id": { "type": "integer" } } },
            { "properties": { "parent": { "$ref": "#/pull", "nullable": true } } },
        ] });
        json!({ "pull": pull, "paths": { "/pulls/{number}": { "put": {
            "parameters": [{ "name": "page", "in": "query", "schema": { "type": "integer" } }],
            "requestBody": json(request),
            "responses": { "200": json(json!({ "$ref": "#/pull" })) },
        } } } })
    }

    fn exchange(changes: &[(&str, Value)]) -> Exchange {
        let mut exchange = json!({
            "forge": "github", "method": "PUT", "path": "/api/v3/pulls/1", "query": [["page", "2"]],
            "request": { "sha": "a" }, "status": 200, "reply": { "id": 1, "parent": null },
        });
        for (field, value) in changes {
            exchange[field] = value.clone();
        }
        serde_json::from_value(exchange).unwrap()
    }

    #[test]
    fn each_kind_of_mismatch_is_found() {
        let mut description = Description::github(document());
        assert_eq!(description.check(&exchange(&[])).unwrap(), [""; 0]);
        for (field, value, problem) in [
            ("method", json!("POST"), "no such operation"),
            ("path", json!("/api/v3/pull/1"), "no such operation"),
            ("query", json!([["pages", "2"]]), "query/pages"),
            ("query", json!([["page", "two"]]), "query/page: want integer"),
            ("request", json!({}), "missing properties 'sha'"),
            ("request", json!({ "sha": "a", "head": "a" }), "request/head"),
            ("status", json!(201), "no reply with status 201"),
            ("reply", json!({ "id": null }), "reply/id: want integer"),
            (
                "reply",
                json!({ "parent": { "iid": 1 } }),
                "reply/parent/iid: there is no such field",
            ),
        ] {
            let problems = description.check(&exchange(&[(field, value)])).unwrap().concat();
            assert!(problems.contains(problem), "{problem}: {problems}");
        }
    }

    #[test]
    fn gitlabs_description_may_leave_out_paths_lists_and_nulls_but_not_fields() {
        let mut description = Description::gitlab(document());
        let mut check = |path: &str, reply| {
            let changes = [("forge", json!("gitlab")), ("path", json!(path)), ("reply", reply)];
            description.check(&exchange(&changes)).unwrap().len()
        };
        assert_eq!(check("/api/v4/pulls/1", json!([{ "id": null }])), 0);
        assert_eq!(check("/api/v4/pulls/1", json!([{ "iid": 1 }])), 1);
        assert_eq!(check("/api/v4/notes/7", json!({})), 0);
        assert_eq!(Vec::from_iter(description.uncovered), ["PUT /notes/N"]);
    }
}
