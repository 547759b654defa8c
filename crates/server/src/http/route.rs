//! A route and its description in one value, so that the OpenAPI file lists exactly what is served.

use std::sync::Arc;

use acpd_rpc::Fault;
use acpd_supervisor::Supervisor;
use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodRouter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

pub type App = Arc<Supervisor>;
type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    method: Method,
    path: &'static str,
    name: &'static str,
    summary: &'static str,
    handler: MethodRouter<App>,
    queries: Vec<Describe>,
    headers: Vec<&'static str>,
    body: Option<Describe>,
    status: u16,
    response: Option<(&'static str, Describe)>,
}

impl Route {
    /// Until it is told otherwise, a route answers 204.
    pub fn new<H: Handler<T, App>, T: 'static>(
        method: Method,
        path: &'static str,
        handler: H,
        summary: &'static str,
    ) -> Self {
        let name = std::any::type_name::<H>().rsplit("::").next().unwrap_or_default();
        let handler = on(method.clone().try_into().expect("a standard method"), handler);
        Self {
            method,
            path,
            name,
            summary,
            handler,
            queries: Vec::new(),
            headers: Vec::new(),
            body: None,
            status: 204,
            response: None,
        }
    }

    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.queries.push(T::json_schema);
        self
    }

    pub fn header(mut self, name: &'static str) -> Self {
        self.headers.push(name);
        self
    }

    pub fn names_client(self) -> Self {
        self.header("X-Qwen-Client-Id")
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn answers(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn gives<T: JsonSchema>(self, status: u16) -> Self {
        self.gives_as::<T>(status, "application/json")
    }

    pub fn gives_as<T: JsonSchema>(self, status: u16, media_type: &'static str) -> Self {
        Self { status, response: Some((media_type, SchemaGenerator::subschema_for::<T>)), ..self }
    }

    pub fn add_to(self, router: Router<App>) -> Router<App> {
        router.route(self.path, self.handler)
    }

    fn operation(&self, generator: &mut SchemaGenerator) -> Value {
        let text = json!({ "type": "string" });
        let in_path = self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<Value> = in_path
            .map(|name| json!({ "in": "path", "name": name, "required": true, "schema": text }))
            .collect();
        for query in self.queries.iter().map(|describe| describe(generator).to_value()) {
            for (name, schema) in query["properties"].as_object().into_iter().flatten() {
                parameters.push(json!({ "in": "query", "name": name, "schema": schema }));
            }
        }
        parameters
            .extend(self.headers.iter().map(|name| json!({ "in": "header", "name": name, "schema": text })));

        let error = json!({ "application/json": { "schema": generator.subschema_for::<Fault>() } });
        let mut operation = json!({
            "operationId": self.name,
            "summary": self.summary,
            "parameters": parameters,
            "responses": { self.status.to_string(): { "description": "Success" }, "default": { "description": "Failure", "content": error } },
        });
        if let Some((media_type, describe)) = self.response {
            operation["responses"][self.status.to_string()]["content"] =
                json!({ media_type: { "schema": describe(generator) } });
        }
        if let Some(describe) = self.body {
            operation["requestBody"] =
                json!({ "content": { "application/json": { "schema": describe(generator) } } });
        }
        operation
    }
}

pub fn document(routes: impl Iterator<Item = Route>) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut generator, mut paths) = (settings.into_generator(), json!({}));
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = route.operation(&mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "acpd", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": generator.take_definitions(true),
        },
    })
}
