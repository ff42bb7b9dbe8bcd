//! The value of a Spark column in files from before it was added, which Spark records as SQL.

use datafusion::common::ScalarValue;
use lakegate_sql::types::Type;

use crate::format::Notation;

/// The value of a literal, or of a cast of one. `None` for any other SQL, and for a cast that would
/// take more than reading the literal's text as a `ty`.
pub(super) fn value(sql: &str, ty: &Type) -> Option<ScalarValue> {
    let cast = sql.strip_prefix("CAST(").and_then(|rest| rest.strip_suffix(')'));
    let literal = cast.and_then(|cast| cast.rsplit_once(" AS ")).map_or(sql, |(inner, _)| inner);
    let text = match literal.split_once('\'') {
        None if literal.eq_ignore_ascii_case("null") => {
            return ScalarValue::try_new_null(&ty.storage()).ok();
        }
        None if matches!(literal, "true" | "false") => literal.to_owned(),
        None => number(literal)?.to_owned(),
        Some(("X", rest)) if *ty == Type::Bytea => {
            return Some(ScalarValue::BinaryView(Some(hex::decode(unquote(rest)?).ok()?)));
        }
        Some(("" | "DATE " | "TIMESTAMP " | "TIMESTAMP_NTZ ", rest)) => unquote(rest)?,
        Some(_) => return None,
    };
    if *ty == Type::Bytea {
        return literal.starts_with('\'').then(|| ScalarValue::BinaryView(Some(text.into())));
    }
    let values = Notation::default().parse(&[Some(&text)], ty).ok()?;
    ScalarValue::try_from_array(&values, 0).ok().filter(|value| !value.is_null())
}

/// A number without the suffix that gives its type.
fn number(literal: &str) -> Option<&str> {
    let digits = literal.trim_end_matches(['Y', 'S', 'L', 'F', 'B', 'D']);
    digits.parse::<f64>().is_ok_and(f64::is_finite).then_some(digits)
}

/// The content of a string, given all that follows its opening quote.
fn unquote(rest: &str) -> Option<String> {
    let (mut text, mut marks) = (String::new(), rest.chars());
    loop {
        text.push(match marks.next()? {
            '\'' => return marks.next().is_none().then_some(text),
            '\\' => marks.next().filter(|mark| matches!(mark, '\'' | '\\'))?,
            mark => mark,
        });
    }
}
