//! One JSON object on each line. A column is a path such as `request.client_ip`.

use std::io::Write;

use serde_json::{Map, Value};

use crate::log::row::{Columns, Row};

pub(in crate::log) fn split(line: &[u8], columns: &mut Columns, row: &mut Row) -> Result<(), &'static str> {
    // An export as one array often has an object and a comma on each line.
    let line = line.strip_suffix(b",").unwrap_or(line);
    let object: Map<String, Value> = serde_json::from_str(&String::from_utf8_lossy(line))
        .map_err(|error| if error.is_eof() { "its JSON is cut short" } else { "it is not a JSON object" })?;
    // Caddy writes these to the same file, and the request has its own line as well.
    if object.get("logger").and_then(Value::as_str).is_some_and(|logger| logger.starts_with("http.log.error")) {
        return Err("it is a message of the server's, and not a request");
    }
    row.start(&[]);
    add(&object, &mut Vec::new(), columns, row);
    Ok(())
}

/// serde_json has bounded the depth.
fn add(object: &Map<String, Value>, path: &mut Vec<u8>, columns: &mut Columns, row: &mut Row) {
    let parent = path.len();
    for (key, value) in object {
        path.extend_from_slice(key.as_bytes());
        if let Value::Object(inner) = value {
            path.push(b'.');
            add(inner, path, columns, row);
        } else if let Some(column) = columns.place(path) {
            let start = row.text.len();
            write(value, &mut row.text);
            row.set(column, start..row.text.len());
        }
        path.truncate(parent);
    }
}

fn write(value: &Value, text: &mut Vec<u8>) {
    match value {
        Value::Null | Value::Object(_) => {}
        Value::String(string) => text.extend_from_slice(string.as_bytes()),
        Value::Bool(_) | Value::Number(_) => _ = write!(text, "{value}"),
        // A header's values, joined as HTTP joins them.
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                text.extend_from_slice(if position > 0 { b", " } else { b"" });
                write(item, text);
            }
        }
    }
}
