//! The modules of the three largest crates depend one way, as the crates themselves do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// By top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn source_of(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| source_of(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return String::new();
    }
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|it| !it.is_empty())
}

/// The first name of each path that follows `crate::`.
fn roots(after: &str) -> Vec<&str> {
    match after.strip_prefix('{') {
        Some(list) => {
            list[..list.find(';').unwrap()].split(',').filter_map(|it| words(it).next()).collect()
        }
        None => words(after).take(1).collect(),
    }
}

fn imports(name: &str) -> Imports {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
    let mut sources = BTreeMap::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        sources.insert(path.file_stem().unwrap().to_str().unwrap().to_owned(), source_of(&path));
    }
    // A name that the crate exports counts as the module that it comes from.
    let root = sources.remove("lib").unwrap();
    let mut homes: BTreeMap<_, _> = sources.keys().map(|it| (it.as_str(), it.as_str())).collect();
    for export in root.split("pub use ").skip(1) {
        let mut names = words(&export[..export.find(';').unwrap()]);
        let module = names.next().unwrap();
        homes.extend(names.map(|name| (name, module)).filter(|_| sources.contains_key(module)));
    }
    let named = |module: &String| {
        let paths = sources[module].split("crate::").skip(1).flat_map(roots);
        let others = paths.filter_map(|name| homes.get(name)).filter(|it| *it != module);
        (module.clone(), others.map(|it| it.to_string()).collect())
    };
    sources.keys().map(named).collect()
}

/// What is left after taking away, again and again, the modules that need no other.
fn knot(mut imports: Imports) -> Imports {
    while let Some((free, _)) = imports.iter().find(|(_, needed)| needed.is_empty()) {
        let free = free.clone();
        imports.remove(&free);
        imports.values_mut().for_each(|needed| _ = needed.remove(&free));
    }
    imports
}

#[test]
fn no_modules_import_each_other() {
    for name in ["database", "session", "server"] {
        let imports = imports(name);
        assert!(imports.values().any(|needed| needed.len() > 1), "{name} was not understood");
        assert_eq!(knot(imports), Imports::new(), "in {name}");
    }
}
