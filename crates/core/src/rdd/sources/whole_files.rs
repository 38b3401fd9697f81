//! Sources that give one record for each file.

use std::iter;

use fatwood_formats::{
    Files, Source,
    internal::{Options, Piece, Stream, Unparsed, configured},
    lines::{TextFile, TextOptions},
};

use crate::{Context, Rdd, step::Site};

impl Context {
    /// The path and the text of each file, decompressed. Small files share a task.
    ///
    /// A file is one record, so the option `max_record_size` bounds it.
    #[doc(alias = "wholeTextFiles")]
    #[track_caller]
    pub fn whole_text_files(&self, files: impl Into<Files>) -> Rdd<(String, String)> {
        self.each_file("whole_text_files", files.into(), |file, options| {
            TextFile::open(file, &configured(&TextOptions::default(), options)?)?.read_all()
        })
    }

    /// The path and the stored bytes of each file. Nothing is decompressed.
    #[doc(alias = "binaryFiles")]
    #[track_caller]
    pub fn binary_files(&self, files: impl Into<Files>) -> Rdd<(String, Vec<u8>)> {
        self.each_file("binary_files", files.into(), |file, _| {
            file.read_range(0..file.info().size)
        })
    }

    /// The path of each file, with what `content` reads from it. `name` is the public method's.
    #[track_caller]
    fn each_file<T, F>(&self, name: &str, files: Files, content: F) -> Rdd<(String, T)>
    where
        T: Send + 'static,
        F: Fn(&Source, &Options) -> fatwood_formats::Result<T> + Copy + Send + Sync + 'static,
    {
        let read = move |(): &(), piece: Piece| {
            piece.read_with(move |file, _, options| {
                let record = (file.info().path.clone(), content(file, options)?);
                Ok(Box::new(iter::once(Ok(vec![record]))) as Stream<_>)
            })
        };
        let site = Site::here(format!("{name} '{}'", files.shown_path()));
        let open = move |context: &Self| {
            let files = context.spooled(&files)?.with_underscored_names();
            Ok(files.open_as(Unparsed::default())?)
        };
        self.read_files(site, open, (), read, |_| 1)
    }
}
