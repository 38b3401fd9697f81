//! Formats in a library that is loaded at run time. `include/fatwood_plugin.h` states the
//! interface.
//!
//! Both sides of it are here. [`object`] carries calls across, and holds nearly all the `unsafe`.
//! [`messages`] are what the calls say. The host has a [`Library`], whose formats are [`loaded`].
//! Inside the plugin, [`exported`] serves them, and reads each [`file`] through the host.

mod batches;
mod exported;
mod file;
mod library;
mod loaded;
mod messages;
mod object;

pub use exported::exported;
#[cfg(any(test, feature = "conformance"))]
pub(crate) use exported::serving;
pub use library::Library;
pub use object::Object;

/// The version of the plugin interface. It rises only for a change that an older host could not
/// pass over. Plugins of every earlier version must still load.
pub const ABI_VERSION: u32 = 1;

/// Makes a crate of the type `cdylib` a plugin, which `fatwood --plugin` and
/// [`Registry::load_plugin`] can load.
///
/// It lists the formats to read, those to write, or both. The fields of each are its defaults.
///
/// ```
/// # use fatwood_formats::*;
/// # #[derive(Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # struct Fastq;
/// # impl InputFormat for Fastq {
/// #     const NAME: &str = "fastq";
/// #     fn describe(&self, _: &DescribeRequest) -> Result<Description> { Err(Error::refused("")) }
/// #     fn read(&self, _: &Source, _: &ReadRequest) -> Result<Batches> { Err(Error::refused("")) }
/// # }
/// fatwood_formats::export_plugin!(inputs: [Fastq::default()], outputs: []);
/// ```
///
/// A program can link the same crate, but only one that uses this macro. To allow more, put it
/// behind a Cargo feature.
///
/// [`Registry::load_plugin`]: crate::Registry::load_plugin
#[macro_export]
macro_rules! export_plugin {
    (outputs: [$($output:expr),* $(,)?] $(,)?) => {
        $crate::export_plugin!(inputs: [], outputs: [$($output),*]);
    };
    (inputs: [$($input:expr),* $(,)?] $(, outputs: [$($output:expr),* $(,)?])? $(,)?) => {
        const _: () = {
            #[cfg(panic = "abort")]
            compile_error!(
                "a plugin must unwind, or its panic would end its host; remove panic = \"abort\""
            );

            #[unsafe(no_mangle)]
            extern "C" fn fatwood_plugin_version() -> u32 {
                $crate::internal::ABI_VERSION
            }

            #[unsafe(no_mangle)]
            extern "C" fn fatwood_plugin() -> $crate::internal::Object {
                $crate::internal::exported(|formats| {
                    $(formats.add_input($input);)*
                    $($(formats.add_output($output);)*)?
                })
            }
        };
    };
}
