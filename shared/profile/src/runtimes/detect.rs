//! Finds the runtimes that a command starts, from its words and its files.
//!
//! ```text
//! node app.js                   by the program's name, or that of the file that it links to
//! ./app.py                      by the #! line
//! env A=1 nice -n 5 java App    through programs that only start another
//! sh -c 'cd web && npm test'    by the commands of a shell's text or script
//! ```

use super::{RUNTIMES, Runtime};
use crate::files::open_regular;
use std::{
    env, fs,
    io::Read,
    path::{Path, PathBuf},
};

/// Programs and words of the shell that start the command among their arguments.
#[rustfmt::skip]
const LAUNCHERS: &[&str] = &[
    "env", "nice", "ionice", "chrt", "taskset", "numactl", "nohup", "setsid", "stdbuf", "time",
    "timeout", "setpriv", "setarch", "exec", "if", "then", "else", "do",
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh"];
/// The characters at which a command of the shell ends.
const COMMAND_ENDS: [char; 6] = ['\n', ';', '&', '|', '(', ')'];

/// Only this much of a script is read, and only this many scripts.
const MAX_SCRIPT_BYTES: u64 = 16 << 10;
const MAX_SCRIPTS: usize = 8;

/// What a command is seen to start.
#[derive(Default)]
pub struct Detection {
    /// Each runtime, with the word that would start its program.
    pub runtimes: Vec<(&'static Runtime, String)>,
    /// The command and the shell scripts that it runs, in which the user may have set a switch.
    pub text: String,
    scripts_read: usize,
}

impl Detection {
    /// Looks at a command's words, and at the files that they name.
    pub fn of(command: &[&str]) -> Self {
        let mut detection = Self {
            text: command.join(" "),
            ..Self::default()
        };
        detection.command(command);
        detection
    }

    fn command(&mut self, words: &[&str]) {
        let Some((&program, arguments)) = without_launchers(words).split_first() else {
            return;
        };

        if self.known_name(program) {
            return;
        }
        if SHELLS.contains(&file_name(program)) {
            self.shell(arguments);
        } else if let Some(path) = find_program(program)
            && !self.known_name(&path.to_string_lossy())
        {
            self.script(&path);
        }
    }

    /// Notes the runtime that a program of this name is or starts. Gives whether there is one.
    fn known_name(&mut self, program: &str) -> bool {
        for runtime in &RUNTIMES {
            if runtime.is_module(Path::new(program)) {
                self.runtimes.push((runtime, program.into()));
                return true;
            }
            if runtime.wrappers.contains(&file_name(program)) {
                self.runtimes.push((runtime, runtime.programs[0].into()));
                return true;
            }
        }
        false
    }

    /// Follows a shell's arguments to its text or its script.
    fn shell(&mut self, arguments: &[&str]) {
        let Some(first) = arguments.iter().position(|word| !word.starts_with('-')) else {
            return;
        };

        let is_dash_c = |option: &&str| !option.starts_with("--") && option.contains('c');
        if arguments[..first].iter().any(is_dash_c) {
            self.shell_text(arguments[first]);
        } else if let Some(text) = self.read(Path::new(arguments[first])) {
            self.shell_text(&text);
        }
    }

    /// Follows a program's `#!` line, if it has one.
    fn script(&mut self, path: &Path) {
        let Some(text) = self.read(path) else { return };
        let Some(first_line) = text.strip_prefix("#!").and_then(|it| it.lines().next()) else {
            return;
        };

        let words: Vec<_> = first_line.split_whitespace().collect();
        let interpreter = without_launchers(&words).first();
        if interpreter.is_some_and(|it| SHELLS.contains(&file_name(it))) {
            self.shell_text(&text);
        } else {
            self.text.push_str(first_line);
            self.command(&words);
        }
    }

    /// Looks at each command of a shell's text. To spare a search of `PATH` for each, a file is
    /// read only where the text gives its folder.
    fn shell_text(&mut self, text: &str) {
        for line in text.lines().filter(|it| !it.trim_start().starts_with('#')) {
            self.text.push_str(line);
            for command in line.split(COMMAND_ENDS) {
                let words = command.split_whitespace();
                let words: Vec<_> = words.map(|it| it.trim_matches(['"', '\''])).collect();
                match without_launchers(&words) {
                    words @ [program, ..] if program.contains('/') => self.command(words),
                    [program, ..] => _ = self.known_name(program),
                    [] => {}
                }
            }
        }
    }

    /// The beginning of a text file. The limit on their number also ends a cycle of scripts.
    fn read(&mut self, path: &Path) -> Option<String> {
        if self.scripts_read == MAX_SCRIPTS {
            return None;
        }
        self.scripts_read += 1;

        let (file, _) = open_regular(path).ok()?;
        let mut bytes = Vec::new();
        file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes).ok()?;
        if bytes.contains(&0) {
            return None;
        }
        Some(String::from_utf8_lossy(&bytes).into())
    }
}

/// The words from the real program on. A launcher's options, assignments and numbers are skipped,
/// and so are the names of variables and signals, which are in capitals.
fn without_launchers<'a>(words: &'a [&'a str]) -> &'a [&'a str] {
    let is_program = |word: &&str| {
        !LAUNCHERS.contains(&file_name(word))
            && !word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            && !word.contains('=')
            && !word.chars().all(|it| it.is_ascii_uppercase() || it == '_')
    };
    &words[words.iter().position(is_program).unwrap_or(words.len())..]
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The file that a word starts, with all links followed.
pub fn find_program(word: &str) -> Option<PathBuf> {
    if word.contains('/') {
        return fs::canonicalize(word).ok();
    }

    let folders = env::var_os("PATH")?;
    let mut paths = env::split_paths(&folders).map(|folder| folder.join(word));
    fs::canonicalize(paths.find(|path| path.is_file())?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(command: &[&str]) -> Vec<&'static str> {
        let found = Detection::of(command).runtimes;
        found.iter().map(|(runtime, _)| runtime.name).collect()
    }

    #[test]
    fn a_runtime_is_found_where_a_command_starts_it() {
        assert_eq!(names(&["/opt/bin/python3.13t", "a.py"]), ["Python"]);
        assert_eq!(names(&["env", "-u", "X", "a=b", "java", "App"]), ["Java"]);
        assert_eq!(names(&["timeout", "-s", "INT", "5s", "mvn"]), ["Java"]);
        assert_eq!(
            names(&["sh", "-ec", "cd web && A=1 npm test | python3 sum.py"]),
            ["Node", "Python"]
        );
    }

    #[test]
    fn a_mention_of_a_runtime_is_not_enough() {
        for command in [
            &["/no/grep", "node", "a.txt"][..],
            &["sh", "-c", "echo python; # java\n# a; node b"],
            &["sh", "-c", "$GREP node a.txt"],
            &["/no/python3-config"],
            &["/no/node_exporter"],
        ] {
            assert_eq!(names(command), [""; 0], "{command:?}");
        }
    }

    #[test]
    fn scripts_are_followed_even_in_a_circle() {
        let folder = tempfile::tempdir().unwrap();
        let outer = folder.path().join("outer").display().to_string();
        let inner = folder.path().join("inner").display().to_string();
        fs::write(&outer, format!("#!/bin/sh\nexec {inner}\n{outer}\n")).unwrap();
        fs::write(&inner, "#!/usr/bin/env -S node --no-warnings\njava\n").unwrap();

        let mut found = names(&[&outer]);
        found.dedup();
        assert_eq!(found, ["Node"]);
    }
}
