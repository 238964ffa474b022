//! Masks the secrets of a command line, since people pass results on.
//!
//! A secret is the password of a URL, or the value of an option or variable whose name says
//! password, secret or token. A word may be a whole script, so each is searched as a shell's text:
//!
//! ```text
//! --password=hunter2                    --password=***
//! --api-token hunter2                   --api-token ***
//! postgres://app:hunter2@db/x           postgres://app:***@db/x
//! https://x/?api_token=hunter2&page=2   https://x/?api_token=***&page=2
//! sh -c "PGPASSWORD='a b' psql db"      sh -c "PGPASSWORD=*** psql db"
//! ```
//!
//! Masking twice changes nothing, so a saved run can be compared with a live one.

use super::{Note, Record, Run, Word};
use std::ops::Range;

const MASK: &[u8] = b"***";
/// A name that holds one of these is that of a secret.
const SECRET_WORDS: [&str; 7] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "api_key",
];
/// These hold such a word, and are no secrets: `--max-tokens`, `--tokenizer`, `--no-password`.
const HARMLESS_WORDS: [&str; 4] = ["tokens", "tokeniz", "_no_password", "password_stdin"];

impl Record {
    /// A copy of the record with its secrets masked, if it has any.
    pub fn masked(&self) -> Option<Self> {
        let masked: Self = match self {
            Self::Run(run) => run.masked().into(),
            Self::Note(note) => note.masked().into(),
            _ => return None,
        };
        (masked != *self).then_some(masked)
    }
}

impl Note {
    /// A copy of the note with its secrets masked.
    pub fn masked(&self) -> Self {
        Self {
            message: mask_text(&self.message),
            fix: self.fix.as_deref().map(mask_text),
            ..self.clone()
        }
    }
}

impl Run {
    /// A copy of the run with its secrets masked.
    pub fn masked(&self) -> Self {
        let mut run = self.clone();
        for words in [&mut run.command, &mut run.settings.against] {
            *words = mask_words(words).iter().map(|word| lossy(word)).collect();
        }
        if let Some(script) = &mut run.settings.pre {
            *script = Word::from(mask_script(script.as_ref()).as_slice());
        }
        run.settings.command = mask_words(&self.settings.command)
            .iter()
            .map(|word| Word::from(word.as_slice()))
            .collect();
        // The target of an import of perf's output holds perf's command.
        run.target = self.target.as_deref().map(mask_text);
        run
    }
}

/// An argument or a variable with a secret, as it lies in a program's memory.
pub struct SecretArgument {
    /// The bytes to look for. A value that is a word of its own comes with its option.
    pub bytes: Vec<u8>,
    /// How many of them come before the secret.
    pub harmless_length: usize,
}

