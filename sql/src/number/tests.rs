//! Properties of the stored, text and binary forms, with `bigdecimal` as the oracle.

use arrow::array::Array;
use bigdecimal::{BigDecimal, RoundingMode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Context;
use crate::values::Format;

const DECIMAL: &str = "-?[0-9]{1,3}(0{0,45}|[0-9]{0,45})\\.0{0,6}([0-9]{0,3}|[0-9]{0,45})";

fn both(text: &str) -> (Numeric, BigDecimal) {
    (text.parse().unwrap(), text.parse().unwrap())
}

fn encoded(array: &dyn Array, ty: &Type, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder(array, ty, format, &Context::detached()).unwrap()(0, &mut bytes).unwrap();
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_plain_number_packs_as_it_parses(text in "-?[0019]{0,22}[.]?[0019]{0,22}") {
        let mut packed = Vec::new();
        if pack_plain(&text, &mut packed) {
            prop_assert_eq!(packed, text.parse::<Numeric>().unwrap().to_bytes());
        }
    }

    #[test]
    fn keys_sort_as_values_do(a in DECIMAL, b in DECIMAL, longer in "[0-9]{0,3}") {
        for other in [b, format!("{a}{longer}")] {
            let ((ours, theirs), (other_ours, other_theirs)) = (both(&a), both(&other));
            let order = packed::key(&ours.to_bytes()).cmp(packed::key(&other_ours.to_bytes()));
            prop_assert_eq!(order, theirs.cmp(&other_theirs));
        }
    }

    #[test]
    fn every_form_keeps_value_and_scale(text in DECIMAL) {
        let ty = Type::NUMERIC;
        let stored = parse(&text, &ty).unwrap();
        let array = stored.to_array().unwrap();
        let printed = String::from_utf8(encoded(&array, &ty, Format::Text)).unwrap();
        prop_assert_eq!(printed, both(&text).1.to_plain_string());
        prop_assert_eq!(receive(&encoded(&array, &ty, Format::Binary), &ty).unwrap(), stored);
    }

    #[test]
    fn arithmetic_is_exact(a in DECIMAL, b in DECIMAL, scale in -5..50) {
        let ((a, big_a), (b, big_b)) = (both(&a), both(&b));
        let big = |result: crate::Result<Numeric>| both(&result.unwrap().to_string()).1;
        prop_assert_eq!(big(a.add(&b)), &big_a + &big_b);
        prop_assert_eq!(big(a.mul(&b)), &big_a * &big_b);
        prop_assert_eq!(big(a.round(scale)), big_a.with_scale_round(scale.into(), RoundingMode::HalfUp));
    }

    #[test]
    fn floats_read_back_exactly(bits: u64) {
        let value = f64::from_bits(bits);
        prop_assume!(!value.is_nan());
        prop_assert_eq!(float::parse::<f64>(&float_text(value)).unwrap().to_bits(), bits);
    }

    #[test]
    fn no_binary_input_panics(words in prop::collection::vec(prop_oneof![0..4u16, any::<u16>()], 0..8)) {
        let bytes: Vec<u8> = words.into_iter().flat_map(u16::to_be_bytes).collect();
        if let Err(error) = receive(&bytes, &Type::NUMERIC) {
            prop_assert!(["08P01", "22P03"].contains(&error.state.code()));
        }
    }
}
