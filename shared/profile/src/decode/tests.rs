//! Tests of the layout of records, with fields in the order that perf_event_open(2) gives.

use super::{
    Decoder, KeptStack, PerfEvent, Raw, Sample, SampledEvent, bytes_of,
    field::*,
    kind,
    testing::{kernel_sample, record},
};

const FIRST_ID: u64 = 41;
const SECOND_ID: u64 = 42;

/// Each field of a sample of the second event, with its words.
const FIELDS: [(u64, &[u64]); 17] = [
    (IDENTIFIER, &[SECOND_ID]),
    (IP, &[0x1010]),
    (TID, &[7 | 8 << 32]),
    (TIME, &[5000]),
    (ADDR, &[0x7000]),
    (ID, &[SECOND_ID]),
    (STREAM_ID, &[99]),
    (CPU, &[3]),
    (PERIOD, &[250]),
    // Two members and both times, and then each member's count, id and losses.
    (READ, &[2, 900, 800, 11, FIRST_ID, 0, 22, SECOND_ID, 0]),
    (CALLCHAIN, &[2, 0x1010, 0x1020]),
    // The size and the 12 bytes of data fill two words.
    (RAW, &[12, 0]),
    // Two branches and the hardware's index, the branches, and then the counters of each.
    (BRANCH_STACK, &[2, 0, 0xa0, 0xa1, 0, 0xb0, 0xb1, 0, 1, 1]),
    (REGS_USER, &[2, 0x66, 0x88]),
    // There is room for 16 bytes, of which 8 are used.
    (STACK_USER, &[16, 0x5555, 0, 8]),
    (WEIGHT_STRUCT, &[30 | 4 << 32]),
    (DATA_SRC, &[0x142]),
];

/// An event with a period of 1000, whose attr fits `FIELDS`.
fn event(sample_type: u64, id: u64) -> SampledEvent {
    let mut attr = [0; 11];
    attr[2] = 1000;
    attr[3] = sample_type;
    // The read format is a group, with both times, ids and losses.
    attr[4] = 0b1_1111;
    // The flag is `sample_id_all`.
    attr[5] = 1 << 18;
    // Branches are a call stack, with the hardware's index and counters.
    attr[9] = 1 << 11 | 1 << 17 | 1 << 19;
    // The registers are numbers 6 and 8.
    attr[10] = 1 << 6 | 1 << 8;
    SampledEvent {
        attr: bytes_of(&attr),
        ids: vec![id],
        ..SampledEvent::default()
    }
}

fn decoder(sample_type: u64) -> Decoder {
    Decoder::new(&[event(sample_type, FIRST_ID), event(sample_type, SECOND_ID)])
}

/// Sets of fields, in each of which an id tells the events apart.
fn random_sample_types() -> impl Iterator<Item = u64> {
    let all: u64 = FIELDS.iter().map(|(field, _)| field).sum();
    let mut random = fastrand::Rng::with_seed(13);
    (0..500).map(move |_| random.u64(..) & all | random.choice([ID, IDENTIFIER]).unwrap())
}

fn words_of(sample_type: u64, fields: &[(u64, &[u64])]) -> Vec<u64> {
    fields
        .iter()
        .filter(|(field, _)| sample_type & field != 0)
        .flat_map(|(_, words)| words.iter().copied())
        .collect()
}

fn decode_sample<'a>(decoder: &Decoder, raw: Raw<'a>) -> Sample<'a> {
    match decoder.decode(raw) {
        Some(PerfEvent::Sample(sample)) => sample,
        other => panic!("no sample: {other:?}"),
    }
}

/// Checks that `value` is `expected` if the sample has `field`, and is empty if it has not.
#[track_caller]
fn assert_field<T>(sample_type: u64, field: u64, value: T, expected: T)
where
    T: Default + PartialEq + std::fmt::Debug,
{
    let expected = if sample_type & field != 0 {
        expected
    } else {
        T::default()
    };
    assert_eq!(value, expected, "sample_type {sample_type:#x}");
}

/// Checks all that `FIELDS` has but the stack.
fn assert_fields(fields: u64, sample: &Sample) {
    assert_eq!(sample.event, 1);
    assert_eq!(sample.period, if fields & PERIOD != 0 { 250 } else { 1000 });
    assert_field(fields, IP, sample.ip, 0x1010);
    assert_field(fields, TID, (sample.pid, sample.tid), (7, 8));
    assert_field(fields, TIME, sample.time, 5000);
    assert_field(fields, ADDR, sample.data_address, 0x7000);
    assert_field(fields, WEIGHT_STRUCT, sample.latency, 30);
    assert_field(fields, DATA_SRC, sample.data_source, 0x142);

    let counts = sample.counts.iter().collect();
    assert_field(fields, READ, counts, vec![(FIRST_ID, 11), (SECOND_ID, 22)]);
    let chain = sample.chain.iter().collect();
    assert_field(fields, CALLCHAIN, chain, vec![0x1010, 0x1020]);
    let calls = sample.call_addresses().collect();
    assert_field(fields, BRANCH_STACK, calls, vec![0xa0, 0xb0]);
    let registers = [6, 7, 8].map(|register| sample.registers.get(register));
    assert_field(fields, REGS_USER, registers, [Some(0x66), None, Some(0x88)]);
}

