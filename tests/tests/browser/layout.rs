//! The page on small screens, and its colours.

use serde_json::json;
use tower_weir_policy::Policy;
use weir_tests::servers::Port;

use crate::rig::{Operator, Server, console, part, send};

const POLICY: &str = r#"version = 1
[stacks.checkout_for_the_big_sale]
degrade.pressure = "checkout_for_the_big_sale"
priority_shed.enforcement = "shadow"
circuit_breaker.enforcement = "off"
leaky_queue.rate = { count = 500, per = "1s" }
concurrency_limit.limit = 64
[[stacks.checkout_for_the_big_sale.rate_limit]]
name = "requests_of_each_signed_in_buyer_in_an_hour"
key = "header:x-user"
quotas = { algorithm = "token_bucket", count = 1, per = "1h", burst = 2 }
"#;
const BUYERS: &str = "checkout_for_the_big_sale.rate_limit.requests_of_each_signed_in_buyer_in_an_hour";

/// The texts that run out of their boxes or the window, or into each other.
const CRAMPED: &str = r#"{
    const shown = [...document.querySelectorAll('h1, h2, h3, .name, .label, .badge, .count, button')].filter((it) => it.checkVisibility());
    const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
    const box = (it) => it.getBoundingClientRect();
    const isCut = (it) => it.scrollWidth > it.clientWidth + 1 || box(it).right > innerWidth;
    return shown.filter((it) => isCut(it) || shown.some((other) => other !== it && meet(box(it), box(other)))).map((it) => it.innerText);
}"#;

/// The tones whose badge has a contrast under 4.5 to 1, as WCAG 2 computes it.
const FAINT: &str = r#"{
    const pen = document.createElement('canvas').getContext('2d');
    const luminance = (...colours) => {
        for (const colour of colours) (pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1);
        const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
        const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map((part) => linear(part / 255));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    return ['plain', 'good', 'busy', 'warn', 'bad', 'shadow'].filter((tone) => [['#link', 'body'], ['.layer .badge', '.stack']].some(([badge, behind]) => {
        $(badge).dataset.tone = tone;
        const { color, backgroundColor } = getComputedStyle($(badge));
        const ratio = luminance(color) / luminance(getComputedStyle($(behind)).backgroundColor, backgroundColor);
        return Math.max(ratio, 1 / ratio) < 4.5;
    }));
}"#;

#[tokio::test]
async fn page_is_readable_at_any_width_and_in_either_colour_scheme() {
    let (port, policy) = (Port::reserve(), Policy::builder().load(POLICY).unwrap());
    let _server = Server::start(&port, console().title("The shop on its biggest day").policy(&policy));
    let page = &mut Operator::at(&port).await;
    let buyers = policy.layers().remove(1).1;

    for width in [390, 800, 1400] {
        page.resize(width).await;
        send(buyers.clone(), 5, &[("x-user", "a-buyer-whose-name-is-as-long-as-any-key@shop.example")]).await;
        page.click(&part(BUYERS, ".keys button")).await;
        let result = part(BUYERS, ".part:has(.keys) .message");
        page.sees(&result, &["was reset"]).await;
        let in_view = format!(
            "{{ const box = $({result:?}).getBoundingClientRect(); return box.top >= 0 && box.bottom <= innerHeight; }}"
        );
        assert_eq!(page.read(&in_view).await, true, "at {width} px");
        assert_eq!(page.read(CRAMPED).await, json!([]), "at {width} px");
    }
    for scheme in ["light", "dark"] {
        page.prefer_colours(scheme).await;
        assert_eq!(page.read(FAINT).await, json!([]), "in the {scheme} scheme");
    }
}
