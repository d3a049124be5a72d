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
            P: $crate::protocol::Reads<Req> + $crate::admission::Answers<$layer<P>, S::Response, S::Error>,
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

/// The methods of a builder with a field `common`.
macro_rules! common_settings {
    ($builder:ident) => {
        impl<P: $crate::Protocol> $builder<P> {
            /// Names the layer in refusals, headers and logs: up to 63 printable ASCII characters, without quotes or
            /// backslashes. The default is its module's name.
            pub fn name(mut self, name: impl Into<String>) -> Self {
                self.common.name = name.into();
                self
            }

            /// Starts the layer in shadow, or off.
            pub fn enforcement(mut self, enforcement: $crate::Enforcement) -> Self {
                self.common.enforcement = enforcement;
                self
            }

            /// How long an admitted request may wait for the inner service to become ready. The default is 10 s.
            ///
            /// It is then refused with a 503, which a breaker counts as a failure. This bound holds in shadow and off
            /// too, because the layer hides the inner service's backpressure in every mode.
            pub fn ready_timeout(mut self, timeout: std::time::Duration) -> Self {
                self.common.ready_timeout = timeout;
                self
            }
        }

        impl $builder {
            /// Edits or replaces the response that refuses an HTTP request.
            pub fn http_refusal(
                mut self,
                edit: impl Fn(&$crate::Rejection, &mut http::Response<bytes::Bytes>) + Send + Sync + 'static,
            ) -> Self {
                self.common.style.http = Some(Box::new(edit));
                self
            }

            /// Edits the headers that refuse a gRPC request, `grpc-status` among them.
            pub fn grpc_refusal(
                mut self,
                edit: impl Fn(&$crate::Rejection, &mut http::HeaderMap) + Send + Sync + 'static,
            ) -> Self {
                self.common.style.grpc = Some(Box::new(edit));
                self
            }
        }

        impl<P: $crate::Protocol> std::fmt::Debug for $builder<P> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($builder)).field("name", &self.common.name).finish_non_exhaustive()
            }
        }
    };
}

/// The methods of a builder with a field `keying`. `$effect` says what a key does in that layer.
macro_rules! key_settings {
    ($builder:ident, $effect:literal) => {
        impl $builder {
            #[doc = concat!($effect, " The [`key`](crate::key) module has the sources.")]
            pub fn key(mut self, source: impl Into<$crate::key::KeySource>) -> Self {
                self.keying.read_from(source.into());
                self
            }
        }

        impl<P: $crate::Protocol> $builder<P> {
            #[doc = concat!($effect, " A closure gives the key, or `None` for a request without one.")]
            pub fn key_fn<K: Into<$crate::Key>>(
                mut self,
                key: impl Fn(&P::Head<'_>) -> Option<K> + Send + Sync + 'static,
            ) -> Self {
                self.keying.read_with(key);
                self
            }
        }
    };
    ($builder:ident, $effect:literal, when_missing) => {
        $crate::admission::key_settings!($builder, $effect);

        impl<P: $crate::Protocol> $builder<P> {
            /// What happens to a request without a key. By default it is refused with a 400.
            pub fn when_key_missing(mut self, choice: $crate::key::WhenMissing) -> Self {
                self.keying.when_missing = choice;
                self
            }
        }
    };
}

/// The methods of a builder with a field `urgency`.
macro_rules! urgency_settings {
    ($builder:ident) => {
        impl<P: $crate::Protocol> $builder<P> {
            /// Gives a request's place in the queue. Without this, an HTTP request has the
            /// [`Priority`](crate::Priority) in its extensions, and a plain one is `NORMAL`.
            pub fn priority(
                mut self,
                priority: impl Fn(&P::Head<'_>) -> $crate::Priority + Send + Sync + 'static,
            ) -> Self {
                self.urgency.priority = Some(Box::new(priority));
                self
            }

            /// Gives a request's deadline. Without this, an HTTP request has the [`Deadline`](crate::Deadline) in its
            /// extensions or its `grpc-timeout`, and a plain one has none.
            pub fn deadline(
                mut self,
                deadline: impl Fn(&P::Head<'_>) -> Option<$crate::Deadline> + Send + Sync + 'static,
            ) -> Self {
                self.urgency.deadline = Some(Box::new(deadline));
                self
            }
        }
    };
}

pub(crate) use {admitting_layer, common_settings, key_settings, layer_handle, urgency_settings};
