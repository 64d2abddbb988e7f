//! The gate as its own process, with durable state.
