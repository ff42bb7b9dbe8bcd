//! Calls with `VARIADIC array`, which pass the array's elements as arguments.
//!
//! A builder needs to know how many arguments there are. So it runs while the query does, once for
//! each length among a batch's arrays.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::compute::{interleave, take_arrays};
use itertools::Itertools;

use super::{Body, Builder, Call, Kernel, Param, Signature};
use crate::functions::array::{flattened, subscript};
use crate::types::Type;
use crate::values::{Lambda, convert, nested};
use crate::{Context, Error, Result, Typed};

/// Each element becomes an expression, which takes far more memory than its value.
const MAX_ELEMENTS: usize = 100_000;

struct Spread {
    build: Builder<Typed>,
    /// The types of the arguments, of which the last is the array.
    types: Vec<Type>,
    returns: Type,
    spreads_null: bool,
    context: Arc<Context>,
}

impl Signature {
    /// Calls a variadic function with the `fixed` arguments, and then the elements of `list`.
    pub(crate) fn spread(
        &self,
        fixed: Vec<Typed>,
        list: Typed,
        context: &Arc<Context>,
    ) -> Result<Typed> {
        let (Body::Scalar(build), Param::Is(returns)) = (&self.body, &self.returns) else {
            return Err(Error::unsupported(format_args!("VARIADIC in a call of {}", self.name)));
        };
        let args = fixed.into_iter().chain([flattened(list)]).collect_vec();
        let spread = Spread {
            build: Arc::clone(build),
            types: args.iter().map(|arg| arg.ty.clone()).collect(),
            returns: returns.clone(),
            spreads_null: self.spreads_null,
            context: Arc::clone(context),
        };
        let evaluate = move |arrays: &[ArrayRef], rows| spread.evaluate(arrays, rows);
        Ok(Kernel::new(format!("{}[variadic]", self.name), returns.clone(), evaluate).call(args))
    }
}

impl Spread {
    fn evaluate(&self, arrays: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let lists = arrays[arrays.len() - 1].as_list();
        let mut by_length = BTreeMap::<usize, Vec<u32>>::new();
        for row in (0..rows).filter(|row| self.spreads_null || lists.is_valid(*row)) {
            by_length.entry(nested::range(lists, row).len()).or_default().push(row as u32);
        }
        let mut results = vec![new_null_array(&self.returns.storage(), 1)];
        let mut picks = vec![(0, 0); rows];
        for (length, members) in by_length {
            for (position, row) in members.iter().enumerate() {
                picks[*row as usize] = (results.len(), position);
            }
            let args = take_arrays(arrays, &UInt32Array::from(members), None)?;
            results.push(self.with_elements(length)?.apply(&args)?);
        }
        Ok(interleave(&results.iter().map(AsRef::as_ref).collect_vec(), &picks)?)
    }

    /// The function for arrays of one length.
    fn with_elements(&self, length: usize) -> Result<Lambda> {
        if length > MAX_ELEMENTS {
            bail!(TooManyArguments, "a VARIADIC array can have at most {MAX_ELEMENTS} elements");
        }
        let parameter = |index| Lambda::parameter(index, &self.types[index]);
        let last = self.types.len() - 1;
        let elements = (1..=length as i32).map(|position| {
            subscript(parameter(last), vec![Typed::constant(position.into(), Type::Int4)])
        });
        let args = (0..last).map(parameter).map(Ok).chain(elements).try_collect()?;
        let body = (self.build)(Call::new(args, &self.context))?;
        Lambda::new(&self.types.iter().collect_vec(), convert(body, &self.returns, &self.context)?)
    }
}
