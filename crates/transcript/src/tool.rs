//! A tool call as a person is shown it, joined from updates that each give only what has changed.

use acpd_json::Object;

/// The members of an update's `_meta` in which agents stream a command's output, as `data`.
pub const OUTPUT_MEMBERS: [&str; 2] = ["terminal_output", "terminal_output_delta"];

#[derive(Clone, Default)]
pub struct Tool {
    pub title: Option<String>,
    pub status: Option<String>,
    /// JSON, as are the results.
    pub input: Option<String>,
    pub results: Vec<String>,
    /// A command's output so far.
    pub printed: String,
    /// JSON. Most agents say the same in the results, and some say it only here.
    pub raw_output: Option<String>,
}

impl Tool {
    pub fn update(&mut self, change: &Object) {
        self.title = change.text("title").or(self.title.take());
        self.status = change.text("status").or(self.status.take());
        let given = |name| change.get(name).filter(|json| !matches!(*json, "{}" | "null")).map(Into::into);
        self.input = given("rawInput").or(self.input.take());
        self.raw_output = given("rawOutput").or(self.raw_output.take());
        if change.offers("content") {
            let is_diff = |result: &str| Object::or_empty(result).text("type").as_deref() == Some("diff");
            let results = change.elements("content");
            // OpenCode replaces an edit's diff with a note that it is done.
            let keeps_diffs = !results.iter().any(|result| is_diff(result));
            self.results.retain(|result| keeps_diffs && is_diff(result));
            self.results.extend(results.into_iter().map(Into::into));
        }
        let meta = change.object("_meta");
        self.printed.extend(OUTPUT_MEMBERS.iter().filter_map(|name| meta.object(name).text("data")));
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.as_deref(), Some("completed" | "failed"))
    }
}
