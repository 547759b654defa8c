//! What agents write, as HTML that runs nothing and fetches nothing. The console and the export share it.

mod diff;
mod markdown;

pub use diff::{diff, unified_diff};
pub use markdown::markdown;

/// Styles the HTML of this crate, within an element of the class `rendered`.
pub const STYLE: &str = include_str!("rendered.css");

/// Following a link of one of these can run nothing.
pub const LINK_SCHEMES: [&str; 3] = ["http", "https", "mailto"];

/// Text as the content of an element.
pub fn escaped(text: &str) -> String {
    let mut html = String::with_capacity(text.len());
    pulldown_cmark::html::push_html(&mut html, std::iter::once(pulldown_cmark::Event::Text(text.into())));
    html
}
