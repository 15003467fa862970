//! Earlier names of this module's exports, kept so that programs which use them still compile.

use super::copy::Baseline;
use super::guard::Guard;
use super::handle::Workspace;
use super::layer::{HiddenFiles, Layer};
use super::protection::{Protection, ProtectionRules};
use super::restore::Changes;
use super::snapshot::Snapshot;
use crate::record::Failure;

#[deprecated = "use `ProtectionRules`"]
pub type Rules = ProtectionRules;

#[deprecated = "use `Changes`"]
pub type Settled = Changes;

#[deprecated = "use `Snapshot`"]
pub type Watch = Snapshot;

impl Baseline {
    #[doc(hidden)]
    #[deprecated = "use `restore_and_diff`"]
    pub fn settle(
        &self,
        workspace: &Workspace,
        protection: &Protection,
        hidden: Option<&HiddenFiles>,
    ) -> Result<Changes, Failure> {
        self.restore_and_diff(workspace, protection, hidden)
    }
}

impl Workspace {
    #[doc(hidden)]
    #[deprecated = "use `overlay`"]
    pub fn lay(&self, layer: &Layer) -> Result<Vec<String>, Failure> {
        self.overlay(layer)
    }
}

impl HiddenFiles {
    #[doc(hidden)]
    #[deprecated = "use `overlay`"]
    pub fn lay(&self, workspace: &Workspace) -> Result<(), Failure> {
        self.overlay(workspace)
    }
}

impl Guard {
    #[doc(hidden)]
    #[deprecated = "use `restore`"]
    pub fn put_back(&self, workspace: &Workspace) -> Result<Vec<String>, Failure> {
        self.restore(workspace)
    }
}
