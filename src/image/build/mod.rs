//! Building a Dockerfile, with each step as a layer in the cache.

mod accounts;
mod context;
mod copy;
mod from_image;
mod ignore_file;
mod run;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use self::context::Context;
use self::copy::CopyLayer;
use super::digest::Digest;
use super::dockerfile::{CopyStep, Dockerfile, LineError, Located, Origin, Outline, Stage, Step};
use super::error::{failure, within};
use super::layers::{LayerStack, Recipe};
use super::load::CachedImage;
use super::manifest::Config;
use super::options::ImageOptions;
use super::registry;
use crate::record::Failure;
use crate::sandbox::RootFs;
use crate::text;

const MAX_DOCKERFILE: u64 = 1 << 20;

/// A build that is under way.
struct Build<'a> {
    dockerfile: &'a Path,
    options: &'a ImageOptions<'a>,
    /// By the name as it is written.
    images: BTreeMap<String, CachedImage>,
    /// The finished stages, by their index.
    stages: BTreeMap<usize, CachedImage>,
    /// What is left of the time for `RUN` steps.
    time_left: Duration,
    has_new_layers: bool,
    log: &'a mut String,
}

/// Finds the mistakes in a Dockerfile that do not depend on its base images.
pub(super) fn validate(dockerfile: &Path) -> Result<(), Failure> {
    let text = text::read_file(dockerfile, MAX_DOCKERFILE).map_err(failure)?;
    let outlined = Dockerfile::parse(&text).and_then(|file| Outline::new(&file).map(drop));
    outlined.map_err(|error| failure(error.in_file(dockerfile)))
}

pub(super) fn build(
    dockerfile: &Path,
    options: &ImageOptions,
    log: &mut String,
) -> Result<CachedImage, Failure> {
    let mistake = |error: LineError| failure(error.in_file(dockerfile));
    let text = text::read_file(dockerfile, MAX_DOCKERFILE).map_err(failure)?;
    let file = Dockerfile::parse(&text).map_err(mistake)?;
    let outline = Outline::new(&file).map_err(mistake)?;
    let mut images = BTreeMap::new();
    for (line, reference) in outline.images() {
        let image = registry::pull(reference, options, log)
            .map_err(|failure| within(format!("{}:{line}", dockerfile.display()), failure))?;
        images.insert(reference.to_string(), image);
    }
    let stages = outline.plan(&|name| images[&name.to_string()].config.clone()).map_err(mistake)?;
    let mut build = Build {
        dockerfile,
        options,
        images,
        stages: BTreeMap::new(),
        time_left: options.build_timeout,
        has_new_layers: false,
        log,
    };
    let mut image = build.origin(&Origin::Scratch)?;
    for stage in stages {
        image = build.stage(&stage)?;
        build.stages.insert(stage.index, image.clone());
    }
    if build.has_new_layers {
        options.cache.keep_within_limit();
    }
    Ok(image)
}

impl Build<'_> {
    fn origin(&self, origin: &Origin) -> Result<CachedImage, Failure> {
        Ok(match origin {
            Origin::Image(reference) => self.images[&reference.to_string()].clone(),
            Origin::Stage(index) => self.stages[index].clone(),
            Origin::Scratch => CachedImage {
                digest: Digest::of("scratch"),
                config: Config::default(),
                layers: LayerStack::empty(self.options)?,
            },
        })
    }

    fn stage(&mut self, stage: &Stage) -> Result<CachedImage, Failure> {
        let CachedImage { mut digest, mut layers, .. } = self.origin(&stage.base)?;
        for step in &stage.steps {
            let content = self.step(step, &mut layers).map_err(|failure| {
                within(
                    format!("{}:{}: `{}`", self.dockerfile.display(), step.line, step.text),
                    failure,
                )
            })?;
            digest = Digest::of(json!([digest, step.value, content]).to_string());
        }
        let digest = Digest::of(json!([digest, stage.config.env]).to_string());
        Ok(CachedImage { digest, config: stage.config.clone(), layers })
    }

    /// Adds the step's layer. Gives a digest of what it copied, which is the same on every host.
    fn step(
        &mut self,
        step: &Located<Step>,
        layers: &mut LayerStack,
    ) -> Result<Option<Digest>, Failure> {
        let options = self.options;
        match &step.value {
            Step::Run(run) => {
                // A step can succeed without the network and give less, so its layer is kept apart.
                if options.offline && layers.push_cached(&recipe(step, ""), options)? {
                    self.report_cached(step);
                    return Ok(None);
                }
                let input = if options.offline { "offline" } else { "" };
                self.push(step, input, layers, |build, root| {
                    run::run(run, root, options, &mut build.time_left, build.log)
                })?;
                Ok(None)
            }
            Step::MakeFolder { path, owner } => {
                self.push(step, "", layers, |_, root| {
                    copy::make_folder(root, path, owner.as_deref(), options)
                })?;
                Ok(None)
            }
            Step::Copy(copy) => self.copy(step, copy, layers).map(Some),
        }
    }

    fn copy(
        &mut self,
        step: &Located<Step>,
        copy: &CopyStep,
        layers: &mut LayerStack,
    ) -> Result<Digest, Failure> {
        let options = self.options;
        if let Some(origin) = &copy.from {
            let source = self.origin(origin)?;
            self.push(step, source.layers.key().hex(), layers, |_, root| {
                let mut layer = CopyLayer::start(root, copy, options)?;
                from_image::copy(&source.layers.folders(), &copy.paths, &mut layer)?;
                layer.finish()
            })?;
            return Ok(source.digest);
        }
        let context = Context::open(self.dockerfile, options)?;
        let selection = context.select(&copy.paths)?;
        for path in context.left_out() {
            let _ = writeln!(self.log, "[left out, as it may hold answers] {}", path.display());
        }
        let digest = context.digest(&selection)?;
        self.push(step, digest.hex(), layers, |_, root| {
            let mut layer = CopyLayer::start(root, copy, options)?;
            context.copy(&selection, &mut layer)?;
            if context.select(&copy.paths)? != selection {
                return Err(failure("its files changed while they were copied; run it again"));
            }
            layer.finish()
        })?;
        Ok(digest)
    }

    /// `input` stands for all that the layer depends on, apart from the step and the layers below.
    fn push(
        &mut self,
        step: &Located<Step>,
        input: &str,
        layers: &mut LayerStack,
        fill: impl Fn(&mut Self, &RootFs) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let options = self.options;
        let was_made = layers.push(&recipe(step, input), &step.text, options, |root| {
            options.report(&step.text, self.log);
            fill(self, root)
        })?;
        if !was_made {
            self.report_cached(step);
        }
        self.has_new_layers |= was_made;
        Ok(())
    }

    fn report_cached(&mut self, step: &Located<Step>) {
        let _ = writeln!(self.log, "[from the cache] {}", step.text);
    }
}

fn recipe(step: &Located<Step>, input: &str) -> Recipe {
    Recipe::Step(Digest::of(json!([step.value, input]).to_string()))
}
