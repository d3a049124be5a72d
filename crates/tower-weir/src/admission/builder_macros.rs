//! Stamps out the setters that several builders have. Each only stores its argument.

/// The methods of a builder with a field `common`, and those of `$layer` that start it.
macro_rules! common_settings {
    ($builder:ident, $layer:ident $(, $plain:ident)?) => {
        impl $layer {
            /// Returns a builder for a layer that wraps an HTTP or gRPC service.
            pub fn builder() -> $builder {
                $builder::new()
            }

            $(
                /// Returns a builder for a layer that wraps a service other than HTTP. See [`Plain`](crate::Plain).
                pub fn builder_for<Req: 'static, Res: 'static>() -> $builder<$crate::$plain<Req, Res>> {
                    $builder::new()
                }
            )?
        }

        $crate::admission::common_settings!($builder);
    };
    ($builder:ident) => {
        impl<P: $crate::Protocol> $builder<P> {
            /// Sets the name that appears in the layer's refusals, headers and logs.
            ///
            /// A name has 1 to 63 printable ASCII characters, without quotes or backslashes. The default is the kind of
            /// layer, such as `rate_limit`.
            pub fn name(mut self, name: impl Into<String>) -> Self {
                self.common.name = name.into();
                self
            }

            /// Sets whether the layer starts out enforcing, in shadow mode or off. The default is to enforce.
            pub fn enforcement(mut self, enforcement: $crate::Enforcement) -> Self {
                self.common.enforcement = enforcement;
                self
            }

            /// Sets how long an admitted request may wait for the inner service to become ready. The default is 10 s.
            ///
            /// After that the request is refused with a 503, which a circuit breaker counts as a failure. The timeout
            /// also applies when the layer is in shadow mode or off, because the layer hides the inner service's
            /// backpressure in every mode.
            pub fn ready_timeout(mut self, timeout: std::time::Duration) -> Self {
                self.common.ready_timeout = timeout;
                self
            }
        }

        impl $builder {
            /// Calls `hook` for each refusal, with the [`Rejection`](crate::Rejection) and the request's head.
            ///
            /// In shadow mode the hook is called for each request that would have been refused, and its last argument
            /// is `Shadow`. The hook runs in the request's task, with no lock held.
            ///
            /// If a layer has both a hook and a time limit (a breaker's `timeout` or Degrade's `time_budget`), it
            /// copies the head of every request.
            pub fn on_refusal(
                mut self,
                hook: impl Fn(&$crate::Rejection, &$crate::Head<'_>, $crate::Enforcement) + Send + Sync + 'static,
            ) -> Self {
                self.common.hook = Some(Box::new(hook));
                self
            }

            /// Sets a closure that edits or replaces the response to a refused HTTP request.
            pub fn http_refusal(
                mut self,
                edit: impl Fn(&$crate::Rejection, &mut http::Response<bytes::Bytes>) + Send + Sync + 'static,
            ) -> Self {
                self.common.style.http = Some(Box::new(edit));
                self
            }

            /// Sets a closure that edits the response headers for a refused gRPC request, including `grpc-status`.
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
            #[doc = concat!($effect, "\n\nThe [`key`](crate::key) module lists the sources of keys.")]
            pub fn key(mut self, source: impl Into<$crate::request::key::KeySource>) -> Self {
                self.keying.read_from(source.into());
                self
            }
        }

        impl<P: $crate::Protocol> $builder<P> {
            #[doc = concat!($effect, "\n\nThe closure returns a request's key, or `None` if it has none.")]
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
            /// Sets what happens to a request that has no key. By default it is refused with a 400.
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
            /// Sets a closure that returns each request's priority in the queue.
            ///
            /// By default an HTTP request has the [`Priority`](crate::Priority) in its extensions, and any other
            /// request is `NORMAL`. A priority sent by a trusted caller in a [chain](crate::chain) takes precedence
            /// over the closure.
            pub fn priority(
                mut self,
                priority: impl Fn(&P::Head<'_>) -> $crate::Priority + Send + Sync + 'static,
            ) -> Self {
                self.urgency.priority = Some(Box::new(priority));
                self
            }

            /// Sets a closure that returns each request's deadline.
            ///
            /// By default an HTTP request's deadline comes from a [`Deadline`](crate::Deadline) in its extensions or
            /// from its `grpc-timeout` header. A request that is not HTTP has no deadline.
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
