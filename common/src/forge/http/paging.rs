//! Reads a list to its end, with each of the three kinds of pagination that forges use.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Api, Reply};
use crate::{Error, Result};

const MAX_PAGES: usize = 1000;

impl Api<'_> {
    /// Follows `Link` headers, as GitHub and GitLab give them, and returns each page.
    pub fn linked_pages<P: DeserializeOwned>(&self, path: &str) -> Result<Vec<P>> {
        self.pages_from(self.first_page(path)?)
    }

    /// Does the same, but returns `None` if the forge hides the list from this token, or does not have it.
    pub fn pages_if_shown<P: DeserializeOwned>(&self, path: &str) -> Result<Option<Vec<P>>> {
        let reply = self.first_page(path)?;
        if matches!(reply.status, 403 | 404) {
            return Ok(None);
        }
        self.pages_from(reply).map(Some)
    }

    /// Asks for the start of a linked list. The reply may be a refusal.
    pub fn first_page(&self, path: &str) -> Result<Reply> {
        let mut url = self.url(path)?;
        url.query_pairs_mut().append_pair("per_page", "100");
        self.send_to(&Method::GET, &url, None)
    }

    /// Returns the page in `reply`, and those that follow it.
    pub fn pages_from<P: DeserializeOwned>(&self, mut reply: Reply) -> Result<Vec<P>> {
        let mut pages = Vec::new();
        while pages.len() < MAX_PAGES {
            pages.push(self.parse(&reply)?);
            let Some(next) = next_link(&reply) else { return Ok(pages) };
            let url = self.resolve_on_same_host(&reply.url, next)?;
            reply = self.send_to(&Method::GET, &url, None)?;
        }
        Err(self.too_many_pages())
    }

    pub fn linked_list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        Ok(self.linked_pages::<Vec<T>>(path)?.into_iter().flatten().collect())
    }

    /// Requests pages by number, for Gitea. Some of its lists have no links, and some ignore the
    /// page number. Some filter by permission after paging, so a short page need not be the last.
    pub fn numbered_list<T: DeserializeOwned>(
        &self,
        path: &str,
        id: impl Fn(&T) -> u64,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut seen = HashSet::new();
        let mut page_size = 1;
        for number in 1..=MAX_PAGES {
            let mut url = self.url(path)?;
            url.query_pairs_mut().extend_pairs([("limit", "50"), ("page", &number.to_string())]);
            let reply = self.send_to(&Method::GET, &url, None)?;
            // Go sometimes writes an empty list as `null`.
            let page = self.parse::<Option<Vec<T>>>(&reply)?.unwrap_or_default();
            page_size = page_size.max(page.len());
            let before = items.len();
            items.extend(page.into_iter().filter(|item| seen.insert(id(item))));
            let total = reply.number("x-total-count").unwrap_or(0);
            if items.len() == before && (number * page_size) as u64 >= total {
                return Ok(items);
            }
        }
        Err(self.too_many_pages())
    }

    /// Runs a GraphQL query, and returns the part of its data at the JSON pointer `pointer`.
    pub fn graphql<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: &Value,
        pointer: &str,
    ) -> Result<T> {
        let body = json!({ "query": query, "variables": variables });
        let reply = self.send(Method::POST, self.location.graphql_path(), Some(&body))?;
        let answer: Value = self.parse(&reply)?;
        // GraphQL reports its failures under status 200.
        if answer.get("errors").is_some() {
            return Err(self.refusal(&reply));
        }
        let data = answer["data"].pointer(pointer).unwrap_or(&Value::Null);
        T::deserialize(data).map_err(|cause| self.unexpected(cause))
    }

    /// Follows the cursor of the connection at `pointer`, which `query` takes as `$after`.
    pub fn graphql_list<T: DeserializeOwned>(
        &self,
        query: &str,
        mut variables: Value,
        pointer: &str,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let page: Connection<T> = self.graphql(query, &variables, pointer)?;
            items.extend(page.nodes);
            if !page.page_info.has_next_page {
                return Ok(items);
            }
            variables["after"] = page.page_info.end_cursor.into();
        }
        Err(self.too_many_pages())
    }

    fn too_many_pages(&self) -> Error {
        self.unexpected(format!("a list of more than {MAX_PAGES} pages"))
    }
}

/// One page of a GraphQL list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connection<T> {
    nodes: Vec<T>,
    page_info: PageInfo,
}

/// The cursor that leads to the next page of a GraphQL list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

fn next_link(reply: &Reply) -> Option<&str> {
    let headers = reply.headers.get_all("link").into_iter().filter_map(|link| link.to_str().ok());
    let links = headers.flat_map(|header| header.split('<')).filter_map(|it| it.split_once('>'));
    links.into_iter().find(|(_, relation)| relation.contains("next")).map(|(target, _)| target)
}
