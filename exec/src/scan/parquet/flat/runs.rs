//! Parquet's hybrid of repeated and bit-packed integers, which holds levels and dictionary indexes.

use bytes::Bytes;

/// A decoder of one page's integers.
pub(super) struct Runs {
    bytes: Bytes,
    /// The bits of each integer.
    width: usize,
    /// Where the next run starts.
    next: usize,
    run: Run,
    /// The integers that are left of `run`.
    left: usize,
}

enum Run {
    Repeated(u32),
    Packed { bit: usize },
}

impl Runs {
    pub(super) fn new(bytes: Bytes, width: u8) -> Option<Self> {
        let (width, run) = (width.into(), Run::Repeated(0));
        (width <= 32).then_some(Self { bytes, width, next: 0, run, left: 0 })
    }

    /// Appends the next `count` integers, unless the bytes end first.
    pub(super) fn read(&mut self, mut count: usize, out: &mut Vec<u32>) -> Option<()> {
        while count > 0 {
            if self.left == 0 {
                self.start_run()?;
            }
            let taken = count.min(self.left);
            match &mut self.run {
                Run::Repeated(value) => out.resize(out.len() + taken, *value),
                Run::Packed { bit } => {
                    unpack(&self.bytes, *bit, self.width, taken, out)?;
                    *bit += taken * self.width;
                }
            }
            self.left -= taken;
            count -= taken;
        }
        Some(())
    }

    fn start_run(&mut self) -> Option<()> {
        let header = self.varint()?;
        let (count, start) = (header as usize >> 1, self.next);
        if header & 1 == 1 {
            (self.run, self.left) = (Run::Packed { bit: 8 * start }, 8 * count);
            self.next += count * self.width;
        } else {
            self.next += self.width.div_ceil(8);
            let value = word(self.bytes.get(start..self.next)?);
            (self.run, self.left) = (Run::Repeated(value as u32), count);
        }
        (count > 0).then_some(())
    }

    fn varint(&mut self) -> Option<u32> {
        let mut value = 0_u64;
        for shift in (0..u32::BITS).step_by(7) {
            let byte = *self.bytes.get(self.next)?;
            self.next += 1;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return value.try_into().ok();
            }
        }
        None
    }
}

fn unpack(bytes: &[u8], bit: usize, width: usize, count: usize, out: &mut Vec<u32>) -> Option<()> {
    if bit + count * width > 8 * bytes.len() {
        return None;
    }
    let (start, mask) = (out.len(), (1 << width) - 1);
    out.resize(start + count, 0);
    let out = &mut out[start..];
    let mut done = 0;
    // Eight integers take `width` bytes, so each lies at the same place in its eight.
    let places: [_; 8] = std::array::from_fn(|index| bit % 8 + index * width);
    for eight in out.as_chunks_mut::<8>().0 {
        let Some(window) = bytes[(bit + done * width) / 8..].first_chunk::<40>() else { break };
        *eight = places.map(|at| ((word(&window[at / 8 % 32..]) >> (at % 8)) & mask) as u32);
        done += 8;
    }
    for (index, value) in out.iter_mut().enumerate().skip(done) {
        let at = bit + index * width;
        *value = ((word(&bytes[at / 8..]) >> (at % 8)) & mask) as u32;
    }
    Some(())
}

/// The first eight bytes, or as many as there are, with the first the least significant.
#[inline]
fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(whole) => u64::from_le_bytes(*whole),
        None => bytes.iter().rev().fold(0, |word, &byte| (word << 8) | u64::from(byte)),
    }
}
