//! A channel reads its frames, or holds them while it waits.

use super::channel::{Scope, State};
use super::content::Content;
use crate::mail::Outcome;
use crate::wire::method::*;
use crate::wire::{Frame, FrameKind, Method, MethodId, ReplyCode, Result};

impl Scope<'_> {
    /// Takes at least the first frame of `input`, which is whole and this channel's.
    #[inline]
    pub fn receive(&mut self, input: &mut &[u8]) -> Result<()> {
        if self.channel.waiting.is_none() && self.channel.held.is_empty() {
            return self.read_frames(input);
        }
        while let Some(frame) = self.next_frame(input) {
            let bytes = input.split_off(..frame.wire_bytes()).expect("a whole frame");
            self.channel.held.extend_from_slice(bytes);
            self.connection.held_bytes += bytes.len();
        }
        Ok(())
    }

    pub fn read_held(&mut self) -> Result<()> {
        let mut held = std::mem::take(&mut self.channel.held);
        let mut rest = &held[self.channel.held_read..];
        let result = self.read_frames(&mut rest);
        let read = held.len() - rest.len();
        self.connection.held_bytes -= read - self.channel.held_read;
        // Moving the rest up only now and then keeps a long pipeline of requests linear.
        self.channel.held_read = if read >= rest.len() { 0 } else { read };
        held.drain(..read - self.channel.held_read);
        if !held.is_empty() {
            self.channel.held = held;
        }
        result
    }

    /// The frame at the start, if it is whole, sound and this channel's.
    #[inline(always)]
    pub fn next_frame<'i>(&self, input: &'i [u8]) -> Option<Frame<'i>> {
        Frame::whole(input, self.connection.frame_max)
            .filter(|frame| frame.channel == self.channel.number)
    }

    fn read_frames(&mut self, input: &mut &[u8]) -> Result<()> {
        while let Some(frame) = self.next_frame(input) {
            let (before, after) = (*input, &input[frame.wire_bytes()..]);
            *input = after;
            if self.channel.state != State::Open {
                return self.read_while_closing(frame.kind, frame.payload);
            }
            if frame.kind != FrameKind::Method || !matches!(self.channel.content, Content::None) {
                self.read_content(frame.kind, frame.payload)?;
                continue;
            }
            let (method, arguments) = MethodId::split(frame.payload)?;
            self.channel.method = method;
            match method {
                BasicPublish::ID if self.common.alarm.is_raised() && self.block() => {
                    *input = before;
                    break;
                }
                BasicPublish::ID => {
                    self.begin_publish(BasicPublish::decode(arguments)?, input)?;
                    if self.connection.is_out_of_credit(self.common) {
                        break;
                    }
                }
                BasicAck::ID => {
                    let BasicAck { delivery_tag, multiple } = BasicAck::decode(arguments)?;
                    self.settle(delivery_tag, multiple, Outcome::Acked)?;
                }
                _ => return self.handle_method(Method::decode(frame.payload)?),
            }
        }
        Ok(())
    }

    fn handle_method(&mut self, method: Method) -> Result<()> {
        match method {
            Method::BasicNack(BasicNack { delivery_tag, multiple, requeue }) => self.settle(
                delivery_tag,
                multiple,
                if requeue { Outcome::Returned } else { Outcome::Discarded },
            ),
            Method::BasicReject(BasicReject { delivery_tag, requeue }) => self.settle(
                delivery_tag,
                false,
                if requeue { Outcome::Failed } else { Outcome::Discarded },
            ),
            Method::BasicRecover(BasicRecover { requeue }) => self.recover(requeue, true),
            Method::BasicRecoverAsync(BasicRecoverAsync { requeue }) => {
                self.recover(requeue, false)
            }
            Method::BasicQos(method) => self.set_qos(method),
            Method::BasicConsume(method) => self.consume(method),
            Method::BasicCancel(method) => self.cancel(method),
            Method::BasicGet(method) => self.get(method),
            Method::QueueDeclare(method) => self.declare_queue(method),
            Method::QueueBind(method) => self.bind_queue(method),
            Method::QueueUnbind(method) => self.unbind_queue(method),
            Method::QueuePurge(method) => self.purge_queue(method),
            Method::QueueDelete(method) => self.delete_queue(method),
            Method::ExchangeDeclare(method) => self.declare_exchange(method),
            Method::ExchangeDelete(method) => self.delete_exchange(method),
            Method::ExchangeBind(method) => self.bind_exchange(method),
            Method::ExchangeUnbind(method) => self.unbind_exchange(method),
            Method::ConfirmSelect(method) => self.select_confirms(method),
            Method::TxSelect(_) => self.select_transactions(),
            Method::TxCommit(_) => self.commit(),
            Method::TxRollback(_) => self.roll_back(),
            Method::ChannelFlow(ChannelFlow { active: false }) => {
                Err(ReplyCode::NotImplemented.because("active=false"))
            }
            Method::ChannelOpen(_) => {
                Err(ReplyCode::ChannelError.because("second 'channel.open' seen"))
            }
            other => self.handle_plain_method(&other),
        }
    }

    fn handle_plain_method(&mut self, method: &Method) -> Result<()> {
        match method {
            Method::ChannelClose(_) => self.close_as_asked(),
            Method::ChannelFlow(_) => self.send(ChannelFlowOk { active: true }),
            Method::AccessRequest(_) => self.send(AccessRequestOk { ticket: 1 }),
            // Some clients answer the server's `basic.cancel`.
            Method::BasicCancelOk(_) => {}
            _ => {
                return Err(ReplyCode::CommandInvalid
                    .because(format!("unexpected method '{}'", method.name())));
            }
        }
        Ok(())
    }
}
