//! Reads the source, and works out which file uses which. Tests are left out, since a test may use
//! anything. A `pub use` only passes a name on, so it is no use by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// The names of a module from the crate's root, or those of another crate's item.
pub type Path = Vec<String>;

pub struct Modules(BTreeMap<Path, Module>);

#[derive(Default)]
struct Module {
    children: BTreeSet<String>,
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in, and its path as written.
    imported: BTreeMap<String, Path>,
    globs: Vec<Path>,
    /// Every path in its code and its private imports, as written.
    mentioned: Vec<Path>,
    items: Vec<Item>,
}

impl Modules {
    /// `folder` has the crate's `main.rs`, and is named from the workspace's root.
    pub fn read(folder: &str) -> Self {
        let source = PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name(folder);
        let (mut modules, mut to_read) = (BTreeMap::new(), vec![Path::new()]);
        while let Some(path) = to_read.pop() {
            let stem = source.join(path.join("/"));
            let files = [
                stem.with_extension("rs"),
                stem.join("mod.rs"),
                stem.join("main.rs"),
            ];
            let text = files.iter().find_map(|file| fs::read_to_string(file).ok());
            let text = text.unwrap_or_else(|| panic!("no file has the module {path:?}"));
            let mut module = Module::default();
            let file = syn::parse_file(&text).expect("valid Rust");
            module.visit_file(&file);
            module.items = file.items;
            to_read.extend(module.children.iter().map(|child| joined(&path, child)));
            modules.insert(path, module);
        }
        Self(modules)
    }

    /// Each module's code, less its tests.
    pub fn items(&self) -> impl Iterator<Item = (&Path, &Item)> {
        let all = self.0.iter();
        let all = all.flat_map(|(path, module)| module.items.iter().map(move |item| (path, item)));
        all.filter(|(_, item)| !matches!(item, Item::Mod(module) if is_for_tests(&module.attrs)))
    }

    /// For each module, the other modules and the items of other crates that it uses.
    pub fn uses(&self) -> BTreeMap<Path, BTreeSet<Path>> {
        let uses_of = |(path, module): (&Path, &Module)| {
            let used = module
                .mentioned
                .iter()
                .filter_map(|written| self.resolve(path, written));
            let others = used.filter(|(used, is_item)| *is_item && used != path);
            (path.clone(), others.map(|(used, _)| used).collect())
        };
        self.0.iter().map(uses_of).collect()
    }

    /// Where `written` leads from inside `module`, and whether it names an item there and not
    /// merely a module. `None` for a local variable, or a name from the prelude.
    fn resolve(&self, module: &Path, written: &[String]) -> Option<(Path, bool)> {
        let Some((first, rest)) = written.split_first() else {
            return Some((module.clone(), false));
        };
        let here = &self.0[module];
        match first.as_str() {
            "crate" => self.resolve(&Path::new(), rest),
            "self" => self.resolve(module, rest),
            "super" => self.resolve(&module[..module.len() - 1].to_vec(), rest),
            // A function may have the name of its module, and be passed on under that.
            name if here.children.contains(name)
                && !(rest.is_empty() && here.imported.contains_key(name)) =>
            {
                self.resolve(&joined(module, name), rest)
            }
            name if here.defined.contains(name) => Some((module.clone(), true)),
            name => match here.imported.get(name).filter(|path| path[0] != name) {
                Some(path) => self.resolve(module, &[path, rest].concat()),
                None => self
                    .through_globs(module, written)
                    .or_else(|| (!rest.is_empty()).then(|| (written.to_vec(), true))),
            },
        }
    }

    fn through_globs(&self, module: &Path, written: &[String]) -> Option<(Path, bool)> {
        let is_own = |glob: &&Path| ["crate", "self", "super"].contains(&glob[0].as_str());
        self.0[module].globs.iter().filter(is_own).find_map(|glob| {
            let (source, _) = self.resolve(module, glob)?;
            self.0[&source]
                .defined
                .contains(&written[0])
                .then_some((source, true))
        })
    }
}

fn joined(path: &[String], name: &str) -> Path {
    [path, &[name.into()]].concat()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        let list = attribute.meta.require_list();
        list.is_ok_and(|list| list.path.is_ident("cfg") && list.tokens.to_string().contains("test"))
    })
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        let (original, name) = match tree {
            UseTree::Path(path) => {
                return self.import(
                    &joined(prefix, &path.ident.to_string()),
                    &path.tree,
                    is_private,
                );
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.import(prefix, item, is_private));
            }
            UseTree::Glob(_) => return self.globs.push(prefix.into()),
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(rename) => (rename.ident.to_string(), Some(rename.rename.to_string())),
        };
        let path = if original == "self" {
            prefix.into()
        } else {
            joined(prefix, &original)
        };
        if is_private {
            self.mentioned.push(path.clone());
        }
        self.imported
            .insert(name.unwrap_or_else(|| path[path.len() - 1].clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => return,
            // A file that is borrowed from another crate's tests can't import from this one.
            Item::Mod(module) if module.attrs.iter().any(|it| it.path().is_ident("path")) => return,
            Item::Mod(module) if module.content.is_none() => {
                self.children.insert(module.ident.to_string());
                return;
            }
            // Its `use super::…` would be taken for this file's own.
            Item::Mod(module) => {
                self.defined.insert(module.ident.to_string());
                return;
            }
            Item::Use(import) if is_for_tests(&import.attrs) => return,
            Item::Use(import) => {
                return self.import(
                    &[],
                    &import.tree,
                    matches!(import.vis, Visibility::Inherited),
                );
            }
            Item::Const(item) => Some(item.ident.to_string()),
            Item::Enum(item) => Some(item.ident.to_string()),
            Item::Fn(item) => Some(item.sig.ident.to_string()),
            Item::Static(item) => Some(item.ident.to_string()),
            Item::Struct(item) => Some(item.ident.to_string()),
            Item::Trait(item) => Some(item.ident.to_string()),
            Item::Type(item) => Some(item.ident.to_string()),
            // `macro_rules!` has its name outside, and `open_enum!` has it first inside.
            Item::Macro(item) => item.ident.as_ref().map(ToString::to_string).or_else(|| {
                let mut words = item
                    .mac
                    .tokens
                    .clone()
                    .into_iter()
                    .map(|token| token.to_string());
                words.find(|word| word.starts_with(char::is_uppercase))
            }),
            _ => None,
        };
        self.defined.extend(name);
        visit::visit_item(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string());
        self.mentioned.push(names.collect());
        visit::visit_path(self, path);
    }

    /// The `super` of `pub(super)` is no use of the parent.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
