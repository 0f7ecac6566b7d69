//! [`Packet`]: XMP's properties, read from RDF and written as it. Editors choose their own prefixes, and write a simple
//! value as an attribute or as an element; none of that is kept apart here.

use std::{collections::BTreeMap, fmt::Write, thread};

use roxmltree::{Document, Node, ParsingOptions};

pub const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
const XML: &str = "http://www.w3.org/XML/1998/namespace";

/// An editor's history with many masks has a few thousand elements, about ten deep.
const MAX_TAGS: usize = 200_000;
const MAX_DEPTH: usize = 64;

/// The parser calls itself for each level of nesting, so it gets a stack that holds as many levels as there are tags.
const STACK_BYTES_A_TAG: usize = 4096;
const BASE_STACK_BYTES: usize = 1 << 20;

/// A namespace, and a name in it.
pub type Key<'a> = (&'a str, &'a str);

#[derive(Clone, Debug)]
pub struct Name {
    pub namespace: String,
    pub local: String,
    /// What its file called the namespace. Some readers go by that.
    prefix: String,
}

/// A property, a field of a structure, or an array or one of its items. It has either children or text.
#[derive(Clone, Debug)]
pub struct Element {
    pub name: Name,
    pub attributes: Vec<(Name, String)>,
    pub children: Vec<Element>,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct Packet {
    properties: BTreeMap<(String, String), Element>,
}

impl Name {
    pub fn key(&self) -> Key<'_> {
        (&self.namespace, &self.local)
    }

    fn read(node: Node, namespace: Option<&str>, local: &str) -> Self {
        let prefix = namespace.and_then(|namespace| node.lookup_prefix(namespace)).unwrap_or("ns");
        Self { namespace: namespace.unwrap_or_default().into(), local: local.into(), prefix: prefix.into() }
    }
}

impl Element {
    fn simple(name: Name, text: String) -> Self {
        Self { name, attributes: Vec::new(), children: Vec::new(), text }
    }

    fn read(node: Node, depth: usize) -> Result<Self, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested over {MAX_DEPTH} deep"));
        }
        let name = Name::read(node, node.tag_name().namespace(), node.tag_name().name());
        let attributes = node.attributes().map(|it| (Name::read(node, it.namespace(), it.name()), it.value().into()));
        let children = node.children().filter(Node::is_element).map(|child| Self::read(child, depth + 1));
        let children = children.collect::<Result<Vec<_>, _>>()?;
        let texts = node.children().filter(|child| children.is_empty() && child.is_text());
        let text = texts.filter_map(|child| child.text()).collect();
        Ok(Self { name, attributes: attributes.collect(), children, text })
    }

    /// The items, if this is an array.
    pub fn items(&self) -> &[Self] {
        self.children.first().map_or(&[], |array| &array.children)
    }

    /// The text of a field, if this is a structure, in any of the three ways that RDF has of writing one.
    pub fn field(&mut self, key: Key) -> Option<&mut String> {
        if let Some((_, text)) = self.attributes.iter_mut().find(|(name, _)| name.key() == key) {
            return Some(text);
        }
        self.children.iter_mut().find_map(|child| match child.name.key() {
            (RDF, "Description") => child.field(key),
            found => (found == key).then_some(&mut child.text),
        })
    }

    fn is_simple(&self) -> bool {
        self.attributes.is_empty() && self.children.is_empty()
    }

    fn write(&self, depth: usize, prefixes: &mut Prefixes, out: &mut String) {
        let name = prefixes.qualified(&self.name);
        _ = write!(out, "{:depth$}<{name}", "");
        for (name, text) in &self.attributes {
            _ = write!(out, " {}=\"{}\"", prefixes.qualified(name), escaped(text));
        }
        if !self.children.is_empty() {
            out.push_str(">\n");
            self.children.iter().for_each(|child| child.write(depth + 1, prefixes, out));
            _ = writeln!(out, "{:depth$}</{name}>", "");
        } else if self.text.is_empty() {
            out.push_str("/>\n");
        } else {
            _ = writeln!(out, ">{}</{name}>", escaped(&self.text));
        }
    }
}

