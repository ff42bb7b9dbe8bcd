//! Variance, correlation and regression.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};

use super::fold::{Fold, Visit};
use super::function::Aggregate;
use super::{count, sum};
use crate::functions::math::{fixed, numeric};
use crate::number::float::{Float, overflow};
use crate::number::{Decimal, Numeric, digits_of, stored_as};
use crate::registry::native::{Float8, Int8, Nullable};
use crate::registry::{Body, Call, Kernel, Registry};
use crate::types::Type;
use crate::{Result, Typed};

/// Squares of so many digits leave a Decimal128 room for their sum.
const FIXED_SQUARE_DIGITS: u8 = 15;

#[derive(Clone, Copy)]
struct Spread {
    sample: bool,
    root: bool,
}

pub(super) fn register(registry: &mut Registry) {
    for (name, sample, root) in [
        ("var_pop", false, false),
        ("var_samp", true, false),
        ("variance", true, false),
        ("stddev_pop", false, true),
        ("stddev_samp", true, true),
        ("stddev", true, true),
    ] {
        let spread = Spread { sample, root };
        for ty in [Type::Int2, Type::Int4, Type::Int8, Type::NUMERIC] {
            let body = Body::aggregate(move |call| exact_spread(name, spread, &call));
            registry.add(name, [ty], Type::NUMERIC, body);
        }
        for ty in [Type::Float4, Type::Float8] {
            let statistic = Arc::new(move |moments: &Moments| {
                let variance = per_degree_of_freedom(moments.x.squares, moments, sample)?;
                Some(if root { variance.sqrt() } else { variance })
            });
            let body = Body::aggregate(move |call| approximate(name, statistic.clone(), &call));
            registry.add(name, [ty], Type::Float8, body);
        }
    }

    let mut add = |name, statistic: fn(&Moments) -> Option<f64>| {
        let body = Body::aggregate(move |call| approximate(name, Arc::new(statistic), &call));
        registry.add(name, [Type::Float8, Type::Float8], Type::Float8, body);
    };
    add("covar_pop", |m| per_degree_of_freedom(m.products, m, false));
    add("covar_samp", |m| per_degree_of_freedom(m.products, m, true));
    add("corr", |m| {
        (m.x.varies() && m.y.varies()).then(|| m.products / (m.x.squares * m.y.squares).sqrt())
    });
    add("regr_avgx", |m| Some(m.x.sum / m.count));
    add("regr_avgy", |m| Some(m.y.sum / m.count));
    add("regr_sxx", |m| Some(m.x.squares));
    add("regr_syy", |m| Some(m.y.squares));
    add("regr_sxy", |m| Some(m.products));
    add("regr_slope", |m| m.x.varies().then(|| m.products / m.x.squares));
    add("regr_intercept", |m| {
        m.x.varies().then(|| (m.y.sum - m.x.sum * m.products / m.x.squares) / m.count)
    });
    add("regr_r2", |m| {
        let explained = m.products * m.products / (m.x.squares * m.y.squares);
        m.x.varies().then_some(if m.y.varies() { explained } else { 1.0 })
    });

    let pairs = Body::aggregate(|call| {
        let count = approximate("regr_count", Arc::new(|m: &Moments| Some(m.count)), &call)?;
        let kernel =
            Kernel::by_row::<(Nullable<Float8>,), Int8>("int8", call.context, |_, (n,)| {
                Ok(n.map_or(0, |count| count as i64))
            });
        Ok(kernel.call([count]))
    });
    registry.add("regr_count", [Type::Float8, Type::Float8], Type::Int8, pairs);
}

/// From the count, the sum and the sum of squares, which loses nothing in exact arithmetic.
fn exact_spread(name: &'static str, spread: Spread, call: &Call<'_>) -> Result<Typed> {
    let value = &call.args[0];
    let narrow = digits_of(&value.ty).filter(|digits| digits.precision <= FIXED_SQUARE_DIGITS);
    let square = narrow
        .map(|digits| stored_as(value.clone(), &Type::Numeric(Some(digits))))
        .and_then(|value| fixed::multiply("*", &[value.clone(), value]))
        .unwrap_or_else(|| numeric::by_row("square", vec![value.clone()], unchecked_square));
    let squares = std::iter::once(square).chain(call.distinct.then(|| value.clone())).collect();
    let args = [
        count(value, call.distinct)?,
        stored_as(sum::unchecked_sum(call.args.clone(), call)?, &Type::NUMERIC),
        stored_as(sum::unchecked_sum(squares, call)?, &Type::NUMERIC),
    ];
    let kernel = Kernel::by_row::<(Int8, Numeric, Numeric), Nullable<Numeric>>(
        name,
        call.context,
        move |_, (count, sum, squares)| {
            spread.of_sums(count, &sum, &squares).map(Numeric::within_range).transpose()
        },
    );
    Ok(kernel.call(args))
}

/// A square may have twice the digits that `numeric` allows, though the variance is small.
fn unchecked_square(values: &[Numeric]) -> Result<Numeric> {
    Ok(values[0].finite().map_or(Numeric::NaN, |value| Numeric::Finite(value * value)))
}

impl Spread {
    fn of_sums(self, count: i64, sum: &Numeric, squares: &Numeric) -> Option<Numeric> {
        let freedom = Some(count - i64::from(self.sample)).filter(|freedom| *freedom > 0)?;
        let Some((sum, squares)) = sum.finite().zip(squares.finite()) else {
            return Some(Numeric::NaN);
        };
        let count = Decimal::from(count);
        let deviations = &(&count * squares) - &(sum * sum);
        if deviations.signum() <= 0 {
            return Some(Numeric::ZERO);
        }
        let variance = deviations.div(&(&count * &freedom.into()));
        Some(Numeric::Finite(if self.root { variance.sqrt_to(variance.scale) } else { variance }))
    }
}

