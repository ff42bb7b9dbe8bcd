//! Whether a string is a valid value of a type, and why not.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringViewArray};

use crate::datetime::{IntervalField, input};
use crate::registry::{Body, Kernel, Registry};
use crate::syntax::parse_type;
use crate::types::{NO_TYPMOD, Type};
use crate::values::{Format, Lambda, cast, constant, nested};
use crate::{Context, Error, Result, SqlState};

/// What reading a row's string came to. `None` is for a NULL argument.
type Verdict = Option<Result<()>>;
type Finish = fn(&[Verdict]) -> Result<ArrayRef>;

pub(super) fn register(registry: &mut Registry) {
    let mut add = |name: &'static str, returns: Type, finish: Finish| {
        let ty = returns.clone();
        let body = Body::scalar(move |call| {
            let context = Arc::clone(call.context);
            let evaluate = move |args: &[ArrayRef], _| finish(&verdicts(args, &context)?);
            Ok(Kernel::new(name, ty.clone(), evaluate).call(call.args))
        });
        registry.add(name, [Type::Text, Type::Text], returns, body);
    };
    add("pg_input_is_valid", Type::Bool, validity);
    add("pg_input_error_info", error_info_type(), error_info);
}

fn validity(verdicts: &[Verdict]) -> Result<ArrayRef> {
    let valid = verdicts.iter().map(|verdict| verdict.as_ref().map(Result::is_ok));
    Ok(Arc::new(valid.collect::<BooleanArray>()))
}

fn error_info_type() -> Type {
    let names = ["message", "detail", "hint", "sql_error_code"];
    Type::Record(names.map(|name| (name.to_owned(), Type::Text)).into())
}

fn error_info(verdicts: &[Verdict]) -> Result<ArrayRef> {
    let parts: [fn(&Error) -> Option<&str>; 4] = [
        |error| Some(&error.message),
        |error| error.detail.as_deref(),
        |error| error.hint.as_deref(),
        |error| Some(error.state.code()),
    ];
    let columns = parts.map(|part| {
        let texts = verdicts.iter().map(|verdict| part(verdict.as_ref()?.as_ref().err()?));
        Arc::new(texts.collect::<StringViewArray>()) as ArrayRef
    });
    let nulls = verdicts.iter().map(Option::is_some).collect();
    nested::records(&error_info_type(), columns.into(), Some(nulls), verdicts.len())
}

/// Reads each string of the first argument as the type that the second names.
fn verdicts(args: &[ArrayRef], context: &Arc<Context>) -> Result<Vec<Verdict>> {
    let mut readers = HashMap::new();
    let rows = args[0].as_string_view().iter().zip(args[1].as_string_view());
    let verdict = |(text, name)| {
        let (Some(text), Some(name)) = (text, name) else { return Ok(None) };
        let reader = match readers.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Reader::new(name, context)?),
        };
        match reader.read(text, context) {
            Err(error) if !is_fault_of_input(error.state) => Err(error),
            verdict => Ok(Some(verdict)),
        }
    };
    rows.map(verdict).collect()
}

fn is_fault_of_input(state: SqlState) -> bool {
    matches!(&state.code()[..2], "22" | "3F" | "42") || state == SqlState::ProgramLimitExceeded
}

struct Reader {
    ty: Type,
    typmod: i32,
    /// The cast from `text`, which applies the modifier.
    cast: Lambda,
}

impl Reader {
    fn new(name: &str, context: &Arc<Context>) -> Result<Self> {
        let resolved = parse_type(name).and_then(|written| written.resolve());
        let (ty, typmod) = resolved.map_err(Error::without_position)?;
        let cast = Lambda::unary(&Type::Text, |text| cast(text, &ty, typmod, context))?;
        Ok(Self { ty, typmod, cast })
    }

    fn read(&self, text: &str, context: &Context) -> Result<()> {
        if let (Type::Interval, Some(fields)) = (&self.ty, IntervalField::of_typmod(self.typmod)) {
            return input::interval(text, fields, context.style.interval).map(drop);
        }
        let value = constant(text.as_bytes(), Format::Text, &self.ty, context)?;
        match (self.ty.innermost(), value.as_constant()) {
            _ if self.typmod == NO_TYPMOD => Ok(()),
            // A cast cuts a string that input rejects.
            (Type::Varchar | Type::Bpchar, Some(strings)) => {
                let strings = strings.to_array()?;
                let check = |strings: &ArrayRef| {
                    strings.as_string_view().iter().flatten().try_for_each(|it| self.fits(it))?;
                    Ok(Arc::clone(strings))
                };
                nested::map_elements(&strings, nested::depth(&value.ty), &check).map(drop)
            }
            _ => self.cast.apply(&[Arc::new(StringViewArray::from(vec![text]))]).map(drop),
        }
    }

    fn fits(&self, text: &str) -> Result<()> {
        let (ty, longest) = (self.ty.innermost(), self.typmod - 4);
        if text.trim_end_matches(' ').chars().count() > longest as usize {
            bail!(StringDataRightTruncation, "value too long for type {ty}({longest})");
        }
        Ok(())
    }
}
