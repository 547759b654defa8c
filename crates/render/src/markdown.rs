//! Markdown in which markup is shown as text, and an image is only a link to it.

use std::sync::LazyLock;

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

/// Deeper nesting is flattened: the time that an HTML parser takes grows with its square.
const DEEPEST: usize = 32;
const TAGS: &str =
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul";

static SANITIZER: LazyLock<Builder> = LazyLock::new(|| {
    let mut sanitizer = Builder::new();
    sanitizer
        .tags(TAGS.split(' ').collect())
        .url_schemes(crate::LINK_SCHEMES.into())
        .url_relative(UrlRelative::Deny)
        .set_tag_attribute_value("a", "target", "_blank");
    sanitizer
});

pub fn markdown(text: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut open, mut events) = (Vec::new(), Vec::new());
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(tag) => {
                let is_image = matches!(tag, Tag::Image { .. });
                let tag = (open.len() < DEEPEST).then(|| inert(tag));
                open.push(tag.as_ref().map(Tag::to_end));
                events.extend(tag.map(Event::Start));
                events.extend(is_image.then(|| Event::Text("[image] ".into())));
            }
            Event::End(_) => events.extend(open.pop().flatten().map(Event::End)),
            Event::Html(text) | Event::InlineHtml(text) => events.push(Event::Text(text)),
            Event::TaskListMarker(is_done) => {
                events.push(Event::Text(if is_done { "☑ " } else { "☐ " }.into()))
            }
            // Agents write for terminals, where a line ends where it ends.
            Event::SoftBreak => events.push(Event::HardBreak),
            other => events.push(other),
        }
    }
    let mut html = String::with_capacity(text.len() * 2);
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    // A strict content security policy allows no style attribute.
    for cell in ["<th", "<td"] {
        html = html.replace(&format!("{cell} style=\"text-align: "), &format!("{cell} align=\""));
    }
    SANITIZER.clean(&html).to_string()
}

fn inert(tag: Tag) -> Tag {
    match tag {
        Tag::HtmlBlock => Tag::CodeBlock(CodeBlockKind::Indented),
        Tag::Image { link_type, dest_url, title, id } => Tag::Link { link_type, dest_url, title, id },
        other => other,
    }
}
