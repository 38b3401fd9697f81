//! The `fatwood` Python package. The binary carries it, so that a host needs nothing but `pyspark`.

use std::{fs, io, path::Path};

/// Lists the modules of the package with their source.
macro_rules! modules {
    ($($name:literal,)*) => {
        [$(($name, include_str!(concat!("../../../../python/fatwood/", $name, ".py"))),)*]
    };
}

const MODULES: &[(&str, &str)] = &modules![
    "__init__",
    "actions",
    "builders",
    "channel",
    "classic",
    "context",
    "conversions",
    "dataframes",
    "evaluation",
    "gateway",
    "handles",
    "launcher",
    "patching",
    "quick",
    "serializers",
    "services",
    "table_functions",
    "worker",
];

/// Writes the package into `folder`, so that `python folder` calls `main` in the module `entry`.
///
/// Python then has that folder on its path, and not the working folder.
pub fn unpack(folder: &Path, entry: &str) -> io::Result<()> {
    let package = folder.join("fatwood");
    fs::create_dir_all(&package)?;
    for (name, source) in MODULES {
        fs::write(package.join(format!("{name}.py")), source)?;
    }
    fs::write(
        folder.join("__main__.py"),
        format!("from fatwood.{entry} import main\n\nmain()\n"),
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_binary_carries_every_module() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/fatwood");
        let names = fs::read_dir(folder).unwrap().filter_map(|entry| {
            let name = entry.unwrap().file_name().into_string().unwrap();
            name.strip_suffix(".py").map(str::to_owned)
        });
        let carried = MODULES.iter().map(|(name, _)| name.to_string());
        assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(carried));
    }
}
