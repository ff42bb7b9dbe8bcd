//! `generate_series` of timestamps.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, TimestampMicrosecondArray};

use super::{CHUNK_ROWS, streamed, too_many_values};
use crate::datetime::{Span, Zone};
use crate::registry::native::{Arguments, Text, Timestamp};
use crate::registry::{Body, Call, Kernel, Registry, Rows};
use crate::types::Type;
use crate::values::nested;
use crate::{Result, Typed};

/// The most values that series with varying arguments may have in one batch of rows.
const MAX_LISTED: usize = 1 << 26;

pub(super) fn register(registry: &mut Registry) {
    use Type::{Interval, Timestamptz};
    for params in [
        vec![Type::Timestamp, Type::Timestamp, Interval],
        vec![Timestamptz, Timestamptz, Interval],
        vec![Timestamptz, Timestamptz, Interval, Type::Text],
    ] {
        let returns = params[0].clone();
        registry.add("generate_series", params, returns, Body::set(generate_series));
    }
}

fn generate_series(Call { args, context, .. }: Call<'_>) -> Result<Rows> {
    let ty = args[0].ty.clone();
    let zone = context.zone.of_type(&ty);
    let constants: Option<Vec<_>> =
        args.iter().map(|arg| arg.as_constant()?.to_array().ok()).collect();
    // Bad arguments are left to the list, which fails only if it is evaluated.
    let stream = constants.and_then(|args| Series::of_row(&args, 0, &zone).ok()?).map(|series| {
        let element = ty.clone();
        streamed(&ty, move || Box::new(series.clone().chunks(element.clone())))
    });
    Ok(Rows { list: listed(args, ty, zone), column_name: None, stream: stream.transpose()? })
}

fn listed(args: Vec<Typed>, ty: Type, zone: Zone) -> Typed {
    let kernel = Kernel::new("generate_series", ty.clone().array(), move |args, rows| {
        let (mut values, mut lengths) = (Vec::new(), Vec::with_capacity(rows));
        for row in 0..rows {
            let (series, before) = (Series::of_row(args, row, &zone)?, values.len());
            let present = series.is_some();
            for value in series.into_iter().flatten() {
                if values.len() == MAX_LISTED {
                    return Err(too_many_values());
                }
                values.push(value?);
            }
            lengths.push(present.then_some(values.len() - before));
        }
        nested::lists(&lengths, timestamps(values, &ty))
    });
    kernel.call(args)
}

fn timestamps(values: Vec<i64>, ty: &Type) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from(values).with_data_type(ty.storage()))
}

/// Each value is a step after the one before, so the 31st of a month drifts to the 28th.
#[derive(Clone)]
struct Series {
    next: Option<Result<i64>>,
    stop: i64,
    step: Span,
    zone: Zone,
}

impl Series {
    fn of_row(args: &[ArrayRef], row: usize, zone: &Zone) -> Result<Option<Self>> {
        let Some((start, stop, step)) = <(Timestamp, Timestamp, Span)>::reader(args)(row) else {
            return Ok(None);
        };
        let zone = match &args[3..] {
            [] => Some(zone.clone()),
            names => <(Text,)>::reader(names)(row).map(|(name,)| Zone::lookup(name)).transpose()?,
        };
        if step.length() == 0 {
            bail!(InvalidParameterValue, "step size cannot equal zero");
        }
        if !step.is_finite() {
            bail!(InvalidParameterValue, "step size cannot be infinite");
        }
        Ok(zone.map(|zone| Self { next: Some(Ok(start)), stop, step, zone }))
    }

    fn chunks(mut self, ty: Type) -> impl Iterator<Item = Result<ArrayRef>> {
        std::iter::from_fn(move || {
            match self.by_ref().take(CHUNK_ROWS).collect::<Result<Vec<_>>>() {
                Ok(values) if values.is_empty() => None,
                values => Some(values.map(|values| timestamps(values, &ty))),
            }
        })
    }
}

impl Iterator for Series {
    type Item = Result<i64>;

    fn next(&mut self) -> Option<Result<i64>> {
        let current = self.next.take()?;
        if let Ok(current) = current {
            let beyond = if self.step.length() > 0 { Ordering::Greater } else { Ordering::Less };
            if current.cmp(&self.stop) == beyond {
                return None;
            }
            self.next = Some(self.step.after(current, &self.zone));
        }
        Some(current)
    }
}
