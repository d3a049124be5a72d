//! Unix sockets, passwords and TLS.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tower_weir_redis::{ErrorKind, Redis, RedisBuilder};
use weir_tests::servers::{PATIENCE, Port, RedisServer};

use crate::count;

async fn first_count(builder: RedisBuilder) -> Result<u64, ErrorKind> {
    count(&builder.build().unwrap().with_timeout(PATIENCE), "a").await.map_err(|error| error.kind())
}

/// An authority, and one certificate from it for 127.0.0.1, which serves both ends.
struct Certificates(TempDir);

impl Certificates {
    fn issue() -> Self {
        let directory = TempDir::new().unwrap();
        let config = "[req]\ndistinguished_name=name\n[name]\n[authority]\nbasicConstraints=critical,CA:TRUE\n\
                      [leaf]\nsubjectAltName=IP:127.0.0.1\n";
        fs::write(directory.path().join("config"), config).unwrap();
        let request = "req -config config -nodes -newkey rsa:2048";
        for arguments in [
            &format!("{request} -x509 -extensions authority -subj /CN=authority -keyout ca.key -out ca.pem"),
            &format!("{request} -subj /CN=leaf -keyout leaf.key -out leaf.csr"),
            "x509 -req -sha256 -in leaf.csr -CA ca.pem -CAkey ca.key -set_serial 2 -extfile config -extensions leaf \
             -out leaf.pem",
        ] {
            let output = Command::new("openssl").args(arguments.split(' ')).current_dir(&directory).output();
            let output = output.expect("openssl, which tests/run installs");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        Self(directory)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    async fn serve(&self, port: &Port, setting: &str) -> RedisServer {
        let (port, path) = (port.number(), self.0.path().display());
        RedisServer::start_with(&[
            &format!("tls-port {port}"),
            &format!("tls-cert-file {path}/leaf.pem"),
            &format!("tls-key-file {path}/leaf.key"),
            &format!("tls-ca-cert-file {path}/ca.pem"),
            setting,
        ])
        .await
    }

    fn trusted_at(&self, port: &Port) -> RedisBuilder {
        Redis::server(format!("rediss://127.0.0.1:{}", port.number())).root_certificates(self.read("ca.pem"))
    }
}

#[tokio::test]
async fn unix_socket_works_with_a_password() {
    let server = RedisServer::start_with(&["unixsocket redis.sock", "requirepass sesame"]).await;
    let url = format!("unix://{}/redis.sock?pass=sesame", server.directory().display());
    assert_eq!(first_count(Redis::server(url)).await, Ok(1));
}

#[tokio::test]
async fn only_the_right_password_gets_in() {
    let server = RedisServer::start_with(&["requirepass p@ss/word"]).await;
    let with = |credentials| Redis::server(format!("redis://{credentials}{}", server.address()));
    assert_eq!(first_count(with("")).await, Err(ErrorKind::Unreachable));
    assert_eq!(first_count(with(":wrong@")).await, Err(ErrorKind::Unreachable));
    assert_eq!(first_count(with(":p%40ss%2Fword@")).await, Ok(1));
}

#[tokio::test]
async fn user_and_database_hold_through_a_restart() {
    let server = RedisServer::start_with(&["user shop on >sesame ~a +@scripting +incrby +select"]).await;
    let redis = Redis::open(format!("redis://shop:sesame@{}/3", server.address())).unwrap().with_timeout(PATIENCE);
    count(&redis, "a").await.unwrap();
    server.restart().await;
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
    assert_eq!(count(&redis, "b").await.unwrap_err().code(), Some("NOPERM"));
    assert!(server.info("db3").await.is_some());
}

#[tokio::test]
async fn tls_server_must_be_vouched_for() {
    let (ours, others, port) = (Certificates::issue(), Certificates::issue(), Port::reserve());
    let _server = ours.serve(&port, "tls-auth-clients no").await;
    assert_eq!(first_count(others.trusted_at(&port)).await, Err(ErrorKind::Unreachable));
    assert_eq!(first_count(ours.trusted_at(&port)).await, Ok(1));
}

#[tokio::test]
async fn client_certificate_is_shown_to_a_server_that_asks() {
    let (ours, port) = (Certificates::issue(), Port::reserve());
    let _server = ours.serve(&port, "tls-auth-clients yes").await;
    assert_eq!(first_count(ours.trusted_at(&port)).await, Err(ErrorKind::Unreachable));
    let certified = ours.trusted_at(&port).client_certificate(ours.read("leaf.pem"), ours.read("leaf.key"));
    assert_eq!(first_count(certified).await, Ok(1));
}
