//! Which format some files are in: by their extension if that names one, and otherwise by their
//! content.

use std::io::Read;

use crate::{
    Error, FileInfo, Registry, Result, Source, format::AnyInput as Format, storage::in_parallel,
};

const HEAD_BYTES: u64 = 32 << 10;

/// The one format of all `files`, and of those that are `known` to be in one. An empty file is in
/// any.
pub(crate) fn shared_format(
    registry: &Registry,
    files: &[FileInfo],
    known: Option<(&FileInfo, Format)>,
) -> Result<Format> {
    let unnamed: Vec<&FileInfo> = files
        .iter()
        .filter(|file| registry.input_for(&file.path).is_none())
        .collect();
    let is_remote = unnamed
        .first()
        .is_some_and(|file| crate::storage::is_remote(file.location()));
    let look =
        |file: &&FileInfo| by_content(registry, file).map_err(|error| error.in_file(&file.path));
    let mut by_content = in_parallel(&unnamed, is_remote, look)?.into_iter();
    let formats = files.iter().filter_map(|file| {
        Some((
            file,
            registry
                .input_for(&file.path)
                .or_else(|| by_content.next()?)?,
        ))
    });
    let mut formats = known.into_iter().chain(formats);
    let Some((first, format)) = formats.next() else {
        return registry.input("text");
    };
    match formats.find(|(_, other)| other.about().name != format.about().name) {
        None => Ok(format),
        Some((file, other)) => Err(Error::refused(format!(
            "{} ({}) and {} ({}) are in different formats; select one kind with a glob, such as *.{}",
            first.path,
            format.about().name,
            file.path,
            other.about().name,
            format
                .about()
                .extensions
                .first()
                .unwrap_or(&format.about().name)
        ))),
    }
}

fn by_content(registry: &Registry, file: &FileInfo) -> Result<Option<Format>> {
    let source = Source::new(file.clone()).open(HEAD_BYTES, None)()?;
    let mut head = Vec::new();
    source
        .stream_until(0, HEAD_BYTES)?
        .take(HEAD_BYTES)
        .read_to_end(&mut head)?;
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(&head) {
        head = encoding
            .decode_with_bom_removal(&head)
            .0
            .into_owned()
            .into_bytes();
    }
    if head.trim_ascii().is_empty() {
        return Ok(None);
    }
    let name = crate::storage::file_name(&file.path).to_lowercase();
    for format in registry.inputs().rev() {
        if format.run(|code| code.recognises(&name, &head))? {
            return Ok(Some(format.clone()));
        }
    }
    let known = registry
        .inputs()
        .map(|format| &*format.about().name)
        .collect::<Vec<_>>()
        .join(", ");
    Err(Error::refused(format!(
        "neither its name nor its content shows a format; name one of {known} (on the command line, with --input-format)"
    )))
}
