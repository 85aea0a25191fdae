//! The `#[step]` attribute of `stepwell-sdk`.

mod table;

use proc_macro2::{Literal, TokenStream};
use quote::quote;
use serde_json::{Map, Value};
use syn::parse::Parser;
use syn::{Error, Expr, ExprLit, ItemFn, Lit};

/// Exports a `fn(In) -> Result<Out, Error>` as this component's step. Use it once in a crate.
///
/// `In` is read from the step's JSON input, and `Out` becomes its JSON output. An input that does not fit
/// `In` fails the step with the code `input-invalid`, and is not retried.
///
/// The module's manifest takes its description from the function's doc comment, and what the step asks for
/// from `grants = { … }`, which is written as in a plan. `stepwell build` adds the schema of each of the two
/// types that implements `schemars::JsonSchema`, unless `input = { … }` or `output = { … }` spells it out.
#[proc_macro_attribute]
pub fn step(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let export = export(arguments.into(), item.clone()).unwrap_or_else(Error::into_compile_error);
    quote!(#item #export).into()
}

fn export(arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let function: ItemFn = syn::parse2(item)?;
    let signature = &function.sig;
    if let Some(keyword) = signature.asyncness {
        return Err(Error::new_spanned(keyword, "a step is not async: the SDK's calls block"));
    }
    if signature.inputs.len() != 1 || !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(signature, "a step is a `fn(In) -> Result<Out, Error>`, not generic"));
    }
    let manifest = Value::from(manifest(arguments, &function)?).to_string();
    let (name, size, bytes) = (&signature.ident, manifest.len(), Literal::byte_string(manifest.as_bytes()));
    Ok(quote! {
        const _: () = {
            use ::stepwell_sdk::{bindings as __bindings, export as __export};

            #[cfg_attr(target_family = "wasm", unsafe(link_section = "stepwell-manifest"))]
            static __MANIFEST: [u8; #size] = *#bytes;

            struct __Step;

            impl __bindings::Guest for __Step {
                fn run(__input: ::std::string::String) -> __export::Outcome {
                    if __export::is_asked_to_describe(&__input) {
                        use __export::{WithSchema as _, WithoutSchema as _};
                        let (__in, __out) = __export::types(#name);
                        return __export::describe(#manifest, (&__in).schema(), (&__out).schema());
                    }
                    __export::run(#name, &__input)
                }
            }

            // The export's symbol names are not valid for native linkers.
            #[cfg(target_family = "wasm")]
            __bindings::__export_step!(__Step with_types_in __bindings);
        };
    })
}

fn manifest(arguments: TokenStream, function: &ItemFn) -> syn::Result<Map<String, Value>> {
    let mut manifest = table::entries.parse2(arguments.clone())?;
    if let Some(unknown) = manifest.keys().find(|key| !matches!(key.as_str(), "grants" | "input" | "output"))
    {
        let message =
            format!("`{unknown}` is not an argument of `step`, which takes `grants`, `input` and `output`");
        return Err(Error::new_spanned(arguments, message));
    }
    let description = documentation(function);
    if !description.is_empty() {
        manifest.insert("description".into(), description.into());
    }
    Ok(manifest)
}

fn documentation(function: &ItemFn) -> String {
    let comments = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = comments.filter_map(|comment| match &comment.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value().trim().to_owned()),
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n")
}
