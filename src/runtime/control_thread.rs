//! The thread that runs [`Control`].

use std::time::Duration;

use super::mesh::Mesh;
use super::workers::retry;
use crate::control::Control;

const FULL_RING_PAUSE: Duration = Duration::from_micros(200);

pub enum ControlErrand {
    Call(Box<dyn FnOnce(&mut Control) + Send>),
    Stop,
}

pub fn run(mut control: Control, mesh: &Mesh) {
    let me = mesh.control();
    let doorbell = &mesh.doorbells[me.index()];
    let mut failures = 0;
    loop {
        mesh.receive(me, |from, batch| control.handle_batch(from, batch));
        while let Some(errand) = mesh.control_errands.pop() {
            match errand {
                ControlErrand::Call(call) => call(&mut control),
                ControlErrand::Stop => {
                    return drop(control.sync().inspect_err(
                        |error| tracing::error!(%error, "the topology was not saved"),
                    ));
                }
            }
        }
        // A failure counts as a step, so the next comes after the pause and after the errands.
        let has_advanced = retry(control.advance(), &mut failures).unwrap_or(true);
        if control.post.dispatch(|to, batch| mesh.send(me, to, batch)) {
            std::thread::sleep(FULL_RING_PAUSE);
        } else if !has_advanced && doorbell.may_sleep(|| mesh.has_mail(me)) {
            rustix::io::retry_on_intr(|| rustix::io::read(&doorbell.event, &mut [0; 8]))
                .expect("an eventfd can be read");
        }
        doorbell.note_awake();
    }
}
