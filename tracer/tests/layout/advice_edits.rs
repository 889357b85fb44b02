//! Finds code that orders or drops advice. It goes by names: a list of advice is a variable or a
//! field that is called one of `LISTS`.

use syn::visit::{self, Visit};
use syn::{Expr, ExprAssign, ExprMethodCall, Item, Member};

const LISTS: &[&str] = &["advice", "all_advice", "candidates"];
/// How the names of methods start.
const EDITS: &[&str] = &[
    "clear",
    "dedup",
    "drain",
    "extract_if",
    "filter",
    "insert",
    "partition",
    "pop",
    "remove",
    "retain",
    "rev",
    "rotate",
    "skip",
    "sort",
    "splice",
    "split_off",
    "swap",
    "truncate",
];
/// These give the same list in another form.
const VIEWS: &[&str] = &["clone", "cloned", "into_iter", "iter", "iter_mut", "to_vec"];

/// The names of the methods with which `item` edits a list of advice, and `=` for each that it replaces.
pub fn advice_edits(item: &Item) -> Vec<String> {
    let mut edits = Edits(Vec::new());
    edits.visit_item(item);
    edits.0
}

struct Edits(Vec<String>);

fn is_list(expression: &Expr) -> bool {
    let is_named = |name: &syn::Ident| LISTS.iter().any(|list| name == list);
    match expression {
        Expr::Field(field) => matches!(&field.member, Member::Named(name) if is_named(name)),
        Expr::Path(path) => path.path.get_ident().is_some_and(is_named),
        Expr::MethodCall(call) => {
            VIEWS.iter().any(|view| call.method == view) && is_list(&call.receiver)
        }
        Expr::Index(index) => is_list(&index.expr),
        Expr::Paren(inner) => is_list(&inner.expr),
        _ => false,
    }
}

impl Visit<'_> for Edits {
    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        let method = call.method.to_string();
        if is_list(&call.receiver) && EDITS.iter().any(|edit| method.starts_with(edit)) {
            self.0.push(method);
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_assign(&mut self, assignment: &ExprAssign) {
        if is_list(&assignment.left) {
            self.0.push("=".into());
        }
        visit::visit_expr_assign(self, assignment);
    }
}

#[test]
fn each_way_to_edit_advice_is_found() {
    let code = "
        fn edit(diagnosis: &mut Diagnosis) {
            diagnosis.advice.insert(0, new);
            diagnosis.advice[..2].rotate_right(1);
            let kept = (advice.iter()).filter(is_wanted);
            finding.candidates = Vec::new();
            diagnosis.advice.iter().find(is_wanted);
            diagnosis.evidence.clear();
        }";
    let item = syn::parse_str(code).unwrap();
    assert_eq!(
        advice_edits(&item),
        ["insert", "rotate_right", "filter", "="]
    );
}
