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
    column::page::Page,
    file::metadata::ColumnChunkMetaData,
};

use super::{
    footer::Stored,
    page::{DataPage, Values},
    page_stream::PageStream,
    plain::{Layout, Picks, Plain},
};

const MAX_PAGE_ROWS: usize = 1 << 22;
/// If fewer than one row in so many is wanted, each is looked up by itself.
const SPARSE_RATIO: usize = 8;

/// A cursor over the pages of one column chunk. It only moves forward.
pub(super) struct Column {
    pages: PageStream,
    layout: Layout,
    /// Whether pages hold definition levels, which tell the rows that are null.
    has_levels: bool,
    dictionary: Dictionary,
    /// The first row of the current page.
    start: usize,
    /// The row after the current page.
    end: usize,
    /// The current page, once it has been decompressed.
    page: Option<DataPage>,
}

/// The dictionary of a column chunk, which is read and decoded only on demand.
struct Dictionary {
    /// A second reader of the chunk, which stays before the first page until the values are needed.
    pages: PageStream,
    stored: Option<DictionaryPage>,
    /// All the values as an array. Booleans have one from the start, and their bits are the keys.
    decoded: Option<ArrayRef>,
}

/// A dictionary's values, as the file stores them.
struct DictionaryPage {
    values: Plain,
    count: usize,
}

/// The rows of a dictionary-encoded page, from some row to the page's end.
pub(super) struct Keyed<'a> {
    pub dictionary: &'a ArrayRef,
    /// Each row's position in the dictionary. A null row has an arbitrary one.
    pub keys: &'a [u32],
    pub nulls: Option<NullBuffer>,
}

impl Column {
    /// Opens a chunk of `rows` rows. `None` if it is nested, or has an unusual type or encoding.
    pub fn new(
        file: &Arc<Stored>,
        chunk: &ColumnChunkMetaData,
        data_type: &DataType,
        rows: usize,
    ) -> Option<Self> {
        let descriptor = chunk.column_descr();
        let is_usual = |encoding| {
            matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE)
                || is_bit_packed(encoding)
        };
        let layout = Layout::new(descriptor, data_type)?;
        if descriptor.max_rep_level() != 0 || !chunk.encodings().all(is_usual) {
            return None;
        }

