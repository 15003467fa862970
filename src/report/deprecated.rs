//! Earlier names of this module's exports, kept so that programs which use them still compile.

#[deprecated = "use `FailureGroup`"]
pub type Setback<'a> = super::FailureGroup<'a>;

#[deprecated = "use `failure_groups`"]
pub fn setbacks(run: &super::Run) -> impl Iterator<Item = super::FailureGroup<'_>> {
    super::failure_groups(run)
}
