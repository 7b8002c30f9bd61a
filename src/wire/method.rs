//! Every method of AMQP 0-9-1 and of RabbitMQ's extensions, as one table.

pub use super::field::LongString;
use super::field::{Field, Reader, Writer};
use super::{FRAME_END, FrameKind, ReplyCode, Result, Table};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MethodId {
    pub class: u16,
    pub method: u16,
}

impl MethodId {
    /// Splits a method frame's payload into the id and the arguments.
    #[inline(always)]
    pub fn split(payload: &[u8]) -> Result<(Self, &[u8])> {
        let mut reader = Reader::new(payload);
        Ok((Self { class: reader.read()?, method: reader.read()? }, reader.rest()))
    }
}

pub trait Encode {
    /// Appends the method as one frame.
    fn encode(&self, channel: u16, out: &mut Vec<u8>);
}

macro_rules! methods {
    ($($class:literal $method:literal $label:literal $name:ident $(<$life:lifetime>)?
        { $($field:ident: $kind:ty),* })*) => {
        $(
            #[derive(Clone, Debug, Default, PartialEq)]
            pub struct $name $(<$life>)? { $(pub $field: $kind),* }

            impl $(<$life>)? $name $(<$life>)? {
                pub const ID: MethodId = MethodId { class: $class, method: $method };

                #[inline(always)]
                pub fn decode(arguments: & $($life)? [u8]) -> Result<Self> {
                    let _reader = &mut Reader::new(arguments);
                    Ok(Self { $($field: _reader.read()?),* })
                }
            }

            impl $(<$life>)? Encode for $name $(<$life>)? {
                #[inline(always)]
                fn encode(&self, channel: u16, out: &mut Vec<u8>) {
                    // Behind a reference, its length would be stored and loaded for each field.
                    let mut buffer = std::mem::take(out);
                    let mut writer = Writer::new(&mut buffer);
                    let [high, low] = channel.to_be_bytes();
                    writer.put(&[FrameKind::Method as u8, high, low]);
                    writer.sized(#[inline(always)] |writer| {
                        ($class << 16 | $method as u32).write(writer);
                        $(self.$field.write(writer);)*
                    });
                    writer.put(&[FRAME_END]);
                    *out = buffer;
                }
            }
        )*

        #[derive(Clone, Debug, PartialEq)]
        pub enum Method<'a> { $($name($name $(<$life>)?)),* }

        impl<'a> Method<'a> {
            pub fn decode(payload: &'a [u8]) -> Result<Self> {
                match MethodId::split(payload)? {
                    $(($name::ID, arguments) => $name::decode(arguments).map(Self::$name),)*
                    (MethodId { class, method }, _) => Err(ReplyCode::NotImplemented
                        .because(format!("unknown method {method} of class {class}"))),
                }
            }

            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => $label),* }
            }
        }

        impl Encode for Method<'_> {
            fn encode(&self, channel: u16, out: &mut Vec<u8>) {
                match self { $(Self::$name(method) => method.encode(channel, out)),* }
            }
        }
    };
}

