//! Creates and removes connections, channels, queues or bindings, on a thread beside the load.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use warrenmq::wire::method::{
    BasicAck, BasicGet, BasicGetOk, BasicPublish, ChannelClose, ChannelCloseOk, ChannelOpen,
    ChannelOpenOk, ConfirmSelect, ConfirmSelectOk, QueueBind, QueueBindOk, QueueDeclareOk,
    QueueDelete, QueueDeleteOk, QueueUnbind, QueueUnbindOk,
};
use warrenmq::wire::{Encode, Properties, Table, write_content};

use super::Run;
use super::shared::{Count, Phase};
use super::topology::{declaration, with_binding};
use crate::client::{CHANNEL, Connection};
use crate::workload::Churn;

const START_CHECK_INTERVAL: Duration = Duration::from_millis(1);
/// How many different bindings come and go.
const SPARE_ROUTES: usize = 10_000;

pub fn churn(run: &Run, kind: Churn) -> Result<()> {
    let mut connection = Connection::open(run.broker, 0)?;
    if kind == Churn::Queues {
        connection.call(&ConfirmSelect::default(), ConfirmSelectOk::ID)?;
    }
    while run.shared.phase() < Phase::Running {
        sleep(START_CHECK_INTERVAL);
    }
    let interval = run.workload.churn_rate.map(|rate| Duration::from_secs(1) / rate);
    let mut due = Instant::now();
    for cycle in (0..).take_while(|_| run.shared.phase() == Phase::Running) {
        match kind {
            Churn::Connections => Connection::open(run.broker, 0).and_then(Connection::close),
            Churn::Channels => reopen_channel(&mut connection),
            Churn::Queues => replace_queue(run, &mut connection, cycle),
            Churn::Bindings => bind_and_unbind(run, &mut connection, cycle),
        }
        .with_context(|| format!("churning {kind:?}").to_lowercase())?;
        run.shared.count(Count::Churned);
        due += interval.unwrap_or_default();
        sleep(due.saturating_duration_since(Instant::now()));
    }
    connection.close()
}

fn reopen_channel(connection: &mut Connection) -> Result<()> {
    connection.call(&ChannelClose { reply_code: 200, ..Default::default() }, ChannelCloseOk::ID)?;
    connection.call(&ChannelOpen::default(), ChannelOpenOk::ID).map(drop)
}

/// Each queue is deleted with a message in it, which its namesake must not inherit.
fn replace_queue(run: &Run, connection: &mut Connection, cycle: usize) -> Result<()> {
    let queue = &run.names.churn_queue();
    connection.call(&QueueDelete { queue, ..Default::default() }, QueueDeleteOk::ID)?;
    connection.call(&declaration(queue, Table::default()), QueueDeclareOk::ID)?;
    let properties =
        Properties { delivery_mode: Some(Properties::PERSISTENT), ..Default::default() };
    let (body, frame_max) = (cycle.to_be_bytes(), connection.frame_max());
    for _ in 0..2 {
        let out = &mut connection.out;
        BasicPublish { routing_key: queue.as_bytes(), ..Default::default() }.encode(CHANNEL, out);
        write_content(out, CHANNEL, &properties.encode(), &body, frame_max);
        connection.expect(BasicAck::ID)?;
    }
    connection.call(&BasicGet { ticket: 0, queue, no_ack: true }, BasicGetOk::ID)?;
    ensure!(connection.expect_small_body()? == body, "a new queue held a message not sent to it");
    Ok(())
}

/// The routes lie above those that messages take, so the binding never changes where one goes.
fn bind_and_unbind(run: &Run, connection: &mut Connection, cycle: usize) -> Result<()> {
    let route = run.workload.routes() + cycle % SPARE_ROUTES;
    with_binding(run, route, |bind| {
        connection.call(&bind, QueueBindOk::ID)?;
        let QueueBind { ticket, queue, exchange, routing_key, arguments, .. } = bind;
        let unbind = QueueUnbind { ticket, queue, exchange, routing_key, arguments };
        connection.call(&unbind, QueueUnbindOk::ID).map(drop)
    })
}
