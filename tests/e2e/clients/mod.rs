//! The fronts beyond the main job: organizing, tasks, ACP over HTTP and the CLI.
