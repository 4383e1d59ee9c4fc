//! Stands in for the providers' own hosts. A process that is given it as its proxy can reach nothing else.

use std::process::Command;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_native_tls::native_tls::{Identity, TlsAcceptor};

use super::{Receiver, Rig, services};

/// The first line of each request to the proxy.
pub struct Outside(Arc<Mutex<Vec<String>>>);

impl Outside {
    /// Every host leads to `receiver`. Its certificate is good for these, and the rig's processes trust it.
    pub async fn start(rig: &mut Rig, hosts: &[&str], receiver: &Receiver) -> Self {
        let [certificate, key] = ["outside.crt", "outside.key"].map(|name| rig.dir.path().join(name));
        let names = Vec::from_iter(hosts.iter().map(|host| format!("DNS:{host}"))).join(",");
        let arguments =
            format!("req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=outside -addext subjectAltName={names}");
        services::run(
            Command::new("openssl").args(arguments.split(' ')).arg("-out").arg(&certificate).arg("-keyout").arg(&key),
        );
        let identity =
            Identity::from_pkcs8(&std::fs::read(&certificate).unwrap(), &std::fs::read(key).unwrap()).unwrap();
        let acceptor = tokio_native_tls::TlsAcceptor::from(TlsAcceptor::new(identity).unwrap());
        let (listener, asked) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
        rig.set("ALL_PROXY", &format!("http://{}", listener.local_addr().unwrap()));
        rig.set("SSL_CERT_FILE", certificate.to_str().unwrap());
        let (target, log) = (receiver.url.replace("http://", ""), asked.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (acceptor, target, log) = (acceptor.clone(), target.clone(), log.clone());
                tokio::spawn(async move {
                    let (mut client, mut head) = (BufReader::new(client), String::new());
                    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.ok()? > 0 {}
                    log.lock().unwrap().push(head.split(" HTTP/").next()?.to_owned());
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
                    let (mut client, mut server) =
                        (acceptor.accept(client).await.ok()?, TcpStream::connect(target).await.ok()?);
                    tokio::io::copy_bidirectional(&mut client, &mut server).await.ok()
                });
            }
        });
        Self(asked)
    }

    pub fn asked(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
