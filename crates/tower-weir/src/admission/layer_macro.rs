//! Stamps out a layer's two public names. Every method only forwards to generic code.

/// Declares a layer, which is a shared `$state`, and its service. `$parked` is `Parked` for a layer that offers
/// substitutes.
macro_rules! layer {
    ($(#[$doc:meta])* $layer:ident, $service:ident, $state:ident $(, $parked:ident)?) => {
        $(#[$doc])*
        pub struct $layer<P: $crate::Protocol = $crate::HttpServer> {
            pub(super) state: std::sync::Arc<$state<P::Built>>,
        }

        #[doc = concat!("The service that [`", stringify!($layer), "`] makes. It is always ready, and decides in `call`.")]
        pub struct $service<S, P: $crate::Protocol = $crate::HttpServer> {
            layer: $layer<P>,
            inner: S,
        }

        impl $layer {
            /// The same layer, with the same state, for a client. See [`HttpClient`](crate::HttpClient).
            pub fn for_client(&self) -> $layer<$crate::HttpClient> {
                $layer { state: self.state.clone() }
            }
        }

        impl<P: $crate::Protocol> $layer<P> {
            /// A layer that replaces another in shadow, or off, lets that one's queued requests go.
            pub(super) fn new(state: $state<P::Built>) -> Self {
                $crate::admission::Handle::release_unless_enforcing(&state);
                Self { state: std::sync::Arc::new(state) }
            }

            /// The name in this layer's refusals and logs.
            pub fn name(&self) -> &str {
                self.state.common.name.as_str()
            }

            /// Whether the layer acts on its decisions.
            pub fn enforcement(&self) -> $crate::Enforcement {
                self.state.common.enforcement()
            }

            /// Switches between enforcing, shadow and off. Leaving `Enforce` lets any queued requests go.
            pub fn set_enforcement(&self, enforcement: $crate::Enforcement) {
                $crate::admission::Handle::set_enforcement(&*self.state, enforcement);
            }

            /// Starts to count refusals by key, for a list of this many, at most 100. The default, 0, counts none.
            ///
            /// Each refusal then reads its key once more and takes a lock. The counts take up to 400 KB.
            pub fn track_refused_keys(&self, keys: usize) {
                self.state.common.refused_keys.track(keys);
            }

            /// The keys that were refused most, or would have been in shadow, with how often. It is empty without
            /// [`track_refused_keys`](Self::track_refused_keys), without a key, and for Degrade.
            ///
            /// A key is forgotten 5 minutes after its last refusal. Among over 1,024 keys a count can be too low, but
            /// a key with more than one in 1,024 refusals is never missed.
            pub fn most_refused_keys(&self) -> Vec<($crate::Key, u64)> {
                self.state.common.refused_keys.most_refused()
            }
        }

        impl<P: $crate::Protocol> $crate::admission::OneGate for $layer<P> {
            type Protocol = P;
            type Gate = $state<P::Built>;

            #[inline(always)]
            fn gate(&self) -> &Self::Gate {
                &self.state
            }
        }

        impl<S, P, Req> tower_service::Service<Req> for $service<S, P>
        where
            S: tower_service::Service<Req> + Clone,
            P: $crate::request::protocol::Reads<Req> + $crate::admission::Answers<$layer<P>, S::Response, S::Error>,
        {
            type Response = P::Response;
            type Error = P::Error;
            type Future = $crate::ResponseFuture<$layer<P>, S, Req $(, $crate::admission::$parked<$layer<P>, S, Req>)?>;

            #[inline]
            fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), Self::Error>> {
                std::task::Poll::Ready(Ok(()))
            }

            #[inline]
            fn call(&mut self, request: Req) -> Self::Future {
                $crate::ResponseFuture::start(&self.layer, &mut self.inner, request)
            }
        }

        impl<S, P: $crate::Protocol> tower_layer::Layer<S> for $layer<P> {
            type Service = $service<S, P>;

            fn layer(&self, inner: S) -> Self::Service {
                $service { layer: self.clone(), inner }
            }
        }

        impl<P: $crate::Protocol> Clone for $layer<P> {
            #[inline]
            fn clone(&self) -> Self {
                Self { state: self.state.clone() }
            }
        }

        impl<S: Clone, P: $crate::Protocol> Clone for $service<S, P> {
            #[inline]
            fn clone(&self) -> Self {
                Self { layer: self.layer.clone(), inner: self.inner.clone() }
            }
        }

        impl<P: $crate::Protocol> std::fmt::Debug for $layer<P> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut fields = f.debug_struct(stringify!($layer));
                fields.field("name", &self.name()).field("enforcement", &self.enforcement()).finish_non_exhaustive()
            }
        }

        impl<S: std::fmt::Debug, P: $crate::Protocol> std::fmt::Debug for $service<S, P> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($service)).field("layer", &self.layer).field("inner", &self.inner).finish()
            }
        }

        /// So that one tonic service can be wrapped and then added to a server.
        #[cfg(feature = "tonic")]
        impl<S: tonic::server::NamedService> tonic::server::NamedService for $service<S> {
            const NAME: &'static str = S::NAME;
        }
    };
}

pub(crate) use layer;
