//! Reading the elements that are rows, a block of them at a time.
//!
//! A document type is passed over. So no entity is ever fetched or expanded, and a reference to one is an
//! error.

use std::{
    io::{self, BufRead, Read},
    iter,
    ops::Range,
};

use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_predefined_entity,
    events::{BytesRef, BytesStart, Event},
};

use super::RowTag;
use crate::{
    Error, Result,
    lines::{RecordSize, TextFile, Window},
};

/// A block ends with the row that takes it past this many bytes of the file.
const BLOCK_BYTES: u64 = 256 << 10;
const MAX_DEPTH: usize = 100;

/// The text of a file, which fails when a record grows too long.
struct Input {
    file: TextFile,
    window: Window,
    record_start: u64,
    max_size: u64,
}

impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.window.bytes().is_empty() {
            if self.window.offset() - self.record_start > self.max_size {
                let why = "the row is too long; raise the option max_record_size, or set rowTag to an \
                           element inside it";
                return Err(self
                    .file
                    .locate(Error::refused(why), self.record_start)
                    .into());
            }
            self.window.fill()?;
        }
        Ok(self.window.bytes())
    }

    fn consume(&mut self, length: usize) {
        self.window.consume(length);
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

/// The events of a well-formed file. An empty element is a start and an end.
pub(super) struct Parser {
    reader: Reader<Input>,
    /// The number of open elements.
    depth: usize,
}

impl Parser {
    pub fn new(file: TextFile, max_size: RecordSize) -> Result<Self> {
        let input = Input {
            window: file.window(file.start(), u64::MAX)?.unpadded(),
            record_start: file.start(),
            max_size: max_size.bytes() as u64,
            file,
        };
        let mut reader = Reader::from_reader(input);
        reader.config_mut().expand_empty_elements = true;
        Ok(Self { reader, depth: 0 })
    }

    /// The offset of the next event.
    pub fn offset(&self) -> u64 {
        self.reader.get_ref().window.offset()
    }

    /// Counts the size of a record from here on.
    pub fn start_record(&mut self) {
        self.reader.get_mut().record_start = self.offset();
    }

    /// Gives `error` the line of the last event.
    fn locate(&self, error: Error) -> Error {
        let file = &self.reader.get_ref().file;
        file.locate(error, self.offset().saturating_sub(1))
    }

    fn invalid(&self, cause: impl Into<quick_xml::Error>) -> Error {
        match cause.into() {
            quick_xml::Error::Io(error) => {
                match error.get_ref().and_then(|e| e.downcast_ref::<Error>()) {
                    Some(ours) => ours.clone(),
                    None => io::Error::new(error.kind(), error).into(),
                }
            }
            quick_xml::Error::Encoding(_) => self.locate(Error::malformed(
                "the text is not in the encoding that the file declares; set an option such as \
                 encoding=windows-1252",
            )),
            other => self.locate(Error::malformed(format!("invalid XML: {other}"))),
        }
    }

    pub fn next<'a>(&mut self, buffer: &'a mut Vec<u8>) -> Result<Event<'a>> {
        buffer.clear();
        let event = self.reader.read_event_into(buffer);
        let event = event.map_err(|cause| self.invalid(cause))?;
        let why = match &event {
            Event::Start(_) if self.depth == MAX_DEPTH => "the elements are nested over 100 deep",
            Event::Eof if self.depth > 0 => "the file is truncated: an element is never closed",
            Event::Text(text) if self.depth == 0 && !text.xml10_content().trim().is_empty() => {
                "invalid XML: there is text outside every element"
            }
            _ => {
                self.depth += usize::from(matches!(event, Event::Start(_)));
                self.depth -= usize::from(matches!(event, Event::End(_)));
                return Ok(event);
            }
        };
        Err(self.locate(Error::malformed(why)))
    }

    /// Appends what a reference such as `&amp;` or `&#233;` stands for.
    fn resolve(&self, reference: BytesRef, text: &mut String) -> Result<()> {
        if let Some(letter) = reference
            .resolve_char_ref()
            .map_err(|cause| self.invalid(cause))?
        {
            text.push(letter);
            return Ok(());
        }
        let name = reference.into_inner();
        let meaning = resolve_predefined_entity(&name).ok_or_else(|| {
            let why =
                format!("the entity &{name}; is not one of XML's own, and no others are expanded");
            self.locate(Error::refused(why))
        })?;
        text.push_str(meaning);
        Ok(())
    }
}

/// Some rows, each as a tree of nodes. A node stands right before its descendants.
#[derive(Default)]
pub(super) struct Block {
    /// The names and the texts of the nodes.
    strings: String,
    nodes: Vec<Node>,
    /// The node of each row.
    pub rows: Vec<usize>,
    /// The number of bytes of the file that the block covers.
    pub bytes: usize,
}

