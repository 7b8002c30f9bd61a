//! Publisher confirms. Each publish is answered once, in order, when all its shards have.

use std::collections::VecDeque;

use super::channel::{Scope, State};
use crate::base::Time;
use crate::wire::method::{BasicAck, BasicNack, ConfirmSelect, ConfirmSelectOk};
use crate::wire::{ReplyCode, Result};

/// A transaction counts its publishes the same way, and answers for all of them at once.
#[derive(Default)]
pub struct Confirms {
    answered: u64,
    pub pending: VecDeque<Pending>,
}

pub struct Pending {
    shards_left: u16,
    accepted: bool,
    published_at: Time,
}

impl Confirms {
    #[inline]
    pub fn next_number(&self) -> u64 {
        self.answered + self.pending.len() as u64 + 1
    }
}

impl Scope<'_> {
    pub fn select_confirms(&mut self, method: ConfirmSelect) -> Result<()> {
        if self.channel.transaction.is_some() {
            return Err(
                ReplyCode::PreconditionFailed.because("cannot switch from tx to confirm mode")
            );
        }
        self.channel.confirms.get_or_insert_default();
        if !method.no_wait {
            self.send(ConfirmSelectOk {});
        }
        Ok(())
    }

    #[inline]
    pub fn expect_confirms(&mut self, shards: u16) {
        let Some(confirms) = &mut self.channel.confirms else { return };
        confirms.pending.push_back(Pending {
            shards_left: shards,
            accepted: true,
            published_at: self.now,
        });
        self.connection.unconfirmed += 1;
        if shards == 0 {
            self.answer_publishes();
        }
    }

    pub fn handle_confirm(&mut self, first: u64, count: u32, accepted: bool) {
        let Some(confirms) =
            self.channel.confirms.as_mut().filter(|_| self.channel.state == State::Open)
        else {
            return;
        };
        let start = (first - confirms.answered - 1) as usize;
        for pending in confirms.pending.range_mut(start..start + count as usize) {
            pending.shards_left -= 1;
            pending.accepted &= accepted;
        }
        self.answer_publishes();
    }

    fn answer_publishes(&mut self) {
        while let Some(confirms) = &mut self.channel.confirms
            && let Some(&Pending { shards_left: 0, accepted, .. }) = confirms.pending.front()
        {
            let mut count = 0;
            while let Some(pending) = confirms
                .pending
                .pop_front_if(|pending| pending.shards_left == 0 && pending.accepted == accepted)
            {
                self.common.publish_to_confirm.ends_now(pending.published_at);
                count += 1;
            }
            confirms.answered += count;
            self.connection.unconfirmed -= count as usize;
            let (delivery_tag, multiple) = (confirms.answered, count > 1);
            if let Some(transaction) = &mut self.channel.transaction {
                transaction.is_partial |= !accepted;
            } else if accepted {
                self.common.counters.confirmed += count;
                self.send(BasicAck { delivery_tag, multiple });
            } else {
                self.send(BasicNack { delivery_tag, multiple, requeue: false });
            }
        }
    }

    pub fn drop_confirms(&mut self) {
        self.connection.unconfirmed -=
            self.channel.confirms.take().map_or(0, |confirms| confirms.pending.len());
    }
}
