//! Trigonometric and hyperbolic functions.
//!
//! Those in degrees are scaled so that the familiar angles give exact results.

use super::float::{RADIANS_PER_DEGREE, add_binary, add_unary};
use crate::Result;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    let mut add = |name, function| add_unary(registry, name, function);
    add("sin", |x| finite(x).map(f64::sin));
    add("cos", |x| finite(x).map(f64::cos));
    add("tan", |x| finite(x).map(f64::tan));
    add("cot", |x| finite(x).map(|x| 1.0 / x.tan()));
    add("asin", |x| within_one(x).map(f64::asin));
    add("acos", |x| within_one(x).map(f64::acos));
    add("atan", |x| Ok(x.atan()));

    add("sind", |x| finite(x).map(|x| sine_and_cosine(x).0));
    add("cosd", |x| finite(x).map(|x| sine_and_cosine(x).1));
    add("tand", |x| finite(x).map(sine_and_cosine).map(|(sin, cos)| sin / cos / tan_45() + 0.0));
    add("cotd", |x| finite(x).map(sine_and_cosine).map(|(sin, cos)| cos / sin * tan_45() + 0.0));
    add("asind", |x| within_one(x).map(|x| arcsine(x.abs()).copysign(x)));
    add("acosd", |x| {
        within_one(x).map(|x| if x < 0.0 { 90.0 + arcsine(-x) } else { arccosine(x) })
    });
    add("atand", |x| Ok(x.atan() / 1f64.atan() * 45.0));

    add("sinh", |x| Ok(x.sinh()));
    add("cosh", |x| Ok(x.cosh()));
    add("tanh", |x| Ok(x.tanh()));
    // Rust computes the inverse hyperbolic functions by formulas that lose the last digits.
    add("asinh", |x| Ok(libm::asinh(x)));
    add("acosh", |x| unless(x < 1.0, x).map(libm::acosh));
    add("atanh", |x| within_one(x).map(libm::atanh));

    add_binary(registry, "atan2", |y, x| Ok(y.atan2(x)));
    add_binary(registry, "atan2d", |y, x| Ok(y.atan2(x) / 1f64.atan() * 45.0));
}

fn unless(out_of_range: bool, x: f64) -> Result<f64> {
    if out_of_range {
        bail!(NumericValueOutOfRange, "input is out of range");
    }
    Ok(x)
}

fn finite(x: f64) -> Result<f64> {
    unless(x.is_infinite(), x)
}

fn within_one(x: f64) -> Result<f64> {
    unless(x.abs() > 1.0, x)
}

/// Reflects an angle in degrees into the first quadrant, and computes both there.
fn sine_and_cosine(degrees: f64) -> (f64, f64) {
    let (mut angle, mut sine_sign, mut cosine_sign) = (degrees % 360.0, 1.0, 1.0);
    if angle < 0.0 {
        (angle, sine_sign) = (-angle, -sine_sign);
    }
    if angle > 180.0 {
        (angle, sine_sign) = (360.0 - angle, -sine_sign);
    }
    if angle > 90.0 {
        (angle, cosine_sign) = (180.0 - angle, -1.0);
    }
    let sin = |degrees: f64| (degrees * RADIANS_PER_DEGREE).sin();
    let versin = |degrees: f64| 1.0 - (degrees * RADIANS_PER_DEGREE).cos();
    let sine_to_30 = |degrees| sin(degrees) / sin(30.0) / 2.0;
    let cosine_to_60 = |degrees| 1.0 - versin(degrees) / versin(60.0) / 2.0;
    let sine = if angle <= 30.0 { sine_to_30(angle) } else { cosine_to_60(90.0 - angle) };
    let cosine = if angle <= 60.0 { cosine_to_60(angle) } else { sine_to_30(90.0 - angle) };
    (sine_sign * sine, cosine_sign * cosine)
}

fn tan_45() -> f64 {
    let (sine, cosine) = sine_and_cosine(45.0);
    sine / cosine
}

/// In degrees, of a value from 0 to 1.
fn arcsine(x: f64) -> f64 {
    if x > 0.5 { 90.0 - arccosine(x) } else { x.asin() / 0.5f64.asin() * 30.0 }
}

fn arccosine(x: f64) -> f64 {
    if x > 0.5 { x.acos() / 0.5f64.acos() * 60.0 } else { 90.0 - arcsine(x) }
}
