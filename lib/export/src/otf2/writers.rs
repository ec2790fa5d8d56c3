//! Safe methods for the library's writers of events and of definitions.

use std::ffi::CString;
use std::ptr::null_mut;

use indexmap::IndexSet;

use super::library::{Handle, Library, with_functions};

pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("no zero is left")
}

/// Writes the events of one location.
pub struct EventWriter<'a> {
    pub(super) library: &'a Library,
    pub(super) writer: Handle,
    pub(super) attributes: Handle,
    pub(super) has_attributes: bool,
    pub(super) count: u64,
    pub(super) now_ns: u64,
}

impl<'a> EventWriter<'a> {
    /// The library refuses a time that runs backward.
    #[inline]
    fn next_event(&mut self, ns: u64) -> (&'a Library, Handle, Handle, u64) {
        (self.count, self.now_ns) = (self.count + 1, self.now_ns.max(ns));
        let attributes = if std::mem::take(&mut self.has_attributes) { self.attributes } else { null_mut() };
        (self.library, self.writer, attributes, self.now_ns)
    }

    /// Gives the next event an attribute.
    pub fn with_number(&mut self, attribute: u32, value: u64) -> anyhow::Result<()> {
        self.has_attributes = true;
        // SAFETY: the list lives as long as `self`.
        self.library
            .check(unsafe { (self.library.AttributeList_AddUint64)(self.attributes, attribute, value) })
    }

    pub fn with_source_line(&mut self, attribute: u32, line: u32) -> anyhow::Result<()> {
        self.has_attributes = true;
        let add = self.library.AttributeList_AddSourceCodeLocationRef;
        // SAFETY: the list lives as long as `self`.
        self.library.check(unsafe { add(self.attributes, attribute, line) })
    }
}

pub struct DefinitionWriter<'a> {
    pub(super) library: &'a Library,
    pub(super) writer: Handle,
    pub(super) texts: IndexSet<CString>,
}

impl DefinitionWriter<'_> {
    /// Defines the text unless it has been, and returns its number.
    pub fn text(&mut self, text: &str) -> anyhow::Result<u32> {
        // A definition must fit in a chunk.
        let text = c_text(&text.chars().take(16_000).collect::<String>());
        let (index, is_new) = self.texts.insert_full(text);
        let (id, new) = (index as u32, &self.texts[index]);
        if is_new {
            // SAFETY: the writer lives as long as `self`, and the library copies the text.
            let code = unsafe { (self.library.GlobalDefWriter_WriteString)(self.writer, id, new.as_ptr()) };
            self.library.check(code)?;
        }
        Ok(id)
    }

    pub fn group(&mut self, id: u32, kind: u8, paradigm: u8, members: &[u64]) -> anyhow::Result<()> {
        let (name, write) = (self.text("")?, self.library.GlobalDefWriter_WriteGroup);
        // SAFETY: the writer lives as long as `self`, and the count is that of the slice.
        let code = unsafe {
            write(self.writer, id, name, kind, paradigm, 0, members.len() as u32, members.as_ptr())
        };
        self.library.check(code)
    }
}

/// The functions that take only numbers need nothing but a method each.
macro_rules! methods {
    (
        raw $raw:tt
        events { $($event:ident as $event_method:ident($($event_argument:ident: $event_type:ty),*);)* }
        definitions { $($definition:ident as $definition_method:ident($($argument:ident: $type:ty),*);)* }
    ) => {
        #[allow(clippy::too_many_arguments)]
        impl EventWriter<'_> {$(
            #[inline]
            pub fn $event_method(&mut self, ns: u64, $($event_argument: $event_type),*) -> anyhow::Result<()> {
                let (library, writer, attributes, ns) = self.next_event(ns);
                // SAFETY: the writer and the list live as long as `self`, and the rest are numbers.
                library.check(unsafe { (library.$event)(writer, attributes, ns, $($event_argument),*) })
            }
        )*}

        #[allow(clippy::too_many_arguments)]
        impl DefinitionWriter<'_> {$(
            pub fn $definition_method(&mut self, $($argument: $type),*) -> anyhow::Result<()> {
                // SAFETY: the writer lives as long as `self`, and the rest are numbers.
                self.library.check(unsafe { (self.library.$definition)(self.writer, $($argument),*) })
            }
        )*}
    };
}
with_functions!(methods);
