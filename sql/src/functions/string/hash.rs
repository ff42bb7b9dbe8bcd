//! Digests, and `hashtext`, by which people draw repeatable samples.

use md5::Md5;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use crate::registry::Registry;
use crate::registry::native::{Bytea, Int4, Text};

pub(super) fn register(registry: &mut Registry) {
    registry.scalar::<(Text,), Text>("md5", |_, (text,)| Ok(hex::encode(Md5::digest(text)).into()));
    registry
        .scalar::<(Bytea,), Text>("md5", |_, (bytes,)| Ok(hex::encode(Md5::digest(bytes)).into()));
    for (name, digest) in [
        ("sha224", digest::<Sha224> as fn(&[u8]) -> Vec<u8>),
        ("sha256", digest::<Sha256>),
        ("sha384", digest::<Sha384>),
        ("sha512", digest::<Sha512>),
    ] {
        registry.scalar::<(Bytea,), Bytea>(name, move |_, (bytes,)| Ok(digest(bytes).into()));
    }
    registry
        .scalar::<(Text,), Int4>("hashtext", |_, (text,)| Ok(hash(text.as_bytes()).cast_signed()));
}

fn digest<D: Digest>(bytes: &[u8]) -> Vec<u8> {
    D::digest(bytes).to_vec()
}

/// Bob Jenkins's lookup3, as PostgreSQL seeds it.
fn hash(bytes: &[u8]) -> u32 {
    let mut state = [(0x9e37_79b9_u32 + 3_923_095).wrapping_add(bytes.len() as u32); 3];
    let (blocks, rest) = bytes.as_chunks::<12>();
    for block in blocks {
        absorb(&mut state, block);
        for (step, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
            let [changed, next, last] = [step % 3, (step + 1) % 3, (step + 2) % 3];
            state[changed] =
                state[changed].wrapping_sub(state[last]) ^ state[last].rotate_left(turn);
            state[last] = state[last].wrapping_add(state[next]);
        }
    }
    // The lowest byte of the last word stays empty.
    let mut block = [0; 12];
    for (index, byte) in rest.iter().enumerate() {
        block[index + index / 8] = *byte;
    }
    absorb(&mut state, &block);
    for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (changed, other) = ((step + 2) % 3, state[(step + 1) % 3]);
        state[changed] = (state[changed] ^ other).wrapping_sub(other.rotate_left(turn));
    }
    state[2]
}

fn absorb(state: &mut [u32; 3], block: &[u8; 12]) {
    for (word, bytes) in state.iter_mut().zip(block.as_chunks().0) {
        *word = word.wrapping_add(u32::from_le_bytes(*bytes));
    }
}
