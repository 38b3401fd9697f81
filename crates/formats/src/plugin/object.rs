//! The C types of the interface: a counted object with one method, and the parcel that goes in and
//! comes out.
//!
//! Each side frees only what it has allocated, and no panic crosses.

use std::{ffi::c_void, mem, slice, sync::Arc};

use arrow_array::{ffi::FFI_ArrowSchema, ffi_stream::FFI_ArrowArrayStream};
use arrow_schema::{Schema, SchemaRef};
use serde::{Serialize, de::DeserializeOwned};

use super::messages::{Nothing, Outcome};
use crate::{Error, Result, panics::caught};

/// Something that one side offers to the other. Any thread may call it.
#[repr(C)]
pub struct Object {
    /// The owner's data, which each of the functions is given first.
    state: *const c_void,
    call: unsafe extern "C" fn(*const c_void, *mut Parcel, *mut u8, usize, Answer, *mut c_void),
    retain: unsafe extern "C" fn(*const c_void),
    release: unsafe extern "C" fn(*const c_void),
}

/// The function to which a callee lends its answer, together with a pointer of the caller's.
type Answer = unsafe extern "C" fn(*mut c_void, *mut Parcel);

/// A message and its cargo in C's layout. All of it is lent for one call. The receiver copies the
/// bytes, retains objects, and may move the stream out.
#[repr(C)]
struct Parcel {
    json: Span<u8>,
    bytes: Span<u8>,
    objects: Span<Object>,
    schema: FFI_ArrowSchema,
    stream: FFI_ArrowArrayStream,
}

/// A borrowed slice in C's layout.
#[repr(C)]
struct Span<T> {
    start: *const T,
    length: usize,
}

/// What travels beside a message.
#[derive(Default)]
pub(super) struct Cargo {
    pub bytes: Vec<u8>,
    pub objects: Vec<Object>,
    pub schema: Option<SchemaRef>,
    pub stream: Option<FFI_ArrowArrayStream>,
}

/// The inside of an [`Object`].
pub(super) trait Service: Send + Sync + 'static {
    type Request: DeserializeOwned;

    /// Answers one request. `buffer` is the caller's, to be filled.
    fn serve(&self, request: Self::Request, cargo: Cargo, buffer: &mut [u8]) -> Result<Reply>;
}

/// The answer to a request: an [`Outcome`] as JSON, and its cargo.
pub(super) struct Reply {
    json: Vec<u8>,
    cargo: Cargo,
}

impl Reply {
    /// A successful answer with no cargo.
    pub fn of(value: impl Serialize) -> Result<Self> {
        Self::with(value, Cargo::default())
    }

    /// A successful answer with cargo.
    pub fn with(value: impl Serialize, cargo: Cargo) -> Result<Self> {
        let json = serde_json::to_vec(&Outcome::Ok(value)).map_err(Error::refused)?;
        Ok(Self { json, cargo })
    }

    /// A successful answer whose cargo is a new object.
    pub fn object(service: impl Service) -> Result<Self> {
        let cargo = Cargo {
            objects: vec![Object::new(service)],
            ..Cargo::default()
        };
        Self::with((), cargo)
    }

    /// An answer that reports an error, or a request that is not known.
    fn without_value(outcome: Outcome<()>) -> Self {
        Self {
            json: serde_json::to_vec(&outcome).unwrap_or_default(),
            cargo: Cargo::default(),
        }
    }
}

// SAFETY: the interface demands that any thread may call, retain and release an object, and several
// at once.
unsafe impl Send for Object {}
// SAFETY: the interface demands that several threads may use an object at once.
unsafe impl Sync for Object {}

impl Object {
    /// Offers `service` to the other side. It is dropped when the last count is released.
    pub(super) fn new<S: Service>(service: S) -> Self {
        unsafe extern "C" fn retain<S>(state: *const c_void) {
            // SAFETY: `state` came from `Arc::<S>::into_raw`, and the caller holds a count.
            unsafe { Arc::increment_strong_count(state.cast::<S>()) }
        }
        unsafe extern "C" fn release<S>(state: *const c_void) {
            // SAFETY: `state` came from `Arc::<S>::into_raw`, and the caller gives up its count.
            let _ = caught(|| unsafe { Arc::decrement_strong_count(state.cast::<S>()) });
        }
        Self {
            state: Arc::into_raw(Arc::new(service)).cast(),
            call: call::<S>,
            retain: retain::<S>,
            release: release::<S>,
        }
    }

