//! Every `console` block in the manual is run, and must print what it shows.

use std::{fs, path::Path};

use crate::shell::Shell;

#[test]
fn the_manuals_examples_print_what_they_show() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")])
        .filter(|page| page.extension().is_some_and(|kind| kind == "md"));
    let mut commands = 0;
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let shell = Shell::new();
        shell.output(&format!(
            "mkdir docs; cp -r '{}' docs/",
            root.join("docs/cookbook").display()
        ));
        let blocks = text
            .split("```console")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap());
        for block in blocks {
            for example in block.split("\n$ ").skip(1) {
                let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
                let printed = shell.output(&command.replace("cargo run -q --", "fatwood"));
                assert_eq!(
                    printed.trim_end(),
                    shown.trim_end(),
                    "{command} in {}",
                    page.display()
                );
                commands += 1;
            }
        }
    }
    assert!(commands > 0);
}
