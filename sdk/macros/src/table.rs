//! Reads tokens that are written like TOML's inline tables.

use serde_json::{Map, Value};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Error, Ident, Lit, LitStr, Result, Token, braced, bracketed, token};

/// `key = value, …`
pub fn entries(input: ParseStream<'_>) -> Result<Map<String, Value>> {
    let mut table = Map::new();
    while !input.is_empty() {
        let span = input.span();
        let key = match input.parse::<Option<LitStr>>()? {
            Some(text) => text.value(),
            None => Ident::parse_any(input)?.unraw().to_string(),
        };
        input.parse::<Token![=]>()?;
        if table.insert(key.clone(), value(input)?).is_some() {
            return Err(Error::new(span, format!("`{key}` is given twice")));
        }
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(table)
}

fn value(input: ParseStream<'_>) -> Result<Value> {
    let inner;
    if input.peek(token::Brace) {
        braced!(inner in input);
        return entries(&inner).map(Value::from);
    }
    if input.peek(token::Bracket) {
        bracketed!(inner in input);
        return Ok(inner.parse_terminated(value, Token![,])?.into_iter().collect());
    }
    match input.parse()? {
        Lit::Str(text) => Ok(text.value().into()),
        Lit::Bool(flag) => Ok(flag.value.into()),
        Lit::Int(number) => Ok(number.base10_parse::<i64>()?.into()),
        Lit::Float(number) => Ok(number.base10_parse::<f64>()?.into()),
        other => Err(Error::new(other.span(), "expected a string, a number, a boolean, `[…]` or `{…}`")),
    }
}
