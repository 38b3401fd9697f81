//! A parsed document, as a list of its nodes in the order in which they are written. As in Spark, a
//! namespace's prefix is only a part of a name, and need not be declared.

use std::{borrow::Cow, iter, ops::Range};

use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_predefined_entity,
    events::{BytesRef, BytesStart, Event},
};

/// Elements lie at most so deep inside each other.
const MAX_DEPTH: usize = 200;

/// A node's position in its document.
pub(super) type NodeId = usize;

/// The node that stands for the whole document.
pub(super) const ROOT: NodeId = 0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Root,
    Element,
    Attribute,
    Text,
    Comment,
    Instruction,
}

pub(super) struct Node {
    pub kind: Kind,
    /// Where the node's name and its value are in the document's `texts`.
    name: Range<usize>,
    value: Range<usize>,
    pub parent: NodeId,
    /// The node after all that this one holds. An element holds its attributes first, and then its content.
    pub end: NodeId,
}

pub(super) struct Document {
    pub nodes: Vec<Node>,
    /// All names and values, one after another.
    texts: String,
}

/// Why a text is not read as a document.
pub(super) enum Fault {
    Malformed(String),
    /// It may be XML, but is of a kind that is not read.
    Refused(String),
}

impl Fault {
    pub fn describe(&self, text: &str) -> String {
        match self {
            Self::Malformed(why) => format!("'{text:.60}' is not XML: {why}"),
            Self::Refused(why) => format!("the XML '{text:.60}' is refused: {why}"),
        }
    }
}

fn malformed(cause: impl ToString) -> Fault {
    Fault::Malformed(cause.to_string())
}

/// A document that is being read.
struct Builder {
    document: Document,
    /// The innermost element that has not ended, or the root.
    open: NodeId,
    depth: usize,
    has_element: bool,
    has_doctype: bool,
    /// Whether the nodes are to be those that XPath sees.
    is_for_paths: bool,
}

impl Document {
    /// Reads a whole document as Java's XPath sees it: attributes are sorted by name, and the declarations of
    /// namespaces are none.
    pub fn for_paths(text: &str) -> Result<Self, Fault> {
        Builder::read(text, true)
    }

    /// Reads a text up to the end of its first element.
    pub fn of_first_element(text: &str) -> Result<Self, Fault> {
        Builder::read(text, false)
    }

    pub fn kind(&self, node: NodeId) -> Kind {
        self.nodes[node].kind
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.texts[self.nodes[node].name.clone()]
    }

    /// A node's name without its prefix.
    pub fn local_name(&self, node: NodeId) -> &str {
        let name = self.name(node);
        name.split_once(':').map_or(name, |(_, local)| local)
    }

    /// The value of a node that holds no others.
    pub fn own_value(&self, node: NodeId) -> Option<&str> {
        let Node { kind, value, .. } = &self.nodes[node];
        (!matches!(kind, Kind::Root | Kind::Element)).then(|| &self.texts[value.clone()])
    }

    /// A node's own value, or else all the text inside it.
    pub fn text(&self, node: NodeId) -> Cow<'_, str> {
        if let Some(value) = self.own_value(node) {
            return value.into();
        }
        let mut pieces = (node + 1..self.nodes[node].end)
            .filter(|&inner| self.kind(inner) == Kind::Text)
            .filter_map(|inner| self.own_value(inner));
        let mut joined = Cow::Borrowed(pieces.next().unwrap_or_default());
        for piece in pieces {
            joined.to_mut().push_str(piece);
        }
        joined
    }

    /// The attributes of a node, and then its children.
    pub fn parts(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let inside = move |part: NodeId| (part < self.nodes[node].end).then_some(part);
        iter::successors(inside(node + 1), move |&part| inside(self.nodes[part].end))
    }

    /// The attributes or the children of a node that are of one `kind`.
    pub fn parts_of_kind(&self, node: NodeId, kind: Kind) -> impl Iterator<Item = NodeId> {
        self.parts(node)
            .filter(move |&part| self.kind(part) == kind)
    }

    pub fn outermost_element(&self) -> NodeId {
        let mut elements = self.parts_of_kind(ROOT, Kind::Element);
        elements.next().expect("a document has an element")
    }
}

