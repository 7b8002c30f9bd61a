//! What the fuzz targets check. The simulation's test binary includes it too, to replay `inputs`.

pub mod checks;
#[path = "../simulation/harness/mod.rs"]
pub mod harness;