methods! {
    10 10 "connection.start" ConnectionStart<'a> {
        version_major: u8, version_minor: u8, server_properties: Table,
        mechanisms: LongString<'a>, locales: LongString<'a>
    }
    10 11 "connection.start-ok" ConnectionStartOk<'a> {
        client_properties: Table, mechanism: &'a str, response: LongString<'a>, locale: &'a str
    }
    10 20 "connection.secure" ConnectionSecure<'a> { challenge: LongString<'a> }
    10 21 "connection.secure-ok" ConnectionSecureOk<'a> { response: LongString<'a> }
    10 30 "connection.tune" ConnectionTune { channel_max: u16, frame_max: u32, heartbeat: u16 }
    10 31 "connection.tune-ok" ConnectionTuneOk { channel_max: u16, frame_max: u32, heartbeat: u16 }
    10 40 "connection.open" ConnectionOpen<'a> {
        virtual_host: &'a str, capabilities: &'a [u8], insist: bool
    }
    10 41 "connection.open-ok" ConnectionOpenOk<'a> { known_hosts: &'a [u8] }
    10 50 "connection.close" ConnectionClose<'a> {
        reply_code: u16, reply_text: &'a [u8], class_id: u16, method_id: u16
    }
    10 51 "connection.close-ok" ConnectionCloseOk {}
    10 60 "connection.blocked" ConnectionBlocked<'a> { reason: &'a str }
    10 61 "connection.unblocked" ConnectionUnblocked {}
    10 70 "connection.update-secret" ConnectionUpdateSecret<'a> {
        new_secret: LongString<'a>, reason: &'a [u8]
    }
    10 71 "connection.update-secret-ok" ConnectionUpdateSecretOk {}

    20 10 "channel.open" ChannelOpen<'a> { out_of_band: &'a [u8] }
    20 11 "channel.open-ok" ChannelOpenOk<'a> { channel_id: LongString<'a> }
    20 20 "channel.flow" ChannelFlow { active: bool }
    20 21 "channel.flow-ok" ChannelFlowOk { active: bool }
    20 40 "channel.close" ChannelClose<'a> {
        reply_code: u16, reply_text: &'a [u8], class_id: u16, method_id: u16
    }
    20 41 "channel.close-ok" ChannelCloseOk {}

    30 10 "access.request" AccessRequest<'a> { realm: &'a [u8], flags: u8 }
    30 11 "access.request-ok" AccessRequestOk { ticket: u16 }

    40 10 "exchange.declare" ExchangeDeclare<'a> {
        ticket: u16, exchange: &'a str, kind: &'a str, passive: bool, durable: bool,
        auto_delete: bool, internal: bool, no_wait: bool, arguments: Table
    }
    40 11 "exchange.declare-ok" ExchangeDeclareOk {}
    40 20 "exchange.delete" ExchangeDelete<'a> {
        ticket: u16, exchange: &'a str, if_unused: bool, no_wait: bool
    }
    40 21 "exchange.delete-ok" ExchangeDeleteOk {}
    40 30 "exchange.bind" ExchangeBind<'a> {
        ticket: u16, destination: &'a str, source: &'a str, routing_key: &'a str,
        no_wait: bool, arguments: Table
    }
    40 31 "exchange.bind-ok" ExchangeBindOk {}
    40 40 "exchange.unbind" ExchangeUnbind<'a> {
        ticket: u16, destination: &'a str, source: &'a str, routing_key: &'a str,
        no_wait: bool, arguments: Table
    }
    40 51 "exchange.unbind-ok" ExchangeUnbindOk {}

    50 10 "queue.declare" QueueDeclare<'a> {
        ticket: u16, queue: &'a str, passive: bool, durable: bool, exclusive: bool,
        auto_delete: bool, no_wait: bool, arguments: Table
    }
    50 11 "queue.declare-ok" QueueDeclareOk<'a> {
        queue: &'a str, message_count: u32, consumer_count: u32
    }
    50 20 "queue.bind" QueueBind<'a> {
        ticket: u16, queue: &'a str, exchange: &'a str, routing_key: &'a str,
        no_wait: bool, arguments: Table
    }
    50 21 "queue.bind-ok" QueueBindOk {}
    50 30 "queue.purge" QueuePurge<'a> { ticket: u16, queue: &'a str, no_wait: bool }
    50 31 "queue.purge-ok" QueuePurgeOk { message_count: u32 }
    50 40 "queue.delete" QueueDelete<'a> {
        ticket: u16, queue: &'a str, if_unused: bool, if_empty: bool, no_wait: bool
    }
    50 41 "queue.delete-ok" QueueDeleteOk { message_count: u32 }
    50 50 "queue.unbind" QueueUnbind<'a> {
        ticket: u16, queue: &'a str, exchange: &'a str, routing_key: &'a str, arguments: Table
    }
    50 51 "queue.unbind-ok" QueueUnbindOk {}

    60 10 "basic.qos" BasicQos { prefetch_size: u32, prefetch_count: u16, global: bool }
    60 11 "basic.qos-ok" BasicQosOk {}
    60 20 "basic.consume" BasicConsume<'a> {
        ticket: u16, queue: &'a str, consumer_tag: &'a [u8], no_local: bool, no_ack: bool,
        exclusive: bool, no_wait: bool, arguments: Table
    }
    60 21 "basic.consume-ok" BasicConsumeOk<'a> { consumer_tag: &'a [u8] }
    60 30 "basic.cancel" BasicCancel<'a> { consumer_tag: &'a [u8], no_wait: bool }
    60 31 "basic.cancel-ok" BasicCancelOk<'a> { consumer_tag: &'a [u8] }
    60 40 "basic.publish" BasicPublish<'a> {
        ticket: u16, exchange: &'a [u8], routing_key: &'a [u8], mandatory: bool, immediate: bool
    }
    60 50 "basic.return" BasicReturn<'a> {
        reply_code: u16, reply_text: &'a str, exchange: &'a [u8], routing_key: &'a [u8]
    }
    60 60 "basic.deliver" BasicDeliver<'a> {
        consumer_tag: &'a [u8], delivery_tag: u64, redelivered: bool,
        exchange: &'a [u8], routing_key: &'a [u8]
    }
    60 70 "basic.get" BasicGet<'a> { ticket: u16, queue: &'a str, no_ack: bool }
    60 71 "basic.get-ok" BasicGetOk<'a> {
        delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8],
        message_count: u32
    }
    60 72 "basic.get-empty" BasicGetEmpty<'a> { cluster_id: &'a [u8] }
    60 80 "basic.ack" BasicAck { delivery_tag: u64, multiple: bool }
    60 90 "basic.reject" BasicReject { delivery_tag: u64, requeue: bool }
    60 100 "basic.recover-async" BasicRecoverAsync { requeue: bool }
    60 110 "basic.recover" BasicRecover { requeue: bool }
    60 111 "basic.recover-ok" BasicRecoverOk {}
    60 120 "basic.nack" BasicNack { delivery_tag: u64, multiple: bool, requeue: bool }

    85 10 "confirm.select" ConfirmSelect { no_wait: bool }
    85 11 "confirm.select-ok" ConfirmSelectOk {}

    90 10 "tx.select" TxSelect {}
    90 11 "tx.select-ok" TxSelectOk {}
    90 20 "tx.commit" TxCommit {}
    90 21 "tx.commit-ok" TxCommitOk {}
    90 30 "tx.rollback" TxRollback {}
    90 31 "tx.rollback-ok" TxRollbackOk {}
}
