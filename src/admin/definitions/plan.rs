//! From a definitions file to commands, in an order in which each finds what it relies on.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::admin::api::policies::{LIMITS_COMPONENT, OPERATOR_POLICY_COMPONENT};
use crate::admin::api::{
    bindings, exchanges, limits, permissions, policies, queues, users, vhosts,
};
use crate::admin::error::{Refusal, Result};
use crate::admin::json::{self, Integer};
use crate::topology::{
    BindingDeclaration, Command, Destination, ExchangeDeclaration, PolicyKind, QueueDeclaration,
    Topology, VhostMetadata,
};

/// They describe the cluster that wrote the file, and change nothing for clients.
const IGNORED_GLOBALS: [&str; 4] =
    ["cluster_name", "cluster_tags", "internal_cluster_id", "imported_definition_hash_value"];

type Limits = BTreeMap<String, Integer>;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with lists such as \"vhosts\" and \"queues\"")]
struct File {
    users: Vec<Named<User>>,
    vhosts: Vec<Named<Vhost>>,
    permissions: Vec<Granted<permissions::Grant>>,
    topic_permissions: Vec<Granted<permissions::TopicGrant>>,
    parameters: Vec<Named<Parameter>>,
    global_parameters: Vec<Named<Nothing>>,
    policies: Vec<Named<policies::Declaration>>,
    queues: Vec<Named<Queue>>,
    exchanges: Vec<Named<exchanges::Declaration>>,
    bindings: Vec<Binding>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: String,
    vhost: Option<String>,
    #[serde(flatten)]
    rest: T,
}

#[derive(Deserialize)]
struct Granted<T> {
    user: String,
    vhost: Option<String>,
    #[serde(flatten)]
    grant: T,
}

#[derive(Deserialize)]
struct Nothing {}

#[derive(Deserialize)]
struct User {
    limits: Option<Value>,
    #[serde(flatten)]
    declaration: users::Declaration,
}

#[derive(Deserialize)]
struct Vhost {
    metadata: Option<vhosts::Metadata>,
    #[serde(flatten)]
    outer: vhosts::Metadata,
}

#[derive(Deserialize)]
struct Queue {
    /// Exports of one vhost by RabbitMQ 3 have the type here.
    r#type: Option<String>,
    #[serde(flatten)]
    declaration: queues::Declaration,
}

#[derive(Deserialize)]
struct Parameter {
    component: String,
    value: Value,
}

#[derive(Deserialize)]
struct Binding {
    vhost: Option<String>,
    source: String,
    destination: String,
    destination_type: String,
    #[serde(flatten)]
    declaration: bindings::Declaration,
}

pub struct Plan {
    /// Each with what a problem calls it.
    pub(super) steps: Vec<(String, Command)>,
    pub(super) problems: Vec<String>,
    /// If given, everything goes into this vhost.
    target: Option<String>,
}

impl Plan {
    /// Fails if it is no definitions file at all. It hashes the passwords that are in the clear.
    pub fn read(bytes: &[u8], vhost: Option<&str>) -> std::result::Result<Self, String> {
        let mut file: File = json::parse(bytes).map_err(|refusal| refusal.reason)?;
        let mut plan =
            Self { steps: Vec::new(), problems: Vec::new(), target: vhost.map(String::from) };
        for (name, _) in file.others.iter().filter(|(_, value)| holds_entries(value)) {
            plan.problems.push(format!("section {name:?}: there is no such kind of object"));
        }
        // As in RabbitMQ, an import into one vhost touches nothing outside it.
        if vhost.is_none() {
            plan.add_access(&mut file);
        }
        for Named { name, vhost, rest } in file.policies {
            plan.add_in(vhost, format!("policy {name:?}"), |vhost| {
                rest.into_command(vhost, PolicyKind::Regular, name)
            });
        }
        file.queues.into_iter().for_each(|queue| plan.add_queue(queue));
        file.exchanges.into_iter().for_each(|exchange| plan.add_exchange(exchange));
        file.bindings.into_iter().for_each(|binding| plan.add_binding(binding));
        // Last, since a limit may be below the number of queues that it finds.
        file.parameters.into_iter().for_each(|parameter| plan.add_parameter(parameter));
        Ok(plan)
    }

    /// Executes what it can, and returns all the problems.
    pub fn try_on(mut self, topology: &mut Topology) -> Vec<String> {
        for (subject, command) in self.steps {
            if let Err(error) = topology.execute(command, &mut Vec::new()) {
                self.problems.push(problem(&subject, error.reason()));
            }
        }
        self.problems
    }

    fn add(&mut self, subject: String, command: Result<Command>) {
        match command {
            Ok(command) => self.steps.push((subject, command)),
            Err(refusal) => self.problems.push(problem(&subject, &refusal.reason)),
        }
    }

    fn add_in(
        &mut self,
        vhost: Option<String>,
        subject: String,
        command: impl FnOnce(String) -> Result<Command>,
    ) {
        match self.target.clone().or(vhost) {
            Some(vhost) => self.add(format!("{subject} in vhost {vhost:?}"), command(vhost)),
            None => self.problems.push(problem(&subject, "it names no vhost: import it into one")),
        }
    }

