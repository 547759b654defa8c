//! Walks JSON that is known to be valid, without checking it again and without allocating.

use crate::Text;

/// The offset just past the string that opens at `open`.
pub fn string_end(json: &str, open: usize) -> usize {
    let (bytes, mut at) = (json.as_bytes(), open + 1);
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr(b'"', rest)) {
        let backslashes = bytes[at..at + found].iter().rev().take_while(|byte| **byte == b'\\').count();
        at += found + 1;
        if backslashes % 2 == 0 {
            return at;
        }
    }
    bytes.len()
}

/// The offset of the comma or bracket that follows the value at `at`.
fn value_end(json: &str, mut at: usize) -> usize {
    let mut depth = 0_usize;
    while let Some(byte) = json.as_bytes().get(at) {
        match byte {
            b'"' => at = string_end(json, at) - 1,
            b',' | b'}' | b']' if depth == 0 => break,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// Each member's key, in its quotes, and its value. What is not an object has none.
pub fn members(json: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut at = if json.starts_with('{') { 1 } else { json.len() };
    let find =
        |from: usize, wanted| Some(from + json.as_bytes().get(from..)?.iter().position(|b| *b == wanted)?);
    std::iter::from_fn(move || {
        let key = find(at, b'"')?;
        let key_end = string_end(json, key);
        let value = find(key_end, b':')? + 1;
        at = value_end(json, value);
        Some((&json[key..key_end], json[value..at].trim_ascii()))
    })
}

/// What is not an array has none.
pub fn elements(json: &str) -> impl Iterator<Item = &str> {
    let mut at = if json.starts_with('[') { 0 } else { json.len() };
    std::iter::from_fn(move || {
        let start = Some(at + 1).filter(|start| *start < json.len())?;
        at = value_end(json, start);
        Some(json[start..at].trim_ascii()).filter(|element| !element.is_empty())
    })
}

/// The values of the named members, in one pass. Of repeated keys the last counts, and `null` is absence.
pub fn pick<'a, const N: usize>(json: &'a str, names: [&str; N]) -> [Option<&'a str>; N] {
    let mut values = [None; N];
    for (key, value) in members(json) {
        let key = text(key).unwrap_or_default();
        if let Some(at) = names.iter().position(|name| *name == key) {
            values[at] = Some(value).filter(|value| *value != "null");
        }
    }
    values
}

/// What a JSON string says, or `None` for another value. A lone surrogate becomes U+FFFD.
pub fn text(json: &str) -> Option<std::borrow::Cow<'_, str>> {
    let spelled = json.strip_prefix('"')?.strip_suffix('"')?;
    Some(match spelled.as_bytes().contains(&b'\\') {
        true => serde_json::from_str::<Text>(json).ok()?.0.into(),
        false => spelled.into(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    #[test]
    fn members_are_found_whatever_their_strings_hold() {
        let json = r#"{ "a\\" : "}\\\",]" , "b":[{"a":1},"]"],"\u0063":1.10 ,"d":0,"d":null,"e":{}}"#;
        let expected = [Some(r#""}\\\",]""#), Some(r#"[{"a":1},"]"]"#), Some("1.10"), None, Some("{}"), None];
        assert_eq!(pick(json, ["a\\", "b", "c", "d", "e", "a"]), expected);
        assert_eq!(members(r#"["a",{"b":1}]"#).count() + members("{ }").count() + elements("[ ]").count(), 0);
        assert_eq!(Vec::from_iter(elements(r#"[ 1, [2,3] ,"]\\"]"#)), ["1", "[2,3]", r#""]\\""#]);
    }

    fn values() -> impl Strategy<Value = Value> {
        let string = r#"[\]\[{}",:\\é\n ]{0,6}"#;
        prop_oneof![any::<Option<i32>>().prop_map(Value::from), string.prop_map(Value::from)].prop_recursive(
            3,
            24,
            4,
            move |inner| {
                let object = prop::collection::vec((string, inner.clone()), 0..4).prop_map(Value::from_iter);
                prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), object]
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_parts_are_those_that_a_parser_finds(value in values(), is_pretty: bool) {
            let json = if is_pretty { format!("{value:#}") } else { value.to_string() };
            let parse = |json| serde_json::from_str::<Value>(json).unwrap();
            let found = members(&json).map(|(key, value)| (text(key).unwrap().into_owned(), parse(value)));
            prop_assert_eq!(serde_json::Map::from_iter(found), value.as_object().cloned().unwrap_or_default());
            prop_assert_eq!(Vec::from_iter(elements(&json).map(parse)), value.as_array().cloned().unwrap_or_default());
        }
    }
}
