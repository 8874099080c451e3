//! The kernel dialect: fusion, layouts and the choice of schedules.

mod batches;
mod config;
mod dialect;
mod engines;
mod estimate;
mod fuse;
mod layout;
mod schedule;
mod takes;
mod target;

pub use batches::SLICE_BATCHES;
pub use config::{has_config, is_config_edited, read_config, write_config};
pub use dialect::{DIALECT, Engine, Fused, ScheduleKind, Yield};
pub use fuse::{Settings, form_kernels, not_fused, rule_counts};
use ge_ir::Pass;
pub use schedule::{
    CONFIGURE_KERNELS, CUSTOM_MAX_CORES, CUSTOM_WORKSPACE_BYTES, KernelConfigs, SCHEDULE_KERNELS,
    SPLIT_REDUCTIONS, fuse_again_without, impose, review_schedules, schedule_kernel,
};
pub use takes::{read_takes, write_takes};
pub use target::{SUPER_KERNEL, set_target, target_at, target_of};

/// From a simplified graph to kernels. It accepts symbolic shapes, and leaves fused IR as it is.
pub const FUSE: Pass = Pass::pipeline(
    "convert-graph-to-kernels",
    "Chooses layouts, and groups graph ops into kernels",
    &[
        engines::WEIGH_HOST,
        // Weights are joined while they are still row-major.
        fuse::MERGE_SIBLINGS,
        layout::SHAPE_FOR_CUBE,
        layout::SHAPE_FOR_VECTOR,
        layout::CHOOSE_LAYOUTS,
        // Last, since a kernel's cost depends on the layouts at its border.
        fuse::FORM_KERNELS,
    ],
);

/// What `ge-opt --fuse` runs, so that it can take a graph straight from an importer.
const NORMALISE_AND_FUSE: Pass =
    Pass::pipeline("fuse", "Simplifies a graph, and fuses it into kernels", &[fuse::NORMALISE, FUSE]);

/// The passes of this crate.
pub const PASSES: &[Pass] =
    &[NORMALISE_AND_FUSE, CONFIGURE_KERNELS, SPLIT_REDUCTIONS, SCHEDULE_KERNELS, target::SET_TARGET];
