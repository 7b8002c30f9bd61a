//! A backlog of messages that wait, on timers, until the run removes their queues.

use anyhow::Result;
use warrenmq::wire::method::{BasicQos, BasicQosOk};

use super::Run;
use super::message::{Particulars, Template};
use crate::check::Stamp;
use crate::client::Connection;
use crate::workload::Workload;

pub fn parked(workload: &Workload) -> u64 {
    workload.backlog - workload.standing_backlog()
}

/// Returns once the broker has them all.
pub fn park(run: &Run, connection: &mut Connection) -> Result<()> {
    let count = parked(run.workload);
    let template = Template::parked(run, connection.frame_max());
    for serial in 1..=count {
        let route = (serial % run.workload.routes() as u64) as u32;
        // No stream has this id, so a parked message that arrives counts as unexpected.
        let stamp = Stamp { id: u64::MAX, sent_nanos: u64::MAX };
        let particulars = Particulars { route, serial: serial as u32, publisher: 0, stamp };
        template.write(&mut connection.out, &particulars);
        if connection.out.len() > 1 << 20 || serial == count {
            run.check_interrupt()?;
            // Any reply shows that the broker has read what came before.
            connection.call(&BasicQos::default(), BasicQosOk::ID)?;
        }
    }
    Ok(())
}
