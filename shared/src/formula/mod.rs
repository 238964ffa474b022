//! The one formula language, which covers Intel's formulas and thresholds, Linux's metrics and our own.
//!
//! From loosest to tightest: `x if c else y`, `|`, `^`, `&`, comparisons, `+ -`, `* / %`. Any name may be written
//! in backquotes. What cannot be computed is NaN.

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
    Number(f64),
    Name(N),
    Binary(Op, Arc<[Expr<N>; 2]>),
    /// The condition, the value if it holds, and the value otherwise.
    If(Arc<[Expr<N>; 3]>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Or,
    Xor,
    And,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    /// Linux's `d_ratio`: a division that gives 0 for a divisor of 0.
    Ratio,
}

/// Each operator's spelling and how tightly it binds; 0 marks a function.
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

/// NaN is false, so a threshold that cannot be computed is not crossed.
pub fn is_true(value: f64) -> bool {
    value.abs() > 0.0
}

impl Op {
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
    /// Computes at once what needs no names.
    pub fn binary(op: Op, a: Self, b: Self) -> Self {
        match (a, b) {
            (Self::Number(a), Self::Number(b)) => Self::Number(op.apply(a, b)),
            (a, b) => Self::Binary(op, Arc::new([a, b])),
        }
    }

    pub fn evaluate(&self, value_of: &impl Fn(&N) -> f64) -> f64 {
        self.evaluate_many(&|name| [value_of(name)])[0]
    }

    /// For several values of each name, in one walk.
    pub fn evaluate_many<const K: usize>(&self, values_of: &impl Fn(&N) -> [f64; K]) -> [f64; K] {
        match self {
            Self::Number(number) => [*number; K],
            Self::Name(name) => values_of(name),
            Self::Binary(op, parts) => {
                let (a, b) = (
                    parts[0].evaluate_many(values_of),
                    parts[1].evaluate_many(values_of),
                );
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

    /// Replaces each name by a formula. A branch that a constant condition rules out is not visited.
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

    /// The power of x by which the value changes when each name changes by its power of x; None if it is no power.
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
                condition.and(then).filter(|_| then == otherwise)
            }
        }
    }

    pub fn for_each_name<'a>(&'a self, visit: &mut impl FnMut(&'a N)) {
        match self {
            Self::Number(_) => {}
            Self::Name(name) => visit(name),
            Self::Binary(_, parts) => parts.iter().for_each(|part| part.for_each_name(visit)),
            Self::If(parts) => parts.iter().for_each(|part| part.for_each_name(visit)),
        }
    }
}

impl Expr {
    /// Writes the formula, in parentheses if it binds more loosely than `context`.
    fn write(&self, out: &mut fmt::Formatter, context: u8) -> fmt::Result {
        let parenthesis = |out: &mut fmt::Formatter, own: u8, text| {
            out.write_str(if own < context { text } else { "" })
        };
        match self {
            Self::Number(number) if number.is_finite() => write!(out, "{number}"),
            Self::Number(_) => out.write_str("(0 / 0)"),
            Self::Name(name) if parse::is_plain_name(name) => out.write_str(name),
            Self::Name(name) => write!(out, "`{name}`"),
            Self::Binary(op, parts) => match OPERATORS[*op as usize] {
                (_, function, 0) => write!(out, "{function}({}, {})", parts[0], parts[1]),
                (_, symbol, own) => {
                    parenthesis(out, own, "(")?;
                    parts[0].write(out, own)?;
                    write!(out, " {symbol} ")?;
                    parts[1].write(out, own + 1)?;
                    parenthesis(out, own, ")")
                }
            },
            Self::If(parts) => {
                parenthesis(out, 0, "(")?;
                parts[1].write(out, 1)?;
                out.write_str(" if ")?;
                parts[0].write(out, 1)?;
                write!(out, " else {}", parts[2])?;
                parenthesis(out, 0, ")")
            }
        }
    }
}

impl Display for Expr {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.write(out, 0)
    }
}
