//! Users. A new password is never an argument, where the process list would show it.

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::{Value, json};

use crate::cli::Action;
use crate::cli::api::Api;
use crate::cli::input;
use crate::cli::listing::{ListFlags, Listing};
use crate::cli::output::Output;
use crate::cli::table::Column;
use crate::cli::table::Format::Text;

const USERS: Listing = Listing {
    collection: "users",
    name: "name",
    columns: &[Column("NAME", "name", Text), Column("TAGS", "tags", Text)],
};

const PROMPT: &str = "New password: ";

#[derive(Subcommand)]
pub enum Users {
    /// List users
    List(ListFlags),
    /// Add a user, whose password is prompted for or read from standard input
    Add {
        name: String,
        /// Such as management, policymaker, monitoring or administrator
        #[arg(long, value_delimiter = ',')]
        tags: Vec<String>,
        /// For a user who logs in by client certificate only
        #[arg(long)]
        no_password: bool,
    },
    /// Change a password, prompted for or read from standard input
    SetPassword { name: String },
    /// Replace a user's tags
    SetTags {
        name: String,
        /// Such as management, policymaker, monitoring or administrator
        #[arg(value_delimiter = ',')]
        tags: Vec<String>,
    },
    /// Delete a user and close their connections
    Delete { name: String },
}

impl Action for Users {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            Users::List(flags) => flags.run(&USERS, api, output),
            Users::Add { name, tags, no_password } => {
                // The API's PUT would quietly replace them.
                let existing = api.find::<Value>(&["users", &name])?;
                ensure!(existing.is_none(), "user '{name}' exists: use set-password or set-tags");
                let user = match no_password {
                    true => json!({"tags": tags, "password_hash": ""}),
                    false => json!({"tags": tags, "password": input::password(PROMPT)?}),
                };
                api.put(&["users", &name], &user)
            }
            Users::SetPassword { name } => {
                let old: Value = api.get(&["users", &name], &[])?;
                let new = json!({"tags": old["tags"], "password": input::password(PROMPT)?});
                api.put(&["users", &name], &new)
            }
            Users::SetTags { name, tags } => {
                let old: Value = api.get(&["users", &name], &[])?;
                let new = json!({
                    "tags": tags,
                    "password_hash": old["password_hash"],
                    "hashing_algorithm": old["hashing_algorithm"],
                });
                api.put(&["users", &name], &new)
            }
            Users::Delete { name } => api.delete(&["users", &name], &[]),
        }
    }
}
