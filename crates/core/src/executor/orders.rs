//! Carrying out the driver's orders: an attempt from the order to run it to its reply.

use std::{any::Any, cell::RefCell, mem, sync::Arc};

use fatwood_shuffle::internal::MapOutput;

use super::{
    AttemptResult, CachedPartition, CopySlot, Effects, Executor, Output, Task, Threads, filled,
    package::fetch_package, run_attempt, task::Remote,
};
use crate::{
    Result,
    protocol::{
        CachedOutput, Order, Piece, Product, Reply, SealedUpdate, StoredBlocks, TaskDescription,
        Topic,
    },
    scheduler::AttemptId,
    step::caught,
};

/// About how much of a result goes to the driver at a time.
const DELIVERY_BYTES: usize = 2 << 20;

thread_local! {
    static CURRENT_TASK: RefCell<Option<Task>> = const { RefCell::new(None) };
}

/// The attempt that this thread is running for an [`Executor`].
pub(crate) fn current_task() -> Option<Task> {
    CURRENT_TASK.with_borrow(Clone::clone)
}

impl Executor {
    /// Carries out an order without blocking. It gives back what the order has freed, since
    /// dropping that may block.
    pub fn obey(self: &Arc<Self>, order: Order) -> Option<Box<dyn Any + Send>> {
        match order {
            Order::Run(description) => self.launch(description),
            Order::Cancel(attempt) => self.running.lock().get(&attempt)?.cancel(),
            Order::Free(output) => return Some(Box::new(self.outputs.lock().remove(&output)?)),
            Order::Forget(id) => return Some(Box::new(self.copies.lock().remove(&id)?)),
        }
        None
    }

    fn launch(self: &Arc<Self>, description: TaskDescription) {
        let remote = Remote {
            executor: self.clone(),
            attempt: description.attempt,
            losses: description.losses,
        };
        let task = Task::new(
            description.info.clone(),
            self.resources.clone(),
            description.epoch,
            description.fault,
            Some(remote),
        );
        self.running
            .lock()
            .insert(description.attempt, task.clone());

        // The order to forget the package comes after this one, though maybe before the attempt starts.
        let package = self.slot(description.package);
        let executor = self.clone();
        self.threads
            .spawn(move || executor.run(&description, &package, task));
    }

    fn run(&self, description: &TaskDescription, package: &CopySlot, task: Task) {
        CURRENT_TASK.set(Some(task.clone()));
        let result = run_attempt(task, true, |task| self.produce(description, package, task));
        CURRENT_TASK.take();

        self.running.lock().remove(&description.attempt);
        Threads::offer_this_thread();
        self.link.reply(self.reply(description.attempt, result));
    }

    /// Runs the stage's work. A value is encoded, and the blocks of a result are sent.
    fn produce(
        &self,
        description: &TaskDescription,
        package: &CopySlot,
        task: &Task,
    ) -> Result<Output> {
        let work = filled(package, || fetch_package(description, task))?;
        match work.run(task)? {
            Output::Value(value) => {
                let encode = || value.encode(self.resources.codec);
                let encoded = work.site().guard(task.partition(), encode)?;
                Ok(Output::Product(Product::Value(encoded)))
            }
            Output::Blocks(StoredBlocks::Local(blocks), _) if !description.is_map_task => {
                let last_pieces = self.deliver(&blocks, task)?;
                Ok(Output::Product(Product::Delivered(last_pieces)))
            }
            map_output => Ok(map_output),
        }
    }

    /// Sends a result's blocks now, so that losing this executor later does not lose them. It gives
    /// the last ones, which go with the reply.
    fn deliver(&self, blocks: &MapOutput, task: &Task) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut bytes = 0;
        for (position, block) in blocks.index().iter().enumerate() {
            if bytes >= DELIVERY_BYTES {
                task.check_cancelled()?;
                task.remote().ask(Topic::Delivery(mem::take(&mut pieces)))?;
                bytes = 0;
            }
            pieces.push(Piece::Block {
                records: block.records,
                packed: blocks.pack(position, self.is_far_from_driver)?,
            });
            bytes += block.bytes as usize;
        }
        Ok(pieces)
    }

    fn reply(&self, attempt: AttemptId, result: AttemptResult) -> Reply {
        let success = result
            .output
            .and_then(|output| self.reply_of_success(attempt, output, result.effects));
        let mut reply = success.unwrap_or_else(|error| Reply::new(attempt, Err(error)));
        reply.lost_input = result.lost_input;
        reply.figures = result.figures;
        reply
    }

    /// Keeps the blocks that the attempt has made, unless its updates cannot be encoded.
    fn reply_of_success(
        &self,
        attempt: AttemptId,
        output: Output,
        effects: Effects,
    ) -> Result<Reply> {
        let updates: Vec<SealedUpdate> = caught(|| {
            let updates = effects.updates.iter();
            updates
                .map(|update| update.seal(self.resources.codec))
                .collect()
        })?;
        let product = match output {
            Output::Product(product) => product,
            Output::Blocks(StoredBlocks::Local(blocks), summary) => {
                Product::Kept(self.keep(blocks), summary)
            }
            _ => unreachable!("a value has been encoded, and an executor's blocks are its own"),
        };

        let mut reply = Reply::new(attempt, Ok(product));
        for partition in &effects.cached {
            reply.cached.extend(self.keep_cached(partition));
        }
        reply.updates = updates;
        reply.notes = effects.notes;
        reply.operators = effects.operators;
        Ok(reply)
    }

    fn keep_cached(&self, cached: &CachedPartition) -> Option<CachedOutput> {
        let attachment = cached.step.cache.attachment()?;
        let blocks = cached.blocks.local()?;
        Some(CachedOutput {
            attachment,
            partition: cached.partition,
            output: self.keep(blocks.clone()),
        })
    }
}
