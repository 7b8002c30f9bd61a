//! Lists: filter, order, page and columns. A reply is written as the client takes it, one object
//! at a time, and only the fields that are asked for are ever worked out.

use std::cmp::Ordering;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_lite::{StreamExt, stream};
use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;

use super::error::{Refusal, Result};
use super::json::{self, flag};

const PAGE_SIZE: usize = 100;
const LARGEST_PAGE: usize = 500;
const MOST_COLUMNS: usize = 128;
const FILTER_COMPILED_BYTES: usize = 1 << 20;
const FILTER_TIME: Duration = Duration::from_secs(2);
const CHUNK_BYTES: usize = 64 << 10;
const LONG_LIST_ROWS: usize = 10_000;

/// A list stays in memory for as long as its client takes to read it.
static LONG_LISTS: Semaphore = Semaphore::const_new(8);

pub trait Row: Send + 'static {
    /// The fields that the `name` filter looks in.
    const SEARCHED: &'static [&'static str] = &["name"];

    /// Null if there is none.
    fn field(&self, name: &str) -> Value;
    fn whole(&self) -> Value;
}

pub type Field<T> = (&'static str, fn(&T) -> Value);

/// For what there can be very many of.
pub trait Fields: Sized + Send + 'static {
    const FIELDS: &'static [Field<Self>];
    const NAMED_BY: &'static [&'static str] = &["name"];
}

impl<T: Fields> Row for T {
    const SEARCHED: &'static [&'static str] = T::NAMED_BY;

    fn field(&self, name: &str) -> Value {
        T::FIELDS.iter().find(|(other, _)| *other == name).map_or(Value::Null, |(_, of)| of(self))
    }

    fn whole(&self) -> Value {
        let fields = T::FIELDS.iter().map(|(name, of)| (*name, of(self)));
        fields.filter(|(_, value)| !value.is_null()).collect()
    }
}

impl Row for Value {
    fn field(&self, name: &str) -> Value {
        self[name].clone()
    }

    fn whole(&self) -> Value {
        self.clone()
    }
}

fn at(row: &impl Row, path: &str) -> Value {
    let mut keys = path.split('.');
    let first = row.field(keys.next().unwrap_or_default());
    keys.fold(first, |mut value, key| value.get_mut(key).map_or(Value::Null, Value::take))
}

/// The fields at the dotted paths, nested as they were.
pub fn project<'a>(row: &impl Row, paths: impl IntoIterator<Item = &'a str>) -> Value {
    let mut object = Value::Object(Map::new());
    for path in paths {
        let value = at(row, path);
        if !value.is_null() {
            *path.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value;
        }
    }
    object
}

#[derive(Deserialize)]
pub struct Listing {
    page: Option<usize>,
    page_size: Option<usize>,
    #[serde(default)]
    name: String,
    #[serde(default, deserialize_with = "flag")]
    use_regex: bool,
    pub sort: Option<String>,
    #[serde(default, deserialize_with = "flag")]
    sort_reverse: bool,
    #[serde(default, deserialize_with = "flag")]
    pub disable_stats: bool,
    #[serde(default, deserialize_with = "flag")]
    pub enable_queue_totals: bool,
    #[serde(skip)]
    columns: Vec<String>,
}

impl<S: Sync> FromRequestParts<S> for Listing {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self> {
        let pairs: Vec<(String, String)> = json::query(&head.uri)?;
        let lists = pairs.iter().filter(|(key, _)| key == "columns");
        let columns = lists.flat_map(|(_, list)| list.split(',')).filter(|it| !it.is_empty());
        let columns: Vec<_> = columns.map(String::from).collect();
        if columns.len() > MOST_COLUMNS {
            return Err(Refusal::bad_request(format!("more than {MOST_COLUMNS} columns")));
        }
        Ok(Self { columns, ..json::query(&head.uri)? })
    }
}

/// A list on its way to becoming a reply.
pub struct Selection<T> {
    pub rows: Vec<T>,
    total_count: usize,
    /// The fields that go beside the items of a page.
    paging: Option<Value>,
}

impl Listing {
    /// Rows come in their natural order.
    pub fn list(self, rows: Vec<impl Row>) -> Result<Response> {
        let mut selection = self.filter(rows)?;
        self.arrange(&mut selection)?;
        self.write(selection)
    }

    pub fn one(&self, row: &impl Row) -> Json<Value> {
        Json(match self.columns.as_slice() {
            [] => row.whole(),
            columns => project(row, columns.iter().map(String::as_str)),
        })
    }

