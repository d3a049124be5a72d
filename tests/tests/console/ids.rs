//! A control lands on the layer that it names, or on none.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tower_weir::{AnyLayer, Enforcement, RateLimitLayer};

use crate::rig::{Operator, console, per_user, visit};

/// Stands for a policy: a list of layers that a reload replaces.
#[derive(Clone, Default)]
struct Reloading(Arc<Mutex<Vec<(String, AnyLayer)>>>);

impl Reloading {
    fn load(&self, layers: &[&RateLimitLayer]) {
        *self.0.lock().unwrap() = layers.iter().map(|&layer| ("shop".into(), layer.into())).collect();
    }

    fn source(&self) -> impl Fn() -> Vec<(String, AnyLayer)> + use<> {
        let layers = self.0.clone();
        move || layers.lock().unwrap().clone()
    }
}

fn are_off<const N: usize>(layers: [&RateLimitLayer; N]) -> [bool; N] {
    layers.map(|layer| layer.enforcement() == Enforcement::Off)
}

#[tokio::test]
async fn layers_with_repeated_or_awkward_names_each_have_their_own_id() {
    let stacks = ["a", "a", "a/..", "a~2f", "a/", "", "é", "a.rate_limit.b"].map(|stack| (stack, "b"));
    let in_one_stack =
        ["b@2", "b.2", "? #%", "..", ":b", "b+c", "a.rate_limit", "a.rate_limit.", "a.rate_limit.b", "a.rate_limit:b"];
    let names: [_; 18] = [&stacks[..], &in_one_stack.map(|name| ("a", name))].concat().try_into().unwrap();
    let layers = names.map(|(_, name)| per_user(name));
    let with_all =
        names.iter().zip(&layers).fold(console(), |console, ((stack, _), layer)| console.layer(*stack, layer));
    let operator = Operator::of(with_all);
    let ids = operator.ids().await;
    assert_eq!(ids[..3], ["a.rate_limit.b", "a.rate_limit.b@2", "a~2f~2e~2e.rate_limit.b"]);
    assert_eq!(ids.iter().filter(|id| id.contains('@')).count(), 1, "only namesakes are numbered: {ids:?}");
    for (place, id) in ids.iter().enumerate() {
        operator.change(id, "enforcement", json!({ "enforcement": "off" })).await;
        assert_eq!(are_off(layers.each_ref()), std::array::from_fn(|other| other <= place));
    }
}

#[tokio::test]
async fn default_names_of_a_policy_give_short_ids() {
    let file = r#"
        version = 1
        [stacks.buy]
        leaky_queue.rate = { count = 9, per = "1s" }
        rate_limit = [
          { quotas = [{ algorithm = "exact", count = 2, per = "5s" }] },
          { key = ["ip", "header:x-user"], quotas = [{ algorithm = "exact", count = 2, per = "5s" }] },
          { name = "ip+x-user", quotas = [{ algorithm = "exact", count = 2, per = "5s" }] },
        ]
    "#;
    let policy = tower_weir_policy::Policy::builder().load(file).unwrap();
    assert_eq!(
        Operator::of(console().layers_from(move || policy.layers())).ids().await,
        ["buy.rate_limit", "buy.rate_limit:ip+x-user", "buy.rate_limit.ip+x-user", "buy.leaky_queue"]
    );
}

#[tokio::test]
async fn id_outlasts_a_reload_and_goes_with_its_layer() {
    let (policy, [old, kept, new]) = (Reloading::default(), ["old", "kept", "new"].map(per_user));
    policy.load(&[&old, &kept]);
    let operator = Operator::of(console().layers_from(policy.source()));
    let ids = operator.ids().await;

    policy.load(&[&kept, &new]);
    let off = json!({ "enforcement": "off" });
    operator.try_change(&ids[0], "enforcement", &off).await.assert_problem(404, "not_found", "reload");
    operator.change(&ids[1], "enforcement", off).await;
    assert_eq!(are_off([&old, &kept, &new]), [false, true, false]);
}

#[tokio::test]
async fn namesakes_that_a_reload_could_swap_are_shown_but_not_changed() {
    let (policy, [fixed, first, second]) = (Reloading::default(), ["twin"; 3].map(per_user));
    policy.load(&[&first, &second]);
    let operator = Operator::of(console().layers_from(policy.source()).layer("shop", &fixed));
    let (ids, off) = (operator.ids().await, json!({ "enforcement": "off" }));
    assert_eq!(operator.status().await["layers"][2]["controls"], json!([]));
    for id in &ids[1..] {
        operator.try_change(id, "enforcement", &off).await.assert_problem(409, "conflict", "a name of its own");
    }
    operator.change(&ids[0], "enforcement", off.clone()).await;

    // The one that is left does not inherit the id of either.
    policy.load(&[&second]);
    for id in &ids[1..] {
        operator.try_change(id, "enforcement", &off).await.assert_problem(404, "not_found", "reload");
    }
    assert_eq!(are_off([&fixed, &first, &second]), [true, false, false]);
}

#[tokio::test]
async fn layer_that_a_reload_adds_has_its_keys_tracked_once_it_is_seen() {
    let (policy, layer) = (Reloading::default(), per_user("late"));
    let operator = Operator::of(console().layers_from(policy.source()).most_refused_keys(3));
    policy.load(&[&layer]);
    assert_eq!(operator.first_layer().await["most_refused_keys"], json!([]));
    assert_eq!([visit(&layer, "ada").await, visit(&layer, "ada").await], [200, 429]);
    assert_eq!(operator.first_layer().await["most_refused_keys"][0]["key"], "ada");
}
