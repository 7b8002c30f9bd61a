//! Frames that are mostly well formed, and use so few names that they meet.

use warrenmq::wire::method::*;
use warrenmq::wire::{self, Frame, FrameKind, Properties, RawTable, Table, Value};

use super::dice::Dice;
use crate::harness::rig::FRAME_MAX;

const QUEUES: [&str; 6] = ["a", "b", "c", "", "amq.rabbitmq.reply-to", "amq.rabbitmq.reply-to.x"];
const EXCHANGES: [&str; 5] = ["", "x", "y", "amq.fanout", "amq.topic"];
const KEYS: [&str; 8] = ["a", "b", "c", "", "#", "*.a.#", "1", "4294967295"];
#[rustfmt::skip]
const KINDS: [&str; 7] = [
    "fanout", "direct", "topic", "headers", "x-consistent-hash", "x-delayed-message",
    "x-message-deduplication",
];
#[rustfmt::skip]
const NUMBERS: [i64; 12] =
    [1, 0, 2, 3, 20, 255, 5000, -1, 315_360_000_000, u32::MAX as i64, i64::MAX, i64::MIN];
#[rustfmt::skip]
const WORDS: [&str; 10] = [
    "quorum", "reject-publish", "reject-publish-dlx", "all", "any", "any-with-x", "failed",
    "rejected", "expired", "message_id",
];
#[rustfmt::skip]
const FIELDS: [&str; 35] = [
    "x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-overflow",
    "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-max-priority", "x-queue-type",
    "x-single-active-consumer", "x-consumer-timeout", "x-delivery-limit", "x-delayed-retry-min",
    "x-delayed-retry-max", "x-delayed-retry-multiplier", "x-delayed-retry-type",
    "x-message-deduplication", "x-deduplication-header", "x-cache-size", "x-cache-ttl",
    "x-delayed-type", "x-delay", "alternate-exchange", "x-match", "x-priority", "hash-header",
    "hash-property", "CC", "BCC", "x-death", "x-delivery-count", "count", "queue", "reason", "a",
];

/// Each with a letter for each argument, which `write_argument` explains.
const METHODS: [(MethodId, &str); 30] = [
    (QueueDeclare::ID, "0qfT"),
    (BasicConsume::ID, "0qkfT"),
    (BasicGet::ID, "0qf"),
    (BasicAck::ID, "df"),
    (BasicNack::ID, "df"),
    (BasicReject::ID, "df"),
    (BasicCancel::ID, "kf"),
    (BasicQos::ID, "nnnf"),
    (BasicRecover::ID, "f"),
    (BasicRecoverAsync::ID, "f"),
    (BasicPublish::ID, "0xkf"),
    (QueueBind::ID, "0qxkfT"),
    (QueueUnbind::ID, "0qxkT"),
    (QueuePurge::ID, "0qf"),
    (QueueDelete::ID, "0qf"),
    (ExchangeDeclare::ID, "0xtfT"),
    (ExchangeDelete::ID, "0xf"),
    (ExchangeBind::ID, "0xxkfT"),
    (ExchangeUnbind::ID, "0xxkfT"),
    (ConfirmSelect::ID, "f"),
    (TxSelect::ID, ""),
    (TxCommit::ID, ""),
    (TxRollback::ID, ""),
    (ChannelOpen::ID, "k"),
    (ChannelFlow::ID, "f"),
    (ChannelClose::ID, "0k00"),
    (ChannelCloseOk::ID, ""),
    (ConnectionClose::ID, "0k00"),
    (ConnectionCloseOk::ID, ""),
    (ConnectionUpdateSecret::ID, "00k"),
];

pub fn write_method(dice: &mut Dice, channel: u16, out: &mut Vec<u8>) {
    let (MethodId { class, method }, arguments) = dice.pick(&METHODS);
    let mut payload = [class, method].map(u16::to_be_bytes).concat();
    arguments.chars().for_each(|letter| write_argument(letter, dice, &mut payload));
    let channel = if class == ConnectionClose::ID.class { 0 } else { channel };
    Frame { kind: FrameKind::Method, channel, payload: &payload }.write(out);
}

fn write_argument(letter: char, dice: &mut Dice, out: &mut Vec<u8>) {
    let short = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    out.extend(match letter {
        '0' => vec![0, 0],
        'n' => vec![0, dice.byte()],
        'f' => vec![dice.byte()],
        'd' => (dice.below(8) as u64).to_be_bytes().to_vec(),
        'q' => short(dice.pick(&QUEUES)),
        'x' => short(dice.pick(&EXCHANGES)),
        'k' => short(dice.pick(&KEYS)),
        't' => short(dice.pick(&KINDS)),
        _ => {
            let table = table(dice).to_raw();
            [&(table.len() as u32).to_be_bytes()[..], &table].concat()
        }
    });
}

pub fn write_publish(dice: &mut Dice, channel: u16, out: &mut Vec<u8>) {
    let (exchange, routing_key) = (dice.pick(&EXCHANGES).as_bytes(), dice.pick(&KEYS).as_bytes());
    let flags = dice.byte();
    let has = |bit: u8| flags >> bit & 1 == 1;
    let headers = has(0).then(|| table(dice).to_raw());
    let expiration = has(1).then(|| dice.pick(&NUMBERS).to_string());
    let properties = Properties {
        headers: headers.as_deref().map(RawTable),
        expiration: expiration.as_deref().map(str::as_bytes),
        delivery_mode: has(2).then_some(Properties::PERSISTENT),
        priority: has(3).then(|| dice.byte()),
        reply_to: has(4).then(|| dice.pick(&QUEUES).as_bytes()),
        ..Properties::default()
    };
    let body = vec![flags; dice.pick(&[1, 0, 700, 9_000, 20_000, 40_000])];
    for _ in 0..if has(5) { 6 } else { 1 } {
        BasicPublish { exchange, routing_key, mandatory: has(6), ..Default::default() }
            .encode(channel, out);
        wire::write_content(out, channel, &properties.encode(), &body, FRAME_MAX);
    }
}

fn table(dice: &mut Dice) -> Table {
    Table((0..dice.below(4)).map(|_| (dice.pick(&FIELDS).to_owned(), value(dice))).collect())
}

fn value(dice: &mut Dice) -> Value {
    match dice.below(11) {
        0 | 1 => dice.pick(&NUMBERS).into(),
        2 => true.into(),
        3 => dice.pick(&KEYS).into(),
        4 => dice.pick(&EXCHANGES).into(),
        5 => dice.pick(&WORDS).into(),
        6 => dice.pick(&KINDS).into(),
        7 => Value::F64(dice.pick(&[1.5, f64::MAX, f64::INFINITY, f64::NAN])),
        8 => Value::Array((0..dice.below(3)).map(|_| value(dice)).collect()),
        9 => table(dice).into(),
        _ => Value::String(dice.bytes(8).to_vec()),
    }
}
