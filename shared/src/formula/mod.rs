//! The one formula language, which covers Intel's formulas and thresholds, Linux's metrics and our
//! own.
//!
//! From loosest to tightest: `x if c else y`, `|`, `^`, `&`, comparisons, `+ -`, `* / %`. Any name
//! may be written in backquotes. What cannot be computed is NaN.
//!
//! ```
//! use shared::formula::Expr;
//!
//! let formula: Expr = "100 * min(stalls / cycles, 1)".parse()?;
//! let count = |name: &String| if name == "stalls" { 250.0 } else { 1000.0 };
//! assert_eq!(formula.evaluate(&count), 25.0);
//! # Ok::<(), shared::Error>(())
//! ```

mod parse;
#[cfg(test)]
mod tests;

use std::{
    array,
    fmt::{self, Display},
    sync::Arc,
};

/// A formula over names of type `N`: text when parsed, and whatever they are bound to later.
/// Copies share their parts, since metrics are written out in one another.
#[derive(Debug, Clone, PartialEq)]
pub enum Expr<N = String> {
    /// A constant.
    Number(f64),
    /// An event, a metric or a named constant.
    Name(N),
    /// An operation, and its left and right operands.
    Binary(Op, Arc<[Expr<N>; 2]>),
    /// The condition, the value if it holds, and the value otherwise.
    If(Arc<[Expr<N>; 3]>),
}

/// An operation on two values. The logical ones and the comparisons give 1 or 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    /// `a | b`: either is true.
    Or,
    /// `a ^ b`: exactly one is true.
    Xor,
    /// `a & b`: both are true.
    And,
    /// `a < b`.
    Less,
    /// `a > b`.
    Greater,
    /// `a <= b`.
    AtMost,
    /// `a >= b`.
    AtLeast,
    /// `a + b`.
    Add,
    /// `a - b`.
    Subtract,
    /// `a * b`.
    Multiply,
    /// `a / b`, which is NaN for a divisor of 0.
    Divide,
    /// `a % b`.
    Remainder,
    /// `min(a, b)`, which is NaN if either is.
    Min,
    /// `max(a, b)`, which is NaN if either is.
    Max,
    /// Linux's `d_ratio`: a division that gives 0 for a divisor of 0.
    Ratio,
}

/// Each operator's spelling and precedence, in the order of `Op`. Precedence 0 marks a function.
const OPERATORS: [(Op, &str, u8); 15] = [
    (Op::Or, "|", 1),
    (Op::Xor, "^", 2),
    (Op::And, "&", 3),
    (Op::Less, "<", 4),
    (Op::Greater, ">", 4),
    (Op::AtMost, "<=", 4),
    (Op::AtLeast, ">=", 4),
    (Op::Add, "+", 5),
    (Op::Subtract, "-", 5),
    (Op::Multiply, "*", 6),
    (Op::Divide, "/", 6),
    (Op::Remainder, "%", 6),
    (Op::Min, "min", 0),
    (Op::Max, "max", 0),
    (Op::Ratio, "d_ratio", 0),
];

/// Whether a value counts as true. NaN is false, so a threshold that cannot be computed is not
/// crossed.
pub fn is_true(value: f64) -> bool {
    value.abs() > 0.0
}

impl Op {
    /// The result of the operation on `a` and `b`.
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Op::Or => (is_true(a) || is_true(b)).into(),
            Op::Xor => (is_true(a) != is_true(b)).into(),
            Op::And => (is_true(a) && is_true(b)).into(),
            Op::Less => (a < b).into(),
            Op::Greater => (a > b).into(),
            Op::AtMost => (a <= b).into(),
            Op::AtLeast => (a >= b).into(),
            Op::Add => a + b,
            Op::Subtract => a - b,
            Op::Multiply => a * b,
            Op::Remainder => a % b,
            Op::Min | Op::Max | Op::Ratio if a.is_nan() || b.is_nan() => f64::NAN,
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            Op::Divide | Op::Ratio if b != 0.0 => a / b,
            Op::Divide => f64::NAN,
            Op::Ratio => 0.0,
        }
    }
}

impl<N> Expr<N> {
    /// The formula `a op b`, which is computed at once if both are numbers.
    pub fn binary(op: Op, a: Self, b: Self) -> Self {
        match (a, b) {
            (Self::Number(a), Self::Number(b)) => Self::Number(op.apply(a, b)),
            (a, b) => Self::Binary(op, Arc::new([a, b])),
        }
    }

    /// The formula `self if self >= 0 else other`, which gives `other` where `self` is unknown.
    pub fn or_else(self, other: Self) -> Self
    where
        N: Clone,
    {
        let is_known = Self::binary(Op::AtLeast, self.clone(), Self::Number(0.0));
        Self::choice(is_known, self, other)
    }

    /// The formula `then if condition else otherwise`.
    pub fn choice(condition: Self, then: Self, otherwise: Self) -> Self {
        Self::If(Arc::new([condition, then, otherwise]))
    }

    /// Computes the formula, with `value_of` for its names.
    pub fn evaluate(&self, value_of: &impl Fn(&N) -> f64) -> f64 {
        self.evaluate_many(&|name| [value_of(name)])[0]
    }

