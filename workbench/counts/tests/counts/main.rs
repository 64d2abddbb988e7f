//! Values and scopes, which every other crate compares in these forms.

mod scope;
mod spelling;
