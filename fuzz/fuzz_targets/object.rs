//! Any text as a JSON object: reading and editing it agree with serde_json, and change nothing else.

#![no_main]

use acpd_json::Object;
use acpd_transcript::update;
use serde_json::{Map, Value};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(!update::printable(text).contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));
    assert!(Object::parse(&Object::from_prefix(text).to_json()).is_ok());
    let theirs = serde_json::from_str::<Map<String, Value>>(text);
    let Ok(mut ours) = Object::parse(text) else { return assert!(theirs.is_err()) };
    update::block_text(&ours);
    update::kind(text);
    ours.remove("id");
    let edited = ours.set("type", &1).to_raw();

    // serde_json refuses lone surrogates, huge exponents and deep nesting, which we keep.
    if let Ok(mut theirs) = theirs {
        theirs.remove("id");
        theirs.insert("type".into(), 1.into());
        theirs.iter().for_each(|(name, value)| assert_eq!(ours.read(name).as_ref(), Some(value), "{name:?}"));
        assert_eq!(serde_json::from_str::<Map<String, Value>>(edited.get()).unwrap(), theirs);
    }
});
