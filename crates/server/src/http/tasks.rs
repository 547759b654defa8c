//! The routes of scheduled tasks.

use acpd_rpc::wire;
use acpd_supervisor::tasks::{Task, TaskFields, TaskList};
use axum::Json;
use axum::extract::State;
use axum::http::{Method, StatusCode};

use super::extract::{Answer, Body, Named};
use super::route::{App, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/scheduled-tasks", list_tasks, "Lists the tasks and their runs")
            .gives::<TaskList>(200),
        Route::new(Method::POST, "/scheduled-tasks", create_task, "Makes a task, and its session")
            .takes::<TaskFields>()
            .gives::<Task>(201),
        Route::new(
            Method::PATCH,
            "/scheduled-tasks/{taskId}",
            update_task,
            "Changes, pauses or resumes a task",
        )
        .takes::<TaskFields>()
        .gives::<Task>(200),
        Route::new(Method::POST, "/scheduled-tasks/{taskId}/run", run_task, "Sends a task's prompt now")
            .gives::<Task>(200),
        Route::new(
            Method::DELETE,
            "/scheduled-tasks/{taskId}",
            delete_task,
            "Deletes a task, and keeps its transcripts",
        )
        .gives::<TaskDeleted>(200),
    ]
}

wire! {
    pub struct TaskDeleted {
        deleted: bool,
        id: String,
    }
}

async fn list_tasks(State(app): State<App>) -> Json<TaskList> {
    Json(app.list_tasks().await)
}

async fn create_task(
    State(app): State<App>,
    Body(fields): Body<TaskFields>,
) -> Answer<(StatusCode, Json<Task>)> {
    Ok((StatusCode::CREATED, Json(app.create_task(fields).await?)))
}

async fn update_task(
    State(app): State<App>,
    named: Named,
    Body(fields): Body<TaskFields>,
) -> Answer<Json<Task>> {
    Ok(Json(app.update_task(named.get("taskId"), fields).await?))
}

async fn run_task(State(app): State<App>, named: Named) -> Answer<Json<Task>> {
    Ok(Json(app.run_task(named.get("taskId")).await?))
}

async fn delete_task(State(app): State<App>, named: Named) -> Answer<Json<TaskDeleted>> {
    app.delete_task(named.get("taskId")).await?;
    Ok(Json(TaskDeleted { deleted: true, id: named.get("taskId") }))
}
