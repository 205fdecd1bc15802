//! The page of a person's connected services and authorized clients.

use askama::Template;

use crate::browser::form::Form;
use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{escaped, relative_time};
use crate::browser::response::PageResult;
use crate::operator::{ClientView, Operator, ServiceView};

#[derive(Template)]
#[template(path = "connections.html")]
struct Page<'a> {
    site: &'a Site,
    services: Vec<ServiceView>,
    clients: Vec<ClientView>,
    /// The server that the person has just connected.
    connected: Option<&'a str>,
}

pub(in crate::browser) async fn connections(
    operator: &Operator,
    site: &Site,
    query: &Form,
) -> PageResult {
    let services = operator.connected_services().await?;
    let is_connected = |server: &&str| {
        let mut services = services.iter();
        services.any(|service| service.server == *server && service.is_connected())
    };
    let page = Page {
        site,
        connected: query.get("connected").filter(is_connected),
        clients: operator.authorized_clients().await?,
        services,
    };
    Ok(site.tab(Tab::CONNECTIONS, &page))
}
