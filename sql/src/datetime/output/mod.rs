//! Prints dates, times and intervals.

mod interval;

pub(super) use interval::interval;

use super::calendar::{
    Civil, HOUR, MINUTE, SECOND, WEEKDAYS, is_finite, is_finite_date, signed_year, split, weekday,
};
use super::style::{Layout, Order};
use super::{DateStyle, Zone};
use crate::digits;

/// What a printing function writes.
pub(crate) fn to_string(print: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    print(&mut out);
    String::from_utf8(out).unwrap_or_default()
}

/// A number's magnitude, with zeros in front up to `width` digits.
pub(crate) fn padded(out: &mut Vec<u8>, value: i64, width: usize) {
    digits::write(value.unsigned_abs(), width, out);
}

/// A number from 0 to 99.
#[inline]
fn pair(value: i64) -> [u8; 2] {
    [b'0' + value as u8 / 10, b'0' + value as u8 % 10]
}

#[inline]
fn separated_pair(out: &mut Vec<u8>, separator: u8, value: i64) {
    let [tens, ones] = pair(value);
    out.extend_from_slice(&[separator, tens, ones]);
}

/// The fraction of a second, if there is one, without trailing zeros.
fn fraction(out: &mut Vec<u8>, micros: i64) {
    if micros % SECOND != 0 {
        out.push(b'.');
        padded(out, micros % SECOND, 6);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// The part of a time after its hours, without a sign.
fn minutes_and_seconds(out: &mut Vec<u8>, micros: i64) {
    let rest = (micros % HOUR).abs();
    separated_pair(out, b':', rest / MINUTE);
    separated_pair(out, b':', rest % MINUTE / SECOND);
    fraction(out, rest);
}

pub(crate) fn time(out: &mut Vec<u8>, micros: i64) {
    padded(out, micros / HOUR, 2);
    minutes_and_seconds(out, micros);
}

/// Seconds east of UTC, as briefly as they go: `+02`, `-03:30`.
pub(crate) fn offset(out: &mut Vec<u8>, offset: i32) {
    let seconds = i64::from(offset).abs();
    out.push(if offset < 0 { b'-' } else { b'+' });
    padded(out, seconds / 3600, 2);
    if seconds % 3600 != 0 {
        separated_pair(out, b':', seconds / 60 % 60);
    }
    if seconds % 60 != 0 {
        separated_pair(out, b':', seconds % 60);
    }
}

fn infinity(out: &mut Vec<u8>, negative: bool) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

fn era(out: &mut Vec<u8>, date: Civil) {
    if date.year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

#[inline]
fn numeric_date(out: &mut Vec<u8>, date: Civil, style: DateStyle) {
    let (separator, day_first) = match style.layout {
        Layout::Iso if (1..10_000).contains(&date.year) => {
            let number = date.year * 10_000 + date.month * 100 + date.day;
            let [a, b, c, d, e, f, g, h] = digits::ascii(number.unsigned_abs()).to_le_bytes();
            return out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
        }
        Layout::Iso => {
            padded(out, signed_year(date.year), 4);
            separated_pair(out, b'-', date.month);
            return separated_pair(out, b'-', date.day);
        }
        Layout::Sql => (b'/', style.order == Order::Day),
        Layout::Postgres => (b'-', style.order == Order::Day),
        Layout::German => (b'.', true),
    };
    let (first, second) = if day_first { (date.day, date.month) } else { (date.month, date.day) };
    out.extend(pair(first));
    separated_pair(out, separator, second);
    out.push(separator);
    padded(out, signed_year(date.year), 4);
}

pub(super) fn date(out: &mut Vec<u8>, days: i32, style: DateStyle) {
    if !is_finite_date(days) {
        return infinity(out, days < 0);
    }
    let date = Civil::of(days.into());
    numeric_date(out, date, style);
    era(out, date);
}

/// A `timestamp`, or with a zone a `timestamptz`.
pub(super) fn timestamp(out: &mut Vec<u8>, value: i64, zone: Option<&Zone>, style: DateStyle) {
    if !is_finite(value) {
        return infinity(out, value < 0);
    }
    let east = zone.map(|zone| zone.offset_at(value));
    let (days, micros) = split(value.saturating_add(i64::from(east.unwrap_or(0)) * SECOND));
    let date = Civil::of(days);
    if style.layout == Layout::Postgres {
        let (day, month) = (&pair(date.day)[..], &date.month_name().as_bytes()[..3]);
        let (first, second) = if style.order == Order::Day { (day, month) } else { (month, day) };
        for word in [&WEEKDAYS[weekday(days) as usize].as_bytes()[..3], first, second] {
            out.extend_from_slice(word);
            out.push(b' ');
        }
        time(out, micros);
        out.push(b' ');
        padded(out, signed_year(date.year), 4);
    } else {
        numeric_date(out, date, style);
        out.push(b' ');
        time(out, micros);
    }
    match zone.zip(east) {
        Some((_, east)) if style.layout == Layout::Iso => offset(out, east),
        Some((zone, _)) => {
            out.push(b' ');
            out.extend_from_slice(zone.observance(value).abbreviation.as_bytes());
        }
        None => {}
    }
    era(out, date);
}

/// A timestamp as JSON holds it: `2024-06-01T12:00:00+02:00`.
pub(super) fn iso_8601_timestamp(out: &mut Vec<u8>, value: i64, zone: Option<&Zone>) {
    if !is_finite(value) {
        return infinity(out, value < 0);
    }
    let (days, micros) = split(zone.map_or(value, |zone| zone.local(value)));
    let date = Civil::of(days);
    numeric_date(out, date, DateStyle::default());
    out.push(b'T');
    time(out, micros);
    if let Some(east) = zone.map(|zone| zone.offset_at(value)) {
        offset(out, east);
        if east % 3600 == 0 {
            out.extend_from_slice(b":00");
        }
    }
    era(out, date);
}