impl Builder {
    fn read(text: &str, is_for_paths: bool) -> Result<Document, Fault> {
        let mut builder = Self {
            document: Document {
                nodes: Vec::with_capacity(text.len() / 8),
                texts: String::with_capacity(text.len()),
            },
            open: ROOT,
            depth: 0,
            has_element: false,
            has_doctype: false,
            is_for_paths,
        };
        builder.push(Kind::Root, "", "");
        let mut reader = Reader::from_str(text);
        while is_for_paths || builder.depth > 0 || !builder.has_element {
            match reader.read_event().map_err(malformed)? {
                Event::Start(tag) => builder.start(&tag)?,
                Event::End(_) => builder.end(),
                Event::Empty(tag) => {
                    builder.start(&tag)?;
                    builder.end();
                }
                Event::Text(text) => builder.text(&text.xml10_content())?,
                Event::CData(text) => builder.text(&text.xml10_content())?,
                Event::GeneralRef(reference) => builder.reference(&reference)?,
                Event::Comment(text) if is_for_paths => {
                    builder.push(Kind::Comment, "", &text.xml10_content());
                }
                Event::PI(instruction) if is_for_paths => {
                    let content = instruction.content().trim_start();
                    builder.push(Kind::Instruction, instruction.target(), content);
                }
                Event::DocType(_) => builder.has_doctype = true,
                Event::Comment(_) | Event::PI(_) | Event::Decl(_) => {}
                Event::Eof if builder.depth > 0 => {
                    return Err(malformed("an element does not end"));
                }
                Event::Eof if !builder.has_element => return Err(malformed("it has no element")),
                Event::Eof => break,
            }
        }
        builder.end_open_node();
        Ok(builder.document)
    }

    fn push(&mut self, kind: Kind, name: &str, value: &str) {
        let Document { nodes, texts } = &mut self.document;
        let mut keep = |text: &str| {
            texts.push_str(text);
            texts.len() - text.len()..texts.len()
        };
        nodes.push(Node {
            kind,
            name: keep(name),
            value: keep(value),
            parent: self.open,
            end: nodes.len() + 1,
        });
    }

    fn start(&mut self, tag: &BytesStart) -> Result<(), Fault> {
        if self.depth == 0 && self.has_element {
            return Err(malformed("it has more than one outermost element"));
        }
        if self.depth == MAX_DEPTH {
            return Err(Fault::Refused(format!(
                "its elements nest over {MAX_DEPTH} deep"
            )));
        }
        if !is_name(tag.name().0) {
            return Err(malformed("an element has no valid name"));
        }
        self.push(Kind::Element, tag.name().0, "");
        self.open = self.document.nodes.len() - 1;
        self.depth += 1;
        self.has_element = true;

        let attributes: Result<Vec<_>, _> = tag.attributes().collect();
        let mut attributes = attributes.map_err(malformed)?;
        if self.is_for_paths {
            attributes.retain(|attribute| attribute.key.as_namespace_binding().is_none());
            attributes.sort_by_key(|attribute| attribute.key.0);
        }
        for attribute in attributes {
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            self.push(Kind::Attribute, attribute.key.0, &value.map_err(malformed)?);
        }
        Ok(())
    }

    /// Ends the open element. The reader has checked that there is one.
    fn end(&mut self) {
        self.end_open_node();
        self.depth -= 1;
    }

    fn end_open_node(&mut self) {
        let nodes = &mut self.document.nodes;
        nodes[self.open].end = nodes.len();
        self.open = nodes[self.open].parent;
    }

    /// Adds text, which joins any that is directly before it.
    fn text(&mut self, text: &str) -> Result<(), Fault> {
        if self.depth == 0 && !text.trim_ascii().is_empty() {
            return Err(malformed("it has text outside its elements"));
        }
        let Document { nodes, texts } = &mut self.document;
        match nodes.last_mut() {
            _ if self.depth == 0 || text.is_empty() => {}
            Some(last) if last.kind == Kind::Text && last.parent == self.open => {
                texts.push_str(text);
                last.value.end = texts.len();
            }
            _ => self.push(Kind::Text, "", text),
        }
        Ok(())
    }

    fn reference(&mut self, reference: &BytesRef) -> Result<(), Fault> {
        if let Some(character) = reference.resolve_char_ref().map_err(malformed)? {
            return self.text(character.encode_utf8(&mut [0; 4]));
        }
        match resolve_predefined_entity(reference) {
            Some(text) => self.text(text),
            None if self.has_doctype => Err(Fault::Refused(
                "the entities of a DOCTYPE are not expanded".into(),
            )),
            None => Err(malformed(format!("&{:.20}; is no entity", &**reference))),
        }
    }
}

pub(super) fn may_start_name(character: char) -> bool {
    character.is_alphabetic() || character == '_'
}

pub(super) fn may_continue_name(character: char) -> bool {
    let is_mark = !character.is_ascii() && !character.is_whitespace();
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.') || is_mark
}

/// Whether an element or an attribute can have this name.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(may_start_name)
        && text
            .chars()
            .all(|character| may_continue_name(character) || character == ':')
}
