//! Reads a tool's command line as people type it.

mod habits;
mod id_lists;
mod numbers;

pub use numbers::{parse_frequency, parse_period};

use crate::target::is_program;
use clap::{
    Arg, ArgMatches, Command,
    error::{ContextKind, ContextValue, ErrorKind},
};
use habits::Answer;
use id_lists::join_id_lists;
use std::ffi::OsString;

/// The options that name something to observe, so that no command is needed.
const TARGET_OPTIONS: [&str; 12] = [
    "--",
    "--import",
    "-i",
    "-p",
    "--pid",
    "-t",
    "--tid",
    "-a",
    "--all-cpus",
    "-C",
    "--cpu",
    "-G",
];

/// Parses a command line, which may have the options of perf and toplev in it.
pub fn parse(tool: &mut Command, mut words: Vec<OsString>) -> Result<ArgMatches, clap::Error> {
    if begins_with_subcommand_of_perf(tool, &words) {
        replace_subcommand(tool, &mut words)?;
    }
    replace_phrases(tool, &mut words)?;
    let mut words = join_id_lists(words, tool);
    keep_command_from_option(tool, &mut words);

    parse_replacing(tool, &mut words).map_err(|error| with_other_meanings(error, tool, &words))
}

/// Parses the words, and replaces each foreign option that it meets on the way.
fn parse_replacing(
    tool: &mut Command,
    words: &mut Vec<OsString>,
) -> Result<ArgMatches, clap::Error> {
    // Each pass replaces one foreign option by ours, so the passes come to an end.
    loop {
        let error = match tool.try_get_matches_from_mut(&*words) {
            Err(error) if error.kind() == ErrorKind::UnknownArgument => error,
            result => return result,
        };
        let unknown = error.get(ContextKind::InvalidArg).map(ToString::to_string);
        let Some(place) = unknown.and_then(|name| isolate(tool, words, &name)) else {
            return Err(error);
        };
        if !replace(tool, words, place)? {
            return Err(error);
        }
    }
}

/// Whether the first word is perf's `record` or the like, and not a program of that name.
fn begins_with_subcommand_of_perf(tool: &Command, words: &[OsString]) -> bool {
    let Some(first) = words.get(1) else {
        return false;
    };
    let is_plain_word = first
        .as_encoded_bytes()
        .iter()
        .all(u8::is_ascii_alphanumeric);
    is_plain_word
        && habits::look_up(tool.get_name(), &first.to_string_lossy()).is_some()
        && !is_program(first)
}

/// Replaces perf's subcommand. `report` reads perf.data only if no option names a file.
fn replace_subcommand(tool: &mut Command, words: &mut Vec<OsString>) -> Result<(), clap::Error> {
    let names_file = words.iter().any(|word| {
        let mut options = ["-i", "--input", "--import"].iter();
        options.any(|option| word.as_encoded_bytes().starts_with(option.as_bytes()))
    });
    if words[1] == "report" && names_file {
        words.remove(1);
    } else {
        replace(tool, words, 1)?;
    }
    Ok(())
}

/// Replaces the phrases of the manual, in which one of our own options has a value of theirs.
fn replace_phrases(tool: &mut Command, words: &mut Vec<OsString>) -> Result<(), clap::Error> {
    let mut place = 1;
    while words.get(place).is_some_and(|word| word != "--") {
        for end in [place + 1, place + 2] {
            let Some(parts) = words.get(place..end) else {
                continue;
            };
            let phrase = parts.join(" ".as_ref()).to_string_lossy().replace('=', " ");
            if phrase.starts_with('-')
                && habits::look_up_phrase(tool.get_name(), &phrase).is_some()
                && takes_options(&words[..place], tool)
            {
                words.splice(place..end, [phrase.into()]);
                replace(tool, words, place)?;
                break;
            }
        }
        place += 1;
    }
    Ok(())
}

/// Adds a tip for each option beside `--import` that means something else to `perf report`.
fn with_other_meanings(mut error: clap::Error, tool: &Command, words: &[OsString]) -> clap::Error {
    let tips: Vec<_> = words
        .iter()
        .filter_map(|word| habits::other_meaning(tool.get_name(), word.to_str()?))
        .map(Into::into)
        .collect();
    if !tips.is_empty() && words.iter().any(|word| word == "--import") {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    }
    error
}

