//! Writing a definitions file.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::admin::api::bindings::BindingRow;
use crate::admin::api::exchanges::ExchangeRow;
use crate::admin::api::queues::QueueRow;
use crate::admin::api::{bindings, exchanges, permissions, policies, queues, users, vhosts};
use crate::admin::caller::Caller;
use crate::admin::listing::{Row, project};
use crate::admin::node::in_background;
use crate::base::{COMPATIBLE_VERSION, PRODUCT, VERSION};
use crate::topology::{Binding, Destination, Topology, Vhost};

#[derive(Serialize)]
struct File {
    rabbit_version: &'static str,
    rabbitmq_version: &'static str,
    product_name: &'static str,
    product_version: &'static str,
    /// An export of one vhost has none of this.
    #[serde(flatten)]
    access: Option<Access>,
    parameters: Section<Value>,
    policies: Section<Value>,
    queues: Section<QueueRow>,
    exchanges: Section<ExchangeRow>,
    bindings: Section<BindingRow>,
}

#[derive(Serialize)]
struct Access {
    users: Vec<Value>,
    vhosts: Vec<Value>,
    permissions: Vec<Value>,
    topic_permissions: Vec<Value>,
    global_parameters: [Value; 0],
}

struct Section<T> {
    rows: Vec<T>,
    columns: Vec<&'static str>,
}

impl<T> Section<T> {
    /// An export of one vhost does not name it.
    fn new(caller: &Caller, rows: Vec<T>, columns: &'static str) -> Self {
        let vhost = caller.optional("vhost").is_none().then_some("vhost");
        Self { rows, columns: columns.split(' ').chain(vhost).collect() }
    }
}

impl<T: Row> Serialize for Section<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_seq(self.rows.iter().map(|row| project(row, self.columns.iter().copied())))
    }
}

/// It is read in one go, so that every binding finds its ends in it.
pub async fn export(caller: Caller) -> Response {
    let mut file = caller.read(copy).await;
    let bytes = in_background(move || {
        file.queues.rows.retain(|row| row.queue.owner.is_none());
        file.exchanges.rows.retain(|row| !row.exchange.is_predeclared());
        queues::sort(&mut file.queues.rows);
        exchanges::sort(&mut file.exchanges.rows);
        file.bindings.rows = bindings::sorted(file.bindings.rows);
        serde_json::to_vec(&file).expect("the keys are strings")
    });
    ([(header::CONTENT_TYPE, "application/json")], bytes.await).into_response()
}

fn copy(caller: &Caller, topology: &Topology) -> File {
    let access = caller.optional("vhost").is_none().then(|| Access {
        users: topology.users().map(users::describe).collect(),
        vhosts: topology.vhosts().map(vhosts::describe).collect(),
        permissions: caller.collect(topology, permissions::describe),
        topic_permissions: caller.collect(topology, permissions::describe_topics),
        global_parameters: [],
    });
    let parameters = caller.collect(topology, policies::describe_parameters);
    let policies = caller.collect(topology, policies::describe::<false>);
    let queues = caller.collect(topology, queues::copy);
    let exchanges = caller.collect(topology, exchanges::copy);
    let bindings = caller.collect(topology, |_, vhost, rows| {
        let lasting = vhost.bindings().filter(|binding| !is_exclusive(vhost, binding));
        rows.extend(bindings::declared(vhost, lasting))
    });
    const BINDING_COLUMNS: &str = "source destination destination_type routing_key arguments";
    File {
        rabbit_version: COMPATIBLE_VERSION,
        rabbitmq_version: COMPATIBLE_VERSION,
        product_name: PRODUCT,
        product_version: VERSION,
        access,
        parameters: Section::new(caller, parameters, "component name value"),
        policies: Section::new(caller, policies, "name pattern apply-to definition priority"),
        queues: Section::new(caller, queues, "name durable auto_delete arguments"),
        exchanges: Section::new(
            caller,
            exchanges,
            "name type durable auto_delete internal arguments",
        ),
        bindings: Section::new(caller, bindings, BINDING_COLUMNS),
    }
}

fn is_exclusive(vhost: &Vhost, binding: &Binding) -> bool {
    let Destination::Queue(name) = &binding.destination else { return false };
    vhost.queue(name.as_bytes()).is_some_and(|queue| queue.owner.is_some())
}
