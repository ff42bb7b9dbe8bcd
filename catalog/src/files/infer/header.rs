//! Tells a CSV file's header from its rows, and from what people put above and below them.

use std::collections::HashSet;

use itertools::Itertools;
use lakegate_sql::types::Type;
use lakegate_sql::{Result, error};

use super::{Row, Sample, values};
use crate::files::merge::{self, OnConflict};
use crate::format::Notation;
use crate::format::number::{Marks, is_non_finite};

/// How people say that a number is missing.
const NO_VALUE: [&str; 9] = ["-", ".", "?", "na", "n/a", "#n/a", "null", "none", "\\n"];

/// More lines than this are rows, whatever follows them.
const MOST_NOTES: usize = 12;

const TOTALS: [&str; 7] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal"];

/// The number of the header's record, if it plainly has a title or notes above it.
pub(super) fn below_title(rows: &[Row<'_>], notation: &Notation) -> Option<usize> {
    let widths = rows.iter().filter(|row| row.filled() > 1).map(|row| row.fields.len()).counts();
    let (width, _) = widths.into_iter().max_by_key(|(width, count)| (*count, *width))?;
    let most = rows.iter().map(Row::filled).max()?;
    let is_comment = |row: &Row<'_>| row.cell(0).starts_with("# ") && row.filled() < most;
    // A note is a text, or a label and its value, at the start of its line.
    let is_note = |row: &Row<'_>| {
        let is_leading = row.cells().skip(row.filled()).all(str::is_empty);
        is_comment(row) || (is_leading && row.filled() <= 2 && row.filled() < most.min(width))
    };
    let position = rows.iter().position(|row| !is_note(row))?;
    let is_brief = rows[..position].iter().filter(|row| !is_comment(row)).count() <= MOST_NOTES;
    let (notes, [header, body @ ..]) = rows.split_at(position) else { return None };
    let last = notes.iter().rfind(|row| row.filled() > 0).or(notes.first())?;
    let is_set_apart = last.filled() == 0 || last.number + 1 < header.number;
    let is_label = |note: &Row<'_>| note.filled() <= 1 || note.cell(0).ends_with(':');
    // Above nothing but text, `name` may head one column of `Berg, Anna`, and `name,` two.
    let is_spaced = header.fields.iter().flatten().any(|name| name.starts_with(' '));
    let is_full = header.filled() == width
        && !is_spaced
        && (width > 2 || last.fields.len() == 1)
        && notes.len() == 1;
    let widest_note = notes.iter().map(Row::filled).max()?;
    let is_unlike_notes =
        2 * body.iter().filter(|row| row.filled() > widest_note).count() > body.len();
    let is_named =
        header.cells().all(|name| !is_typed(&notation.infer(name)) || year(name).is_some());
    let are_labels = notes.iter().all(|note| is_label(note) || is_comment(note));
    let is_plain = notes.iter().all(is_comment)
        || match heads_values(header, body, notation) {
            true => is_set_apart || (are_labels && is_named),
            // Only their shape tells rows of text from what is above them.
            false => {
                let is_alone = is_set_apart && !is_spaced && !is_gap(header, body.first());
                is_unlike_notes && is_named && (is_alone || (are_labels && is_full))
            }
        };
    (header.fields.len() == width && is_brief && is_plain).then_some(header.number)
}

/// Whether a row has a word above a column of numbers, dates or the like.
fn heads_values(header: &Row<'_>, body: &[Row<'_>], notation: &Notation) -> bool {
    let heads = |(position, decimal_comma)| {
        let notation =
            Notation { marks: Marks { decimal_comma, groups: true }, ..notation.clone() };
        notation.infer(header.cell(position)) == Type::Text
            && !is_missing(header.cell(position))
            && is_typed(&values::column_type(body, position, &notation))
    };
    (0..header.fields.len()).cartesian_product([false, true]).any(heads)
}

/// Whether an empty row or a blank line follows `row`.
fn is_gap(row: &Row<'_>, next: Option<&Row<'_>>) -> bool {
    next.is_some_and(|next| next.filled() == 0 || row.number + 1 < next.number)
}

