//! `generate_series` of numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array, Int64Array, new_empty_array};
use arrow::compute::concat;

use super::{CHUNK_ROWS, Chunks, streamed, too_many_values};
use crate::number::{Decimal, Numeric, NumericBuilder, numerics};
use crate::registry::{Body, Call, Kernel, Registry, Rows};
use crate::types::Type;
use crate::values::nested;
use crate::{Result, Typed};

/// The most values that series with varying arguments may have in one batch of rows.
const MAX_LISTED: usize = 1 << 27;

pub(super) fn register(registry: &mut Registry) {
    for ty in [Type::Int4, Type::Int8, Type::NUMERIC] {
        for arity in [2, 3] {
            let returns = ty.clone();
            let body = Body::set(move |call| generate_series(call, &returns));
            registry.add("generate_series", vec![ty.clone(); arity], ty.clone(), body);
        }
    }
}

fn generate_series(call: Call<'_>, ty: &Type) -> Result<Rows> {
    let constants: Option<Vec<Numeric>> =
        call.args.iter().map(|arg| Numeric::from_scalar(arg.as_constant()?)).collect();
    // Bad arguments are left to the list, which fails only if it is evaluated.
    let stream = constants.and_then(|args| Series::new(&args).ok()).map(|series| {
        let element = ty.clone();
        streamed(ty, move || series.chunks(&element))
    });
    Ok(Rows { list: listed(call.args, ty.clone()), column_name: None, stream: stream.transpose()? })
}

fn listed(args: Vec<Typed>, ty: Type) -> Typed {
    let kernel = Kernel::new("generate_series", ty.clone().array(), move |args, rows| {
        let readers: Vec<_> = args.iter().map(|arg| numerics(arg)).collect();
        let series = (0..rows).map(|row| {
            let values = || readers.iter().map(|read| read(row)).collect::<Vec<_>>();
            args.iter().all(|arg| arg.is_valid(row)).then(|| Series::new(&values())).transpose()
        });
        let series = series.collect::<Result<Vec<_>>>()?;
        let lengths: Vec<_> =
            series.iter().map(|series| series.as_ref().map(|s| s.length)).collect();
        if lengths.iter().flatten().fold(0, |sum, length| length.saturating_add(sum)) > MAX_LISTED {
            return Err(too_many_values());
        }
        let mut chunks = vec![new_empty_array(&ty.storage())];
        for chunk in series.iter().flatten().flat_map(|series| series.chunks(&ty)) {
            chunks.push(chunk?);
        }
        nested::lists(&lengths, concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    });
    kernel.call(args)
}

#[derive(Clone)]
struct Series {
    start: Decimal,
    step: Decimal,
    length: usize,
}

impl Series {
    fn new(args: &[Numeric]) -> Result<Self> {
        let finite = |position: usize, what: &str| match args.get(position) {
            None => Ok(Decimal::ONE),
            Some(Numeric::Finite(value)) => Ok(value.clone()),
            Some(Numeric::NaN) => Err(error!(InvalidParameterValue, "{what} cannot be NaN")),
            Some(_) => Err(error!(InvalidParameterValue, "{what} cannot be infinity")),
        };
        let (start, stop) = (finite(0, "start value")?, finite(1, "stop value")?);
        let step = finite(2, "step size")?;
        if step.is_zero() {
            bail!(InvalidParameterValue, "step size cannot equal zero");
        }
        let span = &stop - &start;
        let length = match span.div_whole(&step).units.small().map(usize::try_from) {
            _ if span.signum() == -step.signum() => 0,
            Some(Ok(steps)) => steps.saturating_add(1),
            _ => usize::MAX,
        };
        Ok(Self { start, step, length })
    }

    fn chunks(&self, ty: &Type) -> Chunks {
        let (series, ty) = (self.clone(), ty.clone());
        let starts = (0..self.length).step_by(CHUNK_ROWS);
        Box::new(starts.map(move |first| Ok(series.chunk(first, &ty))))
    }

    fn chunk(&self, first: usize, ty: &Type) -> ArrayRef {
        let positions = first..self.length.min(first.saturating_add(CHUNK_ROWS));
        // Every value fits its type, though the product on the way to it may wrap.
        let [start, step] = [&self.start, &self.step].map(|n| n.units.small().unwrap_or(0) as i64);
        let integers = positions.clone().map(|at| start.wrapping_add(step.wrapping_mul(at as i64)));
        match ty {
            Type::Int4 => {
                Arc::new(Int32Array::from_iter_values(integers.map(|value| value as i32)))
            }
            Type::Int8 => Arc::new(Int64Array::from_iter_values(integers)),
            _ => {
                let mut values = NumericBuilder::with_capacity(positions.len());
                for at in positions {
                    // The first value keeps its own scale.
                    let offset = if at == 0 {
                        Decimal::ZERO
                    } else {
                        &self.step * &Decimal::new(at as i128, 0)
                    };
                    values.push(Some(&Numeric::Finite(&self.start + &offset)));
                }
                values.finish()
            }
        }
    }
}
