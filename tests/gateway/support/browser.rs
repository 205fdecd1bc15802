//! Just enough of a browser to use the console.

use std::collections::BTreeMap;

use reqwest::{Method, RequestBuilder, Url};

use super::{PUBLIC_URL, RequestExt, TestResponse, http};

/// The parameters that the browser would take to the issuer.
pub type Attempt = BTreeMap<String, String>;

pub fn parameters(query: &str) -> Attempt {
    Url::parse(&format!("query:?{query}"))
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect()
}

/// The parameters in the query of a URL.
pub fn query_of(url: &str) -> BTreeMap<String, String> {
    parameters(url.split_once('?').unwrap().1)
}

impl TestResponse {
    /// Where this redirect leads.
    #[track_caller]
    pub fn location(&self) -> &str {
        assert_eq!(self.status, 303, "{self:?}");
        self.header("location").unwrap()
    }
}

#[derive(Clone)]
pub struct Browser {
    pub url: String,
    pub cookies: BTreeMap<String, String>,
}

impl Browser {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let cookies: Vec<_> = self
            .cookies
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        http()
            .request(method, format!("{}{path}", self.url))
            .header("cookie", format!("other=1; {}", cookies.join("; ")))
    }

    pub async fn send(&mut self, request: RequestBuilder) -> TestResponse {
        let response = request.fetch().await;
        for line in response.headers.get_all("set-cookie") {
            match line
                .to_str()
                .unwrap()
                .split(';')
                .next()
                .unwrap()
                .split_once('=')
                .unwrap()
            {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        response
    }

    pub async fn get(&mut self, path: &str) -> TestResponse {
        self.send(self.request(Method::GET, path)).await
    }

    /// Opens a link to the console. It goes to this browser's gateway, whatever host the link names.
    pub async fn open(&mut self, link: &str) -> TestResponse {
        self.get(link.split_once("/console").unwrap().1).await
    }

    pub async fn text(&mut self, path: &str) -> String {
        let page = self.get(path).await;
        assert_eq!(page.status, 200, "{page:?}");
        page.text()
    }

    pub async fn is_signed_in(&mut self) -> bool {
        self.get("").await.body.contains("Sign out")
    }

    pub async fn form_token(&mut self) -> String {
        self.get("").await.field("token")
    }

    /// Posts as a form on one of the console's own pages does.
    pub async fn submit(&mut self, path: &str, fields: &[(&str, &str)]) -> TestResponse {
        let token = self.form_token().await;
        let form = [fields, &[("token", &token)]].concat();
        self.send(
            self.request(Method::POST, path)
                .header("origin", PUBLIC_URL)
                .form(&form),
        )
        .await
    }

    pub async fn begin(&mut self, query: &str) -> Attempt {
        let response = self.get(&format!("/sign-in{query}")).await;
        assert_eq!(response.status, 303, "{response:?}");
        parameters(
            response
                .header("location")
                .unwrap()
                .split_once("/authorize?")
                .unwrap()
                .1,
        )
    }

    pub async fn finish(&mut self, attempt: &Attempt) -> TestResponse {
        self.get(&format!(
            "/callback?code=the-code&state={}",
            attempt["state"]
        ))
        .await
    }
}

pub trait Page {
    /// What a reader sees below the header.
    fn text(&self) -> String;
    /// The value of the first form field of this name.
    fn field(&self, name: &str) -> String;
}

impl Page for TestResponse {
    fn text(&self) -> String {
        let pieces = self.body.split_once("<main>").unwrap().1.split('<');
        unescaped(
            &pieces
                .map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text))
                .collect::<String>(),
        )
    }

    fn field(&self, name: &str) -> String {
        let rest = self
            .body
            .split_once(&format!(r#"name="{name}" value=""#))
            .unwrap()
            .1;
        unescaped(rest.split_once('"').unwrap().0)
    }
}

fn unescaped(html: &str) -> String {
    let entity = |letter: &str| format!("&#{};", letter.as_bytes()[0]);
    ["<", ">", "\"", "'", "&"]
        .into_iter()
        .fold(html.into(), |text, letter| {
            text.replace(&entity(letter), letter)
        })
}
