//! What a policy decides, and the commands for whoever edits one.

mod ambiguous_values;
mod explain_command;
mod learn_command;
mod nearest_rules;
mod observe_mode;
mod refusals;
mod shadow;
mod test_command;
mod visibility;
