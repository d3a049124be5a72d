//! Stamps out the setters that several builders have. Each only stores its argument.

/// The methods of a builder with a field `common`, and those of `$layer` that start it.
macro_rules! common_settings {
    ($builder:ident, $layer:ident $(, $plain:ident)?) => {
        impl $layer {
            /// Starts to build a layer for an HTTP or gRPC service.
            pub fn builder() -> $builder {
                $builder::new()
            }

            $(
                /// Starts to build a layer for a service that is not HTTP. See [`Plain`](crate::Plain).
                pub fn builder_for<Req: 'static, Res: 'static>() -> $builder<$crate::$plain<Req, Res>> {
                    $builder::new()
                }
            )?
        }

        $crate::admission::common_settings!($builder);
    };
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
            /// Hears each refusal with the request's head, and each would-be refusal in shadow, for which its last
            /// argument is `Shadow`. It runs in the request's task, under no lock. See [`Rejection`](crate::Rejection).
            ///
            /// With a hook, a breaker's `timeout` and Degrade's `time_budget` cost a copy of each request's head.
            pub fn on_refusal(
                mut self,
                hook: impl Fn(&$crate::Rejection, &$crate::Head<'_>, $crate::Enforcement) + Send + Sync + 'static,
            ) -> Self {
                self.common.hook = Some(Box::new(hook));
                self
            }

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
            pub fn key(mut self, source: impl Into<$crate::request::key::KeySource>) -> Self {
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
            pub fn when_key_missing(mut self, choice: $crate::request::key::WhenMissing) -> Self {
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
            /// A priority that a trusted caller in a [chain](crate::chain) has given is kept.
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

pub(crate) use {common_settings, key_settings, urgency_settings};
