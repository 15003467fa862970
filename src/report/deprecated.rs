//! Earlier names of this module's exports, kept so that programs which use them still compile.

#[deprecated = "use `FailureGroup`"]
pub type Setback<'a> = super::FailureGroup<'a>;

#[deprecated = "use `failure_groups`"]
pub fn setbacks(run: &super::Run) -> impl Iterator<Item = super::FailureGroup<'_>> {
    super::failure_groups(run)
}

impl super::FailureGroup<'_> {
    #[doc(hidden)]
    #[deprecated = "use `which_trials`"]
    pub fn extent(&self) -> String {
        self.which_trials()
    }

    #[doc(hidden)]
    #[deprecated = "use `oracle_detail`"]
    pub fn clue(&self) -> Option<String> {
        self.oracle_detail()
    }
}

impl super::Summary<'_> {
    #[doc(hidden)]
    #[deprecated = "use `figure_rows`"]
    pub fn facts(&self) -> Vec<(String, String)> {
        self.figure_rows()
    }
}

impl super::Comparison {
    #[doc(hidden)]
    #[deprecated = "use `figure_rows`"]
    pub fn facts(&self) -> Vec<(String, String)> {
        self.figure_rows()
    }
}
