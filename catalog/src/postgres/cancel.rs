//! Sends cancel requests as libpq does, which waits for the server to hang up.
//!
//! The driver hangs up first, at which PgBouncer 1.18 exits. It has no other way than to be given a
//! socket, and does not tell where a connection leads. So the request goes to every address of the
//! source, and all but one ignore its key.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::future::MapOk;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryFutureExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio::time::timeout;
use tokio_postgres::config::Host;
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres::{CancelToken, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

const DEFAULT_PORT: u16 = 5432;

/// A request to stop what one connection is running.
#[derive(Clone)]
pub(super) struct CancelRequest {
    pub(super) token: CancelToken,
    pub(super) tls: MakeRustlsConnect,
    /// How long one address may take.
    pub(super) limit: Duration,
}

impl CancelRequest {
    /// Whether some address took it. Each has a task, so that none is hung up on early.
    pub(super) async fn send(&self, config: &Config) -> bool {
        let (hosts, addresses) = (config.get_hosts(), config.get_hostaddrs());
        let (ports, mut tasks) = (config.get_ports(), FuturesUnordered::new());
        for index in 0..hosts.len().max(addresses.len()) {
            let port = ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT);
            let address = addresses.get(index).map(ToString::to_string);
            let (name, place) = match (hosts.get(index), address) {
                (Some(Host::Tcp(name)), address) => (name.clone(), address.unwrap_or(name.clone())),
                (_, Some(address)) => (address.clone(), address),
                (Some(Host::Unix(folder)), None) => {
                    let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}")));
                    tasks.push(tokio::spawn(self.clone().through(socket, "localhost".to_owned())));
                    continue;
                }
                (None, None) => continue,
            };
            let found = lookup_host((place, port)).await;
            for address in found.into_iter().flatten() {
                let socket = TcpStream::connect(address);
                tasks.push(tokio::spawn(self.clone().through(socket, name.clone())));
            }
        }
        while let Some(outcome) = tasks.next().await {
            if matches!(outcome, Ok(Some(()))) {
                return true;
            }
        }
        false
    }

    async fn through<S>(
        mut self,
        socket: impl Future<Output = io::Result<S>>,
        host: String,
    ) -> Option<()>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let socket = Patient(timeout(self.limit, socket).await.ok()?.ok()?);
        let tls = MakeTlsConnect::<Patient<S>>::make_tls_connect(&mut self.tls, &host).ok()?;
        timeout(self.limit, self.token.cancel_query_raw(socket, Patient(tls))).await.ok()?.ok()
    }
}

/// A stream that, told to shut down, waits for its peer to do so. Or a maker of such TLS streams.
struct Patient<T>(T);

impl<S, T: TlsConnect<S>> TlsConnect<S> for Patient<T> {
    type Stream = Patient<T::Stream>;
    type Error = T::Error;
    type Future = MapOk<T::Future, fn(T::Stream) -> Patient<T::Stream>>;

    fn connect(self, stream: S) -> Self::Future {
        let wrap: fn(T::Stream) -> Patient<T::Stream> = Patient;
        self.0.connect(stream).map_ok(wrap)
    }
}

impl<S: TlsStream + Unpin> TlsStream for Patient<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.channel_binding()
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Patient<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Patient<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The server answers nothing, and may hang up without ending TLS.
        let _ = ready!(self.poll_read(context, &mut ReadBuf::new(&mut [0])));
        Poll::Ready(Ok(()))
    }
}
