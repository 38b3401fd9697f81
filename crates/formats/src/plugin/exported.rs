//! The plugin's side: it answers calls with the formats of a registry.

use std::{
    io::{self, Write},
    mem, panic,
    sync::{Arc, Mutex},
};

use arrow_schema::SchemaRef;

use super::{
    batches, file,
    messages::{Described, Formats, InputCall, ToPlugin, ToWriter},
    object::{Cargo, Object, Reply, Service, breach},
};
use crate::{
    BatchWriter, DescribeRequest, Description, Error, ReadRequest, Registry, Result, Source,
    any_format::Reads,
    panics::{caught, lock},
};

/// What [`export_plugin!`](crate::export_plugin) hands to the host.
pub fn exported(register: fn(&mut Registry)) -> Object {
    // A library has its own copy of the hook. A panic that comes back as an error is shown once, as
    // that.
    if std::env::var_os("FATWOOD_PANICS").is_none() {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !crate::panics::is_catching() {
                print(panic);
            }
        }));
    }

    let mut formats = Registry::empty();
    let formats = match caught(|| register(&mut formats)) {
        Ok(()) => Ok(formats),
        Err(why) => Err(Error::panicked(&why)),
    };
    Object::new(Plugin { formats })
}

/// A plugin's root object for `formats`, made in this process and without a library.
#[cfg(any(test, feature = "conformance"))]
pub(crate) fn serving(formats: Registry) -> Object {
    Object::new(Plugin {
        formats: Ok(formats),
    })
}

/// A plugin's root object.
struct Plugin {
    /// The formats, or the panic of registering them, which then answers every request.
    formats: Result<Registry>,
}

impl Service for Plugin {
    type Request = ToPlugin;

    fn serve(&self, request: ToPlugin, mut cargo: Cargo, _: &mut [u8]) -> Result<Reply> {
        let formats = self.formats.as_ref().map_err(Clone::clone)?;
        match request {
            ToPlugin::Formats {} => Reply::of(Formats {
                inputs: formats
                    .inputs()
                    .map(|format| format.about().clone())
                    .collect(),
                outputs: formats
                    .outputs()
                    .map(|format| format.about().clone())
                    .collect(),
            }),
            ToPlugin::Input {
                format,
                options,
                files,
                call,
            } => {
                let hosts = mem::take(&mut cargo.objects);
                let mut sources = Vec::new();
                for (file, host) in files.into_iter().zip(hosts) {
                    sources.push(file::borrow(file, host)?);
                }
                let configured = formats.input(&format)?.code().with(&options)?;
                serve_input(&*configured, call, sources, cargo)
            }
            ToPlugin::Output { format, options } => {
                let schema = cargo.schema.ok_or_else(|| breach("a schema is missing"))?;
                let written = Written::default();
                let writer = formats.output(&format)?.code().writer(
                    schema.clone(),
                    &options,
                    Box::new(written.clone()),
                )?;
                Reply::object(Writer {
                    writer: Mutex::new(Some(writer)),
                    schema,
                    written,
                })
            }
        }
    }
}

/// Calls one method of an input format, whose options have been set.
fn serve_input(
    format: &dyn Reads,
    call: InputCall,
    files: Vec<Source>,
    cargo: Cargo,
) -> Result<Reply> {
    let file = || files.first().ok_or_else(|| breach("a file is missing"));
    match call {
        InputCall::CheckOptions {} => Reply::of(()),
        InputCall::Describe { depth } => {
            let request = DescribeRequest {
                files,
                depth,
                given: cargo.schema,
            };
            describe(format, request)
        }
        InputCall::Read {
            range,
            columns,
            is_schema_given,
            predicate,
            limit,
        } => {
            let full_schema = cargo.schema.ok_or_else(|| breach("a schema is missing"))?;
            let schema = Arc::new(full_schema.project(&columns)?);
            let predicate = predicate.and_then(|json| serde_json::from_str(json.get()).ok());
            let request = ReadRequest {
                range,
                schema,
                full_schema,
                is_schema_given,
                predicate,
                filters: Vec::new(),
                usage: Vec::new(),
                limit,
            };
            let batches = format.read(file()?, &request)?;
            let cargo = Cargo {
                stream: Some(batches::send(request.schema.clone(), batches)),
                ..Cargo::default()
            };
            Reply::with((), cargo)
        }
        InputCall::List {} => Reply::of(format.list(file()?)?),
        InputCall::Cuts {} => Reply::of(format.cuts(file()?)?),
        InputCall::Hosts { range } => Reply::of(format.hosts(file()?, range)?),
        InputCall::Measure { url } => Reply::of(format.measure(&url)?),
        InputCall::Recognises { name } => Reply::of(format.recognises(&name, &cargo.bytes)?),
    }
}

/// Answers with a format's description, whose schema travels as cargo.
fn describe(format: &dyn Reads, request: DescribeRequest) -> Result<Reply> {
    let Description {
        schema,
        rows,
        bounds,
        may_lack_columns,
        details,
    } = format.describe(&request)?;
    let described = Described {
        rows,
        bounds,
        may_lack_columns,
        details,
    };
    let cargo = Cargo {
        schema: Some(schema),
        ..Cargo::default()
    };
    Reply::with(described, cargo)
}

/// The writer of one file, as the plugin offers it to the host.
struct Writer {
    /// The format's writer, until it is finished.
    writer: Mutex<Option<Box<dyn BatchWriter>>>,
    schema: SchemaRef,
    written: Written,
}

impl Service for Writer {
    type Request = ToWriter;

    fn serve(&self, request: ToWriter, cargo: Cargo, _: &mut [u8]) -> Result<Reply> {
        let finished = || breach("the writer is finished");
        let mut writer = lock(&self.writer);
        match request {
            ToWriter::Write {} => {
                let writer = writer.as_mut().ok_or_else(finished)?;
                for batch in batches::receive(cargo.stream, &self.schema)? {
                    writer.write(&batch?)?;
                }
            }
            ToWriter::Finish {} => writer.take().ok_or_else(finished)?.finish()?,
        }

        let cargo = Cargo {
            bytes: mem::take(&mut *lock(&self.written.0)),
            ..Cargo::default()
        };
        Reply::with((), cargo)
    }
}

/// A writer's sink, which keeps the bytes that the host has yet to be given.
#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl Write for Written {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
