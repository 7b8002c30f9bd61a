//! Users.

use super::limits;
use super::prelude::*;
use crate::admin::json::Tags;
use crate::admin::node::in_background;
use crate::auth::{PasswordHash, Tag, User};
use crate::base::Set;
use crate::topology::Command;

#[derive(Deserialize)]
pub struct Declaration {
    /// Any JSON, since a complaint about its type would quote it.
    password: Option<Value>,
    password_hash: Option<String>,
    hashing_algorithm: Option<String>,
    tags: Option<Tags>,
}

impl Declaration {
    /// Costly if there is a password to hash.
    pub fn into_command(self, name: String) -> Result<Command> {
        let tags = self.tags.ok_or_else(|| Refusal::bad_request("tags_not_present"))?;
        let password = match (self.password, self.password_hash) {
            (None, None) => None,
            (None, Some(hash)) => {
                Some(PasswordHash::import(&hash, self.hashing_algorithm.as_deref())?)
            }
            (Some(_), Some(hash)) if !hash.is_empty() => {
                return Err(Refusal::bad_request("both_password_and_password_hash_are_provided"));
            }
            (Some(password), _) => Some(match password.as_str() {
                None => return Err(Refusal::bad_request("the password must be a string")),
                Some("") => PasswordHash::default(),
                Some(password) => PasswordHash::new(password.as_bytes()),
            }),
        };
        Ok(Command::PutUser { name, password, tags: tags.names().map(Tag::from).collect() })
    }
}

fn tags(user: &User) -> Value {
    user.tags.iter().map(Tag::as_str).collect()
}

pub fn describe(user: &User) -> Value {
    let (password_hash, hashing_algorithm) = user.password.export();
    json!({
        "name": user.name,
        "password_hash": password_hash,
        "hashing_algorithm": hashing_algorithm,
        "tags": tags(user),
        "limits": limits::describe_user(user.limits),
    })
}

/// The user of the path.
async fn find(caller: &Caller) -> Result<User> {
    let user = caller.read(|caller, topology| topology.user(&caller.named("user")).cloned());
    user.await.ok_or_else(Refusal::no_object)
}

/// Passes if the path names no user.
pub async fn check_exists(caller: &Caller) -> Result<()> {
    if caller.optional("user").is_some() {
        find(caller).await?;
    }
    Ok(())
}

pub async fn whoami(caller: Caller) -> Json<Value> {
    Json(json!({"name": caller.user.name, "tags": tags(&caller.user), "is_internal_user": true}))
}

pub async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    let users: Vec<_> = caller.read(|_, topology| topology.users().cloned().collect()).await;
    listing.list(users.iter().map(describe).collect())
}

pub async fn without_permissions(caller: Caller, listing: Listing) -> Result<Response> {
    let users = caller.read(|_, topology| {
        let grants = topology.vhosts().flat_map(|vhost| vhost.permissions());
        let admitted: Set<_> = grants.map(|(user, _)| user).collect();
        topology.users().filter(|user| !admitted.contains(&*user.name)).map(describe).collect()
    });
    listing.list(users.await)
}

pub async fn get(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&describe(&find(&caller).await?)))
}

pub async fn put(caller: Caller, Payload(user): Payload<Declaration>) -> Result<StatusCode> {
    let (name, existed) = (caller.named("user"), find(&caller).await.is_ok());
    caller.execute(in_background(|| user.into_command(name)).await?).await?;
    Ok(put_status(existed))
}

pub async fn delete(caller: Caller) -> Result<StatusCode> {
    caller.execute(Command::DeleteUser { name: find(&caller).await?.name }).await
}

#[derive(Deserialize)]
pub struct Names {
    users: Vec<String>,
}

pub async fn delete_many(caller: Caller, Payload(names): Payload<Names>) -> Result<StatusCode> {
    let commands = names.users.into_iter().map(|name| Command::DeleteUser { name });
    caller.execute(Command::Batch(commands.collect())).await
}
