//! Type modifiers: the `3` of `varchar(3)`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};

use crate::registry::Kernel;
use crate::registry::native::Text;
use crate::types::{NO_TYPMOD, Type};
use crate::{Context, Result, Typed, number};

/// What PostgreSQL adds to a string's length in its modifier.
const HEADER: i32 = 4;
const MAX_LENGTH: i32 = 10 * 1024 * 1024;
const MAX_TIME_PRECISION: i32 = 6;
/// An interval modifier's high half, when it limits only the precision.
const ALL_FIELDS: i32 = 0x7FFF;

/// The typmod of `ty(modifiers)`, such as `varchar(3)` or `numeric(10, 2)`.
pub fn typmod(ty: &Type, modifiers: &[i32]) -> Result<i32> {
    use Type as T;
    let ty = ty.innermost();
    let name = ty.definition().name;
    let precision = |digits: i32| match digits {
        ..0 => bail!(InvalidParameterValue, "{name}({digits}) precision must not be negative"),
        _ => Ok(digits.min(MAX_TIME_PRECISION)),
    };
    match (ty, modifiers) {
        (_, []) => Ok(NO_TYPMOD),
        (T::Numeric(_), _) => number::typmod(modifiers),
        (T::Varchar | T::Bpchar, [i32::MIN..=0]) => {
            bail!(InvalidParameterValue, "length for type {name} must be at least 1")
        }
        (T::Varchar | T::Bpchar, [length @ 1..=MAX_LENGTH]) => Ok(length + HEADER),
        (T::Varchar | T::Bpchar, [_]) => {
            bail!(InvalidParameterValue, "length for type {name} cannot exceed {MAX_LENGTH}")
        }
        (T::Time | T::Timetz | T::Timestamp | T::Timestamptz, [digits]) => precision(*digits),
        (T::Interval, [digits]) => Ok(ALL_FIELDS << 16 | precision(*digits)?),
        (
            T::Varchar
            | T::Bpchar
            | T::Time
            | T::Timetz
            | T::Timestamp
            | T::Timestamptz
            | T::Interval,
            _,
        ) => bail!(InvalidParameterValue, "invalid type modifier"),
        _ => bail!(SyntaxError, "type modifier is not allowed for type \"{name}\""),
    }
}

/// Cuts a `varchar` or a `character` to its declared length, and pads the latter.
pub(super) fn fit_string(value: Typed, typmod: i32, context: &Arc<Context>) -> Typed {
    let (Type::Varchar | Type::Bpchar, Ok(length)) = (&value.ty, usize::try_from(typmod - HEADER))
    else {
        return value;
    };
    let (ty, pad) = (value.ty.clone(), value.ty == Type::Bpchar);
    let name = format!("{}_{length}", ty.definition().name);
    let fit = Kernel::by_row::<(Text,), Text>(name, context, move |_, (text,)| {
        Ok(match text.char_indices().nth(length) {
            Some((end, _)) => text[..end].into(),
            None if pad => (text.to_owned() + &" ".repeat(length - text.chars().count())).into(),
            None => text.into(),
        })
    });
    Typed::new(fit.call([value]).expr, ty)
}

/// Fails on a `varchar` or a `character` that has more than spaces beyond its declared length.
pub(super) fn check_length(value: Typed, typmod: i32, context: &Arc<Context>) -> Typed {
    let Ok(length) = usize::try_from(typmod - HEADER) else { return value };
    let (ty, declared) = (value.ty.clone(), format!("{}({length})", value.ty));
    let name = format!("{}_within_{length}", ty.definition().name);
    let check = Kernel::by_row::<(Text,), Text>(name, context, move |_, (text,)| {
        if text.len() > length && text.chars().skip(length).any(|excess| excess != ' ') {
            bail!(StringDataRightTruncation, "value too long for type {declared}");
        }
        Ok(text.into())
    });
    Typed::new(check.call([value]).expr, ty)
}

/// Pads `character(n)`, which files store without its trailing spaces.
pub fn pad(values: ArrayRef, typmod: i32) -> ArrayRef {
    let Ok(width) = usize::try_from(typmod - HEADER) else { return values };
    let padded = values.as_string_view().iter().map(|text| Some(format!("{:width$}", text?)));
    Arc::new(padded.collect::<StringViewArray>())
}
