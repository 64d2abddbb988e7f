//! One [`Report`](crate::Report), written for a browser, a pull request, a CI server or a sheet.

mod cases;
mod html;
mod junit;
mod markdown;

pub(crate) use cases::CSV_HEADER;