type Statistic = Arc<dyn Fn(&Moments) -> Option<f64> + Send + Sync>;

fn approximate(name: &'static str, statistic: Statistic, call: &Call<'_>) -> Result<Typed> {
    let args = call.args.iter().map(|arg| stored_as(arg.clone(), &Type::Float8)).collect();
    Aggregate::new(name, Type::Float8, MomentsFold(statistic)).of_call(args, call)
}

fn per_degree_of_freedom(total: f64, moments: &Moments, sample: bool) -> Option<f64> {
    let freedom = moments.count - f64::from(sample);
    (freedom > 0.0).then(|| total / freedom)
}

/// Sums of deviations from the mean, kept by Youngs and Cramer's method, which does not cancel.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    x: Variable,
    y: Variable,
    products: f64,
}

#[derive(Clone, Copy, Default)]
struct Variable {
    sum: f64,
    squares: f64,
    /// The value of every row, or NaN. Rounding can leave `squares` above zero even so.
    constant: f64,
}

impl Variable {
    fn of(value: f64) -> Self {
        Self {
            sum: value,
            squares: if value.is_finite() { 0.0 } else { f64::NAN },
            constant: value,
        }
    }

    fn varies(self) -> bool {
        self.squares != 0.0
    }

    fn merge(&mut self, later: Self, between: f64) -> Result<()> {
        let finite = self.sum.is_finite() && later.sum.is_finite();
        self.sum += later.sum;
        if self.constant != later.constant {
            self.constant = f64::NAN;
        }
        self.squares += later.squares + if self.constant.is_nan() { between } else { 0.0 };
        if finite && (self.sum.is_infinite() || self.squares.is_infinite()) {
            return Err(overflow());
        }
        Ok(())
    }
}

impl Moments {
    const FIELDS: usize = 8;

    fn of(x: f64, y: f64) -> Self {
        let (x, y) = (Variable::of(x), Variable::of(y));
        Self { count: 1.0, x, y, products: x.squares + y.squares }
    }

    #[inline]
    fn merge(&mut self, later: &Self) -> Result<()> {
        if self.count == 0.0 || later.count == 0.0 {
            *self = if later.count == 0.0 { *self } else { *later };
            return Ok(());
        }
        let count = self.count + later.count;
        let gap = |ours: Variable, theirs: Variable| {
            theirs.sum * count - (ours.sum + theirs.sum) * later.count
        };
        let (x, y) = (gap(self.x, later.x), gap(self.y, later.y));
        let weight = 1.0 / (count * self.count * later.count);
        self.count = count;
        self.x.merge(later.x, x * x * weight)?;
        self.y.merge(later.y, y * y * weight)?;
        let between = if self.x.varies() && self.y.varies() { x * y * weight } else { 0.0 };
        self.products += later.products + between;
        Ok(())
    }

    fn to_fields(self) -> [f64; Self::FIELDS] {
        let Self { count, x, y, products } = self;
        [count, products, x.sum, x.squares, x.constant, y.sum, y.squares, y.constant]
    }

    fn from_fields(fields: &[f64]) -> Self {
        let variable =
            |at| Variable { sum: fields[at], squares: fields[at + 1], constant: fields[at + 2] };
        Self { count: fields[0], products: fields[1], x: variable(2), y: variable(5) }
    }
}

#[derive(Clone)]
struct MomentsFold(Statistic);

impl Fold for MomentsFold {
    type State = Moments;

    /// The arguments are `(y, x)`, or `x` alone.
    fn add(&self, args: &[ArrayRef], visit: impl Visit<Moments>) -> Result<()> {
        let [y, x] = [0, args.len() - 1].map(|at| args[at].as_primitive::<Float64Type>().values());
        visit.with(|state, row| state.merge(&Moments::of(x[row], y[row])))
    }

    fn merge(&self, state: &mut Moments, later: &Moments) -> Result<()> {
        state.merge(later)
    }

    fn finish(&self, states: Vec<Moments>) -> Result<ArrayRef> {
        let statistic = |moments: &Moments| self.0(moments).filter(|_| moments.count > 0.0);
        let results = states.iter().map(|moments| statistic(moments).map(Float::canonical));
        Ok(Arc::new(results.collect::<Float64Array>()))
    }

    fn state_type(&self) -> DataType {
        DataType::FixedSizeBinary(STATE_BYTES)
    }

    fn save(&self, states: Vec<Moments>) -> Result<ArrayRef> {
        let bytes: Vec<u8> =
            states.into_iter().flat_map(Moments::to_fields).flat_map(f64::to_le_bytes).collect();
        Ok(Arc::new(FixedSizeBinaryArray::try_new(STATE_BYTES, bytes.into(), None)?))
    }

    fn load(&self, saved: &dyn Array) -> Vec<Moments> {
        let (words, _) = saved.as_fixed_size_binary().value_data().as_chunks();
        let fields: Vec<f64> = words.iter().copied().map(f64::from_le_bytes).collect();
        fields.chunks_exact(Moments::FIELDS).map(Moments::from_fields).collect()
    }
}

const STATE_BYTES: i32 = (Moments::FIELDS * size_of::<f64>()) as i32;
