//! `nano init`.

use super::exit::Outcome;

#[derive(clap::Args)]
pub struct Args {}

pub fn main(args: Args) -> Outcome {
    todo!()
}
