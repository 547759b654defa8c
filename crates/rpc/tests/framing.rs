//! Seeded properties of the framing.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use acpd_rpc::{Frame, FrameReader, Incoming, frame};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{AsyncRead, ReadBuf};

/// A stream that gives its bytes in these pieces.
struct Pieces(VecDeque<Vec<u8>>);

impl AsyncRead for Pieces {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context, out: &mut ReadBuf) -> Poll<std::io::Result<()>> {
        if let Some(piece) = self.0.front_mut() {
            out.put_slice(piece.drain(..piece.len().min(out.remaining())).as_slice());
            self.0.pop_front_if(|piece| piece.is_empty());
        }
        Poll::Ready(Ok(()))
    }
}

/// Each line that is read, or `None` for one that is too long.
fn read(bytes: &[u8], piece: usize, limit: usize) -> Vec<Option<String>> {
    let mut reader = FrameReader::new(Pieces(bytes.chunks(piece).map(Vec::from).collect()), limit);
    let mut lines = Vec::new();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        while let Some(incoming) = reader.read().await {
            match incoming {
                Incoming::Lines(text) => lines.extend(text.split_terminator('\n').map(|it| Some(it.into()))),
                Incoming::TooLong { .. } => lines.push(None),
            }
        }
    });
    lines
}

/// JSON in spellings that a parse and a print would not keep.
fn json() -> impl Strategy<Value = String> {
    let string = r#""([a-zé世{}\[\],: ]|\\[nt"/\\]|\\u[0-9a-fA-F]{4}|\\ud[89a-f][0-9a-f]{2}){0,6}""#;
    let number = r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?";
    prop_oneof!["null|true|false", number, string].prop_recursive(4, 24, 4, move |value| {
        let member =
            (string, "[ \t]?", value.clone()).prop_map(|(key, gap, value)| format!("{key}:{gap}{value}"));
        prop_oneof![
            vec(value, 0..4).prop_map(|values| format!("[{}]", values.join(" ,"))),
            vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn lines_and_refusals_do_not_depend_on_how_the_bytes_arrive(
        bytes in vec(prop_oneof![1 => Just(b'\n'), 15 => any::<u8>()], 0..600),
        piece in 1..200_usize,
        limit in 1..60_usize,
    ) {
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        let expected = lines.map(|line| (line.len() <= limit).then(|| String::from_utf8_lossy(line).into_owned()));
        prop_assert_eq!(read(&bytes, piece, limit), Vec::from_iter(expected));
    }

    #[test]
    fn a_character_that_is_split_between_reads_stays_whole(lines in vec(r"\PC{1,40}", 1..8), piece in 1..9_usize) {
        prop_assert_eq!(read(lines.join("\n").as_bytes(), piece, 160), Vec::from_iter(lines.into_iter().map(Some)));
    }

    #[test]
    fn a_call_is_read_as_it_was_written(id in json(), method in ".{0,12}", params in json(), extra in json()) {
        let envelope = format!(r#"{{"trace":{extra}}}"#);
        let line = frame::call(Some(&id), &method, Some(&params), Some(&envelope));
        prop_assert_eq!(line.find('\n'), Some(line.len() - 1));
        let Ok(Frame::Call(call)) = Frame::parse(&line) else { panic!("{line} is not a call") };
        prop_assert_eq!((call.id.as_deref(), &*call.method), (Some(&*id), &*method));
        prop_assert_eq!((call.params.as_deref(), call.envelope), (Some(&*params), Some(envelope)));
    }

    #[test]
    fn a_response_is_read_as_it_was_written(id in json(), result in json()) {
        let line = frame::response(&id, Ok(&result));
        let Ok(Frame::Response { id: read, outcome }) = Frame::parse(&line) else { panic!("{line} is no response") };
        prop_assert_eq!((&*read, outcome), (&*id, Ok(result.into())));
    }
}
