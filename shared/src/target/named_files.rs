//! The files that a command names, which a result must not replace.
//!
//! Only the program knows what its arguments mean, so every piece of one that could be a path is
//! taken for a path. A wrong guess names no file, and costs nothing.
//!
//! ```text
//! argument                     some of its pieces
//! --input=a.csv                a.csv
//! -oa.out                      a.out
//! sort <"my data"|gzip>b.gz    sort, my data, gzip, b.gz
//! print(open('a b').read())    a b
//! ```

use rustix::fs::{Access, access};
use std::{
    collections::BTreeSet,
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// What ends a path in a script.
const SHELL_SYNTAX: &[u8] = b";|&<>()'\"`\n";
/// What ends a path in an option's value, such as a list or `@FILE`.
const OPTION_SYNTAX: &[u8] = b"=,:@";
/// What stands between the scheme of a URL and its path.
const URL_START: &[u8] = b"://";
/// How many scripts deep words are looked for, as in `ssh host "sh -c '...'"`.
const SCRIPT_DEPTH: usize = 3;

/// Where the program of `command` may be, and every path that its arguments may name.
pub fn named_files(command: &[OsString]) -> Vec<PathBuf> {
    let Some((program, arguments)) = command.split_first() else {
        return Vec::new();
    };

    let mut pieces = BTreeSet::new();
    for argument in arguments {
        add_pieces(argument.as_bytes(), SCRIPT_DEPTH, &mut pieces);
    }

    let mut files = places_of_program(program);
    for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
        files.push(expand_folder(Path::new(OsStr::from_bytes(piece))));
    }
    files
}

/// Whether a word would start a program.
pub fn is_program(word: &OsStr) -> bool {
    let is_executable = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    places_of_program(word).iter().any(is_executable)
}

fn places_of_program(program: &OsStr) -> Vec<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return vec![program.into()];
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(program))
        .collect()
}

fn add_pieces(word: &[u8], depth: usize, pieces: &mut BTreeSet<Vec<u8>>) {
    add_with_values(word, pieces);
    for phrase in word.split(|byte| SHELL_SYNTAX.contains(byte)) {
        add_with_values(phrase.trim_ascii(), pieces);
        for part in phrase.split(u8::is_ascii_whitespace) {
            add_with_values(part, pieces);
        }
    }

    if depth > 0 {
        for inner in shlex::bytes::Shlex::new(word).filter(|inner| inner != word) {
            add_pieces(&inner, depth - 1, pieces);
        }
    }
}

/// Adds a word, and the values that it has if it is an option.
fn add_with_values(word: &[u8], pieces: &mut BTreeSet<Vec<u8>>) {
    pieces.insert(word.into());

    if let Some(equals) = word.iter().position(|&byte| byte == b'=') {
        pieces.insert(word[equals + 1..].into());
    }
    if let [b'-', letter, value @ ..] = word
        && letter.is_ascii_alphabetic()
    {
        pieces.insert(value.into());
    }
    // A database's URL such as `sqlite:///app.db` holds a relative path.
    if let Some(start) = word.windows(URL_START.len()).position(|it| it == URL_START) {
        let rest = &word[start + URL_START.len()..];
        let path = rest.split(|&byte| byte == b'?').next().unwrap_or(rest);
        pieces.insert(path.into());
        pieces.extend(path.strip_prefix(b"/").map(Vec::from));
    }
    for value in word.split(|byte| OPTION_SYNTAX.contains(byte)) {
        pieces.insert(value.into());
    }
}

/// Replaces the ways in which a script spells the home folder and the working folder.
fn expand_folder(path: &Path) -> PathBuf {
    let prefixes = [
        ("~", "HOME"),
        ("$HOME", "HOME"),
        ("${HOME}", "HOME"),
        ("$PWD", "PWD"),
        ("${PWD}", "PWD"),
    ];
    for (prefix, variable) in prefixes {
        if let Ok(rest) = path.strip_prefix(prefix)
            && let Some(folder) = env::var_os(variable)
        {
            return Path::new(&folder).join(rest);
        }
    }
    path.into()
}