#[test]
fn each_field_is_found_whichever_others_are_there() {
    for fields in random_sample_types() {
        let decoder = decoder(fields);
        let bytes = kernel_sample(&words_of(fields, &FIELDS));
        let raw = Raw::first(&bytes).unwrap();

        let sample = decode_sample(&decoder, raw);

        assert_fields(fields, &sample);
        assert_field(fields, STACK_USER, sample.stack, &bytes_of(&[0x5555]));
        assert_field(fields, TIME, decoder.time(raw), Some(5000));
    }
}

#[test]
fn a_sample_without_its_stack_keeps_all_else() {
    for fields in random_sample_types().map(|fields| fields | STACK_USER) {
        let decoder = decoder(fields);
        let bytes = kernel_sample(&words_of(fields, &FIELDS));
        let mut buffer = Vec::new();

        let raw = decoder
            .shrink(Raw::first(&bytes).unwrap(), KeptStack::Nothing, &mut buffer)
            .unwrap();

        assert_eq!(raw.whole.len(), bytes.len() - 24);
        let sample = decode_sample(&decoder, raw);
        assert_fields(fields, &sample);
        assert!(sample.stack.is_empty());
    }
}

#[test]
fn a_stack_shrinks_to_what_the_kernel_filled_and_stays_whole_or_cut() {
    let decoder = decoder(STACK_USER | WEIGHT);
    let with_filled_bytes = |filled| {
        let stack = Vec::from_iter(1..=16);
        kernel_sample(&[&[128][..], &stack, &[filled, 77]].concat())
    };
    let mut buffer = Vec::new();

    let bytes = with_filled_bytes(16);
    let shrunk = decoder.shrink(Raw::first(&bytes).unwrap(), KeptStack::Filled, &mut buffer);
    assert_eq!(shrunk.unwrap().whole.len(), bytes.len() - 104);
    let sample = decode_sample(&decoder, shrunk.unwrap());
    assert_eq!(sample.stack, bytes_of(&[1, 2]));
    assert_eq!((sample.stack_is_cut, sample.latency), (false, 77));

    let bytes = with_filled_bytes(128);
    let shrunk = decoder.shrink(Raw::first(&bytes).unwrap(), KeptStack::Filled, &mut buffer);
    assert!(shrunk.is_none());
}

#[test]
fn a_sample_that_ends_too_soon_is_damaged() {
    for fields in random_sample_types().take(50) {
        let decoder = decoder(fields);
        let words = words_of(fields, &FIELDS);

        for length in 0..words.len() {
            let bytes = kernel_sample(&words[..length]);
            let decoded = decoder.decode(Raw::first(&bytes).unwrap());
            assert!(decoded.is_none(), "sample_type {fields:#x}, {length} words");
        }
    }
}

#[test]
fn the_trailer_gives_the_event_and_the_time_of_other_records() {
    const TRAILER: [(u64, &[u64]); 6] = [
        (TID, &[7]),
        (TIME, &[5000]),
        (ID, &[SECOND_ID]),
        (STREAM_ID, &[99]),
        (CPU, &[3]),
        (IDENTIFIER, &[SECOND_ID]),
    ];
    for fields in random_sample_types() {
        let decoder = decoder(fields);
        let words = [vec![6], words_of(fields, &TRAILER)].concat();
        let bytes = record(kind::LOST_SAMPLES, 0, &words);
        let raw = Raw::first(&bytes).unwrap();

        let decoded = decoder.decode(raw);

        assert!(
            matches!(decoded, Some(PerfEvent::LostSamples { event: 1, count: 6 })),
            "{decoded:?}"
        );
        assert_field(fields, TIME, decoder.time(raw), Some(5000));
    }
}

#[test]
fn an_unknown_id_loses_a_sample_but_not_an_exit() {
    let decoder = decoder(IDENTIFIER);
    let sample = kernel_sample(&[77]);
    let exit = record(kind::EXIT, 0, &[7, 8, 0, 77]);

    assert!(decoder.decode(Raw::first(&sample).unwrap()).is_none());
    let decoded = decoder.decode(Raw::first(&exit).unwrap());
    assert!(matches!(decoded, Some(PerfEvent::Exit { pid: 7, tid: 8 })));
}
