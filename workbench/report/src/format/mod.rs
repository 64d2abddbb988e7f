//! One [`Report`](crate::Report), written for a terminal, a browser, a pull request, a CI server or
//! a sheet.

pub(crate) mod cases;
mod html;
mod junit;
mod markdown;
pub(crate) mod text;
