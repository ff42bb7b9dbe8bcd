//! Reads the parts of documents as values of SQL types, through the types' input functions.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::concat;
use itertools::Itertools;

use crate::registry::Kernel;
use crate::types::{Column, NO_TYPMOD, Type};
use crate::values::json::{as_text, elements, kind, unquote, write_string};
use crate::values::{Format, Lambda, cast, constant, convert, nested};
use crate::{Context, Error, Result, Typed};

/// The input function of a column's type.
pub(super) struct Reader(Lambda);

impl Reader {
    /// An array's dimensions are part of its type. They are those of the first of `samples` that
    /// has elements, or else the column's.
    pub(super) fn new(
        column: &Column,
        samples: impl IntoIterator<Item = impl AsRef<str>>,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let scalar = match column.ty.innermost() {
            Type::Numeric(_) => Type::NUMERIC,
            other => other.clone(),
        };
        let depth_of = |text: &str| {
            let array =
                constant(text.as_bytes(), Format::Text, &Type::Text.array(), context).ok()?;
            text.contains(|c| !"{},".contains(c)).then(|| nested::depth(&array.ty))
        };
        let ty = match column.ty {
            Type::Array(_) => {
                let depth = samples.into_iter().find_map(|text| depth_of(text.as_ref()));
                nested::array_of(&scalar, depth.unwrap_or(nested::depth(&column.ty)))
            }
            _ => scalar,
        };
        let column = Column { ty, ..column.clone() };
        let read = |text| assign(convert(text, &column.ty, context)?, &column, context);
        Lambda::unary(&Type::Text, read).map(Self)
    }

    /// The type, in the storage that is read into.
    pub(super) fn ty(&self) -> &Type {
        &self.0.body().ty
    }

    pub(super) fn read(&self, texts: ArrayRef) -> Result<ArrayRef> {
        self.0.apply(&[texts])
    }

    /// The values, with NULL for each text that is not valid input, and the positions of those.
    pub(super) fn read_valid(&self, texts: &ArrayRef) -> Result<(ArrayRef, Vec<usize>)> {
        let (mut pieces, mut invalid) = (Vec::new(), Vec::new());
        // The window halves at a failure and doubles at a success, so few failures cost little.
        let (mut start, mut window) = (0, texts.len());
        while start < texts.len() || pieces.is_empty() {
            window = window.min(texts.len() - start);
            match self.read(texts.slice(start, window)) {
                Ok(values) => {
                    pieces.push(values);
                    (start, window) = (start + window, window * 2);
                }
                Err(error) if !is_bad_input(&error) => return Err(error),
                Err(_) if window > 1 => window /= 2,
                Err(_) => {
                    pieces.push(new_null_array(&self.ty().storage(), 1));
                    invalid.push(start);
                    start += 1;
                }
            }
        }
        Ok((concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?, invalid))
    }
}

/// Whether a text was at fault, as one that names no object is for a `reg` type.
pub(super) fn is_bad_input(error: &Error) -> bool {
    matches!(&error.state.code()[..2], "22" | "3F" | "42")
}

/// Casts to a column's type, but refuses a string that is too long where a cast would cut it.
pub(crate) fn assign(value: Typed, column: &Column, context: &Arc<Context>) -> Result<Typed> {
    let (ty @ (Type::Varchar | Type::Bpchar), Ok(longest)) =
        (column.ty.innermost().clone(), usize::try_from(column.typmod - 4))
    else {
        return cast(value, &column.ty, column.typmod, context);
    };
    let value = cast(value, &column.ty, NO_TYPMOD, context)?;
    let depth = nested::depth(&value.ty);
    let check = Kernel::new(format!("fits_{longest}_in"), value.ty.clone(), move |args, _| {
        nested::map_elements(&args[0], depth, &|strings| {
            let mut texts = strings.as_string_view().iter().flatten();
            if texts.any(|text| text.trim_end_matches(' ').chars().nth(longest).is_some()) {
                bail!(StringDataRightTruncation, "value too long for type {ty}({longest})");
            }
            Ok(Arc::clone(strings))
        })
    });
    cast(check.call([value]), &column.ty, column.typmod, context)
}

/// What the input function of `ty` is given for a field of a record. `null` is NULL.
pub(super) fn input_text<'a>(json: &'a str, ty: &Type) -> Result<Option<Cow<'a, str>>> {
    match (kind(json), ty) {
        ("null", _) => Ok(None),
        ("string", Type::Json) => {
            let mut text = String::new();
            write_string(&unquote(json)?, &mut text);
            Ok(Some(text.into()))
        }
        (_, Type::Json | Type::Jsonb) => Ok(Some(json.into())),
        (kind, Type::Array(_)) if kind != "string" => Ok(Some(array_literal(json, ty)?.into())),
        _ => as_text(json),
    }
}

/// A JSON array as a literal of `ty`. It has as many dimensions as enclose its first element.
pub(super) fn array_literal(json: &str, ty: &Type) -> Result<String> {
    let firsts = std::iter::successors(Some(json), |json| elements(json).next());
    let arrays = firsts.take_while(|json| kind(json) == "array");
    let depth = arrays.take(nested::MAX_DIMENSIONS + 1).count();
    nested::check_depth(depth)?;
    let mut literal = String::new();
    write_array(json, depth.max(1), ty.innermost(), &mut literal)?;
    Ok(literal)
}

fn write_array(json: &str, depth: usize, element: &Type, out: &mut String) -> Result<()> {
    if depth == 0 {
        match input_text(json, element)? {
            Some(text) => {
                out.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\""])
            }
            None => out.push_str("NULL"),
        }
        return Ok(());
    }
    if kind(json) != "array" {
        bail!(InvalidTextRepresentation, "expected JSON array");
    }
    out.push('{');
    for (position, item) in elements(json).enumerate() {
        out.push_str(if position > 0 { "," } else { "" });
        write_array(item, depth - 1, element, out)?;
    }
    out.push('}');
    Ok(())
}

/// The arguments as arrays of one row, if all are constant.
pub(super) fn constant_row(args: &[Typed]) -> Option<Vec<ArrayRef>> {
    args.iter().map(|arg| arg.as_constant()?.to_array().ok()).collect()
}
