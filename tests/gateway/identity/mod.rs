//! Who is calling, and what the upstream is shown in their place.

mod causes;
mod certificates;
mod credentials;
mod delegation;
mod dpop;
mod exchange;
mod introspection;
mod manual;
mod oauth;
mod providers;
mod signing_keys;
