//! Tower layers that keep a service useful under overload.
