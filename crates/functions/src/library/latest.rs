//! What a kernel makes of an argument that is nearly always the same in every row, such as a pattern.

/// The text that was last asked for, with what was made of it.
pub(super) struct Latest<T> {
    text: String,
    /// Where that text lies, and how long it is. The texts of one call neither move nor change, so the
    /// same place holds the same text.
    place: (usize, usize),
    made: Option<T>,
}

impl<T> Latest<T> {
    /// It must serve only one call, and only texts that are among that call's arguments.
    pub fn new() -> Self {
        Self {
            text: String::new(),
            place: (0, 0),
            made: None,
        }
    }

    /// What `make` gives for `text`. It is called only if the text differs from the one before.
    #[inline]
    pub fn get(&mut self, text: &str, make: impl FnOnce(&str) -> T) -> &T {
        let place = (text.as_ptr().addr(), text.len());
        if place != self.place {
            self.place = place;
            if text != self.text {
                text.clone_into(&mut self.text);
                self.made = None;
            }
        }
        self.made.get_or_insert_with(|| make(text))
    }
}
