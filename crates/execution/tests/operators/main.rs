//! Each operator beside a plain model of it, with memory to spare and with so little that it spills.

mod aggregate;
mod explode;
mod harness;
mod join;
mod sort;
mod window;
