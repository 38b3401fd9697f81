//! The inputs of a format that [lists its own](crate::InputFormat::LISTS).

use crate::{
    Error, FileInfo, Result, Source,
    any_format::AnyInput,
    listing::Listing,
    paths::{self, has_extension},
    storage::Content,
};

/// Replaces the files of a whole `listing` of `path` by the inputs that `format` finds among them.
pub(super) fn relist(mut listing: Listing, path: &str, format: &AnyInput) -> Result<Listing> {
    let mut inputs = Vec::new();
    for source in sources(&listing, path, format) {
        let listed = format.list(&Source::new(source.clone()));
        inputs.extend(listed.map_err(|error| error.in_file(&source.path))?);
    }
    if inputs.is_empty() {
        return Err(Error::refused("its format lists no input in it").in_file(path));
    }
    listing.files = inputs;
    Ok(listing)
}

/// The files of `listing`, with those in a folder of the format's replaced by that folder.
fn sources(listing: &Listing, path: &str, format: &AnyInput) -> Vec<FileInfo> {
    let extensions = &format.about().extensions;
    let is_own = |name: &&str| {
        extensions
            .iter()
            .any(|extension| has_extension(name, extension))
    };
    let root = listing.root.trim_end_matches('/');
    let is_root_named = root == paths::shown(path).trim_end_matches('/');
    // The outermost folder of the format's that holds a file, from the root down.
    let own_folder = |file: &FileInfo| {
        let folders = file
            .path
            .match_indices('/')
            .map(|(slash, _)| &file.path[..slash]);
        let mut from_root = folders.filter(|folder| folder.len() >= root.len());
        from_root.find(is_own).map(str::to_owned)
    };
    let has_own = |file: &FileInfo| own_folder(file).is_some() || is_own(&&*file.path);
    let is_root_the_source = is_root_named && !listing.files.iter().any(has_own);

    let mut sources: Vec<FileInfo> = Vec::new();
    for file in &listing.files {
        let named_root = (is_root_the_source && file.path != root).then(|| root.to_owned());
        match (own_folder(file).or(named_root), sources.last_mut()) {
            (None, _) => sources.push(file.clone()),
            (Some(folder), Some(last)) if last.path == folder => last.size += file.size,
            (Some(folder), _) => sources.push(FileInfo {
                content: Content::Folder,
                is_file: false,
                ..FileInfo::new(folder, file.size, String::new())
            }),
        }
    }
    sources
}
