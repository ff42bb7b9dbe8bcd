//! Copies a footer, leaving out what the parquet crate would refuse or misread.
//!
//! A footer is in Thrift's compact protocol. The numbers of fields are those of `parquet.thrift`.

use std::borrow::Cow;

/// The crate counts row groups in 16 bits.
const MOST_GROUPS: usize = i16::MAX as usize;
/// Real footers nest less than ten deep.
const DEEPEST: usize = 32;

// Thrift's types.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

/// The physical types `BYTE_ARRAY` and `FIXED_LEN_BYTE_ARRAY`.
const BYTE_ARRAYS: [i64; 2] = [6, 7];
/// The converted type `INTERVAL`.
const INTERVAL: i64 = 21;

/// What a footer is to show its intervals as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intervals {
    /// As what they are.
    Declared,
    /// As their twelve bytes, since Arrow's decoder would drop the months.
    Bytes,
}

/// The structs that are looked into.
#[derive(Clone, Copy)]
enum Struct {
    File,
    SchemaElement,
    RowGroup,
    /// These three have the index of their column.
    Chunk(usize),
    ChunkMetadata(usize),
    Statistics(usize),
    /// Statistics whose bounds are left out.
    Counts,
}

/// The copy of a footer.
#[derive(Default)]
pub(super) struct Mended {
    bytes: Vec<u8>,
    /// Where the list of row groups starts in `bytes`.
    list: usize,
    /// Where each row group starts, and the last ends.
    groups: Vec<usize>,
    pub(super) is_encrypted: bool,
}

struct Copier<'a> {
    rest: &'a [u8],
    out: Mended,
    intervals: Intervals,
    /// Whether each column holds strings, whose bounds nobody takes for values.
    are_strings: Vec<bool>,
}

impl Mended {
    /// `None` if the footer is damaged.
    pub(super) fn new(footer: &[u8], intervals: Intervals) -> Option<Self> {
        let out = Self { bytes: Vec::with_capacity(footer.len()), ..Self::default() };
        let mut copier = Copier { rest: footer, out, intervals, are_strings: Vec::new() };
        copier.copy(Struct::File)?;
        Some(copier.out)
    }

    /// Footers that share the row groups among them, in order. There is at least one.
    pub(super) fn parts(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let count = self.groups.len().saturating_sub(1);
        (0..count.max(1)).step_by(MOST_GROUPS).map(move |first| {
            if count <= MOST_GROUPS {
                return Cow::Borrowed(self.bytes.as_slice());
            }
            let end = count.min(first + MOST_GROUPS);
            let mut part = self.bytes[..self.list].to_vec();
            part.push(0xf0 | STRUCT);
            put_unsigned((end - first) as u64, &mut part);
            part.extend(&self.bytes[self.groups[first]..self.groups[end]]);
            part.extend(&self.bytes[self.groups[count]..]);
            Cow::Owned(part)
        })
    }
}

