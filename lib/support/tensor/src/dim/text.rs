//! Sizes as text: `2*batch`, `min(length{1~512}, 64)`, `floordiv(h + 1, 2)`, `mul_f32(h, 0.9)`,
//! `'an odd name'`.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

use super::factor::Factor;
use super::polynomial::Atom;
use super::{Dim, Repr, Symbol};

/// Keeps a hostile expression from overflowing the stack.
const MAX_NESTING: usize = 128;
/// A short text can stand for a normal form of any size.
const LARGEST_FORMULA: usize = 100_000;

impl Display for Dim {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{self:#}")
    }
}

impl Display for Repr {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let polynomial = match self {
            Self::Fixed(value) => return write!(f, "{value}"),
            Self::Symbolic(polynomial) => polynomial,
        };
        let (constant, symbolic): (Vec<_>, Vec<_>) =
            polynomial.terms().partition(|(atoms, _)| atoms.is_empty());
        for (position, (atoms, factor)) in symbolic.into_iter().chain(constant).enumerate() {
            f.write_str(match (position, factor < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            match factor.unsigned_abs() {
                size if atoms.is_empty() => write!(f, "{size}")?,
                1 => {}
                size => write!(f, "{size}*")?,
            }
            join(f, atoms, "*")?;
        }
        Ok(())
    }
}

impl Display for Atom {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let function = match self {
            Self::Symbol(symbol) => return symbol.fmt(f),
            Self::Div(..) => "floordiv",
            Self::Min(_) => "min",
            Self::Max(_) => "max",
            Self::Sum(_) => "",
            Self::Scaled(_, Factor::F32(_)) => "mul_f32",
            Self::Scaled(_, Factor::F64(_)) => "mul_f64",
        };
        write!(f, "{function}(")?;
        join(f, self.parts(), ", ")?;
        match *self {
            Self::Scaled(_, Factor::F32(bits)) => write!(f, ", {})", f32::from_bits(bits)),
            Self::Scaled(_, Factor::F64(bits)) => write!(f, ", {})", f64::from_bits(bits)),
            _ => f.write_str(")"),
        }
    }
}

impl Display for Symbol {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.name.starts_with(starts_name) && self.name.chars().all(continues_name) {
            f.write_str(&self.name)?;
        } else {
            write!(f, "'{}'", self.name.replace('\'', "''"))?;
        }
        if f.alternate() && (self.min, self.max) != (0, Self::DEFAULT_MAX) {
            write!(f, "{{{}~{}}}", self.min, self.max)?;
        }
        Ok(())
    }
}

/// Passes the formatter on, so that its `#` flag reaches the symbols.
fn join<T: Display>(f: &mut Formatter, items: impl IntoIterator<Item = T>, separator: &str) -> fmt::Result {
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            f.write_str(separator)?;
        }
        item.fmt(f)?;
    }
    Ok(())
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

fn continues_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}

impl FromStr for Dim {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { rest: text, depth: 0 };
        let whole = parser.sum().and_then(|dim| {
            ensure!(parser.rest.trim().is_empty(), "unexpected {:?}", parser.rest.trim());
            Ok(dim)
        });
        whole.with_context(|| format!("{text:?} is not a size"))
    }
}

impl TryFrom<String> for Dim {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Dim> for String {
    fn from(dim: Dim) -> Self {
        format!("{dim:#}")
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: char) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: char) -> Result<()> {
        ensure!(self.eat(token), "expected '{token}'");
        Ok(())
    }

    fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !accept(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn sum(&mut self) -> Result<Dim> {
        self.depth += 1;
        ensure!(self.depth <= MAX_NESTING, "it nests more than {MAX_NESTING} deep");
        // A number reads its own sign, as the lowest i64 has no positive twin.
        let is_number =
            self.rest.trim_start().trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit());
        let mut terms = vec![if !is_number && self.eat('-') { -self.product()? } else { self.product()? }];
        loop {
            if self.eat('+') {
                terms.push(self.product()?);
            } else if self.eat('-') {
                terms.push(-self.product()?);
            } else {
                self.depth -= 1;
                return within_limit(terms.into_iter().sum());
            }
        }
    }

    fn product(&mut self) -> Result<Dim> {
        let mut product = self.factor()?;
        while self.eat('*') {
            product = within_limit(product * self.factor()?)?;
        }
        Ok(product)
    }

    fn factor(&mut self) -> Result<Dim> {
        if self.eat('(') {
            let sum = self.sum()?;
            return self.expect(')').map(|()| sum);
        }
        if self.eat('\'') {
            let name = self.quoted_name()?;
            return self.symbol(&name);
        }
        self.take_while(char::is_whitespace);
        if !self.rest.starts_with(starts_name) {
            return self.integer().map(Dim::int);
        }
        let name = self.take_while(continues_name);
        if self.eat('(') { self.call(name) } else { self.symbol(name) }
    }

    fn integer(&mut self) -> Result<i64> {
        let sign = if self.eat('-') { -1 } else { 1 };
        self.take_while(char::is_whitespace);
        let digits: u64 =
            self.take_while(|c| c.is_ascii_digit()).parse().context("expected a number or a name")?;
        Ok((i128::from(digits) * sign).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    fn quoted_name(&mut self) -> Result<String> {
        let mut name = String::new();
        loop {
            name += self.take_while(|c| c != '\'');
            self.expect('\'')?;
            let Some(rest) = self.rest.strip_prefix('\'') else {
                return Ok(name);
            };
            self.rest = rest;
            name.push('\'');
        }
    }

    fn symbol(&mut self, name: &str) -> Result<Dim> {
        if !self.eat('{') {
            return Ok(Dim::symbol(name));
        }
        let min = self.integer()?;
        self.expect('~')?;
        let max = self.integer()?;
        self.expect('}')?;
        ensure!(min <= max, "the range {min}~{max} is empty");
        Ok(Dim::ranged(name, min, max))
    }

    fn scaled<F: FromStr + Copy + Into<f64>>(&mut self, multiply: fn(&Dim, F) -> Dim) -> Result<Dim> {
        let size = self.sum()?;
        self.expect(',')?;
        let factor = self.take_while(|c| c != ')').trim().parse().ok();
        let factor = factor.filter(|&factor: &F| factor.into() > 0.0 && factor.into().is_finite());
        self.expect(')')?;
        Ok(multiply(&size, factor.context("expected a positive factor")?))
    }

    fn call(&mut self, function: &str) -> Result<Dim> {
        let combine: fn(&Dim, Dim) -> Dim = match function {
            "floordiv" => |a, b| a.div_floor(b),
            "min" => |a, b| a.min(b),
            "max" => |a, b| a.max(b),
            "mul_f32" => return self.scaled(Dim::mul_f32),
            "mul_f64" => return self.scaled(Dim::mul_f64),
            _ => anyhow::bail!("{function} is not one of floordiv, min, max, mul_f32 and mul_f64"),
        };
        let mut result = self.sum()?;
        while self.eat(',') {
            result = within_limit(combine(&result, self.sum()?))?;
        }
        self.expect(')')?;
        Ok(result)
    }
}

fn within_limit(dim: Dim) -> Result<Dim> {
    ensure!(dim.formula_size() <= LARGEST_FORMULA, "multiplied out, it holds over {LARGEST_FORMULA} symbols");
    Ok(dim)
}