    /// Sends a request that has no cargo, and gives the value of its answer.
    pub(super) fn ask<R: DeserializeOwned>(&self, request: &impl Serialize) -> Result<R> {
        let (value, _) = self.exchange(request, Cargo::default(), &mut [])?;
        Ok(value)
    }

    /// Sends a request that is answered with an object, and gives that object.
    pub(super) fn open(&self, request: &impl Serialize, cargo: Cargo) -> Result<Self> {
        let (_, mut answer) = self.exchange::<Nothing>(request, cargo, &mut [])?;
        answer
            .objects
            .pop()
            .ok_or_else(|| breach("an object is missing"))
    }

    /// Sends a request, and gives the value and the cargo of its answer. The other side may fill
    /// `buffer`.
    pub(super) fn exchange<R: DeserializeOwned>(
        &self,
        request: &impl Serialize,
        cargo: Cargo,
        buffer: &mut [u8],
    ) -> Result<(R, Cargo)> {
        self.exchange_if_known(request, cargo, buffer)?
            .map_err(|why| {
                Error::refused(format!(
                    "fatwood or the plugin does not know a request of the other; upgrade it ({why})"
                ))
            })
    }

    /// Sends a request that the other side may not know, as [`exchange`](Self::exchange) does. The
    /// inner error is why it could not read the request.
    pub(super) fn exchange_if_known<R: DeserializeOwned>(
        &self,
        request: &impl Serialize,
        cargo: Cargo,
        buffer: &mut [u8],
    ) -> Result<Result<(R, Cargo), String>> {
        type Received = Option<Result<(Vec<u8>, Cargo)>>;
        unsafe extern "C" fn receive(to: *mut c_void, parcel: *mut Parcel) {
            // SAFETY: `to` is `received` below, which outlives the call, and the callee lends a
            // valid parcel.
            unsafe { *to.cast::<Received>() = caught(|| (*parcel).open()).ok() };
        }

        let json = serde_json::to_vec(request).map_err(Error::refused)?;
        let mut received: Received = None;
        // SAFETY: the object is alive, and the parcel, the buffer and `received` last until the
        // call returns.
        lend(&json, cargo, |parcel| unsafe {
            (self.call)(
                self.state,
                parcel,
                buffer.as_mut_ptr(),
                buffer.len(),
                receive,
                (&raw mut received).cast(),
            );
        })?;

        let (json, cargo) = received.ok_or_else(|| breach("a call has no valid answer"))??;
        match serde_json::from_slice(&json).map_err(breach)? {
            Outcome::Ok(value) => Ok(Ok((value, cargo))),
            Outcome::Err(error) => Err(error),
            Outcome::Unknown { why } => Ok(Err(why)),
        }
    }
}

/// The one method of an object that was made from an `S`: serves the request in `parcel`, and lends
/// the reply to `answer`.
///
/// # Safety
///
/// The caller must keep the header's rules, and `state` must be that of an object made from an `S`.
unsafe extern "C" fn call<S: Service>(
    state: *const c_void,
    parcel: *mut Parcel,
    buffer: *mut u8,
    length: usize,
    answer: Answer,
    to: *mut c_void,
) {
    let send = |Reply { json, cargo }| {
        // SAFETY: the caller gave `answer` and `to` for this use, and the parcel lasts until
        // `answer` returns.
        lend(&json, cargo, |parcel| unsafe { answer(to, parcel) })
    };
    let serve = || {
        let buffer = if length == 0 {
            &mut []
        } else {
            // SAFETY: the caller lends `length` bytes, which it does not touch during the call.
            unsafe { slice::from_raw_parts_mut(buffer, length) }
        };
        // SAFETY: the caller holds a count of this `S`.
        let service = unsafe { &*state.cast::<S>() };
        // SAFETY: the caller lends a valid parcel.
        let (json, cargo) = unsafe { (*parcel).open() }?;

        let reply = match serde_json::from_slice(&json) {
            Ok(request) => service.serve(request, cargo, buffer)?,
            Err(why) => Reply::without_value(Outcome::Unknown {
                why: why.to_string(),
            }),
        };
        send(reply)
    };

    if let Err(error) = caught(serve).unwrap_or_else(|why| Err(Error::panicked(&why))) {
        let _ = send(Reply::without_value(Outcome::Err(error)));
    }
}

