//! Sandboxes whose root is a container image, and the work on an image's files.
//!
//! They come from a second fork server, which is root in a user namespace. So the ids are mapped
//! once for a run, and that server can delete what any of them owns.

pub(super) mod files;
pub(super) mod ids;
pub(super) mod overlay;
mod owners;
mod spec;
pub(super) mod tar_stream;

pub use self::files::{layer_size, pack, remove_tree, unpack};
pub use self::overlay::RootFs;
pub use self::owners::Owners;
pub use self::spec::{BuildSpec, ImageSpec, LiveSystem};
pub(super) use self::spec::{HOST, ImagePlan, ImageRole, OWN_TMP};
