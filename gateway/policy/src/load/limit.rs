//! Loading rate limits, and the `per` that budgets share with them.

use std::num::NonZeroU32;
use std::time::Duration;

use super::Loader;
use super::targets::{ANNOTATION_KEYS, Purpose};
use crate::condition::{CallerField, Root};
use crate::keys;
use crate::yaml::{Fields, Node, Problem, Shape, unit_of_time};
use crate::{BucketKey, Path, RateLimit};

keys! {
    pub(super) RATE_LIMIT_KEYS {
        name (required): Text, "The limit's name, which is unique among the server's rate limits.";
        rate (required): Like("^[0-9_ ]+/[0-9 ]*[smhdw][a-z]*$"), "How many calls are allowed in a period, such as 10/s, 100/5m or 5000/day.";
        burst: Count, "The bucket's size. Default: the number in `rate`.";
        per: PER = "[agent, user]", "The limit has one bucket for each combination of these. Default {default}; [] is one shared bucket.";
        tools: List(&Text), "The tools that the limit counts; `*` and `?` are wildcards.";
        prompts: List(&Text), "The prompts that the limit counts.";
        resources: List(&Text), "The URIs that the limit counts; `{name}` binds `args.name`.";
        methods: List(&Text), "The extension methods that the limit counts.";
        annotations: Map(&ANNOTATION_KEYS), "The limit counts the pinned tools that have these annotations.";
    }
}

const PER_WORDS: &[&str] = &["agent", "user", "client", "tool", "claims.NAME"];
pub(super) const PER: Shape = Shape::List(&Shape::Either(&[
    Shape::Word(PER_WORDS),
    Shape::Like(r"^(claims|caller)[.\[]"),
]));
/// The longest time in which a bucket may fill. It keeps arithmetic in nanoseconds from overflow.
const MAX_REFILL_TIME: Duration = Duration::from_secs(10 * 365 * 86_400);

impl Loader {
    pub(super) fn rate_limit(&mut self, node: &Node<'_>) -> Result<RateLimit, Problem> {
        let fields = node.fields(&RATE_LIMIT_KEYS)?;
        let name = self.unique_name("rate limit", &fields)?;
        let rate = fields.need("rate")?;
        let (calls, period) = calls_per_period(rate.text()?).ok_or_else(|| {
            rate.problem("expected a number of calls in a time")
                .hint("write 10/s, 600/min, 100/5m or 5000/day")
        })?;
        let burst = fields
            .read("burst", Node::count::<u32>)?
            .and_then(NonZeroU32::new)
            .unwrap_or(calls);
        let interval = (period / calls.get()).max(Duration::from_nanos(1));
        let refill_time = interval.checked_mul(burst.get());
        if refill_time.is_none_or(|time| time > MAX_REFILL_TIME) {
            return Err(
                rate.problem("at this rate, a bucket would take more than ten years to fill")
            );
        }
        Ok(RateLimit {
            name,
            interval,
            burst,
            per: keyed_by(&fields)?,
            targets: self.targets(&fields, Purpose::Restrict)?,
        })
    }
}

/// Reads a rate such as `10/s` or `100/5m`.
fn calls_per_period(text: &str) -> Option<(NonZeroU32, Duration)> {
    let (calls, period) = text.split_once('/')?;
    let calls = calls.trim().replace('_', "").parse().ok()?;
    let period = period.trim();
    let (times, unit) = period.split_at_checked(period.find(char::is_alphabetic)?)?;
    let times = if times.is_empty() {
        NonZeroU32::MIN
    } else {
        times.trim().parse().ok()?
    };
    let period = unit_of_time(unit)?.checked_mul(times.get())?;
    Some((calls, period))
}

pub(super) fn keyed_by(fields: &Fields<'_, '_>) -> Result<BucketKey, Problem> {
    fields.read_or_default("per", bucket_key)
}

fn bucket_key(list: &Node<'_>) -> Result<BucketKey, Problem> {
    let mut per = BucketKey {
        paths: Vec::new(),
        tool: false,
    };
    for node in list.items()? {
        if node.text()?.contains(['.', '[']) {
            let path = Path::read(node)?;
            let is_list =
                path.has_each() || matches!(path.root, Root::Caller(field) if field.is_list());
            if is_list || !matches!(path.root, Root::Claims | Root::Caller(_)) {
                return Err(node.problem(
                    "a key is `agent`, `user`, `client`, `tool` or one claim, as in `claims.tenant`",
                ));
            }
            per.paths.push(path);
            continue;
        }
        match node.one_of("key", PER_WORDS)? {
            "agent" => per.paths.push(Path::of_caller(CallerField::Agent)),
            "user" => per.paths.push(Path::of_caller(CallerField::User)),
            "client" => per.paths.push(Path::of_caller(CallerField::Client)),
            _ => per.tool = true,
        }
    }
    Ok(per)
}
