//! Reads a crate into its modules: what each defines, imports and mentions.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// The segments of a path.
pub(crate) type Path = Vec<String>;

/// Each module by its path from the crate's root. Modules and items under `#[cfg(test)]` are left out.
pub(crate) type Modules = BTreeMap<Path, Module>;

#[derive(Default)]
pub(crate) struct Module {
    /// Relative to `src`. An inline module has its parent's.
    pub(crate) file: String,
    pub(crate) defined: BTreeSet<String>,
    /// By the name that each brings into scope.
    pub(crate) imports: BTreeMap<String, Path>,
    pub(crate) globs: Vec<Path>,
    /// The paths in its code and in its private imports.
    pub(crate) used: BTreeSet<Path>,
    pub(crate) re_exported: BTreeSet<Path>,
}

/// Gives the text of a file under `src`.
pub(crate) type Files<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn read(files: Files<'_>) -> Modules {
    let mut modules = Modules::new();
    read_file(files, &["lib.rs".to_owned()], Path::new(), &mut modules);
    modules
}

fn read_file(files: Files<'_>, candidates: &[String], at: Path, modules: &mut Modules) {
    let found = candidates.iter().find_map(|file| Some((file, files(file)?)));
    let (file, text) = found.unwrap_or_else(|| panic!("none of {candidates:?} exists"));
    let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
    read_items(files, file, &syntax.items, at, modules);
}

fn read_items(files: Files<'_>, file: &str, items: &[Item], at: Path, modules: &mut Modules) {
    let mut module = Module { file: file.to_owned(), ..Module::default() };
    for item in items {
        let (attributes, name) = outline(item);
        if attributes.iter().any(is_cfg_test) {
            continue;
        }
        if let Item::Mod(child) = item {
            let at = [&at[..], &[child.ident.to_string()]].concat();
            let stem = at.join("/");
            match &child.content {
                Some((_, items)) => read_items(files, file, items, at, modules),
                None => read_file(files, &[format!("{stem}.rs"), format!("{stem}/mod.rs")], at, modules),
            }
        } else {
            module.defined.extend(name.map(ToString::to_string));
            module.visit_item(item);
        }
    }
    modules.insert(at, module);
}

fn outline(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
}

impl Module {
    fn import(&mut self, mut path: Path, tree: &UseTree, is_re_export: bool) {
        let (item, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_re_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(path.clone(), tree, is_re_export));
            }
            UseTree::Glob(_) => {
                self.globs.push(path.clone());
                // So that it means the module, and not a function of the same name.
                path.push("self".to_owned());
                (None, None)
            }
            UseTree::Name(leaf) if leaf.ident == "self" => (None, path.last().cloned()),
            UseTree::Name(leaf) => (Some(&leaf.ident), Some(leaf.ident.to_string())),
            UseTree::Rename(leaf) => (Some(&leaf.ident), Some(leaf.rename.to_string())),
        };
        path.extend(item.map(ToString::to_string));
        self.imports.extend(name.map(|name| (name, path.clone())));
        if is_re_export { &mut self.re_exported } else { &mut self.used }.insert(path);
    }

    /// A macro's tokens have no grammar, so every `a::b` among them counts, unless it starts with a `$`.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut path, mut colons, mut prefix) = (Path::new(), 0, String::new());
        for token in tokens {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => colons += 1,
                TokenTree::Ident(name) if colons == 2 => {
                    path.push(name.to_string());
                    colons = 0;
                }
                token => {
                    self.used.insert(std::mem::take(&mut path));
                    match &token {
                        TokenTree::Ident(name) => path.push(format!("{prefix}{name}")),
                        TokenTree::Group(group) => self.scan(group.stream()),
                        _ => {}
                    }
                    // A variable of the macro or a field is no item. With its sign in front, it resolves to nothing.
                    prefix = match token {
                        TokenTree::Punct(sign) if matches!(sign.as_char(), '$' | '.') => sign.to_string(),
                        _ => String::new(),
                    };
                    colons = 0;
                }
            }
        }
        self.used.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Path::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.used.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_visibility(&mut self, _: &Visibility) {}
}
