//! Policies and operator policies. RabbitMQ also shows the latter, and limits, as parameters.

use super::limits;
use super::prelude::*;
use crate::admin::json::Integer;
use crate::auth::Pattern;
use crate::topology::{ApplyTo, Command, Policy, PolicyKind, Vhost};
use crate::wire::Table;

pub const OPERATOR_POLICY_COMPONENT: &str = "operator_policy";
pub const LIMITS_COMPONENT: &str = "vhost-limits";

const fn kind(is_operator: bool) -> PolicyKind {
    if is_operator { PolicyKind::Operator } else { PolicyKind::Regular }
}

#[derive(Deserialize)]
pub struct Declaration {
    pattern: String,
    #[serde(deserialize_with = "json::table")]
    definition: Table,
    priority: Option<Integer>,
    #[serde(rename = "apply-to", alias = "apply_to")]
    apply_to: Option<String>,
}

impl Declaration {
    pub fn into_command(self, vhost: String, kind: PolicyKind, name: String) -> Result<Command> {
        let target = self.apply_to.as_deref().unwrap_or("all");
        let apply_to = ApplyTo::from_name(target).ok_or_else(|| {
            Refusal::bad_request(format!("apply-to '{target}' is not recognised"))
        })?;
        let (pattern, priority) =
            (Pattern::new(&self.pattern)?, self.priority.unwrap_or_default().0);
        let policy = Policy { name, pattern, apply_to, priority, definition: self.definition };
        Ok(Command::PutPolicy { vhost, kind, policy })
    }
}

fn describe_value(policy: &Policy) -> Value {
    json!({
        "pattern": policy.pattern.as_str(),
        "apply-to": policy.apply_to.as_str(),
        "definition": json::from_table(&policy.definition),
        "priority": policy.priority,
    })
}

pub fn describe<const OPERATOR: bool>(caller: &Caller, vhost: &Vhost, rows: &mut Vec<Value>) {
    for policy in vhost.policies(kind(OPERATOR)).filter(|it| caller.asks_for("name", &it.name)) {
        let mut row = describe_value(policy);
        (row["vhost"], row["name"]) = (json!(vhost.name), json!(policy.name));
        rows.push(row);
    }
}

pub fn describe_parameters(caller: &Caller, vhost: &Vhost, rows: &mut Vec<Value>) {
    let limits = limits::describe_vhost(vhost.limits).map(|it| (LIMITS_COMPONENT, "limits", it));
    let policies = vhost
        .policies(PolicyKind::Operator)
        .map(|policy| (OPERATOR_POLICY_COMPONENT, policy.name.as_str(), describe_value(policy)));
    for (component, name, value) in policies.chain(limits) {
        if caller.asks_for("component", component) && caller.asks_for("name", name) {
            rows.push(
                json!({"vhost": vhost.name, "component": component, "name": name, "value": value}),
            );
        }
    }
}

pub async fn parameters(caller: Caller, listing: Listing) -> Result<Response> {
    listing.list(caller.gather(describe_parameters).await)
}

pub async fn parameter(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&only(caller.gather(describe_parameters).await)?))
}

pub async fn list<const OPERATOR: bool>(caller: Caller, listing: Listing) -> Result<Response> {
    listing.list(caller.gather(describe::<OPERATOR>).await)
}

pub async fn get<const OPERATOR: bool>(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&only(caller.gather(describe::<OPERATOR>).await)?))
}

pub async fn put<const OPERATOR: bool>(
    caller: Caller,
    Payload(policy): Payload<Declaration>,
) -> Result<StatusCode> {
    let existed = !caller.gather(describe::<OPERATOR>).await.is_empty();
    let (vhost, name) = (caller.named("vhost"), caller.named("name"));
    caller.execute(policy.into_command(vhost, kind(OPERATOR), name)?).await?;
    Ok(put_status(existed))
}

pub async fn delete<const OPERATOR: bool>(caller: Caller) -> Result<StatusCode> {
    only(caller.gather(describe::<OPERATOR>).await)?;
    let (vhost, name) = (caller.named("vhost"), caller.named("name"));
    caller.execute(Command::DeletePolicy { vhost, kind: kind(OPERATOR), name }).await
}