    /// Computes the formula for `K` values of each name, in one walk.
    pub fn evaluate_many<const K: usize>(&self, values_of: &impl Fn(&N) -> [f64; K]) -> [f64; K] {
        match self {
            Self::Number(number) => [*number; K],
            Self::Name(name) => values_of(name),
            Self::Binary(op, parts) => {
                let a = parts[0].evaluate_many(values_of);
                let b = parts[1].evaluate_many(values_of);

                // With a constant operator, the loop becomes a few vector instructions.
                match op {
                    Op::Add => array::from_fn(|at| Op::Add.apply(a[at], b[at])),
                    Op::Subtract => array::from_fn(|at| Op::Subtract.apply(a[at], b[at])),
                    Op::Multiply => array::from_fn(|at| Op::Multiply.apply(a[at], b[at])),
                    Op::Divide => array::from_fn(|at| Op::Divide.apply(a[at], b[at])),
                    _ => array::from_fn(|at| op.apply(a[at], b[at])),
                }
            }
            Self::If(parts) => {
                let [condition, then, otherwise] =
                    parts.each_ref().map(|part| part.evaluate_many(values_of));
                array::from_fn(|at| {
                    if is_true(condition[at]) {
                        then[at]
                    } else {
                        otherwise[at]
                    }
                })
            }
        }
    }

    /// Replaces each name by a formula. A branch that a constant condition rules out is not
    /// visited.
    pub fn substitute<M, E>(
        &self,
        replace: &mut impl FnMut(&N) -> Result<Expr<M>, E>,
    ) -> Result<Expr<M>, E> {
        Ok(match self {
            Self::Number(number) => Expr::Number(*number),
            Self::Name(name) => replace(name)?,
            Self::Binary(op, parts) => Expr::binary(
                *op,
                parts[0].substitute(replace)?,
                parts[1].substitute(replace)?,
            ),
            Self::If(parts) => match parts[0].substitute(replace)? {
                Expr::Number(condition) => {
                    parts[if is_true(condition) { 1 } else { 2 }].substitute(replace)?
                }
                condition => Expr::If(Arc::new([
                    condition,
                    parts[1].substitute(replace)?,
                    parts[2].substitute(replace)?,
                ])),
            },
        })
    }

    /// The power of x by which the value changes when each name changes by its own power of x, if
    /// there is such a power. With counts of degree 1, a sum has degree 1 and a ratio degree 0.
    pub fn degree(&self, degree_of: &impl Fn(&N) -> i32) -> Option<i32> {
        match self {
            Self::Number(_) => Some(0),
            Self::Name(name) => Some(degree_of(name)),
            Self::Binary(op, parts) => {
                match (op, parts[0].degree(degree_of)?, parts[1].degree(degree_of)?) {
                    (Op::Multiply, a, b) => Some(a + b),
                    (Op::Divide | Op::Ratio, a, b) => Some(a - b),
                    (Op::Add | Op::Subtract | Op::Remainder | Op::Min | Op::Max, a, b) => {
                        (a == b).then_some(a)
                    }
                    (_, a, b) => (a == b).then_some(0),
                }
            }
            Self::If(parts) => {
                let [condition, then, otherwise] =
                    parts.each_ref().map(|part| part.degree(degree_of));
                if condition.is_some() && then == otherwise {
                    then
                } else {
                    None
                }
            }
        }
    }

    /// Visits every use of a name.
    pub fn for_each_name<'a>(&'a self, visit: &mut impl FnMut(&'a N)) {
        let parts: &[Self] = match self {
            Self::Number(_) => return,
            Self::Name(name) => return visit(name),
            Self::Binary(_, parts) => &parts[..],
            Self::If(parts) => &parts[..],
        };
        for part in parts {
            part.for_each_name(visit);
        }
    }
}

impl Expr {
    /// Writes the formula, in parentheses if its precedence is lower than that of its `context`.
    fn write(&self, out: &mut fmt::Formatter, context: u8) -> fmt::Result {
        match self {
            Self::Number(number) if number.is_finite() => write!(out, "{number}"),
            Self::Number(_) => out.write_str("(0 / 0)"),
            Self::Name(name) if parse::is_plain_name(name) => out.write_str(name),
            Self::Name(name) => write!(out, "`{name}`"),
            Self::Binary(op, parts) => match OPERATORS[*op as usize] {
                (_, function, 0) => write!(out, "{function}({}, {})", parts[0], parts[1]),
                (_, _, precedence) if precedence < context => write!(out, "({self})"),
                (_, symbol, precedence) => {
                    parts[0].write(out, precedence)?;
                    write!(out, " {symbol} ")?;
                    parts[1].write(out, precedence + 1)
                }
            },
            Self::If(_) if context > 0 => write!(out, "({self})"),
            Self::If(parts) => {
                let [condition, then, otherwise] = &**parts;
                then.write(out, 1)?;
                out.write_str(" if ")?;
                condition.write(out, 1)?;
                write!(out, " else {otherwise}")
            }
        }
    }
}

impl Display for Expr {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.write(out, 0)
    }
}
