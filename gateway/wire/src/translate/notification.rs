//! A server's notifications, where the revisions differ: log levels and subscriptions.

use super::SUBSCRIPTION_ID;
use crate::json::{Kind, Splices, Value};

/// The levels of RFC 5424, from the least severe.
const LOG_LEVELS: [&str; 8] = [
    "debug",
    "info",
    "notice",
    "warning",
    "error",
    "critical",
    "alert",
    "emergency",
];

pub fn is_log_level(level: &str) -> bool {
    LOG_LEVELS.contains(&level)
}

/// Whether a `notifications/message` is at least as severe as `least_level`.
pub fn is_logged(notification: Value<'_>, least_level: &str) -> bool {
    let severity = |level: &str| LOG_LEVELS.iter().position(|known| *known == level);
    let level = notification.at(&["params", "level"]).and_then(Value::text);
    let level = level.and_then(|level| severity(&level));
    match (level, severity(least_level)) {
        (Some(level), Some(least)) => level >= least,
        _ => false,
    }
}

/// Tags a notification with the JSON of a subscription's id, or with `None` takes the tag out. The
/// notification must be indexed down to the members of its `_meta`.
pub fn set_subscription_id(notification: Value<'_>, id: Option<&str>, splices: &mut Splices) {
    let params = notification
        .get("params")
        .filter(|params| params.kind() == Kind::Object);
    let Some(params) = params else { return };
    let meta = params.get("_meta");
    let Some(id) = id else {
        if let Some(meta) = meta {
            splices.retain_members(meta, |key| key != SUBSCRIPTION_ID);
        }
        return;
    };
    let member = format!(r#""{SUBSCRIPTION_ID}":{id}"#);
    match meta {
        None => splices.insert(params, format!(r#""_meta":{{{member}}}"#)),
        Some(meta) if meta.kind() != Kind::Object => splices.replace(meta, format!("{{{member}}}")),
        Some(meta) => match meta.get(SUBSCRIPTION_ID) {
            Some(earlier) => splices.replace(earlier, id.to_owned()),
            None => splices.insert(meta, member),
        },
    }
}
