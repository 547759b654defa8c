//! The agent's requests: who is asked, and how the one answer gets back.

use std::collections::VecDeque;

use acpd_json::{Object, Raw};
use acpd_rpc::acp::{CANCEL_REQUEST, REQUEST_PERMISSION};
use acpd_rpc::control::Vote;
use acpd_rpc::frame::{self, Call};
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::payload::{
    AgentRequest, ELICITATION, Kind, LateVote, PermissionResolved, RequestSettled,
};
use acpd_transcript::{Entry, Writer};
use serde_json::json;
use uuid::Uuid;

use crate::clients::{Connection, ConnectionId};
use crate::files;
use crate::session::Session;

const CANCELLED: &str = r#"{"outcome":{"outcome":"cancelled"}}"#;
const MOST_OPEN: usize = 256;
/// How many settled permission requests a late voter can still be told about.
const MOST_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Requests {
    open: Vec<Request>,
    resolved: VecDeque<LateVote>,
}

struct Request {
    /// Ours, which clients see. It is unique across sessions, so a router need not change it.
    id: String,
    agents_id: String,
    method: String,
    params: Option<Raw>,
    envelope: Option<String>,
    asked: Vec<ConnectionId>,
    is_served_here: bool,
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn forget(&mut self, connection: ConnectionId) {
        self.open.iter_mut().for_each(|request| request.asked.retain(|asked| *asked != connection));
    }

    fn find(&self, id: &str) -> Option<&Request> {
        self.open.iter().find(|request| request.id == id)
    }
}

impl Request {
    fn params(&self) -> Object<'_> {
        self.params.as_ref().map(Raw::object).unwrap_or_default()
    }

    /// A person answers these, so every client is asked and the request waits for one.
    fn is_for_a_person(&self) -> bool {
        matches!(&*self.method, REQUEST_PERMISSION | ELICITATION)
    }

    fn is_offered_by(&self, capabilities: &Object) -> bool {
        match &*self.method {
            ELICITATION => capabilities.offers("elicitation"),
            files::READ => capabilities.object("fs").offers("readTextFile"),
            files::WRITE => capabilities.object("fs").offers("writeTextFile"),
            _ => true,
        }
    }

    fn check_outcome(&self, outcome: &Object) -> Result<()> {
        let chosen = outcome.text("optionId");
        match outcome.text("outcome").as_deref() {
            Some("cancelled") => Ok(()),
            Some("selected") if chosen.is_some() => {
                let params = self.params();
                let is_offered = params
                    .elements("options")
                    .iter()
                    .any(|option| Object::or_empty(option).text("optionId") == chosen);
                is_offered
                    .then_some(())
                    .ok_or_else(|| Fault::new(Code::InvalidOptionId, "the request has no such option"))
            }
            _ => Err(bad_outcome()),
        }
    }
}

fn bad_outcome() -> Fault {
    Fault::new(
        Code::InvalidRequest,
        r#"outcome must be {"outcome":"selected","optionId":…} or {"outcome":"cancelled"}"#,
    )
}

impl Session {
    pub fn hear_request(&mut self, call: &Call, prompt_id: Option<&str>) {
        let request = Request {
            id: Uuid::new_v4().to_string(),
            agents_id: call.id.as_deref().unwrap_or_default().to_owned(),
            method: call.method.to_string(),
            params: self.readdress(call),
            envelope: call.envelope.clone(),
            asked: Vec::new(),
            is_served_here: false,
        };
        let (request_id, method, params) =
            (request.id.clone(), request.method.clone(), request.params.clone());
        let entry = match &*method {
            REQUEST_PERMISSION => {
                let mut data = request.params();
                data.remove("sessionId");
                Entry::from_json(Kind::PermissionRequest, data.set("requestId", &request_id).to_json())
            }
            _ => Entry::new(&AgentRequest { request_id: request_id.clone(), method, params }),
        };
        self.record(&entry.prompt(prompt_id).envelope(call.envelope.as_deref()));
        let is_moot = request.is_for_a_person() && self.progress.cancel_deadline.is_some();
        self.requests.open.push(request);
        if is_moot {
            self.cancel_request(&request_id);
        } else if self.requests.open.len() > MOST_OPEN {
            let message = format!("the limit of {MOST_OPEN} open requests is reached");
            self.settle_request(
                &request_id,
                Err(Fault::new(Code::TooManyRequests, message).for_acp().get()),
                None,
            );
        }
        self.route_requests();
    }

