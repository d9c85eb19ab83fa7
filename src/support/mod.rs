//! Plumbing that knows nothing of the product.

pub mod clock;
pub mod console;
pub mod mount;
pub mod task;
pub mod text;
