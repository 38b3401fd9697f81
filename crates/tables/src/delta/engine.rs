//! What `delta_kernel` needs of an engine: files, JSON and Parquet. All go through our own stores, since
//! the kernel's would find credentials in ways of their own.

use std::{
    io::Cursor,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use arrow::json::ReaderBuilder;
use bytes::Bytes;
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSlice,
    FilteredEngineData, JsonHandler, KernelError, KernelResult, KernelResultIterator,
    KernelResultIteratorStatic, ParquetFooter, ParquetHandler, PredicateRef, StorageHandler,
    engine::{
        arrow_conversion::TryFromArrow,
        arrow_data::EngineDataArrowExt,
        arrow_expression::ArrowEvaluationHandler,
        arrow_utils::{self, fixup_json_read, fixup_parquet_read},
        reader_options, writer_options,
    },
    parquet::arrow::{
        ArrowWriter,
        arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder},
    },
    schema::{SchemaRef, StructType},
};
use fatwood_formats::{Error, FileInfo, Result, table::store};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

/// How many files of the log are fetched at once.
const FILES_AT_ONCE: usize = 16;

/// The engine, and each of its handlers.
pub(super) struct Stores;

/// The path by which our stores know `url`.
pub(super) fn path_of(url: &Url) -> String {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    match url.scheme() {
        "file" => path.into_owned(),
        _ => format!("{}{path}", &url[..Position::BeforePath]),
    }
}

/// Our error for the kernel's. One that came from our stores is given back as it was.
pub(super) fn from_kernel(error: KernelError) -> Error {
    match error {
        KernelError::Backtraced { source, .. } => from_kernel(*source),
        KernelError::GenericError { source } => match source.downcast::<Error>() {
            Ok(own) => *own,
            Err(other) => Error::malformed(other),
        },
        KernelError::Unsupported(what) => {
            Error::refused(format!("this Delta table is not supported: {what}"))
        }
        KernelError::Generic(why) => Error::malformed(why),
        other => Error::malformed(format!("the Delta log cannot be read: {other}")),
    }
}

/// Milliseconds since 1970.
pub(super) fn milliseconds(time: SystemTime) -> i64 {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_millis() as i64
}

fn to_kernel<T>(result: Result<T>) -> KernelResult<T> {
    result.map_err(KernelError::generic_err)
}

fn described(location: Url, file: &FileInfo) -> FileMeta {
    let modified = store::modified(file).map_or(0, milliseconds);
    FileMeta::new(location, modified, file.size)
}

fn read(url: &Url) -> KernelResult<Bytes> {
    let path = path_of(url);
    // A checkpoint may name its other files by whole URLs, and no table is on a web server.
    to_kernel(store::check_reach("", &path))?;
    to_kernel(store::read(&path))?.ok_or_else(|| KernelError::file_not_found(path))
}

/// The batches that `decode` makes of each file, in order.
fn decode_files(
    files: &[FileMeta],
    at_once: usize,
    decode: impl Fn(&Url, Bytes) -> KernelResult<FileDataReadResultIterator> + Send + 'static,
) -> FileDataReadResultIterator {
    let groups = Vec::from_iter(files.chunks(at_once).map(<[_]>::to_vec));
    let fetched = groups.into_iter().flat_map(|group| {
        let place = path_of(&group[0].location);
        let fetch = |file: &FileMeta| Ok((file.location.clone(), read(&file.location)));
        store::in_parallel(&group, &place, fetch).expect("each file has its own result")
    });
    Box::new(fetched.flat_map(move |(url, content)| {
        let batches = content.and_then(|content| decode(&url, content));
        let batches = batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        batches.map(move |batch| {
            batch.map_err(|error| {
                KernelError::generic_err(from_kernel(error).in_file(path_of(&url)))
            })
        })
    }))
}

impl Engine for Stores {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler)
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(Self)
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(Self)
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(Self)
    }
}

impl StorageHandler for Stores {
    /// The kernel lists only the log, and takes nothing from the folders inside that.
    fn list_from(&self, start: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        let folder = start.join(".")?;
        let folder_path = path_of(&folder);
        let after = path_of(start).split_off(folder_path.len());
        let is_wanted = |name: &str| name > after.as_str() && !name.starts_with('.');
        let files = to_kernel(store::files_in(&folder_path, &is_wanted))?;
        Ok(Box::new(files.into_iter().map(move |file| {
            let name = &file.path[folder_path.len()..];
            Ok(described(folder.join(&format!("./{name}"))?, &file))
        })))
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        Ok(Box::new(files.into_iter().map(|(url, range)| {
            let content = read(&url)?;
            let Some(range) = range else {
                return Ok(content);
            };
            let within = |offset: u64| (offset as usize).min(content.len());
            Ok(content.slice(within(range.start)..within(range.end)))
        })))
    }

