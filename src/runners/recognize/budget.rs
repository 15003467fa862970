//! The limit on the work of one recognition.

/// How many bytes one recognition may read and make.
pub const MAX_BYTES: usize = 2 << 20;

/// The bytes that are left for files, for expansions and for copies of the working folder.
///
/// Scripts that call each other can multiply each of these. All other work is linear in them and in
/// the command.
pub struct Budget(usize);

impl Budget {
    pub fn full() -> Self {
        Self(MAX_BYTES)
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    /// Returns `None`, and leaves nothing, if fewer bytes than this are left.
    #[must_use]
    pub fn spend(&mut self, bytes: usize) -> Option<()> {
        let left = self.0.checked_sub(bytes);
        self.0 = left.unwrap_or(0);
        left.map(drop)
    }
}
