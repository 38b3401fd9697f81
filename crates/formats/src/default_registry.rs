//! The default [`Registry`], which holds the [built-in formats](builtin).
//!
//! This is apart from `builtin`, since a test compiles that outside the crate, where it could not
//! implement `Default` for a registry.

use std::sync::LazyLock;

use crate::{Registry, builtin};

impl Default for Registry {
    fn default() -> Self {
        static BUILT_IN: LazyLock<Registry> = LazyLock::new(|| {
            let mut registry = Registry::empty();
            builtin::register(&mut registry);
            registry.built_in()
        });
        BUILT_IN.clone()
    }
}
