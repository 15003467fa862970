//! Puts each trial's `context.json` on the page, in blocks that are stored once for all trials.

use std::collections::HashSet;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::block::write_block;
use crate::digest::digest;
use crate::record::ModelContext;

const MAX_TOTAL_BYTES: usize = 8 << 20;
/// Texts and tools stop here, so that the lists of later trials still have room.
const MAX_BYTES_FOR_TEXTS: usize = 6 << 20;
const MAX_HOOKS: usize = 200;

/// The blocks of a page that are named by their content.
#[derive(Default)]
pub(super) struct SharedBlocks {
    written: HashSet<String>,
    bytes: usize,
}

impl SharedBlocks {
    /// Returns the id of the context's block, or `None` if the page has no room for it.
    pub fn write_context(
        &mut self,
        page: &mut dyn Write,
        context: &ModelContext,
    ) -> io::Result<Option<String>> {
        let mut threads = Vec::new();
        for thread in &context.threads {
            let mut texts = Vec::new();
            for shown in &thread.texts {
                let id = self.write(page, &shown.text, MAX_BYTES_FOR_TEXTS)?;
                texts.push(json!({"turn": shown.turn, "role": shown.role, "text": id}));
            }
            let tools = self.write(page, &thread.tools, MAX_BYTES_FOR_TEXTS)?;
            threads.push(json!({"callId": thread.call_id, "texts": texts, "tools": tools}));
        }
        let block = json!({
            "complete": context.complete,
            "instructions": context.instructions,
            "skills": context.skills,
            "hooks": Vec::from_iter(context.hooks.iter().take(MAX_HOOKS)),
            "hookCount": context.hooks.len(),
            "threads": threads,
        });
        self.write(page, &block, MAX_TOTAL_BYTES)
    }

    /// Writes a new block unless all blocks together would then exceed `limit`.
    fn write(
        &mut self,
        page: &mut dyn Write,
        value: &impl Serialize,
        limit: usize,
    ) -> io::Result<Option<String>> {
        let id = digest([serde_json::to_vec(value)?]);
        if !self.written.contains(&id) {
            let mut block = Vec::new();
            write_block(&mut block, &format!("shared-{id}"), value)?;
            if self.bytes + block.len() > limit {
                return Ok(None);
            }
            self.bytes += block.len();
            page.write_all(&block)?;
            self.written.insert(id.clone());
        }
        Ok(Some(id))
    }
}
