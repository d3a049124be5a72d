//! The console's page in a real browser. Each test is a long visit, because Chromium is slow to start.

mod editing;
mod fleet;
mod layout;
mod refusals;
mod reloads;
mod rig;
mod shop;
mod visit;
