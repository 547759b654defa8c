//! A session as Markdown, in which no message can pose as another, embed HTML or load an image.

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::facts;
use super::messages::{Message, Role};
use crate::api::SessionInfo;

pub fn start(info: &SessionInfo) -> String {
    let facts: String =
        facts(info).iter().map(|(name, value)| format!("- {name}: {}\n", escaped(value))).collect();
    format!("# {}\n\n{facts}", escaped(info.display_name.as_deref().unwrap_or("Session")))
}

pub fn write(message: &Message, out: &mut String) {
    let body = message.body().replace("\r\n", "\n").replace('\r', "\n");
    out.extend(["\n## ", message.heading(), "\n\n"]);
    // An agent writes Markdown, and a quote keeps an unclosed fence or a heading within its message.
    let quoted = matches!(message.role, Role::Assistant | Role::Thought)
        .then(|| body.lines().map(|line| format!("> {line}\n")).collect::<String>());
    if let Some(quoted) = quoted.filter(|quoted| is_inert(quoted)) {
        return out.push_str(&quoted);
    }
    let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    out.extend([&fence, "text\n", &body, "\n", &fence, "\n"]);
}

/// A link definition reaches across messages, and viewers differ on extensions, so both are doubted.
fn is_inert(markdown: &str) -> bool {
    let is_inert_with = |options| {
        let mut parser = Parser::new_ext(markdown, options);
        parser.reference_definitions().iter().next().is_none()
            && parser.all(|event| match event {
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => false,
                Event::Start(Tag::Link { dest_url, .. }) => dest_url
                    .split_once(':')
                    .is_none_or(|(scheme, _)| acpd_render::LINK_SCHEMES.contains(&scheme)),
                _ => true,
            })
    };
    is_inert_with(Options::empty()) && is_inert_with(Options::ENABLE_TABLES)
}

fn escaped(text: &str) -> String {
    let escape =
        |c: char| ["\\`*_[]<>&#|~$".contains(c).then_some('\\'), Some(if c.is_control() { ' ' } else { c })];
    text.chars().flat_map(escape).flatten().collect()
}
