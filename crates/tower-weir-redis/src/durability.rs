//! Finds the server settings under which acknowledged writes can be forgotten.

use std::collections::HashMap;

use crate::Redis;

const NEEDED: [(&str, &str, &str); 3] = [
    ("maxmemory-policy", "noeviction", "eviction can drop"),
    ("appendonly", "yes", "a restart forgets"),
    ("appendfsync", "always", "a crash of the machine forgets the last"),
];

/// What is wrong with the server that holds `key`. `records` says what it keeps, such as "tickets".
pub(crate) async fn warnings(redis: &Redis, key: &str, records: &str) -> Vec<String> {
    let mut question = redis::cmd("CONFIG");
    question.arg("GET").arg(&NEEDED.map(|(setting, ..)| setting));
    let found: HashMap<String, String> = match redis.query(key.as_bytes(), &question).await {
        Ok(found) => found,
        // Hosted services often forbid CONFIG.
        Err(error) => {
            let all = NEEDED.map(|(setting, needed, _)| format!("{setting} {needed}")).join(", ");
            return vec![format!("cannot read the settings ({error}); see for yourself that it has {all}")];
        }
    };
    let warning = |(setting, needed, harm)| {
        let (server, value) = (redis.address(), found.get(setting).map_or("unknown", String::as_str));
        (value != needed)
            .then(|| format!("Redis at {server} has {setting} {value}, so {harm} {records}; set it to {needed}"))
    };
    NEEDED.into_iter().filter_map(warning).collect()
}
