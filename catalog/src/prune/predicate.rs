//! Translates physical expressions into the few tests that bounds can answer.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use itertools::Itertools;

type Expr = Arc<dyn PhysicalExpr>;

/// A condition that a row passes or fails. Negation is pushed into the tests, which is exact in
/// three-valued logic, so NULL and false need not be told apart.
#[derive(Clone, Debug)]
pub(super) enum Predicate {
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    /// A test of the operand with this index.
    Test(usize, Test),
    /// An expression whose column `n` is the operand `operands[n]`.
    Opaque {
        expr: Expr,
        operands: Vec<usize>,
    },
    /// Nothing can be said.
    Unknown,
}

/// A test of one value. Its constants are never NULL.
#[derive(Clone, Debug)]
pub(super) enum Test {
    IsNull,
    IsNotNull,
    /// `<`, `<=`, `>` or `>=`, and an array of one constant.
    Order(Operator, ArrayRef),
    /// The constants are sorted.
    In(ArrayRef),
    NotIn(ArrayRef),
}

/// What a test reads: a column or a field of one, perhaps through a cast.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub(super) column: usize,
    pub(super) path: Vec<String>,
    pub(super) cast: Option<DataType>,
}

impl Default for Predicate {
    fn default() -> Self {
        Self::constant(true)
    }
}

impl Predicate {
    fn constant(passes: bool) -> Self {
        if passes { Self::And(Vec::new()) } else { Self::Or(Vec::new()) }
    }

    /// Opaque parts go last, to be evaluated only for containers that the others leave.
    pub(super) fn and(mut parts: Vec<Self>) -> Self {
        parts.sort_by_key(|part| matches!(part, Self::Opaque { .. }));
        Self::And(parts)
    }

    /// All of `parts`; or any, if they are the negations of the parts of a conjunction.
    fn conjunction(parts: Vec<Self>, negated: bool) -> Self {
        if negated { Self::Or(parts) } else { Self::and(parts) }
    }
}

impl Operand {
    fn whole(column: usize) -> Self {
        Self { column, path: Vec::new(), cast: None }
    }

    fn of(expr: &Expr) -> Option<Self> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return Some(Self::whole(column.index()));
        }
        if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            // A safe cast turns values into NULLs that the bounds do not know of.
            let inner = Self::of(cast.expr()).filter(|inner| inner.cast.is_none())?;
            let target = Some(cast.cast_type().clone());
            return (!cast.cast_options().safe).then_some(Self { cast: target, ..inner });
        }
        let call = expr.downcast_ref::<ScalarFunctionExpr>().filter(|f| f.name() == "get_field")?;
        let (parent, names) = call.args().split_first()?;
        let mut operand = Self::of(parent).filter(|parent| parent.cast.is_none())?;
        for name in names {
            operand.path.push(literal(name)?.try_as_str()??.to_owned());
        }
        Some(operand)
    }

    /// The column, if the operand is that and nothing more.
    pub(super) fn plain_column(&self) -> Option<usize> {
        (self.path.is_empty() && self.cast.is_none()).then_some(self.column)
    }
}

/// Builds predicates over one list of operands.
#[derive(Default)]
pub(super) struct Translator {
    pub(super) operands: Vec<Operand>,
}

impl Translator {
    /// The predicate that passes the rows for which `expr` is true, or false if `negated`.
    pub(super) fn translate(&mut self, expr: &Expr, negated: bool) -> Predicate {
        if let Ok(Some(snapshot)) = expr.snapshot() {
            return self.translate(&snapshot, negated);
        }
        self.recognise(expr, negated).unwrap_or_else(|| self.opaque(expr, negated))
    }

