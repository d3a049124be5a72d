//! The edges of a service: its connections, its machine and its clients.

mod connections;
#[cfg(target_os = "linux")]
mod machine;
mod machine_files;
mod retry_rules;
mod retry_sockets;
mod runtime_lag;
