//! Flips bytes in a data folder that is at rest, and tells the model what that may cost.

use fastrand::Rng;

use crate::harness::{MemoryDisk, blocks};
use crate::message::Message;
use crate::model::Model;

/// Returns the kinds of file that were hit. Each file is hit once, so it keeps one good copy of
/// whatever it holds twice.
pub fn flip_bytes(disk: &MemoryDisk, random: &mut Rng, model: &mut Model) -> Vec<&'static str> {
    let mut hit = Vec::new();
    for (path, content) in disk.files() {
        let kinds = ["segment", "index", "checkpoint", "topology"];
        let Some(kind) = kinds.into_iter().find(|kind| path.ends_with(kind)) else { continue };
        let used_bytes = content.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        if used_bytes == 0 || random.u8(..3) > 0 {
            continue;
        }
        let (offset, mask) = (random.usize(..used_bytes), random.u8(1..));
        if kind == "segment"
            && let Some(block) = blocks::of(&path, &content).find(|block| block.contains(&offset))
        {
            match Message::find_id(&content[block]) {
                Some(id) => model.copies_of(id).for_each(|copy| copy.is_excused = true),
                None => model.forget_settlements(),
            }
            // The record of a duplicate's original may be gone, and its confirm with it.
            model.duplicable.clear();
        }
        disk.damage(&path, |content| content[offset] ^= mask);
        hit.push(kind);
    }
    hit
}
