//! Stamps out a layer's two public names. Every method only forwards to generic code.

/// Declares a layer, which is a shared `$state`, and its service. `$parked` is `Parked` for a layer that offers
/// substitutes.
macro_rules! layer {
    ($(#[$doc:meta])* $layer:ident, $service:ident, $state:ident $(, $parked:ident)?) => {
        $(#[$doc])*
        pub struct $layer<P: $crate::Protocol = $crate::HttpServer> {
            pub(super) state: std::sync::Arc<$state<P::Built>>,
        }

        #[doc = concat!("A service wrapped in [`", stringify!($layer), "`].")]
        ///
        /// Its `poll_ready` is always ready, and it decides on each request in `call`.
        pub struct $service<S, P: $crate::Protocol = $crate::HttpServer> {
            layer: $layer<P>,
            inner: S,
        }

        impl $layer {
            /// Returns this layer in the form that wraps a client. Both share their state. See
            /// [`HttpClient`](crate::HttpClient).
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

            /// Returns the name that appears in this layer's refusals and logs.
            pub fn name(&self) -> &str {
                self.state.common.name.as_str()
            }

            /// Returns whether the layer is enforcing, in shadow mode or off.
            pub fn enforcement(&self) -> $crate::Enforcement {
                self.state.common.enforcement()
            }

            /// Switches the layer between enforcing, shadow mode and off. Leaving `Enforce` admits all queued requests
            /// at once.
            pub fn set_enforcement(&self, enforcement: $crate::Enforcement) {
                $crate::admission::Handle::set_enforcement(&*self.state, enforcement);
            }

            /// Starts counting refusals per key, so that [`most_refused_keys`](Self::most_refused_keys) can list the
            /// top `keys` of them.
            ///
            /// The list has at most 100 keys. The default is 0, which turns counting off. While counting is on, each
            /// refusal reads its key a second time and takes a lock, and the counts use up to 700 KB.
            pub fn track_refused_keys(&self, keys: usize) {
                self.state.common.refused_keys.track(keys);
            }

            /// Returns the keys that were refused most often, each with its count. Would-be refusals in shadow mode
            /// count too.
            ///
            /// The list is empty until you call [`track_refused_keys`](Self::track_refused_keys). It is always empty
            /// for a layer without a key, and for Degrade.
            ///
            /// A key is forgotten 5 minutes after its last refusal. With more than 1,024 refused keys a count can be
            /// too low, but a key that causes more than one in 1,024 of the refusals is never missed.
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

        /// Lets you wrap a single tonic service in the layer and then add it to a server.
        #[cfg(feature = "tonic")]
        impl<S: tonic::server::NamedService> tonic::server::NamedService for $service<S> {
            const NAME: &'static str = S::NAME;
        }
    };
}

pub(crate) use layer;
