//! Finds the server settings under which a sale can be forgotten.

use std::collections::HashMap;

use super::opening::Part;

const NEEDED: [(&str, &str, &str); 3] = [
    ("maxmemory-policy", "noeviction", "eviction can drop the sale"),
    ("appendonly", "yes", "a restart forgets tickets"),
    ("appendfsync", "always", "a crash of the machine forgets the last tickets"),
];

pub(super) async fn warnings(part: &Part) -> Vec<String> {
    let server = part.redis.address();
    let mut warnings = Vec::new();
    for (setting, needed, harm) in NEEDED {
        let mut question = redis::cmd("CONFIG");
        question.arg("GET").arg(setting);
        match part.redis.query::<HashMap<String, String>>(part.keys[0].as_bytes(), &question).await {
            Ok(found) => {
                let value = found.get(setting).map_or("unknown", String::as_str);
                if value != needed {
                    warnings.push(format!("Redis at {server} has {setting} {value}, so {harm}; set it to {needed}"));
                }
            }
            // Hosted services often forbid CONFIG.
            Err(error) => {
                let all = NEEDED.map(|(setting, needed, _)| format!("{setting} {needed}")).join(", ");
                warnings.push(format!("cannot read the settings ({error}); see for yourself that it has {all}"));
                break;
            }
        }
    }
    warnings
}
