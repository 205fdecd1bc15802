//! The part of a resource pattern that names the host and port.

use super::syntax::Part;

/// What the host and port of a URI must match by themselves. `None` if the pattern leaves them open
/// or spells its whole authority out.
pub(super) fn host_parts(parts: &[Part]) -> Option<Vec<Part>> {
    let (mut authority, has_path) = authority_parts(parts)?;
    // `{+name}` is meant to run on into the path, and so is the `*` of `docs://*.md`.
    let runs_on = |part: &Part| match part {
        Part::Variable {
            crosses_slashes, ..
        } => *crosses_slashes,
        Part::Any => !has_path,
        _ => false,
    };
    if let Some(at) = authority.iter().position(runs_on) {
        authority.truncate(at);
        authority.push(Part::Any);
    }
    if matches!(authority.as_slice(), [] | [_]) {
        return None;
    }
    let mut host = Vec::new();
    for part in authority {
        if let Part::Literal(text) = &part
            && let Some((_, rest)) = text.rsplit_once('@')
        {
            host = vec![Part::Literal(rest.to_owned())];
        } else {
            host.push(part);
        }
    }
    Some(host)
}

/// The parts between `://` and the path, and whether the pattern has a path.
fn authority_parts(parts: &[Part]) -> Option<(Vec<Part>, bool)> {
    let start = parts
        .iter()
        .position(|part| matches!(part, Part::Literal(text) if text.contains('/')))?;
    let (Part::Literal(first), later) = parts.get(start..)?.split_first()? else {
        return None;
    };
    let (_, rest) = first
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains('/'))?;
    let mut authority = Vec::new();
    for part in std::iter::once(&Part::Literal(rest.to_owned())).chain(later) {
        let Part::Literal(text) = part else {
            authority.push(part.clone());
            continue;
        };
        let name = text.split(['/', '?', '#']).next().unwrap_or_default();
        if !name.is_empty() {
            authority.push(Part::Literal(name.to_owned()));
        }
        if name.len() < text.len() {
            return Some((authority, true));
        }
    }
    Some((authority, false))
}
