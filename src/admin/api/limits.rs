//! The limits of vhosts and of users.

use super::prelude::*;
use super::users;
use crate::admin::json::Integer;
use crate::auth::{UserLimit, UserLimits};
use crate::topology::{Command, VhostLimit, VhostLimits};

fn describe(limits: [(&str, Option<u32>); 2]) -> Value {
    limits.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn describe_user(limits: UserLimits) -> Value {
    describe([("max-connections", limits.max_connections), ("max-channels", limits.max_channels)])
}

/// `None` if there are none.
pub fn describe_vhost(limits: VhostLimits) -> Option<Value> {
    (limits != VhostLimits::default()).then(|| {
        describe([("max-connections", limits.max_connections), ("max-queues", limits.max_queues)])
    })
}

/// A negative value means no limit.
fn bound(Integer(value): Integer) -> Option<u32> {
    (value >= 0).then(|| value.try_into().unwrap_or(u32::MAX))
}

pub fn vhost_command(vhost: String, name: &str, value: Integer) -> Result<Command> {
    let limit = match name {
        "max-connections" => VhostLimit::MaxConnections,
        "max-queues" => VhostLimit::MaxQueues,
        _ => return Err(Refusal::bad_request(format!("unknown vhost limit '{name}'"))),
    };
    Ok(Command::SetVhostLimit { vhost, limit, value: bound(value) })
}

pub fn user_command(user: String, name: &str, value: Integer) -> Result<Command> {
    let limit = match name {
        "max-connections" => UserLimit::MaxConnections,
        "max-channels" => UserLimit::MaxChannels,
        _ => return Err(Refusal::bad_request(format!("unknown user limit '{name}'"))),
    };
    Ok(Command::SetUserLimit { user, limit, value: bound(value) })
}

pub async fn of_vhosts(caller: Caller, listing: Listing) -> Result<Response> {
    let rows = caller.gather(|_, vhost, rows| {
        rows.extend(
            describe_vhost(vhost.limits).map(|it| json!({"vhost": vhost.name, "value": it})),
        )
    });
    listing.list(rows.await)
}

pub async fn of_users(caller: Caller, listing: Listing) -> Result<Response> {
    // Others are not told who exists.
    if caller.oversees {
        users::check_exists(&caller).await?;
    }
    let rows = caller.read(|caller, topology| {
        topology
            .users()
            .filter(|user| caller.asks_for("user", &user.name))
            .filter(|user| caller.oversees || user.name == caller.user.name)
            .filter(|user| user.limits != UserLimits::default())
            .map(|user| json!({"user": user.name, "value": describe_user(user.limits)}))
            .collect()
    });
    listing.list(rows.await)
}

#[derive(Deserialize)]
pub struct Limit {
    value: Integer,
}

pub async fn set(caller: Caller, Payload(Limit { value }): Payload<Limit>) -> Result<StatusCode> {
    let name = caller.named("limit");
    let command = match caller.optional("vhost") {
        Some(vhost) => vhost_command(vhost.into(), &name, value),
        None => user_command(caller.named("user"), &name, value),
    };
    caller.execute(command?).await.map_err(|refusal| Refusal::bad_request(refusal.reason))
}

pub async fn lift(caller: Caller) -> Result<StatusCode> {
    users::check_exists(&caller).await?;
    set(caller, Payload(Limit { value: Integer(-1) })).await
}
