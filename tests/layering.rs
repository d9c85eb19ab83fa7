//! Imports go one way: down the rows of folders, and in no circle within a folder.
//!
//! A path imports the deepest file that it names. So an item that a `mod.rs` defines or re-exports
//! counts as that `mod.rs`, and `mod x;` alone imports nothing. Test code is exempt.

use std::{collections::BTreeSet, fs, path::Path};

use syn::{
    Attribute, ImplItem, Item, UseTree,
    buffer::{Cursor, TokenBuffer},
    visit::{self, Visit},
};

/// Each folder imports only from the rows before its own.
const ROWS: [&[&str]; 9] = [
    &["support"],
    &["value"],
    &["api"],
    &["model"],
    &["reconcile"],
    &["kubernetes", "source"],
    &["controller", "monitor", "join"],
    &["simulate"],
    &["cli"],
];

/// From the crate's root, which is the empty one.
type Module = Vec<String>;

struct Reader<'a> {
    source: &'a dyn Fn(&Module) -> String,
    module: Module,
    files: BTreeSet<Module>,
    /// Each path, with the module that it stands in.
    paths: Vec<(Module, Vec<String>)>,
}

impl Reader<'_> {
    fn read_file(&mut self) {
        self.files.insert(self.module.clone());
        self.visit_file(&syn::parse_file(&(self.source)(&self.module)).unwrap());
    }

    fn note(&mut self, path: Vec<String>) {
        self.paths.push((self.module.clone(), path));
    }

    fn note_use(&mut self, before: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [before, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.note_use(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.note_use(before, it)),
            UseTree::Name(name) => self.note(with(&name.ident)),
            UseTree::Rename(rename) => self.note(with(&rename.ident)),
            UseTree::Glob(_) => self.note(before.to_vec()),
        }
    }

    /// A macro's arguments have no grammar, so this takes whatever looks like a path.
    fn note_tokens(&mut self, mut cursor: Cursor<'_>) {
        while let Some((_, mut next)) = cursor.token_tree() {
            if let Some((inside, ..)) = cursor.any_group() {
                self.note_tokens(inside);
            }
            let (mut path, mut rest) = (Vec::new(), Some(cursor));
            while let Some((name, after)) = rest.and_then(Cursor::ident) {
                path.push(name.to_string());
                (next, rest) = (after, after_colon(after).and_then(after_colon));
            }
            if path.len() > 1 {
                self.note(path);
            }
            cursor = next;
        }
    }

    fn file_of(&self, path: &[String]) -> Module {
        let mut prefixes = (0..=path.len()).rev().map(|length| &path[..length]);
        prefixes.find(|prefix| self.files.contains(*prefix)).unwrap().to_vec()
    }
}

fn after_colon(cursor: Cursor<'_>) -> Option<Cursor<'_>> {
    cursor.punct().filter(|(mark, _)| mark.as_char() == ':').map(|(_, after)| after)
}

fn is_test(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|cfg| cfg.parse_args::<syn::Ident>().is_ok_and(|name| name == "test"))
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(syn::ItemMod { attrs, .. })
            | Item::Use(syn::ItemUse { attrs, .. })
            | Item::Fn(syn::ItemFn { attrs, .. })
            | Item::Impl(syn::ItemImpl { attrs, .. })
            | Item::Const(syn::ItemConst { attrs, .. })
            | Item::Struct(syn::ItemStruct { attrs, .. })
                if is_test(attrs) => {}
            Item::Mod(module) => {
                self.module.push(module.ident.to_string());
                match module.content {
                    Some(_) => visit::visit_item_mod(self, module),
                    None => self.read_file(),
                }
                self.module.pop();
            }
            Item::Use(import) => self.note_use(&[], &import.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_test(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 && path.leading_colon.is_none() {
            self.note(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.note_tokens(TokenBuffer::new2(call.tokens.clone()).begin());
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// Between two entries of the nearest folder that holds both files. A subfolder is one entry.
fn imports(source: &dyn Fn(&Module) -> String) -> BTreeSet<(Module, Module)> {
    let mut reader = Reader { source, module: vec![], files: BTreeSet::new(), paths: vec![] };
    reader.read_file();
    let import = |(module, path): &(Module, Vec<String>)| {
        let mut named = module.clone();
        for segment in path {
            match &**segment {
                "crate" => named.clear(),
                "super" => drop(named.pop()),
                "self" => {}
                _ => named.push(segment.clone()),
            }
        }
        let (mut from, mut to) = (reader.file_of(module), reader.file_of(&named));
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        from.truncate(shared + 1);
        to.truncate(shared + 1);
        (from, to)
    };
    reader.paths.iter().map(import).filter(|(from, to)| from != to).collect()
}

fn violations(source: &dyn Fn(&Module) -> String) -> Vec<String> {
    let imports = imports(source);
    let leads = |from: &Module, to: &Module| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![from]);
        while let Some(module) = open.pop() {
            let next = imports.iter().filter(|(it, next)| it == module && seen.insert(next));
            open.extend(next.map(|(_, next)| next));
        }
        seen.contains(to)
    };
    let row = |name: &str| ROWS.iter().position(|row| row.contains(&name));
    let judge = |(from, to): &(Module, Module)| {
        let fault = match (&from[..], &to[..]) {
            ([_], []) => "which is lib.rs",
            ([], [to]) if row(to).is_none() => "which is in no row",
            ([from], [to]) if row(to).is_none() || row(to) >= row(from) => "against the rows",
            _ if from.len().max(to.len()) > 1 && leads(to, from) => "in a cycle",
            _ => return None,
        };
        Some(format!("src/{} imports src/{}, {fault}", from.join("/"), to.join("/")))
    };
    imports.iter().filter_map(judge).collect()
}

#[test]
fn the_source_imports_one_way() {
    let source = |module: &Module| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.join("/"));
        let files = [path.join("lib.rs"), path.join("mod.rs"), path.with_extension("rs")];
        files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap()
    };
    assert!(imports(&source).contains(&(vec!["reconcile".into()], vec!["model".into()])));
    let violations = violations(&source);
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn each_way_of_breaking_the_rule_is_found() {
    let cycle =
        ["src/value imports src/value/a, in a cycle", "src/value/a imports src/value, in a cycle"];
    let siblings = [
        "src/value/a imports src/value/b, in a cycle",
        "src/value/b imports src/value/a, in a cycle",
    ];
    for (a, expected) in [
        ("use crate::support::X; pub(super) fn f() {}", &[][..]),
        ("#[cfg(test)] mod tests { use crate::cli::X; }", &[]),
        ("use super::X;", &cycle),
        ("use crate::value::{self};", &cycle),
        ("mod inner { fn f(_: super::super::X) {} }", &cycle),
        ("use super::b::inner::X;", &siblings),
        ("fn f() { println!(\"{}\", (1, crate::value::b::X)); }", &siblings),
        ("fn f() { crate::cli::run(); }", &["src/value imports src/cli, against the rows"]),
        ("use crate::main;", &["src/value imports src/, which is lib.rs"]),
    ] {
        let source = |module: &Module| {
            String::from(match &*module.join("/") {
                "" => "mod support; mod value; mod cli; pub use cli::main;",
                "value" => "mod a; mod b; pub use a::X;",
                "value/a" => a,
                "value/b" => "mod inner;",
                "value/b/inner" => "use crate::value::a::X;",
                _ => "",
            })
        };
        assert_eq!(violations(&source), expected, "{a}");
    }
}
