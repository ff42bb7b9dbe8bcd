//! Strings that are put together: `||`, `concat` and `format`.

use std::sync::Arc;

use arrow::array::{Array, AsArray};

use super::kernels::{check_length, write_rows};
use super::parts::char_count;
use super::quote::push_literal;
use crate::datetime::input::Cursor;
use crate::registry::native::Text;
use crate::registry::{Body, Call, Kernel, Param, Registry};
use crate::syntax::quote_identifier;
use crate::types::{Category, Type};
use crate::values::{convert, print};
use crate::{Context, Result, Typed};

pub(super) fn register(registry: &mut Registry) {
    let text = || Param::Is(Type::Text);
    for params in [[text(), text()], [text(), Param::NonArray], [Param::NonArray, text()]] {
        registry.add("||", params, Type::Text, Body::scalar(concatenate));
    }
    registry
        .add(
            "concat",
            [Param::Any],
            Type::Text,
            over_printed("concat", |out, values| join(out, values, "")),
        )
        .variadic();
    let concat_ws = over_printed("concat_ws", |out, values| {
        values[0].map_or(Ok(false), |separator| join(out, &values[1..], separator))
    });
    registry.add("concat_ws", [text(), Param::Any], Type::Text, concat_ws).variadic();
    registry.add("format", [text()], Type::Text, over_printed("format", format));
    registry
        .add("format", [text(), Param::Any], Type::Text, over_printed("format", format))
        .variadic()
        .spreads_null = true;
}

fn concatenate(Call { args, context, .. }: Call<'_>) -> Result<Typed> {
    let texts = args
        .into_iter()
        .map(|arg| convert(arg, &Type::Text, context))
        .collect::<Result<Vec<_>>>()?;
    let kernel = Kernel::writing::<(Text, Text)>("||", |out, (left, right)| {
        check_length(left.len() + right.len())?;
        out.extend([left, right]);
        Ok(())
    });
    Ok(kernel.call(texts))
}

/// A function of any arguments as they print, which is not always as they cast: `true` is `t`.
fn over_printed(
    name: &'static str,
    write: fn(&mut String, &[Option<&str>]) -> Result<bool>,
) -> Body {
    Body::scalar(move |Call { args, context, .. }| {
        let kernel = Kernel::new(name, Type::Text, move |arrays, rows| {
            let columns: Vec<_> = arrays.iter().map(AsArray::as_string_view).collect();
            let mut values = Vec::with_capacity(columns.len());
            write_rows(rows, &mut |row, out| {
                values.clear();
                values.extend(columns.iter().map(|column| {
                    let row = row.min(column.len() - 1);
                    column.is_valid(row).then(|| column.value(row))
                }));
                write(out, &values)
            })
        });
        Ok(kernel.with_short_constants().call(args.into_iter().map(|arg| printed(arg, context))))
    })
}

fn printed(value: Typed, context: &Arc<Context>) -> Typed {
    if matches!(value.ty.category(), Category::String | Category::Unknown) {
        return value;
    }
    let (ty, context) = (value.ty.clone(), Arc::clone(context));
    Kernel::new("printed", Type::Text, move |arrays, _| print(&arrays[0], &ty, &context))
        .call([value])
}

fn join(out: &mut String, values: &[Option<&str>], separator: &str) -> Result<bool> {
    for piece in itertools::intersperse(values.iter().flatten(), &separator) {
        check_length(out.len() + piece.len())?;
        out.push_str(piece);
    }
    Ok(true)
}

/// Each specifier is `%[position$][-][width]type`.
fn format(out: &mut String, values: &[Option<&str>]) -> Result<bool> {
    let Some(template) = values[0] else { return Ok(false) };
    let mut rest = Cursor(template);
    let mut last = 0;
    let mut take = |position: Option<usize>| {
        last = position.unwrap_or(last + 1);
        values
            .get(last)
            .copied()
            .ok_or_else(|| error!(InvalidParameterValue, "too few arguments for format()"))
    };
    loop {
        out.push_str(rest.take_while(|c| c != '%'));
        if rest.take().is_none() {
            return Ok(true);
        }
        if rest.eat("%") {
            out.push('%');
            continue;
        }
        let position = argument_position(&mut rest)?;
        let flush_left = !rest.take_while(|c| c == '-').is_empty();
        let width = if rest.eat("*") {
            take(argument_position(&mut rest)?)?.map_or(Ok(0), integer)?
        } else {
            Some(rest.digits()).filter(|digits| !digits.is_empty()).map_or(Ok(0), integer)?
        };
        let start = out.len();
        let hint = "For a single \"%\" use \"%%\".";
        match rest.take() {
            Some('s') => out.push_str(take(position)?.unwrap_or_default()),
            Some('L') => push_literal(out, take(position)?),
            Some('I') => out.push_str(&quote_identifier(take(position)?.ok_or_else(|| {
                error!(NullValueNotAllowed, "null values cannot be formatted as an SQL identifier")
            })?)),
            Some(other) => {
                return Err(error!(
                    InvalidParameterValue,
                    "unrecognized format() type specifier \"{other}\""
                )
                .with_hint(hint));
            }
            None => {
                return Err(error!(InvalidParameterValue, "unterminated format() type specifier")
                    .with_hint(hint));
            }
        }
        let missing = (width.unsigned_abs() as usize).saturating_sub(char_count(&out[start..]));
        check_length(out.len() + missing)?;
        out.insert_str(
            if flush_left || width < 0 { out.len() } else { start },
            &" ".repeat(missing),
        );
    }
}

/// Reads `3$`, if that comes next.
fn argument_position(rest: &mut Cursor<'_>) -> Result<Option<usize>> {
    let mut ahead = Cursor(rest.0);
    let digits = ahead.digits();
    if digits.is_empty() || !ahead.eat("$") {
        return Ok(None);
    }
    *rest = ahead;
    match integer(digits)? {
        0 => bail!(
            InvalidParameterValue,
            "format specifies argument 0, but arguments are numbered from 1"
        ),
        position => Ok(Some(position as usize)),
    }
}

fn integer(text: &str) -> Result<i32> {
    let wide: i128 = text.trim().parse().map_err(|_| {
        error!(InvalidTextRepresentation, "invalid input syntax for type integer: \"{text}\"")
    })?;
    wide.try_into().map_err(|_| error!(NumericValueOutOfRange, "number is out of range"))
}
