//! A server's policy, shadow policy and pins.

use std::path::PathBuf;
use std::sync::Arc;

use mcp_pep_audit::policy_text::PolicyText;
use mcp_pep_common::encoding::{hex, sha256};
use mcp_pep_policy::pins::{Pins, Validation};
use mcp_pep_policy::yaml::{Fields, Node, Problem, Problems, Shape, Source};
use mcp_pep_policy::{POLICY_KEYS, Policy};

use super::Files;

pub(super) const POLICY: Shape =
    Shape::Either(&[Shape::List(&Shape::Text), Shape::Map(&POLICY_KEYS)]);

pub struct PinsFile {
    pub path: PathBuf,
    pub(crate) digest: String,
}

impl PinsFile {
    /// Returns the digest under which the store keeps what gateways found with this lock file.
    pub(crate) fn digest_of(text: &str) -> String {
        hex(sha256(text))
    }
}

pub(super) struct Policies {
    pub(super) sources: Vec<Source>,
    pub(super) live: Policy,
    /// In `mode: observe`, the policy as it is written.
    pub(super) observed: Option<Policy>,
    pub(super) shadow: Option<(Policy, PolicyText)>,
    pub(super) shadow_sources: Vec<Source>,
    pub(super) pins_file: Option<PinsFile>,
}

/// One file, several, or the policy itself in place.
pub(super) fn sources(node: &Node<'_>, files: &mut Files) -> Result<Vec<Source>, Problem> {
    match node.is_map().then(|| node.to_source()) {
        // The reference would stay as it is written, and a deny that compares with it would never hold.
        Some(source) if source.text.contains("${") => Err(node
            .problem("a policy cannot read the environment")
            .hint("write the value itself")),
        Some(source) => Ok(vec![source]),
        None => node.each(|node| files.source(node)),
    }
}

pub(super) fn read(
    fields: &Fields<'_, '_>,
    baseline: &[Source],
    files: &mut Files,
) -> Result<Policies, Problems> {
    let path = fields.read("pins", |node| files.permitted(node))?;
    if files.skips_policies {
        return without_policies(fields, path, files);
    }
    let lock = fields.read("pins", |node| {
        files
            .source(node)
            .map_err(|problem| problem.hint("`mcp-pep pin` makes this file"))
    })?;
    let pins = read_pins(fields, lock.as_ref())?;
    let mut with_baseline = |node| Ok::<_, Problem>([baseline, &sources(node, files)?].concat());
    let sources = with_baseline(fields.need("policy")?)?;
    let shadow = fields.read("shadow_policy", with_baseline)?;
    let finish = |mut policy: Policy| {
        // A team chooses its own upstream, which could offer a tool of any name.
        if files.is_for_team() {
            policy.ignore_baseline_sources();
        }
        policy
    };
    let compile = |sources: &[Source]| {
        Policy::compile_on_baseline(sources, baseline.len(), pins.clone()).map(finish)
    };
    let compile_shadow =
        |sources: &[Source]| Ok::<_, Problems>((compile(sources)?, PolicyText::new(sources)));
    let written = compile(&sources)?;
    let (live, observed) = if fields.word("mode", "mode")? == "observe" {
        let enforced = Policy::compile_for_observing(&sources, baseline.len(), pins.clone())?;
        (finish(enforced), Some(written))
    } else {
        (written, None)
    };
    Ok(Policies {
        live,
        observed,
        shadow: shadow.as_deref().map(compile_shadow).transpose()?,
        shadow_sources: shadow.unwrap_or_default(),
        pins_file: path.zip(lock).map(|(path, lock)| PinsFile {
            path,
            digest: PinsFile::digest_of(&lock.text),
        }),
        sources,
    })
}

fn read_pins(fields: &Fields<'_, '_>, lock: Option<&Source>) -> Result<Option<Arc<Pins>>, Problem> {
    let Some(lock) = lock else {
        return match fields.find_key("validate")? {
            Some(key) => Err(key
                .problem("without pins, the gateway has no schema to validate against")
                .hint("add `pins: NAME.lock.json`, or remove this key")),
            None => Ok(None),
        };
    };
    let mut pins = Pins::read(lock)?;
    if fields.word("validate", "setting")? == "rules" {
        pins.validation = Validation::Rules;
    }
    Ok(Some(Arc::new(pins)))
}

/// Protects the policies' files but reads none, since pins are made before a policy can be written
/// against them.
fn without_policies(
    fields: &Fields<'_, '_>,
    pins_path: Option<PathBuf>,
    files: &mut Files,
) -> Result<Policies, Problems> {
    for name in ["policy", "shadow_policy", "pins"] {
        if let Some(node) = fields.find(name)?
            && !node.is_map()
        {
            for path in node.each(|node| files.permitted(node))? {
                files.protected.add_read_only(&path);
            }
        }
    }
    Ok(Policies {
        sources: Vec::new(),
        live: Policy::compile(&[])?,
        observed: None,
        shadow: None,
        shadow_sources: Vec::new(),
        pins_file: pins_path.map(|path| PinsFile {
            path,
            digest: String::new(),
        }),
    })
}
