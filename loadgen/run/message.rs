//! Publishes, encoded once. Sending one is a copy and a few stores.

use std::time::Duration;

use warrenmq::wire::method::BasicPublish;
use warrenmq::wire::{
    Encode, FRAME_START_BYTES, Properties, RawTable, Table, write_body, write_content_header,
};

use super::Run;
use super::names::{DIRECT_REPLY_TO, NUMBER_DIGITS};
use crate::check::Stamp;
use crate::client::CHANNEL;
use crate::workload::{DeadLetter, Persistence, Reply, STAMP_BYTES};

/// Placeholders, each as wide as the number that replaces it.
const ROUTE: &str = "<rout>";
const SERIAL: &str = "<seri>";
const PUBLISHER: &str = "<publ>";
const PLACEHOLDERS: [&str; 3] = [ROUTE, SERIAL, PUBLISHER];

const TRANSIENT: u8 = 1;
const WRITE_BYTES: usize = 64 << 10;
/// Longer than any run, and within what brokers accept for a TTL or a delay.
const PARKING_TIME: Duration = Duration::from_hours(24 * 45);

/// What sets one copy of a template apart from the others.
pub struct Particulars {
    pub route: u32,
    pub serial: u32,
    pub publisher: u32,
    pub stamp: Stamp,
}

pub struct Template {
    bytes: Vec<u8>,
    /// Offsets in `bytes`, each with the index of the placeholder that is there.
    blanks: Vec<(usize, usize)>,
    stamp_offset: usize,
    pub priority: usize,
}

#[derive(Clone, Copy)]
struct Variant {
    size: usize,
    delivery_mode: u8,
    priority: usize,
    delay: Option<Duration>,
    expiration: Option<Duration>,
}

/// A template for each combination of size, delivery mode and priority.
pub struct Messages {
    pub templates: Vec<Template>,
    /// How many go into one write.
    pub batch: u64,
}

impl Messages {
    pub fn new(run: &Run, frame_max: usize) -> Self {
        let templates: Vec<_> =
            variants(run).map(|variant| Template::new(run, variant, frame_max)).collect();
        let total_bytes: usize = templates.iter().map(|template| template.bytes.len()).sum();
        let fitting = WRITE_BYTES.div_ceil(total_bytes / templates.len());
        Self { templates, batch: run.workload.batch.map_or(fitting as u64, u64::from) }
    }
}

fn variants(run: &Run) -> impl Iterator<Item = Variant> {
    let workload = run.workload;
    let modes: &[u8] = match workload.persistent {
        Persistence::None => &[TRANSIENT],
        Persistence::Half => &[TRANSIENT, Properties::PERSISTENT],
        Persistence::All => &[Properties::PERSISTENT],
    };
    let (delay, expiration) = (workload.delay, workload.expiration);
    workload.sizes.iter().flat_map(move |&size| {
        modes.iter().flat_map(move |&delivery_mode| {
            (0..workload.priorities).map(move |priority| Variant {
                size,
                delivery_mode,
                priority,
                delay,
                expiration,
            })
        })
    })
}

impl Template {
    /// A message like the run's others, on a timer that does not fire while the run lasts.
    pub fn parked(run: &Run, frame_max: usize) -> Self {
        let mut variant = variants(run).next().expect("a workload has a size");
        variant.delay = variant.delay.and(Some(PARKING_TIME));
        if run.workload.dead_letter == Some(DeadLetter::Expired) {
            variant.expiration = Some(PARKING_TIME);
        }
        Self::new(run, variant, frame_max)
    }