impl Copier<'_> {
    fn copy(&mut self, what: Struct) -> Option<()> {
        let (start, copy_start) = (self.rest, self.out.bytes.len());
        let (mut read, mut written, mut is_string) = (0, 0, None);
        while let Some((id, ty)) = self.field(read)? {
            read = id;
            let is_kept = match (what, id, ty) {
                (Struct::File, 8, _) => {
                    self.out.is_encrypted = true;
                    true
                }
                (Struct::SchemaElement, 1, I32) => {
                    is_string = Some(BYTE_ARRAYS.contains(&self.peek()?));
                    true
                }
                (Struct::SchemaElement, 6, I32) => {
                    self.intervals == Intervals::Declared || self.peek()? != INTERVAL
                }
                // A precision makes it a decimal.
                (Struct::SchemaElement, 8, I32) if self.peek()? > 0 => {
                    is_string = is_string.map(|_| false);
                    true
                }
                // Only encryption needs the ordinal, and it overflows.
                (Struct::RowGroup, 7, _) => false,
                // Some writers give a dictionary offset of 0 to mean none.
                (Struct::ChunkMetadata(_), 11, I64) => self.peek()? > 0,
                // Dremio has a list of its own where the length of a Bloom filter now stands.
                (Struct::ChunkMetadata(_), 15, ty) => ty == I32,
                // Bounds answer `min` and `max`, so these must go if they are not exact.
                (Struct::Statistics(column), 7 | 8, FALSE)
                    if self.are_strings.get(column) != Some(&true) =>
                {
                    self.rest = start;
                    self.out.bytes.truncate(copy_start);
                    return self.copy(Struct::Counts);
                }
                (Struct::Counts, id, _) => matches!(id, 3 | 4),
                _ => true,
            };
            if is_kept {
                put_field(written, id, ty, &mut self.out.bytes);
                written = id;
                self.copy_value(what, id, ty)?;
            } else {
                self.skip(ty, 0)?;
            }
        }
        self.are_strings.extend(is_string);
        self.out.bytes.push(0);
        Some(())
    }

    fn copy_value(&mut self, within: Struct, id: i64, ty: u8) -> Option<()> {
        match (within, id, ty) {
            (Struct::File, 2, LIST) => self.copy_list(|_| Struct::SchemaElement),
            (Struct::File, 4, LIST) => {
                (self.out.list, self.out.groups) = (self.out.bytes.len(), Vec::new());
                self.copy_list(|_| Struct::RowGroup)?;
                self.out.groups.push(self.out.bytes.len());
                Some(())
            }
            (Struct::RowGroup, 1, LIST) => self.copy_list(Struct::Chunk),
            (Struct::Chunk(column), 3, STRUCT) => self.copy(Struct::ChunkMetadata(column)),
            (Struct::ChunkMetadata(column), 12, STRUCT) => self.copy(Struct::Statistics(column)),
            _ => self.verbatim(|copier| copier.skip(ty, 0)),
        }
    }

    fn copy_list(&mut self, item: fn(usize) -> Struct) -> Option<()> {
        let (length, _) = self.verbatim(Self::list)?;
        (0..length).map(item).try_for_each(|item| {
            if let Struct::RowGroup = item {
                self.out.groups.push(self.out.bytes.len());
            }
            self.copy(item)
        })
    }

    /// Copies the bytes that `read` consumes.
    fn verbatim<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.rest;
        let value = read(self)?;
        self.out.bytes.extend_from_slice(&start[..start.len() - self.rest.len()]);
        Some(value)
    }

    /// Passes a field's value.
    fn skip(&mut self, ty: u8, depth: usize) -> Option<()> {
        let length = match ty {
            _ if depth > DEEPEST => return None,
            TRUE | FALSE => 0,
            BYTE => 1,
            I16 | I32 | I64 => self.unsigned().map(|_| 0)?,
            DOUBLE => 8,
            BINARY => usize::try_from(self.unsigned()?).ok()?,
            LIST | SET => {
                // Outside a field's header, a boolean takes a byte.
                let (length, item) = self.list()?;
                return (0..length).try_for_each(|_| self.skip(item.max(BYTE), depth + 1));
            }
            STRUCT => {
                while let Some((_, ty)) = self.field(0)? {
                    self.skip(ty, depth + 1)?;
                }
                0
            }
            _ => return None,
        };
        self.rest.split_off(..length).map(drop)
    }

    /// The number and type of the field after the one numbered `last`, if its struct has another.
    fn field(&mut self, last: i64) -> Option<Option<(i64, u8)>> {
        let header = *self.rest.split_off_first()?;
        Some(match (header >> 4, header & 15) {
            (_, 0) => None,
            (0, ty) => Some((i16::try_from(self.signed()?).ok()?.into(), ty)),
            (step, ty) => Some((last + i64::from(step), ty)),
        })
    }

    /// A list's length, and the type of its items.
    fn list(&mut self) -> Option<(usize, u8)> {
        let header = *self.rest.split_off_first()?;
        let length = match header >> 4 {
            15 => usize::try_from(self.unsigned()?).ok()?,
            short => short.into(),
        };
        Some((length, header & 15))
    }

    fn peek(&mut self) -> Option<i64> {
        let start = self.rest;
        let value = self.signed();
        self.rest = start;
        value
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn unsigned(&mut self) -> Option<u64> {
        let length = self.rest.iter().take(10).position(|byte| *byte < 0x80)? + 1;
        let bytes = self.rest.split_off(..length)?;
        Some(bytes.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }
}

fn put_field(last: i64, id: i64, ty: u8, out: &mut Vec<u8>) {
    if let step @ 1..=15 = id - last {
        return out.push((step as u8) << 4 | ty);
    }
    out.push(ty);
    put_unsigned(((id << 1) ^ (id >> 63)).cast_unsigned(), out);
}

fn put_unsigned(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
