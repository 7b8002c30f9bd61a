//! A data folder with damage of the fuzzer's choosing. The broker must refuse it or serve it.
//!
//! Most damage is given a valid checksum, or it would never get past that. Damage without one
//! must not show in any delivery.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use warrenmq::base::ShardId;
use warrenmq::disk::Disk;
use warrenmq::disk::block::HEAD_BYTES;
use warrenmq::store::{Folder, check};
use warrenmq::wire::method::*;
use warrenmq::wire::{self, Properties, RawTable, Table};

use super::dice::Dice;
use crate::harness::rig::{FRAME_MAX, Rig};
use crate::harness::{Clock, MemoryDisk, blocks};

const QUEUES: [&str; 4] = ["plain", "priority", "quorum", "unique"];
const BODY: [u8; 24] = [b'.'; 24];
const PAUSE: Duration = Duration::from_millis(300);

/// With indexed segments, partly acked, and a tail to replay.
static FOLDER: LazyLock<Arc<MemoryDisk>> = LazyLock::new(|| {
    let disk = MemoryDisk::new(|_| false);
    let mut rig = Rig::start(&disk, 2, Clock::new(0)).unwrap();
    let (socket, mut out) = (rig.connect(), Vec::new());
    ChannelOpen::default().encode(1, &mut out);
    let arguments = [
        Table::from([("x-dead-letter-exchange", "amq.direct".into())]),
        Table::from([("x-max-priority", 2.into())]),
        Table::from([("x-queue-type", "quorum".into())]),
        Table::from([("x-message-deduplication", true.into())]),
    ];
    for (queue, arguments) in QUEUES.into_iter().zip(arguments) {
        QueueDeclare { queue, durable: true, arguments, ..Default::default() }.encode(1, &mut out);
        QueueBind { queue, exchange: "amq.fanout", ..Default::default() }.encode(1, &mut out);
    }
    for round in 0..2 {
        (0..8).for_each(|number| write_publish(8 * round + number, &mut out));
        for queue in QUEUES {
            BasicGet { ticket: 0, queue, no_ack: false }.encode(1, &mut out);
            BasicGet { ticket: 0, queue, no_ack: true }.encode(1, &mut out);
        }
        BasicRecover { requeue: true }.encode(1, &mut out);
        rig.send(socket, &std::mem::take(&mut out));
        rig.wait(PAUSE);
    }
    disk
});

fn write_publish(number: u8, out: &mut Vec<u8>) {
    let headers = Table::from([("x-deduplication-header", i64::from(number).into())]).to_raw();
    let properties = Properties {
        headers: Some(RawTable(&headers)),
        delivery_mode: Some(Properties::PERSISTENT),
        priority: Some(number % 2),
        expiration: (number % 4 == 3).then_some(b"700"),
        ..Properties::default()
    };
    BasicPublish { exchange: b"amq.fanout", ..Default::default() }.encode(1, out);
    wire::write_content(out, 1, &properties.encode(), &BODY, FRAME_MAX);
}

pub fn check(input: &[u8]) {
    let (dice, disk) = (&mut Dice(input), FOLDER.copy());
    let (shards, mut is_forged) = (dice.pick(&[2, 1, 3]), false);
    while !dice.0.is_empty() {
        is_forged |= damage(&disk, dice);
    }
    if let Ok(Some(folder)) = Folder::find(disk.clone()) {
        ShardId::all(folder.shards())
            .for_each(|shard| drop(check::verify(&folder, shard, &|_| true)));
    }
    let Ok(mut rig) = Rig::start(&disk, shards, Clock::new(1)) else { return };
    let (socket, mut out) = (rig.connect(), Vec::new());
    ChannelOpen::default().encode(1, &mut out);
    write_publish(0, &mut out);
    BasicQos { prefetch_count: 3, ..Default::default() }.encode(1, &mut out);
    QUEUES
        .into_iter()
        .for_each(|queue| BasicConsume { queue, ..Default::default() }.encode(1, &mut out));
    for requeue in [true, false, false, false, false, false, false, false] {
        rig.send(socket, &std::mem::take(&mut out));
        assert!(rig.wait(PAUSE), "the broker spins");
        BasicNack { delivery_tag: 0, multiple: true, requeue }.encode(1, &mut out);
    }
    if !is_forged {
        let mut deliveries = rig.heard(socket).filter(|heard| heard.id == BasicDeliver::ID);
        assert!(deliveries.all(|delivery| delivery.body == BODY), "a damaged delivery");
    }
    rig.wait(Duration::from_secs(6));
    rig.stop();
}

/// Returns whether the damage has a valid checksum.
fn damage(disk: &MemoryDisk, dice: &mut Dice) -> bool {
    let files = disk.files();
    let Some((path, _)) = files.get(dice.below(files.len())) else { return false };
    let kind = dice.below(8);
    let is_forged = kind > 2 && path.starts_with("log-");
    disk.damage(path, |content| match kind {
        _ if is_forged && path.ends_with("checkpoint") => {
            let mut copy = content[..(content.len() / 2).saturating_sub(4)].to_vec();
            splice(&mut copy, dice);
            copy.extend(crc32fast::hash(&copy).to_le_bytes());
            *content = copy.repeat(2);
        }
        _ if is_forged => forge_block(path, content, dice),
        0 => content.truncate(dice.below(content.len())),
        _ => overwrite(content, dice.below(content.len()), dice.bytes(8)),
    });
    if kind == 1 {
        disk.remove(path).unwrap();
    }
    is_forged
}

fn forge_block(path: &str, content: &mut Vec<u8>, dice: &mut Dice) {
    let blocks: Vec<_> = blocks::of(path, content).collect();
    let Some(block) = blocks.get(dice.below(blocks.len())) else { return };
    let (mut payload, mut forged) = (content[block.clone()][HEAD_BYTES..].to_vec(), Vec::new());
    splice(&mut payload, dice);
    blocks::seed(path).write(&mut forged, block.start, &(), &payload);
    overwrite(content, block.start, &forged);
}

fn splice(bytes: &mut Vec<u8>, dice: &mut Dice) {
    const LARGEST_NUMBER: [u8; 10] = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];
    let start = dice.below(bytes.len());
    let end = bytes.len().min(start + dice.pick(&[1, 0, 2, 4]));
    let inserted = match dice.below(4) {
        0 => &LARGEST_NUMBER[dice.below(10)..],
        1 => &[dice.byte()],
        _ => dice.bytes(10),
    };
    bytes.splice(start..end, inserted.iter().copied());
}

fn overwrite(content: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    content.splice(offset..content.len().min(offset + bytes.len()), bytes.iter().copied());
}