        let pages = PageStream::new(file, chunk, rows)?;
        let dictionary = Dictionary {
            pages: PageStream::new(file, chunk, rows)?,
            stored: None,
            decoded: (*data_type == DataType::Boolean)
                .then(|| Arc::new(BooleanArray::from(vec![false, true])) as ArrayRef),
        };
        Some(Self {
            pages,
            layout,
            has_levels: descriptor.max_def_level() > 0,
            dictionary,
            start: 0,
            end: 0,
            page: None,
        })
    }

    /// Moves on to the page that holds `row`, and gives the row after that page.
    pub fn seek(&mut self, row: usize) -> Option<usize> {
        while self.end <= row {
            // Opening a page has already moved the reader past it.
            let was_opened = self.page.take().is_some();
            if !was_opened && self.start < self.end {
                self.pages.skip()?;
            }
            self.start = self.end;
            let next = self.pages.peek()?;
            if next.is_dict {
                if self.end != 0 || self.dictionary.decoded.is_some() {
                    return None;
                }
                self.pages.skip()?;
            } else {
                self.end += next
                    .num_levels
                    .filter(|rows| (1..=MAX_PAGE_ROWS).contains(rows))?;
            }
        }
        Some(self.end)
    }

    /// The current page's dictionary keys, from the row `first` on.
    ///
    /// The inner option is `None` unless the page uses a dictionary of at most `max_values` values.
    pub fn keyed(&mut self, first: usize, max_values: usize) -> Option<Option<Keyed<'_>>> {
        self.open_page()?;
        let page = self.page.as_mut()?;
        let first = first - self.start;
        if !matches!(page.values, Values::Keys(_))
            || self.dictionary.len(&self.layout)? > max_values
        {
            return Some(None);
        }

        let nulls = page
            .nulls
            .as_ref()
            .map(|nulls| nulls.slice(first, nulls.len() - first));
        let dictionary = self.dictionary.decoded(&self.layout)?;
        let keys = &page.all_keys(dictionary.len())?[first..];
        Some(Some(Keyed {
            dictionary,
            keys,
            nulls,
        }))
    }

    /// The values of `count` rows from `first` on, or of the `chosen` among those. They lie in the
    /// current page.
    pub fn read(&mut self, first: usize, count: usize, chosen: Option<&[u32]>) -> Option<ArrayRef> {
        self.open_page()?;
        let page = self.page.as_mut()?;
        let first = first - self.start;
        let layout = &self.layout;
        let picks = match chosen {
            None => Picks::Run(first..first + count),
            Some(rows) => Picks::Each(first, rows),
        };
        let nulls = page.nulls.as_ref().map(|nulls| match chosen {
            None => nulls.slice(first, count),
            Some(rows) => BooleanBuffer::collect_bool(rows.len(), |at| {
                nulls.is_valid(first + rows[at] as usize)
            })
            .into(),
        });
        if let Some(nulls) = &nulls
            && nulls.null_count() == nulls.len()
        {
            return Some(new_null_array(&layout.data_type, nulls.len()));
        }

        // A plain page stores nothing for a null. So if it has any, its rows need keys into its
        // values, as other pages' rows do into the dictionary.
        let limit = match &page.values {
            Values::Plain(values) if nulls.is_none() => return values.pick(layout, &picks, None),
            Values::Plain(_) => page.value_count(),
            _ => self.dictionary.len(layout)?,
        };
        let is_sparse = chosen.is_some_and(|rows| rows.len() * SPARSE_RATIO < count);
        let keys: ScalarBuffer<u32> = match chosen {
            None => page.all_keys(limit)?.slice(first, count),
            Some(rows) if is_sparse && !page.has_all_keys() => {
                page.some_keys(first, rows, limit)?.into()
            }
            Some(_) => picks.of(page.all_keys(limit)?, |key| *key).into(),
        };

        match (&page.values, &self.dictionary.stored) {
            (Values::Plain(values), _) => values.pick(layout, &Picks::Each(0, &keys), nulls),
            (_, Some(dictionary)) if is_sparse || layout.is_native() => {
                dictionary
                    .values
                    .pick(layout, &Picks::Each(0, &keys), nulls)
            }
            _ => {
                let dictionary = self.dictionary.decoded(layout)?;
                take(dictionary, &UInt32Array::new(keys, nulls), None).ok()
            }
        }
    }

    /// Decompresses the current page, unless that has been done.
    fn open_page(&mut self) -> Option<()> {
        if self.page.is_none() {
            let page = self.pages.read()?;
            if page.num_values() as usize != self.end - self.start {
                return None;
            }
            self.page = Some(DataPage::new(&page, &self.layout, self.has_levels)?);
        }
        Some(())
    }
}

impl Dictionary {
    /// The number of values. The first call reads the dictionary's page.
    fn len(&mut self, layout: &Layout) -> Option<usize> {
        if let Some(stored) = &self.stored {
            return Some(stored.count);
        }
        if let Some(decoded) = &self.decoded {
            return Some(decoded.len());
        }

        let Page::DictionaryPage {
            buf,
            num_values,
            encoding: PLAIN | PLAIN_DICTIONARY,
            ..
        } = self.pages.read()?
        else {
            return None;
        };
        let count = num_values as usize;
        let values = Plain::new(layout, buf, count)?;
        self.stored = Some(DictionaryPage { values, count });
        Some(count)
    }

    /// All the values as an array. [`len`](Self::len) must have read them.
    fn decoded(&mut self, layout: &Layout) -> Option<&ArrayRef> {
        if self.decoded.is_none() {
            let DictionaryPage { values, count } = self.stored.as_ref()?;
            self.decoded = values.pick(layout, &Picks::Run(0..*count), None);
        }
        self.decoded.as_ref()
    }
}

/// Whether `encoding` is the deprecated one that older writers list for levels that take no room.
#[allow(deprecated)]
fn is_bit_packed(encoding: Encoding) -> bool {
    encoding == BIT_PACKED
}
