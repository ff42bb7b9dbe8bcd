//! Thrift structs as they are on the wire, with the fields that our generated types lack.
//!
//! A metastore replaces a table's entry whole. The generated types are Hive 2's, so an entry that
//! passed through them would lose what later versions added, such as the owner's type.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{
    ApplicationException, Message, TAsyncBinaryProtocol, TAsyncInputProtocol, TInputProtocol,
    TMessageIdentifier, TMessageType, TOutputProtocol, TType, ThriftException,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_util::io::InspectReader;

use crate::hive::config::Transport;

type Result<T> = std::result::Result<T, ThriftException>;

/// The type and the encoded value of each field, by its id.
#[derive(Clone, Default)]
pub(super) struct Struct(BTreeMap<i16, (TType, Bytes)>);

impl Struct {
    pub(super) fn of(message: &impl Message) -> Result<Self> {
        let mut encoded = BytesMut::new();
        message.encode(&mut TBinaryProtocol::new(&mut encoded, false))?;
        Self::parse(encoded.freeze())
    }

    fn parse(mut rest: Bytes) -> Result<Self> {
        let mut fields = BTreeMap::new();
        loop {
            let field = TBinaryProtocol::new(&mut rest, false).read_field_begin()?;
            let Some(id) = field.id.filter(|_| field.field_type != TType::Stop) else {
                return Ok(Self(fields));
            };
            let mut value = rest.clone();
            TBinaryProtocol::new(&mut rest, false).skip(field.field_type)?;
            value.truncate(value.len() - rest.len());
            fields.insert(id, (field.field_type, value));
        }
    }

    fn encode(&self) -> Bytes {
        let mut encoded = BytesMut::new();
        for (id, (kind, value)) in &self.0 {
            encoded.put_u8(*kind as u8);
            encoded.put_i16(*id);
            encoded.put_slice(value);
        }
        encoded.put_u8(TType::Stop as u8);
        encoded.freeze()
    }

    /// The fields that a generated type knows.
    pub(super) fn decode<T: Message>(&self) -> Result<T> {
        T::decode(&mut TBinaryProtocol::new(&mut self.encode(), false))
    }

    /// The ids of the fields that it has.
    pub(super) fn ids(&self) -> impl Iterator<Item = i16> {
        self.0.keys().copied()
    }

    /// The struct in a field, which is empty if there is none.
    pub(super) fn inner(&self, id: i16) -> Result<Self> {
        match self.0.get(&id) {
            Some((TType::Struct, value)) => Self::parse(value.clone()),
            _ => Ok(Self::default()),
        }
    }

    /// Gives the struct in a field, and the structs within that, the fields of `old` that they lack.
    pub(super) fn fill(&mut self, id: i16, old: &Self) -> Result<()> {
        let mut inner = self.inner(id)?;
        for (id, field) in &old.0 {
            match inner.0.get(id) {
                None => drop(inner.0.insert(*id, field.clone())),
                Some((TType::Struct, _)) => inner.fill(*id, &old.inner(*id)?)?,
                Some(_) => {}
            }
        }
        self.0.insert(id, (TType::Struct, inner.encode()));
        Ok(())
    }
}

/// Makes one call on a connection of its own, and gives its result.
pub(super) async fn call(
    (socket, transport): (SocketAddr, Transport),
    method: &'static str,
    arguments: Struct,
) -> Result<Struct> {
    let mut head = BytesMut::new();
    let identifier = TMessageIdentifier::new(method.into(), TMessageType::Call, 0);
    TBinaryProtocol::new(&mut head, false).write_message_begin(&identifier)?;
    let (arguments, is_framed) = (arguments.encode(), matches!(transport, Transport::Framed));
    let mut request = BytesMut::new();
    if is_framed {
        let length = u32::try_from(head.len() + arguments.len());
        request.put_u32(length.map_err(std::io::Error::other)?);
    }
    request.put(Buf::chain(head, arguments));

    let mut stream = BufReader::new(TcpStream::connect(socket).await?);
    stream.write_all(&request).await?;
    if is_framed {
        stream.read_u32().await?;
    }
    let reply = TAsyncBinaryProtocol::new(&mut stream).read_message_begin().await?;
    // Unframed, only reading a struct tells where it ends.
    let mut result = Vec::new();
    let copying = InspectReader::new(stream, |bytes: &[u8]| result.extend_from_slice(bytes));
    TAsyncBinaryProtocol::new(copying).skip(TType::Struct).await?;
    let result = Struct::parse(result.into())?;
    match reply.message_type {
        TMessageType::Reply => Ok(result),
        _ => Err(result.decode::<ApplicationException>()?.into()),
    }
}
