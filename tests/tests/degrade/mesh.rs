//! Headers that look like credentials, and that a proxy adds to every message.

use http::HeaderName;
use tower::Layer;
use tower_weir_policy::Policy;
use weir_tests::{Backend, get, log, send, text};

use crate::rig::{Rig, caching};

const MESH: [&str; 2] = ["x-forwarded-client-cert", "l5d-client-id"];

#[tokio::test(start_paused = true)]
async fn one_warning_names_each_header_that_stops_replies_from_being_kept() {
    let rig = Rig::new(caching());
    for name in ["cookie"].into_iter().chain(MESH) {
        for _ in 0..3 {
            assert!(!rig.keeps(&[(name, "private-value")], &[]).await);
        }
        let [line] = &log::take()[..] else { panic!("not one line for {name}") };
        assert!(line.contains("WARN") && line.contains(name) && line.contains("non_credential_header"), "{line}");
        assert!(!line.contains("private-value"));
    }
    assert!(!rig.keeps(&[], &[("set-cookie", "balancer=1")]).await);
    assert!(log::take()[0].contains("set-cookie"));
}

#[tokio::test(start_paused = true)]
async fn callers_cannot_fill_the_log() {
    let rig = Rig::new(caching());
    for number in 0..100 {
        assert!(!rig.keeps(&[(&format!("x-token-{number}"), "1")], &[]).await);
    }
    assert_eq!(log::take().len(), 32);
}

#[tokio::test(start_paused = true)]
async fn header_that_is_declared_no_credential_is_like_any_other() {
    for name in MESH {
        let rig = Rig::new(caching().non_credential_header(HeaderName::from_static(name)));
        assert!(rig.keeps(&[(name, "web")], &[]).await);
        assert!(rig.stale(get(&[(name, "batch")])).await.is_some());
        assert_eq!(log::take(), [""; 0]);
        assert_eq!(rig.stale(get(&[(name, "web"), ("authorization", "ann")])).await, None);
        let strict = Rig(caching().rebuild(&rig.0).unwrap());
        assert_eq!(strict.stale(get(&[])).await, None, "it was kept under the exemption");
        log::take();
    }
}

#[tokio::test(start_paused = true)]
async fn policy_file_declares_it_too() {
    log::start();
    let file = "version = 1\n[stacks.api.degrade]\nlast_good = '1m'\nnon_credential_header = ['l5d-client-id']";
    let policy = Policy::builder().load(file).unwrap();
    let service = policy.stack("api").unwrap().layer(Backend::default());
    for status in ["200", "502"] {
        let response = send(&service, get(&[("l5d-client-id", "web"), ("x-status", status)])).await.unwrap();
        assert_eq!(response.status(), 200);
        text(response).await;
    }
}

#[test]
fn real_credential_cannot_be_declared_none() {
    for name in ["authorization", "cookie", "x-badge"] {
        let builder = caching().credential_header(HeaderName::from_static("x-badge"));
        let error = builder.non_credential_header(HeaderName::from_static(name)).build().unwrap_err();
        assert_eq!(error.setting(), "non_credential_header");
        assert!(error.to_string().contains(name));
    }
}
