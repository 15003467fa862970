//! `nano serve`, which serves a cassette as a model API.

use std::path::PathBuf;
use std::time::Duration;

use super::console::{self, Stream};
use super::exit::{CommandResult, Exit};
use crate::model::{self, Cassette};
use crate::record::folder;
use crate::serve::Server;

const EXAMPLES: &str = "\
Examples:
  nano serve tasks/shell-sum/cassette.yaml --port 8099 &
  ANTHROPIC_BASE_URL=http://127.0.0.1:8099 nano run tasks/shell-sum
  nano run tasks/shell-sum --model openai-chat/any --api-base http://127.0.0.1:8099/v1";

/// Answer as a model API on loopback, from a cassette
///
/// Prints its URL, then answers Anthropic Messages, OpenAI Responses and Chat Completions requests,
/// streamed or not, until it is stopped. It keeps no cursor, so many clients can share it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A cassette, or a task's or a trial's folder that holds one
    cassette: PathBuf,

    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Wait this long before each reply, such as 250ms or 1s
    #[arg(long, value_name = "TIME", value_parser = model::parse_wait)]
    delay: Option<Duration>,
}

pub fn main(Args { mut cassette, port, delay }: Args) -> CommandResult {
    if cassette.is_dir() {
        cassette.push(folder::CASSETTE);
    }
    let cassette = Cassette::load(&cassette)?;
    let port = port.unwrap_or(0);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let server = Server::bind(cassette, port, delay.unwrap_or_default()).map_err(|error| {
            format!("cannot listen on port {port}: {error}; leave out --port to take a free one")
        })?;
        server.warnings().iter().for_each(console::warning);
        Stream::Out.line(server.url()?);
        server.run().await?;
        Ok(Exit::Success)
    })
}
