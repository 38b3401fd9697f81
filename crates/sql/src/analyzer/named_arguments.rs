//! Arguments that are given by name, as in `mask(card, digitChar => '#')`.

use fatwood_functions::error::suggest;

use crate::{
    Error, Result,
    parser::{
        self, Quotes,
        ast::{FunctionArg, FunctionArgExpr},
    },
};

/// The built-in functions whose parameters Spark names. One with `=` has that default.
const PARAMETERS: [(&str, &[&str]); 5] = [
    (
        "mask",
        &[
            "str",
            "upperChar='X'",
            "lowerChar='x'",
            "digitChar='n'",
            "otherChar=NULL",
        ],
    ),
    (
        "count_min_sketch",
        &["column", "epsilon", "confidence", "seed"],
    ),
    (
        "explode explode_outer posexplode posexplode_outer",
        &["collection"],
    ),
    ("inline inline_outer", &["input"]),
    ("variant_explode variant_explode_outer", &["input"]),
];

/// The `arguments` of the built-in `function`, without names and in the order of its parameters.
pub(super) fn in_order(function: &str, arguments: &[FunctionArg]) -> Result<Vec<FunctionArg>> {
    let is_named = |argument: &FunctionArg| matches!(argument, FunctionArg::Named { .. });
    let Some(first_named) = arguments.iter().position(is_named) else {
        return Ok(arguments.to_vec());
    };
    let refuse = |why: String| Err(Error::Plan(format!("{function} {why}")));
    let is_listed = |names: &str| names.split(' ').any(|name| name == function);
    let Some((_, parameters)) = PARAMETERS.iter().find(|(names, _)| is_listed(names)) else {
        return refuse("takes its arguments by position, and not by name".into());
    };
    let names = Vec::from_iter(
        parameters
            .iter()
            .filter_map(|parameter| parameter.split('=').next()),
    );

    let mut ordered = Vec::from_iter(arguments[..first_named].iter().cloned().map(Some));
    ordered.resize(parameters.len().max(first_named), None);
    for argument in &arguments[first_named..] {
        let FunctionArg::Named { name, arg, .. } = argument else {
            return refuse("takes no argument without a name after one that has one".into());
        };
        let name = &name.value;
        let Some(position) = names
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name))
        else {
            let suggestion = suggest(name, names.iter().copied());
            return refuse(format!("has no parameter '{name}'{suggestion}"));
        };
        if ordered[position]
            .replace(FunctionArg::Unnamed(arg.clone()))
            .is_some()
        {
            return refuse(format!("is given {name} twice"));
        }
    }

    let mut complete = Vec::new();
    for (argument, parameter) in ordered.into_iter().zip(*parameters) {
        complete.push(match (argument, parameter.split_once('=')) {
            (Some(argument), _) => argument,
            (None, Some((_, default))) => FunctionArg::Unnamed(FunctionArgExpr::Expr(
                parser::expression(default, Quotes::Names)?,
            )),
            (None, None) => return refuse(format!("needs the argument {parameter}")),
        });
    }
    Ok(complete)
}
