//! The `list` verb of every kind of object. It fetches only the fields that it shows.

use anyhow::Result;
use clap::Args;
use regex::Regex;
use serde_json::Value;

use super::api::Api;
use super::output::Output;
use super::table::{self, Column, Format, field};

pub struct Listing {
    pub collection: &'static str,
    /// The field that `--filter` searches.
    pub name: &'static str,
    pub columns: &'static [Column<'static>],
}

#[derive(Args)]
pub struct ListFlags {
    /// Only those whose name matches
    #[arg(long, value_name = "REGEX")]
    filter: Option<Regex>,
    /// Order by this field of the JSON: numbers largest first, text from A to Z
    #[arg(long, value_name = "FIELD")]
    sort: Option<String>,
    /// The fields of the JSON to show, such as name,message_stats.publish
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    columns: Vec<String>,
}

/// For objects that live in a virtual host.
#[derive(Args)]
pub struct VhostListFlags {
    /// Only those of this virtual host [default: all]
    #[arg(long, env = "WARRENMQ_VHOST")]
    vhost: Option<String>,
    #[command(flatten)]
    list: ListFlags,
}

impl ListFlags {
    pub fn run(self, listing: &Listing, api: &Api, output: &Output) -> Result<()> {
        self.print(&[listing.collection], listing, api, output)
    }

    fn print(self, path: &[&str], listing: &Listing, api: &Api, output: &Output) -> Result<()> {
        let chosen: Vec<_> =
            self.columns.iter().map(|path| Column(path, path, Format::Text)).collect();
        let columns = if chosen.is_empty() { listing.columns } else { &chosen };
        let mut objects: Vec<Value> = if output.json && chosen.is_empty() {
            api.get(path, &[])?
        } else {
            let shown = table::fields(columns);
            let mut fields = vec![shown.as_str()];
            fields.extend(self.filter.is_some().then_some(listing.name));
            fields.extend(self.sort.as_deref());
            api.get(path, &[("columns", &fields.join(","))])?
        };
        if let Some(filter) = &self.filter {
            objects.retain(|object| {
                field(object, listing.name).as_str().is_some_and(|name| filter.is_match(name))
            });
        }
        if let Some(path) = &self.sort {
            objects.sort_by(|left, right| {
                let (left, right) = (field(left, path), field(right, path));
                let number = |value: &Value| value.as_f64().unwrap_or(0.0);
                number(right).total_cmp(&number(left)).then(left.as_str().cmp(&right.as_str()))
            });
        }
        output.print(&objects, |objects| table::rows(columns, objects))
    }
}

impl VhostListFlags {
    pub fn run(self, listing: &Listing, api: &Api, output: &Output) -> Result<()> {
        let collection = listing.collection;
        let path = match (self.vhost.as_deref(), collection) {
            (None, _) => vec![collection],
            (Some(vhost), "connections" | "channels" | "permissions" | "topic-permissions") => {
                vec!["vhosts", vhost, collection]
            }
            (Some(vhost), _) => vec![collection, vhost],
        };
        self.list.print(&path, listing, api, output)
    }
}
