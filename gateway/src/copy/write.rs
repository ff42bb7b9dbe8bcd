//! Writes the text and CSV formats of `COPY ... TO STDOUT`.

use bytes::BufMut;
use lakegate_sql::bind::OutputColumn;

use super::{Delimited, Quoting};

impl Delimited {
    pub(crate) fn write_header(&self, columns: &[OutputColumn], out: &mut Vec<u8>) {
        for (index, column) in columns.iter().enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            self.write_text(column.name.as_bytes(), false, out);
        }
        out.push(b'\n');
    }

    /// Appends a column's value, after a delimiter unless it is the first.
    pub(crate) fn write_field(&self, index: usize, value: Option<&[u8]>, out: &mut Vec<u8>) {
        out.extend((index > 0).then_some(self.delimiter));
        match value {
            Some(text) => {
                self.write_text(text, self.csv.as_ref().is_some_and(|csv| csv.forced[index]), out);
            }
            None => out.put_slice(self.null.as_bytes()),
        }
    }

    fn write_text(&self, text: &[u8], forced: bool, out: &mut Vec<u8>) {
        let Some(Quoting { quote, escape, forced: columns }) = &self.csv else {
            return self.write_escaped(text, out);
        };
        let is_special = |byte: &u8| [self.delimiter, *quote, b'\r', b'\n'].contains(byte);
        let ends_the_data = columns.len() == 1 && text == b"\\.";
        if !(forced || ends_the_data || text == self.null.as_bytes() || text.iter().any(is_special))
        {
            return out.put_slice(text);
        }
        out.push(*quote);
        for byte in text {
            out.extend((byte == quote || byte == escape).then_some(*escape));
            out.push(*byte);
        }
        out.push(*quote);
    }

    fn write_escaped(&self, mut text: &[u8], out: &mut Vec<u8>) {
        let is_special = |byte: &u8| matches!(byte, 8..=13 | b'\\') || *byte == self.delimiter;
        while let Some(index) = text.iter().position(is_special) {
            let letter = match text[index] {
                control @ 8..=13 => b"btnvfr"[usize::from(control - 8)],
                other => other,
            };
            out.put_slice(&text[..index]);
            out.put_slice(&[b'\\', letter]);
            text = &text[index + 1..];
        }
        out.put_slice(text);
    }
}