    fn put(&self, url: &Url, content: Bytes, overwrites: bool) -> KernelResult<()> {
        let path = path_of(url);
        if overwrites {
            to_kernel(store::write(&path, |sink| Ok(sink.write_all(&content)?)))
        } else if to_kernel(store::create_new(&path, content.into()))? {
            Ok(())
        } else {
            Err(KernelError::FileAlreadyExists(path))
        }
    }

    fn copy_atomic(&self, from: &Url, to: &Url) -> KernelResult<()> {
        self.put(to, read(from)?, false)
    }

    fn head(&self, url: &Url) -> KernelResult<FileMeta> {
        let path = path_of(url);
        match to_kernel(store::find(&path))? {
            Some(file) => Ok(described(url.clone(), &file)),
            None => Err(KernelError::file_not_found(path)),
        }
    }

    fn delete(&self, url: &Url) -> KernelResult<()> {
        to_kernel(store::delete(&path_of(&url.join(".")?), vec![path_of(url)]))
    }
}

impl JsonHandler for Stores {
    fn parse_json(
        &self,
        texts: Box<dyn EngineData>,
        schema: SchemaRef,
    ) -> KernelResult<Box<dyn EngineData>> {
        arrow_utils::parse_json(texts, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let columns = Arc::new(arrow_utils::json_arrow_schema(&schema)?);
        let order = Arc::new(arrow_utils::build_json_reorder_indices(&schema)?);
        Ok(decode_files(files, FILES_AT_ONCE, move |url, content| {
            let (url, order) = (url.clone(), order.clone());
            let batches = ReaderBuilder::new(columns.clone())
                .with_coerce_primitive(true)
                .build(Cursor::new(content))?;
            Ok(Box::new(batches.map(move |batch| {
                Ok(Box::new(fixup_json_read(batch?, &order, url.as_str())?) as _)
            })))
        }))
    }

    fn write_json_file(
        &self,
        url: &Url,
        rows: KernelResultIterator<'_, FilteredEngineData>,
        overwrites: bool,
    ) -> KernelResult<u64> {
        let content = arrow_utils::to_json_bytes(rows)?;
        let size = content.len() as u64;
        self.put(url, content.into(), overwrites)?;
        Ok(size)
    }
}

/// Only checkpoints are read and written here.
impl ParquetHandler for Stores {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        Ok(decode_files(files, 1, move |url, content| {
            let footer = ArrowReaderMetadata::load(&content, reader_options())?;
            let (order, projection) = arrow_utils::parquet_read_plan(&schema, &footer)?;
            let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(content, footer);
            if let Some(projection) = projection {
                reader = reader.with_projection(projection);
            }
            let (url, schema) = (url.clone(), schema.clone());
            Ok(Box::new(reader.build()?.map(move |batch| {
                let rows =
                    fixup_parquet_read(batch?, &order, None, Some(url.as_str()), Some(&schema));
                Ok(Box::new(rows?) as _)
            })))
        }))
    }

    fn write_parquet_file(
        &self,
        url: Url,
        rows: KernelResultIteratorStatic<Box<dyn EngineData>>,
    ) -> KernelResult<u64> {
        let mut batches = rows.map(|rows| rows?.try_into_record_batch());
        let first = batches.next();
        let first = first.ok_or_else(|| KernelError::generic("a checkpoint has no rows"))??;
        let mut writer =
            ArrowWriter::try_new_with_options(Vec::new(), first.schema(), writer_options())?;
        writer.write(&first)?;
        for batch in batches {
            writer.write(&batch?)?;
        }

        let content = writer.into_inner()?;
        let size = content.len() as u64;
        // Others may be reading a checkpoint that is there already.
        self.put(&url, content.into(), false)?;
        Ok(size)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        let footer = ArrowReaderMetadata::load(&read(&file.location)?, reader_options())?;
        let schema = Arc::new(StructType::try_from_arrow(footer.schema().as_ref())?);
        Ok(ParquetFooter { schema })
    }
}
