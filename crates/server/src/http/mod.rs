//! REST and SSE.

mod access;
mod events;
mod extract;
mod route;
mod sessions;
mod sse;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use acpd_rpc::{Code, Fault};
use acpd_supervisor::Supervisor;
use axum::Router;
use axum::http::{Method, Uri};
use axum::middleware::from_fn_with_state;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub use access::Access;
use extract::Refusal;
use route::Route;

const MOST_CONNECTIONS: usize = 4096;
/// How long a connection may sit without sending a request.
const IDLE_CONNECTION: Duration = Duration::from_secs(120);

fn routes() -> impl Iterator<Item = Route> {
    sessions::routes().into_iter().chain(turns::routes())
}

pub fn openapi() -> serde_json::Value {
    route::document(routes())
}

pub fn router(supervisor: Arc<Supervisor>, access: Access) -> Router {
    let (cors, access) = (access.cors(), Arc::new(access));
    routes()
        .fold(Router::new(), |router, route| route.add_to(router))
        .fallback(async |method: Method, uri: Uri| {
            Refusal(Fault::new(Code::RouteNotFound, format!("there is no route {method} {}", uri.path())))
        })
        .method_not_allowed_fallback(async |method: Method| {
            Refusal(Fault::new(Code::MethodNotAllowed, format!("this route does not take {method}")))
        })
        .with_state(supervisor)
        .layer(from_fn_with_state(access.clone(), access::check_token))
        .layer(cors)
        .layer(from_fn_with_state(access, access::check_host_and_origin))
}

pub async fn listen(listener: TcpListener, router: Router) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let full = Router::new().fallback(async || {
        let fault = Fault::new(
            Code::TooManyRequests,
            format!("the limit of {MOST_CONNECTIONS} connections is reached"),
        );
        ([("connection", "close")], Refusal(fault.with("limit", MOST_CONNECTIONS)))
    });
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely: that passes as connections close.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let place = places.clone().try_acquire_owned();
        let service = TowerToHyperService::new(if place.is_ok() { router.clone() } else { full.clone() });
        tokio::spawn(async move {
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION);
            let _ = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
            drop(place);
        });
    }
}
