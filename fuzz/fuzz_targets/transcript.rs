//! Any bytes after a header: the transcript can be read and taken over, and loses no record by it.

#![no_main]

use std::ops::ControlFlow;

use acpd_transcript::{History, Store, Writer};

const HEADER: &str = r#"{"seq":0,"time":0,"type":"header","data":{"version":1,"sessionId":"00000000-0000-0000-0000-000000000000","cwd":"/","workspace":"/","agent":"a","shared":false,"epoch":"00000000-0000-0000-0000-000000000000","bootId":"boot"}}
"#;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let (folder, id) = (tempfile::tempdir().unwrap(), Default::default());
    let store = Store::new(folder.path());
    std::fs::create_dir(store.folder()).unwrap();
    std::fs::write(store.path(id), [HEADER.as_bytes(), body].concat()).unwrap();

    let before = store.verify(id).unwrap().records;
    let last = store.summary(id).unwrap().0.last_seq;
    let after = store.rewind(id, last, 100).unwrap();
    let _ = History::open(&store, id, after, None).unwrap().visit(|_| ControlFlow::Continue(())).unwrap();

    let mut writer = Writer::open(&store, id, "boot".into(), |file| Ok(Box::new(file))).unwrap();
    writer.sync().unwrap();
    assert_eq!(store.verify(id).unwrap().records, before + 1);
});
