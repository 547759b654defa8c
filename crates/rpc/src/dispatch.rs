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
    type Output: Serialize + DeserializeOwned + Send + 'static;
}

/// A response line.
pub enum Reply {
    Now(String),
    Later(Pending<String>),
}

type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;
/// Handlers lose their types before jsonrpsee sees them, or its code would be in the binary once for each.
type Handler<Context, Outcome> = Box<dyn Fn(Arc<Context>, Params) -> Outcome + Send + Sync>;

pub struct Dispatcher<Context>(RpcModule<Arc<Context>>);

impl<Context: Send + Sync + 'static> Dispatcher<Context> {
    pub fn new(context: Arc<Context>) -> Self {
        Self(RpcModule::new(context))
    }

    /// A handler that runs before the next frame is read, so such calls take effect in the order sent.
    pub fn now<M: Method>(
        &mut self,
        handler: impl Fn(&Context, M) -> Result<M::Output> + Send + Sync + 'static,
    ) -> &mut Self {
        let untyped =
            move |context: Arc<Context>, params: Params| Ok(Raw::of(&handler(&context, read(&params)?)?));
        self.register_now(M::NAME, Box::new(untyped))
    }

    pub fn later<M: Method, F: Future<Output = Result<M::Output>> + Send + 'static>(
        &mut self,
        handler: impl Fn(Arc<Context>, M) -> F + Send + Sync + 'static,
    ) -> &mut Self {
        let untyped = move |context, params: Params| -> Result<Pending<_>> {
            let output = handler(context, read(&params)?);
            Ok(Box::pin(async move { Ok(Raw::of(&output.await?)) }))
        };
        self.register_later(M::NAME, Box::new(untyped))
    }

    fn register_now(&mut self, name: &'static str, handler: Handler<Context, Result<Raw>>) -> &mut Self {
        let callback =
            move |params: Params, context: &Arc<Context>, _: &Extensions| handler(context.clone(), params);
        self.0.register_method(name, callback).expect("method names are distinct");
        self
    }

    fn register_later(
        &mut self,
        name: &'static str,
        handler: Handler<Context, Result<Pending<Result<Raw>>>>,
    ) -> &mut Self {
        let handler = Arc::new(handler);
        let callback = move |params, context: Arc<Arc<Context>>, _| {
            let outcome = handler(Arc::clone(&context), params);
            async move { outcome?.await }
        };
        self.0.register_async_method(name, callback).expect("method names are distinct");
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
