//! Permissions on queues and exchanges, and on topics.

use super::prelude::*;
use super::users;
use crate::auth::Permissions;
use crate::topology::{Command, Vhost};
use crate::wire::ReplyCode;

#[derive(Deserialize)]
pub struct Grant {
    configure: String,
    write: String,
    read: String,
}

impl Grant {
    pub fn into_command(self, vhost: String, user: String) -> Result<Command> {
        let permissions = Permissions::new(&self.configure, &self.write, &self.read)?;
        Ok(Command::PutPermissions { vhost, user, permissions })
    }
}

#[derive(Deserialize)]
pub struct TopicGrant {
    exchange: String,
    write: String,
    read: String,
}

impl TopicGrant {
    pub fn into_command(self, vhost: String, user: String) -> Command {
        let Self { exchange, write, read } = self;
        Command::PutTopicPermissions { vhost, user, exchange, write, read }
    }
}

pub fn describe(caller: &Caller, vhost: &Vhost, rows: &mut Vec<Value>) {
    for (user, granted) in vhost.permissions().filter(|(user, _)| caller.asks_for("user", user)) {
        rows.push(json!({
            "user": user,
            "vhost": vhost.name,
            "configure": granted.configure.as_str(),
            "write": granted.write.as_str(),
            "read": granted.read.as_str(),
        }));
    }
}

pub fn describe_topics(caller: &Caller, vhost: &Vhost, rows: &mut Vec<Value>) {
    for (user, exchange, granted) in vhost.topic_permissions() {
        if caller.asks_for("user", user) {
            rows.push(json!({
                "user": user,
                "vhost": vhost.name,
                "exchange": exchange,
                "write": granted.write,
                "read": granted.read,
            }));
        }
    }
}

pub async fn list<const TOPICS: bool>(caller: Caller, listing: Listing) -> Result<Response> {
    users::check_exists(&caller).await?;
    listing.list(caller.gather(if TOPICS { describe_topics } else { describe }).await)
}

pub async fn get(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&only(caller.gather(describe).await)?))
}

pub async fn get_topics(caller: Caller, listing: Listing) -> Result<Response> {
    let rows = caller.gather(describe_topics).await;
    if rows.is_empty() { Err(Refusal::no_object()) } else { listing.list(rows) }
}

pub async fn put(caller: Caller, Payload(grant): Payload<Grant>) -> Result<StatusCode> {
    let existed = !caller.gather(describe).await.is_empty();
    let command = grant.into_command(caller.named("vhost"), caller.named("user"))?;
    execute(&caller, command, existed).await
}

/// As in RabbitMQ, all of a user's topic permissions in a vhost count as one object.
pub async fn put_topic(caller: Caller, Payload(grant): Payload<TopicGrant>) -> Result<StatusCode> {
    let existed = !caller.gather(describe_topics).await.is_empty();
    execute(&caller, grant.into_command(caller.named("vhost"), caller.named("user")), existed).await
}

async fn execute(caller: &Caller, command: Command, existed: bool) -> Result<StatusCode> {
    match caller.node.execute(command).await {
        Ok(()) => Ok(put_status(existed)),
        Err(error) if error.code() == ReplyCode::NotFound => {
            Err(Refusal::bad_request("vhost_or_user_not_found"))
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn delete(caller: Caller) -> Result<StatusCode> {
    only(caller.gather(describe).await)?;
    let (vhost, user) = (caller.named("vhost"), caller.named("user"));
    caller.execute(Command::DeletePermissions { vhost, user }).await
}

pub async fn delete_topics(caller: Caller) -> Result<StatusCode> {
    only(caller.gather(describe_topics).await)?;
    let (vhost, user) = (caller.named("vhost"), caller.named("user"));
    let exchange = caller.optional("exchange").map(String::from);
    caller.execute(Command::DeleteTopicPermissions { vhost, user, exchange }).await
}
