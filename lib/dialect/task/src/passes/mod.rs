//! The passes behind `--plan-memory`. The program is correct after each, and they all leave one
//! whose buffers are placed as it is, so a plan that was edited by hand stays.

mod alias_buffers;
mod assign_streams;
mod form_buckets;
mod form_tasks;
mod insert_all_reduce;
mod insert_prefetch;
mod order_tasks;
mod parallel_options;
mod place_buffers;
mod reuse_in_place;
mod trips;

use anyhow::{Result, ensure};
use ge_ir::{Builder, Module, Options, Pass, PassOption};

use crate::dialect;
use crate::kernels::Kernels;
use crate::program::MAX_STREAMS;
use crate::program::Program;

const DEFAULT_STREAMS: usize = 8;

/// [`PLAN_TASKS`], after fusion if that is still missing.
pub const PLAN_MEMORY: Pass = Pass::pipeline(
    "plan-memory",
    "Forms kernels if there are none, and plans their tasks, streams and buffers",
    &[ge_kernel::FUSE, ge_kernel::CONFIGURE_KERNELS, PLAN_TASKS],
);

/// From fused IR with fixed shapes to a placed `task.program`.
pub const PLAN_TASKS: Pass = Pass::pipeline(
    "plan-tasks",
    "Puts tasks around the kernels, on streams, with buffers at offsets",
    &[
        ge_kernel::SLICE_BATCHES,
        // A split changes the loops whose tiles the search then chooses.
        ge_kernel::SPLIT_REDUCTIONS,
        // Streams and memory depend on each kernel's cores and workspace.
        ge_kernel::SCHEDULE_KERNELS,
        FORM_TASKS,
        // Before ordering, which should see the true lifetimes.
        ALIAS_BUFFERS,
        ORDER_TASKS,
        ASSIGN_STREAMS,
        // Buckets follow the order in which gradients become ready.
        INSERT_ALL_REDUCE,
        FORM_BUCKETS,
        // Once the other tasks have their times and their streams.
        INSERT_PREFETCH,
        // Last, as any reuse is safe only under the final order and streams.
        REUSE_IN_PLACE,
        PLACE_BUFFERS,
    ],
);

const STREAMS: PassOption = PassOption::value("streams", "The most streams to compute on (default 8)");
const DATA_PARALLEL: PassOption =
    PassOption::value("data-parallel", "The number of devices, eight to a server");
const RANK_TABLE: PassOption = PassOption::value("rank-table", "An HCCL rank table that lists the devices");
const NO_REUSE: &[PassOption] = &[PassOption::flag("no-memory-reuse", "Give every buffer bytes of its own")];

const FORM_TASKS: Pass =
    Pass::new("form-tasks", "Turns kernels into tasks on buffers, with copies for the host", |module, _| {
        crate::review_launches(module)?;
        if crate::find::has_tasks(module) { Ok(()) } else { form_tasks::run(module) }
    });

const ALIAS_BUFFERS: Pass =
    Pass::new("alias-buffers", "Replaces tasks that only move bytes by views", |module, options| {
        change(module, |program, kernels| {
            alias_buffers::run(program, kernels, options.flag("row-major-views"));
            Ok(())
        })
    })
    .with_options(&[PassOption::flag("row-major-views", "Make no view of a tensor in a blocked layout")]);

const ORDER_TASKS: Pass =
    Pass::new("order-tasks", "Orders tasks for a low peak of memory and few dispatches", |module, _| {
        change(module, |program, _| {
            order_tasks::run(program);
            Ok(())
        })
    });

const ASSIGN_STREAMS: Pass = Pass::new(
    "assign-streams",
    "Runs independent tasks side by side where that gains time",
    |module, options| {
        // In a super kernel, independent kernels follow each other with no wait, and each can use all cores.
        let is_joined = options.flag("super-kernel") && options.text("streams").is_none();
        let streams = if is_joined { 1 } else { max_streams(options)? };
        // Gradients that share the cores end late and together, so less of their traffic hides.
        let may_narrow = options.text("data-parallel").or(options.text("rank-table")).is_none();
        change(module, |program, kernels| {
            assign_streams::run(program, kernels, streams, may_narrow);
            Ok(())
        })
    },
)
.with_options(&[STREAMS, ge_kernel::SUPER_KERNEL, DATA_PARALLEL, RANK_TABLE]);

