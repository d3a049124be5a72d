//! The public types and methods that all layers have, written once.

/// Declares a layer, which is a shared `$state`, and its service, with the handle's methods.
///
/// `$state` has a field `common`. A layer with a queue names the method that empties it.
macro_rules! layer_handle {
    ($(#[$doc:meta])* $layer:ident, $service:ident, $builder:ident, $state:ident $(, $release:ident)?) => {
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
            /// Starts to build a layer for an HTTP or gRPC service.
            pub fn builder() -> $builder {
                $builder::new()
            }

            /// The same layer, with the same state, for a client. See [`HttpClient`](crate::HttpClient).
            pub fn for_client(&self) -> $layer<$crate::HttpClient> {
                $layer { state: self.state.clone() }
            }
        }

        impl<P: $crate::Protocol> $layer<P> {
            pub(super) fn new(state: $state<P::Built>) -> Self {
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
                self.state.common.set_enforcement(enforcement);
                $(if enforcement != $crate::Enforcement::Enforce {
                    self.$release();
                })?
            }

            $(pub(super) fn release_unless_enforcing(&self) {
                if self.enforcement() != $crate::Enforcement::Enforce {
                    self.$release();
                }
            })?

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

/// Declares a layer whose `$state` has a method `admit`, and puts the admission service behind it.
macro_rules! admitting_layer {
    ($(#[$doc:meta])* $layer:ident, $service:ident, $builder:ident, $state:ident, $permit:ty $(, $release:ident)?) => {
        $crate::admission::layer_handle!($(#[$doc])* $layer, $service, $builder, $state $(, $release)?);

        impl $layer {
            /// Starts to build a layer for a service that is not HTTP. See [`Plain`](crate::Plain).
            pub fn builder_for<Req: 'static, Res: 'static>() -> $builder<$crate::Plain<Req, Res>> {
                $builder::new()
            }
        }

        impl<P: $crate::Protocol> $crate::admission::Gate for $layer<P> {
            type Protocol = P;
            type Built = P::Built;
            type Permit = $permit;

            #[inline]
            fn common(&self) -> &$crate::admission::Common {
                &self.state.common
            }

            #[inline(always)]
            fn admit(
                &self,
                head: &<P::Built as $crate::Protocol>::Head<'_>,
                mode: $crate::admission::Mode,
            ) -> $crate::admission::Verdict<$permit> {
                self.state.admit(head, mode)
            }

            fn key(&self, head: &<P::Built as $crate::Protocol>::Head<'_>) -> Option<$crate::Key> {
                self.state.keying.key(head, &self.state.common.name).ok().flatten()
            }
        }

        impl<S, P, Req> tower_service::Service<Req> for $service<S, P>
        where
            S: tower_service::Service<Req> + Clone,
            P: $crate::request::protocol::Reads<Req> + $crate::admission::Answers<$layer<P>, S::Response, S::Error>,
        {
            type Response = P::Response;
            type Error = P::Error;
            type Future = $crate::ResponseFuture<$layer<P>, S, Req>;

            #[inline]
            fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), Self::Error>> {
                std::task::Poll::Ready(Ok(()))
            }

            #[inline]
            fn call(&mut self, request: Req) -> Self::Future {
                $crate::ResponseFuture::start(&self.layer, &mut self.inner, request)
            }
        }
    };
}

pub(crate) use {admitting_layer, layer_handle};
