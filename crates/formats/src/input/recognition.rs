//! Which format some files are in: by their extension if that names one, and otherwise by their
//! content.

use std::io::Read;

use crate::{
    Error, FileInfo, Registry, Result, Source, any_format::AnyInput, paths, storage::in_parallel,
};

/// How much of a file's start the formats are shown.
const HEAD_BYTES: u64 = 32 << 10;

/// The one format of all `files`, and of a file whose format is `known` already. An empty file is
/// in any format.
pub(crate) fn shared_format(
    registry: &Registry,
    files: &[FileInfo],
    known: Option<(&FileInfo, AnyInput)>,
) -> Result<AnyInput> {
    let unknown_by_name: Vec<&FileInfo> = files
        .iter()
        .filter(|file| registry.input_for(&file.path).is_none())
        .collect();
    let is_remote = unknown_by_name
        .first()
        .is_some_and(|file| paths::is_remote(file.location()));
    let look =
        |file: &&FileInfo| by_content(registry, file).map_err(|error| error.in_file(&file.path));
    let mut formats_by_content = in_parallel(&unknown_by_name, is_remote, look)?.into_iter();

    let mut first = known;
    for file in files {
        let format = match registry.input_for(&file.path) {
            Some(format) => Some(format),
            None => formats_by_content.next().flatten(),
        };
        let Some(format) = format else { continue };
        match &first {
            None => first = Some((file, format)),
            Some((first_file, first_format)) => {
                check_same_format(first_file, first_format, file, &format)?
            }
        }
    }
    match first {
        Some((_, format)) => Ok(format),
        None => registry.input("text"),
    }
}

fn check_same_format(
    first: &FileInfo,
    first_format: &AnyInput,
    other: &FileInfo,
    other_format: &AnyInput,
) -> Result<()> {
    let first_name = &first_format.about().name;
    let other_name = &other_format.about().name;
    if first_name == other_name {
        return Ok(());
    }
    let extension = first_format
        .about()
        .extensions
        .first()
        .unwrap_or(first_name);
    Err(Error::refused(format!(
        "{} ({first_name}) and {} ({other_name}) are in different formats; select one kind with a \
         glob, such as *.{extension}; fatwood run takes a glob for each kind",
        first.path, other.path
    )))
}

/// The format that recognises the start of `file`. `None` if that is blank.
fn by_content(registry: &Registry, file: &FileInfo) -> Result<Option<AnyInput>> {
    let source = Source::new(file.clone()).open(HEAD_BYTES, None)()?;
    let mut head = Vec::new();
    source
        .stream_until(0, HEAD_BYTES)?
        .take(HEAD_BYTES)
        .read_to_end(&mut head)?;
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(&head) {
        let (text, _) = encoding.decode_with_bom_removal(&head);
        head = text.into_owned().into_bytes();
    }
    if head.trim_ascii().is_empty() {
        return Ok(None);
    }

    let name = paths::file_name(&file.path).to_lowercase();
    for format in registry.inputs().rev() {
        if format.call_guarded(|code| code.recognises(&name, &head))? {
            return Ok(Some(format.clone()));
        }
    }
    let known = registry
        .inputs()
        .map(|format| &*format.about().name)
        .collect::<Vec<_>>()
        .join(", ");
    Err(Error::refused(format!(
        "neither its name nor its content shows a format; name one of {known} (on the command \
         line, with --input-format)"
    )))
}
