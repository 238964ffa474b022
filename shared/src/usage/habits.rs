//! What becomes of the options of perf and toplev. The tables of the manual are the only list.
//!
//! A section of that page applies to the tools that it names above its table. A row's answer is
//! advice for a person, unless it has a sentence that begins with "Taken":
//!
//! ```text
//! | `--all-user`   | Taken as `--user`.                   | our option takes its place
//! | `--td-level N` | Taken as `-l N`.                     | and gets its value
//! | `--drilldown`  | Taken by `tddrill`, which drills.    | dropped there, and advice elsewhere
//! | `--per-die`    | Use `--per-socket`.                  | an error with this advice
//! ```
//!
//! Two kinds of row are about options that we have too. A *phrase*, such as `-j any` or `-vv`, is
//! an option with one value of theirs. An answer that begins with "Not ours" is a tip for an error.

const MANUAL: &str = include_str!("../../../docs/migrating.md");

/// What a tool does with a foreign option.
#[derive(Debug, PartialEq)]
pub enum Answer {
    /// These words take its place. Among them, `value_name` stands for its value.
    TakenAs {
        ours: &'static str,
        value_name: Option<&'static str>,
    },
    /// It is refused, with a line for each program that has an option of this name.
    Advice(String),
}

/// A row of the manual, for one of the options that it lists.
struct Row {
    /// The heading of its section, such as `perf stat`.
    peer: &'static str,
    value_name: Option<&'static str>,
    answer: &'static str,
}

/// The answer of this tool to an option, if perf or toplev has it.
pub fn look_up(tool: &str, option: &str) -> Option<Answer> {
    let mut advice = Vec::new();
    for row in rows(tool, option) {
        if let Some(ours) = replacement(row.answer, tool) {
            let value_name = row.value_name;
            return Some(Answer::TakenAs { ours, value_name });
        }
        advice.push(format!("{}'s {option}: {}", row.peer, row.answer));
    }
    (!advice.is_empty()).then(|| Answer::Advice(advice.join("\n  ")))
}

/// The answer to an option that the manual has only for another of our tools.
pub fn refer_to_other_tool(option: &str) -> Option<Answer> {
    let mut tools = ["tdstat", "tdsample", "pmu-list"].into_iter();
    tools.find_map(|tool| {
        let peer = rows(tool, option).first()?.peer;
        Some(Answer::Advice(format!(
            "For {peer}'s {option}, see {tool}."
        )))
    })
}

/// The answer of this tool to a phrase, such as `-j any`, if the manual lists it.
pub fn look_up_phrase(tool: &str, phrase: &str) -> Option<Answer> {
    is_phrase(phrase).then(|| look_up(tool, phrase))?
}

/// What an option of ours means to perf or toplev, where that is something else.
pub fn other_meaning(tool: &str, option: &str) -> Option<String> {
    rows(tool, option).into_iter().find_map(|row| {
        let answer = row.answer.strip_prefix("Not ours of that name. ")?;
        Some(format!("for {}'s {option}: {answer}", row.peer))
    })
}

/// Whether this tool takes a foreign option together with a value.
pub fn takes_value(tool: &str, option: &str) -> bool {
    let answer = look_up(tool, option);
    matches!(answer, Some(Answer::TakenAs { value_name, .. }) if value_name.is_some())
}

/// The rows that list an option, in the sections that apply to a tool.
fn rows(tool: &str, option: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    for section in MANUAL.split("\n## ").skip(1) {
        let Some((introduction, table)) = section.split_once("\n|") else {
            continue;
        };
        if !quoted(introduction).any(|name| name == tool) {
            continue;
        }

        let peer = introduction.lines().next().unwrap_or_default();
        for (options, answer) in table.lines().filter_map(cells) {
            for spelling in quoted(options) {
                let (name, value_name) = match spelling.split_once(' ') {
                    Some((name, value)) if !is_phrase(spelling) => (name, Some(value)),
                    _ => (spelling, None),
                };
                if name == option {
                    rows.push(Row {
                        peer,
                        value_name,
                        answer,
                    });
                }
            }
        }
    }
    rows
}

/// Whether an option has a value of its own in it, and not a name in capitals that stands for any.
fn is_phrase(spelling: &str) -> bool {
    match spelling.split_once(' ') {
        Some((_, value)) => !value.starts_with(char::is_uppercase),
        None => spelling.len() > 2 && spelling.starts_with('-') && !spelling.starts_with("--"),
    }
}

fn cells(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("| ")?
        .strip_suffix(" |")?
        .split_once(" | ")
}

/// The parts of a text that are between backticks.
fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The words that take an option's place in this tool, if the answer says that it is taken there.
fn replacement(answer: &'static str, tool: &str) -> Option<&'static str> {
    for mut sentence in answer.split("Taken").skip(1) {
        if sentence.starts_with(" by ") {
            let Some(rest) = sentence.strip_prefix(&format!(" by `{tool}`")) else {
                continue;
            };
            sentence = rest;
        }
        return match sentence.strip_prefix(" as ") {
            Some(rest) => quoted(rest).next(),
            None => Some(""),
        };
    }
    None
}