/// Replaces the foreign option at `place` by ours, or fails with the manual's answer. It gives
/// false for an option that neither perf nor toplev has.
fn replace(
    tool: &mut Command,
    words: &mut Vec<OsString>,
    place: usize,
) -> Result<bool, clap::Error> {
    let name = words[place].to_string_lossy().into_owned();
    let answer = habits::look_up(tool.get_name(), &name);
    let (ours, value_name) = match answer.or_else(|| habits::refer_to_other_tool(&name)) {
        None => return Ok(false),
        Some(Answer::TakenAs { ours, value_name }) => (ours, value_name),
        Some(Answer::Advice(advice)) => {
            let message = format!("{} has no {name}\n\n  {advice}", tool.get_name());
            return Err(tool.error(ErrorKind::UnknownArgument, message));
        }
    };

    words.remove(place);
    let mut ours: Vec<OsString> = ours.split_whitespace().map(OsString::from).collect();
    if let Some(value_name) = value_name {
        if words.get(place).is_none_or(|word| word == "--") {
            let message = format!("{name} needs a value here: {name} {value_name}");
            return Err(tool.error(ErrorKind::InvalidValue, message));
        }
        let value = words.remove(place);
        for word in ours.iter_mut().filter(|word| *word == value_name) {
            word.clone_from(&value);
        }
    }
    words.splice(place..place, ours);
    Ok(true)
}

/// Makes an option a word of its own, and gives its place. `-ad` becomes `-a -d`, and `--csv=,`
/// becomes `--csv ,`.
fn isolate(tool: &Command, words: &mut Vec<OsString>, name: &str) -> Option<usize> {
    for place in 1..words.len() {
        let Some((before, after)) = words[place]
            .to_str()
            .and_then(|word| split_at_option(tool, word, name))
        else {
            continue;
        };

        let option_place = place + usize::from(before.is_some());
        let parts = before.into_iter().chain([name.into()]).chain(after);
        words.splice(place..=place, parts.map(OsString::from));
        return Some(option_place);
    }
    None
}

/// If a word holds this option, gives the words that are left before and after it.
fn split_at_option(
    tool: &Command,
    word: &str,
    name: &str,
) -> Option<(Option<String>, Option<String>)> {
    if word == name {
        return Some((None, None));
    }
    if name.starts_with("--") {
        let value = word.strip_prefix(name)?.strip_prefix('=')?;
        return Some((None, Some(value.into())));
    }

    let letter = name.strip_prefix('-')?;
    let (before, after) = word.strip_prefix('-')?.split_once(letter)?;
    let is_flag = |letter| {
        tool.get_arguments()
            .any(|arg| arg.get_short() == Some(letter) && !arg.get_action().takes_values())
    };
    if !before.chars().all(is_flag) {
        return None;
    }

    let after = if habits::takes_value(tool.get_name(), name) {
        after.to_owned()
    } else {
        // perf's `-ddd` asks for more of what `-d` gives, which is taken once.
        format!("-{}", after.trim_start_matches(letter))
    };
    Some((
        (!before.is_empty()).then(|| format!("-{before}")),
        (!matches!(after.as_str(), "" | "-")).then_some(after),
    ))
}

/// Puts `--` after an option whose value may be left out, where it would take the command for its
/// value, as in `--annotate ./app`.
fn keep_command_from_option(tool: &Command, words: &mut Vec<OsString>) {
    let has_optional_value = |arg: &&Arg| {
        let count = arg.get_num_args().unwrap_or_default();
        count.min_values() == 0 && count.max_values() == 1
    };
    for arg in tool.get_arguments().filter(has_optional_value) {
        let option = format!("--{}", arg.get_long().unwrap_or_default());
        let Some(place) = words.iter().position(|word| *word == *option) else {
            continue;
        };
        let (before, after) = words.split_at(place + 1);
        let Some((value, rest)) = after.split_first() else {
            continue;
        };

        // A function may have the name of a program, as in `--annotate sort ./app`.
        let names_target = |word: &OsString| TARGET_OPTIONS.iter().any(|option| word == option);
        let is_path = value.as_encoded_bytes().contains(&b'/');
        let has_other_target = before.iter().any(names_target)
            || (!is_path
                && rest
                    .iter()
                    .any(|word| names_target(word) || is_program(word)));
        if is_program(value) && !has_other_target && takes_options(before, tool) {
            words.insert(place + 1, "--".into());
        }
    }
}

/// Whether the word after these is the tool's own, and not one of the command's.
fn takes_options(words: &[OsString], tool: &Command) -> bool {
    if tool.get_arguments().all(|arg| arg.get_id() != "pid")
        || words.iter().any(|word| word == "--")
    {
        return false;
    }

    // clap stops at a foreign option, and would not see a command after it.
    let mut words = words.to_vec();
    let _ = parse_replacing(&mut tool.clone(), &mut words);
    let parsed = tool.clone().ignore_errors(true).try_get_matches_from(words);
    parsed.map_or(true, |matches| matches.get_raw("command").is_none())
}