    fn recognise(&mut self, expr: &Expr, negated: bool) -> Option<Predicate> {
        if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.binary(binary, negated)
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            Some(self.translate(not.arg(), !negated))
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            Some(is_null(self.operand(test.arg())?, negated))
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            Some(is_null(self.operand(test.arg())?, !negated))
        } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
            let values: Vec<_> = list.list().iter().map(literal).collect::<Option<_>>()?;
            member(self.operand(list.expr())?, &values, negated != list.negated())
        } else if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            self.like(expr, like, negated)
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            // A partitioned join's dynamic filter is a CASE with a branch for each partition.
            let results =
                case.when_then_expr().iter().map(|(_, then)| then).chain(case.else_expr());
            let some_branch = results.map(|result| self.translate(result, negated)).collect();
            Some(Predicate::And(vec![Predicate::Or(some_branch), self.opaque(expr, negated)]))
        } else if let Some(value) = literal(expr) {
            Some(Predicate::constant(*value == ScalarValue::Boolean(Some(!negated))))
        } else {
            member(self.operand(expr)?, &[&ScalarValue::Boolean(Some(!negated))], false)
        }
    }

    fn binary(&mut self, binary: &BinaryExpr, negated: bool) -> Option<Predicate> {
        let (left, op, right) = (binary.left(), *binary.op(), binary.right());
        if matches!(op, Operator::And | Operator::Or) {
            // Clients send chains of thousands of terms, so these are walked without recursion.
            let (mut parts, mut pending) = (Vec::new(), vec![right, left]);
            while let Some(part) = pending.pop() {
                match part.downcast_ref::<BinaryExpr>().filter(|inner| *inner.op() == op) {
                    Some(inner) => pending.extend([inner.right(), inner.left()]),
                    None => parts.push(self.translate(part, negated)),
                }
            }
            return Some(Predicate::conjunction(parts, negated == (op == Operator::And)));
        }
        let (subject, op, value) = match literal(right) {
            Some(value) => (left, op, value),
            None => (right, op.swap()?, literal(left)?),
        };
        compare(self.operand(subject)?, if negated { op.negate()? } else { op }, value)
    }

    /// A pattern's fixed start confines the value to a range.
    fn like(&mut self, expr: &Expr, like: &LikeExpr, negated: bool) -> Option<Predicate> {
        let pattern = literal(like.pattern()).filter(|_| !like.case_insensitive())?;
        let (prefix, rest) = split_pattern(pattern.try_as_str()??)?;
        let operand = self.operand(like.expr())?;
        let inverted = negated != like.negated();
        let test = |op: Operator, text: String| {
            let value = ScalarValue::Utf8(Some(text)).cast_to(&pattern.data_type()).ok()?;
            compare(operand, if inverted { op.negate()? } else { op }, &value)
        };
        if rest.is_empty() {
            return test(Operator::Eq, prefix);
        }
        let mut parts = Vec::new();
        if let Some(end) = successor(&prefix) {
            parts.push(test(Operator::Lt, end)?);
        }
        parts.push(test(Operator::GtEq, prefix)?);
        if rest.chars().any(|wildcard| wildcard != '%') {
            parts.push(self.opaque(expr, negated));
        }
        Some(Predicate::conjunction(parts, inverted))
    }

    fn opaque(&mut self, expr: &Expr, negated: bool) -> Predicate {
        if is_volatile(expr) {
            return Predicate::Unknown;
        }
        let mut operands = Vec::new();
        let renumbered = Arc::clone(expr).transform_up(|node| {
            let Some(column) = node.downcast_ref::<Column>() else {
                return Ok(Transformed::no(node));
            };
            let position =
                intern(&mut operands, intern(&mut self.operands, Operand::whole(column.index())));
            Ok(Transformed::yes(Arc::new(Column::new(column.name(), position)) as Expr))
        });
        match renumbered {
            Ok(Transformed { data, .. }) if negated => {
                Predicate::Opaque { expr: Arc::new(NotExpr::new(data)), operands }
            }
            Ok(Transformed { data, .. }) => Predicate::Opaque { expr: data, operands },
            Err(_) => Predicate::Unknown,
        }
    }

    fn operand(&mut self, expr: &Expr) -> Option<usize> {
        Some(intern(&mut self.operands, Operand::of(expr)?))
    }
}

fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

fn is_null(operand: usize, negated: bool) -> Predicate {
    Predicate::Test(operand, if negated { Test::IsNotNull } else { Test::IsNull })
}

fn compare(operand: usize, op: Operator, value: &ScalarValue) -> Option<Predicate> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match op {
        IsDistinctFrom | IsNotDistinctFrom if value.is_null() => {
            Some(is_null(operand, op == IsDistinctFrom))
        }
        IsDistinctFrom => {
            Some(Predicate::Or(vec![is_null(operand, false), member(operand, &[value], true)?]))
        }
        Eq | IsNotDistinctFrom | NotEq => member(operand, &[value], op == NotEq),
        Lt | LtEq | Gt | GtEq if value.is_null() => Some(Predicate::constant(false)),
        Lt | LtEq | Gt | GtEq => {
            let test = |value: ScalarValue| {
                Some(Predicate::Test(operand, Test::Order(op, value.to_array().ok()?)))
            };
            // Of the two zeros, take the one that makes Arrow's order agree with SQL's.
            let mut spellings = spellings(value);
            test(if matches!(op, Lt | GtEq) { spellings.next() } else { spellings.last() }?)
        }
        _ => None,
    }
}

fn member(operand: usize, values: &[&ScalarValue], negated: bool) -> Option<Predicate> {
    let present = values.iter().filter(|value| !value.is_null());
    let present = present.flat_map(|value| spellings(value)).collect_vec();
    if values.is_empty() || values.iter().any(|value| value.data_type().is_nested()) {
        return None;
    }
    if present.is_empty() || (negated && values.iter().any(|value| value.is_null())) {
        return Some(Predicate::constant(false));
    }
    let sorted = arrow::compute::sort(&ScalarValue::iter_to_array(present).ok()?, None).ok()?;
    Some(Predicate::Test(operand, if negated { Test::NotIn(sorted) } else { Test::In(sorted) }))
}

/// The values that SQL holds equal to this one, in Arrow's order.
fn spellings(value: &ScalarValue) -> impl Iterator<Item = ScalarValue> {
    match value {
        ScalarValue::Float32(Some(0.0)) => vec![(-0.0_f32).into(), 0.0_f32.into()],
        ScalarValue::Float64(Some(0.0)) => vec![(-0.0_f64).into(), 0.0_f64.into()],
        other => vec![other.clone()],
    }
    .into_iter()
}

/// A LIKE pattern's text before its first wildcard, and the rest.
fn split_pattern(pattern: &str) -> Option<(String, &str)> {
    let mut prefix = String::new();
    let mut characters = pattern.char_indices();
    while let Some((offset, character)) = characters.next() {
        match character {
            '%' | '_' => return Some((prefix, &pattern[offset..])),
            '\\' => prefix.push(characters.next()?.1),
            plain => prefix.push(plain),
        }
    }
    Some((prefix, ""))
}

/// The least string that is greater than all which start with `prefix`.
pub(crate) fn successor(prefix: &str) -> Option<String> {
    prefix.char_indices().rev().find_map(|(offset, last)| {
        let next = (last..=char::MAX).nth(1)?;
        Some(format!("{}{next}", &prefix[..offset]))
    })
}
