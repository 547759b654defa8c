//! One JSON-RPC message, with its id and payloads left as text.

use std::borrow::Cow;

use acpd_json::Object;

use crate::{Code, Fault, Result};

/// How every `session/update` that we write begins, so that a router can pass it on unread.
pub const UPDATE_PREFIX: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":"#;

#[derive(Debug)]
pub enum Frame<'a> {
    /// A request, or a notification if it has no id.
    Call(Call<'a>),
    Response {
        id: Cow<'a, str>,
        outcome: Result<Cow<'a, str>, Cow<'a, str>>,
    },
}

#[derive(Debug)]
pub struct Call<'a> {
    pub id: Option<Cow<'a, str>>,
    pub method: Cow<'a, str>,
    pub params: Option<Cow<'a, str>>,
    /// Members that JSON-RPC does not define, as an object.
    pub envelope: Option<String>,
}

impl<'a> Frame<'a> {
    pub fn parse(line: &'a str) -> Result<Self> {
        let mut frame = Object::parse(line).map_err(|error| match error.is_data() {
            true => {
                Fault::new(Code::InvalidFrame, "a JSON-RPC message must be one object; ACP v1 has no batches")
            }
            false => Fault::new(Code::InvalidJson, format!("not JSON: {error}")),
        })?;
        frame.remove("jsonrpc");
        let id = frame.remove("id");
        let Some(method) = frame.remove("method") else {
            let outcome =
                match (frame.remove("error").filter(|error| error != "null"), frame.remove("result")) {
                    (Some(error), _) => Some(Err(error)),
                    (None, result) => result.map(Ok),
                };
            let response = id.zip(outcome).map(|(id, outcome)| Self::Response { id, outcome });
            return response
                .ok_or_else(|| Fault::new(Code::InvalidFrame, "the message has no method, result or error"));
        };
        let method = match &*method {
            r#""session/update""# => "session/update".into(),
            other => Cow::Owned(
                serde_json::from_str(other)
                    .map_err(|_| Fault::new(Code::InvalidFrame, "the method must be a string"))?,
            ),
        };
        let params = frame.remove("params");
        Ok(Self::Call(Call { id, method, params, envelope: (!frame.is_empty()).then(|| frame.to_json()) }))
    }
}

impl Call<'_> {
    pub fn to_static(&self) -> Call<'static> {
        let owned = |text: &str| Cow::Owned(text.to_owned());
        let (id, params) = (self.id.as_deref().map(owned), self.params.as_deref().map(owned));
        Call { id, method: owned(&self.method), params, envelope: self.envelope.clone() }
    }

    /// The members of the params, or none if they are absent or not an object.
    pub fn params(&self) -> Object<'_> {
        self.params.as_deref().map(Object::or_empty).unwrap_or_default()
    }
}

/// A request or notification, as a line.
pub fn call(id: Option<&str>, method: &str, params: Option<&str>, envelope: Option<&str>) -> String {
    let mut line = String::with_capacity(128 + params.map_or(0, str::len));
    line.push_str(r#"{"jsonrpc":"2.0""#);
    for (key, value) in [
        (r#","id":"#, id),
        (r#","method":"#, Some(&acpd_json::to_string(&method))),
        (r#","params":"#, params),
    ] {
        if let Some(value) = value {
            line.push_str(key);
            line.push_str(&acpd_json::one_line(value));
        }
    }
    acpd_json::push_members(&mut line, envelope.unwrap_or_default());
    line + "}\n"
}

pub fn request(id: &str, method: &str, params: &str) -> String {
    call(Some(id), method, Some(params), None)
}

pub fn notification(method: &str, params: &str) -> String {
    call(None, method, Some(params), None)
}

/// A response, as a line, from the text of a result or of an error object.
pub fn response(id: &str, outcome: Result<&str, &str>) -> String {
    let (key, value) = match outcome {
        Ok(result) => ("result", result),
        Err(error) => ("error", error),
    };
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"{key}\":{}}}\n", acpd_json::one_line(value))
}

/// A response for an ACP client, who gets an agent's error as the agent gave it.
pub fn answer(id: &str, outcome: Result<impl AsRef<str>>) -> String {
    match outcome {
        Ok(result) => response(id, Ok(result.as_ref())),
        Err(fault) => response(id, Err(fault.for_acp().get())),
    }
}

/// An error response. With no id, it is for a message that could not be read.
pub fn refuse(id: Option<&str>, fault: Fault) -> String {
    answer(id.unwrap_or("null"), Err::<&str, _>(fault))
}

/// The lines that are not blank.
pub fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    let lines = std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', text.as_bytes())?;
        let line = &text[..end];
        text = &text[end + 1..];
        Some(line.trim_start_matches('\u{feff}').trim_ascii())
    });
    lines.filter(|line| !line.is_empty())
}