    /// Asks whoever should have each open request and has not been asked.
    pub fn route_requests(&mut self) {
        let prompter = self.summary().and_then(|summary| summary.turn.as_ref()?.client_id.clone());
        let initialize = self.launch.initialize.clone().unwrap_or_default();
        let initialize = initialize.object();
        let mut unanswerable = Vec::new();
        for index in 0..self.requests.open.len() {
            let request = &self.requests.open[index];
            let can_answer = |connection: &Connection| {
                (!connection.own_turns_only || connection.client_id == prompter)
                    && request
                        .is_offered_by(&connection.capabilities.as_ref().map(Raw::object).unwrap_or_default())
            };
            let able = self
                .audience()
                .filter(|(id, connection)| can_answer(connection) && !request.asked.contains(id));
            let was_promised = request.is_offered_by(&initialize.object("clientCapabilities"));
            let chosen: Vec<ConnectionId> = if request.is_for_a_person() {
                able.map(|(id, _)| id).collect()
            } else if request.asked.is_empty() && !request.is_served_here {
                able.max_by_key(|(id, connection)| (connection.client_id == prompter, *id))
                    .map(|(id, _)| id)
                    .into_iter()
                    .collect()
            } else {
                continue;
            };
            if chosen.is_empty() && request.asked.is_empty() && !(request.is_for_a_person() && was_promised) {
                unanswerable.push((
                    request.id.clone(),
                    was_promised && matches!(&*request.method, files::READ | files::WRITE),
                ));
            }
            for to in chosen {
                let request = &mut self.requests.open[index];
                request.asked.push(to);
                let (id, params) = (acpd_json::to_string(&request.id), request.params.as_ref().map(Raw::get));
                let line = frame::call(Some(&id), &request.method, params, request.envelope.as_deref());
                self.send(to, line);
            }
        }
        unanswerable.into_iter().for_each(|(id, from_disk)| self.answer_for_absent_client(id, from_disk));
    }

