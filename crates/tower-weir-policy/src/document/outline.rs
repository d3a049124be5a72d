//! The file's version, its stacks, and the name and key of each of their layers.

use super::Keying;
use super::address::Proxies;
use crate::error::{Problem, quoted};
use crate::kind::{Kind, RATE_LIMIT};
use crate::registry::Registry;
use crate::syntax::{Value, whole};

const VERSION: u64 = 1;
const MAX_STACKS: usize = 256;
/// Each one nests a request's calls deeper.
const MAX_RATE_LIMITS: usize = 16;
/// It leaves room for a table's name within a layer's.
const MAX_STACK_NAME: usize = 40;
const MAX_LAYER_NAME: usize = 63;

/// The table of one layer.
pub(crate) struct Entry<'a> {
    pub(crate) stack: &'a str,
    /// Its place among all the layers of the file.
    pub(crate) position: usize,
    pub(crate) kind: Kind,
    pub(crate) table: Value<'a>,
    pub(crate) name: String,
    pub(crate) keying: Option<Keying>,
}

/// The stacks' names, and their layers outermost first.
pub(super) fn read<'a>(root: Value<'a>, registry: &Registry) -> Result<(Vec<&'a str>, Vec<Entry<'a>>), Problem> {
    // Before the keys, since another version would have others.
    if let Some(version) = root.field("version").value
        && whole::<u64>(version)?.0 != VERSION
    {
        return Err(version.fault(format_args!("which is unknown to this release; the only version is {VERSION}")));
    }
    let [a, b, c, d] = Proxies::KEYS;
    let [version, stacks, ..] = root.fields(["version", "stacks", a, b, c, d])?;
    version.needed("1")?;
    let proxies = Proxies::default().overlaid_with(root)?;

    let stacks = stacks.value.map_or(Ok(Vec::new()), Value::entries)?;
    if stacks.is_empty() {
        return Err(root.problem("the policy has no stack; add a table such as [stacks.api.concurrency_limit]"));
    }
    if let Some(extra) = stacks.get(MAX_STACKS) {
        return Err(extra.problem(format_args!("the policy has over {MAX_STACKS} stacks; let routes share some")));
    }
    let mut entries = Vec::new();
    for stack in &stacks {
        check_stack_name(*stack)?;
        for (kind, field) in Kind::ALL.into_iter().zip(stack.fields(Kind::ALL.map(Kind::table))?) {
            for table in field.value.map_or(Ok(Vec::new()), |value| tables(stack.key, value))? {
                let keying = table.field("key").value.map(|key| Keying::read(key, registry, &proxies)).transpose()?;
                let keying = keying.filter(|keying| !keying.is_global());
                let name = name(stack.key, table, keying.as_ref(), &entries)?;
                entries.push(Entry { stack: stack.key, position: entries.len(), kind, table, name, keying });
            }
        }
    }
    Ok((stacks.iter().map(|stack| stack.key).collect(), entries))
}

fn check_stack_name(stack: Value<'_>) -> Result<(), Problem> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-/:".contains(&byte);
    if (1..=MAX_STACK_NAME).contains(&stack.key.len()) && stack.key.bytes().all(is_allowed) {
        return Ok(());
    }
    let mend = format_args!("use 1 to {MAX_STACK_NAME} ASCII letters, digits and _ - / :");
    Err(stack.problem(format_args!("a stack cannot be named {}; {mend}", quoted(stack.key))))
}

fn tables<'a>(stack: &str, value: Value<'a>) -> Result<Vec<Value<'a>>, Problem> {
    let (kind, tables) = (value.key, value.items());
    if kind != RATE_LIMIT && value.toml.is_array() {
        let mend = format_args!("write [stacks.{stack}.{kind}] in single brackets");
        return Err(value.problem(format_args!("a stack has at most one {kind}; {mend}")));
    }
    if let Some(extra) = tables.get(MAX_RATE_LIMITS) {
        let mend = "give those with the same key one table and several quotas";
        return Err(extra.problem(format_args!("the stack {stack:?} has over {MAX_RATE_LIMITS} rate limits; {mend}")));
    }
    tables.iter().try_for_each(|table| table.entries().map(drop))?;
    Ok(tables)
}

/// A default name says nothing of position, so that adding or moving a rate limit renames no other.
fn name(stack: &str, table: Value<'_>, keying: Option<&Keying>, others: &[Entry<'_>]) -> Result<String, Problem> {
    let given = table.field("name").value;
    let name = match (given, keying) {
        (Some(name), _) => name.text("a name")?.to_owned(),
        (None, Some(keying)) if table.key == RATE_LIMIT => format!("{stack}.{RATE_LIMIT}.{}", keying.label),
        (None, _) => format!("{stack}.{}", table.key),
    };
    let place = given.unwrap_or(table);
    if name.len() > MAX_LAYER_NAME {
        let problem = format_args!("is over {MAX_LAYER_NAME} bytes long; give this {} a shorter name", table.key);
        return Err(place.problem(format_args!("the name {} {problem}", quoted(&name))));
    }
    match others.iter().find(|other| other.name == name) {
        None => Ok(name),
        Some(Entry { stack, kind, .. }) => Err(place.problem(format_args!(
            "the name {name:?} is taken by a {} of the stack {stack:?}; give this {} a name of its own",
            kind.table(),
            table.key
        ))),
    }
}