    fn new(run: &Run, variant: Variant, frame_max: usize) -> Self {
        let mut bytes = Vec::new();
        let routing_key = run.names.routing_key(ROUTE, SERIAL);
        let publish = BasicPublish {
            exchange: run.names.exchange().as_bytes(),
            routing_key: routing_key.as_bytes(),
            mandatory: run.workload.mandatory,
            ..Default::default()
        };
        publish.encode(CHANNEL, &mut bytes);
        write_content_header(&mut bytes, CHANNEL, &properties(run, variant), variant.size);
        let placeholder = |text: &[u8]| PLACEHOLDERS.iter().position(|it| it.as_bytes() == text);
        let blanks = (bytes.windows(NUMBER_DIGITS).enumerate())
            .filter_map(|(offset, text)| Some((offset, placeholder(text)?)))
            .collect();
        let stamp_offset = bytes.len() + FRAME_START_BYTES;
        write_body(&mut bytes, CHANNEL, run.bodies.of_size(variant.size), frame_max);
        Self { bytes, blanks, stamp_offset, priority: variant.priority }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, particulars: &Particulars) {
        let start = out.len();
        out.extend_from_slice(&self.bytes);
        let copy = &mut out[start..];
        let numbers = [particulars.route, particulars.serial, particulars.publisher];
        for &(offset, placeholder) in &self.blanks {
            copy[offset..][..NUMBER_DIGITS].copy_from_slice(&digits(numbers[placeholder]));
        }
        copy[self.stamp_offset..][..STAMP_BYTES].copy_from_slice(&particulars.stamp.to_bytes());
    }
}

/// The last six decimal digits.
#[inline(always)]
fn digits(number: u32) -> [u8; NUMBER_DIGITS] {
    const TRIPLES: [[u8; 3]; 1000] = {
        let (mut triples, mut n) = ([[0; 3]; 1000], 0);
        while n < 1000 {
            triples[n] =
                [b'0' + (n / 100) as u8, b'0' + (n / 10 % 10) as u8, b'0' + (n % 10) as u8];
            n += 1;
        }
        triples
    };
    let ([a, b, c], [d, e, f]) =
        (TRIPLES[(number / 1000 % 1000) as usize], TRIPLES[(number % 1000) as usize]);
    [a, b, c, d, e, f]
}

fn properties(run: &Run, variant: Variant) -> Vec<u8> {
    let workload = run.workload;
    let headers = headers(run, variant).to_raw();
    let expiration = variant.expiration.map(|time| time.as_millis().to_string());
    let reply_to = workload.reply.map(|reply| match reply {
        Reply::Queue => run.names.reply_queue(PUBLISHER),
        Reply::Direct => DIRECT_REPLY_TO.to_owned(),
    });
    let identifier = format!("7c9e6679-7425-40de-944b-{PUBLISHER}{SERIAL}");
    let mut properties = Properties {
        headers: (!headers.is_empty()).then_some(RawTable(&headers)),
        delivery_mode: Some(variant.delivery_mode),
        priority: (workload.priorities > 1).then_some(variant.priority as u8),
        correlation_id: workload.reply.map(|_| identifier.as_bytes()),
        reply_to: reply_to.as_deref().map(str::as_bytes),
        expiration: expiration.as_deref().map(str::as_bytes),
        ..Default::default()
    };
    if workload.properties {
        properties.content_type = Some(b"application/octet-stream");
        properties.content_encoding = Some(b"binary");
        properties.message_id = Some(identifier.as_bytes());
        properties.timestamp = std::time::UNIX_EPOCH.elapsed().ok().map(|time| time.as_secs());
        properties.kind = Some(b"order.created");
        properties.app_id = Some(b"warrenmq-loadgen");
    }
    properties.encode()
}

fn headers(run: &Run, variant: Variant) -> Table {
    let mut headers = run.names.routing_headers(ROUTE);
    if let Some(delay) = variant.delay {
        headers.set("x-delay", delay.as_millis() as i64);
    }
    if run.workload.properties {
        let trace = format!("00-5d1c0a93b27e4f68a1c4{PUBLISHER}{SERIAL}-3e8f51b7c2d94a06-01");
        headers.set("traceparent", trace.as_str());
        headers.set("tenant", "example");
        headers.set("schema-version", 3);
        headers.set("retries", 0);
        headers.set("replayed", false);
    }
    headers
}
