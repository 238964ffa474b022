//! What a run gave. Each accessor panics, showing the whole output, when it does not find what it is asked for.

use serde_json::Value;
use std::{fmt, os::unix::process::ExitStatusExt, process};

pub struct Output {
    /// As a shell gives it: 128 + n after a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<process::Output> for Output {
    fn from(output: process::Output) -> Self {
        Self {
            status: output
                .status
                .code()
                .unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "\nstatus {}\n--- stdout\n{:.20000}\n--- stderr\n{:.20000}",
            self.status, self.stdout, self.stderr
        )
    }
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status}{self}");
        self
    }

    /// Asserts that stderr has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "expected `{text}` on stderr{self}"
        );
        self
    }

    /// Asserts that stdout has this text.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "expected `{text}` on stdout{self}"
        );
        self
    }

    /// Every line of stdout, which must all be JSON.
    pub fn records(&self) -> Vec<Value> {
        let parse = |line| {
            serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in `{line}`{self}"))
        };
        self.stdout.lines().map(parse).collect()
    }

    /// The records of one type.
    pub fn all(&self, kind: &str) -> Vec<Value> {
        self.records()
            .into_iter()
            .filter(|record| record["type"] == kind)
            .collect()
    }

    #[track_caller]
    pub fn first(&self, kind: &str) -> Value {
        self.find(kind, &[])
    }

    /// The first record of this type with these text fields, leaving out those of intervals.
    #[track_caller]
    pub fn find(&self, kind: &str, fields: &[(&str, &str)]) -> Value {
        let wanted = |record: &Value| {
            record["time_s"].is_null() && fields.iter().all(|(k, v)| record[k] == *v)
        };
        let Some(record) = self.all(kind).into_iter().find(wanted) else {
            panic!("no {kind} with {fields:?}{self}")
        };
        record
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> Value {
        self.find("node", &[("name", name)])
    }

    #[track_caller]
    pub fn count(&self, event: &str) -> Value {
        self.find("count", &[("event", event)])
    }

    #[track_caller]
    pub fn note(&self, code: &str) -> Value {
        self.find("note", &[("code", code)])
    }

    pub fn has_note(&self, code: &str) -> bool {
        self.all("note").iter().any(|note| note["code"] == code)
    }

    /// One text field of each record of a type.
    pub fn column(&self, kind: &str, field: &str) -> Vec<String> {
        self.all(kind)
            .iter()
            .map(|record| record.text(field).into())
            .collect()
    }
}

/// A record's fields, by the type that they must have.
pub trait Values {
    fn number(&self, field: &str) -> f64;
    fn text(&self, field: &str) -> &str;
    fn texts(&self, field: &str) -> Vec<&str>;
}

impl Values for Value {
    #[track_caller]
    fn number(&self, field: &str) -> f64 {
        let Some(number) = self[field].as_f64() else {
            panic!("`{field}` is no number in {self}")
        };
        number
    }

    #[track_caller]
    fn text(&self, field: &str) -> &str {
        let Some(text) = self[field].as_str() else {
            panic!("`{field}` is no text in {self}")
        };
        text
    }

    #[track_caller]
    fn texts(&self, field: &str) -> Vec<&str> {
        let texts = self[field]
            .as_array()
            .and_then(|items| items.iter().map(Value::as_str).collect());
        let Some(texts) = texts else {
            panic!("`{field}` is no list of texts in {self}")
        };
        texts
    }
}
