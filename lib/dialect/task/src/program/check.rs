//! The rules that a whole program must keep:
//!
//! - Tasks write no input and no weight, and have operands that their engine can reach and use.
//! - Every output lies in GM that outlives the run.
//! - Streams and events order any two accesses to the same bytes, if one is a write.
//! - Once placed, two buffers share bytes only if all tasks of one happen before all of the other.

use anyhow::{Context, Result, bail, ensure};
use ge_plan::check::{self, Overlap, Race};
use ge_tensor::DType;

use super::{Area, Home, Program, Task, Work};

impl Program {
    pub fn check(&self) -> Result<()> {
        self.tasks.iter().try_for_each(|task| self.check_operands(task))?;
        for output in &self.outputs {
            let lasts = matches!(self.area(output), None | Some(Area::Output | Area::State));
            ensure!(
                lasts,
                "the result {:?} must lie in an input, a weight or an `output` buffer",
                output.name
            );
        }
        if let Err(Race { earlier, later, buffer }) = check::streams(&self.slots(), &self.accesses()) {
            let (earlier, later, buffer) =
                (&self.tasks[earlier], &self.tasks[later], &self.buffers[buffer].name);
            bail!(
                "{:?} on stream {} and {:?} on stream {} both use buffer {buffer:?}, and no event orders them",
                earlier.name,
                earlier.stream,
                later.name,
                later.stream,
            );
        }
        if self.placed {
            self.check_reuse(Area::Arena)?;
            self.check_reuse(Area::Host)?;
            self.check_outputs_are_apart()?;
        }
        Ok(())
    }

    fn check_operands(&self, task: &Task) -> Result<()> {
        let name = &task.name;
        for view in task.written() {
            ensure!(self.area(view).is_some(), "{name:?} writes {:?}, which is read-only", view.name);
            let sharer = task.written().find(|other| !std::ptr::eq(*other, view) && other.overlaps(view));
            let partly_read =
                task.inputs.iter().find(|input| input.overlaps(view) && input.range() != view.range());
            if let Some(other) = sharer.or(partly_read) {
                bail!("{name:?} writes {:?} over its operand {:?}", view.name, other.name);
            }
        }
        for view in task.views() {
            let home = self.buffers[view.buffer].home;
            let on_host = home == Home::Planned(Area::Host);
            let reachable = match task.work {
                Work::Launch(_) | Work::CopyRow | Work::Prefetch | Work::AllReduce(_) => !on_host,
                Work::Host(_) => on_host || matches!(home, Home::Weight(_)),
                Work::Copy | Work::Marker(_) => true,
            };
            let place = if on_host { "on the host" } else { "in GM" };
            ensure!(
                reachable,
                "{name:?} cannot reach {:?}, which lies {place}; a task.copy must bring it",
                view.name
            );
        }
        match (&task.work, &task.inputs[..]) {
            (Work::Copy, [from]) => {
                ensure!(from.bytes() == task.outputs[0].bytes(), "{name:?} changes the size")
            }
            (Work::CopyRow, [row, index]) => {
                ge_model::check_row_copy(&row.ty, &index.ty, &task.outputs[0].ty)
                    .with_context(|| format!("{name:?}"))?;
            }
            (Work::AllReduce(_), [data]) => {
                ensure!(self.parallel.is_some(), "{name:?} needs the program to have `servers`");
                ensure!(data.ty.dtype.is_float(), "{name:?} needs floats, not {}", data.ty);
            }
            (Work::Marker(_), [condition]) => {
                let is_one_bool =
                    condition.ty.dtype == DType::Bool && condition.ty.elements().as_fixed() == Some(1);
                ensure!(
                    is_one_bool,
                    "the condition {:?} must be one bool, not {}",
                    condition.name,
                    condition.ty
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn check_reuse(&self, area: Area) -> Result<()> {
        let (ids, usages) = self.usages(area);
        let offsets: Vec<u64> = ids.iter().map(|&buffer| self.buffers[buffer].offset).collect();
        let Err(Overlap { buffers, tasks }) = check::packing(&self.slots(), &usages, &offsets) else {
            return Ok(());
        };
        let [first, second] = buffers.map(|index| &self.buffers[ids[index]]);
        let [ends, starts] = tasks.map(|task| &self.tasks[task].name);
        let (first, second, from) = (&first.name, &second.name, first.offset.max(second.offset));
        bail!(
            "buffers {first:?} and {second:?} overlap at {area} offset {from} while both are live: \
             {starts:?} may touch {second:?} before {ends:?} is done with {first:?}"
        )
    }

    fn check_outputs_are_apart(&self) -> Result<()> {
        let is_output =
            |buffer: &&super::Buffer| buffer.home == Home::Planned(Area::Output) && buffer.bytes() > 0;
        let mut outputs: Vec<_> = self.used_buffers().filter(is_output).collect();
        outputs.sort_by_key(|buffer| buffer.offset);
        for [first, second] in outputs.array_windows() {
            let apart = first.offset + first.bytes() <= second.offset;
            ensure!(
                apart,
                "buffers {:?} and {:?} overlap at output offset {}",
                first.name,
                second.name,
                second.offset
            );
        }
        Ok(())
    }
}
