//! What is hidden in text, and what is not. `@@` stands for a made-up secret.

use super::*;

fn redacted(text: &str) -> String {
    let found = Secrets::new(Vec::new(), Vec::new()).unwrap().find(text);
    hidden(text, &found, 0..text.len()).unwrap_or(text.to_owned())
}

#[test]
fn tokens_are_known_by_their_shape() {
    let starts =
        "ghp_ github_pat_ glpat- sk- sk-ant-api03- sk-proj- sk_live_ xoxb- AIza ya29. hf_ npm_ eyJhbGciOiJI.";
    for start in starts.split(' ') {
        assert_eq!(
            redacted(&format!("é\n{start}{}, and", "a1B2".repeat(8))),
            "é\n[REDACTED], and",
            "{start}"
        );
    }
    assert_eq!(redacted(&format!("\x1b[1mAKIA{}\x1b[0m", "A1".repeat(8))), "\x1b[1m[REDACTED]\x1b[0m");
    let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} RSA PRIVATE KEY-----"));
    assert_eq!(redacted(&format!("a\n{begin}\nProc-Type: 4\nMIIé\n{end}\nb")), "a\n[REDACTED]\nb");
    assert_eq!(redacted(&format!("{begin}\nMIIcut")), MARK);
}

#[test]
fn values_are_known_by_their_place() {
    let places = [
        "export API_KEY=@@\nnext",
        "DB_PASS='@@' run",
        "PGPASSWORD=@@ psql",
        "aws_secret_access_key = @@",
        "password: @@",
        "**Password:** @@",
        "my password is @@ today",
        r#"{"client_secret": "@@", "a": 1}"#,
        r#"{\"apiKey\":\"@@\"}"#,
        r#"{"name": "GITHUB_TOKEN", "value": "@@"}"#,
        "- name: API_TOKEN\n  value: @@",
        "env['SECRET'] = '@@'",
        "'token' => '@@',",
        "tool --api-key @@ -v",
        "tool --password=@@",
        "curl -H 'Authorization: @@' x",
        "curl -H 'X-Api-Key: @@' x",
        "with Bearer @@ only",
        "https://example.com/?a=1&token=@@&b=2",
        "//registry/:_authToken=@@",
    ];
    for (place, secret) in
        places.iter().flat_map(|place| ["hunter2", "a9/Zk+3=é_x-1.Qq"].map(|secret| (place, secret)))
    {
        assert_eq!(redacted(&place.replace("@@", secret)), place.replace("@@", MARK));
    }
    let particular = [
        ("postgres://@@@db:5432/a", "me:p@ss/w"),
        ("redis://@@@db", ":hunter"),
        ("https://@@@example.com/r.git", "0123456789abcdef0123"),
        ("curl -u @@ x", "me:hunter"),
        ("Cookie: @@\nHost: a", "a=b; c=d"),
        ("Authorization: @@\r\n", "Basic dXNlcjpwdw"),
        (r#"password = "@@""#, r#"correct \" horse"#),
        ("password: @@", "correcthorse"),
        ("PASSWORD=@@", "{hunter2"),
        ("https://example.com/?key=@@", "0123456789abcdef"),
        ("SECRET_KEY_BASE=@@", "0123456789abcdef"),
        ("data:image/png;base64,@@)", "AAAA"),
    ];
    for (place, secret) in particular {
        assert_eq!(redacted(&place.replacen("@@", secret, 1)), place.replacen("@@", MARK, 1));
    }
}

#[test]
fn code_and_prose_are_left_alone() {
    let texts = [
        "let token = lexer.next();",
        "pub password: Option<String>,",
        "fn login(user: &str, password: String) {",
        "call(token=token, secret=self.secret)",
        "if token == expected1 { Token::Number1 }",
        "max_tokens: 4096, inputTokens=123456",
        "export API_KEY=$API_KEY TOKEN=${TOKEN} SECRET=<yours>",
        "PWD=/home/me/work1 OLDPWD=/tmp",
        "The token expires, so the password should be rotated. See task-0123456789abcdefgh.",
        "key: \"id\", author: 0123456789abcdef0123",
        "http://localhost:8080/users/me@example.com git@example.com:a/b.git",
        "docker run -u 1000:1000 image; npm_config_offline=true",
    ];
    texts.iter().for_each(|text| assert_eq!(redacted(text), *text));
}

#[test]
fn a_title_that_ends_inside_a_secret_hides_the_start_of_it() {
    let secrets = Secrets::new(Vec::new(), vec!["opensesame99".into()]).unwrap();
    for (title, kept) in
        [("use opensesa(1)", "use "), ("open pg://me:hunt", "open pg://"), ("use ghp_a1", "use ")]
    {
        assert_eq!(
            hidden(title, &secrets.find_in_title(title), 0..title.len()),
            Some(format!("{kept}{MARK}"))
        );
    }
    assert!(secrets.find_in_title("open http://localhost:80").is_empty());
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_text_is_cut_inside_a_character(text in r#"(token|Cookie|_KEY|://|-u |-----BEGIN PRIVATE KEY-----|[-=:@"'\\ \na1é世]){0,24}"#) {
        let found = Secrets::new(Vec::new(), Vec::new()).unwrap().find_in_title(&text);
        proptest::prop_assert!(found.iter().all(|span| text.get(span.clone()).is_some_and(|part| !part.is_empty())));
    }
}
