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
    state: *const c_void,
    call: unsafe extern "C" fn(*const c_void, *mut Parcel, *mut u8, usize, Answer, *mut c_void),
    retain: unsafe extern "C" fn(*const c_void),
    release: unsafe extern "C" fn(*const c_void),
}

type Answer = unsafe extern "C" fn(*mut c_void, *mut Parcel);

/// All of it is lent for one call. The receiver copies the bytes, retains objects, and may move the
/// stream out.
#[repr(C)]
struct Parcel {
    json: Span<u8>,
    bytes: Span<u8>,
    objects: Span<Object>,
    schema: FFI_ArrowSchema,
    stream: FFI_ArrowArrayStream,
}

#[repr(C)]
struct Span<T>(*const T, usize);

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

    /// `buffer` is the caller's, to be filled.
    fn serve(&self, request: Self::Request, cargo: Cargo, buffer: &mut [u8]) -> Result<Reply>;
}

pub(super) struct Reply(Vec<u8>, Cargo);

impl Reply {
    pub fn of(value: impl Serialize) -> Result<Self> {
        Self::with(value, Cargo::default())
    }

    pub fn with(value: impl Serialize, cargo: Cargo) -> Result<Self> {
        Ok(Self(
            serde_json::to_vec(&Outcome::Ok(value)).map_err(Error::refused)?,
            cargo,
        ))
    }

    pub fn object(service: impl Service) -> Result<Self> {
        Self::with(
            (),
            Cargo {
                objects: vec![Object::new(service)],
                ..Cargo::default()
            },
        )
    }

    fn without_value(outcome: Outcome<()>) -> Self {
        Self(
            serde_json::to_vec(&outcome).unwrap_or_default(),
            Cargo::default(),
        )
    }
}

// SAFETY: the interface demands that any thread may call, retain and release an object, and several
// at once.
unsafe impl Send for Object {}
// SAFETY: the same.
unsafe impl Sync for Object {}

impl Object {
    pub(super) fn new<S: Service>(service: S) -> Self {
        unsafe extern "C" fn retain<S>(state: *const c_void) {
            // SAFETY: `state` came from `Arc::<S>::into_raw`, and the caller holds a count.
            unsafe { Arc::increment_strong_count(state.cast::<S>()) }
        }
        unsafe extern "C" fn release<S>(state: *const c_void) {
            // SAFETY: the same, and it gives that count up.
            let _ = caught(|| unsafe { Arc::decrement_strong_count(state.cast::<S>()) });
        }
        Self {
            state: Arc::into_raw(Arc::new(service)).cast(),
            call: call::<S>,
            retain: retain::<S>,
            release: release::<S>,
        }
    }

    pub(super) fn ask<R: DeserializeOwned>(&self, request: &impl Serialize) -> Result<R> {
        Ok(self.exchange(request, Cargo::default(), &mut [])?.0)
    }

    /// For a request that is answered with an object.
    pub(super) fn open(&self, request: &impl Serialize, cargo: Cargo) -> Result<Self> {
        self.exchange::<Nothing>(request, cargo, &mut [])?
            .1
            .objects
            .pop()
            .ok_or_else(|| breach("an object is missing"))
    }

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

    /// The inner error is why the other side could not read the request.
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
    let send = |Reply(json, cargo)| {
        // SAFETY: the caller gave these two for this, and the parcel lasts until `answer` returns.
        lend(&json, cargo, |parcel| unsafe { answer(to, parcel) })
    };
    let serve = || {
        // SAFETY: the caller holds a count of this `S`, and lends a valid parcel and `length` bytes
        // that it does not touch.
        let (service, (json, cargo), buffer) = unsafe {
            let buffer = if length == 0 {
                &mut []
            } else {
                slice::from_raw_parts_mut(buffer, length)
            };
            (&*state.cast::<S>(), (*parcel).open()?, buffer)
        };
        send(match serde_json::from_slice(&json) {
            Ok(request) => service.serve(request, cargo, buffer)?,
            Err(why) => Reply::without_value(Outcome::Unknown {
                why: why.to_string(),
            }),
        })
    };
    if let Err(error) = caught(serve).unwrap_or_else(|why| Err(Error::panicked(&why))) {
        let _ = send(Reply::without_value(Outcome::Err(error)));
    }
}

fn lend(
    json: &[u8],
    Cargo {
        bytes,
        objects,
        schema,
        stream,
    }: Cargo,
    to: impl FnOnce(*mut Parcel),
) -> Result<()> {
    let schema = schema
        .as_deref()
        .map_or(Ok(FFI_ArrowSchema::empty()), FFI_ArrowSchema::try_from)?;
    let json = Span::of(json);
    let bytes = Span::of(&bytes);
    let objects = Span::of(&objects);
    to(&mut Parcel {
        json,
        bytes,
        objects,
        schema,
        stream: stream.unwrap_or_else(FFI_ArrowArrayStream::empty),
    });
    Ok(())
}

impl Parcel {
    /// # Safety
    ///
    /// Its spans must be valid.
    unsafe fn open(&mut self) -> Result<(Vec<u8>, Cargo)> {
        // SAFETY: the caller says so.
        let (json, bytes, objects) = unsafe {
            (
                self.json.to_vec(),
                self.bytes.to_vec(),
                self.objects.to_vec(),
            )
        };
        let schema = self
            .schema
            .release()
            .map(|_| Schema::try_from(&self.schema).map(Arc::new))
            .transpose()?;
        let stream = Some(mem::replace(
            &mut self.stream,
            FFI_ArrowArrayStream::empty(),
        ));
        Ok((
            json,
            Cargo {
                bytes,
                objects,
                schema,
                stream: stream.filter(|stream| stream.release().is_some()),
            },
        ))
    }
}

impl<T: Clone> Span<T> {
    fn of(items: &[T]) -> Self {
        Self(items.as_ptr(), items.len())
    }

    /// # Safety
    ///
    /// It must point to that many items, unless that is none.
    unsafe fn to_vec(&self) -> Vec<T> {
        // SAFETY: the caller says so.
        if self.1 == 0 {
            Vec::new()
        } else {
            unsafe { slice::from_raw_parts(self.0, self.1) }.to_vec()
        }
    }
}

impl Clone for Object {
    fn clone(&self) -> Self {
        // SAFETY: this one holds a count.
        unsafe { (self.retain)(self.state) };
        Self { ..*self }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: this one holds a count, and is not used again.
        unsafe { (self.release)(self.state) }
    }
}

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
