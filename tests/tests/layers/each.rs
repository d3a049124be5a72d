//! Runs one scenario on each layer. The layer admits everything until `shut()`, and then refuses for `reason`.

/// The five admitting layers, each begun with `$start`, such as `builder()`.
macro_rules! each_admitting_layer {
    ([$($start:tt)*], |$layer:ident, $shut:pat_param, $reason:pat_param| $scenario:block) => {{
        use tower_weir::{Quota, Reason};
        use weir_tests::SECOND;
        {
            let quota = |count| Quota::exact(count, 3600 * SECOND);
            let $layer = tower_weir::RateLimitLayer::$($start)*.quota(quota(1000)).build().unwrap();
            let ($shut, $reason) = (|| $layer.set_quotas([quota(0)]).unwrap(), Reason::RateExceeded);
            $scenario
        }
        {
            let $layer = tower_weir::LeakyQueueLayer::$($start)*.rate(1000, SECOND).without_delay(1000).build().unwrap();
            let ($shut, $reason) = (|| $layer.set_rate(0, SECOND).unwrap(), Reason::QueueFull);
            $scenario
        }
        {
            let $layer = tower_weir::ConcurrencyLimitLayer::$($start)*.limit(1000).build().unwrap();
            let ($shut, $reason) = (|| $layer.set_limit(0), Reason::OverConcurrency);
            $scenario
        }
        {
            let $layer = tower_weir::CircuitBreakerLayer::$($start)*.build().unwrap();
            let ($shut, $reason) = (|| $layer.force_open(), Reason::CircuitOpen);
            $scenario
        }
        {
            let dial = weir_tests::Dial::default();
            let $layer = tower_weir::PriorityShedLayer::$($start)*.pressure(dial.pressure()).build().unwrap();
            let ($shut, $reason) = (|| dial.set(2.0), Reason::Shed);
            $scenario
        }
    }};
}

/// All six, for HTTP.
macro_rules! each_layer {
    (|$layer:ident, $shut:pat_param, $reason:pat_param| $scenario:block) => {{
        each_admitting_layer!([builder()], |$layer, $shut, $reason| $scenario);
        let $layer = tower_weir::DegradeLayer::builder().build().unwrap();
        let ($shut, $reason) =
            (|| $layer.set_switch(tower_weir::degrade::Switch::Off), tower_weir::Reason::SwitchedOff);
        $scenario
    }};
}
