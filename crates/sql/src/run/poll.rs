//! Driving DataFusion's futures on the calling thread.
//!
//! A task never hands its work to another thread. Only reads of spill files do, and they need a
//! tokio context, which a background runtime lends. It has one thread, since on a multi-thread
//! runtime sorts would spawn their CPU work.

use std::{
    pin::pin,
    sync::{Arc, LazyLock},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
};

use tokio::runtime::{Builder, Handle};

/// The background runtime.
static IO: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .build()
        .expect("a runtime without an I/O driver starts");
    let handle = runtime.handle().clone();
    let drive = move || runtime.block_on(std::future::pending::<()>());
    thread::Builder::new()
        .name("fatwood-io".into())
        .spawn(drive)
        .expect("one more thread starts");
    handle
});

/// A waker that unparks a thread.
struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Runs `future` on the background runtime. This is for timers: the future must not compute.
pub(crate) fn spawn(future: impl Future<Output = ()> + Send + 'static) {
    IO.spawn(future);
}

/// Runs `future` to its end on this thread. Unlike tokio's `block_on`, this may be nested, and may
/// be called inside a user's runtime.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let _context = IO.enter();
    // The budget of a user's tokio task must not apply: nothing would renew it here.
    let mut future = pin!(tokio::task::unconstrained(future));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => {
                // A nested call may have used up a wake-up that was meant for the outer one.
                thread::current().unpark();
                return output;
            }
            Poll::Pending => thread::park(),
        }
    }
}