/// A title that is as wide as the table would pass for its header, and the header for a row.
pub(super) fn refuse_title(
    sample: Sample<'_>,
    first: &Row<'_>,
    rows: &[Row<'_>],
    notation: &Notation,
) -> Result<()> {
    let Some(position) = rows.iter().position(|row| row.filled() > 0) else { return Ok(()) };
    let (header, body) = (&rows[position], &rows[position + 1..]);
    let is_set_apart = is_gap(first, rows.first()) && !is_gap(header, body.first());
    if !(is_set_apart || first.cell(0).starts_with("# ")) || !heads_values(header, body, notation) {
        return Ok(());
    }
    let error = error!(BadCopyFileFormat, "it looks like a header below a title").with_hint(
        "Set the table's option skip_rows to the lines above it, or header to true if it is a row.",
    );
    Err(sample.blame(header.start, error))
}

fn is_missing(cell: &str) -> bool {
    NO_VALUE.iter().any(|word| word.eq_ignore_ascii_case(cell)) || is_non_finite(cell)
}

fn is_typed(ty: &Type) -> bool {
    !matches!(ty, Type::Text | Type::Unknown)
}

fn is_number(ty: &Type) -> bool {
    matches!(ty, Type::Int8 | Type::Numeric(_))
}

fn year(text: &str) -> Option<u16> {
    text.parse().ok().filter(|year| (1800..=2100).contains(year))
}

/// Taking a row or a title for the header would lose a row or spoil every column.
pub(super) fn check(
    names: &[String],
    types: &[Type],
    rows: &[Row<'_>],
    notation: &Notation,
) -> Result<()> {
    let typed = types.iter().positions(is_typed).collect_vec();
    let fits = |position: &usize| {
        let name = &names[*position];
        !name.is_empty()
            && merge::common_type(&types[*position], &notation.infer(name), OnConflict::Fail)
                .is_some()
    };
    if !typed.is_empty() && typed.iter().all(fits) && !are_years(names, &typed, rows) {
        return Err(error!(BadCopyFileFormat, "its first line looks like a row, not a header")
            .with_hint("Set the table's option header to false, or to true if it is one."));
    }
    // pandas leaves the first column, its index, unnamed.
    let columns = names.iter().zip(types).filter(|(_, ty)| **ty != Type::Unknown);
    if columns.skip(1).any(|(name, _)| name.is_empty()) {
        return Err(error!(BadCopyFileFormat, "its first line leaves columns unnamed")
            .with_hint("Set the table's option skip_rows if that is a title, or header to true."));
    }
    Ok(())
}

/// Whether the names at `positions` are years in order, above values that are not years.
fn are_years(names: &[String], positions: &[usize], rows: &[Row<'_>]) -> bool {
    let years: Option<Vec<_>> = positions.iter().map(|position| year(&names[*position])).collect();
    let is_series = |years: Vec<u16>| {
        years.len() > 1 && (years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b))
    };
    let has_other = |position: &usize| {
        rows.iter().map(|row| row.cell(*position)).any(|it| !it.is_empty() && year(it).is_none())
    };
    years.is_some_and(is_series) && positions.iter().all(has_other)
}

/// Units or a second header would pass for a row, and turn columns of numbers into text.
pub(super) fn refuse_units(
    sample: Sample<'_>,
    rows: &[Row<'_>],
    notation: &Notation,
) -> Result<()> {
    let [first, body @ ..] = rows else { return Ok(()) };
    if body.len() < 2 || first.cells().any(|cell| is_typed(&notation.infer(cell))) {
        return Ok(());
    }
    let is_word = |cell: &str| {
        let is_code = cell.starts_with(|first: char| first.is_ascii_digit() || first == '+');
        !(cell.is_empty() || is_missing(cell) || is_code)
    };
    let units = first.cells().enumerate().filter(|(position, cell)| {
        is_word(cell) && is_number(&values::column_type(body, *position, notation))
    });
    // One word for several columns more likely says that their values are missing.
    let unit = match units.map(|(_, unit)| unit).dedup().collect_vec()[..] {
        [unit] if first.cell(0).is_empty() || unit.starts_with(['(', '[']) => unit,
        [unit, _, ..] => unit,
        _ => return Ok(()),
    };
    let error = error!(BadCopyFileFormat, "\"{unit:.80}\" looks like a unit or a second header")
        .with_hint(
            "Set the table's options skip_rows and columns, or header to true if it is a row.",
        );
    Err(sample.blame(first.start, error))
}

/// A row of totals would double every sum.
pub(super) fn refuse_totals(
    sample: Sample<'_>,
    rows: &[Row<'_>],
    notation: &Notation,
) -> Result<()> {
    let [body @ .., last] = rows else { return Ok(()) };
    let Some((position, label)) = last.cells().find_position(|cell| !cell.is_empty()) else {
        return Ok(());
    };
    let is_total = TOTALS.iter().any(|word| word.eq_ignore_ascii_case(label.trim_end_matches(':')))
        && last.cells().any(|cell| is_number(&notation.infer(cell)))
        && !body.is_empty()
        && body.iter().all(|row| row.cell(position) != label);
    if !is_total {
        return Ok(());
    }
    let error = error!(BadCopyFileFormat, "\"{label}\" looks like a row of totals").with_hint(
        "Set the table's option skip_footer to 1, or to 0 if it is a row like the others.",
    );
    Err(sample.blame(last.start, error))
}

/// The header's names, with one for each column that has values, and no two alike.
pub(super) fn names(mut names: Vec<String>, types: &[Type]) -> Vec<String> {
    let mut taken = HashSet::new();
    for (position, (name, ty)) in (1..).zip(names.iter_mut().zip(types)) {
        if name.is_empty() && *ty != Type::Unknown {
            *name = format!("column{position}");
        }
        while !name.is_empty() && !taken.insert(name.clone()) {
            *name = format!("{name}_{position}");
        }
    }
    names
}
