//! What agents write stays text, and keeps its meaning.

use acpd_render::{diff, markdown};
use proptest::prelude::*;

#[test]
fn markup_is_shown_as_text() {
    assert_eq!(markdown("a <img src=x onerror=f()> b"), "<p>a &lt;img src=x onerror=f()&gt; b</p>\n");
    assert_eq!(
        markdown("<script>\nf()\n</script>"),
        "<pre><code>&lt;script&gt;\nf()\n&lt;/script&gt;</code></pre>\n"
    );
}

#[test]
fn only_web_and_mail_links_lead_anywhere_and_an_image_is_a_link() {
    for url in
        ["javascript:f()", "JAVASCRIPT:f()", "data:text/html,x", "/sign-out", "//example.test", "file:///etc"]
    {
        let html = markdown(&format!("[here]({url})"));
        assert!(html.contains(">here</a>") && !html.contains("href"), "{html}");
    }
    let html = markdown("![chart](https://example.test/a.png)");
    for part in
        ["<a href=\"https://example.test/a.png\"", "rel=\"noopener noreferrer\"", ">[image] chart</a>"]
    {
        assert!(html.contains(part), "{html}");
    }
}

#[test]
fn tables_lists_and_line_ends_keep_their_shape() {
    assert!(markdown("|a|\n|-:|\n|1|").contains("<td align=\"right\">1</td>"));
    assert_eq!(markdown("3. x"), "<ol start=\"3\">\n<li>x</li>\n</ol>\n");
    assert_eq!(markdown("- [x] a\n- [ ] b"), "<ul>\n<li>☑ a</li>\n<li>☐ b</li>\n</ul>\n");
    assert_eq!(markdown("a\r\nb"), "<p>a<br>\nb</p>\n");
}

#[test]
fn deep_nesting_is_flattened_and_loses_no_text() {
    let html = markdown(&format!("{} deep", ">".repeat(100_000)));
    assert_eq!(html.matches("<blockquote>").count(), 32);
    assert!(html.contains("deep"));
}

#[test]
fn a_diff_marks_lines_and_words_and_spells_out_direction_controls() {
    let html = diff("<b>.rs", "same\r\nlet a = 1;\r\n", "same\r\nlet a = 2;\r\n<i>\u{202e}\r\n");
    for part in [
        "&lt;b&gt;.rs",
        "+2",
        "−1",
        "<span>same</span>",
        "<del>let a = <mark>1;</mark></del>",
        "&lt;i&gt;\\u{202e}",
    ] {
        assert!(html.contains(part), "{part} is not in {html}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_makes_a_tag_that_runs_or_fetches(
        text in r#"(<script>|<img src=x>|<iframe |<svg |<style>|<!--|!\[|\[|\]\(|\)|https://a|"|`|```|\n|\n\n|> |\||-|&lt;|a| ){0,30}"#,
    ) {
        for html in [markdown(&text), diff(&text, "a\n", &text)] {
            for tag in ["<script", "<img", "<iframe", "<svg", "<style", "<!--"] {
                prop_assert!(!html.contains(tag), "{html}");
            }
        }
    }
}