/// Those of a command's words, or of an environment's `NAME=VALUE` entries, that have secrets.
pub fn secret_arguments(words: &[Vec<u8>]) -> Vec<SecretArgument> {
    let mut arguments = Vec::new();
    for (index, (word, masked)) in words.iter().zip(mask_words(words)).enumerate() {
        if *word == masked {
            continue;
        }

        let mut bytes = Vec::new();
        if masked == MASK && index > 0 {
            bytes = [&words[index - 1][..], b"\0"].concat();
        }
        let unchanged = word.iter().zip(&masked).take_while(|(a, b)| a == b).count();
        let harmless_length = bytes.len() + unchanged;
        bytes.extend(word);

        arguments.push(SecretArgument {
            bytes,
            harmless_length,
        });
    }
    arguments
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn mask_text(text: &str) -> String {
    lossy(&mask_script(text.as_bytes()))
}

fn mask_words(words: &[impl AsRef<[u8]>]) -> Vec<Vec<u8>> {
    let mut masked = Vec::new();
    let mut previous: &[u8] = b"";
    for word in words {
        masked.push(mask_word(word.as_ref(), previous));
        previous = word.as_ref();
    }
    masked
}

/// Masks one argument. No shell splits it further, so a value in it runs to its end.
fn mask_word(word: &[u8], previous: &[u8]) -> Vec<u8> {
    let follows_secret_option =
        previous.starts_with(b"-") && leading_name(previous) == previous && is_secret(previous);
    if follows_secret_option && !word.starts_with(b"--") {
        return MASK.into();
    }

    // This is the `-c` of a shell, perhaps with other letters.
    let is_script = matches!(previous, [b'-', b'c'] | [b'-', b'a'..=b'z', .., b'c']);
    let name = leading_name(word);
    if !is_script && is_secret(name) && word[name.len()..].starts_with(b"=") {
        return [name, b"=", MASK].concat();
    }
    mask_script(word)
}

/// Masks text in which white space, quotes and a shell's operators set words apart.
fn mask_script(text: &[u8]) -> Vec<u8> {
    let mut masked = Vec::new();
    let mut open_quote = None;
    let mut rest = text;

    while let Some(&first) = rest.first() {
        let starts_quoted_word = open_quote.is_some() && masked.last() == open_quote.as_ref();
        let secret = match open_quote {
            Some(quote) if starts_quoted_word => quoted_word_secret(rest, quote),
            _ => None,
        };
        let secret = secret
            .or_else(|| named_secret(rest, open_quote))
            .or_else(|| url_password(rest));

        if let Some(secret) = secret {
            masked.extend(&rest[..secret.start]);
            masked.extend(MASK);
            rest = &rest[secret.end..];
            continue;
        }

        if open_quote == Some(first) {
            open_quote = None;
        } else if open_quote.is_none() && is_quote(first) {
            open_quote = Some(first);
        }
        let (passed, after) = rest.split_at(leading_name(rest).len().max(1));
        masked.extend(passed);
        rest = after;
    }
    masked
}

/// The value in `--password=a b'`, where the whole option is in quotes.
fn quoted_word_secret(text: &[u8], quote: u8) -> Option<Range<usize>> {
    let name = leading_name(text);
    if !name.starts_with(b"-") || !is_secret(name) || text.get(name.len()) != Some(&b'=') {
        return None;
    }
    Some(name.len() + 1..length_until(text, |byte| byte == quote))
}

/// The value, if `text` starts with `NAME=VALUE` or `--NAME VALUE` and the name is a secret's.
fn named_secret(text: &[u8], open_quote: Option<u8>) -> Option<Range<usize>> {
    let name = leading_name(text);
    if !is_secret(name) {
        return None;
    }

    let after = &text[name.len()..];
    let spaces = after.len() - after.trim_ascii_start().len();
    let start = if after.starts_with(b"=") {
        name.len() + 1
    } else if name.starts_with(b"-") && spaces > 0 && !after[spaces..].starts_with(b"--") {
        name.len() + spaces
    } else {
        return None;
    };

    let length = value_length(&text[start..], open_quote);
    if length == 0 {
        return None;
    }
    Some(start..start + length)
}

/// The length of the shell's word at the start of `text`, which `open_quote` also ends.
fn value_length(text: &[u8], open_quote: Option<u8>) -> usize {
    let mut length = 0;
    while let Some(&byte) = text.get(length) {
        if Some(byte) == open_quote || byte.is_ascii_whitespace() || b";&|<>".contains(&byte) {
            break;
        }

        length += 1;
        if byte == b'\\' && text.get(length) == Some(&b'"') && open_quote == Some(b'"') {
            // Escaped quotes in quotes enclose a word of the inner script.
            length += length_until(&text[length + 1..], |inner| inner == b'"') + 2;
        } else if byte == b'\\' {
            length += 1;
        } else if is_quote(byte) {
            length += length_until(&text[length..], |inner| inner == byte) + 1;
        }
    }
    length.min(text.len())
}

/// The password, if `text` starts with `://USER:PASSWORD@`.
fn url_password(text: &[u8]) -> Option<Range<usize>> {
    const SEPARATOR: &[u8] = b"://";

    let url = text.strip_prefix(SEPARATOR)?;
    let url = &url[..length_until(url, |byte| byte.is_ascii_whitespace())];
    let authority = &url[..length_until(url, |byte| byte == b'/')];
    let colon = authority.iter().position(|&byte| byte == b':')?;

    let at = match authority.iter().rposition(|&byte| byte == b'@') {
        Some(at) => at,
        // What follows the colon is a port, or else a password that has a slash.
        None if authority.starts_with(b"[") || is_port(&authority[colon + 1..]) => return None,
        None => url.iter().position(|&byte| byte == b'@')?,
    };
    (colon < at).then_some(SEPARATOR.len() + colon + 1..SEPARATOR.len() + at)
}

fn is_port(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// The name of the option or variable with which `text` starts. It may be empty.
fn leading_name(text: &[u8]) -> &[u8] {
    &text[..length_until(text, |byte| {
        !byte.is_ascii_alphanumeric() && !b"_-.".contains(&byte)
    })]
}

fn is_secret(name: &[u8]) -> bool {
    let mut name = lossy(name).to_lowercase().replace(['-', '.'], "_");
    for word in HARMLESS_WORDS {
        name = name.replace(word, "_");
    }
    SECRET_WORDS.iter().any(|word| name.contains(word)) || name.ends_with("_pwd")
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'\'' | b'"')
}

fn length_until(text: &[u8], is_end: impl Fn(u8) -> bool) -> usize {
    text.iter()
        .position(|&byte| is_end(byte))
        .unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Masks a command whose words are set apart by `|`.
    fn mask(command: &str) -> String {
        let words: Vec<_> = command.split('|').collect();
        lossy(&mask_words(&words).join(&b'|'))
    }

    #[test]
    fn only_the_secret_is_masked() {
        for (command, masked) in [
            ("--password=a b;c|x", "--password=***|x"),
            ("--client-secret|-a b|x", "--client-secret|***|x"),
            ("env|PGPASSWORD=a b|psql", "env|PGPASSWORD=***|psql"),
            ("-Ddb.authToken=a", "-Ddb.authToken=***"),
            ("--env=MYSQL_PWD=a", "--env=MYSQL_PWD=***"),
            ("pg://app:a@b@db/x@y", "pg://app:***@db/x@y"),
            ("--url=redis://:a/b@db", "--url=redis://:***@db"),
            ("http://x/?api_token=a&b=c", "http://x/?api_token=***&b=c"),
            ("host=x password=a port=1", "host=x password=*** port=1"),
            (
                "sh|-ec|PGPASSWORD='a b' psql;ls",
                "sh|-ec|PGPASSWORD=*** psql;ls",
            ),
            (r"-c|x --token a\ b; y", "-c|x --token ***; y"),
            ("-c|x '--secret=a b' y", "-c|x '--secret=***' y"),
            (
                "-c|x 'u?token=a' --token 'b c'",
                "-c|x 'u?token=***' --token ***",
            ),
            (
                r#"-c|ssh h "x --token \"a b\" y""#,
                r#"-c|ssh h "x --token *** y""#,
            ),
        ] {
            assert_eq!(mask(command), masked);
            assert_eq!(mask(masked), masked);
        }
    }

    #[test]
    fn other_words_stay() {
        for command in [
            "grep|password|secret.txt",
            "psql|--no-password|db|--password|--quiet",
            "llm|--max-tokens|100|--tokenizer=bpe",
            "http://host:80/a@b|ssh://git@host:22/x|http://[::1]/@",
        ] {
            assert_eq!(mask(command), command);
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in r#"(--token|=|://|[a:@/'"\\ é])*"#) {
            mask_text(&text);
        }
    }
}
