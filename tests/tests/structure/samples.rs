//! The checks themselves, on small crates.

use crate::source::{self, Modules};
use crate::{circles, levels};

fn read(files: &[(&str, &str)]) -> Modules {
    source::read(&|wanted| files.iter().find(|(file, _)| *file == wanted).map(|(_, text)| (*text).to_owned()))
}

/// The breaches of a sound core, once `file` holds `text` instead.
fn levels_with(file: &str, text: &str) -> Vec<String> {
    let root = "mod base; mod queue; mod stats; mod layers; pub use base::Clock; pub use layers::retry;";
    Vec::from_iter(levels::breaches(&read(&[
        (file, text),
        ("lib.rs", root),
        ("base.rs", "pub struct Clock;"),
        ("queue.rs", "use crate::base::Clock; pub struct Queue;"),
        ("stats.rs", "pub struct Stats;"),
        ("layers/mod.rs", "pub mod degrade; pub mod retry;"),
        ("layers/degrade.rs", "pub struct Degrade(crate::queue::Queue); pub use crate::base::Clock;"),
        ("layers/retry.rs", "pub struct Retry;"),
    ])))
}

/// The circles of a crate in which `a` uses `b` and `b` uses `c`, once `c.rs` holds `text`.
fn circles_with(text: &str) -> Vec<String> {
    Vec::from_iter(circles::breaches(&read(&[
        ("lib.rs", "mod a; mod b; mod c; pub use a::{A, A as Alias, a};"),
        ("a.rs", "pub struct A(crate::b::B); pub fn a() {} stamp!(Stamped); pub use std::sync::Mutex;"),
        ("b.rs", "use super::c::C; pub struct B(C);"),
        ("c.rs", &format!("pub struct C; {text}")),
    ])))
}

#[test]
fn import_from_a_higher_level_is_named_however_it_is_written() {
    for text in [
        "use crate::stats::Stats;",
        "use crate::{stats::{Stats as Renamed}};",
        "pub use crate::stats::Stats;",
        "fn f(_: Vec<crate::stats::Stats>) {}",
        "fn f() { use crate::stats::Stats; }",
        "fn f() { assert!(matches!(1, crate::stats::Stats)); }",
        "mod inner { type T = crate::stats::Stats; }",
    ] {
        assert_eq!(levels_with("base.rs", text), ["base.rs imports crate::stats::Stats from a higher level"], "{text}");
    }
    let breaches = levels_with("base.rs", "use super::stats::*;");
    assert_eq!(breaches, ["base.rs imports super::stats::self from a higher level"]);
}

#[test]
fn modules_of_one_level_may_not_import_each_other() {
    let breaches = levels_with("queue.rs", "use crate::stats::Stats;");
    assert_eq!(breaches, ["queue.rs imports crate::stats::Stats from its own level"]);
}

#[test]
fn no_layer_may_import_another() {
    let breaches = levels_with("layers/retry.rs", "use crate::layers; type T = layers::degrade::Degrade;");
    assert_eq!(breaches, ["layers/retry.rs imports layers::degrade::Degrade from its own level"]);
}

#[test]
fn lower_item_may_not_be_taken_from_a_re_export_above() {
    assert_eq!(levels_with("stats.rs", "use crate::Clock;"), ["stats.rs imports crate::Clock through lib.rs"]);
    let breaches = levels_with("stats.rs", "use crate::layers::degrade::Clock;");
    assert_eq!(breaches, ["stats.rs imports crate::layers::degrade::Clock from a higher level"]);
}

#[test]
fn new_module_needs_a_level() {
    assert_eq!(levels_with("lib.rs", "mod util {}"), ["the module util has no level; give it one in levels.rs"]);
}

#[test]
fn doc_links_stamp_macros_and_tests_may_name_anything() {
    let text = "/// See [`crate::stats::Stats`].
        macro_rules! stamp { () => { $crate::stats::Stats }; }
        #[cfg(test)] mod tests;
        #[cfg(test)] use crate::stats::Stats;";
    assert_eq!(levels_with("base.rs", text), [""; 0]);
}

#[test]
fn circle_is_named_edge_by_edge_however_it_is_closed() {
    for (text, name) in [
        ("use crate::a::A;", "A"),
        ("use crate::A;", "A"),
        ("use crate::Alias;", "A"),
        ("use crate::a::Stamped;", "Stamped"),
        ("fn f() { crate::a() }", "a"),
        ("fn f() { super::a::A::new() }", "A"),
        ("use crate::a::*; fn f(_: A) {}", "A"),
        ("pub use crate::a::A; impl A {}", "A"),
        ("fn f() { vec![crate::A] }", "A"),
    ] {
        let closing = format!("c.rs -> a.rs ({name})");
        assert_eq!(circles_with(text), ["a.rs -> b.rs (B)", "b.rs -> c.rs (C)", &closing], "{text}");
    }
}

#[test]
fn re_export_or_test_closes_no_circle() {
    for text in ["pub use crate::a::A;", "use crate::a::Mutex;", "#[cfg(test)] mod tests { use crate::A; }"] {
        assert_eq!(circles_with(text), [""; 0], "{text}");
    }
}
