//! The host's side: a format whose every method is a call into its library.

use std::{iter, ops::Range, slice, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use serde::de::DeserializeOwned;

use super::{
    Library, batches, file,
    messages::{Described, InputCall, Nothing, ToPlugin, ToWriter},
    object::{Cargo, Object, breach},
};
use crate::{
    BatchWriter, Batches, Cuts, DescribeRequest, Description, Options, ReadRequest, Result, Sink,
    Source,
    any_format::{Reads, SentInput, SentOutput, Writes},
};

/// One format of a plugin, with the options that have been set.
#[derive(Clone)]
pub(super) struct Loaded {
    pub library: &'static Library,
    pub name: String,
    pub options: Options,
}

impl Loaded {
    /// The request for a method of the input format, and `cargo` with an object for each file.
    fn request(&self, call: InputCall, files: &[Source], cargo: Cargo) -> (ToPlugin, Cargo) {
        let (files, objects) = files.iter().map(file::lend).unzip();
        let request = ToPlugin::Input {
            format: self.name.clone(),
            options: self.options.clone(),
            files,
            call,
        };
        (request, Cargo { objects, ..cargo })
    }

    /// Calls a method that every plugin must have.
    fn exchange<R: DeserializeOwned>(
        &self,
        call: InputCall,
        files: &[Source],
        cargo: Cargo,
    ) -> Result<(R, Cargo)> {
        let (request, cargo) = self.request(call, files, cargo);
        self.library.object().exchange(&request, cargo, &mut [])
    }

    /// Calls a method that has a default. `None` if the plugin leaves it at that.
    fn ask<R: DeserializeOwned>(
        &self,
        call: InputCall,
        files: &[Source],
        bytes: &[u8],
    ) -> Result<Option<R>> {
        let cargo = Cargo {
            bytes: bytes.to_vec(),
            ..Cargo::default()
        };
        let (request, cargo) = self.request(call, files, cargo);
        let answer = self
            .library
            .object()
            .exchange_if_known(&request, cargo, &mut [])?;
        Ok(answer.ok().map(|(value, _)| value))
    }
}

impl Reads for Loaded {
    fn with(&self, options: &Options) -> Result<Arc<dyn Reads>> {
        let configured = Self {
            options: options.or(&self.options),
            ..self.clone()
        };
        configured.ask::<Nothing>(InputCall::CheckOptions {}, &[], &[])?;
        Ok(Arc::new(configured))
    }

    fn sent(&self) -> Result<SentInput> {
        Ok(SentInput::Loaded(
            self.library.address(&self.name)?,
            self.options.clone(),
        ))
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let call = InputCall::Describe {
            depth: request.depth,
        };
        let cargo = Cargo {
            schema: request.given.clone(),
            ..Cargo::default()
        };
        let (described, answer) = self.exchange::<Described>(call, &request.files, cargo)?;
        Ok(Description {
            schema: answer.schema.ok_or_else(|| breach("a schema is missing"))?,
            rows: described.rows,
            bounds: described.bounds,
            may_lack_columns: described.may_lack_columns,
            details: described.details,
        })
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let ReadRequest {
            range,
            schema,
            full_schema,
            is_schema_given,
            predicate,
            limit,
            ..
        } = request.clone();
        let columns = schema
            .fields()
            .iter()
            .map(|field| full_schema.index_of(field.name()))
            .collect::<Result<_, _>>()?;
        let predicate = predicate
            .as_ref()
            .map(serde_json::value::to_raw_value)
            .transpose()
            .map_err(breach)?;

        let call = InputCall::Read {
            range,
            columns,
            is_schema_given,
            predicate,
            limit,
        };
        let cargo = Cargo {
            schema: Some(full_schema),
            ..Cargo::default()
        };
        let (_, answer) = self.exchange::<Nothing>(call, slice::from_ref(file), cargo)?;
        batches::receive(answer.stream, &schema)
    }

    fn list(&self, source: &Source) -> Result<Option<Vec<String>>> {
        let names = self.ask(InputCall::List {}, slice::from_ref(source), &[])?;
        Ok(names.flatten())
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        let cuts = self.ask(InputCall::Cuts {}, slice::from_ref(file), &[])?;
        Ok(cuts.unwrap_or(Cuts::Nowhere))
    }

    fn hosts(&self, file: &Source, range: Range<u64>) -> Result<Vec<String>> {
        let hosts = self.ask(InputCall::Hosts { range }, slice::from_ref(file), &[])?;
        Ok(hosts.unwrap_or_default())
    }

    fn measure(&self, url: &str) -> Result<u64> {
        let call = InputCall::Measure {
            url: url.to_owned(),
        };
        Ok(self.ask(call, &[], &[])?.unwrap_or(1))
    }

    fn recognises(&self, name: &str, head: &[u8]) -> Result<bool> {
        let call = InputCall::Recognises {
            name: name.to_owned(),
        };
        Ok(self.ask(call, &[], head)?.unwrap_or(false))
    }
}

impl Writes for Loaded {
    fn sent(&self) -> Result<SentOutput> {
        self.library.address(&self.name).map(SentOutput::Loaded)
    }

    fn writer<'a>(
        &self,
        schema: SchemaRef,
        options: &Options,
        sink: Sink<'a>,
    ) -> Result<Box<dyn BatchWriter + 'a>> {
        let request = ToPlugin::Output {
            format: self.name.clone(),
            options: options.clone(),
        };
        let cargo = Cargo {
            schema: Some(schema.clone()),
            ..Cargo::default()
        };
        let writer = self.library.object().open(&request, cargo)?;
        Ok(Box::new(Writer {
            writer,
            schema,
            sink,
        }))
    }
}

/// The host's end of a plugin's writer.
struct Writer<'a> {
    writer: Object,
    schema: SchemaRef,
    sink: Sink<'a>,
}

impl Writer<'_> {
    /// Sends a request, and passes the bytes of its answer on to the sink.
    fn tell(&mut self, request: ToWriter, cargo: Cargo) -> Result<()> {
        let (_, answer) = self.writer.exchange::<Nothing>(&request, cargo, &mut [])?;
        Ok(self.sink.write_all(&answer.bytes)?)
    }
}

impl BatchWriter for Writer<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let only_batch = Box::new(iter::once(Ok(batch.clone())));
        let cargo = Cargo {
            stream: Some(batches::send(self.schema.clone(), only_batch)),
            ..Cargo::default()
        };
        self.tell(ToWriter::Write {}, cargo)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.tell(ToWriter::Finish {}, Cargo::default())
    }
}