    fn answer_for_absent_client(&mut self, id: String, from_disk: bool) {
        let shared = self.shared();
        let initialized = self.agent.as_ref().and_then(|agent| agent.initialized.as_ref());
        let is_gemini = initialized
            .is_some_and(|agent| agent.object().object("agentInfo").get("name") == Some(r#""gemini-cli""#));
        let Some(request) = self.requests.open.iter_mut().find(|request| request.id == id) else { return };
        let (method, params) = (request.method.clone(), request.params.clone().unwrap_or_default());
        if !from_disk {
            return self.settle_request(&id, Err(Fault::method_not_found(&method).for_acp().get()), None);
        }
        request.is_served_here = true;
        tokio::spawn(async move {
            let outcome = match files::serve(&method, &params.object()).await {
                // Gemini reads a file before it makes it, and takes any error, whatever its code, for a failure.
                Err(fault) if is_gemini && method == files::READ && fault.code == Code::FileNotFound => {
                    Ok(r#"{"content":""}"#.into())
                }
                outcome => outcome.map_err(|fault| fault.for_acp()),
            };
            shared.with(|session| session.settle_request(&id, outcome.as_deref().map_err(Raw::get), None));
        });
    }

    /// An ACP client's response.
    pub fn answer_request(&mut self, from: ConnectionId, id: &str, outcome: Result<&str, &str>) {
        let id = id.trim_matches('"');
        let Some(request) =
            self.requests.open.iter_mut().find(|request| request.id == id && request.asked.contains(&from))
        else {
            return;
        };
        request.asked.retain(|asked| *asked != from);
        let is_permission = request.method == REQUEST_PERMISSION;
        let is_answer = outcome.is_ok_and(|result| {
            !is_permission || request.check_outcome(&Object::or_empty(result).object("outcome")).is_ok()
        });
        let others_may_answer = !request.asked.is_empty() || (is_permission && !self.registered.is_empty());
        if is_answer || !(others_may_answer || is_permission) {
            self.settle_request(id, outcome, self.client_of(from));
        } else if !others_may_answer {
            self.cancel_request(id);
        }
    }

    pub fn vote(&mut self, Vote { request_id, outcome, client_id }: Vote) -> Result<()> {
        self.check_client(client_id.as_deref())?;
        self.live()?;
        if let Some(request) =
            self.requests.find(&request_id).filter(|request| request.method == REQUEST_PERMISSION)
        {
            request.check_outcome(&outcome.object())?;
            self.settle_request(&request_id, Ok(&format!(r#"{{"outcome":{}}}"#, outcome.get())), client_id);
            return Ok(());
        }
        if !outcome.object().offers("outcome") {
            return Err(bad_outcome());
        }
        let Some(late) = self.requests.resolved.iter().find(|late| late.request_id == request_id).cloned()
        else {
            return Err(Fault::new(Code::PermissionNotFound, "no such permission request is open"));
        };
        self.record(&Entry::new(&late).client(client_id.as_deref()));
        Err(Fault::new(Code::PermissionAlreadyResolved, "the permission request is already settled"))
    }

    /// The agent's `$/cancel_request`.
    pub fn withdraw_request(&mut self, agents_id: &str) {
        if let Some(request) = self.requests.open.iter().find(|request| request.agents_id == agents_id) {
            self.cancel_request(&request.id.clone());
        }
    }

    pub fn cancel_requests(&mut self) {
        while let Some(request) = self.requests.open.first() {
            self.cancel_request(&request.id.clone());
        }
    }

    fn cancel_request(&mut self, id: &str) {
        let outcome = match self.requests.find(id).map(|request| &*request.method) {
            Some(REQUEST_PERMISSION) => Ok(CANCELLED),
            Some(ELICITATION) => Ok(r#"{"action":"cancel"}"#),
            _ => Err(r#"{"code":-32800,"message":"Request cancelled"}"#),
        };
        self.settle_request(id, outcome, None);
    }

    /// Gives the agent its one answer, and tells the clients that were also asked.
    fn settle_request(&mut self, id: &str, outcome: Result<&str, &str>, voter_client_id: Option<String>) {
        let Some(request) = self.requests.open.extract_if(.., |request| request.id == id).next() else {
            return;
        };
        let request_id = request.id.clone();
        if request.method == REQUEST_PERMISSION {
            let outcome = outcome_of(outcome.unwrap_or(CANCELLED));
            self.requests.resolved.truncate(MOST_REMEMBERED - 1);
            self.requests
                .resolved
                .push_front(LateVote { request_id: request_id.clone(), outcome: outcome.clone() });
            let resolved = PermissionResolved { request_id, outcome, voter_client_id };
            self.record(&Entry::new(&resolved).client(resolved.voter_client_id.as_deref()));
        } else {
            self.record(&Entry::new(&RequestSettled { request_id }));
        }
        self.agent.iter().for_each(|agent| agent.send(frame::response(&request.agents_id, outcome)));
        for to in request.asked {
            self.send(to, frame::notification(CANCEL_REQUEST, &json!({ "requestId": id }).to_string()));
        }
    }
}

fn outcome_of(result: &str) -> Raw {
    Object::or_empty(result).object("outcome").to_raw()
}

/// Closes the requests that died with an earlier child.
pub fn settle_all(writer: &mut Writer) {
    for open in writer.summary().open_requests.clone() {
        let request_id = open.request_id;
        writer.append(&match open.is_permission {
            true => Entry::new(&PermissionResolved {
                request_id,
                outcome: outcome_of(CANCELLED),
                voter_client_id: None,
            }),
            false => Entry::new(&RequestSettled { request_id }),
        });
    }
}
