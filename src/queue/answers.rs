//! What must wait until the log is synced up to some point.

use std::collections::VecDeque;

use super::entry::Stored;
use crate::base::ShardId;
use crate::mail::{ChannelKey, Receipt, Reply};
use crate::store::Watermark;

/// The channel that made a request, and its shard.
pub type Asker = (ShardId, ChannelKey);
/// A receipt, and the shard that it goes to.
pub type Sender = (ShardId, Receipt);

pub enum Answer {
    Confirm {
        sender: Sender,
        count: u32,
        accepted: bool,
    },
    Reply(Asker, Reply),
    /// A message may go now that its copy is safe.
    Settle(Stored),
}

#[derive(Default)]
pub struct Answers(VecDeque<(Watermark, Answer)>);

impl Answers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn push(&mut self, watermark: Watermark, answer: Answer) {
        if let Answer::Confirm { sender: (shard, receipt), accepted: verdict, .. } = answer
            && let Some((last, Answer::Confirm { sender, count, accepted })) = self.0.back_mut()
            && (*last, sender.0, sender.1.publisher, *accepted)
                == (watermark, shard, receipt.publisher, verdict)
            && sender.1.number + u64::from(*count) == receipt.number
        {
            *count += 1;
        } else {
            self.0.push_back((watermark, answer));
        }
    }

    pub fn pop_due(&mut self, durable: Watermark) -> Option<Answer> {
        self.0.pop_front_if(|(watermark, _)| *watermark <= durable).map(|(_, answer)| answer)
    }
}
