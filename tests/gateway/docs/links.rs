use pulldown_cmark::{Tag, TagEnd};

use super::*;

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in markdown(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() {
        page.to_owned()
    } else {
        page.with_file_name(file)
    };
    target.exists()
        && (anchor.is_empty() || anchors(&read(&target)).iter().any(|known| known == anchor))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut links = Vec::new();
    let guides = files_in(&repository().join("docs/guides"), "md");
    for page in [pages(), guides].concat() {
        for event in markdown(&read(&page)) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && !dest_url.contains("://")
            {
                links.push((page.clone(), dest_url.to_string()));
            }
        }
    }
    let broken: Vec<_> = links
        .iter()
        .filter(|(page, link)| !resolves(page, link))
        .collect();
    assert!(!links.is_empty() && broken.is_empty(), "{broken:#?}");
}
