//! The parser of perf's lines, on lines that are written as perf would and on those lines damaged.

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use shared::record::Reader;
use tdstat::import::syntax::{Line, Parser, Value};

const EVENTS: &[&str] = &[
    "cycles",
    "cycles:u",
    "r20e",
    "L1-dcache-loads",
    "INT_MISC.UOP_DROPPING",
    "cpu/event=0xd,umask=0x1,cmask=1/u",
    "cpu_core/topdown-retiring/",
    "sched:sched_switch",
];
/// With the key of JSON and whether the number of CPUs follows.
const SCOPES: &[(&str, &str, bool)] = &[
    ("", "", false),
    ("CPU12", "cpu", false),
    ("S1", "socket", true),
    ("S0-D0", "die", true),
    ("S0-D0-C13", "core", true),
    ("S0-D0-L3-ID1", "cache", true),
    ("N0", "node", true),
    ("Web Content-812", "thread", false),
    ("[pool]-14", "thread", false),
    ("{a,b}-15", "thread", false),
    ("kworker/0:1-7", "thread", false),
];
/// The sign between thousands, and the decimal mark.
const LOCALES: &[(&str, &str)] = &[
    ("", "."),
    (",", "."),
    (".", ","),
    ("\u{202f}", ","),
    ("’", "."),
    (" ", ","),
];

