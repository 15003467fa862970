//! Flags that say where the cache is, and how large it may grow.

use std::path::PathBuf;

use crate::cache::{self, Cache};
use crate::image::RegistryMirror;
use crate::task;
use crate::trial::RunOptions;

/// The flags of a command that runs tasks with images or cached setup steps.
#[derive(clap::Args)]
#[command(next_help_heading = "Cache")]
pub struct CacheFlags {
    #[command(flatten)]
    place: CachePlace,
    /// Use no cache: run every setup step again, and keep nothing
    #[arg(long)]
    no_cache: bool,
    /// Pull the images of the registry FROM from TO, as in docker.io=mirror.example.com
    #[arg(long, env = "NANO_REGISTRY_MIRROR", value_name = "FROM=TO", value_delimiter = ',')]
    registry_mirror: Vec<RegistryMirror>,
}

/// The flags that name a cache.
#[derive(clap::Args)]
pub struct CachePlace {
    /// The folder for images and cached setup steps [default: $XDG_CACHE_HOME/nano]
    #[arg(long, env = "NANO_CACHE_DIR", value_name = "DIR", global = true)]
    cache_dir: Option<std::ffi::OsString>,
    /// The size to which the cache is pruned [default: 10GiB]
    #[arg(long, env = "NANO_CACHE_SIZE", value_name = "SIZE", value_parser = task::parse_size, global = true)]
    cache_size: Option<u64>,
}

impl CachePlace {
    /// An empty name is none: CI systems set variables that have no value.
    pub fn folder(&self) -> Option<PathBuf> {
        self.cache_dir
            .clone()
            .filter(|name| !name.is_empty())
            .map(PathBuf::from)
            .or_else(cache::default_folder)
    }

    pub fn max_size(&self) -> u64 {
        self.cache_size.unwrap_or(cache::DEFAULT_MAX_SIZE)
    }
}

impl CacheFlags {
    pub fn private_folder(&self) -> Option<PathBuf> {
        self.place.folder().as_deref().map(Cache::private_folder)
    }

    /// `options` with this cache, which no sandbox can see.
    pub fn apply(&self, mut options: RunOptions) -> RunOptions {
        options.hidden.extend(self.private_folder());
        options.registry_mirrors.clone_from(&self.registry_mirror);
        options.cache =
            Cache::new(self.place.folder().filter(|_| !self.no_cache), self.place.max_size());
        options
    }
}
