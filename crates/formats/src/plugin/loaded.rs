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
    format::{Reads, SentInput, SentOutput, Writes},
};

#[derive(Clone)]
pub(super) struct Loaded {
    pub library: &'static Library,
    pub name: String,
    pub options: Options,
}

impl Loaded {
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

    fn exchange<R: DeserializeOwned>(
        &self,
        call: InputCall,
        files: &[Source],
        cargo: Cargo,
    ) -> Result<(R, Cargo)> {
        let (request, cargo) = self.request(call, files, cargo);
        self.library.object().exchange(&request, cargo, &mut [])
    }

    /// For a method that has a default. `None` if the plugin leaves it at that.
    fn ask<R: DeserializeOwned>(
        &self,
        call: InputCall,
        files: &[Source],
        bytes: &[u8],
    ) -> Result<Option<R>> {
        let (request, cargo) = self.request(
            call,
            files,
            Cargo {
                bytes: bytes.to_vec(),
                ..Cargo::default()
            },
        );
        Ok(self
            .library
            .object()
            .exchange_if_known(&request, cargo, &mut [])?
            .ok()
            .map(|(value, _)| value))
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
        let cargo = Cargo {
            schema: request.given.clone(),
            ..Cargo::default()
        };
        let (
            Described {
                rows,
                bounds,
                may_lack_columns,
                details,
            },
            cargo,
        ) = self.exchange(
            InputCall::Describe {
                depth: request.depth,
            },
            &request.files,
            cargo,
        )?;
        let schema = cargo.schema.ok_or_else(|| breach("a schema is missing"))?;
        Ok(Description {
            schema,
            rows,
            bounds,
            may_lack_columns,
            details,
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
        batches::receive(
            self.exchange::<Nothing>(call, slice::from_ref(file), cargo)?
                .1
                .stream,
            &schema,
        )
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(self
            .ask(InputCall::Cuts {}, slice::from_ref(file), &[])?
            .unwrap_or(Cuts::Nowhere))
    }

    fn hosts(&self, file: &Source, range: Range<u64>) -> Result<Vec<String>> {
        Ok(self
            .ask(InputCall::Hosts { range }, slice::from_ref(file), &[])?
            .unwrap_or_default())
    }

    fn measure(&self, url: &str) -> Result<u64> {
        Ok(self
            .ask(
                InputCall::Measure {
                    url: url.to_owned(),
                },
                &[],
                &[],
            )?
            .unwrap_or(1))
    }

    fn recognises(&self, name: &str, head: &[u8]) -> Result<bool> {
        Ok(self
            .ask(
                InputCall::Recognises {
                    name: name.to_owned(),
                },
                &[],
                head,
            )?
            .unwrap_or(false))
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
        let writer = self.library.object().open(
            &request,
            Cargo {
                schema: Some(schema.clone()),
                ..Cargo::default()
            },
        )?;
        Ok(Box::new(Writer {
            writer,
            schema,
            sink,
        }))
    }
}

struct Writer<'a> {
    writer: Object,
    schema: SchemaRef,
    sink: Sink<'a>,
}

impl Writer<'_> {
    fn tell(&mut self, request: ToWriter, cargo: Cargo) -> Result<()> {
        Ok(self.sink.write_all(
            &self
                .writer
                .exchange::<Nothing>(&request, cargo, &mut [])?
                .1
                .bytes,
        )?)
    }
}

impl BatchWriter for Writer<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let stream = Some(batches::send(
            self.schema.clone(),
            Box::new(iter::once(Ok(batch.clone()))),
        ));
        self.tell(
            ToWriter::Write {},
            Cargo {
                stream,
                ..Cargo::default()
            },
        )
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.tell(ToWriter::Finish {}, Cargo::default())
    }
}
