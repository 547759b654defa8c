//! Any bytes from a client or an agent: what is read as a frame is passed on as the same frame.

#![no_main]

use acpd_json::one_line;
use acpd_rpc::{Fault, Frame, FrameReader, Incoming, frame};

const LIMIT: usize = 512;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut reader = FrameReader::new(bytes, LIMIT);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        while let Some(incoming) = reader.read().await {
            match incoming {
                Incoming::Lines(lines) => frame::lines(&lines).for_each(pass_on),
                Incoming::TooLong { id, .. } => {
                    assert_is_refusal(&frame::refuse(id.as_deref(), Incoming::refusal()))
                }
            }
        }
    });
});

fn pass_on(line: &str) {
    match Frame::parse(line) {
        Err(fault) => assert_is_refusal(&frame::refuse(None, fault)),
        Ok(Frame::Response { id, outcome: Err(error) }) => {
            assert_is_refusal(&frame::refuse(Some(&id), Fault::from_rpc(&error)))
        }
        Ok(Frame::Response { id, outcome: Ok(result) }) => {
            let sent = frame::response(&id, Ok(&result));
            let Ok(Frame::Response { outcome, .. }) = Frame::parse(&sent) else { panic!("{sent}") };
            assert_eq!(outcome, Ok(one_line(&result)));
        }
        Ok(Frame::Call(call)) => {
            let sent = frame::call(
                call.id.as_deref(),
                &call.method,
                call.params.as_deref(),
                call.envelope.as_deref(),
            );
            let Ok(Frame::Call(again)) = Frame::parse(&sent) else { panic!("{sent}") };
            assert_eq!(again.params, call.params.as_deref().map(one_line));
            assert_eq!((again.method, again.envelope), (call.method, call.envelope));
        }
    }
}

fn assert_is_refusal(line: &str) {
    assert!(matches!(Frame::parse(line), Ok(Frame::Response { outcome: Err(_), .. })), "{line}");
}
