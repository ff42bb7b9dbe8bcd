//! JSON, as the files catalog, Hive's two SerDes and Spark each fit it to a table's types.

use std::borrow::Cow;

use lakegate_catalog::format::{
    Dialect, Grammar, JsonSyntax, JsonValue, Notation, ScalarReader, utf8,
};
use lakegate_sql::Result;
use lakegate_sql::types::{Column, Nested, Type};

use super::cells::{Cell, Failure};
use super::openx;

#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    value: JsonValue<'a>,
    syntax: &'a JsonSyntax,
    /// A map's key is a string, even where it has no quotes.
    is_key: bool,
}

/// The cells of each wanted field.
pub(super) fn cells<'a>(
    records: impl Iterator<Item = &'a str>,
    syntax: &'a JsonSyntax,
    fields: &[Column],
    wanted: &[usize],
) -> Result<Vec<Vec<Option<Json<'a>>>>, Failure> {
    let keys: Vec<_> = fields.iter().map(|field| (field.name.clone(), Type::Unknown)).collect();
    let mut columns = vec![Vec::new(); wanted.len()];
    let mut members = vec![None; fields.len()];
    for (row, text) in records.enumerate() {
        let value = JsonValue::new(text, syntax.grammar);
        let is_nulls = syntax.grammar == Grammar::OpenX && !value.is_object() && !value.is_array();
        members.fill(None);
        if !is_nulls
            && let Err(error) = (Json { value, syntax, is_key: false }).members(&keys, &mut members)
            && !syntax.ignores_malformed
        {
            return Err((row, error));
        }
        for (column, wanted) in columns.iter_mut().zip(wanted) {
            column.push(members[*wanted]);
        }
    }
    Ok(columns)
}

/// A record as text. Hive and Spark replace what is not UTF-8.
pub(super) fn record_text<'a>(record: &'a [u8], syntax: &JsonSyntax) -> Result<Cow<'a, str>> {
    match utf8(record) {
        Err(_) if syntax.grammar != Grammar::Standard || syntax.ignores_malformed => {
            Ok(String::from_utf8_lossy(record))
        }
        text => text.map(Cow::from),
    }
}

/// The objects of a line that Spark reads as several rows, if it is an array of nothing else.
pub(super) fn spark_rows<'a>(line: &'a [u8], syntax: &JsonSyntax) -> Option<Vec<&'a [u8]>> {
    if syntax.grammar != Grammar::Spark || !line.trim_ascii_start().starts_with(b"[") {
        return None;
    }
    let items = JsonValue::new(utf8(line).ok()?, Grammar::Spark).items().ok()?;
    items.into_iter().map(|item| item.is_object().then_some(item.text.as_bytes())).collect()
}

impl<'a> Json<'a> {
    fn part(self, value: JsonValue<'a>) -> Option<Self> {
        (!value.is_null()).then_some(Self { value, ..self })
    }

    /// Whether `key` is the one for `field`, if case matters or if it does not.
    fn is_for(self, key: &str, field: &str, heeds_case: bool) -> bool {
        let is_key = |name: &str| match heeds_case {
            true => name == key,
            false if key.is_ascii() => name.eq_ignore_ascii_case(key),
            false => name.to_lowercase() == key.to_lowercase(),
        };
        let all = &self.syntax.renamed;
        let later = &all[all.partition_point(|(name, _)| name.as_str() < field)..];
        let mut renamed = later.iter().take_while(|(name, _)| name == field).peekable();
        if renamed.peek().is_some() { renamed.any(|(_, name)| is_key(name)) } else { is_key(field) }
    }

    /// Whether Spark reads this kind of value as `ty`.
    fn suits_spark(self, ty: &Type) -> bool {
        let value = self.value;
        match ty {
            _ if self.is_key => true,
            Type::Text | Type::Varchar | Type::Bpchar => true,
            _ if is_list(ty) => value.is_array(),
            Type::Nested(_) => value.is_object(),
            Type::Bool | Type::Int2 | Type::Int4 | Type::Int8 => !value.is_quoted(),
            Type::Float4 | Type::Float8 => {
                !value.is_quoted() || value.content().contains(['N', 'I'])
            }
            Type::Numeric(_) => true,
            Type::Timestamp | Type::Timestamptz => value.is_quoted() || value.is_integer(),
            _ => value.is_quoted(),
        }
    }
}

