//! Calls to a metastore: unframed binary Thrift with no login.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bucketry_layout::refuse;
use parking_lot::Mutex;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol,
};

use super::value::{Struct, Value};
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 9083;
const CONNECT: Duration = Duration::from_secs(4);
const GREETING: Duration = Duration::from_secs(15);
/// Spark's own limit for a call.
const CALL: Duration = Duration::from_secs(600);

const NEEDS_LOGIN: &str = "it does not answer plain Thrift. It may ask for a Kerberos (SASL) login or for TLS, which \
                           Bucketry does not support. Use a metastore that needs neither, or reach the table by its path";

pub struct Client {
    /// As it is stored and shown.
    pub address: String,
    servers: Vec<String>,
    connection: Mutex<Option<BufReader<TcpStream>>>,
}

/// A call's result, in field 0, or the exception that it declares under another id.
pub struct Reply<'a> {
    client: &'a Client,
    fields: Struct,
}

impl Reply<'_> {
    pub fn value(self) -> Result<Struct> {
        match self.fields.first_id() {
            Some(id @ 1..) => Err(self.client.error(self.fields.part(id).text(1))),
            _ => Ok(self.fields),
        }
    }

    /// `None` if the call threw the exception with this id.
    pub fn unless(self, exception: i16) -> Result<Option<Struct>> {
        (self.fields.first_id() != Some(exception)).then(|| self.value()).transpose()
    }
}

impl Client {
    /// Takes `thrift://host:port`, or several with commas between. It connects at the first call.
    pub fn new(address: &str) -> Result<Self> {
        let server = |text: &str| {
            let server = text.trim().strip_prefix("thrift://")?.trim_end_matches('/');
            let is_plain =
                !server.is_empty() && server.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c));
            let has_port = server.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
            is_plain.then(|| if has_port { server.to_owned() } else { format!("{server}:{DEFAULT_PORT}") })
        };
        // The message leaves the address out, since a wrong one may hold a password.
        let Some(servers) = address.split(',').map(server).collect() else {
            refuse!("--metastore takes thrift://HOST:PORT, with no user or password")
        };
        Ok(Self { address: address.to_owned(), servers, connection: Mutex::default() })
    }

    fn error(&self, cause: impl ToString) -> Error {
        Error::Metastore { address: self.address.clone(), cause: cause.to_string() }
    }

    pub fn call<const N: usize>(&self, method: &str, arguments: [Value; N]) -> Result<Reply<'_>> {
        let (mut connection, arguments) = (self.connection.lock(), Struct::of(arguments));
        // A server closes idle connections. One that was kept shows whether it is alive before it carries a change.
        let mut stream = match connection.take().filter(is_open) {
            Some(stream) => stream,
            None => self.connect().map_err(|cause| self.error(cause))?,
        };
        let fields = exchange(&mut stream, method, &arguments).map_err(|cause| self.error(cause))?;
        *connection = Some(stream);
        Ok(Reply { client: self, fields })
    }

    fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let mut outcome = Err(ErrorKind::NotFound.into());
        for server in &self.servers {
            let open = |mut addresses: std::vec::IntoIter<_>| {
                let first = TcpStream::connect_timeout(&addresses.next().ok_or(ErrorKind::NotFound)?, CONNECT);
                addresses.fold(first, |known, next| known.or_else(|_| TcpStream::connect_timeout(&next, CONNECT)))
            };
            outcome = outcome.or_else(|_: io::Error| server.to_socket_addrs().and_then(open));
        }
        let unreachable = |cause| io::Error::other(format!("{cause}. Check --metastore, and that the server runs"));
        let mut stream = BufReader::new(outcome.map_err(unreachable)?);
        stream.get_ref().set_nodelay(true)?;
        stream.get_ref().set_read_timeout(Some(GREETING))?;
        exchange(&mut stream, "get_database", &Struct::of(["default".into()]))
            .map_err(|_| io::Error::other(NEEDS_LOGIN))?;
        stream.get_ref().set_read_timeout(Some(CALL))?;
        Ok(stream)
    }
}

fn is_open(stream: &BufReader<TcpStream>) -> bool {
    let socket = stream.get_ref();
    let is_silent = || socket.peek(&mut [0]).is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock);
    socket.set_nonblocking(true).is_ok() && is_silent() && socket.set_nonblocking(false).is_ok()
}

fn exchange(stream: &mut BufReader<TcpStream>, method: &str, arguments: &Struct) -> io::Result<Struct> {
    let told = |error: thrift::Error| match error {
        thrift::Error::Application(cause) => io::Error::other(cause.message),
        thrift::Error::Transport(cause) => io::Error::other(cause.message),
        other => io::Error::other(format!("its reply cannot be read: {other}")),
    };
    let mut request = Vec::new();
    let mut output = TBinaryOutputProtocol::new(&mut request, true);
    output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0)).map_err(told)?;
    arguments.write(&mut output).map_err(told)?;
    stream.get_mut().write_all(&request)?;
    // A socket with a time limit is interrupted whenever the process is stopped and continued.
    let is_closed = loop {
        match stream.fill_buf() {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            reply => break reply?.is_empty(),
        }
    };
    if is_closed {
        return Err(io::Error::other("it closed the connection"));
    }
    let mut input = TBinaryInputProtocol::new(stream, true);
    if input.read_message_begin().map_err(told)?.message_type == TMessageType::Exception {
        return Err(told(thrift::Error::read_application_error_from_in_protocol(&mut input).map_err(told)?.into()));
    }
    Struct::read(&mut input, 0).map_err(told)
}
