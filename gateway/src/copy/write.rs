//! Writes the text and CSV formats of `COPY ... TO STDOUT`.

use lakegate_sql::Result;
use lakegate_sql::bind::OutputColumn;
use lakegate_sql::types::Type;

use super::{Delimited, Quoting};

impl Delimited {
    pub(crate) fn write_header(&self, columns: &[OutputColumn], out: &mut Vec<u8>) {
        for (index, column) in columns.iter().enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            let start = out.len();
            out.extend_from_slice(column.name.as_bytes());
            self.protect(start, false, out);
        }
        out.push(b'\n');
    }

    /// Whether a column's text is certain to need neither quotes nor escapes.
    pub(crate) fn is_harmless(&self, index: usize, ty: &Type) -> bool {
        use Type::{Bool, Date, Float4, Float8, Int2, Int4, Int8, Numeric};
        let may_occur = |byte: u8| byte.is_ascii_alphanumeric() || b" +-./".contains(&byte);
        let may_be_null = !self.null.is_empty() && self.null.bytes().all(may_occur);
        let is_quoted = |csv: &Quoting| csv.forced[index] || may_occur(csv.quote) || may_be_null;
        matches!(ty, Bool | Date | Float4 | Float8 | Int2 | Int4 | Int8 | Numeric(_))
            && !may_occur(self.delimiter)
            && !self.csv.as_ref().is_some_and(is_quoted)
    }

    /// Appends a column's text, or NULL if there is nothing to write it, after a delimiter unless
    /// it is the first.
    #[inline]
    pub(crate) fn write_field(
        &self,
        index: usize,
        is_harmless: bool,
        write: Option<impl FnOnce(&mut Vec<u8>) -> Result<()>>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if index > 0 {
            out.push(self.delimiter);
        }
        let start = out.len();
        match write {
            Some(write) if is_harmless => write(out)?,
            Some(write) => {
                write(out)?;
                self.protect(start, self.csv.as_ref().is_some_and(|csv| csv.forced[index]), out);
            }
            None => out.extend_from_slice(self.null.as_bytes()),
        }
        Ok(())
    }

    /// Quotes or escapes `out[start..]`, if it needs that.
    fn protect(&self, start: usize, forced: bool, out: &mut Vec<u8>) {
        let Some(Quoting { quote, escape, forced: columns }) = &self.csv else {
            return self.escape(start, out);
        };
        let text = &out[start..];
        let is_special = |byte: &u8| [self.delimiter, *quote, b'\r', b'\n'].contains(byte);
        let ends_the_data = columns.len() == 1 && text == b"\\.";
        if forced || ends_the_data || text == self.null.as_bytes() || text.iter().any(is_special) {
            let text = out.split_off(start);
            out.push(*quote);
            for byte in text {
                out.extend((byte == *quote || byte == *escape).then_some(*escape));
                out.push(byte);
            }
            out.push(*quote);
        }
    }

    fn escape(&self, start: usize, out: &mut Vec<u8>) {
        let is_special = |byte: u8| matches!(byte, 8..=13 | b'\\') | (byte == self.delimiter);
        // Without an early exit, the loop is vectorised.
        if !out[start..].iter().fold(false, |any, &byte| any | is_special(byte)) {
            return;
        }
        for byte in out.split_off(start) {
            out.extend(is_special(byte).then_some(b'\\'));
            out.push(if let 8..=13 = byte { b"btnvfr"[usize::from(byte - 8)] } else { byte });
        }
    }
}
