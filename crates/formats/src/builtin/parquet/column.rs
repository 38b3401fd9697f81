//! One flat column of a row group, a page at a time. A page that nobody asks for is never
//! decompressed.
//!
//! Anything unusual or invalid gives `None`.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, UInt32Array, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use arrow_select::take::take;
use parquet::{
    basic::Encoding::{self, *},
    column::page::{Page, PageReader},
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
};

use super::{
    footer::Stored,
    page::{DataPage, Values},
    plain::{Layout, Picks, Plain},
};

const MOST_PAGE_ROWS: usize = 1 << 22;
/// If fewer than one row in so many is wanted, each is looked up by itself.
const SPARSE: usize = 8;

pub(super) struct Column {
    pages: SerializedPageReader<Stored>,
    layout: Layout,
    has_levels: bool,
    dictionary: Dictionary,
    /// The rows of the current page.
    start: usize,
    end: usize,
    page: Option<DataPage>,
}

struct Dictionary {
    /// It stays before the first page until the values are needed.
    pages: SerializedPageReader<Stored>,
    stored: Option<(Plain, usize)>,
    decoded: Option<ArrayRef>,
}

/// A page's dictionary, with the key of each row from some row on.
pub(super) struct Keyed<'a>(pub &'a ArrayRef, pub &'a [u32]);

impl Column {
    pub fn new(
        file: &Arc<Stored>,
        chunk: &ColumnChunkMetaData,
        data_type: &DataType,
        rows: usize,
    ) -> Option<Self> {
        let about = chunk.column_descr();
        let is_usual = |encoding| {
            matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE)
                || is_bit_packed(encoding)
        };
        let layout = Layout::new(about, data_type)
            .filter(|_| about.max_rep_level() == 0 && chunk.encodings().all(is_usual))?;
        let decoded = (*data_type == DataType::Boolean)
            .then(|| Arc::new(BooleanArray::from(vec![false, true])) as _);
        let pages = || SerializedPageReader::new(file.clone(), chunk, rows, None).ok();
        let (pages, dictionary) = (
            pages()?,
            Dictionary {
                pages: pages()?,
                stored: None,
                decoded,
            },
        );
        Some(Self {
            pages,
            layout,
            has_levels: about.max_def_level() > 0,
            dictionary,
            start: 0,
            end: 0,
            page: None,
        })
    }

    /// Moves on to the page that holds `row`, and gives the row after that page.
    pub fn seek(&mut self, row: usize) -> Option<usize> {
        while self.end <= row {
            if self.page.take().is_none() && self.start < self.end {
                self.pages.skip_next_page().ok()?;
            }
            self.start = self.end;
            let next = self.pages.peek_next_page().ok()??;
            if next.is_dict {
                (self.end == 0 && self.dictionary.decoded.is_none())
                    .then(|| self.pages.skip_next_page().ok())??;
            } else {
                self.end += next
                    .num_levels
                    .filter(|rows| (1..=MOST_PAGE_ROWS).contains(rows))?;
            }
        }
        Some(self.end)
    }

    /// It is there if the page uses a dictionary of at most `most` values.
    pub fn keyed(
        &mut self,
        first: usize,
        most: usize,
    ) -> Option<Option<(Keyed<'_>, Option<NullBuffer>)>> {
        self.open_page()?;
        let page = self.page.as_mut()?;
        let first = first - self.start;
        if !matches!(page.values, Values::Keys(_)) || self.dictionary.len(&self.layout)? > most {
            return Some(None);
        }
        let nulls = page
            .nulls
            .as_ref()
            .map(|nulls| nulls.slice(first, nulls.len() - first));
        let values = self.dictionary.decoded(&self.layout)?;
        Some(Some((
            Keyed(values, &page.all_keys(values.len())?[first..]),
            nulls,
        )))
    }

    /// The values of `count` rows from `first` on, or of the `chosen` among those. They lie in the
    /// current page.
    pub fn read(&mut self, first: usize, count: usize, chosen: Option<&[u32]>) -> Option<ArrayRef> {
        self.open_page()?;
        let page = self.page.as_mut()?;
        let first = first - self.start;
        let layout = &self.layout;
        let rows = chosen.map_or(Picks::Run(first..first + count), |rows| {
            Picks::Each(first, rows)
        });
        let nulls = page.nulls.as_ref().map(|nulls| match chosen {
            None => nulls.slice(first, count),
            Some(rows) => BooleanBuffer::collect_bool(rows.len(), |at| {
                nulls.is_valid(first + rows[at] as usize)
            })
            .into(),
        });
        let limit = match (&page.values, &nulls) {
            (_, Some(nulls)) if nulls.null_count() == nulls.len() => {
                return Some(new_null_array(&layout.data_type, nulls.len()));
            }
            (Values::Plain(values), None) => return values.pick(layout, &rows, None),
            (Values::Plain(_), _) => page.count(),
            _ => self.dictionary.len(layout)?,
        };
        let is_sparse = chosen.is_some_and(|rows| rows.len() * SPARSE < count);
        let keys: ScalarBuffer<u32> = match chosen {
            None => page.all_keys(limit)?.slice(first, count),
            Some(rows) if is_sparse && !page.has_all_keys() => {
                page.some_keys(first, rows, limit)?.into()
            }
            Some(_) => rows.of(page.all_keys(limit)?, |key| *key).into(),
        };
        match (&page.values, &self.dictionary.stored) {
            (Values::Plain(values), _) => values.pick(layout, &Picks::Each(0, &keys), nulls),
            (_, Some((values, _))) if is_sparse || layout.is_native() => {
                values.pick(layout, &Picks::Each(0, &keys), nulls)
            }
            _ => take(
                self.dictionary.decoded(layout)?,
                &UInt32Array::new(keys, nulls),
                None,
            )
            .ok(),
        }
    }

    fn open_page(&mut self) -> Option<()> {
        if self.page.is_none() {
            let page = self
                .pages
                .get_next_page()
                .ok()?
                .filter(|page| page.num_values() as usize == self.end - self.start)?;
            self.page = Some(DataPage::new(&page, &self.layout, self.has_levels)?);
        }
        Some(())
    }
}

impl Dictionary {
    /// Reads it, the first time.
    fn len(&mut self, layout: &Layout) -> Option<usize> {
        if let Some(known) = self
            .stored
            .as_ref()
            .map(|stored| stored.1)
            .or(self.decoded.as_ref().map(|all| all.len()))
        {
            return Some(known);
        }
        let Page::DictionaryPage {
            buf,
            num_values,
            encoding: PLAIN | PLAIN_DICTIONARY,
            ..
        } = self.pages.get_next_page().ok()??
        else {
            return None;
        };
        let count = num_values as usize;
        Some(
            self.stored
                .insert((Plain::new(layout, buf, count)?, count))
                .1,
        )
    }

    fn decoded(&mut self, layout: &Layout) -> Option<&ArrayRef> {
        if self.decoded.is_none() {
            let (values, count) = self.stored.as_ref()?;
            self.decoded = values.pick(layout, &Picks::Run(0..*count), None);
        }
        self.decoded.as_ref()
    }
}

/// Older writers list it for levels that take no room.
#[allow(deprecated)]
fn is_bit_packed(encoding: Encoding) -> bool {
    encoding == BIT_PACKED
}
