//! What a control has changed.

use crate::problem::Problem;

/// A setting in words, before and after.
pub(super) type Sides = (String, String);

/// Makes a change, and describes the setting on either side of it.
pub(super) fn around<T: Into<String>>(
    describe: impl Fn() -> T,
    change: impl FnOnce() -> Result<(), Problem>,
) -> Result<Sides, Problem> {
    let before = describe().into();
    change().map(|()| (before, describe().into()))
}