impl Packet {
    /// The error says what is wrong. A packet of padding alone is empty.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_matches(|letter: char| letter.is_whitespace() || ['\0', '\u{feff}'].contains(&letter));
        let tags = text.matches('<').count();
        if text.is_empty() {
            return Ok(Self::default());
        } else if tags > MAX_TAGS {
            return Err(format!("it has {tags} tags, and the limit is {MAX_TAGS}"));
        }
        thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(BASE_STACK_BYTES + tags * STACK_BYTES_A_TAG);
            let parser = parser.spawn_scoped(scope, || Self::read(text)).map_err(|error| error.to_string())?;
            parser.join().unwrap_or_else(|_| Err("its parser gave up".into()))
        })
    }

    fn read(text: &str) -> Result<Self, String> {
        let document = Document::parse_with_options(text, ParsingOptions::default()).map_err(|it| it.to_string())?;
        let rdf = document.descendants().find(|node| node.has_tag_name((RDF, "RDF"))).ok_or("it holds no XMP")?;
        let mut packet = Self::default();
        for description in Element::read(rdf, 0)?.children {
            let simple = description.attributes.into_iter().map(|(name, text)| Element::simple(name, text));
            let properties = simple.chain(description.children);
            properties.filter(|it| !["", RDF, XML].contains(&&*it.name.namespace)).for_each(|it| packet.insert(it));
        }
        Ok(packet)
    }

    fn insert(&mut self, property: Element) {
        self.properties.insert((property.name.namespace.clone(), property.name.local.clone()), property);
    }

    pub fn get(&self, (namespace, local): Key) -> Option<&Element> {
        self.properties.get(&(namespace.into(), local.into()))
    }

    pub fn get_mut(&mut self, (namespace, local): Key) -> Option<&mut Element> {
        self.properties.get_mut(&(namespace.into(), local.into()))
    }

    /// A simple property, without the spaces around it.
    pub fn text(&self, key: Key) -> Option<&str> {
        Some(self.get(key)?.text.trim())
    }

    pub fn set(&mut self, prefix: &str, (namespace, local): Key, text: &str) {
        let name = Name { namespace: namespace.into(), local: local.into(), prefix: prefix.into() };
        self.insert(Element::simple(name, text.into()));
    }

    pub fn retain(&mut self, keep: impl Fn(Key) -> bool) {
        self.properties.retain(|_, property| keep(property.name.key()));
    }

    /// Takes every property of `newer`, in place of its own of that name.
    pub fn update(&mut self, newer: Self) {
        self.properties.extend(newer.properties);
    }

    pub fn is_empty(&self) -> bool {
        self.properties.is_empty()
    }

    /// The element `x:xmpmeta`, which a sidecar and an embedded packet each wrap in their own way.
    pub fn to_xml(&self) -> String {
        let (mut prefixes, mut attributes, mut elements) = (Prefixes::new(), String::new(), String::new());
        for property in self.properties.values() {
            if property.is_simple() {
                _ = write!(attributes, "\n   {}=\"{}\"", prefixes.qualified(&property.name), escaped(&property.text));
            } else {
                property.write(3, &mut prefixes, &mut elements);
            }
        }
        let declared = prefixes.0.iter().filter(|(namespace, _)| ![RDF, XML].contains(&namespace.as_str()));
        let declared: String =
            declared.map(|(namespace, prefix)| format!("\n    xmlns:{prefix}=\"{}\"", escaped(namespace))).collect();
        format!(
            "<x:xmpmeta xmlns:x=\"adobe:ns:meta/\">\n <rdf:RDF xmlns:rdf=\"{RDF}\">\n  \
             <rdf:Description rdf:about=\"\"{declared}{attributes}>\n{elements}  </rdf:Description>\n \
             </rdf:RDF>\n</x:xmpmeta>\n"
        )
    }
}

/// A prefix for each namespace. Two files may have used the same one for different namespaces.
struct Prefixes(BTreeMap<String, String>);

impl Prefixes {
    fn new() -> Self {
        Self([(RDF, "rdf"), (XML, "xml")].map(|(namespace, prefix)| (namespace.into(), prefix.into())).into())
    }

    fn qualified(&mut self, name: &Name) -> String {
        if name.namespace.is_empty() {
            return name.local.clone();
        }
        if !self.0.contains_key(&name.namespace) {
            let mut prefix = name.prefix.clone();
            while self.0.values().any(|taken| *taken == prefix) {
                _ = write!(prefix, "{}", self.0.len());
            }
            self.0.insert(name.namespace.clone(), prefix);
        }
        format!("{}:{}", self.0[&name.namespace], name.local)
    }
}

/// A reader would turn a plain line break or tab in an attribute into a space.
fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            '\t' | '\n' | '\r' => _ = write!(out, "&#x{:X};", u32::from(letter)),
            _ => out.push(letter),
        }
    }
    out
}
