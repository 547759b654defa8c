//! The reader gives every intact record once and in order, from any cursor.

use std::ops::Range;

use acpd_transcript::payload::Kind;
use acpd_transcript::{Entry, History, Store};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::TempDir;

use crate::{ID, create, seeded, visit_all};

/// A record's `seq` and payload.
type Seen = (u64, String);

/// Mostly short, some longer than a first read, and some holding what looks like a record.
fn payloads() -> impl Strategy<Value = Vec<String>> {
    let nested = r#"{"seq":1,"time":1,"type":"turn_complete","data":{}}"#;
    let payload = (prop_oneof![9 => 0..300_usize, 1 => 0..20_000_usize], any::<bool>()).prop_map(
        move |(size, nests)| {
            format!(
                r#"{{"text":"{}","inner":{}}}"#,
                "é".repeat(size / 2),
                if nests { nested } else { "1.10" }
            )
        },
    );
    vec(payload, 1..80)
}

/// A transcript of these payloads, and where each record lies, less its line feed.
fn written(payloads: Vec<String>) -> (TempDir, Store, Vec<(Seen, Range<usize>)>) {
    let (folder, store, mut writer) = create();
    let records = Vec::from_iter((1..).zip(payloads).map(|(seq, data)| {
        let start = writer.length() as usize;
        writer.append(&Entry::from_json(Kind::SessionUpdate, data.clone()));
        ((seq, data), start..writer.length() as usize - 1)
    }));
    writer.flush().unwrap();
    (folder, store, records)
}

fn read(history: &mut History) -> Vec<Seen> {
    let mut seen = Vec::new();
    visit_all(history, |record| seen.push((record.seq, record.data.into())));
    seen
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cursor_follows_a_growing_file(payloads in payloads(), after: Index, mut steps in vec(any::<Index>(), 0..5)) {
        let (_folder, store, records) = written(payloads);
        let after = after.index(records.len());
        let end_of = |at: usize| records[at].1.end as u64 + 1;
        let mut history = History::open(&store, ID, after as u64, Some(end_of(after))).unwrap();
        steps.sort_by_key(|step| step.index(records.len() - after));
        let mut seen = Vec::new();
        for last in steps.iter().map(|step| after + step.index(records.len() - after)).chain([records.len() - 1]) {
            history.grow_to(end_of(last));
            seen.extend(read(&mut history));
            prop_assert!(seen.iter().eq(records[after..=last].iter().map(|(record, _)| record)));
        }
    }

    #[test]
    fn damage_costs_only_the_records_that_it_touches(
        payloads in payloads(),
        spots in vec((any::<Index>(), prop_oneof![1..4_usize, 1..600_usize], prop_oneof![Just(0), Just(0xff_u8)]), 1..5),
        cut: Option<Index>,
        after: Index,
    ) {
        let (_folder, store, records) = written(payloads);
        let (sound, body) = (std::fs::read(store.path(ID)).unwrap(), records[0].1.start);
        let mut bytes = sound.clone();
        for (at, length, fill) in spots {
            // Half of them start at a line feed, which chance alone would seldom hit.
            let start = if length % 2 == 0 { body + at.index(sound.len() - body) } else { at.get(&records).1.end };
            bytes[start..sound.len().min(start + length)].fill(fill);
        }
        cut.into_iter().for_each(|cut| bytes.truncate(body + cut.index(sound.len() - body)));
        std::fs::write(store.path(ID), &bytes).unwrap();

        let is_sound = |span: Range<usize>| bytes.get(span.clone()) == sound.get(span);
        let intact = Vec::from_iter(records.iter().filter(|(_, span)| is_sound(span.clone())).map(|(it, _)| it.clone()));
        let after = after.index(records.len()) as u64;
        for after in [0, after] {
            let seen = read(&mut History::open(&store, ID, after, None).unwrap());
            let numbers = |records: &[Seen]| Vec::from_iter(records.iter().map(|it| it.0));
            let expected = Vec::from_iter(intact.iter().filter(|(seq, _)| *seq > after).cloned());
            prop_assert!(seen == expected, "{:?} is not {:?}", numbers(&seen), numbers(&expected));
        }
        let report = store.verify(ID).unwrap();
        prop_assert_eq!(report.records, intact.len() as u64);
        for at in (0..bytes.len()).filter(|at| bytes[*at] != sound[*at]) {
            prop_assert!(report.damage.iter().any(|it| (it.offset..it.offset + it.bytes).contains(&(at as u64))));
        }
        prop_assert_eq!(store.summary(ID).unwrap().0.last_seq, intact.last().map_or(0, |it| it.0));
    }
}
