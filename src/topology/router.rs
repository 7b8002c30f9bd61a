//! Follows a message from exchange to exchange, and collects the queues that it reaches.

use super::{Exchange, ExchangeKind, Vhost};
use crate::base::QueueAddress;
use crate::routing::{Marks, Matches, Publication, Scratch, deduplication_key, delay_of};

/// One shard's working memory for routing. Once grown, it neither allocates nor writes elsewhere.
#[derive(Debug, Default)]
pub struct Router {
    /// Its exchanges are the ones still to visit.
    matches: Matches,
    visited: Marks,
    scratch: Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route<'a> {
    /// Sorted, and each once.
    pub queues: &'a [QueueAddress],
    /// No exchange on the way read the properties, except for `CC` and `BCC`.
    pub by_key_alone: bool,
}

impl Router {
    #[inline]
    pub fn route(
        &mut self,
        vhost: &Vhost,
        first: &Exchange,
        publication: &Publication,
    ) -> Route<'_> {
        self.matches.queues.clear();
        let by_key_alone = if first.is_default() {
            let queues = &mut self.matches.queues;
            let mut add = |name: &[u8]| queues.extend(vhost.queue(name).map(|queue| queue.address));
            add(publication.routing_key);
            publication.for_each_extra_key(add);
            true
        } else {
            self.traverse(vhost, first, publication)
        };
        let queues = &mut self.matches.queues;
        if queues.len() > 1 {
            queues.sort_unstable();
            queues.dedup();
        }
        Route { queues, by_key_alone }
    }

    /// Visits each exchange at most once, and tells whether all went by the keys alone.
    #[inline]
    fn traverse(&mut self, vhost: &Vhost, first: &Exchange, publication: &Publication) -> bool {
        let mut by_key_alone = self.visit(vhost, first, publication);
        if !self.matches.exchanges.is_empty() {
            let onward = Publication { released: false, ..*publication };
            self.visited.clear();
            self.visited.insert(first.number);
            while let Some(number) = self.matches.exchanges.pop() {
                if self.visited.insert(number) {
                    by_key_alone &= self.visit(vhost, vhost.exchange_by_number(number), &onward);
                }
            }
        }
        by_key_alone
    }

    #[inline]
    fn visit(&mut self, vhost: &Vhost, exchange: &Exchange, publication: &Publication) -> bool {
        let hidden_queue = exchange.hidden_queue.filter(|_| !publication.released);
        if let Some(queue) = hidden_queue
            && holds(exchange, publication)
        {
            self.matches.queues.push(queue);
            return false;
        }
        let matches_before = self.matches.count();
        exchange.matcher.find(publication, &mut self.scratch, &mut self.matches);
        if self.matches.count() == matches_before
            && let Some(name) = &exchange.alternate
        {
            self.matches.exchanges.extend(vhost.exchange(name.as_bytes()).map(|it| it.number));
        }
        hidden_queue.is_none() && !exchange.matcher.reads_properties()
    }
}

/// Whether the message goes to the exchange's hidden queue first.
fn holds(exchange: &Exchange, publication: &Publication) -> bool {
    match exchange.kind {
        ExchangeKind::Delayed => delay_of(publication.headers()).is_some(),
        _ => deduplication_key(publication.headers()).is_some(),
    }
}