/// Lays out a message and its cargo as a parcel, which lasts while `borrower` runs.
fn lend(json: &[u8], cargo: Cargo, borrower: impl FnOnce(*mut Parcel)) -> Result<()> {
    let Cargo {
        bytes,
        objects,
        schema,
        stream,
    } = cargo;
    let schema = match schema.as_deref() {
        Some(schema) => FFI_ArrowSchema::try_from(schema)?,
        None => FFI_ArrowSchema::empty(),
    };
    borrower(&mut Parcel {
        json: Span::of(json),
        bytes: Span::of(&bytes),
        objects: Span::of(&objects),
        schema,
        stream: stream.unwrap_or_else(FFI_ArrowArrayStream::empty),
    });
    Ok(())
}

impl Parcel {
    /// Takes the message and the cargo out of a parcel that has been lent.
    ///
    /// # Safety
    ///
    /// The parcel's spans must be valid.
    unsafe fn open(&mut self) -> Result<(Vec<u8>, Cargo)> {
        // SAFETY: the caller guarantees that this span is valid.
        let json = unsafe { self.json.to_vec() };
        // SAFETY: the caller guarantees that this span is valid.
        let bytes = unsafe { self.bytes.to_vec() };
        // SAFETY: the caller guarantees that this span is valid.
        let objects = unsafe { self.objects.to_vec() };

        // A schema or a stream that has no release callback is absent.
        let schema = if self.schema.release().is_some() {
            Some(Arc::new(Schema::try_from(&self.schema)?))
        } else {
            None
        };
        let stream = mem::replace(&mut self.stream, FFI_ArrowArrayStream::empty());
        let stream = stream.release().is_some().then_some(stream);

        Ok((
            json,
            Cargo {
                bytes,
                objects,
                schema,
                stream,
            },
        ))
    }
}

impl<T: Clone> Span<T> {
    fn of(items: &[T]) -> Self {
        Self {
            start: items.as_ptr(),
            length: items.len(),
        }
    }

    /// Clones the items.
    ///
    /// # Safety
    ///
    /// `start` must point to `length` items, unless `length` is 0.
    unsafe fn to_vec(&self) -> Vec<T> {
        if self.length == 0 {
            return Vec::new();
        }
        // SAFETY: `length` is not 0, so the caller guarantees that `start` points to so many items.
        unsafe { slice::from_raw_parts(self.start, self.length) }.to_vec()
    }
}

impl Clone for Object {
    fn clone(&self) -> Self {
        // SAFETY: `self` holds a count, so the state is alive.
        unsafe { (self.retain)(self.state) };
        Self { ..*self }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `self` holds a count, and is not used again.
        unsafe { (self.release)(self.state) }
    }
}

/// The error for a message or an answer that breaks the rules of the interface.
pub(super) fn breach(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("the plugin interface was not kept: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn the_structs_are_laid_out_as_in_version_1() {
        let words = |bytes: usize| bytes / size_of::<usize>();
        let object = [
            offset_of!(Object, call),
            offset_of!(Object, retain),
            offset_of!(Object, release),
            size_of::<Object>(),
        ];
        assert_eq!(object.map(words), [1, 2, 3, 4]);
        let parcel = [
            offset_of!(Parcel, json),
            offset_of!(Parcel, bytes),
            offset_of!(Parcel, objects),
            offset_of!(Parcel, schema),
        ];
        assert_eq!(parcel.map(words), [0, 2, 4, 6]);
        assert_eq!(
            size_of::<Parcel>(),
            offset_of!(Parcel, stream) + size_of::<FFI_ArrowArrayStream>()
        );
    }
}
