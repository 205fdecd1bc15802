//! The entries of the Skills extension. A skill is judged by the URI of its `SKILL.md`, and each of
//! its files by its own.

use mcp_pep_policy::Denial;
use mcp_pep_policy::pins::Section;
use mcp_pep_wire::answer::lookalike_in;
use mcp_pep_wire::json::{Kind, Splices, Value};
use mcp_pep_wire::watched::ResultKey;

use super::Editor;
use crate::refusal::Refusal;

/// The member of a skill's entry that lists its files.
const FILES: &str = "resources";

/// Whether a message, or one in a batch, has an entry of a skill.
pub(in crate::response) fn has_skills(root: Value<'_>) -> bool {
    root.elements()
        .chain([root])
        .filter_map(|message| message.get("result"))
        .flat_map(Value::members)
        .any(|(key, _)| key == ResultKey::Skills.name() || key == ResultKey::Skill.name())
}

impl Editor<'_> {
    pub(super) fn filter_skills(&self, list: Value<'_>, splices: &mut Splices) {
        splices.retain(list, |splices, skill| {
            self.filter_skill_files(skill, splices);
            self.judge_skill(skill).is_ok()
        });
    }

    pub(super) fn filter_skill_files(&self, skill: Value<'_>, splices: &mut Splices) {
        if let Some(files) = skill.get(FILES) {
            self.filter_resources(files, splices);
        }
    }

    /// A server may answer `skills/get` with another skill than the one that was asked for.
    pub(super) fn check_skill(&self, result: Value<'_>) -> Result<(), Refusal> {
        match result.get(ResultKey::Skill.name()) {
            Some(skill) if skill.kind() == Kind::Object => Ok(self.judge_skill(skill)?),
            _ => Ok(()),
        }
    }

    fn judge_skill(&self, skill: Value<'_>) -> Result<(), Denial> {
        let request = &self.filter.context;
        let uri = skill
            .get("uri")
            .and_then(Value::text)
            .ok_or(Denial::NOT_GRANTED)?;
        // Every entry is compared with its pin, also one that this caller would not be shown.
        let is_pinned =
            request.backend().pins.as_ref().is_none_or(|pins| {
                pins.admits(request.services(), Section::Skills, &uri, skill.raw())
            });
        if !request.policy().lists_resource(&self.context, &uri)
            || lookalike_in(skill, &["uri", FILES]).is_some()
        {
            return Err(Denial::NOT_GRANTED);
        }
        if !is_pinned {
            return Err(Denial::DefinitionChanged);
        }
        Ok(())
    }
}