const INSERT_PREFETCH: Pass = Pass::new(
    "insert-prefetch",
    "Reads later kernels' weights into L2 while DRAM idles",
    |module, options| {
        // A dispatch of its own would cost a prefetch more than it saves.
        if options.flag("no-prefetch") || options.flag("no-sink") || !ge_kernel::target_of(module)?.is_split()
        {
            return Ok(());
        }
        let streams = max_streams(options)?;
        change(module, |program, kernels| {
            insert_prefetch::run(program, kernels.target(), streams);
            Ok(())
        })
    },
)
.with_options(&[
    STREAMS,
    PassOption::flag("no-prefetch", "Add no prefetch"),
    PassOption::flag("no-sink", "Each task has a dispatch of its own, so add none"),
]);

const INSERT_ALL_REDUCE: Pass =
    Pass::new("insert-all-reduce", "Averages each gradient over the ranks", insert_all_reduce).with_options(
        &[
            DATA_PARALLEL,
            RANK_TABLE,
            PassOption::value("gradients", "A glob for the outputs to average"),
            PassOption::value("shard", "The inputs that hold a batch for each rank, separated by commas"),
            PassOption::flag("no-overlap", "Communicate on the compute stream, after all else"),
        ],
    );

const FORM_BUCKETS: Pass =
    Pass::new("form-buckets", "Packs small gradients together, and splits large ones", |module, options| {
        let bucket_bytes = options.parse("bucket-bytes")?;
        change(module, |program, kernels| form_buckets::run(program, kernels.target(), bucket_bytes))
    })
    .with_options(&[PassOption::value(
        "bucket-bytes",
        "The most bytes in a collective, or 0 for one a gradient",
    )]);

const REUSE_IN_PLACE: Pass =
    Pass::new("reuse-in-place", "Lets kernels overwrite operands that are spent", |module, options| {
        if options.flag("no-memory-reuse") {
            return Ok(());
        }
        change(module, |program, kernels| {
            reuse_in_place::run(program, kernels);
            Ok(())
        })
    })
    .with_options(NO_REUSE);

const PLACE_BUFFERS: Pass = Pass::new("place-buffers", "Gives every buffer an offset", |module, options| {
    change(module, |program, kernels| {
        place_buffers::run(program, kernels.target(), !options.flag("no-memory-reuse"))
    })
})
.with_options(NO_REUSE);

fn max_streams(options: &Options) -> Result<usize> {
    let streams = options.parse("streams")?.unwrap_or(DEFAULT_STREAMS);
    ensure!(streams > 0, "--streams must be 1 or more");
    Ok(streams.min(MAX_STREAMS))
}

fn insert_all_reduce(module: &mut Module, options: &Options) -> Result<()> {
    let Some(parallel) = parallel_options::parallel(module.main()?, options)? else {
        return Ok(());
    };
    let (current, _) = dialect::read(crate::find::program_of(module)?)?;
    if current.parallel.as_ref() == Some(&parallel) {
        return Ok(());
    }
    ensure!(
        !current.placed && current.parallel.is_none(),
        "the model is already planned for other devices\n  help: start from IR that has not been through --plan-memory"
    );
    change(module, |program, kernels| {
        insert_all_reduce::run(program, kernels.target(), parallel, !options.flag("no-overlap"))
    })
}

/// Applies `work` to the module's program, and gives the result the events that it needs.
fn change(module: &Module, work: impl FnOnce(&mut Program, &mut Kernels) -> Result<()>) -> Result<()> {
    let op = crate::find::program_of(module)?;
    let (before, constants) = dialect::read(op)?;
    if before.placed {
        return Ok(());
    }
    let (mut program, mut kernels) = (before.clone(), Kernels::of(module)?);
    work(&mut program, &mut kernels)?;
    kernels.erase_unused(&program);
    if program != before {
        program.synchronise();
        op.replace_with(&dialect::write(&program, &constants, &Builder::before(op)).tensors());
    }
    Ok(())
}
