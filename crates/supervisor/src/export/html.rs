//! A session as one HTML page, which runs nothing and fetches nothing.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::messages::{Message, Role};
use super::{facts, is_plain_link};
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
pre { white-space: pre-wrap }
table { border-collapse: collapse }
td, th { border: 1px solid #8886; padding: .2rem .5rem }
.User { border-color: #38f; background: #38f1 }
.User pre { font: inherit }
.Reasoning, .Tool { opacity: .8; font-size: .9rem }
.Notice { border-color: #e55 }
";

pub fn start(info: &SessionInfo) -> String {
    let title = escaped(info.display_name.as_deref().unwrap_or("Session"));
    let facts: String = facts(info)
        .iter()
        .map(|(name, value)| format!("<dt>{name}</dt><dd>{}</dd>", escaped(value)))
        .collect();
    format!(
        "<!doctype html>\n<html>\n<meta charset=\"utf-8\">\n<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{title}</title>\n<style>{STYLE}</style>\n\
         <main>\n<h1 dir=\"auto\">{title}</h1>\n<dl>{facts}</dl>\n"
    )
}

pub fn write(message: &Message, out: &mut String) {
    let heading = message.heading();
    out.extend(["<section class=\"", heading, "\"><header>", heading, "</header>\n<div dir=\"auto\">"]);
    match message.role {
        Role::Assistant | Role::Thought => render(&message.text, out),
        _ => out.extend(["<pre>\n", &escaped(&message.body()), "</pre>"]),
    }
    out.push_str("</div></section>\n");
}

/// HTML in the Markdown is shown as text, and an image is only a link to it.
fn render(markdown: &str, out: &mut String) {
    let mut links = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .filter_map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
            Event::Start(
                Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
            ) => {
                links.push(is_plain_link(&dest_url));
                is_plain_link(&dest_url).then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => links.pop()?.then_some(Event::End(TagEnd::Link)),
            other => Some(other),
        });
    pulldown_cmark::html::push_html(out, events);
}

fn escaped(text: &str) -> String {
    let mut html = String::with_capacity(text.len());
    pulldown_cmark::html::push_html(&mut html, std::iter::once(Event::Text(text.into())));
    html
}
