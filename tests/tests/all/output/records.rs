//! JSON Lines, out and in.

use super::{SAMPLES, STORY, count, lines, render};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;
use shared::record::{self, Count, Node, Reader, Record};
use std::{env, fs, io};

#[test]
fn records_come_out_as_they_went_in() {
    assert_eq!(render(STORY, &[]).ok().stdout, STORY);
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let records: Vec<Value> = STORY
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let variants = [
        format!("\u{feff}{}", STORY.replace('\n', "\r\n")),
        STORY.replace('\n', "\n \n\n"),
        STORY.trim_end().into(),
        format!("```json\n{STORY}```\n"),
        STORY
            .replace(r#""v":1,"#, r#""v":1.0,"profile":null,"#)
            .replace(r#""level":1,"#, r#""level":1.0,"marks":null,"#),
        STORY.replace('\n', "\r"),
        format!("Events for Monday\n=====\n\n{STORY}"),
        STORY.replace(r#""v":1,"#, r#""v":1,"later":{"a":[1]},"#)
            + r#"{"type":"later","v":1,"name":3}"#,
        records
            .iter()
            .map(|record| format!("{record:#}\n"))
            .collect(),
        format!("{:#}", Value::from(records)).replace('\n', "\r\n"),
    ];
    for variant in variants {
        assert_eq!(render(&variant, &[]).ok().stdout, STORY, "{variant}");
    }
}

#[test]
fn a_bad_record_is_refused_with_its_line() {
    let pretty = "{\n  \"type\": \"later\"\n}\n\n";
    for (bad, cause) in [
        ("perf output", "not a record"),
        (
            r#"{"type":"node","v":1,"name":7}"#,
            "malformed record: invalid type",
        ),
        (
            r#"{"name":"cycles"}"#,
            "malformed record: missing field `type`",
        ),
        (
            r#"{"type":"node","v":2}"#,
            "the record has format version 2, newer",
        ),
        (
            r#"{"type":"node","v":1,"na"#,
            "the input ends in the middle",
        ),
        (
            "{\"type\":\"node\",\"v\":1,\n{\"type\":\"later\"}",
            "malformed record",
        ),
    ] {
        render(&format!("{pretty}{bad}"), &[])
            .exits(2)
            .says(&format!("input, line 5: {cause}"));
    }
}

#[test]
fn an_endless_record_is_refused_at_the_limit() {
    let error = Reader::new(io::repeat(b'{'), "input")
        .next()
        .unwrap()
        .unwrap_err();
    assert_eq!(
        error.message,
        "input, line 1: a record is longer than the limit of 16 MiB"
    );
}

#[test]
fn text_without_a_record_is_no_title() {
    render("\ncycles\ninstructions\n", &[])
        .exits(2)
        .says("input, line 2: not a record");
}

#[test]
fn meaningless_digits_are_dropped_but_no_digit_of_a_count() {
    let mut node = Record::from(Node {
        value: Some(100.0 / 3.0),
        error: Some(f64::NAN),
        coverage: f64::NAN,
        ..Node::default()
    });
    node.round();
    assert_eq!(
        node,
        Node {
            value: Some(33.333),
            ..Node::default()
        }
        .into()
    );
    let counts =
        lines([123_456_789_012_345.0, 1e9 / 3.0, 2.4].map(|value| count(None, "all", "e", value)));
    render(&counts, &[])
        .prints(r#""value":123456789012345,"#)
        .prints(r#""value":333333333,"#)
        .prints(r#""value":2.4,"#);
}

#[test]
fn the_committed_schema_is_current() {
    let (path, schema) = (
        tests::checkout().join("docs/records.schema.json"),
        format!("{:#}\n", record::schema()),
    );
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &schema).unwrap();
    }
    let committed: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    assert!(
        committed == record::schema(),
        "to update it: UPDATE_SCHEMA=1 cargo test -p tests committed"
    );
}

const NOTES_INTRODUCTION: &str = "\
# Note codes

A note tells what the reader of a result should know, such as a step down in precision. Its
[record](records.md) has a `code` for programs, a `message` for a person, and often a `fix`.
A code keeps its spelling and its meaning, but a message may change. A later release may add codes.

```sh
tdstat --json -- ./app | jq -r 'select(.type == \"note\") | .code'
```

<!-- Made from shared/src/record/note.rs by: UPDATE_SCHEMA=1 cargo test -p tests committed -->

| `code` | Meaning |
|---|---|
";

#[test]
fn the_committed_page_of_note_codes_is_current() {
    let mut meanings = record::NoteCode::MEANINGS.to_vec();
    meanings.sort_unstable();
    assert!(
        meanings.is_sorted_by(|a, b| a.0 < b.0),
        "two codes have one spelling"
    );

    let mut page = NOTES_INTRODUCTION.to_owned();
    for (code, meaning) in meanings {
        page += &format!("| `{code}` | {} |\n", meaning.replace('|', r"\|"));
    }

    let path = tests::checkout().join("docs/notes.md");
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "to update it: UPDATE_SCHEMA=1 cargo test -p tests committed"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_saved_record_is_saved_again_unchanged(event in ".*", unit in "(msec)?", value in prop_oneof![any::<f64>(), 0.0..1e4, 0.0..1e13]) {
        let mut record = Record::from(Count { event, unit, value: Some(value), error: Some(value), ..Count::default() });
        record.round();
        let mut saved = Vec::new();
        record::write_line(&mut saved, &record).unwrap();
        let saved = String::from_utf8(saved).unwrap();
        prop_assert_eq!(render(&saved, &[]).ok().stdout, saved);
    }

    #[test]
    fn odd_records_render_in_every_format(
        order in prop::collection::vec(0..18usize, 0..12),
        number in "-1|0|1e308|-1e308|1e-300|null",
        name in "[\\x1b\\n\"<é漢 ]{0,100}",
    ) {
        let all: Vec<_> = STORY.lines().chain(SAMPLES.lines()).collect();
        let odd = lines(order.iter().map(|&index| {
            let mut record: Value = serde_json::from_str(all[index]).unwrap();
            for field in ["value", "error", "amount", "elapsed_s", "cycles_share"].into_iter().chain((index % 3 == 0).then_some("time_s")) {
                record[field] = serde_json::from_str(&number).unwrap();
            }
            for field in ["name", "scope", "event", "symbol", "message", "advice", "unit"] {
                record[field] = name[..name.floor_char_boundary(index * 9)].into();
            }
            record
        }));
        for format in ["csv", "html", "prometheus", "text"] {
            let output = render(&odd, &["--format", format]).ok().stdout;
            prop_assert!(!output.contains("NaN"), "{}", output);
            prop_assert!(format != "text" || !output.contains('\x1b'));
        }
    }
}
