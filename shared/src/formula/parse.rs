//! Text into an `Expr`.

use super::{Expr, OPERATORS, Op};
use crate::{Error, Result};

/// The vendors' deepest formula has about a third of this.
const DEPTH_LIMIT: usize = 200;

impl std::str::FromStr for Expr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser {
            text,
            rest: text,
            depth: 0,
        };
        let expr = parser.conditional()?;
        if parser.rest.trim().is_empty() {
            Ok(expr)
        } else {
            Err(parser.expected("an operator"))
        }
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | ':')
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || matches!(c, '_' | '#')
}

/// Whether a name can be written without backquotes.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(starts_name)
        && name[1..].chars().all(is_name_char)
        && !matches!(name, "if" | "else")
}

/// A parser by precedence climbing. `rest` is the part of `text` that is still to be read.
struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn conditional(&mut self) -> Result<Expr> {
        let outer_depth = self.descend()?;
        let mut value = self.binary(1)?;
        if self.accept_word("if") {
            let condition = self.binary(1)?;
            if !self.accept_word("else") {
                return Err(self.expected("`else`"));
            }
            value = Expr::If([condition, value, self.conditional()?].into());
        }
        self.depth = outer_depth;
        Ok(value)
    }

    fn binary(&mut self, lowest_precedence: u8) -> Result<Expr> {
        let outer_depth = self.depth;
        let mut left = self.operand()?;
        while let Some((op, precedence, rest)) = self.operator()
            && precedence >= lowest_precedence
        {
            self.rest = rest;
            self.descend()?;
            left = Expr::binary(op, left, self.binary(precedence + 1)?);
        }
        self.depth = outer_depth;
        Ok(left)
    }

    /// The next operator, its precedence, and the text after it.
    fn operator(&self) -> Option<(Op, u8, &'a str)> {
        let (symbol, rest) = self.rest.trim_start().split_at_checked(1)?;
        // Intel writes `> =` and `&&` too.
        let (symbol, rest) = match (symbol, rest.trim_start().strip_prefix('=')) {
            ("<", Some(rest)) => ("<=", rest),
            (">", Some(rest)) => (">=", rest),
            ("&" | "|", _) => (symbol, rest.strip_prefix(symbol).unwrap_or(rest)),
            _ => (symbol, rest),
        };
        OPERATORS
            .iter()
            .find(|(_, spelling, _)| *spelling == symbol)
            .map(|&(op, _, precedence)| (op, precedence, rest))
    }

    fn operand(&mut self) -> Result<Expr> {
        if self.accept("-") {
            self.descend()?;
            return Ok(Expr::binary(
                Op::Subtract,
                Expr::Number(0.0),
                self.operand()?,
            ));
        }
        if self.accept("(") {
            let inner = self.conditional()?;
            self.expect(")")?;
            return Ok(inner);
        }
        if self.accept("`") {
            return Ok(Expr::Name(self.until("`")?.into()));
        }
        if !self.rest.starts_with(starts_name) {
            return self.number();
        }

        let name = self.name()?;
        if !self.accept("(") {
            return Ok(Expr::Name(name));
        }
        self.call(&name)
    }

    /// Reads the arguments of a function, after its opening parenthesis.
    fn call(&mut self, name: &str) -> Result<Expr> {
        let Some(&(op, ..)) = OPERATORS.iter().find(|(_, spelling, _)| *spelling == name) else {
            // A question about the machine, such as `has_event(X)`, is a name for the catalog.
            return Ok(Expr::Name(format!(
                "{name}({})",
                self.until(")")?.trim().replace('\\', "")
            )));
        };

        let mut value = self.conditional()?;
        while self.accept(",") {
            self.descend()?;
            value = Expr::binary(op, value, self.conditional()?);
        }
        self.expect(")")?;
        Ok(value)
    }

    /// Reads a name, also Linux's `cpu@EVENT\,cmask\=1@u`, and Intel's `a[0]` and `metric_X(%)`.
    fn name(&mut self) -> Result<String> {
        let mut name = self.take(1).to_owned();
        loop {
            name += self.take(
                self.rest
                    .find(|c| !is_name_char(c))
                    .unwrap_or(self.rest.len()),
            );
            let mut next = self.rest.chars();
            match (next.next(), next.next()) {
                (Some('\\'), Some(escaped)) => name += &self.take(1 + escaped.len_utf8())[1..],
                (Some('('), Some('%')) if self.rest.starts_with("(%)") => name += self.take(3),
                (Some(open @ ('@' | '[')), _) => {
                    let close = if open == '@' { "@" } else { "]" };
                    self.take(1);
                    name += &format!("{open}{}{close}", self.until(close)?.replace('\\', ""));
                }
                _ => return Ok(name),
            }
        }
    }

    fn number(&mut self) -> Result<Expr> {
        let bytes = self.rest.as_bytes();
        let hex = self.rest.starts_with("0x");
        let is_part = |at: usize| match bytes[at] {
            b'+' | b'-' => !hex && at > 0 && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
            byte => byte.is_ascii_alphanumeric() || byte == b'.',
        };
        let text = &self.rest[..(0..bytes.len()).take_while(|&at| is_part(at)).count()];

        let number = if hex {
            u64::from_str_radix(&text[2..], 16).ok().map(|n| n as f64)
        } else {
            text.parse().ok()
        };
        let number = number.ok_or_else(|| self.expected("a number or a name"))?;
        self.take(text.len());
        Ok(Expr::Number(number))
    }

    /// Goes one level deeper, and gives the level before.
    fn descend(&mut self) -> Result<usize> {
        if self.depth == DEPTH_LIMIT {
            return Err(Error::usage(format!(
                "a formula is more than {DEPTH_LIMIT} operations deep"
            )));
        }
        self.depth += 1;
        Ok(self.depth - 1)
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// Takes the text before `end`, and skips `end`.
    fn until(&mut self, end: &str) -> Result<&'a str> {
        let (taken, rest) = self
            .rest
            .split_once(end)
            .ok_or_else(|| self.expected(&format!("a closing `{end}`")))?;
        self.rest = rest;
        Ok(taken)
    }

    /// Skips `symbol` if it comes next, and tells whether it did.
    fn accept(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(symbol) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn accept_word(&mut self, word: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(word)
            .is_some_and(|rest| !rest.starts_with(is_name_char))
            && self.accept(word)
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.accept(symbol) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{symbol}`")))
        }
    }

    fn expected(&self, what: &str) -> Error {
        let column = self.text.len() - self.rest.trim_start().len() + 1;
        Error::usage(format!(
            "expected {what} at column {column} of `{}`",
            self.text
        ))
    }
}
