//! Unix sockets, passwords and TLS.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tower_weir_redis::{ErrorKind, Redis, RedisBuilder};
use weir_tests::servers::{PATIENCE, Port, RedisServer, eventually};

use crate::count;

async fn first_count(builder: RedisBuilder) -> Result<u64, ErrorKind> {
    count(&builder.build().unwrap().with_timeout(PATIENCE), "a").await.map_err(|error| error.kind())
}

/// An authority, and one certificate from it, which serves both ends.
struct Certificates(TempDir);

impl Certificates {
    fn issue() -> Self {
        Self::issue_for("IP:127.0.0.1")
    }

    fn issue_for(name: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let config = format!(
            "[req]\ndistinguished_name=name\n[name]\n[authority]\nbasicConstraints=critical,CA:TRUE\n\
             [leaf]\nsubjectAltName={name}\n"
        );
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

    /// A Cluster node that speaks TLS on the first port, and to its peers on the second.
    async fn serve_node(&self, [port, bus]: &[Port; 2], setting: &str) -> RedisServer {
        let cluster = "cluster-enabled yes\ntls-cluster yes\ntls-auth-clients no\ncluster-announce-ip 127.0.0.1";
        self.serve(port, &format!("{cluster}\ncluster-port {}\n{setting}", bus.number())).await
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

async fn serve_every_slot(node: &RedisServer) {
    node.run::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).await;
    is_whole(node).await;
}

async fn is_whole(node: &RedisServer) {
    eventually("the Cluster forms", || async {
        node.run::<String>(&["CLUSTER", "INFO"]).await.contains("cluster_state:ok").then_some(())
    })
    .await;
}

#[tokio::test]
async fn cluster_that_announces_addresses_is_trusted_by_a_name_that_the_user_gives() {
    let (ours, ports) = (Certificates::issue_for("DNS:localhost"), [Port::reserve(), Port::reserve()]);
    let node = ours.serve_node(&ports, "bind 127.0.0.1 -::1").await;
    serve_every_slot(&node).await;
    let seed = |host| {
        Redis::cluster([format!("rediss://{host}:{}", ports[0].number())]).root_certificates(ours.read("ca.pem"))
    };
    assert_eq!(first_count(seed("127.0.0.1")).await, Err(ErrorKind::Unreachable));
    assert_eq!(first_count(seed("127.0.0.1").tls_server_name("other.test")).await, Err(ErrorKind::Unreachable));
    assert_eq!(first_count(seed("127.0.0.1").tls_server_name("localhost")).await, Ok(1));
    assert_eq!(first_count(seed("localhost")).await, Ok(2));
}

#[tokio::test]
async fn cluster_node_is_trusted_by_the_hostname_that_it_announces() {
    let (by_address, by_name) = (Certificates::issue(), Certificates::issue_for("DNS:node.test"));
    let authorities = [by_address.read("ca.pem"), by_name.read("ca.pem")].concat();
    for certificates in [&by_address, &by_name] {
        fs::write(certificates.0.path().join("ca.pem"), &authorities).unwrap();
    }
    let [seed_ports, ports] = [(); 2].map(|()| [Port::reserve(), Port::reserve()]);
    let seed = by_address.serve_node(&seed_ports, "").await;
    let node = by_name.serve_node(&ports, "cluster-announce-hostname node.test").await;
    let [port, bus] = ports.each_ref().map(|port| port.number().to_string());
    seed.run::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]).await;
    serve_every_slot(&node).await;
    is_whole(&seed).await;
    let cluster = Redis::cluster([format!("rediss://127.0.0.1:{}", seed_ports[0].number())]);
    assert_eq!(first_count(cluster.root_certificates(authorities)).await, Ok(1));
}
