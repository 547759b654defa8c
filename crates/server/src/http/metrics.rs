//! Prometheus metrics. No label holds an id, or anything that a client chose.

use std::sync::Arc;
use std::time::Instant;

use acpd_rpc::{Code, Fault};
use axum::Extension;
use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::extract::Answer;
use super::route::{App, Route};

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0005, 4.0, 9))),
        }
    }
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/metrics", metrics, "Gives metrics for Prometheus")
            .gives_as::<String>(200, MEDIA_TYPE),
    ]
}

pub async fn count(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let is_known = [Method::GET, Method::POST, Method::PATCH, Method::DELETE].contains(request.method());
    let path = request.extensions().get::<MatchedPath>().filter(|_| is_known);
    let route = path.map_or_else(|| "other".into(), |path| format!("{} {}", request.method(), path.as_str()));
    let (mut labels, started) = (vec![("route", route)], Instant::now());
    let response = next.run(request).await;
    metrics.durations.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
    labels.push(("status", response.status().as_str().to_owned()));
    metrics.requests.get_or_create(&labels).inc();
    response
}

async fn metrics(
    State(app): State<App>,
    Extension(metrics): Extension<Arc<Metrics>>,
) -> Answer<impl IntoResponse> {
    let (census, tasks) = (app.census().await?, app.list_tasks().await.tasks);
    let mut registry = Registry::with_prefix("acpd");
    registry.register("http_requests", "HTTP requests", metrics.requests.clone());
    registry.register(
        "http_request_duration_seconds",
        "Time until a response starts",
        metrics.durations.clone(),
    );
    for (name, help, value) in [
        ("sessions", "Sessions, live or stored", census.total),
        ("sessions_live", "Sessions that have a child", census.live),
        ("sessions_working", "Sessions that are in a turn", census.working),
        ("sessions_waiting", "Sessions that wait for a permission", census.waiting),
        ("transcripts_unreadable", "Files in the sessions folder that cannot be read", census.unreadable),
        ("tasks", "Scheduled tasks", tasks.len()),
    ] {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
    let last_runs = Family::<Labels, Gauge>::default();
    for run in tasks.iter().filter_map(|task| task.runs.last()) {
        last_runs.get_or_create(&vec![("status", acpd_json::name_of(&run.status))]).inc();
    }
    registry.register("tasks_by_last_run", "Scheduled tasks, by how their last run went", last_runs);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Fault::new(Code::Internal, error))?;
    Ok(([("content-type", MEDIA_TYPE)], text))
}