    fn add_access(&mut self, file: &mut File) {
        for Named { name, rest: User { limits, declaration }, .. } in file.users.drain(..) {
            let subject = format!("user {name:?}");
            self.add(subject.clone(), declaration.into_command(name.clone()));
            for (limit, value) in self.limits(&subject, limits.unwrap_or_default()) {
                self.add(subject.clone(), limits::user_command(name.clone(), &limit, value));
            }
        }
        for Named { name, rest: Vhost { metadata, outer }, .. } in file.vhosts.drain(..) {
            let inner = metadata.unwrap_or_default().over(VhostMetadata::default());
            let (subject, metadata) =
                (format!("vhost {name:?}"), inner.and_then(|it| outer.over(it)));
            self.add(subject, metadata.map(|metadata| Command::PutVhost { name, metadata }));
        }
        for Granted { user, vhost, grant } in file.permissions.drain(..) {
            self.add_in(vhost, format!("permissions of {user:?}"), |it| {
                grant.into_command(it, user)
            });
        }
        for Granted { user, vhost, grant } in file.topic_permissions.drain(..) {
            let subject = format!("topic permissions of {user:?}");
            self.add_in(vhost, subject, |vhost| Ok(grant.into_command(vhost, user)));
        }
        for Named { name, .. } in &file.global_parameters {
            if !IGNORED_GLOBALS.contains(&name.as_str()) {
                self.problems.push(format!("global parameter {name:?}: it is not supported"));
            }
        }
    }

    /// Old exports write none as `[]`.
    fn limits(&mut self, subject: &str, value: Value) -> Limits {
        if value.is_null() || value.as_array().is_some_and(Vec::is_empty) {
            return Limits::new();
        }
        serde_json::from_value(value).unwrap_or_else(|error| {
            self.problems.push(problem(subject, &error.to_string()));
            Limits::new()
        })
    }

    fn add_queue(&mut self, Named { name, vhost, rest }: Named<Queue>) {
        let queues::Declaration { durable, auto_delete, mut arguments } = rest.declaration;
        if let Some(kind) = rest.r#type.filter(|_| arguments.get("x-queue-type").is_none()) {
            arguments
                .set("x-queue-type", kind.trim_start_matches("rabbit_").trim_end_matches("_queue"));
        }
        self.add_in(vhost, format!("queue {name:?}"), |vhost| {
            let queue = QueueDeclaration {
                vhost,
                name,
                durable: durable.unwrap_or(true),
                auto_delete,
                arguments,
                ..Default::default()
            };
            Ok(Command::DeclareQueue(queue))
        });
    }

    /// Every vhost has the predeclared ones already.
    fn add_exchange(&mut self, Named { name, vhost, rest }: Named<exchanges::Declaration>) {
        let exchanges::Declaration { kind, durable, auto_delete, internal, arguments } = rest;
        if !name.is_empty() && !name.starts_with("amq.") {
            self.add_in(vhost, format!("exchange {name:?}"), |vhost| {
                let exchange = ExchangeDeclaration {
                    vhost,
                    name,
                    kind,
                    durable: durable.unwrap_or(true),
                    auto_delete,
                    internal,
                    arguments,
                };
                Ok(Command::DeclareExchange(exchange))
            });
        }
    }

    fn add_binding(&mut self, binding: Binding) {
        let Binding { vhost, source, destination, destination_type, declaration } = binding;
        let bindings::Declaration { routing_key, arguments } = declaration;
        self.add_in(vhost, format!("binding from {source:?} to {destination:?}"), |vhost| {
            let destination = match destination_type.as_str() {
                "queue" => Destination::Queue(destination),
                "exchange" => Destination::Exchange(destination),
                _ => return Err(Refusal::bad_request("destination_type is not queue or exchange")),
            };
            let connection = None;
            let binding = BindingDeclaration {
                vhost,
                source,
                destination,
                routing_key,
                arguments,
                connection,
            };
            Ok(Command::Bind(binding))
        });
    }

    /// The values of other components may hold passwords, so no problem quotes them.
    fn add_parameter(&mut self, Named { name, vhost, rest }: Named<Parameter>) {
        let subject = format!("{} parameter {name:?}", rest.component);
        match rest.component.as_str() {
            LIMITS_COMPONENT => {
                for (limit, value) in self.limits(&subject, rest.value) {
                    let command = |vhost| limits::vhost_command(vhost, &limit, value);
                    self.add_in(vhost.clone(), subject.clone(), command);
                }
            }
            OPERATOR_POLICY_COMPONENT => self.add_in(vhost, subject, |vhost| {
                let policy = policies::Declaration::deserialize(rest.value);
                policy.map_err(Refusal::bad_request)?.into_command(
                    vhost,
                    PolicyKind::Operator,
                    name,
                )
            }),
            _ => self.add_in(vhost, subject, |_| Err(Refusal::bad_request("it is not supported"))),
        }
    }
}

/// An export of one vhost repeats its limits beside the parameters, as an object.
fn holds_entries(value: &Value) -> bool {
    value.as_array().is_some_and(|entries| entries.iter().any(Value::is_object))
}

/// On one line, whatever the names and the reason hold.
fn problem(subject: &str, reason: &str) -> String {
    format!("{subject}: {}", reason.trim()).replace("\n\n", ": ").replace(char::is_control, " ")
}
