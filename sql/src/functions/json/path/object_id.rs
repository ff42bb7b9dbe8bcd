//! The `id` by which `.keyvalue()` tells objects apart.
//!
//! In PostgreSQL it is an object's offset in the binary form of the value that holds it, plus a
//! multiple of 10^10 that numbers that value. So this file measures that form, which nothing stores.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use crate::values::json::Value;

const PER_HOLDER: usize = 10_000_000_000;

/// The ids of one query's objects, each known by the address of its members.
#[derive(Default)]
pub(super) struct ObjectIds {
    given: OnceCell<HashMap<usize, usize>>,
    /// How many objects that the path itself made have been numbered.
    made: Cell<usize>,
}

impl ObjectIds {
    /// The id of `object`, which may be a part of the document or of the variables.
    pub(super) fn of(&self, object: &Value<'_>, holders: [&Value<'_>; 2]) -> usize {
        let given = self.given.get_or_init(|| {
            let mut ids = HashMap::new();
            for (number, holder) in holders.into_iter().enumerate() {
                measure(holder, number * PER_HOLDER, &mut ids);
            }
            ids
        });
        address(object).and_then(|address| given.get(&address).copied()).unwrap_or_else(|| {
            (holders.len() + self.made.replace(self.made.get() + 1)) * PER_HOLDER
        })
    }
}

fn address(value: &Value<'_>) -> Option<usize> {
    if let Value::Object(members) = value { Some(members.as_ptr().addr()) } else { None }
}

/// Where a value ends that is stored from `start` on. Notes where each object within begins.
fn measure(value: &Value<'_>, start: usize, ids: &mut HashMap<usize, usize>) -> usize {
    const WORD: usize = 4;
    let aligned = start.next_multiple_of(WORD);
    ids.extend(address(value).map(|address| (address, aligned)));
    match value {
        Value::Null | Value::Bool(_) | Value::Moment(_) => start,
        Value::String(text) => start + text.len(),
        Value::Number(digits) => aligned + WORD + numeric_size(digits),
        // A container has a header, a word for each part, and then the parts, keys first.
        Value::Array(elements) => {
            let first = aligned + WORD * (1 + elements.len());
            elements.iter().fold(first, |at, element| measure(element, at, ids))
        }
        Value::Object(members) => {
            let keys: usize = members.iter().map(|(key, _)| key.len()).sum();
            let first = aligned + WORD * (1 + 2 * members.len()) + keys;
            members.iter().fold(first, |at, (_, value)| measure(value, at, ids))
        }
    }
}

/// The bytes of a `numeric`: a header, and two for each group of four digits that it needs.
fn numeric_size(number: &str) -> usize {
    let magnitude = number.trim_start_matches('-');
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    let group = |position: usize| (position as isize - whole.len() as isize).div_euclid(4);
    let digits = whole.bytes().chain(fraction.bytes()).enumerate();
    let mut groups = digits.filter(|(_, digit)| *digit != b'0').map(|(at, _)| group(at));
    let first = groups.next();
    let count = first.map_or(0, |first| groups.last().unwrap_or(first).abs_diff(first) + 1);
    let is_short = fraction.len() < 64 && whole.len() <= 256;
    2 * count + if is_short { 2 } else { 4 }
}