/// An element, or an attribute, whose name then starts with `_`.
struct Node {
    name: Range<usize>,
    /// Its own text, without the white space around it.
    text: Range<usize>,
    /// The first node after its descendants.
    end: usize,
    /// Where its start tag ends in the file.
    offset: u64,
}

impl Block {
    pub fn name(&self, node: usize) -> &str {
        &self.strings[self.nodes[node].name.clone()]
    }

    /// The text of `node`. `None` if it has none.
    pub fn text(&self, node: usize) -> Option<&str> {
        Some(&self.strings[self.nodes[node].text.clone()]).filter(|text| !text.is_empty())
    }

    pub fn offset(&self, node: usize) -> u64 {
        self.nodes[node].offset - 1
    }

    pub fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        let end = self.nodes[node].end;
        let inside = move |child: usize| (child < end).then_some(child);
        iter::successors(inside(node + 1), move |&child| {
            inside(self.nodes[child].end)
        })
    }

    fn store(&mut self, parts: &[&str]) -> Range<usize> {
        let start = self.strings.len();
        self.strings.extend(parts.iter().copied());
        start..self.strings.len()
    }

    /// Adds the node of `element`, and those of its attributes. Returns the first.
    fn open(&mut self, element: &BytesStart, parser: &Parser) -> Result<usize> {
        let node = self.nodes.len();
        let offset = parser.offset();
        let name = self.store(&[element.name().0]);
        self.nodes.push(Node {
            name,
            text: 0..0,
            end: 0,
            offset,
        });
        for attribute in element.attributes() {
            let attribute = attribute.map_err(|cause| parser.invalid(cause))?;
            let key = attribute.key.0;
            // These speak of the markup, and are no data. An element that is nil has no text anyway.
            if key == "xmlns" || key.starts_with("xmlns:") || key == "xsi:nil" {
                continue;
            }
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            let value = value.map_err(|cause| parser.invalid(cause))?;
            let name = self.store(&["_", key]);
            let text = self.store(&[value.trim_ascii()]);
            let end = self.nodes.len() + 1;
            self.nodes.push(Node {
                name,
                text,
                end,
                offset,
            });
        }
        Ok(node)
    }
}

/// Reads the rows of one file.
pub(super) struct Rows {
    parser: Parser,
    tag: RowTag,
    buffer: Vec<u8>,
}

impl Rows {
    pub fn new(file: TextFile, tag: RowTag, max_size: RecordSize) -> Result<Self> {
        Ok(Self {
            parser: Parser::new(file, max_size)?,
            tag,
            buffer: Vec::new(),
        })
    }

    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let mut block = Block::default();
        let start = self.parser.offset();
        while block.rows.is_empty() || self.parser.offset() - start < BLOCK_BYTES {
            self.parser.start_record();
            let depth = self.parser.depth;
            let element = match self.parser.next(&mut self.buffer)? {
                Event::Start(element) => element,
                Event::Eof => break,
                _ => continue,
            };
            let name = element.name().0;
            if self.tag.matches(name) && self.tag.depth.is_none_or(|of_rows| of_rows == depth) {
                let row = block.open(&element, &self.parser)?;
                block.rows.push(row);
                self.read_content(row, &mut block)?;
            } else if self.tag.depth == Some(depth) {
                let rows = &self.tag.name;
                return Err(self.parser.locate(Error::refused(format!(
                    "here is a {name} among the {rows} elements; set the option rowTag to one of them"
                ))));
            }
        }
        block.bytes = (self.parser.offset() - start) as usize;
        Ok((!block.rows.is_empty()).then_some(block))
    }

    /// Adds all up to the end of the element whose node is `row`.
    fn read_content(&mut self, row: usize, block: &mut Block) -> Result<()> {
        // The texts of the open elements, one after another, and where each one's starts.
        let mut texts = String::new();
        let mut open = vec![(row, 0)];
        while let Some(&(node, text_start)) = open.last() {
            match self.parser.next(&mut self.buffer)? {
                Event::Start(element) => {
                    open.push((block.open(&element, &self.parser)?, texts.len()))
                }
                Event::Text(text) => texts.push_str(&text.xml10_content()),
                Event::CData(text) => texts.push_str(&text.xml10_content()),
                Event::GeneralRef(reference) => self.parser.resolve(reference, &mut texts)?,
                Event::End(_) => {
                    block.nodes[node].text = block.store(&[texts[text_start..].trim_ascii()]);
                    block.nodes[node].end = block.nodes.len();
                    texts.truncate(text_start);
                    open.pop();
                }
                _ => {}
            }
        }
        Ok(())
    }
}
