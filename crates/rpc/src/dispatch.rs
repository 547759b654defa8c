//! Typed methods on jsonrpsee's `RpcModule`.

use std::pin::Pin;
use std::sync::Arc;

use acpd_json::{Object, Raw};
use jsonrpsee::core::server::{MethodCallback, MethodResponse};
use jsonrpsee::types::{Id, Params};
use jsonrpsee::{ConnectionId, Extensions, RpcModule};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, frame};

/// The params of a method, which also name it and its result.
pub trait Method: Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    type Output: Serialize + DeserializeOwned + Clone + Send + 'static;
}

/// A response line.
pub enum Reply {
    Now(String),
    Later(Pin<Box<dyn Future<Output = String> + Send>>),
}

pub struct Dispatcher<Context>(RpcModule<Context>);

impl<Context: Send + Sync + 'static> Dispatcher<Context> {
    pub fn new(context: Arc<Context>) -> Self {
        Self(RpcModule::from_arc(context))
    }

    /// A handler that runs before the next frame is read, so such calls take effect in the order sent.
    pub fn now<M: Method>(
        &mut self,
        handler: impl Fn(&Context, M) -> Result<M::Output> + Send + Sync + 'static,
    ) -> &mut Self {
        let callback =
            move |params: Params, context: &Context, _: &Extensions| handler(context, read(&params)?);
        self.0.register_method(M::NAME, callback).expect("method names are distinct");
        self
    }

    pub fn later<M: Method, F: Future<Output = Result<M::Output>> + Send>(
        &mut self,
        handler: impl Fn(Arc<Context>, M) -> F + Clone + Send + Sync + 'static,
    ) -> &mut Self {
        let callback = move |params: Params<'static>, context, _| {
            let handler = handler.clone();
            async move {
                let request = read(&params)?;
                drop(params);
                handler(context, request).await
            }
        };
        self.0.register_async_method(M::NAME, callback).expect("method names are distinct");
        self
    }

    /// Gives `None` if the method is not ours.
    pub fn call(&self, id: &str, method: &str, params: Option<&str>) -> Option<Reply> {
        // jsonrpsee's ids cannot hold all that clients send, so the real one is put back afterwards.
        let (params, extensions, id) = (Params::new(params), Extensions::new(), id.to_owned());
        match self.0.method(method)? {
            MethodCallback::Sync(callback) => {
                Some(Reply::Now(line(&id, callback(Id::Null, params, usize::MAX, extensions))))
            }
            MethodCallback::Async(callback) => {
                let response =
                    callback(Id::Null, params.into_owned(), ConnectionId(0), usize::MAX, extensions);
                Some(Reply::Later(Box::pin(async move { line(&id, response.await) })))
            }
            _ => None,
        }
    }
}

fn read<M: Method>(params: &Params) -> Result<M> {
    crate::parse_json(params.as_str().filter(|params| *params != "null").unwrap_or("{}"))
}

fn line(id: &str, response: MethodResponse) -> String {
    let members = Object::or_empty(response.as_json().get());
    let empty = Raw::default();
    frame::response(id, members.get("error").map_or(Ok(members.get("result").unwrap_or(empty.get())), Err))
}
