//! Encodes results straight into a connection's buffer, no faster than the client reads.

use arrow::array::{Array, RecordBatch};
use arrow::buffer::NullBuffer;
use bytes::BufMut;
use futures::TryStreamExt;
use lakegate_sql::bind::OutputColumn;
use lakegate_sql::types::Type;
use lakegate_sql::values::{self, Encoder, Format};
use lakegate_sql::{Context, Error, Result, error};
use pgwire::messages::copy::{CopyDone, CopyOutResponse};

use super::output::{Output, with_length};
use crate::copy::{BINARY_HEADER, BINARY_TRAILER, CopyFormat};
use crate::session::Rows;

/// Less than this waits for further rows, so that a small result leaves in one packet.
const WORTH_SENDING_BYTES: usize = 8 << 10;

/// The encoders of one batch.
struct Cells<'a>(Vec<(Option<NullBuffer>, Encoder<'a>)>);

impl Output {
    /// Sends DataRow messages, and says how many.
    pub(super) async fn data_rows(
        &mut self,
        rows: Rows,
        formats: &[Format],
        context: &Context,
    ) -> Result<u64> {
        self.stream(b'D', rows, formats, context, |cells, row, out| cells.write_counted(row, out))
            .await
    }

    /// Sends all of a `COPY` but its tag, and says how many rows it had.
    pub(super) async fn copy_out(
        &mut self,
        rows: Rows,
        format: &CopyFormat,
        context: &Context,
    ) -> Result<u64> {
        let (width, binary) = (rows.columns.len(), matches!(format, CopyFormat::Binary));
        self.send(CopyOutResponse::new(binary.into(), width as i16, vec![binary.into(); width]));
        let count = match format {
            CopyFormat::Binary => {
                // ADBC expects the header and the first row in one message, as PostgreSQL sends them.
                let mut header = BINARY_HEADER;
                let write = |cells: &Cells<'_>, row, out: &mut Vec<u8>| {
                    out.put_slice(std::mem::take(&mut header));
                    cells.write_counted(row, out)
                };
                let count =
                    self.stream(b'd', rows, &vec![Format::Binary; width], context, write).await?;
                self.send_with(b'd', |out| {
                    out.extend(header.iter().chain(BINARY_TRAILER));
                    Ok(())
                })?;
                count
            }
            CopyFormat::Delimited(format) => {
                if format.header {
                    self.send_with(b'd', |out| {
                        let mut header = Vec::new();
                        format.write_header(&rows.columns, &mut header);
                        out.extend(
                            String::from_utf8_lossy(&header).replace('\0', "\u{fffd}").bytes(),
                        );
                        Ok(())
                    })?;
                }
                let types = rows.columns.iter().map(|column| &column.ty).enumerate();
                let harmless: Vec<_> = types.map(|(n, ty)| format.is_harmless(n, ty)).collect();
                let write = |cells: &Cells<'_>, row, out: &mut Vec<u8>| {
                    for (index, encoder) in cells.of_row(row).enumerate() {
                        let write = encoder.map(|encode| |out: &mut Vec<u8>| encode(row, out));
                        format.write_field(index, harmless[index], write, out)?;
                    }
                    out.push(b'\n');
                    Ok(())
                };
                self.stream(b'd', rows, &vec![Format::Text; width], context, write).await?
            }
        };
        self.send(CopyDone::new());
        Ok(count)
    }

    /// Sends a message of type `tag` for each row.
    async fn stream(
        &mut self,
        tag: u8,
        mut rows: Rows,
        formats: &[Format],
        context: &Context,
        mut write: impl FnMut(&Cells<'_>, usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<u64> {
        let mut count = 0;
        while let Some(batch) = rows.batches.try_next().await? {
            let cells = Cells::new(&batch, &rows.columns, formats, context)?;
            for row in 0..batch.num_rows() {
                self.send_with(tag, |out| write(&cells, row, out))?;
                if self.is_full() {
                    self.flush().await?;
                    // A client that keeps up would otherwise hold this thread against all others.
                    tokio::task::yield_now().await;
                }
            }
            count += batch.num_rows() as u64;
            if self.pending() >= WORTH_SENDING_BYTES {
                self.flush().await?;
            }
        }
        Ok(count)
    }
}

/// An encoder that refuses a NUL in text. Files may hold one, but PostgreSQL never sends one, so
/// clients take it for the end of the value.
fn checked_encoder<'a>(
    array: &'a dyn Array,
    column: &'a OutputColumn,
    format: Format,
    context: &'a Context,
) -> Result<Encoder<'a>> {
    let OutputColumn { name, ty, .. } = column;
    let encode = values::encoder(array, ty, format, context)?;
    if !holds_text(ty) {
        return Ok(encode);
    }
    // The binary forms of these have zeros of their own, so their text is looked at.
    let is_composite = matches!(ty, Type::Array(_) | Type::Record(_));
    let text = (format == Format::Binary && is_composite)
        .then(|| values::encoder(array, ty, Format::Text, context))
        .transpose()?;
    Ok(Box::new(move |row, out| {
        let start = out.len();
        text.as_ref().unwrap_or(&encode)(row, out)?;
        if out[start..].contains(&0) {
            let hint = "Remove it with regexp_replace(value, '\\x00', '', 'g').";
            return Err(error!(
                CharacterNotInRepertoire,
                "a value of column \"{name}\" holds a NUL character"
            )
            .with_hint(hint));
        }
        if text.is_some() {
            out.truncate(start);
            encode(row, out)?;
        }
        Ok(())
    }))
}

fn holds_text(ty: &Type) -> bool {
    match ty.innermost() {
        Type::Record(fields) => fields.iter().any(|(_, ty)| holds_text(ty)),
        scalar => {
            matches!(scalar, Type::Text | Type::Varchar | Type::Bpchar | Type::Name | Type::Json)
        }
    }
}

impl<'a> Cells<'a> {
    fn new(
        batch: &'a RecordBatch,
        columns: &'a [OutputColumn],
        formats: &[Format],
        context: &'a Context,
    ) -> Result<Self> {
        if batch.num_columns() < columns.len() {
            return Err(Error::internal("a result lacks columns"));
        }
        let mut cells = Vec::with_capacity(columns.len());
        for ((array, column), format) in batch.columns().iter().zip(columns).zip(formats) {
            let encoder = checked_encoder(array.as_ref(), column, *format, context)?;
            cells.push((array.logical_nulls(), encoder));
        }
        Ok(Self(cells))
    }

    /// Each column's encoder, or `None` where the row is NULL.
    fn of_row(&self, row: usize) -> impl Iterator<Item = Option<&Encoder<'a>>> {
        self.0.iter().map(move |(nulls, encoder)| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(encoder)
        })
    }

    /// Appends the number of columns, then each value after its length.
    fn write_counted(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&(self.0.len() as u16).to_be_bytes());
        for encoder in self.of_row(row) {
            match encoder {
                Some(encode) => with_length(out, 0, |out| encode(row, out))?,
                None => out.extend_from_slice(&(-1_i32).to_be_bytes()),
            }
        }
        Ok(())
    }
}
