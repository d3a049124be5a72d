//! `weir check`.

use std::path::Path;

use tower_weir_policy::survey::{Name, Survey};

use crate::failure::Outcome;
use crate::words::printable;

pub(crate) fn describe(policy: &Path) -> Outcome<String> {
    let survey = Survey::read(policy)?;
    let mut lines: Vec<_> = survey.to_string().lines().map(str::to_owned).collect();
    lines.push(String::new());
    lines.push(match survey.names() {
        [] => "Your code need not register any name.".to_owned(),
        _ => "Your code must register these with PolicyBuilder:".to_owned(),
    });
    lines.extend(survey.names().iter().map(registration));
    Ok(lines.iter().map(|line| printable(line) + "\n").collect())
}

fn registration(name: &Name) -> String {
    let arguments = if name.name().is_empty() { "..".to_owned() } else { format!("{:?}, ..", name.name()) };
    let doubt = name.resembles().map(|other| format!("; or did you mean {other:?}?")).unwrap_or_default();
    format!("  .{}({arguments}), for {}{doubt}", name.method(), name.setting())
}
