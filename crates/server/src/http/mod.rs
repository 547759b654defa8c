//! Everything that is served over HTTP.

mod about;
mod access;
mod acp;
mod acp_streams;
mod commits;
mod console;
mod extract;
mod lists;
mod metrics;
mod organize;
mod records;
mod route;
mod sessions;
mod sign_in;
mod sse;
mod tasks;
mod turns;
mod views;

use std::sync::Arc;
use std::time::Duration;

use acpd_rpc::{Code, Fault};
use acpd_supervisor::Supervisor;
use axum::http::{Method, Uri};
use axum::middleware::{from_fn_with_state, map_request};
use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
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
    [
        about::routes(),
        sessions::routes(),
        lists::routes(),
        turns::routes(),
        organize::routes(),
        commits::routes(),
        records::routes(),
        tasks::routes(),
        metrics::routes(),
        acp::routes(),
        views::routes(),
        sign_in::routes(),
    ]
    .into_iter()
    .flatten()
}

pub fn openapi() -> serde_json::Value {
    route::document(routes())
}

pub fn router(supervisor: Arc<Supervisor>, access: Access) -> Router {
    let (cors, access, metrics) = (access.cors(), Arc::new(access), Arc::new(metrics::Metrics::default()));
    routes()
        .fold(Router::new(), |router, route| route.add_to(router))
        .merge(console::pages())
        .fallback(async |method: Method, uri: Uri| {
            Refusal(Fault::new(Code::RouteNotFound, format!("there is no route {method} {}", uri.path())))
        })
        .method_not_allowed_fallback(async |method: Method| {
            Refusal(Fault::new(Code::MethodNotAllowed, format!("this route does not take {method}")))
        })
        .layer(Extension(Arc::new(acp::Connections::new(&supervisor))))
        .layer(Extension(metrics.clone()))
        .layer(Extension(access.clone()))
        .with_state(supervisor)
        .layer(from_fn_with_state(access.clone(), access::check_token))
        .layer(cors)
        .layer(from_fn_with_state(access, access::check_host_and_origin))
        .layer(from_fn_with_state(metrics, metrics::count))
        .layer(map_request(extract::drain_unread))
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
            let mut http = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
            http.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION);
            http.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE_CONNECTION);
            // Telling HTTP/1 from HTTP/2 waits for the first bytes, with no deadline of its own.
            if tokio::time::timeout(IDLE_CONNECTION, stream.readable()).await.is_ok() {
                let _ = http.serve_connection_with_upgrades(TokioIo::new(stream), service).await;
            }
            drop(place);
        });
    }
}
