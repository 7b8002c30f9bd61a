//! TLS for AMQP and HTTP, client certificates, reloading, and IPv6.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;
use warrenmq::wire::method::*;
use warrenmq::wire::{Frame, PROTOCOL_HEADER, write_content};

use crate::management::{GUEST, add_user, converse, dial, status};
use crate::support::{Broker, Options, durable_queue, table};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate().unwrap();
        (parameters.signed_by(&key, &self.0).unwrap(), key)
    }

    fn equip_broker(&self, folder: &TempDir) {
        let (certificate, key) = self.issue("localhost");
        for (name, text) in
            [("chain", certificate.pem()), ("key", key.serialize_pem()), ("ca", self.0.pem())]
        {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
    }

    fn start_broker(&self, more_settings: &str) -> (Broker, TempDir) {
        let folder = TempDir::new().unwrap();
        self.equip_broker(&folder);
        let path = folder.path().display();
        let config = format!(
            "[tls]\nlisten = ['127.0.0.1:0']\nhttp_listen = ['127.0.0.1:0']\n\
             certificate = '{path}/chain'\nkey = '{path}/key'\nclient_ca = '{path}/ca'\n{more_settings}"
        );
        (Options::shards(2).config(config).start(), folder)
    }

    /// Trusts this authority alone.
    fn dial(&self, address: SocketAddr, identity: Option<(rcgen::Certificate, KeyPair)>) -> Client {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.unwrap().with_root_certificates(roots);
        let config = match identity {
            Some((certificate, key)) => {
                let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
                builder.with_client_auth_cert(vec![certificate.into()], key).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
        Client(StreamOwned::new(session.unwrap(), dial(address)))
    }

    fn reaches_both(&self, broker: &Broker) -> [bool; 2] {
        let reply =
            converse(self.dial(broker.address("https"), None).0, "GET /api/whoami", &[GUEST]);
        let client = self.dial(broker.address("amqps"), None).log_in("PLAIN");
        [client.is_ok(), reply.starts_with("HTTP/1.1 200")]
    }
}

struct Client(StreamOwned<ClientConnection, TcpStream>);

impl Client {
    /// Opens channel 1.
    fn log_in(mut self, mechanism: &str) -> io::Result<Self> {
        let (mut out, response) = (PROTOCOL_HEADER.to_vec(), LongString(b"\0guest\0guest"));
        ConnectionStartOk { mechanism, response, ..Default::default() }.encode(0, &mut out);
        ConnectionTuneOk::default().encode(0, &mut out);
        ConnectionOpen { virtual_host: "/", ..Default::default() }.encode(0, &mut out);
        ChannelOpen::default().encode(1, &mut out);
        self.0.write_all(&out)?;
        self.read_until("channel.open-ok").map(|()| self)
    }

    fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut frame = Vec::new();
        while let missing @ 1.. = Frame::missing_bytes(&frame) {
            frame.resize(frame.len() + missing, 0);
            let start = frame.len() - missing;
            self.0.read_exact(&mut frame[start..])?;
        }
        Ok(Frame::parse(&frame, usize::MAX).unwrap().unwrap().payload.into())
    }

    fn read_until(&mut self, wanted: &str) -> io::Result<()> {
        loop {
            match Method::decode(&self.read_frame()?).unwrap().name() {
                name if name == wanted => return Ok(()),
                "connection.close" => return Err(io::Error::other("refused")),
                _ => {}
            }
        }
    }

    /// A body of many TLS records goes there and back.
    fn assert_echoes(&mut self) {
        let (mut out, body) = (Vec::new(), Vec::from_iter((0..100_000).map(|it| it as u8)));
        durable_queue("q", table! {}).encode(1, &mut out);
        BasicPublish { routing_key: b"q", ..Default::default() }.encode(1, &mut out);
        write_content(&mut out, 1, &[0, 0], &body, 131_072);
        BasicGet { queue: "q", no_ack: true, ..Default::default() }.encode(1, &mut out);
        self.0.write_all(&out).unwrap();
        self.read_until("basic.get-ok").unwrap();
        let [_header, received] = [(); 2].map(|()| self.read_frame().unwrap());
        assert!(received == body);
    }
}

#[test]
fn a_reload_serves_the_new_certificate_and_drops_nobody() {
    let (old, new) = (Authority::new(), Authority::new());
    let (broker, folder) = old.start_broker("");
    let mut client = old.dial(broker.address("amqps"), None).log_in("PLAIN").unwrap();
    client.assert_echoes();

    std::fs::write(folder.path().join("key"), "half written").unwrap();
    broker.signal(Signal::HUP);
    broker.wait_for_log("the old certificates stay in use");
    assert_eq!([&old, &new].map(|it| it.reaches_both(&broker)), [[true; 2], [false; 2]]);

    new.equip_broker(&folder);
    broker.signal(Signal::HUP);
    broker.wait_for_log("certificates reloaded");
    assert_eq!([&old, &new].map(|it| it.reaches_both(&broker)), [[false; 2], [true; 2]]);
    client.assert_echoes();

    let check = |span| format!("/api/health/checks/certificate-expiration/{span}");
    let ask = |span| status(&broker.api(), "GET", &check(span), serde_json::Value::Null);
    assert_eq!(["1/days", "5000/years"].map(ask), [200, 503]);
}

#[test]
fn external_logs_in_the_user_that_a_trusted_certificate_names() {
    let authority = Authority::new();
    let (broker, _folder) = authority.start_broker("");
    add_user(&broker.api(), "ann", "");
    let log_in = |identity| authority.dial(broker.address("amqps"), identity).log_in("EXTERNAL");
    for identity in [None, Some(authority.issue("nobody")), Some(Authority::new().issue("ann"))] {
        assert!(log_in(identity).is_err());
    }
    let mut client = log_in(Some(authority.issue("ann"))).unwrap();
    client.assert_echoes();
    assert_eq!(
        broker.api().get("/api/connections?columns=user,ssl,auth_mechanism"),
        serde_json::json!([{"user": "ann", "ssl": true, "auth_mechanism": "EXTERNAL"}])
    );
}

#[test]
fn a_required_client_certificate_is_required_on_both_listeners() {
    let authority = Authority::new();
    let (broker, _folder) = authority.start_broker("require_client_certificate = true");
    assert_eq!(authority.reaches_both(&broker), [false; 2]);
    let client = authority.dial(broker.address("amqps"), Some(authority.issue("anybody")));
    client.log_in("PLAIN").unwrap().assert_echoes();
}

#[test]
fn both_protocols_are_served_over_ipv6() {
    if TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("this host's loopback has no IPv6");
    }
    let flags = ["--http-listen", "[::1]:0"].map(String::from).into();
    let broker = Options { listen: "[::1]:0".into(), flags, ..Options::shards(1) }.start();
    let _connection = broker.connect();
    let http = broker.wait_for_log("listening")["address"].as_str().unwrap().parse().unwrap();
    let reply = converse(dial(http), "GET /api/connections?columns=peer_host", &[GUEST]);
    assert!(http.is_ipv6() && reply.contains(r#"[{"peer_host":"::1"}]"#), "{reply}");
}