    /// Whether any column fails the test, or all are wanted.
    pub fn shows_more_than(&self, is_known: impl Fn(&str) -> bool) -> bool {
        self.columns.is_empty() || !self.columns.iter().all(|column| is_known(column))
    }

    pub fn filter<T: Row>(&self, mut rows: Vec<T>) -> Result<Selection<T>> {
        let total_count = rows.len();
        if !self.name.is_empty() {
            let source = if self.use_regex { self.name.clone() } else { regex::escape(&self.name) };
            let pattern = RegexBuilder::new(&source)
                .case_insensitive(true)
                .size_limit(FILTER_COMPILED_BYTES)
                .build()
                .map_err(Refusal::bad_request)?;
            let deadline = Instant::now() + FILTER_TIME;
            let mut is_late = false;
            rows.retain(|row| {
                is_late = Instant::now() > deadline;
                let matches =
                    |key: &&str| row.field(key).as_str().is_some_and(|it| pattern.is_match(it));
                !is_late && T::SEARCHED.iter().any(matches)
            });
            if is_late {
                return Err(Refusal::bad_request(format!("the filter took over {FILTER_TIME:?}")));
            }
        }
        Ok(Selection { rows, total_count, paging: None })
    }

    /// Sorts, and keeps the page.
    pub fn arrange<T: Row>(&self, selection: &mut Selection<T>) -> Result<()> {
        let rows = &mut selection.rows;
        match self.sort.as_deref() {
            None | Some("") if self.sort_reverse => rows.reverse(),
            None | Some("") => {}
            Some(path) if self.sort_reverse => {
                rows.sort_by_cached_key(|row| std::cmp::Reverse(SortKey::from(at(row, path))))
            }
            Some(path) => rows.sort_by_cached_key(|row| SortKey::from(at(row, path))),
        }
        let Some(page) = self.page else { return Ok(()) };
        let (size, count) = (self.page_size.unwrap_or(PAGE_SIZE), rows.len());
        let refuse = |error, reason| Err(Refusal::new(StatusCode::BAD_REQUEST, error, reason));
        if page == 0 || !(1..=LARGEST_PAGE).contains(&size) {
            let reason =
                format!("Invalid pagination parameters: page number {page}, page size {size}");
            return refuse("invalid_pagination_parameters", reason);
        } else if page > count.div_ceil(size).max(1) {
            let reason = format!("Page out of range, page: {page} page size: {size}, len: {count}");
            return refuse("page_out_of_range", reason);
        }
        *rows = rows.drain((page - 1) * size..).take(size).collect();
        selection.paging = Some(json!({
            "filtered_count": count,
            "item_count": rows.len(),
            "page": page,
            "page_count": count.div_ceil(size),
            "page_size": size,
            "total_count": selection.total_count,
        }));
        Ok(())
    }

    pub fn write<T: Row>(self, Selection { rows, paging, .. }: Selection<T>) -> Result<Response> {
        if let Some(mut page) = paging {
            page["items"] = rows.iter().map(|row| self.one(row).0).collect();
            return Ok(Json(page).into_response());
        }
        let seat = (rows.len() > LONG_LIST_ROWS).then(|| LONG_LISTS.try_acquire()).transpose();
        let seat = seat.map_err(|_| {
            Refusal::unavailable("too many long lists are being read: ask for a page, or later")
        })?;
        let (mut rows, mut opening) = (Some(rows.into_iter().enumerate()), vec![b'[']);
        let chunks = std::iter::from_fn(move || {
            let _held = &seat;
            let mut chunk = std::mem::take(&mut opening);
            for (index, row) in rows.as_mut()? {
                chunk.extend((index > 0).then_some(b','));
                serde_json::to_writer(&mut chunk, &self.one(&row).0)
                    .expect("a Vec takes any write");
                if chunk.len() >= CHUNK_BYTES {
                    return Some(chunk);
                }
            }
            rows = None;
            chunk.push(b']');
            Some(chunk)
        });
        let chunks = stream::iter(chunks).then(|chunk| async {
            tokio::task::yield_now().await;
            Ok::<_, Infallible>(chunk)
        });
        Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(chunks))
            .into_response())
    }
}

/// What is missing sorts as zero, and as the empty text.
struct SortKey(f64, String);

impl From<Value> for SortKey {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self(0.0, text),
            Value::Bool(flag) => Self(u8::from(flag).into(), String::new()),
            other => Self(other.as_f64().unwrap_or(0.0), String::new()),
        }
    }
}

impl Ord for SortKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0).then_with(|| self.1.cmp(&other.1))
    }
}

impl PartialOrd for SortKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SortKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for SortKey {}