#[derive(Debug, Clone, Copy)]
enum Format {
    Text,
    Csv(&'static str),
    Json,
}

#[derive(Debug, Clone)]
struct Written {
    format: Format,
    locale: (&'static str, &'static str),
    time_s: Option<u32>,
    scope: (&'static str, &'static str, bool),
    value: u64,
    is_scaled: bool,
    event: &'static str,
    cgroup: &'static str,
    has_spread: bool,
    /// In hundredths of a percent.
    coverage: u32,
}

fn written() -> impl Strategy<Value = Written> {
    let formats = [Format::Text, Format::Json]
        .into_iter()
        .chain([",", ";", "\t", "|", "::"].map(Format::Csv));
    let value = (0..50u32, any::<u64>()).prop_map(|(bits, value)| value % (2 << bits));
    let parts = (
        (
            select(formats.collect::<Vec<_>>()),
            select(LOCALES),
            any::<Option<u16>>(),
            select(SCOPES),
        ),
        (
            value,
            any::<bool>(),
            select(EVENTS),
            select(&["", "/", "a.slice/b-1.scope"][..]),
            any::<bool>(),
            1..=10_000u32,
        ),
    );
    parts.prop_map(
        |(
            (format, locale, time_s, scope),
            (value, is_scaled, event, cgroup, has_spread, coverage),
        )| {
            let time_s = time_s.map(u32::from);
            Written {
                format,
                locale,
                time_s,
                scope,
                value,
                is_scaled,
                event,
                cgroup,
                has_spread,
                coverage,
            }
        },
    )
}

impl Written {
    fn line(&self) -> String {
        let Self {
            locale: (thousands, mark),
            scope: (scope, key, has_cpus),
            event,
            cgroup,
            ..
        } = *self;
        let only = |wanted: bool, text: String| if wanted { text } else { String::new() };
        let time = self
            .time_s
            .map(|seconds| format!("{seconds}.500000000"))
            .unwrap_or_default();
        let (unit, cpus) = (
            only(self.is_scaled, "Joules".into()),
            only(has_cpus, "2".into()),
        );
        let (digits, fraction) = (
            self.value.to_string(),
            only(self.is_scaled, format!("{mark}25")),
        );
        let coverage = format!("{}{mark}{:02}", self.coverage / 100, self.coverage % 100);
        match self.format {
            Format::Text => {
                let groups: Vec<_> = digits
                    .as_bytes()
                    .rchunks(3)
                    .rev()
                    .map(String::from_utf8_lossy)
                    .collect();
                let (value, spread) = (
                    groups.join(thousands) + &fraction,
                    only(self.has_spread, format!("( +-  1{mark}50% )")),
                );
                format!(
                    "{time:>16} {scope:<12} {cpus:>4} {value:>22} {unit:<4} {event:<32} {cgroup} #  0{mark}5 GHz  {spread}  ({coverage}%)"
                )
            }
            Format::Csv(separator) => {
                let optional = |fields: &[&str]| -> String {
                    fields
                        .iter()
                        .filter(|field| !field.is_empty())
                        .flat_map(|field| [field, separator])
                        .collect()
                };
                let middle = [&(digits + &fraction), &*unit, event, ""].join(separator);
                let after = optional(&[cgroup, &only(self.has_spread, format!("1{mark}50%"))]);
                optional(&[&time, scope, &cpus])
                    + &middle
                    + &after
                    + &["123456", &coverage, "", ""].join(separator)
            }
            Format::Json => {
                let member = |key: &str, value: &str| {
                    only(!value.is_empty(), format!("\"{key}\" : {value}, "))
                };
                let text = |key: &str, value: &str| {
                    only(!value.is_empty(), member(key, &format!("\"{value}\"")))
                };
                let members = [
                    member("interval", &time),
                    text(key, scope.trim_start_matches("CPU")),
                    member("counters", &cpus),
                    text(
                        "counter-value",
                        &format!(
                            "{digits}{mark}{}0000",
                            if self.is_scaled { "25" } else { "00" }
                        ),
                    ),
                    text("unit", &unit),
                    text("event", event),
                    text("cgroup", cgroup),
                    member("variance", &only(self.has_spread, format!("1{mark}50"))),
                ];
                format!("{{{}\"pcnt-running\" : {coverage}}}", members.concat())
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_line_is_read_as_it_was_written(written in written()) {
        let line = written.line();
        let Line::Count(reading) = Parser::default().parse(&line) else { panic!("no count in `{line}`") };
        let Value::Counted(number, _) = reading.value else { panic!("no number in `{line}`") };
        prop_assert_eq!(number.value, written.value as f64 + if written.is_scaled { 0.25 } else { 0.0 }, "{}", line);
        prop_assert_eq!((&*reading.scope, &*reading.event, &*reading.cgroup), (written.scope.0, written.event, written.cgroup), "{}", line);
        prop_assert_eq!(reading.time_s, written.time_s.map(|seconds| f64::from(seconds) + 0.5), "{}", line);
        prop_assert_eq!(reading.spread, written.has_spread.then_some(0.015), "{}", line);
        prop_assert_eq!(reading.coverage.map(|share| (share * 1e4).round() as u32), Some(written.coverage), "{}", line);
    }

    #[test]
    fn a_damaged_line_gives_no_panic_and_no_wild_number(
        written in written(),
        edits in prop::collection::vec((any::<usize>(), 0..6usize, "[-,;.:\"<>{}()#%/ e9é\u{202f}]{0,3}"), 1..4),
    ) {
        let (mut parser, clean) = (Parser::default(), written.line());
        parser.parse(&clean);
        let mut signs: Vec<_> = clean.chars().collect();
        for (at, removed, added) in edits {
            let at = at % (signs.len() + 1);
            signs.splice(at..signs.len().min(at + removed), added.chars());
        }
        if let Line::Count(reading) = parser.parse(&String::from_iter(signs)) && let Value::Counted(number, _) = reading.value {
            prop_assert!(number.value.is_finite() && number.value >= 0.0);
        }
    }

    #[test]
    fn a_record_that_is_cut_anywhere_is_never_taken_for_a_whole_one(message in ".{0,20}", cut in any::<usize>()) {
        let record = serde_json::json!({"type": "note", "v": 1, "code": "c", "message": message}).to_string();
        let mut reader = Reader::new(&record.as_bytes()[..1 + cut % (record.len() - 1)], "file");
        prop_assert!(reader.next().unwrap().is_err() && reader.is_cut_off());
        prop_assert!(Reader::new(record.as_bytes(), "file").next().unwrap().is_ok());
    }
}
