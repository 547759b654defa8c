//! A session as one HTML page, which runs nothing and fetches nothing.

use acpd_json::Object;
use acpd_render::escaped;

use super::facts;
use super::messages::{Message, Role, result_text};
use crate::api::SessionInfo;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
pub const END: &str = "</main>\n</html>\n";
const STYLE: &str = "
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
main { max-width: 50rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem; opacity: .7 }
dd { margin: 0 }
section { margin: 1rem 0; padding: .25rem 1rem; border-left: 3px solid #8886 }
section > header { font-size: .8rem; text-transform: uppercase; opacity: .7 }
section .rendered { margin: .25rem 0 .5rem }
section .rendered pre { white-space: pre-wrap }
.User { border-color: #38f; background: #38f1 }
.User .rendered pre, .Notice .rendered pre { font: inherit; padding: 0; border: 0; background: none }
.Reasoning, .Tool { font-size: .9rem }
.Reasoning { opacity: .8 }
.Notice { border-color: #e55 }
";

pub fn start(info: &SessionInfo) -> String {
    let title = escaped(info.display_name.as_deref().unwrap_or("Session"));
    let shared = acpd_render::STYLE;
    let facts: String = facts(info)
        .iter()
        .map(|(name, value)| format!("<dt>{name}</dt><dd>{}</dd>", escaped(value)))
        .collect();
    format!(
        "<!doctype html>\n<html>\n<meta charset=\"utf-8\">\n<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{title}</title>\n<style>{shared}{STYLE}</style>\n\
         <main>\n<h1 dir=\"auto\">{title}</h1>\n<dl>{facts}</dl>\n"
    )
}

pub fn write(message: &Message, out: &mut String) {
    let heading = message.heading();
    out.extend(["<section class=\"", heading, "\"><header>", heading, "</header>\n"]);
    out.push_str("<div class=\"rendered\" dir=\"auto\">");
    match message.role {
        Role::Assistant | Role::Thought => out.push_str(&acpd_render::markdown(&message.text)),
        Role::Tool => write_tool(message, out),
        Role::User | Role::Notice => out.push_str(&preformatted(&message.text)),
    }
    out.push_str("</div></section>\n");
}

fn write_tool(tool: &Message, out: &mut String) {
    let [title, status] =
        [&tool.title, &tool.status].map(|text| escaped(text.as_deref().unwrap_or_default()));
    out.extend(["<p><b>", &title, "</b> <small>", &status, "</small></p>"]);
    out.extend(tool.input.as_deref().map(preformatted));
    for result in &tool.results {
        let edit = Object::or_empty(result);
        out.push_str(&match (edit.text("path"), edit.text("newText")) {
            (Some(path), Some(new)) => {
                acpd_render::diff(&path, &edit.text("oldText").unwrap_or_default(), &new)
            }
            _ => preformatted(&result_text(result)),
        });
    }
}

fn preformatted(text: &str) -> String {
    format!("<pre>\n{}</pre>", escaped(text))
}