fn is_list(ty: &Type) -> bool {
    match ty {
        Type::Nested(nested) => matches!(**nested, Nested::List(_)),
        other => matches!(other, Type::Array(_)),
    }
}

impl<'a> Cell<'a> for Json<'a> {
    const LAST_KEY_WINS: bool = true;

    fn is_null_as(self, ty: &Type) -> bool {
        match (self.syntax.grammar, ty) {
            (Grammar::Spark, _) => !self.suits_spark(ty),
            (Grammar::OpenX, _) if is_list(ty) => self.value.content().is_empty(),
            (Grammar::OpenX, Type::Nested(nested)) => {
                matches!(**nested, Nested::Map(..)) && self.value.content().trim().is_empty()
            }
            _ => false,
        }
    }

    fn text(self, ty: &Type, notation: &Notation) -> Result<Cow<'a, str>> {
        let value = self.value;
        let is_bare = !value.is_quoted() && !self.is_key;
        Ok(match (notation.dialect, ty) {
            (_, Type::Json) => value.text.into(),
            _ if !is_bare => value.content(),
            (Dialect::OpenX, Type::Text | Type::Varchar | Type::Bpchar) => {
                openx::text(value)?.into()
            }
            (Dialect::OpenX, _) if value.is_object() || value.is_array() => {
                bail!(InvalidTextRepresentation, "{:.80} is not a valid {ty}", value.text)
            }
            (Dialect::SparkJson, Type::Timestamp | Type::Timestamptz) => {
                format!("{}{}", ScalarReader::EPOCH, value.text).into()
            }
            (Dialect::Inferred, _) if *ty == Type::NUMERIC || ty.storage().is_numeric() => {
                notation.marks.spell(value.text)
            }
            _ => value.text.into(),
        })
    }

    fn items(self, items: &mut Vec<Option<Self>>) -> Result<()> {
        if self.syntax.grammar == Grammar::OpenX && !self.value.is_array() {
            items.push(Some(self));
        } else {
            items.extend(self.value.items()?.into_iter().map(|item| self.part(item)));
        }
        Ok(())
    }

    fn entries(self, keys: &mut Vec<Option<Self>>, values: &mut Vec<Option<Self>>) -> Result<()> {
        for (key, value) in self.value.members()? {
            keys.push(Some(Self { value: key, is_key: true, ..self }));
            values.push(self.part(value));
        }
        Ok(())
    }

    fn members(self, fields: &[(String, Type)], members: &mut [Option<Self>]) -> Result<()> {
        let JsonSyntax { grammar, is_case_sensitive, has_dots_in_keys, .. } = *self.syntax;
        if grammar == Grammar::OpenX && self.value.is_array() {
            let items = self.value.items()?;
            members.iter_mut().zip(items).for_each(|(member, item)| *member = self.part(item));
            return Ok(());
        }
        if grammar == Grammar::OpenX
            && !self.value.is_object()
            && self.value.content().trim().is_empty()
        {
            return Ok(());
        }
        // Keys mostly come in the fields' order, so each search starts where the last one ended.
        let mut next = 0;
        for (key, value) in self.value.members()? {
            let key = key.content();
            let find = |key: &str| {
                let mut order = (next..fields.len()).chain(0..next);
                let exact = order.clone().find(|field| self.is_for(key, &fields[*field].0, true));
                let is_alike = |field: &usize| self.is_for(key, &fields[*field].0, false);
                exact.or_else(|| (!is_case_sensitive).then(|| order.find(is_alike))?)
            };
            let dotted =
                || (has_dots_in_keys && key.contains('.')).then(|| find(&key.replace('.', "_")))?;
            match find(&key).or_else(|| dotted().filter(|field| members[*field].is_none())) {
                Some(field) => (members[field], next) = (self.part(value), field + 1),
                None if self.syntax.ignores_other_keys => {}
                None => {
                    return Err(error!(
                        UndefinedColumn,
                        "the key \"{key:.80}\" is not in the file's first lines"
                    )
                    .with_hint("Declare its column in the table's option types."));
                }
            }
            // A mapping may give one key to several fields.
            for (name, _) in self.syntax.renamed.iter().filter(|_| grammar == Grammar::OpenX) {
                if self.is_for(&key, name, is_case_sensitive) {
                    let sharing =
                        fields.iter().zip(&mut *members).filter(|((it, _), _)| it == name);
                    sharing.for_each(|(_, member)| *member = self.part(value));
                }
            }
        }
        Ok(())
    }
}
